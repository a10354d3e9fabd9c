package mqtt

import (
	"slices"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	simmqtt "github.com/mqdrill/mqdrill/sim/mqtt"
	"github.com/mqdrill/mqdrill/specs"
)

const ordered Rules = "4.6.0-5 4.6.0-6"

// Retry judges when and how a broker resends.
func Retry(b *Book) {
	for _, qos := range assured {
		b.Spec("retry/dup-qos"+itoa(qos), "resends a QoS "+itoa(qos)+" message with DUP 1 on each new connection", b.Cites("3.3.1-1 4.4.0-1"), func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), qos, Persistent, Manual)
			s.Client("pub").Publish(s.Topic(), qos, "stubborn")
			sub.atQoS(sub.GetMessage("stubborn"), qos)
			for range 2 {
				sub.Vanish()
				sub = sub.Resume()
				s.Charge(resends)
				m := sub.ExpectMessage("stubborn")
				s.Charge("3.3.1-1")
				s.Require(m.Dup, "DUP 1 on a PUBLISH that is sent again", "DUP 0")
			}
		})
	}

	// The message is not the session's first, so a broker that counts from 1 on each connection is not right by chance.
	for _, qos := range assured {
		b.Spec("retry/same-id-qos"+itoa(qos), "resends a QoS "+itoa(qos)+" message under its first identifier", b.Cites(resends), func(s *Session) {
			sub, pub := s.Subscriber("sub", s.Topic(), qos, Persistent), s.Client("pub")
			sub.Drain(pub, s.Topic(), qos)
			s.Settle()
			sub.Manual = true
			pub.Publish(s.Topic(), qos, "second")
			id := sub.atQoS(sub.GetMessage("second"), qos).ID
			sub.Vanish()
			again := sub.Resume(func(p *Peer) { p.Manual = false }).ExpectMessage("second")
			s.Require(again.ID == id, "the message under its first identifier, "+itoa(id), "the identifier %d", again.ID)
		})
	}

	b.Spec("retry/after-takeover", "resends to a new connection what a half-open one has not acknowledged", b.Cites(resends), func(s *Session) {
		old := s.Subscriber("sub", s.Topic(), mqtt.QoS1, Persistent)
		old.Partition()
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, "stranded")
		if !s.Await(func() bool { return len(s.Sent(old, mqtt.PUBLISH)) > 0 }) {
			s.Inconclusive("the message was never sent")
		}
		sub := old.Reconnect()
		s.Require(!sub.sessionLost(), "the session to be there", "Session Present 0")
		sub.ExpectMessage("stranded")
	})

	b.Spec("retry/not-on-a-timer", "does not resend while the connection lasts", b.Cites("| 4.4.0-1").Takes(3*time.Second), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, Manual)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, "withheld")
		sub.expectNoRepeat(sub.atQoS(sub.GetMessage("withheld"), mqtt.QoS1))
	})

	for _, qos := range assured {
		rules := Rules("4.3.2-2 4.5.0-1 4.6.0-6 | 4.3.2-4 4.5.0-1 4.6.0-5")
		if qos == mqtt.QoS2 {
			rules = "4.3.3-2 4.5.0-1 4.6.0-6 | 4.3.3-10 4.5.0-1 4.6.0-5"
		}
		b.Spec("soak/qos"+itoa(qos), "keeps the promise of QoS "+itoa(qos)+" for "+itoa(soakMessages)+" messages on a link that loses, duplicates, reorders and cuts",
			b.Cites(rules).Takes(5*time.Second), func(s *Session) { s.soak(qos) })
	}
}

// expectNoRepeat leaves a message unacknowledged for a while, and requires that it does not come again.
func (p *Peer) expectNoRepeat(m *mqtt.Publish) {
	again, came := p.Within(p.s.Values.Duration(resendWatch), func(in mqtt.Packet) bool { return in.Type() == mqtt.PUBLISH && mqtt.IDOf(in) == m.ID })
	if came {
		p.s.Fail("resending only after a reconnection", "%s", p.V.Summary(again))
	}
}

