package jt808

import (
	"slices"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/jt808"
)

var _ = describe("7.2.3 Parameters", func() {
	clientSpec("terminal/parameters/all", "answers a query of all its parameters", cites("JT808-7.2.3-2", "JT808-8.15-1", "JT808-8.15-2", "JT808-8.12-2"), func(s *session) {
		s.Judging("JT808-7.2.3-2")
		s.device().expectResponse(&jt808.QueryAllParameters{}, jt808.IDParametersResponse)
		s.assumeWatched("JT808-8.15-2")
	})

	clientSpec("terminal/parameters/some", "answers a query of some parameters with those", cites("JT808-8.14-2"), func(s *session) {
		query := &jt808.QueryParameters{IDs: []jt808.ParameterID{jt808.HeartbeatInterval, jt808.ReportInterval}}
		response, plain := s.device().expectResponse(query, jt808.IDParametersResponse).Body.(*jt808.ParametersResponse)
		if !plain {
			s.NA("its response is encrypted")
		}
		hasInterval := slices.ContainsFunc(response.Parameters, func(p jt808.Parameter) bool { return p.ID == jt808.HeartbeatInterval })
		s.Require(hasInterval, "the heartbeat interval, which 5.2 gives every terminal", "%d other parameters", len(response.Parameters))
	})

	clientSpec("terminal/parameters/set", "holds a parameter that it has confirmed", cites("JT808-7.2.3-1"), func(s *session) {
		s.Need(configure)
		p := s.device()
		before := p.read(jt808.HeartbeatInterval, jt808.ReportInterval)
		s.Assume(len(before) > 0, "the terminal's heartbeat or report interval", "it reports neither")
		s.restoreLater(before)
		for _, id := range before.ids() {
			want := uint32(40)
			if before[id] == want {
				want = 50
			}
			if succeeded(p.expectAnswer(p.compose(parameters{id: want}.setting()))) {
				s.Expect(p.readUntil(id, want)).To(Equal(want), "the value of 0x%04x that it confirmed", id)
				return
			}
		}
		s.NA("it declines to set its heartbeat and report intervals, so it has confirmed nothing")
	})
})

// readUntil reads a parameter until it has a value, or patience runs out, as the terminal may still be writing to flash.
func (p *peer) readUntil(id jt808.ParameterID, want uint32) uint32 {
	got := p.read(id)[id]
	for end := p.s.Now() + p.s.Patience(); got != want && p.s.Now() < end; got = p.read(id)[id] {
		p.s.Sleep(3 * p.s.Quiet())
	}
	return got
}
