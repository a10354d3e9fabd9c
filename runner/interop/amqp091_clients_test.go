package interop

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mqdrill/mqdrill/reports"
)

func amqp091Served(t *testing.T) string {
	url, _, _ := strings.Cut(serve(t, "amqp://127.0.0.1:0")[0], "?")
	return url
}

func amqp091Channel(t *testing.T, url string) (*amqp.Connection, *amqp.Channel) {
	t.Helper()
	conn, err := amqp.DialConfig(url, amqp.Config{})
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	return conn, ch
}

func TestAMQP091GoClientUsesServe(t *testing.T) {
	conn, ch := amqp091Channel(t, amqp091Served(t))
	must(t, ch.ExchangeDeclare("plant", "topic", false, false, false, false, nil))
	queue, err := ch.QueueDeclare("", false, false, true, false, nil)
	must(t, errors.Join(err, ch.QueueBind(queue.Name, "line.#", "plant", false, nil), ch.Confirm(false)))
	deliveries, err := ch.Consume(queue.Name, "", false, false, false, false, nil)
	must(t, err)

	sent := amqp.Publishing{
		Body: bytes.Repeat([]byte("\x00body\xce"), 100_000), ContentType: "application/octet-stream",
		Headers: amqp.Table{
			"bool": true, "int8": int8(-1), "int16": int16(-2), "int32": int32(-3), "int64": int64(-4), "float": float32(1.5),
			"double": 2.5, "decimal": amqp.Decimal{Scale: 2, Value: -5}, "text": "é", "bytes": []byte{0}, "void": nil,
			"time": time.Unix(1_700_000_000, 0), "table": amqp.Table{"k": "v"},
		},
	}
	confirm, err := ch.PublishWithDeferredConfirm("plant", "line.4", true, false, sent)
	must(t, err)
	if acked, err := confirm.WaitContext(t.Context()); !acked {
		t.Fatalf("no confirm: %v", err)
	}
	for _, redelivered := range []bool{false, true} {
		select {
		case got := <-deliveries:
			if diff := cmp.Diff(sent.Headers, got.Headers); diff != "" || !bytes.Equal(sent.Body, got.Body) || got.Redelivered != redelivered {
				t.Errorf("got %d bytes, redelivered %t, headers:\n%s", len(got.Body), got.Redelivered, diff)
			}
			must(t, got.Nack(false, !redelivered))
		case <-time.After(30 * time.Second):
			t.Fatal("no delivery")
		}
	}

	err = ch.ExchangeDeclare("plant", "direct", false, false, false, false, nil)
	if e, ok := errors.AsType[*amqp.Error](err); !ok || e.Code != amqp.PreconditionFailed {
		t.Errorf("declaring again with another type: got %v, want 406", err)
	}
	must(t, conn.Close())
}

func TestAMQP091ServeChecksLogins(t *testing.T) {
	url, _, _ := strings.Cut(serve(t, "amqp://ann:secret@127.0.0.1:0")[0], "?")
	for password, admitted := range map[string]bool{"secret": true, "wrong": false} {
		for _, login := range []amqp.Authentication{
			&amqp.PlainAuth{Username: "ann", Password: password}, &amqp.AMQPlainAuth{Username: "ann", Password: password},
		} {
			conn, err := amqp.DialConfig(url, amqp.Config{SASL: []amqp.Authentication{login}})
			if (err == nil) != admitted {
				t.Errorf("%s with the password %q: got %v", login.Mechanism(), password, err)
			}
			if err == nil {
				must(t, conn.Close())
			}
		}
	}
}

func TestAMQP091ToolsUseServe(t *testing.T) {
	url := amqp091Served(t)
	run := func(tool string, args ...string) string {
		out, err := exec.CommandContext(t.Context(), need(t, tool), append([]string{"--url", url}, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", tool, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	run("amqp-declare-queue", "-q", "jobs", "-d")
	for _, body := range []string{"one", "two", "three"} {
		run("amqp-publish", "-r", "jobs", "-b", body)
	}
	got := []string{run("amqp-get", "-q", "jobs"), run("amqp-consume", "-q", "jobs", "-c", "1", "cat"), run("amqp-delete-queue", "-q", "jobs")}
	if diff := cmp.Diff([]string{"one", "two", "1"}, got); diff != "" {
		t.Error(diff)
	}
}

// TestAMQP091GoDevice is no test: it is the client that TestAMQP091GoClient has mqdrill start.
func TestAMQP091GoDevice(t *testing.T) {
	url := os.Getenv("AMQP091_URL")
	if url == "" {
		t.Skip("it is started by another test")
	}
	conn, ch := amqp091Channel(t, url)
	// The library answers a close in the background, so a failed step waits for that before the process ends.
	step := func(err error) {
		if err != nil {
			time.Sleep(500 * time.Millisecond)
			t.Fatal(err)
		}
	}
	// The library answers channel.flow, and leaves pausing to the application.
	flow := ch.NotifyFlow(make(chan bool, 8))
	_, err := ch.QueueDeclare("readings", false, false, false, false, nil)
	step(err)
	if os.Getenv("AMQP091_ACTION") == "amqp_consume" {
		deliveries, err := ch.Consume("readings", "", false, false, false, false, nil)
		step(err)
		for d := range deliveries {
			step(d.Ack(false))
		}
		return
	}
	for active := true; !active || len(flow) > 0; {
		var open bool
		if active, open = <-flow; !open {
			break
		}
	}
	step(ch.Publish("", "readings", false, false, amqp.Publishing{Body: make([]byte, 10_000)}))
	step(ch.Close())
	step(conn.Close())
}

// A client that waits for ever fails only when our patience ends.
const amqp091Patience = "timing: {patience: 8s}\n"

func TestAMQP091GoClient(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	must(t, err)
	certify(t, "amqp091-go", 22, "-p", writeFile(t, "profile.yaml", amqp091Patience), "--listen", "amqp://127.0.0.1:0"+amqp091Only,
		"--exec", "env AMQP091_URL={url} AMQP091_ACTION={action} '"+self+"' -test.run '^TestAMQP091GoDevice$'")
}

func TestAMQP091Tools(t *testing.T) {
	t.Parallel()
	need(t, "amqp-consume")
	profile := writeFile(t, "profile.yaml", amqp091Patience+`actions:
  amqp_publish: amqp-declare-queue --url {url} -q readings && amqp-publish --url {url} -r readings -b 21.5
  amqp_consume: amqp-consume --url {url} --heartbeat 1 -q readings cat
`)
	certify(t, "amqp091-tools", 18, "-p", profile, "--listen", "amqp://127.0.0.1:0"+amqp091Only)
}

// An illegal queue name shows in every run of the client, and fails only the spec that is about names.
func TestAMQP091HabitFailsOneSpec(t *testing.T) {
	t.Parallel()
	r := mqdrill(t, "run", "--listen", "amqp://127.0.0.1:0"+amqp091Only, "--only", "*/client/queue-names", "--only", "*/client/requests",
		"--exec", need(t, "amqp-declare-queue")+" --url {url} -q plant/readings")
	if r.Report == nil {
		t.Fatal(r.Output)
	}
	got := map[string]reports.Verdict{}
	for _, s := range r.Report.Specs {
		got[s.ID] = s.Verdict
	}
	if got["amqp091/client/queue-names"] != reports.Fail || got["amqp091/client/requests"] != reports.Pass {
		t.Errorf("want only queue-names to fail:\n%s", r.Output)
	}
}
