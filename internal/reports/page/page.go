// Package page writes reports and comparisons as HTML: one file each, which loads nothing from elsewhere.
package page

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/mqdrill/mqdrill/internal/reports/compare"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/view"
	"github.com/mqdrill/mqdrill/internal/reports/words"
)

var (
	//go:embed *.html
	templates embed.FS
	//go:embed style.css
	style string
	//go:embed script.js
	script string
)

// excerptLines is how much of its transcript a cause shows. The spec has the whole.
const excerptLines = 12

var pages = sync.OnceValue(func() *template.Template {
	digest := sha256.Sum256([]byte(script))
	return template.Must(template.New("").Funcs(template.FuncMap{
		"style":    func() template.CSS { return template.CSS(style) },
		"script":   func() template.JS { return template.JS(script) },
		"digest":   func() string { return base64.StdEncoding.EncodeToString(digest[:]) },
		"text":     words.Text,
		"duration": words.Duration,
		"count":    words.Count,
		"join":     strings.Join,
		"local":    filepath.IsLocal,
		"nameHint": func() string { return view.NameHint },
		"lines":    func(t []results.Line) string { return strings.Join(view.Text(t), "\n") },
	}).ParseFS(templates, "*.html"))
})

// filter lists what the filter bar offers.
type filter struct {
	Verdicts []view.Share
	Suites   []string
}

// transcripts are drawn by the script when they are first unfolded, which keeps a large page quick.
type transcripts [][]results.Line

// add hands a transcript to the script, and returns its number. That is 0 for an empty one.
func (t *transcripts) add(transcript []results.Line) int {
	if len(transcript) == 0 {
		return 0
	}
	lines := slices.Clone(transcript)
	for i, l := range lines {
		lines[i].Text, lines[i].Label, lines[i].Hex = words.Printable(l.Text), words.Printable(l.Label), words.Printable(l.Hex)
		if len(l.Breaks) > 0 {
			lines[i].Breaks = []string{words.Printable(strings.Join(l.Breaks, ", "))}
		}
	}
	*t = append(*t, lines)
	return len(*t)
}

// WriteComparison writes the changes and the whole matrix.
func WriteComparison(w io.Writer, c *compare.Comparison) error {
	page := struct {
		*compare.Comparison
		Matrix []*compare.Suite
		Filter filter
	}{Comparison: c, Matrix: c.Suites()}
	verdicts := view.Tally{}
	for _, s := range page.Matrix {
		page.Filter.Suites = append(page.Filter.Suites, s.Name)
		for _, row := range s.Rows {
			for _, v := range row.Verdicts {
				verdicts[v]++
			}
		}
	}
	page.Filter.Verdicts = append([]view.Share{{Verdict: "differs"}}, verdicts.Shares()...)
	return pages().ExecuteTemplate(w, "comparison.html", page)
}
