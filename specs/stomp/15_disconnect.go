package stomp

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/stomp"
	peers "github.com/mqdrill/mqdrill/internal/sim/stomp"
)

var _ = describe("DISCONNECT", func() {
	clientSpec("client/disconnect/graceful", "asks for the receipt of its DISCONNECT, waits for it, and sends nothing more",
		cites("STOMP-disconnect-2", "STOMP-disconnect-1").Does(peers.ActionDisconnect).CleanLink(), func(s *session) {
			d := s.accept()
			d.receiptDelay = 500 * time.Millisecond
			d.admit().sentOrSkip(stomp.Disconnect)
			// A client may leave the close to the server.
			if !s.Wait(d.receiptDelay+s.Quiet(), d.Ended) {
				d.Close()
			}
		})
})
