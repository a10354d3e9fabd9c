package mqtt

import (
	"slices"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

var _ = describe("4.8.2 Shared subscriptions", func() {
	spec("shared/delivered", "gives each message to one of the members", cites(routes).In("5"), func(s *Session) {
		sent, first, second := s.dealOut(mqtt.Success)
		s.Expect(slices.Concat(first, second)).To(havePayloads(sent...).InAnyOrder().AtLeastOnce(), "each message at one of the members")
		s.Note("the members got %d and %d messages", len(first), len(second))
	})

	// That a message goes to one member only is said without a MUST. That a refused one goes to no other has one.
	spec("shared/one-member-each", "gives no message to two members that both refuse it", cites("MQTT-4.8.2-6").Also(routes).In("5"), func(s *Session) {
		sent, first, second := s.dealOut(mqtt.UnspecifiedError)
		atBoth := slices.DeleteFunc(slices.Clone(first), func(payload string) bool { return !slices.Contains(second, payload) })
		s.Expect(atBoth).To(BeEmpty(), "no message at both members")
		s.CheckThat(routes, slices.Concat(first, second)).To(havePayloads(sent...).InAnyOrder().AtLeastOnce())
	})

	spec("shared/groups-are-independent", "gives a copy to each group, and to each plain subscriber", cites(routes).In("5"), func(s *Session) {
		first := s.member("first", "g", mqtt.QoS0)
		second := s.member("second", "h", mqtt.QoS0)
		plain := s.Subscriber("plain", s.Topic(), mqtt.QoS0)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS0, "to all")
		first.ExpectMessage("to all")
		second.ExpectMessage("to all")
		plain.ExpectMessage("to all")
	})

	spec("shared/granted-qos", "delivers at the QoS granted to the chosen member", cites("MQTT-4.8.2-3").Also(routes).In("5"), func(s *Session) {
		low := s.member("low", "g", mqtt.QoS0)
		pub := s.Client("pub")
		pub.Publish(s.Topic(), mqtt.QoS1, "lowered")
		s.Expect(low.expectRouted("lowered")).To(haveQoS(mqtt.QoS0), "the QoS that was granted")

		high := s.member("high", "g", mqtt.QoS1)
		low.unsubscribe(s.sharedFilter("g"))
		pub.Publish(s.Topic(), mqtt.QoS1, "kept")
		s.Expect(high.expectRouted("kept")).To(haveQoS(mqtt.QoS1), "the QoS that was granted")
	})

	spec("shared/qos2-resumed", "finishes a QoS 2 delivery with the member that was cut off", cites("MQTT-4.8.2-4").In("5"), func(s *Session) {
		first, job := s.memberWithJob(mqtt.QoS2, persistent)
		second := s.member("second", "g", mqtt.QoS2)
		first.Vanish()
		second.expectNoMessage("the message to wait for the member that it was sent to", "job")
		first = first.expectResume()
		s.Expect(first.ExpectMessage("job")).To(haveIdentifier(job.ID), "the message under its first identifier")
	})

	spec("shared/qos2-abandoned", "gives no other member a QoS 2 message whose session has ended", cites("MQTT-4.8.2-5").Also(routes).In("5"), func(s *Session) {
		first, _ := s.memberWithJob(mqtt.QoS2)
		second := s.member("second", "g", mqtt.QoS2)
		first.sessionExpiry(0, 0)
		first.Vanish()
		second.expectOnlyNextJob("no second delivery of a QoS 2 message")
	})

	for _, qos := range assured {
		spec("shared/refused/qos"+itoa(qos), "gives no other member a message that one has refused", cites("MQTT-4.8.2-6").Also(routes).In("5"), func(s *Session) {
			first, job := s.memberWithJob(qos)
			second := s.member("second", "g", qos)
			first.refuse(job, mqtt.UnspecifiedError)
			first.unsubscribe(s.sharedFilter("g"))
			second.expectOnlyNextJob("a refused message to be dropped")
		})
	}

	illegal := cites(closesOnViolation).In("5")

	spec("shared/no-local", "closes the connection on No Local in a shared subscription", illegal.Enforces("MQTT-3.8.3-4"), func(s *Session) {
		c := s.member("client", "sound", mqtt.QoS0)
		c.send(&mqtt.Subscribe{ID: c.nextID(), Filters: []mqtt.Subscription{{Filter: s.sharedFilter("g"), NoLocal: true}}})
		c.expectRefusalFor(mqtt.ProtocolError, "No Local on a shared subscription")
	})

	spec("shared/empty-name", "does not grant an empty ShareName", illegal.Enforces("MQTT-4.8.2-1"), func(s *Session) {
		c := s.member("client", "sound", mqtt.QoS0)
		c.expectNotGranted("an empty ShareName", subscribeTo("$share//"+s.Topic()))
	})

	spec("shared/wildcard-name", "does not grant a wildcard in the ShareName", illegal.Enforces("MQTT-4.8.2-2"), func(s *Session) {
		c := s.member("client", "sound", mqtt.QoS0)
		c.expectNotGranted("a wildcard in the ShareName", subscribeTo("$share/+/"+s.Topic()))
	})

	spec("shared/no-filter", "does not grant a ShareName with no filter after it", illegal.Enforces("MQTT-4.8.2-2"), func(s *Session) {
		c := s.member("client", "sound", mqtt.QoS0)
		c.expectNotGranted("a ShareName with no filter after it", subscribeTo("$share/"+s.Name("g")))
	})
})

// sharedFilter returns the filter of a shared subscription to the spec's topic.
func (s *Session) sharedFilter(group string) string {
	return mqtt.SharePrefix + s.Name(group) + "/" + s.Topic()
}

// member is a client that has joined a shared subscription to the spec's topic.
func (s *Session) member(label, group string, qos mqtt.QoS, opts ...Option) *Peer {
	s.Uses(featureShared)
	return s.Subscriber(label, s.sharedFilter(group), qos, opts...)
}

// memberWithJob is the only member of the group "g", and holds the message "job", which it has not acknowledged.
func (s *Session) memberWithJob(qos mqtt.QoS, opts ...Option) (*Peer, *mqtt.Publish) {
	member := s.member("first", "g", qos, append(opts, withholding)...)
	s.Client("pub").Publish(s.Topic(), qos, "job")
	return member, member.getMessageAt(qos, "job")
}

// expectOnlyNextJob requires that the last member of a group gets a new message, and not the old one.
func (p *Peer) expectOnlyNextJob(acceptable string) {
	p.s.settle()
	p.s.Client("again").Publish(p.s.Topic(), mqtt.QoS1, "next job")
	p.expectRouted("next job")
	p.expectNoMessage(acceptable, "job")
}

// dealOut publishes to a group of two, who answer each message with a code. It returns what was sent, and what each got.
func (s *Session) dealOut(code mqtt.Code) (sent, first, second []string) {
	members := []*Peer{s.member("first", "g", mqtt.QoS1, withholding), s.member("second", "g", mqtt.QoS1, withholding)}
	sent = s.Client("pub").publishNumbered(mqtt.QoS1, 4)
	var got [2][]string
	answerAll := func() (allCame bool) {
		for i, member := range members {
			for _, m := range member.messages() {
				got[i] = append(got[i], string(m.Payload))
				if m.QoS == mqtt.QoS1 {
					member.send(&mqtt.Ack{Kind: mqtt.PUBACK, ID: m.ID, Code: code})
				}
			}
		}
		return containsAll(slices.Concat(got[0], got[1]), sent)
	}
	s.Await(answerAll)
	s.settle()
	answerAll()
	return sent, got[0], got[1]
}
