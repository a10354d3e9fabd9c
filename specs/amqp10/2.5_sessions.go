package amqp10

import (
	"math"

	. "github.com/onsi/gomega"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

func incomingWindow(frames uint32) option {
	return beginning(func(b *wire.Begin) { b.IncomingWindow = frames })
}

func firstTransferID(id uint32) option {
	return beginning(func(b *wire.Begin) { b.NextOutgoingID = id })
}

// openWindow tells the target that it may send many frames.
func (ch *channel) openWindow() {
	ch.SetWindow(1000)
	ch.Send(ch.SessionFlow())
}

var _ = describe("2.5.1 Establishing a session", func() {
	spec("session/begin", "answers begin, and names our channel as remote-channel", cites("AMQP10-2.5.1-2 AMQP10-2.7.2-2"), func(s *session) {
		s.login().disconnect()
		s.login(numberingFrom(3)).expectBegun("a begin with our channel as its remote-channel")
	})

	spec("session/lowest-channel", "answers on its lowest unused channel", cites("AMQP10-2.5.1-3"), func(s *session) {
		p := s.login(numberingFrom(3))
		p.highChannel()
		s.Expect(p.begin().RemoteChannel()).To(BeEquivalentTo(0), "the lowest channel")
	})

	spec("session/several", "keeps two sessions on channels of their own", cites("AMQP10-2.5.1-1 AMQP10-2.5.1-2"), func(s *session) {
		const acceptable = "two sessions that work"
		out := s.sender()
		s.Judging("AMQP10-2.5.1-2")
		in := out.peer.expectBegun(acceptable).expectLink(acceptable, wire.Receiver)
		out.expectAccepted(acceptable, text("across"))
		in.expectTaken(acceptable).accept()
	})

	clientSpec("client/session/begin", "begins a session without remote-channel, on its lowest channel", cites("AMQP10-2.7.2-1 AMQP10-2.5.1-4 AMQP10-2.5.1-3"), func(s *session) {
		ch := s.login().begin()
		s.Judging("AMQP10-2.5.1-3")
		s.Expect(ch.RemoteChannel()).To(BeEquivalentTo(0), "the lowest channel")
	})

	both("session/own-numbers", "works with a channel and a handle that differ from its own", cites("AMQP10-2.6.2-1"), func(s *session) {
		l := s.expectServing(worksAsUsual, numberingFrom(3))
		if l.Local().Handle == 0 {
			s.NA("the target allows only handle 0")
		}
	})
})

var _ = describe("2.5.2 Ending a session", func() {
	both("session/end", "answers end with end, and sends nothing more on the session", cites("AMQP10-2.5.2-1 AMQP10-2.5.5-1"), func(s *session) {
		ch := s.receiver().channel
		ch.End()
		s.Judging("AMQP10-2.5.2-1")
		// A client may close the connection, which ends its sessions.
		ch.expect("end", func() bool { return ch.ended() || s.ofClient() && ch.peer.closed() })
		ch.peer.listen(s.Quiet() / 4)
	})

	spec("session/end-leaves-others", "goes on with other sessions after an end, and lets the channel be used again", cites("AMQP10-2.5.2-1"), func(s *session) {
		const acceptable = "the other session and a new one at work"
		p := s.login()
		ending, in := p.begin(), p.begin().receiver()
		ending.End()
		ending.expect("end", ending.ended)
		out := p.expectBegun(acceptable).expectLink(acceptable, wire.Sender)
		out.expectAccepted(acceptable, text("after"))
		in.expectTaken(acceptable).accept()
	})
})

var _ = describe("2.5.4 Session errors", func() {
	both("session/error", "ends the session with an error on a transfer for a handle that is not attached", cites("AMQP10-2.5.4-1"), func(s *session) {
		ch := s.receiver().channel
		ch.Send(&wire.Transfer{Handle: ch.strayFlow().Handle.Value, DeliveryID: wire.Some[uint32](0), DeliveryTag: []byte("t"),
			MessageFormat: wire.Some[uint32](0), Payload: text("astray")})
		// Closing the connection over it ends the session too, and says as much.
		objected := ch.tryAtOnce(func() bool { return ch.ended() && ch.RemoteEnd().Error != nil || ch.peer.closedWith() != nil })
		s.Require(objected, "end, or close, with an error", "%s", ch.peer.reaction())
	})

	spec("session/discarding", "discards a session's frames between its end with an error and ours", cites("AMQP10-2.5.4-2 AMQP10-2.5.5-2"), func(s *session) {
		l := s.sender(holdingBack(is[*wire.End]))
		ch, p := l.channel, l.peer
		l.put(text("before"))
		l.getRoom()
		ch.Send(ch.strayFlow())
		ch.tryAtOnce(func() bool { return p.Has(is[*wire.End]) })
		if end, ok := first[*wire.End](p); !ok || end.Error == nil {
			s.NA("the target does not end the session with an error on a stray flow: %s", p.reaction())
		}
		s.Step("this message crosses its end")
		l.Deliver(text("after"), nil)
		p.release()
		p.expectBegun("no reaction, and a connection that goes on")
		s.expectQueued("only the message that came before the end", "before")
	})
})

var _ = describe("2.5.6 Session flow control", func() {
	both("window/closed", "sends no transfer while our incoming window is closed, and goes on when it opens", cites("AMQP10-2.5.6-1"), func(s *session) {
		s.stock(1)
		l := s.receiver(incomingWindow(0))
		l.peer.control = func() { s.receiver().take() }
		l.Grant(1)
		l.listen(s.Quiet())
		l.channel.openWindow()
		l.expectMessage("the message, once the window is open").accept()
	})

	spec("window/counts-frames", "stops within a message when our window is used up", cites("AMQP10-2.5.6-1"), func(s *session) {
		body := s.stockLong(32 << 10)
		if len(body) <= 2*wire.MinMaxFrameSize {
			s.NA("the target takes no message that needs three frames")
		}
		l := s.receiver(incomingWindow(2), maxFrameSize(len(body)/4))
		l.Grant(1)
		l.listen(s.Quiet()) // it may send two frames, or wait for a window that takes the whole message
		l.channel.openWindow()
		d := l.expectMessage("the rest of the message, once the window is open")
		d.accept()
		s.Expect(d).To(haveBody(body))
	})

	spec("window/pipelined-flow", "counts the window of a flow without next-incoming-id from its first transfer id", cites("AMQP10-2.5.6-5"), func(s *session) {
		s.stock(1)
		ch := s.login(incomingWindow(0)).sendBegin()
		l := ch.sendAttach(wire.Receiver)
		ch.SetWindow(1000)
		l.expectTaken("the message, as the flow has opened the window").accept()
	})

	spec("window/next-ids", "counts both sides' transfer frames in its flows", cites("AMQP10-2.5.6-3 AMQP10-2.5.6-4 AMQP10-2.7.4-1"), func(s *session) {
		ch := s.login(firstTransferID(1000)).begin()
		out, in := ch.sender(), ch.receiver()
		out.sendInPieces(text(out.long(30)), 10).expectAccepted(setUp)
		in.take().accept()
		f, ok := ch.requestEcho(in.Flow(0), ch.isFlow)
		if !ok {
			s.NA("the target does not echo its state")
		}
		// That flow may have been on its way already, and so be behind.
		next := ch.SessionFlow().NextOutgoingID
		isCurrent := func(p wire.Packet) bool { return ch.isFlow(p) && p.Body.(*wire.Flow).NextIncomingID == wire.Some(next) }
		current := f.NextIncomingID.Or(next) == next || ch.tryAtOnce(func() bool { return ch.peer.Has(isCurrent) })
		s.Judging("AMQP10-2.5.6-3")
		s.Require(current, "the id of our next transfer frame", "%d for %d", f.NextIncomingID.Value, next)
	})

	spec("window/wraps", "takes transfer ids and delivery ids that wrap", cites("AMQP10-2.5.6-3"), func(s *session) {
		const acceptable = "every message accepted"
		s.stock(1)
		l := s.expectLink(acceptable, wire.Sender, firstTransferID(math.MaxUint32-1))
		l.expectAccepted(acceptable, texts("wrapping", 4)...)
	})
})
