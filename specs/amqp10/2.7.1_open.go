package amqp10

import (
	"math"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

var _ = describe("2.7.1 Open", func() {
	spec("open/no-hostname", "serves a client that names no host", cites("AMQP10-2.7.1-2"), func(s *session) {
		s.login().disconnect()
		p := s.negotiate(opening(func(o *wire.Open) { o.Hostname = "" }))
		p.expect("open", p.opened)
		p.expectBegun("a session")
	})

	both("open/other-locale", "falls back on en-US when it has none of our locales", cites("AMQP10-2.7.1-8"), func(s *session) {
		s.expectServing(worksAsUsual, opening(func(o *wire.Open) {
			o.IncomingLocales, o.OutgoingLocales = []wire.Symbol{"tlh"}, []wire.Symbol{"tlh"}
		}))
	})

	smallest := cites("AMQP10-2.8.19-1 AMQP10-2.7.1-3 AMQP10-2.4.1-3")
	const smallestTitle, inSmallFrames = "agrees to frames of 512 bytes, and keeps within them", "a message in frames of at most 512 bytes"
	spec("frame-size/smallest", smallestTitle, smallest, func(s *session) {
		body := s.stockLong(3000)
		s.Judging("AMQP10-2.8.19-1")
		d := s.expectLink(inSmallFrames, wire.Receiver, maxFrameSize(wire.MinMaxFrameSize)).expectTaken(inSmallFrames)
		d.accept()
		s.Expect(d).To(haveBody(body))
	})

	clientSpec("client/frame-size/smallest", smallestTitle, smallest, func(s *session) {
		s.Judging("AMQP10-2.8.19-1")
		l := s.expectServing(inSmallFrames, maxFrameSize(wire.MinMaxFrameSize))
		if len(l.Received[0].Payload) <= wire.MinMaxFrameSize {
			s.Idle("sent a message of more than 512 bytes")
		}
	})

	both("frame-size/512-accepted", "accepts an open of exactly 512 bytes", cites("AMQP10-2.7.1-5"), func(s *session) {
		s.expectServing(worksAsUsual, opening(func(o *wire.Open) { o.Properties = filler(o, &o.Properties, wire.MinMaxFrameSize) }))
	})

	both("frame-size/exceeded", "closes with framing-error on a frame one byte over its max-frame-size", cites("AMQP10-2.7.1-4").Enforces("AMQP10-2.7.1-3"), func(s *session) {
		l := s.receiver()
		limit := l.peer.conn.Remote().FrameLimit()
		if limit > 4<<20 {
			s.NA("the target's max-frame-size is %d, and specs send at most 4 MiB", limit)
		}
		f := l.Flow(0)
		f.Properties = filler(f, &f.Properties, int(limit)+1)
		l.peer.send(l.channel.Channel(), f)
		l.channel.expectCloseWith(wire.FramingError)
	})

	both("channel-max/kept", "uses no channel above our channel-max", cites("AMQP10-2.7.1-6"), func(s *session) {
		s.expectServing("a session on channel 0", opening(func(o *wire.Open) { o.ChannelMax = wire.Some[uint16](0) }))
	})

	both("channel-max/exceeded", "closes with framing-error on a channel above its channel-max", cites("AMQP10-2.7.1-7").Enforces("AMQP10-2.7.1-6"), func(s *session) {
		ch := s.receiver().channel
		limit := ch.peer.conn.Remote().ChannelLimit()
		if limit == math.MaxUint16 {
			s.NA("the target sets no channel-max")
		}
		ch.peer.send(limit+1, &wire.Begin{IncomingWindow: 1, OutgoingWindow: 1})
		ch.expectCloseWith(wire.FramingError)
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
