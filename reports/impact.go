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

// rank is lower for a worse impact. An empty one comes last.
func (i Impact) rank() int {
	if i == "" {
		return len(Impacts)
	}
	return slices.Index(Impacts, i)
}

// effect starts a sentence about what a user would meet.
func (i Impact) effect(side string) string {
	switch i {
	case Crash:
		return "The " + side + " dies, restarts or hangs"
	case Loss:
		return "A message or stored state is lost"
	case Leak:
		return "Data reaches someone who must not get it"
	case Corruption:
		return "Data is changed, repeated or out of order"
	case Interop:
		if side == "server" {
			return "A client is refused or gets a wrong packet"
		}
		return "The other side gets a wrong packet, or none"
	case Leniency:
		return "Illegal input is let through"
	}
	return "The " + side + " departs from the standard"
}
