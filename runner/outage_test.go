package runner_test

import (
	"bytes"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/protocols/protocolstest"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
)

// brisk shortens the waits that every run has, and leaves the patience that only a failure uses up.
func brisk(t *testing.T) string { return file(t, "brisk.yaml", "timing: {quiet: 200ms}") }

// when returns the shim that does something in place of handling the packets that match.
func when(matches func(packet []byte) bool, act func(*mock, *sim.Shim)) func(*mock, *sim.Shim) {
	return func(m *mock, s *sim.Shim) {
		s.OnReceive = func(packet []byte) {
			if matches(packet) {
				act(m, s)
			} else {
				s.Peer.Receive(packet)
			}
		}
	}
}

// wantCrashes checks that just these specs are blamed for a crash, and that all others have passed.
func (e ending) wantCrashes(ids ...string) {
	e.t.Helper()
	var crashed []string
	for _, s := range e.Specs {
		if len(s.Failures) > 0 && s.Failures[0].Impact == reports.Crash && s.Verdict == reports.Fail {
			crashed = append(crashed, s.ID)
		} else if s.Verdict != reports.Pass {
			e.t.Errorf("%s is %s: %s", s.ID, s.Verdict, s.Message)
		}
	}
	if !slices.Equal(crashed, ids) || len(e.Problems) > 0 {
		e.t.Errorf("the crashes are those of %q, want %q, in:\n%s", crashed, ids, e.output)
	}
}

func TestAVersionIsUnspokenOnlyIfItIsRefused(t *testing.T) {
	t.Parallel()
	isConnect := func(level byte) func([]byte) bool {
		return func(packet []byte) bool {
			return packet[0] == 0x10 && bytes.Contains(packet, append([]byte("MQTT"), level))
		}
	}
	reset := func(_ *mock, s *sim.Shim) { s.Port.Reset() }
	commands := func(url string) map[string][]string {
		return map[string][]string{"run": {"run", url, "--only", "*/ping/*", "-p", brisk(t)}, "fuzz": {"fuzz", url, "--cases", "1"}}
	}
	for name := range commands("") {
		t.Run("resets/"+name, func(t *testing.T) {
			t.Parallel()
			m := startMock(t, "mqtt://127.0.0.1:0", when(isConnect(5), reset))
			judge(t, commands(m.URL)[name]...).want(3, "neither accepts MQTT 5", m.URL+"?version=3.1.1")
		})
	}
	t.Run("resets/probe", func(t *testing.T) {
		t.Parallel()
		wantCommand(t, nil, 3, "?version=3.1.1", "probe", startMock(t, "mqtt://127.0.0.1:0", when(isConnect(5), reset)).URL)
	})
	t.Run("resets/bench", func(t *testing.T) {
		t.Parallel()
		m := startMock(t, "mqtt://127.0.0.1:0", when(isConnect(5), reset))
		judge(t, "bench", m.URL, "--time", "10ms", "--qos", "0").want(3, "?version=")
	})
	t.Run("stalls once", func(t *testing.T) {
		t.Parallel()
		var stalled bool
		first := func(packet []byte) bool { return !stalled && isConnect(5)(packet) }
		m := startMock(t, "mqtt://127.0.0.1:0", when(first, func(*mock, *sim.Shim) { stalled = true }))
		e := judge(t, "run", m.URL, "--only", "*/connect/reserved-flag", "-p", file(t, "p", "timing: {patience: 2s, quiet: 200ms}")).want(0)
		if len(e.Specs) != 2 {
			t.Errorf("%d specs ran, want one of each version", len(e.Specs))
		}
	})
	t.Run("refuses", func(t *testing.T) {
		t.Parallel()
		m := startMock(t, "mqtt://127.0.0.1:0", when(isConnect(5), func(_ *mock, s *sim.Shim) {
			s.Port.Send([]byte{0x20, 2, 0, 1})
			s.Port.Close()
		}))
		if e := judge(t, commands(m.URL)["run"]...).want(0); e.Targets[1].Unspoken == "" {
			t.Error("the report does not say that MQTT 5 is not spoken")
		}
	})
}

