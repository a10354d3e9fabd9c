package stomp

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Version is a version of the protocol, as the version header writes it.
// Versions compare in their order.
type Version string

// The versions.
const (
	V10 Version = "1.0"
	V11 Version = "1.1"
	V12 Version = "1.2"
)

// Versions lists the versions, oldest first.
var Versions = []Version{V10, V11, V12}

// Offered returns the versions that a CONNECT frame accepts, in its order.
func (f Frame) Offered() []Version {
	list, ok := f.Lookup(HeaderAcceptVersion)
	if !ok {
		return []Version{V10}
	}
	var offered []Version
	for v := range strings.SplitSeq(list, ",") {
		offered = append(offered, Version(strings.TrimSpace(v)))
	}
	return offered
}

// Chosen returns the version that a CONNECTED frame settles on.
func (f Frame) Chosen() Version {
	if v, ok := f.Lookup(HeaderVersion); ok {
		return Version(strings.TrimSpace(v))
	}
	return V10
}

// HeartBeat is the value of a heart-beat header. Zero means never.
type HeartBeat struct {
	Can   time.Duration // the shortest interval at which the sender can send
	Wants time.Duration // the interval at which it would like to receive
}

// never caps an interval, so that its multiples do not overflow.
const never = 10 * 365 * 24 * time.Hour

// HeartBeat reads the heart-beat header. A missing one is 0,0; ok is false for a malformed one.
func (f Frame) HeartBeat() (h HeartBeat, ok bool) {
	value, present := f.Lookup(HeaderHeartBeat)
	if !present {
		return HeartBeat{}, true
	}
	first, second, _ := strings.Cut(value, ",")
	can, okCan := count(first, never.Milliseconds())
	wants, okWants := count(second, never.Milliseconds())
	if !okCan || !okWants {
		return HeartBeat{}, false
	}
	return HeartBeat{time.Duration(can) * time.Millisecond, time.Duration(wants) * time.Millisecond}, true
}

// To returns how often the sender of h must send to the sender of peer, or 0.
func (h HeartBeat) To(peer HeartBeat) time.Duration {
	if h.Can == 0 || peer.Wants == 0 {
		return 0
	}
	return max(h.Can, peer.Wants)
}

func (h HeartBeat) String() string {
	return fmt.Sprintf("%d,%d", h.Can.Milliseconds(), h.Wants.Milliseconds())
}

// count reads decimal digits, and gives most for any greater number.
func count(digits string, most int64) (int64, bool) {
	if digits == "" || strings.ContainsFunc(digits, func(r rune) bool { return r < '0' || r > '9' }) {
		return 0, false
	}
	n, _ := strconv.ParseInt(digits, 10, 64) // the greatest int64 if it overflows
	return min(n, most), true
}

// Acknowledge returns the ACK or NACK for a MESSAGE, which each version names in its own way.
func (v Version) Acknowledge(command Command, message Frame) Frame {
	switch v {
	case V10:
		return New(command, HeaderMessageID, message.Get(HeaderMessageID))
	case V11:
		return New(command, HeaderSubscription, message.Get(HeaderSubscription), HeaderMessageID, message.Get(HeaderMessageID))
	}
	return New(command, HeaderID, message.Get(HeaderAck))
}
