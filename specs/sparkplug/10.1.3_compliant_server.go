package sparkplug

import (
	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
	verbs "github.com/mqdrill/mqdrill/specs/mqtt"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

// compliance is the specs of a compliant broker. An aware one is put through them all again.
var compliance = []struct {
	slug, title string
	rule        *rules.Rule
	body        func(*brokerSession)
}{
	{"broker/qos0", "carries births at QoS 0, unchanged", rules.CarriesQoS0, func(s *brokerSession) {
		births := s.births(1)[:1]
		nbirth := births[0]
		observer := s.observer(nbirth.topic, mqtt.QoS0)
		edge := s.edge(s.now())
		s.cleanUpBirths(births)
		edge.Publish(nbirth.topic, mqtt.QoS0, nbirth.payload)
		// QoS 0 may lose one, so it is sent twice more.
		again := func(n int) {
			if n > 0 {
				edge.Publish(nbirth.topic, mqtt.QoS0, nbirth.payload)
			}
		}
		defer sim.Retransmit(s, sim.Doubling(s.Patience()/8, 2), again, nil).Stop()
		observer.ExpectMessage(nbirth.payload)
	}},

	{"broker/qos1", "carries STATE at QoS 1", rules.CarriesQoS1, func(s *brokerSession) {
		observer := s.observer(s.host.String(), mqtt.QoS1)
		online := s.state(true)
		s.Client("host").ExpectPublish(s.host.String(), mqtt.QoS1, online)
		s.Expect(observer.ExpectMessage(online)).To(beLiveAtQoS1())
	}},

	{"broker/will/ndeath", "publishes a lost edge node's NDEATH at QoS 1", rules.KeepsWills, func(s *brokerSession) {
		topic := s.topic(sp.NDEATH, "")
		observer := s.observer(topic, mqtt.QoS1)
		s.edge(s.now()).Vanish()
		m := observer.Expect("the NDEATH of an edge node that was cut off", isOn(topic)).(*mqtt.Publish)
		s.Expect(m).To(beLiveAtQoS1())
		death, _ := sp.Unmarshal(m.Payload) // what cannot be read has no bdSeq
		s.Expect(death.BdSeq()).To(Equal(sp.Some[uint64](0)), "the will's bdSeq")
	}},

	{"broker/will/state", "publishes and retains a lost host's STATE", rules.KeepsWills, func(s *brokerSession) {
		observer := s.observer(s.host.String(), mqtt.QoS1)
		s.expectRetainAvailable(observer)
		offline := s.state(false)
		s.Client("host", verbs.WithWill(&mqtt.Will{Topic: s.host.String(), QoS: mqtt.QoS1, Retain: true, Payload: []byte(offline)})).Vanish()
		s.Expect(observer.ExpectMessage(offline)).To(beLiveAtQoS1())
		s.expectRetainedState(offline)
	}},

	{"broker/will/discarded", "publishes no NDEATH after a DISCONNECT", rules.KeepsWills, func(s *brokerSession) {
		topic := s.topic(sp.NDEATH, "")
		observer := s.observer(topic, mqtt.QoS0)
		s.edge(s.now()).Disconnect()
		if will, came := observer.Within(s.Quiet(), isOn(topic)); came {
			s.FailAs(reports.Leak, "no will after a DISCONNECT", "%s", observer.Show(will))
		}
		s.edge(s.now()).Vanish()
		observer.Expect("the will of a connection that was cut", isOn(topic))
	}},

	{"broker/retain", "keeps the latest STATE for new subscribers, until it is cleared", rules.Retains, func(s *brokerSession) {
		host, topic := s.Client("host"), s.host.String()
		s.expectRetainAvailable(host)
		for _, state := range []string{s.state(true), s.state(false)} {
			host.Retain(topic, mqtt.QoS1, state)
			s.expectRetainedState(state)
		}
		host.Retain(topic, mqtt.QoS1, "")
		if s.isStored(topic, s.Quiet(), isRetained) {
			s.Sleep(2 * s.Quiet()) // the store may lag
			s.Require(!s.isStored(topic, s.Quiet(), isRetained), "no retained message once an empty one has cleared it", "a new subscriber still got one")
		}
	}},
}

var _ = brokers.Describe("10.1.3 Compliant MQTT server", func() {
	for _, c := range compliance {
		brokers.Spec(c.slug, c.title, cites(c.rule.ID), c.body)
	}
})
