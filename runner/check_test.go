package runner_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/netem/capture/capturetest"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/runner"
	"github.com/mqdrill/mqdrill/runner/internal/audit"
	_ "github.com/mqdrill/mqdrill/specs/all" // the suites
)

const capturedPassword = "swordfish"

// badPings is a capture of connections that log in, and then send a PINGREQ with a reserved flag set.
func badPings(connections int) []byte {
	var frames [][]byte
	for n := range connections {
		f := capturetest.NewFlow(fmt.Sprint("10.0.0.7:", 40000+n), "10.0.0.1:1883")
		frames = append(append(frames, f.Handshake()...),
			f.Send(codec.Client, mqtt.V311.Encode(&mqtt.Connect{ClientID: "c", CleanStart: true, Username: new("u"), Password: new(capturedPassword)})),
			f.Send(codec.Server, mqtt.V311.Encode(&mqtt.Connack{})), f.Send(codec.Client, []byte("\xc1\x00")))
	}
	return capturetest.File(frames...)
}

func TestCheckNamesTheSideAndFrame(t *testing.T) {
	out := t.TempDir()
	wantCommand(t, badPings(1), 1, "MQTT-2.2.2-1: violation by the client in frame 6, 10.0.0.7:40000 to 10.0.0.1:1883", "check", "-", "-o", out)
	for _, name := range []string{results.JSONFile, "report.html", "report.md", "junit.xml"} {
		text, err := os.ReadFile(filepath.Join(out, name))
		if err != nil || bytes.Contains(text, []byte(capturedPassword)) || bytes.Contains(text, []byte(hex.EncodeToString([]byte(capturedPassword)))) {
			t.Errorf("%s holds the password (%v)", name, err)
		}
	}
	known := filepath.Join(out, "known.txt")
	wantCommand(t, badPings(1), 1, "", "check", "-", "-o", out, "--write-known", known)
	wantCommand(t, badPings(1), 0, "every failure is known", "check", "-", "-o", out, "--known", known)
}

func TestCheckBoundsItsReport(t *testing.T) {
	const flows = audit.MaxListed + 50
	out := t.TempDir()
	wantCommand(t, badPings(flows), 1, fmt.Sprintf("all %d flows were judged", flows), "check", "-", "-o", out)
	r, err := results.Load(out)
	if err != nil {
		t.Fatal(err)
	}
	if len(r.Flows) != audit.MaxListed || len(r.Findings) != audit.MaxRepeats || r.Findings[4].Count != flows-4 || r.Stats.Cases != 3*flows {
		t.Errorf("%d flows, %d packets, findings %+v", len(r.Flows), r.Stats.Cases, r.Findings)
	}
}

func TestCheckAndReplayOnABadDay(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil || l.Close() != nil {
		t.Fatal(err)
	}
	closed, good := "mqtt://"+l.Addr().String(), badPings(1)
	web := capturetest.NewFlow("10.0.0.7:40000", "10.0.0.1:22")
	foreign := capturetest.File(append(web.Handshake(), web.Send(codec.Client, []byte("SSH-2.0\r\n")))...)
	headless := capturetest.File(capturetest.NewFlow("10.0.0.7:40000", "10.0.0.1:1883").Send(codec.Client, []byte("\xc0\x00")))
	for _, c := range []struct {
		stdin      []byte
		args, want string
		code       int
	}{
		{nil, "check -", "it is empty", 2},
		{[]byte(strings.Repeat("text\n", 9)), "check -", "not a pcap or pcapng", 2},
		{nil, "check absent.pcap", "absent.pcap", 2},
		{good, "check - --as mqtt5", "want PORT=SUITE", 2},
		{good, "check - --as 1883=mqtt7", `no suite "mqtt7"`, 2},
		{good, "check - --as 1883=mqtt311?dialect=x", "no parameter dialect=x", 2},
		{good, "check - --keylog check_test.go", "not a TLS key log", 2},
		{good[:24], "check -", "holds no frames", 3},
		{foreign, "check -", "1 flow of no protocol that mqdrill knows (TCP 10.0.0.7:40000 to 10.0.0.1:22)", 3},
		{good[:len(good)-1], "check -", "cut short after frame 5", 0},
		{good, "replay - " + closed, "refused", 3},
		{good, "replay " + closed + " x.pcap", "the file comes first", 2},
		{good, "replay - " + closed + " --flow 2", "matches no flow", 2},
		{good, "replay - " + closed + " --speed 0", "want a factor", 2},
		{good, "replay - stomp://" + l.Addr().String(), "of MQTT 3.1.1, which the URL does not name", 3},
		{headless, "replay - " + closed, "whose login is not in the capture", 3},
	} {
		wantCommand(t, c.stdin, c.code, c.want, append(strings.Fields(c.args), "-o", t.TempDir())...)
	}
}

func TestCheckIsInterruptedOnASilentPipe(t *testing.T) {
	ctx, cancel := context.WithCancel(context.Background())
	in, feed := io.Pipe()
	defer feed.Close()
	go func() {
		// The last write returns only once the capture has been judged, and more is being asked for.
		for _, part := range [][]byte{badPings(1), {0}, {0}, {0}} {
			_, _ = feed.Write(part)
		}
		cancel()
	}()
	var out bytes.Buffer
	if code := runner.Execute(ctx, []string{"check", "-", "-o", t.TempDir()}, in, &out, &out); code != results.ExitInterrupted || !strings.Contains(out.String(), "frame 6") {
		t.Errorf("exit %d:\n%s", code, &out)
	}
}
