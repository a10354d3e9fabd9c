package amqp10

import (
	"bytes"
	"math"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/sim"
)

func variants(q registry) {
	q.both.variant("closes-with-reset", "ends connections with a reset", func(p *parts) { p.Wrap(sim.ClosesWithReset) })
	q.both.variant("answers-late", "sends everything 300 ms late", func(p *parts) { p.Wrap(sim.Late(300 * time.Millisecond)) })
	q.both.variant("numbers-wrap", "starts its transfer ids, delivery ids and delivery counts just below the wrap", func(p *parts) {
		p.firstNumber = math.MaxUint32 - 1
	})
	q.both.variant("writes-long-forms", "uses symbolic descriptors and the longest encodings", tapped(func(t *tap) {
		send := t.OnSend
		t.OnSend = func(data []byte) {
			// Transfers, and attaches with many tags, are cut to fit the frame size as they are.
			if p, _ := wire.Decode(data); p.Body != nil && p.Body.Descriptor() != 0 && p.Body.Descriptor() != wire.DescTransfer && len(data) < 128 {
				data = wire.Rewrite(data, func(d wire.Descriptor, fields wire.List) wire.Value {
					return wire.Wide(wire.Described{Descriptor: d.Symbol(), Value: fields})
				})
			}
			send(data)
		}
	}))
	q.both.variant("small-limits", "takes frames of 512 bytes, one at a time, and one message at a time", func(p *parts) {
		p.maxFrame, p.window, p.credit, p.channelMax, p.handleMax = wire.MinMaxFrameSize, 1, 1, 7, 15
	})
	q.both.variant("no-limits", "announces no idle timeout, and no limit on frames, channels, handles or messages", func(p *parts) {
		p.idleTimeOut, p.maxFrame, p.channelMax, p.handleMax, p.maxMessage = 0, math.MaxUint32, math.MaxUint16, math.MaxUint32, math.MaxUint64
	})
	q.both.variant("beats-at-the-limit", "lets the whole of the partner's idle-time-out pass between frames", reads(func(o *wire.Open) { o.IdleTimeOut *= 2 }))
	q.both.variant("small-messages", "takes messages of 2,000 bytes", func(p *parts) { p.maxMessage = 2000 })
	q.broker.variant("tiny-messages", "takes messages of 256 bytes", func(p *parts) { p.maxMessage = 256 })
	q.broker.variant("one-link", "takes one session on a connection, and one link on that", func(p *parts) { p.channelMax, p.handleMax = 0, 0 })
	q.both.variant("no-sasl", "has no SASL layer", func(p *parts) { p.layers = []wire.Protocol{wire.ProtocolAMQP} })

	q.broker.variant("no-sasl-but-0-9-1", "has no SASL layer, and answers a header that asks for one with that of 0-9-1", func(p *parts) {
		p.layers = []wire.Protocol{wire.ProtocolAMQP}
		tapped(func(t *tap) {
			var secure bool
			onReceive(t, always(func(h *wire.ProtocolHeader) { secure = h.Protocol == wire.ProtocolSASL }))
			onSend(t, always(func(h *wire.ProtocolHeader) {
				if secure {
					*h = wire.ProtocolHeader{Minor: 9, Revision: 1}
				}
			}))
		})(p)
	})
	q.broker.variant("requires-sasl", "answers a plain protocol header with the SASL one, and closes", func(p *parts) { p.layers = p.layers[:1] })
	q.broker.variant("refuses-short-idle", "closes with an error on an idle timeout under ten seconds", reads(func(o *wire.Open) {
		if o.IdleTimeOut > 0 && o.IdleTimeOut < 10_000 {
			o.IdleTimeOut = 1
		}
	}))
	q.broker.variant("only-the-basics", "has no transactions, dynamic nodes, copying links, priorities or mode second, and stores nothing durably", func(p *parts) {
		for _, f := range []feature{transactions, dynamicNodes, copying, secondSettling} {
			lacks(f)(p)
		}
		p.level, p.storable = func(uint8) int { return 0 }, func(wire.Header) bool { return false }
	})
	q.broker.variant("no-resumption", "closes a link that is detached, and keeps no terminus", func(p *parts) {
		lacks(resumption)(p)
		writes(func(d *wire.Detach) { d.Closed = true })(p)
	})
	q.broker.variant("suspends-on-error", "does not set closed in a detach with an error", func(p *parts) { p.closesOnError = false })
	q.broker.variant("forgets-errant-links", "takes the handle of a link that it detached with an error for unattached", tapped(func(t *tap) {
		var flow bool
		onReceive(t, always(func(body wire.Composite) { _, flow = body.(*wire.Flow) }))
		onSend(t, always(func(e *wire.End) {
			if flow && e.Error.Is(wire.ErrantLink) {
				e.Error.Condition = wire.UnattachedHandle
			}
		}))
	}))
	q.broker.variant("passes-unknown-annotations", "passes on a message annotation that it does not understand", func(p *parts) {
		p.understands = func(*wire.Message) bool { return true }
	})
	q.broker.variant("routes-late", "takes 10 s to make some messages available, so that later ones overtake them", func(p *parts) {
		p.lag = func(m *message) time.Duration { return time.Duration(len(m.bare)%2) * 10 * time.Second }
	})
	q.broker.variant("drains-late", "sends the flow that ends a drain 5 s late, unless a later frame has to follow it", tapped(func(t *tap) {
		var held []byte
		release := func() {
			if held != nil {
				t.Port.Send(held)
				held = nil
			}
		}
		onSend(t, func(f *wire.Flow) bool {
			release()
			if f.Drain {
				held = bytes.Clone(t.raw)
				t.After(5*time.Second, release)
			}
			return !f.Drain
		})
		onSend(t, func(*wire.Transfer) bool { release(); return true })
		onSend(t, func(*wire.Detach) bool { release(); return true })
		onSend(t, func(*wire.End) bool { release(); return true })
		onSend(t, func(*wire.Close) bool { release(); return true })
	}))
	q.broker.variant("sends-settled", "sends every message settled", lacks(unsettledSending))
	q.broker.variant("three-priorities", "has three priority levels", func(p *parts) {
		level := p.level
		p.level = func(priority uint8) int { return min(max(level(priority), 3), 5) }
	})
	q.client.variant("beats-early", "sends an empty frame straight after its open", follows(func(t *tap, _ *wire.Open) { t.emit(nil) }))
	q.client.variant("names-a-filter", "asks for a filter that is null, and so lets everything pass", writes(onSource(func(s *wire.Source) {
		s.Filter = wire.Map{{Key: wire.Symbol("selector")}}
	})))
	q.client.variant("names-gzip", "gives its messages the content-encoding gzip", encodesAs("gzip"))
	q.client.variant("forwards-rejected", "sends messages that say why they were rejected elsewhere",
		annotatesRejected(wire.Encode(&wire.Error{Condition: wire.DecodeError})))
	q.client.variant("settles-second", "receives in mode second", func(p *parts) { p.receiveMode = wire.Second })
	q.client.variant("sends-settled", "sends and receives every message settled", func(p *parts) { p.sendMode = wire.Settled })
}
