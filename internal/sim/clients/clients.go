// Package clients holds habits and defects that the reference clients of several protocols share.
package clients

import (
	"errors"
	"time"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// Reconnecting calls start, and again a moment after the server has ended the stream that start has dialled.
func Reconnecting(env *sim.Env, dial sim.Dialer, start func(sim.Dialer)) {
	const pause = time.Second / 4
	start(sim.Wraps{func(s *sim.Shim) {
		s.OnClosed = func(why error) {
			s.Peer.Closed(why)
			if !errors.Is(why, netem.ErrClosed) && !errors.Is(why, netem.ErrUnreachable) && s.Port.Info().Transport != netem.UDP {
				env.After(pause, func() { Reconnecting(env, dial, start) })
			}
		}
	}}.Dialer(env, dial))
}

// OnePacketPerRead is the defect of a peer that reads only the first of the packets that come together.
func OnePacketPerRead(s *sim.Shim) {
	s.OnReceive = func(packet []byte) {
		if !s.Port.Info().MergedIn {
			s.Peer.Receive(packet)
		}
	}
}

// HeardIsAlive is the defect of a client whose one timer for keeping the connection alive is also put back by what it receives.
func HeardIsAlive(keepsAlive func(packet []byte) bool) sim.Wrap {
	return func(s *sim.Shim) {
		var heard int // since it last sent
		s.OnReceive = func(packet []byte) {
			heard++
			s.Peer.Receive(packet)
		}
		s.OnSend = func(data []byte) {
			if heard < 3 || !keepsAlive(data) {
				s.Port.Send(data)
			}
			heard = 0
		}
	}
}
