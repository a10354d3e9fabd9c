package amqp10

import (
	. "github.com/onsi/gomega"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

var _ = describe("2.7.3 Attach", func() {
	both("link/handle-in-use", "closes with handle-in-use on a second attach with the same handle", cites("AMQP10-2.7.3-2").Enforces("AMQP10-2.7.3-1"), func(s *session) {
		l := s.receiver()
		l.channel.sendAttach(wire.Sender, onHandle(l.Local().Handle))
		l.channel.expectCloseWith(wire.HandleInUse)
	})

	spec("link/lowest-handle", "answers on its lowest available handle", cites("AMQP10-2.7.3-3"), func(s *session) {
		l := s.receiver(numberingFrom(5))
		s.Expect(l.Remote().Handle).To(BeEquivalentTo(0), "the lowest handle")
	})

	both("link/message-too-large", "detaches with message-size-exceeded on a message over its max-message-size", cites("AMQP10-2.7.3-12").Also("AMQP10-2.6.5-1").Does(subscribe), func(s *session) {
		l := s.sender()
		limit := l.Remote().MaxMessageSize
		if limit == 0 || limit > 16<<20 {
			s.NA("the target's max-message-size is %d, and specs send at most 16 MiB", limit)
		}
		l.put(text("small"))
		l.getRoom()
		d := &delivery{l.Deliver((&wire.Message{Data: [][]byte{make([]byte, limit)}}).Bytes(), nil), l}
		d.tryOutcome()
		s.Expect(d).NotTo(haveState(wire.DescAccepted), "detach with "+string(wire.MessageSizeExceeded))
		enforced := l.peer.Has(func(p wire.Packet) bool { return errorOf(p).Is(wire.MessageSizeExceeded) })
		if enforced && !l.detached() { // only the frame that says so is wrong
			s.Check("AMQP10-2.6.5-1", false, "the link error in a detach", "%s", l.peer.reaction())
			return
		}
		l.expectDetachWith(wire.MessageSizeExceeded)
	})
})
