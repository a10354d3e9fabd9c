package interop

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	paho5 "github.com/eclipse/paho.golang/packets"
	paho3 "github.com/eclipse/paho.mqtt.golang/packets"
	"github.com/plgd-dev/go-coap/v3/message"
	udpcoder "github.com/plgd-dev/go-coap/v3/udp/coder"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/runner/internal/fuzz"
)

func TestFuzzFindsMosquittosViolations(t *testing.T) {
	url := ownPeer(t, recipes["mosquitto"]).URL("mqtt")
	r := mqdrill(t, "fuzz", url, "--seed", "1", "--cases", "60000")
	if r.Code != 1 || len(r.Report.Problems) > 0 {
		t.Fatalf("exit code %d:\n%s", r.Code, r.Output)
	}
	t.Logf("%d cases in %.1f s, with %d findings", r.Report.Stats.Cases, r.Report.Stats.Seconds, len(r.Report.Findings))
	for _, want := range [][2]string{{"mqtt311", "MQTT-2.2.2-2"}, {"mqtt5", "MQTT-3.3.4-6"}, {"mqtt5", "MQTT-3.8.3-4"}} {
		i := slices.IndexFunc(r.Report.Findings, func(f results.Finding) bool { return f.Suite == want[0] && f.Requirement == want[1] })
		if i < 0 {
			t.Errorf("%v was not found", want)
			continue
		}
		path := filepath.Join(r.Dir, r.Report.Findings[i].File)
		if file, err := fuzz.LoadFile(path); err != nil || len(file.Cases[0].Steps) > 3 {
			t.Errorf("%v was not minimised to three packets: %+v, %v", want, file, err)
		}
		if again := mqdrill(t, "replay", path, url); again.Code != 1 || !strings.Contains(again.Output, want[1]) {
			t.Errorf("%v was not reproduced:\n%s", want, again.Output)
		}
	}
}

// theirDecoders are other people's, by the name of their file in expected/.
var theirDecoders = map[string]struct {
	suite  string
	decode func([]byte) error
}{
	"paho.mqtt.golang": {"mqtt311", func(p []byte) error { _, err := paho3.ReadPacket(bytes.NewReader(p)); return err }},
	"paho.golang":      {"mqtt5", func(p []byte) error { _, err := paho5.ReadPacket(bytes.NewReader(p)); return err }},
	"go-coap": {"coap", func(p []byte) error {
		_, err := udpcoder.DefaultCoder.Decode(p, &message.Message{Options: make(message.Options, 0, len(p))})
		return err
	}},
}

func playDecoder(args []string) {
	lines := bufio.NewScanner(os.Stdin)
	for lines.Buffer(nil, 1<<28); lines.Scan(); {
		_, digits, _ := strings.Cut(lines.Text(), " ")
		packet, _ := hex.DecodeString(digits)
		if err := theirDecoders[args[0]].decode(packet); err != nil {
			fmt.Printf("reject %q\n", err)
		} else {
			fmt.Println("ok")
		}
	}
}

// Each disagreement must be one that expected/decoder-NAME.known settles in our favour.
func TestFuzzOtherDecoders(t *testing.T) {
	for name, d := range theirDecoders {
		t.Run(name, func(t *testing.T) {
			r := mqdrill(t, "fuzz", "--codec", d.suite, "--exec", "MQDRILL_ROLE=decoder "+os.Args[0]+" "+name,
				"--seed", "1", "--cases", "100000", "--known", filepath.Join("expected", "decoder-"+name+".known"))
			if r.Report == nil || r.Report.Stats.Cases != 100000 {
				t.Fatalf("exit code %d:\n%s", r.Code, r.Output)
			}
			for _, f := range r.Report.Findings {
				// A refusal of a legal packet has no id to go by, so the one that is known is named here.
				if f.Known == "" || f.Requirement == "" && f.Transcript[0].Hex != "e000" {
					t.Errorf("%s %s: %s [%.80s]", f.Kind, f.Requirement, f.Seen, f.Transcript[0].Hex)
				}
			}
		})
	}
}
