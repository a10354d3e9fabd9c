package stomp

import (
	"bytes"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// The ways in which a quirk reaches the client's parts.

func clientWraps(wrap sim.Wrap) func(*clientParts) { return func(p *clientParts) { p.Wrap(wrap) } }

func clientDecodes(change func(stomp.Frame, error) (stomp.Frame, error)) func(*clientParts) {
	return func(p *clientParts) {
		next := p.decode
		p.decode = func(c *client, packet []byte) (stomp.Frame, error) { return change(next(c, packet)) }
	}
}

func clientReads(change rewrite) func(*clientParts) { return clientDecodes(rewritten(change)) }

func clientWrites(change rewrite) func(*clientParts) {
	return func(p *clientParts) {
		next := p.emit
		p.emit = func(c *client, f stomp.Frame) { next(c, change(f)) }
	}
}

func clientEncodes(change func(stomp.Frame, []byte) []byte) func(*clientParts) {
	return func(p *clientParts) {
		next := p.encode
		p.encode = func(c *client, f stomp.Frame) []byte { return change(f, next(c, f)) }
	}
}

func clientTimes(r retiming) func(*clientParts) { return func(p *clientParts) { p.rhythm = r } }

func rename(from, to stomp.Command) rewrite {
	return on(from, func(f stomp.Frame) stomp.Frame {
		f.Command = to
		return f
	})
}

func beforeNUL(body []byte) []byte {
	before, _, _ := bytes.Cut(body, []byte{0})
	return before
}

func clientVariants(q *sim.Quirks[clientParts]) {
	v := q.Variant
	v("answers-late", "sends everything after a delay", clientWraps(sim.Late(150*time.Millisecond)))
	v("closes-with-reset", "ends its connection with a reset", clientWraps(sim.ClosesWithReset))
	v("pads-frames", "writes a line end after each frame", clientEncodes(eolAfterNUL))
	v("has-no-heart-beats", "neither sends heart-beats nor wants them", func(p *clientParts) { p.beats = stomp.HeartBeat{} })
	v("writes-crlf", "ends its lines with CR LF", clientWrites(func(f stomp.Frame) stomp.Frame {
		f.CRLF = true
		return f
	}), "stomp12")
	v("refuses-bare-colons", "ends the connection on a colon that is not escaped", clientDecodes(refuseBareColon), "stomp11", "stomp12")
	v("acks-cumulatively", "subscribes in client mode", clientWrites(replace(stomp.Subscribe, stomp.HeaderAck, stomp.AckClient)))
	v("asks-for-receipts", "asks for a receipt for each SEND", clientWrites(on(stomp.Send, func(f stomp.Frame) stomp.Frame { return f.With(stomp.HeaderReceipt, "sent") })))
	v("just-closes", "leaves by closing its socket", func(p *clientParts) { p.leave = func(c *client) { c.end(netem.ErrClosed) } })
}

func clientReadingDefects(q *sim.Quirks[clientParts]) {
	d := q.Defect
	d("chokes-on-eol", "takes a line end between frames for an empty command", "STOMP-frames-2", clientDecodes(refuseIf(isEOL)))
	d("chokes-on-crlf", "knows only LF as a line end", only12("STOMP-frames-3"), clientDecodes(refuseIf(func(f stomp.Frame) bool { return f.CRLF })))
	d("folds-header-case", "turns header names into lower case", since11("STOMP-frames-4"), clientReads(lowerCaseNames))
	d("keeps-no-remainder", "expects each segment to end with a frame", "STOMP-frames-5", clientWraps(keepsNoRemainder))
	d("reads-one-frame-a-segment", "drops what follows a segment's first frame", "STOMP-frames-5", clientWraps(clients.OnePacketPerRead))
	d("keeps-half-a-frame", "takes the start of a new connection for the rest of a frame that a cut has left unfinished", "STOMP-frames-5", clientWraps(sim.KeepsHalfAPacket))
	d("escapes-in-every-version", "writes the escapes of 1.2 in a 1.0 session", only10("STOMP-frames-6"), func(p *clientParts) {
		p.encode = func(_ *client, f stomp.Frame) []byte { return stomp.V12.Encode(f) }
	})
	d("decodes-no-escapes", "leaves escapes in the headers that it reads", since11("STOMP-value-encoding-1"), func(p *clientParts) {
		p.decode = func(_ *client, packet []byte) (stomp.Frame, error) { return stomp.V10.Parse(packet) }
	})
	d("treats-escapes-as-text", "neither reads nor writes escapes", since11("STOMP-value-encoding-1"), func(p *clientParts) {
		p.decode = func(_ *client, packet []byte) (stomp.Frame, error) { return stomp.V10.Parse(packet) }
		p.encode = func(_ *client, f stomp.Frame) []byte { return stomp.V10.Encode(f) }
	})
	d("accepts-unknown-escapes", "keeps an undefined escape as it stands", since11("STOMP-value-encoding-2"), clientDecodes(tolerate(stomp.RuleUnknownEscape)))
	d("trims-headers", "drops the spaces around a header's value", since11("STOMP-value-encoding-4"), clientReads(eachValue(strings.TrimSpace)))
	d("ascii-headers", "replaces the characters of a header that are not ASCII", since11("STOMP-content-type-6"), clientReads(eachValue(ascii)))
	d("unescapes-connected", "reads escapes in CONNECTED", since11("STOMP-value-encoding-6"), clientDecodes(unescapeOpening))
	d("stops-at-nul", "ends a body at its first NUL in spite of content-length", "STOMP-content-length-1", clientWraps(stopsAtNUL))
	d("hands-over-c-strings", "reads a body whole, and gives its application only what comes before the first NUL", "STOMP-content-length-1", clientReads(eachBody(beforeNUL)))
	d("reads-bodies-as-text", "fails on a body that is not UTF-8", since11("STOMP-content-type-3"),
		clientDecodes(refuseIf(func(f stomp.Frame) bool { return !utf8.Valid(f.Body) })))
	d("last-header-wins", "takes the last of a header's entries", since11("STOMP-repeated-header-entries-1"), clientReads(lastEntryWins))
	d("expects-own-rate", "expects heart-beats at its own rate, whatever the server can do", since11("STOMP-heart-beating-2 STOMP-heart-beating-3"), clientTimes(expectsOwnRate))
	d("counts-only-beats", "takes only a line end for a sign of life", since11("STOMP-heart-beating-6"), func(p *clientParts) { p.alive = isEOL })
	d("allows-no-margin", "closes as soon as a heart-beat is late", since11("STOMP-heart-beating-7"), clientTimes(allowsNoMargin))
}

func clientWritingDefects(q *sim.Quirks[clientParts]) {
	d := q.Defect
	d("omits-blank-line", "ends a frame without a body straight after its headers", "STOMP-frames-1", clientEncodes(func(f stomp.Frame, data []byte) []byte {
		if len(f.Body) == 0 && !isEOL(f) {
			return append(data[:len(data)-2], 0)
		}
		return data
	}))
	d("empty-login", "sends a login header with no value", only10("STOMP-frames-7"),
		clientWrites(on(stomp.Connect, func(f stomp.Frame) stomp.Frame { return f.Set(stomp.HeaderLogin, "") })))
	d("leaves-colons-bare", "does not escape colons", since11("STOMP-value-encoding-3"), clientEncodes(func(_ stomp.Frame, data []byte) []byte {
		return []byte(strings.ReplaceAll(string(data), `\c`, ":"))
	}))
	d("latin-1-headers", "writes headers in ISO 8859-1", since11("STOMP-value-encoding-5"), clientWrites(eachValue(latin1)))
	d("counts-characters", "gives content-length in characters", "STOMP-content-length-2", clientWrites(countsCharacters))
	d("sends-c-strings", "measures and sends its application's body only up to the first NUL", "STOMP-content-length-2", clientWrites(eachBody(beforeNUL)))
	d("omits-content-length", "gives no SEND a content-length", "STOMP-content-length-3 STOMP-content-length-4", clientWrites(omit(stomp.Send, stomp.HeaderContentLength)))
	d("omits-content-type", "gives no SEND a content-type", since11("STOMP-content-type-1"), clientWrites(omit(stomp.Send, stomp.HeaderContentType)))
	d("no-mime-type", "calls every body just text", since11("STOMP-content-type-2"), clientWrites(replace(stomp.Send, stomp.HeaderContentType, "text")))
	d("latin-1-bodies", "sends text in ISO 8859-1 without saying so", since11("STOMP-content-type-4 STOMP-content-type-7"),
		clientWrites(eachBody(func(b []byte) []byte { return []byte(latin1(string(b))) })))
	d("omits-charset", "never names a charset", since11("STOMP-content-type-5"), clientWrites(on(stomp.Send, func(f stomp.Frame) stomp.Frame {
		plain, _, _ := strings.Cut(f.Get(stomp.HeaderContentType), ";")
		return f.Set(stomp.HeaderContentType, plain)
	})))
	d("subscribe-with-body", "puts a line feed in the body of SUBSCRIBE", since11("STOMP-body-1"),
		clientWrites(on(stomp.Subscribe, func(f stomp.Frame) stomp.Frame { return f.WithBody([]byte("\n")) })))
	d("beats-slowly", "sends heart-beats at a quarter of the agreed rate", since11("STOMP-heart-beating-4"), clientTimes(beatsSlowly))
	d("heard-is-alive", "sends no heart-beats while data keep coming", since11("STOMP-heart-beating-4"),
		clientWraps(clients.HeardIsAlive(func(frame []byte) bool { return stomp.CommandOf(frame) == stomp.EOL })))
	d("beats-with-nul", "sends a NUL as its heart-beat", since11("STOMP-heart-beating-5"), clientEncodes(nulForEOL))
}

func clientCommandDefects(q *sim.Quirks[clientParts]) {
	handles := []string{stomp.HeaderID, stomp.HeaderMessageID}
	misname := func(command stomp.Command) rewrite {
		return func(f stomp.Frame) stomp.Frame {
			return replace(command, handles[0], "0")(replace(command, handles[1], "0")(f))
		}
	}
	for _, d := range []struct {
		name, summary, breaks string
		change                rewrite
	}{
		{"begins-unconnected", "sends BEGIN in the place of CONNECT", "STOMP-connecting-1",
			on(stomp.Connect, func(stomp.Frame) stomp.Frame { return stomp.New(stomp.Begin, stomp.HeaderTransaction, "t") })},
		{"opens-with-stomp", "opens with a STOMP frame", since11("STOMP-connect-2"), rename(stomp.Connect, stomp.Stomp)},
		{"omits-host", "gives CONNECT no host", since11("STOMP-connect-3"), omit(stomp.Connect, stomp.HeaderHost)},
		{"omits-accept-version", "opens with a STOMP frame that names no version", since11("STOMP-protocol-negotiation-1"),
			func(f stomp.Frame) stomp.Frame {
				return rename(stomp.Connect, stomp.Stomp)(f.Without(stomp.HeaderAcceptVersion))
			}},
		{"offers-newest-first", "lists its versions in falling order", since11("STOMP-protocol-negotiation-2"), replace(stomp.Connect, stomp.HeaderAcceptVersion, "1.2,1.1")},
		{"one-heart-beat-number", "puts one number in its heart-beat header", since11("STOMP-heart-beating-1"), replace(stomp.Connect, stomp.HeaderHeartBeat, "1000")},
		{"invents-a-command", "sends PUBLISH for SEND", only10("STOMP-client-frames-1"), rename(stomp.Send, "PUBLISH")},
		{"send-without-destination", "gives SEND no destination", "STOMP-send-1", omit(stomp.Send, stomp.HeaderDestination)},
		{"subscribe-without-destination", "gives SUBSCRIBE no destination", "STOMP-subscribe-1", omit(stomp.Subscribe, stomp.HeaderDestination)},
		{"subscribe-without-id", "gives SUBSCRIBE no id", since11("STOMP-subscribe-id-1"), omit(stomp.Subscribe, stomp.HeaderID)},
		{"one-subscription-id", "gives every subscription the same id", since11("STOMP-subscribe-id-2"), replace(stomp.Subscribe, stomp.HeaderID, "1")},
		{"invents-an-ack-mode", "subscribes with ack:manual", "STOMP-subscribe-ack-1", replace(stomp.Subscribe, stomp.HeaderAck, "manual")},
		{"unsubscribe-without-id", "gives UNSUBSCRIBE no id", "STOMP-unsubscribe-1", omit(stomp.Unsubscribe, stomp.HeaderID)},
		{"unsubscribes-wrong-id", "unsubscribes from an id that it never used", "STOMP-unsubscribe-2", replace(stomp.Unsubscribe, stomp.HeaderID, "0")},
		{"ack-without-id", "does not say what an ACK is for", "STOMP-ack-1", omit(stomp.Ack, handles...)},
		{"acks-wrong-id", "names a message in ACK by a number of its own", "STOMP-ack-2", misname(stomp.Ack)},
		{"nack-without-id", "does not say what a NACK is for", since11("STOMP-nack-1"), omit(stomp.Nack, handles...)},
		{"nacks-wrong-id", "names a message in NACK by a number of its own", since11("STOMP-nack-2"), misname(stomp.Nack)},
		{"begin-without-id", "gives BEGIN no transaction", "STOMP-begin-1", omit(stomp.Begin, stomp.HeaderTransaction)},
		{"one-transaction-id", "gives every transaction the same identifier", only12("STOMP-begin-3"), replace(stomp.Begin, stomp.HeaderTransaction, "tx")},
		{"commit-without-id", "gives COMMIT no transaction", "STOMP-commit-1", omit(stomp.Commit, stomp.HeaderTransaction)},
		{"commits-wrong-id", "commits a transaction that it never began", "STOMP-commit-2", replace(stomp.Commit, stomp.HeaderTransaction, "tx")},
		{"abort-without-id", "gives ABORT no transaction", "STOMP-abort-1", omit(stomp.Abort, stomp.HeaderTransaction)},
		{"aborts-wrong-id", "aborts a transaction that it never began", "STOMP-abort-2", replace(stomp.Abort, stomp.HeaderTransaction, "tx")},
		{"disconnect-without-receipt", "asks for no receipt in DISCONNECT", since11("STOMP-disconnect-1"), omit(stomp.Disconnect, stomp.HeaderReceipt)},
	} {
		q.Defect(d.name, d.summary, d.breaks, clientWrites(d.change))
	}
	after := func(then func(*client)) func(*clientParts) {
		return func(p *clientParts) {
			p.leave = func(c *client) {
				c.disconnect()
				then(c)
			}
		}
	}
	q.Defect("leaves-without-waiting", "closes straight after DISCONNECT", since11("STOMP-disconnect-1"), after(func(c *client) { c.end(netem.ErrClosed) }))
	q.Defect("sends-after-disconnect", "flushes a last SEND after DISCONNECT", since11("STOMP-disconnect-2"),
		after(func(c *client) { c.emit(c, stomp.New(stomp.Send, stomp.HeaderDestination, "/queue/device")) }))
}
