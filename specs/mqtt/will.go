package mqtt

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

const publishesWill Rules = "3.1.2-8 | 3.1.2-7 3.1.2-8"

const lastWords = "last words"

// will is an option that leaves a will on the spec's topic.
func (s *Session) will(qos mqtt.QoS, retain bool) Option {
	if s.UsesQoS(qos); retain {
		s.UsesRetain()
	}
	return Will(&mqtt.Will{Topic: s.Topic(), Payload: []byte(lastWords), QoS: qos, Retain: retain})
}

// Wills judges when and how a broker publishes a will.
func Wills(b *Book) {
	for _, c := range []struct {
		slug, when string
		end        func(*Peer)
	}{
		{"on-close", "the client closes without DISCONNECT", func(p *Peer) { p.Close() }},
		{"on-reset", "the connection is reset", func(p *Peer) { p.Reset() }},
		{"on-cut-packet", "the connection ends inside a DISCONNECT", func(p *Peer) { p.Send(mqtt.Raw{0xE0}); p.Close() }},
		{"on-violation", "it closes over a PUBLISH at QoS 3", func(p *Peer) { p.Send(p.s.Reflagged(publishTo(p.s.Topic("unheard")), 6)) }},
		{"on-second-connect", "it closes over a second CONNECT", func(p *Peer) { p.Send(p.Connect) }},
		{"on-takeover", "another connection takes the client identifier", func(p *Peer) { p.Reconnect(Will(nil)) }},
	} {
		b.Spec("will/"+c.slug, "publishes the will when "+c.when, b.Cites(publishesWill), func(s *Session) {
			watcher := s.Subscriber("watcher", s.Topic(), mqtt.QoS0)
			doomed := s.Client("doomed", s.will(mqtt.QoS0, false))
			c.end(doomed)
			if s.Wait(s.Quiet(), doomed.Ended); !doomed.HungUp() {
				doomed.Close()
				watcher.ExpectMessage(lastWords)
				return
			}
			watcher.expectDueWill("the will to be published")
		})
	}

	b.Spec("will/fields", "publishes a will's own bytes on its own topic", b.Cites("3.1.3-1"), func(s *Session) {
		watcher := s.Subscriber("watcher", s.Topic(), mqtt.QoS0)
		const binary = "\x00\x02\xff\xfe/#"
		s.Client("doomed", Will(&mqtt.Will{Topic: s.Topic(), Payload: []byte(binary)})).Close()
		m := watcher.Get("the will", Is(mqtt.PUBLISH)).(*mqtt.Publish)
		s.Require(string(m.Payload) == binary, "the Will Message as it was given, without its length", "%s", s.V.Summary(m))
	})

	for _, qos := range assured {
		b.Spec("will/qos"+itoa(qos), "publishes a will at its Will QoS of "+itoa(qos), b.Cites("3.1.2-9 | 3.8.4-8"), func(s *Session) {
			watcher := s.Subscriber("watcher", s.Topic(), qos)
			s.Client("doomed", s.will(qos, false)).Close()
			m := watcher.GetMessage(lastWords)
			s.Require(m.QoS == qos, "the will at QoS "+itoa(qos), "QoS %d", m.QoS)
		})
	}

	b.Spec("will/not-after-disconnect", "discards the will at DISCONNECT", b.Cites("3.1.2-10 3.14.4-3"), func(s *Session) {
		watcher := s.Subscriber("watcher", s.Topic(), mqtt.QoS0)
		s.Client("polite", s.will(mqtt.QoS0, false)).Disconnect()
		watcher.hearsControlWill()
		watcher.ExpectNone("no will after DISCONNECT", lastWords)
	})

	b.Spec("will/not-inherited", "does not publish an earlier connection's will again", b.Cites("3.1.2-10 3.1.2-12 | 3.1.2-10"), func(s *Session) {
		watcher := s.Subscriber("watcher", s.Topic(), mqtt.QoS0)
		c := s.keptClient("client", s.will(mqtt.QoS0, false))
		c.Vanish()
		watcher.GetMessage(lastWords)
		c.Resume(Will(nil)).Vanish()
		watcher.hearsControlWill()
		watcher.ExpectNone("no will from a connection that had none", lastWords)
	})

	b.Spec("will/retained", "retains a will with Will Retain 1", b.Cites("3.1.2-17 | 3.1.2-15"), func(s *Session) {
		s.leaveWill(true)
		m := s.Subscriber("late", s.Topic(), mqtt.QoS0).ExpectMessage(lastWords)
		s.Require(m.Retain, "the will as a retained message", "%s", s.V.Summary(m))
	})

	b.Spec("will/not-retained", "does not retain a will with Will Retain 0", b.Cites("3.1.2-16 | 3.1.2-14"), func(s *Session) {
		s.leaveWill(false)
		s.lateSubscriber(s.Topic()).ExpectNone("no retained will", lastWords)
	})
}

