package application

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

func corruption(adapter.Message) reports.Impact { return reports.Corruption }

func haveTopic(topic string) specs.Matcher[adapter.Message] {
	return specs.Matcher[adapter.Message]{
		Acceptable: "the message under the topic " + codec.Brief(topic), Impact: corruption,
		Test: func(m adapter.Message) (bool, string) { return m.Topic == topic, "the topic " + codec.Brief(m.Topic) },
	}
}

// haveProperties matches a message that has these properties and headers. It may have others, such as those of the protocol itself.
func haveProperties(want adapter.Message) specs.Matcher[adapter.Message] {
	sent := listed(want, want)
	return specs.Matcher[adapter.Message]{
		Acceptable: fmt.Sprintf("the properties %q", sent), Impact: corruption,
		Test: func(m adapter.Message) (bool, string) {
			got := listed(m, want)
			return slices.Equal(got, sent), fmt.Sprintf("the properties %.100q", got)
		},
	}
}

// lackProperties matches a message that has none of these properties and headers.
func lackProperties(earlier adapter.Message) specs.Matcher[adapter.Message] {
	return specs.Matcher[adapter.Message]{
		Acceptable: "no property of the message before", Impact: corruption,
		Test: func(m adapter.Message) (bool, string) {
			kept := slices.DeleteFunc(listed(m, earlier), func(entry string) bool { return !slices.Contains(listed(earlier, earlier), entry) })
			return len(kept) == 0, fmt.Sprintf("the properties %q", kept)
		},
	}
}

// listed returns, by name, those of a message's properties and headers whose names like has too. Many libraries keep the order of headers only within one name.
func listed(m, like adapter.Message) (entries []string) {
	for _, name := range slices.Sorted(maps.Keys(like.Properties)) {
		if value, has := m.Properties[name]; has {
			entries = append(entries, name+"="+value)
		}
	}
	byName := func(a, b [2]string) int { return cmp.Compare(a[0], b[0]) }
	for _, h := range slices.SortedStableFunc(slices.Values(m.Headers), byName) {
		if slices.ContainsFunc(like.Headers, func(other [2]string) bool { return other[0] == h[0] }) {
			entries = append(entries, "header "+h[0]+"="+h[1])
		}
	}
	return entries
}

// beToldOurAnswer matches a call that has ended as we answered it. After a cut it may fail either way, or never end.
func beToldOurAnswer(call *publishCall) specs.Matcher[*publishCall] {
	verdict := "accepted"
	if call.answer == refused {
		verdict = "refused"
	}
	return specs.Matcher[*publishCall]{
		Acceptable: fmt.Sprintf("the application to be told that %v was %s", call, verdict),
		Test: func(c *publishCall) (bool, string) {
			ok := c.Done && c.answer == accepted || c.Failed && c.answer == refused || c.inDoubt && !c.Done
			return ok, "it was told " + told(c.Call)
		},
		Impact: func(c *publishCall) reports.Impact {
			if c.answer == refused {
				return reports.Loss
			}
			return reports.Interop
		},
	}
}

// beNoSuccess matches whether a call has succeeded, if it has not. An application that hears of success lets go of its message.
func beNoSuccess(call *publishCall, when string) specs.Matcher[bool] {
	return specs.Matcher[bool]{
		Acceptable: "no success " + when, Impact: func(bool) reports.Impact { return reports.Loss },
		Test: func(succeeded bool) (bool, string) {
			return !succeeded, fmt.Sprintf("the application was told that %v had been accepted", call)
		},
	}
}
