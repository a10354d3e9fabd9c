package stomp

import (
	"github.com/mqdrill/mqdrill/codec/stomp"
	peers "github.com/mqdrill/mqdrill/internal/sim/stomp"
	"github.com/mqdrill/mqdrill/netem"
)

var _ = describe("ACK", func() {
	for _, c := range []struct{ slug, mode string }{{"auto", stomp.AckAuto}, {"default", ""}} {
		spec("ack/"+c.slug, "needs no ACK in the "+c.slug+" mode", cites("STOMP-subscribe-ack-2"), func(s *session) {
			h := s.holdRedeliverable(c.mode, 1)
			second := h.secondSubscriber()
			h.subscriber.disconnect()
			h.expectConsumed(second, "the message consumed once it was sent", h.texts...)
		})
	}

	spec("ack/cumulative", "applies an ACK in client mode to the earlier messages, and not to later ones", cites("STOMP-subscribe-ack-4"), func(s *session) {
		h := s.holdRedeliverable(stomp.AckClient, 3)
		h.subscriber.expectReceipts(h.settleFrame(stomp.Ack, 1))
		second := h.cutSubscriber()
		second.expectTexts("the message after the acknowledged one delivered again", h.texts[2])
		second.ExpectNone("the message before the acknowledged one consumed", saying(h.texts[0]))
	})

	spec("ack/other-subscription", "applies an ACK in client mode to its own subscription alone", cites("STOMP-subscribe-ack-4"), func(s *session) {
		h := s.holdRedeliverable(stomp.AckClient, 2)
		other := route{s.queue(), h.sender, h.subscriber}
		h.subscriber.prepare(other.subscribeFrame("1", stomp.HeaderAck, stomp.AckClient))
		elsewhere := other.deliver("elsewhere")
		h.deliver("later")
		h.subscriber.expectReceipts(s.version.Acknowledge(stomp.Ack, elsewhere))
		h.cutSubscriber().expectTexts("the other subscription's messages delivered again", "later", h.texts[0])
	})

	spec("ack/individual", "applies an ACK in client-individual mode to one message", cites("STOMP-subscribe-ack-5"), func(s *session) {
		h := s.holdRedeliverable(stomp.AckIndividual, 3)
		h.subscriber.expectReceipts(h.settleFrame(stomp.Ack, 1))
		h.cutSubscriber().expectTexts("the unacknowledged messages delivered again", h.texts[2], h.texts[0])
	})

	for _, c := range []struct {
		versions []string
		mode     string
	}{{nil, stomp.AckClient}, {[]string{"1.1", "1.2"}, stomp.AckIndividual}} {
		spec("ack/consumes/"+c.mode, "does not deliver again what was acknowledged in "+c.mode+" mode", cites("STOMP-ack-3").In(c.versions...), func(s *session) {
			h := s.holdRedeliverable(c.mode, 1)
			h.subscriber.expectReceipts(h.settleFrame(stomp.Ack, 0))
			h.expectConsumed(h.cutSubscriber(), "the acknowledged message consumed", h.texts...)
		})
	}

	spec("ack/lost-ack", "delivers a message whole, if it delivers it again after the ACK was cut off", cites("STOMP-message-7"), func(s *session) {
		s.Uses(redelivery)
		h := s.hold(stomp.AckClient, 1)
		second := h.secondSubscriber()
		h.subscriber.Aim(netem.CutBefore(netem.From(client, "ACK")))
		h.subscriber.send(h.settleFrame(stomp.Ack, 0))
		s.Expect(s.getRedelivered(second)).To(haveBody(h.held[0].Body))
	})

	spec("ack/lost-message", "delivers a message whole, if it delivers it again after the MESSAGE was cut off", cites("STOMP-message-7"), func(s *session) {
		s.Uses(redelivery)
		h := s.hold(stomp.AckClient, 0)
		stall := netem.Stall(netem.From(server, "MESSAGE"))
		h.subscriber.Aim(stall)
		send := h.sendFrame("never read")
		h.sender.prepare(send)
		stalled := s.Await(func() bool { return stall.Hits() > 0 })
		s.Assume(stalled, "a plain message", "none was sent")
		s.Expect(s.getRedelivered(h.cutSubscriber())).To(haveBody(send.Body))
	})

	spec("ack/transaction-committed", "consumes a message whose ACK is committed", cites("STOMP-ack-3"), func(s *session) {
		h := s.holdRedeliverable(stomp.AckClient, 1)
		h.subscriber.send(begin("t"), h.settleFrame(stomp.Ack, 0).With(stomp.HeaderTransaction, "t"))
		h.subscriber.expectReceipts(commit("t"))
		h.expectConsumed(h.cutSubscriber(), "the acknowledged message consumed", h.texts...)
	})

	spec("ack/transaction-aborted", "does not consume a message whose ACK is aborted", cites("STOMP-ack-4"), func(s *session) {
		h := s.holdRedeliverable(stomp.AckClient, 1)
		h.subscriber.send(begin("t"), h.settleFrame(stomp.Ack, 0).With(stomp.HeaderTransaction, "t"))
		h.subscriber.prepare(abort("t"))
		h.cutSubscriber().expectTexts("the message delivered again", h.texts...)
	})

	clientSpec("client/ack/frame", "names the message in ACK as the version requires", cites("STOMP-ack-1", "STOMP-ack-2").Does(peers.ActionAcknowledge), func(s *session) {
		d := s.device().subscribedOrSkip()
		d.send(d.messageFrame("one"))
		if d.GetOrSkip("sent ACK", is(stomp.Ack, stomp.Nack)).Command != stomp.Ack {
			s.Idle("sent ACK")
		}
		s.witnessedOrSkip("sent a sound ACK", "STOMP-ack-1", "STOMP-ack-2")
	})
})
