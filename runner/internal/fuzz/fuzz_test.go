package fuzz_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/forms"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner/internal/fuzz"
	"github.com/mqdrill/mqdrill/runner/internal/search"
	"github.com/mqdrill/mqdrill/specs"
	_ "github.com/mqdrill/mqdrill/specs/all"
)

// eachFormat runs a test for each suite, over a stream and over datagrams where it has both.
func eachFormat(t *testing.T, test func(*testing.T, *specs.Suite, specs.Scheme)) {
	for _, suite := range protocols.Table() {
		for _, scheme := range suite.Schemes {
			if !scheme.Secure && scheme.Transport != netem.WebSocket {
				t.Run(suite.Name+"/"+scheme.Name, func(t *testing.T) {
					t.Parallel()
					test(t, suite, scheme)
				})
			}
		}
	}
}

func wantNoFindings(t *testing.T, r *results.Report, cases int) {
	t.Helper()
	if len(r.Findings) > 0 || r.Stats.Cases != cases {
		var text strings.Builder
		_ = forms.Terminal{}.Write(&text, r)
		t.Errorf("after %d cases:\n%s", r.Stats.Cases, &text)
	}
}

func TestTheReferencesGiveNoFinding(t *testing.T) {
	eachFormat(t, func(t *testing.T, suite *specs.Suite, scheme specs.Scheme) {
		target := protocols.ReferenceTarget(&specs.Spec{Suite: suite, Side: codec.Server, Traits: specs.Traits{}.Over(scheme.Name)})
		var r results.Report
		fuzz.Live(t.Context(), fuzz.Options{Options: search.Options{Cases: 2000, Seed: 1, Parallel: 4}}, []*specs.Target{target}, &r)
		wantNoFindings(t, &r, 2000)
	})
}

func TestOurCodecsGiveNoFinding(t *testing.T) {
	// The formats run one by one, as the bound on memory counts the whole process.
	for _, suite := range protocols.Table() {
		var r results.Report
		if err := fuzz.Codec(t.Context(), fuzz.Options{Options: search.Options{Cases: 3000, Seed: 1}}, suite, suite.Schemes[0], "", &r); err != nil {
			t.Fatal(err)
		}
		wantNoFindings(t, &r, 3000)
	}
}

func TestASeedGivesTheSameInputs(t *testing.T) {
	eachFormat(t, func(t *testing.T, suite *specs.Suite, scheme specs.Scheme) {
		sample := func(seed uint64) (text string) {
			inputs := fuzz.NewInputs(suite, scheme)
			for n := range 50 {
				text += inputs.Nth(seed, 5000+n).String()
			}
			return text
		}
		if first := sample(1); first != sample(1) || first == sample(2) {
			t.Error("want the same inputs for one seed, and others for another")
		}
	})
}

func TestADecoderMayRefuseWhatNoLegalConversationHolds(t *testing.T) {
	for _, c := range []struct {
		suite, packet string
		mayRefuse     bool
	}{
		{"mqtt311", "\x40\x02\x00\x00", true}, // PUBACK for the identifier 0
		{"mqtt311", "\x40\x02\x00\x01", false},
		{"mqttsn", "\x07\x0a\x00\x05\x00\x01a", true}, // a client's REGISTER with a topic id
		{"mqttsn", "\x07\x0a\x00\x00\x00\x01a", false},
	} {
		suite, _ := protocols.Lookup(c.suite)
		inputs, in := fuzz.NewInputs(suite, suite.Schemes[0]), fuzz.Input{From: codec.Client, Packet: []byte(c.packet)}
		refused, _ := inputs.Disagreement(in, errors.New("no"))
		if accepted, _ := inputs.Disagreement(in, nil); (refused == "") != c.mayRefuse || accepted != "" {
			t.Errorf("%x: refusing gives %q, and accepting %q", c.packet, refused, accepted)
		}
	}
}
