package sparkplug

import (
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

var _ = describe("6.4.6 Metric", func() {
	monitoredEdge("metrics/declared", "gives each metric of a birth a name and a known datatype", actConnect, isBorn,
		rules.MetricName, rules.DatatypeInBirth, rules.DatatypeWidth, rules.DatatypeKnown)
	monitoredEdge("metrics/timestamps", "gives each metric a timestamp", actConnect, isBorn, rules.MetricTimestamp)
	monitoredEdge("metrics/case", "has no two names that differ only in case", actConnect, isBorn, rules.DistinctNames)
	monitoredEdge("metrics/datatype-once", "leaves the datatype out of its data", actReport, func(s *session) {
		s.node().GetOrSkip("published data", isData)
	}, rules.DatatypeOnce)

	monitoredBirths("aliases/birth", "declares each alias once, with its name", "aliases", rules.AliasUnique, rules.AliasInBirth)

	edgeSpec("aliases/data", "reports a metric that has an alias by that alone", cites(rules.AliasAlone.ID).Does(actReport), func(s *session) {
		n := s.node().awaitBirths()
		if !s.witnessed(rules.AliasUnique) {
			s.NA("its births have no aliases")
		}
		s.Wait(s.Initiative(), func() bool { return s.witnessed(rules.AliasAlone) || n.Ended() })
		s.witnessedOrSkip("reported a metric that has an alias", rules.AliasAlone)
	})
})
