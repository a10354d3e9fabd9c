package specs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
)

// Catalogue is the normative statements of one standard, in the standard's order.
type Catalogue struct {
	Entries []reports.Requirement
	index   map[string]int
	// numbered starts the ids that the standard itself gives, if it gives any.
	numbered string
}

// MustParseCatalogue reads an embedded catalogue, and panics on a mistake in it.
// A line that starts with "## " names the section of the entries below it, and
// one that starts with "# " is a comment. An entry has four or five fields,
// separated by tabs:
//
//	id  level[/impact]  binds  summary  [why the wire cannot show it]
//
// A last field that starts with "untested: " says why nothing judges a rule that the wire could show.
// The impact, as in MUST/loss, is what breaking the rule usually does. Without one it is interop.
// Where a standard numbers its statements, a line such as "#numbered MQTT-" says how
// those ids start, before their first digit. All other entries are counted apart.
func MustParseCatalogue(text string) *Catalogue {
	lines := strings.Count(text, "\n")
	c := &Catalogue{Entries: make([]reports.Requirement, 0, lines), index: make(map[string]int, lines)}
	var section string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if title, ok := strings.CutPrefix(line, "## "); ok {
			section = title
			continue
		}
		if start, ok := strings.CutPrefix(line, "#numbered "); ok {
			c.numbered = start
		}
		if line == "" || line[0] == '#' {
			continue
		}
		f := append(strings.Split(line, "\t"), "")
		level, impact, _ := strings.Cut(f[1], "/")
		impact = cmp.Or(impact, string(reports.Interop))
		if _, twice := c.index[f[0]]; twice || len(f) < 5 || len(f) > 6 || section == "" ||
			!slices.Contains(reports.Levels, reports.Level(level)) || !slices.Contains(reports.Impacts, reports.Impact(impact)) {
			panic(fmt.Sprintf("specs: a wrong or repeated catalogue entry: %q", line))
		}
		unjudged, observable := strings.CutPrefix(f[4], "untested: ")
		if observable {
			f[4] = ""
		} else {
			unjudged = ""
		}
		c.index[f[0]] = len(c.Entries)
		c.Entries = append(c.Entries, reports.Requirement{
			ID: f[0], Level: reports.Level(level), Impact: reports.Impact(impact), Binds: f[2], Summary: f[3], Unobservable: f[4], Unjudged: unjudged,
			Section: section, Verdict: reports.Untested, Unnumbered: c.unnumbered(f[0]),
		})
	}
	return c
}

func (c *Catalogue) unnumbered(id string) bool {
	number, starts := strings.CutPrefix(id, c.numbered)
	return c.numbered != "" && (!starts || !words.StartsWithDigit(number))
}

// With returns a catalogue of these entries, and then of another's.
func (c *Catalogue) With(more *Catalogue) *Catalogue {
	both := &Catalogue{Entries: slices.Concat(c.Entries, more.Entries), index: maps.Clone(c.index), numbered: c.numbered}
	for id, i := range more.index {
		both.index[id] = len(c.Entries) + i
		both.Entries[both.index[id]].Unnumbered = c.unnumbered(id)
	}
	return both
}

// Lookup returns the entry with this id.
func (c *Catalogue) Lookup(id string) (reports.Requirement, bool) {
	i, ok := c.index[id]
	if !ok {
		return reports.Requirement{}, false
	}
	return c.Entries[i], true
}
