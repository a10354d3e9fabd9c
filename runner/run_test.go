package runner_test

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/mqdrill/mqdrill/internal/netem/certs"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
)

const anyEcho = "echo://127.0.0.1:0"

func hasty(t *testing.T) string { return file(t, "hasty.yaml", "timing: {patience: 1s, quiet: 100ms}") }

func TestTheGate(t *testing.T) {
	t.Parallel()
	sound, shouting := serve(t, anyEcho), serve(t, anyEcho, "--defect", "shouts")
	judge(t, "run", sound).want(0, "conformant")
	judge(t, "run", sound, "--net", "lossy").want(0, "conformant")
	if e := judge(t, "run", sound, "--only", "ECHO-2-*", "--skip", "*/long").want(0); e.Result != results.Partial || len(e.Specs) != 2 {
		t.Errorf("a filtered run is %s, with %d specs", e.Result, len(e.Specs))
	}

	known := filepath.Join(t.TempDir(), "known.txt")
	e := judge(t, "run", shouting, "--write-known", known).want(1, "ECHO-2-1", `SAID "HELLO"`, "--only echo/say/short")
	if _, err := os.Stat(filepath.Join(e.dir, e.Specs[1].Capture)); err != nil || e.count(reports.Fail) != 3 {
		t.Errorf("%d failures, and a capture: %v", e.count(reports.Fail), err)
	}
	if e := judge(t, "run", shouting, "--known", known).want(0); e.Result != results.Nonconformant {
		t.Errorf("--known made the result %s", e.Result)
	}
	judge(t, "run", sound, "--known", known).want(1, "echo/say/short")
	judge(t, "run", sound, "--known", known, "--only", "*/lines/*").want(0)
	judge(t, "run", sound, "--known", file(t, "k", "flaky echo/say/* # now and then")).want(0)
	judge(t, "run", shouting, "--known", file(t, "k", "echo/say/short")).want(1)

	var windows []byte
	for _, unit := range utf16.Encode([]rune("\ufeff# accepted\r\n\r\nECHO-2-1\t# it shouts\r\n")) {
		windows = append(windows, byte(unit), byte(unit>>8))
	}
	judge(t, "run", shouting, "--known", file(t, "k", string(windows))).want(0)
}

func TestAnUnenforcedRuleIsSaidToBe(t *testing.T) {
	t.Parallel()
	judge(t, "run", "--reference", "--only", "echo/*", "--defect", "ignores-nonsense").want(1, "did not enforce", "ECHO-1-1", "ECHO-1-2")
}

func TestWrongUsage(t *testing.T) {
	t.Parallel()
	for text, args := range map[string][]string{
		"there is no target":          {"run"},
		"the URL is empty":            {"run", ""},
		"starts with its scheme":      {"run", "localhost:1883"},
		`unknown scheme "mqt"`:        {"run", "mqt://127.0.0.1"},
		`no version "4"`:              {"run", "mqtt://127.0.0.1?version=4"},
		`nearest known one is "versi`: {"run", "mqtt://127.0.0.1?verison=5"},
		"matches no spec":             {"run", "--reference", "--only", "nothing"},
		"with its sign":               {"run", "--reference", "--net", "loss=5"},
		"I/N":                         {"run", "--reference", "--shard", "0/2"},
		"--exec goes with":            {"run", anyEcho, "--exec", "true"},
		`the nearest is "shouts"`:     {"run", "--reference", "--defect", "shout"},
		"no such file":                {"run", "--reference", "--known", "missing.txt"},
		"line 2: want `[flaky]":       {"run", "--reference", "--known", file(t, "k", "a\nb because")},
		`line 2: unknown key "pasword"; the nearest known key is "password"`:  {"run", "-p", file(t, "p", "credentials:\n  pasword: x")},
		`line 3: unknown key "patiense"; the nearest known key is "patience"`: {"run", "-p", file(t, "p", "\ntiming:\n  patiense: 1s")},
		"line 1: patience needs a duration":                                   {"run", "-p", file(t, "p", "timing: {patience: 35}")},
		"MQDRILL_TEST_UNSET is not set":                                       {"run", "-p", file(t, "p", "target: ${MQDRILL_TEST_UNSET}")},
		"line 1 is a Markdown fence":                                          {"run", "-p", file(t, "p", "```yaml\ntarget: x\n```")},
		"line 2 has a no-break space":                                         {"run", "-p", file(t, "p", "product:\n  name:\u00a0x")},
		"limits cannot be negative":                                           {"run", "-p", file(t, "p", `limits: {parallel: "-8"}`)},
		"line 2 is indented with a tab":                                       {"run", "-p", file(t, "p", "product:\n\tname: x")},
		"credentials needs keys and values":                                   {"run", "-p", file(t, "p", "credentials:\n  password:x")},
	} {
		judge(t, args...).want(2, text)
	}
	judge(t, "run", "mqtt://me:se/sa#me@127.0.0.1").want(2, "percent-encoded").wantNoTrace("se/sa")
	wantCommand(t, nil, 2, "cannot write the report", "run", "--reference", "-o", filepath.Join(file(t, "f", ""), "below"))
	wantCommand(t, nil, 2, "Usage")
}

