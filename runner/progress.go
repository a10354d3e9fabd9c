package runner

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/mqdrill/mqdrill/internal/reports/forms"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/search"
)

// longRun is the expected duration above which a run says so before it starts.
const longRun = 20 * time.Second

// progress shows a run: a bar on a terminal, and elsewhere a line now and then. If verbose, it adds a line for each spec.
type progress struct {
	mu   sync.Mutex
	out  io.Writer
	form forms.Terminal
	bars *mpb.Progress
	bar  *mpb.Bar

	total, done int
	failed      atomic.Int64
	// told is how many were done at the last line, and toldAt its time.
	told   int
	toldAt time.Time
}

func (p *progress) Start(specs int, expected time.Duration) {
	p.total, p.toldAt = specs, time.Now()
	if expected >= longRun {
		p.Announce(fmt.Sprintf("Running %s; expect about %v.", words.Count(specs, "spec"), expected.Round(time.Second)))
	}
	if !isTerminal(p.out) || specs == 0 {
		return
	}
	p.bars = mpb.New(mpb.WithOutput(p.out), mpb.WithWidth(40))
	p.bar = p.bars.AddBar(int64(specs), mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.CountersNoUnit("%d/%d specs"), decor.Any(p.failures)),
		mpb.AppendDecorators(decor.Elapsed(decor.ET_STYLE_GO)))
	p.out = p.bars
}

func (p *progress) failures(decor.Statistics) string {
	return fmt.Sprintf(", %d failed", p.failed.Load())
}

func (p *progress) Done(s results.Spec) {
	const parts, interval = 10, 10 * time.Second // so a log gets at most ten lines
	p.done++
	if s.Verdict == reports.Fail {
		p.failed.Add(1)
	}
	switch {
	case p.form.Verbose:
		p.println(p.form.Line(s))
	case p.bar == nil && (p.done-p.told)*parts >= p.total && time.Since(p.toldAt) >= interval:
		p.told, p.toldAt = p.done, time.Now()
		p.println(fmt.Sprintf("%d/%d specs, %d failed", p.done, p.total, p.failed.Load()))
	}
	if p.bar != nil {
		p.bar.Increment()
	}
}

func (p *progress) Announce(text string) { p.println(words.Printable(text)) }

func (p *progress) println(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintln(p.out, line)
}

// stop clears the bar, also when the run ended early.
func (p *progress) stop() {
	if p.bar != nil {
		p.bar.Abort(true)
		p.bars.Wait()
	}
}

// statusLine shows a fuzz campaign: it rewrites one line on a terminal, and elsewhere prints one now and then.
type statusLine struct {
	out     io.Writer
	last    search.Status
	printed time.Duration
}

func (s *statusLine) show(status search.Status) {
	const interval = 10 * time.Second
	if s.last = status; isTerminal(s.out) {
		fmt.Fprintf(s.out, "\r\x1b[K%s", status)
	} else if status.Elapsed >= s.printed+interval {
		fmt.Fprintln(s.out, status)
		s.printed = status.Elapsed
	}
}

func (s *statusLine) end() {
	if isTerminal(s.out) {
		fmt.Fprint(s.out, "\r\x1b[K")
	}
	if s.last.Cases > 0 {
		fmt.Fprintln(s.out, s.last)
	}
}
