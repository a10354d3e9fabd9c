package serve_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner/internal/httpapi"
	"github.com/mqdrill/mqdrill/runner/serve"
)

const token = "open-sesame"

// api is a configuration that runs on loopback sockets, seen through its API.
type api struct {
	*testing.T
	url string
}

func startAPI(t *testing.T, text string) api {
	config, err := serve.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	urls, done := make(chan string, 1), make(chan struct{})
	go func() {
		defer close(done)
		defer close(urls)
		loop := netem.NewReal(ctx)
		defer loop.Close()
		service, err := serve.Start(loop, netem.Sockets{Loop: loop}, config, serve.Options{})
		if err != nil {
			t.Error(err)
			return
		}
		defer service.Close()
		url, stop, err := service.ListenAPI("0", token)
		if err != nil {
			t.Error(err)
			return
		}
		defer stop()
		urls <- url
		loop.Run(netem.Forever, nil)
	}()
	t.Cleanup(func() { cancel(); <-done })
	return api{t, <-urls}
}

// as makes a call, "METHOD PATH BODY", and checks its status and that the answer holds each text.
func (a api) as(authorization, call string, status int, texts ...string) string {
	a.Helper()
	parts := append(strings.SplitN(call, " ", 3), "")
	if !strings.HasPrefix(parts[1], "/") {
		parts[1] = "/v1/gateways/" + parts[1]
	}
	request, err := http.NewRequest(parts[0], a.url+parts[1], strings.NewReader(parts[2]))
	if err != nil {
		a.Fatal(err)
	}
	request.Header.Set("Authorization", authorization)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		a.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	for _, text := range append(texts, "") {
		if response.StatusCode != status || !strings.Contains(string(body), text) {
			a.Fatalf("%.200s: want %d and %q, got %s %s", call, status, text, response.Status, body)
		}
	}
	if strings.Contains(string(body), "sesame") {
		a.Errorf("%s: a secret is in %s", call, body)
	}
	return string(body)
}

func (a api) call(call string, status int, texts ...string) string {
	a.Helper()
	return a.as("Bearer "+token, call, status, texts...)
}

func get[T any](a api, path string) (value T) {
	a.Helper()
	if err := json.Unmarshal([]byte(a.call("GET "+path, http.StatusOK)), &value); err != nil {
		a.Fatal(err)
	}
	return value
}

// address is where one of a gateway's listeners is.
func (a api) address(gateway string, i int) string {
	u, _ := url.Parse(string(get[serve.GatewayState](a, gateway).Listeners[i].URL))
	return u.Host
}

type client struct {
	*testing.T
	net.Conn
}

// connect returns nil unless the login is accepted.
func (a api) connect(address, id string, credentials ...string) *client {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil
	}
	a.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	c, connect := &client{a.T, conn}, &mqtt.Connect{ClientID: id, CleanStart: true}
	if len(credentials) > 0 {
		connect.Username, connect.Password = &credentials[0], &credentials[1]
	}
	if c.send(connect); !c.gets(&mqtt.Connack{}) {
		return nil
	}
	return c
}

func (c *client) send(p mqtt.Packet) { _, _ = c.Write(mqtt.V311.Encode(p)) }

func (c *client) gets(p mqtt.Packet) bool {
	want := mqtt.V311.Encode(p)
	got := make([]byte, len(want))
	_, err := io.ReadFull(c, got)
	return err == nil && string(got) == string(want)
}

// echoes reports whether a message that it publishes comes back before the answer to a ping.
func (c *client) echoes(topic string) bool {
	p := &mqtt.Publish{Topic: topic}
	c.send(p)
	c.send(&mqtt.Pingreq{})
	first := make([]byte, 2)
	if _, err := io.ReadFull(c, first); err != nil || mqtt.TypeOf(first) != mqtt.PUBLISH {
		return false
	}
	_, _ = io.ReadFull(c, make([]byte, first[1]))
	return c.gets(&mqtt.Pingresp{})
}

func (c *client) closed() bool {
	_, err := c.Read(make([]byte, 1))
	return errors.Is(err, io.EOF)
}

const oneMQTT = "gateways: [{" + anyMQTT + ", mountpoint: m/}]\nrules: [{deny: all, topics: [m/secret]}]"

func TestAPINeedsItsToken(t *testing.T) {
	a := startAPI(t, oneMQTT)
	for _, authorization := range []string{"", "Bearer", "Bearer wrong", "Basic " + token, token, "Bearer " + token + "x"} {
		for _, call := range []string{"GET /v1/gateways", "GET /metrics", "POST mqtt/stop", "GET /nowhere"} {
			a.as(authorization, call, http.StatusUnauthorized, "token")
		}
	}
	a.as("bearer "+token, "GET mqtt", http.StatusOK, `"stopped": false`)
}

