package jt808

import (
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
)

// newReplayer is JT/T 808's part of `mqdrill replay`. Each recorded terminal is played
// by one that we make up and register, or by the one whose credentials are given.
func newReplayer(p *replays.Playback) replays.Replayer {
	return &replayer{p, map[jt808.Phone]*session{}, map[jt808.Phone][]jt808.String{}}
}

type replayer struct {
	*replays.Playback
	standIns map[jt808.Phone]*session       // by the recorded phone number
	issued   map[jt808.Phone][]jt808.String // the codes in the recording
}

// CleanUp has nothing to do: a terminal that registers arranges its own logout.
func (*replayer) CleanUp() {}

func (r *replayer) Flow(t *replays.Track) replays.Player {
	return &replayFlow{Track: t, all: r, serials: fmt.Sprint("serial number on flow ", t.Number)}
}

type replayFlow struct {
	*replays.Track
	all     *replayer
	serials string // the kind of the platform's serial numbers
}

func (r *replayer) standIn(h jt808.Header) *session {
	s := r.standIns[h.Phone]
	if s != nil {
		return s
	}
	s = newSession(r.Session)
	s.identify(h.Edition)
	switch {
	case r.Target.Username != "" && len(r.standIns) == 0:
	case r.Verbatim:
		s.phone, s.code = h.Phone, ""
	default:
		s.phone, s.code = jt808.MadeUpPhone(s.Name("")+h.Phone.String()), ""
	}
	r.standIns[h.Phone] = s
	return s
}

func (f *replayFlow) Request(packet []byte) {
	for data := range jt808.Frames(packet) {
		frame, err := jt808.DecodeFrame(data)
		switch {
		case err == nil:
			if f.rewrite(&frame) {
				f.Send(frame.Encode())
			}
		case f.Verbatim:
			f.Send(data)
		default:
			f.Stop(replays.Unmovable)
			return
		}
	}
}

// rewrite gives a frame the live identity and the live platform's choices. It reports whether to send it.
func (f *replayFlow) rewrite(frame *jt808.Frame) bool {
	s := f.all.standIn(frame.Header)
	issued := f.all.issued[frame.Phone]
	frame.Phone = s.phone
	m, _ := frame.Decode(codec.Client)
	switch b := m.Body.(type) {
	case *jt808.Register:
		if !f.Verbatim {
			ours := s.registration()
			b.TerminalID, b.Plate = ours.TerminalID, ours.Plate
		}
	case *jt808.Authenticate:
		if s.code == "" && !f.Verbatim { // the recorded terminal had registered long before
			s.registered().Close()
		}
		if s.code != "" && (issued == nil || slices.Contains(issued, b.Code)) { // a wrong code stays wrong
			b.Code = s.code
			f.Own(string(s.code))
		}
	case *jt808.Logout:
		if f.Target.Password != "" && !f.Verbatim {
			f.LeaveOut("a logout would end the registration of your terminal")
			return false
		}
		s.code, f.Leaving = "", true
	case *jt808.TerminalResponse:
		if !f.mapSerial(&b.Serial) {
			return false
		}
	case *jt808.ParametersResponse:
		if !f.mapSerial(&b.Serial) {
			return false
		}
	case *jt808.LocationResponse:
		if !f.mapSerial(&b.Serial) {
			return false
		}
	case nil:
		if frame.ID == jt808.IDRegister && !f.Verbatim {
			f.Stop(replays.Unmovable)
			return false
		}
		return true
	}
	frame.Data = jt808.EncodeBody(frame.Edition, m.Body)
	return true
}

func (f *replayFlow) mapSerial(serial *uint16) bool {
	live, mapping := replays.Map(f.Playback, f.serials, *serial)
	*serial = live
	if mapping == replays.Unmapped {
		f.LeaveOut("it answers a command that the live platform did not send")
	}
	return mapping != replays.Unmapped
}

func (f *replayFlow) Reader(a *replays.Answers) func([]byte) {
	return func(packet []byte) {
		for data := range jt808.Frames(packet) {
			m, err := jt808.Decode(codec.Server, data)
			if m.Body == nil {
				a.Add("an illegal frame", replays.Fields{"rule": codec.RuleOf(err)})
				continue
			}
			f.read(a, m)
		}
	}
}

func (f *replayFlow) read(a *replays.Answers, m jt808.Message) {
	fields := replays.Fields{"edition": fmt.Sprint(m.Edition)}
	switch b := m.Body.(type) {
	case *jt808.PlatformResponse:
		fields["result"] = fmt.Sprint(b.Result)
		a.Add(fmt.Sprintf("response to %s serial=%d", b.To, b.Serial), fields)
	case *jt808.RegisterResponse:
		fields["result"] = fmt.Sprint(b.Result)
		a.Add(fmt.Sprintf("%s serial=%d", m.ID, b.Serial), fields)
		if !a.Live && b.Result == jt808.Registered {
			f.all.issued[m.Phone] = append(f.all.issued[m.Phone], b.Code)
		}
		for _, s := range f.all.standIns {
			switch {
			case !a.Live || s.phone != m.Phone || b.Result != jt808.Registered:
			case f.Verbatim || f.Target.Password != "":
				s.code = b.Code
			default:
				s.keepCode(message{Message: m})
			}
		}
	case *jt808.MediaResponse:
		fields["packages"] = fmt.Sprint(b.Packages)
		a.Add(fmt.Sprintf("%s id=%d", m.ID, b.Media), fields)
	case *jt808.TimeResponse:
		a.Add(m.ID.String(), fields)
	default: // a command is the operator's doing, and a resend request the network's
		replays.Choose(a, f.serials, m.Serial, m.ID.String())
		a.Optional(m.ID.String(), nil)
	}
}
