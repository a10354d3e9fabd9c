package jt808

import (
	"maps"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/specs"
)

// issuedCode is what we give to a terminal that registers.
const issuedCode = "MQDRILL12345"

func isLogin(l letter) bool { return l.ID == jt808.IDRegister || l.ID == jt808.IDAuthenticate }

// platform returns a platform that accepts any terminal and answers everything. It has no connection yet.
func (s *Session) platform() *peer {
	p := s.newPeer()
	p.serve = func(l letter) {
		s.edition, s.phone = l.Edition, l.Phone
		switch b := l.Body.(type) {
		case *jt808.Register:
			p.tell(&jt808.RegisterResponse{Serial: l.Serial, Code: issuedCode})
			return
		case *jt808.TimeQuery:
			p.tell(&jt808.TimeResponse{Time: jt808.NewTime(s.Time(), time.UTC)})
		case *jt808.MediaUpload:
			p.tell(&jt808.MediaResponse{Media: b.Media})
		default:
			if l.ID != jt808.IDMediaUpload && (l.part() || !l.ID.IsAnswer()) {
				p.respond(l, jt808.Success)
			}
		}
		// Over UDP a terminal cannot tell that this is another spec, and is still authenticated.
		p.online = true
	}
	return p
}

// greetTerminal lets a terminal log in and asks where it is, so that a fault in all of its logins or locations is not charged to every spec.
func greetTerminal(base *specs.Session, m *specs.Mailbox[[]byte], first []byte) {
	s := &Session{Session: base}
	p := s.platform()
	p.Conn, p.Why = m.Conn, m.Why
	m.Handle(p.Mailbox)
	p.Receive(first)
	for _, l := range m.Waiting {
		p.Receive(l.Packet)
	}
	if s.Wait(3*s.Quiet(), func() bool { return p.online || p.Ended() }); p.online {
		s.Wait(s.Quiet()/4, p.Ended)
		for range 2 { // two answers show how it numbers its messages
			p.peek(s.Quiet(), p.answers(p.tell(p.probe())))
		}
	}
}

// accept gives the platform the terminal's next connection, and leaves its first message in the mailbox.
func (s *Session) accept(p *peer, d time.Duration) (first letter, ok bool) {
	if p.Conn == nil && !p.Accept("terminal", d) {
		return first, false
	}
	if first, ok = p.within(s.Patience(), nil); !ok {
		s.Inconclusive("the terminal connected, and then %s", p.Silence())
	}
	if s.edition, s.phone = first.Edition, first.Phone; !s.allows(first.Edition) {
		s.NA("the terminal speaks the %d edition, and the URL asks for the other", first.Edition)
	}
	p.putBack(first)
	return first, true
}

// terminal returns the connection of a terminal that is authenticated.
func (s *Session) terminal() *peer {
	const connections = 3 // some terminals hang up after they have registered
	for range connections {
		p := s.platform()
		if !p.Accept("terminal", s.Initiative()) {
			s.Idle("connected")
		}
		// Of the connections that it made while nobody answered, it has left all but the last.
		for next := s.platform(); next.Accept("terminal", 0); next = s.platform() {
			p = next
		}
		s.latest = p
		s.accept(p, 0)
		if s.Await(func() bool { return p.online || p.Ended() || p.garbled != nil }); p.online {
			// Let our answer arrive, or a command might overtake it.
			s.Wait(s.Quiet()/4, p.Ended)
			return p
		}
		if !p.Ended() {
			break
		}
	}
	s.Inconclusive("the terminal did not authenticate")
	return nil
}

// returnWait is how long a terminal may take to connect again.
func (s *Session) returnWait() time.Duration { return max(s.Initiative(), s.Patience()) }

// values are parameters of the type DWORD.
type values map[jt808.ParameterID]uint32

func (v values) seconds(id jt808.ParameterID) time.Duration {
	return time.Duration(min(v[id], 1<<20)) * time.Second
}

func (v values) setting() *jt808.SetParameters {
	set := &jt808.SetParameters{}
	for _, id := range slices.Sorted(maps.Keys(v)) {
		set.Parameters = append(set.Parameters, jt808.DWord(id, v[id]))
	}
	return set
}

// read returns those of some parameters that the terminal has.
func (p *peer) read(of values) values {
	found := values{}
	answer := p.prepare(&jt808.QueryParameters{IDs: slices.Sorted(maps.Keys(of))})
	if r, ok := p.past(answer, jt808.IDParametersResponse).Body.(*jt808.ParametersResponse); ok {
		for _, item := range r.Parameters {
			if _, asked := of[item.ID]; asked {
				found[item.ID] = item.Number()
			}
		}
	}
	return found
}

// tune returns some parameters as they were and as they are, after setting them if
// the profile permits. The terminal must have those that are needed.
func (p *peer) tune(wishes values, needed ...jt808.ParameterID) (before, now values) {
	before = p.read(wishes)
	for _, id := range needed {
		if _, ok := before[id]; !ok {
			p.s.Inconclusive("the terminal does not report its parameter 0x%04x", id)
		}
	}
	if !p.s.Values.On(configure) {
		return before, before
	}
	maps.DeleteFunc(wishes, func(id jt808.ParameterID, _ uint32) bool { _, has := before[id]; return !has })
	p.s.restoreLater(before)
	p.prepare(wishes.setting())
	return before, p.read(wishes)
}

func (s *Session) restoreLater(before values) {
	s.Defer(func() {
		if !s.Target.Physical() && !s.Target.Reference {
			return // the command that was the terminal has ended
		}
		p := s.latest
		for range 3 { // the terminal may have left this connection, and over UDP the next too
			if p.hold = nil; p.Conn != nil && p.online && !p.Ended() {
				if l, ok := p.try(p.message(before.setting())); ok && succeeded(l) {
					return
				}
			}
			p = s.terminal()
		}
		s.Inconclusive("the terminal did not take back its parameters %v", before)
	})
}

// affordable skips a spec that the terminal's own timers would make too long.
func (s *Session) affordable(d time.Duration) {
	if d > 5*time.Minute {
		s.Need(configure)
		s.Skip("shorten the terminal's timers, which it does not let us set: the spec would take %v", d)
	}
}

// timerError is the error allowed in a period that a terminal counts in whole seconds.
func (s *Session) timerError(period time.Duration) time.Duration {
	return s.Slack() + time.Second + period/20
}
