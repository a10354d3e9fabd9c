package devices

import "errors"

// maxOutbox is how many messages an [Outbox] takes.
const maxOutbox = 1000

// ErrOutboxFull is for the message that an [Outbox] has no room for.
var ErrOutboxFull = errors.New("too many messages are waiting for the connection")

// Outbox holds the messages that wait for a connection, oldest first.
type Outbox[M any] []M

// Hold keeps a message, and reports false if there is no room.
func (o *Outbox[M]) Hold(m M) bool {
	if len(*o) >= maxOutbox {
		return false
	}
	*o = append(*o, m)
	return true
}

// Take empties the outbox and returns what it held, so that a message can be held again while the rest are sent.
func (o *Outbox[M]) Take() []M {
	held := *o
	*o = nil
	return held
}
