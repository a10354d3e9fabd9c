package reports

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
)

// The files that [Comparison.Save] writes.
const (
	ComparisonHTMLFile     = "comparison.html"
	ComparisonMarkdownFile = "comparison.md"
	ComparisonJSONFile     = "comparison.json"
)

// matrixRow is one requirement's verdict in each report.
type matrixRow struct {
	Suite    string    `json:"suite"`
	ID       string    `json:"id"`
	Level    Level     `json:"level"`
	Summary  string    `json:"summary"`
	Verdicts []Verdict `json:"verdicts"`
}

// Differs reports whether the reports disagree.
func (row matrixRow) Differs() bool {
	return slices.ContainsFunc(row.Verdicts, func(v Verdict) bool { return v != row.Verdicts[0] })
}

// matrixSuite is one suite's rows, with a tally for each report.
type matrixSuite struct {
	Name    string
	Tallies []tally
	Rows    []matrixRow
}

func (c *Comparison) rows() []matrixRow {
	var rows []matrixRow
	index := map[requirementKey]int{}
	for column, r := range c.Reports {
		for _, q := range r.Requirements {
			i, ok := index[q.key()]
			if !ok {
				i, index[q.key()] = len(rows), len(rows)
				rows = append(rows, matrixRow{q.Suite, q.ID, q.Level, q.Summary, slices.Repeat([]Verdict{Untested}, len(c.Reports))})
			}
			rows[i].Verdicts[column] = rows[i].Verdicts[column].Combine(q.Verdict)
		}
	}
	return rows
}

func (c *Comparison) suites() []matrixSuite {
	var suites []matrixSuite
	for _, row := range c.rows() {
		i := slices.IndexFunc(suites, func(s matrixSuite) bool { return s.Name == row.Suite })
		if i < 0 {
			i, suites = len(suites), append(suites, matrixSuite{Name: row.Suite})
			for range c.Reports {
				suites[i].Tallies = append(suites[i].Tallies, tally{})
			}
		}
		suites[i].Rows = append(suites[i].Rows, row)
		for column, v := range row.Verdicts {
			suites[i].Tallies[column][v]++
		}
	}
	return suites
}

// Title names what is compared.
func (c *Comparison) Title() string {
	if c.Releases {
		return "From " + c.Names[0] + " to " + c.Names[1]
	}
	return Count(len(c.Reports), "product") + " compared"
}

// outcome says in words what the exit code means, and gives its colour.
func (c *Comparison) outcome() (string, Verdict) {
	switch c.ExitCode() {
	case ExitFailed:
		return "the gate fails", Fail
	case ExitNoVerdict:
		return "the new report is incomplete, so the gate does not pass", Error
	}
	return "the gate passes", Pass
}

// Save writes every form of the comparison into dir.
func (c *Comparison) Save(dir string) error {
	return saveAll(dir, []form{
		{ComparisonJSONFile, c.WriteJSON},
		{ComparisonMarkdownFile, c.WriteMarkdown},
		{ComparisonHTMLFile, c.WriteHTML},
	})
}

// WriteJSON writes the changes and the matrix for scripts.
func (c *Comparison) WriteJSON(w io.Writer) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", " ")
	return enc.Encode(struct {
		Format       int         `json:"format"`
		Columns      []string    `json:"columns"`
		Changes      []Change    `json:"changes"`
		Requirements []matrixRow `json:"requirements"`
	}{FormatVersion, c.Names, list(c.Changes), list(c.rows())})
}

