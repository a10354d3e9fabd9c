package reports

import "slices"

// Impact is what a user of the target would meet because of a failure.
type Impact string

// The impacts.
const (
	Crash      Impact = "crash"      // the target dies, restarts or hangs
	Loss       Impact = "loss"       // a message, will, session or subscription that was promised is gone, or never comes
	Leak       Impact = "leak"       // a client gets what it must not
	Corruption Impact = "corruption" // content is changed, repeated where once was promised, or out of order
	Interop    Impact = "interop"    // a sound peer is refused, or gets a wrong or illegal packet
	Leniency   Impact = "leniency"   // illegal input is let through
)

// Impacts lists the impacts, worst first.
var Impacts = []Impact{Crash, Loss, Leak, Corruption, Interop, Leniency}

// Worse returns the worse of two impacts. An empty one counts for nothing.
func (i Impact) Worse(other Impact) Impact {
	if i == "" || other != "" && slices.Index(Impacts, other) < slices.Index(Impacts, i) {
		return other
	}
	return i
}
