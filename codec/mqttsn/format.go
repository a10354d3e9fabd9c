package mqttsn

import (
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
)

// Format is MQTT-SN as a [codec.Format].
type Format struct{}

// Split takes all of data, as MQTT-SN runs only on datagrams.
func (Format) Split(data []byte, _ int) (int, error) { return len(data), nil }

// Type names the message, also one that a forwarder has encapsulated.
func (Format) Type(_ codec.Side, packet []byte) string {
	var m Message
	if _, known, _ := m.header(packet); !known {
		return "MALFORMED"
	}
	return m.Type.String()
}

// Recode implements [codec.Format].
func (Format) Recode(from codec.Side, packet []byte) ([]byte, error) {
	m, err := Decode(from, packet)
	if err != nil {
		return nil, err
	}
	return m.Encode(), nil
}

// Redact does nothing: MQTT-SN 1.2 carries no credentials.
func (Format) Redact(codec.Side, []byte) {}

// Recognise is sure only of a CONNECT, which names the protocol.
func (Format) Recognise(from codec.Side, data []byte) codec.Confidence {
	switch m, err := Decode(from, data); {
	case err != nil:
		return codec.Foreign
	case m.Type == CONNECT:
		return codec.Certain
	}
	return codec.Plausible
}

// Dissect implements [codec.Format].
func (f Format) Dissect(from codec.Side, packet []byte) (codec.Dissection, error) {
	m, err := Parse(packet)
	if err != nil {
		return codec.Dissection{
			Summary: f.Type(from, packet) + " " + codec.Brief(packet), Fields: []codec.Field{{Name: "Octets", Value: codec.Show(packet)}},
		}, err
	}
	d, length := codec.Dissection{Summary: m.String()}, len(packet)
	if m.Forwarded {
		length -= int(packet[0])
		d.Fields = append(d.Fields, codec.Field{Name: "Encapsulation", Fields: []codec.Field{
			codec.Fieldf("Ctrl", "0x%02x", m.Ctrl), {Name: "Wireless Node Id", Value: codec.Show(m.NodeID)},
		}})
	}
	d.Fields = append(d.Fields, codec.Fieldf("Length", "%d", length), codec.Fieldf("MsgType", "%s", m.Type))
	for _, f := range m.fields() {
		shown := codec.Field{Name: fieldNames[f], Value: m.value(f, codec.Show[string])}
		if f == flags {
			shown.Fields = []codec.Field{
				codec.Fieldf("DUP", "%t", m.DUP), codec.Fieldf("QoS", "%d", m.QoS), codec.Fieldf("Retain", "%t", m.Retain),
				codec.Fieldf("Will", "%t", m.Will), codec.Fieldf("CleanSession", "%t", m.CleanSession), codec.Fieldf("TopicIdType", "%s", m.TopicIDType),
			}
		}
		d.Fields = append(d.Fields, shown)
	}
	return d, m.Check(from)
}

func (m *Message) value(f field, show func(string) string) string {
	switch f {
	case flags:
		return fmt.Sprintf("0x%02x", m.flags())
	case gwID:
		return fmt.Sprint(m.GwID)
	case radius:
		return fmt.Sprint(m.Radius)
	case protocolID:
		return fmt.Sprint(m.ProtocolID)
	case returnCode:
		return m.ReturnCode.String()
	case duration:
		return fmt.Sprint(m.Duration, "s")
	case topicID:
		if m.TopicIDType == Short && m.Type != SUBACK {
			return show(ShortName(m.TopicID))
		}
		return fmt.Sprint(m.TopicID)
	case msgID:
		return fmt.Sprint(m.MsgID)
	case clientID:
		return show(m.ClientID)
	case topicName, willTopic:
		return show(m.TopicName)
	default:
		return show(string(m.Data))
	}
}

var summaryKeys = [...]string{
	gwID: "gateway", radius: "radius", protocolID: "protocol", returnCode: "code", duration: "duration", topicID: "topic", msgID: "id",
	clientID: "client", topicName: "name", willTopic: "name", data: "data", willMsg: "data", gwAdd: "address",
}

// String is the message's line in a transcript. It leaves out the flags that the type does not use.
func (m Message) String() string {
	words := []string{m.Type.String()}
	add := func(set bool, word string) {
		if set {
			words = append(words, word)
		}
	}
	for _, f := range m.fields() {
		switch {
		case f == flags:
			add(m.usesQoS(), fmt.Sprint("qos=", m.QoS))
			add(m.DUP && (m.Type == PUBLISH || m.Type == SUBSCRIBE), "dup")
			add(m.Retain && (m.Type == PUBLISH || m.Type == WILLTOPIC || m.Type == WILLTOPICUPD), "retain")
			add(m.Will && m.Type == CONNECT, "will")
			add(m.CleanSession && m.Type == CONNECT, "clean")
			add(m.TopicIDType != Normal && (m.Type == PUBLISH || m.Type == SUBSCRIBE || m.Type == UNSUBSCRIBE), m.TopicIDType.String())
		case f == protocolID && m.ProtocolID == ProtocolID, (f == gwAdd || f == clientID) && m.size(f) == 0:
		default:
			add(true, summaryKeys[f]+"="+m.value(f, codec.Brief[string]))
		}
	}
	if m.Forwarded {
		words = append(words, "node="+codec.Brief(m.NodeID))
	}
	return strings.Join(words, " ")
}
