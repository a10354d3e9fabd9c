package stomp

import (
	"errors"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/sim"
)

// EveryVersion is the variant of the broker that speaks all versions, though the URL names one.
const EveryVersion = "speaks-every-version"

func variants(q *sim.Quirks[parts]) {
	v := q.Variant
	v(EveryVersion, "speaks 1.0, 1.1 and 1.2 on one port", func(p *parts) { p.versions = stomp.Versions })
	v("answers-late", "sends everything after a delay", wraps(sim.Late(150*time.Millisecond)))
	v("resets-over-error", "ends a connection with a reset, which swallows the ERROR", func(p *parts) {
		p.Wrap(sim.ClosesWithReset)
		withholds(stomp.Error)(p)
	})
	v("closes-late", "closes some seconds after its last frame", wraps(func(s *sim.Shim) {
		s.OnClose = func(bool) { s.After(3*time.Second, s.Port.Close) }
	}))
	v("pads-frames", "writes a line end after each frame", encodes(eolAfterNUL))
	v("writes-crlf", "ends its lines with CR LF in a 1.2 session", func(p *parts) {
		next := p.emit
		p.emit = func(c *session, f stomp.Frame) {
			f.CRLF = c.version == stomp.V12
			next(c, f)
		}
	}, "stomp12")
	v("pads-values", "writes a space after each header's colon", writes(eachValue(func(value string) string { return " " + value })), "stomp10")
	v("adds-headers", "adds headers of its own to a MESSAGE, and repeats one", writes(on(stomp.Message, func(f stomp.Frame) stomp.Frame {
		return f.With("priority", "4", stomp.HeaderMessageID, "upstream")
	})))
	v("says-little", "has no heart-beats, and names neither itself nor the session", func(p *parts) {
		p.beats = stomp.HeartBeat{}
		writes(omit(stomp.Connected, stomp.HeaderHeartBeat, stomp.HeaderServer, stomp.HeaderSession))(p)
	})
	v("beats-seldom", "wants heart-beats no more often than every five seconds", func(p *parts) {
		p.beats = stomp.HeartBeat{Can: 5 * time.Second, Wants: 5 * time.Second}
	})
	v("lenient", "has no size limits, needs no subscription id, and passes over unknown commands", func(p *parts) {
		decodes(func(f stomp.Frame, err error) (stomp.Frame, error) {
			switch {
			case errors.Is(err, errTooLarge) || codec.RuleOf(err) == "STOMP-subscribe-id-1":
				return f, nil
			case !isEOL(f) && !stomp.V12.Defines(codec.Client, f.Command):
				return stomp.Frame{}, nil
			}
			return f, err
		})(p)
	})
	v("refuses-bare-colons", "sends an ERROR for a colon that is not escaped", decodes(refuseBareColon), "stomp11", "stomp12")
	v("goes-on-after-error", "closes after an ERROR only where a SEND, SUBSCRIBE or escape caused it", func(p *parts) {
		p.refuse = func(c *session, cause stomp.Frame, why error) {
			p.emit(c, c.complaint(cause, why))
			if !c.connected || c.version > stomp.V10 && (cause.Command == stomp.Send || cause.Command == stomp.Subscribe || codec.RuleOf(why) == stomp.RuleUnknownEscape) {
				c.close()
			}
		}
	}, "stomp10", "stomp11")
	v("routes-late", "delivers a message well after the receipts that follow it", executes(stomp.Send, func(c *session, f stomp.Frame, next executor) error {
		if f.Has(stomp.HeaderTransaction) {
			return next(c, f)
		}
		f.Body = slices.Clone(f.Body)
		c.broker.env.After(1500*time.Millisecond, func() { _ = next(c, f) }) // only a full broker fails
		return nil
	}))
	v("holds-receipts", "confirms a transaction's SEND only once it is committed", holdsReceipts)
	v("discards-unconsumed", "never delivers a message again", func(p *parts) {
		p.unconsumed = func(q *queue, m *message) { q.count(-m.size) }
	})
	v("discards-nacked", "drops a message that is refused", executes(stomp.Nack, func(c *session, f stomp.Frame, next executor) error {
		f.Command = stomp.Ack
		return next(c, f)
	}))
	v("one-at-a-time", "sends a subscription's next message only when the last is settled", func(p *parts) { p.prefetch = 1 })
}

// refuseBareColon makes a fault that the peers let pass one that they do not.
func refuseBareColon(f stomp.Frame, err error) (stomp.Frame, error) {
	if codec.RuleOf(err) == stomp.RuleUnescaped {
		err = errors.New("a colon in a header is not escaped")
	}
	return f, err
}

func holdsReceipts(p *parts) {
	type key struct {
		*session
		transaction string
	}
	held := map[key][]string{}
	next := p.decode
	p.decode = func(c *session, packet []byte) (stomp.Frame, error) {
		f, err := next(c, packet)
		k := key{c, f.Get(stomp.HeaderTransaction)}
		if receipt, ok := f.Lookup(stomp.HeaderReceipt); ok && f.Command == stomp.Send && k.transaction != "" && err == nil {
			held[k] = append(held[k], receipt)
			return f.Without(stomp.HeaderReceipt), nil
		}
		if f.Command == stomp.Commit {
			for _, receipt := range held[k] {
				p.emit(c, stomp.New(stomp.Receipt, stomp.HeaderReceiptID, receipt))
			}
			delete(held, k)
		}
		return f, err
	}
}
