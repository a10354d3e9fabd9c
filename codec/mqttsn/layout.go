package mqttsn

import (
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
)

// field is one of the fields of 5.3.
type field uint8

const (
	flags field = iota
	gwID
	radius
	protocolID
	returnCode
	duration
	topicID
	msgID
	// The rest take all that is left of the message.
	clientID
	topicName
	willTopic
	data
	willMsg
	gwAdd
)

var fieldNames = [...]string{
	"Flags", "GwId", "Radius", "ProtocolId", "ReturnCode", "Duration", "TopicId", "MsgId",
	"ClientId", "TopicName", "WillTopic", "Data", "WillMsg", "GwAdd",
}

// Who may send a type.
const (
	byClient  = 1 << codec.Client
	byGateway = 1 << codec.Server
	byBoth    = byClient | byGateway
)

// layouts are the tables of 5.4. A reserved type has no name.
var layouts = [256]struct {
	name    string
	senders uint8
	fields  []field
}{
	ADVERTISE:     {"ADVERTISE", byGateway, []field{gwID, duration}},
	SEARCHGW:      {"SEARCHGW", byClient, []field{radius}},
	GWINFO:        {"GWINFO", byBoth, []field{gwID, gwAdd}},
	CONNECT:       {"CONNECT", byClient, []field{flags, protocolID, duration, clientID}},
	CONNACK:       {"CONNACK", byGateway, []field{returnCode}},
	WILLTOPICREQ:  {"WILLTOPICREQ", byGateway, nil},
	WILLTOPIC:     {"WILLTOPIC", byClient, []field{flags, willTopic}},
	WILLMSGREQ:    {"WILLMSGREQ", byGateway, nil},
	WILLMSG:       {"WILLMSG", byClient, []field{willMsg}},
	REGISTER:      {"REGISTER", byBoth, []field{topicID, msgID, topicName}},
	REGACK:        {"REGACK", byBoth, []field{topicID, msgID, returnCode}},
	PUBLISH:       {"PUBLISH", byBoth, []field{flags, topicID, msgID, data}},
	PUBACK:        {"PUBACK", byBoth, []field{topicID, msgID, returnCode}},
	PUBCOMP:       {"PUBCOMP", byBoth, []field{msgID}},
	PUBREC:        {"PUBREC", byBoth, []field{msgID}},
	PUBREL:        {"PUBREL", byBoth, []field{msgID}},
	SUBSCRIBE:     {"SUBSCRIBE", byClient, []field{flags, msgID, topicName}},
	SUBACK:        {"SUBACK", byGateway, []field{flags, topicID, msgID, returnCode}},
	UNSUBSCRIBE:   {"UNSUBSCRIBE", byClient, []field{flags, msgID, topicName}},
	UNSUBACK:      {"UNSUBACK", byGateway, []field{msgID}},
	PINGREQ:       {"PINGREQ", byBoth, []field{clientID}},
	PINGRESP:      {"PINGRESP", byBoth, nil},
	DISCONNECT:    {"DISCONNECT", byBoth, []field{duration}},
	WILLTOPICUPD:  {"WILLTOPICUPD", byClient, []field{flags, willTopic}},
	WILLTOPICRESP: {"WILLTOPICRESP", byGateway, []field{returnCode}},
	WILLMSGUPD:    {"WILLMSGUPD", byClient, []field{willMsg}},
	WILLMSGRESP:   {"WILLMSGRESP", byGateway, []field{returnCode}},
}

var subscribeByID = []field{flags, msgID, topicID}

// fields returns what is on the wire of m. Four types have two forms.
func (m *Message) fields() []field {
	switch m.Type {
	case SUBSCRIBE, UNSUBSCRIBE:
		if m.TopicIDType == Predefined || m.TopicIDType == Short {
			return subscribeByID
		}
	case WILLTOPIC, WILLTOPICUPD:
		if m.Empty {
			return nil
		}
	case DISCONNECT:
		if !m.Sleep {
			return nil
		}
	default:
	}
	return layouts[m.Type].fields
}

func (t Type) String() string {
	if name := layouts[t].name; name != "" {
		return name
	}
	return fmt.Sprintf("RESERVED-0x%02x", uint8(t))
}

// HasMsgID reports whether messages of this type have a MsgId.
func (t Type) HasMsgID() bool { return slices.Contains(layouts[t].fields, msgID) }

// HasReturnCode reports whether messages of this type have a ReturnCode.
func (t Type) HasReturnCode() bool { return slices.Contains(layouts[t].fields, returnCode) }