func TestAPIAddress(t *testing.T) {
	for text, want := range map[string]string{
		"18083": "127.0.0.1:18083", "localhost:1": "127.0.0.1:1", "http://127.0.0.1:2/": "127.0.0.1:2", "[::1]:3": "[::1]:3",
		"": "", ":80": "", "0.0.0.0:80": "", "[::]:80": "", "192.0.2.1:80": "", "broker.invalid:80": "", "127.0.0.1": "",
	} {
		if got, err := httpapi.Address(text); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestAPIGateways(t *testing.T) {
	a := startAPI(t, "api: {listen: 0}")
	a.call("GET /v1/gateways", http.StatusOK, "[]")
	const add = `POST /v1/gateways {"listeners": [{"url": "mqtt://127.0.0.1:0"}]}`
	a.call(add, http.StatusOK, `"name": "mqtt"`)
	a.call(add, http.StatusBadRequest, "already")
	address := a.address("mqtt", 0)
	c := a.connect(address, "c")
	a.call("GET /v1/gateways", http.StatusOK, `"clients": 1`)
	if a.call("POST mqtt/stop", http.StatusOK, `"stopped": true`); !c.closed() || a.connect(address, "c") != nil {
		t.Error("it has not stopped")
	}
	a.call("POST mqtt/start", http.StatusOK, `"stopped": false`)
	c = a.connect(address, "c")
	if a.call("DELETE mqtt", http.StatusNoContent); !c.closed() {
		t.Error("its client is still in")
	}
	a.call("GET mqtt", http.StatusNotFound, "no gateway")
}

func TestAPIListeners(t *testing.T) {
	a := startAPI(t, oneMQTT)
	a.call(`PUT mqtt/listeners/second {"url": "mqtt://127.0.0.1:0"}`, http.StatusOK, `"second"`)
	first, second := a.address("mqtt", 0), a.address("mqtt", 1)
	one, two := a.connect(first, "one"), a.connect(second, "two")
	a.call(`PUT mqtt/listeners/second {"url": "mqtt://`+first+`"}`, http.StatusBadRequest, "in use")
	a.call(`PUT mqtt/listeners/second {"url": "coap://127.0.0.1:0"}`, http.StatusBadRequest, "one of its own")
	a.call(`PUT mqtt/listeners/second {"url": "mqtts://`+second+`"}`, http.StatusBadRequest, "needs tls.cert")
	if two.send(&mqtt.Pingreq{}); !two.gets(&mqtt.Pingresp{}) {
		t.Error("a change that failed has put a client out")
	}
	a.call(`PUT mqtt/listeners/second {"url": "mqtt://`+second+`?version=5"}`, http.StatusOK)
	if !two.closed() || a.connect(second, "two") != nil {
		t.Error("it still serves 3.1.1")
	}
	if a.call("DELETE mqtt/listeners/1", http.StatusOK); !one.closed() || a.connect(first, "one") != nil {
		t.Error("the first still serves")
	}
	a.call("DELETE mqtt/listeners/1", http.StatusNotFound)
}

func TestAPIAuthenticatorsLimitsAndFaults(t *testing.T) {
	t.Setenv("PASSWORD", "from-the-environment")
	a := startAPI(t, oneMQTT)
	address := a.address("mqtt", 0)
	a.call(`PUT mqtt/authenticators [{"users": {"ann": "sesame", "bob": "${PASSWORD}"}}]`, http.StatusOK, `"ann": null`)
	for body, says := range map[string]string{
		"": "needs a body", "null": "needs a body", `[{"users": {"ann": null}}]`: "no password", `[{"user": {}}]`: `unknown field \"user\"`,
		`[{"users": {"ann": sesame}}]`: "not JSON", `{}`: "cannot be a JSON object", `[] []`: "goes on", `[{"allow": {}}]`: "names no client",
	} {
		a.call("PUT mqtt/authenticators "+body, http.StatusBadRequest, says)
	}
	a.call("PUT mqtt/authenticators ["+strings.Repeat(" ", httpapi.MaxRequest)+"]", http.StatusRequestEntityTooLarge)
	ann := a.connect(address, "ann", "ann", "sesame")
	if ann == nil || a.connect(address, "eve") != nil || a.connect(address, "bob", "bob", "from-the-environment") != nil {
		t.Fatal("the chain does not hold")
	}

	a.call(`PUT mqtt/limits {"max_connections": -1}`, http.StatusBadRequest, "negative")
	a.call(`PUT mqtt/limits {"max_connections": 1}`, http.StatusOK, `"max_connections": 1`)
	if a.connect(address, "more", "ann", "sesame") != nil {
		t.Error("the limit does not hold")
	}

	a.call(`PUT mqtt/faults {"net": "loss=2"}`, http.StatusBadRequest, "percentage")
	a.call(`PUT mqtt/faults {"aimed": ["cut-before:PINGRESP"]}`, http.StatusOK, "cut-before")
	if ann.send(&mqtt.Pingreq{}); !ann.closed() {
		t.Error("the fault has not struck")
	}
}

func TestAPIClients(t *testing.T) {
	a := startAPI(t, oneMQTT)
	ids := []string{"..", "a/b c?", "z"}
	var clients []*client
	for _, id := range ids {
		clients = append(clients, a.connect(a.address("mqtt", 0), id))
	}
	page := get[httpapi.ClientPage](a, "mqtt/clients?limit=2")
	if rest := get[httpapi.ClientPage](a, "mqtt/clients?after="+url.QueryEscape(page.Next)); len(page.Clients) != 2 || len(rest.Clients) != 1 || rest.Next != "" {
		t.Errorf("the pages are %+v and %+v", page, rest)
	}
	a.call("GET mqtt/clients?limit=0", http.StatusBadRequest)
	for i, c := range clients {
		path := "mqtt/clients/" + strings.ReplaceAll(url.PathEscape(ids[i]), ".", "%2E")
		a.call("POST "+path+`/subscriptions {"filter": "secret"}`, http.StatusForbidden)
		a.call("POST "+path+`/subscriptions {"filter": "#/t"}`, http.StatusBadRequest)
		if a.call("POST "+path+`/subscriptions {"filter": "t/#", "qos": 1}`, http.StatusOK, `"filter": "t/#"`); !c.echoes("t") {
			t.Error("it is not subscribed")
		}
		if a.call("DELETE "+path+"/subscriptions?filter=t/%23", http.StatusOK, `"subscriptions": []`); c.echoes("t") {
			t.Error("it is still subscribed")
		}
		a.call("DELETE "+path+"/subscriptions?filter=t/%23", http.StatusNotFound)
		// CONNECT, and twice PUBLISH and PINGREQ; CONNACK, PUBLISH, and twice PINGRESP.
		want := fmt.Sprintf("{%d 13 5 4 2 1 0 1 0 0 0} m/", 14+len(ids[i])+2*7)
		if got := get[httpapi.ClientState](a, path); fmt.Sprint(got.Counts, " ", got.Mountpoint) != want || got.Address.String() != c.LocalAddr().String() {
			t.Errorf("got %+v, want %s", got, want)
		}
		if a.call("DELETE "+path, http.StatusNoContent); !c.closed() {
			t.Error("it was not kicked")
		}
		a.call("GET "+path, http.StatusNotFound)
	}
	a.call("GET /metrics", http.StatusOK, `mqdrill_gateway_received_messages_total{gateway="mqtt"} 6`, `mqdrill_gateway_sent_bytes_total{gateway="mqtt"} 39`,
		`mqdrill_gateway_up{gateway="mqtt"} 1`, "go_goroutines")
}

func TestAPIOnAStandaloneServer(t *testing.T) {
	a := startAPI(t, `gateways: [{standalone: true, listeners: [{url: "stomp://ann:sesame@127.0.0.1:0"}]}]`)
	conn, err := net.Dial("tcp", a.address("stomp", 0))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	const connect = "CONNECT\nlogin:ann\npasscode:sesame\n\n\x00"
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	_, _ = io.WriteString(conn, connect)
	if n, err := conn.Read(make([]byte, 1000)); n == 0 {
		t.Fatal(err)
	}
	path := "stomp/clients/" + conn.LocalAddr().String()
	a.call("GET "+path, http.StatusOK, fmt.Sprint(`"bytes_in": `, len(connect)))
	a.call("POST "+path+`/subscriptions {"filter": "t"}`, http.StatusConflict, "standalone")
	a.call(`PUT stomp/authenticators [{"deny": {"anonymous": true}}]`, http.StatusConflict, "standalone")
	if a.call("DELETE "+path, http.StatusNoContent); !(&client{t, conn}).closed() {
		t.Error("it was not kicked")
	}
}
