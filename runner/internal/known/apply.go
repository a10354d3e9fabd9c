package known

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/glob"
	"github.com/mqdrill/mqdrill/specs"
)

// Apply puts the list in place of any that the report was made under, and concludes the report.
// It marks the failures that the list accepts, and notes its stale lines and what is no longer judged.
func (l *List) Apply(r *results.Report) {
	r.Conclude() // a simulation's thresholds become its specs
	m := l.meet(r)
	r.Specs, r.Findings, r.Stale = m.specs, m.findings, nil
	for _, k := range l.lines {
		for _, p := range k.places {
			if m.stale(k, p) {
				r.Stale = append(r.Stale, fmt.Sprintf("line %d: %s", k.number, k.entry(p)))
			}
		}
	}
	r.Unjudged = m.unjudged()
	r.Conclude()
}

// meeting is a list held against a report, which it leaves as it is.
type meeting struct {
	*List
	report *results.Report
	// specs and findings are the report's, with this list's reasons. No breach in passing is charged to the specs.
	specs    []results.Spec
	findings []results.Finding
	// partial is set if a filter or a shard may have left specs out, and leftOut holds those of this mqdrill that it did.
	partial bool
	leftOut map[string]*specs.Spec
	used    map[*pattern]bool
	near    map[nearKey]bool
}

type nearKey struct {
	place                    *pattern
	suite, side, requirement string
}

func (l *List) meet(r *results.Report) *meeting {
	m := &meeting{
		List: l, report: r, findings: slices.Clone(r.Findings), partial: r.Filtered || r.Shard.Count > 1,
		leftOut: map[string]*specs.Spec{}, used: map[*pattern]bool{}, near: map[nearKey]bool{},
	}
	if len(r.Specs) > 0 && len(l.lines)+len(l.records) > 0 {
		m.findLeftOut()
	}
	for _, s := range r.Specs {
		m.specs = append(m.specs, m.mark(s.Own()))
	}
	for i, f := range m.findings {
		m.findings[i].Known = m.accept(func(k *line, p *pattern) bool {
			named := p.match.Requirement(f.Suite, cmp.Or(f.Requirement, f.Kind))
			// A search's crash goes by SUITE/crash. One during a run is accepted only by its impact, as a glob over the suite's specs matches that too.
			return named && (k.impact == "" && r.Command != "run" || k.names(f.Suite, reports.Failure{Requirement: f.Requirement, Impact: f.Impact}))
		})
	}
	return m
}

func (m *meeting) findLeftOut() {
	runs, targets := map[string]int{}, map[string]int{}
	for _, s := range m.report.Specs {
		runs[s.ID]++
	}
	for _, t := range m.report.Targets {
		if t.Unspoken == "" && m.report.Shard.Count > 1 { // another shard may run a spec against another of the targets
			targets[t.Suite]++
		}
	}
	side := sideOf(m.report)
	for _, suite := range specs.Suites() {
		if !m.partial && !slices.Contains(m.absent, suite) {
			continue
		}
		for _, spec := range protocols.AllSpecs(suite) {
			if runs[spec.ID] < max(targets[suite.Name], 1) && (side == bothSides || side == spec.Side.String()) {
				m.leftOut[spec.ID] = spec
			}
		}
	}
}

// accept returns the reason of the first line that accepts something, and counts all such lines as used.
func (m *meeting) accept(accepts func(*line, *pattern) bool) (reason string) {
	for _, k := range m.lines {
		for _, p := range k.places {
			if accepts(k, p) {
				m.used[p], reason = true, cmp.Or(reason, k.reason())
			}
		}
	}
	return reason
}

// names reports whether the line's requirements and impact cover a failure. A crash is accepted only by name.
func (k *line) names(suite string, f reports.Failure) bool {
	switch {
	case k.impact == inconclusive, (f.Impact == reports.Crash) != (k.impact == string(reports.Crash)):
		return false
	case k.impact != "" && k.impact != anyImpact && f.Impact != "" && k.impact != string(f.Impact):
		return false
	}
	return k.requirements == nil || slices.ContainsFunc(k.requirements, func(p *pattern) bool { return p.match.Requirement(suite, f.Requirement) })
}

