package disrupt

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/simulation"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/runner/internal/search"
)

// round is one disruption, and the messages that are sent around it. The first round has none.
type round struct {
	kind shell.Disruption
	node int
	// shift moves the clients on from the nodes on which their queues were made.
	shift int
	// lead is the time from there being a backlog to the disruption, and hold from its being noticed to its undoing.
	lead, hold time.Duration

	simulation.Round
	// missing counts its messages that were acknowledged and have not come.
	missing int64
	// drained is set once those have had the whole patience.
	drained bool
	log     []event
}

// event is a line of a round's story.
type event struct {
	at time.Duration
	// lane is nil for what we did to a server.
	lane *lane
	text string
}

func (c *campaign) note(l *lane, format string, args ...any) {
	const most = 1000
	if l == nil || len(c.round.log) < most {
		c.round.log = append(c.round.log, event{c.loop.Now(), l, fmt.Sprintf(format, args...)})
	}
}

func (r *round) String() string {
	if r.kind == "" {
		return "no disruption"
	}
	return fmt.Sprintf("the %s of node %d", r.kind, r.node+1)
}

// play plays a round. Its error is why there can be no further one.
func (c *campaign) play(r *round) error {
	r.Claimed = slices.Contains(c.claim.Survives, r.kind) || r.kind == "" && len(c.claim.Survives) > 0
	c.rounds, c.round = append(c.rounds, r), r
	if err := c.buildBacklog(); err != nil {
		return err
	}
	if r.kind != "" {
		if err := c.strike(); err != nil {
			return err
		}
	}
	failed := c.recover()
	if err := c.drain(failed != nil); err != nil {
		return err
	}
	if c.Status != nil {
		latest := fmt.Sprintf("%s missing after %v", words.Count(int(r.missing), "message"), r)
		c.Status(search.Status{Latest: latest, Elapsed: c.loop.Now()})
	}
	return failed
}

// all reports whether something holds for every lane.
func (c *campaign) all(holds func(*lane) bool) bool {
	return !slices.ContainsFunc(c.lanes, func(l *lane) bool { return !holds(l) })
}

// require waits until something holds for every lane. Its error names one for which it does not.
func (c *campaign) require(what string, holds func(*lane) bool) error {
	if c.until(c.patience, func() bool { return c.all(holds) }) || c.stopped() != nil {
		return c.stopped()
	}
	l := c.lanes[slices.IndexFunc(c.lanes, func(l *lane) bool { return !holds(l) })]
	return fmt.Errorf("%s: %s within %v (%s); %v, and %v", l.suite(), what, c.patience, profiles.Patience.Key, l.sender, l.receiver)
}

// buildBacklog puts every client on its node, and returns when messages wait for the receivers that are away.
func (c *campaign) buildBacklog() error {
	const enough = 10
	r := c.round
	for _, l := range c.lanes {
		l.begin(r)
	}
	if err := c.require("no queue could be subscribed to", func(l *lane) bool { return l.receiver.ready() }); err != nil {
		return err
	}
	if r.kind == "" {
		c.pause(c.targets[0].Values.Duration(profiles.Settle))
	}
	for _, l := range c.lanes {
		if l.away {
			l.receiver.dismiss()
		}
		l.sender.call()
	}
	err := c.require("messages were not acknowledged", func(l *lane) bool {
		return l.acknowledged >= min(enough, c.claim.Backlog) && (!l.away || l.receiver.visit == nil)
	})
	c.pause(r.lead)
	return err
}

