package compare

import (
	"cmp"
	"slices"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/view"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
)

// Kind says how a spec's outcome differs between two releases.
type Kind string

// The kinds of change, gravest first.
const (
	regression Kind = "regression"       // it breaks a MUST that it kept, or in another way, or lost a feature
	newFailure Kind = "new failure"      // it breaks a MUST, and the old report did not judge it
	newWarning Kind = "new warning"      // it breaks a SHOULD that it was not seen to break
	unjudged   Kind = "no longer judged" // the new report cannot say whether it regressed
	fix        Kind = "fix"
	retired    Kind = "retired spec" // the mqdrill that wrote the new report does not have it
)

var kinds = []Kind{regression, newFailure, newWarning, unjudged, fix, retired}

// Change is one spec, or one finding, whose outcome differs between two releases.
type Change struct {
	Kind  Kind            `json:"kind"`
	Suite string          `json:"suite"`
	ID    string          `json:"id"`
	Title string          `json:"title"`
	Old   reports.Verdict `json:"old"`
	New   reports.Verdict `json:"new"`
	// Impact and Cause are those of the failure that is new, or gone.
	Impact   reports.Impact `json:"impact,omitempty"`
	Cause    string         `json:"cause,omitempty"`
	Message  string         `json:"message"`
	Known    string         `json:"known,omitempty"`
	Blocking bool           `json:"blocking"` // it fails the gate

	// OldAnchor and NewAnchor find it on the two reports' pages.
	OldAnchor string `json:"-"`
	NewAnchor string `json:"-"`

	cause *view.Cause
}

// Tone returns the verdict whose colour the change takes.
func (ch Change) Tone() reports.Verdict {
	return map[Kind]reports.Verdict{
		regression: reports.Fail, newFailure: reports.Fail, newWarning: reports.Warn, unjudged: reports.Inconclusive, fix: reports.Pass, retired: reports.NA,
	}[ch.Kind]
}

// Group is the changes of one kind that have one cause.
type Group struct {
	Changes []Change
	// Cause is nil where no failure came or went.
	Cause *view.Cause
}

// Heading words the cause.
func (g Group) Heading() string {
	switch first := g.Changes[0]; {
	case g.Cause != nil && first.Kind == fix:
		return "Fixed: " + g.Cause.Summary
	case g.Cause != nil:
		return g.Cause.Name() + ": " + g.Cause.Summary
	case first.Kind == retired:
		return "The newer mqdrill no longer has these specs."
	default:
		return "Now " + string(first.New) + ": " + cmp.Or(words.FirstLine(first.Message), "not in the new report")
	}
}

// Groups returns the changes by cause, the gravest first.
func (c *Comparison) Groups() (groups []Group) {
	type key struct {
		kind    Kind
		cause   *view.Cause
		message string
	}
	index := map[key]int{}
	for _, ch := range c.Changes {
		k := key{kind: ch.Kind, cause: ch.cause}
		if ch.cause == nil {
			k.message = string(ch.New) + ch.Message
		}
		i, ok := index[k]
		if !ok {
			i, index[k] = len(groups), len(groups)
			groups = append(groups, Group{Cause: ch.cause})
		}
		groups[i].Changes = append(groups[i].Changes, ch)
	}
	return groups
}

// pairing pairs a spec with itself in another report. Addresses change from
// one run to the next, so runs against several targets are paired in order.
type pairing struct {
	id, side string
	nth      int
}

// release is a report's entries by their pairing, and all that it saw broken.
type release struct {
	*Column
	entries map[pairing]*view.Entry
	order   []pairing
	broken  map[[3]string][]reports.Failure // by suite, side and requirement
}

func index(c *Column) release {
	r := release{Column: c, entries: map[pairing]*view.Entry{}, broken: map[[3]string][]reports.Failure{}}
	for _, e := range c.Entries {
		for _, f := range e.Failures {
			key := [3]string{e.Suite, e.Side, f.Requirement}
			r.broken[key] = append(r.broken[key], f)
		}
		key := pairing{id: e.ID, side: e.Side}
		for !e.Finding && r.entries[key] != nil {
			key.nth++
		}
		if first := r.entries[key]; first != nil { // one more finding of the same requirement
			both := *first
			both.Failures, both.Causes, both.Known = append(both.Failures, e.Failures...), append(both.Causes, e.Causes...), ""
			r.entries[key] = &both
			continue
		}
		own := *e
		own.Failures, own.Causes = slices.Clone(e.Failures), slices.Clone(e.Causes)
		r.entries[key], r.order = &own, append(r.order, key)
	}
	return r
}

