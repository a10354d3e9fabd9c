package amqp10

import (
	"math"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/netem"
)

// highChannel is a valid channel other than 0, or makes the spec na.
func (p *Peer) highChannel() uint16 {
	if p.Remote.ChannelLimit() == 0 {
		p.s.NA("the target allows only channel 0")
	}
	return min(p.Remote.ChannelLimit(), 5)
}

// mustAnswerClose holds that our close is answered, and listens for what follows.
func (p *Peer) mustAnswerClose() {
	p.s.Require(p.Until(func() bool { return p.Closing != nil }), "close in answer to ours", "%s", p.trouble())
	p.s.Wait(p.s.Quiet()/2, p.Ended)
}

// idling is an option that announces an idle timeout.
func idling(d time.Duration) option {
	return opening(func(o *wire.Open) { o.IdleTimeOut = uint32(d.Milliseconds()) })
}

// asked is the idle timeout that the specs announce: short, and yet one that most peers take.
const asked = 2 * time.Second

var _ = Describe("2.4.1 Opening a connection", func() {
	Both("open/first", "sends open as its first frame, on channel 0", cites("2.4.1-1 2.4.1-2 2.7.1-1"), func(s *Session) {
		p := s.Layer()
		s.Trial("open")
		s.On("2.4.1-1")
		p.open()
	})

	Spec("open/pipelined", "serves frames that are sent behind open without waiting", cites("2.4.2-1"), func(s *Session) {
		s.Stock(1)
		p := s.Layer(under(netem.Stall(netem.From(codec.Client, "open"))))
		s.Trial("a link that works")
		ch := p.pipeline()
		l := ch.Attach(ch.attachFor(wire.Receiver))
		p.Heal()
		if !l.Until(l.Granted) {
			s.stuck(p, "answered our attach")
		}
		l.Take().Accept()
	})

	ClientSpec("client/open/unanswered", "keeps to channel 0 until our open has come", cites("2.4.3-6").Against("beats-early").Takes(10*time.Second), func(s *Session) {
		p := s.Layer()
		if !p.Until(func() bool { return p.Remote != nil }) {
			s.Idle("sent open before ours")
		}
		p.Wait(s.Values.Duration(idleWait), func() bool { return false }) // a client gives up in the end
		s.Saw("2.4.3-6")
	})
})

var _ = Describe("2.4.3 Closing a connection", func() {
	Both("close/answered", "answers close with close, on channel 0, and sends nothing after it", cites("2.4.3-1 2.7.9-1 2.4.3-2 2.4.3-5"), func(s *Session) {
		l := s.Receiver()
		l.sendClose(nil)
		s.On("2.4.3-1 2.7.9-1")
		l.mustAnswerClose()
	})

	Both("close/with-error", "answers a close that names an error", cites("2.4.3-1"), func(s *Session) {
		l := s.Receiver()
		l.sendClose(&wire.Error{Condition: wire.InternalError, Description: "a drill"})
		l.mustAnswerClose()
	})

	Both("close/on-another-channel", "understands close on a channel other than 0", cites("2.4.3-4"), func(s *Session) {
		l := s.Receiver()
		l.CloseOn(l.highChannel(), nil)
		l.mustAnswerClose()
		s.Require(l.Closing.Error == nil, "close without an error", "%s", l.trouble())
	})
})

var _ = Describe("2.4.5 Idle timeout of a connection", func() {
	Both("idle/keeps-alive", "sends a frame within each of our idle timeouts, and no empty one after close",
		cites("2.4.5-2 2.4.5-8").Takes(4*asked).CleanLink(), func(s *Session) {
			p := s.Connect(idling(asked))
			start := s.Now()
			p.Wait(5*asked/2, func() bool { return false })
			if p.over() && s.Now()-start < asked {
				s.NA("the target did not stay connected with an idle timeout of %v: %s", asked, p.trouble())
			}
			s.On("2.4.5-2")
			last := start
			for _, at := range append(p.Heard, s.Now()) {
				s.Require(at-last <= asked+s.Slack(), "a frame at least every "+asked.String(), "a silence of %v", (at - last).Round(time.Millisecond))
				last = max(last, at)
			}
			p.sendClose(nil)
			s.Wait(2*asked, p.Ended) // a timer that is left running may take a whole timeout to fall due
		})

	Spec("idle/too-short", "serves an idle timeout of 1 ms, or closes with an error", cites("2.4.5-4").CleanLink(), func(s *Session) {
		s.Connect().Goodbye()
		p := s.Layer(idling(time.Millisecond))
		p.SendOpen()
		p.Until(func() bool { return p.Remote != nil })
		p.Wait(s.Quiet(), func() bool { return len(p.Heard) > 3 })
		s.Require(len(p.Heard) > 3 || p.Closing != nil && p.Closing.Error != nil, "frequent frames, or close with an error", "%s", p.trouble())
	})

	Both("idle/empty-frames", "accepts empty frames on channel 0 and on another", cites("2.4.5-5"), func(s *Session) {
		s.Stock(1)
		l := s.Receiver()
		s.Trial("a link that goes on working")
		l.Send(0, nil)
		l.Send(l.highChannel(), nil)
		l.Take().Accept()
	})

	Both("idle/runs-out", "closes with an error once we have been silent for twice its idle-time-out", cites("2.4.5-1 2.4.5-3").Takes(10*time.Second).CleanLink(), func(s *Session) {
		l := s.Receiver()
		announced := time.Duration(l.Peer.Remote.IdleTimeOut) * time.Millisecond
		if announced == 0 {
			s.NA("the target announces no idle timeout")
		}
		if 2*announced > s.Values.Duration(idleWait) {
			s.Skip("set timing.%s in a profile to at least %v, twice the target's idle-time-out", idleWait.Key, 2*announced)
		}
		l.Mute()
		l.Send(0, nil)
		start := s.Now()
		l.Peer.Wait(2*announced+s.Patience(), func() bool { return false })
		if took := s.Now() - start; took < announced-s.Slack() && !l.complained() {
			s.Idle("stayed connected for its idle timeout")
		} else {
			s.On("2.4.5-3")
			s.Require(took >= 2*announced-s.Slack(), "patience for "+(2*announced).String(), "it gave up after %v", took.Round(time.Millisecond))
		}
		s.On("2.4.5-1")
		s.Require(l.Closing != nil && l.Closing.Error != nil, "close with an error", "%s", l.trouble())
	})
})

