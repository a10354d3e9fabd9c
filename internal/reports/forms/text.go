package forms

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/view"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
)

// What a terminal is shown unless it is verbose. With a run's progress that comes to at most 200 lines.
const (
	textLines           = 180
	textFieldLines      = 6
	textTranscriptLines = 8
	textRemarks         = 6
	verboseLines        = 60
)

// Terminal renders for a terminal or a CI log.
type Terminal struct {
	Color bool
	// Verbose explains every spec that went wrong, at any length.
	Verbose bool
}

// style is an ANSI rendition.
type style string

const (
	bold   style = "1"
	faint  style = "2"
	red    style = "1;31"
	green  style = "32"
	yellow style = "33"
	purple style = "35"
)

func (s style) paint(text string, color bool) string {
	if !color {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

func (t Terminal) paint(v reports.Verdict, text string) string {
	s := faint
	switch v {
	case reports.Pass:
		s = green
	case reports.Fail:
		s = red
	case reports.Warn:
		s = yellow
	case reports.Error, reports.Inconclusive:
		s = purple
	}
	return s.paint(text, t.Color)
}

// Line gives a spec's outcome as one line of progress, without a line break.
func (t Terminal) Line(s results.Spec) string {
	line := t.paint(s.Verdict, fmt.Sprintf("%-5s", s.Verdict)) + " " + words.Printable(s.ID) +
		faint.paint(" ("+words.Duration(s.DurationMS)+")", t.Color)
	if s.Known != "" {
		line += " [known]"
	}
	if s.Verdict != reports.Pass && s.Message != "" {
		line += ": " + words.FirstLine(s.Message)
	}
	return line
}

// Explain gives all that is needed to understand one spec of a report, and to run it again.
func (t Terminal) Explain(r *results.Report, s results.Spec) string {
	alone := results.Report{Specs: []results.Spec{s}, Requirements: r.Requirements}
	return strings.Join(t.entryItem(view.Of(&alone).Entries[0], verboseLines).long, "\n")
}

// item is something that needs attention, told at length and in short.
type item struct{ long, short []string }

// Write writes the closing summary: the causes, the specs without a verdict, the coverage, and last the result.
func (t Terminal) Write(w io.Writer, report *results.Report) error {
	r := view.Of(report)
	var items []item
	for _, c := range r.Causes {
		items = append(items, t.causeItem(c))
	}
	// What keeps the gate from passing comes before what does not.
	var place int
	for i, c := range r.Causes {
		if c.Blocks {
			place = i + 1
		}
	}
	for _, e := range r.Open {
		if e.Undecided() {
			items = slices.Insert(items, place, t.entryItem(e, textFieldLines))
			place++
		}
	}
	end := t.end(r)
	var lines []string
	if len(r.Causes) > 0 {
		lines = []string{"", bold.paint(r.CauseCount()+".", t.Color)}
	}
	if t.Verbose {
		for _, e := range r.Entries {
			if e.Troubled() && !e.Finding {
				items = append(items, t.entryItem(e, verboseLines))
			}
		}
		for _, it := range items {
			lines = append(append(lines, ""), it.long...)
		}
	} else {
		lines = append(lines, fit(items, textLines-len(lines)-bytes.Count(end, []byte("\n")))...)
	}
	_, err := w.Write(append([]byte(strings.Join(append(lines, ""), "\n")), end...))
	return err
}

// fit tells each item in short, and as many of the first at length as the room allows.
func fit(items []item, room int) (lines []string) {
	const least = 60 // however much the figures and remarks take
	room = max(room, least) - 3
	var shown, needed int
	for ; shown < len(items) && needed+len(items[shown].short) <= room*2/3; shown++ {
		needed += len(items[shown].short)
	}
	spare, brief := room-needed, false
	for i, it := range items[:shown] {
		more := len(it.long) + 1 - len(it.short)
		switch {
		case !brief && len(it.long) > len(it.short) && (more <= spare || i == 0):
			spare -= more
			lines = append(append(lines, ""), it.long...)
		case !brief:
			brief = true
			lines = append(append(lines, ""), it.short...)
		default:
			lines = append(lines, it.short...)
		}
	}
	if rest := len(items) - shown; rest > 0 {
		lines = append(lines, fmt.Sprintf("And %d more.", rest))
	}
	if brief || shown < len(items) {
		lines = append(lines, "-v and "+htmlFile+" have the evidence for each.")
	}
	return lines
}

func indented(head string, lines []string) []string {
	all := []string{head}
	for _, line := range clipped(lines) {
		all = append(all, "  "+line)
	}
	return all
}

func (t Terminal) causeItem(c *view.Cause) item {
	label := t.paint(c.Tone(), strings.ToUpper(c.Label())) + " "
	most, transcriptLines := textFieldLines, textTranscriptLines
	if t.Verbose {
		most, transcriptLines = verboseLines, 2*textTranscriptLines
	}
	head := label + bold.paint(words.FirstLine(c.Summary), t.Color)
	where := words.Printable(c.Where(2))
	if c.Known != "" && !t.Verbose {
		line := []string{label + where + ": " + words.FirstLine(c.Known)}
		return item{line, line}
	}
	short := label + words.FirstLine(c.Summary) + " " + faint.paint(where, t.Color)
	return item{indented(head, explainCause(c, most, transcriptLines)), []string{short}}
}

func (t Terminal) entryItem(e *view.Entry, most int) item {
	head := t.paint(e.Verdict, strings.ToUpper(string(e.Verdict))) + " " + bold.paint(words.Printable(e.Name), t.Color) + ": "
	return item{indented(head+words.Printable(e.Title), explain(e, most)), []string{head + words.FirstLine(e.Message)}}
}

// end is what follows the causes.
func (t Terminal) end(r *view.Report) []byte {
	out := bytes.NewBufferString("\n")
	writeTables(out, r, t.Color)
	for _, c := range r.Coverage {
		fmt.Fprintf(out, "%-10s %s\n", words.Printable(c.Name), c)
	}
	for _, m := range append(r.Remarks(), r.Obstacles()...) {
		title := m.Title + ":"
		if m.Verdict != "" {
			title = t.paint(m.Verdict, title)
		}
		fmt.Fprintln(out, title)
		for i, text := range m.Items {
			if i == textRemarks && len(m.Items) > i+1 && !t.Verbose {
				fmt.Fprintf(out, "  - and %d more\n", len(m.Items)-i)
				break
			}
			fmt.Fprintf(out, "  - %s\n", strings.Join(words.Lines(text), "\n    "))
		}
	}
	if product := r.Product(); product != "" {
		fmt.Fprintln(out, "Tested:", words.Printable(product))
	} else if r.Unnamed() {
		fmt.Fprintln(out, view.NameHint)
	}
	fmt.Fprintln(out, r.Work())
	fmt.Fprintf(out, "Result: %s; %s.\n", t.paint(r.Tone(), r.Headline()), r.Gate())
	return out.Bytes()
}
