package certify

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/health"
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
func (g Greeting) Report() results.Target {
	t := g.Target
	entry := results.Target{URL: t.URL, Suite: t.Suite.Name, Standard: t.Suite.Standard, Side: t.Side.String(), Params: t.Params, Facts: t.Facts}
	if g.Unspoken {
		entry.Unspoken = g.Err.Error()
	}
	return entry
}

// patienceAtLimit is how long a target that turns us away is given to make room.
const patienceAtLimit = 2 * time.Second

// Greet says hello to each target, giving it as long as wait to come up, and has those that answer remember what they showed.
// A version counts as not spoken only if the target refuses it as its protocol provides. Any other failure is tried again, and then stands.
func Greet(ctx context.Context, targets []*specs.Target, prefix string, wait time.Duration, announce func(string)) []Greeting {
	hellos := make([]*specs.Outcome, len(targets))
	deadline := time.Now().Add(wait)
	for i, t := range targets {
		// What the other versions at this address have shown.
		var answers, fails bool
		for j, earlier := range hellos[:i] {
			if targets[j].URL == t.URL {
				answers, fails = answers || definite(earlier), fails || !definite(earlier)
				if earlier.Trouble == trouble.Unreachable && !answers {
					hellos[i] = earlier
				}
			}
		}
		if hellos[i] != nil {
			continue
		}
		hello := func(wait time.Duration) *specs.Outcome {
			if t.Side == codec.Client {
				return greet.Hello(ctx, t, prefix, announce)
			}
			return health.Reach(ctx, t, prefix, wait)
		}
		o := hello(time.Until(deadline))
		if !definite(o) && (answers || o.Trouble == trouble.Busy || !fails && o.Trouble != trouble.Unreachable) {
			o = hello(patienceAtLimit)
		}
		if hellos[i] = o; o.Verdict == reports.Pass {
			t.Remember(o)
		}
	}
	greetings := make([]Greeting, len(targets))
	for i, t := range targets {
		var spoken []*specs.Target
		for j, other := range targets {
			if other.URL == t.URL && hellos[j].Verdict == reports.Pass {
				spoken = append(spoken, other)
			}
		}
		greetings[i] = Greeting{Target: t, Err: explain(hellos[i], spoken), Unspoken: hellos[i].Trouble == trouble.Unspoken}
	}
	return greetings
}

// definite reports whether a hello got an answer that asking again would not change.
func definite(hello *specs.Outcome) bool {
	return hello.Verdict != reports.Inconclusive || hello.Trouble == trouble.Refused
}

// explain says why a hello failed. spoken are the versions at the same address that answered.
func explain(hello *specs.Outcome, spoken []*specs.Target) error {
	t, err := hello.Target, hello.Err()
	switch {
	case err == nil:
		return nil
	case hello.Trouble == trouble.Unspoken:
		return fmt.Errorf("%s does not speak %s: %w", t.URL, t.Suite.Standard, err)
	case len(spoken) > 0:
		var urls []string
		for _, other := range spoken {
			urls = append(urls, "'"+protocols.VersionURL(other)+"'")
		}
		return fmt.Errorf("%s speaks %s, and neither accepts %s nor refuses that version: %w; if it lacks the version, name those that it has, as in %s",
			t.URL, spoken[0].Suite.Standard, t.Suite.Standard, err, strings.Join(urls, " "))
	case hello.Trouble == trouble.Unreachable:
		return fmt.Errorf("%s: %w", t.URL, err)
	case hello.Trouble == trouble.Refused:
		return fmt.Errorf("%s refused the login: %w; give credentials in the URL or in a profile", t.URL, err)
	}
	return fmt.Errorf("%s did not answer as %s does: %w; check the scheme and the port", t.URL, t.Suite.Standard, err)
}

// Spoken returns the targets that answered. Its error says why none did, or why it is not known whether another would.
func Spoken(greetings []Greeting) (spoken []*specs.Target, err error) {
	var unspoken error
	for _, g := range greetings {
		switch {
		case g.Err == nil:
			spoken = append(spoken, g.Target)
		case g.Unspoken:
			unspoken = cmp.Or(unspoken, g.Err)
		default:
			err = cmp.Or(err, g.Err)
		}
	}
	if len(spoken) == 0 {
		return nil, cmp.Or(err, unspoken)
	}
	return spoken, err
}
