package mqttsn

import "encoding/binary"

// Encode returns the message as a datagram, legal or not.
func (m Message) Encode() []byte {
	const mostFixed = 12
	return m.Append(make([]byte, 0, mostFixed+len(m.NodeID)+len(m.ClientID)+len(m.TopicName)+len(m.Data)))
}

// Append is [Message.Encode] onto the end of b. The Length of a message past [MaxLength] wraps round.
func (m *Message) Append(b []byte) []byte {
	if m.Forwarded {
		b = append(append(b, byte(3+len(m.NodeID)), encapsulated, m.Ctrl), m.NodeID...)
	}
	fields := m.fields()
	size := 2
	for _, f := range fields {
		size += m.size(f)
	}
	if size > 255 || m.LongLength {
		b = binary.BigEndian.AppendUint16(append(b, 1), uint16(size+2))
	} else {
		b = append(b, byte(size))
	}
	b = append(b, byte(m.Type))
	for _, f := range fields {
		switch f {
		case flags:
			b = append(b, m.flags())
		case gwID:
			b = append(b, m.GwID)
		case radius:
			b = append(b, m.Radius)
		case protocolID:
			b = append(b, m.ProtocolID)
		case returnCode:
			b = append(b, byte(m.ReturnCode))
		case duration:
			b = binary.BigEndian.AppendUint16(b, m.Duration)
		case topicID:
			b = binary.BigEndian.AppendUint16(b, m.TopicID)
		case msgID:
			b = binary.BigEndian.AppendUint16(b, m.MsgID)
		case clientID:
			b = append(b, m.ClientID...)
		case topicName, willTopic:
			b = append(b, m.TopicName...)
		case data, willMsg, gwAdd:
			b = append(b, m.Data...)
		}
	}
	return b
}

func (m *Message) size(f field) int {
	switch f {
	case duration, topicID, msgID:
		return 2
	case clientID:
		return len(m.ClientID)
	case topicName, willTopic:
		return len(m.TopicName)
	case data, willMsg, gwAdd:
		return len(m.Data)
	default:
		return 1
	}
}
