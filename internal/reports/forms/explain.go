package forms

import (
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/view"
	"github.com/mqdrill/mqdrill/internal/reports/words"
)

// explanation is harmless lines, each under the name of its field.
type explanation struct {
	lines []string
	// most is how many lines a field may take.
	most int
}

func (x *explanation) field(name, value string) {
	if value == "" {
		return
	}
	lines := words.Lines(value)
	if rest := len(lines) - x.most; rest > 1 {
		lines = append(lines[:x.most], "("+words.Count(rest, "more line")+")")
	}
	for _, line := range lines {
		x.lines = append(x.lines, fmt.Sprintf("%-12s%s", name, line))
		name = ""
	}
}

func (x *explanation) breaches(all []view.Breach) {
	for _, b := range all {
		if b.Heading() != "" {
			x.field("requirement", strings.TrimSuffix(b.Heading()+": "+b.Summary, ": "))
		}
		x.field("acceptable", b.Acceptable)
		x.field("happened", b.Seen)
	}
}

func (x *explanation) circumstances(e *view.Entry) {
	for _, a := range e.Attempts {
		x.field("earlier try", string(a.Verdict)+": "+a.Message)
	}
	x.field("note", strings.Join(e.Notes, "\n"))
}

// explain gives all that is needed to understand a verdict and to reproduce it.
func explain(e *view.Entry, most int) []string {
	x := explanation{most: most}
	x.breaches(e.Broken)
	if own := e.Own(); len(own.Failures) == 0 {
		x.field("happened", own.Message)
	}
	for _, b := range e.Passing {
		x.field("in passing", b.Heading()+": "+b.Seen)
	}
	x.circumstances(e)
	x.field("known", e.Known)
	x.lines = append(x.lines, view.Text(e.Excerpt(e.Failures, most))...)
	x.field("capture", e.Capture)
	x.field("rerun", e.Rerun)
	return x.lines
}

// explainCause is [explain] for a cause, from its best evidence.
func explainCause(c *view.Cause, most, transcriptLines int) []string {
	x := explanation{most: most}
	x.breaches(c.Broken)
	x.circumstances(c.Best)
	x.field("known", c.Known)
	x.lines = append(x.lines, view.Text(c.Excerpt(transcriptLines))...)
	x.field("where", c.Where(most))
	x.field("capture", c.Best.Capture)
	x.field("rerun", c.Best.Rerun)
	return x.lines
}

// clipped shortens long lines, but for commands, which would then do something else.
func clipped(lines []string) []string {
	for i, line := range lines {
		if !strings.HasPrefix(line, "rerun") {
			lines[i] = words.Clip(line, words.LineBytes)
		}
	}
	return lines
}
