package amqp10

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// atSASL returns a connection on which the broker has announced its mechanisms, after a sound login on another.
func (s *Session) atSASL() (*Peer, []wire.Symbol) {
	s.Uses(sasl)
	s.Connect().Goodbye()
	p := s.Dial("stranger")
	p.startLayer(wire.ProtocolSASL)
	return p, p.Mechanisms()
}

// mustDeny holds that a SASL dialogue does not succeed, and that the broker then closes the connection.
func (p *Peer) mustDeny(denial, closing string) {
	s := p.s
	s.On(denial)
	answer := p.take()
	outcome, _ := answer.(*wire.SASLOutcome)
	const acceptable = "a SASL outcome other than ok, or the connection closed"
	s.Require(answer != nil || p.Ended(), acceptable, "nothing came")
	s.Require(answer == nil || outcome != nil, acceptable, "%s", wire.Packet{Body: answer}.Name())
	s.Require(outcome == nil || outcome.Code != wire.SASLOK, acceptable, "the outcome ok")
	s.On(closing)
	p.mustHangUp()
}

// saslClient returns a client's connection once it has asked for SASL.
func (s *Session) saslClient() *Peer {
	p := s.Dial("device")
	if p.clientHeader().Protocol != wire.ProtocolSASL {
		s.NA("the client does not use SASL")
	}
	return p
}

var _ = Describe("5.3 SASL", func() {
	Spec("sasl/dialogue", "announces its mechanisms, gives an outcome and exchanges headers again", cites("5.3-1 5.3.2-1 5.3.2-3 5.3.3.5-1 5.3.1-1 5.3.1-3 1.4-4"), func(s *Session) {
		s.Uses(sasl)
		p := s.Dial("client")
		s.Trial("the steps of figures 5.4 and 5.6")
		s.On("5.3-1")
		p.startLayer(wire.ProtocolSASL)
		s.On("5.3.2-1")
		offered := p.Mechanisms()
		s.Trial("")
		p.Send(0, p.login(offered))
		p.awaitOutcome()
		s.Trial("a new protocol header")
		s.On("5.3.3.5-1")
		p.startLayer(wire.ProtocolAMQP)
	})

	Spec("sasl/ignored-bytes", "ignores the channel bytes and the extended header of a SASL frame", cites("5.3.1-4"), func(s *Session) {
		p, offered := s.atSASL()
		s.Trial("the outcome ok")
		p.Write(wire.Packet{Channel: 7, Extended: []byte("skip"), Body: p.login(offered)}.Bytes())
		p.awaitOutcome()
	})

	Spec("sasl/unknown-mechanism", "denies a mechanism that it does not have, and closes", cites("5.3.3.2-1 5.1-1"), func(s *Session) {
		p, _ := s.atSASL()
		p.Send(0, &wire.SASLInit{Mechanism: "X-MQDRILL", InitialResponse: []byte("dummy")})
		p.mustDeny("5.3.3.2-1", "5.3.3.2-1 5.1-1")
	})

	Spec("sasl/empty-frame", "treats an empty SASL frame as fatal", cites("5.3.1-2"), func(s *Session) {
		p, offered := s.atSASL()
		p.Write(wire.RawFrame(wire.FrameSASL, 0, nil))
		// A login that succeeds after it shows at once that it was let go.
		if !p.Wait(s.Quiet()/2, func() bool { return len(p.Waiting) > 0 }) && !p.Ended() {
			p.Send(0, p.login(offered))
		}
		p.mustDeny("5.3.1-2", "5.3.1-2")
	})

	ClientSpec("client/sasl/dialogue", "chooses a mechanism of ours, and sends a new header after the outcome", cites("5.3.2-2 5.3.3.5-1"), func(s *Session) {
		p := s.saslClient()
		p.mustLogIn()
		s.On("5.3.3.5-1")
		s.Require(p.Header() != nil, "a protocol header", "%s", p.Silence())
	})

	ClientSpec("client/sasl/nothing-in-common", "chooses no mechanism that we did not announce", cites("5.3.2-2"), func(s *Session) {
		if p := s.saslClient(); p.offer("X-MQDRILL") == nil && !p.Ended() {
			s.Note("it stays connected")
		}
	})

	ClientSpec("client/sasl/denied", "closes the connection after a failed authentication", cites("5.1-1"), func(s *Session) {
		p := s.saslClient()
		if p.offer(usualMechanisms...) == nil {
			s.stuck(p, "chose PLAIN, ANONYMOUS or EXTERNAL")
		}
		p.Send(0, &wire.SASLOutcome{Code: wire.SASLAuth})
		p.mustHangUp()
	})
})
