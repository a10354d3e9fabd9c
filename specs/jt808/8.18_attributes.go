package jt808

import (
	"github.com/mqdrill/mqdrill/codec/jt808"
)

var _ = describe("8.18 Attributes", func() {
	clientSpec("terminal/attributes/query", "answers a query of its attributes", cites("JT808-8.18-2", "JT808-8.18-1"), func(s *session) {
		s.Judging("JT808-8.18-2")
		s.device().expectResponse(&jt808.QueryAttributes{}, jt808.IDAttributesResponse)
	})
})
