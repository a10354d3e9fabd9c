package stomp

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// accepts fails the spec unless a frame opens a session.
func (s *Session) accepts(connect stomp.Frame, faults ...*netem.Fault) *Conn {
	c, answer, ok := s.Knock("client", connect, faults...)
	s.Require(answer.Command == stomp.Connected, "CONNECTED", "%s", c.Saw(answer, ok))
	return c
}

func connectingSpecs() {
	every.Spec("connect/rapid", "serves 20 clients that come and go one after another", specs.Cites("STOMP-connection-lingering-1").CleanLink(), func(s *Session) {
		s.Login("first").Leave()
		for i := range 20 {
			if c := s.accepts(s.Connect()); i%2 == 0 {
				c.Leave()
			} else {
				c.Close()
			}
		}
	})

	every.Spec("connect/connected", "answers CONNECT with one CONNECTED",
		specs.Cites("STOMP-connecting-2", "STOMP-connected-1", "STOMP-heart-beating-1"), func(s *Session) {
			s.Judging("STOMP-connecting-2")
			s.accepts(s.Connect()).Ping() // the monitor judges the headers, and any second CONNECTED
		})

	every.Spec("connect/refused", "says why it refuses an unknown user, and closes", specs.Cites("STOMP-connecting-3"), func(s *Session) {
		s.Login("known").Leave()
		c, answer, ok := s.Knock("unknown", s.Connect().Set(stomp.HeaderLogin, s.Name("nobody")).Set(stomp.HeaderPasscode, "wrong"))
		if answer.Command == stomp.Connected {
			s.NA("the broker admits any user")
		}
		c.Refusal(answer, ok, "an ERROR, and the connection closed")
		c.Closes("the connection closed after the ERROR")
	})

	every.Spec("connect/stomp-frame", "takes a STOMP frame for a CONNECT", specs.Cites("STOMP-connect-1"), func(s *Session) {
		s.Login("plain").Leave()
		connect := s.Connect()
		connect.Command = stomp.Stomp
		s.accepts(connect).Serves("a session like any other")
	})

	every.Spec("connect/server-header", "starts its server header with a name", specs.Cites("STOMP-connected-2"), func(s *Session) {
		if !s.Login("client").Connected.Has(stomp.HeaderServer) { // the monitor judges it
			s.NA("CONNECTED has no server header")
		}
	})

	every.Spec("connect/session-ids", "gives each session an id of its own", specs.Cites("STOMP-connected-3"), func(s *Session) {
		first, second := s.Login("first"), s.Login("second")
		if !first.Connected.Has(stomp.HeaderSession) || !second.Connected.Has(stomp.HeaderSession) { // the monitor judges them
			s.NA("CONNECTED has no session header")
		}
	})
}

func negotiationSpecs() {
	every.Spec("negotiation/no-offer", "takes a client that names no version for one of 1.0", specs.Cites("STOMP-protocol-negotiation-3"), func(s *Session) {
		s.Login("plain").Leave()
		_, answer, _ := s.Knock("1.0 client", s.Offering(stomp.V10))
		if answer.Command != stomp.Connected {
			s.Note("the broker refuses 1.0")
			return
		}
		s.Require(answer.Chosen() == stomp.V10, "a session of 1.0, or a refusal", "version %s", codec.Brief(answer.Chosen()))
	})

	for _, order := range []string{"rising", "falling"} {
		every.Spec("negotiation/"+order, "chooses the highest common version from a list in "+order+" order", specs.Cites("STOMP-protocol-negotiation-4"), func(s *Session) {
			s.Login("plain").Leave()
			offer := append(slices.Clone(stomp.Versions[:slices.Index(stomp.Versions, s.V)+1]), "9.9")
			if order == "falling" {
				slices.Reverse(offer)
			}
			got := chosen(s.accepts(s.Offering(offer...)).Connected, s.V)
			s.Require(got == s.V, "version "+string(s.V), "version %s", codec.Brief(got))
		})
	}

	every.Spec("negotiation/nothing-in-common", "sends an ERROR to a client with no version in common", specs.Cites("STOMP-protocol-negotiation-5"), func(s *Session) {
		s.Login("plain").Leave()
		c, answer, ok := s.Knock("stranger", s.Offering("8.8", "9.9"))
		c.Refusal(answer, ok, "an ERROR")
		if s.V == stomp.V12 {
			c.Closes("the connection closed after the ERROR")
		}
	})
}
