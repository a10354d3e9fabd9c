package mqtt

import (
	"fmt"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

var _ = describe("3.2.2.3 CONNACK properties", func() {
	spec("connack/assigned-ids-differ", "assigns each nameless client an identifier of its own", cites("MQTT-3.2.2-16").In("5"), func(s *Session) {
		first := s.namelessClient("first")
		second := s.namelessClient("second")
		s.Expect(second.clientID()).NotTo(BeElementOf("", first.clientID()), "an Assigned Client Identifier of its own")
	})

	spec("connack/assigned-id-resumes", "keeps a session under the identifier that it assigned", cites("MQTT-3.1.3-7").In("5"), func(s *Session) {
		c := s.namelessClient("client", stating(mqtt.SessionExpiry, 60))
		s.Expect(c.clientID()).NotTo(BeEmpty(), "an Assigned Client Identifier")
		c.sessionExpiry(30, mqtt.NeverExpires)
		c.keepSession().Disconnect()
		c.expectResume()
	})

	spec("connack/keep-alive-is-the-clients", "keeps to the client's Keep Alive when it states none of its own",
		cites("MQTT-3.2.2-22").In("5").Takes(4*time.Second).CleanLink(), func(s *Session) {
			c := s.Client("client", silent)
			if c.connack.Props.Has(mqtt.ServerKeepAlive) {
				s.NA("the broker states a Server Keep Alive")
			}
			s.Wait(4*time.Second, c.Ended)
			c.expectServing(fmt.Sprint("a connection that is still served after 4s, with a Keep Alive of ", c.keepAlive()))
		})

	spec("connack/maximum-qos-is-true", "takes messages at the highest QoS that CONNACK allows", cites("MQTT-3.2.2-9").In("5"), func(s *Session) {
		c := s.Subscriber("client", s.Topic(), mqtt.QoS0)
		c.Publish(s.Topic(), mqtt.QoS0, "plain")
		c.getMessage("plain")
		c.client.Publish(&mqtt.Publish{Topic: s.Topic(), QoS: c.Limits().MaximumQoS, Payload: []byte("highest")}, nil)
		wrong, acknowledged := c.tryHandshakes()
		s.Require(acknowledged, "an acknowledgement, as CONNACK allows this QoS", "%s", c.Seen(wrong, wrong != nil))
	})

	spec("connack/subscribe-over-maximum-qos", "grants a subscription that asks for a QoS that it lacks",
		cites("MQTT-3.2.2-10").In("5").Against("maximum-qos-1"), func(s *Session) {
			c, _ := s.clientLackingQoS()
			_, granted := c.TrySubscribe(s.Topic(), mqtt.QoS2)
			s.Require(granted, "a SUBACK that grants a lower QoS", "a refusal")
		})

	spec("connack/publish-over-maximum-qos", "closes the connection on a QoS that it disclaims",
		cites(closesOnViolation).Enforces("MQTT-3.2.2-11").In("5").Against("maximum-qos-1"), func(s *Session) {
			c, lacking := s.clientLackingQoS()
			c.send(c.message(s.Topic(), lacking, "too high"))
			c.expectRefusalFor(mqtt.QoSNotSupported, "a PUBLISH above the Maximum QoS")
		})

	spec("connack/will-over-maximum-qos", "rejects a will at a QoS that it disclaims", cites("MQTT-3.2.2-12").In("5").Against("maximum-qos-1"), func(s *Session) {
		_, lacking := s.clientLackingQoS()
		c := s.dial("will", WithWill(&mqtt.Will{Topic: s.Topic(), QoS: lacking}))
		c.expectRejected("a will above the Maximum QoS", c.connect)
	})

	spec("connack/retain-unavailable", "closes the connection on a RETAIN that it disclaims",
		cites(closesOnViolation).Enforces("MQTT-3.2.2-14").In("5").Against("retain-unavailable"), func(s *Session) {
			c := s.clientLacking(mqtt.RetainAvailable)
			c.send(&mqtt.Publish{Topic: s.Topic(), Retain: true})
			c.expectRefusalFor(mqtt.RetainNotSupported, "RETAIN, which it disclaims")
		})

	spec("connack/will-retain-unavailable", "rejects a retained will if it disclaims RETAIN", cites("MQTT-3.2.2-13").In("5").Against("retain-unavailable"), func(s *Session) {
		s.clientLacking(mqtt.RetainAvailable)
		c := s.dial("will", WithWill(&mqtt.Will{Topic: s.Topic(), Retain: true}))
		c.expectRejected("a retained will", c.connect)
	})

	disclaimed := cites(closesOnViolation).In("5")

	spec("connack/wildcards-unavailable", "does not grant a wildcard if it disclaims them", disclaimed.Against("wildcards-unavailable"), func(s *Session) {
		c := s.clientLacking(mqtt.WildcardsAvailable)
		c.expectNotGranted("a wildcard, which it disclaims", subscribeTo(s.Topic("#")))
	})

	spec("connack/shared-unavailable", "does not grant a shared subscription if it disclaims them", disclaimed.Against("shared-unavailable"), func(s *Session) {
		c := s.clientLacking(mqtt.SharedAvailable)
		c.expectNotGranted("a shared subscription, which it disclaims", subscribeTo(s.sharedFilter("g")))
	})

	spec("connack/subscription-ids-unavailable", "does not grant a Subscription Identifier if it disclaims them",
		disclaimed.Against("subscription-ids-unavailable"), func(s *Session) {
			c := s.clientLacking(mqtt.SubscriptionIDsAvailable)
			request := subscribeTo(s.Topic())
			request.Props = mqtt.Properties{subscriptionID(1)}
			c.expectNotGranted("a Subscription Identifier, which it disclaims", request)
		})

	// The monitor holds a device to the limits that these state.

	clientSpec("client/limits/maximum-qos", "publishes no higher than the Maximum QoS", cites("MQTT-3.2.2-11").In("5").Does(actQoS1), func(s *Session) {
		d := s.accept(withholding, stating(mqtt.MaximumQoS, 0)).admitLate()
		d.witnessOrRefusal("MQTT-3.2.2-11", "published to a server that has only QoS 0")
	})

	clientSpec("client/limits/retain-unavailable", "does not set RETAIN where it is not available", cites("MQTT-3.2.2-14").In("5").Does(actRetain), func(s *Session) {
		d := s.accept(withholding, stating(mqtt.RetainAvailable, 0)).admitLate()
		d.witnessOrRefusal("MQTT-3.2.2-14", "published to a server that does not retain")
	})

	clientSpec("client/limits/packet-size", "does not resend a message that is one byte over a new Maximum Packet Size",
		cites("MQTT-3.2.2-15").In("5").Does(actQoS1), func(s *Session) {
			old := s.persistentDevice(withholding)
			size := s.V.Size(old.publishOrSkip(mqtt.QoS1))
			old.Cut()
			d := old.resumptionOrSkip(stating(mqtt.MaximumPacketSize, uint32(size-1))).admitLate()
			s.Wait(s.Quiet(), d.Ended)
		})

	clientSpec("client/limits/server-keep-alive", "keeps to the Server Keep Alive in place of its own",
		cites("MQTT-3.1.2-21 MQTT-3.2.2-21").In("5").Does(actConnect).Takes(3*time.Second).CleanLink(), func(s *Session) {
			const imposed = 2
			d := s.accept(stating(mqtt.ServerKeepAlive, imposed))
			if own := d.connect.KeepAlive; own > 0 && own <= imposed+1 {
				s.Skip("give the device a Keep Alive of over %d s, so that a shorter one can be told from it", imposed+1)
			}
			d.admit()
			d.expectKeptAlive()
		})
})

// clientLackingQoS logs in, and returns the lowest QoS that the broker disclaims.
func (s *Session) clientLackingQoS() (*Peer, mqtt.QoS) {
	c := s.servedClient("client")
	highest := c.Limits().MaximumQoS
	if highest == mqtt.QoS2 {
		s.NA("the broker has every QoS")
	}
	return c, highest + 1
}

// clientLacking logs in to a broker that disclaims a feature.
func (s *Session) clientLacking(available mqtt.PropertyID) *Peer {
	c := s.servedClient("client")
	if c.connack.Props.Num(available, 1) != 0 {
		s.NA("the broker does not state %v 0", available)
	}
	return c
}
