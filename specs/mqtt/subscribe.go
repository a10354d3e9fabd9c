package mqtt

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/specs"
)

// Subscribe judges SUBSCRIBE and its SUBACK.
func Subscribe(b *Book) {
	b.Refuses("subscribe/flags", "a SUBSCRIBE whose flags are 0000", "3.8.1-1", "",
		func(s *Session) mqtt.Packet { return s.Reflagged(subscribeTo(s.Topic()), 0) })
	b.Refuses("subscribe/no-filter", "a SUBSCRIBE with no filter", closesOnViolation, "3.8.3-3 | 3.8.3-2",
		func(*Session) mqtt.Packet { return &mqtt.Subscribe{ID: 1} })
	b.Refuses("subscribe/filter-utf8", "a SUBSCRIBE whose filter is not UTF-8", "1.5.3-1 | 4.13.1-1", "3.8.3-1",
		func(s *Session) mqtt.Packet { return subscribeTo(s.Topic(overlong)) })
	b.Refuses("subscribe/filter-overruns", "a SUBSCRIBE whose filter runs past its end", closesOnViolation, "3.8.3-1",
		func(s *Session) mqtt.Packet { return s.shortened(subscribeTo(s.Topic("long")), 3) })
	b.Refuses("subscribe/reserved-options", "a SUBSCRIBE with a reserved bit set after its filter", "3.8.3-4 | 3.8.3-5", "",
		func(s *Session) mqtt.Packet {
			return &mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: s.Topic(), Reserved: 0x80}}}
		})
	b.Refuses("subscribe/qos3", "a SUBSCRIBE that asks for QoS 3", "3.8.3-4 | 4.13.1-1", "", func(s *Session) mqtt.Packet {
		return &mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: s.Topic(), QoS: 3}}}
	})

	b.Spec("subscribe/acknowledged", "answers a SUBSCRIBE with a SUBACK under its identifier", b.Cites("3.8.4-1 3.8.4-2"), func(s *Session) {
		c := s.Client("client")
		c.Send(&mqtt.Subscribe{ID: 0x1234, Filters: subscribeTo(s.Topic()).Filters})
		s.Charge("3.8.4-1")
		id := mqtt.IDOf(c.Expect("a SUBACK", Is(mqtt.SUBACK)))
		s.Charge("3.8.4-2")
		s.Require(id == 0x1234, "the identifier 4660", "the identifier %d", id)
	})

	b.Spec("subscribe/codes-in-order", "acknowledges each of several filters, in their order", b.Cites("3.8.4-5 3.9.3-1 | 3.8.4-6 3.9.3-1"), func(s *Session) {
		c := s.Client("client")
		var alone []mqtt.Code
		var filters []mqtt.Subscription
		for i, qos := range []mqtt.QoS{2, 0, 1, 0} {
			alone = append(alone, c.Request(mqtt.Subscription{Filter: s.Topic("alone", itoa(i)), QoS: qos}).Codes[0])
			filters = append(filters, mqtt.Subscription{Filter: s.Topic("together", itoa(i)), QoS: qos})
		}
		together := c.Request(filters...).Codes
		s.Charge("3.8.4-5 | 3.8.4-6")
		s.Require(len(together) == len(filters), "a code for each of the 4 filters", "%d codes", len(together))
		s.Charge("3.9.3-1")
		specs.Same(s.Session, "the codes that the filters get one by one", alone, together)
	})

	b.Spec("subscribe/several", "takes several filters in one SUBSCRIBE as so many subscriptions", b.Cites("3.8.4-4 | 3.8.4-5"), func(s *Session) {
		sub, pub := s.Client("sub"), s.Client("pub")
		filters := []mqtt.Subscription{{Filter: s.Topic("0")}, {Filter: s.Topic("1")}, {Filter: s.Topic("2")}}
		s.granted(filters[0], sub.Request(filters...).Codes[0])
		s.awaitsMessages()
		for i, f := range filters {
			pub.Publish(f.Filter, mqtt.QoS0, itoa(i))
			sub.ExpectMessage(itoa(i))
		}
		_, again := sub.Take(Is(mqtt.SUBACK))
		s.Require(!again, "one SUBACK", "a second SUBACK")
	})

	b.Spec("subscribe/denied", "answers for each filter when one of them is not authorised", b.Cites("3.8.4-5 3.9.3-1 | 3.8.4-6 3.9.3-1"), func(s *Session) {
		denied := s.DeniedTopic()
		c := s.Client("client")
		c.Subscribe(s.Topic(), mqtt.QoS0)
		c.Send(&mqtt.Subscribe{ID: c.NextID(), Filters: []mqtt.Subscription{{Filter: denied}, {Filter: s.Topic("allowed")}}})
		answer, answered := c.Await(Is(mqtt.SUBACK))
		if !answered && c.HungUp() {
			s.NA("the broker closes over a filter that it does not authorise")
		}
		s.Charge("3.8.4-5 | 3.8.4-6")
		s.Require(answered, "a SUBACK", "%s", c.Silence())
		codes := answer.(*mqtt.Suback).Codes
		s.Require(len(codes) == 2, "a code for each of the 2 filters", "%d codes", len(codes))
		s.Charge("3.9.3-1")
		s.Require(codes[0].Failed() || !codes[1].Failed(), "a failure for the first filter, if for any", "the codes %d", codes)
	})

	for published := range mqtt.QoS(3) {
		for granted := range mqtt.QoS(3) {
			want := min(published, granted)
			b.Spec("subscribe/qos"+itoa(published)+"-to-"+itoa(granted),
				"delivers a QoS "+itoa(published)+" message to a QoS "+itoa(granted)+" subscription at QoS "+itoa(want), b.Cites(lowerQoS),
				func(s *Session) {
					sub := s.Subscriber("sub", s.Topic(), granted)
					s.Subscriber("pub", s.Topic("unheard"), published).Publish(s.Topic(), published, "graded")
					m := sub.GetMessage("graded")
					s.Require(m.QoS == want, "the message at QoS "+itoa(want), "QoS %d", m.QoS)
				})
		}
	}

	for slug, qos := range sorted(map[string][2]mqtt.QoS{"raises": {0, 1}, "lowers": {1, 0}}) {
		b.Spec("subscribe/again-"+slug, "replaces a subscription whose filter is given again with another QoS", b.Cites("3.8.4-3"), func(s *Session) {
			s.UsesQoS(mqtt.QoS1)
			sub, pub := s.Subscriber("sub", s.Topic(), qos[0]), s.Client("pub")
			sub.Subscribe(s.Topic(), qos[1])
			pub.Publish(s.Topic(), mqtt.QoS1, "regraded")
			got := sub.Drain(pub, s.Topic(), mqtt.QoS1)
			s.Require(len(got) > 0, "the message", "it was lost")
			s.Sleep(s.Quiet()) // a copy at another QoS is not ordered with the marker
			for _, m := range append(got, sub.Messages()...) {
				s.Require(m.QoS == qos[1], "the message at the new QoS of "+itoa(qos[1])+" only", "a copy at QoS %d", m.QoS)
			}
		})
	}

	const seamless Rules = "3.8.4-3 | 3.8.4-4"
	b.Spec("subscribe/again-retained", "sends the retained message again when a filter is given again", b.Cites(seamless), func(s *Session) {
		s.witness(s.Topic()).store(s.Topic(), mqtt.QoS1, "kept")
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		sub.GetMessage("kept")
		sub.Subscribe(s.Topic(), mqtt.QoS0)
		sub.Expect("the retained message a second time", Carries("kept"))
	})

	b.Spec("subscribe/again-loses-nothing", "loses no message while a subscription is replaced", b.Cites(seamless), func(s *Session) {
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS1), s.Client("pub")
		var sent []string
		for i := range 10 {
			m := pub.Message(s.Topic(), mqtt.QoS1, itoa(i))
			sent = append(sent, itoa(i))
			sub.Send(&mqtt.Subscribe{ID: sub.NextID(), Filters: []mqtt.Subscription{{Filter: s.Topic(), QoS: mqtt.QoS1}}})
			pub.Deliver(m)
			sub.Get("a SUBACK", Is(mqtt.SUBACK))
		}
		got := Distinct(sub.Drain(pub, s.Topic(), mqtt.QoS1))
		slices.Sort(got)
		specs.Same(s.Session, "every message", sent, got)
	})
}

