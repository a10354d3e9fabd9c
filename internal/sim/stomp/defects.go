package stomp

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/sim"
)

// The ways in which a quirk reaches the broker's parts.

func wraps(wrap sim.Wrap) func(*parts) { return func(p *parts) { p.Wrap(wrap) } }

func decodes(change func(stomp.Frame, error) (stomp.Frame, error)) func(*parts) {
	return func(p *parts) {
		next := p.decode
		p.decode = func(c *session, packet []byte) (stomp.Frame, error) { return change(next(c, packet)) }
	}
}

func reads(change rewrite) func(*parts) { return decodes(rewritten(change)) }

func writes(change rewrite) func(*parts) {
	return func(p *parts) {
		next := p.emit
		p.emit = func(c *session, f stomp.Frame) { next(c, change(f)) }
	}
}

func withholds(command stomp.Command) func(*parts) {
	return func(p *parts) {
		next := p.emit
		p.emit = func(c *session, f stomp.Frame) {
			if f.Command != command {
				next(c, f)
			}
		}
	}
}

func encodes(change func(stomp.Frame, []byte) []byte) func(*parts) {
	return func(p *parts) {
		next := p.encode
		p.encode = func(c *session, f stomp.Frame) []byte { return change(f, next(c, f)) }
	}
}

type executor = func(*session, stomp.Frame) error

// executes puts handle in the place of one command's work, which it may call as next.
func executes(command stomp.Command, handle func(c *session, f stomp.Frame, next executor) error) func(*parts) {
	return func(p *parts) {
		next := p.execute
		p.execute = func(c *session, f stomp.Frame) error {
			if f.Command == command {
				return handle(c, f, next)
			}
			return next(c, f)
		}
	}
}

func ignores(command stomp.Command) func(*parts) {
	return executes(command, func(*session, stomp.Frame, executor) error { return nil })
}

func times(r retiming) func(*parts) { return func(p *parts) { p.rhythm = r } }

// settles changes what one command covers in one ack mode.
func settles(command stomp.Command, mode string, scope func(i, n int) (from, to int)) func(*parts) {
	return func(p *parts) {
		p.covered = func(c stomp.Command, s *subscription, i int) (int, int) {
			if c == command && s.mode == mode {
				return scope(i, len(s.unacked))
			}
			return covered(c, s, i)
		}
	}
}

// picks chooses among those of the offered versions that exist.
func picks(choose func([]stomp.Version) stomp.Version) func(*parts) {
	return func(p *parts) {
		p.negotiate = func(offered []stomp.Version) (stomp.Version, bool) {
			known := slices.DeleteFunc(offered, func(v stomp.Version) bool { return !slices.Contains(stomp.Versions, v) })
			if len(known) == 0 {
				return "", false
			}
			return choose(known), true
		}
	}
}

// exclusive refuses a command if any connection has used the same value in a header.
func exclusive(command stomp.Command, header string) func(*parts) {
	return func(p *parts) {
		owners := map[string]*session{}
		executes(command, func(c *session, f stomp.Frame, next executor) error {
			if owner := owners[f.Get(header)]; owner != nil && !owner.ended && owner != c {
				return errors.New("the identifier is in use")
			}
			owners[f.Get(header)] = c
			return next(c, f)
		})(p)
	}
}

