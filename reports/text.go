package reports

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

// What the terminal shows at most. The files hold the rest.
const (
	textTranscriptLines = 14
	textLineBytes       = 400
	textTroubles        = 100
)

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

func (v Verdict) style() style {
	switch v {
	case Pass:
		return green
	case Fail:
		return red
	case Warn:
		return yellow
	case Error, Inconclusive:
		return purple
	default:
		return faint
	}
}

// verdict returns the verdict whose colour the result takes.
func (r Result) verdict() Verdict {
	switch r {
	case Conformant:
		return Pass
	case Nonconformant:
		return Fail
	default:
		return Warn
	}
}

// Line gives the spec's outcome as one line of progress, without a line break.
func (s Spec) Line(color bool) string {
	line := s.Verdict.style().paint(fmt.Sprintf("%-5s", s.Verdict), color) + " " + Printable(s.ID) +
		faint.paint(" ("+duration(s.DurationMS)+")", color)
	if s.Known != "" {
		line += " [known]"
	}
	if s.Verdict != Pass && s.Message != "" {
		line += ": " + firstLine(s.Message)
	}
	return line
}

// WriteText writes the closing summary for a terminal or a CI log: each failure, then coverage, then the result.
func (r *Report) WriteText(w io.Writer, color bool) error {
	out := bufio.NewWriter(w)
	all := troubles(r.entries())
	shown := all[:min(len(all), textTroubles)]
	for _, e := range shown {
		verdict := e.Verdict.style().paint(strings.ToUpper(string(e.Verdict)), color)
		if e.Known != "" {
			fmt.Fprintf(out, "\n%s %s is known: %s\n", verdict, Printable(e.Name), Printable(e.Known))
			continue
		}
		fmt.Fprintf(out, "\n%s %s: %s\n", verdict, bold.paint(Printable(e.Name), color), Printable(e.Title))
		for _, line := range e.explain(textTranscriptLines) {
			if !strings.HasPrefix(line, "rerun") { // a clipped command would do something else
				line = clip(line, textLineBytes)
			}
			fmt.Fprintf(out, "  %s\n", line)
		}
	}
	if rest := len(all) - len(shown); rest > 0 {
		fmt.Fprintf(out, "\n%d more are in %s.\n", rest, HTMLFile)
	}

	fmt.Fprintln(out)
	r.Simulation.writeText(out, r.Command, color)
	for _, c := range r.coverage() {
		fmt.Fprintf(out, "%-10s %s\n", Printable(c.Name), c)
	}
	for _, m := range r.remarks() {
		title := m.Title + ":"
		if m.Verdict != "" {
			title = m.Verdict.style().paint(title, color)
		}
		fmt.Fprintln(out, title)
		for _, item := range m.Items {
			fmt.Fprintf(out, "  - %s\n", strings.Join(printableLines(item), "\n    "))
		}
	}
	fmt.Fprintln(out, r.work())
	fmt.Fprintf(out, "Result: %s; %s.\n", r.tone().style().paint(r.Headline(), color), r.gate())
	return out.Flush()
}
