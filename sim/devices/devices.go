// Package devices holds what each protocol's sim.Device would otherwise repeat:
// the pauses between attempts to connect, and what waits for the next connection.
package devices

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/sim/clients"
)

// Backoff spaces out attempts to connect. The zero value is ready for use.
type Backoff struct{ longest time.Duration }

// Next returns the pause before the next attempt. Its bound doubles from a second to a
// minute, and it lies at random in the upper half, so that a fleet does not return in step.
func (b *Backoff) Next(r *rand.Rand) time.Duration {
	b.longest = min(max(2*b.longest, time.Second), time.Minute)
	return b.longest/2 + time.Duration(r.Int64N(int64(b.longest/2)))
}

// Reset starts again from the shortest pause, once an attempt has succeeded.
func (b *Backoff) Reset() { b.longest = 0 }

// Filter is a subscription, which a device makes again on each connection.
type Filter struct {
	Text string
	QoS  uint8
	done func(error)
}

// Answer gives the subscriber the server's answer, the first time only.
func (f *Filter) Answer(err error) {
	done := f.done
	f.done = nil
	clients.Tell(done, err)
}

// Filters are a device's subscriptions, oldest first.
type Filters []*Filter

// Add records a subscription. done is for [Filter.Answer].
func (fs *Filters) Add(text string, qos uint8, done func(error)) *Filter {
	f := &Filter{text, qos, done}
	*fs = append(*fs, f)
	return f
}

// Has reports whether a filter has been added.
func (fs *Filters) Has(text string) bool {
	return slices.ContainsFunc(*fs, func(f *Filter) bool { return f.Text == text })
}
