package jt808

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/sim"
)

var terminalQuirks = sim.NewQuirks(applicationDefects, addTerminalQuirks)

func addTerminalQuirks(quirks *sim.Quirks[terminalParts]) {
	q := quirkSet[terminalParts]{quirks, codec.Client, func(p *terminalParts) *linkParts { return &p.linkParts }}
	q.addCommon()
	q.malformed(jt808.IDTerminalResponse, jt808.IDHeartbeat, jt808.IDTimeQuery, jt808.IDRegister, jt808.IDLogout, jt808.IDAuthenticate,
		jt808.IDParametersResponse, jt808.IDAttributesResponse, jt808.IDLocation, jt808.IDLocationResponse, jt808.IDLocationBatch,
		jt808.IDMediaUpload, jt808.IDUplinkData)
	addConnectionDefects(q)
	addCommandDefects(q)
	addLocationDefects(q)
	addUpgradeDefects(q)
	q.defect("keeps-half-a-message", "takes the start of a new connection for the rest of a message that a cut has left unfinished", "JT808-4.4.2-5", sim.KeepsHalfAPacket)

	q.Variant("edition-2013", "speaks the 2013 edition", func(p *terminalParts) { p.edition = jt808.Edition2013 })
	q.variant("no-fix", "has no fix, and reports zeros", editsLocations(func(l *jt808.Location) { *l = jt808.Location{Position: jt808.Position{Alarm: l.Alarm}} }))
	q.variant("makers-extras", "adds extras of its own", editsLocations(func(l *jt808.Location) {
		l.Extras = append(l.Extras, jt808.Extra{ID: 0xeb, Value: []byte{0x7e, 0x7d}})
	}))
	q.variant("model-padded-in-front", "pads its model in front, as table 8 of 2019 says", edits(func(r *jt808.Register) {
		r.Model = jt808.String(strings.Repeat("\x00", 30-len(r.Model))) + r.Model
	}))
	q.variant("no-text", "answers that it cannot show text", editsResponses(func(r *jt808.Response) {
		if r.To == jt808.IDText {
			r.Result = jt808.Unsupported
		}
	}))
	q.variant("declines-settings", "answers every setting of parameters with a failure", func(s *sim.Shim) {
		rewrites(jt808.IDSetParameters, func([]byte) []byte { return []byte{0} })(s)
		editsResponses(func(r *jt808.Response) {
			if r.To == jt808.IDSetParameters {
				r.Result = jt808.Failure
			}
		})(s)
	})
	q.Variant("coarse-clock", "runs its timers 400 ms long", func(p *terminalParts) {
		p.period = func(id jt808.ParameterID, set time.Duration) time.Duration { return set + 400*time.Millisecond }
	})
}

func editsLocations(edit func(*jt808.Location)) sim.Wrap {
	return editsFrames(func(f *jt808.Frame) {
		m, _ := f.Decode(codec.Client)
		switch b := m.Body.(type) {
		case *jt808.Location:
			edit(b)
		case *jt808.LocationResponse:
			edit(&b.Location)
		default:
			return
		}
		f.Data = jt808.EncodeBody(f.Edition, m.Body)
	})
}

func fixedPeriod(fixed time.Duration, ids ...jt808.ParameterID) func(*terminalParts) {
	return func(p *terminalParts) {
		p.period = func(id jt808.ParameterID, set time.Duration) time.Duration {
			for _, ignored := range ids {
				if id == ignored {
					return fixed
				}
			}
			return set
		}
	}
}

