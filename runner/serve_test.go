package runner_test

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/runner"
)

// says runs a command, and checks its exit code and that its output matches a pattern.
func says(t *testing.T, code int, pattern string, args ...string) {
	t.Helper()
	var out bytes.Buffer
	if got := runner.Execute(t.Context(), args, nil, &out, &out); got != code || !regexp.MustCompile(pattern).Match(out.Bytes()) {
		t.Fatalf("%q: exit code %d, want %d and %s in:\n%s", args, got, code, pattern, &out)
	}
}

// talk returns what sends to a listener, and checks that the answer holds a text.
func talk(t *testing.T, url string) func(send, want string) {
	conn, err := net.Dial("tcp", url[strings.Index(url, "://")+3:])
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	return func(send, want string) {
		t.Helper()
		_, _ = io.WriteString(conn, send)
		for got, next := "", []byte{0}; !strings.Contains(got, want); got += string(next) {
			if _, err := conn.Read(next); err != nil {
				t.Fatalf("got %q and %v, want %q", got, err, want)
			}
		}
	}
}

func TestServeAsGatewayUnderCtl(t *testing.T) {
	t.Setenv("MQDRILL_API_TOKEN", "")
	r, w := io.Pipe()
	done := make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer close(done)
		defer w.Close()
		runner.Execute(ctx, []string{"serve", "--gateway", "stomp://ann:sesame@127.0.0.1:0", "mqtt://127.0.0.1:0", "--api", "0"}, nil, w, w)
	}()
	defer func() { cancel(); <-done }()
	lines := bufio.NewScanner(r)
	next := func(prefix string) string {
		lines.Scan()
		rest, ok := strings.CutPrefix(lines.Text(), prefix)
		if !ok {
			r.Close()
			t.Fatalf("it printed %q, want %s", lines.Text(), prefix)
		}
		return rest
	}
	stompURL, mqttURL, api, token := next("listening on "), next("listening on "), next("API on "), next("API token ")

	talk(t, stompURL)("CONNECT\n\n\x00", "ERROR")
	page, sensor := talk(t, stompURL), talk(t, mqttURL)
	page("CONNECT\nlogin:ann\npasscode:sesame\n\n\x00", "CONNECTED")
	const id = "a/\x1b[2J"
	sensor(string(mqtt.V311.Encode(&mqtt.Connect{ClientID: id, CleanStart: true})), "\x20\x02\x00\x00")

	says(t, 2, "MQDRILL_API_TOKEN", "ctl", "gateways", "--api", api)
	t.Setenv("MQDRILL_API", api)
	t.Setenv("MQDRILL_API_TOKEN", "guess")
	says(t, 2, "missing or wrong", "ctl", "gateways")
	t.Setenv("MQDRILL_API_TOKEN", token)
	says(t, 0, "^$", "ctl", "subscribe", "mqtt", id, "room/#", "--qos", "1")
	page("SEND\ndestination:room/1\nreceipt:r\n\nhello\x00", "RECEIPT")
	sensor("", "room/1hello")
	says(t, 0, `(?m)^a/[^\x1b]+ 127.0.0.1:\d+ +0 +1 .* room/#$`, "ctl", "clients", "mqtt")
	says(t, 0, "^$", "ctl", "unsubscribe", "mqtt", id, "room/#")
	says(t, 2, "no subscription", "ctl", "unsubscribe", "mqtt", id, "room/#")
	says(t, 0, "^$", "ctl", "faults", "mqtt", "--fault", "duplicate:PINGRESP")
	sensor("\xc0\x00", "\xd0\x00\xd0\x00")
	says(t, 0, "^$", "ctl", "kick", "mqtt", id)
	says(t, 0, "^$", "ctl", "stop", "stomp")
	says(t, 0, `stomp +stopped +0 +1 +0 .*\nmqtt +running +0 +0 +1 `, "ctl", "gateways")
	says(t, 0, "^$", "ctl", "start", "stomp")
	talk(t, stompURL)("CONNECT\nlogin:ann\npasscode:sesame\n\n\x00", "CONNECTED")
	says(t, 2, "no gateway", "ctl", "stop", "coap")
}

func TestServeSaysWhenNothingCrosses(t *testing.T) {
	t.Setenv("MQDRILL_API_TOKEN", "sesame")
	urls, stop := background(t, 3, "serve", "mqtt://127.0.0.1:0", "stomp://127.0.0.1:0", "mqtt+ws://127.0.0.1:0", "--api", "0")
	if code, output := stop(); code != 0 || !strings.Contains(output, "with --gateway") || strings.Contains(output, "sesame") || !strings.HasPrefix(urls[1], "stomp:") {
		t.Errorf("exit code %d with %q and %s", code, urls, output)
	}
}

func TestServeReadsItsFile(t *testing.T) {
	const config = "gateways: [{listeners: [{url: 'stomp://127.0.0.1:0'}]}]\nrules: [{deny: all, topics: [a], for: {gateway: stmop}}]"
	urls, stop := background(t, 1, "serve", "-c", file(t, "ok.yaml", config))
	talk(t, urls[0])("CONNECT\n\n\x00", "CONNECTED")
	if _, output := stop(); !strings.Contains(output, `"stmop", and there is none`) {
		t.Errorf("it does not warn of the rule: %s", output)
	}
	says(t, 2, "bad.yaml: gateway 1: it needs listeners", "serve", "-c", file(t, "bad.yaml", "gateways: [{}]"))
	says(t, 2, "usage", "serve")
	says(t, 2, "usage", "ctl", "kick", "mqtt")
	says(t, 2, "unknown command", "ctl", "dance")
}
