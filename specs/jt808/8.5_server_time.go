package jt808

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/jt808"
)

var _ = describe("8.5 Server time", func() {
	editionSpec(jt808.Edition2019, "time/utc", "answers a time query with the time in UTC", cites("JT808-8.5-2", "JT808-8.5-1"), func(s *session) {
		p := s.login()
		s.Judging("JT808-8.5-2")
		response, plain := p.expectResponse(&jt808.TimeQuery{}, jt808.IDTimeResponse).Body.(*jt808.TimeResponse)
		s.Assume(plain, "a time response that we can read", "an encrypted one, or one with the header of 2013")
		at, valid := response.Time.In(time.UTC)
		s.Require(valid && !s.isNow(response.Time, jt808.China), "the time in UTC", "%s, which is the time in GMT+8 or no time at all", response.Time)
		s.Assume(s.isNow(response.Time, time.UTC), "its clock to agree with this machine's", "they differ by %v", at.Sub(s.Time()).Round(time.Second))
	})
})
