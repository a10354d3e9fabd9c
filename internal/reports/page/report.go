package page

import (
	"cmp"
	"fmt"
	"html/template"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/view"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
)

// reportPage is a report arranged for report.html.
type reportPage struct {
	*view.Report
	Filter      filter
	CauseCards  []causeCard
	Groups      []*group
	FindingList []*card
	TestCases   []testCase
	FlowCards   []flowCard
	Transcripts transcripts
}

// causeCard is a cause on the page.
type causeCard struct {
	*view.Cause
	Open    bool
	Lines   []results.Line
	Diagram int
	Card    *card // of its best evidence
}

// Effect is the start of the summary, which causes of one impact share. The page lets the eye pass over it.
func (c causeCard) Effect() string {
	if effect, _, ok := strings.Cut(c.Summary, ", whereas "); ok {
		return effect + ", whereas "
	}
	return ""
}

// Rest is what follows it.
func (c causeCard) Rest() string { return strings.TrimPrefix(c.Summary, c.Effect()) }

// card is a spec or a finding on the page.
type card struct {
	*view.Entry
	Diagram int
	Tries   []try
	// Elsewhere is the path of its capture, if that is not beside the page.
	Elsewhere string
}

type try struct {
	results.Attempt
	Diagram int
}

type flowCard struct {
	results.Flow
	Number  int
	Verdict reports.Verdict
	Diagram int
}

// group is the specs of one section of a suite.
type group struct {
	Suite, Section string
	Tally          view.Tally
	Cards          []*card
}

// testCase is a public test case with the specs that cover it.
type testCase struct {
	ID, Suite string
	Verdict   reports.Verdict
	Entries   []*view.Entry
}

// WriteReport writes report.html. If its captures are not beside it, folder says where they are.
func WriteReport(w io.Writer, r *view.Report, folder string) error {
	p := &reportPage{Report: r}
	cards := map[*view.Entry]*card{}
	for _, e := range r.Entries {
		c := &card{Entry: e, Diagram: p.Transcripts.add(e.Marked(e.Failures))}
		for _, a := range e.Attempts {
			c.Tries = append(c.Tries, try{a, p.Transcripts.add(a.Transcript)})
		}
		if folder != "" && e.Capture != "" {
			c.Elsewhere = filepath.Join(folder, e.Capture)
		}
		cards[e] = c
	}
	for i, c := range r.Causes {
		lines := c.Excerpt(excerptLines)
		// The worst is unfolded, unless that would push a longer list out of sight.
		open := i == 0 && c.Known == "" && len(r.Causes) <= 3
		p.CauseCards = append(p.CauseCards, causeCard{c, open, lines, p.Transcripts.add(lines), cards[c.Best]})
	}
	p.arrange(cards)
	p.listFlows()
	p.offerFilters()
	return pages().ExecuteTemplate(w, "report.html", p)
}

func (p *reportPage) arrange(cards map[*view.Entry]*card) {
	groups := map[[2]string]*group{}
	cases := map[string]testCase{}
	for _, e := range p.Entries {
		if e.Finding {
			p.FindingList = append(p.FindingList, cards[e])
			continue
		}
		for _, id := range e.Cases {
			cases[id] = testCase{id, e.Suite, cases[id].Verdict.Combine(e.Verdict), append(cases[id].Entries, e)}
		}
		key := [2]string{e.Suite, e.Section}
		if groups[key] == nil {
			groups[key] = &group{Suite: e.Suite, Section: e.Section, Tally: view.Tally{}}
			p.Groups = append(p.Groups, groups[key])
		}
		groups[key].Cards = append(groups[key].Cards, cards[e])
		groups[key].Tally[e.Verdict]++
	}
	slices.SortStableFunc(p.Groups, func(a, b *group) int {
		return cmp.Or(cmp.Compare(a.Suite, b.Suite), words.Naturally(a.Section, b.Section))
	})
	for _, id := range slices.SortedFunc(maps.Keys(cases), words.Naturally) {
		p.TestCases = append(p.TestCases, cases[id])
	}
}

func (p *reportPage) listFlows() {
	for i, f := range p.Flows {
		p.FlowCards = append(p.FlowCards, flowCard{Flow: f, Number: i + 1, Diagram: p.Transcripts.add(f.Transcript)})
	}
	for _, f := range p.Findings {
		if f.Flow > 0 && f.Flow <= len(p.FlowCards) {
			c := &p.FlowCards[f.Flow-1]
			c.Verdict = c.Verdict.Combine(f.Level.Broken())
		}
	}
}

func (p *reportPage) offerFilters() {
	verdicts, suites := view.Tally{}, map[string]bool{}
	for _, e := range p.Entries {
		verdicts[e.Verdict]++
		suites[e.Suite] = true
	}
	for _, q := range p.Requirements {
		verdicts[q.Verdict]++
		suites[q.Suite] = true
	}
	p.Filter = filter{append(p.Impacts(), verdicts.Shares()...), slices.Sorted(maps.Keys(suites))}
}

// Heading returns a section's title, if a group of specs gives it, and otherwise its number.
func (p *reportPage) Heading(suite, section string) string {
	for _, g := range p.Groups {
		if g.Suite == suite && strings.HasPrefix(g.Section, section+" ") {
			return g.Section
		}
	}
	return cmp.Or(section, "General")
}

// bar is a [reports.Mark] placed on its plot's axis.
type bar struct {
	reports.Mark
	From, Width, At template.CSS
	Outside         bool
}

type chart struct {
	Title string
	Bars  []bar
	Axis  []tick
}

// Charts lays out the card's plots.
func (c *card) Charts() []chart {
	var charts []chart
	for _, plot := range c.Plots {
		most := 0.001
		for _, m := range plot.Marks {
			most = max(most, m.Measured, m.Latest)
		}
		every := roundStep(most / 5)
		ch, end := chart{Title: plot.Title}, most/0.97
		for i := 0.0; i*every <= end && i <= 10; i++ {
			ch.Axis = append(ch.Axis, tick{100 * i * every / end, words.Figure(i*every) + " s"})
		}
		percent := func(seconds float64) template.CSS {
			return template.CSS(fmt.Sprintf("%.2f%%", 100*max(seconds, 0)/end))
		}
		for _, m := range plot.Marks {
			ch.Bars = append(ch.Bars, bar{
				m, percent(m.Earliest), percent(m.Latest - m.Earliest), percent(m.Measured),
				m.Measured < m.Earliest || m.Measured > m.Latest,
			})
		}
		charts = append(charts, ch)
	}
	return charts
}
