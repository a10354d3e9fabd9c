package serve_test

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	coappeer "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/internal/sim/gateways"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/protocols/protocolstest"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/sim/gateway"
	"github.com/mqdrill/mqdrill/specs"
)

// end is a row of the protocol table, as a sender and as a receiver.
type end struct {
	*specs.Suite
	url string
	// A protocol without topics has an uplink and a downlink, in JSON.
	*sim.Bridge
	up, down string
}

const phone = "13800138000"

// ends leaves out Sparkplug, which crosses as the MQTT that it is.
var ends = func() (all []end) {
	for _, suite := range protocols.Table() {
		if suite.Name == "sparkplug" {
			continue
		}
		e := end{Suite: suite, url: protocolstest.AnyPort(suite), Bridge: suite.Reference.Device.Bridge}
		if e.Bridge != nil {
			e.up, e.down = e.Topics(&sim.Env{Login: named(phone)})
		}
		all = append(all, e)
	}
	return all
}()

func (e end) String() string { return e.Name }

// qos is that of what it sends when it is asked for QoS 1.
func (e end) qos() uint8 {
	if strings.HasPrefix(e.Name, "stomp") {
		return 0
	}
	return 1
}

// hasUsers reports whether it has topics, user names and passwords.
func (e end) hasUsers() bool { return e.Bridge == nil && e.Name != "mqttsn" }

const mqttURL = "mqtt://127.0.0.1:0"

func pair(t *testing.T, from, to string) *world {
	return start(t, "gateways: [{name: from, listeners: [{url: '%s'}]}, {name: to, listeners: [{url: '%s'}]}]", from, to)
}

func TestEveryPairCrosses(t *testing.T) {
	for _, from := range ends {
		for _, to := range ends {
			if from.Bridge == nil || to.Bridge == nil { // one's report is no command for the other
				t.Run(fmt.Sprint(from, " to ", to), func(t *testing.T) { cross(t, from, to) })
			}
		}
	}
}

func cross(t *testing.T, from, to end) {
	const text = "21.5 °C\x00\xff"
	w := pair(t, from.url, to.url)
	sender, receiver := w.device("from", named(phone)), w.device("to", named(phone))
	sent := sim.Message{Topic: cmp.Or(from.up, to.down, "site/room 1/air"), Payload: []byte(text), QoS: 1}
	if to.Bridge != nil {
		sent.Payload = to.Wrap(sent.Payload)
	}
	if !receiver.subscribe(sent.Topic[:strings.LastIndex(sent.Topic, "/")] + "/+") {
		t.Fatal("the subscription was not granted")
	}
	var qos uint8
	w.OnEvent(func(e gateway.Event) {
		if e.Kind == gateway.Published && e.Gateway == "from" {
			qos = *e.QoS
		}
	})
	sender.Publish(sent, nil)
	if w.settle(); len(receiver.got) != 1 {
		t.Fatalf("got %+v", receiver.got)
	}
	m := receiver.got[0]
	if from.Bridge != nil {
		m.Payload = from.Unwrap(m.Payload)
	}
	// The devices of the other protocols give the QoS of their subscription.
	showsQoS := strings.HasPrefix(to.Name, "mqtt") || to.Name == "coap"
	if string(m.Payload) != text || to.Bridge == nil && m.Topic != sent.Topic || qos != from.qos() || showsQoS && m.QoS != qos {
		t.Errorf("got %q on %q at QoS %d, published at %d", m.Payload, m.Topic, m.QoS, qos)
	}
	if in, out := w.Gateway("from").Counts, w.Gateway("to").Counts; in.MessagesIn == 0 || out.MessagesOut != 1 || in.BytesIn < uint64(len(text)) {
		t.Errorf("counted %+v and %+v", in, out)
	}
	if sender.downs+receiver.downs > 0 {
		t.Error("the same identifier on another gateway put a client out")
	}
}

// A member of a shared group that drops its share loses those messages for the whole group.
func TestASharedSubscriptionIsServedOrRefused(t *testing.T) {
	for _, to := range ends {
		if to.Bridge != nil {
			continue
		}
		t.Run(to.Name, func(t *testing.T) {
			w := pair(t, mqttURL, to.url)
			worker, other := w.device("to", named("worker")), w.device("from", named("other"))
			if granted := worker.subscribe("$share/g/jobs/+"); granted == (to.Name == "amqp091") {
				t.Errorf("granted is %v", granted)
			}
			other.subscribe("$share/g/jobs/+")
			w.device("from", named("source")).publish("jobs/1", "jobs/2", "jobs/3", "jobs/4")
			if len(worker.got)+len(other.got) != 4 {
				t.Errorf("of 4 messages, the group got %d and %d", len(worker.got), len(other.got))
			}
		})
	}
}

func TestLwM2MHasAMountpointByDefault(t *testing.T) {
	w := pair(t, "lwm2m://127.0.0.1:0", mqttURL)
	application := w.device("to", named("application"))
	application.subscribe("#")
	w.device("from", named("ep1"))
	w.device("from", named("ep1/up"))
	application.want("lwm2m/ep1/up/register")
}

// One user's queue is not another's to read.
func TestAMQPUsersHaveHostsOfTheirOwn(t *testing.T) {
	w := start(t, "gateways: [{listeners: [{url: 'amqp://127.0.0.1:0?version=0-9-1'}], mountpoint: '${username}/'}]")
	ann := w.device("amqp", sim.Login{ClientID: "c", Username: "ann", Password: "p"}, persistent)
	bob := w.device("amqp", sim.Login{ClientID: "c", Username: "bob", Password: "p"}, persistent)
	ann.subscribe("t")
	bob.subscribe("other") // its queue has the name of Ann's
	ann.publish("t", "t")
	ann.want("t", "t")
	bob.want()
}

