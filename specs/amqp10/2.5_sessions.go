package amqp10

import (
	"math"
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// noHandle is a handle that no spec attaches.
const noHandle = 77

// strayFlow returns a flow for a handle that is not attached.
func (ch *Channel) strayFlow() *wire.Flow {
	f := ch.Flow()
	f.Handle, f.DeliveryCount, f.LinkCredit = wire.Some(min(noHandle, ch.Remote.HandleLimit())), wire.Some[uint32](0), wire.Some[uint32](1)
	return f
}

// Echo asks for the target's state, and returns the flow that answers, or nil.
func (ch *Channel) Echo(f *wire.Flow, among *[]*wire.Flow) *wire.Flow {
	seen := len(*among)
	f.Echo = true
	ch.Say(f)
	if !ch.Soon(func() bool { return len(*among) > seen }) {
		return nil
	}
	return (*among)[seen]
}

func window(n uint32) option { return beginning(func(b *wire.Begin) { b.IncomingWindow = n }) }

var _ = Describe("2.5.1 Establishing a session", func() {
	Spec("session/begin", "answers begin, and names our channel as remote-channel", cites("2.5.1-2 2.7.2-2"), func(s *Session) {
		s.Connect().Session().Goodbye()
		s.Trial("a begin with our channel as its remote-channel")
		s.Connect(numbering(3, 0)).Session()
	})

	Spec("session/lowest-channel", "answers on its lowest unused channel", cites("2.5.1-3"), func(s *Session) {
		p := s.Connect(numbering(3, 0))
		p.highChannel()
		ch := p.Session()
		s.Require(ch.Theirs == 0, "channel 0", "channel %d", ch.Theirs)
	})

	Spec("session/several", "keeps two sessions on channels of their own", cites("2.5.1-1 2.5.1-2"), func(s *Session) {
		p := s.Connect()
		p.highChannel()
		first := p.Session()
		s.Trial("two sessions that work")
		s.On("2.5.1-2")
		in := p.Session().Receiver()
		first.Sender().Put(text("across"))
		in.Take().Accept()
	})

	ClientSpec("client/session/begin", "begins a session without remote-channel, on its lowest channel", cites("2.7.2-1 2.5.1-4 2.5.1-3"), func(s *Session) {
		ch := s.Connect().Session()
		s.On("2.5.1-3")
		s.Require(ch.Theirs == 0, "channel 0", "channel %d", ch.Theirs)
	})

	Both("session/own-numbers", "works with a channel and a handle that differ from its own", cites("2.6.2-1"), func(s *Session) {
		s.Serves("a link that works", numbering(3, 5))
	})
})

var _ = Describe("2.5.2 Ending a session", func() {
	Both("session/end", "answers end with end, and sends nothing more on the session", cites("2.5.2-1 2.5.5-1"), func(s *Session) {
		l := s.Receiver()
		l.End(nil)
		s.On("2.5.2-1")
		// A client may close the connection, which ends its sessions.
		s.Require(l.Channel.Until(func() bool { return l.Ending != nil || s.OfClient() && l.Closing != nil }), "end", "%s", l.trouble())
		l.Peer.Wait(s.Quiet()/4, func() bool { return false })
	})

	Spec("session/end-leaves-others", "goes on with other sessions after an end, and lets the channel be used again", cites("2.5.2-1"), func(s *Session) {
		p := s.Connect()
		p.highChannel()
		ended, in := p.Session(), p.Session().Receiver()
		ended.End(nil)
		s.Require(ended.Until(func() bool { return ended.Ending != nil }), "end", "%s", p.trouble())
		s.Trial("the other session and a new one at work")
		p.Session().Sender().Put(text("after"))
		in.Take().Accept()
	})
})

var _ = Describe("2.5.4 Session errors", func() {
	Both("session/error", "ends the session with an error on a transfer for a handle that is not attached", cites("2.5.4-1"), func(s *Session) {
		l := s.Receiver()
		l.Say(&wire.Transfer{Handle: l.strayFlow().Handle.Value, DeliveryID: wire.Some[uint32](0), DeliveryTag: []byte("t"),
			MessageFormat: wire.Some[uint32](0), Payload: text("astray")})
		// Closing the connection over it ends the session too, and says as much.
		failed := func() bool {
			return l.Ending != nil && l.Ending.Error != nil || l.Closing != nil && l.Closing.Error != nil
		}
		s.Require(l.Soon(failed), "end, or close, with an error", "%s", l.trouble())
	})

	Spec("session/discarding", "discards a session's frames between its end with an error and ours", cites("2.5.4-2 2.5.5-2"), func(s *Session) {
		l := s.Sender()
		l.Put(text("before"))
		_, t := l.Start()
		l.Passive = true
		l.Say(l.strayFlow())
		if !l.Soon(func() bool { return l.Ending != nil }) || l.Ending.Error == nil {
			s.NA("the target does not end the session with an error on a stray flow: %s", l.trouble())
		}
		t.Payload = text("after")
		l.Say(t)
		l.End(nil)
		s.Trial("no reaction, and a connection that goes on")
		l.Session()
		s.Holds("only the message that came before the end", "before")
	})
})

var _ = Describe("2.5.6 Session flow control", func() {
	Both("window/closed", "sends no transfer while our incoming window is closed, and goes on when it opens", cites("2.5.6-1"), func(s *Session) {
		s.Stock(1)
		l := s.Receiver(window(0))
		l.Credit(1)
		l.Wait(s.Quiet(), func() bool { return l.Transfers > 0 })
		s.Trial("the message, once the window is open")
		l.Window = 1000
		l.Say(l.Flow())
		l.Next().Accept()
	})

	Spec("window/counts-frames", "stops within a message when our window is used up", cites("2.5.6-1"), func(s *Session) {
		const frameSize = 8192
		body := long(4 * frameSize)
		s.Put(text(body))
		l := s.Receiver(window(2), opening(func(o *wire.Open) { o.MaxFrameSize = wire.Some[uint32](frameSize) }))
		l.Credit(1)
		// A broker may also wait for a window that takes the whole message.
		l.Wait(s.Quiet(), func() bool { return l.Transfers > 2 })
		s.Trial("the rest of the message, once the window is open")
		l.Window = 1000
		l.Say(l.Flow())
		d := l.Next()
		d.Accept()
		s.Require(d.Body() == body, "the whole message", "%s", d.Message())
	})

	Spec("window/pipelined-flow", "counts the window of a flow without next-incoming-id from its first transfer id", cites("2.5.6-5"), func(s *Session) {
		s.Stock(1)
		ch := s.Connect(window(0)).Begin()
		s.Trial("the message, as the flow has opened the window")
		ch.Window = 1000
		l := ch.Attach(ch.attachFor(wire.Receiver))
		l.Credit(1)
		l.Next().Accept()
	})

	Spec("window/next-ids", "counts both sides' transfer frames in its flows", cites("2.5.6-3 2.5.6-4 2.7.4-1"), func(s *Session) {
		ch := s.Connect(beginning(func(b *wire.Begin) { b.NextOutgoingID = 1000 })).Session()
		out, in := ch.Sender(), ch.Receiver()
		d, t := out.Start()
		out.Finish(t, text(long(30)), 10)
		d.Accepted()
		in.Take().Accept()
		if ch.Echo(in.LinkFlow(0), &ch.Flows) == nil {
			s.NA("the target does not echo its state")
		}
		// That flow may have been on its way already, and so be behind.
		ch.Soon(func() bool { return ch.Flows[len(ch.Flows)-1].NextIncomingID == wire.Some(ch.nextOut) })
		f := ch.Flows[len(ch.Flows)-1]
		s.On("2.5.6-3")
		s.Require(!f.NextIncomingID.Set || f.NextIncomingID.Value == ch.nextOut, "the id of our next transfer frame", "%d for %d", f.NextIncomingID.Value, ch.nextOut)
	})

	Spec("window/wraps", "takes transfer ids and delivery ids that wrap", cites("2.5.6-3"), func(s *Session) {
		s.Stock(1)
		s.Trial("every message accepted")
		s.Sender(beginning(func(b *wire.Begin) { b.NextOutgoingID = math.MaxUint32 - 1 })).Put(slices.Repeat([][]byte{text("wrapping")}, 4)...)
	})
})

var _ = Describe("2.7.2 Begin", func() {
	Both("handle-max/kept", "uses no handle above our handle-max", cites("2.7.2-3"), func(s *Session) {
		s.Serves("a link on handle 0", beginning(func(b *wire.Begin) { b.HandleMax = wire.Some[uint32](0) }))
	})

	Both("handle-max/exceeded", "closes with framing-error on a handle above its handle-max", cites("2.7.2-4").Enforces(id("2.7.2-3")), func(s *Session) {
		ch := s.Receiver().Channel
		limit := ch.Remote.HandleLimit()
		if limit == math.MaxUint32 {
			s.NA("the target sets no handle-max")
		}
		ch.Attach(ch.attachFor(wire.Receiver), func(a *wire.Attach) { a.Handle = limit + 1 })
		ch.MustClose(wire.FramingError)
	})
})
