package coap

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, Suite) }

func TestProof(t *testing.T) {
	judged := spectest.Prove(t, Suite)
	for _, roles := range [][]string{{"both", "client", "server"}, {"both", "client", "server", "psk", "rpk", "x509", "psk, rpk, x509"}} {
		var all, seen int
		for _, r := range Suite.Catalogue.Entries {
			if r.Level == reports.Must && strings.HasPrefix(r.ID, "RFC7") && slices.Contains(roles, r.Binds) {
				all++
				if slices.Contains(judged, r.ID) {
					seen++
				}
			}
		}
		t.Logf("%d of the %d MUSTs of RFC 7252, 7641 and 7959 that bind %q are judged", seen, all, roles)
		if seen*100 < all*85 {
			t.Error("that is under 85%")
		}
	}
}

func TestLossSpecsHoldOverSeeds(t *testing.T) {
	for _, part := range []string{"/reliability/", "/duplicates/", "/separate/", "/backoff/", "/observe/"} {
		spectest.Seeds(t, Suite, part, "lossy", 20)
	}
}

func TestALinkThatLosesEveryTryIsNotTheTargetsFault(t *testing.T) {
	for _, part := range []string{"/block2/", "/reliability/"} {
		spectest.Seeds(t, Suite, part, "loss=50%", 20)
	}
}

