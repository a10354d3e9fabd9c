// Package glob matches names against patterns in which * stands for any text, / included.
package glob

import (
	"regexp"
	"strings"
)

// Pattern reports whether it matches a whole name.
type Pattern func(name string) bool

// Name compiles a pattern for names that others choose, such as a user's. Only * is special, and case matters.
func Name(pattern string) Pattern { return compile("s", pattern, `\*`, ".*") }

// ID compiles a pattern for the ids of specs and requirements. It ignores case, and ? stands for any one character.
func ID(pattern string) Pattern {
	if !strings.ContainsAny(pattern, "*?") {
		return func(id string) bool { return strings.EqualFold(id, pattern) }
	}
	return compile("si", pattern, `\*`, ".*", `\?`, ".")
}

func compile(flags, pattern string, wildcards ...string) Pattern {
	quoted := regexp.QuoteMeta(strings.ToValidUTF8(pattern, "\ufffd"))
	return regexp.MustCompile("(?" + flags + ")^" + strings.NewReplacer(wildcards...).Replace(quoted) + "$").MatchString
}

// Requirement matches a requirement's id alone, or after its suite as "mqtt5/MQTT-3.1.2-22".
func (p Pattern) Requirement(suite, id string) bool { return id != "" && (p(id) || p(suite+"/"+id)) }
