package runner_test

import (
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/sim"
)

const guardedMQTT = "mqtt://me:sesame@127.0.0.1:0?version=3.1.1"

func withLogin(url string) string { return strings.Replace(url, "//", "//me:sesame@", 1) }

// planted returns a shim that acts when one connection has sent these packets in this order.
func planted(act func(*mock), sequence ...string) func(*mock, *sim.Shim) {
	return func(m *mock, s *sim.Shim) {
		rest := sequence
		s.OnReceive = func(packet []byte) {
			if len(rest) > 0 && m.target.Scheme.Format.Type(codec.Client, packet) == rest[0] {
				if rest = rest[1:]; len(rest) == 0 {
					act(m)
				}
			}
			s.Peer.Receive(packet)
		}
	}
}

func TestAPlantedCrashIsFoundMinimisedAndReplayed(t *testing.T) {
	t.Parallel()
	sequence := []string{"SUBSCRIBE", "PUBLISH", "UNSUBSCRIBE"}
	m := startMock(t, guardedMQTT, planted((*mock).supervise, sequence...))
	e := judge(t, "fuzz", withLogin(m.URL), "--seed", "1", "--cases", "500", "-j", "4", "-p", file(t, "p", "hooks: {restart: 'true'}")).want(1, "crash")
	e.wantNoTrace("sesame")
	if e.Stats.Cases != 500 {
		t.Errorf("the campaign ended after %d cases", e.Stats.Cases)
	}
	saved := filepath.Join(e.dir, e.Findings[0].File)
	if text, _ := os.ReadFile(saved); strings.Count(string(text), "- send:") != len(sequence) {
		t.Errorf("the finding is not the three packets:\n%s", text)
	}
	judge(t, "replay", saved, withLogin(m.URL)).want(1, "crash")
	judge(t, "replay", saved, withLogin(serve(t, guardedMQTT))).want(0, "did not occur")
}

func TestFuzzingFindsACrashThatRefusesNobody(t *testing.T) {
	t.Parallel()
	m := startMock(t, guardedMQTT, planted((*mock).restartBehindItsPort, "SUBSCRIBE", "UNSUBSCRIBE"))
	e := judge(t, "fuzz", withLogin(m.URL), "--seed", "1", "--cases", "100", "-j", "4").want(1, "as a restart does")
	judge(t, "replay", filepath.Join(e.dir, e.Findings[0].File), withLogin(m.URL)).want(1, "after case")
}

func TestACrashWithNoRestartKeepsItsSuspects(t *testing.T) {
	t.Parallel()
	wrap := planted((*mock).crash, "SUBSCRIBE", "UNSUBSCRIBE")
	e := judge(t, "fuzz", withLogin(startMock(t, guardedMQTT, wrap).URL), "--seed", "1", "-j", "4").want(1, "in flight", "hooks.restart")
	judge(t, "replay", filepath.Join(e.dir, e.Findings[0].File), withLogin(startMock(t, guardedMQTT, wrap).URL)).want(1, "after case")
}

func TestAcceptingAnIllegalPacketIsAFinding(t *testing.T) {
	t.Parallel()
	lax := startMock(t, guardedMQTT, func(_ *mock, s *sim.Shim) {
		s.OnReceive = func(packet []byte) {
			if packet[0]>>4 == 12 { // any PINGREQ will do
				packet = []byte{0xc0, 0}
			}
			s.Peer.Receive(packet)
		}
	})
	e := judge(t, "fuzz", withLogin(lax.URL), "--seed", "1", "--cases", "1500").want(1, "MQTT-2.2.2-2")
	i := slices.IndexFunc(e.Findings, func(f results.Finding) bool { return f.Requirement == "MQTT-2.2.2-2" })
	judge(t, "replay", filepath.Join(e.dir, e.Findings[i].File), withLogin(lax.URL)).want(1, "MQTT-2.2.2-2")
}

func TestAUsersDecoder(t *testing.T) {
	t.Parallel()
	fuzzWith := func(command string) ending {
		return judge(t, "fuzz", "--codec", "mqtt311", "--seed", "1", "--cases", "300", "--exec", command)
	}
	// One seed gives the same inputs again, so a table of them with the right answers is a sound decoder.
	inputs := file(t, "inputs", "")
	fuzzWith("while read -r line; do echo $line >>"+inputs+"; echo skip; done").want(3, "the decoder skipped", "a verdict needs")
	lines, _ := os.ReadFile(inputs)
	decoder := func(cases string) string {
		var table strings.Builder
		for line := range strings.Lines(string(lines)) {
			side, digits, _ := strings.Cut(strings.TrimSpace(line), " ")
			packet, _ := hex.DecodeString(digits)
			_, err := mqtt.V311.Recode(map[string]codec.Side{"server": codec.Server}[side], packet)
			fmt.Fprintf(&table, "%s:%s) answer=%s;;\n", side, digits, map[bool]string{true: "ok", false: "reject"}[err == nil])
		}
		return "sh " + file(t, "decoder", "while read -r side hex; do case $side:$hex in\n"+table.String()+"esac\n"+
			"case $answer:$side:$hex in "+cases+" *) echo $answer;; esac; done")
	}
	fuzzWith(decoder("")).want(0)
	fuzzWith(decoder("*:client:*) echo skip;;")).want(0, "the decoder skipped")
	fuzzWith(decoder("reject:*) echo skip;;")).want(3, "a verdict needs")
	fuzzWith(decoder("reject:client:*) echo skip;;")).want(3, "a verdict needs")
	fuzzWith(decoder("*:*:[!c]*) echo skip;;")).want(3, "a verdict needs")
	fuzzWith(decoder("*:*:c*) echo ok;;")).want(1, "it accepts an illegal PINGREQ")
	fuzzWith(decoder("*:d000) echo reject no pongs;;")).want(1, "it rejects a legal PINGRESP", "no pongs")
	fuzzWith(decoder("*:d000) echo boom >&2; exit 7;;")).want(1, "exit status 7: boom")
	fuzzWith(decoder("*:d000) echo yes;;")).want(3, "want ok, reject or skip")
	fuzzWith("true").want(3, "gave no answer")
}
