package mqtt

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

const lowerQoS Rules = "3.8.4-6 | 3.8.4-8"

// sorted ranges over a table in the order of its keys, so that specs are always listed alike.
func sorted[K cmp.Ordered, V any](table map[K]V) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for _, key := range slices.Sorted(maps.Keys(table)) {
			if !yield(key, table[key]) {
				return
			}
		}
	}
}

// Publish judges a PUBLISH's flags, topic and payload.
func Publish(b *Book) {
	b.Refuses("publish/qos3", "a PUBLISH with both QoS bits set", "3.3.1-4 | 4.13.1-1", "3.3.1-4",
		func(s *Session) mqtt.Packet { return s.Reflagged(publishTo(s.Topic()), 6) })
	b.Refuses("publish/dup-at-qos0", "a QoS 0 PUBLISH with DUP 1", closesOnViolation, "3.3.1-2",
		func(s *Session) mqtt.Packet { return &mqtt.Publish{Dup: true, Topic: s.Topic()} })
	b.Refuses("publish/topic-overruns", "a PUBLISH whose topic runs past its end", closesOnViolation, "3.3.2-1",
		func(s *Session) mqtt.Packet { return s.shortened(&mqtt.Publish{Topic: s.Topic("long")}, 3) })
	for slug, wildcard := range sorted(map[string]string{"hash": "#", "plus": "+"}) {
		b.declinesTopic("publish/topic-"+slug, "a PUBLISH whose topic has a "+wildcard, "3.3.2-2 4.7.1-1 | 3.3.2-2 4.7.0-1",
			func(s *Session) mqtt.Packet { return publishTo(s.Topic(wildcard)) })
	}

	for _, qos := range assured {
		b.Spec("publish/dup-not-passed-on-qos"+itoa(qos), "does not pass a publisher's DUP on to subscribers", b.Cites("3.3.1-3"), func(s *Session) {
			sub, pub := s.Subscriber("sub", s.Topic(), qos), s.keptClient("pub")
			m := pub.Message(s.Topic(), qos, "resent")
			pub.Vanish()
			m.Dup = true // as if the cut had swallowed a first attempt
			pub.Resume().Deliver(m)
			s.Require(!sub.GetMessage("resent").Dup, "DUP 0 on the broker's first transmission", "DUP 1")
		})
	}

	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	for slug, payload := range sorted(map[string]string{"binary": string(everyByte), "empty": ""}) {
		b.Spec("publish/payload-"+slug, "passes on a payload that is "+slug, b.Cites(routes), func(s *Session) {
			sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS1), s.Client("pub")
			pub.Publish(s.Topic(), mqtt.QoS1, payload)
			got := Distinct(sub.Drain(pub, s.Topic(), mqtt.QoS1))
			s.Require(len(got) == 1, "one message", "%d messages", len(got))
			s.Require(got[0] == payload, "the payload unchanged", "%s", codec.Brief(got[0]))
		})
	}

	b.Spec("publish/fan-out", "delivers a message to every subscriber, its publisher included", b.Cites(routes), func(s *Session) {
		subs := []*Peer{s.Subscriber("sub1", s.Topic(), mqtt.QoS0), s.Subscriber("sub2", s.Topic(), mqtt.QoS0), s.witness(s.Topic())}
		subs[2].Publish(s.Topic(), mqtt.QoS0, "for all")
		for _, sub := range subs {
			sub.ExpectMessage("for all")
		}
	})

	b.Spec("publish/denied", "acknowledges a PUBLISH that it does not authorise, or closes", b.Cites("3.3.5-2 | 3.3.4-1"), func(s *Session) {
		topic := s.DeniedTopic()
		s.UsesQoS(mqtt.QoS1)
		c := s.Client("client")
		c.Send(c.Message(topic, mqtt.QoS1, s.Name("")))
		answer, answered := c.Await(Is(mqtt.PUBACK))
		if s.Require(answered || c.HungUp(), "a PUBACK or a close", "%s", c.Silence()); answered {
			s.Note("it answers with %s", s.V.Summary(answer))
		}
	})

	// Which subscription a careless broker serves depends on their order, and on which has the wildcard.
	for _, c := range []struct {
		slug    string
		filters [2]string
		qos     [2]mqtt.QoS
	}{
		{"low-first", [2]string{"#", "a"}, [2]mqtt.QoS{0, 1}},
		{"high-first", [2]string{"#", "a"}, [2]mqtt.QoS{1, 0}},
		{"literal-low-first", [2]string{"a", "+"}, [2]mqtt.QoS{0, 1}},
		{"literal-high-first", [2]string{"a", "+"}, [2]mqtt.QoS{1, 0}},
	} {
		b.Spec("publish/overlap-"+c.slug, "delivers at the highest QoS of overlapping subscriptions", b.Cites("3.3.5-1 | 3.3.4-2"), func(s *Session) {
			s.UsesQoS(mqtt.QoS1)
			sub := s.Client("sub")
			for i, filter := range c.filters {
				sub.Subscribe(s.Topic(filter), c.qos[i])
			}
			s.Client("pub").Publish(s.Topic("a"), mqtt.QoS1, "overlap")
			// Copies for different subscriptions are not ordered, so there is no barrier.
			if first := sub.GetMessage("overlap"); first.QoS != mqtt.QoS1 {
				_, came := sub.Within(2*s.Quiet(), AtQoS(mqtt.QoS1))
				s.Require(came, "a copy at QoS 1, with or without one at QoS 0", "only a copy at QoS %d", first.QoS)
			}
		})
	}
}
