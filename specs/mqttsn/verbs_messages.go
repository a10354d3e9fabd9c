package mqttsn

import (
	"bytes"
	"fmt"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// register returns the address of a topic.
func (p *peer) register(name string) sn.Message {
	if _, known := p.topicIDs[name]; !known {
		p.topicIDs[name] = p.prepare(p.registering(name)).TopicID
	}
	return sn.Message{TopicID: p.topicIDs[name]}
}

// subscribing returns a SUBSCRIBE for some of the spec's topics.
func (p *peer) subscribing(levels string, qos sn.QoS) sn.Message {
	if sn.HasWildcard(levels) {
		p.s.Uses(profiles.FeatureWildcards)
	}
	return sn.Message{Type: sn.SUBSCRIBE, QoS: qos, MsgID: p.nextID(), TopicName: p.s.topic(levels)}
}

func (p *peer) unsubscribing(levels string) sn.Message {
	return sn.Message{Type: sn.UNSUBSCRIBE, MsgID: p.nextID(), TopicName: p.s.topic(levels)}
}

// subscribe makes the spec na unless the QoS is granted.
func (p *peer) subscribe(levels string, qos sn.QoS) *peer {
	p.s.usesQoS(qos)
	suback := p.prepare(p.subscribing(levels, qos))
	if suback.QoS < qos && qos > 0 {
		p.s.Lacks(qosFeatures[qos], "it granted QoS %d", suback.QoS)
	}
	return p
}

// subscriber returns a client that has subscribed to some of the spec's topics.
func (s *session) subscriber(levels string, qos sn.QoS, options ...option) *peer {
	return s.login("subscriber", options...).subscribe(levels, qos)
}

func (s *session) publisher() *peer { return s.login("publisher") }

// route returns a subscriber and a publisher between whom a first message has passed on the topic "t".
func (s *session) route(options ...option) (sub, pub *peer) {
	sub, pub = s.subscriber("t", 1, options...), s.publisher()
	sub.getMessage(pub.post("t", "first"))
	return sub, pub
}

// draft returns a new PUBLISH on one of the spec's topics.
func (p *peer) draft(levels string, qos sn.QoS, word string) sn.Message {
	p.s.usesQoS(qos)
	return p.message(p.register(p.s.topic(levels)), qos, word)
}

// publish carries a PUBLISH through its flow, and returns it.
func (p *peer) publish(m sn.Message) sn.Message {
	if m.QoS <= 0 {
		p.send(m)
		return m
	}
	p.prepare(m)
	if m.QoS == 2 {
		p.prepare(releasing(m))
	}
	return m
}

// expectPublished is [peer.publish] for a message at QoS 1 or 2 whose flow is on trial.
func (p *peer) expectPublished(m sn.Message) sn.Message {
	p.expectAccepted(m)
	if m.QoS == 2 {
		p.expectAccepted(releasing(m))
	}
	return m
}

// post publishes at QoS 1.
func (p *peer) post(levels, word string) sn.Message { return p.publish(p.draft(levels, 1, word)) }

// retain publishes a retained message, and removes it after the spec.
func (p *peer) retain(levels, word string) sn.Message {
	p.s.Uses(profiles.FeatureRetain)
	m := p.draft(levels, 1, word)
	m.Retain = true
	p.s.Defer(func() { p.removeRetained(p.s.topic(levels)) })
	return p.publish(m)
}

func (p *peer) removeRetained(name string) {
	m := p.message(p.register(name), 1, "")
	m.Retain, m.Data = true, nil
	p.publish(m)
}

// flush returns once the gateway has routed what the client has published, which an
// acknowledgement does not show. The client sends a marker to itself, and waits for it.
func (p *peer) flush() {
	if p.markers == 0 {
		p.subscribe("own/marker", 1)
	}
	p.markers++
	p.getMessage(p.post("own/marker", fmt.Sprint("marker ", p.markers)))
}

// getMessage waits for the delivery of a message, as part of the set-up.
func (p *peer) getMessage(sent sn.Message) sn.Message {
	return p.Get("the message "+codec.Brief(sent.Data), carrying(sent.Data))
}

// expectMessage requires the delivery of a message.
func (p *peer) expectMessage(sent sn.Message) sn.Message {
	return p.expectDelivery("the message "+codec.Brief(sent.Data), carrying(sent.Data))
}

func (p *peer) expectDelivery(acceptable string, wanted match) sn.Message {
	m, came := p.Await(wanted)
	if !came {
		p.s.FailAs(reports.Loss, acceptable, "it never came")
	}
	return m
}

// expectNoMessage fails the spec if a message comes. Something must have shown that it would have by now.
func (p *peer) expectNoMessage(sent sn.Message, acceptable string) {
	p.ExpectNone(acceptable, carrying(sent.Data))
}

// tryUnacknowledged sends a message at QoS 0 or -1 several times, as any one
// datagram may be lost, and reports whether the subscriber gets a copy within d.
func (p *peer) tryUnacknowledged(d time.Duration, m sn.Message, sub *peer) bool {
	const resends = 3
	defer sim.Retransmit(p.s, sim.Every(p.s.Quiet(), resends), func(int) { p.send(m) }, nil).Stop()
	_, came := sub.Within(d, carrying(m.Data))
	return came
}

// unansweredDelivery returns a subscriber with a PUBLISH that it holds back, as it does a PUBREL.
func (s *session) unansweredDelivery(qos sn.QoS) (sub *peer, m sn.Message) {
	sub, pub := s.subscriber("t", qos, persistent), s.publisher()
	sub.holds = is(sn.PUBLISH, sn.PUBREL)
	m = sub.getMessage(pub.publish(pub.draft("t", qos, "one")))
	s.Assume(m.QoS == qos, fmt.Sprint("a delivery at QoS ", qos), "%s", m)
	return sub, m
}

// fixedTopic is a topic that needs no registration. It has no room for a prefix, so the profile has to lend it.
type fixedTopic struct {
	kind    sn.TopicIDType
	fixture *specs.Setting
}

var (
	predefinedTopic = fixedTopic{sn.Predefined, predefinedTopics}
	shortTopicName  = fixedTopic{sn.Short, shortTopic}
)

// address returns how a message names the topic, with the topic's name.
func (t fixedTopic) address(s *session) sn.Message {
	text := s.Need(t.fixture)
	if t.kind == sn.Short {
		return sn.Message{TopicIDType: sn.Short, TopicID: sn.ShortID(text), TopicName: text}
	}
	if len(s.predefined()) == 0 {
		s.Skip("set %s.%s in a profile: %s", profiles.Fixtures, t.fixture.Key, t.fixture.Help)
	}
	first := s.predefined()[0]
	return sn.Message{TopicIDType: sn.Predefined, TopicID: first.ID, TopicName: first.Name}
}

// subscribingTo returns a SUBSCRIBE by a predefined id or a short name. Others may publish there too.
func (p *peer) subscribingTo(address sn.Message) sn.Message {
	p.s.Foreign(func(e *netem.Event) bool {
		m, _ := sn.Parse(e.Data) // what cannot be read has no data
		return e.From == codec.Server && m.Type == sn.PUBLISH && !bytes.HasPrefix(m.Data, p.s.text(""))
	})
	return sn.Message{Type: sn.SUBSCRIBE, QoS: 1, MsgID: p.nextID(), TopicIDType: address.TopicIDType, TopicID: address.TopicID}
}
