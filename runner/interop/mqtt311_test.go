package interop

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pahomqtt "github.com/eclipse/paho.mqtt.golang"
	"github.com/mqdrill/mqdrill/reports"
)

const mqtt311 = "?version=3.1.1"

// Every broker here loses some message for good, and a loss is known only once our patience has run out.
const mqttPatience = "timing: {patience: 8s}\n"

// withoutHistories leaves out the specs that another transport would tell nothing more of. It is also
// for the brokers whose faults in them are races, so that no list of failures would hold from run to run.
func withoutHistories(args ...string) []string {
	return append(args, "--skip", "*/history/*", "--skip", "*/volume/*")
}

// Two runs share a broker with each other and with a client of somebody else's. One is on a bad link, and both must find the same.
func TestMQTT311Mosquitto(t *testing.T) {
	t.Parallel()
	p := ownPeer(t, recipes["mosquitto"])
	const private = "somebody else's business"
	var dropped atomic.Bool
	bystander := mqtt311Paho(t, pahomqtt.NewClientOptions().AddBroker("tcp://"+p.Addr("mqtt")).SetClientID("bystander").
		SetConnectionLostHandler(func(pahomqtt.Client, error) { dropped.Store(true) }))
	mqtt311Await(t, bystander.Publish("mqdrill/theirs", 1, true, private))

	profile := writeFile(t, "profile.yaml", mqttPatience+"fixtures: {root_wildcard: true}\n")
	var runs sync.WaitGroup
	var results [2]result
	for i, net := range []string{"clean", "lossy"} {
		runs.Go(func() {
			t.Run(net, func(t *testing.T) {
				results[i] = certify(t, "mqtt311-mosquitto", 200, p.URL("mqtt")+mqtt311, "-p", profile, "--net", net)
				mqtt311Lacks(t, results[i].Dir, private)
			})
		})
	}
	if runs.Wait(); t.Failed() {
		return
	}
	for i, s := range results[0].Report.Specs {
		lossy := results[1].Report.Specs[i]
		tooSlow := strings.Contains(s.ID, "/volume/") && (s.Verdict == reports.Skip || lossy.Verdict == reports.Skip) // on a busy machine
		if lossy.Verdict != s.Verdict && !tooSlow {
			t.Errorf("%s: %s on a clean link, and %s on a lossy one", s.ID, s.Verdict, lossy.Verdict)
		}
	}

	// Mosquitto sends what it has retained before any later message.
	messages := mqtt311Subscribe(t, bystander, "#", 0)
	mqtt311Await(t, bystander.Publish("end", 0, false, "end"))
	for _, want := range []string{private, "end"} {
		if m := mqtt311Next(t, messages); string(m.Payload()) != want {
			t.Errorf("the broker holds %q on %s; want %q", m.Payload(), m.Topic(), want)
		}
	}
	if dropped.Load() {
		t.Error("the other client lost its connection")
	}
}

// mqtt311Lacks checks that no file of a report holds any of some texts.
func mqtt311Lacks(t *testing.T, dir string, texts ...string) {
	t.Helper()
	err := filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		for _, text := range texts {
			if bytes.Contains(data, []byte(text)) || bytes.Contains(data, fmt.Appendf(nil, "%x", text)) {
				t.Errorf("%s holds %q", path, text)
			}
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}

func TestMQTT311MosquittoOverWebSocket(t *testing.T) {
	t.Parallel()
	certify(t, "mqtt311-mosquitto-websocket", 200, withoutHistories(peer(t, "mosquitto").URL("mqtt+ws")+mqtt311, "-p", writeFile(t, "profile.yaml", mqttPatience))...)
}

func TestMQTT311OtherBrokers(t *testing.T) {
	t.Parallel()
	profile := writeFile(t, "profile.yaml", "timing: {patience: %v}\n", 12*time.Second)
	for _, c := range []struct {
		peer, login string
		minPass     int
	}{{"rabbitmq3", "guest:guest@", 125}, {"activemq", "", 170}} {
		t.Run(c.peer, func(t *testing.T) {
			t.Parallel()
			certify(t, "mqtt311-"+c.peer, c.minPass, withoutHistories("mqtt://"+c.login+peer(t, c.peer).Addr("mqtt")+mqtt311, "-p", profile)...)
		})
	}
}