func TestTargetsThatCannotBeJudged(t *testing.T) {
	t.Parallel()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l.Close()
	judge(t, "run", "echo://"+l.Addr().String()).want(3, "connection refused")

	guarded := serve(t, "echo://me:sesame@127.0.0.1:0")
	judge(t, "run", strings.Replace(guarded, "//", "//me:wrong-one@", 1)).want(3, "refused the login").wantNoTrace("wrong-one")

	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	judge(t, "run", "echo://"+web.Listener.Addr().String()).want(3, "did not answer as Echo 1.0 does")
	judge(t, "run", "echo+ws://"+web.Listener.Addr().String()).want(3, "HTTP 404")

	mute := startMock(t, anyEcho, func(_ *mock, s *sim.Shim) { s.OnSend = func([]byte) {} })
	judge(t, "run", mute.URL, "-p", hasty(t)).want(3, "not answered")
	judge(t, "run", mute.URL, "--timeout", "200ms").want(3, "--timeout")
}

// on returns the shim that does something in place of handling the packets that start with a text.
func on(start string, act func(*mock, *sim.Shim)) func(*mock, *sim.Shim) {
	return when(func(packet []byte) bool { return bytes.HasPrefix(packet, []byte(start)) }, act)
}

func TestAFloodEndsTheSpec(t *testing.T) {
	t.Parallel()
	m := startMock(t, anyEcho, func(_ *mock, s *sim.Shim) { s.Port.Send(bytes.Repeat([]byte("x"), 65<<20)) })
	judge(t, "run", m.URL).want(3, "past a limit")
}

func TestLimitsChangeNoVerdict(t *testing.T) {
	t.Parallel()
	var open int
	few := startMock(t, anyEcho, func(_ *mock, s *sim.Shim) {
		if open++; open > 1 {
			s.Port.Close()
		}
		sim.Late(20 * time.Millisecond)(s)
		s.OnClosed = func(error) { open-- }
	})
	next := -time.Second
	slow := startMock(t, anyEcho, func(_ *mock, s *sim.Shim) {
		if s.Now() < next {
			s.Port.Reset()
		} else {
			next = s.Now() + 30*time.Millisecond
		}
	})
	far := startMock(t, anyEcho, func(_ *mock, s *sim.Shim) { sim.Late(200 * time.Millisecond)(s) })
	for _, m := range []*mock{few, slow, far} {
		judge(t, "run", m.URL).want(0, "Result: conformant")
	}
}