// absent stands in for an entry that only the other report has.
func (r release) absent(other *view.Entry) *view.Entry {
	e := &view.Entry{Name: other.Name, Spec: results.Spec{ID: other.ID, Suite: other.Suite, Side: other.Side, Title: other.Title, Verdict: reports.Untested}}
	for _, t := range r.Targets {
		switch {
		case t.Suite != other.Suite:
		case t.Unspoken != "":
			e.Verdict, e.Message = reports.NA, t.Unspoken
		case other.Finding:
			e.Verdict = reports.Pass
		}
	}
	return e
}

func (r release) ranAll(suite string) bool {
	return !r.Filtered && !r.CutShort() && slices.ContainsFunc(r.Specs, func(s results.Spec) bool { return s.Suite == suite })
}

// shows reports whether an entry of this release has a failure of the other's. Which spec a breach in passing fails is chance.
func (r release) shows(e *view.Entry, f reports.Failure) bool {
	same := func(g reports.Failure) bool {
		// A report of the first release has no impacts.
		return g.Requirement == f.Requirement && g.Level == f.Level && (g.Impact == f.Impact || g.Impact == "" || f.Impact == "")
	}
	passing := f.InPassing || f.Monitor && f.Impact == "" && !slices.Contains(e.Own().Requirements, f.Requirement)
	return slices.ContainsFunc(e.Failures, same) || slices.ContainsFunc(e.InPassing, same) ||
		passing && slices.ContainsFunc(r.broken[[3]string{e.Suite, e.Side, f.Requirement}], same)
}

func changes(oldColumn, nextColumn *Column) (all []Change) {
	old, next := index(oldColumn), index(nextColumn)
	order := old.order
	for _, key := range next.order {
		if old.entries[key] == nil {
			order = append(order, key)
		}
	}
	for _, key := range order {
		was, is := old.entries[key], next.entries[key]
		switch {
		case was == nil:
			was = old.absent(is)
		case is == nil:
			is = next.absent(was)
		}
		ch := change(old, next, was, is)
		if ch.Kind == unjudged && next.entries[key] == nil && next.Tool != old.Tool && next.ranAll(was.Suite) {
			ch.Kind = retired
		}
		if ch.Kind != "" {
			all = append(all, ch)
		}
	}
	rank := func(ch Change) int { return slices.Index(append(slices.Clone(reports.Impacts), ""), ch.Impact) }
	slices.SortStableFunc(all, func(a, b Change) int {
		return cmp.Or(cmp.Compare(slices.Index(kinds, a.Kind), slices.Index(kinds, b.Kind)), cmp.Compare(rank(a), rank(b)))
	})
	return all
}

func change(old, next release, was, is *view.Entry) Change {
	ch := Change{
		Suite: is.Suite, ID: is.Name, Title: is.Title, Old: was.Verdict, New: is.Verdict, Message: is.Message, Known: is.Known,
		OldAnchor: was.Anchor, NewAnchor: is.Anchor,
	}
	// A spec that failed before can still regress, by breaking one more requirement or the same with another impact.
	fresh := slices.DeleteFunc(slices.Clone(is.Failures), func(f reports.Failure) bool {
		milder := func(g reports.Failure) bool {
			return g.Requirement == f.Requirement && g.Level == reports.Must && f.Level != reports.Must
		}
		return old.shows(was, f) || slices.ContainsFunc(was.Failures, milder)
	})
	gone := slices.DeleteFunc(slices.Clone(was.Failures), func(f reports.Failure) bool { return next.shows(is, f) })
	blocks := func(f reports.Failure) bool { return is.Known == "" && f.Known == "" && next.Gates(f) }
	before, now := was.Own().Verdict, is.Own().Verdict
	switch {
	case len(fresh) > 0:
		worst := fresh[max(slices.IndexFunc(fresh, blocks), 0)]
		ch.Kind, ch.Message, ch.Blocking, ch.Known = newWarning, worst.String(), blocks(worst), cmp.Or(is.Known, worst.Known)
		if worst.Level == reports.Must {
			ch.Kind = newFailure
		}
		if worst.Level == reports.Must && before.Judged() {
			ch.Kind = regression
		}
		ch.blame(is, worst)
	case now == reports.NA && (before == reports.Pass || before == reports.Warn):
		ch.Kind, ch.Blocking = regression, true
	case before.Judged() && !now.Judged():
		ch.Kind, ch.New, ch.Message = unjudged, now, is.Own().Message
	case len(gone) > 0 && now.Judged() && is.Verdict != was.Verdict:
		ch.Kind = fix
		ch.blame(was, gone[0])
	}
	return ch
}

// blame finds the cause of one of an entry's failures.
func (ch *Change) blame(e *view.Entry, f reports.Failure) {
	for _, c := range e.Causes {
		if c.Impact == f.Impact && (f.Requirement == "" || slices.Contains(c.Requirements, f.Requirement)) {
			ch.cause, ch.Impact, ch.Cause = c, c.Impact, c.Summary
			return
		}
	}
}
