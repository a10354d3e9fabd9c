package netem_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/netem"
)

func TestTracesShareOneBudget(t *testing.T) {
	packet := &netem.Event{Kind: netem.Packet, Data: make([]byte, 512<<10)}
	for range 2 { // the second time shows that the first gave all back
		var traces [8]netem.Trace
		var ends []func()
		for i := range traces {
			ends = append(ends, traces[i].Share())
		}
		held := 0
		for i := range 8 * 64 {
			if traces[i%8].Add(packet) == nil {
				held += len(packet.Data)
			}
		}
		if held < netem.MaxTraceBytes || held > netem.MaxTraceBytes*5/4 || !errors.Is(traces[0].Add(packet), netem.ErrFlood) {
			t.Errorf("together they took %d MiB", held>>20)
		}
		var bystander netem.Trace
		end := bystander.Share()
		if err := bystander.Add(packet); err != nil {
			t.Errorf("a small exchange beside the floods: %v", err)
		}
		p := newPair(t, netem.TCP)
		p.conn.Ration()
		p.send(slices.Repeat([]string{strings.Repeat("x", 100_000)}, 20)...)
		if !errors.Is(p.client.why, netem.ErrFlood) || len(p.client.got) > 11 {
			t.Errorf("a connection that no trace records took %d packets, and ended with %v", len(p.client.got), p.client.why)
		}
		for _, end := range append(ends, end) {
			end()
		}
		if kept := traces[0].Events; len(kept) != 2 || kept[1].Kind != netem.Remark || len(bystander.Events) != 1 {
			t.Errorf("%d events are kept of a flood, and %d of the bystander", len(kept), len(bystander.Events))
		}
	}
}