func addConnectionDefects(q quirkSet[terminalParts]) {
	q.defect("eager-heartbeat", "sends a heartbeat right behind its authentication", "JT808-7.2.2-2", sending(func(f jt808.Frame) []byte {
		if f.ID != jt808.IDAuthenticate {
			return f.Encode()
		}
		return append(f.Encode(), jt808.Frame{Header: jt808.NewHeader(f.Edition, f.Phone, jt808.IDHeartbeat, f.Serial+1)}.Encode()...)
	}))
	q.defect("authenticates-unregistered", "authenticates, with no code, although its registration was refused", "JT808-7.2.1-1", func(s *sim.Shim) {
		s.OnReceive = func(packet []byte) {
			if f, err := jt808.DecodeFrame(packet); err == nil && f.ID == jt808.IDRegisterResponse && len(f.Data) > 2 {
				f.Data = append([]byte{f.Data[0], f.Data[1], 0}, f.Data[3:]...)
				packet = f.Encode()
			}
			s.Peer.Receive(packet)
		}
	})
	q.Defect("authenticates-once", "takes its first authentication as good for later connections", "JT808-7.2.2-1", func(p *terminalParts) {
		first := true
		p.Wrap(func(s *sim.Shim) {
			later := !first
			first = false
			sending(func(f jt808.Frame) []byte {
				if !later || f.ID != jt808.IDAuthenticate {
					return f.Encode()
				}
				ok := jt808.Message{Header: f.Header, Body: &jt808.PlatformResponse{Serial: f.Serial, To: f.ID}}
				ok.ID = jt808.IDPlatformResponse
				s.After(0, func() { s.Peer.Receive(ok.Encode()) })
				return nil
			})(s)
		})
	})
	q.Defect("truncates-code", "keeps only 8 bytes of its code", "JT808-7.2.1-4", func(p *terminalParts) {
		p.code = func(issued jt808.String) jt808.String { return issued[:min(len(issued), 8)] }
	})
	q.Defect("misses-close", "does not notice that the platform has closed", "JT808-5.3-3", func(p *terminalParts) {
		var closed bool
		p.abandons = func(why error) bool { closed = closed || errors.Is(why, io.EOF); return !closed }
	})
	q.Defect("never-gives-up", "keeps a connection on which nothing is answered", "JT808-5.3-4", func(p *terminalParts) {
		p.abandons = func(why error) bool { return !errors.Is(why, errUnanswered) }
	})
	q.Defect("fixed-heartbeat", "beats every 5 minutes, whatever its parameter", "JT808-5.2-1", fixedPeriod(5*time.Minute, jt808.HeartbeatInterval))
	q.Defect("hasty-heartbeat", "beats every 2 s, whatever its parameter", "JT808-5.2-1", fixedPeriod(2*time.Second, jt808.HeartbeatInterval))
	q.Defect("fixed-timeout", "waits 10 s for an answer, whatever its parameter", "JT808-6.1.2-4", fixedPeriod(10*time.Second, jt808.TCPTimeout, jt808.UDPTimeout))
	q.Defect("extra-retransmission", "retransmits once more than its parameter says", "JT808-6.1.2-4", func(p *terminalParts) {
		p.retries = func(n int) int { return n + 1 }
	})
	q.Defect("stores-nothing", "loses the reports that it cannot deliver", "JT808-6.1.2-5 JT808-6.1.2-7", func(p *terminalParts) {
		p.stores = func(jt808.Location) bool { return false }
	})
	q.defect("lower-case-id", "has small letters in its terminal ID", "JT808-8.8-2", edits(func(r *jt808.Register) { r.TerminalID = "abc123" }))
	q.defect("plate-in-utf8", "sends its plate in UTF-8", "JT808-4.2-2", edits(func(r *jt808.Register) { r.Plate = "粤A12345" }))
	q.Defect("registers-as-2011", "registers with the 8-byte model of 2011", "JT808-8.8-1", func(p *terminalParts) {
		p.edition = jt808.Edition2013
		p.Wrap(edits(func(r *jt808.Register) { r.Layout2011 = true }))
	})
	q.defect("skips-serials", "counts sub-packages in twos", "JT808-7.12-1", editsFrames(func(f *jt808.Frame) { f.Serial += max(f.Index, 1) - 1 }))
	q.defect("ignores-resend-request", "does not send sub-packages again", "JT808-8.6-3", ignores(jt808.IDResendRequest))
	q.defect("renumbers-resent-packages", "gives a resent sub-package a new serial number", "JT808-8.6-3", func(s *sim.Shim) {
		var newest uint16
		editsFrames(func(f *jt808.Frame) {
			if f.Split && f.Serial <= newest {
				f.Serial = newest + 1
			}
			newest = max(newest, f.Serial)
		})(s)
	})
}

