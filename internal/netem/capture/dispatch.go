package capture

import (
	"cmp"
	"slices"

	"github.com/mqdrill/mqdrill/netem"
)

// A batch is handed over, between two frames, once it has this many events or bytes.
const batchEvents, batchBytes = 2048, 256 << 10

// dispatch hands events to their observers in batches. In a long capture a second goroutine does that while the next batch is read.
// The sniffer holds a flow's first packets back, so each batch is put in the order of its frames, for the rules that span flows.
type dispatch struct {
	open    func(*Flow) func(*netem.Event)
	filling *batch
	// full and empty are nil until a batch has filled up.
	full, empty chan *batch
}

// outlet is where one flow's events go.
type outlet struct {
	flow    *Flow
	observe func(*netem.Event) // set by the goroutine that calls it
	place   int                // of its latest event
}

type batch struct {
	opened   []*outlet
	events   []queued
	data     []byte
	unsorted bool
}

type queued struct {
	netem.Event
	to *outlet
	// place is its frame, unless that would put it before an earlier event of its flow.
	place int
}

func (d *dispatch) newOutlet(f *Flow) *outlet {
	to := &outlet{flow: f}
	d.filling.opened = append(d.filling.opened, to)
	return to
}

// add takes an event whose data is valid during the call only. now is the frame that is being read.
func (d *dispatch) add(to *outlet, e *netem.Event, now int) {
	if len(e.Data) >= batchBytes { // a copy would double what the flow holds
		d.drain()
		to.observe(new(*e))
		return
	}
	b := d.filling
	to.place = max(to.place, cmp.Or(e.Frame, now))
	b.unsorted = b.unsorted || len(b.events) > 0 && to.place < b.events[len(b.events)-1].place
	b.events = append(b.events, queued{*e, to, to.place})
	if e.Data != nil {
		start := len(b.data)
		b.data = append(b.data, e.Data...)
		b.events[len(b.events)-1].Data = slices.Clip(b.data[start:])
	}
}

// passFull hands the batch over if it is full.
func (d *dispatch) passFull() {
	if len(d.filling.events) < batchEvents && len(d.filling.data) < batchBytes {
		return
	}
	const spare = 2
	if d.full == nil {
		d.full, d.empty = make(chan *batch, spare), make(chan *batch, spare+1)
		for range spare {
			d.empty <- new(batch)
		}
		go func() {
			for b := range d.full {
				d.empty <- b.deliver(d.open)
			}
		}()
	}
	d.full <- d.filling
	d.filling = <-d.empty
}

// drain returns once the observers have had every event.
func (d *dispatch) drain() {
	var idle []*batch
	for range cap(d.full) {
		idle = append(idle, <-d.empty)
	}
	d.filling.deliver(d.open)
	for _, b := range idle {
		d.empty <- b
	}
}

func (d *dispatch) close() {
	d.drain()
	if d.full != nil {
		close(d.full)
	}
}

// deliver empties the batch, and returns it.
func (b *batch) deliver(open func(*Flow) func(*netem.Event)) *batch {
	for _, to := range b.opened {
		to.observe = open(to.flow)
	}
	if b.unsorted {
		slices.SortStableFunc(b.events, func(x, y queued) int { return cmp.Compare(x.place, y.place) })
	}
	for i := range b.events {
		b.events[i].to.observe(&b.events[i].Event)
	}
	clear(b.opened)
	clear(b.events)
	*b = batch{opened: b.opened[:0], events: b.events[:0], data: b.data[:0]}
	if cap(b.events) > 4*batchEvents || cap(b.data) > 4*batchBytes {
		*b = batch{}
	}
	return b
}
