package reports

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

var (
	//go:embed page/*.html
	pageTemplates embed.FS
	//go:embed page/style.css
	pageStyle string
	//go:embed page/script.js
	pageScript string
)

// openTroubles is how many failures the page shows unfolded.
const openTroubles = 25

var pages = sync.OnceValue(func() *template.Template {
	digest := sha256.Sum256([]byte(pageScript))
	return template.Must(template.New("").Funcs(template.FuncMap{
		"style":    func() template.CSS { return template.CSS(pageStyle) },
		"script":   func() template.JS { return template.JS(pageScript) },
		"digest":   func() string { return base64.StdEncoding.EncodeToString(digest[:]) },
		"text":     PrintableText,
		"duration": duration,
		"count":    Count,
		"local":    filepath.IsLocal,
		"excerpt":  func(t []Line) string { return strings.Join(excerpt(t, textTranscriptLines), "\n") },
	}).ParseFS(pageTemplates, "page/*.html"))
})

// reportPage is a report arranged for page/report.html.
type reportPage struct {
	*Report
	Work, Gate string
	Tone       Verdict
	SpecTally  tally
	Remarks    []remark
	Filter     filter
	Troubles   []*card
	Groups     []*group
	Coverage   []coverage
	TestCases  []testCase
	FlowCards  []flowCard
	// Transcripts are drawn by the script when they are first unfolded, which keeps a large page quick.
	Transcripts [][]Line

	citing map[requirementKey][]*card
}

// filter lists what the filter bar offers.
type filter struct {
	Verdicts []share
	Suites   []string
}

// card is a spec or a finding on the page.
type card struct {
	entry
	Anchor  string
	Open    bool
	Diagram int // its index in Transcripts; 0, which holds nothing, if it has none
	Tries   []try
}

// Troubled reports whether the card stands under "Needs attention".
func (c *card) Troubled() bool { return c.Verdict.troubled() }

type try struct {
	Attempt
	Diagram int
}

type flowCard struct {
	Flow
	Number  int
	Verdict Verdict
	Diagram int
}

// group is the specs of one section of a suite.
type group struct {
	Suite, Section string
	Cards          []*card
}

// testCase is a public test case with the specs that cover it.
type testCase struct {
	ID, Suite string
	Verdict   Verdict
	Cards     []*card
}

// WriteHTML writes report.html: one file that loads nothing from elsewhere.
func (r *Report) WriteHTML(w io.Writer) error {
	p := &reportPage{
		Report: r, Work: r.work(), Gate: r.gate(), Tone: r.tone(), SpecTally: r.specTally(),
		Remarks: r.remarks(), Coverage: r.coverage(), Transcripts: [][]Line{{}}, citing: map[requirementKey][]*card{},
	}
	cards := p.cards()
	p.arrange(cards)
	p.listFlows()
	p.offerFilters(cards)
	return pages().ExecuteTemplate(w, "report.html", p)
}

func (p *reportPage) cards() []*card {
	var cards []*card
	uses := map[string]int{}
	for _, e := range p.entries() {
		c := &card{entry: e, Anchor: Printable(e.ID), Diagram: p.diagram(e.Transcript)}
		if uses[e.ID]++; uses[e.ID] > 1 {
			c.Anchor += "~" + strconv.Itoa(uses[e.ID])
		}
		for _, a := range e.Attempts {
			c.Tries = append(c.Tries, try{a, p.diagram(a.Transcript)})
		}
		cards = append(cards, c)
	}
	return cards
}

// diagram hands a transcript to the script.
func (p *reportPage) diagram(transcript []Line) int {
	if len(transcript) == 0 {
		return 0
	}
	lines := slices.Clone(transcript)
	for i, l := range lines {
		lines[i].Text, lines[i].Label, lines[i].Hex = Printable(l.Text), Printable(l.Label), Printable(l.Hex)
		if len(l.Breaks) > 0 {
			lines[i].Breaks = []string{Printable(strings.Join(l.Breaks, ", "))}
		}
	}
	p.Transcripts = append(p.Transcripts, lines)
	return len(p.Transcripts) - 1
}

