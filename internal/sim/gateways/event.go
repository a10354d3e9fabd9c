package gateways

import (
	"encoding/json"

	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/sim/gateway"
)

// EventRoot is the first level of the event topics, which are $events/KIND/GATEWAY.
const EventRoot = "$events"

// OnEvent adds a hook. It runs on the loop just after what it is told of, and may use the server, but must not block.
func (s *Server) OnEvent(hook func(gateway.Event)) { s.hooks = append(s.hooks, hook) }

// heeded reports whether anybody listens for a kind of event.
func (g *Gateway) heeded(kind gateway.Kind) bool {
	return len(g.server.hooks) > 0 || !g.standalone && g.server.Hub.Heeded(EventRoot, string(kind))
}

// tell queues an event, as the broker is in the midst of its work.
func (c *Client) tell(e gateway.Event) {
	g, s := c.Gateway, c.Gateway.server
	if !g.heeded(e.Kind) {
		return
	}
	e.Time, e.Gateway, e.ClientID, e.Username, e.Address = s.loop.Time().UTC(), g.name, c.ID, c.Username, c.Address
	if s.events = append(s.events, e); s.current == nil && !s.herald.Pending() {
		s.herald = s.loop.After(0, s.announce)
	}
}

// announce passes on the events that wait. Those that it causes wait for the loop's next turn.
func (s *Server) announce() {
	events := s.events
	s.events = nil
	for _, e := range events {
		for _, hook := range s.hooks {
			hook(e)
		}
		if g := s.Gateway(e.Gateway); (g == nil || !g.standalone) && s.Hub.Heeded(EventRoot, string(e.Kind)) {
			payload, _ := json.Marshal(e) // none of its fields can fail
			_ = s.Hub.Inject(sim.Message{Topic: EventRoot + "/" + string(e.Kind) + "/" + e.Gateway, Payload: payload, QoS: 1}, nil)
		}
	}
	if clear(events); s.events == nil {
		s.events = events[:0]
	}
}
