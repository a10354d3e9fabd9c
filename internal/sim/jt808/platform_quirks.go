package jt808

import (
	"cmp"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

var platformQuirks = sim.NewQuirks(addPlatformQuirks)

func addPlatformQuirks(quirks *sim.Quirks[platformParts]) {
	q := quirkSet[platformParts]{quirks, codec.Server, func(p *platformParts) *linkParts { return &p.linkParts }}
	q.addCommon()
	q.malformed(jt808.IDPlatformResponse, jt808.IDTimeResponse, jt808.IDResendRequest, jt808.IDRegisterResponse, jt808.IDSetParameters,
		jt808.IDQueryAllParameters, jt808.IDQueryParameters, jt808.IDControl, jt808.IDQueryAttributes, jt808.IDQueryLocation,
		jt808.IDTrack, jt808.IDConfirmAlarm, jt808.IDLinkCheck, jt808.IDText, jt808.IDMediaResponse)
	addLoginDefects(q)
	addReportDefects(q)
	addPlatformVariants(q)
}

func addLoginDefects(q quirkSet[platformParts]) {
	q.defect("no-phone", "leaves the phone number at 0", "JT808-4.4.3-3", editsFrames(func(f *jt808.Frame) { f.Phone = jt808.Phone{} }))
	q.defect("always-2013", "answers a 2019 terminal with the 2013 header", "JT808-4.4.3-7", editsFrames(func(f *jt808.Frame) { f.Edition = jt808.Edition2013 }))
	q.defect("general-response-to-register", "answers a registration with a general response", "JT808-7.2.1-2", editsFrames(func(f *jt808.Frame) {
		if f.ID == jt808.IDRegisterResponse {
			f.ID, f.Data = jt808.IDPlatformResponse, []byte{f.Data[0], f.Data[1], 0x01, 0x00, 0}
		}
	}))
	q.defect("no-code", "registers a terminal and gives it no code", "JT808-7.2.1-3", edits(func(r *jt808.RegisterResponse) { r.Code = "" }))
	q.defect("register-result-5", "refuses with a result of its own", "JT808-8.9-2", edits(func(r *jt808.RegisterResponse) { r.Result, r.Code = 5, "" }))
	q.defect("code-with-refusal", "sends a code although it refuses", "JT808-8.9-3", edits(func(r *jt808.RegisterResponse) { r.Result = jt808.TerminalTaken }))
	q.defect("register-serial-plus-1", "answers a registration with the next serial number", "JT808-8.9-4", edits(func(r *jt808.RegisterResponse) { r.Serial++ }))
	q.defect("silent-authentication", "accepts an authentication without a word", "JT808-7.2.2-3", sending(func(f jt808.Frame) []byte {
		if m, _ := f.Decode(codec.Server); m.General() != nil && m.General().To == jt808.IDAuthenticate {
			return nil
		}
		return f.Encode()
	}))
	q.defect("silent-logout", "does not answer a logout", "JT808-7.2.1-5", ignores(jt808.IDLogout))
	q.Defect("logout-keeps-registration", "takes a terminal as registered after its logout", "JT808-7.2.1-5", func(p *platformParts) { registersOnce(p, false) })
	q.Defect("any-code", "accepts any authentication code", "JT808-7.2.2-4", func(p *platformParts) {
		p.verify = func(_, _ jt808.String) bool { return true }
	})
	q.Defect("no-authentication", "serves a terminal that has not authenticated", "JT808-7.2.2-5", func(p *platformParts) {
		p.admits = func(bool) bool { return true }
	})
	q.Defect("serves-first-connection", "lets a terminal authenticate again, and fails its heartbeats on any connection but its first", "JT808-5.3-1", func(p *platformParts) {
		first := map[jt808.Phone]*sim.Shim{}
		p.Wrap(func(s *sim.Shim) {
			editsFrames(func(f *jt808.Frame) {
				first[f.Phone] = cmp.Or(first[f.Phone], s)
				if m, _ := f.Decode(codec.Server); first[f.Phone] != s && m.General() != nil && m.General().To == jt808.IDHeartbeat {
					f.Data[len(f.Data)-1] = byte(jt808.Failure)
				}
			})(s)
		})
	})
	q.Defect("keeps-old-connection", "refuses a terminal while its old connection looks open", "JT808-5.3-1", func(p *platformParts) {
		first := map[jt808.Phone]*sim.Shim{}
		p.Wrap(func(s *sim.Shim) {
			var phone jt808.Phone
			deafTo(func(f jt808.Frame, _ []byte) bool {
				phone = f.Phone
				if first[phone] == nil {
					first[phone] = s
				}
				return first[phone] != s
			})(s)
			s.OnClosed = func(why error) {
				s.Peer.Closed(why)
				if first[phone] == s {
					delete(first, phone)
				}
			}
		})
	})
}

// registersOnce refuses a terminal that has registered before, until it logs out if forgets is set.
func registersOnce(p *platformParts, forgets bool) {
	registered := map[jt808.Phone]bool{}
	p.Wrap(deafTo(func(f jt808.Frame, _ []byte) bool {
		if forgets && f.ID == jt808.IDLogout {
			delete(registered, f.Phone)
		}
		return false
	}))
	p.Wrap(editsFrames(func(f *jt808.Frame) {
		if f.ID == jt808.IDRegisterResponse {
			if registered[f.Phone] {
				f.Data = append(f.Data[:2], byte(jt808.TerminalTaken))
			}
			registered[f.Phone] = true
		}
	}))
}

func addReportDefects(q quirkSet[platformParts]) {
	q.defect("silent-heartbeat", "does not answer heartbeats", "JT808-5.2-2", ignores(jt808.IDHeartbeat))
	q.defect("silent-reports", "does not answer location reports", "JT808-6.1.2-1 JT808-8.21-7", ignores(jt808.IDLocation, jt808.IDLocationBatch))
	q.defect("local-time", "gives the time in GMT+8", "JT808-8.5-2", edits(func(r *jt808.TimeResponse) {
		at, _ := r.Time.In(time.UTC)
		r.Time = jt808.NewTime(at, jt808.China)
	}))
	q.defect("no-media-response", "never confirms a media upload", "JT808-7.9.2-1", withholds(jt808.IDMediaResponse))
	q.defect("confirms-partial-media", "confirms a media upload that lacks sub-packages", "JT808-7.9.2-1", edits(func(r *jt808.MediaResponse) { r.Packages = nil }))
	q.defect("own-media-ids", "confirms an upload under a media ID of its own", "JT808-7.9.2-1", edits(func(r *jt808.MediaResponse) { r.Media++ }))
	q.defect("text-in-utf8", "sends text in UTF-8", "JT808-4.2-2", edits(func(t *jt808.Text) { t.Text = jt808.String(t.Text.String()) }))
}

func addPlatformVariants(q quirkSet[platformParts]) {
	q.Variant("commands-at-login", "sends one command of each kind to a terminal that has authenticated", func(p *platformParts) {
		p.opening = func(e jt808.Edition) []jt808.Body {
			const backToUsualServer = 2
			commands := []jt808.Body{
				&jt808.QueryAttributes{}, &jt808.QueryAllParameters{}, &jt808.QueryParameters{IDs: []jt808.ParameterID{jt808.Plate}},
				&jt808.SetParameters{Parameters: []jt808.Parameter{jt808.DWord(jt808.HeartbeatInterval, 30)}},
				&jt808.QueryLocation{}, &jt808.Track{}, &jt808.ConfirmAlarm{}, &jt808.Control{Command: backToUsualServer, Arguments: "1"},
				&jt808.Text{Flags: jt808.TextOnDisplay, Type: jt808.TextNotice, Text: "\xba\xc3"}, &jt808.LinkCheck{},
			}
			return slices.DeleteFunc(commands, func(b jt808.Body) bool { return b.ID().LayoutRule(e) == "" })
		}
	})
	q.Variant("registers-once", "refuses a second registration until the terminal logs out", func(p *platformParts) { registersOnce(p, true) })
	q.Variant("shared-counter", "numbers its messages to all terminals from one counter", func(p *platformParts) {
		p.serial = func(n uint16) uint16 { return 7 * n }
	})
	q.variant("only-2013", "does not answer the 2019 header", deafTo(func(f jt808.Frame, _ []byte) bool { return f.Edition == jt808.Edition2019 }))
	q.variant("reads-all-as-2013", "reads a 2019 header at the offsets of 2013, and so registers another phone number", func(s *sim.Shim) {
		s.OnReceive = func(packet []byte) {
			if f, err := jt808.DecodeFrame(packet); err == nil && f.Edition == jt808.Edition2019 {
				const header2013, versionFlag = 12, 0x40
				content := f.Content()[:header2013+len(f.Data)]
				content[2] &^= versionFlag
				packet = jt808.Seal(content)
			}
			s.Peer.Receive(packet)
		}
	})
	q.variant("closes-after-register", "wants the authentication on a new connection", func(s *sim.Shim) {
		s.OnSend = func(data []byte) {
			s.Port.Send(data)
			if f, _ := jt808.DecodeFrame(data); f.ID == jt808.IDRegisterResponse && s.Port.Info().Transport != netem.UDP {
				s.Port.Close()
			}
		}
	})
	q.variant("keeps-connections", "never closes a connection", func(s *sim.Shim) { s.OnClose = func(bool) {} })
	q.variant("closes-on-refusal", "hangs up in place of a response that says failure", func(s *sim.Shim) {
		sending(func(f jt808.Frame) []byte {
			if m, _ := f.Decode(codec.Server); m.General() != nil && m.General().Result == jt808.Failure && m.General().To != jt808.IDAuthenticate {
				s.Port.Close()
			}
			return f.Encode()
		})(s)
	})
	q.variant("unsupported-extras", "says that it does not support batches and pass-through data", editsResponses(func(r *jt808.Response) {
		if r.To == jt808.IDLocationBatch || r.To == jt808.IDUplinkData {
			r.Result = jt808.Unsupported
		}
	}))
}
