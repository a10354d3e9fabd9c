package view

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
)

// NameHint is shown where [Report.Unnamed].
const NameHint = "The target does not say what it is: set product.name and product.version in a profile to name it in reports."

// Product names the product and its version as the profile does, or else as the target does. It may be "".
func (r *Report) Product() string {
	given := r.Report.Product
	var said []string
	for _, t := range r.Targets {
		name := cmp.Or(t.Facts["product"], t.Facts["server"])
		if version := t.Facts["version"]; name != "" && !strings.Contains(name, version) {
			name += " " + version
		}
		if name != "" && !slices.Contains(said, name) {
			said = append(said, name)
		}
	}
	own := words.Clip(words.Some(said, 2), 120)
	switch {
	case given.Name == "" && given.Version == "":
		return own
	case given.Version == "" && own != "":
		return given.Name + " (" + own + ")"
	}
	return strings.TrimSpace(given.Name + " " + given.Version)
}

// Unnamed reports whether a run against a real target has no name for it.
func (r *Report) Unnamed() bool {
	return r.Command == "run" && len(r.Specs) > 0 && r.Product() == "" && slices.ContainsFunc(r.Targets, func(t results.Target) bool { return t.Side != "" })
}

// Tested is what a run learned of one target.
type Tested struct {
	results.Target
	// Has and Lacks are its optional features, and Untried the schemes that some specs would need.
	Has, Lacks, Untried []string
}

// Tested describes each target. Its Facts are those that are no features.
func (r *Report) Tested() []Tested {
	var all []Tested
	for _, target := range r.Targets {
		t, features := Tested{Target: target}, map[string]bool{}
		t.Facts = map[string]string{}
		for name, value := range target.Facts {
			if value == "true" || value == "false" {
				features[name] = value == "true"
			} else if target.Params[name] != value {
				t.Facts[name] = value
			}
		}
		for _, s := range r.Specs {
			if s.Suite != t.Suite || s.Target != t.URL {
				continue
			}
			for name, has := range s.Features {
				before, known := features[name]
				features[name] = has && (before || !known)
			}
			t.Untried = append(t.Untried, s.Untried...)
		}
		for _, name := range slices.Sorted(maps.Keys(features)) {
			if features[name] {
				t.Has = append(t.Has, name)
			} else {
				t.Lacks = append(t.Lacks, name)
			}
		}
		slices.Sort(t.Untried)
		t.Untried = slices.DeleteFunc(slices.Compact(t.Untried), func(scheme string) bool {
			return slices.ContainsFunc(r.Targets, func(u results.Target) bool { return u.Suite == t.Suite && strings.HasPrefix(u.URL, scheme+"://") })
		})
		all = append(all, t)
	}
	return all
}
