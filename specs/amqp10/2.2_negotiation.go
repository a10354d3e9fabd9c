package amqp10

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/netem"
)

// firstLayer is the protocol id that the broker is known to accept.
func (s *Session) firstLayer() wire.Protocol {
	if s.Fact(sasl.Key) == "false" {
		return wire.ProtocolAMQP
	}
	return wire.ProtocolSASL
}

// greet sends eight bytes for a protocol header, after a sound login has shown that the broker is there.
func (s *Session) greet(header []byte) (*Peer, *wire.ProtocolHeader) {
	s.Connect().Goodbye()
	p := s.Dial("stranger")
	p.Write(header)
	answer := p.Header()
	s.Require(answer != nil, "a protocol header", "%s", p.Silence())
	return p, answer
}

// mustHangUp holds that the target closes its stream.
func (p *Peer) mustHangUp() {
	p.s.Require(p.HangsUp(), "the connection closed", "it stayed open")
}

var _ = Describe("2.2 Version negotiation", func() {
	Spec("header/supported", "returns a protocol header that it supports, and goes on", cites("2.2-7 2.2-1"), func(s *Session) {
		asked := wire.HeaderFor(s.firstLayer())
		p := s.Dial("client")
		p.Send(0, asked)
		answer := p.Header()
		s.On("2.2-7")
		s.Require(answer != nil && *answer == *asked, "the same protocol header", "%v; %s", answer, p.Silence())
		s.Trial("a connection that opens")
		s.Connect()
	})

	Spec("header/later-version", "answers a later version with its own, and closes", cites("2.2-8 2.2-3").Also(id("2.2-9")), func(s *Session) {
		asked := wire.ProtocolHeader{Protocol: s.firstLayer(), Major: 1, Minor: 1}
		p, answer := s.greet(wire.Packet{Body: &asked}.Bytes())
		s.On("2.2-8")
		s.Require(*answer != asked, "the header of a version that exists", "%s", wire.Packet{Body: answer})
		s.Check(id("2.2-9"), answer.Current(), "version 1.0.0, the highest that is not above 1.1.0", "%s", wire.Packet{Body: answer})
		s.On("2.2-8 2.2-3")
		p.mustHangUp()
	})

	Spec("header/not-amqp", "answers what is no protocol header with its own, and closes", cites("2.2-10"), func(s *Session) {
		p, _ := s.greet([]byte("HTTP/1.1"))
		p.mustHangUp()
	})

	Spec("header/unknown-protocol-id", "answers an unknown protocol id with one that it accepts, and closes", cites("2.2-11"), func(s *Session) {
		const unknown = 9
		p, answer := s.greet(wire.Packet{Body: wire.HeaderFor(unknown)}.Bytes())
		s.Require(answer.Protocol != unknown, "a protocol id that exists", "%s", wire.Packet{Body: answer})
		p.mustHangUp()
	})

	Spec("header/without-sasl", "serves a client that skips SASL, or names the layer that it requires and closes", cites("2.2-11 2.2-7"), func(s *Session) {
		p, answer := s.greet(wire.Packet{Body: wire.HeaderFor(wire.ProtocolAMQP)}.Bytes())
		if *answer != *wire.HeaderFor(wire.ProtocolAMQP) {
			s.On("2.2-11")
			s.Note("it requires another layer: %s", wire.Packet{Body: answer})
			p.mustHangUp()
			return
		}
		s.On("2.2-7")
		p.SendOpen()
		s.Require(p.Until(func() bool { return p.Remote != nil }), "open, after the same protocol header", "%s", p.trouble())
	})

	ClientSpec("client/header/at-once", "sends its protocol header without waiting for ours", cites("2.2-5 2.2-6"), func(s *Session) {
		p := s.Dial("device")
		start := s.Now()
		if !p.Until(func() bool { return len(p.Waiting)+len(p.Heard) > 0 }) && p.unreadable == nil {
			if s.Now()-start < 5*s.Quiet() { // it only tried the port
				s.Idle("sent anything")
			}
			s.On("2.2-5")
			s.Fail("a protocol header", "nothing came")
		}
		s.On("2.2-6")
		first, _ := p.Take(nil)
		_, ok := first.Body.(*wire.ProtocolHeader)
		s.Require(ok, "a protocol header", "something else came first")
	})

	ClientSpec("client/header/mismatch", "closes when our protocol header is not its own", cites("2.2-3"), func(s *Session) {
		p := s.Dial("device")
		p.Send(0, &wire.ProtocolHeader{Protocol: p.clientHeader().Protocol, Major: 2})
		p.mustHangUp()
	})
})

var _ = Describe("2.3 Framing", func() {
	Both("frames/extended-header", "ignores the extended header", cites("2.3.2-3"), func(s *Session) {
		s.Serves("a link that works", recoding(func(frame []byte) []byte {
			p, _ := wire.Decode(frame)
			p.Extended = []byte("ignored!")
			return p.Bytes()
		}))
	})

	for _, cut := range []struct {
		name   string
		offset int
	}{{"in-size", 2}, {"in-descriptor", 10}} {
		Both("frames/split-"+cut.name, "reads frames that a segment boundary cuts "+cut.name, cites("2.3.2-4"), func(s *Session) {
			s.Serves("a link that works", under(netem.Split(netem.From(s.Target.Side.Other(), "").Every(), cut.offset)))
		})
	}
})
