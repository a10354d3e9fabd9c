package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

type phase uint8

const (
	gathering phase = iota // the devices that are there from the start connect and subscribe
	running
	draining // nothing new is sent but replies
	leaving  // nothing is counted
)

// Fleet is a plan that is ready to run, once.
type Fleet struct {
	plan    Plan
	loop    *netem.Loop
	network netem.Network
	result  Result
	failure error // why it ended early

	groups  []*group
	devices []*device
	bridges []*sim.Bridge
	streams []*stream
	filters map[*sim.DeviceTraits]*filters // nil is the key of the topics that protocols share
	ears    int
	pairs   int
	replies map[replyKey]*stream
	// A message without a stamp is known by its topic, and a will by its payload too.
	unstamped map[string]*Traffic
	wills     map[[2]string]*Traffic

	phase       phase
	start, end  time.Duration
	restored    time.Duration // when the last outage is over
	progress    time.Duration // when what the phase waits for last came nearer
	unready     int
	lastStep    int
	outstanding int64 // deliveries and acknowledgements
	open        int
	closing     []*netem.Conn

	stamper stamper
	values  values
	buffer  []byte
}

// New checks a plan and lays out its devices. Nothing is sent yet.
func New(loop *netem.Loop, network netem.Network, plan Plan) (*Fleet, error) {
	if plan.Duration < time.Millisecond || plan.Duration > MaxDuration {
		return nil, fmt.Errorf("the duration is from 1ms to %.0fh", MaxDuration.Hours())
	}
	f := &Fleet{
		plan: plan, loop: loop, network: network, stamper: stamper{key: crc32.ChecksumIEEE([]byte(plan.Prefix))},
		filters: map[*sim.DeviceTraits]*filters{}, replies: map[replyKey]*stream{}, unstamped: map[string]*Traffic{}, wills: map[[2]string]*Traffic{},
	}
	if err := f.compile(); err != nil {
		return nil, err
	}
	return f, f.populate()
}

// Run carries out the plan, or as much as the loop's context allows. In real time it
// then removes the devices' sessions and retained messages, even if it was interrupted.
func (f *Fleet) Run() *Result {
	if f.gather() {
		f.begin()
		before := f.loop.Busy()
		f.loop.Run(f.end, nil)
		f.result.Busy = (f.loop.Busy() - before).Seconds() / f.plan.Duration.Seconds()
		f.phase, f.progress = draining, max(f.loop.Now(), f.restored)
		if f.await(f.plan.Drain, func() bool { return f.outstanding == 0 && f.unready == 0 && f.loop.Now() >= f.progress+f.afterglow() }) {
			f.sample()
		}
	}
	f.phase = leaving
	f.conclude()
	if !f.loop.Virtual() {
		f.leave()
	}
	return &f.result
}

// afterglow is how long the fleet listens for duplicates once everything has come.
func (f *Fleet) afterglow() time.Duration {
	if f.pairs == 0 {
		return time.Millisecond // for a last message whose timer is a little late
	}
	return min(f.plan.Drain/20, 15*time.Second)
}

// await runs the loop until done, or until there has been no progress for so long.
func (f *Fleet) await(patience time.Duration, done func() bool) bool {
	const glance = 10 * time.Millisecond
	for !done() {
		now := f.loop.Now()
		if f.loop.Err() != nil || now >= f.progress+patience {
			return false
		}
		f.loop.Run(now+min(max(glance, patience/1000), time.Second), nil)
	}
	return true
}

// switchOnAt is when a device is switched on, from the start of the clock.
func (d *device) switchOnAt() time.Duration {
	return d.Start + time.Duration(float64(d.Ramp)*float64(d.n)/float64(d.Count))
}

func (f *Fleet) gather() bool {
	var at time.Duration
	for _, d := range f.devices {
		if d.Start+d.Ramp == 0 {
			f.unready++
			f.loop.After(at, func() {
				if f.phase == gathering {
					f.progress = f.loop.Now()
					d.switchOn()
				}
			})
			at += f.plan.Pace
		}
	}
	f.progress = f.loop.Now()
	return f.await(f.plan.Patience+f.plan.Pace, func() bool { return f.unready == 0 })
}

// after calls do at a time from the start of the clock, unless the fleet has left.
func (f *Fleet) after(at time.Duration, do func()) {
	f.loop.After(f.start+at-f.loop.Now(), func() {
		if f.phase != leaving {
			do()
		}
	})
}

// begin starts the clock.
func (f *Fleet) begin() {
	f.phase, f.start = running, f.loop.Now()
	f.end = f.start + f.plan.Duration
	for _, o := range f.plan.Outages {
		f.restored = max(f.restored, f.start+o.At+o.Length)
	}
	for _, g := range f.groups {
		g.scheduleOutages()
	}
	for step := range 2 * Steps {
		f.after(time.Duration(step+1)*(f.plan.Duration/Steps)-1, f.sample)
	}
	for _, d := range f.devices {
		if d.peer == nil {
			f.unready++
			f.after(d.switchOnAt(), d.switchOn)
		} else if d.up {
			d.announce()
		}
		for _, s := range d.senders {
			s.start(f.start + d.switchOnAt())
		}
	}
}

