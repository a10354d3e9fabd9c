package amqp10

import (
	"math"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

var _ = describe("2.7.2 Begin", func() {
	both("handle-max/kept", "uses no handle above our handle-max", cites("AMQP10-2.7.2-3"), func(s *session) {
		s.expectServing("a link on handle 0", beginning(func(b *wire.Begin) { b.HandleMax = wire.Some[uint32](0) }))
	})

	both("handle-max/exceeded", "closes with framing-error on a handle above its handle-max", cites("AMQP10-2.7.2-4").Enforces("AMQP10-2.7.2-3"), func(s *session) {
		ch := s.receiver().channel
		limit := ch.RemoteBegin().HandleLimit()
		if limit == math.MaxUint32 {
			s.NA("the target sets no handle-max")
		}
		ch.sendAttach(wire.Receiver, onHandle(limit+1))
		ch.expectCloseWith(wire.FramingError)
	})
})
