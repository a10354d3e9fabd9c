package mqttsn

import (
	"fmt"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/sim"
)

var _ = describe("5.4 Messages", func() {
	spec("msgid/regack", "repeats the MsgId of REGISTER", cites("MQTTSN-5.4.11-1"), func(s *session) {
		p := s.login("client")
		register := p.registering(s.topic("t"))
		s.Expect(p.prepare(register)).To(haveMsgIDOf(register))
	})

	spec("msgid/suback", "repeats the MsgIds of SUBSCRIBE and UNSUBSCRIBE", cites("MQTTSN-5.4.16-1", "MQTTSN-5.4.18-1"), func(s *session) {
		p := s.login("client")
		subscribe, unsubscribe := p.subscribing("t", 0), p.unsubscribing("t")
		s.CheckThat("MQTTSN-5.4.16-1", p.prepare(subscribe)).To(haveMsgIDOf(subscribe))
		s.CheckThat("MQTTSN-5.4.18-1", p.prepare(unsubscribe)).To(haveMsgIDOf(unsubscribe))
	})

	receiverSpec("msgid/puback", "repeats the MsgId and TopicId of PUBLISH", cites("MQTTSN-5.4.13-1", "MQTTSN-5.4.13-2"), 1, func(s *session, p *peer, m sn.Message) {
		s.Judging("MQTTSN-5.4.13-2") // the monitor judges the TopicId
		s.Expect(p.prepare(m)).To(haveMsgIDOf(m))
	})

	receiverSpec("msgid/pubrec", "repeats the MsgId in PUBREC and PUBCOMP", cites("MQTTSN-5.4.14-1"), 2, func(s *session, p *peer, m sn.Message) {
		for _, request := range []sn.Message{m, releasing(m)} {
			s.Expect(p.prepare(request)).To(haveMsgIDOf(request))
		}
	})

	clientSpec("client/msgid/qos0", "leaves the MsgId at 0 at QoS 0", cites("MQTTSN-5.4.12-1").Does(publishesQoS0), func(s *session) {
		s.accept(nil).GetOrSkip("published at QoS 0", publishAt(0))
		s.assumeWatched("MQTTSN-5.4.12-1")
	})

	spec("subscribe/granted-qos", "delivers at the lower of the published and the granted QoS", cites("MQTTSN-5.4.16-2"), func(s *session) {
		sub, pub := s.login("subscriber"), s.publisher()
		var granted []sn.QoS
		for qos := range sn.QoS(3) {
			granted = append(granted, sub.prepare(sub.subscribing(fmt.Sprint(qos), qos)).QoS)
		}
		for topic, grant := range granted {
			for qos := range max(granted[2], 0) + 1 {
				got := sub.getMessage(pub.publish(pub.draft(fmt.Sprint(topic), qos, fmt.Sprint(topic, qos))))
				s.Expect(got).To(haveQoS(min(qos, grant)), "the lower of %d, as published, and %d, as granted", qos, grant)
			}
		}
	})

	spec("will/qos-and-retain", "publishes a will with its own QoS and Retain", cites("MQTTSN-5.4.7-1").Takes(untilLost), func(s *session) {
		s.Uses(profiles.FeatureRetain)
		watcher := s.watcher()
		s.Defer(func() { watcher.removeRetained(s.topic("will")) })
		retainedWill := withWill(sim.Message{Topic: s.topic("will"), Payload: s.text("gone"), QoS: 1, Retain: true})
		s.login("client", retainedWill, keepAlive(shortPeriod)).fallSilent()
		will := watcher.getWill("gone")
		s.Expect(will).To(haveQoS(1), "the will")
		watcher.flush()
		kept := s.subscriber("will", 1).expectMessage(will)
		s.Expect(kept).To(haveRetain(true), "the will for a later subscriber")
	})
})
