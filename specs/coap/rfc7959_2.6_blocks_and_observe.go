package coap

import (
	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
)

var _ = describe("RFC 7959, 2.6 Blocks and Observe", func() {
	spec("block2/notifications", "notifies of a large state with its first block, and of a small one whole",
		cites("RFC7641-4.1-1").Also("RFC7959-2.6-1", "RFC7959-2.6-2", "RFC7959-2.3-7").Holds(scratchResource).Covers("TD_COAP_OBS_13", "TD_COAP_OBS_14"), func(s *session) {
			s.Uses(blockWise)
			path := s.scratch(string(peers.Lines("first", 150)))
			s.usesBlock2(path)
			o := s.observeScratch(path, block2(0, 2))
			s.Judging("RFC7959-2.3-7")
			o.expectRest(o.registration, o.response)
			for _, state := range [][]byte{peers.Lines("second", 200), []byte("small"), peers.Lines("fourth", 130)} {
				s.overwrite(path, string(state))
				s.Judging("RFC7641-4.1-1")
				m := o.expectState(state)
				if hasMore(coap.Block2)(m) {
					s.CheckThat("RFC7959-2.6-2", m).To(s.haveOption(coap.ETag), "a tag with the first block")
					s.Judging("RFC7959-2.3-7")
					got, _ := o.expectRest(o.registration, m)
					s.CheckThat("RFC7959-2.3-7", got).To(haveBody(state), "the rest of that state")
				}
			}
		})

	clientSpec("client/block2/notification-changed", "does not join a notification to blocks with another ETag",
		cites("RFC7959-2.6-3", "RFC7959-2.6-4").Does(peers.Observe).Covers("TD_COAP_OBS_14"), func(s *session) {
			s.Uses(blockWise)
			n := s.acceptObserver(1)
			n.notify(nextBlock(n.registration).With(n.state(2).Options...))
			request := n.blockRequestOrSkip(1)
			s.checkPause("RFC7959-2.6-4", n.pace)
			s.Judging("RFC7959-2.6-3")
			n.expectETagsCompared(request)
		})
})
