package sim

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// Quirk is a named departure from a reference peer. A defect breaks rules, and
// some check must fail under it. A variant takes another legal choice, and none may.
type Quirk struct {
	Name, Summary string
	// UnderLoad is set for a defect that only heavy specs can show. A proof spares those specs the other defects.
	UnderLoad bool
	breaks    []string
	suites    []string
}

// Defect reports whether the quirk breaks a rule.
func (q Quirk) Defect() bool { return len(q.breaks) > 0 }

// Breaks returns the requirements of a suite that the quirk breaks.
func (q Quirk) Breaks(suite string) []string {
	var ids []string
	for _, b := range q.breaks {
		if in, id, qualified := strings.Cut(b, ":"); !qualified {
			ids = append(ids, b)
		} else if in == suite {
			ids = append(ids, id)
		}
	}
	return ids
}

// AppliesTo reports whether the quirk is a defect of the suite, or a legal variant in it.
func (q Quirk) AppliesTo(suite string) bool {
	if q.Defect() {
		return len(q.Breaks(suite)) > 0
	}
	return len(q.suites) == 0 || slices.Contains(q.suites, suite)
}

// QuirkLister is a [Quirks] of any parts.
type QuirkLister interface{ List() []Quirk }

// Quirks is the defects and variants of a peer that is assembled from parts P.
// Each one wraps some of the parts, so that the peer itself has no branch for it.
type Quirks[P any] struct {
	list  []Quirk
	apply map[string]func(*P)

	groups []func(*Quirks[P])
	once   sync.Once
}

// NewQuirks returns the quirks that the groups add. They do so when a quirk is first needed, so a sound peer does not pay for them.
func NewQuirks[P any](groups ...func(*Quirks[P])) *Quirks[P] { return &Quirks[P]{groups: groups} }

func (q *Quirks[P]) load() {
	q.once.Do(func() {
		for _, add := range q.groups {
			add(q)
		}
	})
}

// Defect adds a defect. breaks holds requirement ids, separated by spaces; where
// a peer serves several suites, an id may be written "suite:id".
func (q *Quirks[P]) Defect(name, summary, breaks string, apply func(*P)) {
	q.add(Quirk{Name: name, Summary: summary, breaks: strings.Fields(breaks)}, apply)
}

// DefectUnderLoad is [Quirks.Defect] for one that takes volume to show.
func (q *Quirks[P]) DefectUnderLoad(name, summary, breaks string, apply func(*P)) {
	q.add(Quirk{Name: name, Summary: summary, UnderLoad: true, breaks: strings.Fields(breaks)}, apply)
}

// Variant adds a legal variant: of all the peer's suites, or of those named.
func (q *Quirks[P]) Variant(name, summary string, apply func(*P), suites ...string) {
	q.add(Quirk{Name: name, Summary: summary, suites: suites}, apply)
}

func (q *Quirks[P]) add(quirk Quirk, apply func(*P)) {
	if q.apply[quirk.Name] != nil {
		panic(fmt.Sprintf("sim: two quirks are named %q", quirk.Name))
	}
	if q.apply == nil {
		q.apply = map[string]func(*P){}
	}
	q.list, q.apply[quirk.Name] = append(q.list, quirk), apply
}

// List implements [QuirkLister].
func (q *Quirks[P]) List() []Quirk {
	q.load()
	return q.list
}

// Apply wraps parts in those of env's quirks that this peer has.
func (q *Quirks[P]) Apply(env *Env, parts *P) {
	for _, name := range env.Quirks {
		q.load()
		if apply := q.apply[name]; apply != nil {
			apply(parts)
		}
	}
}
