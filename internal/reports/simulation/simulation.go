// Package simulation holds what `sim` and `bench` measure, and the thresholds on it.
package simulation

import (
	"errors"
	"math"
	"slices"
)

// Simulation is what `sim` or `bench` measured.
type Simulation struct {
	Name    string `json:"name"`
	Virtual bool   `json:"virtual"` // it ran in virtual time, against the built-in gateway
	// Seconds is how long the devices sent for, and StepSeconds how long each value of a timeline covers.
	Seconds     float64 `json:"seconds"`
	StepSeconds float64 `json:"step_seconds"`
	// Trace is a digest of every packet and its time. In virtual time one seed gives one trace.
	Trace      string      `json:"trace,omitempty"`
	Groups     []Group     `json:"groups"`
	Traffic    []Traffic   `json:"traffic"`
	Outages    []Outage    `json:"outages,omitempty"`
	Thresholds []Threshold `json:"thresholds,omitempty"`
}

// Group is devices that behave alike.
type Group struct {
	Name     string `json:"name"`
	Protocol string `json:"protocol"`
	Link     string `json:"link,omitempty"`
	Wire     Wire   `json:"wire"`
	// Online is the number that were connected at the end of each step, and Dials their attempts during it.
	Online []int64 `json:"online,omitempty"`
	Dials  []int64 `json:"dials,omitempty"`
}

// Wire counts a group's connections, and the protocol's packets as its devices send and receive them.
type Wire struct {
	Devices     int64 `json:"devices"`
	Connects    int64 `json:"connects"`
	Drops       int64 `json:"drops"`
	PacketsUp   int64 `json:"packets_up"`
	PacketsDown int64 `json:"packets_down"`
	BytesUp     int64 `json:"bytes_up"`
	BytesDown   int64 `json:"bytes_down"`
	Others      int64 `json:"other_messages"` // that the fleet had not sent to these devices
}

// Traffic is what became of one kind of message.
type Traffic struct {
	Name  string `json:"name"`
	Group string `json:"group"`
	QoS   uint8  `json:"qos"`
	Mode  string `json:"mode"` // what the protocol calls that QoS
	// Without a stamp, only what was sent and received is known.
	Stamped bool   `json:"stamped"`
	Counts  Counts `json:"counts"`
	// Seconds is the time to the last delivery, and at least the time of sending.
	Seconds       float64  `json:"seconds"`
	OfferedRate   float64  `json:"offered_rate"`
	DeliveredRate float64  `json:"delivered_rate"`
	Latency       Latency  `json:"latency,omitzero"`
	Timeline      Timeline `json:"timeline"`
}

// Counts are numbers of messages. From Expected on, a message counts once for each subscriber.
type Counts struct {
	Sent       int64 `json:"sent"`
	Failed     int64 `json:"failed"`
	Expected   int64 `json:"expected"`
	Delivered  int64 `json:"delivered"`
	Lost       int64 `json:"lost"`
	Duplicated int64 `json:"duplicated"`
	Reordered  int64 `json:"reordered"`
	Received   int64 `json:"received"`
}

// Latency is the time from when a message was meant to be sent to its delivery.
type Latency struct {
	P50  float64 `json:"p50_ms"`
	P90  float64 `json:"p90_ms"`
	P99  float64 `json:"p99_ms"`
	P999 float64 `json:"p999_ms"`
	Max  float64 `json:"max_ms"`
	// Micros are the times that occurred, rounded up to three digits, and Counts how often each did.
	Micros []int64 `json:"histogram_us"`
	Counts []int64 `json:"histogram_counts"`
}

// Timeline has a value for each step. Zeros at the end are left out.
type Timeline struct {
	SentBy     []int64 `json:"sent,omitempty"`
	ReceivedBy []int64 `json:"received,omitempty"`
	WorstBy    []int64 `json:"max_latency_us,omitempty"`
	// LostBy counts by the time of sending.
	LostBy []int64 `json:"lost,omitempty"`
}

// Outage is a time in which devices could not reach the server, in seconds.
type Outage struct {
	At     float64 `json:"at"`
	Length float64 `json:"length"`
	// Groups are those that it cut off, if not all.
	Groups []string `json:"groups,omitempty"`
	Silent bool     `json:"silent,omitempty"` // connections stayed open
}

// quantile returns, in milliseconds, the least time that so many in a thousand did not exceed.
func (l *Latency) quantile(perMille int64) float64 {
	var total, seen int64
	for _, n := range l.Counts {
		total += n
	}
	for i, n := range l.Counts {
		if seen += n; seen*1000 >= total*perMille {
			return min(float64(l.Micros[i])/1000, l.Max)
		}
	}
	return 0
}

