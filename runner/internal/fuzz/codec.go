package fuzz

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/vectors/mangle"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/search"
	"github.com/mqdrill/mqdrill/specs"
)

const (
	codecBatch = 256
	// A decoder may allocate this much, and this much more for each byte of its input.
	baseAllowance, byteAllowance = 1 << 20, 8 << 10
	// maxKept is the largest input that joins the corpus.
	maxKept = 4 << 10
)

// codecCampaign fuzzes our decoder of one format and, if there is one, holds another against it.
type codecCampaign struct {
	campaign
	*Inputs
	theirs   *pipe
	skips    skips
	smallest map[string]codecFinding
}

type codecFinding struct {
	Input
	kind, rule, seen string
}

// Codec fuzzes a wire format. With a command, that is the user's decoder, which speaks the pipe protocol.
func Codec(ctx context.Context, o Options, suite *specs.Suite, scheme specs.Scheme, command string, report *results.Report) error {
	c := &codecCampaign{
		campaign: campaign{Options: o, report: report, began: time.Now(), states: map[string]bool{}, found: findings{Files: search.Files{Dir: o.Dir, Report: report}}},
		Inputs:   NewInputs(suite, scheme), smallest: map[string]codecFinding{},
	}
	for _, packet := range o.Seeds[suite] {
		c.Corpus = append(c.Corpus, Input{Packet: packet})
	}
	if command != "" {
		c.theirs = &pipe{command: command}
		defer c.theirs.stop()
	}
	var err error
	for told := time.Now(); err == nil && ctx.Err() == nil && (o.Time == 0 || time.Since(c.began) < o.Time) && (c.Share() == 0 || c.cases < c.Share()); {
		err = c.batch(ctx)
		if time.Since(told) > 200*time.Millisecond && c.Status != nil {
			c.Status(search.Status{Cases: c.cases, States: len(c.states), Findings: len(c.smallest), Elapsed: time.Since(c.began)})
			told = time.Now()
		}
	}
	report.Stats = results.Stats{Cases: c.cases, Seconds: time.Since(c.began).Seconds()}
	c.finish()
	switch {
	case err != nil || ctx.Err() != nil:
	case !c.skips.sufficient():
		return fmt.Errorf("%v; a verdict needs ok or reject for a quarter of a side's legal packets, and then for a quarter of its illegal ones", &c.skips)
	case c.skips.any():
		report.Notes = append(report.Notes, c.skips.String())
	}
	return err
}

func (c *codecCampaign) batch(ctx context.Context) error {
	batch := make([]Input, codecBatch)
	if c.Share() > 0 {
		batch = batch[:min(codecBatch, c.Share()-c.cases)]
	}
	for i := range batch {
		batch[i] = c.Nth(c.Seed, c.Number(c.cases+i))
	}
	sound := batch[:0]
	for _, in := range batch {
		if c.cases++; c.exercise(in) {
			sound = append(sound, in)
		}
	}
	if c.theirs == nil {
		return nil
	}
	return c.theirs.ask(ctx, sound, func(in Input, answer error) {
		kind := c.scheme.Format.Type(in.From, in.Packet)
		_, ours := c.scheme.Format.Recode(in.From, in.Packet)
		c.skips.count(in.From, ours == nil, answer)
		if fault, ok := errors.AsType[*pipeFault](answer); ok {
			c.note(fault.kind+kind+variable.ReplaceAllString(fault.how, ""), codecFinding{in, fault.kind, "", fault.how})
		} else if how, rule := c.Disagreement(in, answer); how != "" && answer != nil {
			c.note(kind+variable.ReplaceAllString(answer.Error(), ""), codecFinding{in, difference, rule, how})
		} else if how != "" {
			c.note(faultOf(ours), codecFinding{in, difference, rule, how})
		}
	})
}

// bounded is [mangle.Exercise] within an allowance of memory. The count is the whole process's, so an excess must repeat.
func (c *codecCampaign) bounded(in Input) error {
	const tries = 8
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var used uint64
	for range tries {
		metrics.Read(allocated)
		before := allocated[0].Value.Uint64()
		err := mangle.Exercise(c.scheme.Format, in.From, in.Packet)
		metrics.Read(allocated)
		if used = allocated[0].Value.Uint64() - before; err != nil || used <= uint64(baseAllowance+byteAllowance*len(in.Packet)) {
			return err
		}
	}
	return fmt.Errorf("%d bytes were allocated for %d", used, len(in.Packet))
}

// exercise holds our own codec to its contract, and reports whether it kept it.
func (c *codecCampaign) exercise(in Input) (sound bool) {
	format := c.scheme.Format
	defer func() {
		if p := recover(); p != nil {
			how := fmt.Sprint("mqdrill's decoder panics: ", p)
			c.note(variable.ReplaceAllString(how, ""), codecFinding{in, crash, "", how})
		}
	}()
	err := c.bounded(in)
	state := in.From.String() + format.Type(in.From, in.Packet)
	if err != nil {
		c.note(state, codecFinding{in, difference, "", "mqdrill's own codec: " + err.Error()})
		return false
	}
	if _, err := format.Recode(in.From, in.Packet); err != nil {
		state += faultOf(err)
	}
	if !c.states[state] && len(in.Packet) <= maxKept && len(c.Corpus) < maxCorpus {
		c.states[state], c.Corpus = true, append(c.Corpus, in)
	}
	return true
}

// note keeps the smallest input of each kind of finding.
func (c *codecCampaign) note(key string, f codecFinding) {
	old, known := c.smallest[key]
	if !known && len(c.smallest) >= maxFindings {
		return
	}
	if c.found.claim(key); !known || len(f.Packet) < len(old.Packet) {
		c.smallest[key] = f
	}
}

func (c *codecCampaign) finish() {
	for _, key := range slices.Sorted(maps.Keys(c.smallest)) {
		f := c.smallest[key]
		r, _ := protocols.Rule(c.suite, f.rule)
		level := cmp.Or(r.Level, reports.Must)
		finding := results.Finding{
			Suite: c.suite.Name, Requirement: f.rule, Level: level, Side: f.From.Other().String(), Kind: f.kind, Seen: f.seen,
			Acceptable: "a decoder accepts what is legal, rejects what is not, and survives both",
		}
		if f.kind == difference && f.rule != "" { // the decoder took a packet that breaks the rule
			finding.Impact = reports.Leniency
		}
		if f.kind != crash || c.theirs != nil {
			finding.Transcript = []results.Line{evidence.Line(c.scheme.Format, &netem.Event{Flow: &netem.Flow{ID: 1}, Kind: netem.Packet, From: f.From, Data: f.Packet})}
		}
		c.found.add(key, finding, ".txt", func(w io.Writer) error { _, err := fmt.Fprintln(w, f.Input); return err })
	}
	c.found.finish()
	c.tell()
	c.report.Requirements = evidence.Requirements(c.suite, nil)
}
