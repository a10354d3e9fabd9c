package mqttsn

import (
	"slices"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
)

var _ = describe("6.14 Supervision and sleeping clients", func() {
	spec("keep-alive/lost", "publishes the will of a client that falls silent", cites("MQTTSN-6.14-1").Takes(untilLost).CleanLink(), func(s *session) {
		watcher := s.watcher()
		s.login("client", s.will("gone"), keepAlive(shortPeriod)).fallSilent()
		s.Expect(watcher.expectTimelyWill(shortTime)).To(beOn(s.topic("will")))
	})

	spec("keep-alive/full-period", "lets the whole keep-alive period pass", cites("MQTTSN-6.14-2").Takes(untilLost).CleanLink(), func(s *session) {
		watcher := s.watcher()
		start := s.Now()
		s.login("client", s.will("gone"), keepAlive(2*shortPeriod)).fallSilent()
		watcher.getWill("gone")
		watcher.expectFullPeriod(start, 2*shortTime)
	})

	spec("keep-alive/any-message", "takes any message for a sign of life", cites("MQTTSN-6.14-2").Takes(untilLost).CleanLink(), func(s *session) {
		watcher, p := s.watcher(), s.login("client", s.will("gone"), keepAlive(shortPeriod))
		last := p.repeat(p.draft("t", 0, "alive"), watcher)
		watcher.getWill("gone")
		watcher.expectFullPeriod(last, shortTime)
	})

	spec("will/not-after-disconnect", "publishes no will for a client that has disconnected", cites("MQTTSN-6.14-3").Takes(untilLost).CleanLink(), func(s *session) {
		watcher, p := s.watcher(), s.login("client", s.will("gone"), keepAlive(shortPeriod))
		p.disconnect()
		p.assumePunctual(shortTime)
		p.fallSilent()
		watcher.expectNoWill("gone", "no will")
	})

	spec("sleep/acknowledged", "answers a request to sleep with DISCONNECT", cites("MQTTSN-6.14-4").Also("MQTTSN-5.4.21-1"), func(s *session) {
		s.Uses(sleeping)
		s.login("client").expectAnswer(sleepingFor(longPeriod))
	})

	spec("sleep/lost", "publishes the will of a client that oversleeps", cites("MQTTSN-6.14-5").Takes(untilLost).CleanLink(), func(s *session) {
		watcher, p := s.watcher(), s.login("client", s.will("gone"))
		start := s.Now()
		p.sleep(shortPeriod)
		p.fallSilent()
		watcher.expectTimelyWill(shortTime)
		watcher.expectFullPeriod(start, shortTime)
	})

	spec("sleep/outlasts-keep-alive", "lets a client sleep for longer than its keep-alive", cites("MQTTSN-6.14-5").Takes(untilLost).CleanLink(), func(s *session) {
		watcher, p := s.watcher(), s.login("client", s.will("gone"), keepAlive(shortPeriod))
		start := s.Now()
		p.sleep(3 * shortPeriod)
		p.assumePunctual(shortTime)
		p.fallSilent()
		watcher.expectTimelyWill(3 * shortTime)
		watcher.expectFullPeriod(start, 3*shortTime)
	})

	spec("sleep/buffered", "keeps messages of each QoS until the client wakes", cites("MQTTSN-6.14-6").CleanLink(), func(s *session) {
		sub, pub := s.sleepingSubscriber()
		atQoS0 := pub.publish(pub.draft("t", 0, "qos0"))
		pub.publish(atQoS0) // either may be lost
		atQoS1 := pub.post("t", "qos1")
		pub.flush()
		sub.ExpectNone("nothing while the client is asleep", anyOf(carrying(atQoS0.Data), carrying(atQoS1.Data)))
		sub.prepare(sub.waking())
		sub.expectMessage(atQoS1)
		sub.expectMessage(atQoS0)
	})

	spec("sleep/pingresp-last", "sends the buffered messages before PINGRESP", cites("MQTTSN-6.14-7").CleanLink(), func(s *session) {
		sub, pub := s.sleepingSubscriber()
		sent := []sn.Message{pub.post("t", "one"), pub.post("t", "two"), pub.post("t", "three")}
		sub.assumeBuffered(pub, sent[0])
		sub.expectOnWaking(sent...)
	})

	spec("sleep/new-topic", "announces a new topic and delivers its message before PINGRESP", cites("MQTTSN-6.14-7").CleanLink(), func(s *session) {
		sub, pub := s.subscriber("w/#", 1, persistent), s.publisher()
		sub.getMessage(pub.post("w/a", "first"))
		sub.sleep(longPeriod)
		m := pub.post("w/b", "new")
		sub.assumeBuffered(pub, m)
		sub.expectOnWaking(m)
		s.Expect(sub.expectMessage(m)).To(beOn(s.topic("w/b")))
	})

	spec("sleep/asleep-again", "buffers again after PINGRESP", cites("MQTTSN-6.14-8").CleanLink(), func(s *session) {
		sub, pub := s.sleepingSubscriber()
		sub.prepare(sub.waking())
		m := pub.post("t", "later")
		pub.flush()
		sub.expectNoMessage(m, "nothing while the client is asleep")
		sub.expectAnswer(sub.waking())
		sub.expectMessage(m)
	})

	spec("sleep/timer-restarts", "starts the sleep timer anew at each waking", cites("MQTTSN-6.14-8").Takes(untilLost).CleanLink(), func(s *session) {
		watcher, p := s.watcher(), s.login("client", s.will("gone"))
		p.sleep(shortPeriod)
		last := p.repeat(p.waking(), watcher)
		watcher.expectWill("gone")
		watcher.expectFullPeriod(last, shortTime)
	})

	spec("sleep/nothing-buffered", "answers a waking client with PINGRESP when it has nothing for it", cites("MQTTSN-6.14-9"), func(s *session) {
		p := s.login("client")
		p.sleep(longPeriod)
		p.expectAnswer(p.waking())
	})

	spec("sleep/connect", "makes a sleeping client active on CONNECT", cites("MQTTSN-6.14-11"), func(s *session) {
		sub, pub := s.sleepingSubscriber()
		m := pub.post("t", "buffered")
		pub.flush()
		sub.expectAccepted(sub.connecting(persistent))
		sub.expectMessage(m)
		sub.expectMessage(pub.post("t", "live"))
	})

	spec("sleep/disconnect", "stops supervising a sleeping client on DISCONNECT", cites("MQTTSN-6.14-12").Takes(untilLost).CleanLink(), func(s *session) {
		watcher, p := s.watcher(), s.login("client", s.will("gone"))
		p.sleep(shortPeriod)
		p.expectAnswer(disconnect)
		p.assumePunctual(shortTime)
		p.fallSilent()
		watcher.expectNoWill("gone", "no will")
	})

	spec("sleep/new-duration", "takes a new sleep duration", cites("MQTTSN-6.14-13").Takes(untilLost).CleanLink(), func(s *session) {
		watcher, p := s.watcher(), s.login("client", s.will("gone"))
		p.sleep(shortPeriod)
		start := s.Now()
		p.expectAnswer(sleepingFor(3 * shortPeriod))
		p.assumePunctual(shortTime)
		p.fallSilent()
		watcher.expectTimelyWill(3 * shortTime)
		watcher.expectFullPeriod(start, 3*shortTime)
	})

	spec("sleep/new-address", "finds a waking client by its id after NAT has moved it", cites("MQTTSN-6.14-14").CleanLink(), func(s *session) {
		sub, pub := s.sleepingSubscriber()
		m := pub.post("t", "buffered")
		sub.assumeBuffered(pub, m)
		moved := sub.moved()
		moved.expectAnswer(moved.waking())
		moved.expectMessage(m)
	})

	clientSpec("client/sleep/client-id", "names itself when it wakes", cites("MQTTSN-6.14-10").Does(sleeps).CleanLink(), func(s *session) {
		p, waking := s.wakingOrSkip()
		s.Expect(waking.ClientID).To(Equal(p.latestConnect.ClientID), "the ClientId of its CONNECT in PINGREQ")
	})

	clientSpec("client/loss/pingresp", "asks again when its waking goes unanswered", cites("MQTTSN-6.14-15").Does(sleeps).Takes(20*time.Second).CleanLink(), func(s *session) {
		p, waking := s.wakingOrSkip()
		p.expectResend(waking)
	})

	clientSpec("client/sleep/gives-up", "goes back to sleep when its waking stays unanswered",
		cites("MQTTSN-6.14-17").Does(sleeps).Takes(2*time.Minute).CleanLink(), func(s *session) {
			if s.Target.Profile.Timing[retryCount.Key].Line == 0 {
				s.Skip("set timing.%s in a profile: %s", retryCount.Key, retryCount.Help)
			}
			p, _ := s.wakingOrSkip()
			// The next waking looks like one more try, but comes later by the length of a sleep.
			var gaps []time.Duration
			for len(gaps) <= int(s.Values.Number(retryCount)) {
				previous := p.TakenAt
				next, came := p.Within(s.resendTime(), is(sn.PINGREQ, sn.CONNECT, sn.DISCONNECT))
				if !came || next.Type != sn.PINGREQ {
					s.Assume(len(gaps) > 0, "a client that asks again", "it asked once")
					return
				}
				gaps = append(gaps, (p.TakenAt - previous).Round(time.Millisecond))
			}
			s.Require(slices.Max(gaps) > slices.Min(gaps)+s.Slack(), "a pause, or no more PINGREQs than timing."+retryCount.Key+" allows", "PINGREQs at intervals of %v", gaps)
		})

	clientSpec("client/sleep/only-listens", "starts nothing of its own while it is awake", cites("MQTTSN-6.14-16").Does(sleeps).CleanLink(), func(s *session) {
		p, waking := s.wakingOrSkip()
		s.Sleep(s.Quiet())
		p.answer(waking)
		ownRequest := anyOf(is(sn.REGISTER, sn.SUBSCRIBE, sn.UNSUBSCRIBE), publishAt(0), publishAt(1), publishAt(2))
		if next, came := p.Within(s.Quiet(), anyOf(is(sn.CONNECT), ownRequest)); came {
			s.Expect(next).To(beA(sn.CONNECT), "nothing of its own, or a new connection")
		}
	})
})

