package specs

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/mqdrill/mqdrill/reports"
)

func TestAFailedAssertionSaysWhatIsAcceptableAndWhatWasSeen(t *testing.T) {
	for _, c := range []struct {
		actual  any
		matcher types.GomegaMatcher
		want    reports.Failure
	}{
		{200, Equal(404), reports.Failure{Acceptable: "the rule (404)", Seen: "200"}},
		{3 * time.Second, BeNumerically("<=", time.Second), reports.Failure{Acceptable: "the rule (at most 1s)", Seen: "3s"}},
		{7, BeElementOf(1, 2), reports.Failure{Acceptable: "the rule (one of 1, 2)", Seen: "7"}},
		{7, Not(Equal(7)), reports.Failure{Acceptable: "the rule (not 7)", Seen: "7"}},
		{[]int{1}, HaveLen(3), reports.Failure{Acceptable: "the rule (it is to have length 3)", Seen: "1"}},
		{[]int{1}, BeEmpty(), reports.Failure{Acceptable: "the rule", Seen: "1"}},
		{[]string{}, HavePayloads("a"), reports.Failure{Impact: reports.Loss, Acceptable: `the rule ("a", once)`, Seen: `lost: "a"`}},
	} {
		var got reports.Failure
		newAssertion(c.actual, func(f *reports.Failure) { got = *f }).To(c.matcher, "the rule")
		if got != c.want {
			t.Errorf("got %+v, want %+v", got, c.want)
		}
	}
}

func TestPayloadsHaveTheImpactOfWhatWentWrong(t *testing.T) {
	ordered := HavePayloads("a", "b")
	for _, c := range []struct {
		matcher Payloads
		got     []string
		want    reports.Impact
	}{
		{ordered, []string{"a", "b"}, ""},
		{ordered, []string{"a"}, reports.Loss},
		{ordered, []string{"a", "b", "c"}, reports.Leak},
		{ordered, []string{"a", "B"}, reports.Corruption},
		{ordered, []string{"a", "b", "b"}, reports.Corruption},
		{ordered, []string{"b", "a"}, reports.Corruption},
		{ordered.InAnyOrder(), []string{"b", "a"}, ""},
		{ordered.AtLeastOnce(), []string{"a", "b", "a"}, ""},
		{ordered.AtLeastOnce(), []string{"b", "a", "b"}, reports.Corruption},
	} {
		matches, _ := c.matcher.Match(c.got)
		if impact := c.matcher.Impact(c.got); impact != c.want || matches != (c.want == "") {
			t.Errorf("%q against %s: matches %t with the impact %q, want %q", c.got, c.matcher.Acceptable, matches, impact, c.want)
		}
	}
}
