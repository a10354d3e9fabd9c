package mqttsn

import (
	"bytes"
	"fmt"
	"slices"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/specs"
)

var _ = describe("6 Semantics kept from MQTT", func() {
	spec("wildcards/matching", "matches + to one level and # to any", cites("MQTTSN-6-1"), func(s *session) {
		sub, pub := s.login("subscriber"), s.publisher()
		for i, c := range []struct {
			filter          string
			matches, others []string
		}{
			{"a/+", []string{"a/b", "a/end"}, []string{"a", "a/b/c", "x/b"}},
			{"+/b", []string{"a/b", "x/b"}, []string{"a", "a/b/c", "a/end"}},
			{"a/#", []string{"a", "a/b", "a/b/c"}, []string{"x/b"}},
		} {
			root := fmt.Sprint(i, "/")
			sub.subscribe(root+c.filter, 1)
			sent := map[string]sn.Message{}
			for _, topic := range slices.Concat(c.others, c.matches) {
				sent[topic] = pub.post(root+topic, root+topic)
			}
			pub.flush()
			for _, topic := range c.matches {
				sub.expectMessage(sent[topic])
			}
			s.Sleep(s.Quiet() / 2)
			for _, topic := range c.others {
				s.Require(!sub.Has(carrying(sent[topic].Data)), "only what "+c.filter+" matches", "the message on %s", topic)
			}
		}
	})

	spec("order/kept", "delivers a backlog in order", cites("MQTTSN-6-2").Also("MQTTSN-6.6-1").CleanLink(), func(s *session) {
		sub, pub := s.route()
		sub.holds = is(sn.PUBLISH)
		var sent []sn.Message
		var payloads []string
		for i := range 5 {
			m := pub.post("t", fmt.Sprint(i))
			sent, payloads = append(sent, m), append(payloads, string(m.Data))
		}
		pub.flush()
		s.Step("the subscriber acknowledges again")
		sub.holds = nil
		for _, held := range sub.TakeAll(is(sn.PUBLISH)) {
			sub.answer(held)
		}
		s.Judging("MQTTSN-6.6-1")
		for _, m := range sent {
			sub.expectMessage(m)
		}
		s.Judging("MQTTSN-6-2")
		var got []string
		for _, l := range sub.heard(0, func(m sn.Message) bool { return slices.Contains(payloads, string(m.Data)) }) {
			got = append(got, string(l.Packet.Data))
		}
		s.Expect(got).To(specs.HavePayloads(payloads...).AtLeastOnce())
	})

	for _, c := range []struct {
		slug, what, rule string
		spoil            func(sn.Message) []byte
	}{
		{"cut-short", "is shorter than its Length", "MQTTSN-5.2.1-1", func(m sn.Message) []byte { b := m.Encode(); b[0] += 9; return b }},
		{"topic-id-type", "has the reserved TopicIdType", "MQTTSN-5.3.4-4", func(m sn.Message) []byte { m.TopicIDType = 3; return m.Encode() }},
		{"minus-one-normal-id", "has QoS -1 and a normal topic id", "MQTTSN-6.8-1", func(m sn.Message) []byte { m.QoS = sn.QoSMinusOne; return m.Encode() }},
	} {
		spec("malformed/"+c.slug, "does not pass on a PUBLISH that "+c.what, cites("MQTTSN-6-3").Enforces(c.rule).Also("MQTTSN-6.6-1"), func(s *session) {
			sub, pub := s.route()
			bystander := s.login("bystander")
			marker := bystander.draft("t", 1, "marker")
			malformed := pub.draft("t", 0, "malformed")
			pub.Send(c.spoil(malformed))
			s.Judging("MQTTSN-6.6-1")
			sub.expectMessage(bystander.expectPublished(marker))
			s.Judging("MQTTSN-6-3", c.rule)
			sub.ExpectNone("the message dropped or rejected", func(m sn.Message) bool { return bytes.HasPrefix(m.Data, malformed.Data) })
		})
	}

	spec("malformed/protocol-id", "does not accept a reserved ProtocolId", cites("MQTTSN-6-3").Enforces("MQTTSN-5.3.8-1"), func(s *session) {
		p := s.login("client") // so that silence is not about its client id
		p.disconnect()
		connect := p.connecting()
		connect.ProtocolID = 0x7f
		answer, ok := p.requestWithin(2*s.Quiet(), connect)
		s.Require(!ok || answer.Type != sn.CONNACK || answer.ReturnCode != sn.Accepted, "a rejection, or silence", "%s", answer)
	})

	spec("connect/takeover", "serves a client that connects again from a new address", cites("MQTTSN-6-4"), func(s *session) {
		sub, pub := s.route(persistent)
		moved := sub.moved()
		moved.expectAccepted(moved.connecting(persistent))
		moved.expectAccepted(moved.subscribing("t", 1))
		m := pub.post("t", "after")
		moved.expectMessage(m)
		sub.expectNoMessage(m, "nothing more for the old address")
	})

	spec("session/offline-messages", "keeps a QoS 1 message for a stored session", cites("MQTTSN-6-5"), func(s *session) {
		sub, pub := s.route(persistent)
		sub.disconnect()
		m := pub.post("t", "meanwhile")
		pub.flush()
		sub.connect(persistent)
		s.Expect(sub.expectMessage(m)).To(beOn(s.topic("t")))
	})
})