// expectDueWill requires the will of a connection that the broker has ended itself. One that comes due later should not long overtake it.
func (p *Peer) expectDueWill(acceptable string) {
	p.hearsControlWill()
	_, came := p.Within(3*p.s.Quiet(), Carries(lastWords))
	p.s.Require(came, acceptable, "it never came, though that of a connection which ended later did")
}

// hearsControlWill shows that wills do reach a watcher of the spec's topic.
func (p *Peer) hearsControlWill() {
	p.s.Client("control", Will(&mqtt.Will{Topic: p.s.Topic(), Payload: []byte("control")})).Close()
	p.GetMessage("control")
}

// leaveWill has a will published, at QoS 1 since a retained message at QoS 0 may be dropped.
func (s *Session) leaveWill(retain bool) {
	watcher := s.Subscriber("watcher", s.Topic(), mqtt.QoS0)
	s.Client("doomed", s.will(mqtt.QoS1, retain)).Close()
	s.retained = append(s.retained, s.Topic())
	watcher.GetMessage(lastWords)
	s.Settle()
}

// KeepAlives judges how a broker treats a silent client. The standard sets no deadline for the close.
func KeepAlives(b *Book) {
	const drops Rules = "3.1.2-24 | 3.1.2-22"
	const slow = 7 * time.Second
	b.Spec("keepalive/silence", "drops a client that stays silent", b.Cites(drops).Takes(slow).CleanLink(), func(s *Session) {
		c := s.Client("client", KeepAlive(1), Silent)
		c.Ping()
		began := s.Now()
		s.Wait(c.allowance(), c.Ended)
		c.ExpectClose("a close after one and a half times the Keep Alive")
		s.Note("it closed %v into the silence, with a Keep Alive of %v", (c.EndedAt - began).Round(100*time.Millisecond), c.KeepAlive())
	})

	b.Spec("keepalive/half-open", "publishes the will of a client whose link has gone silent", b.Cites(drops).Takes(slow).CleanLink(), func(s *Session) {
		watcher := s.Subscriber("watcher", s.Topic(), mqtt.QoS0)
		watcher.hearsControlWill()
		c := s.Client("client", KeepAlive(1), s.will(mqtt.QoS0, false))
		c.Partition()
		_, came := watcher.Within(c.allowance()+s.Patience(), Carries(lastWords))
		s.Require(came, "the will, as the client is dropped like one whose network failed", "%s", watcher.Silence())
	})

	b.Spec("keepalive/only-sending", "drops a silent client although it is sending messages to it", b.Cites(drops).Takes(slow).CleanLink(), func(s *Session) {
		pub, c := s.Client("pub"), s.Subscriber("client", s.Topic(), mqtt.QoS0, KeepAlive(1), Silent)
		for deadline := s.Now() + c.allowance() + s.Patience(); s.Now() < deadline && !c.Ended(); {
			pub.Publish(s.Topic(), mqtt.QoS0, "news")
			s.Wait(c.KeepAlive()/2, c.Ended)
		}
		if len(s.Sent(c, mqtt.PUBLISH)) == 0 {
			s.NA("the broker dropped the client before it had sent it a message")
		}
		s.Require(c.HungUp(), "a close, as only the client's own packets count", "the connection stayed open")
	})
}

// allowance is how long the broker must let the client be silent.
func (p *Peer) allowance() time.Duration {
	if period := p.KeepAlive(); period == 0 {
		p.s.NA("the broker turns Keep Alive off")
	} else if period > 2*p.s.Patience() {
		p.s.Skip("the broker imposes a Keep Alive of %v: set timing.patience in a profile to half that", period)
	}
	return p.KeepAlive() * 3 / 2
}
