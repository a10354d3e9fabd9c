package mqtt

import (
	"math"
	"strings"
	"unicode/utf8"

	"github.com/mqdrill/mqdrill/codec"
)

// SharePrefix starts the filter of a shared subscription.
const SharePrefix = "$share/"

// special marks the bytes that need a closer look in a topic.
var special = func() (t [256]uint8) {
	for c := range t {
		if c == 0 || c == '+' || c == '#' || c >= utf8.RuneSelf {
			t[c] = 1
		}
	}
	return t
}()

// plain reports whether s is ASCII with no null and no wildcard, as nearly all strings are.
func plain(s string) bool {
	var found uint8
	for ; len(s) >= 4; s = s[4:] {
		found |= special[s[0]] | special[s[1]] | special[s[2]] | special[s[3]]
	}
	for i := range len(s) {
		found |= special[s[i]]
	}
	return found == 0
}

// HasWildcard reports whether s holds a + or a #.
func HasWildcard(s string) bool { return strings.ContainsAny(s, "+#") }

// CheckTopic says why a string is no topic name, or returns nil.
func (v Version) CheckTopic(topic string) error {
	if r, why := topicFault(topic, ruleNameWildcard); r != nil {
		return v.errorf(0, r, "Topic Name", "%s %s", codec.Brief(topic), why)
	}
	return nil
}

// CheckFilter says why a string is no topic filter, or returns nil.
func (v Version) CheckFilter(filter string) error {
	if r, why := v.filterFault(filter); r != nil {
		return v.errorf(0, r, "Topic Filter", "%s %s", codec.Brief(filter), why)
	}
	return nil
}

// topicFault checks a topic name, or with no rule on wildcards what names and filters have in common.
func topicFault(s string, wildcard *rule) (*rule, string) {
	switch {
	case s == "":
		return ruleEmptyTopic, "is empty"
	case len(s) > math.MaxUint16:
		return ruleTopicLength, "is over 65,535 bytes"
	case plain(s):
	case !utf8.ValidString(s):
		return ruleUTF8, "is not well-formed UTF-8"
	case strings.IndexByte(s, 0) >= 0:
		return ruleTopicNull, "holds U+0000"
	case wildcard != nil && HasWildcard(s):
		return wildcard, "holds a wildcard"
	}
	return nil, ""
}

func (v Version) filterFault(filter string) (*rule, string) {
	if r, why := topicFault(filter, nil); r != nil {
		return r, why
	}
	if group, rest, shared := SplitShared(filter); shared && v == V5 {
		switch {
		case group == "":
			return ruleShareName, "has an empty ShareName"
		case HasWildcard(group):
			return ruleShareSyntax, "has a wildcard in its ShareName"
		case rest == "":
			return ruleShareSyntax, "has no filter after its ShareName"
		}
	}
	for more := true; more; {
		var level string
		level, filter, more = strings.Cut(filter, "/")
		switch {
		case strings.Contains(level, "#") && (level != "#" || more):
			return ruleMultiLevel, "has a # that is not the whole of its last level"
		case strings.Contains(level, "+") && level != "+":
			return ruleSingleLevel, "has a + that is not a whole level"
		}
	}
	return nil, ""
}

// SplitShared takes "$share/group/rest" apart. Any other filter is returned whole, as rest.
func SplitShared(filter string) (group, rest string, shared bool) {
	if rest, shared = strings.CutPrefix(filter, SharePrefix); shared {
		group, rest, _ = strings.Cut(rest, "/")
	}
	return group, rest, shared
}

// Match reports whether a legal filter, without any "$share/group/", matches a topic name.
func Match(filter, topic string) bool {
	hidden := strings.HasPrefix(topic, "$") && !strings.HasPrefix(filter, "$")
	return !hidden && Covers(filter, topic)
}

// Covers reports whether a filter takes in all the levels of a topic name, or all that another filter does. It gives $ no meaning.
func Covers(filter, inner string) bool {
	for {
		want, filterRest, filterGoesOn := strings.Cut(filter, "/")
		got, innerRest, innerGoesOn := strings.Cut(inner, "/")
		switch {
		case want == "#":
			return true
		case got == "#" || want != "+" && want != got:
			return false
		case !innerGoesOn:
			return !filterGoesOn || filterRest == "#" // "a/#" matches "a"
		case !filterGoesOn:
			return false
		}
		filter, inner = filterRest, innerRest
	}
}