func TestAFullListenQueueChangesNoVerdict(t *testing.T) {
	t.Parallel()
	// The hello and two idle logins come first. Only the spec's connection is reset, and so every hello finds the target well.
	sound := startMock(t, "coap+tcp://127.0.0.1:0", func(m *mock, s *sim.Shim) {
		if len(m.conns) == 4 {
			s.OnSend, s.OnReceive = func([]byte) {}, func([]byte) { s.Port.Reset() }
		}
	})
	if e := judge(t, "run", sound.URL, "--only", "coap/links/well-known").want(0); e.Specs[0].Verdict != reports.Pass || len(e.Specs[0].Attempts) != 1 {
		t.Errorf("%s after %d earlier tries, want a pass after one", e.Specs[0].Verdict, len(e.Specs[0].Attempts))
	}
	// Here the reset is just what the spec asks for, and the broker would have served the packet.
	var reset bool
	lax := startMock(t, "mqtt://127.0.0.1:0?version=3.1.1", func(_ *mock, s *sim.Shim) {
		s.OnReceive = func(packet []byte) {
			const connect, flags = 0x10, 9
			if packet[0] == connect && packet[flags]&1 != 0 {
				if packet[flags]--; !reset {
					reset = true
					s.Port.Reset()
					return
				}
			}
			s.Peer.Receive(packet)
		}
	})
	judge(t, "run", lax.URL, "--only", "*/connect/reserved-flag").want(1, "MQTT-3.1.2-3")
}

func TestABurstOfLossIsNoCrash(t *testing.T) {
	t.Parallel()
	// Nothing arrives of the hello that checks on the target after the spec.
	var lose bool
	m := startMock(t, "coap://127.0.0.1:0", func(_ *mock, s *sim.Shim) {
		lost := lose
		lose = false
		s.OnReceive = func(packet []byte) {
			const lastMethod = 7
			if lose = lose || packet[1] > lastMethod; !lost {
				s.Peer.Receive(packet)
			}
		}
	})
	if e := judge(t, "run", m.URL, "--only", "coap/methods/unknown").want(0); e.Specs[0].Verdict != reports.Pass || len(e.Specs[0].Attempts) > 0 {
		t.Errorf("%s after %d earlier tries", e.Specs[0].Verdict, len(e.Specs[0].Attempts))
	}
}

func TestAViolationInAnEarlierTryComesWithItsEvidence(t *testing.T) {
	t.Parallel()
	profile := file(t, "p", "fixtures: {post_paths: /test}")
	url := serve(t, "coap://127.0.0.1:0", "--defect", "no-deduplication")
	e := judge(t, "run", url, "-p", profile, "--only", "coap/methods/post", "--net", "up.dup=100%,delay=20ms")
	e.want(0, "run again on a clean one", "[breaks RFC7252-4.5-1]")
}

func TestAnInterruptKeepsTheResultsSoFar(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	m := startMock(t, anyEcho, on("SAY in two", func(*mock, *sim.Shim) { cancel() }))
	if e := judgeUntil(ctx, t, "run", m.URL, "-j", "1").want(130); e.count(reports.Pass) != 3 || e.Result != results.Partial {
		t.Errorf("%d passes were kept, and the result is %s", e.count(reports.Pass), e.Result)
	}
}

func TestSecureTransportsLeaveNoSecret(t *testing.T) {
	t.Setenv("MQDRILL_TEST_PASSWORD", "open sesame")
	dir := t.TempDir()
	if err := certs.Write(dir); err != nil {
		t.Fatal(err)
	}
	profile := func(name string) string {
		path := filepath.Join(dir, name+".yaml")
		text := "\ufeffcredentials:\r\n  username: me\r\n  password: ${MQDRILL_TEST_PASSWORD}\r\ntls: {ca: ca.crt, cert: " + name + ".crt, key: " + name + ".key}\r\n"
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		return path
	}
	server, client := profile("server"), profile("client")
	for _, scheme := range []string{"echo", "echos", "echo+ws"} {
		url := serve(t, scheme+"://127.0.0.1:0", "-p", server, "--defect", "shouts")
		judge(t, "run", url, "-p", client, "--captures", "--net", "mss=3,jitter=1ms").want(1, "LOGIN").wantNoTrace("open sesame")
		if scheme == "echos" {
			judge(t, "run", url).want(3, "unknown authority")
		}
	}
}

