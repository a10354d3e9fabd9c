package mqtt

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/specs"
)

const (
	resumes            Rules = "3.1.2-4 | 3.1.2-5 3.1.2-23"
	queuesOffline      Rules = "3.1.2-5 | 4.5.0-1"
	discards           Rules = "3.1.2-6 3.1.4-3 | 3.1.2-4 3.1.4-4"
	keptWhileConnected Rules = "4.1.0-2 | 4.1.0-1"
	routes             Rules = "4.5.0-1"
)

// Sessions judges what a broker keeps between connections, and what it forgets.
func Sessions(b *Book) {
	for slug, leave := range sorted(map[string]func(*Peer){"after-disconnect": (*Peer).Disconnect, "after-cut": (*Peer).Vanish}) {
		b.Spec("session/resumed-"+slug, "keeps a session's subscriptions for its next connection", b.Cites(resumes), func(s *Session) {
			sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, Persistent), s.Client("pub")
			pub.Publish(s.Topic(), mqtt.QoS1, "before")
			sub.GetMessage("before")
			leave(sub)
			sub = sub.Reconnect()
			s.Require(!sub.sessionLost(), "the session to be there", "Session Present 0")
			pub.Publish(s.Topic(), mqtt.QoS1, "after")
			sub.ExpectMessage("after")
		})
	}

	// Any one message may be lost at QoS 0, but not all of those that another subscriber gets.
	b.Spec("session/resumed-at-qos0", "keeps a session's QoS 0 subscriptions too", b.Cites(resumes), func(s *Session) {
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS0, Persistent), s.witness(s.Topic())
		sub.Disconnect()
		sub = sub.Reconnect()
		const tries = 8
		for range tries {
			pub.Publish(s.Topic(), mqtt.QoS0, "after")
			pub.GetMessage("after")
			if _, came := sub.Within(s.Quiet()/2, Carries("after")); came {
				return
			}
		}
		s.Fail("messages for the subscription of the earlier connection", "none of %d came, and another subscriber got them all", tries)
	})

	for _, qos := range assured {
		b.Spec("session/offline-qos"+itoa(qos), "queues QoS "+itoa(qos)+" messages for a client that is away", b.Cites(queuesOffline), func(s *Session) {
			sub, pub := s.Subscriber("sub", s.Topic(), qos, Persistent), s.Client("pub")
			sub.Disconnect()
			sent := pub.count(s.Topic(), qos, 3)
			got := Distinct(sub.Resume().Drain(pub, s.Topic(), qos))
			slices.Sort(got)
			specs.Same(s.Session, "the messages that were published meanwhile", sent, got)
		})
	}

	b.Spec("session/clean-discards", "forgets subscriptions and queued messages at a clean start", b.Cites(discards), func(s *Session) {
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, Persistent), s.witness(s.Topic())
		sub.Disconnect()
		pub.echo(s.Topic(), "queued")
		sub = sub.Reconnect(Clean)
		pub.echo(s.Topic(), "later")
		sub.ExpectNone("nothing from the discarded session", "queued", "later")
	})

	b.Spec("session/clean-ends", "ends a clean session with its connection", b.Cites("3.1.2-6 | 4.1.0-2"), func(s *Session) {
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS1), s.witness(s.Topic())
		sub.leaveAsAsked()
		sub = sub.Reconnect(Persistent)
		pub.echo(s.Topic(), "later")
		sub.ExpectNone("nothing from the session that has ended", "later")
	})

	b.Spec("session/clean-forgets-qos2", "forgets an unfinished QoS 2 message at a clean start", b.Cites(discards), func(s *Session) {
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS2), s.keptClient("pub")
		old := pub.Message(s.Topic(), mqtt.QoS2, "unfinished")
		pub.Send(old)
		pub.Accepted(mqtt.PUBREC, old.ID)
		pub.Vanish()
		pub = pub.Reconnect(Clean)
		pub.lastID = old.ID - 1
		pub.Publish(s.Topic(), mqtt.QoS2, "new")
		got := Payloads(sub.Drain(pub, s.Topic(), mqtt.QoS2))
		s.Require(slices.Contains(got, "new"), "the new message, although it has the old one's identifier", "%q", got)
	})

	b.Spec("session/by-client-id", "keeps apart two sessions whose identifiers differ in the case of the last letter", b.Cites("3.1.3-2"), func(s *Session) {
		lower, pub := s.Subscriber("sessionofa", s.Topic(), mqtt.QoS1, Persistent), s.witness(s.Topic())
		lower.Disconnect()
		pub.echo(s.Topic(), "private")
		upper := s.Client("sessionofA", Persistent)
		s.Require(!upper.Connack.SessionPresent, "a new session for another identifier", "Session Present 1")
		upper.ExpectNone("nothing from the other client's session", "private")
		lower.Resume().GetMessage("private")
	})
}

