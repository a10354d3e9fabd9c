package certify

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/forecast"
)

// group is the specs of one target that need the same of it.
type group struct {
	suite, action, needs string
	tasks                []*task
}

// Preview prints what [Run] would run, what that needs and how long it takes. It reaches no target, and starts no command.
func Preview(ctx context.Context, o Options, report *results.Report, out io.Writer) (err error) {
	r := &run{Options: o, report: report}
	if r.tasks, _, err = o.plan(); err != nil {
		return err
	}
	if err := r.resume(); err != nil {
		return err
	}
	r.setAside()
	if r.Shard.Count > 1 {
		r.tasks, _ = deal(r.tasks, r.Shard)
	}
	r.bench = r.newBench(ctx, 0)
	if r.bench != nil {
		r.tasks = r.bench.order
	}
	var groups []*group
	var running []*task
	left := map[string]int{} // by verdict and reason
	for _, t := range r.tasks {
		f := forecast.Of(ctx, t.target, t.spec)
		if f.Verdict != "" {
			left[string(f.Verdict)+": "+f.Why]++
			continue
		}
		g := &group{suite: t.spec.Suite.Name, action: actionOf(t), needs: strings.Join(f.Needs, ", ")}
		i := slices.IndexFunc(groups, func(h *group) bool { return h.suite == g.suite && h.action == g.action && h.needs == g.needs })
		if i < 0 {
			i, groups = len(groups), append(groups, g)
		}
		groups[i].tasks, running = append(groups[i].tasks, t), append(running, t)
	}
	width := r.widthWanted()
	timeOf := func(tasks []*task) time.Duration { return r.expected(tasks, width).Round(time.Second) }
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SUITE\tSPECS\tTIME\tNEEDS\tACTION")
	for _, g := range groups {
		fmt.Fprintf(table, "%s\t%d\t%v\t%s\t%s\n", g.suite, len(g.tasks), timeOf(g.tasks), cmp.Or(g.needs, "-"), cmp.Or(g.action, "-"))
	}
	err = table.Flush()
	for _, why := range slices.Sorted(maps.Keys(left)) {
		fmt.Fprintf(out, "%s would be %s\n", words.Count(left[why], "spec"), words.Printable(why))
	}
	if len(r.resumed) > 0 {
		fmt.Fprintf(out, "%s would be kept from the earlier run\n", words.Count(len(r.resumed), "result"))
	}
	if r.bench != nil {
		r.bench.preview(out, running)
		return err
	}
	fmt.Fprintf(out, "%s would run, at most %d at once, in about %v.\n", words.Count(len(running), "spec"), width, timeOf(running))
	return err
}

func actionOf(t *task) string {
	for _, a := range t.spec.Suite.Actions {
		if t.spec.Side == codec.Client && a.Name == t.spec.Action {
			return a.Name + ": " + a.Help
		}
	}
	return ""
}
