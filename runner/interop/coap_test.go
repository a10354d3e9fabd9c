package interop

import (
	"bytes"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
)

const coapWritable = "fixtures: {creatable_path: /}\n"

// coapActions drives libcoap's client. Its argument is the file that it uploads.
const coapActions = `actions:
  get: coap-client-openssl -B 120 {url}/test
  get_non: coap-client-openssl -N -B 5 {url}/test
  get_two: coap-client-openssl -G 2 {url}/test
  get_blocks: coap-client-openssl -b 64 {url}/test
  get_proxied: coap-client-openssl -P {url} coap://127.0.0.1/test
  put_blocks: coap-client-openssl -m put -t 0 -b 64 -f %s {url}/test
  observe: coap-client-openssl -s 120 -B 120 {url}/obs
  observe_briefly: coap-client-openssl -s 2 {url}/obs
`

// TestCoAP runs its cases side by side, as several of them wait out 93 s of back-off.
func TestCoAP(t *testing.T) {
	t.Parallel()
	var wg sync.WaitGroup
	for name, run := range map[string]func(*testing.T){
		"libcoap-udp": func(t *testing.T) {
			r := certify(t, "coap-libcoap-udp", 85, "-p", writeFile(t, "p.yaml", coapWritable), ownPeer(t, libcoap).URL("coap"))
			coapBackoffPasses(t, r, "coap/backoff/separate", "coap/backoff/notification")
		},
		"libcoap-dtls": func(t *testing.T) {
			profile := writeFile(t, "p.yaml", coapWritable+"tls: {psk_identity: mqdrill, psk: secret}\n")
			certify(t, "coap-libcoap-udp", 85, "-p", profile, ownPeer(t, libcoap).URL("coaps"))
		},
		"libcoap-tcp": func(t *testing.T) {
			certify(t, "coap-libcoap-tcp", 55, "-p", writeFile(t, "p.yaml", coapWritable), ownPeer(t, libcoap).URL("coap+tcp"))
		},
		"libcoap-proxy": func(t *testing.T) {
			p := ownPeer(t, coapServerWith("openssl", "-P", ",proxy.invalid"))
			certify(t, "coap-libcoap-proxy", 6, "--only", "coap/proxy/*", "--only", "coap/cache/*", p.URL("coap"))
		},
		"libcoap-client": func(t *testing.T) {
			coapBackoffPasses(t, coapCertifyClient(t, "coap-libcoap-client", 48, "coap"), "coap/client/backoff/request")
		},
		"libcoap-client-tcp": func(t *testing.T) { coapCertifyClient(t, "coap-libcoap-client-tcp", 18, "coap+tcp") },
		"libcoap-client-dtls": func(t *testing.T) {
			profile := writeFile(t, "p.yaml", "tls: {psk_identity: device, psk: sesame}\n")
			certify(t, "coap-libcoap-client", 25, "-p", profile, "--skip", "coap/client/backoff/*", "--listen", "coaps://"+loopback(freePort()),
				"--exec", need(t, "coap-client-openssl")+" -u device -k sesame {url}/test")
		},
		"libcoap-builds": coapCertifyLibcoapBuilds,
		"go-coap-server": coapCertifyGoServer,
		"go-coap-client": coapCertifyGoClient,
		"bad-backoff":    coapFailsBadBackoff,
	} {
		wg.Go(func() { t.Run(name, run) })
	}
	wg.Wait()
}

// coapServerWith starts the server of one of libcoap's builds, with options of a test's own.
func coapServerWith(build string, options ...string) func(testing.TB, *Peer) {
	return func(t testing.TB, p *Peer) {
		port := p.port("coap")
		p.Ports["coap+tcp"], p.Ports["coaps"], p.Ports["coaps+tcp"] = port, port+1, port+1
		p.spawn(t, nil, "coap-server-"+build, append([]string{"-A", "127.0.0.1", "-p", strconv.Itoa(port)}, options...)...)
		p.await(t, "", "coap+tcp")
	}
}

func coapCertifyClient(t *testing.T, name string, minPass int, scheme string) result {
	need(t, "coap-client-openssl")
	profile := writeFile(t, "p.yaml", coapActions, writeFile(t, "body", "%s", strings.Repeat("0123456789,", 30)))
	return certify(t, name, minPass, "-p", profile, "--listen", scheme+"://"+loopback(freePort()))
}

func coapBackoffPasses(t *testing.T, r result, ids ...string) {
	t.Helper()
	for _, id := range ids {
		i := slices.IndexFunc(r.Report.Specs, func(s results.Spec) bool { return s.ID == id })
		if s := r.Report.Specs[i]; s.Verdict != reports.Pass || len(s.Plots) != 1 || len(s.Plots[0].Marks) != 4 {
			t.Errorf("%s: %s with the plots %v, want a pass with four resends", id, s.Verdict, s.Plots)
		}
	}
}

func TestCoAPClientAgainstServe(t *testing.T) {
	t.Parallel()
	client := need(t, "coap-client-openssl")
	profile := writeFile(t, "p.yaml", "tls: {psk_identity: device, psk: sesame}\n")
	body := strings.Repeat("a body of several blocks ", 200)
	file := writeFile(t, "body", "%s", body)
	for _, url := range serve(t, "-p", profile, "coap://127.0.0.1:0", "coap+tcp://127.0.0.1:0", "coaps://127.0.0.1:0") {
		for _, c := range []struct {
			args       []string
			path, want string
		}{
			{nil, "/.well-known/core?rt=type3", "</link2>"},
			{[]string{"-N"}, "/seg1/seg2/seg3", "segments"},
			{nil, "/separate", "separate"},
			{[]string{"-m", "put", "-b", "256", "-f", file}, "/new", ""},
			{[]string{"-b", "64"}, "/new", body},
			{[]string{"-m", "post", "-b", "512", "-f", file}, "/large-post", strings.ToUpper(body)},
			{[]string{"-m", "delete"}, "/new", ""},
			{nil, "/new", "4.04"},
			{[]string{"-s", "2"}, "/obs-non", "state"},
		} {
			cmd := exec.Command(client, slices.Concat([]string{"-B", "10", "-u", "device", "-k", "sesame"}, c.args, []string{url + c.path})...)
			output, err := cmd.CombinedOutput()
			if n := bytes.Count(output, []byte(c.want)); err != nil || n == 0 || c.want == "state" && n < 2 {
				t.Errorf("%v: %v: %.200q, want %.40q", cmd.Args, err, output, c.want)
			}
		}
	}
}
