package runner

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/runner/internal/launch"
	"github.com/mqdrill/mqdrill/runner/internal/simulate"
	"github.com/mqdrill/mqdrill/specs"
)

func simCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sim SCENARIO.yaml [URL...]",
		Short: "Run a fleet of simulated devices",
		Long: `Run a fleet of simulated devices, and count what becomes of their messages.

With no URL they talk to the built-in gateway in virtual time, and one seed gives one trace.
With a URL for each of their protocols, or a profile's targets, they run in real time.`,
		Example: `  mqdrill sim air-quality.yaml
  mqdrill sim air-quality.yaml --net nbiot --seed 7
  mqdrill sim reconnect-storm.yaml mqtt://127.0.0.1:1883`,
		Args: arguments(1, -1),
	}
	defects := cmd.Flags().StringArray("defect", nil, "give the built-in gateway the defect or variant `NAME`")
	measure, shard := measuring(cmd), shardFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		scenario, err := simulate.Load(args[0])
		if err != nil {
			return err
		}
		if err := checkQuirks(*defects, protocols.Table(), codec.Server); err != nil {
			return err
		}
		// A large fleet is mostly live state that makes little garbage, so the default headroom would only double its memory.
		defer debug.SetGCPercent(debug.SetGCPercent(50))
		return measure(args[1:], func(ctx context.Context, o simulate.Options, report *results.Report) error {
			o.Defects, o.Shard = *defects, *shard
			return simulate.Run(ctx, scenario, o, report)
		})
	}
	return cmd
}

type measurement func(context.Context, simulate.Options, *results.Report) error

// measuring adds the flags that sim and bench share, and returns what takes a measurement through the gate.
func measuring(cmd *cobra.Command) func(urls []string, m measurement) error {
	gate, loadProfile, link, seed := gateFlags(cmd), startFlag(cmd), netFlag(cmd), seedFlag(cmd)
	wait, limit := waitFlag(cmd), timeoutFlag(cmd)
	memory := memoryFlag(cmd, 0, "stop when the fleet holds this much; by default 768MiB, and a little for each device")
	return func(urls []string, m measurement) error {
		profile, err := loadProfile(urls)
		if err != nil {
			return err
		}
		if len(urls) == 0 {
			urls = profile.URLs()
		}
		var targets []*specs.Target
		for _, url := range urls {
			versions, err := protocols.ParseURL(url, profile)
			if err != nil {
				return err
			}
			targets = append(targets, versions...)
		}
		report, err := gate.begin(profile)
		if err != nil {
			return err
		}
		report.Seed, report.Net = *seed, link.Spec
		ctx, cancel := limit()
		defer cancel()
		announce := func(text string) { fmt.Fprintln(cmd.OutOrStdout(), text) }
		options := simulate.Options{URLs: urls, Profile: profile, Net: link.Spec, Seed: *seed, Wait: *wait, Memory: *memory, Announce: announce}
		launch.With(ctx, targets, *wait, report, func() { err = m(ctx, options, report) })
		if err != nil {
			return err
		}
		return gate.end(ctx, report)
	}
}
