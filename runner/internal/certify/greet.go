package certify

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// Greeting is how a target answered its first hello.
type Greeting struct {
	Target *specs.Target
	// Err says why the target cannot be used, naming it and what to change.
	Err error
	// Unspoken is set if that is only because it lacks the suite's version.
	Unspoken bool
}

// Report describes the target for a report.
func (g Greeting) Report() reports.Target {
	t := g.Target
	entry := reports.Target{URL: t.URL, Suite: t.Suite.Name, Standard: t.Suite.Standard, Side: t.Side.String(), Params: t.Params, Facts: t.Facts}
	if g.Unspoken {
		entry.Unspoken = g.Err.Error()
	}
	return entry
}

// patienceAtLimit is how long a target that turns us away is given to make room.
const patienceAtLimit = 2 * time.Second

// Greet says hello to each target, giving it as long as wait to come up, and has those that answer remember what they showed.
func Greet(ctx context.Context, targets []*specs.Target, prefix string, wait time.Duration, announce func(string)) []Greeting {
	greetings := make([]Greeting, len(targets))
	troubles := make([]specs.Trouble, len(targets))
	deadline := time.Now().Add(wait)
	for i, t := range targets {
		if j := slices.IndexFunc(greetings[:i], func(g Greeting) bool { return g.Target.URL == t.URL }); j >= 0 && troubles[j] == specs.Unreachable {
			greetings[i], troubles[i] = Greeting{Target: t, Err: greetings[j].Err}, specs.Unreachable
			continue
		}
		var o *specs.Outcome
		if t.Side == codec.Client {
			o = t.Hello(ctx, prefix, announce)
		} else if o = t.Reach(ctx, prefix, time.Until(deadline)); o.Trouble == specs.Busy {
			o = t.Reach(ctx, prefix, patienceAtLimit)
		}
		greetings[i], troubles[i] = Greeting{Target: t, Err: explain(o.Target, o), Unspoken: o.Trouble == specs.Unspoken}, o.Trouble
		if greetings[i].Err == nil {
			t.Remember(o)
		}
	}
	// A server may turn away a version that it does not know without a word. That another version works shows that this is all it is.
	for i, g := range greetings {
		if g.Err != nil && troubles[i] != specs.Refused && troubles[i] != specs.Unreachable &&
			slices.ContainsFunc(greetings, func(h Greeting) bool { return h.Target.URL == g.Target.URL && h.Err == nil }) {
			greetings[i].Unspoken = true
		}
	}
	return greetings
}

func explain(t *specs.Target, o *specs.Outcome) error {
	err := o.Err()
	switch {
	case err == nil:
		return nil
	case o.Trouble == specs.Unreachable:
		return fmt.Errorf("%s: %w", t.URL, err)
	case o.Trouble == specs.Refused:
		return fmt.Errorf("%s refused the login: %w; give credentials in the URL or in a profile", t.URL, err)
	case o.Trouble == specs.Unspoken:
		return fmt.Errorf("%s does not speak %s: %w", t.URL, t.Suite.Standard, err)
	}
	return fmt.Errorf("%s did not answer as %s does: %w; check the scheme and the port", t.URL, t.Suite.Standard, err)
}

// Spoken returns the targets that answered, or else why none did.
func Spoken(greetings []Greeting) ([]*specs.Target, error) {
	var spoken []*specs.Target
	var why error
	for _, g := range greetings {
		if g.Err == nil {
			spoken = append(spoken, g.Target)
		} else if why == nil || !g.Unspoken {
			why = g.Err
		}
	}
	if len(spoken) == 0 {
		return nil, why
	}
	return spoken, nil
}
