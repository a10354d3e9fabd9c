package sparkplug

import (
	"bytes"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs"
	specmqtt "github.com/mqdrill/mqdrill/specs/mqtt"
)

// brokerSession is one run of a spec of a broker. We play its edge node, its host and their
// observers, under a group id and a host id that are the session's own.
type brokerSession struct {
	*specmqtt.Session
	node, host sp.Topic
}

func newBrokerSession(base *specs.Session) *brokerSession {
	v := mqtt.V311
	if base.Target.Params["mqtt"] == "5" {
		v = mqtt.V5
	}
	return &brokerSession{specmqtt.NewSession(base, v), sp.Topic{Group: base.Name(""), Node: "node"}, sp.StateTopic(base.Name("host"))}
}

func hello(base *specs.Session) {
	s := newBrokerSession(base)
	p := s.FirstClient("; the URL's mqtt=3.1.1 or mqtt=5 picks the version")
	s.Hold(nil)
	p.Disconnect()
}

func isPacket(t mqtt.Type) func(mqtt.Packet) bool { return func(p mqtt.Packet) bool { return p.Type() == t } }

func (s *brokerSession) topic(kind sp.Type, device string) string {
	return s.node.As(kind, device).String()
}

func (s *brokerSession) now() uint64 { return sp.Millis(s.Time()) }

// observer subscribes to a filter. A broker that will not carry its QoS is on trial for that.
func (s *brokerSession) observer(label, filter string, qos mqtt.QoS) *specmqtt.Peer {
	p := s.Client(label)
	code, ok := p.TrySubscribe(filter, qos)
	if !ok {
		s.Inconclusive("the broker refuses %s; our user needs the use of %s/#", codec.Brief(filter), sp.Namespace)
	}
	s.Require(code == qos, "a subscription at QoS 1", "it granted only QoS 0")
	return p
}

// retains requires that a 5.0 broker has not disclaimed retained messages.
func (s *brokerSession) retains(p *specmqtt.Peer) {
	s.Require(!p.Limits().NoRetain, "retained messages", "its CONNACK has Retain Available 0")
}

// edge connects our edge node, with a will of that timestamp, and subscribes to its commands.
func (s *brokerSession) edge(timestamp uint64) *specmqtt.Peer {
	p := s.Client("edge", specmqtt.WithWill(&mqtt.Will{Topic: s.topic(sp.NDEATH, ""), QoS: mqtt.QoS1, Payload: sp.Death(0, timestamp).Marshal()}))
	p.TrySubscribe(s.topic(sp.NCMD, ""), mqtt.QoS1)
	return p
}

// births returns an NBIRTH and a DBIRTH whose metrics have a value that tells them from others.
func (s *brokerSession) births(value int) []*mqtt.Publish {
	payload := func(seq uint64, metrics ...sp.Metric) []byte {
		metrics = append(metrics, sp.NewMetric("Count", sp.Int64, sp.Long(value)))
		for i := range metrics {
			metrics[i].Timestamp = sp.Some(s.now())
		}
		return (&sp.Payload{Timestamp: sp.Some(s.now()), Seq: sp.Some(seq), Metrics: metrics}).Marshal()
	}
	return []*mqtt.Publish{
		{Topic: s.topic(sp.NBIRTH, ""), Payload: payload(0, sp.NewMetric(sp.BdSeq, sp.Int64, sp.Long(0)), sp.NewMetric(sp.Rebirth, sp.Boolean, sp.Bool(false)))},
		{Topic: s.topic(sp.DBIRTH, "device"), Payload: payload(1)},
	}
}

// state returns our host's STATE.
func (s *brokerSession) state(online bool) string {
	return string(sp.State{Online: online, Timestamp: s.now()}.Marshal())
}

func on(topic string) func(mqtt.Packet) bool {
	return func(p mqtt.Packet) bool {
		m, ok := p.(*mqtt.Publish)
		return ok && m.Topic == topic
	}
}

// carried requires a message to have come at a QoS, and with RETAIN as given.
func (s *brokerSession) carried(m mqtt.Packet, qos mqtt.QoS, retain bool) {
	p := m.(*mqtt.Publish)
	acceptable := map[bool]string{true: "RETAIN set on a stored message", false: "RETAIN clear on a message that was not stored"}[retain]
	s.Require(p.QoS == qos, "the message at the QoS of both its publisher and the subscription", "%s", s.V.Summary(p))
	s.Require(p.Retain == retain, acceptable, "%s", s.V.Summary(p))
}

// grants subscribes to a topic that the broker may refuse, even by closing, as some do with one that starts with $.
func grants(p *specmqtt.Peer, topic string) bool {
	_, ok := p.TrySubscribe(topic, mqtt.QoS1)
	return ok
}

// stored subscribes anew until the broker, whose store may lag, gives a message that matches. It returns nil if it never does.
func (s *brokerSession) stored(topic string, within time.Duration, match func(*mqtt.Publish) bool) (found *mqtt.Publish) {
	p := s.Client("late")
	for deadline, wait := s.Now()+within, s.Quiet()/4; found == nil && s.Now() < deadline && !p.Ended(); wait *= 2 {
		if !grants(p, topic) {
			break
		}
		if m, ok := p.Within(min(wait, deadline-s.Now()), func(in mqtt.Packet) bool { return on(topic)(in) && match(in.(*mqtt.Publish)) }); ok {
			found = m.(*mqtt.Publish)
		}
	}
	p.Disconnect()
	return found
}

