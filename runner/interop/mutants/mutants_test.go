package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestOnlyConditionsOfCodeAreSwitched(t *testing.T) {
	const untouched = "/* if (a)\n if (b) */ // if (c)\n#if (d)\n#define e \\\n if (e)\nputs(\"\\\" if (f)\"); notif('\"');\n"
	var p program
	got := p.instrument("x.c", untouched+"if(g) h(); else if (i)\n\tif (j)\n")
	if diff := cmp.Diff(untouched+"MUTANT_IF(0, g) h(); else MUTANT_IF(0, i)\n\tMUTANT_IF(1, j)\n", got); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]condition{{"x.c:7", "if(g) h(); else if (i)"}, {"x.c:8", "if (j)"}}, p.Conditions); diff != "" {
		t.Error(diff)
	}
}

func TestReadingsAreHeldToTheResults(t *testing.T) {
	read, err := parseReadings("version 1\nsame x.c:1,2 # why\n")
	if err != nil {
		t.Fatal(err)
	}
	_, got := read.sumUp(map[string]result{"x.c:1": {Fate: survived}, "x.c:2": {Fate: named}, "x.c:3": {Fate: inconclusive}, "x.c:4": {Fate: neverTaken}})
	if diff := cmp.Diff([]string{"x.c:2 needs no reading: named", "x.c:3 has no reading: inconclusive"}, got); diff != "" {
		t.Error(diff)
	}
}
