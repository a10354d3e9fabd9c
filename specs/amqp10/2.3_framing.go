package amqp10

import (
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/netem"
)

var _ = describe("2.3 Framing", func() {
	both("frames/extended-header", "ignores the extended header", cites("AMQP10-2.3.2-3"), func(s *session) {
		s.expectServing(worksAsUsual, recoding(isPerformative, func(p wire.Packet) []byte {
			p.Extended = []byte("ignored!")
			return p.Bytes()
		}))
	})

	for _, cut := range []struct {
		name   string
		offset int
	}{{"in-size", 2}, {"in-descriptor", 10}} {
		both("frames/split-"+cut.name, "reads frames that a segment boundary cuts "+cut.name, cites("AMQP10-2.3.2-4"), func(s *session) {
			ours := netem.From(s.Target.Side.Other(), "").Every()
			s.expectServing(worksAsUsual, under(netem.Split(ours, cut.offset)))
		})
	}

	clientSpec("client/frames/pairs", "reads each pair of frames that comes in one segment",
		cites("AMQP10-2.3.2-4").Does(subscribe).CleanLink(), func(s *session) { s.ExpectPairsRead(s.stream()) })

	clientSpec("client/frames/cuts", "goes on from the first byte of a new connection, after a cut inside any frame",
		cites("AMQP10-2.3.2-4").Does(subscribe).CleanLink().Takes(15*time.Second), func(s *session) { s.ExpectRecovery(s.stream()) })
})
