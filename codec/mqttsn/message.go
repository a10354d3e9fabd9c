// Package mqttsn reads and writes the messages of MQTT-SN 1.2.
//
// The standard defines one set of fields (5.3) and builds each message from a few
// of them (5.4). So does this package: a [Message] has every field, and its [Type]
// says which of them are on the wire. A datagram holds one message.
package mqttsn

import "fmt"

// Type is a MsgType (5.2.2).
type Type uint8

// The message types.
const (
	ADVERTISE     Type = 0x00
	SEARCHGW      Type = 0x01
	GWINFO        Type = 0x02
	CONNECT       Type = 0x04
	CONNACK       Type = 0x05
	WILLTOPICREQ  Type = 0x06
	WILLTOPIC     Type = 0x07
	WILLMSGREQ    Type = 0x08
	WILLMSG       Type = 0x09
	REGISTER      Type = 0x0a
	REGACK        Type = 0x0b
	PUBLISH       Type = 0x0c
	PUBACK        Type = 0x0d
	PUBCOMP       Type = 0x0e
	PUBREC        Type = 0x0f
	PUBREL        Type = 0x10
	SUBSCRIBE     Type = 0x12
	SUBACK        Type = 0x13
	UNSUBSCRIBE   Type = 0x14
	UNSUBACK      Type = 0x15
	PINGREQ       Type = 0x16
	PINGRESP      Type = 0x17
	DISCONNECT    Type = 0x18
	WILLTOPICUPD  Type = 0x1a
	WILLTOPICRESP Type = 0x1b
	WILLMSGUPD    Type = 0x1c
	WILLMSGRESP   Type = 0x1d

	encapsulated = 0xfe
)

// QoS is a level of service: 0, 1, 2 or [QoSMinusOne].
type QoS int8

// QoSMinusOne publishes without a connection (6.8).
const QoSMinusOne QoS = -1

// TopicIDType says how a message names its topic (5.3.4).
type TopicIDType uint8

// The ways to name a topic.
const (
	Normal     TopicIDType = iota // a registered id; in SUBSCRIBE and UNSUBSCRIBE, a name
	Predefined                    // an id that both sides know in advance
	Short                         // a name of two octets in place of an id
)

func (t TopicIDType) String() string {
	return [...]string{"normal", "predefined", "short", "reserved"}[t&3]
}

// ReturnCode is the outcome of a request (5.3.10).
type ReturnCode uint8

// The return codes.
const (
	Accepted ReturnCode = iota
	Congestion
	InvalidTopicID
	NotSupported
)

func (c ReturnCode) String() string {
	if c > NotSupported {
		return fmt.Sprintf("reserved-0x%02x", uint8(c))
	}
	return [...]string{"accepted", "congestion", "invalid-topic-id", "not-supported"}[c]
}

// ProtocolID is that of version 1.2 (5.3.8).
const ProtocolID = 1

// Limits of the format.
const (
	MaxClientID = 23    // characters
	MaxLength   = 65535 // octets in a message
)

// Message is any MQTT-SN message. Fields that its type does not have are ignored.
type Message struct {
	Type Type

	// The flags. Those that a type does not use are still read and written.
	DUP          bool
	QoS          QoS
	Retain       bool
	Will         bool
	CleanSession bool
	TopicIDType  TopicIDType

	GwID       uint8
	Radius     uint8
	ProtocolID uint8
	ReturnCode ReturnCode
	Duration   uint16 // seconds
	TopicID    uint16 // also a short topic name; see [ShortID]
	MsgID      uint16
	ClientID   string
	TopicName  string // also WillTopic
	Data       []byte // also WillMsg and GwAdd

	// Sleep marks a DISCONNECT that has a Duration.
	Sleep bool
	// Empty marks a WILLTOPIC or WILLTOPICUPD that is only a header, and deletes the will.
	Empty bool
	// LongLength asks for the 3-octet Length where one octet would do.
	LongLength bool

	Envelope
}

// Envelope is what a forwarder puts in front of a message (5.5).
type Envelope struct {
	Forwarded bool
	Ctrl      uint8
	NodeID    string
}

// ShortID returns a topic name of two octets as the TopicId field carries it.
func ShortID(name string) uint16 { return uint16(name[0])<<8 | uint16(name[1]) }

// ShortName is the reverse of [ShortID].
func ShortName(id uint16) string { return string([]byte{byte(id >> 8), byte(id)}) }

// Reply returns a message of type t with m's TopicId and MsgId.
func (m Message) Reply(t Type, code ReturnCode) Message {
	return Message{Type: t, TopicID: m.TopicID, MsgID: m.MsgID, ReturnCode: code}
}

func (m *Message) flags() byte {
	return bit(m.DUP, 7) | byte(m.QoS&3)<<5 | bit(m.Retain, 4) | bit(m.Will, 3) | bit(m.CleanSession, 2) | byte(m.TopicIDType&3)
}

func (m *Message) setFlags(b byte) {
	m.DUP, m.Retain, m.Will, m.CleanSession = b&0x80 != 0, b&0x10 != 0, b&8 != 0, b&4 != 0
	m.QoS, m.TopicIDType = [...]QoS{0, 1, 2, QoSMinusOne}[b>>5&3], TopicIDType(b&3)
}

func bit(set bool, n int) byte {
	if set {
		return 1 << n
	}
	return 0
}
