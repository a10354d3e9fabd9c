package clients

import (
	"math"
	"time"
)

// Tell calls one of a client's callbacks, any of which may be nil.
func Tell(callback func(error), err error) {
	if callback != nil {
		callback(err)
	}
}

// Seconds returns a keep-alive as a 16-bit field has it: rounded up, and at most the largest that fits.
func Seconds(keepAlive time.Duration) uint16 {
	return uint16(min((keepAlive+time.Second-1)/time.Second, math.MaxUint16))
}