func framingDefects(q *sim.Quirks[parts]) {
	d := q.Defect
	d("omits-blank-line", "ends a RECEIPT straight after its headers", "STOMP-frames-1",
		encodes(func(f stomp.Frame, data []byte) []byte {
			if f.Command == stomp.Receipt {
				return append(data[:len(data)-2], 0)
			}
			return data
		}))
	d("chokes-on-eol", "takes a line end between frames for an empty command", "STOMP-frames-2", decodes(refuseIf(isEOL)))
	d("chokes-on-crlf", "knows only LF as a line end", only12("STOMP-frames-3"), decodes(refuseIf(func(f stomp.Frame) bool { return f.CRLF })))
	d("folds-header-case", "turns header names into lower case", since11("STOMP-frames-4"), reads(lowerCaseNames))
	d("folds-command-case", "takes a command in any case", since11("STOMP-frames-4"), reads(func(f stomp.Frame) stomp.Frame {
		f.Command = stomp.Command(strings.ToUpper(string(f.Command)))
		return f
	}))
	d("keeps-no-remainder", "expects each segment to end with a frame", "STOMP-frames-5", wraps(keepsNoRemainder))
	d("reads-one-frame-a-segment", "drops what follows a segment's first frame", "STOMP-frames-5", wraps(clients.OnePacketPerRead))
	d("delivers-half-a-frame", "takes the end of the stream for the end of a frame", "STOMP-frames-5", wraps(endsFrameAtEOF))
	d("stops-at-nul", "ends a body at its first NUL in spite of content-length", "STOMP-content-length-1", wraps(stopsAtNUL))
	d("counts-characters", "gives content-length in characters", "STOMP-content-length-2", writes(countsCharacters))
	d("omits-content-length", "gives no MESSAGE a content-length", "STOMP-content-length-3 STOMP-content-length-4",
		writes(omit(stomp.Message, stomp.HeaderContentLength)))
	d("needs-content-length", "reads no body without a content-length", "STOMP-message-7", reads(func(f stomp.Frame) stomp.Frame {
		if !f.Has(stomp.HeaderContentLength) {
			f.Body = nil
		}
		return f
	}))
	d("appends-newline", "ends each body with a line feed", "STOMP-message-7",
		writes(on(stomp.Message, func(f stomp.Frame) stomp.Frame { return f.WithBody(append(slices.Clip(f.Body), '\n')) })))
	d("mends-bodies", "reads each body as UTF-8, and replaces what is not", "STOMP-message-7 "+since11("STOMP-content-type-3"),
		reads(eachBody(func(b []byte) []byte { return bytes.ToValidUTF8(b, []byte("\uFFFD")) })))
	d("ascii-bodies", "replaces the characters of a body that are not ASCII", since11("STOMP-content-type-6"),
		reads(eachBody(func(b []byte) []byte { return []byte(ascii(string(b))) })))
	d("receipt-with-body", "puts OK in each RECEIPT", "STOMP-body-1",
		writes(on(stomp.Receipt, func(f stomp.Frame) stomp.Frame { return f.WithBody([]byte("OK")) })))
	d("refuses-subscribe-body", "does not ignore the body of a SUBSCRIBE", only10("STOMP-subscribe-4"),
		decodes(refuseIf(func(f stomp.Frame) bool { return f.Command == stomp.Subscribe && len(f.Body) > 0 })))
}

func headerDefects(q *sim.Quirks[parts]) {
	d := q.Defect
	d("treats-escapes-as-text", "neither reads nor writes escapes", since11("STOMP-value-encoding-1"), func(p *parts) {
		p.decode = func(_ *session, packet []byte) (stomp.Frame, error) { return stomp.V10.Parse(packet) }
		p.encode = func(_ *session, f stomp.Frame) []byte { return stomp.V10.Encode(f) }
	})
	d("decodes-no-escapes", "leaves escapes in the headers that it reads", since11("STOMP-value-encoding-1"), func(p *parts) {
		p.decode = func(_ *session, packet []byte) (stomp.Frame, error) { return stomp.V10.Parse(packet) }
	})
	d("accepts-unknown-escapes", "keeps an undefined escape as it stands", since11("STOMP-value-encoding-2"), decodes(tolerate(stomp.RuleUnknownEscape)))
	d("encodes-no-escapes", "writes headers without escaping them", since11("STOMP-value-encoding-3"), func(p *parts) {
		p.encode = func(_ *session, f stomp.Frame) []byte { return stomp.V10.Encode(f) }
	})
	d("escapes-in-every-version", "writes the escapes of 1.2 in a 1.0 session", only10("STOMP-frames-6"), func(p *parts) {
		p.encode = func(_ *session, f stomp.Frame) []byte { return stomp.V12.Encode(f) }
	})
	d("trims-headers", "drops the spaces around a header's value", since11("STOMP-value-encoding-4"), reads(eachValue(strings.TrimSpace)))
	d("latin-1-headers", "writes headers in ISO 8859-1", since11("STOMP-value-encoding-5"), writes(eachValue(latin1)))
	d("unescapes-connect", "reads escapes in CONNECT", since11("STOMP-value-encoding-6"), decodes(unescapeOpening))
	d("last-header-wins", "takes the last of a header's entries", only12("STOMP-repeated-header-entries-1"), reads(lastEntryWins))
	d("last-receipt-wins", "confirms a frame by the last of its receipt headers", only12("STOMP-repeated-header-entries-1"), reads(on(stomp.Begin, lastEntryWins)))
	d("refuses-repeated-headers", "sends an ERROR for a frame with two receipt headers", only12("STOMP-repeated-header-entries-1"),
		decodes(refuseIf(func(f stomp.Frame) bool { return len(f.Headers)-len(f.Without(stomp.HeaderReceipt).Headers) > 1 })))
	d("drops-user-headers", "passes on only the headers that the standard defines", since11("STOMP-send-2"),
		reads(on(stomp.Send, func(f stomp.Frame) stomp.Frame {
			defined := []string{stomp.HeaderDestination, stomp.HeaderReceipt, stomp.HeaderTransaction, stomp.HeaderContentType}
			f.Headers = slices.DeleteFunc(f.Headers, func(h stomp.Header) bool { return !slices.Contains(defined, h.Name) })
			return f
		})))
	d("drops-content-type", "does not pass on a content-type", since11("STOMP-content-type-1"), writes(omit(stomp.Message, stomp.HeaderContentType)))
}

