package netem

import (
	"math/rand/v2"
	"time"
)

const (
	defaultMSS = 1460
	minRTO     = 200 * time.Millisecond // Linux's floor
	maxResends = 6                      // the next copy of a segment always arrives, so that 100% loss is a long stall
	overtake   = 10 * time.Millisecond  // the least that a reordered packet is late by
)

// channel draws the fate of each datagram or segment in one direction of a link.
type channel struct {
	Impairment
	rand    *rand.Rand
	inBurst bool
	free    time.Duration // when the transmitter has sent all that it was given
}

func (c *channel) chance(p float64) bool { return p > 0 && c.rand.Float64() < p }

// lost is Gilbert's two-state model, with the long-run share of losses held at Loss.
func (c *channel) lost() bool {
	switch {
	case c.Burst <= 1 || c.Loss >= 1:
		return c.chance(c.Loss)
	case c.inBurst:
		c.inBurst = !c.chance(1 / c.Burst)
	default:
		c.inBurst = c.chance(c.Loss / (1 - c.Loss) / c.Burst)
	}
	return c.inBurst
}

// restored returns the first time from t on at which the link is up.
func (c *channel) restored(t time.Duration) time.Duration {
	for _, o := range c.Outages {
		if t >= o.Start && t < o.Start+o.Length {
			return c.restored(o.Start + o.Length)
		}
	}
	return t
}

// arrival returns when n bytes that are handed over now reach the far end.
func (c *channel) arrival(now time.Duration, n int) time.Duration {
	if c.Rate > 0 {
		c.free = max(c.free, now) + time.Duration(float64(n)*8/c.Rate*float64(time.Second))
		now = c.free
	}
	if c.Jitter > 0 {
		now += time.Duration(c.rand.Int64N(int64(c.Jitter) + 1))
	}
	return now + c.Delay
}

func (c *channel) lateness() time.Duration { return overtake + c.Delay + c.Jitter }

// fate counts what the link did to one packet.
type fate struct{ lost, duplicated, reordered, corrupted int }

// datagram calls deliver for each copy of a datagram that arrives.
func (c *channel) datagram(now time.Duration, data []byte, deliver func(at time.Duration, data []byte)) (f fate) {
	if c.lost() || c.restored(now) > now {
		return fate{lost: 1}
	}
	at := c.arrival(now, len(data))
	if c.chance(c.Reorder) {
		f.reordered++
		at += c.lateness()
	}
	if len(data) > 0 && c.chance(c.Corrupt) {
		f.corrupted++
		data = append([]byte(nil), data...)
		data[c.rand.IntN(len(data))] ^= 1 << c.rand.IntN(8)
	}
	deliver(at, data)
	if c.chance(c.Dup) {
		f.duplicated++
		deliver(c.arrival(at-c.Delay, len(data)), data)
	}
	return f
}

// stream cuts data into segments and calls deliver for each run of them that
// TCP would hand over together: a lost or late segment holds back those behind
// it, and a duplicate is discarded.
func (c *channel) stream(now time.Duration, data []byte, deliver func(at time.Duration, data []byte)) (f fate) {
	var start int
	var ready time.Duration
	for end := 0; end < len(data); {
		n := defaultMSS
		if c.MSS > 0 {
			n = 1 + c.rand.IntN(c.MSS)
		}
		n = min(n, len(data)-end)
		at := c.arrival(c.restored(now), n)
		rto := minRTO + 2*c.Delay
		// A burst is over by the time that a segment is resent.
		for try, lost := 0, c.lost(); try < maxResends && (lost || c.chance(c.Corrupt)); try, lost = try+1, c.chance(c.Loss) {
			f.lost++
			at += rto << try
		}
		if c.chance(c.Reorder) {
			f.reordered++
			at += c.lateness()
		}
		if c.chance(c.Dup) {
			f.duplicated++
		}
		if at > ready && end > start {
			deliver(ready, data[start:end])
			start = end
		}
		ready = max(ready, at)
		end += n
	}
	deliver(ready, data[start:])
	return f
}
