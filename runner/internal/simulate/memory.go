package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/internal/reports/results"
)

// The default budget grows with the fleet. On sockets a device also has a goroutine and a buffer.
const (
	baseMemory                      = 768 << 20
	perVirtualDevice, perRealDevice = 8 << 10, 80 << 10
)

var errMemory = errors.New("the run was stopped at its memory budget")

// withinBudget returns a context that ends when the process holds too much. Failing the messages
// that do not fit would charge our limit to the target. stop says in the report if it came to that.
func (p *planner) withinBudget(ctx context.Context, o Options, report *results.Report) (_ context.Context, stop func()) {
	perDevice, bytes := perRealDevice, baseMemory
	if len(o.URLs) == 0 {
		perDevice = perVirtualDevice
	}
	for _, g := range p.plan.Groups {
		bytes += g.Count * perDevice / max(p.plan.Shards, 1)
	}
	bytes = cmp.Or(o.Memory, bytes)
	ctx, cancel := context.WithCancelCause(ctx)
	go memory.NewBudget(bytes).Watch(ctx, func(memory.Shortage) { cancel(errMemory) })
	return ctx, func() {
		if errors.Is(context.Cause(ctx), errMemory) {
			report.Problems = append(report.Problems, fmt.Sprintf("%v of %d MiB, as when the devices send more than their links or the server carry; "+
				"send less, use fewer devices, or raise --memory", errMemory, bytes>>20))
		}
		cancel(nil)
	}
}