func TestEverySuiteHoldsALoginThatARestartTakes(t *testing.T) {
	t.Parallel()
	for _, suite := range protocols.Table() {
		for _, scheme := range suite.Schemes {
			stateless := suite.Name == "coap" && scheme.Transport == netem.UDP
			if scheme.Secure || scheme.Transport == netem.WebSocket || stateless {
				continue
			}
			url := protocolstest.AnyPortOf(suite, scheme)
			t.Run(url, func(t *testing.T) {
				t.Parallel()
				var spoke bool // on the latest connection
				m := startMock(t, url, func(_ *mock, s *sim.Shim) {
					spoke = false
					s.OnReceive = func(packet []byte) { spoke = true; s.Peer.Receive(packet) }
				})
				targets, err := protocols.ParseURL(m.URL, new(profiles.Profile))
				if err != nil {
					t.Fatal(err)
				}
				login, hello := greet.LogIn(t.Context(), targets[0], greet.NewPrefix())
				if login == nil {
					t.Fatalf("no login is held: %s %s", hello.Verdict, hello.Message)
				}
				defer login.Release()
				held := login.Held(t.Context())
				m.loop.Do(func() { held = held && spoke; m.restartBehindItsPort() })
				if !held {
					t.Fatal("the suite's Hello does not hold its login")
				}
				for deadline := time.Now().Add(20 * time.Second); login.Held(t.Context()); time.Sleep(10 * time.Millisecond) {
					if time.Now().After(deadline) {
						t.Fatal("the login is taken to be held after a restart")
					}
				}
			})
		}
	}
}

func TestACrashFailsTheSpecThatCausedIt(t *testing.T) {
	t.Parallel()
	// Dying closes the connection, which is just what the spec asks for.
	for name, die := range map[string]func(*mock, *sim.Shim){
		"back in 0.1 s":             func(m *mock, _ *sim.Shim) { m.supervise() },
		"behind a port that's open": func(m *mock, _ *sim.Shim) { m.restartBehindItsPort() },
		"a moment after closing": func(m *mock, s *sim.Shim) {
			s.Port.Close()
			s.After(10*time.Millisecond, m.restartBehindItsPort)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := startMock(t, anyEcho, on("SING", die))
			judge(t, "run", m.URL, "-p", file(t, "p", "timing: {quiet: 500ms}")).want(1).wantCrashes("echo/lines/unknown-verb")
		})
	}
	t.Run("among many", func(t *testing.T) {
		t.Parallel()
		qos3 := func(packet []byte) bool { return packet[0]&0xf6 == 0x36 }
		m := startMock(t, "mqtt://127.0.0.1:0?version=3.1.1", when(qos3, func(m *mock, _ *sim.Shim) { m.restartBehindItsPort() }))
		e := judge(t, "run", m.URL, "-p", brisk(t), "--only", "MQTT-3.3.1-4", "--only", "*/qos1/*", "--only", "*/qos2/*").want(1)
		i := slices.IndexFunc(e.Specs, func(s results.Spec) bool { return slices.Contains(s.Requirements, "MQTT-3.3.1-4") })
		e.wantCrashes(e.Specs[i].ID)
	})
	t.Run("deaf while it reboots", func(t *testing.T) {
		t.Parallel()
		var until time.Duration
		m := startMock(t, "coap://127.0.0.1:0", func(_ *mock, s *sim.Shim) {
			s.OnReceive = func(packet []byte) {
				if s.Now() >= until && len(packet) > 0 && packet[0]>>6 != 1 {
					until = s.Now() + time.Second
				}
				if s.Now() >= until {
					s.Peer.Receive(packet)
				}
			}
		})
		profile := file(t, "p", "timing: {quiet: 200ms, ack_timeout: 1s}")
		e := judge(t, "run", m.URL, "-p", profile, "--only", "coap/format/version", "--only", "coap/links/well-known").want(1, "deaf")
		e.wantCrashes("coap/format/version")
	})
}