func TestEveryPlugtestCaseIsCovered(t *testing.T) {
	want := []string{"TD_COAP_CORE_31"}
	for group, last := range map[string]int{"CORE": 23, "BLOCK": 6, "OBS": 14, "LINK": 9, "DTLS": 7} {
		for n := 1; n <= last; n++ {
			if name := fmt.Sprintf("%s_%02d", group, n); name != "OBS_03" { // ETSI withdrew it
				want = append(want, "TD_COAP_"+name)
			}
		}
	}
	var got []string
	for _, spec := range protocols.Specs(Suite) {
		if spec.Side == codec.Server {
			got = append(got, spec.Cases...)
		}
	}
	slices.Sort(want)
	slices.Sort(got)
	got = slices.Compact(got)
	if len(want) != 59 || !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// runWith runs a spec against the reference under another scheme or profile.
func runWith(t *testing.T, spec *specs.Spec, scheme, profile string, quirks ...string) *specs.Outcome {
	changed := *spec
	if changed.Schemes == nil {
		changed.Schemes = []string{scheme}
	}
	target := protocols.ReferenceTarget(&changed)
	p, err := protocols.ParseProfile(profile)
	if err != nil {
		t.Fatal(err)
	}
	target.Values = p.Values(Suite.Settings)
	return specs.Job{Spec: &changed, Target: target, Seed: 1, Quirks: quirks}.Run(t.Context())
}

func TestSharedSpecsPassOverStreams(t *testing.T) {
	for _, spec := range protocols.Specs(Suite) {
		if o := runWith(t, spec, "coap+tcp", referenceProfile); o.Verdict != reports.Pass {
			t.Error(spectest.Explain(o))
		}
		inWebSocket := *spec
		if slices.Contains(spec.Schemes, "coap+ws") {
			inWebSocket.Schemes = nil
		}
		if inWebSocket.Schemes != nil {
			continue
		}
		if o := runWith(t, &inWebSocket, "coap+ws", referenceProfile); o.Verdict != reports.Pass {
			t.Error(spectest.Explain(o))
		}
	}
}

func TestOnlyNamedResourcesAreWritten(t *testing.T) {
	for profile, writable := range map[string]string{"": "", "fixtures: {writable_path: /validate}": "/validate"} {
		var passes int
		for _, spec := range protocols.Specs(Suite) {
			if spec.Side == codec.Client {
				continue
			}
			o := runWith(t, spec, "coap", profile)
			if o.Verdict == reports.Pass {
				passes++
			} else if o.Verdict != reports.Skip && o.Verdict != reports.NA || o.CleanUpErr != nil {
				t.Errorf("%q: %s", profile, spectest.Explain(o))
			}
			for _, e := range o.Trace.Events {
				m, _ := o.Trace.Format.(coap.Format).Parse(e.Data)
				writes, unknown := m.Code >= coap.POST && m.Code <= coap.IPATCH, m.Code > coap.IPATCH && !m.Code.IsResponse() && !m.Code.IsSignal()
				if path := m.Options.Path(); (writes || unknown && path != coap.WellKnownCore) && path != writable && !m.Options.Has(coap.ProxyURI) {
					t.Errorf("%q: %s sends %s", profile, spec.ID, coap.UDP.Summary(m))
				}
			}
		}
		if passes < 110 {
			t.Errorf("%q: only %d specs pass", profile, passes)
		}
	}
}

func specNamed(id string) *specs.Spec {
	all := protocols.Specs(Suite)
	return all[slices.IndexFunc(all, func(s *specs.Spec) bool { return s.ID == id })]
}

func TestTwoRunsWithOneSeedUseOtherMessageIDs(t *testing.T) {
	first := func(prefix string) uint16 {
		spec := specNamed("coap/links/well-known")
		o := specs.Job{Spec: spec, Target: protocols.ReferenceTarget(spec), Seed: 1, Prefix: prefix}.Run(t.Context())
		sent := o.Trace.Events[slices.IndexFunc(o.Trace.Events, func(e netem.Event) bool { return e.Kind == netem.Packet })]
		m, _ := coap.UDP.Parse(sent.Data)
		return m.ID
	}
	if a, b := first("mqdaaaaa"), first("mqdbbbbb"); a == b {
		t.Errorf("both begin with %d, which a server would take for a duplicate if the port came up again", a)
	}
}

func TestDuplicatesDoNotPassWhereEveryRunLooksAlike(t *testing.T) {
	for id, want := range map[string]reports.Verdict{"coap/duplicates/confirmable": reports.Skip, "coap/duplicates/non-confirmable": reports.Warn} {
		if o := runWith(t, specNamed(id), "coap", "fixtures: {post_paths: /location-query}", "no-deduplication"); o.Verdict != want {
			t.Error(spectest.Explain(o))
		}
	}
}

func TestVerdictsUnderQuirks(t *testing.T) {
	for _, c := range []struct {
		id, quirk string
		verdict   reports.Verdict
		impact    reports.Impact
	}{
		// No pass without the premise.
		{"links/filter-list", "no-filters", reports.NA, ""},
		{"links/filter-strings", "no-filters", reports.NA, ""},
		{"links/filter-type", "no-filters", reports.Pass, ""},
		{"block2/out-of-order", "blocks-in-turn", reports.NA, ""},
		{"client/options/unknown-critical-non", "same-type-only", reports.Skip, ""},
		// The target's limits are kept.
		{"block1/put", "small-bodies", reports.NA, ""},
		{"tcp/framing", "small-messages", reports.Pass, ""},
		{"client/tcp/framing", "small-messages", reports.Pass, ""},
		// A failure of the step on trial, or of the next message, is a failure.
		{"reject/malformed-ack", "hangs-on-bad-option", reports.Fail, reports.Crash},
		{"client/reject/malformed-ack", "hangs-on-bad-option", reports.Fail, reports.Crash},
		{"observe/notifications", "notifies-once", reports.Fail, reports.Loss},
		{"client/backoff/request", "one-late-resend", reports.Warn, reports.Interop},
		{"block2/early", "stale-buffer", reports.Fail, reports.Corruption},
	} {
		o := spectest.Run(specNamed("coap/"+c.id), c.quirk)
		if o.Verdict != c.verdict || c.impact != "" && o.Failures[0].Impact != c.impact {
			t.Errorf("under %s, want %s %s: %s, %v", c.quirk, c.verdict, c.impact, spectest.Explain(o), o.Failures)
		}
	}
}

func TestOtherTransmissionParametersPass(t *testing.T) {
	profile := strings.Replace(referenceProfile, "timing: {", "timing: {ack_timeout: 1s, ack_random_factor: 2, max_retransmit: 6, ", 1)
	for _, spec := range protocols.Specs(Suite) {
		if !strings.Contains(spec.ID, "/backoff/") {
			continue
		}
		if o := runWith(t, spec, "coap", profile); o.Verdict != reports.Pass {
			t.Error(spectest.Explain(o))
		}
	}
}

func TestOnlyTokenLength15IsAnErrorWithLongTokens(t *testing.T) {
	for id, want := range map[string]reports.Verdict{"coap/format/token-length": reports.NA, "coap/format/token-length-15": reports.Fail} {
		if o := runWith(t, specNamed(id), "coap", "features: {long_tokens: true}", "accepts-long-tokens"); o.Verdict != want {
			t.Error(spectest.Explain(o))
		}
	}
}

func TestBackoffFailuresGiveTheTimes(t *testing.T) {
	spec := specNamed("coap/client/backoff/request")
	for defect, want := range map[string]string{
		"no-backoff":        `^fail .*grow.* 3\.00, 6\.00, 9\.00`,
		"resends-early":     `^fail .*at least ACK_TIMEOUT.* 0\.50`,
		"resends-too-often": `^fail .*MAX_RETRANSMIT.*5 resends`,
		"resends-too-long":  `^fail .*MAX_TRANSMIT_SPAN.* 4\.00, 12\.00, 28\.00, 60\.00`,
		"linear-backoff":    `^warn .*doubles.* 2\.00, 6\.00, 12\.00, 20\.00`,
	} {
		o := spectest.Run(spec, defect)
		if got := string(o.Verdict) + " " + o.Message; !regexp.MustCompile(want).MatchString(got) || len(o.Plots) != 1 {
			t.Errorf("%s: %s, with %d plots", defect, got, len(o.Plots))
		}
	}
}

// watchCapture returns a monitor of one side, as `check` would run it.
func watchCapture(side codec.Side, report func(specs.Violation)) *specs.Watch {
	w := specs.NewWatch(Suite, new(profiles.Profile).Values(Suite.Settings), report)
	w.Captured, w.Judges[side.Other()] = true, false
	return w
}

func TestMonitorBearsACaptureThatLosesAndRepeats(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, spec := range protocols.Specs(Suite) {
		o := spectest.Run(spec)
		if !o.Target.Datagram() {
			continue
		}
		for range 20 {
			w := watchCapture(spec.Side, func(v specs.Violation) { t.Errorf("%s: %s: %s", spec.ID, v.Requirement, v.Seen) })
			for _, e := range o.Trace.Events {
				for range []int{0, 0, 1, 1, 1, 1, 1, 2}[r.IntN(8)] {
					if e.Kind == netem.Packet {
						w.Observe(&e)
					}
				}
			}
		}
	}
}

func TestMonitorWantsAConfirmableNotificationEachDay(t *testing.T) {
	var broken []string
	w := watchCapture(codec.Server, func(v specs.Violation) { broken = append(broken, v.Requirement) })
	flow := &netem.Flow{Info: &netem.Info{Transport: netem.UDP}}
	send := func(from codec.Side, hour int, m coap.Message) {
		m.Type, m.ID, m.Token = coap.NON, uint16(hour), []byte("t")
		w.Observe(&netem.Event{Flow: flow, Kind: netem.Packet, From: from, At: time.Duration(hour) * time.Hour, Data: coap.UDP.Encode(m)})
	}
	send(codec.Client, 0, get("/obs", coap.Observe.Uint(coap.Register)))
	for hour := range 30 {
		send(codec.Server, hour, text("state", coap.Observe.Uint(uint32(hour))))
	}
	if !slices.Equal(broken, []string{"RFC7641-4.5-4"}) {
		t.Errorf("got %v", broken)
	}
}
