// Package disrupt sends messages through lasting queues while servers are stopped, killed,
// paused or cut off, and accounts for every message.
//
// The work goes in rounds of one disruption each. A round starts and ends with empty
// queues, so that a loss belongs to one disruption and can be held to what is claimed of that.
package disrupt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner/internal/health"
	"github.com/mqdrill/mqdrill/runner/internal/search"
	"github.com/mqdrill/mqdrill/specs"
)

// node is a server that can be disrupted.
type node interface {
	Can(shell.Disruption) bool
	Disrupt(context.Context, shell.Disruption) error
	Mend(context.Context) error
	// reach returns when it answers a client, or says why it does not.
	reach(context.Context) error
}

type realNode struct {
	*shell.Server
	target *specs.Target
}

func (n realNode) reach(ctx context.Context) error {
	return health.Reach(ctx, n.target, greet.NewPrefix(), shell.HookTimeout).Err()
}

// campaign is one run. All but its hooks happens on its loop.
type campaign struct {
	search.Options
	ctx     context.Context
	loop    *netem.Loop
	network netem.Network
	rand    *rand.Rand
	report  *results.Report
	targets []*specs.Target
	nodes   []node
	kinds   []shell.Disruption
	claim   profiles.Durability

	patience, quiet time.Duration
	// silence is how long a client stays with a node that does not serve it during a disruption.
	silence time.Duration

	lanes  []*lane
	rounds []*round
	round  *round // the latest
	// disrupted is set from the start of a disruption until its node answers again.
	disrupted bool
	// unsupported is why the queues cannot be had as the profile asks for them.
	unsupported error
	// progress is when a message last came for the first time.
	progress time.Duration
	// nextDial is when the profile's limit allows another connection.
	nextDial time.Duration
}

// The defaults of the profile's durability section. Brokers commonly keep 1,000 messages for a client.
const (
	defaultBacklog = 400
	defaultOutage  = 2 * time.Second
)

// Run disrupts the servers of targets that have answered a hello, which are the versions at one address, and fills in the report.
func Run(ctx context.Context, o search.Options, kinds []shell.Disruption, targets []*specs.Target, report *results.Report) {
	loop := netem.NewReal(context.WithoutCancel(ctx)) // it has to mend and clean up after an interrupt
	defer loop.Close()
	c := &campaign{Options: o, ctx: ctx, loop: loop, network: netem.Sockets{Loop: loop}, report: report, targets: targets, kinds: kinds}
	for _, t := range protocols.Servers(targets[0]) {
		c.nodes = append(c.nodes, realNode{t.Server, t})
	}
	c.run()
}

func (c *campaign) run() {
	t := c.targets[0]
	c.rand, c.claim = rand.New(rand.NewPCG(c.Seed, 0)), t.Profile.Durability
	c.claim.Backlog, c.claim.Outage = cmp.Or(c.claim.Backlog, defaultBacklog), cmp.Or(c.claim.Outage, defaultOutage)
	c.patience, c.quiet = t.Values.Duration(profiles.Patience), t.Values.Duration(profiles.Quiet)
	c.silence = 2*c.quiet + 8*(t.RTT+c.Link.Up.Delay+c.Link.Down.Delay)
	c.openLanes()
	c.tick()
	err := c.playRounds()
	if err != nil && c.ctx.Err() == nil {
		c.report.Problems = append(c.report.Problems, t.Secrets.Scrub(err.Error()))
	}
	c.account()
	c.cleanUp()
}

func (c *campaign) playRounds() error {
	next := c.schedule()
	err := c.play(&round{})
	for err == nil && c.goesOn() {
		err = c.play(next())
	}
	if err != nil {
		return err
	}
	if err := c.drainPatiently(c.rounds); err != nil {
		return err
	}
	c.pause(c.quiet) // for duplicates, and messages of unknown outcome
	return c.stopped()
}

// goesOn reports whether there is another round. Each kind of disruption gets one, however short the time.
func (c *campaign) goesOn() bool {
	played := len(c.rounds) - 1
	return played < len(c.kinds) || (c.Cases == 0 || played < c.Cases) && (c.Time == 0 || c.loop.Now() < c.Time)
}

// schedule returns what draws the rounds. The kinds take turns, and so do the nodes within each
// kind. It has a source of its own, so that a seed gives the same rounds however the clients fare.
func (c *campaign) schedule() func() *round {
	r := rand.New(rand.NewPCG(c.Seed, 1))
	var kinds []int
	nodes := map[shell.Disruption][]int{}
	return func() *round {
		if len(kinds) == 0 {
			kinds = r.Perm(len(c.kinds))
		}
		kind := c.kinds[kinds[0]]
		if len(nodes[kind]) == 0 {
			nodes[kind] = slices.DeleteFunc(r.Perm(len(c.nodes)), func(i int) bool { return !c.nodes[i].Can(kind) })
		}
		next := &round{kind: kind, node: nodes[kind][0], shift: r.IntN(len(c.nodes))}
		next.lead = time.Duration(r.Int64N(int64(c.quiet)))
		next.hold = c.claim.Outage/2 + time.Duration(r.Int64N(int64(c.claim.Outage/2)+1))
		kinds, nodes[kind] = kinds[1:], nodes[kind][1:]
		return next
	}
}

// stopped says why the work cannot go on, or is nil.
func (c *campaign) stopped() error { return cmp.Or(c.ctx.Err(), c.unsupported) }

// until lets the clients work for at most a time, and reports whether done came true.
func (c *campaign) until(most time.Duration, done func() bool) bool {
	c.loop.Run(c.loop.Now()+most, func() bool { return c.stopped() != nil || done() })
	return c.stopped() == nil && done()
}

func (c *campaign) pause(d time.Duration) { c.until(d, func() bool { return false }) }

// meanwhile lets the clients work while something slow is done to a server.
func (c *campaign) meanwhile(act func() error) (err error) {
	if c.loop.Virtual() {
		return act()
	}
	var done atomic.Bool
	go func() {
		err = act()
		done.Store(true)
	}()
	c.loop.Run(netem.Forever, done.Load)
	return err
}

// reachAll says which nodes do not answer.
func (c *campaign) reachAll(ctx context.Context) error {
	return c.meanwhile(func() (all error) {
		for i, n := range c.nodes {
			if err := n.reach(ctx); err != nil {
				all = errors.Join(all, fmt.Errorf("node %d does not answer: %w", i+1, err))
			}
		}
		return all
	})
}

// tick drives the clients, and sets the pace of the senders.
func (c *campaign) tick() {
	const every = 20 * time.Millisecond
	for _, l := range c.lanes {
		l.sender.tend()
		l.receiver.tend()
		l.send()
	}
	c.loop.After(every, c.tick)
}
