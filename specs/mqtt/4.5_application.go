package mqtt

import (
	"strings"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/reports"
	reference "github.com/mqdrill/mqdrill/sim/mqtt"
	"github.com/mqdrill/mqdrill/specs"
)

// The standards leave a client's interface open. These two are what an application needs of any.
const (
	handsOverInOrder = "MQTT-application-1"
	passesRefusalsOn = "MQTT-application-2"
)

// burst is more messages than a client's small queue holds.
const burst = 100

var _ = describe("4.5 What the application receives", func() {
	subscriber := func(ids ...string) specs.Traits { return cites(ids...).Does(actSubscribe).Adapted() }

	clientSpec("client/application/qos2/repeated", "hands a QoS 2 message over once, although it comes three times", subscriber(acceptsQoS2, deliversQoS2Once), func(s *Session) {
		d := s.subscribedApplication(mqtt.QoS2)
		m := d.publishUnreleased(d.topic, "once")
		m.Dup = true
		d.send(m, m)
		d.send(&mqtt.Ack{Kind: mqtt.PUBREL, ID: m.ID})
		d.Get("a PUBCOMP", is(mqtt.PUBCOMP))
		s.Judging(acceptsQoS2)
		s.expectHandedOver(mqtt.QoS2, "once")
	})

	for _, level := range []struct {
		qos                  mqtt.QoS
		cuts                 []cut
		often                string
		accepts, frees, once string
	}{
		{mqtt.QoS1, qos1ReceiverCuts, "at least once", acceptsQoS1, freesQoS1ID, ""},
		{mqtt.QoS2, qos2ReceiverCuts, "exactly once", acceptsQoS2, freesQoS2ID, deliversQoS2Once},
	} {
		qos, prefix := level.qos, "client/application/qos"+itoa(level.qos)

		for _, c := range level.cuts {
			clientSpec(prefix+"/"+c.slug, "hands a message over "+level.often+" when "+c.String(), subscriber(level.accepts, level.once), func(s *Session) {
				d := s.subscribedApplication(qos)
				d.Aim(c.fault(codec.Server, qos))
				d.beginPublish(d.topic, qos, "across the cut")
				d.awaitEnd()
				d = d.resumptionOrSkip().admit()
				d.finishPublish()
				s.Judging(level.accepts)
				s.expectHandedOver(qos, "across the cut")
			})
		}

		clientSpec(prefix+"/reused-id", "hands over a new message that has the identifier of a finished one", subscriber(level.frees).Also(level.once), func(s *Session) {
			d := s.subscribedApplication(qos)
			d.keepUsingID(7)
			d.Publish(d.topic, qos, "first")
			d.Publish(d.topic, qos, "second")
			s.Judging(level.frees)
			s.expectHandedOver(qos, "first", "second")
		})

		clientSpec(prefix+"/burst", "hands over every message of a burst that it acknowledges", subscriber(level.accepts, level.once), func(s *Session) {
			d := s.subscribedApplication(qos)
			payloads := d.publishBurst(qos)
			s.Judging(level.accepts)
			s.expectHandedOver(qos, payloads...)
		})

		clientSpec(prefix+"/order", "hands the messages of one topic over in the order in which they came", subscriber(handsOverInOrder), func(s *Session) {
			d := s.subscribedApplication(qos)
			payloads := d.publishBurst(qos)
			got := s.HandedOver(burst)
			s.Assume(len(got) >= burst, "the application to get every message", "it got %d of %d", len(got), burst)
			s.Expect(got).To(specs.HavePayloads(payloads...).AtLeastOnce())
		})
	}

	for _, c := range []struct {
		slug, what string
		payloads   []string
	}{
		{"bytes", "an empty payload, a binary one and one in UTF-8", []string{"", "\x00\xff\x80\r\n\x00", " 21 °C 温度 🌡\n"}},
		{"long", "a payload whose Remaining Length takes three bytes", []string{strings.Repeat("0123456789abcdefg", 1000)}},
	} {
		clientSpec("client/application/payload/"+c.slug, "hands over, unchanged, "+c.what, subscriber(acceptsQoS1), func(s *Session) {
			d := s.subscribedApplication(mqtt.QoS1)
			for _, payload := range c.payloads {
				d.Publish(d.topic, mqtt.QoS1, payload)
			}
			s.expectHandedOver(mqtt.QoS1, c.payloads...)
		})
	}

	clientSpec("client/application/topic", "hands over, unchanged, a topic that starts with U+FEFF",
		cites("mqtt311:MQTT-1.5.3-3 mqtt5:MQTT-1.5.4-3").Does(actConnect).Adapted(adapter.Subscribe), func(s *Session) {
			const topic = "\uFEFFmqdrill/température"
			d := s.device()
			s.getSuccess(s.Call(subscribeCall("+/température")))
			d.Publish(topic, mqtt.QoS1, "marked")
			s.Expect(s.getHandedOver("marked").Topic).To(Equal(topic), "the topic as it was sent")
		})

	clientSpec("client/application/alias", "hands a message over under the topic that its alias stands for now", subscriber("MQTT-3.3.2-10").In("5"), func(s *Session) {
		d := s.subscribedApplication(mqtt.QoS1)
		if d.Limits().TopicAliasMaximum == 0 {
			s.NA("the device takes no aliases")
		}
		for _, topic := range []string{d.topic + "/first", d.topic + "/second"} {
			d.sendAliased(1, topic, "sets "+topic)
			d.sendAliased(1, "", "uses "+topic)
			if got := s.getHandedOver("uses " + topic).Topic; got != topic {
				s.FailAs(reports.Corruption, "the topic "+codec.Brief(topic), "the topic %s", codec.Brief(got))
			}
		}
	})

	clientSpec("client/application/properties", "hands a message over with its properties", subscriber(acceptsQoS1).In("5").Adapted(adapter.Properties), func(s *Session) {
		d := s.subscribedApplication(mqtt.QoS1)
		props := mqtt.Properties{
			mqtt.User("unit", "°C"), mqtt.Text(mqtt.CorrelationData, "\x00\xff\x01"), mqtt.User("via", "first"), mqtt.Num(mqtt.MessageExpiry, 300),
			mqtt.Text(mqtt.ContentType, "text/plain"), mqtt.User("via", "second"), mqtt.Text(mqtt.ResponseTopic, "mqdrill/réponse"),
		}
		d.Publish(d.topic, mqtt.QoS1, "described", props...)
		want, got := propertiesOf(reference.Reported(&mqtt.Publish{Props: props})), propertiesOf(s.getHandedOver("described"))
		if sent, seen := strings.Join(want, ", "), strings.Join(got, ", "); seen != sent {
			s.FailAs(reports.Corruption, "the properties "+sent, "the properties %.400q", seen)
		}
	})
})

