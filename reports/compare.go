package reports

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// ChangeKind says how a spec's outcome differs between two releases.
type ChangeKind string

// The kinds of change, gravest first.
const (
	Regression ChangeKind = "regression"       // it breaks a MUST that it kept, or lost a feature
	NewFailure ChangeKind = "new failure"      // it breaks a MUST, and the old report did not judge it
	NewWarning ChangeKind = "new warning"      // it breaks a SHOULD that it was not seen to break
	Unjudged   ChangeKind = "no longer judged" // the new report cannot say whether it regressed
	Fix        ChangeKind = "fix"
	Retired    ChangeKind = "retired spec" // the mqdrill that wrote the new report does not have it
)

var changeKinds = []ChangeKind{Regression, NewFailure, NewWarning, Unjudged, Fix, Retired}

// Change is one spec, or one finding, whose outcome differs between two releases.
type Change struct {
	Kind     ChangeKind `json:"kind"`
	Suite    string     `json:"suite"`
	ID       string     `json:"id"`
	Title    string     `json:"title"`
	Old      Verdict    `json:"old"`
	New      Verdict    `json:"new"`
	Message  string     `json:"message"`
	Known    string     `json:"known,omitempty"`
	Blocking bool       `json:"blocking"` // it fails the gate
}

// Comparison sets reports side by side.
type Comparison struct {
	Reports []*Report
	// Names head the reports' columns.
	Names []string
	// Releases is set when there are two reports, and the second is gated against the first.
	Releases bool
	Changes  []Change
}

// Matrix compares products requirement by requirement. It gates nothing.
// A report whose subject does not tell it from the others goes by its label.
func Matrix(reports []*Report, labels []string) *Comparison {
	c := &Comparison{Reports: reports}
	uses := map[string]int{}
	for _, r := range reports {
		uses[r.Subject()]++
	}
	for i, r := range reports {
		if name := r.Subject(); uses[name] == 1 {
			c.Names = append(c.Names, name)
		} else {
			c.Names = append(c.Names, labels[i])
		}
	}
	return c
}

// Compare finds the regressions and fixes from one release's report to the next.
func Compare(old, next *Report) *Comparison {
	c := Matrix([]*Report{old, next}, []string{"old", "new"})
	c.Releases = true
	before, order := outcomes(old)
	after, added := outcomes(next)
	for _, key := range added {
		if _, ok := before[key]; !ok {
			order = append(order, key)
		}
	}
	for _, key := range order {
		was, had := before[key]
		is, has := after[key]
		switch {
		case !had:
			was = old.absent(is)
		case !has:
			is = next.absent(was)
		}
		kind := changeFrom(was.Spec, is.Spec)
		if kind == Unjudged && !has && next.Tool != old.Tool && next.ranAll(was.Suite) {
			kind = Retired
		}
		if kind == "" {
			continue
		}
		gates := kind == Regression || kind == NewFailure || kind == NewWarning && next.Blocks(is.Spec)
		c.Changes = append(c.Changes, Change{
			Kind: kind, Suite: is.Suite, ID: is.Name, Title: is.Title, Old: was.Verdict, New: is.Verdict,
			Message: is.Message, Known: is.Known, Blocking: gates && is.Known == "",
		})
	}
	slices.SortStableFunc(c.Changes, func(a, b Change) int {
		return cmp.Compare(slices.Index(changeKinds, a.Kind), slices.Index(changeKinds, b.Kind))
	})
	return c
}

// outcomeKey pairs a spec with itself in another report. Addresses change from
// one run to the next, so runs against several targets are paired in order.
type outcomeKey struct {
	id, side string
	nth      int
}

func outcomes(r *Report) (map[outcomeKey]entry, []outcomeKey) {
	byKey := map[outcomeKey]entry{}
	var order []outcomeKey
	for _, e := range r.entries() {
		key := outcomeKey{id: e.ID, side: e.Side}
		for !e.Finding && byKey[key].ID != "" {
			key.nth++
		}
		if first, ok := byKey[key]; !ok {
			byKey[key], order = e, append(order, key)
		} else if first.Known != "" {
			byKey[key] = e
		}
	}
	return byKey, order
}

// absent stands in for an entry that only the other report has.
func (r *Report) absent(other entry) entry {
	e := entry{Name: other.Name, Spec: Spec{ID: other.ID, Suite: other.Suite, Title: other.Title, Verdict: Untested}}
	for _, t := range r.Targets {
		switch {
		case t.Suite != other.Suite:
		case t.Unspoken != "":
			e.Verdict, e.Message = NA, t.Unspoken
		case other.Finding:
			e.Verdict = Pass
		}
	}
	return e
}

func (r *Report) ranAll(suite string) bool {
	return !r.Filtered && !r.cutShort() && slices.ContainsFunc(r.Specs, func(s Spec) bool { return s.Suite == suite })
}

func (r *Report) cutShort() bool { return r.Interrupted || len(r.Problems) > 0 }

func changeFrom(was, is Spec) ChangeKind {
	// A spec that failed before can still regress, by breaking one more requirement.
	var fresh Verdict
	for _, f := range is.Failures {
		if !slices.ContainsFunc(was.Failures, func(g Failure) bool { return g.Requirement == f.Requirement && g.Level == f.Level }) {
			fresh = fresh.Combine(f.Level.Broken())
		}
	}
	if is.Verdict != was.Verdict && was.Verdict != Fail {
		fresh = fresh.Combine(is.Verdict)
	}
	switch {
	case fresh == Fail && was.Verdict.Judged(), is.Verdict == NA && (was.Verdict == Pass || was.Verdict == Warn):
		return Regression
	case fresh == Fail:
		return NewFailure
	case was.Verdict == Fail && is.Verdict == Warn, was.Verdict.Judged() && was.Verdict != Pass && is.Verdict == Pass:
		return Fix
	case fresh == Warn:
		return NewWarning
	case was.Verdict.Judged() && !is.Verdict.Judged() && is.Verdict != NA:
		return Unjudged
	}
	return ""
}

// ExitCode gates a release on the one before it.
func (c *Comparison) ExitCode() int {
	if !c.Releases {
		return ExitPassed
	}
	next := c.Reports[1]
	switch {
	case slices.ContainsFunc(c.Changes, func(ch Change) bool { return ch.Blocking }):
		return ExitFailed
	case next.cutShort(), !next.judgedSomething(),
		slices.ContainsFunc(c.Changes, func(ch Change) bool { return ch.Kind == Unjudged && ch.Known == "" }):
		return ExitNoVerdict
	}
	return ExitPassed
}

// Summary counts the changes.
func (c *Comparison) Summary() string {
	var parts []string
	for _, kind := range changeKinds {
		n := 0
		for _, ch := range c.Changes {
			if ch.Kind == kind {
				n++
			}
		}
		switch {
		case n == 0:
		case kind == Fix && n > 1:
			parts = append(parts, strconv.Itoa(n)+" fixes")
		case kind == Unjudged:
			parts = append(parts, Count(n, "spec")+" "+string(kind))
		default:
			parts = append(parts, Count(n, string(kind)))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "no change")
}
