package stomp_test

import (
	"bytes"
	"testing"

	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/historytest"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestACloseAtOneKindOfLoginIsNoLimit(t *testing.T) {
	suite, err := protocols.Lookup("stomp12")
	if err != nil {
		t.Fatal(err)
	}
	spec := historytest.Parse(t, suite, "ann connects; bob connects backslash")
	for atLimit, want := range map[bool]reports.Verdict{false: reports.Fail, true: reports.Inconclusive} {
		var full bool
		peers := historytest.Behind(suite, func(s *sim.Shim) {
			s.OnReceive = func(frame []byte) {
				if full || bytes.Contains(frame, []byte(`\`)) {
					full = atLimit
					s.Port.Close()
					return
				}
				s.Peer.Receive(frame)
			}
		})
		if o := (specs.Job{Spec: spec, Target: protocols.ReferenceTarget(spec), Peers: peers}).Run(t.Context()); o.Verdict != want {
			t.Errorf("want %s: %s", want, spectest.Explain(o))
		}
	}
}
