// Package seat is what a spec's session and the bench of a physical device tell each other.
package seat

import (
	"sync/atomic"
	"time"
)

// Seat is the device's place, which the specs take in turn.
type Seat struct {
	// Login names the shared login that the next spec starts with, or is "".
	Login string
	// Kept is the session that the device is still logged in to, or nil.
	Kept interface{ Leave() }
	// Skipped ends the spec that has its turn. Any goroutine may set it.
	Skipped atomic.Bool
}

// SkippedByHand is the message of a spec that the person at the bench has skipped.
const SkippedByHand = "it was skipped at the bench; --resume runs it"

// Vacate lets the device go.
func (s *Seat) Vacate() {
	if kept := s.Kept; kept != nil {
		s.Kept = nil
		kept.Leave()
	}
}

// Course is how a spec has gone with its device.
type Course struct {
	// Login names the shared login that it started with, unless it went on to wait for the device to act by itself.
	// TookOver is set if that login was an earlier spec's.
	Login    string
	TookOver bool
	// LongWaits counts its waits for the device to act by itself, and WaitedOut says that the latest was in vain.
	LongWaits int
	WaitedOut bool
	// Idle is what the device never did.
	Idle string
	// Starts counts the resets after which the device connected, and Starting is how long they took in all.
	Starts   int
	Starting time.Duration
}

// Rehearsal is how a run against the reference client departs from the usual.
type Rehearsal struct {
	MissedWait int    // the number of the long wait in which the client does nothing, from 1
	Action     string // what the client does in the place of the spec's action
}
