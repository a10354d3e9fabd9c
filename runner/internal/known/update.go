package known

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// Updatable returns the file that [Update] would replace, which is where a symbolic link leads, or why it would refuse.
func Updatable(path string) (string, error) {
	path, _, err := open(path)
	return path, err
}

func open(path string) (file string, l *List, err error) {
	if file, err = follow(path); err != nil {
		return "", nil, err
	}
	info, err := os.Stat(file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return file, &List{lines: []*line{{text: "# Known failures, for mqdrill --known. A line reads: " + syntax}}}, nil
	case err != nil:
		return "", nil, err
	case !info.Mode().IsRegular():
		return "", nil, fmt.Errorf("--write-known needs a file, and %s is none", path)
	}
	l, err = Load(path)
	if err == nil && !l.plausible() {
		err = fmt.Errorf("%s names no spec or requirement", path)
	}
	if err != nil {
		return "", nil, fmt.Errorf("--write-known updates a list of known failures, and leaves any other file alone: %w", err)
	}
	return file, l, nil
}

// follow resolves symbolic links, also one to a file that is yet to be written.
func follow(path string) (string, error) {
	const mostLinks = 40
	for range mostLinks {
		to, err := os.Readlink(path)
		if err != nil {
			return path, nil
		}
		if !filepath.IsAbs(to) {
			dir, err := filepath.EvalSymlinks(filepath.Dir(path))
			if err != nil {
				return "", err
			}
			to = filepath.Join(dir, to)
		}
		path = to
	}
	return "", fmt.Errorf("%s: too many symbolic links", path)
}

// plausible tells a list from another file that has one word on each line.
func (l *List) plausible() bool {
	var words bool
	for _, k := range l.lines {
		for _, p := range k.places {
			words = true
			if k.flaky || k.impact != "" || slices.Contains([]string{"*", "sim", "bench", "crash", "hang", "difference"}, suiteOf(p.text)) ||
				slices.ContainsFunc(specs.Suites(), p.touches) {
				return true
			}
		}
	}
	return !words || len(l.records) > 0
}

func (p *pattern) touches(suite *specs.Suite) bool {
	return p.match(suite.Name) || strings.EqualFold(suiteOf(p.text), suite.Name) ||
		slices.ContainsFunc(suite.Catalogue.Entries, func(q reports.Requirement) bool { return p.match(q.ID) })
}

// Update rewrites the list at path, or starts one, so that it accepts what fails the gate in a concluded report.
// It takes out what is stale, and keeps the comments, the flaky lines and all that the report did not judge.
func Update(path string, r *results.Report) error {
	file, l, err := open(path)
	if err != nil {
		return err
	}
	l.update(r)
	before, missing := os.Stat(file)
	err = results.WriteFile(file, l.write)
	if err == nil && missing == nil {
		err = os.Chmod(file, before.Mode().Perm())
	}
	return err
}

// bug is a cause with the specs and findings that show it.
type bug struct {
	results.Cause
	entries []results.Spec
}

func (l *List) update(r *results.Report) {
	var bugs []bug
	entries := r.Entries()
	for _, c := range r.FindCauses() {
		bugs = append(bugs, bug{c, entries})
	}
	m := l.meet(r)
	l.records = m.renewedRecords()
	old := l.lines
	l.lines = nil
	for _, k := range old {
		live := slices.DeleteFunc(slices.Clone(k.places), func(p *pattern) bool { return m.stale(k, p) })
		switch s, broad := m.acceptsAllOf(k); {
		case len(live) == 0 && len(k.places) > 0:
		case broad:
			l.narrow(k, s, bugs)
		case len(live) < len(k.places):
			k.places, k.text = live, ""
			fallthrough
		default:
			l.lines = append(l.lines, k)
		}
	}
	l.addMissing(r, bugs)
}

// acceptsAllOf returns the spec that a line names by its id alone, if that was judged wherever it runs.
func (m *meeting) acceptsAllOf(k *line) (id string, ok bool) {
	if k.flaky || k.impact != "" || len(k.places) != 1 {
		return "", false
	}
	id = k.places[0].text
	for _, s := range m.specs {
		if s.ID == id && (s.Verdict == reports.Inconclusive || s.Verdict == reports.Error) {
			return "", false
		}
		ok = ok || s.ID == id && s.Verdict.Judged()
	}
	return id, ok && m.leftOut[id] == nil
}

