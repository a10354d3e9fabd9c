package stomp

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec/stomp"
)

var _ = describe("Size Limits", func() {
	for _, c := range []struct {
		slug, what string
		grow       func(stomp.Frame) stomp.Frame
	}{
		{"headers", "1,200 headers", func(f stomp.Frame) stomp.Frame {
			var pairs []string
			for i := range 1200 {
				pairs = append(pairs, "h"+strconv.Itoa(i), "v")
			}
			return f.With(pairs...)
		}},
		{"line", "a header of 48 KiB", func(f stomp.Frame) stomp.Frame { return f.With("k", strings.Repeat("v", 48<<10)) }},
		{"body", "a body of over 4 MiB", func(f stomp.Frame) stomp.Frame { return f.WithBody(bytes.Repeat([]byte("b"), 4<<20+1024)) }},
	} {
		spec("limits/"+c.slug, "sends an ERROR and closes, if a frame with "+c.what+" is past its limit", cites("STOMP-size-limits-1").CleanLink(), func(s *session) {
			r := s.workingRoute()
			answer, _ := r.sender.request(c.grow(r.sendFrame("text")))
			if answer.Command == stomp.Receipt {
				s.NA("the broker takes a frame with %s", c.what)
			}
			r.sender.expectError(answer, "an ERROR, and the connection closed")
			r.sender.expectRefusal("the connection closed after the ERROR")
		})
	}
})
