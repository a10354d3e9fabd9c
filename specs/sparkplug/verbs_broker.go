package sparkplug

import (
	"slices"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs"
	verbs "github.com/mqdrill/mqdrill/specs/mqtt"
)

// brokerSession is one run of a spec of a broker. We play its edge node, its host and their
// observers, under a group id and a host id that are the session's own.
type brokerSession struct {
	*verbs.Session
	node, host sp.Topic
}

func newBrokerSession(base *specs.Session) *brokerSession {
	v := mqtt.V311
	if base.Target.Params["mqtt"] == "5" {
		v = mqtt.V5
	}
	return &brokerSession{verbs.NewSession(base, v), sp.Topic{Group: base.Name(""), Node: "node"}, sp.StateTopic(base.Name("host"))}
}

func hello(base *specs.Session) {
	s := newBrokerSession(base)
	p := s.FirstClient("; the URL's mqtt=3.1.1 or mqtt=5 picks the version")
	s.Hold(nil)
	p.Disconnect()
}

func probe(base *specs.Session) {
	s := newBrokerSession(base)
	_, aware := s.tryAware()
	s.Has(featureAware, aware)
}

func (s *brokerSession) topic(kind sp.Type, device string) string {
	return s.node.As(kind, device).String()
}

func (s *brokerSession) now() uint64 { return sp.Millis(s.Time()) }

// observer subscribes to a topic. A broker that will not carry its QoS is on trial for that.
func (s *brokerSession) observer(topic string, qos mqtt.QoS) *verbs.Peer {
	p := s.Client("observer")
	granted, ok := p.TrySubscribe(topic, qos)
	if !ok {
		s.Inconclusive("the broker refuses a subscription to %s; our user needs the use of %s/#", codec.Brief(topic), sp.Namespace)
	}
	s.Expect(granted).To(Equal(qos), "a subscription at the QoS that Sparkplug needs")
	return p
}

// expectRetainAvailable requires that a 5.0 broker has not disclaimed retained messages.
func (s *brokerSession) expectRetainAvailable(p *verbs.Peer) {
	s.expectRetaining(!p.Limits().NoRetain, "its CONNACK has Retain Available 0")
}

func (s *brokerSession) expectRetaining(retains bool, seen string) {
	s.Require(retains, "the latest STATE, with RETAIN set, for a new subscriber", "%s", seen)
}

// edge connects our edge node, with a will of that timestamp, and subscribes to its commands.
func (s *brokerSession) edge(timestamp uint64) *verbs.Peer {
	p := s.Client("edge", verbs.WithWill(&mqtt.Will{Topic: s.topic(sp.NDEATH, ""), QoS: mqtt.QoS1, Payload: sp.Death(0, timestamp).Marshal()}))
	p.TrySubscribe(s.topic(sp.NCMD, ""), mqtt.QoS1)
	return p
}

// birth is an NBIRTH or a DBIRTH of ours.
type birth struct{ topic, payload string }

// births returns an NBIRTH and a DBIRTH whose metric "Count" has a value that tells them from others.
func (s *brokerSession) births(count int) []birth {
	payload := func(seq uint64, metrics ...sp.Metric) string {
		metrics = append(metrics, sp.NewMetric("Count", sp.Int64, sp.Long(count)))
		for i := range metrics {
			metrics[i].Timestamp = sp.Some(s.now())
		}
		return string((&sp.Payload{Timestamp: sp.Some(s.now()), Seq: sp.Some(seq), Metrics: metrics}).Marshal())
	}
	return []birth{
		{s.topic(sp.NBIRTH, ""), payload(0, sp.NewMetric(sp.BdSeq, sp.Int64, sp.Long(0)), sp.NewMetric(sp.Rebirth, sp.Boolean, sp.Bool(false)))},
		{s.topic(sp.DBIRTH, "device"), payload(1)},
	}
}

// state returns our host's STATE.
func (s *brokerSession) state(online bool) string {
	return string(sp.State{Online: online, Timestamp: s.now()}.Marshal())
}

// isStored subscribes anew until the broker, whose store may lag, gives a message that matches, and reports whether it did in time.
func (s *brokerSession) isStored(topic string, within time.Duration, match func(*mqtt.Publish) bool) (found bool) {
	p := s.Client("late")
	for deadline, wait := s.Now()+within, s.Quiet()/4; !found && s.Now() < deadline; wait *= 2 {
		if _, granted := p.TrySubscribe(topic, mqtt.QoS1); !granted {
			break
		}
		_, found = p.Within(min(wait, deadline-s.Now()), func(in mqtt.Packet) bool { return isOn(topic)(in) && match(in.(*mqtt.Publish)) })
	}
	p.Disconnect()
	return found
}

func isRetained(m *mqtt.Publish) bool { return m.Retain }

// expectRetainedState requires that a new subscriber gets this STATE as a retained message.
func (s *brokerSession) expectRetainedState(state string) {
	found := s.isStored(s.host.String(), s.Patience(), func(m *mqtt.Publish) bool { return m.Retain && string(m.Payload) == state })
	s.expectRetaining(found, "no such message came")
}

// cleanUpBirths has the clean-up remove what an aware broker stores of some births.
func (s *brokerSession) cleanUpBirths(births []birth) {
	kept := func(b birth) bool { return s.isStored(sp.Certificates+b.topic, s.Quiet()/2, isRetained) }
	s.Defer(func() {
		if !slices.ContainsFunc(births, kept) {
			return
		}
		p := s.Client("cleanup")
		for _, b := range births {
			p.Send(s.V.Encode(&mqtt.Publish{Topic: sp.Certificates + b.topic, Retain: true}))
		}
		p.TrySubscribe(s.topic(sp.NCMD, ""), mqtt.QoS0) // its answer shows that they have been read
		p.Disconnect()
		if slices.ContainsFunc(births, kept) {
			s.Inconclusive("the broker does not let us clear the births of the group %s under %s", s.node.Group, sp.Certificates)
		}
	})
}
