package coap

import "github.com/mqdrill/mqdrill/codec/coap"

// serverBreadthDefects are right for the usual values of something, or for one exchange at a time, and wrong otherwise.
func serverBreadthDefects(of sides) {
	of.server.defect("ends-early-after-shrinking", "clears the M bit when a client has moved to the smallest blocks in mid-transfer", "RFC7959-2.3-7",
		out(inResponse(coap.Block2, func(w *wire, _ *coap.Message, b *coap.Block) {
			if b.Num == 0 {
				w.count = int(b.SZX)
			} else if b.SZX == 0 && w.count > 0 {
				b.More = false
			}
		})))
	of.server.defect("silent-while-working", "ignores a repeated request until its separate response is out", "RFC7252-4.5-1", in(when(isRequest, func(w *wire, m *coap.Message) {
		if w.again(m) && w.answered[string(m.Token)].Code == coap.Empty {
			w.drop()
		}
	})))
	of.server.defect("one-separate-response", "never sends the separate response that waited behind another", "RFC7252-5.2.2-1", out(when(isSeparate, func(w *wire, m *coap.Message) {
		if w.kept.Token == nil {
			w.kept = m.Clone()
		} else if w.kept.ID != m.ID {
			w.drop()
		}
	})))
	of.server.defect("one-acknowledgement-slot", "takes an Acknowledgement only from the client that it last sent a separate response to", "RFC7252-4.2-12", func(p *parts) {
		var latest *wire
		inOut(
			when(isEmpty(coap.ACK), func(w *wire, _ *coap.Message) {
				if latest != nil && w != latest {
					w.drop()
				}
			}),
			when(isSeparate, func(w *wire, _ *coap.Message) { latest = w }))(p)
	})
	of.server.defect("stalls-after-giving-up", "sends a client no more Confirmable notifications once one has timed out", "RFC7641-4.1-1", inOut(
		func(w *wire, m *coap.Message) {
			if m.Type.IsReply() && w.count <= 4 {
				w.count = 0
			}
		},
		when(isNotification, func(w *wire, m *coap.Message) {
			if m.Type != coap.CON {
				return
			}
			w.count++
			if w.count > 5 {
				w.drop()
			}
		})))
	of.server.defect("cannot-serve-empty", "answers 5.00 for a resource that is empty", "RFC7252-5.8.3-2", out(when(is(coap.Content), func(_ *wire, m *coap.Message) {
		if len(m.Payload) == 0 {
			m.Code = coap.InternalServerError
		}
	})))
	of.server.defect("wrong-extended-length", "announces gigabytes where a frame's length takes two more bytes", "RFC8323-5.3.1-1", out(func(w *wire, m *coap.Message) {
		if w.format.Stream && len(m.Payload) > 268 {
			w.drop()
			w.toNet([]byte{0xF0, 0xFF, 0xFF, 0, 0, byte(m.Code)})
		}
	}))
}

func isSeparate(m *coap.Message) bool {
	return m.Code.IsResponse() && m.Type == coap.CON && !m.Options.Has(coap.Observe)
}
