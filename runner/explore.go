package runner

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/runner/internal/explore"
	"github.com/mqdrill/mqdrill/runner/internal/launch"
	"github.com/mqdrill/mqdrill/specs"
)

// searchingGCPercent spares collections, as histories and fuzz cases make much garbage and keep little.
const searchingGCPercent = 400

func exploreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explore {URL | --listen URL --adapter CMD | --reference | --spec FILE}",
		Short: "Search for bugs with random histories of legal steps",
		Long: `Search for bugs with random histories of legal steps, for a minute unless --time or --cases says otherwise.

A history that fails is confirmed, shrunk and saved in findings/, and replay plays it again.

With --disrupt, clients send through lasting queues while servers are stopped, killed, paused or cut off, and every message is accounted for.`,
		Example: `  mqdrill explore mqtt://127.0.0.1:1883 --time 10m
  mqdrill explore 'mqtt://127.0.0.1?version=5' --net lossy --known known.txt
  mqdrill explore --listen mqtt://127.0.0.1 --adapter 'python3 paho_mqtt.py'
  mqdrill explore -p cluster.yaml --disrupt kill,pause
  mqdrill explore --spec mqdrill-report/findings/mqtt5-MQTT-3.1.2-8-1.yaml`,
		Args: arguments(0, 1),
	}
	flags := cmd.Flags()
	reference := flags.Bool("reference", false, "explore the built-in servers, in virtual time")
	defects := flags.StringArray("defect", nil, "with --reference, give the servers the defect or variant `NAME`")
	only := flags.StringArray("suite", nil, "explore only the suite `NAME`")
	asSpec := flags.String("spec", "", "print the finding `FILE` as a spec for your own tests, and stop")
	disruptions, client := disruptFlag(cmd), adapterFlags(cmd)
	gate, loadProfile, searching := gateFlags(cmd), startFlag(cmd), searchFlags(cmd, "histories")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *asSpec != "" {
			return printSpec(cmd, *asSpec)
		}
		args, err := client.urls(cmd, args)
		if err != nil {
			return err
		}
		profile, err := loadProfile(args)
		if err != nil {
			return err
		}
		if len(args) == 0 && !*reference {
			args = profile.URLs()
		}
		switch {
		case len(*disruptions) > 0 && client.listen != "":
			return errors.New("--disrupt is for servers, and does not go with --listen")
		case len(*disruptions) > 0:
			return exploreDisrupted(*disruptions, args, *only, profile, gate, searching)
		case *reference == (len(args) > 0):
			return errors.New("give a URL, --listen or --reference")
		case len(*defects) > 0 && !*reference:
			return errors.New("--defect goes with --reference")
		}
		targets, err := explorable(args, client.side(), profile, *only, *defects)
		if err != nil {
			return err
		}
		targets, err = client.adapt(cmd, targets)
		if err != nil {
			return err
		}
		o, report, err := searching.begin(gate, profile, "explore")
		if err != nil {
			return err
		}
		defer debug.SetGCPercent(debug.SetGCPercent(searchingGCPercent))
		ctx, cancel := searching.limit()
		defer cancel()
		if o.Quirks = *defects; *reference {
			for _, t := range targets {
				report.Targets = append(report.Targets, results.Target{URL: t.URL, Suite: t.Suite.Name, Standard: t.Suite.Standard})
			}
		}
		launch.With(ctx, targets, o.Wait, report, func() {
			if !*reference {
				targets = meet(ctx, targets, o.Wait, report)
			}
			if len(targets) > 0 {
				explore.Run(ctx, o, targets, report)
			}
		})
		searching.status.end()
		for i, f := range report.Findings {
			if f.File != "" && !*reference {
				report.Findings[i].Rerun = replayLine(cmd, filepath.Join(gate.out, f.File), targets, report.Findings[i], report.Net)
			}
		}
		return gate.end(ctx, report)
	}
	return cmd
}

// explorable returns the targets that have histories: those at some URLs or, with none, the built-in servers.
func explorable(urls []string, side codec.Side, profile *profiles.Profile, only, defects []string) (targets []*specs.Target, err error) {
	for _, raw := range urls {
		more, err := protocols.ParseURL(raw, profile)
		if err != nil {
			return nil, err
		}
		targets = append(targets, more...)
	}
	var names []string
	var suites []*specs.Suite
	for _, suite := range protocols.Table() {
		if suite.HistoriesOf(side) == nil {
			continue
		}
		names, suites = append(names, suite.Name), append(suites, suite)
		if len(urls) == 0 {
			targets = append(targets, protocols.ReferenceTarget(&specs.Spec{Suite: suite, Side: codec.Server}))
		}
	}
	targets = slices.DeleteFunc(targets, func(t *specs.Target) bool {
		return t.Suite.HistoriesOf(side) == nil || len(only) > 0 && !slices.Contains(only, t.Suite.Name)
	})
	switch {
	case len(targets) == 0 || slices.ContainsFunc(only, func(name string) bool { return !slices.Contains(names, name) }):
		return nil, fmt.Errorf("there are histories only for %s", strings.Join(names, ", "))
	case slices.ContainsFunc(targets, func(t *specs.Target) bool { return t.URL != targets[0].URL }):
		return nil, errors.New("explore takes one URL at a time")
	}
	return targets, checkQuirks(defects, suites, codec.Server)
}

var unfitForSlug = regexp.MustCompile(`[^a-z0-9.]+`)

func printSpec(cmd *cobra.Command, path string) error {
	file, err := explore.LoadFile(path)
	if err != nil {
		return err
	}
	name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	return file.WriteSpec(cmd.OutOrStdout(), unfitForSlug.ReplaceAllString(strings.ToLower(name), "-"))
}
