package witness

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// Court gives the verdict on a server. It is the watch of the connection's suite.
type Court interface {
	Breach(*netem.Event, reports.Failure)
}

// Hearing weighs what a checker finds in the deliveries on one connection.
type Hearing struct {
	Record *Record
	Court  Court

	held []charge
	// mixed holds the hashes of the addresses from which a copy has come that no publication in the trace accounts for.
	mixed map[uint64]struct{}
}

type charge struct {
	event   netem.Event
	failure reports.Failure
	address uint64
}

// The most that a hearing remembers. Past maxMixed, every address counts as mixed.
const maxHeld, maxMixed = 16, 256

// Suspect takes a breach that something out of sight could explain.
func (h *Hearing) Suspect(e *netem.Event, address string, f reports.Failure) {
	switch {
	case f.Requirement == "":
	case h.Record.Complete():
		h.Court.Breach(e, f)
	case !h.isMixed(xxhash.Sum64String(address)):
		h.Record.Suspect(e, f)
	}
}

// Charge takes a breach in a delivery that had to come. Were that delivery the copy of a publisher out of sight, the true
// one would follow it. So the charge stands once the connection has gone on for a while, or was closed, with no such copy.
func (h *Hearing) Charge(e *netem.Event, address string, f reports.Failure) {
	key := xxhash.Sum64String(address)
	switch {
	case h.Record.Complete() || h.isMixed(key) || f.Requirement == "":
		h.Suspect(e, address, f)
	case len(h.held) < maxHeld:
		h.held = append(h.held, charge{netem.Event{Flow: e.Flow, From: e.From, At: e.At, Frame: e.Frame}, f, key})
	}
}

// Stray takes a delivery that no publication accounts for, or a further copy of one. Its address may have a publisher out of sight.
func (h *Hearing) Stray(address string) {
	if h.mixed == nil {
		h.mixed = map[uint64]struct{}{}
	}
	if len(h.mixed) < maxMixed {
		h.mixed[xxhash.Sum64String(address)] = struct{}{}
	}
	h.Dismiss(address)
}

// Dismiss takes a delivery that may be any of several messages, and so the true copy that a charge waits for.
func (h *Hearing) Dismiss(address string) {
	h.held = slices.DeleteFunc(h.held, func(c charge) bool { return c.address == xxhash.Sum64String(address) })
}

func (h *Hearing) isMixed(address uint64) bool {
	_, mixed := h.mixed[address]
	return mixed || len(h.mixed) == maxMixed
}

// Observe takes each of the connection's events, after the checker has.
func (h *Hearing) Observe(e *netem.Event) {
	for len(h.held) > 0 {
		switch c := &h.held[0]; {
		case e.Kind == netem.Gap, e.Kind == netem.Ended && h.Record.Latest-c.event.At < h.Record.Quiet:
			h.Record.Suspect(&c.event, c.failure)
		case e.Kind == netem.Closed, e.Kind == netem.Ended, e.At-c.event.At >= h.Record.Quiet:
			h.Court.Breach(&c.event, c.failure)
		default:
			return
		}
		h.held = h.held[1:]
	}
}