// mark gives a spec and its failures the reasons for which they are accepted.
func (m *meeting) mark(s results.Spec) results.Spec {
	s.Failures, s.InPassing, s.Known = slices.Clone(s.Failures), slices.Clone(s.InPassing), ""
	for _, failures := range [][]reports.Failure{s.Failures, s.InPassing} {
		for i, f := range failures {
			failures[i].Known = m.accept(func(k *line, p *pattern) bool {
				return k.names(s.Suite, f) && (p.match(s.ID) || k.requirements == nil && p.match.Requirement(s.Suite, f.Requirement))
			})
			if failures[i].Known == "" && f.InPassing {
				failures[i].Known = m.knownElsewhere(s, f)
			}
		}
	}
	for _, f := range s.Failures {
		s.Known = cmp.Or(s.Known, f.Known)
	}
	if s.Verdict == reports.Inconclusive {
		// A line that accepts a requirement wherever it is broken also accepts that the breach stops a spec.
		s.Known = m.accept(func(k *line, p *pattern) bool {
			stopped := func(f reports.Failure) bool {
				return f.Level == reports.Must && p.match.Requirement(s.Suite, f.Requirement)
			}
			return (k.impact == "" || k.impact == inconclusive) && p.match(s.ID) || k.impact == "" && slices.ContainsFunc(s.InPassing, stopped)
		})
	}
	if slices.ContainsFunc(s.Failures, func(f reports.Failure) bool { return f.Known == "" && m.report.Gates(f) }) {
		s.Known = ""
	}
	return s
}

// knownElsewhere accepts a breach in passing for the reason that is given for the specs which cite it, as those may not have run.
func (m *meeting) knownElsewhere(s results.Spec, f reports.Failure) string {
	for _, k := range m.lines {
		if k.names(s.Suite, f) && slices.ContainsFunc(k.places, func(p *pattern) bool { return m.isNear(k, p, s, f.Requirement) }) {
			return k.reason()
		}
	}
	return ""
}

// isNear reports whether a line's place is a spec to which a breach that s saw in passing would be charged.
func (m *meeting) isNear(k *line, p *pattern, s results.Spec, requirement string) bool {
	key := nearKey{p, s.Suite, s.Side, requirement}
	near, settled := m.near[key]
	if settled {
		return near
	}
	named := k.requirements != nil
	for id, spec := range m.leftOut {
		near = near || spec.Suite.Name == s.Suite && spec.Side.String() == s.Side && p.match(id) &&
			(named || slices.Contains(spec.Requirements(), requirement))
	}
	near = near || named && slices.ContainsFunc(m.report.Specs, func(o results.Spec) bool {
		return o.Suite == s.Suite && o.Side == s.Side && p.match(o.ID)
	})
	m.near[key] = near
	return near
}

// stale reports whether all that a line names in one place was judged, and none of it failed as the line says.
func (m *meeting) stale(k *line, p *pattern) bool {
	if k.flaky || m.used[p] {
		return false
	}
	ran := func(matches func(results.Spec) bool) bool {
		return slices.ContainsFunc(m.specs, func(s results.Spec) bool { return s.Verdict.Judged() && matches(s) })
	}
	if ran(func(s results.Spec) bool { return p.match(s.ID) }) {
		exact := ran(func(s results.Spec) bool { return s.ID == p.text })
		return !m.leavesOut(p.match) && (exact || !m.cutShort())
	}
	if k.requirements != nil || m.partial || m.cutShort() { // any spec may break a requirement
		return false
	}
	if k.impact != "" && len(m.specs) > 0 {
		return slices.ContainsFunc(m.report.Requirements, func(q reports.Requirement) bool {
			return q.Verdict.Judged() && p.match.Requirement(q.Suite, q.ID)
		})
	}
	return ran(func(s results.Spec) bool {
		return slices.ContainsFunc(s.Requirements, func(id string) bool { return p.match.Requirement(s.Suite, id) })
	})
}

func (m *meeting) leavesOut(match glob.Pattern) bool {
	for id := range m.leftOut {
		if match(id) {
			return true
		}
	}
	return false
}

func (m *meeting) cutShort() bool { return m.report.Interrupted || len(m.report.Problems) > 0 }
