package jt808

import (
	"github.com/mqdrill/mqdrill/codec/jt808"
)

var _ = describe("7.2.1 Registration and logout", func() {
	spec("register/answered", "answers a registration with a registration response",
		cites("JT808-7.2.1-2", "JT808-8.9-1", "JT808-8.9-2", "JT808-8.9-3", "JT808-8.9-4"), func(s *session) {
			s.mayRegister()
			s.Judging("JT808-7.2.1-2")
			s.keepCode(s.dial("terminal").expectResponse(s.registration(), jt808.IDRegisterResponse))
			s.assumeWatched("JT808-8.9-4")
		})

	spec("register/code", "issues a code that is good on a new connection", cites("JT808-7.2.1-3"), func(s *session) {
		s.mayRegister()
		s.registered().Close()
		s.Require(s.code != "", "an authentication code", "a success without one")
		s.dial("new connection").expectAuthenticated()
	})

	spec("logout/frees", "answers a logout, after which the terminal can register again", cites("JT808-7.2.1-5"), func(s *session) {
		s.mayRegister()
		p := s.login()
		answer := p.expectAnswer(p.compose(&jt808.Logout{}))
		if !succeeded(answer) {
			s.NA("the platform declines the logout: %s", answer)
		}
		p.Close()
		s.code = ""
		answer = s.dial("new connection").prepareLogin(s.registration())
		for end := s.Now() + s.Patience(); isStillRegistered(answer) && s.Now() < end; { // it may take a while to forget
			s.latest.Close()
			s.Sleep(3 * s.Quiet())
			answer = s.dial("new connection").prepareLogin(s.registration())
		}
		s.Require(!isStillRegistered(answer), "a new registration", "the terminal or its vehicle is still registered")
		r, ok := answer.Body.(*jt808.RegisterResponse)
		if !ok || r.Result != jt808.Registered {
			s.NA("the platform refuses the new registration for another reason, as if the logout had deleted the terminal")
		}
		s.code = r.Code
	})

	clientSpec("terminal/register/well-formed", "registers with the layout of its edition", cites("JT808-8.8-1", "JT808-8.8-2", "JT808-4.2-2").Does("register"), func(s *session) {
		s.Judging("JT808-8.8-1")
		registration := s.accept(nil).registrationOrSkip()
		s.Require(!registration.Layout2011, "a model of 20 bytes", "a body so short that only the layout of 2011 fits it")
	})

	clientSpec("terminal/register/refused", "goes no further while its registration is refused", cites("JT808-7.2.1-1").Does("register"), func(s *session) {
		p := s.accept(anything)
		p.registrationOrSkip()
		for end := s.Now() + 5*s.Quiet(); ; {
			m, came := p.tryWithin(max(end-s.Now(), 0), isRequest)
			if !came {
				return
			}
			s.Expect(m).To(beA(jt808.IDRegister), "silence, a close or another registration")
			p.send(&jt808.RegisterResponse{Serial: m.Serial, Result: jt808.NoSuchTerminal})
		}
	})

	clientSpec("terminal/register/keeps-code", "authenticates with the code that it was given", cites("JT808-7.2.1-4", "JT808-8.11-1").Does("register"), func(s *session) {
		p := s.accept(nil)
		p.registrationOrSkip()
		s.Judging("JT808-7.2.1-4")
		if len(p.collect(1, s.Patience(), is(jt808.IDAuthenticate))) == 0 && p.Ended() {
			p = s.device() // it may authenticate on a new connection
		}
		authentication, plain := p.Expect("an authentication", is(jt808.IDAuthenticate)).Body.(*jt808.Authenticate)
		if !plain {
			s.NA("its authentication is encrypted")
		}
		// A code is a secret, so the failure does not show it.
		s.Require(authentication.Code.String() == issuedCode, "the code of 12 bytes that it was given", "another, of %d bytes", len(authentication.Code))
	})

	clientSpec("terminal/logout/well-formed", "logs out with an empty body", cites("JT808-8.10-1").Does("logout"), func(s *session) {
		s.device().GetOrSkip("logged out", is(jt808.IDLogout))
		s.assumeWatched("JT808-8.10-1")
	})
})

// isStillRegistered reports whether a registration was refused because of an earlier one.
func isStillRegistered(m message) bool {
	r, ok := m.Body.(*jt808.RegisterResponse)
	return ok && (r.Result == jt808.TerminalTaken || r.Result == jt808.VehicleTaken)
}

func (p *peer) registrationOrSkip() *jt808.Register {
	r, ok := p.firstMessage().Body.(*jt808.Register)
	if !ok {
		p.s.Idle("registered")
	}
	return r
}