func TestAServerThatStaysDownGetsNoVerdict(t *testing.T) {
	t.Parallel()
	var dead, hung bool
	for name, wrap := range map[string]func(*mock, *sim.Shim){
		"gone": on("SING", func(m *mock, _ *sim.Shim) { m.crash() }),
		"behind a port that's open": func(m *mock, s *sim.Shim) {
			if dead {
				s.Port.Close()
			}
			on("SING", func(m *mock, _ *sim.Shim) { dead = true; m.restartBehindItsPort() })(m, s)
		},
		"hung": when(func(packet []byte) bool { hung = hung || bytes.HasPrefix(packet, []byte("SING")); return hung }, func(*mock, *sim.Shim) {}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := judge(t, "run", startMock(t, anyEcho, wrap).URL, "-p", hasty(t)).want(3, "did not come back", "echo/lines/unknown-verb", "--start")
			if e.Specs[0].Verdict != reports.Inconclusive || e.count(reports.Fail) > 0 {
				t.Errorf("the spec that felled it is %s, with %d failures", e.Specs[0].Verdict, e.count(reports.Fail))
			}
		})
	}
}

func TestARestartThatNoSpecRepeatsGetsNoVerdict(t *testing.T) {
	t.Parallel()
	var done bool
	first := func(packet []byte) bool { return !done && bytes.HasPrefix(packet, []byte("SING")) }
	m := startMock(t, anyEcho, when(first, func(m *mock, _ *sim.Shim) { done = true; m.restartBehindItsPort() }))
	if e := judge(t, "run", m.URL, "-p", brisk(t)).want(3, "no spec does that alone"); e.count(reports.Pass) != len(e.Specs) {
		t.Errorf("%d of %d specs passed when they were run again", e.count(reports.Pass), len(e.Specs))
	}
}

func TestDroppingAnIdleLoginIsNoCrash(t *testing.T) {
	t.Parallel()
	var open []*sim.Shim
	for name, wrap := range map[string]func(*mock, *sim.Shim){
		"soon after the login": func(m *mock, s *sim.Shim) {
			sim.Late(100 * time.Millisecond)(s)
			var spoke bool
			s.OnReceive = func(packet []byte) {
				if bytes.HasPrefix(packet, []byte("LOGIN")) {
					s.After(400*time.Millisecond, func() {
						if !spoke {
							s.Port.Close()
						}
					})
				} else {
					spoke = true
				}
				s.Peer.Receive(packet)
			}
		},
		"to make room": func(_ *mock, s *sim.Shim) {
			if open = append(open, s); len(open) > 3 {
				open[0].Port.Close()
				open = open[1:]
			}
			s.OnClosed = func(error) { open = slices.DeleteFunc(open, func(other *sim.Shim) bool { return other == s }) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			judge(t, "run", startMock(t, anyEcho, wrap).URL).want(0).wantCrashes()
		})
	}
}

func TestSpecsThatGoWrongOnlyTogetherAreNamed(t *testing.T) {
	t.Parallel()
	// An unknown verb upsets the next thing that anybody says.
	var upset, over bool
	m := startMock(t, anyEcho, func(_ *mock, s *sim.Shim) {
		var answer func(packet []byte)
		answer = func(packet []byte) {
			switch long := bytes.HasPrefix(packet, []byte("SAY long")); {
			case long && !upset:
				s.After(10*time.Millisecond, func() { answer(packet) })
			case long && !over:
				over = true
				s.Port.Send([]byte("SAID nothing\n"))
			default:
				upset = upset || bytes.HasPrefix(packet, []byte("SING"))
				s.Peer.Receive(packet)
			}
		}
		s.OnReceive = func(packet []byte) { answer(bytes.Clone(packet)) }
	})
	judge(t, "run", m.URL, "-p", file(t, "p", "timing: {quiet: 4s}")).want(1, "passed with less company", "what other clients do: echo/say/long")
}

