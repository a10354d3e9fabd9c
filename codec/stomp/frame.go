// Package stomp is the wire format of STOMP 1.0, 1.1 and 1.2.
//
// Every message of the protocol is a [Frame]: a command, headers and a body.
// The versions find the end of a frame in the same way, and differ in their
// line ends, escapes and required headers, so each [Version] is a codec and a
// [codec.Format] of its own. A line end between frames is a packet too: [EOL].
package stomp

import (
	"slices"
	"strconv"
)

// Command is the first line of a frame.
type Command string

// The commands of a client.
const (
	Connect     Command = "CONNECT"
	Stomp       Command = "STOMP"
	Send        Command = "SEND"
	Subscribe   Command = "SUBSCRIBE"
	Unsubscribe Command = "UNSUBSCRIBE"
	Ack         Command = "ACK"
	Nack        Command = "NACK"
	Begin       Command = "BEGIN"
	Commit      Command = "COMMIT"
	Abort       Command = "ABORT"
	Disconnect  Command = "DISCONNECT"
)

// The commands of a server.
const (
	Connected Command = "CONNECTED"
	Message   Command = "MESSAGE"
	Receipt   Command = "RECEIPT"
	Error     Command = "ERROR"
)

// EOL stands in for a command in the packet that is a line end between frames:
// a heart-beat, or padding after a frame's NUL.
const EOL Command = ""

func (c Command) String() string {
	if c == EOL {
		return "EOL"
	}
	return string(c)
}

// Opens reports whether a client starts a session with this command.
func (c Command) Opens() bool { return c == Connect || c == Stomp }

// Carries reports whether the command may have a body.
func (c Command) Carries() bool { return c == Send || c == Message || c == Error }

// The headers that the standard defines.
const (
	HeaderAcceptVersion = "accept-version"
	HeaderAck           = "ack"
	HeaderContentLength = "content-length"
	HeaderContentType   = "content-type"
	HeaderDestination   = "destination"
	HeaderHeartBeat     = "heart-beat"
	HeaderHost          = "host"
	HeaderID            = "id"
	HeaderLogin         = "login"
	HeaderMessage       = "message"
	HeaderMessageID     = "message-id"
	HeaderPasscode      = "passcode"
	HeaderReceipt       = "receipt"
	HeaderReceiptID     = "receipt-id"
	HeaderServer        = "server"
	HeaderSession       = "session"
	HeaderSubscription  = "subscription"
	HeaderTransaction   = "transaction"
	HeaderVersion       = "version"
)

// The values of a SUBSCRIBE frame's ack header.
const (
	AckAuto       = "auto"
	AckClient     = "client"
	AckIndividual = "client-individual"
)

// Header is one header entry, without escapes.
type Header struct{ Name, Value string }

// Frame is one frame. The methods that change it return a copy.
type Frame struct {
	Command Command
	Headers []Header // in wire order, with any repeats
	Body    []byte
	CRLF    bool // lines end in CR LF, as 1.2 allows
}

// New returns a frame whose headers are given as name, value, name, value.
func New(command Command, pairs ...string) Frame { return Frame{Command: command}.With(pairs...) }

// Lookup returns a header's value. Of repeated entries the first counts.
func (f Frame) Lookup(name string) (string, bool) {
	for _, h := range f.Headers {
		if h.Name == name {
			return h.Value, true
		}
	}
	return "", false
}

// Get returns a header's value, or "".
func (f Frame) Get(name string) string {
	value, _ := f.Lookup(name)
	return value
}

// Has reports whether the frame has a header.
func (f Frame) Has(name string) bool {
	_, ok := f.Lookup(name)
	return ok
}

// With appends headers, given as name, value, name, value.
func (f Frame) With(pairs ...string) Frame {
	f.Headers = slices.Grow(slices.Clip(f.Headers), len(pairs)/2)
	for i := 0; i+1 < len(pairs); i += 2 {
		f.Headers = append(f.Headers, Header{pairs[i], pairs[i+1]})
	}
	return f
}

// Without removes every entry of the named headers.
func (f Frame) Without(names ...string) Frame {
	f.Headers = slices.DeleteFunc(slices.Clone(f.Headers), func(h Header) bool { return slices.Contains(names, h.Name) })
	return f
}

// Set gives a header one value, in place of any that it had.
func (f Frame) Set(name, value string) Frame { return f.Without(name).With(name, value) }

// WithBody sets the body, and a content-length that counts it.
func (f Frame) WithBody(body []byte) Frame {
	f.Body = body
	return f.Set(HeaderContentLength, strconv.Itoa(len(body)))
}
