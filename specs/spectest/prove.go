package spectest

import (
	"bytes"
	"slices"
	"sync"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

var sides = []codec.Side{codec.Server, codec.Client}

// Prove holds a suite to what its verdicts rest on. Each of these is a subtest:
//
//   - declared: ids are unique, and everything cited is in the catalogue.
//   - sound: every spec passes the reference, the same way twice, and every monitor rule meets its premise.
//   - lossy: they pass on a bad link too.
//   - variants: no spec blames a legal variant.
//   - idle: no spec passes a peer that says nothing, or that closes everything.
//   - defects: every spec, cited requirement and monitor rule fails under a defect aimed at it.
//   - assertions: every assertion fails under some defect, or against a peer that stops in mid-exchange.
//
// It returns the requirements that were both passed and seen to fail.
func Prove(t *testing.T, suite *specs.Suite) (judged []string) {
	t.Helper()
	seen := newAssertions()
	judged = prove(t, suite, seen)
	t.Run("assertions", seen.report)
	return judged
}

// ProveVersions is [Prove] for suites that share their specs. An assertion has to fail in only one of them.
func ProveVersions(t *testing.T, suites ...*specs.Suite) (judged map[*specs.Suite][]string) {
	t.Helper()
	seen := newAssertions()
	judged = map[*specs.Suite][]string{}
	for _, suite := range suites {
		t.Run(suite.Name, func(t *testing.T) { judged[suite] = prove(t, suite, seen) })
	}
	t.Run("assertions", seen.report)
	return judged
}

func prove(t *testing.T, suite *specs.Suite, seen *assertions) (judged []string) {
	t.Helper()
	p := &proof{suite: suite, assertions: seen, sound: map[*specs.Spec]map[string]reports.Verdict{}, failed: map[string]bool{}, caught: map[string]bool{}}
	if !t.Run("declared", p.declared) {
		return nil
	}
	each(protocols.Specs(suite), p.runSound)
	t.Run("sound", p.reportSound)
	t.Run("lossy", func(t *testing.T) { Seeds(t, suite, "", "lossy", 2) })
	t.Run("variants", p.variants)
	t.Run("idle", p.idle)
	t.Run("defects", p.defects)
	var untested []string
	for _, r := range suite.Catalogue.Entries {
		if p.failed[r.ID] && len(p.passing(r.ID)) > 0 {
			judged = append(judged, r.ID)
		} else if r.Unobservable == "" {
			untested = append(untested, r.ID)
		}
	}
	t.Logf("%s: %d specs judge %d of %d requirements; observable and not judged: %v",
		suite.Name, len(protocols.Specs(suite)), len(judged), len(suite.Catalogue.Entries), untested)
	return judged
}

type proof struct {
	suite      *specs.Suite
	assertions *assertions

	mu      sync.Mutex
	sound   map[*specs.Spec]map[string]reports.Verdict
	unsound []string
	failed  map[string]bool // the specs and requirements that were seen to fail
	caught  map[string]bool // the requirements that the monitor was seen to fail
}

func (p *proof) declared(t *testing.T) {
	seen := map[string]bool{}
	for _, spec := range protocols.AllSpecs(p.suite) {
		if err := validate(spec); err != nil {
			t.Error(err)
		}
		if seen[spec.ID] {
			t.Errorf("two specs are named %s", spec.ID)
		}
		seen[spec.ID] = true
	}
	ids := slices.Clone(p.suite.Watched)
	for _, q := range slices.Concat(protocols.Quirks(p.suite, codec.Server), protocols.Quirks(p.suite, codec.Client)) {
		ids = append(ids, q.Breaks(p.suite.Name)...)
	}
	for _, id := range ids {
		if r, ok := p.suite.Catalogue.Lookup(id); !ok || r.Unobservable != "" {
			t.Errorf("the monitor or a defect names %s, which the catalogue lacks or calls unobservable", id)
		}
	}
	for _, v := range p.suite.Vectors.All() {
		if _, ok := protocols.Rule(p.suite, v.Rule); !ok && v.Rule != "" {
			t.Errorf("the vector %s names %s, which the catalogue lacks", v.Name, v.Rule)
		}
	}
}

func (p *proof) runSound(spec *specs.Spec) {
	o := p.assertions.run(job(spec))
	again := o
	if !spec.Loads {
		again = Run(spec)
	}
	same := slices.EqualFunc(o.Trace.Events, again.Trace.Events, func(a, b netem.Event) bool {
		return a.At == b.At && a.From == b.From && bytes.Equal(a.Data, b.Data)
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sound[spec] = o.Judged
	switch {
	case o.Verdict != reports.Pass, len(o.Failures) > 0:
		p.unsound = append(p.unsound, Explain(o))
	case o.CleanUpErr != nil:
		p.unsound = append(p.unsound, spec.ID+": the clean-up failed: "+o.CleanUpErr.Error())
	case !same:
		p.unsound = append(p.unsound, spec.ID+": one seed gave two traces")
	}
}

// passing returns the specs under which the sound reference passes a requirement.
func (p *proof) passing(id string) []*specs.Spec {
	return slices.DeleteFunc(protocols.Specs(p.suite), func(s *specs.Spec) bool { return p.sound[s][id] != reports.Pass })
}

func (p *proof) reportSound(t *testing.T) {
	slices.Sort(p.unsound)
	for _, complaint := range p.unsound {
		t.Error(complaint)
	}
	premise, stray := map[string]bool{}, map[string]bool{}
	for spec, judged := range p.sound {
		for id := range judged {
			premise[id] = true
			if !slices.Contains(spec.Requirements(), id) && !slices.Contains(p.suite.Watched, id) && !stray[id] {
				stray[id] = true
				t.Errorf("the monitor judges %s, which the suite does not list as Watched", id)
			}
		}
	}
	for _, id := range p.suite.Watched {
		if !premise[id] {
			t.Errorf("no spec brings about the premise of the monitor's %s", id)
		}
	}
}

func (p *proof) variants(t *testing.T) {
	for _, side := range sides {
		all := ofSide(p.suite, side)
		each(slices.DeleteFunc(protocols.Quirks(p.suite, side), sim.Quirk.Defect), func(q sim.Quirk) {
			for _, spec := range Sample(all, q.Name) {
				if slices.Contains(spec.Variants, q.Name) {
					continue
				}
				if o := Run(spec, q.Name); !innocent(o) {
					t.Errorf("under the variant %s: %s", q.Name, Explain(o))
				}
			}
		})
	}
}

// idlePeer does nothing with a connection, or closes it.
type idlePeer struct{ closes bool }

func (p idlePeer) Accept(port netem.Port) netem.Handler {
	if p.closes {
		port.Close()
	}
	return p
}
func (idlePeer) Receive([]byte) {}
func (idlePeer) Closed(error)   {}

func (p *proof) idle(t *testing.T) {
	each(protocols.Specs(p.suite), func(spec *specs.Spec) {
		for _, peer := range []idlePeer{{false}, {true}} {
			j := job(spec)
			j.Peers = &sim.Reference{
				NewServer:   func(*sim.Env) sim.Server { return peer },
				StartClient: func(_ *sim.Env, dial sim.Dialer, _ string) { peer.Accept(dial(peer)) },
				StartAdapter: func(env *sim.Env, dial sim.Dialer, tell func(adapter.Event)) func(adapter.Command) {
					_ = p.suite.Reference.StartAdapter(env, dial, tell) // for its hello
					peer.Accept(dial(peer))
					return func(adapter.Command) {}
				},
			}
			if o := p.assertions.run(j); o.Verdict == reports.Pass || o.Verdict == reports.Error {
				t.Errorf("against a peer that says nothing (and closes: %t): %s", peer.closes, Explain(o))
			}
		}
	})
}

func (p *proof) defects(t *testing.T) {
	for _, side := range sides {
		candidates := ofSide(p.suite, side)
		each(slices.DeleteFunc(protocols.Quirks(p.suite, side), func(q sim.Quirk) bool { return !q.Defect() }), func(q sim.Quirk) {
			p.defect(t, q, candidates)
		})
	}
	unseen := map[string]bool{}
	for _, spec := range protocols.Specs(p.suite) {
		if !p.failed[spec.ID] {
			t.Errorf("%s fails under no defect that breaks %v", spec.ID, spec.Cited)
		}
		for _, id := range spec.Requirements() {
			if !p.failed[id] && !unseen[id] {
				unseen[id] = true
				t.Errorf("%s, which %s cites, is never seen to fail", id, spec.ID)
			}
		}
	}
	for _, id := range p.suite.Watched {
		if !p.caught[id] {
			t.Errorf("the monitor's %s is never seen to fail", id)
		}
	}
}

// defect runs the specs that cite what a defect breaks and then, for what is
// still unseen, those under which the monitor meets its premise.
func (p *proof) defect(t *testing.T, q sim.Quirk, candidates []*specs.Spec) {
	breaks := q.Breaks(p.suite.Name)
	found, caught := map[string]bool{}, map[string]bool{}
	try := func(spec *specs.Spec) {
		p.mu.Lock()
		spared := spec.Loads && !q.UnderLoad || spec.Generated && p.failed[spec.ID] && len(found) == len(breaks)
		p.mu.Unlock()
		if spared {
			return
		}
		o := p.assertions.run(job(spec, q.Name))
		if o.Verdict == reports.Error {
			t.Errorf("under the defect %s: %s", q.Name, Explain(o))
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, f := range o.Failures {
			if id := f.Requirement; slices.Contains(breaks, id) {
				found[id], p.failed[id] = true, true
				caught[id], p.caught[id] = caught[id] || f.Monitor, p.caught[id] || f.Monitor
				p.failed[spec.ID] = p.failed[spec.ID] || slices.Contains(spec.Requirements(), id)
			}
		}
	}
	var others []*specs.Spec
	for _, spec := range candidates {
		if slices.ContainsFunc(spec.Requirements(), func(id string) bool { return slices.Contains(breaks, id) }) {
			try(spec)
		} else {
			others = append(others, spec)
		}
	}
	for _, id := range breaks {
		watched := slices.Contains(p.suite.Watched, id)
		for _, spec := range others {
			if found[id] && (caught[id] || !watched) {
				break
			}
			if p.sound[spec][id] == reports.Pass || !watched {
				try(spec)
			}
		}
		if !found[id] {
			t.Errorf("the defect %s claims to break %s, and nothing finds that", q.Name, id)
		}
	}
}