func TestASetUpStepThatFailsAloneTooGetsNoVerdict(t *testing.T) {
	t.Parallel()
	subscribe := func(packet []byte) bool { return packet[0] == 0x82 }
	for name, act := range map[string]func(*mock, *sim.Shim){
		"unanswered": func(*mock, *sim.Shim) {},
		"closed on":  func(_ *mock, s *sim.Shim) { s.Port.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := startMock(t, "mqtt://127.0.0.1:0?version=3.1.1", when(subscribe, act))
			e := judge(t, "run", m.URL, "-p", hasty(t), "--only", "*/retain/*", "--only", "*/connect/reserved-flag").want(3)
			if name == "unanswered" {
				e.want(3, "not run again")
			}
		})
	}
}

func TestAFailureThatABadLinkDoesNotExplainStands(t *testing.T) {
	t.Parallel()
	// The defect ignores our resends once an answer is lost. A clean link would hide that.
	run := func(seed string, more ...string) ending {
		return judge(t, append([]string{"run", "--reference", "--only", "coap/methods/*", "--net", "down.loss=40%", "--seed", seed}, more...)...)
	}
	var stood bool
	for _, seed := range []string{"1", "2", "3"} {
		run(seed).want(0)
		for _, s := range run(seed, "--defect", "drops-duplicates").Specs {
			stood = stood || s.Verdict == reports.Fail && strings.Contains(strings.Join(s.Notes, "\n"), "failed twice on this link")
		}
	}
	if !stood {
		t.Error("no failure stood")
	}
}

func TestAClientThatCrashesFailsTheSpec(t *testing.T) {
	t.Parallel()
	// It dies of the first message, in a spec that wants a close.
	const connect, subscribe = `\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01c`, `\x82\x06\x00\x01\x00\x01t\x01`
	mqttClient := func(end string) []string {
		script := file(t, "client", `ulimit -c 0; exec 3<>/dev/tcp/$1/$2; printf '`+connect+subscribe+`' >&3; head -c 10 <&3 >/dev/null; `+end)
		return []string{"run", "--listen", "mqtt://127.0.0.1?version=3.1.1", "--only", "mqtt311/client/publish/qos3", "--exec", "bash " + script + " {host} {port}; exit $?"}
	}
	judge(t, mqttClient("kill -SEGV $$")...).want(1, "Segmentation fault").wantCrashes("mqtt311/client/publish/qos3")
	// That is also the reason code with which a client may exit.
	if e := judge(t, mqttClient("exit 139")...); e.count(reports.Fail) > 0 {
		t.Errorf("an exit with an error is taken for a crash:\n%s", e.output)
	}
}

func TestAClientThatDoesNotConnectIsNeverSkipped(t *testing.T) {
	t.Parallel()
	// Each copy of the command takes the next step of a script. The first serves the hello.
	client := func(steps ...string) []string {
		script := `n=$(cat $0.n 2>/dev/null || echo 0); echo $((n+1)) >$0.n; login() { echo LOGIN x >/dev/tcp/$MQDRILL_HOST/$MQDRILL_PORT; }; case $n in 0) login;; `
		script += "1) " + steps[0] + ";; *) " + steps[1] + ";; esac"
		return []string{"run", "--listen", anyEcho, "--exec", "bash " + file(t, "client", script), "-p", file(t, "p", "timing: {device_wait: 300ms, patience: 3s, quiet: 500ms}")}
	}
	judge(t, client("true", "true")...).want(3, "ended without sending anything")
	if e := judge(t, client("sleep 9", "sleep 0.6; login")...).want(0); e.Specs[0].Verdict != reports.Pass {
		t.Errorf("a client that starts slowly is %s", e.Specs[0].Verdict)
	}
}

