package netem_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/internal/netem/traces"
	"github.com/mqdrill/mqdrill/netem"
)

func TestTracesShareOneBudget(t *testing.T) {
	packet := &netem.Event{Kind: netem.Packet, Data: make([]byte, 512<<10)}
	for range 2 { // the second time shows that the first gave all back
		var floods [8]traces.Trace
		var ends []func()
		for i := range floods {
			ends = append(ends, floods[i].Share())
		}
		held := 0
		for i := range 8 * 64 {
			if floods[i%8].Add(packet) == nil {
				held += len(packet.Data)
			}
		}
		if held < memory.MaxTraceBytes || held > memory.MaxTraceBytes*5/4 || !errors.Is(floods[0].Add(packet), memory.ErrFlood) {
			t.Errorf("together they took %d MiB", held>>20)
		}
		var bystander traces.Trace
		end := bystander.Share()
		if err := bystander.Add(packet); err != nil {
			t.Errorf("a small exchange beside the floods: %v", err)
		}
		p := newPair(t, netem.TCP)
		p.conn.Ration()
		p.send(slices.Repeat([]string{strings.Repeat("x", 100_000)}, 20)...)
		if !errors.Is(p.client.why, memory.ErrFlood) || len(p.client.got) > 11 {
			t.Errorf("a connection that no trace records took %d packets, and ended with %v", len(p.client.got), p.client.why)
		}
		for _, end := range append(ends, end) {
			end()
		}
		if kept := floods[0].Events; len(kept) != 2 || kept[1].Kind != netem.Remark || len(bystander.Events) != 1 {
			t.Errorf("%d events are kept of a flood, and %d of the bystander", len(kept), len(bystander.Events))
		}
	}
}
