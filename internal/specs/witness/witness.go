// Package witness is how `check`, `proxy` and `replay` judge the rules that span connections. Monitors keep what they
// know of all connections in a [Record], and bring what a checker finds on one of them before its [Hearing].
//
// Such traffic is partial. Clients that it does not show may publish the same bytes, and a broker may bridge, rewrite
// topics and apply access rules. What those could explain is a suspicion, which becomes a note and never a verdict.
package witness

import (
	"net/netip"
	"reflect"
	"time"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// Record is what the monitors of one trace share, whichever versions they are of.
type Record struct {
	// Claimed is the user's word that the trace holds all the traffic of its servers, and that they have no rules of their own.
	Claimed bool
	// OneServer is set if all flows lead to one server, whatever their addresses.
	OneServer bool
	// Quiet, Patience and Tolerance are the profile's.
	Quiet, Patience, Tolerance time.Duration
	// Suspect is told of a breach that something out of sight could explain.
	Suspect func(*netem.Event, reports.Failure)
	// Latest is the time of the latest event on any flow.
	Latest time.Duration
	// Lacking is the first sign that the trace is not as Claimed, or "".
	Lacking string

	shared map[reflect.Type]any
	prints prints
}

// Complete reports whether nothing can have happened out of sight so far.
func (r *Record) Complete() bool { return r.Claimed && r.Lacking == "" }

// Lack notes that something which bears on other connections cannot be followed.
func (r *Record) Lack(what string) {
	if r.Lacking == "" {
		r.Lacking = what
	}
}

// Server returns the key of a flow's server. A spec's trace has no record, so r may be nil.
func (r *Record) Server(f *netem.Flow) netip.AddrPort {
	if r != nil && r.OneServer {
		return netip.AddrPort{}
	}
	return f.Server
}

// Shared returns the record's one value of a type, which starts as its zero.
func Shared[T any](r *Record) *T {
	key := reflect.TypeFor[T]()
	if r.shared == nil {
		r.shared = map[reflect.Type]any{}
	}
	if r.shared[key] == nil {
		r.shared[key] = new(T)
	}
	return r.shared[key].(*T)
}
