package history

import (
	"slices"
	"strings"
	"testing"
)

var vocabulary = Vocabulary{"connects": {"lasting": Flag}, "publishes": {"qos": Between(0, 2)}}

func TestAHistoryReadsAsItIsWritten(t *testing.T) {
	lines := []string{"ann connects lasting", "ann publishes qos=1 meanwhile", "bob waits seconds=2"}
	h, err := vocabulary.Parse(lines)
	if err != nil || !slices.Equal(h.Lines(), lines) || h[1].Int("qos", 0) != 1 {
		t.Errorf("got %q, %v", h.Lines(), err)
	}
	for line, want := range map[string]string{
		"ann":                   "want a client",
		"Ann connects":          "no client's name",
		"ann sings":             `no verb "sings"`,
		"ann connects qos=1":    `no option "qos"`,
		"ann publishes qos=3":   "qos needs a number from 0 to 2",
		"ann connects lasting=": "",
	} {
		_, err := vocabulary.Parse([]string{line})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", line, err, want)
		}
	}
}

func TestCoverHoldsEveryPairInFewChoices(t *testing.T) {
	var dimensions []Dimension
	for _, name := range []string{"a", "b", "c", "d", "e", "f"} {
		dimensions = append(dimensions, Dimension{name, []string{"0", "1", "2"}})
	}
	choices := Cover(dimensions)
	for i, a := range dimensions {
		for _, b := range dimensions[i+1:] {
			pairs := map[string]bool{}
			for _, c := range choices {
				pairs[c[a.Name]+c[b.Name]] = true
			}
			if len(pairs) != 9 {
				t.Errorf("%s and %s meet in %d of 9 ways", a.Name, b.Name, len(pairs))
			}
		}
	}
	if len(choices) > 20 {
		t.Errorf("%d choices, of 729 in all", len(choices))
	}
}

func TestCoverOfOneDimensionHoldsEachValue(t *testing.T) {
	choices := Cover([]Dimension{{"a", []string{"0", "1"}}})
	if len(choices) != 2 || choices[0]["a"] != "0" || choices[1]["a"] != "1" {
		t.Errorf("got %v, want a choice for each value", choices)
	}
}

func TestShrinkLeavesOnlyWhatTheFailureNeeds(t *testing.T) {
	h, _ := vocabulary.Parse([]string{
		"bob connects", "ann connects lasting meanwhile", "bob publishes qos=1", "ann publishes qos=2 meanwhile", "ann publishes", "bob connects lasting",
	})
	fails := func(h History) bool {
		connected := slices.IndexFunc(h, func(s Step) bool { return s.Client == "ann" && s.Has("lasting") })
		return connected >= 0 && slices.ContainsFunc(h[connected:], func(s Step) bool { return s.Int("qos", 0) == 2 })
	}
	for _, most := range []int{1, 100} {
		failing := func(candidates []History) (indexes []int) {
			for i, candidate := range candidates {
				if len(indexes) < most && fails(candidate) {
					indexes = append(indexes, i)
				}
			}
			return indexes
		}
		smaller := slices.Collect(Shrink(h, failing))
		got := smaller[len(smaller)-1].Lines()
		if want := []string{"ann connects lasting", "ann publishes qos=2"}; !slices.Equal(got, want) {
			t.Errorf("told of %d that fail: got %q, want %q", most, got, want)
		}
	}
}
