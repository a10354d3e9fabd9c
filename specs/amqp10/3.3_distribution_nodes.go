package amqp10

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp10"
	"github.com/mqdrill/mqdrill/netem"
)

// expectDefaultOutcome holds that the message of a link that is gone is offered again, if its source said so.
func (l *link) expectDefaultOutcome(body string) {
	s := l.s
	if kind := wire.KindOf(l.source().DefaultOutcome); kind != wire.DescReleased && kind != wire.DescModified {
		s.NA("the source's default outcome is neither released nor modified")
	}
	transfer, seen := first[*wire.Transfer](l.peer)
	if seen && transfer.Settled.Value || slices.ContainsFunc(l.Received, (*peers.Delivery).Settled) ||
		len(l.Received) == 0 && l.Remote().SndSettleMode != wire.Some(wire.Unsettled) {
		s.NA("the target may send its messages settled")
	}
	s.Expect(s.receiver().expectAgain()).To(haveBody(body))
}

// takeUntilCut gives credit for a message, whose transfer a fault is aimed at.
func (l *link) takeUntilCut() {
	l.Grant(1)
	l.get("sent a message", l.peer.Ended)
}

var _ = describe("3.3 Distribution nodes", func() {
	spec("node/delivers", "makes an accepted message available to a receiver", cites("AMQP10-3.3-3 AMQP10-3.5.3-7"), func(s *session) {
		s.put(text("through"))
		l := s.receiver()
		s.Judging("AMQP10-3.3-3")
		d := l.expectTaken("the message")
		s.Expect(d).To(haveBody("through"))

		const acceptable = "the outcome accepted taken, on a source for which we named no outcomes"
		s.Judging("AMQP10-3.5.3-7")
		d.accept()
		s.put(text("next"))
		l.expectTaken(acceptable).accept()
	})

	spec("node/acquired", "gives a message to one link at a time", cites("AMQP10-3.3-1"), func(s *session) {
		s.stock(1)
		l := s.receiver()
		if l.source().DistributionMode == wire.Copy {
			s.NA("the source copies messages")
		}
		d := l.takeUnsettled()
		s.expectQueued("nothing for a second link, as the first has acquired the message")
		d.accept()
	})

	const applies = "applies the default outcome to an unsettled message when "
	transfer := netem.From(codec.Server, "transfer")
	for _, cut := range []struct {
		slug, when string
		fault      func(netem.Aim) *netem.Fault
	}{
		{"cut-before-transfer", "the connection is cut as the transfer is on its way", netem.CutBefore},
		{"cut-after-transfer", "the connection is cut after the transfer", netem.CutAfter},
	} {
		spec("redelivery/"+cut.slug, applies+cut.when, cites("AMQP10-3.3-2"), func(s *session) {
			s.stock(1)
			l := s.receiver(attaching(offeringOutcomes), under(cut.fault(transfer)))
			l.takeUntilCut()
			l.expectDefaultOutcome("1")
		})
	}

	for _, end := range []struct {
		slug, when string
		leave      func(*link, *delivery)
	}{
		{"cut-before-disposition", "the connection is cut as our disposition is on its way", func(l *link, d *delivery) {
			l.peer.Aim(netem.CutBefore(netem.From(codec.Client, "disposition")))
			d.accept()
		}},
		{"reset", "the connection is reset", func(l *link, _ *delivery) { l.peer.Reset() }},
		{"close", "the connection is closed", func(l *link, _ *delivery) { l.peer.disconnect() }},
		{"end", "the session is ended", func(l *link, _ *delivery) { l.channel.End() }},
		{"detach", "the link is closed", func(l *link, _ *delivery) {
			l.Detach(true, nil)
			if !l.try(l.detached) || !l.RemoteDetach().Closed {
				l.s.NA("the target does not confirm that the link is closed")
			}
		}},
		{"no-outcome", "it is settled without an outcome", func(_ *link, d *delivery) { d.Settle(nil) }},
	} {
		spec("redelivery/"+end.slug, applies+end.when, cites("AMQP10-3.3-2"), func(s *session) {
			s.stock(1)
			l := s.receiver(attaching(offeringOutcomes))
			end.leave(l, l.takeUnsettled())
			l.expectDefaultOutcome("1")
		})
	}

	spec("redelivery/cut-within-message", "sends a large message again, whole, after a cut between its frames", cites("AMQP10-3.3-2"), func(s *session) {
		body := s.stockLong(150_000)
		l := s.receiver(attaching(offeringOutcomes), maxFrameSize(len(body)/3), under(netem.CutAfter(transfer)))
		l.takeUntilCut()
		l.expectDefaultOutcome(body)
	})

	spec("redelivery/cut-after-disposition", "does not offer a message again whose acceptance reached it before a cut", cites("AMQP10-3.5.2-1"), func(s *session) {
		s.stock(1)
		l := s.receiver(attaching(offeringOutcomes))
		l.takeUnsettled().accept()
		s.Step("the answer to a later attach shows that the disposition was read")
		l.channel.receiver()
		l.peer.Cut()
		s.Sleep(s.Quiet() / 2)
		s.expectQueued("an empty queue, as the message was accepted")
	})

	spec("publish/cut-within-message", "keeps nothing of a message whose sender is cut off half way", cites("AMQP10-2.6.14-2"), func(s *session) {
		l := s.prepare()
		l.sendAltered(text("a whole section, and more to come"), func(t *wire.Transfer) { t.More = true })
		l.listen(s.Quiet() / 4) // a cut may take with it what the broker has not read
		l.peer.Cut()
		s.Sleep(s.Quiet() / 2)
		s.expectQueued("no part of the unfinished message", control)
	})

	spec("publish/cut-after-outcome", "keeps a message that it has accepted when its sender is cut off", cites("AMQP10-3.3-3"), func(s *session) {
		l := s.sender(under(netem.CutAfter(netem.From(codec.Server, "disposition"))))
		l.put(text("accepted"))
		d := s.receiver().expectTaken("the message")
		d.accept()
		s.Expect(d).To(haveBody("accepted"))
	})
})
