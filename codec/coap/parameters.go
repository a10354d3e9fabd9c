package coap

import "time"

// Parameters control retransmission (RFC 7252, 4.8). Those who send and those
// who judge derive their times from the same ones.
type Parameters struct {
	ACKTimeout      time.Duration
	ACKRandomFactor float64
	MaxRetransmit   int
	NStart          int
	ProbingRate     float64 // bytes a second
}

// DefaultParameters are those of the RFC's Table 2.
var DefaultParameters = Parameters{ACKTimeout: 2 * time.Second, ACKRandomFactor: 1.5, MaxRetransmit: 4, NStart: 1, ProbingRate: 1}

// MaxLatency is the longest that a datagram is taken to travel.
const MaxLatency = 100 * time.Second

// Window returns the earliest and the latest time, counted from the first
// transmission, at which an accurate clock triggers the nth timeout.
func (p Parameters) Window(n int) (earliest, latest time.Duration) {
	earliest = p.ACKTimeout * (1<<n - 1)
	return earliest, time.Duration(float64(earliest) * p.ACKRandomFactor)
}

// MaxTransmitSpan is the longest time from a first transmission to the last: 45 s by default.
func (p Parameters) MaxTransmitSpan() time.Duration {
	_, latest := p.Window(p.MaxRetransmit)
	return latest
}

// MaxTransmitWait is the longest time until a sender gives up: 93 s by default.
func (p Parameters) MaxTransmitWait() time.Duration {
	_, latest := p.Window(p.MaxRetransmit + 1)
	return latest
}

// ExchangeLifetime is how long a Confirmable message's ID stays in use: 247 s by default.
func (p Parameters) ExchangeLifetime() time.Duration {
	return p.MaxTransmitSpan() + 2*MaxLatency + p.ACKTimeout
}

// NonLifetime is how long a Non-confirmable message's ID stays in use: 145 s by default.
func (p Parameters) NonLifetime() time.Duration { return p.MaxTransmitSpan() + MaxLatency }
