package jt808

import (
	"fmt"
	"time"

	"github.com/mqdrill/mqdrill/codec/jt808"
)

var _ = describe("7.3.1 Location reports", func() {
	for _, c := range []struct {
		slug, what string
		extras     func(jt808.Edition) []jt808.Extra
	}{
		{"plain", "no extras", func(jt808.Edition) []jt808.Extra { return nil }},
		{"extras", "the extras of table 27", standardExtras},
		{"makers-extras", "a maker's own extra", func(jt808.Edition) []jt808.Extra {
			return []jt808.Extra{{ID: 0xfe, Value: []byte{1, 2, 3}}, {ID: jt808.ExtraSatellites, Value: []byte{9}}}
		}},
	} {
		spec("location/"+c.slug, "answers a report with "+c.what, cites("JT808-8.21-7", "JT808-6.1.2-1"), func(s *session) {
			p, report := s.login(), s.location()
			report.Extras = c.extras(s.edition)
			m := p.compose(report)
			answer := p.expectAnswer(m)
			if hasResult(answer, jt808.Failure) {
				s.Step("a report of another kind shows whether the failure is about this one")
				p.prepare(p.sized(shortBody))
				if !p.accepted[jt808.IDLocation] && !succeeded(p.prepare(s.location())) {
					s.NA("it takes no report from our terminal: %s", answer)
				}
			}
			s.Judging("JT808-8.21-7")
			p.expectWellFormed(m, answer)
		})
	}

	for kind, slug := range []string{jt808.BatchNormal: "batch", jt808.BatchBlindArea: "stored-batch"} {
		spec("location/"+slug, fmt.Sprintf("answers a batch of kind %d", kind), cites("JT808-6.1.2-1"), func(s *session) {
			p, plain, rich := s.login(), s.location(), s.location()
			rich.Extras = standardExtras(s.edition)
			p.expectUnderstood(p.compose(&jt808.LocationBatch{Kind: uint8(kind), Items: []jt808.Location{*plain, *rich, *plain}}))
		})
	}

	clientSpec("terminal/location/periodic", "reports at the interval of its parameters",
		cites("JT808-7.3.1-1", "JT808-8.21-1", "JT808-8.21-2").CleanLink().Takes(20*time.Second), func(s *session) {
			s.Judging("JT808-7.3.1-1")
			s.device().expectPeriodicReports()
		})
})

// standardExtras returns those of table 27 that come without an alarm.
func standardExtras(e jt808.Edition) (extras []jt808.Extra) {
	for _, id := range []uint8{0x01, 0x02, 0x03, 0x05, 0x06, 0x25, 0x2a, 0x2b, 0x30, 0x31} {
		if size := (jt808.Extra{ID: id}).Size(e); size > 0 {
			extras = append(extras, jt808.Extra{ID: id, Value: append(make([]byte, size-1), 1)})
		}
	}
	return extras
}