// Unsubscribe judges UNSUBSCRIBE and its UNSUBACK.
func Unsubscribe(b *Book) {
	request := func(filters ...string) *mqtt.Unsubscribe { return &mqtt.Unsubscribe{ID: 0x1234, Filters: filters} }
	b.Refuses("unsubscribe/flags", "an UNSUBSCRIBE whose flags are 0000", "3.10.1-1", "",
		func(s *Session) mqtt.Packet { return s.Reflagged(request(s.Topic()), 0) })
	b.Refuses("unsubscribe/no-filter", "an UNSUBSCRIBE with no filter", closesOnViolation, "3.10.3-2",
		func(*Session) mqtt.Packet { return request() })
	b.Refuses("unsubscribe/filter-utf8", "an UNSUBSCRIBE whose filter is not UTF-8", "1.5.3-1 | 4.13.1-1", "3.10.3-1",
		func(s *Session) mqtt.Packet { return request(s.Topic(overlong)) })
	b.Refuses("unsubscribe/filter-overruns", "an UNSUBSCRIBE whose filter runs past its end", closesOnViolation, "3.10.3-1",
		func(s *Session) mqtt.Packet { return s.shortened(request(s.Topic("long")), 2) })

	b.Spec("unsubscribe/acknowledged", "answers an UNSUBSCRIBE with an UNSUBACK under its identifier", b.Cites("3.10.4-4"), func(s *Session) {
		c := s.Subscriber("client", s.Topic(), mqtt.QoS0)
		c.Send(request(s.Topic()))
		c.ExpectAnswer(mqtt.UNSUBACK, 0x1234)
	})

	b.Spec("unsubscribe/unknown-filter", "acknowledges an UNSUBSCRIBE that removes nothing", b.Cites("3.10.4-5"), func(s *Session) {
		c := s.Client("client")
		c.Send(request(s.Topic()))
		c.Expect("an UNSUBACK", Is(mqtt.UNSUBACK))
	})

	b.Spec("unsubscribe/stops-delivery", "delivers nothing new to a subscription that was removed", b.Cites("3.10.4-1 3.10.4-2"), func(s *Session) {
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS0), s.witness(s.Topic())
		pub.echo(s.Topic(), "before")
		sub.GetMessage("before")
		sub.Unsubscribe(s.Topic())
		pub.echo(s.Topic(), "after")
		sub.ExpectNone("nothing that was published after the UNSUBACK", "after")
	})

	for slug, filters := range sorted(map[string][2]string{"wildcard-spares-literal": {"a", "+"}, "literal-spares-wildcard": {"+", "a"}}) {
		b.Spec("unsubscribe/"+slug, "removes no subscription whose filter merely overlaps", b.Cites("3.10.4-1"), func(s *Session) {
			s.Uses(FeatureWildcards)
			sub, pub := s.Subscriber("sub", s.Topic(filters[0]), mqtt.QoS0), s.Client("pub")
			pub.Publish(s.Topic("a"), mqtt.QoS0, "before")
			sub.GetMessage("before")
			sub.Unsubscribe(s.Topic(filters[1]))
			pub.Publish(s.Topic("a"), mqtt.QoS0, "after")
			sub.ExpectMessage("after")
		})
	}

	b.Spec("unsubscribe/several", "removes each of several filters, with one UNSUBACK", b.Cites("3.10.4-6"), func(s *Session) {
		topics := []string{s.Topic("0"), s.Topic("1"), s.Topic("2")}
		sub, pub := s.Client("sub"), s.Client("pub")
		for _, topic := range topics {
			sub.Subscribe(topic, mqtt.QoS0)
		}
		sub.Unsubscribe(topics[0], s.Topic("unknown"), topics[1])
		for i, topic := range topics {
			pub.Publish(topic, mqtt.QoS0, itoa(i))
		}
		sub.GetMessage("2")
		sub.ExpectNone("nothing for either of the removed subscriptions", "0", "1")
		_, again := sub.Take(Is(mqtt.UNSUBACK))
		s.Require(!again, "one UNSUBACK", "a second UNSUBACK")
	})

	b.Spec("unsubscribe/finishes-qos2", "finishes a QoS 2 delivery that had begun", b.Cites("3.10.4-3"), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS2, Manual)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS2, "begun")
		m := sub.GetMessage("begun")
		sub.Unsubscribe(s.Topic())
		sub.Acknowledge(m)
		rel := sub.ExpectAnswer(mqtt.PUBREL, m.ID).(*mqtt.Ack)
		s.Require(!rel.Code.Failed(), "a PUBREL that releases the message", "%s", s.V.Summary(rel))
	})

	b.Spec("unsubscribe/finishes-qos1", "resends, after a cut, a QoS 1 message whose delivery had begun", b.Cites("3.10.4-3"), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, Manual, Persistent)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, "begun")
		sub.GetMessage("begun")
		sub.Unsubscribe(s.Topic())
		sub.Vanish()
		sub.Resume().ExpectMessage("begun")
	})
}

// Ping judges PINGREQ.
func Ping(b *Book) {
	b.Spec("ping/answered", "answers each PINGREQ", b.Cites("3.12.4-1"), func(s *Session) {
		c := s.Client("client")
		for range 3 {
			c.Expect("a PINGRESP", c.prompt())
		}
	})
}

// Disconnect judges DISCONNECT.
func Disconnect(b *Book) {
	b.Spec("disconnect/flags", "closes on a DISCONNECT with a reserved flag set", b.Cites("3.14.1-1"), func(s *Session) {
		watcher, c := s.Subscriber("watcher", s.Topic(), mqtt.QoS0), s.Client("client", s.will(mqtt.QoS0, false))
		c.Send(s.Reflagged(&mqtt.Disconnect{}, 1))
		c.ExpectRefusal("a close after a DISCONNECT with a reserved flag set")
		// A broker that takes it for a good one closes too. Its reason tells them apart, or else the will, which only a good one cancels.
		if reason, given := c.Take(Is(mqtt.DISCONNECT)); !given || !reason.(*mqtt.Disconnect).Code.Failed() {
			watcher.expectDueWill("the will to be published, as the DISCONNECT was not a valid one")
		}
	})
}
