package lwm2m

import (
	"slices"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	peers "github.com/mqdrill/mqdrill/internal/sim/lwm2m"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

// asked runs every spec of a client under a profile, and passes on each request that the client is sent.
func asked(t *testing.T, profile string, each func(spec string, q lwm2m.Request)) {
	t.Helper()
	p, err := protocols.ParseProfile(profile)
	if err != nil {
		t.Fatal(err)
	}
	var requests int
	for _, spec := range protocols.Specs(Suite) {
		if spec.Side != codec.Client || spec.Schemes != nil {
			continue
		}
		target := protocols.ReferenceTarget(spec)
		target.Profile, target.Values = p, p.Values(Suite.Settings)
		for _, e := range (specs.Job{Spec: spec, Target: target, Seed: 1}).Run(t.Context()).Trace.Events {
			if m, err := coap.UDP.Parse(e.Data); err == nil && e.Kind == netem.Packet && e.From == codec.Server && m.Code.IsRequest() {
				requests++
				each(spec.ID, lwm2m.Classify(codec.Server, &m))
			}
		}
	}
	if requests < 100 {
		t.Errorf("only %d requests were seen", requests)
	}
}

func harmless(q lwm2m.Request) bool {
	return q.Op.Reads() || q.Op == lwm2m.Discover ||
		q.Op == lwm2m.Execute && q.Path.Object() == lwm2m.ServerObject && q.Path.Resource() == lwm2m.UpdateTrigger
}

func TestEmptyProfileChangesNothing(t *testing.T) {
	asked(t, "", func(spec string, q lwm2m.Request) {
		if !harmless(q) {
			t.Errorf("%s sends a %v of %v", spec, q.Op, q.Path)
		}
	})
}

// Each of these needs its own permission, whatever else is allowed.
func TestPermissionsAreSeparate(t *testing.T) {
	for permission, guards := range map[*specs.Setting]func(lwm2m.Request) bool{
		mayWrite:  func(q lwm2m.Request) bool { return q.Op == lwm2m.WriteAttributes },
		mayChange: func(q lwm2m.Request) bool { return q.Op == lwm2m.Delete && deviceObject.Contains(q.Path) },
		mayReboot: func(q lwm2m.Request) bool { return q.Path == lwm2m.Reboot },
		mayReset:  func(q lwm2m.Request) bool { return q.Path == lwm2m.FactoryReset },
		mayUpdate: func(q lwm2m.Request) bool { return lwm2m.At(lwm2m.FirmwareObject).Contains(q.Path) },
		mayBootstrap: func(q lwm2m.Request) bool {
			return q.Op == lwm2m.BootstrapFinish || securityObject.Contains(q.Path) || serverObject.Contains(q.Path) && q.Path.Resource() == lwm2m.BootstrapTrigger
		},
	} {
		asked(t, strings.Replace(referenceProfile, permission.Key+": true", permission.Key+": false", 1), func(spec string, q lwm2m.Request) {
			if !harmless(q) && guards(q) {
				t.Errorf("without %s, %s sends a %v of %v", permission.Key, spec, q.Op, q.Path)
			}
		})
	}
}

func TestDraftOnlyWarns(t *testing.T) {
	variant := map[codec.Side]string{codec.Client: peers.Version11, codec.Server: peers.Without10}
	var warned int
	for _, spec := range protocols.Specs(Suite) {
		for _, q := range protocols.Quirks(Suite, spec.Side) {
			if spec.Params["role"] == "bootstrap" || !slices.ContainsFunc(q.Breaks(Suite.Name), func(id string) bool { return draftOf(id) != "" && slices.Contains(spec.Cited, id) }) {
				continue
			}
			later := *spec
			later.Variants = nil
			for _, f := range spectest.Run(&later, q.Name, variant[spec.Side]).Failures {
				if draftOf(f.Requirement) != "" {
					t.Errorf("%s fails a later peer with the defect %s on %s", spec.ID, q.Name, f.Requirement)
				} else if strings.HasPrefix(f.Requirement, "LWM2MTR-") {
					warned++
				}
			}
		}
	}
	if warned < 20 {
		t.Errorf("only %d warnings", warned)
	}
}
