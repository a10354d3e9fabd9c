// Package fleet runs many simulated devices of any protocol on one loop, in
// virtual or real time, and counts what becomes of their messages.
//
// Each message carries a stamp: its stream, its number in that stream, and the
// time at which it was meant to be sent. So nothing is kept for a message in
// flight, and a subscriber can tell a loss, a duplicate and a late arrival from
// the numbers alone.
package fleet

import (
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// The limits of a plan.
const (
	MaxDevices  = 1_000_000
	MaxStreams  = 2_000_000  // one device's messages on one topic are a stream
	MaxPairs    = 10_000_000 // of a stream and a subscriber that hears it
	MaxMessages = 2_000_000_000
	MaxPayload  = 1 << 20
	MaxDuration = 366 * 24 * time.Hour
)

// Plan is a fleet and what it does. Its times count from when the devices that are there from the start are ready.
type Plan struct {
	Seed uint64
	// Prefix starts the default client ids, and Root the default topics.
	Prefix, Root string
	Duration     time.Duration
	// Drain is how long after the last arrival the messages that are still missing count as lost.
	Drain time.Duration
	// Patience is how long connecting at the start and leaving at the end may go without progress.
	Patience time.Duration
	// Pace is the time between the connections at the start.
	Pace    time.Duration
	Groups  []Group
	Outages []Outage
	// Shard, from 0, is the part to run if Shards is above 1.
	Shard, Shards int
}

// Protocol is how a group reaches its server.
type Protocol struct {
	Name      string
	Reference *sim.Reference
	Format    codec.Format
	Endpoint  netem.Endpoint
	// Env holds the parameters, settings and credentials. The fleet fills in the rest.
	Env sim.Env
}

// Group is devices that behave alike.
type Group struct {
	Name     string
	Count    int
	Protocol Protocol
	Link     netem.Link
	// ID and Username are templates, and may be empty.
	ID, Username string
	// The devices are switched on one by one over Ramp, from Start.
	Start, Ramp      time.Duration
	KeepAlive, Sleep time.Duration
	Persistent       bool
	Will             *Message
	Publish          []Publication
	Subscribe        []Subscription
}

// Message describes a kind of message, which is counted under its name.
type Message struct {
	Name string
	// Topic and Payload are templates.
	Topic, Payload string
	Size           int // spaces pad the payload to this
	QoS            uint8
	Retain         bool
	// Unstamped payloads go as written, so only their arrivals can be counted.
	Unstamped bool
}

// Publication is a message and when each device sends it: one of Every, OnConnect and Window says.
type Publication struct {
	Message
	Every     time.Duration // on each of its topics
	OnConnect bool
	Window    int // flat out, with this many on their way
	Count     int // if set, the most that it sends on each topic
	// Tags gives each device so many topics, and To one for each device of that group.
	Tags int
	To   string
	// UntilAck counts the server's acknowledgement as the delivery, where nobody can subscribe.
	UntilAck bool
}

// Subscription is a filter, and what a device answers to the messages that match it.
type Subscription struct {
	Filter  string
	QoS     uint8
	Replies []Message
}

// Outage is a time in which some groups, or with none named all, cannot reach the server.
type Outage struct {
	At, Length time.Duration
	Groups     []string
	// Silent leaves connections open and lets nothing through. Otherwise they are reset.
	Silent bool
}