func heap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestStalledSubscriberIsBounded(t *testing.T) {
	const size, offered, most = 60_000, 100 << 20, 75 << 20
	for _, to := range ends {
		if to.Name == "stomp10" || to.Name == "stomp11" || to.Name == "mqtt311" {
			continue // their servers are those of the newest versions
		}
		// At QoS 0 nothing that the gateway sends leaves, as when a socket is not read. At QoS 1 nothing is acknowledged.
		for qos, fault := range []*netem.Fault{netem.Stall(netem.From(codec.Server, "")), netem.Drop(netem.From(codec.Server, "").Every())} {
			if qos == 0 && to.Schemes[0].Transport == netem.UDP {
				continue // datagrams do not wait
			}
			t.Run(fmt.Sprint(to, " at QoS ", qos), func(t *testing.T) {
				w := pair(t, mqttURL, to.url)
				w.device("to", named(phone)).subscribe("bulk")
				w.Gateway("to").SetFaults(gateway.Faults{Aimed: []*netem.Fault{fault}})
				m := sim.Message{Topic: "bulk", Payload: bytes.Repeat([]byte("x"), size), QoS: uint8(qos)}
				before, limit, n := heap(), most, offered/size
				if to.Bridge != nil { // JSON takes longer to read, and their bounds are lower
					m.Topic, m.Payload, limit, n = to.down, to.Wrap(m.Payload), most/4, n/5
				}
				for range n {
					if err := w.Publish(m); err != nil {
						t.Fatal(err)
					}
					w.wait(time.Microsecond)
				}
				if grown := heap() - before; grown > limit {
					t.Errorf("it costs %d MiB", grown>>20)
				}
				if w.Gateway("to").Counts.MessagesOut == 0 {
					t.Error("nothing was delivered")
				}
			})
		}
	}
}

func TestSubscribingForAClient(t *testing.T) {
	for _, e := range ends {
		if e.Bridge != nil {
			continue
		}
		w := pair(t, mqttURL, e.url)
		sender, receiver := w.device("from", named("s")), w.device("to", named("r"))
		receiver.subscribe("own")
		c := w.Gateway("to").Clients()[0]
		c.Unsubscribe("own")
		sender.publish("own")
		receiver.want()
		if err := c.Subscribe(gateways.Subscription{Filter: "own"}); err != nil {
			t.Errorf("%v: %v", e, err)
		}
		want := []string{"own"}
		if c.Subscribe(gateways.Subscription{Filter: "added"}) == nil { // what is granted has to work
			want = append(want, "added")
		}
		sender.publish("own", "added")
		if receiver.want(want...); strings.HasPrefix(e.Name, "mqtt") != (len(want) == 2) {
			t.Errorf("%v gets %q", e, want)
		}
	}
}

func TestMQTTSNSurvivesAnAddressChange(t *testing.T) {
	w := pair(t, mqttURL, "mqttsn://127.0.0.1:0")
	sender, receiver := w.device("from", named("s")), w.device("to", named("r"), persistent)
	receiver.subscribe("t")
	receiver.conn.Discard()
	moved := w.device("to", named("r"), persistent)
	sender.publish("t")
	if moved.want("t"); w.Gateway("to").Client("r").Address != moved.conn.Info().Client {
		t.Errorf("it is listed at %v", w.Gateway("to").Client("r").Address)
	}
}

// A CoAP client that names itself keeps its observations when a NAT gives it another address.
func TestCoAPSurvivesAnAddressChange(t *testing.T) {
	w := start(t, `gateways: [{listeners: [{url: "coap://127.0.0.1:0"}], authenticators: [{users: {ann: secret}}]}]`)
	target := w.target("coap")
	dial := func(h netem.Handler) netem.Port {
		c := w.network.Dial(target.Endpoint, target.Scheme.Format)
		c.Handle(h)
		return c
	}
	ask := func(e *coappeer.Endpoint, password string) (code coap.Code) {
		e.Request(coap.Request(coap.POST, "/ps/up?clientid=meter&username=ann&password="+password), func(m coap.Message, _ error) { code = m.Code })
		w.settle()
		return code
	}
	var got []string
	config := coappeer.Config{Rand: rand.New(rand.NewPCG(1, 1))}
	e := coappeer.Dial(w.Loop(), dial, config)
	e.Observe(coap.Request(coap.GET, "/ps/down?clientid=meter&username=ann&password=secret"), func(m coap.Message, _ error) { got = append(got, string(m.Payload)) })
	send := func(text string) {
		w.settle()
		_ = w.Publish(sim.Message{Topic: "down", Payload: []byte(text), QoS: 1, Retain: true})
		w.settle()
	}
	send("first")
	if code := ask(coappeer.Dial(w.Loop(), dial, config), "guess"); code != coap.Unauthorized {
		t.Fatalf("a wrong password drew %v", code)
	}
	send("second")
	e.Port().(*netem.Conn).Discard()
	e.Rebind(dial(e))
	if code := ask(e, "secret"); code != coap.Changed {
		t.Fatalf("the new address drew %v", code)
	}
	send("third")
	if fmt.Sprint(got) != "[ first second third]" || w.Gateway("coap").Client("meter").Address != e.Port().Info().Client {
		t.Errorf("got %q as %+v", got, w.Gateway("coap").Clients())
	}
}