// sleepingSubscriber returns a subscriber that is asleep, and a publisher on its topic.
func (s *session) sleepingSubscriber() (sub, pub *peer) {
	sub, pub = s.route(persistent)
	sub.sleep(longPeriod)
	return sub, pub
}

// assumeBuffered returns once the gateway has routed a message, and has not sent it to the sleeping client.
func (p *peer) assumeBuffered(pub *peer, m sn.Message) {
	pub.flush()
	_, came := p.Within(p.s.Quiet(), carrying(m.Data))
	p.s.Assume(!came, "a buffered message", "it was sent while the client was asleep")
}

// expectOnWaking requires these messages when the client wakes, and PINGRESP after them.
func (p *peer) expectOnWaking(buffered ...sn.Message) {
	asleep := len(p.log)
	p.expectAnswer(p.waking())
	for _, m := range buffered {
		first := p.heard(asleep, anyOf(carrying(m.Data), is(sn.PINGRESP)))[0].Packet
		p.s.Expect(first).To(satisfy("the buffered message "+codec.Brief(m.Data)+" before PINGRESP", carrying(m.Data)))
	}
}

// wakingOrSkip lets a device sleep, and returns the PINGREQ with which it wakes, unanswered.
func (s *session) wakingOrSkip() (*peer, sn.Message) {
	p, request := s.unansweredOrSkip("asked to sleep", func(m sn.Message) bool { return m.Type == sn.DISCONNECT && m.Duration > 0 })
	p.resume(request)
	p.holds = is(sn.PINGREQ)
	waking, came := p.Within(min(time.Duration(request.Duration)*time.Second, longestWait)+s.Quiet(), is(sn.PINGREQ, sn.CONNECT))
	if !came || waking.Type != sn.PINGREQ {
		s.Idle("woke with PINGREQ")
	}
	return p, waking
}