func connectionDefects(q *sim.Quirks[parts]) {
	d := q.Defect
	d("skips-connected", "serves a client without answering its CONNECT", "STOMP-connecting-2", withholds(stomp.Connected))
	d("greets-twice", "sends CONNECTED twice", "STOMP-connecting-2", encodes(func(f stomp.Frame, data []byte) []byte {
		if f.Command == stomp.Connected {
			return append(data, data...)
		}
		return data
	}))
	d("leaks-connections", "never frees a connection's slot, and has ten", since11("STOMP-connection-lingering-1"), func(p *parts) {
		used := 0
		executes(stomp.Connect, func(c *session, f stomp.Frame, next executor) error {
			if used++; used > 10 {
				return errors.New("no slot is free")
			}
			return next(c, f)
		})(p)
	})
	d("knows-no-stomp-frame", "refuses a STOMP frame", since11("STOMP-connect-1"), decodes(refuseIf(func(f stomp.Frame) bool { return f.Command == stomp.Stomp })))
	d("omits-version", "names no version in CONNECTED", since11("STOMP-connected-1"), writes(omit(stomp.Connected, stomp.HeaderVersion)))
	d("nameless-server", "gives only a version as its server header", since11("STOMP-connected-2"), writes(replace(stomp.Connected, stomp.HeaderServer, "/1.0")))
	d("one-session-id", "gives every session the same id", "STOMP-connected-3", writes(replace(stomp.Connected, stomp.HeaderSession, "1")))
	d("skips-negotiation", "uses its own newest version, whatever is offered",
		since11("STOMP-protocol-negotiation-3 STOMP-protocol-negotiation-4 STOMP-protocol-negotiation-5"), func(p *parts) {
			p.negotiate = func([]stomp.Version) (stomp.Version, bool) { return p.versions[len(p.versions)-1], true }
		})
	d("picks-oldest-version", "chooses the oldest of the offered versions", since11("STOMP-protocol-negotiation-4"), picks(slices.Min))
	d("picks-last-version", "chooses the offered version that is listed last", since11("STOMP-protocol-negotiation-4"),
		picks(func(known []stomp.Version) stomp.Version { return known[len(known)-1] }))
	d("heart-beat-in-seconds", "writes its heart-beat header in seconds", since11("STOMP-heart-beating-1"), writes(replace(stomp.Connected, stomp.HeaderHeartBeat, "0.25,0.25")))
	d("expects-own-rate", "expects heart-beats at its own rate, whatever the client can do", since11("STOMP-heart-beating-2 STOMP-heart-beating-3"), times(expectsOwnRate))
	d("beats-slowly", "sends heart-beats at a quarter of the agreed rate", since11("STOMP-heart-beating-4"), times(beatsSlowly))
	d("beats-with-nul", "sends a NUL as its heart-beat", since11("STOMP-heart-beating-5"), encodes(nulForEOL))
	d("counts-only-beats", "takes only a line end for a sign of life", since11("STOMP-heart-beating-6"), func(p *parts) { p.alive = isEOL })
	d("counts-only-frames", "takes only a frame for a sign of life", since11("STOMP-heart-beating-6"), func(p *parts) {
		p.alive = func(f stomp.Frame) bool { return !isEOL(f) }
	})
	d("allows-no-margin", "closes as soon as a heart-beat is late", since11("STOMP-heart-beating-7"), times(allowsNoMargin))
}

