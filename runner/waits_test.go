package runner_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/sim"
)

func history(t *testing.T, suite string, steps ...string) string {
	t.Helper()
	text := "format: 1\nsuite: " + suite + "\nhistory:\n"
	for _, step := range steps {
		text += "  - " + step + "\n"
	}
	return file(t, "history.yaml", text)
}

func TestChatterDoesNotPutOffALoss(t *testing.T) {
	t.Parallel()
	heartBeats := bytes.Repeat([]byte{0, 0, 0, 8, 2, 0, 0, 0}, 700)
	transfer := []byte{0, 0x53, 0x14}
	m := startMock(t, "amqp://127.0.0.1:0?version=1.0", func(_ *mock, s *sim.Shim) {
		s.OnSend = func(data []byte) {
			if !bytes.Contains(data, transfer) {
				s.Port.Send(data)
				return
			}
			held := bytes.Clone(data) // until long after our patience
			sim.Retransmit(s, sim.Every(200*time.Millisecond, 150), func(int) { s.Port.Send(heartBeats) }, func() { s.Port.Send(held) })
		}
	})
	story := history(t, "amqp10", "sub connects", "sub subscribes", "pub connects", "pub publishes")
	judge(t, "replay", story, m.URL, "-p", file(t, "p", "timing: {patience: 1s, quiet: 100ms}")).want(results.ExitFailed, "never came")
}

func TestAHistoryWaitsWhileTheServerIsStrained(t *testing.T) {
	t.Parallel()
	const patience, late, publish = 5 * time.Second, 6 * time.Second, 0x30
	var delay time.Duration
	m := startMock(t, "mqtt://127.0.0.1:0?version=3.1.1", func(_ *mock, s *sim.Shim) {
		own := delay
		s.OnReceive = func(packet []byte) {
			if packet[0] == publish && delay == 0 {
				own, delay = late, patience/3
			}
			packet = bytes.Clone(packet)
			s.After(own, func() { s.Peer.Receive(packet) })
			own = 0
		}
	})
	story := history(t, "mqtt311", "sub connects", "sub subscribes", "pub connects", "pub publishes")
	judge(t, "replay", story, m.URL, "-p", file(t, "p", "timing: {patience: "+patience.String()+", quiet: 200ms}")).want(results.ExitPassed)
}
