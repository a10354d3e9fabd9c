package all

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

// A script is a trace for a monitor: records of a control byte, a length of two bytes, and that much data.
const (
	fromServer = 1 << iota
	secondFlow
	afterAWhile
	isGap
	isClose
)

func scriptOf(events []netem.Event) (script []byte) {
	for _, e := range events {
		if e.Kind == netem.Packet && len(e.Data) < 1<<10 && len(script) < 4<<10 {
			script = append(script, byte(e.From)|byte(e.Flow.ID%2*secondFlow))
			script = append(binary.BigEndian.AppendUint16(script, uint16(len(e.Data))), e.Data...)
		}
	}
	return script
}

// FuzzMonitors shows any traffic to the monitors, which must not panic or cite what their catalogue lacks.
func FuzzMonitors(f *testing.F) {
	for _, suite := range protocols.Table() {
		for i, spec := range protocols.Specs(suite) {
			if i%8 == 0 {
				o := spectest.Run(spec)
				f.Add(suite.Name, o.Target.Scheme.Name, false, scriptOf(o.Trace.Events))
			}
		}
	}
	f.Fuzz(func(t *testing.T, name, schemeName string, midstream bool, script []byte) {
		suite, err := protocols.Lookup(name)
		if err != nil {
			t.Skip()
		}
		scheme, ok := suite.Scheme(schemeName)
		if !ok {
			t.Skip()
		}
		w := specs.NewWatch(suite, new(profiles.Profile).Values(suite), func(v specs.Violation) {
			if v.Seen == "" || v.Acceptable == "" {
				t.Errorf("the violation of %s is not explained", v.Requirement)
			}
		})
		var taps [2]*netem.Tap
		for i := range taps {
			taps[i] = netem.NewTap(&netem.Flow{ID: i + 1, Midstream: midstream, Info: &netem.Info{Transport: scheme.Transport}}, scheme.Format, w.Observe)
			taps[i].Mark(netem.Event{Kind: netem.Opened})
		}
		var now time.Duration
		for r := (codec.Reader{Data: script}); len(r.Data) > 0; {
			control := r.Uint8("control")
			now += time.Millisecond + time.Duration(control&afterAWhile)*time.Second
			tap, e := taps[control&secondFlow/secondFlow], netem.Event{At: now, From: codec.Side(control & fromServer)}
			switch data := r.Bytes("data", int(r.Uint16("length"))); {
			case control&isGap != 0:
				e.Kind = netem.Gap
				tap.Mark(e)
			case control&isClose != 0:
				tap.Close(e)
			default:
				e.Data = data
				tap.Feed(e)
			}
		}
		taps[0].End(now)
		taps[1].End(now)
	})
}

// FuzzSettings gives any text to the parsers of what users type, which must not panic.
func FuzzSettings(f *testing.F) {
	for _, suite := range protocols.Table() {
		f.Add(suite.ReferenceProfile)
		f.Add(suite.Schemes[0].Name + "://me:word@[::1]:1/path?version=" + suite.Version)
	}
	f.Add("lossy,up.rate=5kbit,outage=1s+2s")
	f.Add("hold=2s:server/PUBACK:all")
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := protocols.ParseProfile(text); (p == nil) == (err == nil) {
			t.Error("want a profile or an error")
		}
		if targets, err := protocols.ParseURL(text, new(profiles.Profile)); (len(targets) == 0) == (err == nil) {
			t.Error("want targets or an error")
		}
		_, _ = netem.ParseLink(text)
		_, _ = netem.ParseFault(text)
	})
}
