package coap

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/sim"
)

func registers(m *coap.Message) bool {
	return m.Code == coap.GET && m.Options.Is(coap.Observe, coap.Register)
}

func deregisters(m *coap.Message) bool {
	return m.Code == coap.GET && m.Options.Is(coap.Observe, coap.Deregister)
}

// swallow keeps a notification from the client, and lets the server believe that it arrived.
func swallow(w *wire, m *coap.Message) {
	w.drop()
	if m.Type == coap.CON && !w.format.Stream {
		ack := coap.Message{Type: coap.ACK, ID: m.ID}
		w.After(0, func() { w.deliver(ack) })
	}
}

// reinstate registers an observer again behind its back, as if its entry had never gone.
func reinstate(w *wire, token []byte) {
	m := w.asked[string(token)].With(coap.Observe.Uint(coap.Register))
	w.count++
	m.Type, m.ID = coap.NON, m.ID+uint16(w.count)<<10
	w.deliver(m)
}

// serverObserveDefects are those of Observe at the server (RFC 7641, 4).
func serverObserveDefects(of sides) {
	of.server.defect("never-notifies", "accepts a registration and sends nothing more", "RFC7641-4.1-1 RFC7641-4.3.1-1 RFC7641-4.5-1", out(when(isNotification, swallow)))
	of.server.defect("notifies-once", "sends only the first notification", "RFC7641-4.1-1", out(when(isNotification, func(w *wire, m *coap.Message) {
		w.count++
		if w.count > 1 {
			swallow(w, m)
		}
	})))
	of.server.defect("notifies-without-token", "sends notifications with an empty token", "RFC7641-4.2-1",
		out(when(isNotification, func(_ *wire, m *coap.Message) { m.Token = nil })))
	of.server.defect("get-cancels", "takes any plain GET for the end of a client's observations", "RFC7641-4.1-1", handling(func(_ *parts, x *Exchange, next Handler) {
		for !x.Request.Options.Has(coap.Observe) && len(x.Endpoint.observers) > 0 {
			x.Endpoint.observers[0].Stop()
		}
		next(x)
	}))
	of.server.defect("always-observe", "puts Observe in every 2.05", "RFC7641-4.1-3 RFC7641-4.1-5",
		out(when(func(m *coap.Message) bool { return m.Code == coap.Content && !m.Options.Has(coap.Observe) }, set(coap.Observe.Uint(1)))))
	of.server.defect("ignores-deregistration", "serves a deregistration as a plain GET", "RFC7641-4.1-4", in(when(deregisters, strip(coap.Observe))))
	of.server.defect("adds-entries", "adds an entry for each registration, and removes one for each deregistration", "RFC7641-4.1-2", in(func(w *wire, m *coap.Message) {
		if registers(m) {
			w.count++
		} else if deregisters(m) {
			w.count--
			if w.count > 0 {
				*m = m.Without(coap.Observe)
			}
		}
	}))
	of.server.defect("notifies-204", "sends notifications as 2.04", "RFC7641-4.2-2", out(when(isNotification, recode(coap.Changed))))
	of.server.defect("unmarked-notifications", "puts Observe only in the first response", "RFC7641-4.2-7", out(when(isNotification, strip(coap.Observe))))
	of.server.defect("observe-in-errors", "numbers an error notification too", coap.RuleErrorObserve, out(when(is(coap.NotFound), func(w *wire, m *coap.Message) {
		if w.request(m).Options.Has(coap.Observe) {
			*m = m.With(coap.Observe.Uint(1 << 17))
		}
	})))
	ending := func(m *coap.Message) bool { return m.Code.IsError() && m.Type == coap.CON }
	of.server.defect("ends-in-silence", "drops an observer without telling it why", "RFC7641-4.2-3 RFC7641-4.2-6", out(when(ending, swallow)))
	of.server.defect("keeps-failed-observers", "goes on notifying after an error", "RFC7641-4.2-4", out(when(ending, func(w *wire, m *coap.Message) {
		token := m.Token
		w.After(200*time.Millisecond, func() { reinstate(w, token) })
	})))
	of.server.defect("format-gone-500", "ends an observation with 5.00 when its format is gone", "RFC7641-4.2-6",
		out(when(ending, when(is(coap.NotAcceptable), recode(coap.InternalServerError)))))
	of.server.defect("changes-format", "notifies in whatever format the resource now has", "RFC7641-4.2-5", out(when(is(coap.NotAcceptable), func(w *wire, m *coap.Message) {
		if n, ok := w.answered[string(m.Token)].Options.Uint(coap.Observe); ok {
			m.Code, m.Payload = coap.Content, []byte("[3]")
			*m = m.With(coap.Observe.Uint(n+1), coap.ContentFormat.Uint(coap.JSON))
		}
	})))
	of.server.defect("constant-sequence", "gives every notification the same number", "RFC7641-4.4-1 RFC7641-4.4-3", renumbered(func(uint32) uint32 { return 2 }))
	of.server.defect("racing-sequence", "raises the sequence number by 5 million each time", "RFC7641-4.4-2", renumbered(func(n uint32) uint32 { return n * 5_000_000 }))
	of.server.defect("drops-while-busy", "forgets a change that happens while a notification is unacknowledged", "RFC7641-4.5-1",
		handling(func(p *parts, x *Exchange, next Handler) {
			next(x)
			if r := p.resources.byPath[x.Request.Options.Path()]; r != nil {
				for _, o := range r.observers {
					o.waiting = nil
				}
			}
		}))
	of.server.defect("keeps-rejecting-observers", "takes a Reset of a notification for an Acknowledgement", "RFC7641-4.5-2",
		in(when(isEmpty(coap.RST), func(_ *wire, m *coap.Message) { m.Type = coap.ACK })))
	of.server.defect("keeps-silent-observers", "goes on notifying after the last resend has timed out", "RFC7641-4.5-3", func(p *parts) {
		var unanswered int
		inOut(func(*wire, *coap.Message) { unanswered = 0 }, when(isNotification, func(w *wire, m *coap.Message) {
			unanswered++
			if unanswered == p.Parameters.MaxRetransmit+1 {
				ack := coap.Message{Type: coap.ACK, ID: m.ID}
				w.After(30*time.Second, func() { w.deliver(ack) })
			}
		}))(p)
	})
	of.server.defect("notifies-regardless", "sends each state at once, beside those that it is still resending", "RFC7641-4.5.1-1", out(when(isNotification, func(w *wire, m *coap.Message) {
		if m.Type == coap.CON && !w.format.Stream && w.again(m) {
			newer := m.Clone()
			newer.ID += 0x1000
			w.After(time.Second, func() { w.send(newer) })
			again := m.Clone()
			w.After(3*time.Second, func() { w.send(again) })
		}
	})))
	of.server.defect("never-confirms", "sends every notification as Non-confirmable", "RFC7641-7-1", out(when(isNotification, func(w *wire, m *coap.Message) {
		unconfirmed := *m
		unconfirmed.Type = coap.NON
		swallow(w, m)
		w.send(unconfirmed)
	})))
	of.server.defect("observes-by-address", "keeps an observation when its connection closes, and goes on at the next", "RFC8323-7.4-2", func(p *parts) {
		var registration []byte
		p.Wrap(func(s *sim.Shim) {
			if registration != nil && formatOf(s.Port.Info()).Stream {
				s.After(time.Second, func() { s.Peer.Receive(registration) })
			}
		})
		in(when(registers, func(w *wire, m *coap.Message) { registration = w.format.Encode(*m) }))(p)
	})
}

