package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/internal/reports/forms"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/folder"
	"github.com/mqdrill/mqdrill/runner/internal/known"
)

// gate is what every command that judges has in common: the report's folder, the known failures and the exit code.
type gate struct {
	cmd                        *cobra.Command
	out, knownPath, writeKnown string
	strict, verbose            bool
	failOn                     impacts
	known                      *known.List

	folder folder.Folder
	// writes are the files that the command puts at the top of the folder.
	writes []string
	// clearsLate is set if the folder is cleared only once the command is sure to write.
	clearsLate bool
}

// gateFlags adds --out, --known, --write-known, --strict, --fail-on and --verbose.
func gateFlags(cmd *cobra.Command) *gate {
	g, flags := &gate{cmd: cmd, out: "mqdrill-report", writes: folder.Report}, cmd.Flags()
	flags.VarP(outValue{g}, "out", "o", "the `DIR` for the reports and captures")
	flags.StringVar(&g.knownPath, "known", "", "a `FILE` of accepted failures, as --write-known writes it")
	flags.StringVar(&g.writeKnown, "write-known", "", "start or update such a `FILE`, so that it accepts this run's failures")
	flags.BoolVar(&g.strict, "strict", false, "a broken SHOULD fails the gate too")
	flags.Var(&g.failOn, "fail-on", "only failures with one of these `IMPACTS` fail the gate: crash,loss,leak,corruption,interop,leniency")
	flags.BoolVarP(&g.verbose, "verbose", "v", false, "print a line for each spec, and all the evidence")
	_ = cmd.MarkFlagDirname("out")
	return g
}

// prepare reads the known failures and checks, before any work is done, that its results can be kept.
func (g *gate) prepare() (err error) {
	if g.known, err = known.Load(g.knownPath); err != nil {
		return err
	}
	if err := writable(g.out, true); err != nil {
		return fmt.Errorf("cannot write the report to %q: %w; choose a folder with --out", g.out, err)
	}
	if g.clearsLate {
		if err := g.folder.Clear(); err != nil {
			return err
		}
	}
	if err := g.folder.Claim(g.writes...); err != nil {
		return err
	}
	if g.writeKnown != "" {
		file, err := known.Updatable(g.writeKnown)
		if err != nil {
			return err
		}
		if err := writable(filepath.Dir(file), false); err != nil {
			return fmt.Errorf("cannot write %q: %w", g.writeKnown, err)
		}
	}
	return nil
}

// begin prepares the gate, and returns the report to fill in.
func (g *gate) begin(profile *profiles.Profile) (*results.Report, error) {
	if err := g.prepare(); err != nil {
		return nil, err
	}
	return g.newReport(profile), nil
}

func (g *gate) newReport(profile *profiles.Profile) *results.Report {
	return &results.Report{
		Tool: ownVersion(), Command: g.cmd.Name(), Started: time.Now(), Strict: g.strict, FailOn: g.failOn,
		Product: results.Product{Name: profile.Product.Name.Text, Version: profile.Product.Version.Text},
	}
}

// saveSoFar writes report.json alone, for a run that may not reach its end.
func (g *gate) saveSoFar(r *results.Report) error {
	r.Conclude()
	return results.WriteFile(filepath.Join(g.out, results.JSONFile), r.WriteJSON)
}

func writable(dir string, create bool) (err error) {
	if create {
		err = os.MkdirAll(dir, 0o755)
	}
	if err == nil {
		var f *os.File
		if f, err = os.CreateTemp(dir, ".mqdrill-"); err == nil {
			err = errors.Join(f.Close(), os.Remove(f.Name()))
		}
	}
	if path, ok := errors.AsType[*os.PathError](err); ok {
		return path.Err
	}
	return err
}

// end concludes the report, saves and prints it, and returns the gate's exit code
// as an error. If ctx has ended, the report says that the work was cut short.
func (g *gate) end(ctx context.Context, r *results.Report) error {
	if cause := context.Cause(ctx); errors.Is(cause, errInterrupted) || errors.Is(cause, context.Canceled) {
		r.Interrupted = true
	} else if cause != nil {
		r.Problems = append(r.Problems, cause.Error())
	}
	if g.folder.FollowsUp {
		r.Notes = append(r.Notes, "an earlier run's captures and findings were left in "+g.out+", as this command read one of them")
	}
	elapsed := time.Since(r.Started)
	r.DurationMS, r.Started = elapsed.Milliseconds(), r.Started.UTC().Truncate(time.Millisecond)
	if r.Stats.Seconds == 0 {
		r.Stats.Seconds = elapsed.Seconds()
	}
	g.known.Apply(r)
	return g.publish(r)
}

func (g *gate) terminal() forms.Terminal {
	return forms.Terminal{Color: useColor(g.cmd.OutOrStdout()), Verbose: g.verbose}
}

// publish saves and prints a concluded report, and returns the gate's exit code as an error.
func (g *gate) publish(r *results.Report) error {
	stdout := g.cmd.OutOrStdout()
	err := forms.Save(r, g.out)
	_ = g.terminal().Write(stdout, r) // a closed pipe must not change the verdict
	if err == nil {
		fmt.Fprintln(stdout, "Report:", words.Printable(filepath.Join(g.out, "report.html")))
	}
	code := r.ExitCode()
	if g.writeKnown != "" && !r.Interrupted && len(r.Problems) == 0 {
		err = errors.Join(err, known.Update(g.writeKnown, r))
	} else if g.writeKnown != "" {
		fmt.Fprintln(stdout, words.Printable(g.writeKnown), "was not written, as the run did not reach its end.")
	}
	switch {
	case err != nil && !r.Interrupted:
		return err
	case code == results.ExitPassed:
		return nil
	}
	return exitError{code, err}
}

// impacts is the value of --fail-on.
type impacts []reports.Impact

func (i *impacts) String() string { return strings.Trim(fmt.Sprint(*i), "[]") }
func (*impacts) Type() string     { return "impacts" }

func (i *impacts) Set(text string) error {
	chosen := slices.Clone(*i)
	for word := range strings.SplitSeq(text, ",") {
		impact := reports.Impact(strings.ToLower(strings.TrimSpace(word)))
		if !slices.Contains(reports.Impacts, impact) {
			return fmt.Errorf("the impacts are %v", reports.Impacts)
		}
		chosen = append(chosen, impact)
	}
	*i = slices.DeleteFunc(slices.Clone(reports.Impacts), func(impact reports.Impact) bool { return !slices.Contains(chosen, impact) })
	return nil
}
