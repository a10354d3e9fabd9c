package queues

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
)

// Consumer is a subscription to a queue, or one get.
type Consumer struct {
	ID, Queue string
	// Auto asks for messages that need no acknowledgement. With Cumulative, an outcome covers the earlier deliveries.
	Auto, Cumulative bool
	// NoLocal asks for no message that its own connection has published.
	NoLocal bool
	Step    history.Step
	// A [Connection] sets Forfeits if the broker need not put back what it has sent the consumer,
	// and RejectsSingly if the broker has no cumulative rejection.
	Forfeits, RejectsSingly bool

	client *client
	queue  *queue
	once   bool // it is a get
	// started and over are set by the broker's answers, and ending by our request.
	started, ending, over bool
	served                bool // it has got a message
	holding               int
	since                 time.Duration // when it was asked for
	// excuse, if set, ends the wait for word that its queue is gone.
	excuse func()
	latest map[path]*Message
}

// path is a way by which messages keep their order.
type path struct {
	from     *client
	exchange string
	queue    *queue
	urgent   bool
}

// delivery is an entry in a consumer's hands.
type delivery struct {
	entry    *entry
	consumer *Consumer
	settle   func(Outcome, bool, func())
	size     int
	// rule is the one that another delivery of the entry would break.
	rule string

	settled bool // we have sent an outcome, perhaps in a transaction
	outcome Outcome
	covered bool // by the cumulative outcome of a later one
	proven  bool
	letter  *entry
}

func (c *Consumer) active() bool { return c.started && !c.ending && !c.once }
func (c *Consumer) idle() bool   { return len(c.client.held) == 0 || c.Auto && c.holding == 0 }
func (c *Consumer) full() bool   { return c.client.Prefetch > 0 && c.holding >= c.client.Prefetch }

// covers reports whether an outcome of the consumer's covers earlier deliveries.
func (c *Consumer) covers(o Outcome) bool { return c.Cumulative && (o == Accept || !c.RejectsSingly) }

func (c *Consumer) hasRoom() bool {
	window := pick(c.client.PrefetchSize > 0, 1, c.client.Prefetch)
	return !c.client.paused && (c.Auto || window == 0 || len(c.client.held) < window)
}

// spurns reports whether an entry is local to a consumer that wants none such. The broker may then keep it or drop it.
func (c *Consumer) spurns(e *entry) bool { return c.NoLocal && e.from.carrier == c.client.carrier }

// Cancelled takes the broker's word that it has ended the consumer.
func (c *Consumer) Cancelled() {
	if c.excuse != nil {
		c.ending, c.over = true, true
		c.excuse()
	}
}

// lingers reports whether the broker may be sending it messages that we will not see.
func (c *Consumer) lingers() bool {
	return c.ending && !c.over && (c.client.ended || !c.client.p.Channels)
}

// loses reports whether such messages may be gone for good.
func (c *Consumer) loses() bool {
	return c.Auto || c.Forfeits || !c.started && !c.client.p.Channels
}

// Receive judges a message, and has the client deal with it.
func (c *Consumer) Receive(a Arrival) {
	if d := c.client.p.arrive(c, a); d != nil && !c.client.withholding {
		c.client.settle(d, Accept)
	}
}

func (l *ledger) subscribe(c *Consumer) {
	q := c.queue
	if !q.consumed() {
		l.markDead(q)
	}
	c.since = l.Now()
	if c.NoLocal {
		q.choosy, q.leaky = true, true
		for e := range q.eachReady {
			e.doubtful = e.doubtful || c.spurns(e)
		}
	}
	q.consumers = append(slices.DeleteFunc(q.consumers, func(c *Consumer) bool { return c.over }), c)
}

// get notes a get that is on its way, and returns what to call when it is answered.
func (l *ledger) get(c *Consumer) (answered func()) {
	askedAt, alone, before := l.Now(), !c.queue.consumed(), c.client.arrivals[c.queue]
	l.subscribe(c)
	return func() {
		c.over = true
		for e := range c.queue.eachReady {
			if alone && before == c.client.arrivals[c.queue] && !c.queue.consumed() && e.firm(askedAt) && !l.mayHaveDied(e) {
				l.fail(l.Rules.Fetched, reports.Interop, e.name+" or another message from queue "+c.Queue, "%s was told that it is empty", c.client.name)
				return
			}
		}
	}
}

