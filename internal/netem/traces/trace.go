// Package traces keeps the events of an exchange, with their secrets overwritten.
package traces

import (
	"fmt"
	"iter"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/netem"
)

// Trace keeps events, with their secrets overwritten at equal length.
type Trace struct {
	Format  codec.Format
	Secrets Secrets
	// Learns is set if the client is not ours, so that its secrets are known only from its packets.
	Learns bool
	// Subprotocols are the protocol's own in a WebSocket. See [Secrets.LearnOffers].
	Subprotocols []string
	Events       []netem.Event
	// Handshakes are what crossed beneath TLS, DTLS or a WebSocket. Only a capture shows them.
	Handshakes []netem.Event

	bytes           int
	handshakeBytes  int
	shared, flooded bool
	share           memory.Share
}

// Share puts the trace under the one budget of all exchanges with real targets, until end is called.
// Then, if it was flooded, only its start is kept.
func (t *Trace) Share() (end func()) {
	t.shared = true
	return func() {
		t.share.Resize(0)
		t.shared = false
		if t.flooded {
			t.cut()
		}
		for _, e := range t.Events {
			if e.Kind == netem.Opened && e.Flow != nil { // its Info lies within the connection, which leads to every packet that is still unread
				e.Flow.Info = new(*e.Flow.Info)
			}
		}
	}
}

func (t *Trace) cut() {
	weight := 0
	for i, e := range t.Events {
		if weight += len(e.Data) + memory.EventWeight; weight > memory.OwnShare {
			rest := netem.Event{Kind: netem.Remark, At: e.At, Frame: e.Frame, Note: fmt.Sprintf("%d later events of a flood are left out", len(t.Events)-i)}
			t.Events = append(slices.Clone(t.Events[:i]), rest)
			return
		}
	}
}

// Keep replaces the events with fewer, and gives back the room of the rest in the shared budget.
func (t *Trace) Keep(events []netem.Event) {
	t.Events = events
	if t.shared {
		weight := 0
		for _, e := range events {
			weight += len(e.Data) + memory.EventWeight
		}
		t.share.Resize(int64(weight))
	}
}

// admits takes room for an event.
func (t *Trace) admits(e *netem.Event) bool {
	if t.bytes += len(e.Data); t.flooded || len(t.Events) >= memory.MaxEvents || t.bytes > memory.MaxTraceBytes {
		return false
	}
	return !t.shared || t.share.Grow(int64(len(e.Data)+memory.EventWeight))
}

// Add keeps a copy of an event, or returns [memory.ErrFlood].
func (t *Trace) Add(e *netem.Event) error {
	if !t.admits(e) {
		t.flooded = true
		return memory.ErrFlood
	}
	if t.Learns && e.Kind == netem.Opened {
		t.Secrets = t.Secrets.LearnOffers(e.Flow, t.Subprotocols)
	} else if t.Learns && e.From == codec.Client {
		t.Secrets = t.Secrets.Learn(t.Format, e)
	}
	t.Events = append(t.Events, t.Secrets.Redacted(t.Format, e))
	return nil
}

// AddHandshake keeps an event of [netem.Handshake.Capture], unless there have been very many.
func (t *Trace) AddHandshake(e *netem.Event) {
	if t.handshakeBytes += len(e.Data) + memory.EventWeight; t.handshakeBytes <= memory.OwnShare {
		t.Secrets.Mask(e.Data)
		t.Handshakes = append(t.Handshakes, *e)
	}
}

// WithHandshakes returns the events and those of the handshakes, in the order of their times.
func (t *Trace) WithHandshakes() iter.Seq[*netem.Event] {
	return func(yield func(*netem.Event) bool) {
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