func addCommandDefects(q quirkSet[terminalParts]) {
	for _, d := range []struct {
		id     jt808.ID
		breaks string
	}{
		{jt808.IDSetParameters, "JT808-7.2.3-1"}, {jt808.IDQueryAllParameters, "JT808-7.2.3-2"}, {jt808.IDQueryParameters, "JT808-8.14-2"},
		{jt808.IDControl, "JT808-7.2.4-1"}, {jt808.IDQueryLocation, "JT808-7.3.2-1"}, {jt808.IDTrack, "JT808-7.3.3-1"}, {jt808.IDText, "JT808-7.4.1-1"},
		{jt808.IDQueryAttributes, "JT808-8.18-2"}, {jt808.IDLinkCheck, "JT808-6.1.1-1"},
	} {
		q.defect("ignores-"+d.id.String(), "does not answer "+d.id.String(), d.breaks, ignores(d.id))
	}
	q.defect("confirms-without-setting", "confirms parameters and keeps the old ones", "JT808-7.2.3-1", rewrites(jt808.IDSetParameters, func([]byte) []byte { return []byte{0} }))
	q.defect("tracks-for-ever", "disregards the validity of tracking", "JT808-8.24-2", rewrites(jt808.IDTrack, func(body []byte) []byte {
		return append(body[:2:2], 0, 1, 0, 0)
	}))
	q.defect("cannot-stop-tracking", "takes an interval of 0 for one second", "JT808-8.24-2", rewrites(jt808.IDTrack, func(body []byte) []byte {
		if len(body) == 2 {
			return []byte{0, 1, 0, 1, 0, 0}
		}
		return body
	}))
	q.defect("parameters-serial-0", "leaves the query's serial number out of its parameters", "JT808-8.15-2", edits(func(r *jt808.ParametersResponse) { r.Serial = 0 }))
	q.defect("location-serial-0", "leaves the query's serial number out of its location", "JT808-8.23-2", edits(func(r *jt808.LocationResponse) { r.Serial = 0 }))
	q.defect("skips-first-parameter", "leaves the first parameter out of its response", "JT808-8.14-2", edits(func(r *jt808.ParametersResponse) {
		r.Parameters = r.Parameters[min(1, len(r.Parameters)):]
	}))
	q.defect("short-dwords", "sends DWORD parameters in two bytes", "JT808-8.12-2", edits(func(r *jt808.ParametersResponse) {
		for i, p := range r.Parameters {
			if len(p.Value) == 4 {
				r.Parameters[i].Value = p.Value[2:]
			}
		}
	}))
}

// rewrites changes the bodies of one message before the peer sees them.
func rewrites(id jt808.ID, rewrite func(body []byte) []byte) sim.Wrap {
	return func(s *sim.Shim) {
		s.OnReceive = func(packet []byte) {
			if f, err := jt808.DecodeFrame(packet); err == nil && f.ID == id && len(f.Data) >= 2 {
				f.Data = rewrite(f.Data)
				packet = f.Encode()
			}
			s.Peer.Receive(packet)
		}
	}
}

func addLocationDefects(q quirkSet[terminalParts]) {
	q.Defect("fixed-report-interval", "reports every 45 s, whatever its parameter", "JT808-7.3.1-1", fixedPeriod(45*time.Second, jt808.ReportInterval))
	q.Defect("alarm-sticks", "never clears the emergency alarm", "JT808-8.21-8", func(p *terminalParts) {
		p.cleared = func(alarm uint32) uint32 { return alarm }
	})
	q.defect("direction-360", "gives north as 360", "JT808-8.21-2", editsLocations(func(l *jt808.Location) { l.Direction = 360 }))
	q.defect("time-in-utc", "gives the time of a fix in UTC", "JT808-8.21-3", editsLocations(func(l *jt808.Location) {
		at, _ := l.Time.In(jt808.China)
		l.Time = jt808.NewTime(at, time.UTC)
	}))
	q.defect("month-13", "reports a date that no calendar has", "JT808-8.21-3", editsLocations(func(l *jt808.Location) { l.Time[1] = 0x13 }))
	q.defect("signed-latitude", "gives a southern latitude as a negative number", "JT808-8.21-4", editsLocations(func(l *jt808.Location) { l.Latitude = -l.Latitude }))
	q.defect("pads-with-zeros", "fills a report up with zeros", "JT808-8.21-5", editsLocations(func(l *jt808.Location) { l.Extras = append(l.Extras, jt808.Extra{}) }))
	q.defect("short-mileage", "sends its mileage in two bytes", "JT808-8.21-6", editsLocations(func(l *jt808.Location) { l.Extras[0].Value = l.Extras[0].Value[2:] }))
	q.defect("batch-kind-2", "marks stored reports with a kind of its own", "JT808-8.48-2", edits(func(b *jt808.LocationBatch) { b.Kind = 2 }))
}

func addUpgradeDefects(q quirkSet[terminalParts]) {
	q.defect("upgrade-unanswered", "never takes the last sub-package of an upgrade", "JT808-8.19-1",
		deafTo(func(f jt808.Frame, _ []byte) bool { return f.ID == jt808.IDUpgrade && f.Index == f.Total }))
	q.defect("upgrade-unreported", "does not report the result of an upgrade", "JT808-8.20-1", sending(func(f jt808.Frame) []byte {
		if f.ID == jt808.IDUpgradeResult {
			return nil
		}
		return f.Encode()
	}))
	q.defect("installs-first-package", "takes the first sub-package of an upgrade for all of it, and reports success", "JT808-8.20-2", func(s *sim.Shim) {
		s.OnReceive = func(packet []byte) {
			f, err := jt808.DecodeFrame(bytes.Clone(packet))
			if err == nil && f.ID == jt808.IDUpgrade && f.Index == 1 {
				f.Split, f.Total, f.Index = false, 0, 0
				packet = f.Encode()
			}
			s.Peer.Receive(packet)
		}
	})
}
