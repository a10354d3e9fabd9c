package interop

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/netem/certs"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	_ "github.com/mqdrill/mqdrill/specs/all"
)

// servePasses runs suites against a listener of ours. Each spec must pass, not apply, or be skipped for what it needs.
func servePasses(t *testing.T, args ...string) {
	r := mqdrill(t, append([]string{"run", "--strict"}, args...)...)
	count := r.verdicts(t)
	t.Logf("%v in %.1f s", count, r.Report.Stats.Seconds)
	if r.Code != 0 || count[reports.Pass] == 0 || count[reports.Pass]+count[reports.NA]+count[reports.Skip] != len(r.Report.Specs) {
		t.Errorf("exit code %d:\n%s", r.Code, regexp.MustCompile(`(?m)^(pass|na) .*\n`).ReplaceAllString(r.Output, ""))
	}
}

func serveFile(t testing.TB, listeners int, format string, args ...any) []string {
	return listening(t, listeners, exec.Command(binary, "serve", "-c", writeFile(t, "serve.yaml", format, args...)))
}

// The suites mostly wait, so they all run at once.
func TestServePassesEverySuite(t *testing.T) {
	t.Parallel()
	var all sync.WaitGroup
	defer all.Wait()
	drill := func(suite *specs.Suite, query string, flags ...string) {
		all.Go(func() {
			t.Run(suite.Name+query, func(t *testing.T) {
				// A shorter timeout halves the wait for a CoAP peer to give up.
				text := strings.Replace(suite.ReferenceProfile, "timing: {max_unconfirmed", "timing: {ack_timeout: 1s, max_unconfirmed", 1)
				profile := writeFile(t, "profile.yaml", "%s", text)
				url := serve(t, append(flags, "-p", profile, suite.Schemes[0].Name+"://127.0.0.1:0"+query)...)[0]
				servePasses(t, "-p", profile, url, "--only", suite.Name+"/*")
			})
		})
	}
	for _, suite := range protocols.Table() {
		switch suite.Name {
		case "jt808": // its specs take turns at one terminal, and without the variant they wait for somebody to send a command
			drill(suite, "?version=2013", "--defect", "commands-at-login")
			drill(suite, "?version=2019", "--defect", "commands-at-login")
		case "lwm2m": // the reference's profile promises that
			drill(suite, "", "--defect", "manages-clients")
		default:
			drill(suite, "")
		}
	}
	all.Go(func() {
		t.Run("mqtt-under-a-mountpoint", func(t *testing.T) {
			url := serveFile(t, 1, "gateways: [{listeners: [{url: 'mqtt://127.0.0.1:0'}], mountpoint: 'tenants/${username}/', authenticators: [{users: {ann: sesame}}]}]")[0]
			servePasses(t, url, "-p", writeFile(t, "profile.yaml", "credentials: {username: ann, password: sesame}\nfixtures: {root_wildcard: true}"))
		})
	})
}

// Mosquitto's and libcoap's own clients meet, each over a secure transport.
func TestServeCrossesBetweenRealClients(t *testing.T) {
	t.Parallel()
	subscriber, coap, dir := need(t, "mosquitto_sub"), need(t, "coap-client-openssl"), t.TempDir()
	if err := certs.Write(dir); err != nil {
		t.Fatal(err)
	}
	urls := serveFile(t, 2, `
gateways:
  - listeners: [{url: "mqtts://127.0.0.1:0", tls: {cert: %[1]s/server.crt, key: %[1]s/server.key}}]
  - listeners: [{url: "coaps://127.0.0.1:0", tls: {psk_identity: meter, psk: sesame}}]
    mountpoint: meters/${clientid}/`, dir)
	if out, err := exec.CommandContext(t.Context(), coap, "-B", "20", "-u", "meter", "-k", "sesame", "-m", "post", "-e", "42", urls[1]+"/ps/power?clientid=m1&retain=true").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	out, err := exec.CommandContext(t.Context(), subscriber, "-L", urls[0]+"/meters/#", "--cafile", filepath.Join(dir, "ca.crt"), "-v", "-C", "1", "-W", "20").CombinedOutput()
	if err != nil || string(out) != "meters/m1/power 42\n" {
		t.Errorf("got %q, %v", out, err)
	}
}

// Subscribers that never read their sockets cost a bounded amount, and hold nobody else up.
func TestServeOutlivesStalledSubscribers(t *testing.T) {
	const size, messages, most = 64 << 10, 16 << 10, 500 << 20 // 1 GiB for each of them
	api := loopback(freePort())
	urls := serveFile(t, 3, `
api: {listen: %q, token: sesame}
gateways: [{listeners: [{url: "mqtt://127.0.0.1:0"}]}, {listeners: [{url: "stomp://127.0.0.1:0"}]}, {listeners: [{url: "coap+tcp://127.0.0.1:0"}]}]`, api)
	address := func(i int) string {
		u, _ := url.Parse(urls[i])
		return u.Host
	}
	dialMQTTWire(t, address(0), 64, &mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: "bulk"}}})
	for i, opening := range []string{
		"CONNECT\n\n\x00SUBSCRIBE\ndestination:bulk\n\n\x00",
		"\x40\xe1\x23\x10\x00\x00" + "\x91\x01t\x60\x52ps\x04bulk", // a CSM that allows 1 MiB, and GET /ps/bulk with Observe
	} {
		conn, err := net.Dial("tcp", address(i+1))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, opening)
	}
	metric := func(name string) float64 {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+api+"/metrics", nil)
		request.Header.Set("Authorization", "Bearer sesame")
		response, err := (&http.Client{Timeout: time.Minute}).Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		_, rest, _ := strings.Cut(string(text), "\n"+name+" ")
		value, _, _ := strings.Cut(rest, "\n")
		n, err := strconv.ParseFloat(value, 64)
		if err != nil {
			t.Fatalf("no %s in:\n%s", name, text)
		}
		return n
	}
	publisher, packet := dialMQTTWire(t, address(0), 64), mqtt.V311.Encode(&mqtt.Publish{QoS: 1, ID: 1, Topic: "bulk", Payload: make([]byte, size)})
	for range messages {
		publisher.out = append(publisher.out, packet...)
		if err := publisher.turn(func([]byte) {}); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"mqtt", "stomp", "coap"} {
		if dropped := metric(fmt.Sprintf("mqdrill_gateway_dropped_messages_total{gateway=%q}", name)); dropped == 0 {
			t.Errorf("%s has dropped nothing", name)
		}
	}
	resident := metric("process_resident_memory_bytes")
	if t.Logf("%.0f MiB resident", resident/(1<<20)); resident > most {
		t.Error("that is too much")
	}
}
