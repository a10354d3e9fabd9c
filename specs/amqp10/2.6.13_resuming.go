package amqp10

import (
	"bytes"
	"slices"

	. "github.com/onsi/gomega"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// lasting asks for a terminus that outlives its connection by a minute, and for settlement that leaves deliveries in doubt.
func lasting(a *wire.Attach) {
	node := theirNode(a)
	node.ExpiryPolicy, node.Timeout, a.SndSettleMode = wire.ExpireOnConnectionClose, 60, wire.Some(wire.Unsettled)
	if a.Role == wire.Sender {
		a.RcvSettleMode = wire.Second
	}
}

// listing adds an entry to the unsettled map of our attach, which is otherwise empty.
func listing(tag []byte, state wire.State) func(*wire.Attach) {
	return func(a *wire.Attach) {
		a.Unsettled = append(a.Unsettled, wire.UnsettledDelivery{Tag: tag, State: state})
	}
}

func incomplete(a *wire.Attach) { a.IncompleteUnsettled = true }

// resuming makes a transfer take up the delivery with a tag.
func resuming(tag []byte) func(*wire.Transfer) {
	return func(t *wire.Transfer) { t.DeliveryTag, t.Resume = tag, true }
}

// lists reports whether the target's attach has a tag in its unsettled map.
func (l *link) lists(tag []byte) bool {
	return slices.ContainsFunc(l.Remote().Unsettled, func(u wire.UnsettledDelivery) bool { return bytes.Equal(u.Tag, tag) })
}

// tryResume leaves a link's connection, and attaches the link again on a new one. It reports whether the broker answers with an unsettled map.
func (l *link) tryResume(changes []func(*wire.Attach), options ...option) (*link, bool) {
	l.peer.disconnect()
	withMap := func(a *wire.Attach) { a.Unsettled = []wire.UnsettledDelivery{} }
	changes = append([]func(*wire.Attach){lasting, named(l.Local().Name), withMap}, changes...)
	again := l.s.login(options...).begin().tryAttach(l.Local().Role, changes...)
	return again, again.granted() && again.Remote().Unsettled != nil
}

// resume is tryResume for a spec that is na unless the broker resumes links.
func (l *link) resume(changes ...func(*wire.Attach)) *link { return l.resumeOver(changes) }

func (l *link) resumeOver(changes []func(*wire.Attach), options ...option) *link {
	again, ok := l.tryResume(changes, options...)
	if !ok {
		l.s.Lacks(resumption, "it answers a resuming attach without an unsettled map")
	}
	return again
}

// tryResuming reports whether a broker remembers an unsettled delivery.
func (s *session) tryResuming() bool {
	s.stock(1)
	l := s.login().begin().tryAttach(wire.Receiver, lasting)
	if !l.granted() || l.source().Timeout == 0 {
		return false
	}
	d := l.take()
	_, resumed := l.tryResume([]func(*wire.Attach){listing(d.Tag(), nil)})
	return resumed && !d.Settled()
}

// lastingLink returns a link with a lasting terminus, or makes the spec na.
func (s *session) lastingLink(role wire.Role) *link {
	s.Uses(resumption)
	s.receiver().peer.disconnect()
	l := s.login().begin().tryAttach(role, lasting)
	if !l.granted() && role == wire.Sender {
		s.NA("the target refuses a lasting link in mode second")
	}
	if !l.granted() || wire.NodeOf(l.Remote().Local()).Timeout == 0 {
		s.Lacks(resumption, "it keeps no terminus beyond its connection")
	}
	return l
}

// sentInDoubt returns a lasting link on which the broker has accepted messages of ours, and waits for us to settle the first.
func (s *session) sentInDoubt(messages int) (*link, *delivery) {
	l := s.lastingLink(wire.Sender)
	d := l.send(text("in doubt"))
	d.expectAccepted(setUp)
	if d.Settled() {
		s.NA("the target settles first, so it holds no delivery in doubt")
	}
	l.put(texts("more", messages-1)...)
	return l, d
}

// receivedInDoubt returns a lasting link, and the first message of a stock, which we have received on it and not settled.
func (s *session) receivedInDoubt(stock int) (*link, *delivery) {
	s.stock(stock)
	l := s.lastingLink(wire.Receiver)
	return l, l.takeUnsettled()
}

var _ = describe("2.6.13 Resuming deliveries", func() {
	const atWork = "the link at work"
	unknown := []byte("unknown")

	spec("resume/lists-unsettled", "lists its unsettled delivery when a link is resumed", cites("AMQP10-2.6.3-3"), func(s *session) {
		l, d := s.receivedInDoubt(1)
		l = l.resume(listing(d.Tag(), nil))
		s.Require(l.lists(d.Tag()) || l.Remote().IncompleteUnsettled, "the delivery's tag in its unsettled map", "a map without it")
	})

	spec("resume/no-data-kept", "sends again, as resumed and whole, a delivery of which we kept only the tag", cites("AMQP10-2.6.13-3 AMQP10-3.4.6-4 AMQP10-2.6.13-6 AMQP10-2.7.5-15"), func(s *session) {
		l, d := s.receivedInDoubt(1)
		l = l.resume(listing(d.Tag(), nil))
		s.Judging("AMQP10-2.6.13-3 AMQP10-3.4.6-4")
		again := l.expectTaken("the delivery resumed")
		s.Expect(again).To(SatisfyAll(beResumptionOf(d), haveBody("1")))
		again.accept()
	})

	spec("resume/no-early-outcome", "lists no outcome for a delivery that it has yet to send again", cites("AMQP10-3.4.6-6"), func(s *session) {
		l, d := s.receivedInDoubt(1)
		l = l.resume(listing(d.Tag(), nil))
		i := slices.IndexFunc(l.Remote().Unsettled, func(u wire.UnsettledDelivery) bool { return bytes.Equal(u.Tag, d.Tag()) })
		if i < 0 {
			s.NA("its unsettled map lacks the delivery")
		}
		terminal := wire.Terminal(l.Remote().Unsettled[i].State)
		l.Grant(1)
		again := l.tryMessage(s.Quiet())
		// A sender that has reached an outcome alone may list it, and then aborts the delivery.
		s.Require(!terminal || again == nil || !again.Resumed(), "no terminal outcome in its unsettled map", "one, and then the message sent again")
		if again != nil {
			again.accept()
		}
	})

	spec("resume/outcome-known", "resumes a delivery that we had accepted, and does not offer its message again", cites("AMQP10-3.4.6-3 AMQP10-2.7.3-5"), func(s *session) {
		l, d := s.receivedInDoubt(1)
		l = l.resume(listing(d.Tag(), &wire.Accepted{}))
		again := l.expectTaken("a resuming transfer")
		s.Expect(again).To(beResumptionOf(d))
		again.accept()
		l.Detach(true, nil)
		l.peer.disconnect()
		s.expectQueued("an empty queue, as the message was accepted")
	})

	spec("resume/we-forgot", "sends again, as new, a delivery of which we have no record", cites("AMQP10-3.4.6-1"), func(s *session) {
		const acceptable = "the message again, without the resume flag"
		l, _ := s.receivedInDoubt(1)
		l = l.resume()
		l.Grant(2)
		again := l.expectMessage(acceptable)
		if again.Resumed() { // it may send that on the off chance, and we are to ignore it
			again = l.expectMessage(acceptable)
		}
		s.Expect(again).To(haveBody("1"))
		again.accept()
	})

	spec("resume/unknown-to-sender", "ignores a delivery that only we hold unsettled", cites("AMQP10-2.6.13-2 AMQP10-2.7.5-14"), func(s *session) {
		l, d := s.receivedInDoubt(1)
		l = l.resume(listing(unknown, &wire.Accepted{}), listing(d.Tag(), nil))
		l.Grant(2)
		s.Judging("AMQP10-2.6.13-2")
		for got := l.expectMessage("the delivery that it does know"); got != nil; got = l.tryMessage(s.Quiet() / 2) {
			s.Expect(got.Tag()).NotTo(Equal(unknown), "no transfer for the tag that only we listed")
			got.accept()
		}
	})

	spec("resume/incomplete-map", "resumes what we list, and sends nothing new until the link is attached with a complete map",
		cites("AMQP10-2.6.13-4 AMQP10-2.6.13-5 AMQP10-2.7.3-8 AMQP10-2.7.3-10"), func(s *session) {
			l, d := s.receivedInDoubt(2)
			l = l.resume(listing(d.Tag(), nil), incomplete)
			l.Grant(5)
			s.Judging("AMQP10-2.6.13-4")
			l.expectMessage("the listed delivery resumed").accept()
			s.Judging("AMQP10-2.6.13-5 AMQP10-2.7.3-10")
			s.Require(l.tryMessage(s.Quiet()) == nil, "no new delivery", "one came")
			l.resume().expectTaken("the next message, after an attach with a complete map").accept()
		})

	spec("resume/its-incomplete-map", "detaches with an error on a new delivery after its own incomplete map", cites("AMQP10-2.7.3-9"), func(s *session) {
		l, _ := s.sentInDoubt(60)
		l = l.resumeOver([]func(*wire.Attach){incomplete}, maxFrameSize(wire.MinMaxFrameSize))
		if !l.Remote().IncompleteUnsettled {
			s.NA("its unsettled map is complete")
		}
		d := l.sendAltered(text("new"), func(*wire.Transfer) {}) // the reference client would hold it back
		d.tryOutcome()
		l.channel.tryAtOnce(l.detached)
		s.Expect(d).To(haveLink(beDetachedWith(anyError)))
	})

	spec("resume/unknown-to-receiver", "ignores a resumed delivery of which it has no record", cites("AMQP10-2.6.13-1 AMQP10-2.7.5-13"), func(s *session) {
		l, _ := s.sentInDoubt(1)
		l = l.resume(listing(unknown, nil))
		l.sendAltered(text("resumed"), resuming(unknown))
		l.expectAccepted(atWork, text("next"))
		s.expectQueued("no message of the resumed delivery", "in doubt", "next")
	})

	spec("resume/we-settled", "takes as settled a delivery that we no longer list", cites("AMQP10-2.6.13-2"), func(s *session) {
		l, d := s.sentInDoubt(1)
		l = l.resume().resume()
		s.Require(!l.lists(d.Tag()), "an unsettled map without the delivery, at the next attach", "it still lists it")
	})

	spec("resume/exactly-once", "keeps one copy of a message that we resume after it had accepted it", cites("AMQP10-2.7.3-5"), func(s *session) {
		l, d := s.sentInDoubt(1)
		l = l.resume(listing(d.Tag(), nil))
		l.sendAltered(text("in doubt"), resuming(d.Tag()))
		l.expectAccepted(atWork, text("next"))
		s.expectQueued("one copy", "in doubt", "next")
	})

	spec("resume/half-sent", "completes a half-sent message that we resume from its start", cites("AMQP10-3.4.6-2"), func(s *session) {
		l := s.lastingLink(wire.Sender)
		body := l.long(200)
		d, _ := l.sendHalf(text(body))
		l = l.resume(listing(d.Tag(), nil))
		if !l.lists(d.Tag()) {
			s.NA("the target keeps no incomplete delivery")
		}
		l.sendAltered(text(body), resuming(d.Tag())).expectAccepted("the message accepted")
		s.expectQueued("the message once, and whole", body)
	})

	spec("resume/we-gave-up", "drops a half-sent message that we abort because we have reached an outcome alone", cites("AMQP10-3.4.6-7"), func(s *session) {
		l := s.lastingLink(wire.Sender)
		d, _ := l.sendHalf(text(l.long(200)))
		l = l.resume(listing(d.Tag(), &wire.Released{}))
		l.sendAltered(nil, func(t *wire.Transfer) { t.DeliveryTag, t.Resume, t.Aborted = d.Tag(), true, true })
		l.expectAccepted(atWork, text("next"))
		l = l.resume(listing(d.Tag(), &wire.Released{}))
		s.Require(!l.lists(d.Tag()), "the delivery forgotten", "it still lists it")
		s.expectQueued("no part of the aborted message", "next")
	})
})
