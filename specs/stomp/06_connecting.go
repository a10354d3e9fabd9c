package stomp

import (
	"github.com/mqdrill/mqdrill/codec/stomp"
)

var _ = describe("Connecting", func() {
	spec("connect/rapid", "serves 20 clients that come and go one after another", cites("STOMP-connection-lingering-1").CleanLink(), func(s *session) {
		s.login("first").disconnect()
		for i := range 20 {
			c := s.expectConnected(s.connectFrame())
			if i%2 == 0 {
				c.disconnect()
			} else {
				c.Close()
			}
		}
	})

	spec("connect/connected", "answers CONNECT with one CONNECTED",
		cites("STOMP-connecting-2", "STOMP-connected-1", "STOMP-heart-beating-1"), func(s *session) {
			s.Judging("STOMP-connecting-2")
			s.expectConnected(s.connectFrame()).ping() // the monitor judges the headers, and any second CONNECTED
		})

	spec("connect/refused", "says why it refuses an unknown user, and closes", cites("STOMP-connecting-3"), func(s *session) {
		s.login("known").disconnect()
		c := s.tryConnect("unknown", s.connectFrame().Set(stomp.HeaderLogin, s.Name("nobody")).Set(stomp.HeaderPasscode, "wrong"))
		if c.connected.Command == stomp.Connected {
			s.NA("the broker admits any user")
		}
		c.expectError(c.connected, "an ERROR, and the connection closed")
		c.expectRefusal("the connection closed after the ERROR")
	})

	spec("connect/stomp-frame", "takes a STOMP frame for a CONNECT", cites("STOMP-connect-1"), func(s *session) {
		s.login("plain").disconnect()
		connect := s.connectFrame()
		connect.Command = stomp.Stomp
		s.expectConnected(connect).expectServing("a session like any other")
	})

	spec("connect/server-header", "starts its server header with a name", cites("STOMP-connected-2"), func(s *session) {
		if !s.login("client").connected.Has(stomp.HeaderServer) { // the monitor judges it
			s.NA("CONNECTED has no server header")
		}
	})

	spec("connect/session-ids", "gives each session an id of its own", cites("STOMP-connected-3"), func(s *session) {
		first, second := s.login("first"), s.login("second")
		if !first.connected.Has(stomp.HeaderSession) || !second.connected.Has(stomp.HeaderSession) { // the monitor judges them
			s.NA("CONNECTED has no session header")
		}
	})

	opening := []string{"STOMP-connecting-1", "STOMP-frames-1", "STOMP-frames-7", "STOMP-connect-3", "STOMP-protocol-negotiation-1"}
	clientSpec("client/connect/headers", "starts with a CONNECT that has the required headers", cites(opening...), func(s *session) {
		s.device()
		s.witnessedOrSkip("sent a CONNECT of version "+string(s.version), opening...)
	})

	for _, c := range []struct{ slug, title, id string }{
		{"connect/command", "opens with CONNECT rather than STOMP", "STOMP-connect-2"},
		{"connect/versions", "lists its versions in rising order", "STOMP-protocol-negotiation-2"},
	} {
		clientSpec("client/"+c.slug, c.title, cites(c.id), func(s *session) {
			s.accept()
			s.witnessedOrSkip("offered a version", c.id)
		})
	}
})
