package certify

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
)

// resume gives the tasks what an earlier run settled. What that skipped or could not decide is run again.
func (r *run) resume() error {
	earlier := r.Earlier
	if earlier == nil {
		return nil
	}
	switch {
	case earlier.Command != r.report.Command || earlier.Tool != r.report.Tool:
		return fmt.Errorf("--resume: the report is of `mqdrill %s` in version %s, and this is version %s", earlier.Command, earlier.Tool, r.report.Tool)
	case earlier.Net != r.report.Net || earlier.Product != r.report.Product || earlier.Shard.Count > 1 || r.Shard.Count > 1:
		return errors.New("--resume needs the same --net and product as the report has, and no --shard")
	}
	type key struct{ id, url string }
	planned := map[key]*task{}
	for _, t := range r.tasks {
		planned[key{t.spec.ID, t.target.URL}] = t
	}
	for _, s := range earlier.Specs {
		s = s.Own()
		if !s.Verdict.Judged() && s.Verdict != reports.NA && len(s.Failures)+len(s.InPassing) == 0 {
			continue
		}
		t := planned[key{s.ID, s.Target}]
		if t == nil {
			return fmt.Errorf("--resume would lose the result of %s at %s, which this run leaves out; give the same URL, --only and --skip as before", s.ID, s.Target)
		}
		t.result, t.judged, t.unmet = &s, map[string]reports.Verdict{}, earlier.Unmet
		if !s.Verdict.Judged() || s.Verdict == reports.Pass {
			for _, id := range slices.Concat(t.spec.Cited, t.spec.Enforced) {
				t.judged[id] = s.Verdict
			}
		}
		r.resumed = append(r.resumed, t)
	}
	r.note("--resume kept %s of an earlier run", words.Count(len(r.resumed), "result"))
	return nil
}

// setAside takes the resumed tasks out of those to run.
func (r *run) setAside() {
	r.tasks = slices.DeleteFunc(r.tasks, func(t *task) bool { return t.result != nil })
}

// reported returns the resumed tasks and those to run, in the plan's order.
func (r *run) reported() []*task {
	wanted := map[*task]bool{}
	for _, t := range slices.Concat(r.resumed, r.tasks) {
		wanted[t] = true
	}
	return slices.DeleteFunc(slices.Clone(r.planned), func(t *task) bool { return !wanted[t] })
}

// save hands on the results so far, as the report of an interrupted run. It takes at most a tenth of the run's time.
func (r *run) save() {
	began := time.Now()
	if r.Save == nil || began.Before(r.nextSave) {
		return
	}
	report := *r.report
	report.Interrupted = true
	r.sumUp(&report, slices.DeleteFunc(r.reported(), func(t *task) bool { return t.result == nil }))
	if err := r.Save(&report); err != nil {
		r.note("the results could not be saved as they came: %v", err)
	}
	r.nextSave = began.Add(10 * time.Since(began))
}