// retained requires that a new subscriber gets this STATE as a retained message.
func (s *brokerSession) retained(state string) {
	m := s.stored(s.host.String(), s.Patience(), func(m *mqtt.Publish) bool { return m.Retain && string(m.Payload) == state })
	s.Require(m != nil, "the latest STATE, with RETAIN set, for a new subscriber", "no such message came")
}

// compliance are the checks of a compliant broker.
var compliance = []struct {
	slug, title string
	rule        *sp.Rule
	body        func(*brokerSession)
}{
	{"qos0", "carries births at QoS 0, unchanged", sp.CarriesQoS0, func(s *brokerSession) {
		births := s.births(1)
		observer := s.observer("observer", births[0].Topic, mqtt.QoS0)
		edge := s.edge(s.now())
		s.forgets(births[:1])
		// QoS 0 may lose one, so it has three tries.
		for try := range 3 {
			edge.Send(s.V.Encode(births[0]))
			if m, ok := observer.Within(s.Patience()>>(2-try)/2, on(births[0].Topic)); ok {
				s.Require(bytes.Equal(m.(*mqtt.Publish).Payload, births[0].Payload), "the NBIRTH as it was published", "%s", s.V.Summary(m))
				return
			}
		}
		s.Fail("the NBIRTH to reach its subscriber", "three were published, and %s", observer.Silence())
	}},
	{"qos1", "carries STATE at QoS 1", sp.CarriesQoS1, func(s *brokerSession) {
		observer, host, state := s.observer("observer", s.host.String(), mqtt.QoS1), s.Client("host"), s.state(true)
		host.ExpectPublish(s.host.String(), mqtt.QoS1, state)
		s.carried(observer.ExpectMessage(state), mqtt.QoS1, false)
	}},
	{"will/ndeath", "publishes a lost edge node's NDEATH at QoS 1", sp.KeepsWills, func(s *brokerSession) {
		m, death := s.death(s.now())
		s.carried(m, mqtt.QoS1, false)
		s.Require(death.BdSeq() == sp.Some[uint64](0), "the will's bdSeq", "%s", s.V.Summary(m))
	}},
	{"will/state", "publishes and retains a lost host's STATE", sp.KeepsWills, func(s *brokerSession) {
		observer, state := s.observer("observer", s.host.String(), mqtt.QoS1), s.state(false)
		s.retains(observer)
		s.Client("host", specmqtt.WithWill(&mqtt.Will{Topic: s.host.String(), QoS: mqtt.QoS1, Retain: true, Payload: []byte(state)})).Vanish()
		s.carried(observer.ExpectMessage(state), mqtt.QoS1, false)
		s.retained(state)
	}},
	{"will/discarded", "publishes no NDEATH after a DISCONNECT", sp.KeepsWills, func(s *brokerSession) {
		observer := s.Subscriber("observer", s.topic(sp.NDEATH, ""), mqtt.QoS0)
		s.edge(s.now()).Disconnect()
		m, came := observer.Within(s.Quiet(), isPacket(mqtt.PUBLISH))
		if came {
			s.Fail("no will after a DISCONNECT", "%s", s.V.Summary(m))
		}
		s.edge(s.now()).Vanish()
		observer.Expect("the will of a connection that was cut", isPacket(mqtt.PUBLISH))
	}},
	{"retain", "keeps the latest STATE for new subscribers, until it is cleared", sp.Retains, func(s *brokerSession) {
		host, topic := s.Client("host"), s.host.String()
		s.retains(host)
		for _, state := range []string{s.state(true), s.state(false)} {
			host.Retain(topic, mqtt.QoS1, state)
			s.retained(state)
		}
		host.Retain(topic, mqtt.QoS1, "")
		left := func() *mqtt.Publish {
			return s.stored(topic, s.Quiet(), func(m *mqtt.Publish) bool { return m.Retain })
		}
		if left() != nil {
			s.Sleep(2 * s.Quiet())
			s.Require(left() == nil, "no retained message once an empty one has cleared it", "a new subscriber still got one")
		}
	}},
}

// death cuts our edge node off, and requires its NDEATH.
func (s *brokerSession) death(timestamp uint64) (*mqtt.Publish, *sp.Payload) {
	observer := s.observer("observer", s.topic(sp.NDEATH, ""), mqtt.QoS1)
	s.edge(timestamp).Vanish()
	m := observer.Expect("the NDEATH of an edge node that was cut off", on(s.topic(sp.NDEATH, ""))).(*mqtt.Publish)
	payload, _ := sp.Unmarshal(m.Payload) // what cannot be read lacks what is looked for
	return m, payload
}

var _ = brokers.Describe("10.1.3 Compliant MQTT server", func() {
	for _, c := range compliance {
		brokers.Spec("broker/"+c.slug, c.title, cites(c.rule), c.body)
	}
})

// forgets has the clean-up remove what an aware broker stores of some births.
func (s *brokerSession) forgets(births []*mqtt.Publish) {
	s.Defer(func() {
		kept := func(birth *mqtt.Publish) bool {
			return s.stored(sp.Certificates+birth.Topic, s.Quiet()/2, func(m *mqtt.Publish) bool { return m.Retain }) != nil
		}
		if !slices.ContainsFunc(births, kept) {
			return
		}
		p := s.Client("tidy")
		for _, birth := range births {
			p.Conn.Send(s.V.Encode(&mqtt.Publish{Topic: sp.Certificates + birth.Topic, Retain: true}))
		}
		p.Send(s.V.Encode(&mqtt.Pingreq{}))
		p.Await(isPacket(mqtt.PINGRESP))
		p.Disconnect()
		if slices.ContainsFunc(births, kept) {
			s.Inconclusive("the broker does not let us clear the births of the group %s under %s", s.node.Group, sp.Certificates)
		}
	})
}
