package forms

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mqdrill/mqdrill/internal/reports/simulation"
	"github.com/mqdrill/mqdrill/internal/reports/view"
	"github.com/mqdrill/mqdrill/internal/reports/words"
)

// writeTables lays out the tables for a terminal, and for a benchmark a bar for each rate.
func writeTables(out io.Writer, r *view.Report, color bool) {
	for _, t := range r.Tables() {
		rows, widths := append([][]string{t.Head}, t.Rows...), make([]int, len(t.Head))
		for _, row := range rows {
			for i := range row {
				row[i] = words.Clip(words.Printable(row[i]), 64)
				widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
			}
		}
		for n, row := range rows {
			for i := range row {
				if i < t.Words {
					row[i] = fmt.Sprintf("%-*s", widths[i], row[i])
				} else {
					row[i] = fmt.Sprintf("%*s", widths[i], row[i])
				}
			}
			fmt.Fprintln(out, bold.paint(strings.Join(row, "  "), color && n == 0))
		}
		fmt.Fprintln(out)
	}
	s := r.Simulation
	if s == nil || r.Command != "bench" || len(s.Traffic) < 2 {
		return
	}
	const width = 50
	most := slices.MaxFunc(s.Traffic, func(a, b simulation.Traffic) int { return cmp.Compare(a.DeliveredRate, b.DeliveredRate) }).DeliveredRate
	for _, t := range s.Traffic {
		bar := strings.Repeat("█", int(math.Ceil(width*max(t.DeliveredRate, 0)/max(most, 0.001))))
		fmt.Fprintf(out, "%s  %s %s/s\n", words.Printable(t.Name), green.paint(bar, color), words.Figure(t.DeliveredRate))
	}
	fmt.Fprintln(out)
}

func (p *markdown) tables(r *view.Report) {
	for _, t := range r.Tables() {
		p.printf("\n| %s |\n|%s%s\n", strings.Join(t.Head, " | "), strings.Repeat("---|", t.Words), strings.Repeat("--:|", len(t.Head)-t.Words))
		p.fill(p.Len()+markdownBudget/6, len(t.Rows), func(i int) string {
			row := t.Rows[i]
			for n := range t.Words {
				row[n] = cell(row[n])
			}
			return "| " + strings.Join(row, " | ") + " |\n"
		}, htmlFile)
	}
}
