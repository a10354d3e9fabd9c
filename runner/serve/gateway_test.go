package serve_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/sim/gateway"
)

const (
	anyMQTT = "listeners: [{url: 'mqtt://127.0.0.1:0'}]"
	hub     = "{name: hub, " + anyMQTT + "}"
)

func TestMountpoint(t *testing.T) {
	for _, e := range ends {
		if !e.hasUsers() {
			continue
		}
		t.Run(e.String(), func(t *testing.T) {
			w := start(t, "gateways: [%s, {name: edge, listeners: [{url: '%s'}], mountpoint: 'users/${username}/'}]", hub, e.url)
			outside, inside := w.device("hub", named("outside")), w.device("edge", sim.Login{ClientID: "c", Username: "ann", Password: "p"})
			outside.subscribe("+/+/out")
			inside.subscribe("in/#")
			inside.publish("out")
			outside.want("users/ann/out")
			outside.publish("in/a", "users/bob/in/b", "users/ann/in/c")
			inside.want("in/c")
			if got := w.Gateway("edge").Clients()[0].Subscriptions(); len(got) != 1 || got[0].Filter != "in/#" {
				t.Errorf("its subscriptions are %v", got)
			}
		})
	}
}

func TestMountedClientSeesAWholeBroker(t *testing.T) {
	w := start(t, "gateways: [%s, {name: edge, %s, mountpoint: '${clientid}/'}]", hub, anyMQTT)
	outside := w.device("hub", named("outside"))
	outside.subscribe("+/will")
	for _, topic := range []string{"a", "a/", "a/$hidden", "a/kept", "b/kept"} {
		_ = w.Publish(sim.Message{Topic: topic, Payload: []byte("x"), Retain: true})
	}
	inside := w.device("edge", named("a"), func(c *sim.DeviceConfig) { c.Will = &sim.Message{Topic: "will"} })
	inside.subscribe("#")
	inside.want("kept")
	inside.subscribe("$share/g/$jobs")
	outside.publish("a", "a/", "a/$hidden", "a/$jobs", "ab/x")
	inside.want("$jobs")
	inside.publish(strings.Repeat("x", 65535)) // with its mountpoint it is too long for a topic
	inside.want()
	inside.conn.Cut()
	w.settle()
	outside.want("a/will")

	for _, id := range []string{"+", "#", "a/b", "$events"} {
		if w.device("edge", named(id)).up {
			t.Errorf("%q was let in", id)
		}
	}
}

func TestSessionIsNotHandedToAnotherUser(t *testing.T) {
	for name, config := range map[string]string{
		"mountpoint": "gateways: [{name: edge, " + anyMQTT + ", mountpoint: '${username}/'}]",
		"rule":       "gateways: [{name: edge, " + anyMQTT + "}]\nrules: [{deny: all, topics: ['ann/#'], for: {username: bob}}]",
	} {
		w := start(t, "%s", config)
		ann := w.device("edge", sim.Login{ClientID: "c", Username: "ann"}, persistent)
		ann.subscribe("#")
		ann.conn.Discard()
		w.settle()
		_ = w.Publish(sim.Message{Topic: "ann/queued", QoS: 1})
		if c := w.Gateway("edge").Client("c"); c.Connected() || c.Counts.MessagesOut != 1 {
			t.Fatalf("%s: nothing waits for %+v", name, c)
		}
		bob := w.device("edge", sim.Login{ClientID: "c", Username: "bob"}, persistent)
		_ = w.Publish(sim.Message{Topic: "ann/later", QoS: 1})
		w.settle()
		bob.want()
	}
}

func TestAuthenticators(t *testing.T) {
	const chain = `[{deny: {clientid: "banned-*"}}, {users: {ann: secret}}, {allow: {username: "guest?", address: 127.0.0.0/8}}, {allow: {address: 10.0.0.1}}]`
	for _, e := range ends {
		if !e.hasUsers() {
			continue
		}
		w := start(t, "gateways: [%s, {name: edge, listeners: [{url: '%s'}], authenticators: %s}]", hub, e.url, chain)
		for login, want := range map[sim.Login]bool{
			{ClientID: "1", Username: "ann", Password: "secret"}:        true,
			{ClientID: "2", Username: "ann", Password: "wrong"}:         false,
			{ClientID: "3", Username: "guest?", Password: "any"}:        true,
			{ClientID: "4", Username: "guests", Password: "any"}:        false,
			{ClientID: "banned-5", Username: "ann", Password: "secret"}: strings.Contains(e.url, "0-9-1"), // it has no client identifier
			{ClientID: "6"}: false,
		} {
			if got := w.device("edge", login).up; got != want {
				t.Errorf("%v: %+v is in: %v", e, login, got)
			}
		}
		if !w.device("hub", named("anyone")).up {
			t.Errorf("%v: the chain holds on another gateway", e)
		}
	}
}

