package runner

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/runner/internal/disrupt"
	"github.com/mqdrill/mqdrill/runner/internal/launch"
	"github.com/mqdrill/mqdrill/specs"
)

// disruptions is the value of --disrupt.
type disruptions []shell.Disruption

func disruptFlag(cmd *cobra.Command) *disruptions {
	var d disruptions
	cmd.Flags().Var(&d, "disrupt", "account for every message while servers meet these `KINDS` of disruption: stop,kill,pause,partition")
	return &d
}

func (d *disruptions) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(*d), "[]"), " ", ",")
}

func (*disruptions) Type() string { return "disruptions" }

func (d *disruptions) Set(text string) error {
	for word := range strings.SplitSeq(text, ",") {
		kind := shell.Disruption(strings.ToLower(strings.TrimSpace(word)))
		if !slices.Contains(shell.Disruptions, kind) {
			return fmt.Errorf("the disruptions are %v", shell.Disruptions)
		}
		if !slices.Contains(*d, kind) {
			*d = append(*d, kind)
		}
	}
	return nil
}

// exploreDisrupted is `explore --disrupt`.
func exploreDisrupted(kinds disruptions, urls, only []string, profile *profiles.Profile, gate *gate, searching *searching) error {
	cmd := searching.cmd
	for _, name := range []string{"reference", "defect", "shard", "jobs"} {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s does not go with --disrupt", name)
		}
	}
	if cases := searching.options.Cases; cases > 0 && cases < len(kinds) {
		return fmt.Errorf("--cases counts disruptions, and must allow one of each of the %d kinds", len(kinds))
	}
	targets, err := disruptable(kinds, urls, only, profile)
	if err != nil {
		return err
	}
	o, report, err := searching.begin(gate, profile, "disrupt")
	if err != nil {
		return err
	}
	ctx, cancel := searching.limit()
	defer cancel()
	launch.With(ctx, targets, o.Wait, report, func() {
		if spoken := meet(ctx, targets, o.Wait, report); len(spoken) > 0 {
			disrupt.Run(ctx, o, kinds, spoken, report)
		}
	})
	searching.status.end()
	line := commandLine{"mqdrill", "explore"}
	if len(profile.Nodes) == 0 {
		line.addURL(targets[0])
	}
	line.addStart(cmd)
	line.addFlag("-p", profile.Path)
	line.addFlag("--net", report.Net)
	line.add("--disrupt", kinds.String(), "--seed", fmt.Sprint(o.Seed), "--cases", fmt.Sprint(max(report.Stats.Cases, len(kinds))))
	for i, f := range report.Findings {
		report.Findings[i].Rerun = line.String() + " --suite " + f.Suite
	}
	return gate.end(ctx, report)
}

// needs says what a profile must give for each disruption.
var needs = map[shell.Disruption]string{
	shell.Stop:      "--start, or a profile with a node that has a start of its own or the hooks stop and start",
	shell.Kill:      "--start, or a profile with a node that has a start of its own or the hooks kill and start",
	shell.Pause:     "--start, or a profile with a node that has a start of its own or the hooks pause and resume",
	shell.Partition: "a profile with a node that has the hooks isolate and heal",
}

// disruptable returns the versions at one address, or of one cluster, if there is a way to bring each disruption about.
func disruptable(kinds disruptions, urls, only []string, profile *profiles.Profile) ([]*specs.Target, error) {
	if len(urls) != 1 {
		return nil, errors.New("--disrupt takes one URL with --start, or a profile's nodes")
	}
	targets, err := protocols.ParseURL(urls[0], profile)
	if err != nil {
		return nil, err
	}
	for _, name := range only {
		if !slices.ContainsFunc(targets, func(t *specs.Target) bool { return t.Suite.Name == name }) {
			return nil, fmt.Errorf("the suite %q is not at %s", name, targets[0].URL)
		}
	}
	targets = slices.DeleteFunc(targets, func(t *specs.Target) bool {
		return t.Suite.Reference == nil || t.Suite.Reference.NewQueue == nil || len(only) > 0 && !slices.Contains(only, t.Suite.Name)
	})
	if len(targets) == 0 {
		return nil, errors.New("--disrupt is for the protocols that have lasting queues: MQTT, AMQP and STOMP")
	}
	for _, kind := range kinds {
		if !slices.ContainsFunc(protocols.Servers(targets[0]), func(t *specs.Target) bool { return t.Server.Can(kind) }) {
			return nil, fmt.Errorf("--disrupt %s needs %s", kind, needs[kind])
		}
	}
	return targets, nil
}
