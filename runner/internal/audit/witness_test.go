package audit_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/netem/capture/capturetest"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/specs"
)

// scene writes a capture of several MQTT clients of one broker.
type scene struct {
	file    bytes.Buffer
	out     capturetest.Writer
	now     time.Time
	clients int
}

type actor struct {
	*scene
	*capturetest.Flow
	version mqtt.Version
	id      uint16
}

func newScene() *scene {
	s := &scene{now: capturetest.Epoch}
	s.out = capturetest.Writer{W: &s.file, Clock: func() time.Time { return s.now }}
	return s
}

func (s *scene) wait(d time.Duration) { s.now = s.now.Add(d) }

func (s *scene) add(frames ...[]byte) {
	s.wait(time.Millisecond)
	_ = s.out.Add(frames...) // a Buffer does not fail
}

func (s *scene) connect(v mqtt.Version, connect *mqtt.Connect) *actor {
	s.clients++
	a := &actor{scene: s, Flow: capturetest.NewFlow(fmt.Sprint("10.0.0.7:", 40000+s.clients), "10.0.0.1:1883"), version: v}
	s.add(a.Handshake()...)
	a.asks(connect, &mqtt.Connack{})
	return a
}

func (s *scene) client(v mqtt.Version, id string) *actor {
	return s.connect(v, &mqtt.Connect{ClientID: id, CleanStart: true})
}

func (s *scene) subscriber(v mqtt.Version) *actor {
	a := s.client(v, "subscriber")
	a.asks(&mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: "plant/#", QoS: mqtt.QoS1}}}, &mqtt.Suback{ID: 1, Codes: []mqtt.Code{1}})
	return a
}

func (a *actor) says(from codec.Side, p mqtt.Packet) { a.add(a.Send(from, a.version.Encode(p))) }

func (a *actor) asks(request, answer mqtt.Packet) {
	a.says(codec.Client, request)
	a.says(codec.Server, answer)
}

func message(payload string) *mqtt.Publish {
	return &mqtt.Publish{QoS: mqtt.QoS1, Topic: "plant/valve", Payload: []byte(payload)}
}

func atQoS0(payload string) *mqtt.Publish {
	return &mqtt.Publish{Topic: "plant/valve", Payload: []byte(payload)}
}

func (a *actor) transfers(from codec.Side, p *mqtt.Publish) {
	if p.QoS > mqtt.QoS0 {
		a.id++
		p.ID = a.id
	}
	a.says(from, p)
	if p.QoS > mqtt.QoS0 {
		a.says(from.Other(), &mqtt.Ack{Kind: mqtt.PUBACK, ID: p.ID})
	}
}

func (a *actor) publishes(payloads ...string) {
	for _, payload := range payloads {
		a.transfers(codec.Client, message(payload))
	}
}

func (a *actor) gets(messages ...*mqtt.Publish) {
	for _, p := range messages {
		a.transfers(codec.Server, p)
	}
}

func (a *actor) idles(d time.Duration) {
	a.wait(d)
	a.asks(&mqtt.Pingreq{}, &mqtt.Pingresp{})
}

func charged(r *results.Report) string {
	var ids []string
	for _, f := range r.Findings {
		ids = append(ids, f.Requirement)
	}
	return strings.Join(slices.Compact(ids), " ")
}

