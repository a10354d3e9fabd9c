package coap

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
)

var _ = describe("RFC 8323, 7 Observing over Reliable Transports", func() {
	spec("tcp/observation-ends", "ends an observation with its connection", cites("RFC8323-7.4-2").Over(streams...).Takes(10*time.Second), func(s *session) {
		o := s.observeChanging(observablePath, coap.CON)
		o.Close()
		again := &observer{peer: s.login("new connection"), registration: o.registration, period: o.period}
		again.expectNoMore("no notification on a new connection")
		again.ping()
	})

	clientSpec("client/tcp/observe-value", "pays no heed to the value of Observe", cites("RFC8323-7.1-1").Over(streams...).Does(peers.Observe), func(s *session) {
		n := s.acceptObserver(5)
		n.notifyInBlocks(6)
		n.serveRestOrSkip(6)
		n.notifyInBlocks(0)
		n.expectRequest("a request for the rest of a notification with an empty Observe, as for the one before", asksForBlock(1))
	})
})
