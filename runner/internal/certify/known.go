package certify

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs/userfile"
)

// maxKnown is the most lines that a list of known failures may have.
const maxKnown = 10_000

// Known is a list of accepted failures.
type Known []knownLine

type knownLine struct {
	number  int
	pattern string
	glob    *regexp.Regexp
	flaky   bool
	reason  string
}

// LoadKnown reads lines of `[flaky] GLOB # reason`. With no path it returns an empty list.
func LoadKnown(path string) (Known, error) {
	if path == "" {
		return nil, nil
	}
	text, err := userfile.Read(path)
	if err != nil {
		return nil, err
	}
	var known Known
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		entry, reason, _ := strings.Cut(line, "#")
		words := strings.Fields(entry)
		k := knownLine{number: i + 1, reason: cmp.Or(strings.TrimSpace(reason), "listed as known")}
		if len(words) == 2 && strings.EqualFold(strings.Trim(words[0], "[]"), "flaky") {
			k.flaky, words = true, words[1:]
		}
		switch {
		case len(words) == 0:
			continue
		case len(words) > 1 || !idCharacters.MatchString(words[0]):
			return nil, fmt.Errorf("%s: line %d: want `[flaky] GLOB # reason`, with one spec or requirement id, unquoted, before the #", path, k.number)
		case len(known) == maxKnown:
			return nil, fmt.Errorf("%s lists more than %d failures", path, maxKnown)
		}
		k.pattern, k.glob = words[0], Glob(words[0])
		known = append(known, k)
	}
	return known, nil
}

var idCharacters = regexp.MustCompile(`^[\w./*?+:-]+$`)

// Apply marks the failures that the list accepts, and notes its stale lines. A
// failed spec is known if a line matches its id, or lines match each requirement that it broke.
func (known Known) Apply(r *reports.Report) {
	used, ran := make([]bool, len(known)), make([]bool, len(known))
	// accept returns the reason of a line that matches, and counts all such lines as used.
	accept := func(matches func(*regexp.Regexp) bool) (reason string) {
		for i, k := range known {
			if matches(k.glob) {
				used[i], reason = true, cmp.Or(reason, k.reason)
			}
		}
		return reason
	}
	for i := range r.Specs {
		s := &r.Specs[i]
		if len(s.Failures) > 0 || s.Verdict == reports.Inconclusive {
			s.Known = accept(func(g *regexp.Regexp) bool { return g.MatchString(s.ID) })
		}
		var reason string
		all := true
		for _, f := range s.Failures {
			why := accept(func(g *regexp.Regexp) bool { return matchesRequirement(g, s.Suite, f.Requirement) })
			all, reason = all && (why != "" || !r.Gates(f.Level)), cmp.Or(reason, why)
		}
		if all {
			s.Known = cmp.Or(s.Known, reason)
		}
		for j, k := range known {
			ran[j] = ran[j] || s.Verdict.Judged() && (k.glob.MatchString(s.ID) ||
				slices.ContainsFunc(s.Requirements, func(id string) bool { return matchesRequirement(k.glob, s.Suite, id) }))
		}
	}
	for i := range r.Findings {
		f := &r.Findings[i]
		f.Known = accept(func(g *regexp.Regexp) bool { return matchesRequirement(g, f.Suite, cmp.Or(f.Requirement, f.Kind)) })
	}
	// Another shard may hold the failure that a wider line is for.
	for i, k := range known {
		whole := r.Shard.Count <= 1 || slices.ContainsFunc(r.Specs, func(s reports.Spec) bool { return s.ID == k.pattern })
		if ran[i] && !used[i] && !k.flaky && whole {
			r.Stale = append(r.Stale, fmt.Sprintf("line %d: %s", k.number, k.pattern))
		}
	}
}
