package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// template is text with placeholders, as the pieces that write it.
type template []func(b []byte, v *values) []byte

// values are what placeholders stand for.
type values struct {
	device *device
	tag    int
	to     *device
	stamp  stamp
	// Of the message that is answered: the levels that the filter's + matched, and its members if it is a JSON object.
	levels  []string
	members map[string]json.RawMessage
	missing bool // a template asked for a member that it lacks
	// anyMember writes each member as "+", to find who could hear a reply.
	anyMember bool
}

func (t template) append(b []byte, v *values) []byte {
	for _, piece := range t {
		b = piece(b, v)
	}
	return b
}

func (t template) text(v *values) string { return string(t.append(nil, v)) }

// The placeholders by where they have a value.
var (
	inIDs      = []string{"prefix", "group", "n"}
	inNames    = append(slices.Clip(inIDs), "id")
	inPayloads = []string{"seq", "time", "unix", "stamp", "int", "float", "pick"}
)

// JSON has a quote after its brace, so it is never taken for a placeholder.
var placeholder = regexp.MustCompile(`\{\{ *\w[\w. ]*\}\}|\{(\w[\w.-]*)( [^{}":=]*)?\}`)

// parseTemplate reads text in which only the named placeholders may stand.
func parseTemplate(text string, allowed []string) (t template, err error) {
	literal := func(s string) {
		if s != "" {
			t = append(t, func(b []byte, _ *values) []byte { return append(b, s...) })
		}
	}
	done := 0
	for _, at := range placeholder.FindAllStringIndex(text, -1) {
		whole := text[at[0]:at[1]]
		if whole[1] == '{' {
			return nil, fmt.Errorf("%.40q: a placeholder has single braces", whole)
		}
		words := strings.Fields(whole[1 : len(whole)-1])
		name, member, _ := strings.Cut(words[0], ".")
		if !slices.Contains(allowed, name) || (name == "json") != (member != "") {
			return nil, fmt.Errorf("%.40q has no value here; there are {%s}", whole,
				strings.Replace(strings.Join(allowed, "} {"), "json", "json.KEY", 1))
		}
		piece, err := parsePiece(name, member, words[1:])
		if err != nil {
			return nil, fmt.Errorf("%.40q: %w", whole, err)
		}
		literal(text[done:at[0]])
		t, done = append(t, piece), at[1]
	}
	literal(text[done:])
	return t, nil
}

var plainPieces = map[string]func([]byte, *values) []byte{
	"prefix": func(b []byte, v *values) []byte { return append(b, v.device.fleet.plan.Root...) },
	"group":  func(b []byte, v *values) []byte { return append(b, v.device.Name...) },
	"n":      func(b []byte, v *values) []byte { return strconv.AppendInt(b, int64(v.device.n+1), 10) },
	"id":     func(b []byte, v *values) []byte { return append(b, v.device.id...) },
	"tag":    func(b []byte, v *values) []byte { return strconv.AppendInt(b, int64(v.tag+1), 10) },
	"to":     func(b []byte, v *values) []byte { return append(b, v.to.id...) },
	"seq":    func(b []byte, v *values) []byte { return strconv.AppendInt(b, int64(v.stamp.seq)+1, 10) },
	"stamp":  func(b []byte, v *values) []byte { return v.device.fleet.stamper.append(b, v.stamp) },
	"unix":   func(b []byte, v *values) []byte { return strconv.AppendInt(b, v.time().Unix(), 10) },
	"time":   func(b []byte, v *values) []byte { return v.time().AppendFormat(b, "2006-01-02T15:04:05.000Z") },
}

func (v *values) time() time.Time { return v.device.fleet.loop.Time().UTC() }

func parsePiece(name, member string, arguments []string) (func([]byte, *values) []byte, error) {
	switch {
	case name == "int" || name == "float":
		return parseRange(name == "int", arguments)
	case name == "pick" && len(arguments) < 2:
		return nil, errors.New("it needs two or more words with spaces between them, as in {pick on off}")
	case name == "pick":
		return func(b []byte, v *values) []byte {
			return append(b, arguments[v.device.rand.IntN(len(arguments))]...)
		}, nil
	case len(arguments) > 0:
		return nil, errors.New("it takes nothing after its name")
	case name == "json":
		// A string keeps its escapes and loses its quotes, so that it fits between the template's own.
		return func(b []byte, v *values) []byte {
			raw := v.members[member]
			if v.anyMember {
				return append(b, '+')
			}
			if v.missing = v.missing || raw == nil; len(raw) > 1 && raw[0] == '"' {
				raw = raw[1 : len(raw)-1]
			}
			return append(b, raw...)
		}, nil
	}
	if level, err := strconv.Atoi(name); err == nil {
		return func(b []byte, v *values) []byte { return append(b, v.levels[level-1]...) }, nil
	}
	return plainPieces[name], nil
}

// parseRange draws a number between two bounds, with as many decimals as they have.
func parseRange(whole bool, bounds []string) (func([]byte, *values) []byte, error) {
	wrong := errors.New("it needs a least and a greatest value up to 1e15, as in {int 0 100} or {float -5.0 35.0}")
	if len(bounds) != 2 {
		return nil, wrong
	}
	least, errLeast := strconv.ParseFloat(bounds[0], 64)
	most, errMost := strconv.ParseFloat(bounds[1], 64)
	_, first, _ := strings.Cut(bounds[0], ".")
	_, second, _ := strings.Cut(bounds[1], ".")
	decimals := max(len(first), len(second))
	switch {
	case errLeast != nil || errMost != nil || !(-1e15 <= least && least <= most && most <= 1e15) || whole && decimals > 0:
		return nil, wrong
	case whole:
		return func(b []byte, v *values) []byte {
			return strconv.AppendInt(b, int64(least)+v.device.rand.Int64N(int64(most-least)+1), 10)
		}, nil
	case decimals == 0:
		decimals = 2
	}
	return func(b []byte, v *values) []byte {
		return strconv.AppendFloat(b, least+v.device.rand.Float64()*(most-least), 'f', decimals, 64)
	}, nil
}

var jsonObject = regexp.MustCompile(`(?s)^(\s*\{\s*".*\S)(\s*\}\s*)$`)

// withStamp gives a payload template a stamp if it has none. A JSON object stays one.
func withStamp(payload string) string {
	switch parts := jsonObject.FindStringSubmatch(payload); {
	case strings.Contains(payload, "{stamp}"):
		return payload
	case parts != nil:
		return parts[1] + `,"stamp":"{stamp}"` + parts[2]
	case strings.TrimSpace(payload) == "{}":
		return `{"stamp":"{stamp}"}`
	case payload == "":
		return "{stamp}"
	}
	return payload + " {stamp}"
}