func (p *reportPage) arrange(cards []*card) {
	groups := map[[2]string]*group{}
	cases := map[string]testCase{}
	for _, c := range cards {
		if c.Troubled() {
			p.Troubles = append(p.Troubles, c)
		}
		for _, id := range c.Requirements {
			key := requirementKey{c.Suite, id}
			p.citing[key] = append(p.citing[key], c)
		}
		for _, id := range c.Cases {
			cases[id] = testCase{id, c.Suite, cases[id].Verdict.Combine(c.Verdict), append(cases[id].Cards, c)}
		}
		if !c.Finding {
			key := [2]string{c.Suite, c.Section}
			if groups[key] == nil {
				groups[key] = &group{Suite: c.Suite, Section: c.Section}
				p.Groups = append(p.Groups, groups[key])
			}
			groups[key].Cards = append(groups[key].Cards, c)
		}
	}
	slices.SortStableFunc(p.Groups, func(a, b *group) int {
		return cmp.Or(cmp.Compare(a.Suite, b.Suite), naturally(a.Section, b.Section))
	})
	slices.SortStableFunc(p.Troubles, func(a, b *card) int { return cmp.Compare(b.weight(), a.weight()) })
	for _, c := range p.Troubles[:min(len(p.Troubles), openTroubles)] {
		c.Open = c.Known == ""
	}
	for _, id := range slices.SortedFunc(maps.Keys(cases), naturally) {
		p.TestCases = append(p.TestCases, cases[id])
	}
}

func (p *reportPage) listFlows() {
	for i, f := range p.Flows {
		p.FlowCards = append(p.FlowCards, flowCard{Flow: f, Number: i + 1, Diagram: p.diagram(f.Transcript)})
	}
	for _, f := range p.Findings {
		if f.Flow > 0 && f.Flow <= len(p.FlowCards) {
			c := &p.FlowCards[f.Flow-1]
			c.Verdict = c.Verdict.Combine(f.Level.Broken())
		}
	}
}

func (p *reportPage) offerFilters(cards []*card) {
	verdicts, suites := tally{}, map[string]bool{}
	for _, c := range cards {
		verdicts[c.Verdict]++
		suites[c.Suite] = true
	}
	for _, q := range p.Requirements {
		verdicts[q.Verdict]++
		suites[q.Suite] = true
	}
	p.Filter = filter{verdicts.Shares(), slices.Sorted(maps.Keys(suites))}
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

// Evidence returns some of the specs that cite a requirement, those that broke it first.
func (p *reportPage) Evidence(q Requirement) []*card {
	const most = 4
	var broke, others []*card
	for _, c := range p.citing[q.key()] {
		if slices.ContainsFunc(c.Failures, func(f Failure) bool { return f.Requirement == q.ID }) {
			broke = append(broke, c)
		} else {
			others = append(others, c)
		}
	}
	all := append(broke, others...)
	return all[:min(len(all), most)]
}

// bar is a [Mark] placed on its plot's axis.
type bar struct {
	Mark
	From, Width, At template.CSS
	Outside         bool
}

type chart struct {
	Title string
	Bars  []bar
}

// Charts lays out the card's plots.
func (c *card) Charts() []chart {
	var charts []chart
	for _, plot := range c.Plots {
		end := 0.001
		for _, m := range plot.Marks {
			end = max(end, m.Measured, m.Latest)
		}
		percent := func(seconds float64) template.CSS {
			return template.CSS(fmt.Sprintf("%.2f%%", 97*max(seconds, 0)/end))
		}
		ch := chart{Title: plot.Title}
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

// naturally orders text with its numbers by value: 3.2 comes before 3.10.
func naturally(a, b string) int {
	for a != "" && b != "" {
		na, nb := 1, 1
		if startsWithDigit(a) && startsWithDigit(b) {
			na, nb = len(a)-len(strings.TrimLeft(a, "0123456789")), len(b)-len(strings.TrimLeft(b, "0123456789"))
		}
		if c := cmp.Or(cmp.Compare(na, nb), cmp.Compare(a[:na], b[:nb])); c != 0 {
			return c
		}
		a, b = a[na:], b[nb:]
	}
	return cmp.Compare(a, b)
}