var _ = Describe("2.4.6 Connection states", func() {
	Spec("close/discarding", "discards frames silently after it has closed with an error", cites("2.4.6-1"), func(s *Session) {
		l := s.Sender()
		l.Put(text("before"))
		_, t := l.Start()
		l.Passive = true
		l.Send(0, l.Peer.Local) // a second open, which no state allows
		if !l.Soon(func() bool { return l.Closing != nil }) || l.Closing.Error == nil {
			s.NA("the target does not close with an error on a second open: %s", l.trouble())
		}
		t.Payload = text("after")
		l.Say(t)
		s.Sleep(s.Quiet() / 2)
		l.sendClose(nil)
		s.Holds("only the message that came before the close", "before")
	})
})

var _ = Describe("2.7.1 Open", func() {
	Spec("open/no-hostname", "serves a client that names no host", cites("2.7.1-2"), func(s *Session) {
		s.Connect().Goodbye()
		s.Trial("a session")
		s.Connect(opening(func(o *wire.Open) { o.Hostname = "" })).Session()
	})

	Both("open/other-locale", "falls back on en-US when it has none of our locales", cites("2.7.1-8"), func(s *Session) {
		s.Serves("a link that works", opening(func(o *wire.Open) {
			o.IncomingLocales, o.OutgoingLocales = []wire.Symbol{"tlh"}, []wire.Symbol{"tlh"}
		}))
	})

	Both("frame-size/smallest", "agrees to frames of 512 bytes, and keeps within them", cites("2.8.19-1 2.7.1-3 2.4.1-3"), func(s *Session) {
		body := long(3000)
		s.Put(text(body))
		s.Trial("a message in frames of at most 512 bytes")
		s.On("2.8.19-1")
		d := s.Receiver(opening(func(o *wire.Open) { o.MaxFrameSize = wire.Some[uint32](wire.MinMaxFrameSize) })).Take()
		s.Require(s.OfClient() || d.Body() == body, "the whole message", "%s", d.Message())
		if d.Accept(); len(d.Payload) <= wire.MinMaxFrameSize {
			s.Idle("sent a message of more than 512 bytes")
		}
	})

	Both("frame-size/512-accepted", "accepts an open of exactly 512 bytes", cites("2.7.1-5"), func(s *Session) {
		s.Serves("a link that works", opening(func(o *wire.Open) { o.Properties = filler(o, &o.Properties, wire.MinMaxFrameSize) }))
	})

	Both("frame-size/exceeded", "closes with framing-error on a frame one byte over its max-frame-size", cites("2.7.1-4").Enforces(id("2.7.1-3")), func(s *Session) {
		l := s.Receiver()
		limit := l.Peer.Remote.FrameLimit()
		if limit > 4<<20 {
			s.NA("the target's max-frame-size is %d, and specs send at most 4 MiB", limit)
		}
		f := l.LinkFlow(0)
		f.Properties = filler(f, &f.Properties, int(limit)+1)
		l.Say(f)
		l.MustClose(wire.FramingError)
	})

	Both("channel-max/kept", "uses no channel above our channel-max", cites("2.7.1-6"), func(s *Session) {
		s.Serves("a session on channel 0", opening(func(o *wire.Open) { o.ChannelMax = wire.Some[uint16](0) }))
	})

	Both("channel-max/exceeded", "closes with framing-error on a channel above its channel-max", cites("2.7.1-7").Enforces(id("2.7.1-6")), func(s *Session) {
		l := s.Receiver()
		limit := l.Peer.Remote.ChannelLimit()
		if limit == math.MaxUint16 {
			s.NA("the target sets no channel-max")
		}
		l.Send(limit+1, &wire.Begin{IncomingWindow: 1, OutgoingWindow: 1})
		l.MustClose(wire.FramingError)
	})
})

// filler returns the properties with which a performative makes a frame of exactly size bytes, at least 512.
func filler(body wire.Composite, properties *wire.Map, size int) wire.Map {
	const least = 256 // from here on, no encoding grows
	fill := func(n int) wire.Map {
		return wire.Map{{Key: wire.Symbol("pad"), Value: wire.String(strings.Repeat(".", n))}}
	}
	*properties = fill(least)
	return fill(max(least+size-len(wire.Packet{Body: body}.Bytes()), 0))
}
