package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

func TestLinesCrossToMQTT(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		if err := run(ctx, "127.0.0.1:0", "127.0.0.1:0", w); err != nil {
			t.Error(err)
		}
		w.Close()
	}()
	output := bufio.NewReader(r)
	dial := func() net.Conn {
		line, _ := output.ReadString('\n')
		_, address, _ := strings.Cut(strings.TrimSpace(line), "://")
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
		return conn
	}
	exchange := func(conn net.Conn, send, want string) {
		t.Helper()
		got := make([]byte, len(want))
		_, _ = io.WriteString(conn, send)
		if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
			t.Fatalf("got %q (%v), want %q", got, err, want)
		}
	}
	wire := func(p mqtt.Packet) string { return string(mqtt.V311.Encode(p)) }
	app, lamp := dial(), dial()
	exchange(app, wire(&mqtt.Connect{ClientID: "app", CleanStart: true}), wire(&mqtt.Connack{}))
	exchange(app, wire(&mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: "lines/+/state"}}}), wire(&mqtt.Suback{ID: 1, Codes: []mqtt.Code{0}}))
	exchange(lamp, "HELLO intruder\nHELLO lamp\nSUB cmd\nPUB state on\n", "ERR not authorised\nOK\nOK\nOK\n")
	exchange(app, wire(&mqtt.Publish{Topic: "lines/lamp/cmd", Payload: []byte("off")}), wire(&mqtt.Publish{Topic: "lines/lamp/state", Payload: []byte("on")}))
	exchange(lamp, "", "MSG \"cmd\" \"off\"\n")

	cancel()
	events, _ := io.ReadAll(output)
	for _, want := range []string{`lines "intruder" authenticated "denied`, `mqtt "app" connected`, `lines "lamp" published "lines/lamp/state"`, `lines "lamp" disconnected`} {
		if !strings.Contains(string(events), want) {
			t.Errorf("the hook has not printed %s:\n%s", want, events)
		}
	}
}
