package sparkplug

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	verbs "github.com/mqdrill/mqdrill/specs/mqtt"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

var _ = brokers.Describe("10.1.4 Aware MQTT server", func() {
	brokers.Spec("aware/compliant", "does all that a compliant broker does", cites(rules.AwareComplies.ID).Takes(5*time.Second), func(s *brokerSession) {
		s.aware().edge.Disconnect()
		for i, c := range compliance {
			label := string(rune('a' + i))
			s.Step("it %s", c.title)
			s.node.Node, s.host.Host = "node"+label, s.Name("host"+label)
			c.body(s)
		}
	})

	for i, kind := range []sp.Type{sp.NBIRTH, sp.DBIRTH} {
		brokers.Spec("aware/"+kind.Slug()+"-topic", "offers each "+kind.String()+" under $sparkplug/certificates", cites(rules.AwareTopic[kind].ID), func(s *brokerSession) {
			born := s.aware()
			topic := sp.Certificates + born.births[i].topic
			m, live := born.observer.Within(s.Quiet(), isOn(topic))
			offered := live && counts(1)(m.(*mqtt.Publish)) || s.isStored(topic, s.Patience(), counts(1))
			s.Require(offered, "the birth on "+topic, "it was not there")
		})

		brokers.Spec("aware/"+kind.Slug()+"-retained", "gives each "+kind.String()+" to a later subscriber, with RETAIN set", cites(rules.AwareRetains[kind].ID), func(s *brokerSession) {
			s.expectStoredBirth(s.aware().births[i], 1)
		})
	}

	brokers.Spec("aware/latest", "replaces the stored births at a rebirth", cites(rules.AwareStores.ID), func(s *brokerSession) {
		edge := s.aware().edge
		rebirths := s.births(2)
		for _, b := range rebirths {
			edge.Publish(b.topic, mqtt.QoS0, b.payload)
		}
		for _, b := range rebirths {
			s.expectStoredBirth(b, 2)
		}
	})

	brokers.Spec("aware/ndeath-timestamp", "stamps an NDEATH with the time of its delivery, if it replaces the timestamp", cites(rules.AwareTime.ID), func(s *brokerSession) {
		s.aware().edge.Disconnect()
		// Far enough back that neither the skew nor a time zone can make it the present.
		registered := s.now() - uint64((48*time.Hour + s.Values.Duration(clockSkew)).Milliseconds())
		topic := s.topic(sp.NDEATH, "")
		observer := s.observer(topic, mqtt.QoS0)
		s.edge(registered).Vanish()
		death, _ := sp.Unmarshal(observer.Get("the NDEATH", isOn(topic)).(*mqtt.Publish).Payload)
		if death.Timestamp == sp.Some(registered) {
			s.NA("it leaves the timestamp as it was registered")
		}
		s.Expect(death.Timestamp.V).To(beTime(s.Session.Session, s.Time()), "the UTC time of delivery")
	})
})

// bornNode is our edge node after its births, with an observer of the topics on which an aware broker offers them.
type bornNode struct {
	edge, observer *verbs.Peer
	births         []birth
}

// tryAware has our edge node born, and reports whether the broker shows any sign of being aware.
func (s *brokerSession) tryAware() (born bornNode, aware bool) {
	born = bornNode{edge: s.edge(s.now()), observer: s.Client("watcher"), births: s.births(1)}
	s.cleanUpBirths(born.births)
	for _, b := range born.births {
		born.observer.TrySubscribe(sp.Certificates+b.topic, mqtt.QoS1)
	}
	for _, b := range born.births {
		born.edge.Publish(b.topic, mqtt.QoS0, b.payload)
	}
	told := s.Wait(s.Quiet(), func() bool { return born.observer.Has(func(p mqtt.Packet) bool { return p.Type() == mqtt.PUBLISH }) })
	return born, told || s.isStored(sp.Certificates+born.births[0].topic, s.Quiet(), counts(1))
}

// aware is [brokerSession.tryAware] for a spec that is na unless the broker is aware, or the profile says so.
func (s *brokerSession) aware() bornNode {
	s.Uses(featureAware)
	born, aware := s.tryAware()
	if !aware && !s.Values.On(featureAware) {
		s.Lacks(featureAware, "it offers no NBIRTH under %s", sp.Certificates)
	}
	return born
}

// counts matches the birth whose metric "Count" has that value, whatever else a broker has added to it.
func counts(value int) func(*mqtt.Publish) bool {
	return func(m *mqtt.Publish) bool {
		p, err := sp.Unmarshal(m.Payload)
		return err == nil && p.Metric("Count") != nil && p.Metric("Count").Value == sp.Long(value)
	}
}

func (s *brokerSession) expectStoredBirth(b birth, count int) {
	topic := sp.Certificates + b.topic
	found := s.isStored(topic, s.Patience(), func(m *mqtt.Publish) bool { return m.Retain && counts(count)(m) })
	s.Require(found, "the latest birth on "+topic+", with RETAIN set", "a new subscriber did not get it")
}
