package mqtt

import (
	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	reference "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/application"
)

type way = application.Way[*applicationServer]

// applicationSide describes a version for the specs that every protocol has of a client's application.
func applicationSide(v mqtt.Version) *application.Protocol[*applicationServer] {
	p := &application.Protocol[*applicationServer]{
		Heading: "4.5 The application's side", Action: actSubscribe,
		Accept: acceptApplication, Cut: (*applicationServer).cut, Resume: (*applicationServer).resume,
		Filter: commandFilter, Commands: commandTopic, Readings: readingsTopic, Long: 17_000, // its Remaining Length takes three bytes
		InOrder: "MQTT-application-1", Told: "MQTT-application-2", Sent: "MQTT-application-4",
		Levels: []application.Level{
			{Slug: "qos1/", QoS: 1, Kept: acceptsQoS1, Unacknowledged: "mqtt311:MQTT-4.3.2-1 mqtt5:MQTT-4.3.2-3", Acknowledgement: "the PUBACK"},
			{Slug: "qos2/", QoS: 2, Kept: acceptsQoS2, Once: deliversQoS2Once, Unacknowledged: "mqtt311:MQTT-4.3.3-1 mqtt5:MQTT-4.3.3-3", Acknowledgement: "the PUBREC"},
		},
		Ways: []way{
			{Slug: "qos2/repeated", Title: "hands a QoS 2 message over once, although it comes three times", QoS: 2, Deliver: deliverThrice},
			withReusedID(mqtt.QoS1, freesQoS1ID), withReusedID(mqtt.QoS2, freesQoS2ID),
			{
				Slug: "topic", Title: "hands over, unchanged, a topic that starts with U+FEFF", QoS: 1,
				Kept: "mqtt311:MQTT-1.5.3-3 mqtt5:MQTT-1.5.4-3", Final: true, Deliver: deliverMarked,
			},
		},
		Refusals: []application.Refusal{
			{Slug: "connect-refused", What: "a CONNACK that refuses", Do: adapter.Connect, Refuse: refuseConnect},
			{Slug: "subscribe-refused", What: "a SUBACK that refuses", Do: adapter.Subscribe, Refuse: refuseSubscribe},
		},
		Illegal: []application.Illegal{{Slug: "wildcard-topic", What: "with a wildcard", Topic: "mqdrill/+", Cites: "MQTT-3.3.2-2"}},
	}
	for _, c := range qos1ReceiverCuts {
		p.Ways = append(p.Ways, acrossCut(c, mqtt.QoS1, "at least once"))
	}
	for _, c := range qos2ReceiverCuts {
		p.Ways = append(p.Ways, acrossCut(c, mqtt.QoS2, "exactly once"))
	}
	if v == mqtt.V5 {
		p.Levels[0].Refusal, p.Levels[1].Refusal = "a PUBACK that refuses", "a PUBREC that refuses"
		p.Ways = append(p.Ways, aliased)
		p.Properties = &application.Properties[*applicationServer]{
			Cites: acceptsQoS1, Reported: reference.Reported(&mqtt.Publish{Props: described}),
			Deliver: func(d *applicationServer, payload string) { d.Publish(commandTopic, mqtt.QoS1, payload, described...) },
		}
	}
	return p
}

var described = mqtt.Properties{
	mqtt.User("unit", "°C"), mqtt.Text(mqtt.CorrelationData, "\x00\xff\x01"), mqtt.User("via", "first"), mqtt.Num(mqtt.MessageExpiry, 300),
	mqtt.Text(mqtt.ContentType, "text/plain"), mqtt.User("via", "second"), mqtt.Text(mqtt.ResponseTopic, "mqdrill/réponse"),
}

func deliverThrice(d *applicationServer, due func(string) string) {
	m := d.publishUnreleased(commandTopic, due(commandTopic))
	m.Dup = true
	d.send(m, m)
	d.send(&mqtt.Ack{Kind: mqtt.PUBREL, ID: m.ID})
	d.Get("a PUBCOMP", isAck(mqtt.PUBCOMP, m.ID))
	d.TakeAll(isAck(mqtt.PUBREC, m.ID))
}

func withReusedID(qos mqtt.QoS, frees string) way {
	return way{
		Slug: "qos" + itoa(qos) + "/reused-id", Title: "hands over a new message that has the identifier of a finished one", QoS: uint8(qos), Kept: frees,
		Deliver: func(d *applicationServer, due func(string) string) {
			nextID := d.client.NextID
			d.keepUsingID(nextID(d.client))
			d.Publish(commandTopic, qos, due(commandTopic))
			d.Publish(commandTopic, qos, due(commandTopic))
			d.client.NextID = nextID
		},
	}
}

func acrossCut(c cut, qos mqtt.QoS, often string) way {
	return way{
		Slug: "qos" + itoa(qos) + "/" + c.slug, Title: "hands a message over " + often + " when " + c.String(), QoS: uint8(qos), Cuts: true,
		Lacks: func(d *applicationServer) string {
			if !outlives(d.v, d.connect) {
				return "the client's session does not outlive its connection"
			}
			return ""
		},
		Deliver: func(d *applicationServer, due func(string) string) {
			d.Aim(c.fault(codec.Server, qos))
			d.beginPublish(commandTopic, qos, due(commandTopic))
			d.awaitEnd()
			d.resume()
		},
	}
}

func deliverMarked(d *applicationServer, due func(string) string) {
	const topic = "\uFEFFmqdrill/température"
	application.GetSuccess(d.s.Session, d.s.Call(subscribeCall("+/température")))
	d.Publish(topic, mqtt.QoS1, due(topic))
}

var aliased = way{
	Slug: "alias", Title: "hands a message over under the topic that its alias stands for now", QoS: 1, Kept: "MQTT-3.3.2-10",
	Lacks: func(d *applicationServer) string {
		if d.Limits().TopicAliasMaximum == 0 {
			return "the device takes no aliases"
		}
		return ""
	},
	Deliver: func(d *applicationServer, due func(string) string) {
		for _, topic := range []string{commandTopic + "/first", commandTopic + "/second"} {
			for _, name := range []string{topic, ""} {
				m := d.message(name, mqtt.QoS1, due(topic), alias(1))
				d.send(m)
				d.Get("a PUBACK", isAck(mqtt.PUBACK, m.ID))
			}
		}
	},
}

func refuseConnect(base *specs.Session) {
	s := ownSession(base)
	d := s.accept()
	refusal := &mqtt.Connack{Code: mqtt.RefusedNotAuthorized}
	if s.V == mqtt.V5 {
		refusal.Code = mqtt.NotAuthorized
	}
	d.send(refusal)
	d.Close()
}

func refuseSubscribe(s *specs.Session) {
	d := ownSession(s).device(silent)
	request := d.GetOrSkip("subscribed", is(mqtt.SUBSCRIBE))
	d.send(&mqtt.Suback{ID: mqtt.IDOf(request), Codes: []mqtt.Code{mqtt.UnspecifiedError}})
}
