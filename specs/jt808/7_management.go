package jt808

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/jt808"
)

// refusedAgain reports whether a registration was refused because of an earlier one.
func refusedAgain(l letter) bool {
	r, ok := l.Body.(*jt808.RegisterResponse)
	return ok && (r.Result == jt808.TerminalTaken || r.Result == jt808.VehicleTaken)
}

var _ = Describe("7.2.1 Registration and logout", func() {
	Spec("register/answered", "answers a registration with a registration response", cites("7.2.1-2 8.9-1 8.9-2 8.9-3 8.9-4"), func(s *Session) {
		s.mayRegister()
		s.judging("7.2.1-2")
		l := s.dial("terminal").fetch(s.registration(), jt808.IDRegisterResponse)
		s.Require(l.ID == jt808.IDRegisterResponse, "a registration response", "%s", l)
		s.enrol(l)
		s.witness("8.9-4")
	})

	Spec("register/code", "issues a code that is good on a new connection", cites("7.2.1-3"), func(s *Session) {
		s.mayRegister()
		s.registered().Close()
		s.Require(s.code != "", "an authentication code", "a success without one")
		p := s.dial("new connection")
		l := s.greet(p, s.authentication(s.code))
		p.online = succeeded(l)
		s.Require(p.online, "an authentication that succeeds with the code", "%s", l)
	})

	Spec("logout/frees", "answers a logout, after which the terminal can register again", cites("7.2.1-5"), func(s *Session) {
		s.mayRegister()
		p := s.login()
		if l := p.ask(&jt808.Logout{}); !succeeded(l) {
			s.NA("the platform declines the logout: %s", l)
		}
		p.Close()
		s.code = ""
		p = s.dial("new connection")
		l := s.greet(p, s.registration())
		for end := s.Now() + s.Patience(); refusedAgain(l) && s.Now() < end; { // it may take a while to forget
			s.Sleep(3 * s.Quiet())
			p = s.dial("new connection")
			l = s.greet(p, s.registration())
		}
		s.Require(!refusedAgain(l), "a new registration", "the terminal or its vehicle is still registered")
		if r, ok := l.Body.(*jt808.RegisterResponse); ok {
			s.code = r.Code
		}
	})

	ClientSpec("terminal/register/well-formed", "registers with the layout of its edition", cites("8.8-1 8.8-2 4.2-2").Does("register"), func(s *Session) {
		s.judging("8.8-1")
		r := s.awaitRegistration(s.platform())
		s.Require(!r.Layout2011, "a model of 20 bytes", "a body so short that only the layout of 2011 fits it")
	})

	ClientSpec("terminal/register/refused", "goes no further while its registration is refused", cites("7.2.1-1").Does("register"), func(s *Session) {
		p := s.platform()
		p.hold = func(l letter) bool {
			if s.edition, s.phone = l.Edition, l.Phone; l.ID == jt808.IDRegister {
				p.tell(&jt808.RegisterResponse{Serial: l.Serial, Result: jt808.NoSuchTerminal})
			}
			return true
		}
		s.awaitRegistration(p)
		l, ok := p.within(5*s.Quiet(), func(l letter) bool { return l.ID != jt808.IDRegister && !l.ID.IsAnswer() })
		s.Require(!ok, "another registration, silence or a close", "%s", l)
	})

	ClientSpec("terminal/register/keeps-code", "authenticates with the code that it was given", cites("7.2.1-4 8.11-1").Does("register"), func(s *Session) {
		p := s.platform()
		s.awaitRegistration(p)
		s.judging("7.2.1-4")
		l, ok := p.within(s.Patience(), is(jt808.IDAuthenticate))
		if !ok && p.Ended() {
			p = s.terminal()
			l, ok = p.Take(is(jt808.IDAuthenticate))
		}
		s.Require(ok, "an authentication", "%s", p.Silence())
		if a, plain := l.Body.(*jt808.Authenticate); plain {
			s.Require(a.Code.String() == issuedCode, "the code of 12 bytes that it was given", "another, of %d bytes", len(a.Code))
		}
	})

	ClientSpec("terminal/logout/well-formed", "logs out with an empty body", cites("8.10-1").Does("logout"), func(s *Session) {
		if _, ok := s.terminal().within(s.Initiative(), is(jt808.IDLogout)); !ok {
			s.Idle("logged out")
		}
	})
})

func (s *Session) awaitRegistration(p *peer) *jt808.Register {
	first, _ := s.accept(p, s.Initiative())
	r, ok := first.Body.(*jt808.Register)
	if !ok {
		s.Idle("registered")
	}
	return r
}

