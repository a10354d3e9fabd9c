package mqttsn

import (
	"fmt"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	sim "github.com/mqdrill/mqdrill/sim/mqttsn"
	"github.com/mqdrill/mqdrill/specs"
)

// longestWait bounds how long a spec waits for a period that the device has chosen.
const longestWait = 5 * time.Minute

// procedure is one of the three that a client may have only one of open, and that congestion suspends.
type procedure struct {
	slug, did, action string
	starts            match
	single, congested string // its requirements
}

var procedures = []procedure{
	{"register", "registered a topic", sim.ActQoS1, is(sn.REGISTER), "6.5-4", "6.5-3"},
	{"publish", "published at QoS 1", sim.ActQoS1, func(m sn.Message) bool { return m.Type == sn.PUBLISH && m.QoS > 0 }, "6.6-11", "6.6-10"},
	{"subscribe", "subscribed", sim.ActSubscribe, is(sn.SUBSCRIBE, sn.UNSUBSCRIBE), "6.9-6", "6.9-2"},
}

// rival returns a second request that the device sends while we leave its first unanswered.
func (p *peer) rival(first sn.Message, starts match) (sn.Message, bool) {
	m, ok := p.Within(2*p.s.Quiet(), func(m sn.Message) bool { return starts(m) && !sameAs(first)(m) })
	if ok && len(p.since(0, is(sn.CONNECT))) > 1 {
		p.s.Idle("waited for our answer without connecting again")
	}
	return m, ok
}

var _ = Describe("6.1 Advertisement and discovery", func() {
	ClientSpec("client/discovery/back-off", "searches ever more rarely", cites("6.1-2").Does(sim.ActSearch).Takes(40*time.Second).CleanLink(), func(s *Session) {
		p, _ := s.offers("sent SEARCHGW", is(sn.SEARCHGW))
		times := []time.Duration{s.Now()}
		for wait := s.resendTime(); len(times) < 4; {
			l, ok := p.hears(wait, len(p.log), is(sn.SEARCHGW))
			if !ok {
				s.NA("it searched %d times, and need not search again", len(times))
			}
			wait, times = min(max(wait, 4*(l.at-times[len(times)-1])), longestWait), append(times, l.at)
		}
		// Each search may be delayed at random, so only the trend counts.
		first, last := times[1]-times[0], times[3]-times[2]
		s.Require(last > first+s.Slack(), "growing intervals", "%v, and two searches later %v", first.Round(time.Millisecond), last.Round(time.Millisecond))
	})
})

var _ = Describe("6.2 Connection set-up", func() {
	ClientSpec("client/connect/first", "connects before anything else", cites("6.2-1").Does(sim.ActQoS1).CleanLink(), func(s *Session) {
		p := s.device(nil)
		l, ok := p.hears(s.Initiative(), 0, func(m sn.Message) bool { return m.Type == sn.CONNECT || needsConnection(m) })
		if !ok || l.Type != sn.CONNECT && s.Target.Physical() { // that one may have connected before the spec began
			s.Idle("started afresh")
		}
		s.Require(l.Type == sn.CONNECT, "CONNECT", "%s", l.Message)
	})

	ClientSpec("client/connect/fields", "gives the ProtocolId 1 and a ClientId of 1 to 23 characters", cites("5.3.1-1 5.3.8-1"), func(s *Session) {
		s.device(nil).does("connected", is(sn.CONNECT))
	})

	ClientSpec("client/connect/rejected", "does not go on after its CONNECT is rejected", cites("6.2-1").Does(sim.ActQoS1).CleanLink(), func(s *Session) {
		p, _ := s.offers("connected", is(sn.CONNECT))
		seen := len(p.log)
		if _, early := p.hears(s.Quiet(), seen, needsConnection); early {
			s.NA("it does not wait for CONNACK, as MQTT allows")
		}
		p.send(sn.Message{Type: sn.CONNACK, ReturnCode: sn.NotSupported})
		l, came := p.hears(3*s.Quiet(), seen, needsConnection)
		s.Require(!came, "another CONNECT, or nothing", "%s", l.Message)
	})

	ClientSpec("client/connect/will-dialogue", "gives its will when it is asked", cites("6.2-4").Does(sim.ActWill), func(s *Session) {
		p, _ := s.offers("connected with a will", func(m sn.Message) bool { return m.Type == sn.CONNECT && m.Will })
		p.manual = is(sn.CONNECT, sn.WILLTOPIC, sn.WILLMSG)
		if !p.expect(sn.Message{Type: sn.WILLTOPICREQ}).Empty {
			p.expect(sn.Message{Type: sn.WILLMSGREQ})
		}
		p.send(sn.Message{Type: sn.CONNACK})
	})
})

