package coap

import (
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// stream is what one end has signalled (RFC 8323, 5).
type stream struct {
	greeted, released bool
	maxMessage        int // as it last declared, or 0
	mostEver          int
}

func (f *flow) frame(sound bool) {
	m := &f.m
	csmFirst := "RFC8323-3.3-1"
	if f.format.WebSocket {
		csmFirst = "RFC8323-4.3-1"
		f.check("RFC8323-4.2-2", !f.e.Text, "a binary frame")
		if len(m.Options)+len(m.Payload) > 0 { // otherwise Len is zero over TCP too
			f.pass(coap.RuleZeroLen)
		}
	}
	if m.Code == coap.Empty { // it may be sent at any time
		return
	}
	// An end that has just read something illegal may abort before it has greeted.
	if !f.from.greeted && !f.blind && m.Code != coap.Abort {
		f.check(csmFirst, m.Code == coap.CSM, "a CSM as the first message")
	}
	f.from.greeted = true
	// A limit binds once it has surely arrived, as it has when a later request is answered.
	limit := max(f.peer.mostEver, coap.BaseMessageSize)
	switch {
	case m.Code.IsRequest():
		if f.from.released {
			f.fail("RFC8323-5.5-2", "no request after a Release")
		}
		f.request(sound)
	case m.Code.IsResponse():
		r := f.peer.requests.get(string(m.Token))
		if r != nil && !r.muddled && r.maxMessage > 0 && r.maxMessage == f.peer.maxMessage {
			limit = r.maxMessage
		}
		f.response(r, false)
	case m.Code == coap.CSM:
		if size, ok := m.Options.Uint(coap.MaxMessageSize); ok {
			f.from.maxMessage = int(min(size, 1<<30))
			f.from.mostEver = max(f.from.mostEver, f.from.maxMessage)
		}
	case m.Code == coap.Release:
		f.from.released = true
	case m.Code == coap.Abort:
		f.check("RFC8323-5.6-1", len(m.Payload) > 0, "a diagnostic payload in an Abort")
		if m.Options.Has(coap.BadCSMOption) {
			f.check("RFC8323-5.6-2", len(m.Payload) > 0, "a diagnostic payload with Bad-CSM-Option")
		}
	}
	// No message could keep to a limit of a few bytes.
	const smallest = 128
	if !f.blind && f.broken("RFC8323-5.3.1-1", len(f.e.Data) <= max(limit, smallest)) {
		f.w.Fail(f.e, f.e.From, "RFC8323-5.3.1-1", "no message over the peer's Max-Message-Size", "%d bytes, for a limit of %d", len(f.e.Data), limit)
	}
}

// unframed judges a gap that begins with a header which announces more than we can read.
func (f *flow) unframed(e *netem.Event) {
	limit := max(f.sides[e.From.Other()].mostEver, coap.BaseMessageSize)
	if f.sides[e.From].greeted && !f.blind && limit <= codec.MaxPacket && strings.HasSuffix(e.Note, codec.ErrLimit.Error()) {
		f.w.Fail(e, e.From, "RFC8323-5.3.1-1", "no message over the peer's Max-Message-Size", "a length of over %d MiB, for a limit of %d bytes", codec.MaxPacket>>20, limit)
	}
}