func TestRules(t *testing.T) {
	w := start(t, `
gateways: [%s, {name: edge, %s}, {listeners: [{url: "stomp://127.0.0.1:0"}], mountpoint: stomp/}]
rules:
  - {allow: all, topics: ["#"], for: {gateway: hub}}
  - {deny: subscribe, topics: [news/secret, "news/${clientid}/about"]}
  - {allow: subscribe, topics: ["news/#"]}
  - {allow: publish, topics: ["up/${clientid}/#", stomp/up]}
  - {deny: all, topics: ["#"]}`, hub, anyMQTT)
	admin, a := w.device("hub", named("admin")), w.device("edge", named("a"))
	admin.subscribe("up/#")
	admin.subscribe("stomp/#")
	for filter, want := range map[string]bool{"#": false, "+/x": false, "news/secret": false, "$share/g/up/#": false, "$events/#": false, "news/#": true} {
		if a.subscribe(filter) != want {
			t.Errorf("%s: granted is not %v", filter, want)
		}
	}
	if admin.subscribe("$events/#") {
		t.Error(`"#" allows the events`)
	}
	wild := w.device("edge", named("+"))
	wild.subscribe("news/#")
	admin.publish("news/secret", "news/a/about", "news/b/about")
	a.want("news/b/about")
	wild.want()

	a.publish("up/a/1", "up/b/1")
	wild.publish("up/b/2")
	w.device("edge", named("a/b")).publish("up/a/b/3")
	w.device("stomp", named("s")).publish("up", "down")
	admin.want("up/a/1", "stomp/up")
	if denied := w.Gateway("edge").Client("a").Counts.Denied; denied != 6 {
		t.Errorf("%d were denied", denied)
	}
}

func TestEvents(t *testing.T) {
	w := start(t, `gateways: [%s, {listeners: [{url: "stomp://127.0.0.1:0"}], mountpoint: s/, authenticators: [{users: {ann: sesame}}]}]`, hub)
	watcher := w.device("hub", named("watcher"))
	watcher.subscribe("#")
	watcher.subscribe("$events/+/stomp")
	var hooked []string
	w.OnEvent(func(e gateway.Event) {
		hooked = append(hooked, strings.Join(strings.Fields(fmt.Sprintf("%s %s %s %s %s", e.Kind, e.ClientID, e.Topic, e.Payload, e.Reason)), " "))
		if e.Kind == gateway.Published {
			w.Gateway(e.Gateway).Client(e.ClientID).Kick()
		}
	})
	w.device("stomp", sim.Login{ClientID: "eve", Username: "ann", Password: "guess"}).Close()
	d := w.device("stomp", sim.Login{ClientID: "d", Username: "ann", Password: "sesame"})
	d.subscribe("in")
	w.Gateway("stomp").Client("d").Unsubscribe("in")
	d.publish("out")
	d.Close()
	if want := []string{
		"authenticated eve denied by the authenticators", "authenticated d", "connected d", "subscribed d s/in", "unsubscribed d s/in",
		"published d s/out x", "disconnected d administrative action",
	}; !slices.Equal(hooked, want) {
		t.Errorf("the hook got %q", hooked)
	}
	var first gateway.Event
	if err := json.Unmarshal(watcher.got[0].Payload, &first); err != nil || *first.Allowed || first.Username != "ann" || !first.Address.IsValid() {
		t.Errorf("the first is %s", watcher.got[0].Payload)
	}
	for _, m := range watcher.got {
		if text := string(m.Payload); strings.Contains(text, "sesame") || strings.Contains(text, "guess") {
			t.Errorf("a password is in %s", text)
		}
	}
	event := func(kind string) string { return "$events/" + kind + "/stomp" }
	watcher.want(event("authenticated"), event("authenticated"), event("connected"), event("subscribed"), event("unsubscribed"),
		"s/out", event("published"), event("disconnected"))
	watcher.publish(event("connected"))
	watcher.want()
}