// arrive judges a message, and returns its delivery if that is to be settled.
func (l *ledger) arrive(c *Consumer, a Arrival) *delivery {
	if c.lingers() || c.client.ended {
		return nil // the broker may have taken it back already
	}
	l.progress++
	l.delivered, c.served = true, true
	c.client.arrivals[c.queue]++
	name, _, _ := bytes.Cut(a.Body, []byte(" "))
	m := l.messages[string(name)]
	if m == nil || !bytes.Equal(a.Body, m.Body) {
		l.fail(l.Rules.Body, reports.Corruption, "a body that was published to queue "+c.Queue, "%s got %d bytes that are none", c.client.name, len(a.Body))
		return nil
	}
	e := l.entryOf(m, c)
	if e == nil {
		return nil
	}
	l.Reached(int(e.place), min(e.deliveries, 2), history.Bit(e.exists), history.Bit(e.doubtful), history.Bit(e.failed), history.Bit(e.overflowed), len(m.Exchange), history.Bit(m.within != nil),
		history.Bit(c.Auto), history.Bit(c.Cumulative), history.Bit(c.once), min(c.holding, 2), min(c.client.Prefetch, 2), history.Bit(c.queue.source != nil), history.Bit(c.client.transaction != nil),
		history.Bit(e.Urgent), history.Bit(c.client.Carrier != nil), min(len(l.deleted), 1))
	l.checkAllowed(e, c, a)
	l.checkUnchanged(e, c, a)
	if l.found != nil {
		return nil // to settle it might be illegal too
	}
	l.proveCommitted(e)
	e.exists, e.doubtful, e.overflowed, e.holder = true, false, false, nil
	e.shuns, e.resentTo = nil, nil
	e.deliveries++
	e.acquirer = cmp.Or(e.acquirer, c)
	if a.Settle == nil {
		e.failed = true // where it may come again at all
		e.remove(l.Rules.Automatic, c.client.name+" had got it with no need to acknowledge it")
		return nil
	}
	d := &delivery{entry: e, consumer: c, settle: a.Settle, size: a.Size, rule: l.Rules.Held}
	e.place, e.holder = held, d
	c.client.held = append(c.client.held, d)
	c.holding++
	l.checkWindow(c)
	return d
}

// entryOf returns the entry that explains a delivery, or nil.
func (l *ledger) entryOf(m *Message, c *Consumer) *entry {
	q := c.queue
	e := m.entries[q]
	if original := m.entries[q.source]; e == nil && original != nil && original.place == ready && l.mayHaveDied(original) {
		e = l.deadLetter(original, "")
		e.failed = true // we cannot tell how long it has been there
	}
	if e == nil {
		l.fail(l.ruleOfStray(m, q), reports.Leak, "no "+m.name+" from queue "+q.Name+", as nothing took it there", "%s got it", c.client.name)
		return nil
	}
	if original := m.entries[q.source]; original != nil && original.place == ready {
		original.remove(l.Rules.DeadLetter, "it has become a dead letter")
	}
	return e
}

func (l *ledger) checkAllowed(e *entry, c *Consumer, a Arrival) {
	forbid := func(rule string, impact reports.Impact, because string) {
		l.fail(rule, impact, fmt.Sprintf("no %s from queue %s, as %s", e.name, c.Queue, because), "%s got it", c.client.name)
	}
	switch {
	case c.over:
		forbid(l.Rules.Unsubscribed, reports.Leak, "the subscription has ended")
	case e.place == held:
		forbid(e.holder.rule, reports.Corruption, e.holder.consumer.client.name+" holds it")
	case e.place == gone && e.rule == l.Rules.Discarded && l.RetriesDiscarded && a.Again:
	case e.place != ready && e.deliveries > 0:
		forbid(e.rule, reports.Corruption, e.because)
	case e.place != ready:
		forbid(e.rule, reports.Leak, e.because)
	case e.died != "":
		forbid(e.died, reports.Leak, e.diedOf)
	case c.client.paused && !c.once:
		forbid(l.Rules.Paused, "", "the channel is paused")
	case c.spurns(e) && c.queue.source == nil:
		forbid(l.Rules.Local, reports.Leak, "the consumer is no-local and its connection published it")
	case e.resentTo != nil && e.resentTo.active() && e.resentTo.client != c.client:
		forbid(l.Rules.Resent, "", e.resentTo.client.name+" has asked to be sent it again")
	case l.literal && e.shuns == c.client && !c.once && l.Now() < e.shunnedAt+l.Quiet():
		forbid(l.Rules.Shunned, "", "this client has just rejected it")
	}
}

