// Package codec holds what every wire format has in common. The formats
// themselves are its subpackages. None of them does I/O or reads a clock.
//
// Decoding is strict and encoding is not: a decoder names the field and the
// requirement that a packet breaks, and an encoder writes whatever it is given,
// so that specs can send illegal packets.
package codec

import (
	"errors"
	"fmt"
)

// MaxPacket is the largest packet that is read from a stream, in bytes.
const MaxPacket = 64 << 20

// MaxDepth is the deepest nesting of values that a decoder follows.
const MaxDepth = 64

// ErrLimit marks a packet that is past [MaxPacket] or [MaxDepth]. The limits
// are ours, so such a packet breaks no rule of its protocol.
var ErrLimit = errors.New("past a limit of mqdrill")

// Side is one end of a conversation.
type Side uint8

// The client opens the conversation and the server accepts it.
const (
	Client Side = iota
	Server
)

// Other returns the opposite end.
func (s Side) Other() Side { return 1 - s }

func (s Side) String() string {
	if s == Client {
		return "client"
	}
	return "server"
}

// Format is a wire format as the protocol-neutral parts of mqdrill see it. It
// is stateless, and no method panics or keeps its argument, whatever the bytes.
type Format interface {
	// Split measures the packet at the start of a stream's data. It returns 0
	// while the length is unknown, and may return more than len(data). The
	// first seen bytes were offered before and gave 0, so a search for a
	// delimiter need not read them again. An error means that the stream
	// cannot be framed any further. A datagram is one packet and is not split.
	Split(data []byte, seen int) (int, error)

	// Type names a packet cheaply, as its standard does: "PUBREC", "basic.ack".
	Type(from Side, packet []byte) string

	// Dissect shows a packet field by field. If the packet is illegal it
	// returns what it could read and an [*Error].
	Dissect(from Side, packet []byte) (Dissection, error)

	// Recode decodes a packet strictly and encodes the result.
	Recode(from Side, packet []byte) ([]byte, error)

	// Redact overwrites passwords, keys and tokens in place with [Mask], and
	// mends any checksum. It also finds them in an illegal or truncated packet.
	Redact(from Side, packet []byte)

	// Recognise says how surely data, which may hold part of a packet or
	// several, is this format starting at a packet boundary.
	Recognise(from Side, data []byte) Confidence
}

// Confidence is how surely some bytes belong to a format.
type Confidence uint8

// The degrees of confidence, weakest first.
const (
	Foreign   Confidence = iota // not this format, or another version of it
	Plausible                   // well formed, as other traffic could be by chance
	Likely                      // this protocol, in an unknown version
	Certain                     // it names this protocol and version
)

// Error says why a packet is illegal. It never quotes a secret.
type Error struct {
	Rule   string // the id, in the suite's catalogue, of the requirement broken
	Field  string // as the standard names it
	Reason string
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s: %s [%s]", e.Field, e.Reason, e.Rule)
}

// Errorf returns an [*Error].
func Errorf(rule, field, format string, args ...any) error {
	return &Error{Rule: rule, Field: field, Reason: fmt.Sprintf(format, args...)}
}

// RuleOf returns the requirement that err names, or "".
func RuleOf(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Rule
	}
	return ""
}
