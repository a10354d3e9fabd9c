package all

import (
	"bytes"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

var isCommand = map[string]func(packet []byte) bool{
	"jt808": func(packet []byte) bool {
		f, _ := jt808.DecodeFrame(bytes.Clone(packet))
		return !f.ID.IsAnswer()
	},
	"lwm2m": func(packet []byte) bool {
		m, _ := coap.UDP.Parse(packet)
		return m.Code.IsRequest()
	},
}

// ignoringCommands returns a suite's reference peers, with a client that never hears a command.
func ignoringCommands(suite *specs.Suite) *sim.Reference {
	deaf := sim.Wraps{func(s *sim.Shim) {
		s.OnReceive = func(packet []byte) {
			if !isCommand[suite.Name](packet) {
				s.Peer.Receive(packet)
			}
		}
	}}
	peers := *suite.Reference
	peers.StartClient = func(env *sim.Env, dial sim.Dialer, action string) {
		suite.Reference.StartClient(env, deaf.Dialer(env, dial), action)
	}
	return &peers
}

func TestADeviceThatIgnoresCommandsIsJudgedOnWhatItSendsByItself(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ id, variant, defect string }{
		{"jt808/terminal/frame/well-formed", "", "sum-for-checksum"},
		{"jt808/terminal/heartbeat/interval", "", ""},
		{"jt808/terminal/location/periodic", "", ""},
		{"jt808/terminal/location/extras", "", ""},
		{"jt808/terminal/location/fix", "", ""},
		{"jt808/terminal/loss/report-resent", "", ""},
		{"jt808/terminal/loss/report-formula", "", ""},
		{"jt808/terminal/loss/outage", "", ""},
		{"lwm2m/client/update/in-time", "short-lifetime", "renews-late"},
		{"lwm2m/client/update/only-changes", "short-lifetime", "updates-everything"},
		{"lwm2m/client/update/refused", "short-lifetime", "ignores-update-errors"},
		{"lwm2m/client/loss/update-lost", "short-lifetime", "never-retransmits"},
	} {
		name, slug, _ := strings.Cut(c.id, "/")
		suite, _ := protocols.Lookup(name)
		spec := spectest.Find(suite, slug)
		target := protocols.ReferenceTarget(spec)
		if name == "jt808" {
			target.Values["terminal_parameters"] = "0x0001=30 0x0002=5 0x0003=3 0x0029=20"
		}
		job := specs.Job{Spec: spec, Target: target, Seed: 1, Peers: ignoringCommands(suite), Quirks: []string{c.variant}}
		if o := job.Run(t.Context()); o.Verdict != reports.Pass {
			t.Error(spectest.Explain(o))
		}
		job.Quirks = append(job.Quirks, c.defect)
		if o := job.Run(t.Context()); c.defect != "" && o.Verdict != reports.Fail && o.Verdict != reports.Warn {
			t.Errorf("under %s: %s", c.defect, spectest.Explain(o))
		}
	}
}