// WriteText writes the changes, or each product's totals, for a terminal.
func (c *Comparison) WriteText(w io.Writer, color bool) error {
	out := bufio.NewWriter(w)
	fmt.Fprintln(out, bold.paint(Printable(c.Title()), color))
	if !c.Releases {
		for i, r := range c.Reports {
			fmt.Fprintf(out, "%s: %s\n", Printable(c.Names[i]), r.Result.verdict().style().paint(string(r.Result), color))
			for _, suite := range r.coverage() {
				fmt.Fprintf(out, "  %-10s %s\n", Printable(suite.Name), suite)
			}
		}
		return out.Flush()
	}
	for _, ch := range c.Changes {
		line := fmt.Sprintf("%s %s: %s to %s", ch.Tone().style().paint(fmt.Sprintf("%-11s", ch.Kind), color), Printable(ch.ID), ch.Old, ch.New)
		if ch.Known != "" {
			line += " [known]"
		}
		if ch.New != Pass && ch.Message != "" {
			line += ": " + firstLine(ch.Message)
		}
		fmt.Fprintln(out, line)
	}
	gate, tone := c.outcome()
	fmt.Fprintf(out, "Result: %s; %s.\n", tone.style().paint(c.Summary(), color), gate)
	return out.Flush()
}

// Tone returns the verdict whose colour the change takes.
func (ch Change) Tone() Verdict {
	return map[ChangeKind]Verdict{Regression: Fail, NewFailure: Fail, NewWarning: Warn, Unjudged: Inconclusive, Fix: Pass, Retired: NA}[ch.Kind]
}

// WriteMarkdown writes the changes, the totals, and the requirements on which a report fails or the reports differ.
func (c *Comparison) WriteMarkdown(w io.Writer) error {
	var p markdown
	if c.Releases {
		gate, tone := c.outcome()
		p.printf("## %s From %s to %s\n\n%s; %s.\n", marks[tone], code(c.Names[0]), code(c.Names[1]), c.Summary(), gate)
	} else {
		p.printf("## %s\n", c.Title())
	}
	if len(c.Changes) > 0 {
		p.printf("\n| Change | What | Old | New | What happened |\n|---|---|---|---|---|\n")
		p.fill(markdownBudget/2, len(c.Changes), func(i int) string {
			ch := c.Changes[i]
			return fmt.Sprintf("| %s %s | %s | %s | %s | %s |\n", marks[ch.Tone()], ch.Kind, cell(ch.ID), ch.Old, ch.New, cell(firstLine(ch.Message)))
		}, ComparisonHTMLFile)
	}

	header := func(first string) {
		p.printf("\n| %s |", first)
		for _, name := range c.Names {
			p.printf(" %s |", cell(name))
		}
		p.printf("\n|---|%s\n", strings.Repeat("---|", len(c.Names)))
	}
	header("Suite")
	for _, s := range c.suites() {
		p.printf("| %s |", cell(s.Name))
		for _, t := range s.Tallies {
			p.printf(" %s |", t)
		}
		p.printf("\n")
	}
	rows := slices.DeleteFunc(c.rows(), func(row matrixRow) bool { return !row.Differs() && !row.Verdicts[0].troubled() })
	if len(rows) > 0 {
		header("Requirement that fails or differs")
		p.fill(markdownBudget, len(rows), func(i int) string {
			line := "| " + cell(rows[i].Suite+" "+rows[i].ID) + " |"
			for _, v := range rows[i].Verdicts {
				line += " " + marks[v] + " " + string(v) + " |"
			}
			return line + "\n"
		}, ComparisonHTMLFile)
	}
	_, err := io.WriteString(w, p.String())
	return err
}

// WriteHTML writes the changes and the whole matrix as one page.
func (c *Comparison) WriteHTML(w io.Writer) error {
	page := struct {
		*Comparison
		Gate   string
		Tone   Verdict
		Suites []matrixSuite
		Filter filter
	}{Comparison: c, Suites: c.suites()}
	if c.Releases {
		page.Gate, page.Tone = c.outcome()
	}
	verdicts := tally{}
	for _, s := range page.Suites {
		page.Filter.Suites = append(page.Filter.Suites, s.Name)
		for _, row := range s.Rows {
			for _, v := range row.Verdicts {
				verdicts[v]++
			}
		}
	}
	page.Filter.Verdicts = append([]share{{Verdict: "differs"}}, verdicts.Shares()...)
	return pages().ExecuteTemplate(w, "comparison.html", page)
}
