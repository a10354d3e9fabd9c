package serve_test

import (
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner/serve"
	"github.com/mqdrill/mqdrill/sim"
)

func TestExampleConfiguration(t *testing.T) {
	t.Setenv("BACKEND_PASSWORD", "p@ss: #1")
	config, err := serve.Load("../../docs/examples/gateway.yaml")
	if err != nil {
		t.Fatal(err)
	}
	w := startConfig(t, config)
	backend := w.device("mqtt", sim.Login{ClientID: "b", Username: "backend", Password: "p@ss: #1"})
	backend.subscribe("sensors/#")
	backend.subscribe("stomp/#")
	backend.subscribe("trucks/+/up")
	backend.subscribe("$events/connected/coap")
	if w.device("mqtt", named("stranger")).up {
		t.Error("a stranger is in")
	}
	sensor := w.device("mqtt", named("sensor-1"))
	sensor.publish("sensors/sensor-1/air", "sensors/sensor-2/air")
	w.device("stomp", named("page")).publish("clicks")
	w.device("coap", named("sensor-3")).publish("air")
	w.wait(5 * time.Second)
	backend.want("sensors/sensor-1/air", "stomp/clicks", "$events/connected/coap", "sensors/sensor-3/air")
	w.device("jt808", named(phone)) // it registers and authenticates
	backend.want("trucks/0"+phone+"/up", "trucks/0"+phone+"/up")
}

func TestBadConfiguration(t *testing.T) {
	const one = "gateways: [{" + anyMQTT + ", "
	const rules = "gateways: [" + hub + "]\nrules: "
	for text, says := range map[string]string{
		"":                                       "no gateways",
		"gateways:\n  - mount_point: a/":         `line 2: unknown key "mount_point"; the nearest known key is "mountpoint"`,
		"gateways: [{name: a}]":                  "gateway a: it needs listeners",
		"gateways: [" + hub + ", " + hub + "]":   "already a gateway hub",
		one + "name: a/b}]":                      "letters, digits",
		one + "mountpoint: a}]":                  "must end with /",
		one + "mountpoint: '${client_id}/'}]":    "line 1: the environment variable client_id is not set",
		one + "mountpoint: a/, standalone: on}]": "cannot have a mountpoint",
		one + "limits: {idle_timeout: 5}}]":      "with its unit",
		one + "limits: {packet_rate: .nan}}]":    "a rate is from",
		one + "faults: {aimed: [lose:ACK]}}]":    "aimed 1: fault",
		one + "settings: {denied_topics: a}}]":   `the nearest known one is "denied_topic"`,

		one + "authenticators: [{users: {ann: }}]}]":                                                        `"ann" has no password`,
		one + "authenticators: [{users: {a: b}, allow: {anonymous: true}}]}]":                               "a dash of its own",
		one + "authenticators: [{allow: {address: here}}]}]":                                                "an IP address or a network",
		one + "authenticators: [{deny: {}}]}]":                                                              "names no client",
		one + "authenticators: [{allow: {clientid: '${username}'}}]}]":                                      "placeholders are for topics",
		"gateways: [{listeners: [{url: 'mqtt://ann:sesame@127.0.0.1'}]}]":                                   "would not be checked",
		"gateways: [{listeners: [{url: 'mqtt://127.0.0.1', tls: {ca: x}}]}]":                                "not a secure scheme",
		"gateways: [{listeners: [{url: 'mqtt://127.0.0.1', name: a}, {url: 'mqtt://127.0.0.2', name: a}]}]": "two listeners are named a",
		"gateways: [{listeners: [{url: 'mqtt://127.0.0.1'}, {url: 'mqtt://127.0.0.2', name: 1}]}]":          "two listeners are named 1",

		rules + "[{allow: all, topics: [a], for: {gateway: hub, username: }}]": "line 2: username has a blank value",
		rules + "[{allow: read, topics: [a]}]":                                 "rule 1: it needs either allow or deny",
		rules + "\n- deny: all\n  topics:\n  - #":                              "not in quotes",
		rules + "\n- deny: all\n  topics:\n  - a\n  - #":                       "not in quotes",
		rules + "[{deny: all, topics: ['a/#/b']}]":                             "no topic filter",
	} {
		config, err := serve.Parse(text)
		if loop := netem.NewVirtual(t.Context()); err == nil {
			_, err = serve.Start(loop, netem.NewVirtualNetwork(loop), config, serve.Options{})
		}
		if err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s\ngot %v, want %q", text, err, says)
		}
	}
}
