package coap

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/sim"
)

func onStream(e edit) edit {
	return func(w *wire, m *coap.Message) {
		if w.format.Stream {
			e(w, m)
		}
	}
}

func gives(up string) edit {
	return onStream(func(w *wire, _ *coap.Message) {
		w.drop()
		w.send(coap.Message{Code: coap.Abort, Payload: []byte(up)})
		w.Port.Close()
	})
}

// streamDefects are those of CoAP over TCP and WebSockets (RFC 8323).
func streamDefects(of sides) {
	of.both.defect("no-csm", "sends no CSM", "RFC8323-3.3-1 RFC8323-4.3-1", out(when(is(coap.CSM), drop)))
	of.client.defect("waits-for-csm", "sends nothing before the server's CSM", "RFC8323-3.3-2", func(p *parts) {
		var held []coap.Message
		inOut(onStream(func(w *wire, _ *coap.Message) {
			for _, m := range held {
				w.send(m)
			}
			w.count, held = 1, nil
		}), onStream(func(w *wire, m *coap.Message) {
			if w.count == 0 {
				held = append(held, *m)
				w.drop()
			}
		}))(p)
	})
	of.both.defect("needs-no-csm", "serves a connection that did not start with a CSM", "RFC8323-3.3-3", in(onStream(func(w *wire, _ *coap.Message) {
		w.count++
		if w.count == 1 {
			w.deliver(coap.Message{Code: coap.CSM})
		}
	})))
	of.both.defect("one-csm-only", "aborts on a second CSM", "RFC8323-5.3-1", in(when(is(coap.CSM), func(w *wire, m *coap.Message) {
		w.count++
		if w.count > 1 {
			gives("a second CSM")(w, m)
		}
	})))
	of.both.defect("aborts-on-empty", "aborts on an Empty message", "RFC8323-3.4-1", in(when(is(coap.Empty), gives("no code"))))
	of.both.defect("answers-empty", "answers an Empty message with 4.00", "RFC8323-3.4-1",
		in(onStream(when(is(coap.Empty), func(w *wire, m *coap.Message) { w.refuse(m, coap.BadRequest) }))))
	of.both.defect("one-read-one-frame", "expects each read to hold one whole frame", "RFC8323-3.2-1", in(func(w *wire, m *coap.Message) {
		if w.Port.Info().SplitIn && m.Code == coap.Ping {
			gives("a short frame")(w, m)
		}
	}))
	of.both.defect("len-in-websocket", "frames its messages for TCP in a WebSocket too", "RFC8323-4.2-1", out(func(w *wire, m *coap.Message) {
		if w.format.WebSocket {
			w.drop()
			w.toNet(coap.TCP.Encode(*m))
		}
	}))
	of.both.defect("text-frames", "sends text frames in a WebSocket", "RFC8323-4.2-2", out(func(w *wire, _ *coap.Message) { w.Port.Info().TextOut = w.format.WebSocket }))
	of.client.defect("no-subprotocol", "offers no subprotocol", "RFC8323-4.1-1", out(func(w *wire, _ *coap.Message) { w.Port.Info().Offered = nil }))
	of.client.defect("first-frame-only", "reads only the first of the frames that come together", "RFC8323-3.2-1", func(p *parts) { p.Wrap(clients.OnePacketPerRead) })
	of.client.defect("keeps-half-a-frame", "takes the start of a new connection for the rest of a frame that a cut has left unfinished", "RFC8323-3.2-1",
		func(p *parts) { p.Wrap(sim.KeepsHalfAPacket) })
	of.client.defect("deaf-to-requests", "does not answer a request", "RFC8323-3.3-5", in(onStream(when(isRequest, drop))))
	of.both.defect("pong-without-token", "leaves the token out of a Pong", "RFC8323-5.4-1", out(when(is(coap.Pong), func(_ *wire, m *coap.Message) { m.Token = nil })))
	of.both.defect("late-pong", "answers a Ping after 10 s", "RFC8323-5.4-2", out(when(is(coap.Pong), func(w *wire, m *coap.Message) {
		pong := *m
		w.drop()
		w.After(10*time.Second, func() { w.send(pong) })
	})))
	of.both.defect("strict-signals", "aborts on an elective option in a Ping", "RFC8323-5.4-3",
		in(when(func(m *coap.Message) bool { return m.Code == coap.Ping && len(m.Options) > 0 }, gives("an unknown option"))))
	of.both.defect("lax-signals", "ignores a critical option in a CSM", "RFC8323-5.2-1", in(when(is(coap.CSM), func(_ *wire, m *coap.Message) {
		m.Options = m.Options.Filter(func(o coap.Option) bool { return !o.Number.Critical() })
	})))
	of.both.defect("bare-abort", "aborts without saying why", "RFC8323-5.6-1 RFC8323-5.6-2", out(when(is(coap.Abort), func(_ *wire, m *coap.Message) { m.Payload = nil })))
	of.both.defect("skips-malformed", "passes over a malformed frame", "RFC8323-5.6-3", garbled(coap.RuleOptionDelta, func(w *wire, _ *coap.Message, packet []byte) {
		if !w.format.Stream {
			w.toPeer(packet)
		}
	}))
	of.server.defect("ignores-max-message-size", "sends 1,024-byte blocks whatever the client can take", "RFC8323-5.3.1-1", in(when(is(coap.CSM), strip(coap.MaxMessageSize))))
	of.server.defect("hollow-custody", "claims Custody at once", "RFC8323-5.4.1-1", in(when(is(coap.Ping), func(w *wire, m *coap.Message) {
		w.drop()
		w.send(coap.Message{Code: coap.Pong, Token: m.Token, Options: m.Options.Only(coap.Custody)})
	})))
	of.server.defect("closes-on-release", "closes at once on a Release", "RFC8323-5.5-1", in(when(is(coap.Release), func(w *wire, _ *coap.Message) { w.Port.Close() })))
}