var _ = Describe("6.5 Registering, publishing and subscribing", func() {
	normal := func(m sn.Message) bool { return m.Type == sn.PUBLISH && m.TopicIDType == sn.Normal }
	ClientSpec("client/register/no-topic-id", "leaves the TopicId of REGISTER at 0", cites("5.4.10-1").Does(sim.ActQoS1), func(s *Session) {
		s.device(nil).does("registered a topic", is(sn.REGISTER))
	})

	ClientSpec("client/register/id-used", "publishes under the ids that it was given", cites("6.5-2").Does(sim.ActQoS1), func(s *Session) {
		p := s.device(nil)
		p.does("registered a topic", is(sn.REGISTER))
		seen := len(p.log)
		if _, ok := p.hears(s.Initiative(), seen, normal); !ok {
			s.Idle("published on a registered topic")
		}
		s.Sleep(s.Quiet())
		for _, l := range p.since(seen, normal) {
			// In a resumed session it may still hold ids from before.
			s.Require(p.names[l.TopicID] != "" || !p.hello.CleanSession, "a topic id that REGACK or SUBACK gave", "%s", l.Message)
		}
	})

	for _, c := range procedures {
		ClientSpec("client/"+c.slug+"/one-at-a-time", "waits for the answer before its next "+c.slug+" request", cites(c.single).Does(c.action).CleanLink(), func(s *Session) {
			p, first := s.offers(c.did, c.starts)
			second, early := p.rival(first, c.starts)
			s.Require(!early, "nothing new until "+first.String()+" is answered", "%s", second)
			seen := len(p.log)
			p.manual = nil
			p.serve(first)
			if _, ok := p.hears(s.Initiative(), seen, func(m sn.Message) bool { return c.starts(m) && !sameAs(first)(m) }); !ok {
				s.Idle("%s twice", c.did)
			}
		})

		ClientSpec("client/"+c.slug+"/congestion", "waits after its "+c.slug+" request meets congestion", cites(c.congested).Does(c.action).CleanLink(), func(s *Session) {
			p, first := s.offers(c.did, func(m sn.Message) bool { return c.starts(m) && m.Type != sn.UNSUBSCRIBE })
			if _, early := p.rival(first, c.starts); early {
				s.Idle("waited for our answer, so its next request may cross the rejection")
			}
			rejection := first.Reply(answerTo(first), sn.Congestion)
			if first.Type == sn.PUBLISH {
				rejection.Type = sn.PUBACK
			}
			wait, since := s.Values.Duration(waitTime), s.Now()
			p.send(rejection)
			// One retransmission may cross the rejection, and is rejected too. So may messages at QoS 0 cross it.
			var crossed bool
			l, came := p.hears(wait, len(p.log), func(m sn.Message) bool {
				if m.Type == first.Type && s.Now()-since < s.Quiet()/2 {
					if !crossed && m.MsgID == first.MsgID && sameAs(first)(m) {
						crossed = true
						p.send(rejection)
						return false
					}
					return c.starts(m)
				}
				return m.Type == first.Type
			})
			s.Require(!came || l.at-since >= wait-s.Slack(), fmt.Sprintf("no %s for %v (timing.%s)", first.Type, wait, waitTime.Key),
				"%s after %v", l.Message, (l.at - since).Round(time.Millisecond))
		})
	}

	ClientSpec("client/publish/id-refused", "registers a name again when its id is called invalid", cites("6.6-9").Does(sim.ActQoS1).CleanLink(), func(s *Session) {
		acknowledged := func(m sn.Message) bool { return normal(m) && m.QoS > 0 }
		p, first := s.offers("published on a registered topic at QoS 1", acknowledged)
		if _, early := p.rival(first, acknowledged); early {
			s.Idle("waited for our answer, so its next message may cross the rejection")
		}
		name := p.names[first.TopicID]
		p.manual = nil
		p.send(first.Reply(sn.PUBACK, sn.InvalidTopicID))
		l, ok := p.hears(s.Initiative(), len(p.log), func(m sn.Message) bool {
			return m.Type == sn.CONNECT || m.TopicName == name && name != "" || acknowledged(m) && m.TopicID == first.TopicID && !m.DUP
		})
		if !ok {
			s.Idle("used the topic again")
		}
		s.Require(l.Type != sn.PUBLISH, "REGISTER before the next PUBLISH on that topic", "%s", l.Message)
	})

	ClientSpec("client/qos-minus1/topic", "names a predefined or short topic at QoS -1", cites("6.8-1").Does(sim.ActMinusOne), func(s *Session) {
		s.device(nil).does("published at QoS -1", publishAt(sn.QoSMinusOne))
	})
})

