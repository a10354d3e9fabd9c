package jt808

import (
	"github.com/mqdrill/mqdrill/codec/jt808"
)

var _ = describe("7.4.1 Text", func() {
	clientSpec("terminal/text/answered", "answers a text in GBK with a general response", cites("JT808-7.4.1-1", "JT808-8.1-1", "JT808-8.1-2", "JT808-8.1-3"), func(s *session) {
		p := s.device()
		s.Judging("JT808-7.4.1-1")
		p.expectUnderstood(p.compose(&jt808.Text{Flags: jt808.TextOnDisplay, Type: jt808.TextNotice, Text: "mqdrill \xb2\xe2\xca\xd4"})) // 测试, "test"
		s.assumeWatched("JT808-8.1-3")
	})
})
