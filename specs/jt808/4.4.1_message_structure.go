package jt808

var _ = describe("4.4.1 Message structure", func() {
	framing := cites("JT808-4.2-1", "JT808-4.4.1-1", "JT808-4.4.2-1", "JT808-4.4.3-1", "JT808-4.4.3-4", "JT808-4.4.3-8", "JT808-4.4.5-1", "JT808-B-1")
	eitherSideSpec("frame/well-formed", "frames, numbers and checksums its messages", framing.Also("JT808-4.4.3-5", "JT808-4.4.3-9"), func(s *session, p *peer) {
		for range 3 {
			p.draw()
		}
		s.assumeWatched("JT808-4.4.5-1", "JT808-4.4.3-4")
	})
})
