package mqttsn

import (
	"fmt"
	"slices"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
)

var _ = describe("5.3 Fields", func() {
	spec("client-id/23-characters", "tells apart two client ids that differ in their 23rd character", cites("MQTTSN-5.3.1-2"), func(s *session) {
		pub := s.publisher()
		first := s.expectLongClientID("first", "0").subscribe("t", 1)
		second := s.expectLongClientID("second", "1").subscribe("t", 1)
		m := pub.post("t", "both")
		pub.flush()
		second.expectMessage(m)
		first.expectMessage(m)
	})

	spec("data/any-octets", "passes on every octet, and an empty message", cites("MQTTSN-5.3.2-1"), func(s *session) {
		sub, pub := s.route()
		octets := make([]byte, 256)
		for i := range octets {
			octets[i] = byte(i)
		}
		earlier := carrying(s.text("first"))
		const fitsAnyNetwork = 32 // ZigBee has room for 60 octets (7.4)
		for _, data := range append(slices.Collect(slices.Chunk(octets, fitsAnyNetwork)), nil) {
			m := pub.draft("t", 1, "")
			m.Data = data
			pub.expectPublished(m)
			got := sub.expectDelivery("the data "+codec.Brief(data), func(m sn.Message) bool { return m.Type == sn.PUBLISH && !earlier(m) })
			s.Expect(got).To(haveData(data))
			earlier = anyOf(earlier, carrying(data))
		}
	})

	spec("dup/not-passed-on", "clears DUP on a first delivery, whatever the publisher set", cites("MQTTSN-5.3.4-1").CleanLink(), func(s *session) {
		sub, pub := s.subscriber("t", 1), s.publisher()
		var delivered []sn.Message
		for i := range 3 { // on a real network a first copy can be lost, but hardly that of every message
			m := pub.draft("t", 1, fmt.Sprint(i))
			m.DUP = true
			delivered = append(delivered, sub.getMessage(pub.publish(m)))
		}
		cleared := slices.ContainsFunc(delivered, func(m sn.Message) bool { return !m.DUP })
		s.Require(cleared, "DUP clear on a first delivery", "it was set on three messages in a row")
	})

	clientSpec("client/dup/first-copy", "clears DUP on a first PUBLISH", cites("MQTTSN-5.3.4-1").Does(publishesQoS1).CleanLink(), func(s *session) {
		p, m := s.unansweredPublishOrSkip(1)
		if m.DUP { // it may have been sent before this connection, so the next one decides
			p.resume(m)
			m = p.GetOrSkip("published a second message", following(m, publishAt(1)))
		}
		s.Expect(m).To(haveDUP(false), "a first PUBLISH")
	})

	spec("retain/later-subscriber", "gives a retained message to a later subscriber, flagged", cites("MQTTSN-5.3.4-5"), func(s *session) {
		pub := s.publisher()
		m := pub.retain("t", "kept")
		pub.flush()
		got := s.subscriber("t", 1).expectMessage(m)
		s.Expect(got).To(SatisfyAll(beOn(s.topic("t")), haveRetain(true)))
	})

	spec("retain/wildcard", "announces and gives retained messages to a wildcard subscriber", cites("MQTTSN-5.3.4-5"), func(s *session) {
		pub := s.publisher()
		kept := []sn.Message{pub.retain("r/0", "0"), pub.retain("r/1", "1")}
		pub.flush()
		sub := s.subscriber("r/+", 1)
		for i, m := range kept {
			s.Expect(sub.expectMessage(m)).To(beOn(s.topic(fmt.Sprint("r/", i))))
		}
	})

	spec("retain/live-copy", "clears Retain for an existing subscriber", cites("MQTTSN-5.3.4-6"), func(s *session) {
		sub, pub := s.route()
		got := sub.getMessage(pub.retain("t", "live"))
		s.Expect(got).To(haveRetain(false))
	})

	spec("retain/replaced", "keeps only the latest retained message", cites("MQTTSN-5.3.4-7"), func(s *session) {
		pub, old := s.retained()
		latest := pub.retain("t", "new")
		pub.flush()
		sub := s.subscriber("t", 1)
		sub.getMessage(pub.post("t", "marker"))
		sub.expectNoMessage(old, "no trace of the earlier retained message")
		sub.expectMessage(latest)
	})

	spec("retain/removed", "removes a retained message on an empty one", cites("MQTTSN-5.3.4-7"), func(s *session) {
		pub, old := s.retained()
		pub.removeRetained(s.topic("t"))
		pub.flush()
		sub := s.subscriber("t", 1)
		sub.getMessage(pub.post("t", "marker"))
		sub.expectNoMessage(old, "no trace of the earlier retained message")
	})

	spec("flags/unused", "ignores Will and CleanSession in a PUBLISH", cites("MQTTSN-5.3.4-8"), func(s *session) {
		sub, pub := s.route()
		m := pub.draft("t", 1, "flagged")
		m.Will, m.CleanSession = true, true
		sub.expectMessage(pub.expectPublished(m))
	})
})

// expectLongClientID connects a client whose id has 23 characters, and ends in last.
func (s *session) expectLongClientID(label, last string) *peer {
	p := s.dial(label)
	p.clientID = s.clientIDs.longID(last)
	answer, ok := p.tryConnect()
	p.excuseCongestion(p.connecting(), answer)
	if !ok || answer.ReturnCode != sn.Accepted {
		s.excuseFullTable()
	}
	s.Require(ok && answer.Type == sn.CONNACK && answer.ReturnCode == sn.Accepted, "CONNACK for an id of 23 characters", "%s", p.Seen(answer, ok))
	return p
}

// excuseFullTable makes the spec na if the gateway takes no further client id, however short.
func (s *session) excuseFullTable() {
	s.Step("a short id shows whether the gateway has room for another")
	control := s.dial("control")
	control.clientID = s.clientIDs.prefix + "x"
	if connack, ok := control.tryConnect(); !ok || connack.ReturnCode != sn.Accepted {
		s.NA("it has no room for another client id")
	}
}

// retained returns a publisher, and a message on the topic "t" that the gateway has been seen to retain.
func (s *session) retained() (pub *peer, m sn.Message) {
	pub = s.publisher()
	m = pub.retain("t", "old")
	pub.flush()
	s.login("before").subscribe("t", 1).getMessage(m)
	return pub, m
}