func (l *ledger) checkUnchanged(e *entry, c *Consumer, a Arrival) {
	who := c.client.name
	if a.Header != e.Header {
		l.fail(l.Rules.Header, reports.Corruption, e.name+" with the header "+codec.Brief(e.Header), "%s got %s", who, codec.Brief(a.Header))
	}
	if a.First && e.deliveries > 0 && (l.Channels || e.acquirer != c) {
		l.fail(l.Rules.NotFirst, "", e.name+" marked as delivered before", "%s got it as a new message", who)
	}
	if a.Again && !e.failed {
		l.fail(pick(e.deliveries == 0, l.Rules.NotAgain, l.Rules.NotCounted), "", e.name+" with no mark of a failed delivery, as it has had none", "%s got it with one", who)
	}
	if !a.Again && e.counted {
		l.fail(l.Rules.Counted, "", e.name+" with the mark of a failed delivery, as it was given back so", "%s got it with none", who)
	}
	if c.queue.source != nil {
		return // a dead letter has come by a way of its own
	}
	if a.Compare != nil && l.found == nil {
		l.found = a.Compare(e.Message)
	}
	if a.Exchange != e.Exchange || a.Key != e.Key {
		l.fail(l.Rules.Route, reports.Corruption, e.name+" with the exchange and key that it was published with",
			"%s got it with %s and %s", who, codec.Brief(a.Exchange), codec.Brief(a.Key))
	}
	rival := func(other *Consumer) bool { return other != c && !other.over }
	if a.Again || !e.untouched() || e.within != nil || slices.ContainsFunc(c.queue.consumers, rival) {
		return // only the one reader of a queue is promised its order
	}
	l.checkRank(e, c)
	way := path{e.from, e.Exchange, c.queue, e.Urgent}
	if latest := c.latest[way]; latest != nil && latest.serial > e.serial {
		l.fail(l.Rules.Order, reports.Corruption, e.name+" before "+latest.name+", as "+e.from.name+" published them", "%s got it afterwards", who)
	}
	c.latest[way] = e.Message
}

// checkRank holds that the one reader of a queue first gets the urgent messages that were waiting when it came.
func (l *ledger) checkRank(e *entry, c *Consumer) {
	if e.Urgent || !c.queue.Priorities && !l.literal || c.client.PrefetchSize > 0 {
		return
	}
	for other := range c.queue.eachReady {
		if other.Urgent && other.firm(c.since) && !l.mayHaveDied(other) {
			l.fail(l.Rules.Outranked, "", other.name+" before "+e.name+", as it has a higher priority", "%s got %s first", c.client.name, e.name)
			return
		}
	}
}

// checkWindow takes the widest reading of a prefetch limit: that each consumer has its own, which an outcome frees as it is sent.
func (l *ledger) checkWindow(c *Consumer) {
	limit, sizeLimit := c.client.Prefetch, c.client.PrefetchSize
	if (limit == 0 || c.holding <= limit) && sizeLimit == 0 {
		return
	}
	var unsettled, size int
	for _, d := range c.client.held {
		if d.consumer == c && !d.settled {
			unsettled, size = unsettled+1, size+d.size
		}
	}
	if limit > 0 && unsettled > limit {
		l.fail(l.Rules.Prefetch, "", fmt.Sprintf("at most %d unacknowledged, as %s asked", limit, c.client.name), "it has %d", unsettled)
	}
	if sizeLimit > 0 && unsettled > 1 && size > sizeLimit {
		l.fail(l.Rules.Prefetch, "", fmt.Sprintf("at most %d bytes unacknowledged, as %s asked", sizeLimit, c.client.name), "it has %d in %d messages", size, unsettled)
	}
}

// settle notes an outcome that is on its way, and returns the deliveries that it covers.
func (l *ledger) settle(last *delivery, o Outcome) (covered []*delivery) {
	owner := last.consumer.client
	earlier := last.consumer.covers(o)
	for _, d := range owner.held {
		switch {
		case d == last:
			earlier = false
			covered = append(covered, d)
		case d.settled:
		case earlier && (l.Channels || d.consumer == last.consumer):
			covered = append(covered, d)
		case o != Accept:
			d.rule = l.Rules.RejectsOne
		}
	}
	for _, d := range covered {
		d.settled, d.outcome, d.covered = true, o, d != last
		if t := owner.transaction; t != nil && !l.SilentSettlement {
			t.deliveries, d.rule = append(t.deliveries, d), l.Rules.Held
		} else {
			l.conclude(d)
		}
	}
	return covered
}

