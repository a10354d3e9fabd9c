package jt808

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/specs"
)

// allows reports whether the URL leaves an edition in.
func (s *Session) allows(e jt808.Edition) bool {
	return slices.Contains([]string{"any", fmt.Sprint(e)}, s.Target.Params["version"])
}

// use makes us a terminal of an edition, which the platform has to speak.
func (s *Session) use(e jt808.Edition) {
	if !s.allows(e) {
		s.NA("the URL asks for another edition")
	}
	s.Uses(speaks[e])
	s.identify(e)
}

// identify takes the user name for a phone number, and the password for its code. Otherwise we make a terminal up.
func (s *Session) identify(e jt808.Edition) {
	s.edition, s.phone = e, jt808.MadeUpPhone(s.Name(fmt.Sprint(e)))
	if s.Target.Username == "" {
		return
	}
	var err error
	if s.phone, err = jt808.ParsePhone(s.Target.Username); err != nil {
		s.Refused("the user name must be the terminal's phone number, 1 to 20 digits")
	}
	if s.code, err = jt808.GBK(s.Target.Password); err != nil {
		s.Refused("the password, which is the authentication code, cannot be written in GBK")
	}
}

// dial connects as a terminal that can do nothing that the platform asks.
func (s *Session) dial(label string) *peer {
	p := s.newPeer()
	p.serve = func(l letter) {
		switch {
		case l.ID == jt808.IDLinkCheck:
			p.respond(l, jt808.Success)
		case !l.ID.IsAnswer():
			p.respond(l, jt808.Unsupported)
		}
	}
	p.Dial(label)
	return p
}

func (s *Session) registration() *jt808.Register {
	digits := s.phone.String()
	number, err := jt808.GBK(cmp.Or(s.Values.Text(plate), "测"+digits[len(digits)-6:]))
	id := cmp.Or(s.Values.Text(terminalID), digits[len(digits)-7:])
	if err != nil || len(id) > 30 || len(id) > 7 && s.edition == jt808.Edition2013 {
		s.Skip("set fixtures.plate to GBK text, and fixtures.terminal_id to at most 7 characters (30 for 2019)")
	}
	return &jt808.Register{Maker: "MQDRL", Model: "mqdrill", TerminalID: jt808.String(id), Colour: 1, Plate: number}
}

func (s *Session) authentication(code jt808.String) *jt808.Authenticate {
	digits := s.phone.String()
	return &jt808.Authenticate{Code: code, IMEI: jt808.String("000" + digits[len(digits)-12:]), Software: "mqdrill"}
}

// location is a report without alarms, from now.
func (s *Session) location() *jt808.Location {
	return &jt808.Location{Position: jt808.Position{
		Status: jt808.StatusACC | jt808.StatusFixed, Latitude: 39_908_922, Longitude: 116_407_628, Altitude: 50,
		Time: jt808.NewTime(s.Time(), jt808.China),
	}}
}

// mayRegister skips the spec if the terminal is the user's, and already registered.
func (s *Session) mayRegister() {
	if s.Target.Password != "" {
		s.Skip("give no password, and a phone number that is free to register if the platform needs one")
	}
}

// enrol takes the answer to a registration. A terminal that we registered logs out in the end.
func (s *Session) enrol(answer letter) {
	r, ok := answer.Body.(*jt808.RegisterResponse)
	switch {
	case !ok:
		s.Inconclusive("the registration got %s", answer)
	case r.Result != jt808.Registered:
		s.Refused("the registration got result %d: give a known terminal's phone number as the user name, "+
			"with its code as the password, or with fixtures.terminal_id and fixtures.plate", r.Result)
	}
	s.code = r.Code
	s.Defer(func() {
		if s.code == "" {
			return
		}
		p := s.latest
		if p == nil || p.Ended() || !p.online {
			p = s.dial("clean-up")
			s.admit(p)
		}
		p.hold, s.code = nil, ""
		if _, ok := p.try(p.message(&jt808.Logout{})); !ok && !p.HungUp() {
			s.Inconclusive("the terminal %s may still be registered", s.phone)
		}
	})
}

