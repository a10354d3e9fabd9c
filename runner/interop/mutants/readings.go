package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// kinds are the reasons for which no spec names a mutant. docs/mutants.md explains them.
var kinds = []string{"same", "allowed", "unserved", "masked", "gap"}

// readings say why no spec names a mutant.
type readings struct {
	version string
	kinds   map[string]string // by place
}

// parseReadings reads a line "version V", and lines such as "same src/subs.c:10,24 lib/util.c:7 # why".
func parseReadings(text string) (readings, error) {
	r := readings{kinds: map[string]string{}}
	for line := range strings.Lines(text) {
		entry, why, _ := strings.Cut(line, "#")
		words := strings.Fields(entry)
		switch {
		case len(words) == 0:
			continue
		case len(words) == 2 && words[0] == "version":
			r.version = words[1]
			continue
		case len(words) == 1 || !slices.Contains(kinds, words[0]) || strings.TrimSpace(why) == "":
			return r, fmt.Errorf("%q is not one of %v, some places and a reason", line, kinds)
		}
		for _, word := range words[1:] {
			file, lines, _ := strings.Cut(word, ":")
			for number := range strings.SplitSeq(lines, ",") {
				place := file + ":" + number
				if r.kinds[place] != "" {
					return r, fmt.Errorf("%s is read twice", place)
				}
				r.kinds[place] = words[0]
			}
		}
	}
	return r, nil
}

// list writes each mutant that no spec names, and each branch that was never taken.
func (r readings) list(w io.Writer, p program, results map[string]result) {
	for _, fate := range []fate{inconclusive, survived, neverTaken} {
		for _, c := range p.Conditions {
			if result := results[c.Place]; result.Fate == fate {
				fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%q\n", fate, c.Place, r.kinds[c.Place], c.Text, result.By, result.Seen)
			}
		}
	}
}

// sumUp counts the results, and returns where they and the readings disagree.
func (r readings) sumUp(results map[string]result) (counts map[string]int, disagreements []string) {
	counts = map[string]int{}
	for _, place := range slices.Sorted(maps.Keys(results)) {
		fate, kind := results[place].Fate, r.kinds[place]
		counts[string(fate)]++
		switch unnamed := fate == survived || fate == inconclusive; {
		case unnamed && kind == "":
			disagreements = append(disagreements, fmt.Sprintf("%s has no reading: %s", place, fate))
		case unnamed:
			counts[fmt.Sprint(fate, ", ", kind)]++
		case kind != "":
			disagreements = append(disagreements, fmt.Sprintf("%s needs no reading: %s", place, fate))
		}
	}
	return counts, disagreements
}
