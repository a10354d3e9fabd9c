// Package mqttsn is the conformance suite of MQTT-SN 1.2, for gateways and clients.
package mqttsn

import (
	_ "embed" // the catalogue
	"errors"
	"strings"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
	sim "github.com/mqdrill/mqdrill/sim/mqttsn"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqtt"
	"github.com/mqdrill/mqdrill/vectors"
	golden "github.com/mqdrill/mqdrill/vectors/mqttsn"
)

//go:embed catalogue.tsv
var catalogue string

var (
	wills       = specs.Feature("wills", "it accepts a CONNECT with a will")
	willUpdates = specs.Feature("will_updates", "it accepts WILLTOPICUPD and WILLMSGUPD")
	sleeping    = specs.Feature("sleeping_clients", "it lets clients sleep")
	minusOne    = specs.Feature("qos_minus1", "it passes on messages at QoS -1")
	forwarders  = specs.Feature("forwarders", "it serves clients behind a forwarder")
	discovery   = specs.Feature("unicast_discovery", "it answers SEARCHGW to the sender's own address")

	predefinedTopics = specs.Fixture(sn.PredefinedKey, "", "its predefined topics, as in 1=plant/alarm, 2=plant/time; we publish on the first").
				Checked(func(list string) error { _, err := sn.ParsePredefined(list); return err })
	shortTopic = specs.Fixture("short_topic", "", "a topic name of two octets on which we may publish").Checked(func(name string) error {
		if name != "" && (len(name) != 2 || sn.HasWildcard(name)) {
			return errors.New("two octets, and no wildcard")
		}
		return nil
	})

	retryTime  = specs.Interval(sim.RetryKey, sim.DefaultRetry, "Tretry: the longest that it waits before it retransmits")
	retryCount = specs.Number("mqttsn_retries", 5, "Nretry: how often the client retransmits before it gives up").Between(1, 100)
	waitTime   = specs.Interval("mqttsn_wait", time.Second, "Twait: the least that the client waits when the gateway is congested")
)

const referenceProfile = `
features: {qos_minus1: true, forwarders: true, unicast_discovery: true}
fixtures: {short_topic: t1, predefined_topics: 9=mqdrill/predefined}
timing: {mqttsn_retries: 5}
`

// Suite is MQTT-SN's row of the protocol table. The standard names no port; these are MQTT's, as is customary.
var Suite = specs.Register(&specs.Suite{
	Name: "mqttsn", Standard: "MQTT-SN 1.2", Catalogue: specs.MustParseCatalogue(catalogue),
	Schemes: []specs.Scheme{{Name: "mqttsn", Transport: netem.UDP, Port: 1883}, {Name: "mqttsns", Transport: netem.UDP, Secure: true, Port: 8883}},
	Format:  sn.Format{}, Vectors: vectors.Plain(golden.Golden()), Generator: golden.Generator{},
	Reference: sim.Reference, ReferenceProfile: referenceProfile,
	Settings: []*specs.Setting{
		mqtt.FeatureQoS1, mqtt.FeatureQoS2, mqtt.FeatureRetain, mqtt.FeatureWildcards, wills, willUpdates, sleeping, minusOne, forwarders, discovery,
		specs.TopicPrefix, predefinedTopics, shortTopic, retryTime, retryCount, waitTime,
	},
	Actions: []specs.Action{
		{Name: sim.ActConnect, Help: "connect, and stay connected"},
		{Name: sim.ActWill, Help: "connect with a will"},
		{Name: sim.ActSubscribe, Help: "subscribe at QoS 2, and stay connected"},
		{Name: sim.ActQoS0, Help: "publish at QoS 0"},
		{Name: sim.ActQoS1, Help: "publish several messages at QoS 1"},
		{Name: sim.ActQoS2, Help: "publish several messages at QoS 2"},
		{Name: sim.ActMinusOne, Help: "publish at QoS -1"},
		{Name: sim.ActSleep, Help: "connect, go to sleep, and wake to fetch its messages"},
		{Name: sim.ActSearch, Help: "search for a gateway at our address"},
		{Name: sim.ActLeave, Help: "connect, and then disconnect"},
	},
	Hello: hello, Greet: greet, Probe: probe, Replay: Replay, Monitor: newMonitor, Watched: watched,
})

