package fuzz

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/userfile"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// fileFormat is the version of a finding's file that this package writes.
const fileFormat = 1

// File is a saved finding.
type File struct {
	Format      int    `yaml:"format"`
	Suite       string `yaml:"suite"`
	Kind        string `yaml:"kind"`
	Requirement string `yaml:"requirement"`
	Seen        string `yaml:"seen"`
	Cases       []struct {
		Seed   uint64 `yaml:"seed"`
		Prefix string `yaml:"prefix"`
		Steps  []struct {
			Send  string `yaml:"send"`
			Login bool   `yaml:"login"`
			Await bool   `yaml:"await"`
			Split int    `yaml:"split"`
		} `yaml:"steps"`
	} `yaml:"cases"`
}

func writeFile(w io.Writer, t *specs.Target, finding results.Finding, cases ...Case) error {
	var b bytes.Buffer
	fmt.Fprintf(&b, "# A finding of `mqdrill fuzz`. Play it with: mqdrill replay FILE URL\nformat: %d\nsuite: %s\nkind: %s\n", fileFormat, t.Suite.Name, finding.Kind)
	if finding.Requirement != "" {
		fmt.Fprintf(&b, "requirement: %s\n", finding.Requirement)
	}
	fmt.Fprintf(&b, "seen: %+q\ncases:\n", words.Printable(finding.Seen))
	for _, c := range cases {
		fmt.Fprintf(&b, "  - seed: %d\n    prefix: %s\n    steps:\n", c.Seed, c.Prefix)
		for _, step := range c.Steps {
			shown := t.Secrets.Redacted(t.Scheme.Format, &netem.Event{Kind: netem.Packet, From: codec.Client, Data: step.Data})
			fmt.Fprintf(&b, "      # %s\n", words.Printable(evidence.Line(t.Scheme.Format, &shown).Text))
			if step.Login {
				b.WriteString("      - login: true  # made again from the credentials given to replay\n")
			} else {
				fmt.Fprintf(&b, "      - send: \"% x\"\n", step.Data)
			}
			if step.Split > 0 {
				fmt.Fprintf(&b, "        split: %d\n", step.Split)
			}
			if step.Await {
				b.WriteString("        await: true\n")
			}
		}
	}
	_, err := b.WriteTo(w)
	return err
}

// LoadFile reads a saved finding.
func LoadFile(path string) (*File, error) {
	f := new(File)
	if err := userfile.LoadYAML(path, f); err != nil {
		return nil, err
	}
	if f.Format != fileFormat || len(f.Cases) == 0 {
		return nil, fmt.Errorf("%s is not a finding of format %d with at least one case", path, fileFormat)
	}
	return f, nil
}

func (f *File) cases(k *cook) ([]Case, error) {
	var cases []Case
	for i, saved := range f.Cases {
		c := Case{Seed: saved.Seed, Prefix: cmp.Or(saved.Prefix, prefixOf(saved.Seed, i))}
		logins := k.logins(c)
		for j, s := range saved.Steps {
			step := Step{Await: s.Await, Login: s.Login, Split: s.Split}
			var err error
			if step.Data, err = hex.DecodeString(strings.Join(strings.Fields(s.Send), "")); err != nil {
				return nil, fmt.Errorf("case %d, step %d: send needs pairs of hex digits", i+1, j+1)
			}
			if s.Login && len(logins) == 0 {
				return nil, fmt.Errorf("case %d, step %d: %s has no login to put here", i+1, j+1, f.Suite)
			} else if s.Login {
				step.Data, logins = logins[0], logins[1:]
			}
			c.Steps = append(c.Steps, step)
		}
		if len(c.Steps) == 0 {
			return nil, fmt.Errorf("case %d has no steps", i+1)
		}
		cases = append(cases, c)
	}
	return cases, nil
}

// Replay plays the file's cases against a target that has answered a hello, and reports what they draw.
func (f *File) Replay(ctx context.Context, t *specs.Target, link netem.Link, report *results.Report) error {
	if t.Suite.Generator == nil {
		return errors.New(t.Suite.Name + " cannot be fuzzed")
	}
	fr := &front{cook: cook{target: t}, player: player{target: t, link: link}, verdicts: map[string]reports.Verdict{}}
	cases, err := f.cases(&fr.cook)
	if err != nil {
		return err
	}
	fr.lookout = newLookout(ctx, t)
	defer fr.lookout.stop()
	patience := fr.careful()
	if len(cases) > 1 {
		patience /= 4
	}
	for i, c := range cases {
		res := fr.play(ctx, c, patience, true)
		hello := fr.healthAfter(ctx, res)
		if ctx.Err() != nil {
			break
		}
		report.Stats.Cases++
		flow := results.Flow{Suite: t.Suite.Name, Server: t.Endpoint.Address, Transcript: res.transcript()}
		for _, e := range res.trace.Events {
			if flow.Client = e.Flow.Client.String(); e.Kind == netem.Packet {
				flow.Packets++
			}
		}
		report.Flows = append(report.Flows, flow)
		for _, v := range res.violations {
			if !slices.ContainsFunc(report.Findings, func(f results.Finding) bool { return f.Requirement == v.Requirement }) {
				finding := findingOf(t, v, res)
				finding.Flow, fr.verdicts[v.Requirement] = i+1, v.Level.Broken()
				report.Findings = append(report.Findings, finding)
			}
		}
		if hello != nil {
			finding := outageOf(t, hello, res)
			finding.Flow, finding.Seen = i+1, fmt.Sprintf("after case %d, %s", i+1, finding.Seen)
			report.Findings = append(report.Findings, finding)
			break
		}
	}
	if !slices.ContainsFunc(report.Findings, func(g results.Finding) bool { return g.Requirement == f.Requirement }) {
		report.Notes = append(report.Notes, "the saved "+strings.TrimSpace(f.Kind+" "+f.Requirement)+" did not occur")
	}
	fr.finishChores(ctx, 1, report)
	report.Requirements = evidence.Requirements(t.Suite, fr.verdicts)
	return nil
}
