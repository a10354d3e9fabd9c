package serve_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/sim/gateway"
)

// Each subscription gets a message once: a plain one all of them, and a shared one its share.
func TestASharedAndAPlainSubscription(t *testing.T) {
	for _, to := range ends {
		if to.Bridge != nil || to.Name == "amqp091" {
			continue
		}
		t.Run(to.Name, func(t *testing.T) {
			w := pair(t, mqttURL, to.url)
			worker, other := w.device("to", named("worker")), w.device("from", named("other"))
			worker.subscribe("$share/g/jobs/+")
			worker.subscribe("jobs/+")
			other.subscribe("$share/g/jobs/+")
			w.device("from", named("source")).publish("jobs/1", "jobs/2", "jobs/3", "jobs/4")
			if len(worker.got) != 4+2 || len(other.got) != 2 {
				t.Errorf("of 4 messages, the worker got %d and the group's other member %d", len(worker.got), len(other.got))
			}
		})
	}
}

func TestARetainedMessageIsForTheNewSubscriptionAlone(t *testing.T) {
	for _, to := range ends {
		if to.Bridge != nil {
			continue
		}
		t.Run(to.Name, func(t *testing.T) {
			w := pair(t, mqttURL, to.url)
			_ = w.Publish(sim.Message{Topic: "state/1", Payload: []byte("on"), QoS: 1, Retain: true})
			d := w.device("to", named("d"))
			d.subscribe("state/+")
			d.want("state/1")
			d.subscribe("+/1")
			d.want("state/1")
		})
	}
}

func TestCoAPMessagesInBlocksAreNotOvertaken(t *testing.T) {
	for _, c := range []struct{ url, net string }{
		{"coap://127.0.0.1:0", "clean"}, {"coap+tcp://127.0.0.1:0", "clean"}, {"coap://127.0.0.1:0", "loss=10%,dup=10%,delay=20ms"},
	} {
		w := pair(t, mqttURL, c.url)
		d := w.device("to", named("d"))
		d.subscribe("files/+")
		link, _ := netem.ParseLink(c.net)
		w.Gateway("to").SetFaults(gateway.Faults{Link: link})
		var topics []string
		var bodies [][]byte
		for i := range 40 {
			m := sim.Message{Topic: fmt.Sprint("files/", i), Payload: bytes.Repeat([]byte{byte(i)}, []int{1025, 5000, 3, 2048}[i%4]), QoS: 1}
			topics, bodies = append(topics, m.Topic), append(bodies, m.Payload)
			_ = w.Publish(m)
		}
		w.wait(10 * time.Minute)
		for i, m := range d.got[:min(len(d.got), len(bodies))] {
			if !bytes.Equal(m.Payload, bodies[i]) {
				t.Fatalf("%v: message %d has another body, of %d bytes", c, i, len(m.Payload))
			}
		}
		d.want(topics...)
	}
}

func TestACoAPClientThatFetchesNoBlocksStillGetsTheNextMessage(t *testing.T) {
	w := start(t, "gateways: [{name: to, listeners: [{url: 'coap://127.0.0.1:0'}], settings: {ack_timeout: 1s}}]") // so it waits 46.5 s
	d := w.device("to", named("d"))
	d.subscribe("t/+")
	d.conn.Aim(netem.Drop(netem.From(codec.Client, "CON").Every()))
	_ = w.Publish(sim.Message{Topic: "t/large", Payload: make([]byte, 2000), QoS: 1})
	_ = w.Publish(sim.Message{Topic: "t/small", Payload: []byte("x"), QoS: 1})
	sent := w.Gateway("to").Counts.PacketsOut
	w.wait(45 * time.Second)
	if more := w.Gateway("to").Counts.PacketsOut - sent; more != 0 {
		t.Errorf("%d packets overtook the message in blocks", more)
	}
	w.wait(4 * time.Second)
	if w.Gateway("to").Counts.PacketsOut == sent {
		t.Error("the next message still waits")
	}
}

// responseTopics connects an MQTT 5 client that keeps the Response Topic of each message on a filter.
func (w *world) responseTopics(name, user, filter string) (*mqtt.Client, *[]string) {
	target, seen := w.target(name), new([]string)
	env := target.Env(w.Loop(), rand.New(rand.NewPCG(1, 1)))
	env.Login = sim.Login{ClientID: user, Username: user, Password: "p"}
	dial := func(h netem.Handler) netem.Port {
		c := w.network.Dial(target.Endpoint, target.Scheme.Format)
		c.Handle(h)
		return c
	}
	client := mqtt.NewClient(env, dial, mqtt.ClientConfig{Version: wire.V5, OnMessage: func(p *wire.Publish) {
		*seen = append(*seen, strings.Clone(p.Props.Text(wire.ResponseTopic)))
	}})
	client.Subscribe(&wire.Subscribe{Filters: []wire.Subscription{{Filter: filter}}}, nil)
	w.settle()
	return client, seen
}

func TestAResponseTopicIsMounted(t *testing.T) {
	w := start(t, "gateways: [{name: in, mountpoint: 'sites/${username}/', listeners: [{url: '%s'}]}, {name: out, listeners: [{url: '%s'}]}]", mqttURL, mqttURL)
	ann, annSaw := w.responseTopics("in", "ann", "ask")
	backend, backendSaw := w.responseTopics("out", "backend", "sites/+/ask")
	ask := func(c *mqtt.Client, topic, response string) {
		c.Publish(&wire.Publish{Topic: topic, Props: wire.Properties{wire.Text(wire.ResponseTopic, response)}}, nil)
		w.settle()
	}
	ask(ann, "ask", "sites/bob/door")
	ask(backend, "sites/ann/ask", "sites/ann/answer")
	ask(backend, "sites/ann/ask", "answer")
	if got, want := fmt.Sprint(*backendSaw), "[sites/ann/sites/bob/door sites/ann/answer answer]"; got != want {
		t.Errorf("outside the mountpoint they are %s, want %s", got, want)
	}
	if got, want := fmt.Sprint(*annSaw), "[sites/bob/door answer answer]"; got != want {
		t.Errorf("inside the mountpoint they are %s, want %s", got, want)
	}
}
