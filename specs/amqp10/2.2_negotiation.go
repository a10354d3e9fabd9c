package amqp10

import (
	. "github.com/onsi/gomega"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// hangsUp is what is acceptable of a peer that must close its stream.
const hangsUp = "the connection closed"

// dialAfterLogin returns a bare connection, once a sound login has shown that the broker is there.
func (s *session) dialAfterLogin(options ...option) *peer {
	s.login().disconnect()
	return s.dial(options...)
}

// expectHeader holds that the target's next packet is a protocol header.
func (p *peer) expectHeader() *wire.ProtocolHeader {
	packet, came := p.Await(nil)
	header, ok := packet.Body.(*wire.ProtocolHeader)
	p.s.Require(ok, "a protocol header", "%s", p.Seen(packet, came))
	return header
}

// headerOrSkip returns a client's first protocol header, which must be one that we speak.
func (p *peer) headerOrSkip() *wire.ProtocolHeader {
	return p.GetOrSkip("sent a protocol header of AMQP 1.0 or its SASL layer", func(packet wire.Packet) bool {
		h, ok := packet.Body.(*wire.ProtocolHeader)
		return ok && h.Current() && h.Protocol != wire.ProtocolTLS
	}).Body.(*wire.ProtocolHeader)
}

var _ = describe("2.2 Version negotiation", func() {
	spec("header/supported", "returns a protocol header that it supports, and goes on", cites("AMQP10-2.2-7 AMQP10-2.2-1"), func(s *session) {
		s.Judging("AMQP10-2.2-7")
		p := s.dial()
		p.drive(s.firstLayer())
		answer := p.Expect("a protocol header", nil)
		s.Expect(answer).To(beHeader(wire.HeaderFor(s.firstLayer())))
		p.try(p.opened)
		p.stopIfDenied()
		s.Require(p.opened(), "a connection that opens", "%s", p.reaction())
	})

	spec("header/later-version", "answers a later version with its own, and closes", cites("AMQP10-2.2-8 AMQP10-2.2-3").Also("AMQP10-2.2-9"), func(s *session) {
		later := &wire.ProtocolHeader{Protocol: s.firstLayer(), Major: 1, Minor: 1}
		p := s.dialAfterLogin()
		p.send(0, later)
		s.Judging("AMQP10-2.2-8")
		answer := p.expectHeader()
		s.Expect(wire.Packet{Body: answer}).NotTo(beHeader(later), "the header of a version that exists")
		s.Check("AMQP10-2.2-9", answer.Current(), "version 1.0.0, the highest that is not above 1.1.0", "%s", wire.Packet{Body: answer})
		s.Judging("AMQP10-2.2-8 AMQP10-2.2-3")
		p.ExpectClose(hangsUp)
	})

	spec("header/not-amqp", "answers what is no protocol header with its own, and closes", cites("AMQP10-2.2-10"), func(s *session) {
		p := s.dialAfterLogin()
		p.Send([]byte("HTTP/1.1"))
		p.expectHeader()
		p.ExpectClose(hangsUp)
	})

	spec("header/unknown-protocol-id", "answers an unknown protocol id with one that it accepts, and closes", cites("AMQP10-2.2-11"), func(s *session) {
		const unknown wire.Protocol = 9
		p := s.dialAfterLogin()
		p.send(0, wire.HeaderFor(unknown))
		s.Expect(p.expectHeader().Protocol).NotTo(Equal(unknown), "a protocol id that exists")
		p.ExpectClose(hangsUp)
	})

	spec("header/without-sasl", "serves a client that skips SASL, or names the layer that it requires and closes", cites("AMQP10-2.2-11 AMQP10-2.2-7"), func(s *session) {
		p := s.dialAfterLogin()
		p.drive(wire.ProtocolAMQP)
		answer := p.expectHeader()
		if *answer == *wire.HeaderFor(wire.ProtocolAMQP) {
			s.Judging("AMQP10-2.2-7")
			p.expect("open, after the same protocol header", p.opened)
			return
		}
		s.Note("it requires another layer: %s", wire.Packet{Body: answer})
		s.Judging("AMQP10-2.2-11")
		p.ExpectClose(hangsUp)
	})

	clientSpec("client/header/at-once", "sends its protocol header without waiting for ours", cites("AMQP10-2.2-5 AMQP10-2.2-6"), func(s *session) {
		p := s.dial()
		start := s.Now()
		packet, came := p.Await(nil)
		if !came && s.Now()-start < 5*s.Quiet() { // it only tried the port
			s.Idle("sent anything")
		}
		s.Judging("AMQP10-2.2-5")
		s.Require(came, "a protocol header", "nothing came")
		s.Judging("AMQP10-2.2-6")
		s.Require(is[*wire.ProtocolHeader](packet), "a protocol header first", "%s", p.show(packet))
	})

	clientSpec("client/header/mismatch", "closes when our protocol header is not its own", cites("AMQP10-2.2-3"), func(s *session) {
		p := s.dial()
		theirs := p.headerOrSkip()
		p.send(0, &wire.ProtocolHeader{Protocol: theirs.Protocol, Major: 2})
		p.ExpectClose(hangsUp)
	})
})
