package jt808_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/capture/capturetest"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/jt808"
	"github.com/mqdrill/mqdrill/specs/spectest"
	"github.com/mqdrill/mqdrill/vectors"
)

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, jt808.Suite) }

func TestProof(t *testing.T) {
	if judged := spectest.Prove(t, jt808.Suite); len(judged) < 110 {
		t.Errorf("only %d requirements are judged", len(judged))
	}
}

func TestLossOverTCP(t *testing.T) { spectest.Seeds(t, jt808.Suite, "/loss/", "lossy", 100) }

// run runs a spec against the reference after a change to the target. The reference may only fail to apply.
func run(t *testing.T, spec *specs.Spec, j specs.Job, change func(*specs.Target)) reports.Verdict {
	t.Helper()
	j.Spec, j.Target = spec, protocols.ReferenceTarget(spec)
	change(j.Target)
	o := j.Run(t.Context())
	if o.Disturbed {
		if o.Doubt("disturbed"); len(o.Failures) == 0 {
			return reports.NA
		}
	}
	if len(o.Failures) > 0 || o.CleanUpErr != nil || !slices.Contains([]reports.Verdict{reports.Pass, reports.NA, reports.Skip}, o.Verdict) {
		t.Errorf("seed %d, %v: %s (clean-up: %v)", j.Seed, j.Quirks, spectest.Explain(o), o.CleanUpErr)
	}
	return o.Verdict
}

func overUDP(target *specs.Target) {
	target.Scheme, _ = jt808.Suite.Scheme("jt808+udp")
	target.Endpoint.Transport = netem.UDP
}

func TestOverUDP(t *testing.T) {
	lossy, _ := netem.ParseLink("lossy")
	for _, spec := range protocols.Specs(jt808.Suite) {
		if v := run(t, spec, specs.Job{}, overUDP); v != reports.Pass && len(spec.Schemes) == 0 {
			t.Errorf("%s: %s", spec.ID, v)
		}
		for _, q := range protocols.Quirks(jt808.Suite, spec.Side) {
			if !q.Defect() && !slices.Contains(spec.Variants, q.Name) {
				run(t, spec, specs.Job{Quirks: []string{q.Name}}, overUDP)
			}
		}
		seeds := uint64(5)
		if strings.Contains(spec.ID, "/loss/") {
			seeds = 100
		}
		for seed := range seeds {
			run(t, spec, specs.Job{Seed: seed, Link: lossy}, overUDP)
		}
	}
}

func TestWithoutPermissionNothingOfATerminalIsChanged(t *testing.T) {
	for _, spec := range protocols.Specs(jt808.Suite) {
		j := specs.Job{Spec: spec, Target: protocols.ReferenceTarget(spec)}
		if spec.Side != codec.Client {
			continue
		}
		j.Target.Values["configure_terminal"] = ""
		o := j.Run(t.Context())
		if o.Verdict != reports.Pass && o.Verdict != reports.Skip {
			t.Error(spectest.Explain(o))
		}
		for _, e := range o.Trace.Events {
			if kind := jt808.Suite.Format.Type(e.From, e.Data); kind == "set-parameters" || kind == "control" {
				t.Errorf("%s sends %s", spec.ID, kind)
			}
		}
	}
}

func TestTheUsersTerminalIsNeverLoggedOutAndItsCodeIsHidden(t *testing.T) {
	for _, spec := range protocols.Specs(jt808.Suite) {
		j := specs.Job{Spec: spec, Target: protocols.ReferenceTarget(spec)}
		if spec.Side != codec.Server {
			continue
		}
		j.Target.Username, j.Target.Password = "13800138000", "hunter2"
		o := j.Run(t.Context())
		if o.Verdict != reports.Pass && o.Verdict != reports.Skip {
			t.Error(spectest.Explain(o))
		}
		for _, e := range o.Trace.Events {
			if kind := jt808.Suite.Format.Type(e.From, e.Data); kind == "logout" || kind == "register" || strings.Contains(string(e.Data), "hunter2") {
				t.Errorf("%s sends %q", spec.ID, e.Data)
			}
		}
	}
}

func named(id string) *specs.Spec {
	all := protocols.Specs(jt808.Suite)
	return all[slices.IndexFunc(all, func(s *specs.Spec) bool { return s.ID == "jt808/"+id })]
}

func TestSpecsTakeTurnsOnlyWhenTheyShareATerminal(t *testing.T) {
	spec := named("2019/heartbeat/answered")
	for given, want := range map[string]bool{"": false, "user": true, "plate": true, "terminal_id": true, "platform_commands": true} {
		target := protocols.ReferenceTarget(spec)
		target.Values["platform_commands"] = ""
		if given == "user" {
			target.Username = "13800138000"
		} else if given != "" {
			target.Values[given] = "true"
		}
		if got := spec.Shared(target); got != want {
			t.Errorf("given %q: %t", given, got)
		}
	}
}