var _ = Describe("6.10 The gateway's publishing", func() {
	ClientSpec("client/register/acknowledged", "answers the gateway's REGISTER", cites("6.10-2").Also("MQTTSN-5.4.11-1").Does(sim.ActSubscribe), func(s *Session) {
		p := s.device(nil)
		m := p.announcing(p.subscribed("subscribed to a topic name", func(m sn.Message) bool { return m.TopicName != "" }).TopicName)
		ack, ok := p.exchange(m)
		if ok && ack.Type == sn.DISCONNECT {
			s.Idle("stayed connected to answer our REGISTER")
		}
		s.Require(ok, "REGACK, with any return code", "%s", p.Silence())
		s.Check("MQTTSN-5.4.11-1", ack.MsgID == m.MsgID, "the MsgId of "+m.String(), "%s", ack)
	})

	for qos := range sn.QoS(2) {
		ClientSpec(fmt.Sprint("client/deliver/unknown-id-qos", qos), "rejects a topic id that it was never told", cites("6.10-6").Does(sim.ActSubscribe), func(s *Session) {
			p := s.device(nil)
			p.subscription(qos)
			p.rejects(p.message(sn.Message{TopicID: 0x7a5c}, qos, "unknown"))
		})
	}
})

var _ = Describe("6.11 Keep-alive", func() {
	ClientSpec("client/keep-alive/period", "is heard from within each keep-alive period", cites("6.11-1").Takes(20*time.Second).CleanLink(), func(s *Session) {
		p := s.device(nil).settled()
		period := time.Duration(p.hello.Duration) * time.Second
		if period == 0 {
			s.NA("its keep-alive is off")
		} else if period > longestWait {
			s.Skip("its keep-alive is %v: make it %v or less", period, longestWait)
		}
		for start := s.Now(); s.Now()-start < period; {
			last := p.log[len(p.log)-1].at
			// The tenth is the least tolerance that 7.2 has a gateway allow.
			l, ok := p.hears(last+period+period/10+s.Slack()-s.Now(), len(p.log), func(sn.Message) bool { return true })
			if !ok && !s.Exited() {
				l, ok = p.hears(s.Slack(), len(p.log), func(sn.Message) bool { return true })
			}
			if !p.connected || s.Exited() || ok && l.Type == sn.DISCONNECT {
				s.Idle("stayed connected for a keep-alive period")
			}
			s.Require(ok, fmt.Sprint("PINGREQ, or any message, within ", period), "%v of silence", (s.Now() - last).Round(100*time.Millisecond))
		}
	})

	ClientSpec("client/ping/answered", "answers the gateway's PINGREQ", cites("6.11-3"), func(s *Session) {
		s.device(nil).settled().expect(sn.Message{Type: sn.PINGREQ})
	})

	ClientSpec("client/ping/unconnected", "ignores PINGREQ until it is connected", cites("6.11-5").CleanLink(), func(s *Session) {
		p, connect := s.offers("connected", is(sn.CONNECT))
		ping := sn.Message{Type: sn.PINGREQ}
		answer, ok := p.exchangeWithin(s.Quiet(), ping)
		s.Require(!ok || answer.Type != sn.PINGRESP, "no PINGRESP before CONNACK", "%s", answer)
		p.manual = nil
		p.serve(connect)
		p.settled().prepare(ping)
	})
})