var (
	dsl                        = specs.NewDSL(Suite, func(s *specs.Session) *Session { return &Session{s} })
	Describe, Spec, ClientSpec = dsl.Describe, dsl.Spec, dsl.ClientSpec
)

// ids spells out requirement ids that are given without their "MQTTSN-".
func ids(short string) []string {
	full := strings.Fields(short)
	for i := range full {
		full[i] = "MQTTSN-" + full[i]
	}
	return full
}

func cites(short string) specs.Traits { return specs.Cites(ids(short)...) }

// Receiving adds a spec of gateways and one of clients. The body gets a PUBLISH that the target should accept.
func Receiving(slug, title string, traits specs.Traits, qos sn.QoS, body func(*Session, *peer, sn.Message)) {
	Spec(slug, title, traits, func(s *Session) {
		s.usesQoS(qos)
		p := s.client("client")
		body(s, p, p.message(p.register(s.topic("t")), qos, "one"))
	})
	ClientSpec("client/"+slug, title, traits.Does(sim.ActSubscribe), func(s *Session) {
		p := s.device(nil)
		body(s, p, p.message(p.subscription(qos), qos, "one"))
	})
}

// Sending adds a spec of gateways and one of clients. The body gets the target's PUBLISH, and answers it and its PUBREL itself.
func Sending(slug, title string, traits specs.Traits, qos sn.QoS, body func(*Session, *peer, sn.Message)) {
	Spec(slug, title, traits, func(s *Session) {
		sub, m := s.delivery(qos)
		body(s, sub, m)
	})
	ClientSpec("client/"+slug, title, traits.Does(publishing[qos]), func(s *Session) {
		p, m := s.publication(qos)
		body(s, p, m)
	})
}

var publishing = [...]string{sim.ActQoS0, sim.ActQoS1, sim.ActQoS2}

func hello(base *specs.Session) {
	s := &Session{base}
	p := s.dial("hello")
	switch answer, ok := p.login(); {
	case !ok:
		s.Inconclusive("no answer to CONNECT: %s", p.Silence())
	case answer.ReturnCode == sn.Congestion:
		s.Busy("%s", answer)
	case answer.ReturnCode != sn.Accepted:
		s.Refused("%s", answer)
	case answer.Type != sn.CONNACK:
		s.Inconclusive("CONNECT was answered with %s", answer)
	}
	// Most specs register and publish. A fault that shows here is charged only to the specs that cite it.
	p.send(p.registering(s.topic("t")))
	if ack, ok := p.hears(s.Quiet(), len(p.log), is(sn.REGACK)); ok && ack.ReturnCode == sn.Accepted {
		p.send(p.message(ack.Message, 1, "hello"))
		p.hears(s.Quiet(), len(p.log), is(sn.PUBACK))
		s.Hold(func() bool {
			ack, ok := p.exchange(p.registering(s.topic("t")))
			return ok && ack.Type == sn.REGACK && (ack.ReturnCode == sn.Accepted || ack.ReturnCode == sn.Congestion)
		})
	}
}

// probe learns the features that a gateway states in its answers.
func probe(base *specs.Session) {
	s := &Session{base}
	p := s.client("probe")
	accepts := func(m sn.Message) (sn.Message, bool) {
		answer, ok := p.exchangeWithin(s.brief(), m)
		return answer, ok && answer.Type == answerTo(m) && answer.ReturnCode == sn.Accepted
	}
	if ack, ok := accepts(p.subscribing(s.topic("t"), 2)); ok {
		s.Has(mqtt.FeatureQoS1, ack.QoS >= 1)
		s.Has(mqtt.FeatureQoS2, ack.QoS == 2)
		_, ok = accepts(p.subscribing(s.topic("+"), 0))
		s.Has(mqtt.FeatureWildcards, ok)
	}
	_, ok := accepts(sn.Message{Type: sn.SEARCHGW, Radius: 1})
	s.Has(discovery, ok)
	_, ok = accepts(sn.Message{Type: sn.WILLTOPICUPD, TopicName: s.topic("will")})
	s.Has(willUpdates, ok)
	answer, ok := s.dial("will").login(will("gone"))
	s.Has(wills, ok && answer.Type == sn.CONNACK && answer.ReturnCode == sn.Accepted)
}
