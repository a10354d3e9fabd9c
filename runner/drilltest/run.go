package drilltest

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/mqdrill/mqdrill/internal/reports/forms"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/runner/internal/certify"
	"github.com/mqdrill/mqdrill/runner/internal/known"
	"github.com/mqdrill/mqdrill/specs"
)

// run is the state of one call of [Run].
type run struct {
	config  Config
	options certify.Options
	known   *known.List
	// declared holds the specs by the text of their Its, and chosen the ids of those that Ginkgo's filters leave.
	declared map[string]*specs.Spec
	chosen   []string
	// apart is set if each It runs its own spec, in whichever process Ginkgo gives it to. Specs of the built-in peers share nothing.
	apart bool
	// report is nil until they have run.
	report *results.Report
}

func (r *run) certify(ctx context.Context, ids []string) *results.Report {
	report := &results.Report{Command: "run", Seed: r.options.Seed, Strict: r.config.Strict, FailOn: r.config.FailOn, Started: time.Now()}
	options := r.options
	if len(ids) < len(r.declared) {
		options.Only = ids
	}
	if err := certify.Run(ctx, options, report); err != nil {
		report.Problems = append(report.Problems, err.Error())
	}
	report.Interrupted, report.DurationMS = ctx.Err() != nil, time.Since(report.Started).Milliseconds()
	return report
}

// runChosen runs all the chosen specs just before the first of their Its, whose clock has not started yet.
// No verdict is final before that: one spec may show the breach of a rule that another cites.
func (r *run) runChosen(ctx ginkgo.SpecContext, next ginkgo.SpecReport) {
	willRun := next.State == types.SpecStateInvalid
	if r.report == nil && willRun && r.declared[next.LeafNodeText] != nil {
		r.report = r.certify(ctx, r.chosen)
		r.known.Apply(r.report)
	}
}

// results returns a spec's outcome against each target. When Ginkgo repeats an It, as under --flake-attempts, the spec runs again.
func (r *run) results(ctx context.Context, id string) []results.Spec {
	switch {
	case r.apart:
		r.report = r.certify(ctx, []string{id})
		r.known.Apply(r.report)
	case ginkgo.CurrentSpecReport().NumAttempts > 1:
		again := r.certify(ctx, []string{id})
		for i, s := range r.report.Specs {
			if j := slices.IndexFunc(again.Specs, func(n results.Spec) bool { return n.ID == s.ID && n.Target == s.Target }); j >= 0 {
				r.report.Specs[i] = again.Specs[j]
			}
		}
		r.report.Problems = append(r.report.Problems, again.Problems...)
		r.known.Apply(r.report)
	}
	return r.outcomes(id)
}

func (r *run) outcomes(id string) (found []results.Spec) {
	for _, s := range r.report.Specs {
		if s.ID == id {
			found = append(found, s)
		}
	}
	return found
}

// tell is the body of a spec's It.
func (r *run) tell(ctx context.Context, spec *specs.Spec) {
	var failures []string
	judged, why := false, "not run: the target does not speak this version, or could not be reached"
	for _, s := range r.results(ctx, spec.ID) {
		for _, step := range s.Steps {
			ginkgo.By(words.Printable(step))
		}
		visibility := ginkgo.ReportEntryVisibilityFailureOrVerbose
		switch {
		case r.report.Blocks(s), s.Undecided():
			failures = append(failures, forms.Terminal{}.Explain(r.report, s))
		case len(s.Failures) > 0: // a warning, or a failure that is known
			visibility = ginkgo.ReportEntryVisibilityAlways
		}
		ginkgo.AddReportEntry(string(s.Verdict), forms.Terminal{}.Line(s), visibility)
		judged, why = judged || s.Verdict.Judged(), words.Printable(string(s.Verdict)+": "+s.Message)
	}
	if len(failures) > 0 {
		ginkgo.Fail(strings.Join(failures, "\n\n"))
	}
	if r.apart && r.report.ExitCode() == results.ExitFailed { // by a breach in passing
		r.gate(ginkgo.Report{})
	}
	if !judged {
		ginkgo.Skip(why)
	}
}

// gate fails the suite if the binary's gate would, also for what belongs to no spec, such as a stale line or a lost target.
func (r *run) gate(ginkgo.Report) {
	if r.report == nil || r.report.ExitCode() == results.ExitPassed {
		return
	}
	var summary strings.Builder
	_ = forms.Terminal{}.Write(&summary, r.report) // a Builder never fails
	ginkgo.Fail(summary.String())
}