func TestConnectionLimits(t *testing.T) {
	for limits, want := range map[string][2]int{"max_connections: 3": {3, 3}, "connection_rate: 2": {2, 4}, "connection_rate: 0.1": {1, 1}} {
		w := start(t, "gateways: [{%s, limits: {%s}}]", anyMQTT, limits)
		var got [2]int
		for round := range got {
			for range 5 { // silent ones count too
				w.network.Dial(w.target("mqtt").Endpoint, nil)
			}
			w.wait(5 * time.Second)
			got[round] = w.Gateway("mqtt").Connections()
		}
		if w.wait(time.Minute); got != want || w.Gateway("mqtt").Connections() != 0 {
			t.Errorf("%s: %v connections, and %d at the end", limits, got, w.Gateway("mqtt").Connections())
		}
	}
}

func TestRateLimitsSlowAStreamDown(t *testing.T) {
	for _, limit := range []string{"packet_rate: 10", "byte_rate: 1000"} {
		w := start(t, "gateways: [%s, {name: slow, %s, limits: {%s}}]", hub, anyMQTT, limit)
		receiver, sender := w.device("hub", named("r")), w.device("slow", named("s"))
		receiver.subscribe("t")
		w.wait(time.Second)
		for range 100 {
			sender.Publish(sim.Message{Topic: "t", Payload: make([]byte, 94)}, nil) // 100 bytes
		}
		sender.Close()
		if w.wait(4*time.Second + 50*time.Millisecond); len(receiver.got)/2 != 25 {
			t.Errorf("%s: %d came in a burst and 4 s", limit, len(receiver.got))
		}
		if w.wait(10 * time.Second); len(receiver.got) != 100 || w.Gateway("slow").Connections() != 0 {
			t.Errorf("%s: %d came in all, and %d connections are left", limit, len(receiver.got), w.Gateway("slow").Connections())
		}
	}
}

func TestDatagramLimits(t *testing.T) {
	w := start(t, `gateways: [{listeners: [{url: "coap://127.0.0.1:0"}], limits: {packet_rate: 5, idle_timeout: 1m}}]`)
	g, c := w.Gateway("coap"), w.network.Dial(w.target("coap").Endpoint, nil)
	for range 20 {
		c.Send([]byte{0x40, 0, 0, 1}) // a ping
	}
	if w.wait(59 * time.Second); g.Counts.PacketsOut != 5 || g.Connections() != 1 {
		t.Errorf("%d were answered, from %d addresses", g.Counts.PacketsOut, g.Connections())
	}
	if w.wait(2 * time.Second); g.Connections() != 0 {
		t.Error("the address is still known")
	}
}

func TestFaultsChangeOnOpenConnections(t *testing.T) {
	w := start(t, "gateways: [{%s, faults: {aimed: ['drop:server/PUBLISH:all']}}]", anyMQTT)
	d := w.device("mqtt", named("d"))
	d.subscribe("#")
	d.publish("lost")
	link, _ := netem.ParseLink("outage=0s+2s")
	w.wait(time.Hour)
	w.Gateway("mqtt").SetFaults(gateway.Faults{Link: link})
	d.publish("late")
	d.want()
	w.wait(10 * time.Second)
	d.want("late")
}

func TestStopAndStart(t *testing.T) {
	for _, e := range ends {
		w := pair(t, mqttURL, e.url)
		g, d := w.Gateway("to"), w.device("to", named(phone))
		address := g.Listeners()[0].Endpoint.Address
		g.Stop()
		if w.settle(); g.Connections()+g.ClientCount() != 0 || w.device("to", named("1")).up {
			t.Errorf("%v: it has %d connections and %d clients", e, g.Connections(), g.ClientCount())
		}
		d.Close()
		if err := g.Start(); err != nil || g.Listeners()[0].Endpoint.Address != address || !w.device("to", named("2")).up {
			t.Errorf("%v: it has not come back: %v", e, err)
		}
	}
}

func TestOneSeedGivesOneRun(t *testing.T) {
	run := func() (trace []string) {
		w := start(t, "gateways: [{%s, faults: {net: lossy}}]", anyMQTT)
		w.OnEvent(func(e gateway.Event) { trace = append(trace, fmt.Sprint(e.Time, e.Kind, e.ClientID)) })
		for i := range 20 {
			w.dial(w.target("mqtt"), named(fmt.Sprint(i))).Publish(sim.Message{Topic: "t", QoS: 2}, nil)
		}
		w.wait(time.Minute)
		w.Close()
		return trace
	}
	if first := run(); len(first) != 80 || !slices.Equal(first, run()) {
		t.Errorf("the runs differ, or are not 80 events: %q", first)
	}
}
