package jt808

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/jt808"
)

// query asks for something that the text gives a format and does not order the target to support.
func (p *peer) query(body jt808.Body, response jt808.ID) letter {
	l := p.fetch(body, response)
	if g := l.General(); g != nil && g.Result == jt808.Unsupported {
		p.s.NA("it does not support %s", body.ID())
	}
	return l
}

var _ = Describe("8.5 Server time", func() {
	Spec("time/utc", "answers a time query with the time in UTC", cites("8.5-2 8.5-1"), func(s *Session) {
		p := s.login()
		s.judging("8.5-2")
		l := p.query(&jt808.TimeQuery{}, jt808.IDTimeResponse)
		r, ok := l.Body.(*jt808.TimeResponse)
		s.Require(ok, "a time response", "only a general response")
		at, valid := r.Time.In(time.UTC)
		s.Require(valid && !s.fresh(r.Time), "the time in UTC", "%s, which is the time in GMT+8 or no time at all", r.Time)
		if off := at.Sub(s.Time()); off.Abs() > clockError {
			s.Inconclusive("its clock and this machine's differ by %v", off.Round(time.Second))
		}
	}, jt808.Edition2019)
})

var _ = Describe("8.18 Attributes", func() {
	ClientSpec("terminal/attributes/query", "answers a query of its attributes", cites("8.18-2 8.18-1"), func(s *Session) {
		s.judging("8.18-2")
		l := s.terminal().query(&jt808.QueryAttributes{}, jt808.IDAttributesResponse)
		s.Require(l.ID == jt808.IDAttributesResponse, "an attributes response", "only a general response")
	})
})