// Ordering judges the order of a broker's deliveries.
func Ordering(b *Book) {
	for qos := range mqtt.QoS(3) {
		b.Spec("order/qos"+itoa(qos), "keeps a burst of QoS "+itoa(qos)+" messages in order", b.Cites(ordered), func(s *Session) {
			sub, pub := s.Subscriber("sub", s.Topic(), qos), s.Client("pub")
			var burst, releases []mqtt.Packet
			for i := range pub.Room(10) {
				m := pub.Message(s.Topic(), qos, itoa(i))
				burst, releases = append(burst, m), append(releases, &mqtt.Ack{Kind: mqtt.PUBREL, ID: m.ID})
			}
			pub.Send(burst...)
			for i := 0; i < len(burst) && qos > mqtt.QoS0; i++ {
				pub.Accepted(AnswerTo(qos), mqtt.IDOf(burst[i]))
			}
			if qos == mqtt.QoS2 {
				pub.Send(releases...)
				pub.Accepted(mqtt.PUBCOMP, mqtt.IDOf(burst[0]))
			}
			got := Distinct(sub.Drain(pub, s.Topic(), qos))
			s.Require(slices.IsSorted(got), "the messages in the order in which they were published", "%q", got)
			if len(got) < len(burst) {
				late, came := sub.Within(s.Quiet(), func(p mqtt.Packet) bool { return p.Type() == mqtt.PUBLISH && !isMarker(p.(*mqtt.Publish)) })
				if came {
					s.Fail("the messages in the order in which they were published", "%s after a later one", s.V.Summary(late))
				}
			}
			if len(got) < 2 {
				s.Inconclusive("only %d of the %d messages came", len(got), len(burst))
			}
		})
	}

	b.Spec("order/queued", "keeps in order the messages that it queued for a client", b.Cites(ordered), func(s *Session) {
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, Persistent), s.Client("pub")
		sub.Disconnect()
		sent := pub.count(s.Topic(), mqtt.QoS1, 6)
		sub = sub.Resume()
		var got []*mqtt.Publish
		for len(Distinct(got)) < len(sent) {
			got = append(got, sub.Get("the queued messages", Is(mqtt.PUBLISH)).(*mqtt.Publish))
		}
		specs.Same(s.Session, "the messages in the order in which they were published", sent, Distinct(got))
	})

	for _, qos := range assured {
		b.Spec("order/resent-qos"+itoa(qos), "resends QoS "+itoa(qos)+" messages in their first order", b.Cites("4.6.0-1 | 4.6.0-5"), func(s *Session) {
			sub, pub := s.Subscriber("sub", s.Topic(), qos, Persistent, Manual), s.Client("pub")
			sent := pub.count(s.Topic(), qos, 4)
			sub.atQoS(sub.GetMessage(sent[0]), qos)
			sub.another(sent[1])
			s.Settle()
			sub.Vanish()
			sub = sub.Resume(func(p *Peer) { p.Manual = false })
			var got []*mqtt.Publish
			for len(Distinct(got)) < len(sent) {
				got = append(got, sub.Get("the resent messages", Is(mqtt.PUBLISH)).(*mqtt.Publish))
			}
			specs.Same(s.Session, "the messages in the order in which they were first sent", sent, Distinct(got))
		})
	}
}

const (
	soakMessages = 240
	soakCuts     = 3
	// soakWindow keeps the publisher within the in-flight limits that 3.1.1 brokers have and cannot state.
	soakWindow = 16
	// soakLead keeps it within their queue limits while the subscriber is away.
	soakLead = 48
)

var soakLink = netem.Both(netem.Impairment{Loss: 0.01, Dup: 0.02, Reorder: 0.05, Delay: time.Millisecond, Jitter: 2 * time.Millisecond, MSS: 96})