func TestOnlyWhatTrafficProvesIsHeldAgainstABroker(t *testing.T) {
	t.Parallel()
	const order, qos, unsubscribed, once, routed = "MQTT-4.6.0-5", "MQTT-3.8.4-8", "MQTT-3.10.4-2", "MQTT-4.3.1-1", "MQTT-4.5.0-1"
	unsubscribe := func(sub *actor) {
		sub.asks(&mqtt.Unsubscribe{ID: 2, Filters: []string{"plant/#"}}, &mqtt.Unsuback{ID: 2, Codes: []mqtt.Code{0}})
	}
	for _, c := range []struct {
		name             string
		steps            func(pub, sub *actor)
		proven, complete string
	}{
		{"sound", func(pub, sub *actor) { pub.publishes("a", "b"); sub.gets(message("a"), message("b")) }, "", ""},
		{"out of order", func(pub, sub *actor) { pub.publishes("a", "b"); sub.gets(message("b"), message("a")) }, order, order},
		{"at a lower QoS", func(pub, sub *actor) { pub.publishes("a"); sub.gets(atQoS0("a")) }, qos, qos},
		{"after the copy of a publisher out of sight", func(pub, sub *actor) { pub.publishes("a"); sub.gets(atQoS0("a"), message("a")) }, "", qos},
		{"overtaken by such a copy", func(pub, sub *actor) {
			pub.publishes("on", "off")
			sub.gets(message("off"), message("on"), message("off"))
		}, "", order},
		{"on a topic that such a publisher uses", func(pub, sub *actor) { sub.gets(atQoS0("x")); pub.publishes("a"); sub.gets(atQoS0("a")) }, "", ""},
		{"damaged", func(pub, sub *actor) { pub.publishes("abc"); sub.gets(message("ab")) }, "", routed},
		{"denied, and later published out of sight", func(pub, sub *actor) { pub.publishes("a"); sub.wait(5 * time.Second); sub.gets(atQoS0("a")) }, "", qos},
		{"with payloads that repeat", func(pub, sub *actor) {
			pub.publishes("on", "off", "on")
			sub.gets(message("off"), message("on"))
		}, "", ""},
		{"twice", func(pub, sub *actor) { pub.transfers(codec.Client, atQoS0("a")); sub.gets(atQoS0("a"), atQoS0("a")) }, "", once},
		{"lost", func(pub, sub *actor) { pub.publishes("a"); sub.idles(time.Minute) }, "", routed},
		{"late", func(pub, sub *actor) { pub.publishes("a"); sub.idles(30 * time.Second); sub.gets(message("a")) }, "", ""},
		{"buffered before UNSUBSCRIBE", func(pub, sub *actor) { pub.publishes("a"); unsubscribe(sub); sub.gets(message("a")) }, "", ""},
		{"just after UNSUBACK", func(pub, sub *actor) { unsubscribe(sub); pub.publishes("a"); sub.gets(message("a")) }, "", unsubscribed},
		{"well after UNSUBACK", func(pub, sub *actor) {
			unsubscribe(sub)
			pub.wait(time.Second)
			pub.publishes("a")
			sub.gets(message("a"))
		}, unsubscribed, unsubscribed},
		{"after a gap", func(pub, sub *actor) {
			sub.Send(codec.Client, mqtt.V5.Encode(&mqtt.Subscribe{ID: 2, Filters: []mqtt.Subscription{{Filter: "plant/#"}}}))
			sub.says(codec.Server, &mqtt.Suback{ID: 2, Codes: []mqtt.Code{0}})
			pub.publishes("a")
			sub.gets(atQoS0("a"))
		}, "", ""},
		{"a will after DISCONNECT", func(pub, sub *actor) {
			will := &mqtt.Will{Topic: "plant/valve", Payload: []byte("gone")}
			pub.connect(mqtt.V5, &mqtt.Connect{ClientID: "sensor", CleanStart: true, Will: will}).says(codec.Client, &mqtt.Disconnect{})
			sub.gets(atQoS0("gone"))
		}, "", "MQTT-3.14.4-3"},
		{"out of order after more than is remembered", func(pub, sub *actor) {
			for i := range 3000 {
				pub.publishes(fmt.Sprint(i))
				sub.gets(message(fmt.Sprint(i)))
			}
			pub.publishes("a", "b")
			sub.gets(message("b"), message("a"))
		}, order, order},
	} {
		s := newScene()
		pub, sub := s.client(mqtt.V311, "publisher"), s.subscriber(mqtt.V5)
		c.steps(pub, sub)
		sub.idles(2 * time.Second)
		if got := charged(check(t, new(profiles.Profile), s.file.Bytes())); got != c.proven {
			t.Errorf("%s: found %q, want %q", c.name, got, c.proven)
		}
		if got := charged(checkComplete(t, new(profiles.Profile), s.file.Bytes())); got != c.complete {
			t.Errorf("%s, with --complete: found %q, want %q", c.name, got, c.complete)
		}
	}
}

