package forms

import (
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/view"
	"github.com/mqdrill/mqdrill/internal/reports/words"
)

const (
	junitTranscriptLines = 60
	junitSpecs           = 3
)

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
}

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	Name    string   `xml:"name,attr"`
	junitCounts
	Time   string        `xml:"time,attr"`
	Suites []*junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Skipped   int         `xml:"skipped,attr"`
	Time      string      `xml:"time,attr"`
	Timestamp string      `xml:"timestamp,attr"`
	Cases     []junitCase `xml:"testcase"`

	durationMS int64
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitOutcome `xml:"failure"`
	Error   *junitOutcome `xml:"error"`
	Skipped *junitOutcome `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitOutcome struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

// writeJUnit writes junit.xml. It holds a failure or an error exactly when the gate does not pass.
func writeJUnit(w io.Writer, r *view.Report) error {
	root := junitSuites{Name: "mqdrill", Time: seconds(r.DurationMS)}
	root.add(junitGate(r), 0)
	seen := map[[2]string]int{}
	for _, e := range r.Entries {
		c := junitCaseOf(e)
		// GitLab shows only the first of two cases with one name.
		key := [2]string{c.Class, c.Name}
		if seen[key]++; seen[key] > 1 {
			c.Name += " #" + strconv.Itoa(seen[key])
		}
		root.add(c, e.DurationMS)
	}
	for _, s := range root.Suites {
		s.Time, s.Timestamp = seconds(s.durationMS), r.Started.UTC().Format("2006-01-02T15:04:05")
	}

	if _, err := io.WriteString(w, xml.Header); err != nil {
		return err
	}
	enc := xml.NewEncoder(w)
	enc.Indent("", " ")
	if err := enc.Encode(root); err != nil {
		return err
	}
	_, err := io.WriteString(w, "\n")
	return err
}

func junitCaseOf(e *view.Entry) junitCase {
	c := junitCase{Class: words.Printable(e.Suite), Name: words.Printable(e.Name), Time: seconds(e.DurationMS)}
	outcome := &junitOutcome{Message: words.FirstLine(e.Message)}
	var details string
	if e.Troubled() {
		details = words.Printable(e.Title) + "\n" + strings.Join(explain(e, junitTranscriptLines), "\n")
	}
	switch {
	case e.Blocks:
		if e.Impact != "" {
			outcome.Message = string(e.Impact) + ": " + outcome.Message
		}
		outcome.Type, outcome.Text, c.Failure = words.Printable(e.Failures[0].Requirement), details, outcome
	case e.Undecided():
		outcome.Type, outcome.Text, c.Error = string(e.Own().Verdict), details, outcome
	case e.Known != "" && e.Troubled():
		c.Skipped, c.Output = &junitOutcome{Message: "known failure: " + words.Printable(e.Known)}, details
	case !e.Verdict.Judged():
		outcome.Message, c.Skipped = string(e.Verdict)+": "+outcome.Message, outcome
	default:
		c.Output = details
	}
	return c
}

// junitGate is the case for the command as a whole. It lists the causes, and carries the reasons for failing that belong to no spec.
func junitGate(r *view.Report) junitCase {
	var lines, reasons []string
	for _, c := range r.Causes {
		lines = append(lines, c.Label()+": "+words.Printable(c.Summary+" "+c.Where(junitSpecs)))
	}
	c := junitCase{Class: "mqdrill", Name: "the command as a whole", Time: seconds(0), Output: strings.Join(append(lines, r.Work()), "\n")}
	for _, m := range r.Obstacles() {
		reasons = append(reasons, m.Title+":\n"+words.Text(strings.Join(m.Items, "\n")))
	}
	outcome := &junitOutcome{Message: r.Gate(), Text: strings.Join(reasons, "\n")}
	explained := slices.ContainsFunc(r.Entries, func(e *view.Entry) bool { return e.Blocks || e.Undecided() })
	switch {
	case len(r.Stale)+len(r.Unmet)+len(r.Unjudged) > 0:
		c.Failure = outcome
	case r.CutShort(), r.ExitCode() != results.ExitPassed && !explained:
		c.Error = outcome
	}
	return c
}

func (root *junitSuites) add(c junitCase, durationMS int64) {
	i := slices.IndexFunc(root.Suites, func(s *junitSuite) bool { return s.Name == c.Class })
	if i < 0 {
		i, root.Suites = len(root.Suites), append(root.Suites, &junitSuite{Name: c.Class})
	}
	suite := root.Suites[i]
	suite.Cases = append(suite.Cases, c)
	suite.durationMS += durationMS
	if c.Skipped != nil {
		suite.Skipped++
	}
	for _, n := range []*junitCounts{&root.junitCounts, &suite.junitCounts} {
		n.Tests++
		if c.Failure != nil {
			n.Failures++
		}
		if c.Error != nil {
			n.Errors++
		}
	}
}

func seconds(ms int64) string { return fmt.Sprintf("%.3f", float64(ms)/1000) }
