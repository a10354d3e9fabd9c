package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const adapters = "../../docs/examples/adapters/"

// certifyAdapter leaves time for many interpreters to start at once on a busy machine.
func certifyAdapter(t *testing.T, name string, minPass int, url, command string, args ...string) {
	t.Helper()
	profile := writeFile(t, "profile.yaml", "timing: {device_wait: 30s}\n")
	certify(t, name, minPass, append([]string{"--listen", url, "-p", profile, "--adapter", command}, args...)...)
}

func TestAdapterPahoPython(t *testing.T) {
	t.Parallel()
	certifyAdapter(t, "mqtt-paho-python", 140, "mqtt://127.0.0.1:0", "exec "+need(t, "/usr/bin/python3")+" "+adapters+"paho_mqtt.py")
}

// On the wire's specs MQTT.js ignores a reserved packet type for the whole patience, so only the application's side is run.
func TestAdapterMQTTJS(t *testing.T) {
	t.Parallel()
	command := fmt.Sprintf("NODE_PATH=%s exec %s %smqtt_js.js", filepath.Join(condaPrefix, "npm/node_modules"), need(t, "node"), adapters)
	certifyAdapter(t, "mqtt-js", 46, "mqtt://127.0.0.1:0", command, "--only", "*/client/application/*")
}

func TestAdapterSTOMPPython(t *testing.T) {
	t.Parallel()
	certifyAdapter(t, "stomp-python-adapter", 7, "stomp://127.0.0.1:0", "exec "+stompPython(t)+" "+adapters+"stomp_py.py", "--only", "*/client/application/*")
}

func TestAdapterPika(t *testing.T) {
	t.Parallel()
	certifyAdapter(t, "amqp091-pika", 3, "amqp://127.0.0.1:0", "exec "+need(t, "/usr/bin/python3")+" "+adapters+"pika_blocking.py", "--only", "*/client/application/*")
}

func TestAdaptersAreShort(t *testing.T) {
	entries, err := os.ReadDir(adapters)
	must(t, err)
	for _, entry := range entries {
		text, err := os.ReadFile(adapters + entry.Name())
		must(t, err)
		if lines := strings.Count(string(text), "\n"); lines >= 60 {
			t.Errorf("%s has %d lines", entry.Name(), lines)
		}
	}
}
