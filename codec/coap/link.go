package coap

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/mqdrill/mqdrill/codec"
)

// WellKnownCore is where a server lists its resources (RFC 6690, 4).
const WellKnownCore = "/.well-known/core"

// The requirements that a link document can break.
const (
	RuleLinkSyntax  = "RFC6690-4-2"
	RuleLinkHref    = "RFC6690-2-1"
	RuleOneRT       = "RFC6690-3.1-1"
	RuleOneIF       = "RFC6690-3.2-1"
	RuleOneSZ       = "RFC6690-3.3-2"
	RuleLinkCT      = "RFC7252-7.2.1-1"
	RuleObsValue    = "RFC7641-6-1"
	RuleObsRepeated = "RFC7641-6-2"
)

// Link is one link of the CoRE Link Format: `</temp>;rt="celsius";obs`.
type Link struct {
	Target string
	Params []Param
}

// Param is an attribute of a link. One with no value is neither Quoted nor has a Value.
type Param struct {
	Name, Value string
	Quoted      bool
}

// Get returns the first value of an attribute.
func (l Link) Get(name string) (string, bool) {
	for _, p := range l.Params {
		if strings.EqualFold(p.Name, name) {
			return p.Value, true
		}
	}
	return "", false
}

// Has reports whether the link has an attribute.
func (l Link) Has(name string) bool {
	_, ok := l.Get(name)
	return ok
}

// Matches applies a filter such as "rt=temp*" (RFC 6690, 4.1).
func (l Link) Matches(filter string) bool {
	name, want, _ := strings.Cut(filter, "=")
	want, prefix := strings.CutSuffix(want, "*")
	match := func(v string) bool { return v == want || prefix && strings.HasPrefix(v, want) }
	if name == "href" {
		plain, err := url.PathUnescape(l.Target)
		return match(l.Target) || err == nil && match(plain)
	}
	list := slices.Contains([]string{"rt", "if", "rel", "rev", "ct"}, name)
	return slices.ContainsFunc(l.Params, func(p Param) bool {
		return strings.EqualFold(p.Name, name) && (match(p.Value) || list && slices.ContainsFunc(strings.Fields(p.Value), match))
	})
}

var quoter = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (l Link) String() string {
	var b strings.Builder
	b.WriteString("<" + l.Target + ">")
	for _, p := range l.Params {
		b.WriteString(";" + p.Name)
		if p.Quoted {
			b.WriteString(`="` + quoter.Replace(p.Value) + `"`)
		} else if p.Value != "" {
			b.WriteString("=" + p.Value)
		}
	}
	return b.String()
}

// Check returns the first rule on attributes that the link breaks, or nil.
func (l Link) Check() error {
	once := map[string]string{"rt": RuleOneRT, "if": RuleOneIF, "sz": RuleOneSZ, "obs": RuleObsRepeated}
	seen := map[string]bool{}
	for _, p := range l.Params {
		name := strings.ToLower(p.Name)
		switch field := "<" + l.Target + ">;" + name; {
		case seen[name] && once[name] != "":
			return codec.Errorf(once[name], field, "appears more than once")
		case name == "href":
			return codec.Errorf(RuleLinkHref, field, "is reserved for filters")
		case name == "obs" && (p.Quoted || p.Value != ""):
			return codec.Errorf(RuleObsValue, field, "has the value %s", codec.Brief(p.Value))
		case name == "ct" && (strings.TrimSpace(p.Value) == "" || slices.ContainsFunc(strings.Fields(p.Value), notContentFormat)):
			return codec.Errorf(RuleLinkCT, field, "is %s, not numbers from 0 to 65535", codec.Brief(p.Value))
		}
		seen[name] = true
	}
	return nil
}

func notContentFormat(s string) bool {
	_, err := strconv.ParseUint(s, 10, 16)
	return err != nil
}

// EncodeLinks writes a link document.
func EncodeLinks(links []Link) []byte {
	var out []byte
	for i, l := range links {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, l.String()...)
	}
	return out
}

// ParseLinks reads a link document by the grammar of RFC 6690, 2, which has no
// white space outside quotes. With an error it returns the links before the fault.
func ParseLinks(document []byte) ([]Link, error) {
	var links []Link
	rest := string(document)
	fault := func(want string) ([]Link, error) {
		return links, codec.Errorf(RuleLinkSyntax, "Link", "expected %s at byte %d, found %s", want, len(document)-len(rest), codec.Brief(rest))
	}
	take := func(prefix string) (ok bool) {
		rest, ok = strings.CutPrefix(rest, prefix)
		return ok
	}
	span := func(in func(byte) bool) string {
		n := 0
		for n < len(rest) && in(rest[n]) {
			n++
		}
		s := rest[:n]
		rest = rest[n:]
		return s
	}
	if !utf8.Valid(document) {
		return fault("UTF-8")
	}
	for len(document) > 0 {
		if !take("<") {
			return fault(`"<"`)
		}
		// Section 2 has percent-encodings decoded, so a target may hold any printable character.
		l := Link{Target: span(func(c byte) bool { return c != '>' && c != '<' && c >= ' ' })}
		if !take(">") {
			return fault(`">"`)
		}
		for take(";") {
			p := Param{Name: span(func(c byte) bool { return isAlphanumeric(c) || strings.IndexByte("!#$&+-.^_`|~*", c) >= 0 })}
			switch {
			case p.Name == "":
				return fault("an attribute's name")
			case take(`="`):
				p.Quoted = true
				var closed bool
				p.Value, rest, closed = unquote(rest)
				if !closed {
					return fault("a closing quote")
				}
			case take("="):
				if p.Value = span(func(c byte) bool { return c > ' ' && c < 0x7f && strings.IndexByte(`",;\`, c) < 0 }); p.Value == "" {
					return fault("a value")
				}
			}
			l.Params = append(l.Params, p)
		}
		links = append(links, l)
		if rest == "" {
			break
		}
		if !take(",") {
			return fault(`";" or ","`)
		}
	}
	return links, nil
}

// unquote reads a quoted string whose opening quote has been taken.
func unquote(s string) (value, rest string, closed bool) {
	var b []byte
	for i := 0; i < len(s); i++ {
		if s[i] == '"' {
			return string(b), s[i+1:], true
		}
		if s[i] == '\\' && i+1 < len(s) {
			i++
		}
		b = append(b, s[i])
	}
	return "", "", false
}
