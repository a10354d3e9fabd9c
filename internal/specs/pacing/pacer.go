// Package pacing keeps to the rate of connections that a target allows.
package pacing

import (
	"sync"
	"time"
)

// Pacer spaces out connections to a target that limits their rate. A nil Pacer never waits.
type Pacer struct {
	mu       sync.Mutex
	interval time.Duration
	next     time.Time
}

// New allows so many connections a second, or any number for 0.
func New(rate float64) *Pacer {
	if rate <= 0 {
		return new(Pacer)
	}
	return &Pacer{interval: time.Duration(float64(time.Second) / rate)}
}

// Reserve returns how long to wait before connecting.
func (p *Pacer) Reserve() time.Duration {
	if p == nil {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	wait := max(time.Until(p.next), 0)
	p.next = time.Now().Add(wait + p.interval)
	return wait
}

// SetInterval sets the time between connections.
func (p *Pacer) SetInterval(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interval = d
}

// Interval returns the time between connections.
func (p *Pacer) Interval() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.interval
}