var _ = describe("4.3 What the application is told", func() {
	for qos, keeps := range []string{mqtt.QoS1: "mqtt311:MQTT-4.3.2-1 mqtt5:MQTT-4.3.2-3", mqtt.QoS2: "mqtt311:MQTT-4.3.3-1 mqtt5:MQTT-4.3.3-3"} {
		if keeps == "" {
			continue
		}
		qos := mqtt.QoS(qos)
		prefix, answer := "client/application/qos"+itoa(qos), answerTo(qos)
		publisher := func(id string) specs.Traits {
			return cites(id).Does(actSubscribe).Adapted(adapter.Publish, adapter.Confirm)
		}

		clientSpec(prefix+"/unacknowledged", "reports no success before the "+answer.String()+", nor when the connection ends without one", publisher(keeps), func(s *Session) {
			d := s.device(withholding)
			call := s.Call(publishCall(readingsTopic, qos, "unacknowledged"))
			d.publishOrSkip(qos)
			s.ExpectNoSuccess(call, "before the "+answer.String())
			d.Cut()
			s.ExpectNoSuccess(call, "when the connection ends without a "+answer.String())
			d.acceptAgain().admit()
			s.ExpectNoSuccess(call, "on a new connection, without a "+answer.String())
		})

		clientSpec(prefix+"/refused", "tells its application of a "+answer.String()+" that refuses", publisher(passesRefusalsOn).In("5"), func(s *Session) {
			d := s.device(withholding)
			call := s.Call(publishCall(readingsTopic, qos, "refused"))
			m := d.publishOrSkip(qos)
			acknowledging(d) // a client that goes on regardless is not kept waiting
			d.send(&mqtt.Ack{Kind: answer, ID: m.ID, Code: mqtt.NotAuthorized})
			s.ExpectFailure(call)
		})
	}

	clientSpec("client/application/connect-refused", "tells its application of a CONNACK that refuses", cites(passesRefusalsOn).Does(actConnect).Adapted(), func(s *Session) {
		d := s.accept()
		refusal := &mqtt.Connack{Code: mqtt.RefusedNotAuthorized}
		if s.V == mqtt.V5 {
			refusal.Code = mqtt.NotAuthorized
		}
		d.send(refusal)
		d.Close()
		s.ExpectFailure(s.Calls(adapter.Connect)[0])
	})

	clientSpec("client/application/subscribe-refused", "tells its application of a SUBACK that refuses", cites(passesRefusalsOn).Does(actSubscribe).Adapted(), func(s *Session) {
		d := s.device(silent)
		request := d.GetOrSkip("subscribed", is(mqtt.SUBSCRIBE))
		d.send(&mqtt.Suback{ID: mqtt.IDOf(request), Codes: []mqtt.Code{mqtt.UnspecifiedError}})
		s.ExpectFailure(s.Calls(adapter.Subscribe)[0])
	})

	clientSpec("client/application/wildcard-topic", "refuses its application's call to publish on a topic with a wildcard",
		cites("MQTT-3.3.2-2").Does(actConnect).Adapted(adapter.Publish), func(s *Session) {
			d := s.device()
			s.Call(publishCall("mqdrill/+", mqtt.QoS1, "illegal"))
			s.Call(publishCall(readingsTopic, mqtt.QoS1, "legal"))
			s.Step("the monitor judges what comes before the legal message")
			d.GetOrSkip("published the legal message", carries("legal"))
		})
})

// publishBurst sends numbered messages to a device as fast as it takes them, and waits until all are acknowledged.
func (p *Peer) publishBurst(qos mqtt.QoS) []string {
	payloads := numbered(burst)
	for _, payload := range payloads {
		p.beginPublish(p.topic, qos, payload)
	}
	p.finishPublish()
	return payloads
}
