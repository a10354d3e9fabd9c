package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/runner/internal/audit"
	"github.com/mqdrill/mqdrill/runner/internal/explore"
	"github.com/mqdrill/mqdrill/runner/internal/folder"
	"github.com/mqdrill/mqdrill/runner/internal/fuzz"
	"github.com/mqdrill/mqdrill/runner/internal/launch"
	"github.com/mqdrill/mqdrill/runner/internal/search"
	"github.com/mqdrill/mqdrill/specs"
)

// replayCaptureFile holds the live traffic, within the report's folder.
const replayCaptureFile = "replay.pcapng"

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay FILE {URL | --listen URL --adapter CMD}",
		Short: "Play a capture, or a finding of fuzz or explore, against a live server",
		Example: `  mqdrill replay trouble.pcapng mqtt://127.0.0.1:1883
  mqdrill replay trouble.pcapng amqp://user:password@127.0.0.1 --flow 2 --flow 3 --speed 1
  mqdrill replay device.pcap coap://127.0.0.1 --verbatim --net lossy`,
		Args: arguments(1, 2),
	}
	var p audit.Replay
	flags := cmd.Flags()
	flags.StringSliceVar(&p.Flows, "flow", nil, "play only this `FLOW`: its number as check lists it, or an address with or without its port")
	flags.BoolVar(&p.Verbatim, "verbatim", false, "send the recorded client ids, topics and queues, and the requests that change resources")
	flags.BoolVar(&p.Credentials, "recorded-credentials", false, "send the capture's passwords and tokens to this URL")
	flags.Var(speedValue{&p.Speed}, "speed", "keep the recorded pace, times this factor; by default each packet goes as soon as it can")
	gate, loadProfile, source, link, seed := gateFlags(cmd), startFlag(cmd), captureFlags(cmd), netFlag(cmd), seedFlag(cmd)
	wait, limit, client := waitFlag(cmd), timeoutFlag(cmd), adapterFlags(cmd)

	gate.writes = slices.Concat(folder.Report, folder.Replay)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		urls, err := client.urls(cmd, args[1:])
		if err != nil {
			return err
		}
		if len(urls) == 0 {
			return fmt.Errorf("give a file and a URL: %s", cmd.UseLine())
		}
		profile, err := loadProfile(urls)
		if err != nil {
			return err
		}
		if strings.Contains(args[0], "://") && !strings.Contains(urls[0], "://") {
			return fmt.Errorf("the file comes first: %s", cmd.UseLine())
		}
		if p.Targets, err = protocols.ParseURL(urls[0], profile); err != nil {
			return err
		}
		if p.Targets, err = client.adapt(cmd, p.Targets); err != nil {
			return err
		}
		ctx, cancel := limit()
		defer cancel()
		var finding *savedFinding
		if extension := strings.ToLower(filepath.Ext(args[0])); extension == ".yaml" || extension == ".yml" {
			finding, err = loadFinding(args[0])
		} else {
			p.Source, err = source.open(ctx, args[0])
		}
		if err != nil {
			return err
		}
		switch ofClient := finding != nil && finding.side == codec.Client; {
		case ofClient && client.listen == "":
			return fmt.Errorf("%s is a history of a client: give --listen and --adapter in the place of the URL", args[0])
		case !ofClient && client.listen != "":
			return fmt.Errorf("%s is to be played against a server: give its URL in the place of --listen", args[0])
		}
		report, err := gate.begin(profile)
		if err != nil {
			return err
		}
		report.Seed, report.Net = *seed, link.Spec

		var live bytes.Buffer
		p.Job, p.Wait, p.Capture = specs.Job{Seed: *seed, Link: link.Link}, *wait, &live
		launch.With(ctx, p.Targets, p.Wait, report, func() {
			if finding != nil {
				err = replayFinding(ctx, finding, p, report)
			} else {
				err = p.Run(ctx, report)
			}
		})
		if err != nil {
			return err
		}
		saved := saveReplay(&live, gate.out, report)
		for i := range report.Findings {
			f := &report.Findings[i]
			if f.Rerun = source.rerun(args[0], p.Targets[0], profile.Path, replayChoices(cmd)...); saved {
				f.File = replayCaptureFile
			}
		}
		printFlows(cmd.OutOrStdout(), report.Flows)
		return gate.end(ctx, report)
	}
	return cmd
}

// savedFinding is a file of fuzz's or of explore's.
type savedFinding struct {
	suite  string
	side   codec.Side
	replay func(context.Context, *specs.Target, search.Options, *results.Report) error
}

func loadFinding(path string) (*savedFinding, error) {
	if explore.IsFile(path) {
		file, err := explore.LoadFile(path)
		if err != nil {
			return nil, err
		}
		return &savedFinding{file.Suite, file.Against(), func(ctx context.Context, t *specs.Target, o search.Options, report *results.Report) error {
			file.Replay(ctx, t, o, report)
			return nil
		}}, nil
	}
	file, err := fuzz.LoadFile(path)
	if err != nil {
		return nil, err
	}
	return &savedFinding{file.Suite, codec.Server, func(ctx context.Context, t *specs.Target, o search.Options, report *results.Report) error {
		return file.Replay(ctx, t, o.Link, report)
	}}, nil
}

// replayFinding plays a finding that was saved, and adds what it draws to the report.
func replayFinding(ctx context.Context, file *savedFinding, p audit.Replay, report *results.Report) error {
	targets := slices.DeleteFunc(slices.Clone(p.Targets), func(t *specs.Target) bool { return t.Suite.Name != file.suite })
	if len(targets) == 0 {
		return fmt.Errorf("the finding is of the suite %q, which the URL does not name", file.suite)
	}
	if spoken := meet(ctx, targets, p.Wait, report); len(spoken) > 0 {
		return file.replay(ctx, spoken[0], search.Options{Link: p.Job.Link, Wait: p.Wait}, report)
	}
	return nil
}

func saveReplay(live *bytes.Buffer, dir string, r *results.Report) bool {
	if live.Len() == 0 {
		return false
	}
	err := results.WriteFile(filepath.Join(dir, replayCaptureFile), func(w io.Writer) error {
		_, err := live.WriteTo(w)
		return err
	})
	if err != nil {
		r.Notes = append(r.Notes, err.Error())
	}
	return err == nil
}

// replayChoices returns the flags that were given and that decide what is sent.
func replayChoices(cmd *cobra.Command) (words []string) {
	for _, name := range []string{"flow", "verbatim", "recorded-credentials", "speed", "net", "seed"} {
		if flag := cmd.Flag(name); flag.Changed {
			list := strings.TrimSuffix(strings.TrimPrefix(flag.Value.String(), "["), "]")
			words = append(words, "--"+name+"="+list)
		}
	}
	return words
}

// speedValue is --speed.
type speedValue struct{ factor *float64 }

func (speedValue) Type() string     { return "FACTOR" }
func (v speedValue) String() string { return strconv.FormatFloat(*v.factor, 'g', -1, 64) }

func (v speedValue) Set(text string) (err error) {
	if *v.factor, err = strconv.ParseFloat(strings.TrimSuffix(text, "x"), 64); err != nil || !(*v.factor >= 0.01 && *v.factor <= 1e6) {
		return errors.New("want a factor from 0.01 up, such as 1 for the recorded pace or 10 for ten times that")
	}
	return nil
}
