package amqp10

import (
	. "github.com/onsi/gomega"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// startSASL returns a connection on which the broker has announced its mechanisms. The reference client has not read them yet.
func (s *session) startSASL(options ...option) *peer {
	s.Uses(sasl)
	p := s.dialAfterLogin(append(options, holdingBack(is[*wire.SASLMechanisms]))...)
	p.drive(wire.ProtocolSASL)
	p.Get("its SASL header", is[*wire.ProtocolHeader])
	p.Get("its SASL mechanisms", is[*wire.SASLMechanisms])
	return p
}

// expectDenial holds that a SASL dialogue does not succeed.
func (p *peer) expectDenial() {
	answer, came := p.Await(nil)
	seen := p.Seen(answer, came)
	outcome, ok := answer.Body.(*wire.SASLOutcome)
	if ok {
		seen = "the outcome " + outcome.Code.String()
	}
	p.s.Require(ok && outcome.Code != wire.SASLOK || !came && p.Ended(), "a SASL outcome other than ok, or the connection closed", "%s", seen)
}

// saslOrNA takes a client's first protocol header, and makes the spec na unless that asks for SASL.
func (p *peer) saslOrNA() {
	if p.headerOrSkip().Protocol != wire.ProtocolSASL {
		p.s.NA("the client does not use SASL")
	}
}

// offerMechanisms starts the SASL layer with a client that asks for it.
func (s *session) offerMechanisms(mechanisms ...wire.Symbol) *peer {
	p := s.dial()
	p.saslOrNA()
	p.send(0, wire.HeaderFor(wire.ProtocolSASL))
	p.send(0, &wire.SASLMechanisms{Mechanisms: mechanisms})
	return p
}

const choseMechanism = "chose PLAIN, ANONYMOUS or EXTERNAL"

var _ = describe("5.3 SASL", func() {
	spec("sasl/dialogue", "announces its mechanisms, gives an outcome and exchanges headers again", cites("AMQP10-5.3-1 AMQP10-5.3.2-1 AMQP10-5.3.2-3 AMQP10-5.3.3.5-1 AMQP10-5.3.1-1 AMQP10-5.3.1-3 AMQP10-1.4-4"), func(s *session) {
		s.Uses(sasl)
		p := s.dial()
		p.drive(wire.ProtocolSASL)
		p.try(p.conn.Negotiated)
		p.stopIfDenied()
		s.Judging("AMQP10-5.3-1")
		s.Expect(p.Expect("a protocol header", nil)).To(beHeader(wire.HeaderFor(wire.ProtocolSASL)))
		s.Judging("AMQP10-5.3.2-1")
		p.Expect("its mechanisms", is[*wire.SASLMechanisms])
		s.Judging("AMQP10-5.3.2-3")
		p.Expect("an outcome", is[*wire.SASLOutcome])
		s.Judging("AMQP10-5.3.3.5-1")
		s.Require(p.conn.Negotiated(), "the protocol header of AMQP, after the outcome", "%s", p.reaction())
	})

	spec("sasl/ignored-bytes", "ignores the channel bytes and the extended header of a SASL frame", cites("AMQP10-5.3.1-4"), func(s *session) {
		p := s.startSASL(recoding(is[*wire.SASLInit], func(packet wire.Packet) []byte {
			packet.Channel, packet.Extended = 7, []byte("skip")
			return packet.Bytes()
		}))
		p.release()
		outcome := p.Expect("the outcome ok", is[*wire.SASLOutcome]).Body.(*wire.SASLOutcome)
		s.Expect(outcome.Code).To(Equal(wire.SASLOK), "the outcome of a sound login")
	})

	spec("sasl/unknown-mechanism", "denies a mechanism that it does not have, and closes", cites("AMQP10-5.3.3.2-1 AMQP10-5.1-1"), func(s *session) {
		p := s.startSASL()
		p.send(0, &wire.SASLInit{Mechanism: "X-MQDRILL", InitialResponse: []byte("dummy")})
		s.Judging("AMQP10-5.3.3.2-1")
		p.expectDenial()
		s.Judging("AMQP10-5.3.3.2-1 AMQP10-5.1-1")
		p.ExpectClose(hangsUp)
	})

	spec("sasl/empty-frame", "treats an empty SASL frame as fatal", cites("AMQP10-5.3.1-2"), func(s *session) {
		p := s.startSASL()
		p.Send(wire.RawFrame(wire.FrameSASL, 0, nil))
		if !p.tryFor(s.Quiet()/2, func() bool { return len(p.Waiting) > 0 }) && !p.Ended() {
			s.Step("a login that succeeds shows at once that the frame was let go")
			p.release()
		}
		p.expectDenial()
		p.ExpectClose(hangsUp)
	})

	clientSpec("client/sasl/dialogue", "chooses a mechanism of ours, and sends a new header after the outcome", cites("AMQP10-5.3.2-2 AMQP10-5.3.3.5-1"), func(s *session) {
		p := s.dial()
		p.drive(wire.ProtocolSASL)
		p.saslOrNA()
		choice := p.GetOrSkip(choseMechanism, is[*wire.SASLInit]).Body.(*wire.SASLInit)
		s.Judging("AMQP10-5.3.2-2")
		s.Expect(choice.Mechanism).To(BeElementOf(wire.Plain, wire.Anonymous, wire.External), "a mechanism that we announced")
		s.Judging("AMQP10-5.3.3.5-1")
		p.expect("the protocol header of AMQP, after the outcome", p.conn.Negotiated)
	})

	clientSpec("client/sasl/nothing-in-common", "chooses no mechanism that we did not announce", cites("AMQP10-5.3.2-2"), func(s *session) {
		p := s.offerMechanisms("X-MQDRILL")
		if _, chose := p.Await(is[*wire.SASLInit]); !chose && !p.Ended() {
			s.Note("it stays connected")
		}
	})

	clientSpec("client/sasl/denied", "closes the connection after a failed authentication", cites("AMQP10-5.1-1"), func(s *session) {
		p := s.offerMechanisms(wire.Plain, wire.Anonymous, wire.External)
		p.GetOrSkip(choseMechanism, is[*wire.SASLInit])
		p.send(0, &wire.SASLOutcome{Code: wire.SASLAuth})
		p.ExpectClose(hangsUp)
	})
})
