package sparkplug

import (
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

var _ = describe("5.13 Host application connection", func() {
	hostSpec("servers/own-timestamps", "keeps its timestamp on one server when it reconnects to another",
		cites(rules.HostTimeEach.ID).Also(rules.HostContradicts.ID).Does(actConnectTwice), func(s *session) {
			first := s.host()
			second := s.tryAccept(3 * s.Quiet())
			if second == nil {
				s.NA("it connects to one server; give it our address twice to show otherwise")
			}
			second.onlineOrSkip()
			s.Sleep(s.Quiet())
			second.Cut()
			s.deviceAgain().onlineOrSkip()
			first.expectContradiction(first.will().Timestamp, rules.HostTimeEach)
		})
})
