package mqtt

import (
	"errors"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

var (
	errLeft  = errors.New("the client has left the hub")
	errQuota = errors.New("the hub has no room for it")
)

// Join implements [sim.Hub]. Guests have client identifiers of their own, apart from those of MQTT's clients.
func (b *Broker) Join(login sim.Login, guest sim.Guest) (sim.Member, error) {
	if login.ClientID == "" {
		login.ClientID = b.AssignID()
	}
	if b.Authenticate(nil, login) != mqtt.Success {
		return nil, sim.ErrDenied
	}
	if old := b.guests[login.ClientID]; old != nil {
		b.Evict(old, mqtt.SessionTakenOver)
	}
	s := &Session{ClientID: login.ClientID, Username: login.Username, guest: guest}
	b.guests[s.ClientID] = s
	return member{b, s}, nil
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
	case !m.b.Authorize(m.s, access, topic):
		return sim.ErrDenied
	}
	return nil
}

func (m member) Publish(msg sim.Message) error {
	if err := m.may(Publishing, msg.Topic, mqtt.V5.CheckTopic(msg.Topic)); err != nil {
		return err
	}
	if m.b.storeFull(msg.Retain, msg.Payload) {
		return errQuota
	}
	m.b.Publish(newMessage(msg.Topic, msg.Payload, min(mqtt.QoS(msg.QoS), mqtt.QoS2), msg.Retain))
	return nil
}

func (m member) Subscribe(filter string, qos uint8) error {
	_, topics := split(filter)
	if err := m.may(Subscribing, topics, mqtt.V5.CheckFilter(filter)); err != nil {
		return err
	}
	if m.b.oversubscribed(m.s, filter) {
		return errQuota
	}
	sub := &Subscription{Subscription: mqtt.Subscription{Filter: filter, QoS: min(mqtt.QoS(qos), mqtt.QoS2)}, Session: m.s}
	m.b.Subscribe(sub)
	m.b.After(0, func() {
		if m.s.Subscriptions[filter] == sub {
			m.b.SendRetained(sub)
		}
	})
	return nil
}

func (m member) Unsubscribe(filter string) { m.b.Unsubscribe(m.s, filter) }

func (m member) Leave() {
	m.s.guest = nil
	m.b.Discard(m.s)
}
