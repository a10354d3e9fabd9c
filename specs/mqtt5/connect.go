package mqtt5

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

// anonymous logs in with an empty client identifier, which a broker need not take.
func anonymous(s *session, label string, opts ...shared.Option) *peer {
	c := s.Open(label, append(opts, shared.ClientID(""))...)
	if ack := c.Try(); ack == nil || ack.Code != mqtt.Success {
		s.Client("named") // not because it is at a limit
		s.NA("the broker takes no empty client identifier")
	}
	s.Require(c.ClientID() != "", "an Assigned Client Identifier", "CONNACK has none")
	return c
}

var _ = book.Describe("3.1.2.11 CONNECT properties", func() {
	book.Spec("connect/no-response-information", "gives no Response Information when asked not to", cites("3.1.2-28"), func(s *session) {
		s.Client("client", stating(mqtt.RequestResponseInformation, 0)) // the monitor judges
	})

	book.Spec("connect/no-problem-information", "explains nothing in its acknowledgements when asked not to",
		cites("3.1.2-29").Against("explains-everything"), func(s *session) {
			c := s.Subscriber("client", s.Topic(), mqtt.QoS1, stating(mqtt.RequestProblemInformation, 0))
			c.Publish(s.Topic("nobody"), mqtt.QoS1, "unheard")
			c.Unsubscribe(s.Topic(), s.Topic("unknown"))
			c.Ack(mqtt.PUBREL, 999)
			c.Within(s.Quiet(), shared.Is(mqtt.PUBCOMP)) // the monitor judges
		})
})

