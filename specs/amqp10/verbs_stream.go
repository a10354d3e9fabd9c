package amqp10

import (
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/specs/streams"
	"github.com/mqdrill/mqdrill/netem"
)

// stream returns the conversation with a client that receives. Once we have sent open, empty frames go with each frame.
func (s *session) stream() streams.Stream {
	var open bool
	empty := wire.Packet{}.Bytes()
	login := func() (*netem.Conn, []streams.Prompt) {
		open = false
		l := s.sender()
		l.getRoom()
		if l.Local().SndSettleMode == wire.Some(wire.Settled) {
			s.NA("the client takes only settled messages, so it shows no outcome")
		}
		return l.peer.Conn, []streams.Prompt{
			{Name: "a transfer", Send: func() func() bool { return (&delivery{l.Deliver(text("prompt"), nil), l}).decided }},
			{Name: "a flow", Send: func() func() bool { l.channel.Send(l.channel.SessionFlow()); return nil }},
			{Name: "an empty frame", Send: func() func() bool { l.peer.Send(empty); return nil }},
		}
	}
	return streams.Stream{Login: login, Beside: func(frame []byte) []byte {
		if open {
			return slices.Concat(empty, frame, empty)
		}
		packet, _ := wire.Decode(frame)
		open = is[*wire.Open](packet)
		return frame
	}}
}
