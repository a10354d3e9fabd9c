package jt808

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/jt808"
)

var _ = describe("7.3.2 Location query", func() {
	clientSpec("terminal/location/query", "answers a location query", cites("JT808-7.3.2-1", "JT808-8.23-1", "JT808-8.23-2"), func(s *session) {
		s.Judging("JT808-7.3.2-1")
		s.device().expectResponse(&jt808.QueryLocation{}, jt808.IDLocationResponse)
		s.assumeWatched("JT808-8.23-2")
	})

	clientSpec("terminal/location/extras", "gives its extras the IDs and lengths of table 27", cites("JT808-8.21-5", "JT808-8.21-6"), func(s *session) {
		p := s.device()
		if len(p.locate().Extras) == 0 {
			p.GetOrSkip("reported an extra", holdsReport(func(l jt808.Location) bool { return len(l.Extras) > 0 }))
		}
		s.assumeWatched("JT808-8.21-5", "JT808-8.21-6")
	})

	clientSpec("terminal/location/fix", "gives a fix in degrees, and its time in GMT+8", cites("JT808-8.21-3").Also("JT808-8.21-4"), func(s *session) {
		here := s.device().locate()
		if here.Status&jt808.StatusFixed == 0 {
			s.Idle("had a fix")
		}
		s.Require(!s.isNow(here.Time, time.UTC), "the time in GMT+8", "%s, which is the time in UTC", here.Time)
		if !s.isNow(here.Time, jt808.China) {
			s.Idle("had a fix from the last %v, by this machine's clock", clockError)
		}
	})
})
