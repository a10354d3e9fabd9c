package jt808

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/codec/jt808"
	reference "github.com/mqdrill/mqdrill/internal/sim/jt808"
)

// allows reports whether the URL leaves an edition in.
func (s *session) allows(e jt808.Edition) bool {
	return slices.Contains([]string{"any", fmt.Sprint(e)}, s.Target.Params["version"])
}

// use makes us a terminal of an edition, which the platform has to speak.
func (s *session) use(e jt808.Edition) {
	if !s.allows(e) {
		s.NA("the URL asks for another edition")
	}
	s.Uses(speaks[e])
	s.identify(e)
}

// identify takes the user name for a phone number, and the password for its code. Otherwise we make a terminal up.
func (s *session) identify(e jt808.Edition) {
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

// dial connects the reference terminal, which sends nothing yet.
func (s *session) dial(label string) *peer {
	p := s.newPeer()
	p.end = reference.NewTerminalEnd(s.Env(), p, s.edition, s.phone)
	p.Dial(label)
	s.latest = p
	return p
}

func (s *session) registration() *jt808.Register {
	r, digits := reference.Registration(s.phone), s.phone.String()
	id := cmp.Or(s.Values.Text(terminalID), r.TerminalID.String())
	number, err := jt808.GBK(cmp.Or(s.Values.Text(plate), "测"+digits[len(digits)-6:])) // as long as a real plate
	if err != nil || len(id) > 30 || len(id) > 7 && s.edition == jt808.Edition2013 {
		s.Skip("set fixtures.plate to GBK text, and fixtures.terminal_id to at most 7 characters (30 for 2019)")
	}
	r.TerminalID, r.Plate = jt808.String(id), number
	return r
}

func (s *session) authentication() *jt808.Authenticate {
	return reference.Authentication(s.phone, s.code)
}

// location is a report without alarms or extras, from now.
func (s *session) location() *jt808.Location {
	return &jt808.Location{Position: jt808.Position{
		Status: jt808.StatusACC | jt808.StatusFixed, Latitude: 39_908_922, Longitude: 116_407_628, Altitude: 50,
		Time: jt808.NewTime(s.Time(), jt808.China),
	}}
}

// mayRegister skips the spec if the terminal is the user's, and already registered.
func (s *session) mayRegister() {
	if s.Target.Password != "" {
		s.Skip("give no password, and a phone number that is free to register if the platform needs one")
	}
}

// keepCode takes the answer to a registration. A terminal that we registered logs out in the end.
func (s *session) keepCode(answer message) {
	r, ok := answer.Body.(*jt808.RegisterResponse)
	s.Assume(ok, "a registration response", "%s", answer)
	if r.Result != jt808.Registered {
		s.Refused("the registration got result %d: give a known terminal's phone number as the user name, "+
			"with its code as the password, or with fixtures.terminal_id and fixtures.plate", r.Result)
	}
	s.code = r.Code
	s.Defer(s.cleanUp)
}

func (s *session) cleanUp() {
	if s.code == "" {
		return
	}
	p := s.latest
	if p == nil || p.Ended() || !p.online {
		p = s.dial("clean-up").authenticate()
	}
	p.holds, s.code = nil, ""
	if _, ok := p.request(p.compose(&jt808.Logout{})); !ok && !p.HungUp() {
		s.Inconclusive("the terminal %s may still be registered", s.phone)
	}
}

// tryLogin is a request of the login: a registration, or an authentication.
func (p *peer) tryLogin(body jt808.Body) (answer message, ok bool) {
	answer, ok = p.request(p.compose(body))
	if ok && body.ID() == jt808.IDRegister && answer.General() != nil && succeeded(answer) {
		if response, came := p.Await(is(jt808.IDRegisterResponse)); came {
			return response, true
		}
	}
	return answer, ok
}

// prepareLogin is [peer.tryLogin] as a set-up, in which a close means a limit.
func (p *peer) prepareLogin(body jt808.Body) message {
	answer, ok := p.tryLogin(body)
	if !ok && p.HungUp() {
		p.s.Busy("the platform closed the connection at %s", body.ID())
	}
	if !ok {
		p.excuseGarbled()
	}
	p.s.Assume(ok, "an answer to "+body.ID().String(), "%s", p.Silence())
	return answer
}

// closesAfterRegistration is the fact that a platform wants the authentication on a new connection.
const closesAfterRegistration = "closes after a registration"

// registered returns a connection of a terminal that has a code, and has not authenticated.
func (s *session) registered() *peer {
	p := s.dial("terminal")
	if s.code != "" {
		return p
	}
	s.keepCode(p.prepareLogin(s.registration()))
	if s.Fact(closesAfterRegistration) != "" {
		p.Close()
		return s.dial("terminal, again")
	}
	return p
}

func (p *peer) authenticate() *peer {
	answer := p.prepareLogin(p.s.authentication())
	p.online = succeeded(answer)
	if !p.online && p.s.Target.Password != "" {
		p.s.Refused("the authentication got %s", answer)
	}
	p.s.Assume(p.online, "a successful authentication", "%s", answer)
	return p
}

// expectAuthenticated is [peer.authenticate] on trial.
func (p *peer) expectAuthenticated() {
	answer := p.expectAnswer(p.compose(p.s.authentication()))
	p.online = succeeded(answer)
	p.s.Expect(answer).To(beSuccess(), "an authentication with the code that was issued")
}

// login returns an authenticated connection to the platform.
func (s *session) login() *peer { return s.registered().authenticate() }
