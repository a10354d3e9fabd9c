package specs

import (
	"reflect"
	"runtime"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/internal/specs/callsite"
	"github.com/mqdrill/mqdrill/reports"
)

// Spec provokes one situation and judges what the target does in it.
type Spec struct {
	Suite   *Suite
	ID      string // "mqtt311/qos2/lost-pubrec"
	Section string
	Title   string
	Side    codec.Side // the side that the target plays
	Traits
	Body func(*Session)

	order   []int     // the numbers of its section
	shared  bool      // it was written for several versions
	callers []uintptr // the stack on which it was declared
}

// Traits are what a spec cites and how it is run. Start with [Cites], and chain the rest.
type Traits struct {
	Cited     []string
	Enforced  []string
	Secondary []string
	Cases     []string
	Duration  time.Duration
	Exclusive bool
	Resource  string
	Shared    func(*Target) bool
	Params    map[string]string
	Schemes   []string
	Action    string
	Abilities []string
	Variants  []string
	Clean     bool
	Secure    bool
	Tolerates bool
	Generated bool // it is one of many that a table gives, so that a sample of them stands for all
	Loads     bool
	Versions  []string
	Multicast bool
}

// Cites names the requirements that a spec judges. They pass if its body reaches
// its end, and fail together unless [Session.Judging] narrows them.
//
// Wherever a spec names requirements, one string may hold several, with spaces between them.
// A spec of several versions writes "suite:id" for an id that means its rule in only one.
func Cites(ids ...string) Traits { return Traits{Cited: ids} }

// Enforces names the sender's rules that the spec breaks on purpose. They share
// the verdict of the cited duty to refuse, and the report says "did not enforce".
func (t Traits) Enforces(ids ...string) Traits { t.Enforced = slices.Concat(t.Enforced, ids); return t }

// Also names requirements that are judged only if the body reaches a [Session.Check] of them.
func (t Traits) Also(ids ...string) Traits { t.Secondary = slices.Concat(t.Secondary, ids); return t }

// In limits a spec of a shared [DSL] to some versions, as URLs name them.
func (t Traits) In(versions ...string) Traits { t.Versions = versions; return t }

// Covers names public test cases, such as ETSI's or OMA's.
func (t Traits) Covers(cases ...string) Traits { t.Cases = slices.Concat(t.Cases, cases); return t }

// Takes says how long a slow spec lasts against a sound target, so that it starts first.
func (t Traits) Takes(d time.Duration) Traits { t.Duration = d; return t }

// Alone marks a spec that no prefix can isolate, such as a restart. Nothing runs beside it.
func (t Traits) Alone() Traits { t.Exclusive = true; return t }

// Holds names something on the target that only one spec at a time may use, such as a writable fixture.
func (t Traits) Holds(resource string) Traits { t.Resource = resource; return t }

// HoldsIf is [Traits.Holds] for something that specs share on only some targets.
func (t Traits) HoldsIf(resource string, shared func(*Target) bool) Traits {
	t.Resource, t.Shared = resource, shared
	return t
}

// When limits a spec to targets with this URL parameter, such as a dialect or a role.
func (t Traits) When(param, value string) Traits {
	params := map[string]string{param: value}
	for k, v := range t.Params {
		params[k] = v
	}
	t.Params = params
	return t
}

// Over limits a spec to some schemes; over the others it is na. The reference is reached by the first.
func (t Traits) Over(schemes ...string) Traits { t.Schemes = schemes; return t }

// OverSecure marks a spec of TLS or DTLS itself. The reference has neither, so it is run only against a real target with one of these schemes.
func (t Traits) OverSecure(schemes ...string) Traits { t.Secure = true; return t.Over(schemes...) }

// Does names the suite's action that a client spec needs of the device.
func (t Traits) Does(action string) Traits { t.Action = action; return t }

// Adapted marks a client spec that judges the application's side, and names what its adapter must list. The client connects
// as for the action, and the spec makes the other calls. Without an adapter the spec is skipped, which leaves the result as it is.
func (t Traits) Adapted(abilities ...string) Traits {
	t.Abilities = append([]string{adapter.Connect}, abilities...)
	return t
}

// Against names the variants that the reference needs for the spec to apply, such as a disclaimed feature.
func (t Traits) Against(variants ...string) Traits { t.Variants = variants; return t }

// Heavy marks a spec that loads the target. It runs on a clean link, and off loopback it needs the profile's heavy_load.
func (t Traits) Heavy() Traits { t.Loads = true; return t.CleanLink() }

// CleanLink keeps --net away from a spec that measures time, or that a stall of ours would mislead.
func (t Traits) CleanLink() Traits { t.Clean = true; return t }

// Tolerant marks a datagram spec whose verdict holds when --net loses, repeats
// or reorders its packets. After that, any other is run again on a clean link.
func (t Traits) Tolerant() Traits { t.Tolerates = true; return t }

// Requirements returns every id that the spec can judge.
func (t Traits) Requirements() []string { return slices.Concat(t.Cited, t.Enforced, t.Secondary) }

// Level is the strongest level among the requirements that the spec cites.
func (s *Spec) Level() reports.Level {
	level := reports.May
	for _, id := range s.Cited {
		r, _ := s.Suite.Catalogue.Lookup(id)
		level = level.Stronger(r.Level)
	}
	return level
}

func (s *Suite) action(name string) *Action {
	if i := slices.IndexFunc(s.Actions, func(a Action) bool { return a.Name == name }); i >= 0 {
		return &s.Actions[i]
	}
	return nil
}

// Location returns where the spec is written: the line of its Describe that declares it, or that calls the helper which does.
func (s *Spec) Location() callsite.Location {
	frames := callsite.Author(s.callers)
	if len(frames) == 0 { // it was not made by a DSL
		body := reflect.ValueOf(s.Body).Pointer()
		file, line := runtime.FuncForPC(body).FileLine(body)
		return callsite.Location{File: file, Line: line}
	}
	if s.Section == "" {
		return frames[0]
	}
	return frames[len(frames)-1]
}
