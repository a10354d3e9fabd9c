package netem

import (
	"bytes"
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

// Secrets are passwords and keys that no output may hold, wherever a target repeats them.
type Secrets []string

// Shorter secrets would match innocent bytes. They are still masked where the codec knows their place.
const minSecret = 4

// Mask overwrites each of the secrets in data.
func (s Secrets) Mask(data []byte) {
	for _, secret := range s {
		if len(secret) < minSecret {
			continue
		}
		for rest := data; ; {
			i := bytes.Index(rest, []byte(secret))
			if i < 0 {
				break
			}
			codec.Mask(rest[i : i+len(secret)])
			rest = rest[i+len(secret):]
		}
	}
}

// Scrub returns text with the secrets masked.
func (s Secrets) Scrub(text string) string {
	b := []byte(text)
	s.Mask(b)
	return string(b)
}

// Redacted returns a copy of an event without these secrets, or any that its format knows the place of.
func (s Secrets) Redacted(format codec.Format, e *Event) Event {
	kept, format := *e, e.Format(format)
	if kept.Data = bytes.Clone(e.Data); len(e.Data) > 0 {
		if s.Mask(kept.Data); format != nil {
			format.Redact(e.From, kept.Data)
		}
	}
	return kept
}

// Trace keeps events, with their secrets overwritten at equal length.
type Trace struct {
	Format  codec.Format
	Secrets Secrets
	Events  []Event

	bytes int
}

// Add keeps a copy of an event, or returns [ErrFlood].
func (t *Trace) Add(e *Event) error {
	if t.bytes += len(e.Data); len(t.Events) >= MaxEvents || t.bytes > MaxTraceBytes {
		return ErrFlood
	}
	t.Events = append(t.Events, t.Secrets.Redacted(t.Format, e))
	return nil
}