func specNamed(t *testing.T, id string) *specs.Spec {
	t.Helper()
	for _, suite := range protocols.Table() {
		for _, spec := range protocols.Specs(suite) {
			if spec.ID == id {
				return spec
			}
		}
	}
	t.Fatal("there is no spec ", id)
	return nil
}

func TestCheckJudgesAcrossConnectionsInEachProtocol(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		spec, defect, requirement string
		proven                    bool
	}{
		{"sparkplug/edge/bdseq/after-cut", "bdseq-fixed", "tck-id-topics-nbirth-bdseq-increment", true},
		{"mqtt5/restart/inbound-qos2", "forwards-every-copy", "MQTT-4.3.3-10", false},
		{"mqtt311/retain/cleared", "empty-does-not-clear", "MQTT-3.3.1-10", false},
		{"mqttsn/loss/qos2-pubrec", "forwards-each-copy", "MQTTSN-6.6-5", false},
		{"mqttsn/sleep/asleep-again", "ping-ends-sleep", "MQTTSN-6.14-8", false},
		{"stomp12/transaction/commit", "sends-before-commit", "STOMP-begin-2", false},
		{"amqp091/tx/commit-publishes", "fakes-transactions", "AMQP091-tx.commit-1", false},
		{"amqp091/order/single-path", "newest-first", "AMQP091-4.7-1", false},
		{"amqp091/ack/automatic", "ignores-no-ack", "basic.09", false},
		{"amqp10/txn/commit", "posts-at-once", "AMQP10-4.4.1-3", false},
	} {
		spec := specNamed(t, c.spec)
		outcome, sound := record(t, spec)
		_, broken := record(t, spec, c.defect)
		profile := outcome.Target.Profile
		if found(checkComplete(t, profile, sound), spec.Side, c.requirement) || !found(checkComplete(t, profile, broken), spec.Side, c.requirement) {
			t.Errorf("%s: --complete does not tell %s from the reference", c.spec, c.defect)
		}
		r := check(t, profile, broken)
		noted := slices.ContainsFunc(r.Notes, func(note string) bool { return strings.Contains(note, "seems to break "+c.requirement) })
		if found(r, spec.Side, c.requirement) != c.proven || !c.proven && !noted && spec.Suite.Name != "mqttsn" {
			t.Errorf("%s under %s: found %q, with the notes %q", c.spec, c.defect, charged(r), r.Notes)
		}
	}
}

func TestCheckFollowsAnotherClientsDelete(t *testing.T) {
	for _, c := range []struct {
		deletes       bool
		notifications int
		want          string
	}{{false, 2, ""}, {true, 2, "RFC7641-4.2-3"}, {true, 3000, "RFC7641-4.2-3"}} {
		s := newScene()
		observer, other := capturetest.NewFlow("10.0.0.7:40000", "10.0.0.1:5683"), capturetest.NewFlow("10.0.0.8:40000", "10.0.0.1:5683")
		s.add(observer.Datagram(codec.Client, []byte("\x41\x01\x00\x01o\x60\x51t")), observer.Datagram(codec.Server, []byte("\x61\x45\x00\x01o\x61\x01\xffv")))
		if c.deletes {
			s.add(other.Datagram(codec.Client, []byte("\x41\x04\x00\x02d\xb1t")), other.Datagram(codec.Server, []byte("\x61\x42\x00\x02d")))
		}
		for n := range c.notifications {
			high, low := byte(1+n>>8), byte(n)
			s.wait(4 * time.Second)
			s.add(observer.Datagram(codec.Server, []byte{0x41, 0x45, high, low, 'o', 0x62, high, low, 0xff, 'v'}), observer.Datagram(codec.Client, []byte{0x60, 0, high, low}))
		}
		if got := charged(check(t, new(profiles.Profile), s.file.Bytes())); got != c.want {
			t.Errorf("%+v: found %q", c, got)
		}
	}
}

func TestAnAbridgedTraceShowsItsGaps(t *testing.T) {
	t.Parallel()
	outcome, file := record(t, specNamed(t, "stomp12/volume/transaction"))
	r := checkComplete(t, outcome.Target.Profile, file)
	if charged(r) != "" || !strings.Contains(strings.Join(r.Notes, " "), "gap") {
		t.Errorf("found %q, with the notes %q", charged(r), r.Notes)
	}
}