func TestAStepThatIsNeverAnsweredIsNotWaitedOutAgain(t *testing.T) {
	t.Parallel()
	m := startMock(t, "mqtt://127.0.0.1:0?version=3.1.1", when(func(packet []byte) bool { return packet[0] == 0x82 }, func(*mock, *sim.Shim) {}))
	e := judge(t, "run", m.URL, "-p", hasty(t), "--only", "*/subscribe/qos?-to-?", "-j", "5").want(3)
	ended := func(s results.Spec) bool {
		return strings.Contains(strings.Join(s.Notes, "\n"), "none has got past it")
	}
	if !slices.ContainsFunc(e.Specs, ended) || e.count(reports.Inconclusive) != len(e.Specs) {
		t.Errorf("no wait was ended early, or a verdict changed:\n%s", e.output)
	}
}

func TestAServerWithRoomForOneClientIsNotBlamed(t *testing.T) {
	t.Parallel()
	// It leaves a connection waiting, as in its listen queue, until the one before has ended.
	type waiting struct {
		*sim.Shim
		held [][]byte
	}
	var queue []*waiting
	m := startMock(t, anyEcho, func(_ *mock, s *sim.Shim) {
		w := &waiting{Shim: s}
		queue = append(queue, w)
		s.OnReceive = func(packet []byte) {
			if queue[0] == w {
				s.Peer.Receive(packet)
			} else {
				w.held = append(w.held, bytes.Clone(packet))
			}
		}
		s.OnClosed = func(error) {
			if queue = slices.DeleteFunc(queue, func(other *waiting) bool { return other == w }); len(queue) > 0 {
				for _, packet := range queue[0].held {
					queue[0].Peer.Receive(packet)
				}
				queue[0].held = nil
			}
		}
	})
	judge(t, "run", m.URL, "-p", file(t, "p", "timing: {patience: 2s, quiet: 200ms}")).want(0, "a quick restart may have gone unnoticed").wantCrashes()
}

func TestPatienceGoesOnWhileTheServerIsStrained(t *testing.T) {
	t.Parallel()
	const patience, late = 4 * time.Second, 5 * time.Second
	for name, c := range map[string]struct {
		spec, others time.Duration
		code         int
	}{"strained": {late, patience / 3, 0}, "prompt to others": {time.Hour, 0, 1}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var others time.Duration
			m := startMock(t, anyEcho, func(_ *mock, s *sim.Shim) {
				delay := others
				s.OnReceive = func(packet []byte) {
					if bytes.HasPrefix(packet, []byte("SING")) {
						delay, others = c.spec, c.others
					}
					packet = bytes.Clone(packet)
					s.After(delay, func() { s.Peer.Receive(packet) })
				}
			})
			judge(t, "run", m.URL, "--only", "echo/lines/unknown-verb", "-p", file(t, "p", "timing: {patience: "+patience.String()+", quiet: 200ms}")).want(c.code)
		})
	}
}

func TestAnUnansweredGoodbyeIsNoDeafness(t *testing.T) {
	t.Parallel()
	url := serve(t, "mqttsn://127.0.0.1:0", "--defect", "silent-disconnect")
	judge(t, "run", url, "--only", "mqttsn/retain/*", "-p", file(t, "p", "timing: {patience: 2s, quiet: 200ms}")).want(0)
}

func TestASecondTryDoesNotWaitOutTheSameStep(t *testing.T) {
	t.Parallel()
	var subscribes atomic.Int32
	isSubscribe := func(packet []byte) bool { return packet[0] == 0x82 }
	m := startMock(t, "mqtt://127.0.0.1:0?version=3.1.1", when(isSubscribe, func(*mock, *sim.Shim) { subscribes.Add(1) }))
	e := judge(t, "run", m.URL, "--only", "*/will/on-second-connect", "-p", file(t, "p", "timing: {patience: 2s, quiet: 100ms}")).want(3)
	if s := e.Specs[0]; subscribes.Load() != 2 || len(s.Attempts) != 0 || !strings.Contains(s.Message, "SUBACK") {
		t.Errorf("after %d tries, want 2 and the result of the first:\n%s", subscribes.Load(), e.output)
	}
}
