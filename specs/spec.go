package specs

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec"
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

	order []int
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
	Variants  []string
	Clean     bool
	Tolerates bool
}

// Cites names the requirements that a spec judges. They pass if its body reaches
// its end, and fail together unless [Session.Judging] narrows them.
func Cites(ids ...string) Traits { return Traits{Cited: ids} }

// Enforces names the sender's rules that the spec breaks on purpose. They share
// the verdict of the cited duty to refuse, and the report says "did not enforce".
func (t Traits) Enforces(ids ...string) Traits { t.Enforced = slices.Concat(t.Enforced, ids); return t }

// Also names requirements that are judged only if the body reaches a [Session.Check] of them.
func (t Traits) Also(ids ...string) Traits { t.Secondary = slices.Concat(t.Secondary, ids); return t }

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

// Does names the suite's action that a client spec needs of the device.
func (t Traits) Does(action string) Traits { t.Action = action; return t }

// Against names the variants that the reference needs for the spec to apply, such as a disclaimed feature.
func (t Traits) Against(variants ...string) Traits { t.Variants = variants; return t }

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

// DSL writes specs whose bodies take a protocol's own session type S.
type DSL[S any] struct {
	suite   *Suite
	session func(*Session) S
	section string
}

// NewDSL returns the words with which to add specs to a suite.
func NewDSL[S any](suite *Suite, session func(*Session) S) *DSL[S] {
	return &DSL[S]{suite: suite, session: session}
}

// Describe groups the specs that body adds under a section of the standard. It
// returns true, so that it can stand at the top of a file as `var _ = Describe(...)`.
func (d *DSL[S]) Describe(section string, body func()) bool {
	d.section = section
	body()
	return true
}

// Spec adds a spec of a server. The slug never changes, and the title says what a sound target does.
func (d *DSL[S]) Spec(slug, title string, traits Traits, body func(S)) {
	d.add(codec.Server, slug, title, traits, body)
}

// ClientSpec adds a spec of a device, or any client, that connects to us.
func (d *DSL[S]) ClientSpec(slug, title string, traits Traits, body func(S)) {
	d.add(codec.Client, slug, title, traits, body)
}

var (
	slugPattern   = regexp.MustCompile(`^[a-z0-9][a-z0-9./-]*$`)
	numberPattern = regexp.MustCompile(`\d+(\.\d+)*`)
	digitsPattern = regexp.MustCompile(`\d+`)
)

func (d *DSL[S]) add(side codec.Side, slug, title string, traits Traits, body func(S)) {
	spec := &Spec{
		Suite: d.suite, ID: d.suite.Name + "/" + slug, Section: d.section, Title: title, Side: side, Traits: traits,
		Body: func(s *Session) { body(d.session(s)) },
	}
	if n := len(d.suite.specs); n > 0 && d.suite.specs[n-1].Section == d.section {
		spec.order = d.suite.specs[n-1].order
	} else {
		spec.order = sectionOrder(d.section)
	}
	if side == codec.Client && spec.Action == "" && len(d.suite.Actions) > 0 {
		spec.Action = d.suite.Actions[0].Name
	}
	d.suite.specs = append(d.suite.specs, spec)
}

// sectionOrder reads the numbers of a heading such as "3.1.2 Flags" or "RFC 7252 4.2 Reliability".
func sectionOrder(section string) []int {
	var order []int
	for _, number := range numberPattern.FindAllString(section, 2) {
		for _, digits := range digitsPattern.FindAllString(number, -1) {
			n, _ := strconv.Atoi(digits)
			order = append(order, n)
		}
		if len(order) != 1 || order[0] < 1000 { // only a document's number is followed by a section's
			break
		}
	}
	return order
}

// Validate reports a mistake in how the spec is declared.
func (s *Spec) Validate() error {
	switch {
	case !slugPattern.MatchString(s.ID):
		return fmt.Errorf("%s: an id has only lower-case letters, digits and . / -", s.ID)
	case len(s.Cited) == 0:
		return fmt.Errorf("%s cites nothing", s.ID)
	case s.Side == codec.Client && s.Suite.action(s.Action) == nil:
		return fmt.Errorf("%s: the suite has no action %q", s.ID, s.Action)
	}
	for _, id := range s.Requirements() {
		if r, ok := s.Suite.Catalogue.Lookup(id); !ok || r.Unobservable != "" {
			return fmt.Errorf("%s cites %s, which the catalogue lacks or calls unobservable", s.ID, id)
		}
	}
	for param, value := range s.Params {
		if !slices.Contains(s.Suite.Params[param], value) {
			return fmt.Errorf("%s: the suite has no parameter %s=%s", s.ID, param, value)
		}
	}
	return nil
}

func (s *Suite) action(name string) *Action {
	if i := slices.IndexFunc(s.Actions, func(a Action) bool { return a.Name == name }); i >= 0 {
		return &s.Actions[i]
	}
	return nil
}
