package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner/internal/launch"
	"github.com/mqdrill/mqdrill/specs"
)

// Flags mean the same in every command, so each is declared here once.

// profileFlag adds --profile, and returns what loads it.
func profileFlag(cmd *cobra.Command) func() (*profiles.Profile, error) {
	path := cmd.Flags().StringP("profile", "p", "", "YAML `FILE`: product, target, credentials, features, fixtures, timing, hooks")
	_ = cmd.MarkFlagFilename("profile", "yaml", "yml")
	return func() (*profiles.Profile, error) {
		if *path == "" && cmd.Flags().Changed("profile") {
			return nil, errors.New("--profile is empty")
		}
		return protocols.LoadProfile(*path)
	}
}

// startFlag is [profileFlag] for a command that can run its servers. It adds --start, and what
// it returns prepares them for [launch.With]. That takes the URLs of the command line, if any.
func startFlag(cmd *cobra.Command) func(urls []string) (*profiles.Profile, error) {
	load := profileFlag(cmd)
	line := cmd.Flags().String("start", "", "run the server with `CMD`, watch it and end it; {port}, here and in the URL, is a free port")
	return func(urls []string) (*profiles.Profile, error) {
		if strings.TrimSpace(*line) == "" && cmd.Flags().Changed("start") {
			return nil, errors.New("--start is empty")
		}
		profile, err := load()
		if err != nil {
			return nil, err
		}
		return profile, launch.Prepare(profile, *line, urls)
	}
}

func seedFlag(cmd *cobra.Command) *uint64 {
	return cmd.Flags().Uint64("seed", 1, "the seed `N` of every random choice")
}

func waitFlag(cmd *cobra.Command) *time.Duration {
	return cmd.Flags().Duration("wait", 0, "how long the target may take to come up")
}

func parallelFlag(cmd *cobra.Command, help string) *int {
	var n int
	cmd.Flags().VarP(countValue{&n, 10_000}, "jobs", "j", help)
	return &n
}

type countValue struct {
	n    *int
	most int
}

func (countValue) Type() string     { return "N" }
func (v countValue) String() string { return strconv.Itoa(*v.n) }

func (v countValue) Set(text string) (err error) {
	if *v.n, err = strconv.Atoi(text); err != nil || *v.n < 1 || *v.n > v.most {
		return fmt.Errorf("want a number from 1 to %d", v.most)
	}
	return nil
}

// linkValue is --net.
type linkValue struct {
	Spec string
	netem.Link
}

func netFlag(cmd *cobra.Command) *linkValue {
	v := new(linkValue)
	presets := slices.Sorted(maps.Keys(netem.Presets))
	cmd.Flags().Var(v, "net", "a bad link: "+strings.Join(presets, ", ")+", or loss=10%,dup=2%,reorder=5%,delay=20ms,jitter=5ms")
	_ = cmd.RegisterFlagCompletionFunc("net", cobra.FixedCompletions(presets, cobra.ShellCompDirectiveNoFileComp))
	return v
}

func (*linkValue) Type() string     { return "SPEC" }
func (v *linkValue) String() string { return v.Spec }

func (v *linkValue) Set(text string) (err error) {
	v.Spec = text
	v.Link, err = netem.ParseLink(text)
	return err
}

// shardValue is --shard.
type shardValue struct{ results.Shard }

func shardFlag(cmd *cobra.Command) *results.Shard {
	v := new(shardValue)
	cmd.Flags().Var(v, "shard", "do one part of the work, counted from 1, or auto/N for the index of a CI job; the report command merges the parts")
	return &v.Shard
}

func (*shardValue) Type() string { return "I/N" }

func (v *shardValue) String() string {
	if v.Count == 0 {
		return ""
	}
	return fmt.Sprintf("%d/%d", v.Index, v.Count)
}

func (v *shardValue) Set(text string) error {
	index, count, _ := strings.Cut(text, "/")
	v.Index, _ = strconv.Atoi(index)
	if index == "auto" {
		kubernetes, indexed := os.LookupEnv("JOB_COMPLETION_INDEX") // it counts from 0, and does not say how many there are
		gitlab, parallel := os.LookupEnv("CI_NODE_INDEX")
		if !indexed && !parallel {
			return errors.New("auto needs JOB_COMPLETION_INDEX, of a Kubernetes Indexed Job, or CI_NODE_INDEX, of a GitLab parallel job")
		}
		v.Index, _ = strconv.Atoi(gitlab)
		if n, err := strconv.Atoi(kubernetes); err == nil {
			v.Index = n + 1
		}
		count = cmp.Or(count, os.Getenv("CI_NODE_TOTAL"))
	}
	v.Count, _ = strconv.Atoi(count)
	if v.Index < 1 || v.Index > v.Count {
		return errors.New("want I/N with I from 1 to N, such as 2/4, or auto/N")
	}
	return nil
}

// timeoutFlag adds --timeout, and returns what applies it to the command's context.
func timeoutFlag(cmd *cobra.Command) func() (context.Context, context.CancelFunc) {
	limit := cmd.Flags().Duration("timeout", 0, "give up after this long, with exit code 3")
	return func() (context.Context, context.CancelFunc) {
		if *limit <= 0 {
			return context.WithCancel(cmd.Context())
		}
		return context.WithTimeoutCause(cmd.Context(), *limit, fmt.Errorf("the --timeout of %v ran out", *limit))
	}
}

// completeSuites completes a command's first argument with a protocol's suite.
var completeSuites = completeAmong(specs.Suites)

func completeAmong(suites func() []*specs.Suite) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		var names []cobra.Completion
		for _, suite := range suites() {
			if len(args) == 0 {
				names = append(names, cobra.CompletionWithDesc(suite.Name, suite.Standard))
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// arguments checks the number of a command's arguments, and shows its usage if that is wrong.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}
