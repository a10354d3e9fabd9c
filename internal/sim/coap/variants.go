package coap

import (
	"crypto/tls"
	"math/rand/v2"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// The variants that some specs need.
const (
	Proxying     = "forward-proxy"
	Certificates = "certificate-mode"
)

// timeouts replaces the back-off with fixed waits, in seconds.
func timeouts(seconds ...float64) change {
	return reshaped(func(n int, _ sim.Schedule) (time.Duration, bool) {
		return time.Duration(seconds[n] * float64(time.Second)), n < len(seconds)-1
	})
}

// reshaped changes the sound back-off.
func reshaped(f func(transmission int, sound sim.Schedule) (time.Duration, bool)) change {
	return func(p *parts) {
		p.Backoff = func(params coap.Parameters, r *rand.Rand) sim.Schedule {
			sound := exponential(params, r)
			return func(n int) (time.Duration, bool) { return f(n, sound) }
		}
	}
}

func listening(f func(*netem.Endpoint)) change {
	return func(p *parts) { p.listening = append(p.listening, f) }
}

// forgetsDuplicates gives each copy of some requests an ID of its own, so that the server runs it again.
func forgetsDuplicates(applies func(*coap.Message) bool) change {
	const farAhead = 1 << 15 // so that no later request has the Message ID that a copy is given
	return inOut(when(applies, func(w *wire, m *coap.Message) {
		if w.again(m) && w.answered[string(m.Token)].Type == map[coap.Type]coap.Type{coap.CON: coap.ACK, coap.NON: coap.NON}[m.Type] {
			if w.count == 0 {
				w.madeUpID = m.ID + farAhead
			}
			w.count++
			w.madeUpID++
			w.kept, m.ID = *m, w.madeUpID
		}
	}), func(w *wire, m *coap.Message) {
		if m.Type == coap.ACK && w.count > 0 && m.ID == w.madeUpID {
			m.ID = w.kept.ID
		}
	})
}

// renumbered changes the sequence numbers of notifications.
func renumbered(f func(n uint32) uint32) change {
	return out(when(isResponse, when(has(coap.Observe), func(_ *wire, m *coap.Message) {
		n, _ := m.Options.Uint(coap.Observe)
		*m = m.With(coap.Observe.Uint(f(n) & (1<<24 - 1)))
	})))
}

func pastTheEnd(code coap.Code) change {
	return out(when(is(coap.BadOption), func(w *wire, m *coap.Message) {
		if b, _ := w.request(m).Options.Block(coap.Block2); b.Num > 0 {
			m.Code = code
		}
	}))
}

func variants(of sides) {
	of.both.variant("slow", "sends everything 300 ms late", func(p *parts) { p.Wrap(sim.Late(300 * time.Millisecond)) })
	of.both.variant("gives-up-early", "resends a message only twice", reshaped(func(n int, sound sim.Schedule) (time.Duration, bool) {
		wait, again := sound(n)
		return wait, again && n < 2
	}))
	of.both.variant("catches-up", "is late with its second resend, and on time with the third", reshaped(func(n int, sound sim.Schedule) (time.Duration, bool) {
		wait, again := sound(n)
		second, _ := sound(1)
		switch n {
		case 1:
			wait += second * 7 / 8
		case 2:
			wait -= second * 7 / 8
		}
		return wait, again
	}))
	of.both.variant("small-messages", "states a Max-Message-Size of 200, and aborts on anything larger", inOut(
		func(w *wire, m *coap.Message) {
			if len(w.format.Encode(*m)) > 200 {
				gives("too large")(w, m)
			}
		}, when(is(coap.CSM), set(coap.MaxMessageSize.Uint(200)))))
	of.both.variant("ignores-bad-non", "sends no Reset for a Non-confirmable message",
		inOut(func(w *wire, m *coap.Message) { w.again(m) }, func(w *wire, m *coap.Message) {
			if m.Type == coap.RST && w.seen[m.ID].Type == coap.NON {
				w.drop()
			}
		}))
	of.both.variant("closes-with-reset", "ends streams with a reset", func(p *parts) { p.Wrap(sim.ClosesWithReset) })

	of.server.variant(Proxying, "is also a caching forward proxy, where it may open connections", func(p *parts) { p.forwards = true })
	of.server.variant(Certificates, "asks DTLS clients for a certificate", listening(func(e *netem.Endpoint) {
		if e.Transport == netem.UDP {
			e.TLS.ClientAuth = tls.RequireAndVerifyClientCert
		}
	}))
	of.server.variant("always-separate", "piggybacks no response of its resources", handling(func(_ *parts, x *Exchange, next Handler) {
		x.Acknowledge()
		next(x)
	}))
	of.server.defect("con-for-non", "answers a Non-confirmable request with a Confirmable response", "RFC7252-5.2.3-1", out(when(isResponse, func(_ *wire, m *coap.Message) {
		if m.Type == coap.NON && !m.Options.Has(coap.Observe) {
			m.Type = coap.CON
		}
	})))
	of.server.variant("non-for-con", "sends separate responses as Non-confirmable", out(when(isResponse, func(w *wire, m *coap.Message) {
		if m.Type == coap.CON && !w.format.Stream && !w.request(m).Options.Has(coap.Observe) {
			swallow(w, m)
			unconfirmed := *m
			unconfirmed.Type = coap.NON
			w.send(unconfirmed)
		}
	})))
	of.server.variant("small-bodies", "takes no body of more than 100 bytes", func(p *parts) { p.MaxBody = 100 },
		in(when(func(m *coap.Message) bool { return len(m.Payload) > 100 }, refuse(coap.RequestEntityTooLarge))))
	of.server.variant("blocks-in-turn", "serves the blocks of a body only one after another", inOut(
		inRequest(coap.Block2, func(w *wire, m *coap.Message, b *coap.Block) {
			if !w.again(m) && b.Num > 0 && b.Offset() != w.count {
				w.refuse(m, coap.BadRequest)
			}
		}), inResponse(coap.Block2, func(w *wire, m *coap.Message, b *coap.Block) { w.count = b.Offset() + len(m.Payload) })))
	of.server.variant("reruns-idempotent", "serves each copy of a GET anew", forgetsDuplicates(is(coap.GET)))
	of.server.variant("small-blocks", "uses blocks of 32 bytes, whatever is asked", func(p *parts) { p.BlockSize = 32 })
	of.server.variant("past-the-end-400", "answers 4.00 for a block past the end", pastTheEnd(coap.BadRequest))
	of.server.variant("past-the-end-408", "answers 4.08 for a block past the end", pastTheEnd(coap.RequestEntityIncomplete))
	of.server.variant("sequence-wraps", "numbers notifications in steps of 7, from just under 2^24", func(p *parts) {
		var first uint32
		renumbered(func(n uint32) uint32 {
			if first == 0 {
				first = n
			}
			return (n-first)*7 - 10
		})(p)
	})
	of.server.variant("never-validates", "answers 2.05 whatever ETags a request has", in(when(isRequest, strip(coap.ETag))))
	of.server.variant("no-filters", "returns every link, whatever the query", in(func(w *wire, m *coap.Message) {
		if m.Code == coap.GET && m.Options.Path() == coap.WellKnownCore {
			if w.Port.Info().GroupIn && m.Options.Has(coap.URIQuery) {
				w.drop()
			}
			*m = m.Without(coap.URIQuery)
		}
	}))

	of.client.variant("never-renews", "does not register again when Max-Age runs out", func(p *parts) { p.Reregister = false })
	of.client.variant("compares-etags-last", "fetches every block, and then discards a body whose ETags differ", func(p *parts) {
		tags, use := map[string]bool{}, p.use
		in(when(has(coap.Block2), func(_ *wire, m *coap.Message) {
			tag, _ := m.Options.Get(coap.ETag)
			tags[string(tag)] = true
			*m = m.Without(coap.ETag)
		}))(p)
		p.use = func(m coap.Message, err error) {
			if len(tags) < 2 {
				use(m, err)
			}
			clear(tags)
		}
	})
	of.client.variant("two-byte-tokens", "uses tokens of two random bytes", func(p *parts) {
		p.Token = func() []byte { return []byte{byte(1 + p.Rand.IntN(255)), byte(p.Rand.Uint32())} }
	})
}