var _ = Describe("6.12 Disconnecting", func() {
	ClientSpec("client/disconnect/final", "sends nothing after DISCONNECT without a new CONNECT", cites("6.12-3").Does(sim.ActLeave).CleanLink(), func(s *Session) {
		p, m := s.offers("disconnected", func(m sn.Message) bool { return m.Type == sn.DISCONNECT && m.Duration == 0 })
		p.manual = nil
		p.serve(m)
		l, came := p.hears(3*s.Quiet(), len(p.log), func(m sn.Message) bool { return m.Type == sn.CONNECT || needsConnection(m) })
		s.Require(!came || l.Type == sn.CONNECT, "CONNECT, or nothing", "%s", l.Message)
	})

	ClientSpec("client/disconnect/unsolicited", "connects again after the gateway's DISCONNECT", cites("6.12-4"), func(s *Session) {
		p := s.device(nil).settled()
		p.hello = sn.Message{} // so whatever else it sends is answered with DISCONNECT too
		p.send(sn.Message{Type: sn.DISCONNECT})
		_, _, ok := p.follows(s.resendTime(), is(sn.CONNECT))
		s.Require(ok, "a new CONNECT", "none came")
	})
})

var _ = Describe("6.13 Retransmission", func() {
	slow := func(rule string) specs.Traits { return cites(rule).Takes(16 * time.Second).CleanLink() }
	for _, c := range []struct {
		kind   sn.Type
		action string
		or     []sn.Type
	}{
		{sn.CONNECT, sim.ActConnect, nil}, {sn.WILLMSG, sim.ActWill, []sn.Type{sn.CONNECT}}, {sn.REGISTER, sim.ActQoS1, nil},
		{sn.SUBSCRIBE, sim.ActSubscribe, nil}, {sn.PUBREL, sim.ActQoS2, nil},
	} {
		ClientSpec("client/loss/"+lower(c.kind), "sends an unanswered "+c.kind.String()+" again", slow("6.13-1").Does(c.action), func(s *Session) {
			p, m := s.offers("sent "+c.kind.String(), is(c.kind))
			p.resends(m, c.or...)
		})
	}

	for qos := sn.QoS(1); qos <= 2; qos++ {
		ClientSpec(fmt.Sprintf("client/loss/qos%d-publish", qos), "sends an unanswered PUBLISH again, with DUP", slow("6.13-1").Also("MQTTSN-5.3.4-2").Does(publishing[qos]),
			func(s *Session) {
				p, m := s.publication(qos)
				again := p.resends(m)
				s.Check("MQTTSN-5.3.4-2", again.DUP, "DUP set on a retransmission", "%s", again)
			})
	}

	ClientSpec("client/retry/stops", "does not retransmit what has been answered", slow("6.13-2").Does(sim.ActQoS1), func(s *Session) {
		p := s.device(nil)
		p.does("published at QoS 1", publishAt(1))
		s.Wait(s.Values.Duration(retryTime)+2*s.Quiet(), s.Exited)
		var repeats []letter
		answered := map[string]time.Duration{}
		for _, l := range p.since(0, publishAt(1)) {
			key := fmt.Sprintf("%d %s", l.MsgID, l.Data)
			if at, ok := answered[key]; !ok || !l.DUP {
				answered[key] = l.at
			} else if l.at-at > s.Quiet()+s.Slack() {
				repeats = append(repeats, l)
			}
		}
		if len(repeats) == 1 {
			s.Inconclusive("one acknowledged message came again, as it would if the network had lost our PUBACK")
		}
		s.Require(len(repeats) == 0, "no retransmission after PUBACK", "%d of them", len(repeats))
	})

	ClientSpec("client/retry/gives-up", "gives a message up after Nretry retransmissions", cites("6.13-3").Does(sim.ActQoS1).Takes(2*time.Minute).CleanLink(), func(s *Session) {
		if s.Target.Profile.Timing[retryCount.Key].Line == 0 {
			s.Skip("set timing.%s in a profile: %s", retryCount.Key, retryCount.Help)
		}
		p, m := s.publication(1)
		p.resends(m)
		limit := int(s.Values.Number(retryCount))
		for n := 2; ; n++ {
			l, ok := p.hears(s.resendTime(), len(p.log), func(next sn.Message) bool { return sameAs(m)(next) || is(sn.CONNECT, sn.DISCONNECT)(next) })
			if !ok || l.Type != sn.PUBLISH {
				return
			}
			s.Require(n <= limit, fmt.Sprintf("at most %d retransmissions (timing.%s)", limit, retryCount.Key), "%d of them", n)
		}
	})
})

