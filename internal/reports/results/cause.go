package results

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/reports"
)

// Cause is one thing that is wrong with the target, however many specs or findings show it.
type Cause struct {
	Impact  reports.Impact `json:"impact,omitempty"` // a report of the first release has none
	Summary string         `json:"summary"`
	Suite   string         `json:"suite"`
	Side    string         `json:"side"`
	Level   reports.Level  `json:"level"`
	// Requirements are those that it breaks, and Specs those that fail by it.
	Requirements []string `json:"requirements"`
	Specs        []string `json:"specs"`
	// InPassing counts the other specs in which it was seen.
	InPassing int `json:"in_passing,omitempty"`
	// Known says why it is accepted, if it is in every place.
	Known string `json:"known,omitempty"`

	Evidence []Evidence `json:"-"`
}

// Evidence is what one spec or finding shows of a cause.
type Evidence struct {
	// Entry is a place in [Report.Entries].
	Entry    int
	Failures []reports.Failure
}

// causes gathers failures into causes.
type causes struct {
	report  *Report
	entries []Spec
	all     []*Cause
	byKey   map[string]*Cause
	byRule  map[breach]*Cause
}

// FindCauses groups the failures by the requirement that they break and their impact, the worst first.
func (r *Report) FindCauses() []Cause {
	c := causes{report: r, entries: r.Entries(), byKey: map[string]*Cause{}, byRule: map[breach]*Cause{}}
	// The specs' own checks come first, so that what a monitor saw of the same bug can join them.
	for _, monitor := range []bool{false, true} {
		for i := range c.entries {
			for _, event := range events(c.entries[i].Failures, monitor) {
				c.add(i, event)
			}
		}
	}
	for i := range r.Specs {
		var counted []*Cause
		for _, f := range r.Specs[i].InPassing {
			if cause := c.byRule[r.Specs[i].breach(f)]; cause != nil && !slices.Contains(counted, cause) {
				cause.InPassing++
				counted = append(counted, cause)
			}
		}
	}
	rules := map[requirementKey]string{}
	for _, q := range r.Requirements {
		rules[keyOf(q)] = q.Summary
	}
	found := make([]Cause, len(c.all))
	for i, cause := range c.all {
		c.describe(cause, rules)
		found[i] = *cause
	}
	slices.SortStableFunc(found, func(a, b Cause) int {
		return cmp.Or(cmp.Compare(rank(a.Impact), rank(b.Impact)), cmp.Compare(slices.Index(reports.Levels, b.Level), slices.Index(reports.Levels, a.Level)))
	})
	return found
}

// events splits the failures that the monitor found, or the others, by what happened. One event may break several requirements.
func events(failures []reports.Failure, monitor bool) (all [][]reports.Failure) {
	for _, f := range failures {
		if f.Monitor != monitor {
			continue
		}
		i := slices.IndexFunc(all, func(e []reports.Failure) bool {
			return e[0].Impact == f.Impact && e[0].Acceptable == f.Acceptable && e[0].Seen == f.Seen
		})
		if i < 0 {
			i, all = len(all), append(all, nil)
		}
		all[i] = append(all[i], f)
	}
	return all
}

func (c *causes) add(entry int, event []reports.Failure) {
	s := &c.entries[entry]
	cause := c.sameBug(entry, event)
	keys := c.keys(entry, event)
	for _, key := range keys {
		cause = cmp.Or(cause, c.byKey[key])
	}
	if cause == nil {
		cause = &Cause{Impact: event[0].Impact, Suite: s.Suite, Side: s.Side, Requirements: []string{}, Specs: []string{}}
		c.all = append(c.all, cause)
	}
	for _, key := range keys {
		c.byKey[key] = cmp.Or(c.byKey[key], cause)
	}
	for _, f := range event {
		if f.Requirement != "" {
			cause.Requirements = union(cause.Requirements, []string{f.Requirement})
		}
		cause.Level = cause.Level.Stronger(f.Level)
		c.byRule[s.breach(f)] = cmp.Or(c.byRule[s.breach(f)], cause)
	}
	if entry < len(c.report.Specs) {
		if i := cause.shownBy(entry); i >= 0 {
			cause.Evidence[i].Failures = append(cause.Evidence[i].Failures, event...)
			return
		}
		cause.Specs = union(cause.Specs, []string{s.ID})
	}
	cause.Evidence = append(cause.Evidence, Evidence{entry, event})
}