var _ = book.Describe("3.2.2.3 CONNACK properties", func() {
	book.Spec("connack/assigned-ids-differ", "assigns each nameless client an identifier of its own", cites("3.2.2-16"), func(s *session) {
		first, second := anonymous(s, "first"), anonymous(s, "second")
		s.Require(first.ClientID() != second.ClientID(), "two different identifiers", "both are %q", first.ClientID())
	})

	book.Spec("connack/assigned-id-resumes", "keeps a session under the identifier that it assigned", cites("3.1.3-7"), func(s *session) {
		c := anonymous(s, "client", stating(mqtt.SessionExpiry, 60))
		grantedExpiry(s, c, 30, mqtt.NeverExpires)
		furnished(s, c).Disconnect()
		back := c.Reconnect(resuming)
		s.Require(back.Connack.SessionPresent, "Session Present 1 for the assigned identifier", "Session Present 0")
	})

	book.Spec("connack/keep-alive-is-the-clients", "keeps to the client's Keep Alive when it states none of its own",
		cites("3.2.2-22").Takes(4*time.Second).CleanLink(), func(s *session) {
			c := s.Client("client", shared.KeepAlive(10), shared.Silent)
			if c.Connack.Props.Has(mqtt.ServerKeepAlive) {
				s.NA("the broker states a Server Keep Alive")
			}
			s.Wait(4*time.Second, c.Ended)
			c.Send(&mqtt.Pingreq{})
			c.Expect("a connection that is still served after 4 s of a 10 s Keep Alive", shared.Is(mqtt.PINGRESP))
		})

	book.Spec("connack/maximum-qos-is-true", "takes messages at the highest QoS that CONNACK allows", cites("3.2.2-9"), func(s *session) {
		c := s.Subscriber("client", s.Topic(), mqtt.QoS0)
		c.Publish(s.Topic(), mqtt.QoS0, "plain")
		c.GetMessage("plain")
		m := c.Message(s.Topic(), limits(c).MaximumQoS, "highest")
		if m.QoS == mqtt.QoS0 {
			return
		}
		c.Send(m)
		const acceptable = "an acknowledgement, as CONNACK allows this QoS"
		ack := c.Expect(acceptable, shared.Is(shared.AnswerTo(m.QoS))).(*mqtt.Ack)
		if s.Require(!ack.Code.Failed(), acceptable, "%s", mqtt.V5.Summary(ack)); m.QoS == mqtt.QoS2 {
			c.Ack(mqtt.PUBREL, m.ID)
		}
	})

	// overQoS logs in, and returns the lowest QoS that the broker disclaims.
	overQoS := func(s *session) (*peer, mqtt.QoS) {
		c := s.Served("client")
		if limits(c).MaximumQoS == mqtt.QoS2 {
			s.NA("the broker has every QoS")
		}
		return c, limits(c).MaximumQoS + 1
	}
	book.Spec("connack/subscribe-over-maximum-qos", "grants a subscription that asks for a QoS that it lacks",
		cites("3.2.2-10").Against("maximum-qos-1"), func(s *session) {
			c, _ := overQoS(s)
			c.Send(&mqtt.Subscribe{ID: c.NextID(), Filters: []mqtt.Subscription{{Filter: s.Topic(), QoS: mqtt.QoS2}}})
			const acceptable = "a SUBACK that grants a lower QoS"
			ack := c.Expect(acceptable, shared.Is(mqtt.SUBACK)).(*mqtt.Suback)
			s.Require(!ack.Codes[0].Failed(), acceptable, "%s", mqtt.V5.Summary(ack))
		})
	book.Spec("connack/publish-over-maximum-qos", "closes the connection on a QoS that it disclaims",
		refuses("3.2.2-11").Against("maximum-qos-1"), func(s *session) {
			c, qos := overQoS(s)
			c.Send(c.Message(s.Topic(), qos, "too high"))
			expectRefusal(s, c, "a PUBLISH above the Maximum QoS", mqtt.QoSNotSupported)
		})
	book.Spec("connack/will-over-maximum-qos", "rejects a will at a QoS that it disclaims", cites("3.2.2-12").Against("maximum-qos-1"), func(s *session) {
		_, qos := overQoS(s)
		expectRejected(s.Open("testator", shared.Will(&mqtt.Will{Topic: s.Topic(), QoS: qos})), "a will above the Maximum QoS")
	})

	// without logs in to a broker that disclaims a feature.
	without := func(s *session, available mqtt.PropertyID) *peer {
		c := s.Served("client")
		if c.Connack.Props.Num(available, 1) != 0 {
			s.NA("the broker does not state %v 0", available)
		}
		return c
	}
	book.Spec("connack/retain-unavailable", "closes the connection on a RETAIN that it disclaims",
		refuses("3.2.2-14").Against("retain-unavailable"), func(s *session) {
			c := without(s, mqtt.RetainAvailable)
			c.Send(&mqtt.Publish{Topic: s.Topic(), Retain: true})
			expectRefusal(s, c, "RETAIN, which it disclaims", mqtt.RetainNotSupported)
		})
	book.Spec("connack/will-retain-unavailable", "rejects a retained will if it disclaims RETAIN",
		cites("3.2.2-13").Against("retain-unavailable"), func(s *session) {
			without(s, mqtt.RetainAvailable)
			expectRejected(s.Open("testator", shared.Will(&mqtt.Will{Topic: s.Topic(), Retain: true})), "a retained will")
		})
	for _, f := range []struct {
		name, what string
		available  mqtt.PropertyID
		filter     func(*session) string
		props      mqtt.Properties
	}{
		{"wildcards", "a wildcard", mqtt.WildcardsAvailable, func(s *session) string { return s.Topic("#") }, nil},
		{"shared", "a shared subscription", mqtt.SharedAvailable, func(s *session) string { return share(s, "g") }, nil},
		{"subscription-ids", "a Subscription Identifier", mqtt.SubscriptionIDsAvailable, func(s *session) string { return s.Topic() }, tagged(1)},
	} {
		book.Spec("connack/"+f.name+"-unavailable", "does not grant "+f.what+" if it disclaims them",
			refuses("").Against(f.name+"-unavailable"), func(s *session) {
				request := &mqtt.Subscribe{Props: f.props, Filters: []mqtt.Subscription{{Filter: f.filter(s)}}}
				expectDeclined(s, without(s, f.available), request, f.what+", which it disclaims")
			})
	}
})