// tryLogin is try for a registration or an authentication.
func (p *peer) tryLogin(body jt808.Body) (letter, bool) {
	l, ok := p.try(p.message(body))
	if ok && body.ID() == jt808.IDRegister {
		l = p.past(l, jt808.IDRegisterResponse)
	}
	return l, ok
}

// greet sends a message of the login, to which a close means a limit.
func (s *Session) greet(p *peer, body jt808.Body) letter {
	l, ok := p.tryLogin(body)
	switch {
	case !ok && p.HungUp():
		s.Busy("the platform closed the connection at %s", body.ID())
	case !ok && p.garbled != nil:
		s.Inconclusive("the target sent what cannot be read: %v", p.garbled)
	case !ok:
		s.Inconclusive("no answer to %s: %s", body.ID(), p.Silence())
	}
	return l
}

// closesAfterRegistration is the fact that a platform wants the authentication on a new connection.
const closesAfterRegistration = "closes after a registration"

// registered returns a connection of a terminal that has a code, and has not authenticated.
func (s *Session) registered() *peer {
	p := s.dial("terminal")
	if s.code == "" {
		if s.enrol(s.greet(p, s.registration())); s.Fact(closesAfterRegistration) != "" {
			p.Close()
			return s.dial("terminal, again")
		}
	}
	return p
}

func (s *Session) admit(p *peer) {
	l := s.greet(p, s.authentication(s.code))
	if p.online = succeeded(l); !p.online && s.Target.Password != "" {
		s.Refused("the authentication got %s", l)
	} else if !p.online {
		s.Inconclusive("the authentication got %s", l)
	}
}

// login returns an authenticated connection to the platform.
func (s *Session) login() *peer {
	p := s.registered()
	s.admit(p)
	return p
}

// hello learns which editions the platform speaks. As a health check, it tries only one.
func hello(base *specs.Session) {
	var spoken, silent []jt808.Edition
	var why string
	for _, e := range editions {
		s := &Session{Session: base}
		if s.identify(e); !s.allows(e) || s.Values.Text(speaks[e]) == "false" || s.Target.Facts[speaks[e].Key] == "false" {
			continue
		}
		if !s.phone.Fits(e) {
			silent, why = append(silent, e), cmp.Or(why, "the phone number is too long for 2013")
		} else if p, ok := s.knock(); !ok {
			silent, why = append(silent, e), p.Silence()
		} else if spoken = append(spoken, e); s.Target.Facts != nil {
			break
		}
	}
	if len(spoken) == 0 {
		base.Inconclusive("no answer to a terminal: %s", cmp.Or(why, "the profile and the URL leave no edition"))
	}
	for _, e := range slices.Concat(spoken, silent) {
		base.Has(speaks[e], slices.Contains(spoken, e))
	}
}

// knock logs in, and reports whether the platform took us for a terminal. How well it did is for the specs to say.
func (s *Session) knock() (*peer, bool) {
	p := s.dial("terminal")
	var first jt808.Body = s.registration()
	if s.code != "" {
		first = s.authentication(s.code)
	}
	l, ok := p.tryLogin(first)
	switch r, registered := l.Body.(*jt808.RegisterResponse); {
	case !ok:
		return p, p.garbled != nil
	case l.Phone != s.phone && (!registered || r.Result != jt808.Registered): // a platform of the other edition has misread our header
		return p, false
	case registered:
		s.enrol(l)
		if l, ok = p.try(p.message(s.authentication(r.Code))); !ok && p.HungUp() {
			s.Learn(closesAfterRegistration, "yes")
			p = s.dial("terminal, again")
			l, ok = p.try(p.message(s.authentication(r.Code)))
		}
	case s.code != "" && !succeeded(l):
		s.Refused("the authentication got %s", l)
	}
	// A first heartbeat shows how it numbers its messages, so that a fault in that is not charged to every spec.
	if p.online = ok && s.code != "" && succeeded(l); p.online && s.Target.Facts == nil {
		p.try(p.message(p.probe()))
	}
	if p.online {
		s.Hold(func() bool {
			l, ok := p.try(p.message(p.probe()))
			return ok && succeeded(l)
		})
	}
	return p, true
}
