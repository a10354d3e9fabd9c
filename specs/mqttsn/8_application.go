package mqttsn

import (
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/application"
)

// Section 6.6 takes the flows of each QoS over from MQTT, and these duties with them.
const (
	takesOver         = "MQTTSN-6.6-12"
	handsOverOnce     = "MQTTSN-6.6-13"
	staysUnconfirmed  = "MQTTSN-6.6-14"
	refusalWithPuback = "a PUBACK that rejects"
)

var _ = (&application.Protocol[*applicationServer]{
	Heading: "8 The application's side", Action: subscribes, Accept: acceptApplication,
	Filter: commandTopic, Commands: commandTopic, Readings: readingsTopic, Long: 1000, // it needs the 3-octet Length
	InOrder: "MQTTSN-application-1", Told: "MQTTSN-application-2", Sent: "MQTTSN-application-4",
	Levels: []application.Level{
		{Slug: "qos1/", QoS: 1, Kept: takesOver, Unacknowledged: staysUnconfirmed, Acknowledgement: "the PUBACK", Refusal: refusalWithPuback},
		{Slug: "qos2/", QoS: 2, Kept: takesOver, Once: handsOverOnce, Unacknowledged: staysUnconfirmed, Acknowledgement: "the PUBREC", Refusal: refusalWithPuback},
	},
	Ways: []application.Way[*applicationServer]{
		{Slug: "qos1/lost-publish", Title: "hands over a message whose first copy was lost", QoS: 1, Deliver: deliverOnlyCopy},
		{Slug: "qos2/repeated", Title: "hands a QoS 2 message over once, although its PUBLISH and its PUBREL come twice", QoS: 2, Deliver: deliverTwice},
		{Slug: "qos1/reused-id", Title: "hands over a new message that has the MsgId of a finished one", QoS: 1, Deliver: deliverUnderOneID(1)},
		{Slug: "qos2/reused-id", Title: "hands over a new message that has the MsgId of a finished one", QoS: 2, Deliver: deliverUnderOneID(2)},
		{Slug: "registered", Title: "hands each message over under the name that its topic id was registered for", QoS: 1, Final: true, Deliver: deliverOnRegistered},
		{Slug: "short-name", Title: "hands a message over under its short topic name", QoS: 1, Final: true, Deliver: deliverOnShortName},
		{
			Slug: "asleep", Title: "hands over what was kept for it, each time that it wakes", QoS: 2,
			Needs: []string{adapter.Sleep}, Final: true, Deliver: deliverOnWaking,
		},
	},
	Refusals: []application.Refusal{
		{Slug: "connect-refused", What: "a CONNACK that rejects", Do: adapter.Connect, Refuse: rejectFirst(sn.CONNECT, sn.CONNACK)},
		{Slug: "subscribe-refused", What: "a SUBACK that rejects", Do: adapter.Subscribe, Refuse: rejectFirst(sn.SUBSCRIBE, sn.SUBACK)},
		{Slug: "register-refused", What: "a REGACK that rejects the topic of its message", Do: adapter.Publish, Refuse: rejectFirst(sn.REGISTER, sn.REGACK)},
	},
	Illegal: []application.Illegal{{Slug: "wildcard-topic", What: "with a wildcard", Topic: "mqdrill/+", Cites: "MQTTSN-6.10-5"}},
}).AddTo(Suite)

func deliverOnlyCopy(d *applicationServer, due func(string) string) {
	m := d.carrying(d.commands, 1, due(commandTopic))
	m.DUP = true
	d.publish(m)
}

func deliverTwice(d *applicationServer, due func(string) string) {
	m := d.carrying(d.commands, 2, due(commandTopic))
	d.prepare(m)
	m.DUP = true
	d.publish(m)
	d.prepare(releasing(m))
}

func deliverUnderOneID(qos sn.QoS) func(*applicationServer, func(string) string) {
	return func(d *applicationServer, due func(string) string) {
		m := d.publish(d.carrying(d.commands, qos, due(commandTopic)))
		m.Data = []byte(due(commandTopic))
		d.publish(m)
	}
}

func deliverOnRegistered(d *applicationServer, due func(string) string) {
	d.subscribeTo("mqdrill/rooms/+")
	cellar, attic := d.announcing("mqdrill/rooms/cellar"), d.announcing("mqdrill/rooms/grenier à blé")
	d.prepare(cellar)
	d.prepare(attic)
	for _, topic := range []sn.Message{cellar, attic, cellar} {
		d.publish(d.carrying(topic, 1, due(topic.TopicName)))
	}
}

func deliverOnShortName(d *applicationServer, due func(string) string) {
	const name = "mq"
	d.subscribeTo(name)
	d.publish(d.carrying(sn.Message{TopicIDType: sn.Short, TopicID: sn.ShortID(name)}, 1, due(name)))
}

func deliverOnWaking(d *applicationServer, due func(string) string) {
	s := d.s
	isWaking := func(m sn.Message) bool { return m.Type == sn.PINGREQ && m.ClientID != "" }
	d.holds = isWaking
	s.Call(sleepCall)
	d.GetOrSkip("asked to sleep", func(m sn.Message) bool { return m.Type == sn.DISCONNECT && m.Duration > 0 })
	for range 2 {
		waking, came := d.Within(time.Duration(sleepCall.Seconds)*time.Second+s.Initiative(), isWaking)
		if !came {
			s.Idle("woke with PINGREQ")
		}
		d.Deliver(2, due(commandTopic))
		d.Deliver(2, due(commandTopic))
		d.TakeAll(isWaking)
		d.answer(waking)
	}
}

// rejectFirst answers the client's first request of a type with "not supported", which unlike congestion is no reason to try again.
func rejectFirst(request, answer sn.Type) func(*specs.Session) {
	return func(s *specs.Session) {
		p, first := newSession(s).unansweredOrSkip("sent "+request.String(), is(request))
		p.send(first.Reply(answer, sn.NotSupported))
	}
}