// takeBack ends a delivery, and reports whether it was still the entry's latest.
func (d *delivery) takeBack() bool {
	owner := d.consumer.client
	if i := slices.Index(owner.held, d); i >= 0 {
		owner.held = slices.Delete(owner.held, i, i+1)
		d.consumer.holding--
	}
	return d.entry.holder == d
}

// conclude gives an outcome its effect. Until it is proven, the end of the connection may undo it.
func (l *ledger) conclude(d *delivery) {
	e, owner := d.entry, d.consumer.client
	if !d.takeBack() {
		return
	}
	switch {
	case d.outcome == Requeue, d.outcome == Fail:
		e.failed, e.counted = e.failed || l.Channels || d.outcome == Fail, d.outcome == Fail
		e.rejecters, e.queue.choosy = append(e.rejecters, owner), true
		e.shuns, e.shunnedAt = owner, l.Now()
		l.enqueue(e, l.Rules.Rejected, owner.name+" gave it back")
	case d.outcome == Discard:
		e.failed = true
		e.remove(l.Rules.Discarded, owner.name+" had rejected it for good")
		if l.RetriesDiscarded { // if it comes again, that need not be to the same client
			e.rejecters, e.queue.choosy = append(e.rejecters, owner), true
		}
		if e.queue.dead != nil {
			d.letter = l.deadLetter(e, owner.name+" rejected it")
		}
	case d.covered:
		e.remove(l.Rules.Cumulative, owner.name+" had acknowledged it along with a later one")
	default:
		e.remove(l.Rules.Acknowledged, owner.name+" had acknowledged it")
	}
	owner.unproven = append(owner.unproven, d)
}

func (l *ledger) proveSettled(deliveries []*delivery) {
	for _, d := range deliveries {
		d.proven = true
		if d.letter != nil {
			d.letter.exists = true
		}
	}
}

// release puts back what a consumer leaves unsettled.
func (l *ledger) release(d *delivery, rule, because string) {
	if d.takeBack() {
		if d.settled && !l.Channels {
			rule = l.Rules.Unsettled
		}
		d.entry.failed, d.entry.doubtful = true, d.consumer.Forfeits
		l.enqueue(d.entry, rule, d.consumer.client.name+" "+because)
	}
}

// end notes that we have asked for a consumer's end, or brought it about. Any ready message may be on its way to it.
func (l *ledger) end(c *Consumer) {
	c.ending = true
	loses := (c.lingers() || c.client.paused) && c.loses()
	c.queue.leaky = c.queue.leaky || loses
	for e := range c.queue.eachReady {
		e.failed = true
		e.doubtful = e.doubtful || loses || !l.keeps(c.queue)
	}
}

func (l *ledger) unsubscribe(c *Consumer) {
	c.Forfeits = c.Forfeits || !l.Stores // a broker that redelivers at all may do so only for a lost connection
	l.end(c)
	for _, d := range slices.Clone(c.client.held) {
		if d.consumer == c && !l.Channels {
			l.release(d, l.Rules.Requeued, "unsubscribed without acknowledging it")
		}
	}
}

// leave notes the end of a connection.
func (l *ledger) leave(c *client, orderly bool) {
	l.Reached(-1, history.Bit(orderly), min(len(c.held), 2), min(len(c.consumers), 2), history.Bit(c.transaction != nil), history.Bit(c.Confirms))
	c.ended = true
	for _, consumer := range c.consumers {
		if !consumer.over {
			l.end(consumer)
		}
	}
	if c.transaction != nil {
		l.abort(c.transaction, l.Rules.Abandoned, "its transaction was never committed")
	}
	for _, d := range slices.Clone(c.held) {
		l.release(d, l.Rules.Requeued, "left without acknowledging it")
	}
	if orderly && l.SilentSettlement {
		return
	}
	for _, d := range c.unproven {
		e := d.entry
		e.failed, e.counted = e.failed || !d.proven, e.counted && d.proven
		e.doubtful = e.doubtful || !d.proven && d.consumer.Forfeits
		if !d.proven && e.holder == d {
			l.enqueue(e, "", "")
		}
	}
	for _, m := range c.unconfirmed {
		for _, e := range m.entries {
			e.doubtful = e.doubtful || !orderly && e.deliveries == 0
		}
	}
}
