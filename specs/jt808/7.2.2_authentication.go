package jt808

import (
	"github.com/mqdrill/mqdrill/codec/jt808"
	reference "github.com/mqdrill/mqdrill/internal/sim/jt808"
)

var _ = describe("7.2.2 Authentication", func() {
	spec("authenticate/answered", "answers an authentication with a general response", cites("JT808-7.2.2-3"), func(s *session) {
		p := s.registered()
		p.online = succeeded(p.expectAnswer(p.compose(s.authentication())))
	})

	spec("authenticate/wrong-code", "does not accept a code that it did not issue", cites("JT808-7.2.2-4"), func(s *session) {
		start := s.Now()
		s.login().Close()
		loginTime := s.Now() - start
		p := s.dial("wrong code")
		p.expectNoSuccess(p.send(reference.Authentication(s.phone, "NOTTHECODE")), 3*s.Quiet()+2*loginTime)
	})

	spec("authenticate/required", "does not accept a report before the authentication", cites("JT808-7.2.2-5"), func(s *session) {
		if s.Target.Datagram() {
			s.mayRegister() // or the platform may know the terminal from an earlier spec
		}
		p, listened := s.registered(), s.Quiet()
		refused := p.expectNoSuccess(p.send(s.location()), listened)
		p.Close()
		s.Step("the same report after an authentication shows that it could have been accepted")
		p = s.login()
		start := s.Now()
		answer := p.prepare(s.location())
		s.Assume(succeeded(answer), "a report that succeeds", "%s", answer)
		s.Assume(refused || s.Now()-start <= listened, "an answer within timing.quiet, for its lack to mean anything", "one after %v", s.Now()-start)
	})

	clientSpec("terminal/authenticate/waits", "sends nothing else until it is authenticated", cites("JT808-7.2.2-2"), func(s *session) {
		p := s.accept(is(jt808.IDAuthenticate))
		if !isLogin(p.firstMessage()) && s.Target.Datagram() {
			s.Idle("logged in")
		}
		authentication := p.GetOrSkip("authenticated on its first connection", is(jt808.IDAuthenticate))
		other, came := p.tryWithin(3*s.Quiet(), isTraffic)
		s.Require(!came, "nothing but the authentication again", "%s", other)
		p.answer(authentication)
	})
})
