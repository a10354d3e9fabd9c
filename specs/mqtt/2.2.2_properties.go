package mqtt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// ofEachPlace holds one property for each set of packets that table 2-4 allows some property in.
var ofEachPlace = mqtt.Properties{
	mqtt.Num(mqtt.PayloadFormat, 0), subscriptionID(1), mqtt.Num(mqtt.SessionExpiry, 1), mqtt.Text(mqtt.AssignedClientID, "x"),
	mqtt.Text(mqtt.AuthMethod, "x"), mqtt.Num(mqtt.RequestProblemInformation, 1), willDelay(1), mqtt.Text(mqtt.ServerReference, "x"),
	mqtt.Text(mqtt.ReasonString, "x"), mqtt.Num(mqtt.ReceiveMaximum, 1), alias(1),
}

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
		t       mqtt.Type
		allowed []mqtt.PropertyID
	}{
		{mqtt.PUBLISH, []mqtt.PropertyID{mqtt.PayloadFormat, mqtt.SubscriptionID, mqtt.TopicAlias}},
		{mqtt.SUBSCRIBE, []mqtt.PropertyID{mqtt.SubscriptionID}},
		{mqtt.UNSUBSCRIBE, nil},
		{mqtt.PUBREL, []mqtt.PropertyID{mqtt.ReasonString}},
	} {
		t := c.t
		closesOnEach("properties/misplaced-in-"+strings.ToLower(t.String()), "a property of any other packet in "+t.String(), cites(closesOnViolation).In("5"),
			func(s *Session) (all []flawed) {
				for _, p := range ofEachPlace.Without(c.allowed...) {
					all = append(all, flawed{fmt.Sprintf("%v in %v", p.ID, t), s.smallest(t, p)})
				}
				return all
			})
	}

	for _, qos := range assured {
		t := answerTo(qos)
		spec("properties/misplaced-in-"+strings.ToLower(t.String()), "closes on a property of any other packet in "+t.String(), cites(closesOnViolation).In("5"), func(s *Session) {
			pub := s.Client("pub")
			for _, p := range ofEachPlace.Without(mqtt.ReasonString) {
				sub := s.Subscriber("sub", s.Topic(), qos, withholding)
				pub.Publish(s.Topic(), qos, p.ID.String())
				m := sub.getMessageAt(qos, p.ID.String())
				sub.send(&mqtt.Ack{Kind: t, ID: m.ID, Props: mqtt.Properties{p}})
				sub.expectRefusal(fmt.Sprintf("a close after %v in %v", p.ID, t))
			}
		})
	}

	spec("properties/length-boundaries", "carries messages on each side of the steps in the size of Property Length", cites(routes, "MQTT-3.3.2-17").In("5"), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1)
		pub := s.servedClient("pub")
		lengths := []int{127, 128}
		if pub.takesPacketsOf(len(s.Topic()) + 16384 + 32) {
			lengths = append(lengths, 16383, 16384)
		}
		for _, length := range lengths {
			const overhead = 6 // the identifier, two lengths and the name
			s.Step("a PUBLISH with the Property Length %d", length)
			sent := mqtt.User("k", strings.Repeat("x", length-overhead))
			s.Judging(routes)
			pub.ExpectPublish(s.Topic(), mqtt.QoS1, itoa(length), sent)
			m := sub.Expect("the message", is(mqtt.PUBLISH)).(*mqtt.Publish)
			s.Expect(m).To(havePayload(itoa(length)), "the payload unchanged")
			s.Judging("MQTT-3.3.2-17")
			s.Require(slices.Contains(m.Props, sent), "the User Property unchanged", "it is missing or differs")
		}
	})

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
