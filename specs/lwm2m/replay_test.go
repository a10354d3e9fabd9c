package lwm2m

import (
	"bytes"
	"slices"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

// replay records a spec, plays it against a new server, and counts the differences and the De-registers that succeed.
func replay(t *testing.T, id string, quirks ...string) (differences, removed int) {
	t.Helper()
	all := protocols.Specs(Suite)
	spec := all[slices.IndexFunc(all, func(s *specs.Spec) bool { return s.ID == id })]
	target := protocols.ReferenceTarget(all[0])
	target.Values = new(profiles.Profile).Values(Suite.Settings)
	recording := &replays.Recording{Differ: func(*replays.RecordedFlow, replays.Difference) { differences++ }}
	for _, e := range spectest.Run(spec).Trace.Events {
		if e.Kind == netem.Opened {
			recording.Flows = append(recording.Flows, &replays.RecordedFlow{Target: target, Number: e.Flow.ID})
		}
		if e.Flow != nil {
			flow := recording.Flows[e.Flow.ID-1]
			flow.Events = append(flow.Events, e)
		}
	}
	recording.Open = func(*replays.RecordedFlow, *netem.Flow) func(*netem.Event) {
		return func(e *netem.Event) {
			if e.From == codec.Client && bytes.Contains(e.Data, []byte("ep=mqdrill-device")) {
				t.Errorf("%s: the recorded name was sent", id)
			}
			if e.From == codec.Server && len(e.Data) > 1 && e.Data[1] == 2<<5|2 {
				removed++
			}
		}
	}
	if o := (specs.Job{Spec: recording.Spec(), Target: target, Seed: 9, Quirks: quirks}).Run(t.Context()); o.Verdict != reports.Pass || o.CleanUpErr != nil {
		t.Errorf("%s: %s (clean-up: %v)", id, o.Message, o.CleanUpErr)
	}
	return differences, removed
}

func TestReplay(t *testing.T) {
	for id, defect := range map[string]string{
		"lwm2m/server/deregister":        "keeps-deregistered",
		"lwm2m/server/register/blocks":   "no-blocks",
		"lwm2m/server/send/formats":      "send-json-only",
		"lwm2m/server/queue/new-address": "refuses-queue-mode",
		"lwm2m/client/bootstrap/finish":  "bootstrap-is-created",
		"lwm2m/client/loss/update-lost":  "update-is-created",
	} {
		sound, _ := replay(t, id)
		if broken, _ := replay(t, id, defect); sound != 0 || broken == 0 {
			t.Errorf("%s: %d differences, and %d under %s", id, sound, broken, defect)
		}
	}
	if _, removed := replay(t, "lwm2m/server/deregister"); removed != 1 {
		t.Errorf("%d De-registers reached the live location", removed)
	}
}
