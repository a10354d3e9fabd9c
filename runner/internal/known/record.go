package known

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// record is the specs that one run judged. A list that serves several runs, as of a broker and of a device, has one for each:
//
//	#: judged of the server
//	#: mqtt311/qos2/ lost-pubrec repeated-publish*2
type record struct {
	side string
	// judged counts the targets against which each spec had a verdict.
	judged map[string]int
}

const (
	recordMark    = "#:"
	recordHeading = recordMark + " judged of the "
	recordWidth   = 160
	bothSides     = "reference"
)

func sideOf(r *results.Report) string {
	if len(r.Targets) == 0 {
		return bothSides
	}
	return cmp.Or(r.Targets[0].Side, bothSides)
}

func suiteOf(id string) string {
	suite, _, _ := strings.Cut(id, "/")
	return suite
}

// readRecord takes a line if it belongs to a record. A damaged record is refused, as it would guard nothing.
func (l *List) readRecord(text string) (taken bool, err error) {
	words := strings.Fields(text)
	side, heading := strings.CutPrefix(strings.Join(words, " "), recordHeading)
	switch {
	case heading && slices.Contains([]string{"server", "client", bothSides}, side):
		l.records = append(l.records, record{side, map[string]int{}})
		return true, nil
	case !heading && (len(words) < 2 || words[0] != recordMark || !strings.HasSuffix(words[1], "/")):
		return false, nil
	case heading || len(l.records) == 0:
		return false, fmt.Errorf("the record of what was judged must start with `%sserver`, or client; mend it, or delete the %s lines", recordHeading, recordMark)
	}
	for _, word := range words[2:] {
		name, times, _ := strings.Cut(word, "*")
		n, _ := strconv.Atoi(times)
		l.records[len(l.records)-1].judged[words[1]+name] = max(n, 1)
	}
	return true, nil
}

func (c record) lines() []string {
	names := map[string][]string{}
	for id, n := range c.judged {
		parts := strings.SplitAfterN(id, "/", 3)
		name := parts[len(parts)-1]
		folder := strings.TrimSuffix(id, name)
		if n > 1 {
			name += "*" + strconv.Itoa(n)
		}
		names[folder] = append(names[folder], name)
	}
	lines := []string{recordHeading + c.side}
	for _, folder := range slices.Sorted(maps.Keys(names)) {
		for i, name := range slices.Sorted(slices.Values(names[folder])) {
			if i == 0 || len(lines[len(lines)-1])+len(name) >= recordWidth {
				lines = append(lines, recordMark+" "+folder)
			}
			lines[len(lines)-1] += " " + name
		}
	}
	return lines
}

// concerns reports whether a record is of this run: it is of the same side, and they have a suite in common.
func (m *meeting) concerns(c record) bool {
	if m.report.Command != "run" || c.side != sideOf(m.report) {
		return false
	}
	for id := range c.judged {
		if m.tried(suiteOf(id)) {
			return true
		}
	}
	return false
}

func (m *meeting) tried(suite string) bool {
	return slices.ContainsFunc(m.report.Targets, func(t results.Target) bool { return t.Suite == suite })
}

// standing is how a spec fared against the report's targets.
type standing struct {
	judged int
	// open counts the runs that ended undecided, which keeps the gate from passing by itself.
	open int
	why  string
}

func (m *meeting) standings() map[string]standing {
	all := map[string]standing{}
	for _, s := range m.specs {
		st := all[s.ID]
		switch {
		case s.Verdict.Judged():
			st.judged++
		case s.Verdict == reports.Inconclusive, s.Verdict == reports.Error:
			st.open++
		default:
			st.why = s.Message
		}
		all[s.ID] = st
	}
	return all
}

// lapse says why a spec that was judged against so many targets no longer is, or returns "" if nothing was lost or this run cannot tell.
func (m *meeting) lapse(id string, times int, standings map[string]standing) string {
	st, ran := standings[id]
	if st.judged+st.open >= times {
		return ""
	}
	var unspoken string
	for _, t := range m.report.Targets {
		if t.Suite == suiteOf(id) {
			unspoken = cmp.Or(unspoken, t.Unspoken)
		}
	}
	switch {
	case unspoken != "":
		return unspoken
	case m.leftOut[id] != nil, m.partial && !ran, !ran && retired(id):
		return ""
	case !m.tried(suiteOf(id)):
		return "the suite was not run"
	case !ran:
		return "not among the specs for this target"
	}
	return cmp.Or(st.why, "run against fewer targets")
}

// retired reports whether this mqdrill lacks a spec. Those of a span come from the profile, which is the user's doing.
func retired(id string) bool {
	suite, err := protocols.LookupAny(suiteOf(id))
	return err != nil || suite.Span == nil && !slices.ContainsFunc(protocols.AllSpecs(suite), func(s *specs.Spec) bool { return s.ID == id })
}

// unjudged words what the records hold and this run did not judge, a line for each suite and reason.
func (m *meeting) unjudged() (lines []string) {
	if m.cutShort() {
		return nil
	}
	type reason struct{ suite, why string }
	var reasons []reason
	lost, standings := map[reason][]string{}, m.standings()
	for _, c := range m.records {
		if !m.concerns(c) {
			continue
		}
		for _, id := range slices.Sorted(maps.Keys(c.judged)) {
			r := reason{suiteOf(id), m.lapse(id, c.judged[id], standings)}
			if r.why == "" || m.isFlaky(id) {
				continue
			}
			if lost[r] == nil {
				reasons = append(reasons, r)
			}
			lost[r] = append(lost[r], id)
		}
	}
	for _, r := range reasons {
		const named = 3
		which := strings.Join(lost[r][:min(len(lost[r]), named)], ", ")
		if more := len(lost[r]) - named; more > 0 {
			which += fmt.Sprintf(" and %d more", more)
		}
		lines = append(lines, which+": "+r.why)
	}
	return lines
}

// isFlaky reports whether a line lets a spec end in any way.
func (m *meeting) isFlaky(id string) bool {
	return slices.ContainsFunc(m.lines, func(k *line) bool {
		return k.flaky && k.impact == "" && slices.ContainsFunc(k.places, func(p *pattern) bool { return p.match(id) })
	})
}

// renewedRecords returns the records with this run in them. What it did not try stays on record.
func (m *meeting) renewedRecords() (records []record) {
	if m.report.Command != "run" {
		return m.records
	}
	side, standings := sideOf(m.report), m.standings()
	this, others := record{side, map[string]int{}}, record{side, map[string]int{}}
	place := -1
	for _, c := range m.records {
		if !m.concerns(c) {
			records = append(records, c)
			continue
		}
		if place < 0 {
			place = len(records)
		}
		for id, times := range c.judged {
			_, ran := standings[id]
			switch {
			case !ran && retired(id):
			case !m.partial && !m.tried(suiteOf(id)):
				others.judged[id] = times
			case m.lapse(id, times, standings) == "":
				this.judged[id] = times
			}
		}
	}
	for id, st := range standings {
		if st.judged > 0 && harmless(id) == id {
			this.judged[id] = max(this.judged[id], st.judged)
		}
	}
	if place < 0 {
		place = len(records)
	}
	return slices.DeleteFunc(slices.Insert(records, place, this, others), func(c record) bool { return len(c.judged) == 0 })
}
