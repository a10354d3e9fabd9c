package gateway

import (
	"fmt"
)

func (p *planner) payloads(from, to *endpoint) {
	p.add("2 Payloads", from, to, "text", "carries UTF-8 text "+way(from, to), cites("GATEWAY-payload-1"), func(s *session) {
		s.openRoute(from, to).expectUnchanged([]byte("{\"t\": \"21.5 °C\", \"at\": \"北京 🌡\"}\r\n"))
	})

	p.add("2 Payloads", from, to, "binary", "carries every byte value "+way(from, to), cites("GATEWAY-payload-2"), func(s *session) {
		s.needs(s.claims.BinaryPayloads, "binary_payloads")
		s.openRoute(from, to).expectUnchanged(everyByte())
	})
}

func (p *planner) payloadSizes(from, to *endpoint) {
	p.add("2 Payloads", from, to, "empty", "carries an empty payload "+way(from, to), cites("GATEWAY-payload-3"), func(s *session) {
		s.needs(s.claims.EmptyPayloads, "empty_payloads")
		s.openRoute(from, to).expectUnchanged(nil)
	})

	p.add("2 Payloads", from, to, "large", "carries the largest payload "+way(from, to), cites("GATEWAY-payload-4"), func(s *session) {
		size := min(from.MaxPayload, to.MaxPayload)
		s.needs(size > 0, "max_payload")
		s.openRoute(from, to).expectUnchanged(numbered(size))
	})
}

// expectUnchanged judges how a payload crosses a route that a plain message has crossed.
func (r *route) expectUnchanged(payload []byte) {
	// A large payload may take long on a slow link, where a second copy would only be in its way.
	got := r.tryCross(payload, r.from.surest(), r.s.Patience()/4)
	if got == nil && r.connected() {
		r.prepare("last") // or else the payload was not the cause
	}
	r.expectArrived(got, havePayload(payload).Acceptable)
	r.s.Expect(got).To(havePayload(payload))
}

// everyByte starts with NUL, and ends with what a text protocol might take for the end of a frame.
func everyByte() (payload []byte) {
	for b := range 256 {
		payload = append(payload, byte(b))
	}
	return append(payload, "\r\n\r\n\x00\n"...)
}

// numbered returns ASCII in which no part is like another, so that it tests the size alone and shows a misplaced block.
func numbered(size int) (payload []byte) {
	for len(payload) < size {
		payload = fmt.Appendf(payload, "%d,", len(payload))
	}
	return payload[:size]
}
