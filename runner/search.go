package runner

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/runner/internal/search"
	"github.com/mqdrill/mqdrill/specs"
)

// defaultSearchTime is how long fuzz and explore go on, unless they are told.
const defaultSearchTime = time.Minute

// searching holds the flags that fuzz and explore share.
type searching struct {
	cmd      *cobra.Command
	options  search.Options
	link     *linkValue
	seed     *uint64
	wait     *time.Duration
	shard    *results.Shard
	parallel *int
	limit    func() (context.Context, context.CancelFunc)
	status   statusLine
}

// searchFlags adds them. cases names what the command plays.
func searchFlags(cmd *cobra.Command, cases string) *searching {
	s := &searching{
		cmd: cmd, link: netFlag(cmd), seed: seedFlag(cmd), wait: waitFlag(cmd), shard: shardFlag(cmd), limit: timeoutFlag(cmd),
		parallel: parallelFlag(cmd, "how many "+cases+" run at once"),
	}
	flags := cmd.Flags()
	flags.DurationVar(&s.options.Time, "time", 0, "stop after this long")
	flags.Var(countValue{&s.options.Cases, 1 << 30}, "cases", "stop after so many "+cases)
	flags.Lookup("seed").DefValue = "random"
	return s
}

// begin returns the campaign's options, and its report. Shards belong together if they agree on the plan.
func (s *searching) begin(gate *gate, profile *profiles.Profile, plan string) (search.Options, *results.Report, error) {
	o, flags := s.options, s.cmd.Flags()
	switch {
	case flags.Changed("time") && o.Time <= 0:
		return o, nil, errors.New("--time must be positive")
	case o.Time == 0 && o.Cases == 0:
		o.Time = defaultSearchTime
	}
	if !flags.Changed("seed") && s.shard.Count <= 1 { // shards must agree on theirs
		*s.seed = uint64(rand.Uint32())
	}
	report, err := gate.begin(profile)
	if err != nil {
		return o, nil, err
	}
	report.Seed, report.Net = *s.seed, s.link.Spec
	if s.shard.Count > 1 {
		report.Shard = *s.shard
		report.Shard.Plan = fmt.Sprint(plan, " ", *s.seed, " ", o.Cases, " ", o.Time)
	}
	s.status.out = s.cmd.OutOrStdout()
	o.Seed, o.Shard, o.Dir, o.Parallel, o.Link, o.Wait, o.Status = *s.seed, *s.shard, gate.out, *s.parallel, s.link.Link, *s.wait, s.status.show
	return o, report, nil
}

// replayLine returns the command that plays a saved finding again.
func replayLine(cmd *cobra.Command, file string, targets []*specs.Target, f results.Finding, net string) string {
	t := targets[slices.IndexFunc(targets, func(t *specs.Target) bool { return t.Suite.Name == f.Suite })]
	line := commandLine{"mqdrill", "replay"}
	line.add(file)
	line.addTarget(t)
	line.addStart(cmd)
	line.addFlag("-p", t.Profile.Path)
	line.addFlag("--net", net)
	return line.String()
}