var _ = Describe("7.2.2 Authentication", func() {
	Spec("authenticate/answered", "answers an authentication with a general response", cites("7.2.2-3"), func(s *Session) {
		p := s.registered()
		p.online = succeeded(p.ask(s.authentication(s.code)))
	})

	Spec("authenticate/wrong-code", "does not accept a code that it did not issue", cites("7.2.2-4"), func(s *Session) {
		start := s.Now()
		s.login().Close()
		p := s.dial("wrong code")
		// Silence counts only once it has lasted well beyond a sound login.
		l, answered := p.within(3*s.Quiet()+2*(s.Now()-start), p.answers(p.tell(s.authentication("NOTTHECODE"))))
		s.Require(!answered || !succeeded(l), "a refusal, silence or a close", "%s", l)
	})

	Spec("authenticate/required", "does not accept a report before the authentication", cites("7.2.2-5"), func(s *Session) {
		if s.Target.Datagram() {
			s.mayRegister() // or the platform may know the terminal from an earlier spec
		}
		p := s.registered()
		l, answered := p.within(s.Quiet(), p.answers(p.tell(s.location())))
		s.Require(!answered || !succeeded(l), "a refusal, silence or a close", "%s", l)
		p.Close()
		s.login().prepare(s.location())
	})

	ClientSpec("terminal/authenticate/waits", "sends nothing else until it is authenticated", cites("7.2.2-2"), func(s *Session) {
		p := s.platform()
		p.hold = is(jt808.IDAuthenticate)
		if first, ok := s.accept(p, s.Initiative()); !ok || !isLogin(first) && s.Target.Datagram() {
			s.Idle("logged in")
		}
		l, ok := p.within(s.Patience(), is(jt808.IDAuthenticate))
		if !ok {
			s.Idle("authenticated on its first connection")
		}
		other, spoke := p.within(3*s.Quiet(), func(l letter) bool { return !isLogin(l) && !l.ID.IsAnswer() })
		s.Require(!spoke, "nothing but the authentication again", "%s", other)
		p.serve(l)
	})
})

var _ = Describe("7.2.3 Parameters", func() {
	ClientSpec("terminal/parameters/all", "answers a query of all its parameters", cites("7.2.3-2 8.15-1 8.15-2 8.12-2"), func(s *Session) {
		s.judging("7.2.3-2")
		l := s.terminal().fetch(&jt808.QueryAllParameters{}, jt808.IDParametersResponse)
		s.Require(l.ID == jt808.IDParametersResponse, "a parameters response", "%s", l)
		s.witness("8.15-2")
	})

	ClientSpec("terminal/parameters/some", "answers a query of some parameters with those", cites("8.14-2"), func(s *Session) {
		l := s.terminal().fetch(&jt808.QueryParameters{IDs: []jt808.ParameterID{jt808.HeartbeatInterval, jt808.ReportInterval}}, jt808.IDParametersResponse)
		r, ok := l.Body.(*jt808.ParametersResponse)
		s.Require(ok, "a parameters response", "%s", l)
		s.Require(slices.ContainsFunc(r.Parameters, func(p jt808.Parameter) bool { return p.ID == jt808.HeartbeatInterval }),
			"the heartbeat interval, which 5.2 gives every terminal", "%d other parameters", len(r.Parameters))
	})

	ClientSpec("terminal/parameters/set", "holds a parameter that it has confirmed", cites("7.2.3-1"), func(s *Session) {
		s.Need(configure)
		p := s.terminal()
		before := p.read(values{jt808.HeartbeatInterval: 0})
		if len(before) == 0 {
			s.Inconclusive("the terminal does not report its heartbeat interval")
		}
		s.restoreLater(before)
		want := values{jt808.HeartbeatInterval: 40}
		if before[jt808.HeartbeatInterval] == 40 {
			want[jt808.HeartbeatInterval] = 50
		}
		if l := p.ask(want.setting()); !succeeded(l) {
			s.Note("it declined: %s", l)
			return
		}
		got := p.read(want)[jt808.HeartbeatInterval]
		if got != want[jt808.HeartbeatInterval] {
			s.Sleep(3 * s.Quiet()) // it may still be writing to flash
			got = p.read(want)[jt808.HeartbeatInterval]
		}
		s.Require(got == want[jt808.HeartbeatInterval], "the heartbeat interval that it confirmed", "%d in place of %d", got, want[jt808.HeartbeatInterval])
	})
})

var _ = Describe("7.2.4 Control", func() {
	ClientSpec("terminal/control/answered", "answers a control command", cites("7.2.4-1"), func(s *Session) {
		s.Need(configure)
		s.terminal().ask(&jt808.Control{Command: 2, Arguments: "1"}) // back to the usual server, where it is
	})
})

var _ = Describe("7.4.1 Text", func() {
	ClientSpec("terminal/text/answered", "answers a text in GBK with a general response", cites("7.4.1-1 8.1-1 8.1-2 8.1-3"), func(s *Session) {
		p := s.terminal()
		s.judging("7.4.1-1")
		p.understood(p.message(&jt808.Text{Flags: jt808.TextOnDisplay, Type: jt808.TextNotice, Text: "mqdrill \xb2\xe2\xca\xd4"})) // 测试, "test"
		s.witness("8.1-3")
	})
})
