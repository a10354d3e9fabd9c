package runner_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/reports"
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
	i := slices.IndexFunc(e.Findings, func(f reports.Finding) bool { return f.Requirement == "MQTT-2.2.2-2" })
	judge(t, "replay", filepath.Join(e.dir, e.Findings[i].File), withLogin(lax.URL)).want(1, "MQTT-2.2.2-2")
}

func TestAUsersDecoder(t *testing.T) {
	t.Parallel()
	decoder := func(cases string) []string {
		return []string{"fuzz", "--codec", "mqtt311", "--seed", "1", "--cases", "300", "--exec",
			"while read -r side hex; do case $hex in " + cases + " *) echo skip;; esac; done"}
	}
	judge(t, decoder("c000) [ $side = client ] && echo ok || echo reject;;")...).want(0)
	judge(t, decoder("c*) echo ok;;")...).want(1, "it accepts an illegal PINGREQ")
	judge(t, decoder("d000) echo reject no pongs;;")...).want(1, "it rejects a legal PINGRESP", "no pongs")
	judge(t, decoder("d000) echo boom >&2; exit 7;;")...).want(1, "exit status 7: boom")
	judge(t, decoder("d000) echo yes;;")...).want(3, "want ok, reject or skip")
	judge(t, "fuzz", "--codec", "mqtt311", "--exec", "true").want(3, "gave no answer")
}
