package compare

import (
	"slices"

	"github.com/mqdrill/mqdrill/internal/reports/view"
	"github.com/mqdrill/mqdrill/reports"
)

// Row is one requirement's verdict in each report.
type Row struct {
	Suite    string            `json:"suite"`
	ID       string            `json:"id"`
	Level    reports.Level     `json:"level"`
	Summary  string            `json:"summary"`
	Verdicts []reports.Verdict `json:"verdicts"`
	URL      string            `json:"-"`
	// Pages show it, for each report that has it.
	Pages []string `json:"-"`
}

// Differs reports whether one report keeps the requirement and another breaks it.
func (row Row) Differs() bool {
	return slices.Contains(row.Verdicts, reports.Pass) && (slices.Contains(row.Verdicts, reports.Fail) || slices.Contains(row.Verdicts, reports.Warn))
}

// Suite is one suite's rows, with a tally for each report.
type Suite struct {
	Name    string
	Tallies []view.Tally
	Rows    []Row
}

// Suites returns the matrix.
func (c *Comparison) Suites() (suites []*Suite) {
	n := len(c.Columns)
	rows := map[[2]string]int{}
	for column, r := range c.Columns {
		for _, coverage := range r.Coverage {
			i := slices.IndexFunc(suites, func(s *Suite) bool { return s.Name == coverage.Name })
			if i < 0 {
				i, suites = len(suites), append(suites, &Suite{Name: coverage.Name, Tallies: make([]view.Tally, n)})
			}
			s := suites[i]
			s.Tallies[column] = coverage.Tally
			for _, q := range coverage.Requirements {
				row, ok := rows[[2]string{q.Suite, q.ID}]
				if !ok {
					row, rows[[2]string{q.Suite, q.ID}] = len(s.Rows), len(s.Rows)
					s.Rows = append(s.Rows, Row{q.Suite, q.ID, q.Level, q.Summary, slices.Repeat([]reports.Verdict{reports.Untested}, n), q.URL, make([]string, n)})
				}
				s.Rows[row].Verdicts[column], s.Rows[row].Pages[column] = q.Verdict, r.Page
			}
		}
	}
	return suites
}
