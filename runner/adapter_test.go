//go:build unix

package runner_test

import (
	"testing"

	"github.com/mqdrill/mqdrill/reports"
)

const (
	adapterHello = `echo '{"event":"hello","suites":["mqtt311"],"can":["connect","subscribe"]}'; `
	listenMQTT   = "mqtt://127.0.0.1:0?version=3.1.1"
)

func TestAnAdapterThatBreaksItsProtocolGetsAClearError(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ script, want string }{
		"a log line":     {"echo starting; cat", "line 1 of the adapter's standard output is no event"},
		"no hello":       {"echo no such library >&2; exit 1", "never said hello: it ended with exit status 1: no such library"},
		"a late hello":   {`echo '{"event":"done","id":1}'; cat`, "must say hello first"},
		"a misspelt key": {adapterHello + `echo '{"event":"message","topic":"t","paylod":""}'; sleep 60`, `unknown field "paylod"`},
		"no payload":     {adapterHello + `echo '{"event":"message","topic":"t"}'; sleep 60`, `a message needs "topic" and "payload"`},
		"plain text":     {adapterHello + `echo '{"event":"message","topic":"t","payload":"a b"}'; sleep 60`, "base64"},
		"a strange id":   {adapterHello + `echo '{"event":"done","id":9}'; sleep 60`, "the command 9, which it was never given"},
		"a long line":    {"head -c 2000000 /dev/zero; sleep 60", "a line of more than 1 MiB"},
		"an early exit":  {adapterHello + "read command", "must run until it is ended"},
		"a crash":        {adapterHello + "read command; echo boom >&2; exit 1", "ended with exit status 1: boom"},
		"another suite":  {`echo '{"event":"hello","suites":["stomp"],"can":["connect"]}'; sleep 60`, "and not mqtt311"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := judge(t, "run", "--listen", listenMQTT, "--adapter", c.script, "--only", "*/client/connect/valid").want(3, c.want)
			if e.count(reports.Pass) > 0 {
				t.Error("a spec passed")
			}
		})
	}
}

// This adapter passes the hello, and goes wrong in the spec once its client has sent a sound CONNECT.
func TestNoSpecPassesOnABrokenAdapter(t *testing.T) {
	t.Parallel()
	const client = adapterHello + `read command; exec 3<>/dev/tcp/$MQDRILL_HOST/$MQDRILL_PORT
[ -e "$0.started" ] && touch "$0.greeted"; touch "$0.started"
printf '\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01a' >&3
if [ -e "$0.greeted" ]; then echo "my password is $2" >&2; eval "$3"; fi; sleep 60`
	for wrong, want := range map[string]reports.Verdict{"true": reports.Pass, "echo oops": reports.Inconclusive, "exit 1": reports.Fail} {
		t.Run(wrong, func(t *testing.T) {
			t.Parallel()
			script := file(t, "adapter.sh", client)
			profile := file(t, "profile.yaml", "timing: {quiet: 4s}")
			e := judge(t, "run", "--listen", listenMQTT, "-p", profile, "--adapter", "bash "+script+" --password hunter2-hunter2 '"+wrong+"'", "--only", "*/client/connect/late-connack")
			if len(e.Specs) != 1 || e.Specs[0].Verdict != want || want == reports.Fail && e.Specs[0].Impact != reports.Crash {
				t.Errorf("want %s:\n%s", want, e.output)
			}
			e.wantNoTrace("hunter2-hunter2")
		})
	}
}

func TestAnAdapterTakesThePlaceOfExec(t *testing.T) {
	t.Parallel()
	judge(t, "run", "--listen", listenMQTT, "--adapter", "true", "--exec", "true").want(2, "in the place of --exec")
	judge(t, "run", "--listen", "amqp://127.0.0.1:0", "--adapter", "true", "--plan").want(0, "amqp091")
}
