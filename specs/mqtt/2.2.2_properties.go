package mqtt

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

var _ = describe("2.2.2 Properties", func() {
	twice := func(p mqtt.Property) mqtt.Properties { return mqtt.Properties{p, p} }

	for _, c := range []struct {
		slug, what, broken string
		afterTopic         []byte
	}{
		{"properties/no-length", "a PUBLISH with no Property Length", "MQTT-2.2.2-1", nil},
		{"properties/length-overruns", "properties that run past the end of the packet", "", []byte{9, byte(mqtt.PayloadFormat), 0}},
		{"properties/value-overruns", "a value that runs past the end of the properties", "", []byte{3, byte(mqtt.MessageExpiry), 0, 0}},
	} {
		spec(c.slug, "closes the connection on "+c.what, cites(closesOnViolation).Enforces(c.broken).In("5"), func(s *Session) {
			pub := s.servedClient("client")
			topic := mqtt.Body(mqtt.V311.Encode(&mqtt.Publish{Topic: s.Topic()}))
			pub.send(mqtt.Frame(mqtt.PUBLISH.Header(), slices.Concat(topic, c.afterTopic)))
			pub.expectRefusalFor(mqtt.MalformedPacket, c.what)
		})
	}

	for _, c := range []struct {
		slug, what, broken string
		code               mqtt.Code
		props              mqtt.Properties
	}{
		{"unknown", "a property that the standard lacks", "", mqtt.MalformedPacket, mqtt.Properties{mqtt.Text(0x7F, "\x00")}},
		{"misplaced", "a Session Expiry Interval in PUBLISH", "", mqtt.MalformedPacket, mqtt.Properties{mqtt.Num(mqtt.SessionExpiry, 1)}},
		{"content-type-twice", "two Content Types", "", mqtt.ProtocolError, twice(mqtt.Text(mqtt.ContentType, "text/plain"))},
		{"correlation-data-twice", "Correlation Data given twice", "", mqtt.ProtocolError, twice(mqtt.Text(mqtt.CorrelationData, "1"))},
		{"response-topic-twice", "two Response Topics", "", mqtt.ProtocolError, twice(mqtt.Text(mqtt.ResponseTopic, "reply"))},
		{"name-not-utf8", "a User Property whose name is not UTF-8", "MQTT-1.5.7-1", mqtt.MalformedPacket, mqtt.Properties{mqtt.User("\xff", "v")}},
		{"value-with-null", "a User Property whose value holds U+0000", "MQTT-1.5.7-1", mqtt.MalformedPacket, mqtt.Properties{mqtt.User("k", "a\x00b")}},
		{"response-topic-not-utf8", "a Response Topic that is not UTF-8", "MQTT-3.3.2-13", mqtt.MalformedPacket, mqtt.Properties{mqtt.Text(mqtt.ResponseTopic, "a"+surrogate)}},
		{"content-type-not-utf8", "a Content Type that is not UTF-8", "MQTT-3.3.2-19", mqtt.MalformedPacket, mqtt.Properties{mqtt.Text(mqtt.ContentType, "a"+overlong)}},
		{"subscription-id-from-client", "a Subscription Identifier in a client's PUBLISH", "MQTT-3.3.4-6", mqtt.ProtocolError, mqtt.Properties{subscriptionID(1)}},
	} {
		spec("properties/"+c.slug, "closes the connection on "+c.what, cites(closesOnViolation).Enforces(c.broken).In("5"), func(s *Session) {
			pub := s.servedClient("client")
			pub.send(&mqtt.Publish{Topic: s.Topic(), Props: c.props})
			pub.expectRefusalFor(c.code, c.what)
		})
	}

	for _, c := range []struct {
		slug, what  string
		props, will mqtt.Properties
	}{
		{"receive-maximum-0", "a Receive Maximum of 0", mqtt.Properties{mqtt.Num(mqtt.ReceiveMaximum, 0)}, nil},
		{"maximum-packet-size-0", "a Maximum Packet Size of 0", mqtt.Properties{mqtt.Num(mqtt.MaximumPacketSize, 0)}, nil},
		{"problem-information-2", "Request Problem Information 2", mqtt.Properties{mqtt.Num(mqtt.RequestProblemInformation, 2)}, nil},
		{"response-information-2", "Request Response Information 2", mqtt.Properties{mqtt.Num(mqtt.RequestResponseInformation, 2)}, nil},
		{"session-expiry-twice", "two Session Expiry Intervals", twice(mqtt.Num(mqtt.SessionExpiry, 0)), nil},
		{"data-without-method", "Authentication Data with no method", mqtt.Properties{mqtt.Text(mqtt.AuthData, "x")}, nil},
		{"misplaced", "a Topic Alias in CONNECT", mqtt.Properties{alias(1)}, nil},
		{"will-delay-twice", "two Will Delay Intervals", nil, twice(willDelay(0))},
		{"misplaced-in-will", "a Receive Maximum among the will properties", nil, mqtt.Properties{mqtt.Num(mqtt.ReceiveMaximum, 1)}},
	} {
		// The credentials are the user's, or a refusal would prove nothing. The framing is sound, so they stay masked.
		spec("properties/connect/"+c.slug, "rejects a CONNECT with "+c.what, cites(closesOnBadConnect).In("5"), func(s *Session) {
			s.showLoginWorks()
			client := s.dial("client", withProps(c.props...))
			if c.will != nil {
				client.connect.Will = s.will("will", c.will...)
			}
			client.expectRejected("a CONNECT with "+c.what, client.connect)
		})
	}
})
