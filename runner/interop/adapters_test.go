package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const adapters = "../../docs/examples/adapters/"

var applicationSide = []string{"--only", "*/client/application/*"}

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
	certifyAdapter(t, "mqtt-js", 60, "mqtt://127.0.0.1:0", command, applicationSide...)
}

// Version 1.1 differs from 1.2 in nothing that its application sees.
func TestAdapterSTOMPPython(t *testing.T) {
	t.Parallel()
	certifyAdapter(t, "stomp-python-adapter", 30, "stomp://127.0.0.1:0", "exec "+stompPython(t)+" "+adapters+"stomp_py.py",
		"--only", "stomp10/client/application/*", "--only", "stomp12/client/application/*")
}

func TestAdapterPika(t *testing.T) {
	t.Parallel()
	certifyAdapter(t, "amqp091-pika", 17, "amqp://127.0.0.1:0", "exec "+need(t, "/usr/bin/python3")+" "+adapters+"pika_blocking.py", applicationSide...)
}

func TestAdapterProton(t *testing.T) {
	t.Parallel()
	certifyAdapter(t, "amqp10-proton-adapter", 16, "amqp://127.0.0.1:0?version=1.0", "exec "+need(t, "/usr/bin/python3")+" "+adapters+"qpid_proton.py", applicationSide...)
}

// goAdapter returns the command for a library of the program in adapters/.
func goAdapter(t *testing.T, library string) string {
	return "exec " + need(t, "../../bin/adapters") + " " + library
}

func TestAdaptersInGo(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		list, library, url string
		minPass            int
	}{
		{"mqtt311-paho-go", "paho", "mqtt://127.0.0.1:0?version=3.1.1", 24},
		{"mqtt5-paho-go", "paho5", "mqtt://127.0.0.1:0?version=5", 32},
		{"amqp091-go-adapter", "amqp091", "amqp://127.0.0.1:0", 17},
		{"coap-go-adapter", "go-coap", "coap://127.0.0.1:0", 20},
	} {
		t.Run(c.library, func(t *testing.T) {
			t.Parallel()
			certifyAdapter(t, c.list, c.minPass, c.url, goAdapter(t, c.library), applicationSide...)
		})
	}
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
