package amqp091

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

// expectRefusedMethod holds that a method frame with this payload draws a connection exception.
func (s *session) expectRefusedMethod(payload ...byte) {
	ch := s.channel()
	ch.sendIllegal(ch.frames(&wire.Opaque{Type: wire.FrameMethod, Data: payload}))
	s.Expect(ch.reaction()).To(beRefusal(anyConnectionException))
}

var _ = describe("4.8 Error handling", func() {
	spec("exception/channel-only", "closes only the channel on an operational error, and names the method",
		cites("AMQP091-2.3.6-1 AMQP091-4.8.1-1").Also("AMQP091-channel.close-1"), func(s *session) {
			other := s.channel()
			queue := other.exclusiveQueue()
			c := other.consume(queue)
			request := &wire.BasicGet{Queue: s.newName()}
			a := other.openChannel().request(request)
			if a.ok() {
				s.Judging("AMQP091-2.3.6-1")
			}
			s.Expect(a).To(beRefusal(anyChannelException))
			s.CheckThat("AMQP091-channel.close-1", a).To(blame(request))
			s.Judging("AMQP091-4.8.1-1")
			other.publish("", queue, "still served")
			c.expectMessages(1)
		})

	spec("exception/unknown-method", "raises a connection exception for a method that does not exist",
		cites("AMQP091-2.3.6-2").Enforces(wire.RuleMethodID), func(s *session) {
			s.expectRefusedMethod(0x00, 0x3C, 0x7F, 0x7F)
		})

	spec("exception/short-arguments", "raises a connection exception for a method that lacks an argument",
		cites("AMQP091-2.3.6-2").Enforces(wire.RuleArguments), func(s *session) {
			s.expectRefusedMethod(0x00, 0x3C, 0x00, 0x0A, 0x00) // basic.qos, cut inside prefetch-size
		})

	spec("exception/method-on-channel-0", "raises a connection exception for a channel's method on channel 0",
		cites("AMQP091-2.3.6-2").Enforces(wire.RuleMethodChannel), func(s *session) {
			ch := s.channel()
			ch.sendIllegal(ch.on(0).frames(&wire.BasicQos{}))
			s.Expect(ch.reaction()).To(beRefusal(anyConnectionException))
		})
})