// strike brings the round's disruption about, and undoes it whatever happens.
func (c *campaign) strike() error {
	r, n := c.round, c.nodes[c.round.node]
	if err := c.stopped(); err != nil {
		return err
	}
	began := c.loop.Now()
	r.Disruption, r.Node, r.At, r.Backlog = string(r.kind), r.node+1, began.Seconds(), r.missing
	c.note(nil, "%v begins, with %s acknowledged and not yet delivered", r, words.Count(int(r.missing), "message"))
	c.disrupted = true
	defer func() { c.disrupted = false }()
	err := c.meanwhile(func() error { return n.Disrupt(c.ctx, r.kind) })
	if err == nil && c.until(c.patience, func() bool { return r.Struck }) {
		c.report.Stats.Cases++
		c.pause(r.hold)
	} else if err == nil {
		err = fmt.Errorf("no client of that node noticed it within %v, so its hook seems to do nothing", c.patience)
	}
	r.Seconds = (c.loop.Now() - began).Seconds()
	c.note(nil, "we undo %v", r)
	if mending := c.meanwhile(func() error { return n.Mend(context.WithoutCancel(c.ctx)) }); err == nil {
		err = mending
	}
	if err == nil {
		err = c.reachAll(c.ctx)
	}
	if err != nil {
		return fmt.Errorf("%v: %w", r, err)
	}
	c.note(nil, "every node answers")
	return c.stopped()
}

// recover calls the receivers back, and waits until a new message has passed every queue.
func (c *campaign) recover() error {
	r := c.round
	for _, l := range c.lanes {
		l.fresh = len(l.messages)
		l.receiver.call()
	}
	if r.kind == "" {
		return c.require("with no disruption, messages did not get through", (*lane).works)
	}
	// A connection may have been left hanging by the disruption, which is no loss.
	if !c.until(c.patience/3, func() bool { return c.all((*lane).works) }) {
		for _, l := range c.lanes {
			if !l.works() {
				c.note(l, "no new message has come, so its clients connect again")
				l.sender.leave()
				l.receiver.leave()
			}
		}
	}
	if err := c.require(fmt.Sprintf("after %v, no new message got through", r), (*lane).works); err != nil {
		return err
	}
	r.Recovery = c.loop.Now().Seconds() - r.At - r.Seconds
	c.note(nil, "a new message has passed every queue")
	return nil
}

// drain ends the sending, and collects the round's messages. The next disruption must not
// meet one that a claim covers, so those get the whole patience now, and the others at the end.
func (c *campaign) drain(last bool) error {
	r := c.round
	for _, l := range c.lanes {
		l.sending = false
	}
	c.until(c.silence, func() bool { return c.all(func(l *lane) bool { return l.sender.unanswered() == 0 }) })
	for _, l := range c.lanes {
		l.sender.dismiss()
	}
	c.until(c.silence, func() bool { return c.all(func(l *lane) bool { return l.sender.visit == nil }) })
	complete := func() bool { return r.missing == 0 }
	c.untilIdle(c.quiet, complete)
	// A server may resend only on a new connection, or keep a message on one node alone.
	for i := 0; i < len(c.nodes) && r.kind != "" && !complete(); i++ {
		for _, l := range c.lanes {
			l.receiver.moveOn()
		}
		c.until(c.patience, func() bool { return c.all(func(l *lane) bool { return l.receiver.ready() }) })
		c.untilIdle(c.quiet, complete)
	}
	switch {
	case last:
		return c.drainPatiently(c.rounds)
	case r.Claimed:
		return c.drainPatiently([]*round{r})
	}
	return c.stopped()
}

// drainPatiently waits until some rounds' messages have come, or nothing has for the whole patience. Only then are they lost.
func (c *campaign) drainPatiently(rounds []*round) error {
	awaited := slices.DeleteFunc(slices.Clone(rounds), func(r *round) bool { return r.drained || r.missing == 0 })
	complete := func() bool { return !slices.ContainsFunc(awaited, func(r *round) bool { return r.missing > 0 }) }
	c.untilIdle(c.patience, complete)
	if !complete() && c.stopped() == nil {
		if err := c.reachAll(c.ctx); err != nil { // a node that is down may still have them
			return err
		}
		c.note(nil, "nothing more has come for %v", c.patience)
	}
	if err := c.stopped(); err != nil {
		return err
	}
	for _, r := range awaited {
		r.drained = true
	}
	return nil
}

// untilIdle waits until done is true, or no new message has come for a time.
func (c *campaign) untilIdle(idle time.Duration, done func() bool) {
	c.progress = c.loop.Now()
	for !done() && c.stopped() == nil && c.loop.Now() < c.progress+idle {
		c.until(c.progress+idle-c.loop.Now(), done)
	}
}
