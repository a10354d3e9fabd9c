package runner

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/internal/netem/capture"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/runner/internal/audit"
	"github.com/mqdrill/mqdrill/specs"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Judge the traffic in a pcap or pcapng file",
		Example: `  mqdrill check trouble.pcapng
  mqdrill check tls.pcap.gz --keylog keys.log
  mqdrill check midstream.pcap --as 1884=mqtt5
  tcpdump -i lo -U -c 1000 -w - port 1883 | mqdrill check -`,
		Args: arguments(1, 1),
	}
	gate, loadProfile, source, limit := gateFlags(cmd), profileFlag(cmd), captureFlags(cmd), timeoutFlag(cmd)
	complete := completeFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		profile, err := loadProfile()
		if err != nil {
			return err
		}
		// Little is allocated for each packet, so collecting sooner costs little, and it lowers the peak.
		defer debug.SetGCPercent(debug.SetGCPercent(40))
		ctx, cancel := limit()
		defer cancel()
		in, err := source.open(ctx, args[0])
		if err != nil {
			return err
		}
		in.Complete = *complete
		report, err := gate.begin(profile)
		if err != nil {
			return err
		}
		if err := audit.Check(ctx, in, profile, report); err != nil {
			return err
		}
		printFlows(cmd.OutOrStdout(), report.Flows)
		var more []string
		if in.Complete {
			more = []string{"--complete"}
		}
		for i := range report.Findings {
			report.Findings[i].Rerun = source.rerun(args[0], nil, profile.Path, more...)
		}
		return gate.end(ctx, report)
	}
	return cmd
}

func completeFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("complete", false, "the traffic is all that the broker has had, and it has no bridges, rewriting or access rules: judge leaks, copies and losses too")
}

// printFlows lists the first flows, under the numbers that `replay --flow` takes.
func printFlows(w io.Writer, flows []results.Flow) {
	const most = 20
	for i, f := range flows[:min(len(flows), most)] {
		fmt.Fprintf(w, "#%-3d %-9s %s -> %s, %s\n", i+1, f.Suite, f.Client, f.Server, words.Count(f.Packets, "packet"))
		for _, note := range f.Notes {
			fmt.Fprintln(w, "    ", words.Printable(note))
		}
	}
	if len(flows) > most {
		fmt.Fprintf(w, "%d more flows are in the report.\n", len(flows)-most)
	}
}

// captureSource is the flags that say how a capture is read.
type captureSource struct {
	cmd    *cobra.Command
	keyLog string
	as     []string
	memory *int
}

// captureMemory is the default budget for reading a capture.
const captureMemory = 256 << 20

func captureFlags(cmd *cobra.Command) *captureSource {
	s := &captureSource{cmd: cmd}
	cmd.Flags().StringVar(&s.keyLog, "keylog", "", "decrypt TLS with the secrets in this `FILE`, as SSLKEYLOGFILE writes them")
	cmd.Flags().StringSliceVar(&s.as, "as", nil, "read the flows to a server's port as this suite: `PORT=SUITE`")
	s.memory = memoryFlag(cmd, captureMemory, "the most to hold while a capture is read, over all its flows")
	return s
}

// open returns a capture that stays open until ctx ends. The path "-" is standard input.
func (s *captureSource) open(ctx context.Context, path string) (audit.Source, error) {
	source := audit.Source{Name: path, As: s.as, Memory: memory.NewBudget(*s.memory)}
	if s.cmd.Flags().Changed("keylog") {
		f, err := os.Open(s.keyLog)
		if err != nil {
			return source, err
		}
		defer f.Close()
		if source.Keys, err = capture.ReadKeyLog(f); err != nil {
			return source, fmt.Errorf("%s: %w", s.keyLog, err)
		}
	}
	if path != "-" {
		f, err := os.Open(path)
		if err == nil {
			source.In = f
			context.AfterFunc(ctx, func() { _ = f.Close() })
		}
		return source, err
	}
	// A read of standard input cannot be cancelled, but a read of this pipe can.
	in, out := io.Pipe()
	go func() {
		_, err := io.Copy(out, s.cmd.InOrStdin())
		out.CloseWithError(err)
	}()
	context.AfterFunc(ctx, func() { _ = out.Close() })
	source.Name, source.In = "standard input", in
	return source, nil
}

// rerun returns the command again, with what decides its findings. Only a replay has a target.
func (s *captureSource) rerun(path string, target *specs.Target, profile string, more ...string) string {
	line := commandLine{"mqdrill", s.cmd.Name()}
	line.add(path)
	if target != nil {
		line.addTarget(target)
	}
	line.addStart(s.cmd)
	line.addFlag("-p", profile)
	line.addFlag("--keylog", s.keyLog)
	line.addFlag("--as", strings.Join(s.as, ","))
	line.add(more...)
	return line.String()
}
