// Package echo is a whole protocol in miniature, to copy when adding one: a wire
// format, reference peers with defects, a catalogue, a monitor and specs.
//
// Its packets are lines. A client sends "LOGIN password", which is answered "OK"
// or "NO", and then any number of "SAY text", each answered "SAID text".
package echo

import (
	"bytes"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
)

// Line is a packet.
type Line struct{ Verb, Text string }

var verbs = [...][]string{codec.Client: {"LOGIN", "SAY"}, codec.Server: {"OK", "NO", "SAID"}}

// Decode reads a line strictly. With an error it still returns what it could read.
func Decode(from codec.Side, packet []byte) (Line, error) {
	body, whole := strings.CutSuffix(string(packet), "\n")
	verb, text, _ := strings.Cut(body, " ")
	if !whole || !slices.Contains(verbs[from], verb) {
		return Line{verb, text}, codec.Errorf("ECHO-1-1", "verb", "the line is not one that a %s sends", from)
	}
	return Line{verb, text}, nil
}

// Encode writes any line, legal or not.
func (l Line) Encode() []byte { return []byte(l.Verb + " " + l.Text + "\n") }

type format struct{}

func (format) Split(data []byte, seen int) (int, error) {
	if i := bytes.IndexByte(data[seen:], '\n'); i >= 0 {
		return seen + i + 1, nil
	}
	return 0, nil
}

func (format) Type(from codec.Side, packet []byte) string {
	if l, err := Decode(from, packet); err == nil {
		return l.Verb
	}
	return "unknown"
}

func (f format) Dissect(from codec.Side, packet []byte) (codec.Dissection, error) {
	l, err := Decode(from, packet)
	return codec.Dissection{
		Summary: f.Type(from, packet) + " " + codec.Brief(l.Text),
		Fields:  []codec.Field{{Name: "verb", Value: codec.Show(l.Verb)}, {Name: "text", Value: codec.Show(l.Text)}},
	}, err
}

func (format) Recode(from codec.Side, packet []byte) ([]byte, error) {
	l, err := Decode(from, packet)
	return l.Encode(), err
}

func (format) Redact(_ codec.Side, packet []byte) {
	if password, ok := bytes.CutPrefix(packet, []byte("LOGIN ")); ok {
		codec.Mask(bytes.TrimSuffix(password, []byte("\n")))
	}
}

func (format) Recognise(_ codec.Side, data []byte) codec.Confidence {
	if bytes.HasPrefix(data, []byte("LOGIN ")) {
		return codec.Certain
	}
	return codec.Foreign
}
