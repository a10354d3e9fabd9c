package stomp

import (
	"bytes"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
)

var _ codec.Format = V12

// CommandOf returns a packet's command without decoding it, or "?" if the standard has no such command.
func CommandOf(packet []byte) Command {
	line, _, whole := bytes.Cut(packet[:min(len(packet), len(Unsubscribe)+2)], []byte{'\n'})
	line = bytes.TrimSuffix(line, []byte{'\r'})
	for _, c := range commands {
		if whole && string(line) == string(c) {
			return c
		}
	}
	return "?"
}

var commands = []Command{EOL, Send, Message, Ack, Receipt, Nack, Subscribe, Unsubscribe, Begin, Commit, Abort, Connect, Stomp, Connected, Disconnect, Error}

// Type implements [codec.Format].
func (Version) Type(_ codec.Side, packet []byte) string {
	if c := CommandOf(packet); c != "?" {
		return c.String()
	}
	return "unknown"
}

// Dissect implements [codec.Format].
func (v Version) Dissect(from codec.Side, packet []byte) (codec.Dissection, error) {
	f, err := v.Decode(from, packet)
	d := codec.Dissection{Summary: f.String(), Fields: []codec.Field{{Name: "command", Value: word(f.Command.String())}}}
	if len(f.Headers) > 0 {
		headers := codec.Field{Name: "headers"}
		for _, h := range f.Headers {
			headers.Fields = append(headers.Fields, codec.Field{Name: word(h.Name), Value: codec.Show(h.shown())})
		}
		d.Fields = append(d.Fields, headers)
	}
	if len(f.Body) > 0 {
		d.Fields = append(d.Fields, codec.Field{Name: "body", Value: codec.Show(f.Body)})
	}
	return d, err
}

// String is the frame's line in a transcript. It shows no secret.
func (f Frame) String() string {
	const most = 12
	var b strings.Builder
	b.WriteString(word(f.Command.String()))
	for _, h := range f.Headers[:min(len(f.Headers), most)] {
		b.WriteString(" " + word(h.Name) + "=" + codec.Brief(h.shown()))
	}
	if len(f.Headers) > most {
		b.WriteString(" …")
	}
	if len(f.Body) > 0 {
		b.WriteString(" body=" + codec.Brief(f.Body))
	}
	return b.String()
}

// word quotes a name unless it is short and plain.
func word(s string) string {
	if len(s) <= 64 && isWord(s) {
		return s
	}
	return codec.Brief(s)
}

func (h Header) shown() string {
	if codec.NamesSecret([]byte(h.Name)) {
		return strings.Repeat("*", len(h.Value))
	}
	return h.Value
}

// Recode implements [codec.Format].
func (v Version) Recode(from codec.Side, packet []byte) ([]byte, error) {
	f, err := v.Decode(from, packet)
	if err != nil {
		return nil, err
	}
	return v.Encode(f), nil
}

// Redact implements [codec.Format]. It leaves the body of a message alone, and
// searches any other, as an ERROR may quote the CONNECT that caused it.
func (Version) Redact(_ codec.Side, packet []byte) {
	c := CommandOf(packet)
	for line := range bytes.Lines(bytes.TrimSuffix(packet, []byte{0})) {
		line = bytes.TrimRight(line, "\r\n")
		if len(line) == 0 && (c == Send || c == Message) {
			return
		}
		if name, value, _ := bytes.Cut(line, []byte{':'}); codec.NamesSecret(name) {
			codec.Mask(value)
		}
	}
}

// Recognise implements [codec.Format]. Only the handshake names a version.
func (v Version) Recognise(from codec.Side, data []byte) codec.Confidence {
	frame := bytes.TrimLeft(data, "\r\n")
	c := CommandOf(frame)
	if !V12.Defines(from, c) {
		return codec.Foreign
	}
	if l, _ := measure(frame); l.body == 0 || !c.Opens() && c != Connected {
		return codec.Likely
	}
	f, _ := V12.Parse(frame)
	named := []Version{f.Chosen()}
	if c.Opens() {
		named = f.Offered()
	}
	switch {
	case !slices.Contains(named, v):
		return codec.Foreign
	case len(named) == 1:
		return codec.Certain
	}
	return codec.Likely
}
