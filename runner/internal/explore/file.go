package explore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/userfile"
	"github.com/mqdrill/mqdrill/runner/internal/search"
	"github.com/mqdrill/mqdrill/specs"
)

// fileFormat is the version of a history's file that this package writes.
const fileFormat = 1

// File is a saved history.
type File struct {
	Format int    `yaml:"format"`
	Suite  string `yaml:"suite"`
	// Side is "client" in a history of a client.
	Side        string `yaml:"side"`
	Kind        string `yaml:"kind"`
	Requirement string `yaml:"requirement"`
	Impact      string `yaml:"impact"`
	Acceptable  string `yaml:"acceptable"`
	Seen        string `yaml:"seen"`
	// Seed is that of the link's random choices.
	Seed uint64 `yaml:"seed"`
	// Plays is how often a history that does not always fail is tried.
	Plays   int      `yaml:"plays"`
	History []string `yaml:"history"`

	steps history.History
}

const ofClient = "client"

// Against returns the side that the target plays.
func (f *File) Against() codec.Side {
	if f.Side == ofClient {
		return codec.Client
	}
	return codec.Server
}

func writeFile(w io.Writer, f results.Finding, p played, plays int) error {
	var b bytes.Buffer
	target, side := "URL", ""
	if p.Target.Side == codec.Client {
		target, side = "--listen URL --adapter CMD", "side: "+ofClient+"\n"
	}
	fmt.Fprintf(&b, "# A finding of `mqdrill explore`. Play it with: mqdrill replay FILE %s\nformat: %d\nsuite: %s\n%skind: %s\n", target, fileFormat, f.Suite, side, f.Kind)
	if f.Requirement != "" {
		fmt.Fprintf(&b, "requirement: %s\n", f.Requirement)
	}
	fmt.Fprintf(&b, "impact: %s\nacceptable: %+q\nseen: %+q\nseed: %d\n", f.Impact, words.Printable(f.Acceptable), words.Printable(f.Seen), p.seed)
	if plays > 1 {
		fmt.Fprintf(&b, "plays: %d\n", plays)
	}
	b.WriteString("history:\n")
	for _, step := range p.steps {
		fmt.Fprintf(&b, "  - %v\n", step)
	}
	_, err := b.WriteTo(w)
	return err
}

// IsFile reports whether a YAML file holds a history, and not a finding of `fuzz`.
func IsFile(path string) bool {
	text, _ := userfile.Read(path) // whoever loads it will say what is wrong
	var keys map[string]yaml.Node
	_ = yaml.Unmarshal([]byte(text), &keys)
	_, holds := keys["history"]
	return holds
}

// LoadFile reads a saved history.
func LoadFile(path string) (*File, error) {
	f := new(File)
	if err := userfile.LoadYAML(path, f); err != nil {
		return nil, err
	}
	suite, err := protocols.Lookup(f.Suite)
	switch {
	case f.Format != fileFormat:
		err = fmt.Errorf("want format: %d", fileFormat)
	case f.Plays < 0 || f.Plays > 1000:
		err = errors.New("plays needs a number from 1 to 1000")
	case f.Side != "" && f.Side != ofClient:
		err = errors.New("side is client, or is left out")
	case err != nil:
	case suite.HistoriesOf(f.Against()) == nil:
		err = fmt.Errorf("the suite %s has no histories", suite.Name)
	default:
		f.steps, err = suite.HistoriesOf(f.Against()).Vocabulary.Parse(f.History)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// Replay plays the history against a target that has answered a hello, and reports what it shows.
func (f *File) Replay(ctx context.Context, t *specs.Target, o search.Options, report *results.Report) {
	front := &front{player: newPlayer(ctx, t, o)}
	guard := newGuard([]*specs.Target{t}, o.Wait)
	p := played{front: front, seed: f.Seed, steps: f.steps}
	outage := guard.during(ctx, func(ctx context.Context) {
		for try := 0; try == 0 || try < f.Plays && len(p.Failures) == 0 && ctx.Err() == nil; try++ {
			p = front.play(ctx, p, nil)
			report.Stats.Cases++
		}
	})
	result := evidence.Report(p.Outcome)
	report.Flows = append(report.Flows, results.Flow{Suite: t.Suite.Name, Server: t.Endpoint.Address, Packets: len(p.Trace.Events), Transcript: result.Transcript})
	switch {
	case outage != nil:
		report.Findings = append(report.Findings, crashFinding(p, outage.Seen))
		return
	case !p.Verdict.Judged() && ctx.Err() == nil:
		report.Problems = append(report.Problems, "the history gave no verdict: "+result.Message)
	}
	for _, failure := range p.Failures {
		report.Findings = append(report.Findings, p.finding(failure))
	}
	if f.Kind != "" && !slices.ContainsFunc(report.Findings, func(g results.Finding) bool { return g.Requirement == f.Requirement }) {
		report.Notes = append(report.Notes, "the saved "+strings.TrimSpace(f.Kind+" "+f.Requirement)+" did not occur")
	}
	report.Requirements = evidence.Requirements(t.Suite, p.Judged)
}

// WriteSpec writes the history as the source of a spec, for the user's own tests. name is its slug's last part.
func (f *File) WriteSpec(w io.Writer, name string) error {
	suite, _ := protocols.Lookup(f.Suite) // it was checked when the file was read
	cited := f.Requirement
	if _, known := suite.Catalogue.Lookup(cited); !known {
		cited = suite.HistoriesOf(f.Against()).Cites
	}
	traits := fmt.Sprintf("specs.Cites(%q)", cited)
	if f.Against() == codec.Client {
		traits += ".Adapted()"
	}
	var b bytes.Buffer
	fmt.Fprintf(&b, "var _ = dsl.Describe(\"Findings\", func() {\n\tdsl.History(%q, %q, %s,\n", "findings/"+name, cmp.Or(f.Acceptable, "plays a history"), traits)
	for _, step := range f.steps {
		fmt.Fprintf(&b, "\t\t%q,\n", step)
	}
	b.WriteString("\t)\n})\n")
	_, err := b.WriteTo(w)
	return err
}
