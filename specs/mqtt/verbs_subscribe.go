package mqtt

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
)

// Subscriber is a client that has been granted a subscription at this QoS.
func (s *Session) Subscriber(label, filter string, qos mqtt.QoS, opts ...Option) *Peer {
	s.usesQoS(qos)
	p := s.Client(label, opts...)
	p.subscribe(filter, qos)
	return p
}

// subscribe subscribes. The spec is na if the broker grants a lower QoS, or has no wildcards.
func (p *Peer) subscribe(filter string, qos mqtt.QoS) {
	p.subscribeWith(mqtt.Subscription{Filter: filter, QoS: qos})
}

// subscribeWith is [Peer.subscribe] with 5.0's options and properties.
func (p *Peer) subscribeWith(sub mqtt.Subscription, props ...mqtt.Property) {
	p.sendSubscribe(&mqtt.Subscribe{Props: props, Filters: []mqtt.Subscription{sub}})
	p.assumeGranted(sub, p.Get("a SUBACK", is(mqtt.SUBACK)))
}

// expectSubscribed is [Peer.subscribeWith] on trial, as for a filter that is given again.
func (p *Peer) expectSubscribed(sub mqtt.Subscription, props ...mqtt.Property) {
	p.sendSubscribe(&mqtt.Subscribe{Props: props, Filters: []mqtt.Subscription{sub}})
	ack := p.Expect("a SUBACK", is(mqtt.SUBACK))
	p.s.Expect(ack).To(beSuccess(), "a SUBACK that grants the subscription")
	p.assumeGranted(sub, ack)
}

// requestSubscriptions subscribes to several filters at once, and returns the broker's codes, whatever they are.
func (p *Peer) requestSubscriptions(filters ...mqtt.Subscription) []mqtt.Code {
	p.sendSubscribe(&mqtt.Subscribe{Filters: filters})
	return p.Get("a SUBACK", is(mqtt.SUBACK)).(*mqtt.Suback).Codes
}

// TrySubscribe asks for a subscription that the broker may refuse, even by closing. It returns the QoS that was granted.
func (p *Peer) TrySubscribe(filter string, qos mqtt.QoS) (granted mqtt.QoS, ok bool) {
	p.client.Subscribe(&mqtt.Subscribe{Filters: []mqtt.Subscription{{Filter: filter, QoS: qos}}}, nil)
	ack, answered := p.Await(is(mqtt.SUBACK))
	p.s.Assume(answered || p.Ended(), "a SUBACK", "%s", p.Silence())
	if !answered || declines(ack) {
		return 0, false
	}
	return mqtt.QoS(ack.(*mqtt.Suback).Codes[0]), true
}

// sendSubscribe has the reference client send a SUBSCRIBE, and waits for nothing.
func (p *Peer) sendSubscribe(request *mqtt.Subscribe) {
	if p.s.mark != nil && slices.ContainsFunc(request.Filters, func(f mqtt.Subscription) bool { return mqtt.HasWildcard(f.Filter) }) {
		p.s.Uses(profiles.FeatureWildcards)
	}
	p.needsRoomFor(request)
	p.client.Subscribe(request, nil)
}

// assumeGranted ends the spec unless a subscription was granted as it was asked for.
func (p *Peer) assumeGranted(sub mqtt.Subscription, ack mqtt.Packet) {
	s, code := p.s, ack.(*mqtt.Suback).Codes[0]
	switch how := s.V.Explain(mqtt.SUBACK, code); {
	case code == mqtt.WildcardsNotSupported, code == mqtt.UnspecifiedError && mqtt.HasWildcard(sub.Filter):
		s.Lacks(profiles.FeatureWildcards, "it answered %s with %s", codec.Brief(sub.Filter), how)
	case code.Failed():
		s.Inconclusive("the broker answered %s with %s; set fixtures.topic_prefix in a profile to a topic that we may use", codec.Brief(sub.Filter), how)
	case code == mqtt.Success && sub.QoS == mqtt.QoS1:
		s.Lacks(profiles.FeatureQoS1, "it grants only QoS 0")
	case mqtt.QoS(code) < sub.QoS:
		s.Lacks(profiles.FeatureQoS2, "it grants only QoS %d", uint8(code))
	}
	s.awaitsMessages()
}

// unsubscribe removes subscriptions, as a step towards something else.
func (p *Peer) unsubscribe(filters ...string) {
	p.client.Unsubscribe(&mqtt.Unsubscribe{Filters: filters}, nil)
	p.Get("an UNSUBACK", is(mqtt.UNSUBACK))
}

// expectUnsubscribed is [Peer.unsubscribe] on trial. It returns the codes, which only 5.0 has.
func (p *Peer) expectUnsubscribed(filters ...string) []mqtt.Code {
	p.client.Unsubscribe(&mqtt.Unsubscribe{Filters: filters}, nil)
	return p.Expect("an UNSUBACK", is(mqtt.UNSUBACK)).(*mqtt.Unsuback).Codes
}

// absentSubscriber has subscribed to the spec's topic, and has left its session behind.
func (s *Session) absentSubscriber(qos mqtt.QoS) *Peer {
	sub := s.Subscriber("sub", s.Topic(), qos, persistent)
	sub.Disconnect()
	return sub
}

// selfSubscriber is a publisher that hears its own messages, and so knows when they have been routed.
func (s *Session) selfSubscriber(topics ...string) *Peer {
	p := s.Client("pub")
	for _, topic := range topics {
		p.subscribe(topic, mqtt.QoS0)
	}
	return p
}
