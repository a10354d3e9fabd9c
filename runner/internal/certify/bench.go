package certify

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/forecast"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/specs"
)

// bench is a run at a physical device: the order of its tasks, and the time that they take.
type bench struct {
	*forecast.Bench
	order []*task
	turns map[*task]forecast.Turn
	// startUp is how long the device is taken to need for a reset, until specs have measured that.
	startUp time.Duration
	hellos  int
	toldAt  time.Time
}

// newBench returns nil unless the target is a physical device. If startUp is 0, the profile's is taken.
func (r *run) newBench(ctx context.Context, startUp time.Duration) *bench {
	targets := r.needed()
	if len(targets) == 0 || !targets[0].Physical() {
		return nil
	}
	if startUp == 0 {
		startUp = targets[0].Values.Duration(profiles.DeviceStart)
	}
	b := &bench{Bench: forecast.NewBench(), turns: map[*task]forecast.Turn{}, startUp: startUp, hellos: len(targets), toldAt: time.Now()}
	for _, target := range targets {
		var own []*specs.Spec
		tasks := map[*specs.Spec]*task{}
		for _, t := range r.tasks {
			if t.target == target {
				own, tasks[t.spec] = append(own, t.spec), t
			}
		}
		for _, turn := range b.Arrange(ctx, target, own) {
			b.order, b.turns[tasks[turn.Spec]] = append(b.order, tasks[turn.Spec]), turn
		}
	}
	return b
}

// planned returns how long some tasks take with the reference client's timers, and how many resets besides.
func (b *bench) planned(tasks []*task) (own time.Duration, resets int) {
	for _, t := range tasks {
		own, resets = own+b.turns[t].Takes, resets+b.turns[t].Resets
	}
	return own, resets
}

func (b *bench) expected(tasks []*task) time.Duration {
	own, resets := b.planned(tasks)
	return own + time.Duration(resets)*b.startUp
}

func (b *bench) preview(out io.Writer, tasks []*task) {
	_, resets := b.planned(tasks)
	whole := b.expected(tasks) + time.Duration(b.hellos)*b.startUp
	fmt.Fprintf(out, "%s would run, at most 1 at once, in about %v, with %s of %v each (timing.%s).\n",
		words.Count(len(tasks), "spec"), whole.Round(time.Second), words.Count(resets+b.hellos, "reset"), b.startUp, profiles.DeviceStart.Key)
	if b.hellos > 1 {
		fmt.Fprintln(out, "The device runs only the suite that it speaks: give ?version= for the time of that one.")
	}
}

// openBench listens to the person at the bench, if no hook does their work. It returns what ends the run there.
func (r *run) openBench() (end func()) {
	b := r.bench
	if b == nil {
		return func() {}
	}
	if r.Keyboard != nil && r.Targets[0].Profile.Hooks.Reset.Text == "" {
		r.Progress.Announce("To skip the spec that is waiting, type s and Enter. To skip all that need its action, type a.")
		go b.listen(r.Keyboard)
	}
	return b.Close
}

func (b *bench) listen(keyboard io.Reader) {
	for lines := bufio.NewScanner(keyboard); lines.Scan(); {
		switch strings.ToLower(strings.TrimSpace(lines.Text())) {
		case "s":
			b.Skip(false)
		case "a":
			b.Skip(true)
		}
	}
}

// tellTimeLeft says now and then how long the run will still take, going by the device's own start-up and pace.
func (r *run) tellTimeLeft() {
	const interval = 30 * time.Second
	b := r.bench
	if b == nil || time.Since(b.toldAt) < interval {
		return
	}
	b.toldAt = time.Now()
	if left := b.timeLeft(time.Since(r.began)); left >= interval {
		r.Progress.Announce(fmt.Sprintf("About %v to go; the device takes %v to start.", left.Round(time.Second), b.startUp.Round(time.Second/10)))
	}
}

// timeLeft takes each spec that is still to run to be as far from its plan as those so far have been on average.
func (b *bench) timeLeft(elapsed time.Duration) time.Duration {
	if starts, took := b.StartUps(); starts > 0 {
		b.startUp = took / time.Duration(starts)
	}
	ran := slices.DeleteFunc(slices.Clone(b.order), func(t *task) bool { return t.tries == 0 || b.expected([]*task{t}) == 0 })
	rest := slices.DeleteFunc(slices.Clone(b.order), func(t *task) bool { return t.tries > 0 })
	overEach := (elapsed - b.expected(ran)) / time.Duration(max(len(ran), 1))
	return max(b.expected(rest)+overEach*time.Duration(len(rest)), 0)
}
