package jt808

import (
	"github.com/mqdrill/mqdrill/codec/jt808"
)

var _ = describe("7.2.4 Control", func() {
	clientSpec("terminal/control/answered", "answers a control command", cites("JT808-7.2.4-1"), func(s *session) {
		s.Need(configure)
		p := s.device()
		p.expectAnswer(p.compose(&jt808.Control{Command: 2, Arguments: "1"})) // back to the usual server, where it is
	})
})
