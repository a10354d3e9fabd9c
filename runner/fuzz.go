package runner

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/runner/internal/audit"
	"github.com/mqdrill/mqdrill/runner/internal/certify"
	"github.com/mqdrill/mqdrill/runner/internal/fuzz"
	"github.com/mqdrill/mqdrill/runner/internal/launch"
	"github.com/mqdrill/mqdrill/specs"
)

func fuzzCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fuzz {URL | --codec SUITE [--exec CMD]}",
		Short: "Fuzz your broker or your decoder",
		Long: `Fuzz your broker or your decoder, for a minute unless --time or --cases says otherwise.

Use a test instance: a broken packet can crash a broker.`,
		Example: `  mqdrill fuzz mqtt://127.0.0.1:1883 --time 30s
  mqdrill fuzz --codec mqtt5 --exec 'python3 decode.py' --cases 100000`,
		Args: arguments(0, 1),
	}
	var o fuzz.Options
	flags := cmd.Flags()
	format := flags.String("codec", "", "fuzz the decoder of `SUITE` in place of a live target")
	command := flags.String("exec", "", "with --codec, hold the decoder `CMD` against ours")
	capture := flags.String("from", "", "mix in the clients' packets from the capture `FILE`, with their recorded names")
	gate, loadProfile, searching := gateFlags(cmd), startFlag(cmd), searchFlags(cmd, "cases")
	source := captureFlags(cmd)
	_ = cmd.RegisterFlagCompletionFunc("codec", completeSuites)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		profile, err := loadProfile(args)
		if err != nil {
			return err
		}
		if *format == "" && len(args) == 0 {
			args = profile.URLs()
		}
		switch {
		case (*format == "") == (len(args) == 0):
			return errors.New("give a URL or --codec SUITE")
		case *command != "" && *format == "":
			return errors.New("--exec goes with --codec")
		}
		defer debug.SetGCPercent(debug.SetGCPercent(searchingGCPercent))
		var targets []*specs.Target
		for _, raw := range args {
			more, err := protocols.ParseURL(raw, profile)
			if err != nil {
				return err
			}
			targets = append(targets, more...)
		}
		if i := slices.IndexFunc(targets, func(t *specs.Target) bool { return t.Suite.Generator == nil }); i >= 0 {
			return fmt.Errorf("the suite %s has no generator", targets[i].Suite.Name)
		}
		if *format != "" {
			suite, scheme, err := lookupFormat(*format)
			if err != nil {
				return err
			}
			targets = []*specs.Target{{Suite: suite, Scheme: scheme, URL: "codec"}}
		}
		ctx, cancel := searching.limit()
		defer cancel()
		if *capture != "" {
			from, err := source.open(ctx, *capture)
			if err == nil {
				o.Seeds, err = audit.ClientPackets(ctx, from)
			}
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(targets, func(t *specs.Target) bool { return len(o.Seeds[t.Suite]) > 0 }) {
				return fmt.Errorf("%s holds no client packet of %s", *capture, targets[0].Suite.Standard)
			}
		}
		var report *results.Report
		if o.Options, report, err = searching.begin(gate, profile, "fuzz "+*format); err != nil {
			return err
		}
		if t := targets[0]; *format != "" {
			report.Targets = []results.Target{{URL: t.URL, Suite: t.Suite.Name, Standard: t.Suite.Standard}}
			if err := fuzz.Codec(ctx, o, t.Suite, t.Scheme, *command, report); err != nil {
				report.Problems = append(report.Problems, err.Error())
			}
		} else {
			launch.With(ctx, targets, o.Wait, report, func() { fuzzLive(ctx, o, targets, report) })
		}
		searching.status.end()
		for i, f := range report.Findings {
			if f.File != "" {
				switch file := filepath.Join(gate.out, f.File); {
				case *command != "":
					report.Findings[i].Rerun = shownCommand("--exec", *command) + " < " + shellQuote(file)
				case *format == "":
					report.Findings[i].Rerun = replayLine(cmd, file, targets, f, "")
				}
			}
		}
		return gate.end(ctx, report)
	}
	return cmd
}

func fuzzLive(ctx context.Context, o fuzz.Options, targets []*specs.Target, report *results.Report) {
	spoken := meet(ctx, targets, o.Wait, report)
	for _, t := range spoken {
		greet.FindFixtures(ctx, t, greet.NewPrefix())
	}
	if len(spoken) > 0 {
		fuzz.Live(ctx, o, spoken, report)
	}
}

// meet greets the targets, names them in the report, and returns those that answered.
func meet(ctx context.Context, targets []*specs.Target, wait time.Duration, report *results.Report) []*specs.Target {
	greetings := certify.Greet(ctx, targets, greet.NewPrefix(), wait, nil)
	for _, g := range greetings {
		report.Targets = append(report.Targets, g.Report())
	}
	spoken, err := certify.Spoken(greetings)
	if err != nil && ctx.Err() == nil {
		report.Problems = append(report.Problems, err.Error())
	}
	return spoken
}