// leaveAsAsked disconnects. The spec is na if the broker has said that it keeps a session which was to end there.
func (p *Peer) leaveAsAsked() {
	if life := p.Connack.Props.Num(mqtt.SessionExpiry, 0); life > 0 && !p.stays {
		p.s.NA("the broker keeps every session for %d s", life)
	}
	p.Disconnect()
	p.s.Settle()
}

// assured are the levels of QoS that have a handshake.
var assured = []mqtt.QoS{mqtt.QoS1, mqtt.QoS2}

// keptClient is a client with a persistent session. It subscribes to something, as some brokers keep no session that is empty.
func (s *Session) keptClient(label string, opts ...Option) *Peer {
	p := s.Client(label, append(opts, Persistent)...)
	p.Request(mqtt.Subscription{Filter: s.Topic("anchor"), QoS: mqtt.QoS1})
	return p
}

// witness is a publisher that hears its own messages, and so knows when they have been routed.
func (s *Session) witness(topics ...string) *Peer {
	p := s.Client("pub")
	for _, topic := range topics {
		p.Subscribe(topic, mqtt.QoS0)
	}
	return p
}

// echo publishes at QoS 1, and waits until a witness has its own message back.
func (p *Peer) echo(topic, payload string) {
	p.Publish(topic, mqtt.QoS1, payload)
	p.GetMessage(payload)
}

// count publishes numbered messages one by one, and returns their payloads.
func (p *Peer) count(topic string, qos mqtt.QoS, n int) (payloads []string) {
	for i := range n {
		payloads = append(payloads, itoa(i+1))
		p.Publish(topic, qos, payloads[i])
	}
	return payloads
}

// SessionPresent judges the flag of that name.
func SessionPresent(b *Book) {
	for _, c := range []struct {
		slug, when string
		rules      Rules
		earlier    []Option
		now        Option
		present    bool
	}{
		{"new", "for a client that it has not met", "3.2.2-3 | 3.1.2-6 3.2.2-3", nil, Persistent, false},
		{"kept", "for a session that it has kept, though empty", "3.2.2-2 | 3.2.2-3", []Option{Persistent}, Persistent, true},
		{"clean", "at a clean start, though it had a session", "3.2.2-1 | 3.2.2-2", []Option{Persistent}, Clean, false},
		{"discarded", "once a clean start has discarded the session", "3.2.2-3", []Option{Persistent, Clean}, Persistent, false},
	} {
		flag := map[bool]string{false: "Session Present 0", true: "Session Present 1"}
		b.Spec("connack/session-"+c.slug, "sends "+flag[c.present]+" "+c.when, b.Cites(c.rules), func(s *Session) {
			for _, session := range c.earlier {
				s.Client("client", session).leaveAsAsked()
			}
			present := s.Client("client", c.now).Connack.SessionPresent
			s.Require(present == c.present, flag[c.present], "%s", flag[present])
		})
	}
}

