// Package queueing describes a visit to a place on a server where messages wait, in the same terms for every protocol.
package queueing

import "time"

// Config describes a place on a server where messages wait for one receiver, also while
// that is away: a queue, or a lasting subscription.
type Config struct {
	// Name has only letters and digits, and is new to the server.
	Name string
	// Transient asks for a queue that need not outlive the server's process.
	Transient bool
	// ExactlyOnce asks for a way of sending that repeats nothing.
	ExactlyOnce bool
	// Arguments are the broker's own, such as x-queue-type.
	Arguments map[string]string
	KeepAlive time.Duration
}

// Visit says what a connection to a queue is for, and whom to tell what happens.
type Visit struct {
	Purpose Purpose
	// Ready is called when the client can send, is subscribed, or has removed the queue.
	Ready func()
	// Message takes a payload that the client acknowledges. It is valid during the call only.
	Message func(payload []byte)
	// Ended is called when the connection is over or of no more use, perhaps more than once.
	// Its reason is [Unsupported] if trying again cannot help.
	Ended func(why error)
}

// Purpose is what a visit is for.
type Purpose int

// The purposes.
const (
	Sending Purpose = iota
	Receiving
	Removing
)

// Visitor is the client of a visit that is ready.
type Visitor interface {
	// Send sends a persistent message. Until the visit has ended, done is told nil if the server acknowledges it, or why it refuses.
	Send(payload []byte, done func(error))
	// Leave disconnects in good order.
	Leave()
}

// Unsupported says what a protocol or a server has no means for.
type Unsupported string

func (u Unsupported) Error() string { return string(u) }
