package netem

import (
	"fmt"

	"github.com/mqdrill/mqdrill/codec"
)

// The most that one trace holds.
const (
	MaxEvents     = 100_000
	MaxTraceBytes = 128 << 20
)

// ErrFlood says that a trace is full.
var ErrFlood = fmt.Errorf("more than %d packets or %d MiB crossed in one exchange", MaxEvents, MaxTraceBytes>>20)

// Trace keeps events, with their secrets overwritten at equal length.
type Trace struct {
	Format  codec.Format
	Secrets Secrets
	// Learns is set if the client is not ours, so that its secrets are known only from its packets.
	Learns bool
	// Subprotocols are the protocol's own in a WebSocket. See [Secrets.LearnOffers].
	Subprotocols []string
	Events       []Event

	bytes int
}

// Add keeps a copy of an event, or returns [ErrFlood].
func (t *Trace) Add(e *Event) error {
	if t.bytes += len(e.Data); len(t.Events) >= MaxEvents || t.bytes > MaxTraceBytes {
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
