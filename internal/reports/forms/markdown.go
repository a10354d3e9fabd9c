package forms

import (
	"fmt"
	"html"
	"io"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/view"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
)

const (
	// markdownBudget keeps report.md within the 65,536 characters of a GitHub
	// comment, and so far within the 1 MiB of a job summary.
	markdownBudget          = 60_000
	markdownTranscriptLines = 20
	markdownRemarks         = 15
	markdownCellBytes       = 300
	markdownSpecs           = 3
)

var marks = map[reports.Verdict]string{
	reports.Pass: "✅", reports.Fail: "❌", reports.Warn: "⚠️", reports.Error: "💥", reports.Inconclusive: "❓",
	reports.Skip: "⏭️", reports.NA: "➖", reports.Untested: "·",
}

// markdown is a document that knows when it is full.
type markdown struct{ strings.Builder }

func (p *markdown) printf(format string, args ...any) { fmt.Fprintf(p, format, args...) }

// fill adds as many of n pieces as fit before the page reaches limit, and says how many it left out.
func (p *markdown) fill(limit, n int, piece func(i int) string, rest string) {
	for i := range n {
		text := piece(i)
		if p.Len()+len(text) > limit {
			p.printf("\n%d more are in %s.\n", n-i, rest)
			return
		}
		p.WriteString(text)
	}
}

// code shows any text as it is. Unlike backslashes, a code span also keeps
// GitHub from making links, mentions and emoji of it.
func code(s string) string {
	if s = words.Clip(words.Printable(s), markdownCellBytes); strings.TrimSpace(s) == "" {
		return ""
	}
	if !strings.Contains(s, "`") {
		return "`" + s + "`"
	}
	fence := fenceFor(s, "``")
	return fence + " " + s + " " + fence
}

// cell is [code] within a table, where even a code span ends at a bar.
func cell(s string) string { return code(strings.ReplaceAll(s, "|", "¦")) }

// fenceFor lengthens a run of backticks until s does not hold it.
func fenceFor(s, fence string) string {
	for strings.Contains(s, fence) {
		fence += "`"
	}
	return fence
}

// writeMarkdown writes report.md, which fits a CI job summary or a pull request's comment however large the run.
func writeMarkdown(w io.Writer, r *view.Report) error {
	var p markdown
	p.printf("## %s %s: %s\n\n", marks[r.Tone()], code(r.Subject()), r.Headline())
	p.printf("%s; %s.\n", r.Work(), r.Gate())
	if len(r.Causes) > 0 {
		p.printf("\n| Impact | Cause | Requirements | Where |\n|---|---|---|---|\n")
		p.fill(markdownBudget/3, len(r.Causes), func(i int) string { return causeRow(r.Causes[i]) }, htmlFile)
	}
	p.remarks(r.Obstacles())
	if len(r.Open) > 0 {
		p.printf("\n| Without a verdict | Why |\n|---|---|\n")
		p.fill(p.Len()+markdownRemarks*markdownCellBytes, len(r.Open), func(i int) string {
			own := r.Open[i].Own()
			return fmt.Sprintf("| %s %s | %s |\n", marks[own.Verdict], cell(r.Open[i].Name), cell(words.FirstLine(own.Message)))
		}, htmlFile)
	}
	if len(r.Coverage) > 0 {
		p.printf("\n| Suite | Requirements judged | Pass | Fail | Warn | Not judged |\n|---|--:|--:|--:|--:|--:|\n")
	}
	row := func(name string, t view.Tally) {
		p.printf("| %s | %d of %d | %d | %d | %d | %d |\n", cell(name), t.Judged(), t.Total(), t[reports.Pass], t[reports.Fail], t[reports.Warn], t.Total()-t.Judged())
	}
	for _, c := range r.Coverage {
		row(c.Name, c.Tally)
		if c.Unnumbered.Total() > 0 {
			row(c.Name+", unnumbered", c.Unnumbered)
		}
	}
	p.tables(r)
	p.remarks(r.Remarks())
	p.fill(markdownBudget, len(r.Causes), func(i int) string { return causeDetails(r.Causes[i]) }, htmlFile)
	_, err := io.WriteString(w, p.String())
	return err
}

func (p *markdown) remarks(remarks []view.Remark) {
	for _, m := range remarks {
		p.printf("\n**%s**\n\n", m.Title)
		p.fill(p.Len()+markdownRemarks*markdownCellBytes*2/3, len(m.Items), func(i int) string { return "- " + code(m.Items[i]) + "\n" }, htmlFile)
	}
}

func causeRow(c *view.Cause) string {
	var broken []string
	for _, b := range c.Broken {
		if b.URL != "" {
			broken = append(broken, "["+cell(b.Requirement)+"]("+b.URL+")")
		} else {
			broken = append(broken, cell(b.Requirement))
		}
	}
	return fmt.Sprintf("| %s %s | %s | %s | %s |\n", marks[c.Level.Broken()], c.Label(), cell(c.Summary), strings.Join(broken, " "), cell(c.Where(markdownSpecs)))
}

func causeDetails(c *view.Cause) string {
	lines := append([]string{words.Printable(c.Summary)}, explainCause(c, markdownTranscriptLines, markdownTranscriptLines)...)
	text := strings.Join(clipped(lines), "\n")
	fence := fenceFor(text, "```")
	name := strings.ReplaceAll(html.EscapeString(words.Printable(c.Best.Name)), "`", "&#96;")
	return fmt.Sprintf("\n<details><summary>%s %s: %s</summary>\n\n%stext\n%s\n%s\n\n</details>\n", marks[c.Level.Broken()], c.Label(), name, fence, text, fence)
}
