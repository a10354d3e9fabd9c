package amqp10_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/amqp10"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, amqp10.Suite) }

func TestProof(t *testing.T) {
	judged := spectest.Prove(t, amqp10.Suite)
	var musts, proven int
	for _, r := range amqp10.Suite.Catalogue.Entries {
		if r.Level == reports.Must && !strings.HasPrefix(r.ID, "AMQP10-4") {
			musts++
			if slices.Contains(judged, r.ID) {
				proven++
			}
		}
	}
	t.Logf("%d of the %d MUSTs of parts 1, 2, 3 and 5 are judged", proven, musts)
	if 100*proven < 90*musts {
		t.Error("that is under 90%")
	}
}

func TestOnlyAHeaderOfAnotherVersionMeansUnspoken(t *testing.T) {
	hello := &specs.Spec{Suite: amqp10.Suite, ID: "amqp10/hello", Side: codec.Server, Body: amqp10.Suite.Hello}
	for quirk, want := range map[string]trouble.Kind{
		"names-a-revision": trouble.Unspoken, "resets-at-header": trouble.Busy, "no-header": trouble.None, "no-sasl-but-0-9-1": trouble.None,
	} {
		if o := spectest.Run(hello, quirk); o.Trouble != want {
			t.Errorf("%s: got the trouble %d, want %d: %s", quirk, o.Trouble, want, o.Message)
		}
	}
}

// The proof takes na for a legal variant, and one failing spec for a defect. These must end just so.
func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		slug, quirk string
		want        reports.Verdict
	}{
		{"annotations/not-understood", "passes-unknown-annotations", reports.Pass},
		{"idle/keeps-alive", "beats-at-the-limit", reports.Pass},
		{"idle/keeps-alive", "refuses-short-idle", reports.Pass},
		{"idle/keeps-alive", "beats-late", reports.Warn},
		{"idle/keeps-alive", "beats-in-thirds", reports.Fail},
		{"idle/runs-out", "times-out-late", reports.Warn},
		{"header/without-sasl", "requires-sasl", reports.Pass},
		{"large/sent", "small-messages", reports.Pass},
		{"large/reassembled", "tiny-messages", reports.Pass},
		{"outcome/accepted", "one-link", reports.Pass},
		{"large/interleaved-links", "routes-late", reports.Pass},
		{"drain/empty", "drains-late", reports.Pass},
		{"client/frames/extended-header", "stalls-on-extended-header", reports.Fail},
		{"txn/control-link-closed", "keeps-transactions", reports.Fail},
	} {
		all := protocols.Specs(amqp10.Suite)
		spec := all[slices.IndexFunc(all, func(s *specs.Spec) bool { return s.ID == "amqp10/"+c.slug })]
		if o := spectest.Run(spec, c.quirk); o.Verdict != c.want {
			t.Errorf("under %s, want %s: %s", c.quirk, c.want, spectest.Explain(o))
		}
	}
}