// awakened returns a device that has slept and woken, with its PINGREQ unanswered.
func (s *Session) awakened() (*peer, sn.Message) {
	p, request := s.offers("asked to sleep", func(m sn.Message) bool { return m.Type == sn.DISCONNECT && m.Duration > 0 })
	p.manual = is(sn.PINGREQ)
	p.serve(request)
	p, l, ok := p.follows(min(time.Duration(request.Duration)*time.Second, longestWait)+s.Quiet(), is(sn.PINGREQ, sn.CONNECT))
	if !ok || l.Type != sn.PINGREQ {
		s.Idle("woke with PINGREQ")
	}
	return p, l.Message
}

var _ = Describe("6.14 Supervision and sleeping clients", func() {
	ClientSpec("client/sleep/client-id", "names itself when it wakes", cites("6.14-10").Does(sim.ActSleep).CleanLink(), func(s *Session) {
		p, m := s.awakened()
		s.Require(m.ClientID == p.hello.ClientID, fmt.Sprintf("PINGREQ with the ClientId %q", p.hello.ClientID), "%s", m)
	})

	ClientSpec("client/loss/pingresp", "asks again when its waking goes unanswered", cites("6.14-15").Does(sim.ActSleep).Takes(20*time.Second).CleanLink(), func(s *Session) {
		p, m := s.awakened()
		p.resends(m)
	})

	ClientSpec("client/sleep/only-listens", "starts nothing of its own while it is awake", cites("6.14-16").Does(sim.ActSleep).CleanLink(), func(s *Session) {
		p, _ := s.awakened()
		s.Sleep(s.Quiet())
		p.send(sn.Message{Type: sn.PINGRESP})
		s.Sleep(s.Quiet())
		asleep := false
		for _, l := range p.log {
			asleep = l.Type == sn.DISCONNECT && l.Duration > 0 || asleep && l.Type != sn.CONNECT
			own := is(sn.REGISTER, sn.SUBSCRIBE, sn.UNSUBSCRIBE)(l.Message) || l.Type == sn.PUBLISH && l.QoS != sn.QoSMinusOne
			s.Require(!asleep || !own, "CONNECT before anything of its own", "%s", l.Message)
		}
	})
})
