package runner

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/certify"
	"github.com/mqdrill/mqdrill/specs"
)

// runMemory is where the collector starts to work harder. What a flooding target can make a run hold is below it.
const runMemory = 448 << 20

// runArgs are the words of a `run` that say what its target is.
type runArgs struct {
	urls         []string
	reference    bool
	listen, exec string
	adapter      string
	defects      []string
	profile      *profiles.Profile
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run {URL... | --profile FILE | --listen URL | --reference}",
		Short: "Certify a broker, a server or a device",
		Example: `  mqdrill run mqtt://127.0.0.1:{port} --start 'mosquitto -p {port}'
  mqdrill run mqtt://127.0.0.1:1883
  mqdrill run 'mqtt://127.0.0.1?version=3.1.1' --net lossy --only '*/qos2/*'
  mqdrill run -p broker.yaml --known known.txt
  mqdrill run --listen mqtt://127.0.0.1 --exec 'mosquitto_pub -h {host} -p {port} -t t -m hi -q 2'
  mqdrill run --listen mqtt://127.0.0.1 --adapter 'python3 paho_mqtt.py'
  mqdrill run --reference`,
	}
	var a runArgs
	var o certify.Options
	flags := cmd.Flags()
	flags.BoolVar(&a.reference, "reference", false, "run every suite against the built-in peers, in virtual time")
	flags.StringArrayVar(&a.defects, "defect", nil, "with --reference, give the peers the defect or variant `NAME`")
	flags.StringVar(&a.listen, "listen", "", "certify a client that connects to this `URL`")
	flags.StringVar(&a.exec, "exec", "", "with --listen, start `CMD` for each spec; {url} {host} {port} are filled in")
	flags.StringVar(&a.adapter, "adapter", "", "with --listen, drive the client through `CMD`, which reports what its application saw")
	flags.StringArrayVar(&o.Only, "only", nil, "run only the specs whose id, requirement or test case matches `GLOB`")
	flags.StringArrayVar(&o.Skip, "skip", nil, "leave out the specs that match `GLOB`")
	flags.BoolVar(&o.AllCaptures, "captures", false, "write a capture of every spec, not only of those that went wrong")
	plan := flags.Bool("plan", false, "print what would run, what it needs and how long it takes, and stop")
	resume := flags.Bool("resume", false, "go on from the report in --out")
	gate, loadProfile, link, seed := gateFlags(cmd), startFlag(cmd), netFlag(cmd), seedFlag(cmd)
	wait, shard, limit := waitFlag(cmd), shardFlag(cmd), timeoutFlag(cmd)
	parallel := parallelFlag(cmd, "how many specs run at once; by default, what suits the target")

	cmd.RunE = func(cmd *cobra.Command, urls []string) (err error) {
		if flags.Changed("start") && (a.reference || a.listen != "") {
			return errors.New("--start runs a server, so it goes with neither --listen nor --reference")
		}
		if a.profile, err = loadProfile(urls); err != nil {
			return err
		}
		a.urls = urls
		if err := a.resolve(&o); err != nil {
			return err
		}
		if *resume {
			if o.Earlier, err = results.Load(filepath.Join(gate.out, results.JSONFile)); err != nil {
				return fmt.Errorf("--resume needs an earlier run's report in --out: %w", err)
			}
		}
		report := gate.newReport(a.profile)
		report.Seed, report.Net = *seed, link.Spec
		progress := &progress{out: cmd.OutOrStdout(), form: gate.terminal()}
		o.Seed, o.Link, o.Wait, o.Shard, o.Parallel, o.Captures, o.Progress = *seed, link.Link, *wait, *shard, *parallel, gate.out, progress

		ctx, cancel := limit()
		defer cancel()
		if *plan {
			return certify.Preview(ctx, o, report, cmd.OutOrStdout())
		}
		if err := gate.prepare(); err != nil {
			return err
		}
		if a.listen != "" {
			o.Save, o.Keyboard = gate.saveSoFar, keyboard(cmd.InOrStdin())
		}
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), runMemory)))
		if a.reference {
			defer debug.SetGCPercent(debug.SetGCPercent(searchingGCPercent))
		}
		err = certify.Run(ctx, o, report)
		progress.stop()
		if err != nil {
			return err
		}
		for i, s := range report.Specs {
			if s.Verdict != reports.Pass && s.Verdict != reports.NA || len(s.InPassing) > 0 {
				report.Specs[i].Rerun = a.rerun(cmd, s, report, o.Targets)
			}
		}
		return gate.end(ctx, report)
	}
	return cmd
}

// resolve turns the words into targets.
func (a *runArgs) resolve(o *certify.Options) (err error) {
	var spanning []*specs.Target
	switch {
	case a.reference && (len(a.urls) > 0 || a.listen != ""), a.listen != "" && len(a.urls) > 0:
		return errors.New("give one of: URLs, --listen, --reference")
	case a.exec != "" && a.listen == "":
		return errors.New("--exec goes with --listen")
	case a.adapter != "" && (a.listen == "" || a.exec != ""):
		return errors.New("--adapter goes with --listen, in the place of --exec")
	case len(a.defects) > 0 && !a.reference:
		return errors.New("--defect goes with --reference")
	case a.reference:
		o.Reference, o.Quirks = specs.Suites(), a.defects
		return checkQuirks(a.defects, o.Reference, codec.Server, codec.Client)
	case a.listen != "":
		a.urls = []string{a.listen}
	case len(a.urls) == 0:
		a.urls, o.Claimed = a.profile.URLs(), true
		if spanning, err = protocols.Spanning(a.profile); err != nil {
			return err
		}
	}
	if len(a.urls)+len(spanning) == 0 {
		return errors.New("there is no target: give a URL, a profile with a target, --listen or --reference")
	}
	for _, raw := range a.urls {
		targets, err := protocols.ParseURL(raw, a.profile)
		if err != nil {
			return err
		}
		if a.adapter != "" {
			targets, err = behindAdapter(targets, a.adapter)
			if err != nil {
				return err
			}
		}
		for _, t := range targets {
			if a.listen != "" {
				t.Side, t.Exec = codec.Client, a.exec
				t.Secrets = slices.Concat(t.Secrets, shell.Secrets(a.exec))
			}
			if !slices.ContainsFunc(o.Targets, func(u *specs.Target) bool { return u.URL == t.URL && u.Suite == t.Suite }) {
				o.Targets = append(o.Targets, t)
			}
		}
	}
	o.Targets = append(o.Targets, spanning...)
	return nil
}

// rerun returns the command that runs one spec alone.
func (a *runArgs) rerun(cmd *cobra.Command, s results.Spec, r *results.Report, targets []*specs.Target) string {
	line := commandLine{"mqdrill", "run"}
	if i := slices.IndexFunc(targets, func(t *specs.Target) bool { return t.URL == s.Target }); i < 0 {
		line.add("--reference")
	} else if a.listen != "" {
		line.add("--listen")
		line.addURL(targets[i])
		line.addCommand("--exec", a.exec)
		line.addCommand("--adapter", a.adapter)
	} else if targets[i].Ends == nil && targets[i].Nodes == nil { // or else the profile alone names it
		line.addURL(targets[i])
	}
	line.addStart(cmd)
	for _, name := range a.defects {
		line.addFlag("--defect", name)
	}
	line.addFlag("-p", a.profile.Path)
	line.addFlag("--only", s.ID)
	line.addFlag("--net", r.Net)
	line.addFlag("--seed", fmt.Sprint(r.Seed))
	return line.String()
}
