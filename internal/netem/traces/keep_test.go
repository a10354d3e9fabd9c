package traces

import (
	"testing"

	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/netem"
)

func TestWhatIsNotKeptLeavesTheSharedBudget(t *testing.T) {
	var trace Trace
	defer trace.Share()()
	const passes = memory.MaxEvents + 2*memory.MaxTraceBytes/memory.EventWeight
	for i := range passes {
		if err := trace.Add(&netem.Event{Kind: netem.Remark}); err != nil {
			t.Fatalf("after %d events: %v", i, err)
		}
		if len(trace.Events) == 1000 {
			trace.Keep(trace.Events[:1])
		}
	}
}
