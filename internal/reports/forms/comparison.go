package forms

import (
	"bufio"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/compare"
	"github.com/mqdrill/mqdrill/internal/reports/page"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
)

const comparisonFile = "comparison.html"

// Comparison is reports that are to be set side by side.
type Comparison struct {
	Reports []*results.Report
	// Paths are where they were read from.
	Paths []string
	// Releases is set if there are two, and the second is gated against the first. Otherwise they are products, and nothing is gated.
	Releases bool
	// Dir is the folder for the comparison. WriteLinked writes a file there that it links to, and returns the name that it got.
	Dir         string
	WriteLinked func(dir, name string, write func(io.Writer) error) (string, error)
}

// Compare saves a comparison, with a page for each of its reports, and writes its summary to w. It returns the gate's exit code.
func (t Terminal) Compare(w io.Writer, of Comparison) (exitCode int, err error) {
	c, dir := compare.New(of.Reports, of.Paths, of.Releases), of.Dir
	for i, column := range c.Columns {
		write := func(w io.Writer) error {
			return page.WriteReport(w, column.Report, filepath.Dir(results.JSONPath(column.Path)))
		}
		if column.Page, err = of.WriteLinked(dir, fmt.Sprintf("compared/%d.html", i+1), write); err != nil {
			return 0, err
		}
	}
	err = saveAll(dir, 1, []form{
		{"comparison.json", c.WriteJSON},
		{"comparison.md", func(w io.Writer) error { return writeComparisonMarkdown(w, c) }},
		{comparisonFile, func(w io.Writer) error { return page.WriteComparison(w, c) }},
	})
	if err != nil {
		return 0, err
	}
	out := bufio.NewWriter(w)
	t.writeComparison(out, c)
	fmt.Fprintln(out, "Report:", words.Printable(filepath.Join(dir, comparisonFile)))
	_ = out.Flush() // a closed pipe must not change the verdict
	return c.ExitCode(), nil
}

func (t Terminal) writeComparison(out io.Writer, c *compare.Comparison) {
	fmt.Fprintln(out, bold.paint(words.Printable(c.Title()), t.Color))
	for _, column := range c.Columns {
		fmt.Fprintf(out, "%s: %s, in %s\n", words.Printable(column.Name), t.paint(column.Tone(), column.Headline()), words.Printable(column.Source()))
		for _, suite := range column.Coverage {
			fmt.Fprintf(out, "  %-10s %s\n", words.Printable(suite.Name), suite)
		}
	}
	if !c.Releases {
		return
	}
	for _, g := range c.Groups() {
		fmt.Fprintf(out, "\n%s\n", bold.paint(words.FirstLine(g.Heading()), t.Color))
		for i, ch := range g.Changes {
			if i == textRemarks && !t.Verbose {
				fmt.Fprintf(out, "  and %d more\n", len(g.Changes)-i)
				break
			}
			line := fmt.Sprintf("  %s %s: %s to %s", t.paint(ch.Tone(), fmt.Sprintf("%-11s", ch.Kind)), words.Printable(ch.ID), ch.Old, ch.New)
			if ch.Known != "" {
				line += " [known]"
			}
			if ch.New != reports.Pass && ch.Message != "" {
				line += ": " + words.FirstLine(ch.Message)
			}
			fmt.Fprintln(out, line)
		}
	}
	fmt.Fprintf(out, "\nResult: %s; %s.\n", t.paint(c.Tone(), c.Summary()), c.Gate())
}

// writeComparisonMarkdown writes the changes, the totals, and the requirements that a report fails.
func writeComparisonMarkdown(w io.Writer, c *compare.Comparison) error {
	var p markdown
	if c.Releases {
		p.printf("## %s From %s to %s\n\n%s; %s.\n\n", marks[c.Tone()], code(c.Columns[0].Name), code(c.Columns[1].Name), c.Summary(), c.Gate())
	} else {
		p.printf("## %s\n\n", c.Title())
	}
	for _, column := range c.Columns {
		p.printf("- %s: %s, in %s\n", code(column.Name), column.Headline(), code(column.Source()))
	}
	if groups := c.Groups(); len(groups) > 0 {
		p.printf("\n| Change | Cause | Where |\n|---|---|---|\n")
		p.fill(markdownBudget/2, len(groups), func(i int) string {
			var ids []string
			for _, ch := range groups[i].Changes {
				ids = append(ids, ch.ID)
			}
			first := groups[i].Changes[0]
			return fmt.Sprintf("| %s %s | %s | %s |\n", marks[first.Tone()], first.Kind, cell(groups[i].Heading()), cell(words.Some(ids, markdownSpecs)))
		}, comparisonFile)
	}

	header := func(first string) {
		p.printf("\n| %s |", first)
		for _, column := range c.Columns {
			p.printf(" %s |", cell(column.Name))
		}
		p.printf("\n|---|%s\n", strings.Repeat("---|", len(c.Columns)))
	}
	header("Suite")
	var rows []compare.Row
	for _, s := range c.Suites() {
		p.printf("| %s |", cell(s.Name))
		for _, t := range s.Tallies {
			p.printf(" %s |", t)
		}
		p.printf("\n")
		rows = append(rows, s.Rows...)
	}
	rows = slices.DeleteFunc(rows, func(row compare.Row) bool {
		return !slices.Contains(row.Verdicts, reports.Fail) && !slices.Contains(row.Verdicts, reports.Warn)
	})
	if len(rows) > 0 {
		header("Requirement that is broken")
		p.fill(markdownBudget, len(rows), func(i int) string {
			line := "| " + cell(rows[i].Suite+" "+rows[i].ID) + " |"
			for _, v := range rows[i].Verdicts {
				line += " " + marks[v] + " " + string(v) + " |"
			}
			return line + "\n"
		}, comparisonFile)
	}
	_, err := io.WriteString(w, p.String())
	return err
}