func TestMergedShardsEqualTheWholeRun(t *testing.T) {
	t.Parallel()
	run := []string{"run", "--reference", "--only", "echo/*", "--only", "stomp12/*", "--defect", "shouts"}
	whole, merge := judge(t, run...).want(1), []string{"report"}
	for _, shard := range []string{"2/3", "1/3", "3/3"} {
		merge = append(merge, judge(t, append(run, "--shard", shard)...).dir)
	}
	merged := judge(t, merge...).want(1)
	if diff := cmp.Diff(whole.Specs, merged.Specs) + cmp.Diff(whole.Requirements, merged.Requirements); diff != "" {
		t.Error(diff)
	}
}

func TestDevices(t *testing.T) {
	t.Parallel()
	say := func(line string) string { return "bash -c 'echo " + line + " >/dev/tcp/{host}/{port}'" }
	judge(t, "run", "--listen", anyEcho, "--exec", say("LOGIN x")).want(0, "conformant")
	judge(t, "run", "--listen", anyEcho, "--exec", say("SAY x")).want(1, "ECHO-3-1")
	judge(t, "run", "--listen", anyEcho, "--exec", "no-such-client").want(3, "no-such-client")
	judge(t, "run", "--listen", anyEcho, "-p", file(t, "p", "actions:\n  login: "+say("LOGIN x"))).want(0, "conformant")

	// A physical device has one fixed port. It misbehaves until its reset hook takes effect, and then calls properly.
	m := startMock(t, anyEcho, nil)
	m.loop.Do(m.crash)
	hook := strings.NewReplacer("{host}/{port}", strings.ReplaceAll(m.target.Endpoint.Address, ":", "/")).Replace(
		say("SAY x") + "; sleep 0.5; bash -c 'exec 3<>/dev/tcp/{host}/{port}; echo LOGIN x >&3; cat <&3' &")
	judge(t, "run", "--listen", m.URL, "-p", file(t, "p", "hooks:\n  reset: "+hook)).want(0, "for the device to log in", "conformant")
}

func TestADevicesLastPacketCountsThoughItHasExited(t *testing.T) {
	t.Parallel()
	// The resends come far too early, the second of them just after the command has ended.
	const get = `printf "\x42\x01\x12\x34\xc7\x5e\xb4test" >&3`
	device := "bash -c 'exec 3>/dev/udp/{host}/{port}; " + get + "; sleep 0.2; " + get + "; (sleep 0.1; " + get + ") >/dev/null 2>&1 &'"
	judge(t, "run", "--listen", "coap://127.0.0.1:0", "--only", "coap/client/backoff/request", "--exec", device,
		"-p", file(t, "p", "timing: {quiet: 8s}")).want(1, "RFC7252-4.2-9", "2 resends")
}

func TestASlowLoginLengthensTheQuietWindow(t *testing.T) {
	t.Parallel()
	// The hello is answered at once. After it the broker is slower than the window, also to close at a second CONNECT.
	m := startMock(t, "mqtt://127.0.0.1:0?version=3.1.1", func(m *mock, s *sim.Shim) {
		if len(m.conns) > 1 {
			sim.Late(500 * time.Millisecond)(s)
		}
	})
	e := judge(t, "run", m.URL, "--only", "*/will/on-second-connect", "-p", file(t, "p", "timing: {quiet: 100ms}")).want(0)
	i := slices.IndexFunc(e.Specs[0].Transcript, func(l results.Line) bool { return l.Kind == results.LineClose })
	if i < 0 || e.Specs[0].Transcript[i].From != "server" {
		t.Errorf("the spec did not wait for the broker's close: %v", e.Specs[0].Transcript)
	}
}

func TestAShardTakesItsPlaceFromTheJob(t *testing.T) {
	place := func(shard string) results.Shard {
		return judge(t, "run", "--reference", "--only", "stomp12/ack/*", "--shard", shard).want(results.ExitPassed).Shard
	}
	t.Setenv("CI_NODE_INDEX", "2")
	t.Setenv("CI_NODE_TOTAL", "3")
	if got := place("auto"); got.Index != 2 || got.Count != 3 {
		t.Errorf("in GitLab: %+v", got)
	}
	t.Setenv("JOB_COMPLETION_INDEX", "0")
	if got := place("auto/4"); got.Index != 1 || got.Count != 4 {
		t.Errorf("in Kubernetes: %+v", got)
	}
}
