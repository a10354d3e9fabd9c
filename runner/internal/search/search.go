// Package search holds what the commands that search at random have in common: their bounds, their status, and how findings are saved.
package search

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"regexp"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner/internal/folder"
)

// Options bound a campaign.
type Options struct {
	// It ends after Time or after Cases, whichever is set and comes first.
	Time  time.Duration
	Cases int
	Seed  uint64
	Shard results.Shard
	// Dir is the report's folder, in which findings are saved. With "" they are not.
	Dir string
	// Status, if set, is told the figures a few times a second.
	Status func(Status)

	// The rest are for live targets.
	Parallel int
	Link     netem.Link
	Wait     time.Duration
	Quirks   []string
}

// Status is how far a campaign has come.
type Status struct {
	Cases, States, Findings int
	Elapsed                 time.Duration
	// Latest, if set, says what has just happened, in place of the figures.
	Latest string
}

func (s Status) String() string {
	if s.Latest != "" {
		return fmt.Sprintf("%v: %s", s.Elapsed.Round(time.Second), s.Latest)
	}
	return fmt.Sprintf("%v: %s, %.0f a second, %s, %s", s.Elapsed.Round(time.Second), words.Count(s.Cases, "case"),
		float64(s.Cases)/max(s.Elapsed.Seconds(), 1e-3), words.Count(s.States, "state"), words.Count(s.Findings, "finding"))
}

// Share returns how many cases this shard runs, or 0 for no limit.
func (o *Options) Share() int {
	if n := max(o.Shard.Count, 1); o.Cases > 0 {
		return max((o.Cases+n-max(o.Shard.Index, 1))/n, 1)
	}
	return 0
}

// Number returns the campaign-wide number of this shard's nth case.
func (o *Options) Number(n int) int { return n*max(o.Shard.Count, 1) + max(o.Shard.Index-1, 0) }

// Files saves the findings of one report.
type Files struct {
	Dir    string
	Report *results.Report
	counts map[string]int
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9.-]+`)

// Save writes the file that reproduces a finding, and links the finding to it.
func (f *Files) Save(finding *results.Finding, extension string, write func(io.Writer) error) {
	if f.Dir == "" {
		return
	}
	name := unsafeInName.ReplaceAllString(finding.Suite+"-"+cmp.Or(finding.Requirement, finding.Kind), "-")
	if f.Report.Shard.Count > 1 {
		name += fmt.Sprintf("-s%d", f.Report.Shard.Index)
	}
	if f.counts == nil {
		f.counts = map[string]int{}
	}
	f.counts[name]++
	var err error
	finding.File, err = folder.Write(f.Dir, path.Join("findings", fmt.Sprintf("%s-%d%s", name, f.counts[name], extension)), write)
	if err != nil {
		finding.File, f.Report.Notes = "", append(f.Report.Notes, "a finding was not saved: "+err.Error())
	}
}