func TestAHabitOfATerminalFailsOnlyTheSpecThatCitesIt(t *testing.T) {
	for defect, want := range map[string]string{"short-mileage": "location/extras", "version-0": "header/version"} {
		for _, spec := range protocols.Specs(jt808.Suite) {
			if spec.Side != codec.Client {
				continue
			}
			if o := spectest.Run(spec, defect); (o.Verdict == reports.Fail) != strings.HasSuffix(spec.ID, want) {
				t.Errorf("%s: %s", defect, spectest.Explain(o))
			}
		}
	}
}

func TestATerminalThatDeclinesASettingHasNotBeenSeenToHoldOne(t *testing.T) {
	o := spectest.Run(named("terminal/parameters/set"), "declines-settings")
	if o.Verdict != reports.NA || o.Judged["JT808-7.2.3-1"] == reports.Pass || o.CleanUpErr != nil {
		t.Errorf("%s (clean-up: %v)", spectest.Explain(o), o.CleanUpErr)
	}
}

// The proof lets a variant end a spec as skip or na. These have to be judged in full, in the editions that they have.
func TestUnusualPlatformsPassEverySpecOfTheirEditions(t *testing.T) {
	for variant, editions := range map[string]string{"reads-all-as-2013": "jt808/2013/", "confirms-each-package": "jt808/20"} {
		for _, spec := range protocols.Specs(jt808.Suite) {
			if spec.Side != codec.Server {
				continue
			}
			want := reports.NA
			if strings.HasPrefix(spec.ID, editions) {
				want = reports.Pass
			}
			if o := spectest.Run(spec, variant); o.Verdict != want {
				t.Errorf("%s: %s", variant, spectest.Explain(o))
			}
		}
	}
	if o := spectest.Run(named("2013/loss/partial-success"), "confirms-packages-in-order"); o.Verdict != reports.Pass {
		t.Error(spectest.Explain(o))
	}
}

func TestAnEditionIsLeftOutOnlyIfThePlatformOrTheUserSaysSo(t *testing.T) {
	for _, c := range []struct {
		variant, version string
		want             reports.Verdict
	}{{"reads-all-as-2013", "any", reports.Pass}, {"only-2013", "2013", reports.Pass}, {"only-2013", "any", reports.Inconclusive}} {
		hello := &specs.Spec{Suite: jt808.Suite, ID: "jt808/hello", Side: codec.Server, Body: jt808.Suite.Hello}
		j := specs.Job{Spec: hello, Target: protocols.ReferenceTarget(hello), Quirks: []string{c.variant}}
		j.Target.Params["version"] = c.version
		o := j.Run(t.Context())
		if o.Verdict != c.want || c.want != reports.Pass && !strings.Contains(o.Message, "?version=2013") {
			t.Errorf("%s, version %s: %s", c.variant, c.version, spectest.Explain(o))
		}
	}
}

func TestATerminalThatFallsSilentIsNotBlamedForAnOpenConnection(t *testing.T) {
	spec := named("terminal/loss/no-answers")
	j := specs.Job{Spec: spec, Target: protocols.ReferenceTarget(spec), Quirks: []string{"never-gives-up"}}
	j.Peers = &sim.Reference{StartClient: func(env *sim.Env, dial sim.Dialer, action string) {
		var wraps sim.Wraps
		wraps.Wrap(func(s *sim.Shim) { s.After(15*time.Second, func() { s.OnSend = func([]byte) {} }) })
		jt808.Suite.Reference.StartClient(env, wraps.Dialer(env, dial), action)
	}}
	if o := j.Run(t.Context()); o.Verdict != reports.Skip || len(o.Failures) > 0 {
		t.Error(spectest.Explain(o))
	}
}

// watch shows the monitor one flow of a capture, and returns the requirements that it fails.
func watch(midstream bool, packets ...[]byte) (broken []string) {
	w := specs.NewWatch(jt808.Suite, new(profiles.Profile).Values(jt808.Suite.Settings), func(v specs.Violation) { broken = append(broken, v.Requirement) })
	w.Captured = true
	flow := &netem.Flow{Info: &netem.Info{}, Midstream: midstream}
	for _, p := range packets {
		w.Observe(&netem.Event{Flow: flow, Kind: netem.Packet, From: codec.Side(p[min(1, len(p)-1)] >> 7), Data: p})
	}
	return broken
}

func TestAFlowThatIsJoinedLateIsNotBlamed(t *testing.T) {
	packets := codec.SplitAll(jt808.Suite.Format, vectors.Hex("0001 a9 7e  7e 0002 0000 013800138000 0001 a9 7e"))
	if broken := watch(true, packets...); broken != nil {
		t.Errorf("got %v", broken)
	}
	if broken := watch(false, packets...); !slices.Contains(broken, "JT808-4.4.2-1") {
		t.Errorf("from its start, got %v", broken)
	}
}

func TestOtherLibrariesFramesYieldNoFinding(t *testing.T) {
	dir := capturetest.OthersDir(t)
	table, err := os.ReadFile(filepath.Join(dir, "jt808-frames.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	for i, line := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		frame, _, _ := strings.Cut(line, "\t")
		if broken := watch(true, vectors.Hex(frame)); broken != nil {
			t.Errorf("line %d: %v", i+2, broken)
		}
	}
}
