package fuzz

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/internal/netem/traces"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

const (
	splitPause = 2 * time.Millisecond
	// maxReplies ends a case whose target will not stop talking.
	maxReplies = 1000
)

// player sends cases to a target.
type player struct {
	target *specs.Target
	link   netem.Link
	// quirks are applied to a reference target, which is made anew for each case.
	quirks []string
	// answer is the type of the packet that answers the probe, once that is known.
	answer string
	// brisk says that the last step is no probe, so nothing is waited for after it.
	brisk bool
}

// result is what a case drew.
type result struct {
	violations []specs.Violation
	verdicts   map[string]reports.Verdict
	replies    []string      // their types
	last       []byte        // the last of them
	answered   int           // how many were of the probe's answer's type
	why        error         // why the connection ended, if the target ended it
	slowest    time.Duration // of the answers that were waited for
	trace      traces.Trace

	player *player
}

func (r *result) Receive(packet []byte) {
	t := r.player.target
	kind := t.Scheme.Format.Type(codec.Server, packet)
	if kind == t.Suite.Filler || len(r.replies) >= maxReplies {
		return
	}
	r.replies, r.last = append(r.replies, kind), append(r.last[:0], packet...)
	if kind == r.player.answer {
		r.answered++
	}
}

func (r *result) Closed(why error) { r.why = why }

func (r *result) unreachable() bool { return errors.Is(r.why, netem.ErrUnreachable) }

// play sends a case and waits up to patience for each answer. With record it keeps the trace.
func (p *player) play(ctx context.Context, c Case, patience time.Duration, record bool) *result {
	t, format := p.target, p.target.Scheme.Format
	loop, network := p.world(ctx, c)
	defer loop.Close()
	res := &result{player: p, trace: traces.Trace{Format: format, Secrets: t.Secrets}}
	watch := specs.NewWatch(t.Suite, t.Values, func(v specs.Violation) { res.violations = append(res.violations, v) })
	watch.Params, watch.Judges[codec.Client] = t.Params, false
	watch.Slack = func() time.Duration { return t.Values.Duration(profiles.Tolerance) + t.RTT + 2*loop.Lag() }

	loop.Run(t.Pacer.Reserve(), nil)
	conn := network.Dial(t.Endpoint, format)
	conn.Handle(res)
	conn.Impair(p.link, c.Seed)
	var frames int
	conn.Record(1, "", func(e *netem.Event) {
		if frames++; frames > 2*maxReplies {
			loop.Abort(memory.ErrFlood)
			return
		}
		if e.Frame = frames; record {
			_ = res.trace.Add(e) // the frames are bounded above
		}
		watch.Observe(e)
	})
	wait := func(done func() bool) {
		began := loop.Now()
		if loop.Run(max(began, conn.Hindrance().Horizon)+patience, func() bool { return res.why != nil || done() }) {
			res.slowest = max(res.slowest, loop.Now()-began)
		} else if !record && !p.brisk { // a target that has ignored one step mostly ignores the rest
			patience /= 2
		}
	}
	loop.Run(loop.Now()+4*patience+time.Second, func() bool { return conn.Opened() || res.why != nil })

	// A stream that ends inside a packet leaves the target waiting, so no answer is waited for.
	sent := codec.Framer{Format: format}
	var probes, answeredBeforeProbe int
	probe := format.Type(codec.Client, c.Steps[len(c.Steps)-1].Data)
	for _, step := range c.Steps {
		before := len(res.replies)
		answeredBeforeProbe = res.answered
		if step.Split > 0 && step.Split < len(step.Data) {
			conn.Send(step.Data[:step.Split])
			loop.Run(loop.Now()+splitPause, nil)
			conn.Send(step.Data[step.Split:])
		} else {
			conn.Send(step.Data)
		}
		if !t.Datagram() {
			sent.Feed(step.Data, func([]byte) {})
		}
		if format.Type(codec.Client, step.Data) == probe {
			probes++
		}
		if step.Await && len(sent.Held()) == 0 {
			wait(func() bool { return len(res.replies) > before })
		}
	}
	if len(sent.Held()) > 0 {
		patience /= 4
	}
	wait(func() bool {
		return p.brisk || res.answered >= probes && (res.answered > answeredBeforeProbe || res.answered == probes)
	})

	conn.StopRecording()
	res.verdicts = watch.Verdicts()
	conn.Handle(nil)
	if conn.Impair(netem.Link{}, 0); !t.Datagram() {
		conn.Reset() // which leaves no port in TIME_WAIT
	}
	conn.Discard()
	return res
}

func (p *player) world(ctx context.Context, c Case) (*netem.Loop, netem.Network) {
	t := p.target
	if !t.Reference {
		loop := netem.NewReal(ctx)
		return loop, netem.Sockets{Loop: loop}
	}
	loop := netem.NewVirtual(ctx)
	network := netem.NewVirtualNetwork(loop)
	env := t.Env(loop, rand.New(rand.NewPCG(c.Seed, 2)))
	env.Quirks = p.quirks
	server := t.Suite.Reference.NewServer(env)
	_, _ = network.Listen(t.Endpoint, t.Scheme.Format, func(c *netem.Conn) { c.Handle(server.Accept(c)) }) // the network is empty
	return loop, network
}

// state names the response that a case drew, coarsely enough that a new one is worth following up.
func (r *result) state(fault string) string {
	kinds := slices.Compact(slices.Clone(r.replies[max(len(r.replies)-2, 0):]))
	state := append(kinds, fault)
	if r.why != nil {
		state = append(state, "closed")
	}
	if len(r.last) > 0 && len(r.last) < 1<<10 {
		d, _ := r.player.target.Scheme.Format.Dissect(codec.Server, r.last)
		state = appendCodes(state, d.Fields)
	}
	return strings.Join(state, "|")
}

// appendCodes adds the first field that gives a result's code.
func appendCodes(state []string, fields []codec.Field) []string {
	for _, f := range fields {
		if name := strings.ToLower(f.Name); f.Value != "" && (strings.HasSuffix(name, "code") || name == "condition") {
			return append(state, f.Value)
		}
		if deeper := appendCodes(state, f.Fields); len(deeper) > len(state) {
			return deeper
		}
	}
	return state
}

func (r *result) transcript() []results.Line {
	const limit = 60
	breaks := map[int][]string{}
	for _, v := range r.violations {
		breaks[v.Frame] = append(breaks[v.Frame], v.Requirement)
	}
	return evidence.Transcript(r.trace.Format, r.trace.Events, breaks, limit)
}
