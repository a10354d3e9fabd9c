package health

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/pacing"
	"github.com/mqdrill/mqdrill/specs"
)

func TestLostHellosAreDeafnessOnlyIfNobodyIsAnswered(t *testing.T) {
	for _, answersOthers := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var deaf bool
			w := &Watch{target: &specs.Target{Values: specs.Values{"quiet": "1s"}, Pacer: pacing.New(0)}, ctx: t.Context()}
			w.alarm = func(o *Outage) { deaf = o.Sign == Deaf }
			w.hearing.silence.take()
			for range 10 {
				w.hearing.waiting.Add(1)
				time.Sleep(w.beat() / 2)
				if answersOthers {
					w.hearing.silence.end()
				}
			}
			w.hearing.silence.end()
			w.heard()
			if deaf == answersOthers {
				t.Errorf("it answers others: %v; it is called deaf: %v", answersOthers, deaf)
			}
		})
	}
}
