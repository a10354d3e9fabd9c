package specs

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/onsi/gomega/matchers"
	"github.com/onsi/gomega/types"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/reports"
)

// Matcher is a Gomega matcher of a T that words its failure for the report.
type Matcher[T any] struct {
	// Acceptable names what matches, as in "the code 404". It may be "" if the assertion's description says all.
	Acceptable string
	// Test reports whether a value matches, and says what it is, as in "the code 200".
	Test func(T) (ok bool, seen string)
	// Impact, if set, gives the impact of a value that does not match, in place of the catalogue's.
	Impact func(T) reports.Impact
}

// Match implements [types.GomegaMatcher].
func (m Matcher[T]) Match(actual any) (bool, error) {
	value, ok := actual.(T)
	if !ok {
		return false, fmt.Errorf("the matcher of %s takes a %v, not a %T", m.Acceptable, reflect.TypeFor[T](), actual)
	}
	ok, _ = m.Test(value)
	return ok, nil
}

// FailureMessage implements [types.GomegaMatcher].
func (m Matcher[T]) FailureMessage(actual any) string {
	return fmt.Sprintf("Expected\n    %s\nto be\n    %s", m.failure(actual).Seen, m.Acceptable)
}

// NegatedFailureMessage implements [types.GomegaMatcher].
func (m Matcher[T]) NegatedFailureMessage(actual any) string {
	return fmt.Sprintf("Expected\n    %s\nnot to be\n    %s", m.failure(actual).Seen, m.Acceptable)
}

func (m Matcher[T]) failure(actual any) reports.Failure {
	f := reports.Failure{Acceptable: m.Acceptable}
	_, f.Seen = m.Test(actual.(T))
	if m.Impact != nil {
		f.Impact = m.Impact(actual.(T))
	}
	return f
}

// Resemble matches a value that equals want, such as a packet. go-cmp shows how any other differs.
func Resemble[T any](want T, opts ...cmp.Option) Matcher[T] {
	return Matcher[T]{Test: func(got T) (bool, string) {
		diff := cmp.Diff(want, got, append(opts, cmpopts.EquateEmpty())...)
		// go-cmp varies its spaces on purpose; a report must not.
		return diff == "", "a difference (-acceptable +seen):\n" + strings.ReplaceAll(diff, "\u00a0", " ")
	}}
}

// Same fails the spec unless got equals want. It is short for [Session.Expect] with [Resemble].
func Same[T any](s *Session, acceptable string, want, got T, opts ...cmp.Option) {
	matcher := Resemble(want, opts...)
	s.Expect(&got).To(Matcher[*T]{Test: func(got *T) (bool, string) { return matcher.Test(*got) }}, acceptable) // got may be a nil interface
}

// explain words why a value does not match.
func explain(m types.GomegaMatcher, actual any) reports.Failure {
	switch m := m.(type) {
	case interface{ failure(any) reports.Failure }:
		return m.failure(actual)
	case *matchers.AndMatcher:
		for _, part := range m.Matchers {
			if ok, _ := part.Match(actual); !ok {
				return explain(part, actual)
			}
		}
	case *matchers.OrMatcher:
		var f reports.Failure
		var choices []string
		for _, choice := range m.Matchers {
			f = explain(choice, actual)
			choices = append(choices, f.Acceptable)
		}
		f.Acceptable = strings.Join(choices, ", or ")
		return f
	case *matchers.NotMatcher:
		f := explain(m.Matcher, actual)
		if f.Impact = ""; f.Acceptable != "" {
			f.Acceptable = "not " + f.Acceptable
		}
		return f
	}
	return reports.Failure{Acceptable: wanted(m, actual), Seen: show(actual)}
}

// wanted words what one of Gomega's own matchers accepts.
func wanted(m types.GomegaMatcher, actual any) string {
	switch m := m.(type) {
	case *matchers.EqualMatcher:
		return show(m.Expected)
	case *matchers.BeEquivalentToMatcher:
		return show(m.Expected)
	case *matchers.BeElementOfMatcher:
		if len(m.Elements) == 1 {
			return "one of " + show(m.Elements[0])
		}
		return "one of " + show(m.Elements)
	case *matchers.BeNumericallyMatcher:
		if bound := comparators[m.Comparator]; bound != "" && len(m.CompareTo) == 1 {
			return bound + " " + show(m.CompareTo[0])
		}
	case *matchers.BeTrueMatcher, *matchers.BeFalseMatcher, *matchers.BeEmptyMatcher, *matchers.BeZeroMatcher, *matchers.BeNilMatcher:
		return "" // the description says it better
	}
	message := m.FailureMessage(actual)
	if at := expectation.FindStringIndex(message); at != nil {
		message = "it is " + message[at[0]:]
	}
	return oneLine(message)
}

var (
	comparators = map[string]string{"==": "exactly", "<": "under", "<=": "at most", ">": "over", ">=": "at least"}
	expectation = regexp.MustCompile(`(?m)^(not )?to `)
	goType      = regexp.MustCompile(`<[^<>\n]*>: `)
)

// oneLine takes the layout and the Go types out of a message of Gomega's.
func oneLine(message string) string {
	return strings.Join(strings.Fields(goType.ReplaceAllString(message, "")), " ")
}

// show words a value for a report, briefly.
func show(v any) string {
	const mostElements = 12
	switch value := reflect.ValueOf(v); {
	case !value.IsValid(), value.Kind() == reflect.Pointer && value.IsNil():
		return "none"
	case value.Type().Implements(reflect.TypeFor[fmt.Stringer]()), value.Type().Implements(reflect.TypeFor[error]()):
	case value.Kind() == reflect.Pointer:
		return show(value.Elem().Interface())
	case value.Kind() == reflect.String:
		return codec.Brief(value.String())
	case value.Kind() == reflect.Slice && value.Type().Elem() == reflect.TypeFor[byte]():
		return codec.Brief(value.Bytes())
	case value.Kind() == reflect.Slice && value.Len() == 0:
		return "none"
	case value.Kind() == reflect.Slice:
		var parts []string
		for i := range min(value.Len(), mostElements) {
			parts = append(parts, show(value.Index(i).Interface()))
		}
		if value.Len() > mostElements {
			parts = append(parts, fmt.Sprintf("and %d more", value.Len()-mostElements))
		}
		return strings.Join(parts, ", ")
	}
	return fmt.Sprintf("%+v", v)
}
