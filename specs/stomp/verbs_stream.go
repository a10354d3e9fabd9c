package stomp

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/specs/streams"
	"github.com/mqdrill/mqdrill/netem"
)

// stream returns the conversation with a device that acknowledges messages. A line end may follow any frame.
func (s *session) stream() streams.Stream {
	login := func() (*netem.Conn, []streams.Prompt) {
		d := s.device().subscribedOrSkip()
		return d.Conn, []streams.Prompt{
			d.prompt("a MESSAGE", []byte("text")),
			d.prompt("a MESSAGE without a body", nil),
			{Name: "a line end", Send: func() func() bool { d.beat(); return nil }},
		}
	}
	return streams.Stream{Login: login, Beside: func(frame []byte) []byte { return slices.Concat(frame, []byte("\n")) }}
}

// prompt is a MESSAGE, which is answered by its own acknowledgement or, where that covers it, by a later one.
func (p *peer) prompt(name string, body []byte) streams.Prompt {
	return streams.Prompt{Name: name, Send: func() func() bool {
		first := len(p.handles)
		p.handles = append(p.handles, p.s.newID("h"))
		p.send(p.messageFrame(p.handles[first]).WithBody(body))
		return func() bool {
			covering := p.handles[first : first+1]
			if p.subscription.Get(stomp.HeaderAck) == stomp.AckClient {
				covering = p.handles[first:]
			}
			return p.Has(func(f stomp.Frame) bool {
				return is(stomp.Ack, stomp.Nack)(f) && slices.Contains(covering, p.handleIn(f))
			})
		}
	}}
}