func (l *Latency) add(other *Latency) {
	var micros, counts []int64
	for i, j := 0, 0; i < len(l.Micros) || j < len(other.Micros); {
		next, n := min(at(l.Micros, i, math.MaxInt64), at(other.Micros, j, math.MaxInt64)), int64(0)
		if i < len(l.Micros) && l.Micros[i] == next {
			n, i = n+l.Counts[i], i+1
		}
		if j < len(other.Micros) && other.Micros[j] == next {
			n, j = n+other.Counts[j], j+1
		}
		micros, counts = append(micros, next), append(counts, n)
	}
	l.Micros, l.Counts, l.Max = micros, counts, max(l.Max, other.Max)
}

func at(series []int64, i int, otherwise int64) int64 {
	if i < len(series) {
		return series[i]
	}
	return otherwise
}

func combine(a, b []int64, f func(x, y int64) int64) (out []int64) {
	for i := range max(len(a), len(b)) {
		out = append(out, f(at(a, i, 0), at(b, i, 0)))
	}
	return out
}

func plus(x, y int64) int64 { return x + y }

func (t *Traffic) add(o *Traffic) {
	a, b := t.Counts, o.Counts
	t.Counts = Counts{
		a.Sent + b.Sent, a.Failed + b.Failed, a.Expected + b.Expected, a.Delivered + b.Delivered,
		a.Lost + b.Lost, a.Duplicated + b.Duplicated, a.Reordered + b.Reordered, a.Received + b.Received,
	}
	t.Seconds = max(t.Seconds, o.Seconds)
	t.Latency.add(&o.Latency)
	t.Timeline = Timeline{
		combine(t.Timeline.SentBy, o.Timeline.SentBy, plus), combine(t.Timeline.ReceivedBy, o.Timeline.ReceivedBy, plus),
		combine(t.Timeline.WorstBy, o.Timeline.WorstBy, func(x, y int64) int64 { return max(x, y) }),
		combine(t.Timeline.LostBy, o.Timeline.LostBy, plus),
	}
}

// Derive works out the rates and the percentiles of each kind of message.
func (s *Simulation) Derive() {
	for i := range s.Traffic {
		s.Traffic[i].derive(s.Seconds)
	}
}

func (t *Traffic) derive(seconds float64) {
	t.OfferedRate = math.Round(1000*float64(t.Counts.Sent)/seconds) / 1000
	t.DeliveredRate = math.Round(1000*float64(t.Counts.Delivered)/max(t.Seconds, seconds)) / 1000
	l := &t.Latency
	l.P50, l.P90, l.P99, l.P999 = l.quantile(500), l.quantile(900), l.quantile(990), l.quantile(999)
}

func (g *Group) add(o *Group) {
	a, b := g.Wire, o.Wire
	g.Wire = Wire{
		a.Devices + b.Devices, a.Connects + b.Connects, a.Drops + b.Drops, a.PacketsUp + b.PacketsUp,
		a.PacketsDown + b.PacketsDown, a.BytesUp + b.BytesUp, a.BytesDown + b.BytesDown, a.Others + b.Others,
	}
	// A shard that finished sooner stays as it last was.
	last := func(online []int64, n int) []int64 {
		for online = slices.Clone(online); len(online) > 0 && len(online) < n; {
			online = append(online, online[len(online)-1])
		}
		return online
	}
	g.Online, g.Dials = combine(last(g.Online, len(o.Online)), last(o.Online, len(g.Online)), plus), combine(g.Dials, o.Dials, plus)
}

// Total adds up the traffic and the groups of a name, or all of them for "".
func (s *Simulation) Total(name string) (t Traffic, g Group) {
	for i := range s.Traffic {
		if one := &s.Traffic[i]; name == "" || one.Name == name || one.Group == name {
			t.add(one)
		}
	}
	for i := range s.Groups {
		if name == "" || s.Groups[i].Name == name {
			g.add(&s.Groups[i])
		}
	}
	t.derive(s.Seconds)
	return t, g
}

// Merged returns the sum of two shards, of which the first may be nil.
func (s *Simulation) Merged(shard *Simulation) *Simulation {
	if s == nil || shard == nil {
		return shard
	}
	m := *s
	m.Trace, m.Groups, m.Traffic = "", slices.Clone(s.Groups), slices.Clone(s.Traffic)
	for i := range min(len(m.Groups), len(shard.Groups)) {
		m.Groups[i].add(&shard.Groups[i])
	}
	for i := range min(len(m.Traffic), len(shard.Traffic)) {
		m.Traffic[i].add(&shard.Traffic[i])
	}
	return &m
}

// Validate refuses what would break the arithmetic.
func (s *Simulation) Validate() error {
	if s == nil {
		return nil
	}
	if !(s.Seconds >= 0.001 && s.StepSeconds > 0) ||
		slices.ContainsFunc(s.Traffic, func(t Traffic) bool { return len(t.Latency.Micros) != len(t.Latency.Counts) }) ||
		slices.ContainsFunc(s.Thresholds, func(t Threshold) bool { return t.check() != nil }) {
		return errors.New("this report is damaged: its simulation does not add up")
	}
	return nil
}
