package interop

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/reports"
)

// mqttGuarded is a Mosquitto with users, access control and storage, which starts again when it is stopped.
func mqttGuarded(password string) func(testing.TB, *Peer) {
	return func(t testing.TB, p *Peer) {
		passwords := p.write(t, "passwords", "tester:%s\ncolleague:second-secret\n", password)
		if out, err := exec.Command(need(t, "mosquitto_passwd"), "-U", passwords).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		acl := p.write(t, "acl", "user tester\ntopic lab/#\ntopic $mqdrill/#\nuser colleague\ntopic #\n")
		config := p.write(t, "mosquitto.conf", "user root\nset_tcp_nodelay true\npassword_file %s\nacl_file %s\npersistence true\nlistener %d 127.0.0.1\n",
			passwords, acl, p.port("mqtt"))
		p.spawn(t, nil, "sh", "-c", `while :; do "$0" -c "$1" & echo $! >pid; wait; done`, need(t, "/usr/sbin/mosquitto"), config)
		p.await(t, "running", "mqtt")
	}
}

// With every fixture and hook nothing is skipped, and no file holds a password, however short.
func TestMQTTMosquittoWithProfile(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		suite, password string
		minPass         int
	}{{"mqtt311", "Q", 215}, {"mqtt5", "Q7z", 305}} {
		t.Run(c.suite, func(t *testing.T) {
			t.Parallel()
			p := ownPeer(t, mqttGuarded(c.password))
			profile := writeFile(t, "profile.yaml", mqttPatience+`
credentials: {username: tester, password: %s}
features: {durable: true, enhanced_authentication: false}
fixtures: {topic_prefix: lab, denied_topic: plant/valve, second_username: colleague, second_password: second-secret, root_wildcard: true}
hooks:
  restart: pid=$(cat %s); kill $pid; while kill -0 $pid 2>/dev/null; do sleep 0.05; done
`, c.password, p.Path("pid"))
			r := certify(t, c.suite+"-mosquitto", c.minPass, withoutHistories(p.URL("mqtt")+"?version="+mqttToolVersions[c.suite].url, "-p", profile, "--captures")...)
			// A short password is known by the user name and the length before it.
			mqtt311Lacks(t, r.Dir, "tester\x00"+string(rune(len(c.password)))+c.password, "second-secret")
			for _, s := range r.Report.Specs {
				if s.Verdict == reports.Skip {
					t.Errorf("%s was skipped: %s", s.ID, s.Message)
				}
			}
		})
	}
}

// Only the first specs wait out their patience for a broker that delivers nothing.
func TestMQTTBrokerThatRoutesNothing(t *testing.T) {
	t.Parallel()
	url := serve(t, "mqtt://127.0.0.1:0", "--defect", "routes-nothing")[0]
	const patienceMS = 8000
	r := mqdrill(t, "run", url+mqtt311, "--only", "*/topic/*", "--only", "*/publish/fan-out", "-j", "8",
		"-p", writeFile(t, "profile.yaml", "timing: {patience: %dms, quiet: 200ms}\n", patienceMS))
	if r.Code != 1 {
		t.Fatalf("exit code %d, want 1:\n%s", r.Code, r.Output)
	}
	var hasty int
	for _, s := range r.Report.Specs {
		if s.Verdict == reports.Fail && s.DurationMS < patienceMS && strings.Contains(strings.Join(s.Notes, " "), "topic_prefix") {
			hasty++
		}
	}
	if hasty == 0 {
		t.Errorf("every spec waited out its patience:\n%s", r.Output)
	}
}
