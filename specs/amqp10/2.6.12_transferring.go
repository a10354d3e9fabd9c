package amqp10

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/specs"
)

var _ = describe("2.6.12 Transferring a message", func() {
	// Ids and tags can clash only among deliveries that are unsettled together.
	both("transfer/fields", "gives each delivery an id, a tag and a format of its own", cites("AMQP10-2.6.12-1 AMQP10-2.7.5-1 AMQP10-2.7.5-2 AMQP10-2.7.5-3").Also("AMQP10-2.6.12-2 AMQP10-2.6-1"), func(s *session) {
		s.stock(3)
		l := s.receiver()
		l.Grant(3)
		l.next()
		l.tryFor(s.Quiet(), func() bool { return len(l.Received) == 3 })
		for _, d := range l.Received {
			d.Settle(&wire.Accepted{})
		}
	})
})

var _ = describe("2.6.14 Transferring large messages", func() {
	const whole = "the message accepted whole"

	both("large/reassembled", "puts together a message whose later frames carry only a handle", cites("AMQP10-2.6.14-3").Does(subscribe), func(s *session) {
		l := s.prepare()
		body := l.long(1000)
		l.sendInPieces(text(body), 1+len(body)/7).expectAccepted(whole)
		s.expectQueued("the whole message", control, body)
	})

	spec("large/empty-frames", "puts together a message whose first and last frames have no payload", cites("AMQP10-2.6.14-3"), func(s *session) {
		l := s.prepare()
		d, t := l.start()
		t.More = true
		middle := &wire.Transfer{DeliveryID: t.DeliveryID, DeliveryTag: t.DeliveryTag, MessageFormat: t.MessageFormat, More: true, Payload: text("middle")}
		l.transfer(t, middle, &wire.Transfer{})
		d.expectAccepted(whole)
		s.expectQueued("the whole message", control, "middle")
	})

	spec("large/interleaved-links", "keeps apart the frames of messages on two links", cites("AMQP10-2.6.14-3"), func(s *session) {
		one := s.prepare()
		two := one.channel.sender()
		two.getRoom()
		onOne, restOfOne := one.sendHalf(text("first of two"))
		onTwo, restOfTwo := two.sendHalf(text("second of two"))
		one.transfer(restOfOne)
		two.transfer(restOfTwo)
		onOne.expectAccepted(whole)
		onTwo.expectAccepted(whole)
		s.expectQueued("both messages, whole", control, "first of two", "second of two")
	})

	spec("large/sent", "sends large messages one after the other, whole", cites("AMQP10-2.6.14-1 AMQP10-2.6.14-3"), func(s *session) {
		bodies := []string{s.stockLong(150_000), s.stockLong(140_000)}
		l := s.receiver(maxFrameSize(len(bodies[0]) / 3))
		l.Grant(2)
		s.Judging("AMQP10-2.6.14-3")
		var got []string
		for range bodies {
			d := l.expectMessage("both messages")
			d.accept()
			got = append(got, d.body())
		}
		s.Expect(got).To(specs.HavePayloads(bodies...).InAnyOrder(), "each message as it was sent")
	})

	for _, abort := range []struct {
		slug, title, cited string
		withPayload, more  bool
	}{
		{"aborted", "discards a message that is aborted half way", "AMQP10-2.6.14-2", false, false},
		{"aborted-with-payload", "ignores the payload of the transfer that aborts", "AMQP10-2.7.5-16 AMQP10-2.6.14-2", true, false},
		{"aborted-with-more", "lets aborted outweigh more", "AMQP10-2.7.5-17", false, true},
	} {
		both("large/"+abort.slug, abort.title, cites(abort.cited).Does(subscribe), func(s *session) {
			l := s.prepare()
			aborted, last := l.sendHalf(text("never finished"))
			last.Aborted, last.More = true, abort.more
			if !abort.withPayload {
				last.Payload = nil
			}
			l.transfer(last)
			if s.ofClient() && !l.tryFor(s.Quiet(), l.hasCredit) && !l.peer.complained() {
				s.Idle("gave credit for a second message")
			}
			l.expectAccepted("the aborted message discarded, and the next one accepted", text("next"))
			// An abort settles the delivery, so a range of ids may pass over it and mean nothing by that.
			accepted := l.peer.Has(func(p wire.Packet) bool {
				d, ok := p.Body.(*wire.Disposition)
				return ok && d.First == aborted.ID() && wire.KindOf(d.State) == wire.DescAccepted
			})
			s.Require(!accepted, "the aborted message discarded", "it was accepted")
			s.expectQueued("only the messages that were not aborted", control, "next")
		})
	}
})
