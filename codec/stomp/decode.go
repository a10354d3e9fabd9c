package stomp

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/mqdrill/mqdrill/codec"
)

// The requirements that the syntax of a frame can break.
const (
	RuleFrame         = "STOMP-frames-1"
	RuleUnknownEscape = "STOMP-value-encoding-2"
	RuleUnescaped     = "STOMP-value-encoding-3"
	RulePadded        = "STOMP-value-encoding-4"
	RuleUTF8          = "STOMP-value-encoding-5"
	RuleLength        = "STOMP-content-length-2"
	RuleNUL           = "STOMP-content-length-4"
)

// Decode reads one packet strictly. With an error it returns as much of the
// frame as it could read. The body aliases the packet. Version 1.0 pads its own
// examples, so there the spaces around a header's value are dropped.
func (v Version) Decode(from codec.Side, packet []byte) (Frame, error) {
	f, err := v.Parse(packet)
	if err != nil && codec.RuleOf(err) != RuleUnescaped {
		return f, err
	}
	return f, cmp.Or(v.Validate(from, f), err)
}

// Parse is the first half of [Version.Decode]: it checks the syntax alone. Both
// report [RuleUnescaped] only of a frame with no other fault, so a peer may let it pass.
func (v Version) Parse(packet []byte) (Frame, error) {
	l, err := measure(packet)
	if err != nil {
		return Frame{}, err
	}
	if l.head == 0 && l.body == 0 {
		return Frame{Command: "?"}, codec.Errorf(RuleFrame, "command", "no line end follows it")
	}
	head := string(packet[:l.head])
	command, lines, _ := strings.Cut(head, "\n")
	command, crlf := strings.CutSuffix(command, "\r")
	f := Frame{Command: Command(command), CRLF: crlf || l.head == 0 && l.body == 2}
	var errEOL, errText, errHeaders, errBody error
	if v < V12 && (crlf || l.body-l.head == 2) {
		errEOL = codec.Errorf(RuleFrame, "EOL", "a line ends in CR LF, which only 1.2 allows")
	}
	if v > V10 && !utf8.ValidString(head) {
		errText = codec.Errorf(RuleUTF8, "header", "it is not UTF-8")
	}
	f.Headers, errHeaders = v.parseHeaders(lines, v.escapes(f.Command))
	switch {
	case l.body == 0:
		errBody = codec.Errorf(RuleFrame, "EOL", "no blank line ends the headers")
	case l.head > 0:
		f.Body, errBody = parseBody(f, packet[l.body:], l.length)
	case l.body < len(packet):
		errBody = codec.Errorf(RuleFrame, "command", "it is empty")
	}
	// A fault in the framing comes first, as it puts all that follows in doubt.
	return f, cmp.Or(errEOL, errBody, errText, errHeaders)
}

func (v Version) parseHeaders(lines, special string) (headers []Header, first error) {
	if lines == "" {
		return nil, nil
	}
	headers = make([]Header, 0, strings.Count(lines, "\n"))
	var colon error
	for n := 1; lines != ""; n++ {
		var line string
		line, lines, _ = strings.Cut(lines, "\n")
		// Errors give a header's number and never its text, which may be a secret.
		fault := func(rule, reason string) error { return codec.Errorf(rule, fmt.Sprint("header ", n), "%s", reason) }
		if v == V12 {
			line = strings.TrimSuffix(line, "\r")
			if first == nil && strings.IndexByte(line, '\r') >= 0 {
				first = fault(RuleFrame, "it holds a carriage return")
			}
		}
		name, value, ok := strings.Cut(line, ":")
		if !ok || name == "" {
			if first == nil {
				first = fault(RuleFrame, "it is not a name, a colon and a value")
			}
			continue
		}
		if v == V10 {
			value = strings.Trim(value, " ")
		}
		if special != "" && colon == nil && strings.IndexByte(value, ':') >= 0 {
			colon = fault(RuleUnescaped, "a colon in its value is not escaped")
		}
		if special != "" && strings.IndexByte(line, '\\') >= 0 {
			var okName, okValue bool
			name, okName = unescape(name, special)
			value, okValue = unescape(value, special)
			if first == nil && (!okName || !okValue) {
				first = fault(RuleUnknownEscape, "it holds an escape that "+string(v)+" does not define")
			}
		}
		headers = append(headers, Header{name, value})
	}
	return headers, cmp.Or(first, colon)
}

// unescape keeps an undefined escape as it stands, and reports it.
func unescape(text, special string) (string, bool) {
	out, ok := make([]byte, 0, len(text)), true
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '\\' {
			k := -1
			if i+1 < len(text) {
				k = strings.IndexByte(letters[:len(special)], text[i+1])
			}
			if k >= 0 {
				c, i = special[k], i+1
			}
			ok = ok && k >= 0
		}
		out = append(out, c)
	}
	return string(out), ok
}

func parseBody(f Frame, rest []byte, length int) ([]byte, error) {
	body, ended := bytes.CutSuffix(rest, []byte{0})
	switch {
	case length >= codec.MaxPacket:
		return body, fmt.Errorf("a body of %d MiB or more is %w", codec.MaxPacket>>20, codec.ErrLimit)
	case length >= 0 && (!ended || len(body) != length):
		return body, codec.Errorf(RuleLength, HeaderContentLength, "the frame's closing NUL does not follow its %d octets", length)
	case !ended:
		return body, codec.Errorf(RuleFrame, "NULL", "the frame does not end with it")
	case length < 0 && f.Has(HeaderContentLength):
		return body, codec.Errorf(RuleLength, HeaderContentLength, "it is not a count of octets")
	case length < 0 && bytes.IndexByte(body, 0) >= 0:
		return body, codec.Errorf(RuleNUL, HeaderContentLength, "it is missing, and the body holds a NUL")
	}
	return body, nil
}