// soak sends numbered messages between two reference clients, which reconnect and resend by themselves.
func (s *Session) soak(qos mqtt.QoS) {
	// These connections make the sessions, and have them removed afterwards.
	subscriber, publisher := s.Subscriber("sub", s.Topic(), qos, Persistent), s.keptClient("pub")
	subscriber.Disconnect()
	publisher.Disconnect()
	s.Impair(soakLink)

	var got []int
	var sent, acknowledged, furthest, cuts int
	var trouble string
	var amiss bool // it ends the soak, so that the transcript ends with it too
	var pub *simmqtt.Client
	var feed func()
	feed = func() {
		for !amiss && sent <= soakMessages && sent-acknowledged < soakWindow && sent-furthest < soakLead {
			sent++ // the last is the barrier
			pub.Publish(&mqtt.Publish{Topic: s.Topic(), QoS: qos, Payload: []byte(itoa(sent))}, func(err error) {
				if acknowledged++; err == nil {
					feed()
				} else if trouble == "" {
					trouble = err.Error()
				}
			})
		}
	}
	start := func(like *Peer, sender codec.Side, onMessage func(*mqtt.Publish)) *simmqtt.Client {
		c := simmqtt.NewClient(s.Env(), s.Dialer(like.label, nil, s.randomCuts(sender, qos)...), simmqtt.ClientConfig{
			Version: s.V, Connect: *like.Connect, OnMessage: onMessage, OnDown: func(error) { cuts++ },
			BeforeConnect: func(c *mqtt.Connect) { c.CleanStart = false },
			OnConnect: func(ack *mqtt.Connack) {
				if !ack.SessionPresent && s.V == mqtt.V5 {
					trouble = "the broker has not kept the " + like.label + "'s session"
				}
			},
		})
		c.Forget = c.Resume // see sessionLost
		s.Defer(c.Close)
		return c
	}
	start(subscriber, codec.Server, func(m *mqtt.Publish) {
		if n, err := strconv.Atoi(string(m.Payload)); err == nil && m.Topic == s.Topic() {
			amiss = amiss || n > furthest+1 || n <= furthest && qos == mqtt.QoS2
			got, furthest = append(got, n), max(furthest, n)
			feed()
		}
	})
	pub = start(publisher, codec.Client, nil)
	feed()
	// Each of our cuts renews the broker's time to resend.
	progress := func() int { return furthest + acknowledged + min(cuts, 2*soakCuts) }
	for furthest <= soakMessages && trouble == "" && !amiss {
		if before := progress(); !s.Await(func() bool { return progress() > before || trouble != "" || amiss }) {
			break
		}
	}
	if trouble != "" {
		s.Inconclusive("%s", trouble)
	}
	if amiss { // a message that was overtaken may be late, or lost
		s.Wait(3*s.Quiet(), func() bool { return len(slices.Compact(slices.Sorted(slices.Values(got)))) == furthest })
	}
	s.Note("%d messages came over %d reconnections", len(got), cuts)
	s.judgeSoak(qos, got, furthest, acknowledged)
}

// randomCuts cuts a client's connections a few times, each at a random step of a random message. The last may come too late.
func (s *Session) randomCuts(sender codec.Side, qos mqtt.QoS) (faults []*netem.Fault) {
	steps := stepsOf[qos]
	const span = soakMessages / (soakCuts + 1)
	for i := range soakCuts {
		step, cut := steps[s.Rand.IntN(len(steps))], netem.CutBefore
		if i == 0 {
			step = AnswerTo(qos) // the loss that calls most for care is never left out
		} else if s.Rand.IntN(2) == 0 {
			cut = netem.CutAfter
		}
		faults = append(faults, cut(sentBy(sender, qos, step).Nth(i*span+1+s.Rand.IntN(span))).Optional())
	}
	return faults
}

func (s *Session) judgeSoak(qos mqtt.QoS, got []int, furthest, acknowledged int) {
	copies, latest := map[int]int{}, 0
	for _, n := range got {
		if copies[n]++; copies[n] == 1 {
			s.Charge("4.6.0-6 | 4.6.0-5")
			s.Require(n > latest, "the messages in the order in which they were published", "message %d first came after message %d", n, latest)
			latest = n
		} else if qos == mqtt.QoS2 {
			s.Charge(exactlyOnce)
			s.Fail("each message exactly once", "message %d twice", n)
		}
	}
	s.Charge(routes)
	for n := 1; n <= max(furthest, acknowledged); n++ {
		s.Require(copies[n] > 0, "every message that was acknowledged", "message %d never came", n)
	}
	if qos == mqtt.QoS1 {
		s.Charge(atLeastOnce)
	} else {
		s.Charge(exactlyOnce)
	}
	s.Require(furthest > soakMessages, "every message to be acknowledged", "the flow stopped after %d", acknowledged)
}
