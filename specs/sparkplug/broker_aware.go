package sparkplug

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs"
	specmqtt "github.com/mqdrill/mqdrill/specs/mqtt"
)

// counts matches the birth with that value, whatever else a broker has added to it.
func counts(value int) func(*mqtt.Publish) bool {
	return func(m *mqtt.Publish) bool {
		p, err := sp.Unmarshal(m.Payload)
		return err == nil && p.Metric("Count") != nil && p.Metric("Count").Value == sp.Long(value)
	}
}

// certified is our edge node after its births, with one who has watched for their certificates.
type certified struct {
	edge, watcher *specmqtt.Peer
	births        []*mqtt.Publish
}

// certify has our edge node born, and reports whether the broker shows any sign of being aware.
func (s *brokerSession) certify() (c certified, aware bool) {
	c = certified{edge: s.edge(s.now()), watcher: s.Client("watcher"), births: s.births(1)}
	s.forgets(c.births)
	for _, birth := range c.births {
		grants(c.watcher, sp.Certificates+birth.Topic)
	}
	c.edge.Send(s.V.Append(s.V.Encode(c.births[0]), c.births[1]))
	told := s.Wait(s.Quiet(), func() bool {
		return slices.ContainsFunc(c.watcher.Waiting, func(l specs.Letter[mqtt.Packet]) bool { return l.Packet.Type() == mqtt.PUBLISH })
	})
	return c, told || s.stored(sp.Certificates+c.births[0].Topic, s.Quiet(), counts(1)) != nil
}

// aware is [brokerSession.certify] for a spec that is na unless the broker is aware, or the profile says so.
func (s *brokerSession) aware() certified {
	s.Uses(featureAware)
	c, aware := s.certify()
	if !aware && !s.Values.On(featureAware) {
		s.Lacks(featureAware, "it offers no NBIRTH under %s", sp.Certificates)
	}
	return c
}

func probe(base *specs.Session) {
	s := newBrokerSession(base)
	_, aware := s.certify()
	s.Has(featureAware, aware)
}

var _ = brokers.Describe("10.1.4 Aware MQTT server", func() {
	brokers.Spec("aware/compliant", "does all that a compliant broker does", cites(sp.AwareComplies).Takes(5*time.Second), func(s *brokerSession) {
		s.aware().edge.Disconnect()
		for i, c := range compliance {
			label := string(rune('a' + i))
			s.Step("it %s", c.title)
			s.node.Node, s.host.Host = "node"+label, s.Name("host"+label)
			c.body(s)
		}
	})

	for i, kind := range []sp.Type{sp.NBIRTH, sp.DBIRTH} {
		brokers.Spec("aware/"+kind.Slug()+"-topic", "offers each "+kind.String()+" under $sparkplug/certificates", cites(sp.AwareTopic[kind]), func(s *brokerSession) {
			c := s.aware()
			topic := sp.Certificates + c.births[i].Topic
			m, live := c.watcher.Within(s.Quiet(), on(topic))
			s.Require(live && counts(1)(m.(*mqtt.Publish)) || s.stored(topic, s.Patience(), counts(1)) != nil, "the birth on "+topic, "it was not there")
		})
		brokers.Spec("aware/"+kind.Slug()+"-retained", "gives each "+kind.String()+" to a later subscriber, with RETAIN set", cites(sp.AwareRetains[kind]), func(s *brokerSession) {
			topic := sp.Certificates + s.aware().births[i].Topic
			m := s.stored(topic, s.Patience(), func(m *mqtt.Publish) bool { return m.Retain && counts(1)(m) })
			s.Require(m != nil, "the birth on "+topic+", with RETAIN set", "no such message came")
		})
	}

	brokers.Spec("aware/latest", "replaces the stored births at a rebirth", cites(sp.AwareStores), func(s *brokerSession) {
		c := s.aware()
		for _, birth := range s.births(2) {
			c.edge.Send(s.V.Encode(birth))
		}
		for _, birth := range c.births {
			m := s.stored(sp.Certificates+birth.Topic, s.Patience(), func(m *mqtt.Publish) bool { return m.Retain && counts(2)(m) })
			s.Require(m != nil, "the latest birth on "+sp.Certificates+birth.Topic, "a new subscriber did not get it")
		}
	})

	brokers.Spec("aware/ndeath-timestamp", "stamps an NDEATH with the time of its delivery, if it replaces the timestamp", cites(sp.AwareTime), func(s *brokerSession) {
		s.aware().edge.Disconnect()
		// Far enough back that neither the skew nor a time zone can make it the present.
		registered := s.now() - uint64((48*time.Hour + s.Values.Duration(clockSkew)).Milliseconds())
		observer := s.Subscriber("observer", s.topic(sp.NDEATH, ""), mqtt.QoS0)
		s.edge(registered).Vanish()
		death, _ := sp.Unmarshal(observer.Get("the NDEATH", isPacket(mqtt.PUBLISH)).(*mqtt.Publish).Payload)
		if death.Timestamp == sp.Some(registered) {
			s.NA("it leaves the timestamp as it was registered")
		}
		s.Require(!skewed(s.Session.Session, death.Timestamp.V, s.Time()), "that "+sp.AwareTime.Says, "it says %s", offset(death.Timestamp.V, s.Time()))
	})
})
