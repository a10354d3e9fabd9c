package runner_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
)

func TestASuiteWithoutAWireFormat(t *testing.T) {
	t.Parallel()
	says(t, 0, `gateway/mqtt-to-stomp/topic`, "list", "gateway")
	says(t, 0, `"schemes": \[\]`, "list", "gateway", "--suites", "--json")
	says(t, 2, `no wire format`, "decode", "gateway", "00")
	says(t, 2, `no wire format`, "vectors", "gateway", "-o", t.TempDir())
	says(t, 1, `GATEWAY-apart-3`, "run", "--reference", "--defect", "pools-credentials", "--only", "gateway/mqtt-to-stomp/*", "--out", t.TempDir())
}

func TestAProfileRunsItsTargetsAndItsGateway(t *testing.T) {
	t.Parallel()
	urls, _ := background(t, 2, "serve", "--gateway", "mqtt://127.0.0.1:0", "stomp://127.0.0.1:0")
	run := func(code int, pattern, endpoints string, args ...string) {
		t.Helper()
		path := filepath.Join(t.TempDir(), "broker.yaml")
		if err := os.WriteFile(path, fmt.Appendf(nil, "targets: [%s, %s]\ngateway: {endpoints: {%s}}", urls[0], urls[1], endpoints), 0o644); err != nil {
			t.Fatal(err)
		}
		says(t, code, pattern, append([]string{"run", "-p", path, "--out", t.TempDir(), "-j", "1"}, args...)...)
	}
	run(0, `(?is)pass +mqtt311/connack/.*pass +gateway/stomp-to-mqtt/text`, "mqtt: {}, stomp: {}", "--only", "mqtt311/connack/*", "--only", "gateway/*/text", "-v")
	run(1, `(?s)QoS 1, which the profile claims.*arrived at QoS 0.*mqdrill run -p \S+ --only gateway/stomp-to-mqtt/qos1`, "mqtt: {qos: [0, 1]}, stomp: {qos: [0, 1]}", "--only", "gateway/*/qos1")
	run(2, `matches no spec`, "mqtt: {}, stomp: {}", urls[0], "--only", "gateway/*")
	run(2, `broker.yaml: the gateway endpoint "amqp": give it a url`, "mqtt: {}, amqp: {}")
	gone, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	gone.Close()
	run(3, fmt.Sprintf(`\sstomp://%s: `, gone.Addr()), fmt.Sprintf("mqtt: {}, stomp: {url: stomp://%s}", gone.Addr()), "--only", "gateway/*")
}
