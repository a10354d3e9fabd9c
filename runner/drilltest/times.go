package drilltest

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/formatter"
	"github.com/onsi/ginkgo/v2/reporters"
	"github.com/onsi/ginkgo/v2/types"
)

// timed gives each It the time that its spec took, and a failure the place where its spec is written.
// Ginkgo measures only the telling, as the specs ran side by side beforehand.
func (r *run) timed(report ginkgo.Report) ginkgo.Report {
	report.SpecReports = slices.Clone(report.SpecReports)
	for i := range report.SpecReports {
		it := &report.SpecReports[i]
		own, ours := r.took(*it)
		if !ours {
			continue
		}
		it.RunTime = own
		it.StartTime = it.EndTime.Add(-it.RunTime)
		if it.State == types.SpecStateFailed {
			it.Failure.Location = it.LeafNodeLocation
		}
	}
	return report
}

// takeOverFiles writes the report files that Ginkgo was asked for, with the specs' own times. It returns the configuration without them.
func (r *run) takeOverFiles(config types.ReporterConfig) types.ReporterConfig {
	files := []struct {
		path     string
		generate func(types.Report, string) error
	}{
		{config.JSONReport, reporters.GenerateJSONReport},
		{config.GoJSONReport, reporters.GenerateGoTestJSONReport},
		{config.JUnitReport, reporters.GenerateJUnitReport},
		{config.TeamcityReport, reporters.GenerateTeamcityReport},
	}
	if config.WillGenerateReport() {
		ginkgo.ReportAfterSuite("the report files", func(report ginkgo.Report) {
			for _, f := range files {
				if f.path == "" {
					continue
				}
				if err := f.generate(r.timed(report), f.path); err != nil {
					ginkgo.Fail(err.Error())
				}
			}
		})
	}
	config.JSONReport, config.GoJSONReport, config.JUnitReport, config.TeamcityReport = "", "", "", ""
	return config
}

// took returns the time that an It's spec took, or false if the It is not ours or was not run.
func (r *run) took(it types.SpecReport) (total time.Duration, ours bool) {
	spec := r.declared[it.LeafNodeText]
	if spec == nil || r.report == nil || it.NumAttempts == 0 {
		return 0, false
	}
	for _, s := range r.outcomes(spec.ID) {
		total += time.Duration(s.DurationMS) * time.Millisecond
	}
	return total, true
}

// console passes on what Ginkgo prints, with the spec's own time in the heading of the It that has just ended.
// Ginkgo has no other way to be told a time.
type console struct {
	io.Writer
	measured, own []byte
}

func (c *console) Write(text []byte) (int, error) {
	if c.measured == nil || !bytes.Contains(text, c.measured) {
		return c.Writer.Write(text)
	}
	_, err := c.Writer.Write(bytes.Replace(text, c.measured, c.own, 1))
	c.measured = nil
	return len(text), err
}

func (r *run) takeOverConsole() (restore func()) {
	c := &console{Writer: formatter.ColorableStdOut}
	heading := func(d time.Duration) []byte { return fmt.Appendf(nil, "[%.3f seconds]", d.Seconds()) }
	ginkgo.ReportAfterEach(func(it ginkgo.SpecReport) {
		if own, ours := r.took(it); ours {
			c.measured, c.own = heading(it.RunTime), heading(own)
		}
	})
	ginkgo.ReportBeforeEach(func(ginkgo.SpecReport) { c.measured = nil })
	formatter.ColorableStdOut = c
	return func() { formatter.ColorableStdOut = c.Writer }
}
