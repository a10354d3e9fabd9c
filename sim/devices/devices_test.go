package devices_test

import (
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/sim/devices"
)

func TestBackoffDoublesUpToAMinute(t *testing.T) {
	var b devices.Backoff
	r := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 60, 60} {
			if pause, bound := b.Next(r), seconds*time.Second; pause < bound/2 || pause >= bound {
				t.Fatalf("a pause of %v, want from %v to %v", pause, bound/2, bound)
			}
		}
		b.Reset()
	}
}

func TestSeconds(t *testing.T) {
	for keepAlive, want := range map[time.Duration]uint16{0: 0, time.Millisecond: 1, time.Minute: 60, 24 * time.Hour: 65535} {
		if got := clients.Seconds(keepAlive); got != want {
			t.Errorf("%v gives %d, want %d", keepAlive, got, want)
		}
	}
}

func TestAFilterIsAnsweredOnce(t *testing.T) {
	var filters devices.Filters
	var answers []error
	f := filters.Add("a/#", 1, func(err error) { answers = append(answers, err) })
	f.Answer(io.EOF)
	f.Answer(nil)
	if !slices.Equal(answers, []error{io.EOF}) || !filters.Has("a/#") || filters.Has("a/b") {
		t.Errorf("answers %v, filters %v", answers, filters)
	}
}

func TestAnOutboxIsBounded(t *testing.T) {
	var o devices.Outbox[int]
	for i := range 1000 + 1 {
		if held := o.Hold(i); held != (i < 1000) {
			t.Fatalf("message %d: held is %v", i, held)
		}
	}
	if held := o.Take(); len(held) != 1000 || !slices.IsSorted(held) || len(o) != 0 {
		t.Errorf("took %d and left %d", len(held), len(o))
	}
}