func messageDefects(q *sim.Quirks[parts]) {
	d := q.Defect
	d("routes-nothing", "confirms each SEND and delivers none", "STOMP-subscribe-2", ignores(stomp.Send))
	d("ignores-unsubscribe", "confirms an UNSUBSCRIBE and goes on delivering", "STOMP-unsubscribe-3", ignores(stomp.Unsubscribe))
	d("global-subscription-ids", "lets only one connection use a subscription id", since11("STOMP-subscribe-id-2"), exclusive(stomp.Subscribe, stomp.HeaderID))
	d("lower-case-message", "writes MESSAGE in lower case", "STOMP-server-frames-1", writes(on(stomp.Message, func(f stomp.Frame) stomp.Frame {
		f.Command = "message"
		return f
	})))
	d("omits-destination", "gives a MESSAGE no destination", "STOMP-message-1", writes(omit(stomp.Message, stomp.HeaderDestination)))
	d("respells-destination", "writes a MESSAGE's destination in its own way", only12("STOMP-message-2"), writes(on(stomp.Message, func(f stomp.Frame) stomp.Frame {
		return f.Set(stomp.HeaderDestination, strings.TrimPrefix(f.Get(stomp.HeaderDestination), "/"))
	})))
	d("omits-message-id", "gives a MESSAGE no message-id", "STOMP-message-3", writes(omit(stomp.Message, stomp.HeaderMessageID)))
	d("one-message-id", "gives every message the same id", "STOMP-message-4", writes(replace(stomp.Message, stomp.HeaderMessageID, "0")))
	d("omits-subscription", "does not say which subscription a MESSAGE is for", "STOMP-message-5", writes(omit(stomp.Message, stomp.HeaderSubscription)))
	d("own-subscription-ids", "names subscriptions in its own way", "STOMP-message-5", writes(replace(stomp.Message, stomp.HeaderSubscription, "consumer-1")))
	d("names-newest-subscription", "gives every MESSAGE the id of the connection's newest subscription", "STOMP-message-5", func(p *parts) {
		next := p.emit
		p.emit = func(c *session, f stomp.Frame) {
			if f.Command == stomp.Message && len(c.subscriptions) > 0 {
				f = f.Set(stomp.HeaderSubscription, c.subscriptions[len(c.subscriptions)-1].id)
			}
			next(c, f)
		}
	})
	d("omits-ack-header", "gives a MESSAGE no ack header", only12("STOMP-message-6"), writes(omit(stomp.Message, stomp.HeaderAck)))

	d("sends-no-receipts", "ignores the receipt header", "STOMP-header-receipt-1", withholds(stomp.Receipt))
	d("forgets-transacted-receipts", "never confirms a transaction's SEND", "STOMP-header-receipt-1", reads(on(stomp.Send, func(f stomp.Frame) stomp.Frame {
		if f.Has(stomp.HeaderTransaction) {
			return f.Without(stomp.HeaderReceipt)
		}
		return f
	})))
	d("omits-receipt-id", "gives a RECEIPT no receipt-id", "STOMP-receipt-1", writes(omit(stomp.Receipt, stomp.HeaderReceiptID)))
	d("numbers-receipts", "puts a number of its own in receipt-id", "STOMP-receipt-2", writes(replace(stomp.Receipt, stomp.HeaderReceiptID, "0")))
	d("forgets-the-departed", "sends on after a delay, and not once the sender has gone", only12("STOMP-receipt-4"),
		executes(stomp.Send, func(c *session, f stomp.Frame, next executor) error {
			f.Body = bytes.Clone(f.Body)
			c.broker.env.After(100*time.Millisecond, func() {
				if !c.ended {
					_ = next(c, f) // the sender is not told
				}
			})
			return nil
		}))

	d("sends-before-commit", "ignores a SEND's transaction", "STOMP-begin-2 STOMP-abort-3", reads(omit(stomp.Send, stomp.HeaderTransaction)))
	d("commit-aborts", "drops a transaction that is committed", "STOMP-commit-3", executes(stomp.Commit, func(c *session, f stomp.Frame, next executor) error {
		f.Command = stomp.Abort
		return next(c, f)
	}))
	d("commits-everything", "commits all of a connection's transactions at once", "STOMP-begin-2", executes(stomp.Commit, func(c *session, _ stomp.Frame, _ executor) error {
		return commitAll(c)
	}))
	d("commits-on-close", "commits what is open when the client goes", since11("STOMP-begin-4"), func(p *parts) {
		p.leave = func(c *session) {
			_ = commitAll(c) // nobody is left to tell
			c.release()
		}
	})
	d("global-transaction-ids", "lets only one connection use a transaction identifier", only12("STOMP-begin-3"), exclusive(stomp.Begin, stomp.HeaderTransaction))
}