func (f *Fleet) step(at time.Duration) int {
	since, length := max(at-f.start, 0), f.plan.Duration/Steps
	if begins := time.Duration(f.lastStep) * length; since < begins || since >= begins+length { // a division is slow
		f.lastStep = int(min(since/length, 2*Steps))
	}
	return f.lastStep
}

func (f *Fleet) sample() {
	for _, g := range f.groups {
		// A timer that ran late fills in the steps that it missed.
		for len(g.result.Online) <= min(f.step(f.loop.Now()), 2*Steps-1) {
			g.result.Online = append(g.result.Online, g.online)
		}
	}
}

// mostGaps shares out some 32 MiB among the pairs.
func (f *Fleet) mostGaps() int { return min(max(4<<20/f.pairs, 16), 1<<16) }

func (f *Fleet) conclude() {
	r := &f.result
	note := func(when bool, format string, args ...any) {
		if when {
			r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
		}
	}
	note(f.loop.Err() != nil && f.end > 0, "the run was cut short: what was on its way counts as lost, and rates are over the whole duration")
	for _, t := range r.Traffic {
		t.Lost, t.Span = t.Expected-t.Delivered, max(t.Span, f.plan.Duration)
		for len(t.LostBy) > 0 && t.LostBy[len(t.LostBy)-1] == 0 {
			t.LostBy = t.LostBy[:len(t.LostBy)-1]
		}
		note(t.Failed > 0, "%s: %d failed, the first because %v", t.Name, t.Failed, t.failure)
		note(t.downgraded > 0, "%s: %d were delivered below QoS %d, so the figures are those of a lower QoS", t.Name, t.downgraded, t.QoS)
		note(t.forgotten > 0, "%s: %d came too late to be told from duplicates, and count as neither delivered nor duplicated", t.Name, t.forgotten)
	}
	for _, g := range f.groups {
		var failed int
		var why error
		for _, d := range g.devices {
			if d.own {
				g.result.Devices++
			}
			if d.peer != nil && !d.ready {
				failed, why = failed+1, cmp.Or(why, d.why)
			}
		}
		if failed > 0 && f.loop.Err() == nil {
			r.Problems = append(r.Problems, fmt.Sprintf("%d of the %d devices of %s never connected and subscribed: %v",
				failed, len(g.devices), g.Name, cmp.Or(why, errors.New("no answer came"))))
		}
	}
	if f.failure != nil {
		r.Problems = append(r.Problems, f.failure.Error())
	}
}

// abort ends the run early.
func (f *Fleet) abort(why error) {
	f.failure = cmp.Or(f.failure, why)
	f.loop.Abort(why)
}

// leave takes away what the fleet has put on the server.
func (f *Fleet) leave() {
	f.loop.Revive(context.Background())
	for _, g := range f.groups {
		g.outages, g.link = 0, netem.Link{}
		g.restore()
	}
	var uncleared int
	var keepers []*device
	f.recall()
	for _, d := range f.devices {
		if d.joined && d.Persistent {
			d.switchOn()
			keepers = append(keepers, d)
		}
		for _, topic := range d.retained() {
			uncleared++
			d.switchOn()
			d.peer.Publish(sim.Message{Topic: topic, QoS: 1, Retain: true}, func(err error) {
				if f.progress = f.loop.Now(); err == nil {
					uncleared--
				}
			})
		}
	}
	// A device that the server keeps turning away reports each attempt, which is no reason to wait for ever.
	deadline := f.loop.Now() + 4*f.plan.Patience
	f.progress = f.loop.Now()
	f.await(f.plan.Patience, func() bool {
		keepers = slices.DeleteFunc(keepers, func(d *device) bool { return d.up })
		return uncleared+len(keepers) == 0 || f.loop.Now() > deadline
	})
	if uncleared+len(keepers) > 0 {
		f.result.Notes = append(f.result.Notes, fmt.Sprintf("%d retained messages and %d sessions may be left on the server, which did not answer in the end", uncleared, len(keepers)))
	}
	for _, d := range f.devices {
		if d.peer != nil {
			d.peer.Close()
		}
	}
	f.progress = f.loop.Now()
	f.await(f.plan.Patience/2, func() bool {
		f.closing = slices.DeleteFunc(f.closing, (*netem.Conn).Finished)
		return f.open+len(f.closing) == 0 || f.loop.Now() > deadline+f.plan.Patience
	})
	for _, d := range f.devices {
		if d.conn != nil {
			d.conn.Discard()
		}
	}
}

// recall cleans the links, and switches off the devices that are backing off, so that they can start afresh at once.
func (f *Fleet) recall() {
	const settle = 250 * time.Millisecond // closing may take a connection of its own, which must not meet the new one
	until := f.loop.Now()
	for _, d := range f.devices {
		if d.conn != nil {
			d.impair()
		}
		if peer := d.peer; peer != nil && d.joined && !d.up {
			d.peer, until = nil, f.loop.Now()+settle
			peer.Close()
		}
	}
	f.loop.Run(until, nil)
}

// retained returns the topics on which the device may have left a retained message.
func (d *device) retained() (topics []string) {
	for _, s := range d.senders {
		for _, st := range s.streams {
			if s.Retain && st.seq > 0 && d.joined {
				topics = append(topics, st.topic)
			}
		}
	}
	if d.will != nil && d.will.Retain && d.own && d.joined && d.why != nil {
		topics = append(topics, d.lastWords().Topic)
	}
	return topics
}
