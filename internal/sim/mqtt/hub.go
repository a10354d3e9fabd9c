package mqtt

import (
	"errors"
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

var (
	errLeft  = errors.New("the client has left the hub")
	errQuota = errors.New("the hub has no room for it")
)

// Join implements [sim.Hub]. Guests have client identifiers of their own, apart from those of MQTT's clients.
func (b *Broker) Join(login sim.Login, guest sim.Guest) (sim.Member, error) {
	s, err := b.guests.Seat(login, guest)
	if err != nil {
		return nil, err
	}
	return s.Member(), nil
}

// Seat admits a guest as [sim.Hub.Join] does, and returns its session.
func (f *Front) Seat(login sim.Login, guest sim.Guest) (*Session, error) {
	b := f.broker
	if login.ClientID == "" {
		login.ClientID = b.AssignID()
	}
	if b.Authenticate(nil, login) != mqtt.Success {
		return nil, sim.ErrDenied
	}
	attendant, mount, code := f.admit(nil, login)
	if code != mqtt.Success {
		return nil, sim.ErrDenied
	}
	if old := f.sessions[login.ClientID]; old != nil {
		b.Evict(old, mqtt.SessionTakenOver)
	}
	s := &Session{ClientID: login.ClientID, front: f, mount: mount, guest: guest}
	f.sessions[s.ClientID] = s
	s.hand(attendant, login.Username)
	return s, nil
}

// Member returns a hold on the session, through which to act for its client.
func (s *Session) Member() sim.Member { return member{s.front.broker, s} }

// dismiss lets go of the session's guest, if it has one, and returns it.
func (s *Session) dismiss(reason string) sim.Guest {
	guest := s.guest
	if s.guest = nil; guest != nil && s.Attendant != nil {
		s.Attendant.Disconnected(reason)
	}
	return guest
}

type member struct {
	b *Broker
	s *Session
}

func (m member) may(access Access, topic string, illegal error) error {
	switch {
	case m.s.discarded:
		return errLeft
	case illegal != nil:
		return illegal
	case !m.s.may(access, topic):
		return sim.ErrDenied
	}
	return nil
}

func (m member) Publish(msg sim.Message) error {
	topic := m.s.mount + msg.Topic
	if err := m.may(Publishing, topic, mqtt.V5.CheckTopic(msg.Topic)); err != nil {
		return err
	}
	msg.Topic = topic
	return m.b.Inject(msg, m.s)
}

// Inject publishes a message with a legal topic, unauthorised. from may be nil.
func (b *Broker) Inject(msg sim.Message, from *Session) error {
	if b.storeFull(msg.Retain, msg.Payload) {
		return errQuota
	}
	m := newMessage(msg.Topic, msg.Payload, min(mqtt.QoS(msg.QoS), mqtt.QoS2), msg.Retain)
	m.From = from
	b.Publish(m)
	return nil
}

func (m member) Subscribe(own string, qos uint8) error {
	filter := m.s.mounted(own)
	_, topics := split(filter)
	if err := m.may(Subscribing, topics, mqtt.V5.CheckFilter(own)); err != nil {
		return err
	}
	if m.b.oversubscribed(m.s, filter) {
		return errQuota
	}
	sub := &Subscription{Subscription: mqtt.Subscription{Filter: filter, QoS: min(mqtt.QoS(qos), mqtt.QoS2)}, Session: m.s}
	m.b.Subscribe(sub)
	// The retained messages wait until the guest has answered its client. One that is published before then reaches it as any other does.
	stored := map[*Message]bool{}
	for _, retained := range m.b.Retained(filter) {
		stored[retained] = true
	}
	m.b.After(0, func() {
		if m.s.Subscriptions[filter] == sub {
			m.b.sendRetained(sub, slices.DeleteFunc(m.b.Retained(filter), func(retained *Message) bool { return !stored[retained] }))
		}
	})
	return nil
}

func (m member) Unsubscribe(filter string) { m.b.Unsubscribe(m.s, m.s.mounted(filter)) }

func (m member) Leave() {
	m.s.dismiss(left)
	m.b.Discard(m.s)
}