// StoredState judges how long a broker keeps its state: through a quiet spell, and through a restart.
func StoredState(b *Book) {
	const spell = 3 * time.Second
	b.Spec("state/idle", "keeps an idle client's session while it is connected", b.Cites(keptWhileConnected).Takes(spell), func(s *Session) {
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS0, Props(mqtt.Num(mqtt.SessionExpiry, 1))), s.Client("pub")
		pub.Publish(s.Topic(), mqtt.QoS0, "early")
		sub.GetMessage("early")
		s.Sleep(spell)
		pub.Publish(s.Topic(), mqtt.QoS0, "late")
		sub.ExpectMessage("late")
	})

	const stored Rules = "4.1.0-1 | 3.1.2-23"
	b.Spec("state/away", "keeps a session's messages while the client stays away", b.Cites(stored).Takes(spell), func(s *Session) {
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, Persistent), s.Client("pub")
		sub.Disconnect()
		pub.Publish(s.Topic(), mqtt.QoS1, "kept")
		s.Sleep(spell)
		sub = sub.Reconnect()
		s.Require(!sub.sessionLost(), "the session to be there", "Session Present 0")
		sub.ExpectMessage("kept")
	})

	b.Spec("restart/session", "keeps a session's subscription and queue through a restart", b.Cites(stored).Alone(), func(s *Session) {
		s.canRestart()
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, Persistent), s.witness(s.Topic())
		sub.Disconnect()
		pub.echo(s.Topic(), "queued")
		s.Restart()
		sub = sub.survivor()
		s.Client("pub2").Publish(s.Topic(), mqtt.QoS1, "later")
		sub.ExpectMessage("later")
		sub.ExpectMessage("queued")
	})

	b.Spec("restart/retained", "keeps a retained message through a restart", b.Cites("3.3.1-5").Alone(), func(s *Session) {
		s.canRestart()
		canary := s.keptClient("canary")
		canary.Disconnect()
		s.witness(s.Topic()).store(s.Topic(), mqtt.QoS1, "kept")
		s.Restart()
		canary.survivor()
		s.Subscriber("sub", s.Topic(), mqtt.QoS0).ExpectMessage("kept")
	})

	b.Spec("restart/outbound", "resends an unacknowledged message after a restart", b.Cites(resends).Alone(), func(s *Session) {
		s.canRestart()
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, Persistent, Manual)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, "in flight")
		id := sub.GetMessage("in flight").ID
		s.Restart()
		again := sub.survivor().ExpectMessage("in flight")
		s.Require(again.ID == id, "the message under its first identifier, "+itoa(id), "the identifier %d", again.ID)
	})

	b.Spec("restart/inbound-qos2", "delivers once a QoS 2 message that is resent after a restart", b.Cites(exactlyOnce).Alone(), func(s *Session) {
		s.canRestart()
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS2, Persistent), s.keptClient("pub")
		sub.Disconnect()
		m := pub.Message(s.Topic(), mqtt.QoS2, "once")
		pub.Send(m)
		pub.Accepted(mqtt.PUBREC, m.ID)
		s.Restart()
		pub, m.Dup = pub.survivor(), true // as if the PUBREC had been lost
		pub.Deliver(m)
		s.expectCopies(sub.survivor().Drain(pub, s.Topic(), mqtt.QoS2), mqtt.QoS2, "once")
	})
}

func (s *Session) canRestart() {
	s.Uses(FeatureDurable)
	s.CanRestart()
}

// survivor reconnects after a restart. The standard lets a restart end sessions, unless the profile claims that it does not.
func (p *Peer) survivor() *Peer {
	next := p.Reconnect()
	if !next.Connack.SessionPresent {
		p.s.Require(!p.s.Values.On(FeatureDurable), "the session to survive, as the profile claims", "Session Present 0")
		p.s.Lacks(FeatureDurable, "it had no session after the restart")
	}
	return next
}
