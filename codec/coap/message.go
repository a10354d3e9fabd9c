// Package coap reads and writes CoAP messages: the datagram format of RFC 7252,
// the stream format of RFC 8323, the options of Observe (RFC 7641) and
// block-wise transfer (RFC 7959), and the CoRE Link Format (RFC 6690).
//
// A message is checked in two steps, because a recipient reacts to them
// differently. [Format.Decode] refuses what must be rejected whole.
// [Format.Check] names what only the sender got wrong, such as a repeated
// option, which a recipient treats as unrecognised.
package coap

import (
	"bytes"
	"fmt"
	"slices"
)

// Message is one CoAP message. On a stream it has no Type and no ID.
type Message struct {
	Type    Type
	Code    Code
	ID      uint16
	Token   []byte
	Options Options
	Payload []byte
}

// Clone returns a copy that shares no memory with m, nor with the bytes it was decoded from.
func (m Message) Clone() Message {
	m.Token, m.Payload, m.Options = bytes.Clone(m.Token), bytes.Clone(m.Payload), slices.Clone(m.Options)
	for i := range m.Options {
		m.Options[i].Value = bytes.Clone(m.Options[i].Value)
	}
	return m
}

// With returns m with these options in place of any that have the same numbers.
func (m Message) With(options ...Option) Message {
	m.Options = m.Options.Set(options...)
	return m
}

// Without returns m without the options that have these numbers.
func (m Message) Without(numbers ...Number) Message {
	m.Options = m.Options.Without(numbers...)
	return m
}

// Type says how a datagram is acknowledged (RFC 7252, 4).
type Type uint8

// The message types.
const (
	CON Type = iota // Confirmable
	NON             // Non-confirmable
	ACK             // Acknowledgement
	RST             // Reset
)

func (t Type) String() string { return [...]string{"CON", "NON", "ACK", "RST"}[t&3] }

// IsReply reports whether the type answers another message, whose ID it echoes.
func (t Type) IsReply() bool { return t >= ACK }

// Code is a method, a response code or a signal: three bits of class and five of detail.
type Code uint8

// The codes of RFC 7252, 7959, 8132 and 8323.
const (
	Empty  Code = 0
	GET    Code = 1
	POST   Code = 2
	PUT    Code = 3
	DELETE Code = 4
	FETCH  Code = 5
	PATCH  Code = 6
	IPATCH Code = 7

	Created  Code = 2<<5 | 1
	Deleted  Code = 2<<5 | 2
	Valid    Code = 2<<5 | 3
	Changed  Code = 2<<5 | 4
	Content  Code = 2<<5 | 5
	Continue Code = 2<<5 | 31

	BadRequest               Code = 4 << 5
	Unauthorized             Code = 4<<5 | 1
	BadOption                Code = 4<<5 | 2
	Forbidden                Code = 4<<5 | 3
	NotFound                 Code = 4<<5 | 4
	MethodNotAllowed         Code = 4<<5 | 5
	NotAcceptable            Code = 4<<5 | 6
	RequestEntityIncomplete  Code = 4<<5 | 8
	Conflict                 Code = 4<<5 | 9
	PreconditionFailed       Code = 4<<5 | 12
	RequestEntityTooLarge    Code = 4<<5 | 13
	UnsupportedContentFormat Code = 4<<5 | 15
	UnprocessableEntity      Code = 4<<5 | 22

	InternalServerError  Code = 5 << 5
	NotImplemented       Code = 5<<5 | 1
	BadGateway           Code = 5<<5 | 2
	ServiceUnavailable   Code = 5<<5 | 3
	GatewayTimeout       Code = 5<<5 | 4
	ProxyingNotSupported Code = 5<<5 | 5

	CSM     Code = 7<<5 | 1
	Ping    Code = 7<<5 | 2
	Pong    Code = 7<<5 | 3
	Release Code = 7<<5 | 4
	Abort   Code = 7<<5 | 5
)

var codeNames = [256]string{
	Empty: "Empty", GET: "GET", POST: "POST", PUT: "PUT", DELETE: "DELETE", FETCH: "FETCH", PATCH: "PATCH", IPATCH: "iPATCH",
	Created: "Created", Deleted: "Deleted", Valid: "Valid", Changed: "Changed", Content: "Content", Continue: "Continue",
	BadRequest: "Bad Request", Unauthorized: "Unauthorized", BadOption: "Bad Option", Forbidden: "Forbidden",
	NotFound: "Not Found", MethodNotAllowed: "Method Not Allowed", NotAcceptable: "Not Acceptable",
	RequestEntityIncomplete: "Request Entity Incomplete", Conflict: "Conflict", PreconditionFailed: "Precondition Failed",
	RequestEntityTooLarge: "Request Entity Too Large", UnsupportedContentFormat: "Unsupported Content-Format",
	UnprocessableEntity: "Unprocessable Entity",
	InternalServerError: "Internal Server Error", NotImplemented: "Not Implemented", BadGateway: "Bad Gateway",
	ServiceUnavailable: "Service Unavailable", GatewayTimeout: "Gateway Timeout", ProxyingNotSupported: "Proxying Not Supported",
	CSM: "CSM", Ping: "Ping", Pong: "Pong", Release: "Release", Abort: "Abort",
}

// shortNames holds each code in one word: "GET", "2.05", "CSM".
var shortNames = func() (names [256]string) {
	for i := range names {
		c := Code(i)
		names[c] = codeNames[c]
		if names[c] == "" || c.IsResponse() {
			names[c] = fmt.Sprintf("%d.%02d", c.Class(), c&31)
		}
	}
	return names
}()

// Class returns the digit before the dot.
func (c Code) Class() int { return int(c >> 5) }

// IsRequest reports whether the code is a method, assigned or not.
func (c Code) IsRequest() bool { return c != Empty && c.Class() == 0 }

// IsResponse reports whether the code lies in the range for responses, 2.00 to 5.31 (RFC 7252, 12.1).
func (c Code) IsResponse() bool { return c.Class() >= 2 && c.Class() <= 5 }

// IsSuccess reports whether the code is 2.xx.
func (c Code) IsSuccess() bool { return c.Class() == 2 }

// IsError reports whether the code is 4.xx or 5.xx.
func (c Code) IsError() bool { return c.Class() == 4 || c.Class() == 5 }

// IsSignal reports whether the code is 7.xx, which only a stream carries.
func (c Code) IsSignal() bool { return c.Class() == 7 }

// Known reports whether one of the standards above assigns the code.
func (c Code) Known() bool { return codeNames[c] != "" }

// String returns "GET", "2.05 Content" or, for a code with no name, "4.30".
func (c Code) String() string {
	if c.IsResponse() && c.Known() {
		return shortNames[c] + " " + codeNames[c]
	}
	return shortNames[c]
}
