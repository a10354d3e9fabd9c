package amqp10

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

func secondMode(a *wire.Attach) { a.RcvSettleMode = wire.Second }

// inSecondMode returns a link that is asked to be in mode second, or makes the spec na.
func (s *session) inSecondMode(role wire.Role) *link {
	if s.ofClient() {
		return s.login(attaching(secondMode)).begin().needLink(setUp, role, nil)
	}
	l := s.receiver().channel.tryAttach(role, secondMode)
	if !l.granted() {
		s.NA("the target refuses a link in mode second")
	}
	return l
}

var _ = describe("2.7.5 Transfer", func() {
	const disposition = "a disposition, as the delivery is unsettled"

	spec("settled/left-out", "takes a transfer without the settled flag as unsettled", cites("AMQP10-2.7.5-4"), func(s *session) {
		l := s.prepare()
		d := l.sendAltered(text("open"), func(t *wire.Transfer) { t.Settled.Set = false })
		l.expect(disposition, d.decided)
	})

	spec("settled/left-out-later", "takes a delivery as settled only if one of its frames was", cites("AMQP10-2.7.5-5"), func(s *session) {
		l := s.prepare()
		_, rest := l.sendHalf(text("settled"), func(t *wire.Transfer) { t.Settled = wire.Some(true) })
		l.transfer(rest)
		l.needRoom("credit for another message")
		d, rest := l.sendHalf(text("unsettled"))
		l.transfer(rest)
		l.expect(disposition, d.decided)
		s.expectQueued("both messages", control, "settled", "unsettled")
	})

	for _, mode := range []struct {
		wire.SenderSettleMode
		cited string
	}{{wire.Settled, "AMQP10-2.7.5-6"}, {wire.Unsettled, "AMQP10-2.7.5-7"}} {
		spec("settled/mode-"+mode.String(), "sends "+mode.String()+" on a link that it has agreed to be so", cites(mode.cited), func(s *session) {
			s.stock(1)
			l := s.receiver(attaching(func(a *wire.Attach) { a.SndSettleMode = wire.Some(mode.SenderSettleMode) }))
			l.take().accept()
			if agreed := l.Remote().SndSettleMode.Or(wire.Mixed); agreed != mode.SenderSettleMode {
				s.NA("the target answers with the mode %s", agreed)
			}
		})
	}

	clientSpec("client/settled/its-mode", "sends as the mode that it has chosen says", cites("AMQP10-2.7.5-11").Also("AMQP10-2.7.5-6 AMQP10-2.7.5-7"), func(s *session) {
		s.receiver().take().accept()
		s.witness("AMQP10-2.7.5-11")
	})

	clientSpec("client/transfer/abort", "does not set more in a transfer that aborts", cites("AMQP10-2.7.5-8").Against("aborts-a-delivery"), func(s *session) {
		l := s.receiver(maxFrameSize(wire.MinMaxFrameSize))
		l.take().accept()
		l.Grant(1)
		l.tryMessage(s.Quiet())
		s.witness("AMQP10-2.7.5-8")
	})

	both("settled/first", "settles a delivery by itself in mode first", cites("AMQP10-2.7.5-9").Does(subscribe), func(s *session) {
		l := s.sender()
		if l.Remote().RcvSettleMode != wire.First || l.Local().SndSettleMode == wire.Some(wire.Settled) {
			s.NA("the link is not one on which the target settles first")
		}
		d := l.send(text("first"))
		l.get("gave an outcome", d.decided)
		l.expect("a disposition that settles", d.Settled)
	})

	both("settled/second", "leaves a delivery unsettled until we settle it, in mode second", cites("AMQP10-2.7.5-10").Does(subscribe).Against("settles-second"), func(s *session) {
		l := s.inSecondMode(wire.Sender)
		if l.Remote().RcvSettleMode != wire.Second {
			s.NA("the target settles first")
		}
		d := l.send(text("second"))
		d.expectAccepted(setUp)
		l.tryFor(s.Quiet()/2, d.Settled)
		d.Settle(d.State())
	})

	both("settled/by-the-sender", "keeps to its outcome when it settles after our disposition", cites("AMQP10-2.7.5-12 AMQP10-3.4.1-1"), func(s *session) {
		s.stock(1)
		l := s.inSecondMode(wire.Receiver)
		d := l.takeUnsettled()
		d.Report(&wire.Accepted{})
		l.tryFor(2*s.Quiet(), d.Settled) // a sender settles when it sees fit
		d.accept()
		s.witness("AMQP10-2.7.5-12")
	})
})

var _ = describe("2.7.6 Disposition", func() {
	both("disposition/role", "reports on our message in the role of receiver", cites("AMQP10-2.7.6-1").Does(subscribe), func(s *session) {
		s.sender().put(text("role"))
	})

	spec("disposition/range", "applies one disposition to the deliveries of two links", cites("AMQP10-2.7.6-3"), func(s *session) {
		s.stock(3)
		one := s.receiver()
		two := one.channel.receiver()
		held := []*delivery{one.takeUnsettled(), two.takeUnsettled(), one.takeUnsettled()}
		one.channel.Send(&wire.Disposition{Role: wire.Receiver, First: held[0].ID(), Last: wire.Some(held[2].ID()), Settled: true, State: &wire.Accepted{}})
		one.peer.disconnect()
		s.expectQueued("an empty queue, as all three were accepted")
	})

	spec("disposition/after-detach", "applies a disposition to a delivery whose link is detached and not closed", cites("AMQP10-2.7.6-2"), func(s *session) {
		s.stock(1)
		l := s.receiver()
		d := l.takeUnsettled()
		l.Detach(false, nil)
		switch {
		case !l.channel.tryAtOnce(l.detached) || l.RemoteDetach().Closed:
			s.NA("the target does not detach a link without closing it")
		case d.Settled():
			s.NA("the target settles a link's deliveries when it is detached")
		case l.RemoteDetach().Error != nil || l.source().ExpiryPolicy == wire.ExpireOnLinkDetach:
			s.NA("the target's source ends with the detach, and its deliveries with it")
		}
		d.accept()
		l.peer.disconnect()
		s.expectQueued("an empty queue, as the message was accepted")
	})
})
