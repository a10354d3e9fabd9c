package mqtt

import (
	"fmt"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

const (
	deliversAtLowerQoS = "mqtt311:MQTT-3.8.4-6 mqtt5:MQTT-3.8.4-8"
	codeForEachFilter  = "mqtt311:MQTT-3.8.4-5 mqtt5:MQTT-3.8.4-6"
	replacesSeamlessly = "mqtt311:MQTT-3.8.4-3 mqtt5:MQTT-3.8.4-4"
)

var _ = describe("3.8 SUBSCRIBE", func() {
	closesOn("subscribe/flags", "a SUBSCRIBE whose flags are 0000", cites("MQTT-3.8.1-1"),
		func(s *Session) mqtt.Packet { return s.withFlags(subscribeTo(s.Topic()), 0) })
	closesOn("subscribe/no-filter", "a SUBSCRIBE with no filter", cites(closesOnViolation).Enforces("mqtt311:MQTT-3.8.3-3 mqtt5:MQTT-3.8.3-2"),
		func(*Session) mqtt.Packet { return &mqtt.Subscribe{ID: 1} })
	closesOn("subscribe/filter-utf8", "a SUBSCRIBE whose filter is not UTF-8", cites(closesOnBadString).Enforces("MQTT-3.8.3-1"),
		func(s *Session) mqtt.Packet { return subscribeTo(s.Topic(overlong)) })
	closesOn("subscribe/filter-overruns", "a SUBSCRIBE whose filter runs past its end", cites(closesOnViolation).Enforces("MQTT-3.8.3-1"),
		func(s *Session) mqtt.Packet { return s.shortened(subscribeTo(s.Topic("long")), 3) })
	closesOnEach("subscribe/reserved-options", "a SUBSCRIBE with a reserved bit set after its filter", cites("mqtt311:MQTT-3.8.3-4 mqtt5:MQTT-3.8.3-5"), func(s *Session) (all []flawed) {
		lowest := 2
		if s.V == mqtt.V5 {
			lowest = 6
		}
		for bit := 7; bit >= lowest; bit-- {
			request := &mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: s.Topic(), Reserved: 1 << bit}}}
			all = append(all, flawed{"a SUBSCRIBE with bit " + itoa(bit) + " set after its filter", request})
		}
		return all
	})
	closesOn("subscribe/qos3", "a SUBSCRIBE that asks for QoS 3", cites("mqtt311:MQTT-3.8.3-4 mqtt5:MQTT-4.13.1-1"), func(s *Session) mqtt.Packet {
		return &mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: s.Topic(), QoS: 3}}}
	})

	spec("subscribe/acknowledged", "answers a SUBSCRIBE with a SUBACK under its identifier", cites("MQTT-3.8.4-1 MQTT-3.8.4-2"), func(s *Session) {
		c := s.Client("client")
		c.keepUsingID(0x1234)
		c.sendSubscribe(subscribeTo(s.Topic()))
		s.Judging("MQTT-3.8.4-1")
		ack := c.Expect("a SUBACK", is(mqtt.SUBACK))
		s.Judging("MQTT-3.8.4-2")
		s.Expect(ack).To(haveIdentifier(0x1234))
	})

	spec("subscribe/codes-in-order", "acknowledges each of several filters, in their order", cites(codeForEachFilter, "MQTT-3.9.3-1"), func(s *Session) {
		c := s.Client("client")
		var oneByOne []mqtt.Code
		var filters []mqtt.Subscription
		for i, qos := range []mqtt.QoS{2, 0, 1, 0} {
			oneByOne = append(oneByOne, c.requestSubscriptions(mqtt.Subscription{Filter: s.Topic("alone", itoa(i)), QoS: qos})[0])
			filters = append(filters, mqtt.Subscription{Filter: s.Topic("together", itoa(i)), QoS: qos})
		}
		s.Judging(codeForEachFilter)
		together := c.expectCodes(filters...)
		s.Judging("MQTT-3.9.3-1")
		s.Expect(together).To(Equal(oneByOne), "the codes that the filters get one by one")
	})

	// The monitor sees a second SUBACK.
	spec("subscribe/several", "takes several filters in one SUBSCRIBE as so many subscriptions", cites("mqtt311:MQTT-3.8.4-4 mqtt5:MQTT-3.8.4-5"), func(s *Session) {
		sub := s.servedClient("sub")
		pub := s.Client("pub")
		sub.expectCodes(mqtt.Subscription{Filter: s.Topic("1")}, mqtt.Subscription{Filter: s.Topic("2")}, mqtt.Subscription{Filter: s.Topic("3")})
		for _, level := range numbered(3) {
			pub.Publish(s.Topic(level), mqtt.QoS0, level)
			sub.ExpectMessage(level)
		}
	})

	spec("subscribe/denied", "answers for each filter when one of them is not authorised", cites(codeForEachFilter, "MQTT-3.9.3-1"), func(s *Session) {
		denied := s.deniedTopic()
		c := s.Subscriber("client", s.Topic(), mqtt.QoS0)
		c.sendSubscribe(&mqtt.Subscribe{Filters: []mqtt.Subscription{{Filter: denied}, {Filter: s.Topic("allowed")}}})
		ack, answered := c.Await(is(mqtt.SUBACK))
		if !answered && c.HungUp() {
			s.NA("the broker closes over a filter that it does not authorise")
		}
		s.Judging(codeForEachFilter)
		s.Require(answered && len(ack.(*mqtt.Suback).Codes) == 2, "a SUBACK with a code for each of the 2 filters", "%s", c.Seen(ack, answered))
		s.Judging("MQTT-3.9.3-1")
		codes := ack.(*mqtt.Suback).Codes
		s.Require(codes[0].Failed() || !codes[1].Failed(), "a failure for the first filter, if for any", "the codes %d", codes)
	})

	for published := range mqtt.QoS(3) {
		for granted := range mqtt.QoS(3) {
			lower := min(published, granted)
			spec(fmt.Sprintf("subscribe/qos%d-to-%d", published, granted),
				fmt.Sprintf("delivers a QoS %d message to a QoS %d subscription at QoS %d", published, granted, lower),
				cites(deliversAtLowerQoS).Also(routes), func(s *Session) {
					sub := s.Subscriber("sub", s.Topic(), granted)
					pub := s.Subscriber("pub", s.Topic("unheard"), published) // its grant shows that the broker has this QoS
					pub.Publish(s.Topic(), published, "graded")
					s.Expect(sub.expectRouted("graded")).To(haveQoS(lower))
				})
		}
	}

	for _, c := range []struct {
		slug     string
		old, new mqtt.QoS
	}{{"subscribe/again-lowers", 1, 0}, {"subscribe/again-raises", 0, 1}} {
		spec(c.slug, "replaces a subscription whose filter is given again with another QoS", cites("MQTT-3.8.4-3"), func(s *Session) {
			s.usesQoS(mqtt.QoS1)
			sub := s.Subscriber("sub", s.Topic(), c.old)
			sub.expectSubscribed(mqtt.Subscription{Filter: s.Topic(), QoS: c.new})
			s.Client("pub").Publish(s.Topic(), mqtt.QoS1, "regraded")
			first := sub.ExpectMessage("regraded")
			s.Sleep(s.Quiet()) // for a copy at the other QoS
			for _, m := range append(sub.messages(), first) {
				s.Expect(m).To(haveQoS(c.new), "the message at the new QoS only")
			}
		})
	}

	spec("subscribe/again-retained", "sends the retained message again when a filter is given again", cites(replacesSeamlessly), func(s *Session) {
		s.selfSubscriber(s.Topic()).store(s.Topic(), mqtt.QoS1, "kept")
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		sub.getMessage("kept")
		sub.expectSubscribed(mqtt.Subscription{Filter: s.Topic()})
		sub.ExpectMessage("kept")
	})

	spec("subscribe/again-loses-nothing", "loses no message while a subscription is replaced", cites(replacesSeamlessly), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1)
		pub := s.Client("pub")
		sent := numbered(10)
		for _, payload := range sent {
			sub.sendSubscribe(&mqtt.Subscribe{Filters: []mqtt.Subscription{{Filter: s.Topic(), QoS: mqtt.QoS1}}})
			pub.ExpectPublish(s.Topic(), mqtt.QoS1, payload)
			sub.Expect("a SUBACK", is(mqtt.SUBACK))
		}
		s.Expect(sub.receive(sent...)).To(havePayloads(sent...).InAnyOrder().AtLeastOnce())
	})

	spec("subscribe/wildcards-refused", "refuses a filter with a wildcard if it has no wildcards",
		cites("MQTT-3.8.3-2").In("3.1.1").Against("refuses-wildcards"), func(s *Session) {
			pub := s.selfSubscriber(s.Topic("a"))
			sub := s.Client("sub")
			if _, granted := sub.TrySubscribe(s.Topic("+"), mqtt.QoS0); !granted {
				return
			}
			pub.Publish(s.Topic("a"), mqtt.QoS0, "wild")
			pub.getMessage("wild")
			sub.Expect("a failure code, or else the messages that the filter matches", carries("wild"))
			s.NA("the broker has wildcards")
		})
})

// expectCodes subscribes to several filters at once, and requires a SUBACK with a code for each.
func (p *Peer) expectCodes(filters ...mqtt.Subscription) []mqtt.Code {
	p.sendSubscribe(&mqtt.Subscribe{Filters: filters})
	codes := p.Expect("a SUBACK", is(mqtt.SUBACK)).(*mqtt.Suback).Codes
	p.s.Expect(len(codes)).To(Equal(len(filters)), "as many codes as filters")
	return codes
}
