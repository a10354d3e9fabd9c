package mqtt

import (
	"cmp"
	"slices"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// forwarded holds the rule under which each property must reach subscribers unchanged.
var forwarded = []struct {
	id   mqtt.PropertyID
	rule string
}{
	{mqtt.PayloadFormat, "MQTT-3.3.2-4"}, {mqtt.ResponseTopic, "MQTT-3.3.2-15"}, {mqtt.CorrelationData, "MQTT-3.3.2-16"}, {mqtt.ContentType, "MQTT-3.3.2-20"},
}

var _ = describe("3.3.2.3 PUBLISH properties", func() {
	const text = "température"
	const keepsOrder, keepsOrderInWill = "MQTT-3.3.2-18", "MQTT-3.1.3-10"
	forwards := cites("MQTT-3.3.2-4 MQTT-3.3.2-15 MQTT-3.3.2-16 MQTT-3.3.2-17 MQTT-3.3.2-20").Also(routes).In("5")

	spec("forwarding/live", "passes every property on to a subscriber", forwards.Also(keepsOrder), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS0, text, s.everyProperty()...)
		s.checkEveryProperty(sub.expectRouted(text), keepsOrder)
	})

	spec("forwarding/retained", "passes every property on with a retained message", forwards.Also(keepsOrder), func(s *Session) {
		s.retainer("plain").store(s.Topic(), mqtt.QoS1, text, s.everyProperty()...)
		late := s.Subscriber("late", s.Topic(), mqtt.QoS0)
		s.checkEveryProperty(late.expectRouted(text), keepsOrder)
	})

	spec("forwarding/queued", "passes every property on with a message that waited for its subscriber", forwards.Also(keepsOrder), func(s *Session) {
		sub := s.absentSubscriber(mqtt.QoS1)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, text, s.everyProperty()...)
		s.checkEveryProperty(sub.resume().expectRouted(text), keepsOrder)
	})

	spec("forwarding/resent", "passes every property on with a message that is resent after a cut", forwards.Also(keepsOrder), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, persistent, withholding)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, text, s.everyProperty()...)
		sub.getMessage(text)
		sub.Vanish()
		s.checkEveryProperty(sub.resume().expectRouted(text), keepsOrder)
	})

	spec("forwarding/will", "passes every property on with a will", forwards.Also(keepsOrderInWill), func(s *Session) {
		sub := s.willSubscriber()
		s.Client("client", WithWill(s.will("will", s.everyProperty()...))).Vanish()
		s.checkEveryProperty(sub.expectRouted("will"), keepsOrderInWill)
	})

	spec("forwarding/request-response", "carries a request to a responder, and its answer back", cites("MQTT-3.3.2-15 MQTT-3.3.2-16").Also(routes).In("5"), func(s *Session) {
		requester := s.Subscriber("requester", s.Topic("reply"), mqtt.QoS0)
		responder := s.Subscriber("responder", s.Topic(), mqtt.QoS0)
		const correlation = "\x00\x01"
		requester.Publish(s.Topic(), mqtt.QoS0, "question", mqtt.Text(mqtt.ResponseTopic, s.Topic("reply")), mqtt.Text(mqtt.CorrelationData, correlation))
		question := responder.expectRouted("question")
		s.Judging("MQTT-3.3.2-15")
		s.Expect(question.Props.Text(mqtt.ResponseTopic)).To(Equal(s.Topic("reply")), "the request's Response Topic")

		responder.Publish(s.Topic("reply"), mqtt.QoS0, "answer", question.Props.Only(mqtt.CorrelationData)...)
		reply := requester.expectRouted("answer")
		s.Judging("MQTT-3.3.2-16")
		s.Expect(reply.Props.Text(mqtt.CorrelationData)).To(Equal(correlation), "the request's Correlation Data in the answer")
	})

	// The broker may close, drop the message or drop the property. The monitor sees if it sends the wildcard on.
	spec("forwarding/wildcard-response-topic", "never sends on a Response Topic with a wildcard", cites("MQTT-3.3.2-14").In("5"), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		pub := s.Client("pub")
		pub.Publish(s.Topic(), mqtt.QoS0, "sound", mqtt.Text(mqtt.ResponseTopic, s.Topic("reply")))
		sub.getMessage("sound")
		pub.send(pub.message(s.Topic(), mqtt.QoS0, "wild", mqtt.Text(mqtt.ResponseTopic, s.Topic("#"))))
		sub.Within(s.Quiet(), carries("wild"))
	})

	const betweenVersions = "delivers between a 3.1.1 client and a 5.0 one"

	spec("forwarding/from-3.1.1", betweenVersions, cites(routes).In("5").Against("every-version"), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1)
		s.client311("pub").Publish(s.Topic(), mqtt.QoS1, text)
		sub.ExpectMessage(text)
	})

	spec("forwarding/to-3.1.1", betweenVersions, cites(routes).In("5").Against("every-version"), func(s *Session) {
		pub := s.Client("pub")
		sub := s.client311("sub")
		sub.subscribe(s.Topic(), mqtt.QoS1)
		pub.Publish(s.Topic(), mqtt.QoS1, text, s.everyProperty()...)
		sub.ExpectMessage(text)
	})
})

// client311 is a client of the older version. The spec is na if the broker takes none.
func (s *Session) client311(label string) *Peer {
	c := s.dial(label, speaking(mqtt.V311))
	c.tryAnyVersion(c.connect)
	if !c.accepted() {
		s.showLoginWorks()
		s.NA("the broker takes no 3.1.1 client")
	}
	return c
}

// everyProperty has User Properties that are out of order, repeated and empty, and binary Correlation Data.
func (s *Session) everyProperty() mqtt.Properties {
	return mqtt.Properties{
		mqtt.User("zone", "2"), mqtt.Num(mqtt.PayloadFormat, 1), mqtt.User("área", ""), mqtt.Text(mqtt.ContentType, "Text/Plain; charset=UTF-8"),
		mqtt.User("zone", "1"), mqtt.Text(mqtt.ResponseTopic, s.Topic("reply")), mqtt.Text(mqtt.CorrelationData, "\x00\xff\xfe id"), mqtt.User("", "nameless"),
		mqtt.User("zone", "2"),
	}
}

// checkEveryProperty judges each property on its own. A broker may add User Properties, so only ours are looked at.
func (s *Session) checkEveryProperty(m *mqtt.Publish, orderRule string) {
	sent := s.everyProperty()
	for _, f := range forwarded {
		s.CheckThat(f.rule, m.Props.Only(f.id)).To(Equal(sent.Only(f.id)))
	}
	ours := sent.Only(mqtt.UserProperty)
	came := slices.DeleteFunc(m.Props.Only(mqtt.UserProperty), func(p mqtt.Property) bool { return !slices.Contains(ours, p) })
	sorted := func(props mqtt.Properties) []mqtt.Property {
		return slices.SortedFunc(slices.Values(props), func(a, b mqtt.Property) int { return cmp.Compare(a.String(), b.String()) })
	}
	if s.CheckThat("MQTT-3.3.2-17", sorted(came)).To(Equal(sorted(ours)), "every User Property") {
		s.CheckThat(orderRule, came).To(Equal(ours), "the User Properties in their order")
	}
}
