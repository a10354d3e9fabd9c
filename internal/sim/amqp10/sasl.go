package amqp10

import (
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/sim"
)

// saslClient is the client's part of the SASL dialogue (5.3.2).
type saslClient struct{}

func (saslClient) authenticate(c *conn, frame wire.Composite) {
	switch f := frame.(type) {
	case *wire.ProtocolHeader:
		return
	case *wire.SASLMechanisms:
		external := &wire.SASLInit{Mechanism: wire.External, InitialResponse: []byte{}}
		for _, choice := range []*wire.SASLInit{wire.Login(c.env.Login.Username, c.env.Login.Password), wire.Login("", ""), external} {
			if slices.Contains(f.Mechanisms, choice.Mechanism) {
				c.send(0, choice)
				return
			}
		}
	case *wire.SASLOutcome:
		if f.Code == wire.SASLOK {
			c.start(wire.ProtocolAMQP)
			return
		}
	}
	c.why = sim.ErrDenied
	c.hangUp()
}

// saslServer is the server's part. Of its mechanisms, only PLAIN has credentials for admits to judge.
type saslServer struct {
	mechanisms []wire.Symbol
	admits     func(response []byte) bool
	challenged bool
}

func (s *saslServer) authenticate(c *conn, frame wire.Composite) {
	var ok bool
	switch f := frame.(type) {
	case *wire.ProtocolHeader:
		c.send(0, &wire.SASLMechanisms{Mechanisms: s.mechanisms})
		return
	case *wire.SASLInit:
		switch {
		case s.challenged || !slices.Contains(s.mechanisms, f.Mechanism):
		case f.Mechanism != wire.Plain:
			ok = true
		case f.InitialResponse == nil:
			s.challenged = true
			c.send(0, &wire.SASLChallenge{Challenge: []byte{}})
			return
		default:
			ok = s.admits(f.InitialResponse)
		}
	case *wire.SASLResponse:
		ok = s.challenged && s.admits(f.Response)
	}
	if !ok {
		c.send(0, &wire.SASLOutcome{Code: wire.SASLAuth})
		c.hangUp()
		return
	}
	c.send(0, &wire.SASLOutcome{Code: wire.SASLOK})
	c.layer, c.phase = wire.ProtocolAMQP, awaitingHeader
}
