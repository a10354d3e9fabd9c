package sparkplug

import (
	"slices"
	"time"

	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

var _ = describe("6.4.5 Payload", func() {
	edgeSpec("time/utc", "stamps its births with the time in UTC", cites(rules.ClockUTC.ID).Also(rules.MetricUTC.ID), func(s *session) {
		n := s.node().awaitBirths()
		if !n.birth.payload.Timestamp.Set {
			s.Idle("gave its NBIRTH a timestamp")
		}
		for _, m := range n.published {
			if stamp := m.payload.Timestamp; stamp.Set && isBirth(m) {
				s.CheckThat(rules.ClockUTC.ID, stamp.V).To(beTime(s.Session, m.when), "the time in UTC in its %v", m.Type)
			}
		}
		var later []*message
		if s.mayBeWestOfUTC(n.published) {
			s.Step("a metric is old by just a time zone, so later births must show whether it stays that far behind")
			s.Sleep(s.Quiet())
			n.Cut()
			if again := s.tryAccept(s.Initiative()); again != nil {
				again.Await(is(sp.NBIRTH))
				s.Sleep(s.Quiet())
				later = again.published
			}
		}
		s.checkMetricTimes(slices.Concat(n.published, later))
	})

	for _, c := range []struct {
		kind   sp.Type
		action string
	}{{sp.DBIRTH, actConnect}, {sp.NDATA, actReport}, {sp.DDATA, actReport}, {sp.DDEATH, actLoseDevice}} {
		traits := cites(rules.Of[c.kind].Timestamp.ID).Also(rules.MetricUTC.ID).Does(c.action)
		edgeSpec("time/"+c.kind.Slug(), "stamps "+c.kind.String()+" with the time at which it is sent", traits, func(s *session) {
			n := s.node()
			m := n.publishOrSkip(c.kind)
			if !n.birth.payload.Timestamp.Set {
				s.Idle("gave its NBIRTH a timestamp")
			}
			s.expectStampedWhenSent(m, n.birth.payload.Timestamp.V, n.birth.at)
			if c.kind.IsData() && s.mayBeWestOfUTC([]*message{m}) {
				n.Within(s.Initiative(), func(next *message) bool { return next.Type == c.kind && next.index > m.index })
				s.checkMetricTimes(n.published)
			}
		})
	}

	// The monitor judges each step. A node that never gets to 255 in twice the count has failed one, or keeps being reborn.
	edgeSpec("seq/wrap", "goes from seq 255 to 0", cites("tck-id-payloads-sequence-num-incrementing").Does(actStream).Takes(5*time.Second), func(s *session) {
		n := s.node()
		counted := func(m *message) bool { return m.payload.Seq.Set }
		for range 2 * (sp.MaxSeq + 1) {
			if n.GetOrSkip("reached seq 255", counted).payload.Seq.V == sp.MaxSeq && n.GetOrSkip("went on after seq 255", counted).Type != sp.NBIRTH {
				return
			}
		}
		s.Idle("went on after seq 255")
	})
})
