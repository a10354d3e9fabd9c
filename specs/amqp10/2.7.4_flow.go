package amqp10

import (
	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/netem"
)

// expectEcho holds that a flow which asks for an echo is answered, and not in kind.
func (ch *channel) expectEcho(f *wire.Flow, match func(wire.Packet) bool) {
	s := ch.s
	answer, ok := ch.requestEcho(f, match)
	s.Judging("AMQP10-2.7.4-10")
	s.Require(ok, "a flow", "%s", ch.peer.reaction())
	s.Judging("AMQP10-2.7.4-11")
	s.Require(!answer.Echo, "a flow without echo", "it asks for an echo in turn")
}

var _ = describe("2.7.4 Flow", func() {
	both("flow/unattached-handle", "ends the session with unattached-handle on a flow for an unknown handle", cites("AMQP10-2.7.4-2"), func(s *session) {
		ch := s.receiver().channel
		ch.Send(ch.strayFlow())
		ch.expectEndWith(wire.UnattachedHandle)
	})

	both("flow/echo-session", "answers a session's flow that asks for an echo", cites("AMQP10-2.7.4-10 AMQP10-2.7.4-11"), func(s *session) {
		ch := s.receiver().channel
		ch.expectEcho(ch.SessionFlow(), ch.isFlow)
	})

	spec("flow/echo-link", "answers a link's flow that asks for an echo", cites("AMQP10-2.7.4-10 AMQP10-2.7.4-11"), func(s *session) {
		l := s.receiver()
		l.channel.expectEcho(l.Flow(3), l.isFlow)
	})

	clientSpec("client/flow/before-attach", "leaves delivery-count out of a flow until our attach has come", cites("AMQP10-2.7.4-6").Does(subscribe), func(s *session) {
		l := s.sender(under(netem.Hold(netem.From(codec.Server, "attach"), s.Quiet()/2)))
		l.put(text("late"))
		s.witness("AMQP10-2.7.4-6")
	})
})
