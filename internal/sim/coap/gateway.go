package coap

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/sim"
)

// topicRoot is the first segment of the paths that stand for topics.
const topicRoot = "ps"

// How many messages wait for a subscription, and how many bytes for a subscriber. Past that, the oldest are dropped.
const maxBacklog, maxBacklogBytes = 1000, 16 << 20

// guest is one endpoint of a gateway's. A POST or PUT to /ps/TOPIC publishes, and
// observing /ps/FILTER subscribes. The first such request logs in, with the arguments
// clientid, username and password. A POST to /ps itself only logs in, and a DELETE logs out.
type guest struct {
	server        server
	endpoint      *Endpoint
	visit         *visit
	login         sim.Login
	member        sim.Member
	subscriptions []*subscription
	// After a change of address it joins the hub again, and is moving until the retained messages have passed.
	joining, moving bool
	dropped         int
}

type subscription struct {
	filter   string
	qos      uint8
	observer *Observer
	largest  int // of the payloads that wait
}

func argument(m coap.Message, name string) string {
	for _, query := range m.Options.Strings(coap.URIQuery) {
		if value, ok := strings.CutPrefix(query, name+"="); ok {
			return value
		}
	}
	return ""
}

func loginOf(m coap.Message) sim.Login {
	return sim.Login{ClientID: argument(m, "clientid"), Username: argument(m, "username"), Password: argument(m, "password")}
}

// qosOf is the argument qos, or else 1 for a Confirmable request and 0 for any other.
func qosOf(m coap.Message) (uint8, bool) {
	qos := slices.Index([]string{"0", "1", "2"}, cmp.Or(argument(m, "qos"), map[coap.Type]string{coap.CON: "1", coap.NON: "0"}[m.Type]))
	return uint8(qos), qos >= 0
}

func refusal(err error) coap.Message {
	if errors.Is(err, sim.ErrDenied) {
		return coap.Message{Code: coap.Forbidden}
	}
	return Failure(coap.BadRequest, "%s", strings.ToValidUTF8(err.Error(), "?"))
}

func (g *guest) serve(x *Exchange) {
	m := x.Request
	path := m.Options.Strings(coap.URIPath)
	if len(path) == 0 || path[0] != topicRoot {
		g.server.Handler(x)
		return
	}
	topic := strings.Join(path[1:], "/")
	qos, valid := qosOf(m)
	switch {
	case x.byGroup:
		x.Respond(coap.Message{Code: coap.Forbidden})
	case m.Code == coap.DELETE && len(path) == 1:
		g.leave()
		x.Respond(coap.Message{Code: coap.Deleted})
	case m.Code != coap.GET && m.Code != coap.POST && m.Code != coap.PUT:
		x.Respond(coap.Message{Code: coap.MethodNotAllowed})
	case !valid:
		x.Respond(Failure(coap.BadRequest, "qos is 0, 1 or 2"))
	case !g.join(x):
		x.Respond(coap.Message{Code: coap.Unauthorized})
	case m.Code == coap.GET:
		g.subscribe(x, topic, qos)
	case len(path) == 1:
		x.Respond(coap.Message{Code: coap.Changed})
	default:
		response := coap.Message{Code: coap.Changed}
		if err := g.member.Publish(sim.Message{Topic: topic, Payload: m.Payload, QoS: qos, Retain: argument(m, "retain") == "true"}); err != nil {
			response = refusal(err)
		}
		x.Respond(response)
	}
}

func (g *guest) join(x *Exchange) bool {
	if g.member == nil {
		g.login = loginOf(x.Request)
		g.login.ClientID = cmp.Or(g.login.ClientID, x.Endpoint.port.Info().Client.String())
		member, err := g.server.env.Hub.Join(g.login, g)
		if err != nil {
			return false
		}
		g.member, g.server.guests[g.login.ClientID] = member, g
	}
	return true
}

func (g *guest) subscribe(x *Exchange, filter string, qos uint8) {
	// A topic has no state to read: the response is empty, and each message is a notification.
	response := Content(coap.OctetStream, nil, coap.MaxAge.Uint(0))
	if accept, choosy := x.Request.Options.Uint(coap.Accept); choosy && accept != coap.OctetStream {
		x.Respond(coap.Message{Code: coap.NotAcceptable})
		return
	}
	s := &subscription{filter: filter, qos: qos}
	s.observer = x.Observe(func() {
		g.subscriptions = slices.DeleteFunc(g.subscriptions, func(other *subscription) bool { return other == s })
		if g.member != nil && !g.Wants(filter) {
			g.member.Unsubscribe(filter)
		}
	})
	if s.observer != nil {
		s.observer.Backlog, g.subscriptions = maxBacklog, append(g.subscriptions, s)
		if err := g.member.Subscribe(filter, qos); err != nil {
			response = refusal(err)
		}
	}
	x.Respond(response)
}

// Deliver implements [sim.Guest]. The topic goes in Location-Path, for a subscriber with wildcards.
func (g *guest) Deliver(m sim.Message) {
	if g.moving && m.Retain {
		return // it has had that one
	}
	levels := strings.Split(m.Topic, "/")
	n := Content(coap.OctetStream, bytes.Clone(m.Payload), coap.MaxAge.Uint(0))
	if !slices.ContainsFunc(levels, func(l string) bool { return l == "." || l == ".." || len(l) > 255 }) {
		n = n.With(coap.LocationPath.Each(append([]string{topicRoot}, levels...)...)...)
	}
	if m.QoS == 0 {
		n.Type = coap.NON
	}
	// The hub delivers once however many filters match, and so do we: to the newest, as a client may have forgotten the others.
	for _, s := range slices.Backward(g.subscriptions) {
		if m.IsFor(s.filter) {
			g.dropped += s.notify(n, len(m.Topic)+len(m.Payload), g.server.env.Room(maxBacklogBytes)/len(g.subscriptions))
			return
		}
	}
}

// notify queues a notification of some size, among others that may take up so many bytes. It returns how many of them made way for it.
func (s *subscription) notify(n coap.Message, size, room int) (dropped int) {
	if len(s.observer.waiting) == 0 {
		s.largest = 1
	}
	s.largest = max(s.largest, size)
	s.observer.Backlog = min(maxBacklog, 1+room/s.largest)
	dropped = max(len(s.observer.waiting)+1-s.observer.Backlog, 0)
	s.observer.Notify(n)
	return dropped
}

// Dropped implements [guests.Dropper].
func (g *guest) Dropped() int { return g.dropped }

// Held implements [guests.Holder].
func (g *guest) Held() (size int) {
	for _, s := range g.subscriptions {
		size += len(s.observer.waiting) * s.largest
	}
	return size
}

// Wants implements [guests.Subscriber].
func (g *guest) Wants(filter string) bool {
	return slices.ContainsFunc(g.subscriptions, func(s *subscription) bool { return s.filter == filter })
}

// Kick implements [sim.Guest].
func (g *guest) Kick() {
	if g.joining {
		return
	}
	g.forget()
	for _, s := range slices.Clone(g.subscriptions) {
		s.observer.Notify(coap.Message{Code: coap.Unauthorized})
	}
}

func (g *guest) leave() {
	for _, s := range slices.Clone(g.subscriptions) {
		s.observer.Stop()
	}
	if g.member != nil {
		g.member.Leave()
		g.forget()
	}
}

func (g *guest) forget() {
	g.member = nil
	if g.server.guests[g.login.ClientID] == g {
		delete(g.server.guests, g.login.ClientID)
	}
}