// keys are what an event may have in common with another of the same bug: its first requirement, or the title of its spec.
// The duty to refuse is one for all illegal input, so there the rule that we broke counts too.
func (c *causes) keys(entry int, event []reports.Failure) []string {
	s, first := &c.entries[entry], event[0]
	kind := s.Suite + "\n" + s.Side + "\n" + string(first.Impact) + "\n"
	if first.Requirement == "" || first.Impact == reports.Crash {
		return []string{kind + s.ID}
	}
	rules := first.Requirement
	for _, f := range event {
		if f.Unenforced {
			rules += " " + f.Requirement
		}
	}
	if first.Monitor || entry >= len(c.report.Specs) || slices.Index(s.Requirements, first.Requirement) != 0 {
		return []string{kind + rules}
	}
	return []string{kind + rules, kind + s.Title}
}

func (c *Cause) shownBy(entry int) int {
	return slices.IndexFunc(c.Evidence, func(e Evidence) bool { return e.Entry == entry })
}

// sameBug returns the cause that already holds all that a monitor saw in an event: that of the same spec, if it has one.
func (c *causes) sameBug(entry int, event []reports.Failure) (found *Cause) {
	if !event[0].Monitor {
		return nil
	}
	s := &c.entries[entry]
	for _, cause := range c.all {
		other := func(f reports.Failure) bool { return !slices.Contains(cause.Requirements, f.Requirement) }
		switch {
		case cause.Suite != s.Suite, cause.Side != s.Side, cause.Impact != event[0].Impact, slices.ContainsFunc(event, other):
		case cause.shownBy(entry) >= 0:
			return cause
		case found == nil:
			found = cause
		}
	}
	return found
}

// describe puts the best evidence first, and words the cause from it. That is the shortest transcript of what is not known.
func (c *causes) describe(cause *Cause, rules map[requirementKey]string) {
	known := func(e Evidence) string {
		if slices.ContainsFunc(e.Failures, func(f reports.Failure) bool { return f.Known == "" }) {
			return c.entries[e.Entry].Known
		}
		return e.Failures[0].Known
	}
	slices.SortStableFunc(cause.Evidence, func(a, b Evidence) int {
		return cmp.Or(cmp.Compare(min(len(known(a)), 1), min(len(known(b)), 1)),
			cmp.Compare(len(c.entries[a.Entry].Transcript), len(c.entries[b.Entry].Transcript)))
	})
	best := cause.Evidence[0]
	s, f := &c.entries[best.Entry], best.Failures[0]
	cause.Known = known(best)
	if i := slices.IndexFunc(best.Failures, func(f reports.Failure) bool { return f.Unenforced }); i >= 0 {
		f = best.Failures[i]
	}
	side := cmp.Or(s.Side, "peer")
	rule := rules[requirementKey{s.Suite, f.Requirement}]
	onTrial := func(f reports.Failure) bool {
		return !f.InPassing && (f.Impact == reports.Crash || f.Unenforced || slices.Index(s.Requirements, f.Requirement) == 0)
	}
	switch {
	case c.report.Simulation != nil:
		cause.Summary = "The threshold " + f.Acceptable + " is missed: " + f.Seen
	case best.Entry < len(c.report.Specs) && slices.ContainsFunc(best.Failures, onTrial):
		// A spec's title says what a sound target does about the first requirement that it cites.
		cause.Summary = effect(cause.Impact, side) + ", whereas a sound " + side + " " + s.Title
	case rule != "":
		cause.Summary = effect(cause.Impact, side) + ", against this rule: " + rule
	default:
		seen, _, _ := strings.Cut(f.Seen, "\n")
		cause.Summary = effect(cause.Impact, side) + ": " + seen
	}
	cause.Summary = strings.TrimSuffix(cause.Summary, ".") + "."
}

// requirementKey identifies a requirement: one id can mean different things in two suites.
type requirementKey struct{ suite, id string }

func keyOf(q reports.Requirement) requirementKey { return requirementKey{q.Suite, q.ID} }

// rank is lower for a worse impact. An empty one comes last.
func rank(i reports.Impact) int {
	if i == "" {
		return len(reports.Impacts)
	}
	return slices.Index(reports.Impacts, i)
}

// effect starts a sentence about what a user would meet.
func effect(i reports.Impact, side string) string {
	switch i {
	case reports.Crash:
		return "The " + side + " dies, restarts or hangs"
	case reports.Loss:
		return "A message or stored state is lost"
	case reports.Leak:
		return "Data reaches someone who must not get it"
	case reports.Corruption:
		return "Data is changed, repeated or out of order"
	case reports.Interop:
		if side == "server" {
			return "A client is refused or gets a wrong packet"
		}
		return "The other side gets a wrong packet, or none"
	case reports.Leniency:
		return "Illegal input is let through"
	}
	return "The " + side + " departs from the standard"
}
