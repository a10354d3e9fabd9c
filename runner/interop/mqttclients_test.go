package interop

import (
	"bufio"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	pahomqtt "github.com/eclipse/paho.mqtt.golang"
)

// mqttToolVersions holds mosquitto_pub's name for each suite's version.
var mqttToolVersions = map[string]struct{ url, flag string }{"mqtt311": {"3.1.1", "mqttv311"}, "mqtt5": {"5", "mqttv5"}}

func TestMQTTClientsMosquittoTools(t *testing.T) {
	t.Parallel()
	need(t, "mosquitto_sub")
	for suite, v := range mqttToolVersions {
		t.Run(suite, func(t *testing.T) {
			t.Parallel()
			profile := writeFile(t, "profile.yaml", `
actions:
  connect: mosquitto_sub %[1]s -k 5 -t commands --will-topic status --will-payload gone
  subscribe: mosquitto_sub %[1]s -i {name} -c -q 2 -t 'commands/#'
  publish_qos1: (seq 4; sleep 60) | mosquitto_pub %[1]s -i {name} -c -k 5 -q 1 -t readings -l
  publish_qos2: (seq 4; sleep 60) | mosquitto_pub %[1]s -i {name} -c -k 5 -q 2 -t readings -l
`, "-h {host} -p {port} -V "+v.flag)
			certify(t, suite+"-mosquitto-tools", 44, "--listen", "mqtt://127.0.0.1:0?version="+v.url, "-p", profile,
				"--exec", "mosquitto_pub -h {host} -p {port} -V "+v.flag+" -t readings -m 21 -r")
		})
	}
}

// A physical device has one port, and a hook that power-cycles it. This hook is slow, so the device reconnects before it takes effect.
func TestMQTTClientsPhysicalDevice(t *testing.T) {
	t.Parallel()
	port, pid := freePort(), filepath.Join(t.TempDir(), "pid")
	stop := fmt.Sprintf("if [ -f %[1]s ]; then kill $(cat %[1]s); fi", pid)
	t.Cleanup(func() { _ = exec.Command("sh", "-c", stop).Run() }) // it may have ended by itself
	profile := writeFile(t, "profile.yaml", `
hooks:
  reset: sleep 1.2; %s; %s -h 127.0.0.1 -p %d -V mqttv311 -i device -c -q 2 -t 'commands/#' & echo $! >%s
`, stop, need(t, "mosquitto_sub"), port, pid)
	certify(t, "mqtt311-mosquitto-tools", 5, "--listen", "mqtt://"+loopback(port), "-p", profile,
		"--only", "*/client/header/*", "--only", "*/client/qos1/inbound*")
}

func TestMQTTClientsMosquittoToolsAgainstServe(t *testing.T) {
	need(t, "mosquitto_sub")
	host, port, _ := strings.Cut(strings.TrimPrefix(serve(t, "mqtt://127.0.0.1:0")[0], "mqtt://"), ":")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, version := range []string{"mqttv31", "mqttv311", "mqttv5"} {
		tool := func(name string, args ...string) *exec.Cmd {
			return exec.CommandContext(ctx, name, append([]string{"-h", host, "-p", port, "-V", version}, args...)...)
		}
		publish := func(args ...string) {
			if out, err := tool("mosquitto_pub", append(args, "-t", version+"/a")...).CombinedOutput(); err != nil {
				t.Fatalf("%s: %v: %s", version, err, out)
			}
		}
		publish("-q", "1", "-r", "-m", "kept")
		sub := tool("mosquitto_sub", "-q", "2", "-t", version+"/+", "-C", "4", "-F", "%q %r %p")
		stdout, err := sub.StdoutPipe()
		if err != nil || sub.Start() != nil {
			t.Fatal("mosquitto_sub did not start")
		}
		lines := bufio.NewScanner(stdout)
		expect := func(want string) {
			if lines.Scan(); lines.Text() != want {
				t.Errorf("%s: got %q, want %q", version, lines.Text(), want)
			}
		}
		expect("1 1 kept") // so it has subscribed
		for _, qos := range []string{"0", "1", "2"} {
			publish("-q", qos, "-m", "live")
			expect(qos + " 0 live")
		}
		if err := sub.Wait(); err != nil {
			t.Errorf("%s: mosquitto_sub: %v", version, err)
		}
	}
}

func TestMQTTClientsPahoAgainstServe(t *testing.T) {
	urls := serve(t, "mqtt://127.0.0.1:0", "mqtt+ws://127.0.0.1:0")
	tcp, webSocket := strings.Replace(urls[0], "mqtt://", "tcp://", 1), strings.Replace(urls[1], "mqtt+ws://", "ws://", 1)
	messages := make(chan pahomqtt.Message, 16)
	kept := pahomqtt.NewClientOptions().AddBroker(webSocket).SetClientID("sub").SetCleanSession(false).
		SetDefaultPublishHandler(func(_ pahomqtt.Client, m pahomqtt.Message) { messages <- m })
	sub := mqtt311Paho(t, kept)
	mqtt311Await(t, sub.Subscribe("paho/#", 2, nil))
	doomed := func() *pahomqtt.ClientOptions { return pahomqtt.NewClientOptions().AddBroker(tcp).SetClientID("pub") }
	pub := mqtt311Paho(t, doomed().SetWill("paho/will", "gone", 1, false))
	for qos := range byte(3) {
		mqtt311Await(t, pub.Publish("paho/a", qos, false, []byte{0, qos}))
		if m := mqtt311Next(t, messages); m.Qos() != qos || m.Topic() != "paho/a" || string(m.Payload()) != string([]byte{0, qos}) {
			t.Errorf("at QoS %d got %+v", qos, m)
		}
	}

	// A takeover publishes the will, which waits for the subscriber's return.
	sub.Disconnect(1000)
	mqtt311Paho(t, doomed())
	mqtt311Paho(t, kept)
	for m := mqtt311Next(t, messages); string(m.Payload()) != "gone"; m = mqtt311Next(t, messages) {
		if !m.Duplicate() {
			t.Fatalf("got %+v in place of the will", m)
		}
	}
}

// mqtt311Paho connects eclipse/paho.mqtt.golang.
func mqtt311Paho(t *testing.T, options *pahomqtt.ClientOptions) pahomqtt.Client {
	t.Helper()
	client := pahomqtt.NewClient(options.SetProtocolVersion(4).SetAutoReconnect(false))
	mqtt311Await(t, client.Connect())
	t.Cleanup(func() { client.Disconnect(100) })
	return client
}

func mqtt311Await(t *testing.T, token pahomqtt.Token) {
	t.Helper()
	if !token.WaitTimeout(time.Minute) || token.Error() != nil {
		t.Fatalf("Paho did not finish: %v", token.Error())
	}
}

func mqtt311Subscribe(t *testing.T, client pahomqtt.Client, filter string, qos byte) <-chan pahomqtt.Message {
	t.Helper()
	messages := make(chan pahomqtt.Message, 256)
	mqtt311Await(t, client.Subscribe(filter, qos, func(_ pahomqtt.Client, m pahomqtt.Message) { messages <- m }))
	return messages
}

func mqtt311Next(t *testing.T, messages <-chan pahomqtt.Message) pahomqtt.Message {
	t.Helper()
	select {
	case m := <-messages:
		return m
	case <-time.After(time.Minute):
		t.Fatal("no message came")
		return nil
	}
}
