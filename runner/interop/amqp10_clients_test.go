package interop

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	azure "github.com/Azure/go-amqp"
	"github.com/google/go-cmp/cmp"
)

func amqp10Served(t *testing.T, credentials string) string {
	url, _, _ := strings.Cut(serve(t, "amqp://"+credentials+"127.0.0.1:0")[0], "?")
	return url
}

func TestAMQP10GoClientUsesServe(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	url := amqp10Served(t, "ada:lovelace@")
	if _, err := azure.Dial(ctx, url, &azure.ConnOptions{SASLType: azure.SASLTypePlain("ada", "wrong")}); err == nil {
		t.Error("a wrong password was let in")
	}
	conn, err := azure.Dial(ctx, url, &azure.ConnOptions{SASLType: azure.SASLTypePlain("ada", "lovelace"), MaxFrameSize: 512})
	must(t, err)
	session, err := conn.NewSession(ctx, nil)
	must(t, err)
	sender, err := session.NewSender(ctx, "jobs", nil)
	must(t, err)
	receiver, err := session.NewReceiver(ctx, "jobs", &azure.ReceiverOptions{Credit: -1, SettlementMode: azure.ReceiverSettleModeSecond.Ptr()})
	must(t, err)

	sent := azure.NewMessage(bytes.Repeat([]byte("\x00body"), 20_000))
	sent.ApplicationProperties = map[string]any{"int": int32(-3), "text": "é", "id": azure.UUID{1}}
	must(t, errors.Join(sender.Send(ctx, sent, nil), receiver.IssueCredit(5)))
	for attempt := range uint32(2) {
		got, err := receiver.Receive(ctx, nil)
		must(t, err)
		diff := cmp.Diff(sent.ApplicationProperties, got.ApplicationProperties)
		if diff != "" || !bytes.Equal(got.GetData(), sent.GetData()) || got.Header.DeliveryCount != attempt {
			t.Errorf("attempt %d: got %d bytes, delivery-count %d, properties:\n%s", attempt, len(got.GetData()), got.Header.DeliveryCount, diff)
		}
		if attempt == 0 {
			must(t, receiver.ModifyMessage(ctx, got, &azure.ModifyMessageOptions{DeliveryFailed: true}))
		} else {
			must(t, receiver.AcceptMessage(ctx, got))
		}
	}
	must(t, receiver.DrainCredit(ctx, nil))

	// More than one grant of credit and one session window.
	for range 3000 {
		must(t, sender.Send(ctx, azure.NewMessage([]byte("x")), nil))
	}
	must(t, errors.Join(sender.Close(ctx), receiver.Close(ctx), session.Close(ctx), conn.Close()))
}

// amqp10Python is the command that runs the client on python3-qpid-proton.
func amqp10Python(t *testing.T) []string {
	python := need(t, "/usr/bin/python3")
	if err := exec.Command(python, "-c", "import proton").Run(); err != nil {
		need(t, "python3-qpid-proton")
	}
	return []string{python, "testdata/amqp10_client.py"}
}

func TestAMQP10ProtonClientUsesServe(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	command := append(amqp10Python(t), amqp10Served(t, ""), "round-trip")
	if out, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput(); err != nil || string(out) != "ok\n" {
		t.Errorf("%v\n%s", err, out)
	}
}

// TestAMQP10GoDevice is no test: it is the client that TestAMQP10GoClient has mqdrill start.
func TestAMQP10GoDevice(t *testing.T) {
	url, action, ctx := os.Getenv("AMQP10_URL"), os.Getenv("AMQP10_ACTION"), t.Context()
	if url == "" {
		t.Skip("it is started by another test")
	}
	conn, err := azure.Dial(ctx, url, &azure.ConnOptions{SASLType: azure.SASLTypeAnonymous(), IdleTimeout: 4 * time.Second})
	must(t, err)
	// The library answers in the background, so a failed step leaves it time for that before the connection is closed.
	defer func() {
		time.Sleep(300 * time.Millisecond)
		conn.Close()
	}()
	session, err := conn.NewSession(ctx, nil)
	must(t, err)
	if action == "publish" {
		sender, err := session.NewSender(ctx, "readings", nil)
		must(t, err)
		for range 3 {
			must(t, sender.Send(ctx, azure.NewMessage(make([]byte, 1500)), nil))
		}
		<-conn.Done()
		return
	}
	receiver, err := session.NewReceiver(ctx, "readings", &azure.ReceiverOptions{DynamicAddress: action == "dynamic_node", Credit: 10, MaxMessageSize: 1 << 16})
	must(t, err)
	for {
		m, err := receiver.Receive(ctx, nil)
		must(t, err)
		must(t, receiver.AcceptMessage(ctx, m))
	}
}

func amqp10Client(t *testing.T, name string, minPass int, command string, flags ...string) {
	// A client that ignores something fails only when our patience ends.
	profile := writeFile(t, "profile.yaml", "timing: {patience: 6s}\n")
	certify(t, name, minPass, append(flags, "-p", profile, "--listen", "amqp://127.0.0.1:0"+amqp10Only, "--exec", command)...)
}

func TestAMQP10GoClient(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	must(t, err)
	command := "env AMQP10_URL={url} AMQP10_ACTION={action} '" + self + "' -test.run '^TestAMQP10GoDevice$'"
	amqp10Client(t, "amqp10-go-amqp", 44, command, "--skip", "amqp10/client/txn/*") // go-amqp has no transactions
}

func TestAMQP10ProtonClient(t *testing.T) {
	t.Parallel()
	amqp10Client(t, "amqp10-proton-python", 49, strings.Join(amqp10Python(t), " ")+" {url} {action}")
}
