package sparkplug

import (
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

var _ = describe("5.10 Multiple MQTT servers", func() {
	edgeSpec("servers/one-at-a-time", "closes one connection before it uses the next", cites(rules.OneConnection.ID), func(s *session) {
		first := s.nodeWithHost()
		first.sendState(first.host, false, s.stamp())
		s.deviceAgain().birthOrSkip()
		closed := s.Wait(s.Quiet(), first.Ended)
		s.Require(closed, rules.OneConnection.Acceptable(), "it was born on a new connection, and the old one stayed open")
	})
})
