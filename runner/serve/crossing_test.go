package serve_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	coappeer "github.com/mqdrill/mqdrill/sim/coap"
	"github.com/mqdrill/mqdrill/sim/gateway"
)

// end is a protocol, as a sender and as a receiver.
type end struct {
	url       string
	qos       uint8 // of what it sends for QoS 1
	showsQoS  bool  // each message that it gets has a QoS of its own
	anonymous bool  // it has no user names
	// A protocol without topics has an uplink and a downlink, in JSON. report is what the
	// uplink shows of a payload, and command what makes the device get one.
	up, down        string
	report, command func(payload string) string
}

const phone = "13800138000"

var ends = []end{
	{url: "mqtt://127.0.0.1:0?version=3.1.1", qos: 1, showsQoS: true},
	{url: "mqtt://127.0.0.1:0?version=5", qos: 1, showsQoS: true},
	{url: "stomp://127.0.0.1:0"},
	{url: "amqp://127.0.0.1:0?version=0-9-1", qos: 1},
	{url: "amqp://127.0.0.1:0?version=1.0", qos: 1},
	{url: "coap://127.0.0.1:0", qos: 1, showsQoS: true},
	{
		url: "jt808://127.0.0.1:0?version=2013", qos: 1, up: "jt808/0" + phone + "/up", down: "jt808/0" + phone + "/dn",
		report:  func(p string) string { return fmt.Sprintf(`"data":"%x"`, p) },
		command: func(p string) string { return fmt.Sprintf(`{"id": 35072, "body": {"data": "f0%x"}}`, p) },
	},
}

func (e end) String() string { return strings.Replace(e.url, "://127.0.0.1:0", "", 1) }

func pair(t *testing.T, from, to string) *world {
	return start(t, "gateways: [{name: from, listeners: [{url: '%s'}]}, {name: to, listeners: [{url: '%s'}]}]", from, to)
}

func TestEveryPairCrosses(t *testing.T) {
	const text = "21.5 °C"
	for _, from := range ends {
		for _, to := range ends {
			if from.up != "" && to.up != "" {
				continue // one's report is no command for the other
			}
			t.Run(fmt.Sprint(from, " to ", to), func(t *testing.T) {
				w := pair(t, from.url, to.url)
				sender, receiver := w.device("from", named(phone)), w.device("to", named(phone))
				topic, payload := "site/room 1/air", text
				if from.up != "" {
					topic = from.up
				} else if to.down != "" {
					topic, payload = to.down, to.command(text)
				}
				if !receiver.subscribe(topic[:strings.LastIndex(topic, "/")] + "/+") {
					t.Fatal("the subscription was not granted")
				}
				var qos uint8
				w.OnEvent(func(e gateway.Event) {
					if e.Kind == gateway.Published && e.Gateway == "from" {
						qos = *e.QoS
					}
				})
				sender.Publish(sim.Message{Topic: topic, Payload: []byte(payload), QoS: 1}, nil)
				if w.settle(); len(receiver.got) != 1 {
					t.Fatalf("got %+v", receiver.got)
				}
				switch m := receiver.got[0]; {
				case from.up != "" && !strings.Contains(string(m.Payload), from.report(text)), from.up == "" && string(m.Payload) != text:
					t.Errorf("got the payload %s", m.Payload)
				case to.down == "" && (m.Topic != topic || to.showsQoS && m.QoS != qos), qos != from.qos:
					t.Errorf("got %q at QoS %d, published at %d", m.Topic, m.QoS, qos)
				}
				if in, out := w.Gateway("from").Counts, w.Gateway("to").Counts; in.MessagesIn == 0 || out.MessagesOut != 1 || in.BytesIn < uint64(len(text)) {
					t.Errorf("counted %+v and %+v", in, out)
				}
				if sender.downs+receiver.downs > 0 {
					t.Error("the same identifier on another gateway put a client out")
				}
			})
		}
	}
}

func heap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestStalledSubscriberIsBounded(t *testing.T) {
	const size, offered, most = 256 << 10, 160 << 20, 96 << 20
	for _, to := range ends {
		for qos := range uint8(2) {
			t.Run(fmt.Sprint(to, " at QoS ", qos), func(t *testing.T) {
				w := pair(t, ends[0].url, to.url)
				w.device("to", named(phone)).subscribe("bulk")
				// Nothing that the gateway sends leaves, as when a socket is not read.
				w.Gateway("to").SetFaults(gateway.Faults{Aimed: []*netem.Fault{netem.Stall(netem.From(codec.Server, ""))}})
				m := sim.Message{Topic: "bulk", Payload: bytes.Repeat([]byte("x"), size), QoS: qos}
				if to.down != "" {
					m.Topic, m.Payload = to.down, []byte(to.command(string(m.Payload[:size/32])))
				}
				before := heap()
				for range offered / size {
					if err := w.Publish(m); err != nil {
						t.Fatal(err)
					}
					w.wait(time.Millisecond)
				}
				if grown := heap() - before; grown > most {
					t.Errorf("it costs %d MiB", grown>>20)
				}
				if w.Gateway("to").Counts.MessagesOut == 0 {
					t.Error("nothing was delivered")
				}
			})
		}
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
