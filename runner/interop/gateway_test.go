package interop

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
)

// gatewayExample returns the path of a copy of an example, with each address replaced by the one given for its scheme.
func gatewayExample(t *testing.T, name string, address func(scheme string) string, changes ...string) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/examples/" + name)
	if err != nil {
		t.Fatal(err)
	}
	moved := regexp.MustCompile(`[\w+]+://127\.0\.0\.1:\d+`).ReplaceAllStringFunc(string(text), func(url string) string {
		scheme, _, _ := strings.Cut(url, "://")
		return scheme + "://" + address(scheme)
	})
	return writeFile(t, name, "%s", strings.NewReplacer(changes...).Replace(moved))
}

// gatewayLitter lists a RabbitMQ's queues and bindings.
func gatewayLitter(t *testing.T, p *Peer) []string {
	t.Helper()
	// Every queue is bound to the default exchange.
	list := exec.Command(p.Control, "list_bindings", "--silent", "source_name", "destination_name")
	list.Env = p.Env
	out, err := list.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return slices.Collect(strings.Lines(string(out)))
}

func TestGatewayRabbitMQ(t *testing.T) {
	for _, name := range []string{"rabbitmq3", "rabbitmq4"} {
		t.Run(name, func(t *testing.T) {
			p := peer(t, name)
			before := gatewayLitter(t, p)
			certify(t, "gateway-"+name, 33, "-p", gatewayExample(t, "profile-rabbitmq.yaml", p.Addr), "--only", "gateway/*")
			if name == "rabbitmq4" {
				newest := gatewayExample(t, "profile-rabbitmq.yaml", p.Addr,
					p.URL("mqtt"), p.URL("mqtt")+"?version=5", p.URL("amqp"), p.URL("amqp")+"?version=1.0", "amqp: {qos: [0, 1]}", "amqp: {}")
				certify(t, "gateway-rabbitmq4-newest", 36, "-p", newest, "--only", "gateway/*")
			}
			// The broker removes a queue a little after its connection has closed.
			for deadline := time.Now().Add(20 * time.Second); ; {
				left := slices.DeleteFunc(gatewayLitter(t, p), func(line string) bool { return slices.Contains(before, line) })
				if len(left) == 0 {
					break
				} else if time.Now().After(deadline) {
					t.Fatalf("left behind: %q", left)
				}
			}
		})
	}
}

func TestGatewayActiveMQ(t *testing.T) {
	p := peer(t, "activemq")
	certify(t, "gateway-activemq", 12, "-p", gatewayExample(t, "profile-activemq.yaml", p.Addr), "--only", "gateway/*")

	// Its connectors share one space of client identifiers, so a profile that claims otherwise must fail.
	boast := gatewayExample(t, "profile-activemq.yaml", p.Addr, "  binary_payloads:", "  separate_client_ids: true\n  binary_payloads:")
	r := mqdrill(t, "run", "-p", boast, "--only", "gateway/*/client-id")
	if r.Code != 1 || len(r.Report.Specs) != 2 || slices.ContainsFunc(r.Report.Specs, func(s results.Spec) bool { return s.Verdict != reports.Fail }) {
		t.Errorf("exit code %d:\n%s", r.Code, r.Output)
	}
}

func TestGatewayServe(t *testing.T) {
	const password = "a-backend-word"
	t.Setenv("BACKEND_PASSWORD", password)
	p := &Peer{Ports: map[string]int{}}
	address := func(scheme string) string { return loopback(p.port(scheme)) }
	config := gatewayExample(t, "gateway.yaml", address, "api:\n  listen: 127.0.0.1:18083\n", "")
	listening(t, len(p.Ports), exec.Command(binary, "serve", "-c", config))
	r := certify(t, "gateway-serve", 36, "-p", gatewayExample(t, "profile-serve.yaml", address), "--captures")
	capture := r.Report.Specs[slices.IndexFunc(r.Report.Specs, func(s results.Spec) bool { return s.ID == "gateway/stomp-to-mqtt/text" })].Capture
	out, err := exec.Command(need(t, "tshark"), "-r", r.Dir+"/"+capture, "-V", "-x").CombinedOutput()
	for _, want := range []string{"Publish Message", "Dst Port: 61613"} {
		if err != nil || !strings.Contains(string(out), want) {
			t.Errorf("tshark does not show %q: %v", want, err)
		}
	}
	if strings.Contains(fmt.Sprint(r.Report, r.Output, string(out)), password) {
		t.Error("the password was recorded")
	}
}

// TestGatewayServeEveryProtocol gives each protocol a gateway and a user of its own.
func TestGatewayServeEveryProtocol(t *testing.T) {
	var gateways, endpoints strings.Builder
	protocols := []struct{ name, scheme, query, qos string }{
		{"mqtt", "mqtt", "?version=5", "0, 1, 2"}, {"ws", "mqtt+ws", "", "0, 1, 2"}, {"sn", "mqttsn", "", "0, 1, 2"},
		{"stomp", "stomp", "", "0, 0"}, {"amqp091", "amqp", "?version=0-9-1", "0, 1"}, {"amqp10", "amqp", "?version=1.0", "0, 1"},
		{"coap", "coap", "", "0, 1"}, {"lwm2m", "lwm2m", "", "1"}, {"jt808", "jt808", "", "1"},
	}
	for _, p := range protocols {
		url := p.scheme + "://" + loopback(freePort()) + p.query
		var users, login string
		if !slices.Contains([]string{"sn", "lwm2m", "jt808"}, p.name) {
			users, login = fmt.Sprintf("{users: {%s: word-of-%[1]s}}", p.name), fmt.Sprintf(", username: %s, password: word-of-%[1]s", p.name)
		}
		fmt.Fprintf(&gateways, "- {name: %s, listeners: [{url: %q}], authenticators: [%s]}\n", p.name, url, users)
		fmt.Fprintf(&endpoints, "    %s: {url: %q, qos: [%s]%s}\n", p.name, url, p.qos, login)
	}
	listening(t, len(protocols), exec.Command(binary, "serve", "-c", writeFile(t, "serve.yaml", "gateways:\n%s", &gateways)))
	certify(t, "gateway-serve", 396, "-p", writeFile(t, "profile.yaml", `gateway:
  binary_payloads: true
  empty_payloads: true
  max_payload: 1100
  separate_client_ids: true
  separate_credentials: true
  endpoints:
%s`, &endpoints))
}
