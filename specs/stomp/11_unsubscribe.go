package stomp

import (
	"github.com/mqdrill/mqdrill/codec/stomp"
	peers "github.com/mqdrill/mqdrill/internal/sim/stomp"
)

var _ = describe("UNSUBSCRIBE", func() {
	spec("unsubscribe/by-id", "ends that subscription and no other", cites("STOMP-unsubscribe-3"), func(s *session) {
		s.workingRoute().expectUnsubscribed(stomp.New(stomp.Unsubscribe, stomp.HeaderID, "0"))
	})

	spec("unsubscribe/by-destination", "ends a subscription that is named by its destination", cites("STOMP-unsubscribe-3").In("1.0"), func(s *session) {
		r := route{s.queue(), s.login("sender"), s.login("subscriber")}
		r.subscriber.prepare(r.subscribeFrame("").Without(stomp.HeaderID))
		r.deliver("plain")
		r.expectUnsubscribed(stomp.New(stomp.Unsubscribe, stomp.HeaderDestination, r.name))
	})

	clientSpec("client/unsubscribe/frame", "names a subscription of its own in UNSUBSCRIBE", cites("STOMP-unsubscribe-1", "STOMP-unsubscribe-2").Does(peers.ActionUnsubscribe), func(s *session) {
		s.device().watchUntil(stomp.Unsubscribe)
		s.witnessedOrSkip("sent a sound UNSUBSCRIBE", "STOMP-unsubscribe-1", "STOMP-unsubscribe-2")
	})
})
