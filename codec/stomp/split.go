package stomp

import (
	"bytes"
	"fmt"

	"github.com/mqdrill/mqdrill/codec"
)

// MaxHead is the most that a frame's command and headers may take together, in bytes.
const MaxHead = 1 << 20

var errLongHead = fmt.Errorf("a frame with over %d MiB of headers is %w", MaxHead>>20, codec.ErrLimit)

// layout is where a frame's parts lie.
type layout struct {
	head   int // the length of the command and header lines
	body   int // where the body starts; 0 if no blank line was found
	length int // the first content-length; -1 if there is none, or it is no number
	stop   int // just past a NUL that ends the frame before any blank line, or 0
}

// measure walks the lines of a frame up to the blank one. The grammar allows a
// NUL within a header, so only one in the command or at a line's start ends the frame.
func measure(data []byte) (layout, error) {
	l, counted := layout{length: -1}, false
	for l.head < len(data) {
		rest := data[l.head:min(len(data), MaxHead)]
		line, _, whole := bytes.Cut(rest, []byte{'\n'})
		if l.head == 0 || len(line) > 0 && line[0] == 0 {
			if i := bytes.IndexByte(line, 0); i >= 0 {
				l.stop = l.head + i + 1
				break
			}
		}
		if !whole {
			if len(data) > MaxHead {
				return l, errLongHead
			}
			break
		}
		if len(line) == 0 || string(line) == "\r" {
			l.body = l.head + len(line) + 1
			break
		}
		if value, ok := bytes.CutPrefix(line, []byte(HeaderContentLength+":")); ok && !counted && l.head > 0 {
			counted = true
			if n, ok := count(string(bytes.Trim(value, " \r")), codec.MaxPacket); ok {
				l.length = int(n)
			}
		}
		l.head += len(line) + 1
	}
	return l, nil
}

// Split implements [codec.Format], in the same way for every version: a stream
// can be framed before its version is known.
func (Version) Split(data []byte, seen int) (int, error) {
	// No frame ends without a NUL, so a long one need not be walked again until one comes.
	if seen > 4096 && bytes.IndexByte(data[min(seen, len(data)):], 0) < 0 {
		return 0, nil
	}
	l, err := measure(data)
	switch {
	case err != nil || l.body == 0:
		return l.stop, err
	case l.head == 0:
		return l.body, nil
	case l.length >= 0:
		return l.body + l.length + 1, nil
	}
	if i := bytes.IndexByte(data[l.body:], 0); i >= 0 {
		return l.body + i + 1, nil
	}
	return 0, nil
}
