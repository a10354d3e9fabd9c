package stomp

import "strings"

// escapes returns the octets that a version escapes in a command's headers.
// A STOMP frame is handled as a CONNECT is, and so has none either.
func (v Version) escapes(c Command) string {
	switch {
	case v == V10 || c.Opens() || c == Connected:
		return ""
	case v == V11:
		return escaped[:3]
	}
	return escaped
}

// Each octet of escaped is written as a backslash and the same place in letters.
const (
	escaped = "\\\n:\r"
	letters = `\ncr`
)

// Append writes a frame as it is given, legal or not, and adds no header.
// [V10] escapes nothing, and so writes any header verbatim.
func (v Version) Append(dst []byte, f Frame) []byte {
	eol := "\n"
	if f.CRLF {
		eol = "\r\n"
	}
	dst = append(append(dst, f.Command...), eol...)
	if f.Command == EOL {
		return dst
	}
	special := v.escapes(f.Command)
	for _, h := range f.Headers {
		dst = append(appendEscaped(dst, h.Name, special), ':')
		dst = append(appendEscaped(dst, h.Value, special), eol...)
	}
	return append(append(append(dst, eol...), f.Body...), 0)
}

// Encode returns a frame's bytes.
func (v Version) Encode(f Frame) []byte {
	size := len(f.Command) + len(f.Body) + 8
	for _, h := range f.Headers {
		size += len(h.Name) + len(h.Value) + 3
	}
	return v.Append(make([]byte, 0, size), f)
}

func appendEscaped(dst []byte, text, special string) []byte {
	from := 0
	for i := range len(text) {
		if c := text[i]; c == '\\' || c == ':' || c <= '\r' {
			if k := strings.IndexByte(special, c); k >= 0 {
				dst = append(append(dst, text[from:i]...), '\\', letters[k])
				from = i + 1
			}
		}
	}
	return append(dst, text[from:]...)
}
