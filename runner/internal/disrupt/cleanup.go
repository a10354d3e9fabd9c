package disrupt

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/internal/sim/queueing"
)

// cleanUpTime bounds the wait for a node that is still starting, and then the removal on each node.
const cleanUpTime = 30 * time.Second

// cleanUp removes the queues, also after an interrupt. It asks every node, as each may have made its own.
func (c *campaign) cleanUp() {
	c.ctx, c.unsupported, c.round = context.WithoutCancel(c.ctx), nil, new(round)
	for _, l := range c.lanes {
		l.sending = false
		l.sender.dismiss()
	}
	if slices.ContainsFunc(c.rounds, func(r *round) bool { return r.missing > 0 && !r.drained }) {
		c.empty()
	}
	left := map[*lane]error{}
	for node := range c.nodes {
		c.dismissAll()
		for _, l := range c.lanes {
			l.receiver = &client{lane: l, purpose: queueing.Removing, node: node, wanted: true}
		}
		c.until(min(c.patience, cleanUpTime), func() bool {
			return c.all(func(l *lane) bool { return l.receiver.succeeded || !l.receiver.wanted })
		})
		for _, l := range c.lanes {
			if !l.receiver.succeeded && left[l] == nil {
				left[l] = fmt.Errorf("on node %d, %w", node+1, cmp.Or(l.receiver.trouble, errSilent))
			}
		}
	}
	c.dismissAll()
	c.pause(c.quiet / 10) // for the last goodbyes to leave
	c.noteLeft(left)
}

// empty takes what still waits after a run that was cut short, as not every queue can be removed.
func (c *campaign) empty() {
	ctx, cancel := context.WithTimeout(c.ctx, min(c.patience, cleanUpTime))
	defer cancel()
	if c.reachAll(ctx) != nil {
		return
	}
	for _, l := range c.lanes {
		l.receiver.call()
	}
	c.untilIdle(c.silence, func() bool { return !slices.ContainsFunc(c.rounds, func(r *round) bool { return r.missing > 0 }) })
}

func (c *campaign) dismissAll() {
	for _, l := range c.lanes {
		l.receiver.dismiss()
	}
	c.until(2*c.silence, func() bool {
		return c.all(func(l *lane) bool { return l.sender.visit == nil && l.receiver.visit == nil })
	})
}

func (c *campaign) noteLeft(left map[*lane]error) {
	for _, t := range c.targets {
		var names []string
		var why error
		for _, l := range c.lanes {
			if l.target == t && left[l] != nil {
				names, why = append(names, l.name), left[l]
			}
		}
		if why != nil {
			note := fmt.Sprintf("%s: the queues %s may be left: %v", t.Suite.Name, strings.Join(names, ", "), why)
			c.report.Notes = append(c.report.Notes, t.Secrets.Scrub(note))
		}
	}
}
