package coap

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/sim"
)

// fromGroup limits an edit to what came by way of the group, and toGroup to what goes there.
func fromGroup(e edit) edit {
	return func(w *wire, m *coap.Message) {
		if w.Port.Info().GroupIn {
			e(w, m)
		}
	}
}

func toGroup(e edit) edit {
	return func(w *wire, m *coap.Message) {
		if w.Port.Info().GroupOut {
			e(w, m)
		}
	}
}

// groupDefects are those of multicast (RFC 7252, 8).
func groupDefects(of sides) {
	of.server.variant("ignores-group", "answers no request to a group", in(fromGroup(drop)))
	of.server.defect("blind-to-group", "takes a request to a group for any other", "RFC7252-8.1-2 RFC7252-8.2-1 RFC6690-4.1-3", func(p *parts) {
		p.Wrap(func(s *sim.Shim) {
			s.OnReceive = func(packet []byte) {
				s.Port.Info().GroupIn = false
				s.Peer.Receive(packet)
			}
		})
	})
	of.server.defect("resets-group", "sends a Reset for a request to a group that has an unknown critical option", "RFC7252-8.1-3",
		in(fromGroup(func(w *wire, m *coap.Message) {
			if n := len(m.Options); n > 0 && coap.Define(m.Code, m.Options[n-1].Number) == nil {
				w.answer(m, coap.RST)
			}
		})))
	of.server.defect("fixed-leisure", "answers a group after the same delay each time", "RFC7252-8.2-1", func(p *parts) {
		p.leisure = 0
		p.Wrap(sim.Late(time.Second))
	})
	of.server.defect("hangs-on-group", "stops answering after a Confirmable request to a group", "RFC7252-8-1", func(p *parts) {
		var hung bool
		in(func(w *wire, m *coap.Message) {
			hung = hung || w.Port.Info().GroupIn && m.Type == coap.CON
			if hung {
				w.drop()
			}
		})(p)
	})
	of.server.defect("group-loses-token", "answers a group without the request's token", "RFC7252-5.3.1-1",
		in(fromGroup(func(_ *wire, m *coap.Message) { m.Token = nil })))

	of.client.defect("confirmable-to-group", "sends a Confirmable request to a group", "RFC7252-8.1-1",
		out(toGroup(func(_ *wire, m *coap.Message) { m.Type = coap.CON })))
	of.client.defect("revalidates-with-group", "sends the ETag that it has stored to a group", "RFC7252-8.2.1-1", inOut(
		when(has(coap.ETag), func(w *wire, m *coap.Message) { w.kept = *m }),
		toGroup(func(w *wire, m *coap.Message) { *m = m.With(w.kept.Options.Only(coap.ETag)...) })))
	of.client.defect("group-ids-apart", "counts the Message IDs of its requests to a group apart from the others", "RFC7252-8.1-4",
		out(toGroup(func(w *wire, m *coap.Message) {
			if w.count == 0 {
				w.kept = *m
			}
			m.ID = w.kept.ID + uint16(w.count)
			w.count++
		})))
	of.client.defect("matches-group-address", "rejects a response to a group request, as it does not come from the group", "RFC7252-8.2-2", inOut(
		when(isResponse, func(w *wire, m *coap.Message) {
			if w.count > 0 && string(m.Token) == string(w.kept.Token) {
				w.answer(m, coap.RST)
			}
		}),
		toGroup(func(w *wire, m *coap.Message) { w.kept, w.count = *m, 1 })))
	of.client.defect("own-size-after-group", "goes on with its own block size after a group's response", "RFC7959-2.8-1",
		out(func(w *wire, m *coap.Message) {
			if b, _ := m.Options.Block(coap.Block2); w.Port.Info().Group.IsValid() && b.Num > 0 {
				*m = m.With(coap.Block2.Block(coap.Block{SZX: coap.MaxSZX}))
			}
		}))
}
