package amqp10

import (
	"bytes"
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// historyReceiver is a link on which a history's client receives.
type historyReceiver struct {
	*link
	client *historyClient
	// consumer is nil for a link that copies from a queue, and has got these bodies.
	consumer *queues.Consumer
	queue    string
	copied   map[string]bool

	held   []*holding // those without an outcome, oldest first
	doubts []*holding // those that the broker has yet to resume

	closed, resumable, second bool
	// paused keeps its credit from being topped up, and quiescent is set once the broker has confirmed that it has none.
	paused, quiescent bool
	partial           bool // a message has come in part
}

// holding is a delivery that has come unsettled.
type holding struct {
	*delivery
	outcome wire.State
}

// modification is what a client's outcome modified has asked for a message.
type modification struct {
	annotated bool
	barredAt  *link
}

func (c *historyClient) Subscribe(consumer *queues.Consumer, done func()) {
	step := consumer.Step
	r := &historyReceiver{client: c, consumer: consumer, resumable: c.manners.Has("resumable") && !c.hasOneChannel() && !consumer.Auto}
	r.second = step.Has("second") && !r.resumable && !consumer.Auto
	ch := c.ch
	switch {
	case c.hasOneChannel() || !r.resumable && !step.Has("session"):
	case step.Has("pipelined"):
		ch = c.sendBegin()
	default:
		ch = c.beginSession()
	}
	r.link = c.attach(ch, wire.Receiver, at(c.addresses[consumer.Queue]), func(a *wire.Attach) {
		r.describe(a)
		if !ch.begun() { // the broker's handle-max is not known yet
			a.Handle = 0
		}
	})
	c.receivers, c.consumed[consumer.Queue] = append(c.receivers, r), true
	if step.Has("pipelined") {
		r.topUp()
	}
	c.when(r.answered, func() {
		outcome := wire.KindOf(r.source().DefaultOutcome)
		consumer.Forfeits = r.Remote().SndSettleMode != wire.Some(wire.Unsettled) || outcome != wire.DescReleased && outcome != wire.DescModified
		if r.granted() {
			r.topUp()
		}
		done()
	})
	if r.second || r.resumable || step.Text("source") == "filtered" {
		r.venture("such a source")
		r.checkFilter()
	}
}

// describe makes our attach ask for what the step says.
func (r *historyReceiver) describe(a *wire.Attach) {
	source := r.consumer.Step.Text("source")
	if source != "plain" {
		offeringOutcomes(a)
	}
	if source == "filtered" {
		r.client.s.filtering(a)
	}
	if r.consumer.Auto {
		a.SndSettleMode = wire.Some(wire.Settled)
	}
	if r.second {
		secondMode(a)
	}
	if r.resumable {
		outlastingItsSession(a)
	}
}

// checkFilter holds that the source does not report a filter which the broker cannot know.
func (r *historyReceiver) checkFilter() {
	if r.source().Filter.Get(madeUpFilter) == nil {
		return
	}
	if r.tryFor(r.s.Quiet(), r.over) {
		r.s.NA("the broker refuses an unknown filter")
	}
	r.s.breach("AMQP10-2.6.3-4", "a source without the made-up filter, or a refusal", "it reports the filter as in place")
}

// Unsubscribe may end the session in place of the link, if the source ends with that.
func (c *historyClient) Unsubscribe(consumer *queues.Consumer, done func()) {
	r := c.receivers[slices.IndexFunc(c.receivers, func(r *historyReceiver) bool { return r.consumer == consumer })]
	r.closed = true
	if consumer.Step.Text("session") == "ended" && r.channel != c.ch && r.granted() && r.endsWithItsSession() {
		c.sendEnd(r.channel)
		c.when(r.channel.ended, done)
		return
	}
	r.Detach(true, nil)
	c.when(r.detached, done)
}

func (l *link) endsWithItsSession() bool {
	source := l.source()
	return source.Timeout == 0 && source.ExpiryPolicy != wire.ExpireOnConnectionClose && source.ExpiryPolicy != wire.ExpireNever
}

// consuming returns the consumers' links that are at work.
func (c *historyClient) consuming() []*historyReceiver {
	return slices.DeleteFunc(slices.Clone(c.receivers), func(r *historyReceiver) bool { return r.consumer == nil || r.closed || !r.granted() || r.over() })
}

// receive deals with what a packet has brought to the link.
func (r *historyReceiver) receive(packet wire.Packet) {
	t, ok := packet.Body.(*wire.Transfer)
	if !ok || !r.answered() || r.over() || packet.Channel != r.channel.RemoteChannel() || t.Handle != r.Remote().Handle {
		return
	}
	if r.quiescent && !r.partial {
		r.s.breach("AMQP10-2.6.7-6", "no new message after its flow with no credit", "one came")
	}
	r.partial = t.More && !t.Aborted
	for r.taken < len(r.Received) {
		r.taken++
		d := &delivery{r.Received[r.taken-1], r.link}
		switch {
		case d.Resumed():
			r.takeResumed(d)
		case r.s.isDecoy(d):
		case r.consumer == nil:
			r.takeCopy(d)
		default:
			r.deliver(d)
		}
		r.topUp()
	}
}

func (r *historyReceiver) deliver(d *delivery) {
	m := d.message()
	header, _ := m.ApplicationProperties.Get(historyHeader).(wire.String)
	a := queues.Arrival{Body: contentOf(m), Header: string(header)}
	a.Compare = func(sent *queues.Message) *reports.Failure { return compareSections(sent, d) }
	if m.Header != nil {
		a.First, a.Again = m.Header.FirstAcquirer, m.Header.DeliveryCount > 0
	}
	r.checkModified(m, a)
	if !d.Settled() {
		h := &holding{delivery: d}
		r.held = append(r.held, h)
		a.Settle = func(o queues.Outcome, cumulative bool, _ func()) { r.settle(h, o, cumulative) }
	}
	r.consumer.Receive(a)
}

// checkModified judges a message that has come back to the client which modified it.
func (r *historyReceiver) checkModified(m *wire.Message, a queues.Arrival) {
	switch asked := r.client.modified[string(a.Body)]; {
	case asked.barredAt == r.link:
		r.s.breach("AMQP10-3.4.5-2", "no message on the link that found it undeliverable", "it came again")
	case asked.barredAt != nil && !a.Again:
		r.s.breach("AMQP10-3.4.5-1", "a delivery-count that counts the failed delivery", "it is 0")
	case asked.annotated && !wire.Equal(m.MessageAnnotations.Get(annotation), modifiedAnnotation):
		r.s.breach("AMQP10-3.4.5-3", "the annotation that our outcome modified gave the message", "a message without it")
	}
}

// outcomeOf returns the state that stands for an outcome. To the checker, a message that is
// undeliverable here is one that was rejected: a node may drop it, or offer it again as having failed.
func (c *historyClient) outcomeOf(o queues.Outcome) wire.State {
	switch modified := c.step.Text("modified"); {
	case o == queues.Accept:
		return &wire.Accepted{}
	case o == queues.Requeue:
		return &wire.Released{}
	case o == queues.Fail && modified == "annotations":
		return &wire.Modified{DeliveryFailed: true, MessageAnnotations: entry(annotation, modifiedAnnotation)}
	case o == queues.Fail:
		return &wire.Modified{DeliveryFailed: true}
	case modified == "undeliverable":
		return &wire.Modified{DeliveryFailed: true, UndeliverableHere: true}
	}
	return &wire.Rejected{}
}

// settle gives a delivery an outcome and, if that is cumulative, all that came before it too.
func (r *historyReceiver) settle(last *holding, o queues.Outcome, cumulative bool) {
	c, outcome := r.client, r.client.outcomeOf(o)
	if o != queues.Accept && !slices.Contains(r.source().Outcomes, outcome.Descriptor().Symbol()) {
		c.s.NA("the source does not offer the outcome %s", showState(outcome))
	}
	c.peer.muddled = c.peer.muddled || o != queues.Accept
	end := slices.Index(r.held, last) + 1
	start := end - 1
	if cumulative {
		start = 0
	}
	var due []*holding
	for _, h := range r.held[start:end] {
		h.outcome = outcome
		if m, ok := outcome.(*wire.Modified); ok && (m.UndeliverableHere || m.MessageAnnotations != nil) {
			asked := modification{annotated: !m.UndeliverableHere}
			if m.UndeliverableHere {
				asked.barredAt = r.link
			}
			c.modified[string(contentOf(h.message()))] = asked
		}
		if !slices.Contains(r.doubts, h) {
			due = append(due, h)
		}
	}
	r.held = slices.Delete(r.held, start, end)
	r.tell(due)
	r.topUp()
}

// tell sends the outcome that some deliveries share, with one disposition for each run of ids.
func (r *historyReceiver) tell(due []*holding) {
	for len(due) > 0 {
		first, n := due[0], 1
		for n < len(due) && due[n].ID() == first.ID()+uint32(n) {
			n++
		}
		switch {
		case n > 1:
			r.channel.Send(&wire.Disposition{Role: wire.Receiver, First: first.ID(), Last: wire.Some(due[n-1].ID()), Settled: !r.second, State: first.outcome})
		case r.second:
			first.Report(first.outcome)
		default:
			first.Settle(first.outcome)
		}
		for i := 0; r.second && i < n; i++ {
			r.client.reported = append(r.client.reported, due[i].delivery)
		}
		due = due[n:]
	}
}

// topUp gives a receiver the credit that its window has room for: a narrow one at once, and a wide one in bulk.
func (r *historyReceiver) topUp() {
	const narrow = 10
	room, credit := r.client.window-len(r.held), int(r.Credit())
	switch {
	case r.closed || r.over():
	case credit < len(r.doubts): // each resumed delivery takes credit
		r.Grant(uint32(len(r.doubts)))
	case !r.paused && credit < room && (room <= narrow || credit <= room/2):
		r.Grant(uint32(room))
	}
}

// goOn ends a pause.
func (r *historyReceiver) goOn() {
	r.paused, r.quiescent = false, false
	r.topUp()
}

// drain has the link's credit used up, before it gets more.
func (r *historyReceiver) drain() {
	r.paused = true
	if r.hasCredit() {
		f := r.Flow(r.Credit())
		f.Drain = true
		r.channel.Send(f)
		r.owe("AMQP10-2.6.7-7", "messages, or a flow, that use the credit up", func() bool { return !r.hasCredit() })
	}
	r.goOn()
}

// stop takes the link's credit back, and waits for the echo which shows that it is at rest (2.6.10).
// It asks twice, as a flow of the broker's own accord may cross the first request.
func (r *historyReceiver) stop() {
	r.paused = true
	atRest := func(p wire.Packet) bool {
		f, _ := p.Body.(*wire.Flow)
		return r.isFlow(p) && f.LinkCredit.Value == 0 && !f.Drain
	}
	for range 2 {
		r.client.echo(r.channel, func() *wire.Flow { return r.Flow(0) }, atRest)
	}
	// A broker may have counted messages that still wait for a narrow window.
	r.quiescent = !r.client.manners.Has("narrow-window")
}

// stopReceivers stops each of the client's consumers until the returned function is called.
func (c *historyClient) stopReceivers() (goOn func()) {
	stopped := c.consuming()
	for _, r := range stopped {
		r.stop()
	}
	return func() {
		if len(stopped) > 0 {
			c.s.Linger()
		}
		for _, r := range stopped {
			r.goOn()
		}
	}
}

// browse attaches a link that copies from a queue, and stays. To the queue's consumers it must make no difference.
func (c *historyClient) browse(queue string) {
	r := &historyReceiver{client: c, queue: queue, copied: map[string]bool{}}
	r.link = c.attach(c.ch, wire.Receiver, at(c.addresses[queue]), copying)
	r.venture("a link that copies")
	if r.source().DistributionMode != wire.Copy {
		c.s.NA("the source does not copy messages")
	}
	c.receivers = append(c.receivers, r)
	r.topUp()
}

// takeCopy holds that a message is copied once, unless a consumer may have given it back to the queue.
func (r *historyReceiver) takeCopy(d *delivery) {
	body := string(contentOf(d.message()))
	if r.copied[body] && !r.client.consumed[r.queue] {
		r.s.breach("AMQP10-3.5.2-2", "each message copied once", "one came again")
		r.paused = true
	}
	r.copied[body] = true
	d.accept()
}

// makeNode has the broker make a node, sends a message to it, and lets it go.
func (c *historyClient) makeNode(asTarget bool) {
	const body = "to a dynamic node"
	role := wire.Receiver
	if asTarget {
		role = wire.Sender
	}
	made := c.attach(c.ch, role, dynamic)
	made.venture("a dynamic node")
	defer made.Detach(true, nil)
	node := wire.NodeOf(made.Remote().Local())
	if !node.Dynamic || node.Address == "" {
		return
	}
	out := made
	if !asTarget {
		made.Grant(1)
		out = c.attach(c.ch, wire.Sender, at(node.Address))
		out.venture("a link to a dynamic node")
		defer out.Detach(true, nil)
	}
	d := out.send(text(body))
	out.owe(delivered, "an outcome of the message to a dynamic node", d.decided)
	if asTarget || wire.KindOf(d.State()) != wire.DescAccepted {
		return
	}
	made.owe(delivered, "the message from the dynamic node", func() bool { return len(made.Received) > 0 })
	got := made.next()
	got.accept()
	if !bytes.Equal(contentOf(got.message()), []byte(body)) {
		c.s.breach("AMQP10-3.2-1", "the message that was sent to the dynamic node", "another came")
	}
}
