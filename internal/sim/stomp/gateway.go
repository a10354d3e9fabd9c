package stomp

import (
	"bytes"
	"errors"
	"slices"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/sim/guests"
	"github.com/mqdrill/mqdrill/sim"
)

// headerClientID names a client in CONNECT. It is not in the standard; ActiveMQ knows it too.
const headerClientID = "client-id"

// gateway is the router that leaves routing to a hub. A SEND's destination is a
// topic and a SUBSCRIBE's is a filter, both at QoS 0. Only the body crosses.
type gateway struct{}

func (gateway) join(c *session, login sim.Login) (err error) {
	c.member, err = c.broker.env.Hub.Join(login, c)
	return err
}

func (gateway) publish(c *session, m *message) error {
	if c.member == nil {
		return sim.ErrDenied
	}
	return c.member.Publish(sim.Message{Topic: m.destination, Payload: m.body})
}

func (gateway) subscribe(s *subscription) error {
	s.queue = &queue{broker: s.session.broker}
	return s.session.member.Subscribe(s.destination, 0)
}

func (gateway) unsubscribe(s *subscription) {
	c := s.session
	s.queue.purge()
	if c.member != nil && !c.Wants(s.destination) {
		c.member.Unsubscribe(s.destination)
	}
}

// Deliver implements [sim.Guest].
func (c *session) Deliver(in sim.Message) {
	if !c.carries(stomp.Header{Value: in.Topic}) {
		return
	}
	m := &message{id: c.broker.nextID(), destination: in.Topic, body: bytes.Clone(in.Payload), size: len(in.Topic) + weight(nil, in.Payload)}
	for _, s := range guests.Takers(in, c.subscriptions, func(s *subscription) string { return s.destination }, &c.turn) {
		s.queue.offer(m)
	}
}

// Held implements [guests.Holder].
func (c *session) Held() (size int) {
	for _, s := range c.subscriptions {
		size += s.queue.size
	}
	return size
}

// Wants implements [guests.Subscriber].
func (c *session) Wants(filter string) bool {
	return slices.ContainsFunc(c.subscriptions, func(s *subscription) bool { return s.destination == filter })
}

// Kick implements [sim.Guest].
func (c *session) Kick() {
	c.member = nil
	c.broker.refuse(c, stomp.Frame{}, errors.New("the gateway has disconnected this client"))
}
