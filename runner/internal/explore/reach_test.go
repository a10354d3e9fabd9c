package explore_test

import (
	"context"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/explore"
	"github.com/mqdrill/mqdrill/runner/internal/search"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
	_ "github.com/mqdrill/mqdrill/specs/all"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

// eachSuite runs a long measurement, for which the Makefile gives the number of histories.
func eachSuite(t *testing.T, measure func(t *testing.T, suite *specs.Suite, cases int)) {
	t.Helper()
	cases, _ := strconv.Atoi(os.Getenv("MQDRILL_CASES"))
	if cases == 0 {
		t.Skip("it takes minutes: see the Makefile")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	for _, suite := range protocols.Table() {
		if suite.Histories != nil {
			t.Run(suite.Name, func(t *testing.T) { measure(t, suite, cases) })
		}
	}
}

// untilAFinding explores the reference with some quirks.
func untilAFinding(t *testing.T, target *specs.Target, o search.Options) *results.Report {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o.Status = func(s search.Status) {
		if s.Findings > 0 {
			cancel()
		}
	}
	report := new(results.Report)
	explore.Run(ctx, o, []*specs.Target{target}, report)
	return report
}

// TestReach counts the defects that explore finds, among those that a legal conversation can show.
func TestReach(t *testing.T) {
	eachSuite(t, func(t *testing.T, suite *specs.Suite, cases int) {
		var all, found, missed int
		for _, q := range protocols.Quirks(suite, codec.Server) {
			if !q.Defect() {
				continue
			}
			t.Run(q.Name, func(t *testing.T) {
				all++
				witness := legalWitness(suite, q)
				if witness == nil {
					return
				}
				// The server is set up as it is for the spec: with its transport, dialect and variants.
				o := search.Options{Cases: cases, Seed: 1, Quirks: append([]string{q.Name}, witness.Variants...)}
				report := untilAFinding(t, protocols.ReferenceTarget(witness), o)
				if len(report.Findings) > 0 {
					found++
					return
				}
				missed++
				t.Logf("missed %s, which %s shows: %s", q.Name, witness.ID, q.Summary)
			})
		}
		t.Logf("%s: of %d defects, a legal conversation shows %d, and explore finds %d of those", suite.Name, all, found+missed, found)
	})
}

// legalWitness returns a spec that fails under a defect although its conversation is legal, or nil.
func legalWitness(suite *specs.Suite, q sim.Quirk) *specs.Spec {
	breaks := func(id string) bool { return slices.Contains(q.Breaks(suite.Name), id) }
	shows := func(f reports.Failure) bool { return breaks(f.Requirement) && f.Impact != reports.Leniency }
	for _, spec := range suite.Specs() {
		if spec.Side != codec.Server || spec.Enforced != nil || spec.Loads && !q.UnderLoad {
			continue
		}
		if spec.Generated && !slices.ContainsFunc(spec.Requirements(), breaks) {
			continue
		}
		if isLegal(spec) && slices.ContainsFunc(spectest.Run(spec, q.Name).Failures, shows) {
			return spec
		}
	}
	return nil
}

var legalSpecs = map[*specs.Spec]bool{}

// isLegal reports whether, against the sound reference, a spec breaks no MUST, is neither refused nor dropped, and needs no restart.
func isLegal(spec *specs.Spec) bool {
	legal, known := legalSpecs[spec]
	if !known {
		o := spectest.Run(spec)
		legal = weKeptTheRules(o) && !dropsAClient(o) && !slices.ContainsFunc(o.Trace.Events, func(e netem.Event) bool {
			refusal := e.Kind == netem.Packet && e.From == codec.Server && refuses(o.Target, e.Data)
			return refusal || e.Kind == netem.Remark && e.Note == "the target is restarted"
		})
		legalSpecs[spec] = legal
	}
	return legal
}

// dropsAClient reports whether the server closed a connection that had not said goodbye, and was not being taken over.
func dropsAClient(o *specs.Outcome) bool {
	leaving := map[*netem.Flow]bool{}
	var latest netem.Event
	var latestType string
	for _, e := range o.Trace.Events {
		switch {
		case e.Kind == netem.Packet && e.From == codec.Client:
			latest, latestType = e, o.Trace.Format.Type(e.From, e.Data)
			leaving[e.Flow] = leaving[e.Flow] || slices.Contains([]string{"DISCONNECT", "connection.close", "close", "Release"}, latestType)
		case e.Kind != netem.Closed:
		case e.From == codec.Client:
			leaving[e.Flow] = true
		case !leaving[e.Flow] && (latest.Flow == e.Flow || latestType != "CONNECT"):
			return true
		}
	}
	return false
}

// refuses reports whether a server's packet turns something down. To say that a resource is not there, or that a session has moved, does not.
func refuses(t *specs.Target, packet []byte) bool {
	switch format := t.Scheme.Format.(type) {
	case mqtt.Version:
		return mqttRefuses(format, packet)
	case stomp.Version:
		return stomp.CommandOf(packet) == stomp.Error
	case amqp091.Format:
		return strings.HasSuffix(format.Type(codec.Server, packet), ".close")
	case amqp10.Format:
		return amqp10Refuses(packet)
	case coap.Format:
		m, _ := format.Parse(packet)
		return m.Code.IsError() && m.Code != coap.NotFound || m.Code == coap.Abort || !format.Stream && m.Type == coap.RST
	}
	m, _ := mqttsn.Parse(packet)
	return m.ReturnCode != mqttsn.Accepted
}

func mqttRefuses(v mqtt.Version, packet []byte) bool {
	p, _ := v.Decode(codec.Server, packet)
	switch p := p.(type) {
	case *mqtt.Connack:
		return p.Code != mqtt.Success
	case *mqtt.Disconnect:
		return p.Code != mqtt.SessionTakenOver
	case *mqtt.Ack:
		return p.Code.Failed()
	case *mqtt.Suback:
		return slices.ContainsFunc(p.Codes, mqtt.Code.Failed)
	}
	return false
}

func amqp10Refuses(packet []byte) bool {
	p, _ := amqp10.Decode(packet)
	switch body := p.Body.(type) {
	case *amqp10.Close:
		return body.Error != nil
	case *amqp10.End:
		return body.Error != nil
	case *amqp10.Detach:
		return body.Error != nil
	case *amqp10.Disposition:
		return amqp10.KindOf(body.State) == amqp10.DescRejected
	}
	return false
}

// weKeptTheRules has the suite's monitor judge the client's side of a trace.
func weKeptTheRules(o *specs.Outcome) bool {
	kept := true
	watch := specs.NewWatch(o.Target.Suite, o.Target.Values, func(v specs.Violation) { kept = kept && v.Level != reports.Must })
	watch.Params, watch.Judges[codec.Server] = o.Target.Params, false
	for i := range o.Trace.Events {
		watch.Observe(&o.Trace.Events[i])
	}
	return kept
}

// setUpsOf returns a spec for each plain transport and each dialect of a suite's server.
func setUpsOf(suite *specs.Suite) (all []*specs.Spec) {
	for _, scheme := range suite.Schemes {
		if scheme.Secure || scheme.Transport == netem.WebSocket {
			continue
		}
		spec := specs.Spec{Suite: suite, Side: codec.Server}
		spec.Schemes = []string{scheme.Name}
		all = append(all, new(spec))
		for i, dialect := range suite.Params[protocols.Dialect] {
			if i > 0 { // the first is the default
				spec.Params = map[string]string{protocols.Dialect: dialect}
				all = append(all, new(spec))
			}
		}
	}
	return all
}

// TestSoundness explores the reference and each of its legal variants, on a clean link and on a lossy one.
func TestSoundness(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("MQDRILL_SEED"), 10, 64)
	eachSuite(t, func(t *testing.T, suite *specs.Suite, cases int) {
		variants := append(slices.DeleteFunc(protocols.Quirks(suite, codec.Server), sim.Quirk.Defect), sim.Quirk{Name: "plain"})
		setUps := setUpsOf(suite)
		share, played := max(cases/len(variants)/4, 1), 0
		for i, q := range variants {
			t.Run(q.Name, func(t *testing.T) {
				for j, name := range []string{"clean", "clean", "clean", "lossy"} {
					link, _ := netem.ParseLink(name)
					report := new(results.Report)
					o := search.Options{Cases: share, Seed: seed<<32 + uint64(4*i+j), Link: link, Quirks: []string{q.Name}, Dir: t.ArtifactDir()}
					explore.Run(t.Context(), o, []*specs.Target{protocols.ReferenceTarget(setUps[(i+j)%len(setUps)])}, report)
					played += report.Stats.Cases
					for _, f := range report.Findings {
						t.Errorf("on a %s link, %s: want %s; %s (%s)", name, f.Requirement, f.Acceptable, f.Seen, f.File)
						for _, l := range f.Transcript {
							t.Logf("%8.3f %s %s %s", l.AtMS/1000, l.Label, l.From, l.Text)
						}
					}
					for _, problem := range report.Problems {
						t.Logf("on a %s link: %s", name, problem)
						if strings.Contains(problem, "a fault in mqdrill") {
							t.Fail()
						}
					}
				}
			})
		}
		t.Logf("%s: %d histories, against the reference and %d variants", suite.Name, played, len(variants)-1)
	})
}
