package mqttsn

import (
	"encoding/binary"
	"unicode/utf8"

	"github.com/mqdrill/mqdrill/codec"
)

// Decode reads a datagram strictly. With an error it returns what it could read. Data aliases the datagram.
func Decode(from codec.Side, datagram []byte) (m Message, err error) {
	if err = m.parse(datagram); err == nil {
		err = m.Check(from)
	}
	return m, err
}

// Parse is [Decode] without [Message.Check]: it refuses only what cannot be cut into fields.
func Parse(datagram []byte) (m Message, err error) {
	err = m.parse(datagram)
	return m, err
}

// header reads up to the MsgType, and returns the variable part. known is set if the type was reached.
func (m *Message) header(b []byte) (rest []byte, known bool, err error) {
	if len(b) >= 2 && b[0] != 1 && b[1] == encapsulated {
		n := int(b[0])
		if n < 3 || n >= len(b) {
			return nil, false, codec.Errorf("MQTTSN-5.5-1", "Length", "%d does not end between Ctrl and the message, in a datagram of %d octets", n, len(b))
		}
		m.Envelope, b = Envelope{true, b[2], string(b[3:n])}, b[n:]
	}
	if len(b) < 2 || b[0] == 1 && len(b) < 4 {
		return nil, false, codec.Errorf("MQTTSN-5.2.1-1", "Length", "%d octets are too few for a header", len(b))
	}
	length, at := int(b[0]), 1
	if length == 1 {
		length, at = int(binary.BigEndian.Uint16(b[1:])), 3
		m.LongLength = length-2 <= 255
	}
	if m.Type = Type(b[at]); length != len(b) {
		err = codec.Errorf("MQTTSN-5.2.1-1", "Length", "it says %d, and the message has %d octets", length, len(b))
	}
	return b[at+1:], true, err
}

func (m *Message) parse(datagram []byte) error {
	rest, _, err := m.header(datagram)
	switch {
	case err != nil:
		return err
	case m.Type == encapsulated:
		return codec.Errorf("MQTTSN-5.5-1", "MsgType", "an encapsulation has a 1-octet Length, and holds a plain message")
	case layouts[m.Type].name == "":
		return codec.Errorf("MQTTSN-5.2.2-1", "MsgType", "0x%02x is reserved", uint8(m.Type))
	}
	// What decides between a type's two forms is read first.
	switch m.Type {
	case WILLTOPIC, WILLTOPICUPD:
		m.Empty = len(rest) == 0
	case DISCONNECT:
		m.Sleep = len(rest) > 0
	case SUBSCRIBE, UNSUBSCRIBE:
		if len(rest) > 0 {
			m.setFlags(rest[0])
		}
	default:
	}
	r := codec.Reader{Data: rest}
	for _, f := range m.fields() {
		switch name := fieldNames[f]; f {
		case flags:
			m.setFlags(r.Uint8(name))
		case gwID:
			m.GwID = r.Uint8(name)
		case radius:
			m.Radius = r.Uint8(name)
		case protocolID:
			m.ProtocolID = r.Uint8(name)
		case returnCode:
			m.ReturnCode = ReturnCode(r.Uint8(name))
		case duration:
			m.Duration = r.Uint16(name)
		case topicID:
			m.TopicID = r.Uint16(name)
		case msgID:
			m.MsgID = r.Uint16(name)
		case clientID:
			m.ClientID = string(r.Rest())
		case topicName, willTopic:
			m.TopicName = string(r.Rest())
		case data, willMsg, gwAdd:
			m.Data = r.Rest()
		}
	}
	switch {
	case r.Short != "":
		return codec.Errorf("MQTTSN-5.4-1", r.Short, "the %s ends before it", m.Type)
	case len(r.Data) > 0:
		return codec.Errorf("MQTTSN-5.4-1", "Length", "%d octets follow the last field of the %s", len(r.Data), m.Type)
	}
	return nil
}

// Check returns the first value in the message that its sender may not use.
func (m *Message) Check(from codec.Side) error {
	namesTopic := m.Type == PUBLISH || m.Type == SUBSCRIBE || m.Type == UNSUBSCRIBE
	switch {
	case layouts[m.Type].senders&(1<<from) == 0:
		return codec.Errorf("MQTTSN-5.4-2", "MsgType", "%s is not for the %s to send", m.Type, from)
	case m.Type == CONNECT && m.ProtocolID != ProtocolID:
		return codec.Errorf("MQTTSN-5.3.8-1", "ProtocolId", "0x%02x is reserved", m.ProtocolID)
	case m.Type == CONNECT && m.ClientID == "" || len(m.ClientID) > MaxClientID && utf8.RuneCountInString(m.ClientID) > MaxClientID:
		return codec.Errorf("MQTTSN-5.3.1-1", "ClientId", "it has %d characters, not 1 to %d", utf8.RuneCountInString(m.ClientID), MaxClientID)
	case namesTopic && m.TopicIDType > Short:
		return codec.Errorf("MQTTSN-5.3.4-4", "TopicIdType", "0b11 is reserved")
	case m.QoS == QoSMinusOne && m.usesQoS() && (m.Type != PUBLISH || from != codec.Client):
		return codec.Errorf("MQTTSN-5.3.4-3", "QoS", "-1 is only for a client's PUBLISH")
	case m.QoS == QoSMinusOne && m.Type == PUBLISH && m.TopicIDType == Normal:
		return codec.Errorf("MQTTSN-6.8-1", "TopicIdType", "QoS -1 needs a predefined id or a short name")
	case m.ReturnCode > NotSupported:
		return codec.Errorf("MQTTSN-5.3.10-1", "ReturnCode", "0x%02x is reserved", uint8(m.ReturnCode))
	case m.TopicName != "" && !utf8.ValidString(m.TopicName):
		return codec.Errorf("MQTTSN-5.3.12-1", "TopicName", "it is not UTF-8")
	case m.Type == GWINFO && from == codec.Server && len(m.Data) > 0:
		return codec.Errorf("MQTTSN-5.4.3-1", "GwAdd", "only a client includes it")
	case m.Sleep && from == codec.Server:
		return codec.Errorf("MQTTSN-5.4.21-1", "Duration", "a gateway's DISCONNECT has none")
	}
	return nil
}

func (m *Message) usesQoS() bool {
	return m.Type != CONNECT && m.Type != UNSUBSCRIBE && m.ReturnCode == Accepted
}
