package mqtt5

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

// publishWith is a QoS 0 PUBLISH in which rest follows the topic name.
func publishWith(topic string, rest ...byte) mqtt.Raw {
	return mqtt.Frame(mqtt.PUBLISH.Header(), slices.Concat(mqtt.Body(mqtt.V311.Encode(&mqtt.Publish{Topic: topic})), rest))
}

var _ = book.Describe("2.2.2 Properties", func() {
	refused := func(name, what, enforced string, code mqtt.Code, packet func(topic string) mqtt.Packet) {
		book.Spec("properties/"+name, "closes the connection on "+what, refuses(enforced), func(s *session) {
			c := s.Served("client")
			c.Send(packet(s.Topic()))
			expectRefusal(s, c, what, code)
		})
	}
	refused("no-length", "a PUBLISH with no Property Length", "2.2.2-1", mqtt.MalformedPacket,
		func(topic string) mqtt.Packet { return publishWith(topic) })
	refused("length-overruns", "properties that run past the end of the packet", "", mqtt.MalformedPacket,
		func(topic string) mqtt.Packet { return publishWith(topic, 9, byte(mqtt.PayloadFormat), 0) })
	refused("value-overruns", "a value that runs past the end of the properties", "", mqtt.MalformedPacket,
		func(topic string) mqtt.Packet { return publishWith(topic, 3, byte(mqtt.MessageExpiry), 0, 0) })

	twice := func(p mqtt.Property) mqtt.Properties { return mqtt.Properties{p, p} }
	for _, c := range []struct {
		name, what, enforced string
		code                 mqtt.Code
		props                mqtt.Properties
	}{
		{"unknown", "a property that the standard lacks", "", mqtt.MalformedPacket, mqtt.Properties{mqtt.Text(0x7F, "\x00")}},
		{"misplaced", "a Session Expiry Interval in PUBLISH", "", mqtt.MalformedPacket, mqtt.Properties{mqtt.Num(mqtt.SessionExpiry, 1)}},
		{"content-type-twice", "two Content Types", "", mqtt.ProtocolError, twice(mqtt.Text(mqtt.ContentType, "text/plain"))},
		{"correlation-data-twice", "Correlation Data given twice", "", mqtt.ProtocolError, twice(mqtt.Text(mqtt.CorrelationData, "1"))},
		{"response-topic-twice", "two Response Topics", "", mqtt.ProtocolError, twice(mqtt.Text(mqtt.ResponseTopic, "reply"))},
		{"name-not-utf8", "a User Property whose name is not UTF-8", "1.5.7-1", mqtt.MalformedPacket, mqtt.Properties{mqtt.User("\xff", "v")}},
		{"value-with-null", "a User Property whose value holds U+0000", "1.5.7-1", mqtt.MalformedPacket, mqtt.Properties{mqtt.User("k", "a\x00b")}},
		{"response-topic-not-utf8", "a Response Topic that is not UTF-8", "3.3.2-13", mqtt.MalformedPacket, mqtt.Properties{mqtt.Text(mqtt.ResponseTopic, "a\xed\xa0\x80")}},
		{"content-type-not-utf8", "a Content Type that is not UTF-8", "3.3.2-19", mqtt.MalformedPacket, mqtt.Properties{mqtt.Text(mqtt.ContentType, "a\xc0\xaf")}},
		{"subscription-id-from-client", "a Subscription Identifier in a client's PUBLISH", "3.3.4-6", mqtt.ProtocolError, mqtt.Properties{mqtt.Num(mqtt.SubscriptionID, 1)}},
	} {
		refused(c.name, c.what, c.enforced, c.code, func(topic string) mqtt.Packet { return &mqtt.Publish{Topic: topic, Props: c.props} })
	}

	for _, c := range []struct {
		name, what  string
		props, will mqtt.Properties
	}{
		{"receive-maximum-0", "a Receive Maximum of 0", mqtt.Properties{mqtt.Num(mqtt.ReceiveMaximum, 0)}, nil},
		{"maximum-packet-size-0", "a Maximum Packet Size of 0", mqtt.Properties{mqtt.Num(mqtt.MaximumPacketSize, 0)}, nil},
		{"problem-information-2", "Request Problem Information 2", mqtt.Properties{mqtt.Num(mqtt.RequestProblemInformation, 2)}, nil},
		{"response-information-2", "Request Response Information 2", mqtt.Properties{mqtt.Num(mqtt.RequestResponseInformation, 2)}, nil},
		{"session-expiry-twice", "two Session Expiry Intervals", twice(mqtt.Num(mqtt.SessionExpiry, 0)), nil},
		{"data-without-method", "Authentication Data with no method", mqtt.Properties{mqtt.Text(mqtt.AuthData, "x")}, nil},
		{"misplaced", "a Topic Alias in CONNECT", mqtt.Properties{mqtt.Num(mqtt.TopicAlias, 1)}, nil},
		{"will-delay-twice", "two Will Delay Intervals", nil, twice(mqtt.Num(mqtt.WillDelay, 0))},
		{"misplaced-in-will", "a Receive Maximum among the will properties", nil, mqtt.Properties{mqtt.Num(mqtt.ReceiveMaximum, 1)}},
	} {
		book.Spec("properties/connect/"+c.name, "rejects a CONNECT with "+c.what, cites("3.1.4-1"), func(s *session) {
			// The credentials are the user's, or a refusal would prove nothing. The framing is sound, so they stay masked.
			sound := s.Client("client")
			sound.Disconnect()
			bad := sound.Reopen(shared.Props(c.props...))
			if c.will != nil {
				bad.Connect.Will = &mqtt.Will{Topic: s.Topic(), Payload: []byte("will"), Props: c.will}
			}
			expectRejected(bad, "a CONNECT with "+c.what)
		})
	}
})