// misordered makes a client judge the order of notifications in its own way.
func misordered(fresher func(last, next uint32) bool) change {
	return in(when(isResponse, when(has(coap.Observe), func(w *wire, m *coap.Message) {
		last, known := w.kept.Options.Uint(coap.Observe)
		if next, _ := m.Options.Uint(coap.Observe); known && !fresher(last, next) {
			w.drop()
			if m.Type == coap.CON && !w.format.Stream {
				w.answer(m, coap.ACK)
			}
			return
		}
		w.count++
		w.kept, *m = *m, m.With(coap.Observe.Uint(uint32(w.count)))
	})))
}

// clientObserveDefects are those of Observe at the client (RFC 7641, 3).
func clientObserveDefects(of sides) {
	of.client.defect("silent-observer", "does not acknowledge notifications", "RFC7641-3.5-3", out(when(isEmpty(coap.ACK), drop)))
	of.client.defect("resets-stale", "resets a notification that is not the newest", "RFC7641-3.5-3", in(when(isNotification, func(w *wire, m *coap.Message) {
		if n, _ := m.Options.Uint(coap.Observe); int(n) < w.count && !w.format.Stream {
			w.answer(m, coap.RST)
		} else {
			w.count = int(n)
		}
	})))
	of.client.defect("registers-twice", "registers once for each part of the application", "RFC7641-3.1-1", func(p *parts) {
		act := p.act
		p.act = func(e *Endpoint, m coap.Message) {
			act(e, m)
			act(e, m)
		}
	})
	of.client.defect("compares-plainly", "takes a notification for newer only if its number is larger", "RFC7641-3.4-1 RFC8323-7.1-1",
		misordered(func(last, next uint32) bool { return next > last }))
	of.client.defect("believes-latest", "takes the notification that came last for the newest", "RFC7641-3.4-1", misordered(func(_, _ uint32) bool { return true }))
	of.client.defect("renews-early", "registers again a second after each response", "RFC7641-3.3.1-3 RFC7641-3.3.1-4", out(when(registers, func(w *wire, m *coap.Message) {
		w.count++
		if w.count == 1 {
			again := m.Clone()
			again.ID += 0x1000
			w.After(time.Second, func() { w.send(again) })
		}
	})))
	of.client.defect("renews-bare", "leaves Accept out when it registers again", "RFC7641-3.3.1-2", out(when(registers, when(has(coap.ETag), strip(coap.Accept)))))
	of.client.defect("deregisters-anew", "deregisters with a new token", "RFC7641-3.6-1",
		out(when(deregisters, func(_ *wire, m *coap.Message) { m.Token = []byte("anew") })))
	of.client.defect("deregisters-bare", "leaves Accept out when it deregisters", "RFC7641-3.6-1", out(when(deregisters, strip(coap.Accept))))
}
