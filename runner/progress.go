package runner

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/fuzz"
)

// longRun is the expected duration above which a run says so before it starts.
const longRun = 20 * time.Second

// progress shows a run: a bar on a terminal, and a plain line for each spec elsewhere.
type progress struct {
	mu      sync.Mutex
	out     io.Writer
	color   bool
	verbose bool
	bars    *mpb.Progress
	bar     *mpb.Bar
}

func newProgress(out io.Writer, verbose bool) *progress {
	return &progress{out: out, color: useColor(out), verbose: verbose || !isTerminal(out)}
}

func (p *progress) Start(specs int, expected time.Duration) {
	if expected >= longRun {
		p.Announce(fmt.Sprintf("Running %s; expect about %v.", reports.Count(specs, "spec"), expected.Round(time.Second)))
	}
	if !isTerminal(p.out) || specs == 0 {
		return
	}
	p.bars = mpb.New(mpb.WithOutput(p.out), mpb.WithWidth(40))
	p.bar = p.bars.AddBar(int64(specs), mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.CountersNoUnit("%d/%d specs")), mpb.AppendDecorators(decor.Elapsed(decor.ET_STYLE_GO)))
	p.out = p.bars
}

func (p *progress) Done(s reports.Spec) {
	if p.verbose || s.Verdict != reports.Pass && s.Verdict != reports.NA && s.Verdict != reports.Skip {
		p.println(s.Line(p.color))
	}
	if p.bar != nil {
		p.bar.Increment()
	}
}

func (p *progress) Announce(text string) { p.println(reports.Printable(text)) }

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
	last    fuzz.Status
	printed time.Duration
}

func (s *statusLine) show(status fuzz.Status) {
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
