package runner_test

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/reports/results"
)

// converse sends lines to a URL, and returns the first n bytes of the answer, or all of it if the connection ends.
func converse(t *testing.T, url, lines string, n int) string {
	t.Helper()
	c := dial(t, url)
	defer c.Close()
	return exchange(t, c, lines, n)
}

func dial(t *testing.T, url string) net.Conn {
	t.Helper()
	_, address, _ := strings.Cut(url, "://")
	c, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func exchange(t *testing.T, c net.Conn, lines string, n int) string {
	t.Helper()
	go io.WriteString(c, lines) //nolint:errcheck // a short write shows as a short answer
	answer, _ := io.ReadAll(io.LimitReader(c, int64(n)))
	return string(answer)
}

func TestTheProxyAimsFaultsAndChargesThemToNobody(t *testing.T) {
	t.Parallel()
	e := ending{t: t, dir: t.TempDir()}
	urls, stop := background(t, 1, "proxy", anyEcho, serve(t, anyEcho), "-o", e.dir,
		"--fault", "drop:SAID:2", "--fault", "cut-after:server/SAID:3", "--fault", "drop:LOGIN:2", "--net", "jitter=2ms,mss=4")
	if got := converse(t, urls[0], "LOGIN sesame\nSAY a\nSAY b\nSAY c\nSAY d\n", 100); got != "OK \nSAID a\nSAID c\n" {
		t.Errorf("the client got %q", got)
	}
	// The server gets SAY first, which is our doing.
	converse(t, urls[0], "LOGIN sesame\nSAY sesame\n", 100)
	e.code, e.output = stop()
	e.want(130, "drop SAID", `SAID "b"`, "0 findings").wantNoTrace("sesame")
}

func TestTheProxyJudgesTheClient(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	urls, stop := background(t, 1, "proxy", anyEcho, serve(t, anyEcho), "-o", dir, "-q")
	converse(t, urls[0], "SAY a\n", 100)
	_, output := stop()
	r, err := results.Load(dir)
	if err != nil || len(r.Findings) != 1 || r.Findings[0].Side != "client" || !strings.Contains(output, "the client broke ECHO-3-1") {
		t.Fatalf("%v in:\n%s", err, output)
	}
	if again := judge(t, "check", dir+"/"+r.Findings[0].File, "--as", "7007=echo").want(1); again.Findings[0].Frame != r.Findings[0].Frame {
		t.Errorf("the proxy names frame %d of its capture, and check frame %d", r.Findings[0].Frame, again.Findings[0].Frame)
	}
}

func TestTheProxyJudgesAcrossConnections(t *testing.T) {
	t.Parallel()
	login := func(id string) string { return string(mqtt.V311.Encode(&mqtt.Connect{ClientID: id, CleanStart: true})) }
	retained := string(mqtt.V311.Encode(&mqtt.Publish{QoS: mqtt.QoS1, ID: 1, Retain: true, Topic: "t", Payload: []byte("on")}))
	subscribe := string(mqtt.V311.Encode(&mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: "t", QoS: mqtt.QoS1}}}))
	const anyMQTT, connack, puback, suback, publish = "mqtt://127.0.0.1:0", 4, 4, 5, 7
	for flag, want := range map[string]string{"--complete": "the server broke MQTT-3.8.4-6", "--complete=false": "seems to break MQTT-3.8.4-6"} {
		// A fault makes the proxy judge the server on a leg of its own.
		urls, stop := background(t, 1, "proxy", anyMQTT, serve(t, anyMQTT, "--defect", "delivers-at-qos0"), "-o", t.TempDir(), "-q", "--fault", "drop:PINGREQ", flag)
		publisher, subscriber := dial(t, urls[0]), dial(t, urls[0])
		exchange(t, publisher, login("publisher"), connack)
		exchange(t, publisher, retained, puback)
		exchange(t, subscriber, login("subscriber"), connack)
		exchange(t, subscriber, subscribe, suback+publish)
		if _, output := stop(); !strings.Contains(output, want) {
			t.Errorf("with %s, no %q in:\n%s", flag, want, output)
		}
	}
}

func TestARawProxyLosesNothing(t *testing.T) {
	t.Parallel()
	target := strings.Replace(serve(t, anyEcho), "echo", "tcp", 1)
	text := string(bytes.Repeat([]byte("0123456789"), 2<<20))
	for _, link := range []string{"clean", "delay=1ms"} {
		urls, _ := background(t, 1, "proxy", "tcp://127.0.0.1:0", target, "--net", link)
		if want := "OK \nSAID " + text + "\n"; converse(t, urls[0], "LOGIN x\nSAY "+text+"\n", len(want)) != want {
			t.Errorf("the text changed on the link %s", link)
		}
	}
}
