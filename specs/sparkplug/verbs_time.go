package sparkplug

import (
	"slices"
	"strings"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

// skewed reports whether a timestamp is too far from a time of ours to be that time.
func skewed(s *specs.Session, timestamp uint64, at time.Time) bool {
	return timeOf(timestamp).Sub(at).Abs() > s.Values.Duration(clockSkew)+s.Slack()
}

func timeOf(timestamp uint64) time.Time { return time.UnixMilli(int64(timestamp)) }

// expectStampedWhenSent judges a payload's timestamp by our clock or by the sender's own, which read clock at the time at.
// Other specs judge whether that clock is right.
func (s *session) expectStampedWhenSent(m *message, clock uint64, at time.Duration) {
	stamp := m.payload.Timestamp
	if !stamp.Set {
		s.Idle("gave its %v a timestamp", m.Type)
	}
	byItsClock := timeOf(clock).Add(m.at - at)
	s.Expect(stamp.V).To(SatisfyAny(beTime(s.Session, byItsClock), beTime(s.Session, m.when)), "the time of sending")
}

// metricTime is one timestamp of a metric.
type metricTime struct {
	metric string // with its device
	stamp  uint64
	came   time.Time
}

// metricTimes returns the timestamps of the metrics in some messages, but for those that say that they are historical.
func metricTimes(messages []*message) (all []metricTime) {
	for _, m := range messages {
		for _, metric := range m.payload.Metrics {
			if metric.Timestamp.Set && !metric.IsHistorical.V {
				all = append(all, metricTime{strings.TrimSpace(metric.Label() + " " + m.Device), metric.Timestamp.V, m.when})
			}
		}
	}
	return all
}

// zoneWest returns by how much a reading is old, if that is the offset of a time zone west of UTC, and otherwise 0.
func (s *session) zoneWest(r metricTime) time.Duration {
	zone := r.came.Sub(timeOf(r.stamp)).Round(30 * time.Minute)
	if zone < time.Hour || zone > 12*time.Hour || skewed(s.Session, r.stamp, r.came.Add(-zone)) {
		return 0
	}
	return zone
}

func (s *session) mayBeWestOfUTC(messages []*message) bool {
	return slices.ContainsFunc(metricTimes(messages), func(r metricTime) bool { return s.zoneWest(r) > 0 })
}

// checkMetricTimes judges whether metrics are stamped in UTC. A value may have been read long ago, so an old
// timestamp shows nothing by itself. One from the future does, and so do two of one metric that lag by the same zone.
func (s *session) checkMetricTimes(messages []*message) {
	earlier := map[string]metricTime{}
	for _, r := range metricTimes(messages) {
		last, seen := earlier[r.metric]
		earlier[r.metric] = r
		lags := seen && r.stamp > last.stamp && s.zoneWest(r) > 0 && s.zoneWest(r) == s.zoneWest(last)
		if old := timeOf(r.stamp).Before(r.came) && skewed(s.Session, r.stamp, r.came); !old || lags {
			s.CheckThat(rules.MetricUTC.ID, r.stamp).To(beTime(s.Session, r.came), "a timestamp in UTC for the metric %s", r.metric)
		}
	}
}
