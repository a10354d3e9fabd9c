package reports

import (
	"fmt"
	"html"
	"io"
	"strings"
)

const (
	// markdownBudget keeps report.md within the 65,536 characters of a GitHub
	// comment, and so far within the 1 MiB of a job summary.
	markdownBudget          = 60_000
	markdownTranscriptLines = 20
	markdownRemarks         = 15
	markdownCellBytes       = 240
)

var marks = map[Verdict]string{
	Pass: "✅", Fail: "❌", Warn: "⚠️", Error: "💥", Inconclusive: "❓", Skip: "⏭️", NA: "➖", Untested: "·",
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
	if s = clip(Printable(s), markdownCellBytes); strings.TrimSpace(s) == "" {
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

// WriteMarkdown writes report.md, which fits a CI job summary or a pull request's comment however large the run.
func (r *Report) WriteMarkdown(w io.Writer) error {
	var p markdown
	p.printf("## %s %s: %s\n\n", marks[r.tone()], code(r.Subject()), r.Headline())
	p.printf("%s; %s.\n", r.work(), r.gate())
	if suites := r.coverage(); len(suites) > 0 {
		p.printf("\n| Suite | Requirements judged | Pass | Fail | Warn | Not judged |\n|---|--:|--:|--:|--:|--:|\n")
		for _, c := range suites {
			t := c.Tally
			p.printf("| %s | %d of %d | %d | %d | %d | %d |\n", cell(c.Name), t.Judged(), t.Total(), t[Pass], t[Fail], t[Warn], t.Total()-t.Judged())
		}
	}
	r.Simulation.writeMarkdown(&p)
	for _, m := range r.remarks() {
		p.printf("\n**%s**\n\n", m.Title)
		p.fill(p.Len()+markdownRemarks*markdownCellBytes, len(m.Items), func(i int) string { return "- " + code(m.Items[i]) + "\n" }, HTMLFile)
	}
	if all := troubles(r.entries()); len(all) > 0 {
		p.printf("\n| Verdict | What | Requirements | What happened |\n|---|---|---|---|\n")
		p.fill(markdownBudget*2/3, len(all), func(i int) string { return all[i].markdownRow() }, HTMLFile)
		p.fill(markdownBudget, len(all), func(i int) string { return all[i].markdownDetails() }, HTMLFile)
	}
	_, err := io.WriteString(w, p.String())
	return err
}

func (e entry) markdownRow() string {
	verdict := marks[e.Verdict] + " " + string(e.Verdict)
	if e.Known != "" {
		verdict += " (known)"
	}
	var broken []string
	for _, f := range e.Broken {
		broken = append(broken, cell(f.Requirement))
	}
	return fmt.Sprintf("| %s | %s | %s | %s |\n", verdict, cell(e.Name), strings.Join(broken, " "), cell(firstLine(e.Message)))
}

func (e entry) markdownDetails() string {
	lines := append([]string{Printable(e.Title)}, e.explain(markdownTranscriptLines)...)
	for i, line := range lines {
		lines[i] = clip(line, textLineBytes)
	}
	text := strings.Join(lines, "\n")
	fence := fenceFor(text, "```")
	name := strings.ReplaceAll(html.EscapeString(Printable(e.Name)), "`", "&#96;")
	return fmt.Sprintf("\n<details><summary>%s %s</summary>\n\n%stext\n%s\n%s\n\n</details>\n", marks[e.Verdict], name, fence, text, fence)
}
