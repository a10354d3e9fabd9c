package netem

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/mqdrill/mqdrill/codec"
)

// The most that one trace holds.
const (
	MaxEvents     = 100_000
	MaxTraceBytes = 128 << 20
)

const (
	// eventWeight stands for what an event takes besides its data, here and where its packet waits to be read.
	eventWeight = 256
	// maxShared is the weight of all shared traces together. One alone never reaches it.
	maxShared = MaxTraceBytes + MaxEvents*eventWeight
	// ownShare is the weight that a trace may reach whatever the others hold, and what is kept of one that was flooded.
	ownShare = 1 << 20
)

// ErrFlood says that a trace is full.
var ErrFlood = fmt.Errorf("more than %d packets or %d MiB crossed in one exchange, or in all that ran at once", MaxEvents, MaxTraceBytes>>20)

// sharedWeight is what the shared traces of the process hold.
var sharedWeight atomic.Int64

// Trace keeps events, with their secrets overwritten at equal length.
type Trace struct {
	Format  codec.Format
	Secrets Secrets
	// Learns is set if the client is not ours, so that its secrets are known only from its packets.
	Learns bool
	// Subprotocols are the protocol's own in a WebSocket. See [Secrets.LearnOffers].
	Subprotocols []string
	Events       []Event
	// Handshakes are what crossed beneath TLS, DTLS or a WebSocket. Only a capture shows them.
	Handshakes []Event

	bytes           int
	handshakeBytes  int
	shared, flooded bool
	taken           int64 // of sharedWeight
}

// Share puts the trace under the one budget of all exchanges with real targets, until end is called.
// Then, if it was flooded, only its start is kept.
func (t *Trace) Share() (end func()) {
	t.shared = true
	return func() {
		sharedWeight.Add(-t.taken)
		t.shared, t.taken = false, 0
		if t.flooded {
			t.cut()
		}
		for _, e := range t.Events {
			if e.Kind == Opened && e.Flow != nil { // its Info lies within the connection, which leads to every packet that is still unread
				e.Flow.Info = new(*e.Flow.Info)
			}
		}
	}
}

func (t *Trace) cut() {
	weight := 0
	for i, e := range t.Events {
		if weight += len(e.Data) + eventWeight; weight > ownShare {
			rest := Event{Kind: Remark, At: e.At, Frame: e.Frame, Note: fmt.Sprintf("%d later events of a flood are left out", len(t.Events)-i)}
			t.Events = append(slices.Clone(t.Events[:i]), rest)
			return
		}
	}
}

// admits takes room for an event.
func (t *Trace) admits(e *Event) bool {
	if t.bytes += len(e.Data); t.flooded || len(t.Events) >= MaxEvents || t.bytes > MaxTraceBytes {
		return false
	}
	if !t.shared {
		return true
	}
	weight := int64(len(e.Data) + eventWeight)
	t.taken += weight
	return sharedWeight.Add(weight) <= maxShared || t.taken <= ownShare
}

// Add keeps a copy of an event, or returns [ErrFlood].
func (t *Trace) Add(e *Event) error {
	if !t.admits(e) {
		t.flooded = true
		return ErrFlood
	}
	if t.Learns && e.Kind == Opened {
		t.Secrets = t.Secrets.LearnOffers(e.Flow, t.Subprotocols)
	} else if t.Learns && e.From == codec.Client {
		t.Secrets = t.Secrets.Learn(t.Format, e)
	}
	t.Events = append(t.Events, t.Secrets.Redacted(t.Format, e))
	return nil
}

// AddHandshake keeps an event of [Handshake.Capture], unless there have been very many.
func (t *Trace) AddHandshake(e *Event) {
	if t.handshakeBytes += len(e.Data) + eventWeight; t.handshakeBytes <= ownShare {
		t.Secrets.Mask(e.Data)
		t.Handshakes = append(t.Handshakes, *e)
	}
}

// WithHandshakes returns the events and those of the handshakes, in the order of their times.
func (t *Trace) WithHandshakes() iter.Seq[*Event] {
	return func(yield func(*Event) bool) {
		for plain, beneath := t.Events, t.Handshakes; len(plain)+len(beneath) > 0; {
			next := &plain
			if len(plain) == 0 || len(beneath) > 0 && beneath[0].At < plain[0].At {
				next = &beneath
			}
			if !yield(&(*next)[0]) {
				return
			}
			*next = (*next)[1:]
		}
	}
}

// ration is a connection's part of the traces' budget.
type ration struct {
	unrecorded int64 // the weight of the packets that no trace has counted
	taken      int64 // of sharedWeight
}

// Ration puts under the budget of [Trace.Share] what a trace does not see: the connection's unfinished
// packet, and all that it receives while it is not recorded. [Conn.Discard] gives that back.
func (c *Conn) Ration() { c.ration = new(ration) }

func (r *ration) release() {
	if r != nil {
		sharedWeight.Add(-r.taken)
		*r = ration{}
	}
}

// keepRation ends a connection that takes too much. If it is recorded its exchange ends too, so that nobody takes that for the peer's close.
func (c *Conn) keepRation() {
	r := c.ration
	if r == nil || c.deaf {
		return
	}
	weight := r.unrecorded + 2*int64(len(c.framer.Held())) // the tap holds it too
	total := sharedWeight.Add(weight - r.taken)
	r.taken = weight
	if (total <= maxShared || weight <= ownShare) && !errors.Is(c.loop.err, ErrFlood) {
		return
	}
	if c.tap != nil {
		c.loop.Abort(fmt.Errorf("the target floods us: %w", ErrFlood))
	} else {
		c.notify(ErrFlood)
	}
	c.Discard()
}
