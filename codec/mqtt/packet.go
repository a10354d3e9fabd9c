// Package mqtt is the wire format of MQTT 3.1, 3.1.1 and 5.0.
//
// One set of packet types serves all three. A [Version] encodes and decodes
// them, and is the [codec.Format] of that version. Before 5.0 the encoder leaves
// out what the version has no place for, such as properties.
//
// Decoding errors carry the id that the version's own standard gives to the
// broken requirement. MQTT 3.1 numbers nothing, so it borrows the ids of 3.1.1.
package mqtt

import "strconv"

// Version is a protocol level, as CONNECT carries it.
type Version uint8

// The versions.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

func (v Version) String() string {
	switch v {
	case V31:
		return "3.1"
	case V311:
		return "3.1.1"
	case V5:
		return "5.0"
	}
	return "level " + strconv.Itoa(int(v))
}

// ProtocolName returns the name with which the version's CONNECT starts.
func (v Version) ProtocolName() string {
	if v == V31 {
		return "MQIsdp"
	}
	return "MQTT"
}

// Type is a control packet type: the high four bits of a packet.
type Type uint8

// The control packet types. AUTH is reserved before 5.0.
const (
	CONNECT Type = iota + 1
	CONNACK
	PUBLISH
	PUBACK
	PUBREC
	PUBREL
	PUBCOMP
	SUBSCRIBE
	SUBACK
	UNSUBSCRIBE
	UNSUBACK
	PINGREQ
	PINGRESP
	DISCONNECT
	AUTH
)

var typeNames = [16]string{
	"RESERVED", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP",
	"SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH",
}

func (t Type) String() string { return typeNames[t&15] }

// TypeOf returns the type of an encoded packet, or 0 if it is empty.
func TypeOf(packet []byte) Type {
	if len(packet) == 0 {
		return 0
	}
	return Type(packet[0] >> 4)
}

// Header returns the first byte of a packet of this type, with its reserved flags.
func (t Type) Header() byte {
	if t == PUBREL || t == SUBSCRIBE || t == UNSUBSCRIBE {
		return byte(t)<<4 | 2
	}
	return byte(t) << 4
}

// QoS is a quality of service.
type QoS uint8

// The qualities of service.
const (
	QoS0 QoS = iota // at most once
	QoS1            // at least once
	QoS2            // exactly once
)

// Packet is [Raw] or a pointer to one of the packet types below.
type Packet interface {
	Type() Type
	appendTo(dst []byte, v Version) []byte
}

// Connect asks for a connection.
type Connect struct {
	Version    Version // the protocol level; 0 encodes as the encoder's own
	Protocol   string  // a protocol name to write in place of the right one
	CleanStart bool    // Clean Session before 5.0
	KeepAlive  uint16  // seconds
	Props      Properties
	ClientID   string
	Will       *Will
	Username   *string
	Password   *string
	// FlipFlags is XORed into the Connect Flags, to make them contradict the payload.
	FlipFlags byte
}

// The bits of the Connect Flags.
const (
	FlagReserved   byte = 0x01
	FlagCleanStart byte = 0x02
	FlagWill       byte = 0x04
	FlagWillQoS    byte = 0x18
	FlagWillRetain byte = 0x20
	FlagPassword   byte = 0x40
	FlagUsername   byte = 0x80
)

// Will is the message that a server publishes for a client that it has lost.
type Will struct {
	QoS     QoS
	Retain  bool
	Props   Properties
	Topic   string
	Payload []byte
}

// Connack answers a CONNECT.
type Connack struct {
	SessionPresent bool
	Code           Code // before 5.0, a return code from 0 to 5
	Props          Properties
}

// Publish carries an application message.
type Publish struct {
	Dup     bool
	QoS     QoS
	Retain  bool
	ID      uint16 // written only above QoS 0
	Topic   string
	Props   Properties
	Payload []byte
}

// Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP, which share one layout.
type Ack struct {
	Kind  Type
	ID    uint16
	Code  Code
	Form  Form
	Props Properties
}

// Form is how much a 5.0 acknowledgement or DISCONNECT spells out of what it may omit.
type Form uint8

// The forms. The decoder reports the shortest that gives the same bytes.
const (
	Shortest   Form = iota
	WithCode        // the reason code, even if it is 0
	WithLength      // the reason code and the Property Length, even if they are 0
)

// Subscribe asks for subscriptions.
type Subscribe struct {
	ID      uint16
	Props   Properties
	Filters []Subscription
}

// Subscription is a topic filter with its options. Before 5.0 only QoS is legal.
type Subscription struct {
	Filter            string
	QoS               QoS
	NoLocal           bool
	RetainAsPublished bool
	RetainHandling    RetainHandling
	Reserved          byte // ORed into the options byte
}

// RetainHandling says when a subscription is sent the retained messages.
type RetainHandling uint8

// The values of the Retain Handling option.
const (
	SendRetained RetainHandling = iota
	SendRetainedIfNew
	SendNoRetained
)

// Suback answers a SUBSCRIBE with a code for each filter: the granted QoS or a failure.
type Suback struct {
	ID    uint16
	Props Properties
	Codes []Code
}

// Unsubscribe removes subscriptions.
type Unsubscribe struct {
	ID      uint16
	Props   Properties
	Filters []string
}

// Unsuback answers an UNSUBSCRIBE; from 5.0, with a code for each filter.
type Unsuback struct {
	ID    uint16
	Props Properties
	Codes []Code
}

// Pingreq shows that the client is alive.
type Pingreq struct{}

// Pingresp answers a PINGREQ.
type Pingresp struct{}

// Disconnect is the last packet of a connection. From 5.0 a server may send it too.
type Disconnect struct {
	Code  Code
	Form  Form
	Props Properties
}

// Auth is a step of enhanced authentication.
type Auth struct {
	Code  Code
	Props Properties
}

// Raw is bytes that are sent as they are, whatever the version.
type Raw []byte

func (*Connect) Type() Type     { return CONNECT }
func (*Connack) Type() Type     { return CONNACK }
func (*Publish) Type() Type     { return PUBLISH }
func (a *Ack) Type() Type       { return a.Kind }
func (*Subscribe) Type() Type   { return SUBSCRIBE }
func (*Suback) Type() Type      { return SUBACK }
func (*Unsubscribe) Type() Type { return UNSUBSCRIBE }
func (*Unsuback) Type() Type    { return UNSUBACK }
func (*Pingreq) Type() Type     { return PINGREQ }
func (*Pingresp) Type() Type    { return PINGRESP }
func (*Disconnect) Type() Type  { return DISCONNECT }
func (*Auth) Type() Type        { return AUTH }
func (r Raw) Type() Type        { return TypeOf(r) }

// IDOf returns a packet's identifier, or 0 if it has none.
func IDOf(p Packet) uint16 {
	switch p := p.(type) {
	case *Publish:
		return p.ID
	case *Ack:
		return p.ID
	case *Subscribe:
		return p.ID
	case *Suback:
		return p.ID
	case *Unsubscribe:
		return p.ID
	case *Unsuback:
		return p.ID
	}
	return 0
}

// PropsOf returns the address of a packet's properties, or nil if its type has none.
func PropsOf(p Packet) *Properties {
	switch p := p.(type) {
	case *Connect:
		return &p.Props
	case *Connack:
		return &p.Props
	case *Publish:
		return &p.Props
	case *Ack:
		return &p.Props
	case *Subscribe:
		return &p.Props
	case *Suback:
		return &p.Props
	case *Unsubscribe:
		return &p.Props
	case *Unsuback:
		return &p.Props
	case *Disconnect:
		return &p.Props
	case *Auth:
		return &p.Props
	}
	return nil
}
