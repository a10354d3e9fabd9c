package mqttsn

var _ = describe("7.3 Mapping of topic ids", func() {
	spec("register/per-client", "does not let one client publish under another's topic id", cites("MQTTSN-7.3-1"), func(s *session) {
		sub, pub := s.route()
		other := s.login("other")
		m := other.message(pub.register(s.topic("t")), 1, "borrowed")
		other.requestWithin(s.Quiet(), m)
		sub.getMessage(pub.post("t", "marker"))
		sub.expectNoMessage(m, "the id unknown to a client that has registered nothing")
	})
})