// narrow replaces a line that accepts anything in a spec with one for each cause that the spec fails by. They keep its reason.
func (l *List) narrow(k *line, id string, bugs []bug) {
	for _, b := range bugs {
		for _, e := range b.Evidence {
			if b.entries[e.Entry].ID != id || b.Impact == reports.Crash {
				continue
			}
			narrowed := b.line([]results.Evidence{e}, k.comment)
			if !slices.ContainsFunc(l.lines, func(k *line) bool { return k.String() == narrowed.String() }) {
				l.lines = append(l.lines, narrowed)
			}
		}
	}
}

// addMissing adds a line for each cause that still fails the gate, and for each spec that is inconclusive.
func (l *List) addMissing(r *results.Report, bugs []bug) {
	marked := *r
	l.Apply(&marked)
	entries := marked.Entries()
	var added []*line
	for _, c := range marked.Causes {
		open := slices.DeleteFunc(slices.Clone(c.Evidence), func(e results.Evidence) bool {
			return !slices.ContainsFunc(e.Failures, func(f reports.Failure) bool { return f.Known == "" && r.Gates(f) })
		})
		if len(open) == 0 {
			continue
		}
		f := open[0].Failures[0]
		reason := f.Seen
		if f.Acceptable != "" {
			reason = f.String()
		}
		// The report may have been made under another list.
		if i := slices.IndexFunc(bugs, func(b bug) bool { return b.Known != "" && b.Suite == c.Suite && b.Summary == c.Summary }); i >= 0 {
			reason = bugs[i].Known
		}
		added = append(added, bug{c, entries}.line(open, brief(reason)))
	}
	for _, s := range marked.Specs {
		if own := s.Own(); own.Verdict == reports.Inconclusive && own.Known == "" { // the evidence may tell next time
			added = append(added, &line{flaky: true, places: patterns([]string{harmless(s.ID)}), impact: inconclusive, comment: brief(own.Message)})
		}
	}
	same := func(a, b *line) bool { return a.entry(a.places...) == b.entry(b.places...) }
	slices.SortStableFunc(added, func(a, b *line) int { return cmp.Compare(a.entry(a.places...), b.entry(b.places...)) })
	l.trimEnd()
	l.lines = append(l.lines, slices.CompactFunc(added, same)...)
}

// line accepts a cause in the places that some of its evidence names.
func (b bug) line(evidence []results.Evidence, comment string) *line {
	var places, requirements []string
	for _, e := range evidence {
		s := b.entries[e.Entry]
		for _, f := range e.Failures {
			switch {
			case f.InPassing: // any spec may be the next to see it
				places = append(places, s.Suite+"/"+f.Requirement)
			case f.Requirement == "", s.ID == s.Suite+"/"+f.Requirement:
				places = append(places, s.ID)
			default:
				places, requirements = append(places, s.ID), append(requirements, f.Requirement)
			}
		}
	}
	k := &line{places: patterns(distinct(places)), impact: cmp.Or(string(b.Impact), anyImpact), comment: comment}
	if requirements != nil {
		k.requirements = patterns(distinct(requirements))
	}
	return k
}

func distinct(ids []string) []string {
	for i, id := range ids {
		ids[i] = harmless(id)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// harmless turns each character that an id may not have, as one from a stranger's report might, into the ? that matches it.
func harmless(id string) string {
	return strings.Map(func(c rune) rune {
		if c == '*' || !ids.MatchString(string(c)) {
			return '?'
		}
		return c
	}, cmp.Or(id, " "))
}

func brief(message string) string {
	const most = 200
	first, _, _ := strings.Cut(message, "\n")
	if len(first) > most {
		first = strings.ToValidUTF8(first[:most], "") + "…"
	}
	return words.Printable(first)
}

func (l *List) trimEnd() {
	for len(l.lines) > 0 && strings.TrimSpace(l.lines[len(l.lines)-1].String()) == "" {
		l.lines = l.lines[:len(l.lines)-1]
	}
}

func (l *List) write(w io.Writer) error {
	var lines []string
	for _, k := range l.lines {
		lines = append(lines, k.String())
	}
	for _, c := range l.records {
		lines = append(append(lines, ""), c.lines()...)
	}
	end := "\n"
	if l.crlf {
		end = "\r\n"
	}
	_, err := io.WriteString(w, strings.Join(append(lines, ""), end))
	return err
}