func commitAll(c *session) (err error) {
	for len(c.transactions) > 0 && err == nil {
		err = c.finish(stomp.New(stomp.Commit, stomp.HeaderTransaction, c.transactions[0].id))
	}
	return err
}

func acknowledgementDefects(q *sim.Quirks[parts]) {
	d := q.Defect
	one := func(i, _ int) (int, int) { return i, i + 1 }
	upTo := func(i, _ int) (int, int) { return 0, i + 1 }
	d("always-wants-acks", "treats every subscription as one in client mode", "STOMP-subscribe-ack-2",
		reads(on(stomp.Subscribe, func(f stomp.Frame) stomp.Frame { return f.Set(stomp.HeaderAck, stomp.AckClient) })))
	d("ignores-ack", "confirms an ACK and keeps the message", "STOMP-ack-3", ignores(stomp.Ack))
	d("acks-before-commit", "ignores an ACK's transaction", "STOMP-ack-4", reads(omit(stomp.Ack, stomp.HeaderTransaction)))
	d("ack-not-cumulative", "in client mode, applies an ACK to one message", since11("STOMP-subscribe-ack-4"), settles(stomp.Ack, stomp.AckClient, one))
	d("ack-covers-later", "in client mode, applies an ACK to later messages too", since11("STOMP-subscribe-ack-4"),
		settles(stomp.Ack, stomp.AckClient, func(_, n int) (int, int) { return 0, n }))
	d("ack-covers-connection", "in client mode, applies an ACK to the connection's other subscriptions too", since11("STOMP-subscribe-ack-4"), func(p *parts) {
		p.covered = func(command stomp.Command, s *subscription, i int) (int, int) {
			for _, other := range s.session.subscriptions {
				if other != s && other.mode == stomp.AckClient {
					other.unacked = nil
				}
			}
			return covered(command, s, i)
		}
	})
	d("ack-always-cumulative", "in client-individual mode, applies an ACK to earlier messages", since11("STOMP-subscribe-ack-5"), settles(stomp.Ack, stomp.AckIndividual, upTo))
	d("nack-not-cumulative", "in client mode, applies a NACK to one message", since11("STOMP-nack-3"), settles(stomp.Nack, stomp.AckClient, one))
	d("nack-always-cumulative", "in client-individual mode, applies a NACK to earlier messages", since11("STOMP-nack-3 STOMP-subscribe-ack-5"), settles(stomp.Nack, stomp.AckIndividual, upTo))
	d("redelivers-half", "keeps only the start of a message that it must deliver again", "STOMP-message-7", func(p *parts) {
		p.unconsumed = func(q *queue, m *message) {
			m.body = m.body[:len(m.body)/2]
			q.putBack(m)
		}
	})
}

func errorDefects(q *sim.Quirks[parts]) {
	d := q.Defect
	const refusals = "STOMP-send-3 STOMP-subscribe-3 STOMP-size-limits-1 STOMP-connecting-3"
	d("stays-open-after-error", "goes on serving after an ERROR", since11(refusals)+only12("STOMP-error-1 STOMP-protocol-negotiation-5"), func(p *parts) {
		p.refuse = func(c *session, cause stomp.Frame, why error) { p.emit(c, c.complaint(cause, why)) }
	})
	d("closes-without-error", "closes in good order, and does not say why", since11(refusals+" STOMP-protocol-negotiation-5"), withholds(stomp.Error))
	d("confirms-failures", "sends a RECEIPT for a frame that failed", since11("STOMP-receipt-3 STOMP-send-3 STOMP-subscribe-3"), func(p *parts) {
		p.refuse = func(c *session, cause stomp.Frame, _ error) {
			p.emit(c, stomp.New(stomp.Receipt, stomp.HeaderReceiptID, cause.Get(stomp.HeaderReceipt)))
		}
	})
	d("error-without-message", "gives an ERROR no message header", "STOMP-error-2", writes(omit(stomp.Error, stomp.HeaderMessage)))
	d("error-without-receipt-id", "does not say which frame an ERROR is about", since11("STOMP-error-3"), writes(omit(stomp.Error, stomp.HeaderReceiptID)))
	d("error-of-no-mime-type", "calls an ERROR's body just text", since11("STOMP-content-type-2"), writes(replace(stomp.Error, stomp.HeaderContentType, "text")))
}
