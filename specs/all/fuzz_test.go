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
		w := specs.NewWatch(suite, new(profiles.Profile).Values(suite.Settings), func(v specs.Violation) {
			if v.Seen == "" || v.Acceptable == "" {
				t.Errorf("the violation of %s is not explained", v.Requirement)
			}
		})
		loop := netem.NewVirtual(t.Context())
		flows := [2][2]*netem.Conn{connected(t, loop, scheme), connected(t, loop, scheme)}
		for i, ends := range flows {
			ends[codec.Client].Record(i+1, "", func(e *netem.Event) {
				e.Flow.Midstream = midstream
				w.Observe(e)
			})
		}
		for r := (codec.Reader{Data: script}); len(r.Data) > 0; {
			control := r.Uint8("control")
			loop.Run(loop.Now()+time.Duration(control&afterAWhile)*time.Second, nil)
			ends, from := flows[control&secondFlow/secondFlow], codec.Side(control&fromServer)
			switch data := r.Bytes("data", int(r.Uint16("length"))); {
			case control&isGap != 0:
				w.Observe(&netem.Event{Flow: ends[codec.Client].Flow(), Kind: netem.Gap, At: loop.Now(), From: from})
			case control&isClose != 0:
				ends[from].Close()
			default:
				ends[from].Send(data)
			}
			loop.Run(loop.Now()+2*netem.Latency, nil)
		}
		for _, ends := range flows {
			ends[codec.Client].StopRecording()
		}
	})
}

// connected returns both ends of a new connection in memory, by their sides.
func connected(t *testing.T, loop *netem.Loop, scheme specs.Scheme) (ends [2]*netem.Conn) {
	network, e := netem.NewVirtualNetwork(loop), netem.Endpoint{Transport: scheme.Transport, Address: "127.0.0.1:7"}
	_, err := network.Listen(e, nil, func(c *netem.Conn) { ends[codec.Server] = c })
	if err != nil {
		t.Fatal(err)
	}
	ends[codec.Client] = network.Dial(e, scheme.Format)
	if scheme.Transport == netem.UDP { // its listener learns of a client from a datagram
		ends[codec.Client].Send([]byte{0})
	}
	loop.Run(netem.Forever, nil)
	return ends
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
