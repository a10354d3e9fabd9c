package codec

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"unicode/utf8"
)

// Dissection is a packet laid out for people.
type Dissection struct {
	// Summary is the packet's line in a transcript. It starts with the type:
	// `PUBLISH qos=1 id=7 topic="a/b" payload="on"`.
	Summary string  `json:"summary"`
	Fields  []Field `json:"fields"`
}

// Field is one named part of a packet.
type Field struct {
	Name   string  `json:"name"`
	Value  string  `json:"value,omitempty"`
	Fields []Field `json:"fields,omitempty"`
}

// Fieldf returns a field with a formatted value.
func Fieldf(name, format string, args ...any) Field {
	return Field{Name: name, Value: fmt.Sprintf(format, args...)}
}

// Show renders bytes whole: quoted if they are text, and otherwise as hex.
func Show[T ~string | ~[]byte](v T) string {
	if s := string(v); isText(s) {
		return strconv.Quote(s)
	}
	return "0x" + hex.EncodeToString([]byte(v))
}

// Brief is [Show] for summaries and messages: it cuts a long value short.
func Brief[T ~string | ~[]byte](v T) string {
	const most = 64
	if len(v) <= most {
		return Show(v)
	}
	n := most
	for n > most-utf8.UTFMax && !utf8.RuneStart(v[n]) {
		n--
	}
	return fmt.Sprintf("%s…(%d bytes)", Show(v[:n]), len(v))
}

func isText(s string) bool {
	for i := range len(s) {
		if c := s[i]; c < ' ' && c != '\t' && c != '\n' && c != '\r' {
			return false
		}
	}
	return utf8.ValidString(s)
}
