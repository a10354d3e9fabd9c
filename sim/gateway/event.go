package gateway

import (
	"encoding/json"
	"net/netip"
	"time"

	"github.com/mqdrill/mqdrill/sim"
)

// EventRoot is the first level of the event topics, which are $events/KIND/GATEWAY.
const EventRoot = "$events"

// Kind is what an event tells of.
type Kind string

// The kinds of event.
const (
	Authenticated Kind = "authenticated" // a login was judged; Reason is set if it was refused
	Connected     Kind = "connected"
	Subscribed    Kind = "subscribed"
	Unsubscribed  Kind = "unsubscribed"
	Published     Kind = "published"
	Disconnected  Kind = "disconnected"
)

// Event is something that a client did. Its JSON is the payload of its event topic.
type Event struct {
	Kind     Kind           `json:"event"`
	Time     time.Time      `json:"time"`
	Gateway  string         `json:"gateway"`
	ClientID string         `json:"clientid"`
	Username string         `json:"username,omitempty"`
	Address  netip.AddrPort `json:"address,omitzero"`
	Allowed  *bool          `json:"allowed,omitempty"`
	Reason   string         `json:"reason,omitempty"`
	// Topic is a topic or filter as the hub names it: with the mountpoint.
	Topic  string `json:"topic,omitempty"`
	QoS    *uint8 `json:"qos,omitempty"`
	Retain bool   `json:"retain,omitempty"`
	// Payload must not be changed. The event topic leaves it out, as the rules on its own topic could not hold there.
	Payload []byte `json:"-"`
}

// OnEvent adds a hook. It runs on the loop just after what it is told of, and may use the server, but must not block.
func (s *Server) OnEvent(hook func(Event)) { s.hooks = append(s.hooks, hook) }

// heeded reports whether anybody listens for a kind of event.
func (g *Gateway) heeded(kind Kind) bool {
	return len(g.server.hooks) > 0 || !g.standalone && g.server.Hub.Heeded(EventRoot, string(kind))
}

// tell queues an event, as the broker is in the midst of its work.
func (c *Client) tell(e Event) {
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
