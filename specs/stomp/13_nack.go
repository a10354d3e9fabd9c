package stomp

import (
	"github.com/mqdrill/mqdrill/codec/stomp"
	peers "github.com/mqdrill/mqdrill/internal/sim/stomp"
)

var _ = describe("NACK", func() {
	// What becomes of a refused message is the broker's choice, so these compare the fates of two.
	spec("nack/individual", "applies a NACK in client-individual mode to one message", cites("STOMP-nack-3", "STOMP-subscribe-ack-5"), func(s *session) {
		h := s.holdRedeliverable(stomp.AckIndividual, 2)
		h.subscriber.expectReceipts(h.settleFrame(stomp.Nack, 1))
		h.subscriber.ExpectNone("the earlier message left as it was", saying(h.texts[0]))
		h.cutSubscriber().expectTexts("the earlier message, still unacknowledged, delivered again", h.texts[0])
	})

	spec("nack/cumulative", "applies a NACK in client mode to the earlier messages too", cites("STOMP-nack-3"), func(s *session) {
		h := s.holdRedeliverable(stomp.AckClient, 2)
		h.subscriber.expectReceipts(h.settleFrame(stomp.Nack, 1))
		if h.subscriber.expectAllOrNone("both messages treated alike", h.texts...) {
			s.Note("the broker delivers refused messages again")
			return
		}
		second := h.cutSubscriber()
		h.sender.prepare(h.sendFrame("marker"))
		second.Get("a plain message", saying("marker"))
		if !second.expectAllOrNone("both messages treated alike", h.texts...) {
			s.Note("the broker sets refused messages aside")
		}
	})

	clientSpec("client/nack/frame", "names the message in NACK as the version requires", cites("STOMP-nack-1", "STOMP-nack-2").Does(peers.ActionReject), func(s *session) {
		d := s.device().subscribedOrSkip()
		d.send(d.messageFrame("one"))
		if d.GetOrSkip("sent NACK", is(stomp.Ack, stomp.Nack)).Command != stomp.Nack {
			s.Idle("sent NACK")
		}
		s.witnessedOrSkip("sent a sound NACK", "STOMP-nack-1", "STOMP-nack-2")
	})
})
