package jt808_test

import (
	"slices"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	format "github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/jt808"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

// replay records a spec, plays its flows from the nth on against a new platform, and counts the differences.
func replay(t *testing.T, id string, nth int, quirks ...string) (differences int) {
	t.Helper()
	all := protocols.Specs(jt808.Suite)
	spec := all[slices.IndexFunc(all, func(s *specs.Spec) bool { return s.ID == id })]
	target := protocols.ReferenceTarget(spec)
	recording := &replays.Recording{
		Differ: func(*replays.RecordedFlow, replays.Difference) { differences++ },
	}
	var recorded format.Phone
	for _, e := range spectest.Run(spec).Trace.Events {
		if e.Flow == nil || e.Flow.ID < nth {
			continue
		}
		if e.Kind == netem.Opened {
			recording.Flows = append(recording.Flows, &replays.RecordedFlow{Target: target, Number: e.Flow.ID})
		} else if f, err := format.DecodeFrame(e.Data); err == nil {
			recorded = f.Phone
		}
		flow := recording.Flows[e.Flow.ID-nth]
		flow.Events = append(flow.Events, e)
	}
	recording.Open = func(*replays.RecordedFlow, *netem.Flow) func(*netem.Event) {
		return func(e *netem.Event) {
			if f, _ := format.DecodeFrame(e.Data); e.From == codec.Client && f.Phone == recorded {
				t.Errorf("%s: the recorded phone number was sent", id)
			}
		}
	}
	if o := (specs.Job{Spec: recording.Spec(), Target: target, Quirks: quirks}).Run(t.Context()); o.Verdict != reports.Pass || o.CleanUpErr != nil {
		t.Errorf("%s: %s (clean-up: %v)", id, o.Message, o.CleanUpErr)
	}
	return differences
}

func TestReplay(t *testing.T) {
	for _, c := range []struct {
		id, defect string
		firstFlow  int
	}{
		{"jt808/2019/media/confirmed", "no-media-response", 1},
		{"jt808/2013/authenticate/wrong-code", "any-code", 1},
		{"jt808/2019/logout/frees", "logout-keeps-registration", 1},
		{"jt808/2013/loss/new-connection", "silent-heartbeat", 2}, // it starts with the authentication
	} {
		if sound, broken := replay(t, c.id, c.firstFlow), replay(t, c.id, c.firstFlow, c.defect); sound != 0 || broken == 0 {
			t.Errorf("%s: %d differences, and %d under %s", c.id, sound, broken, c.defect)
		}
	}
}
