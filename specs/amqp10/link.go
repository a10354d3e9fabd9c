package amqp10

import (
	"bytes"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// Link is our end of a link.
type Link struct {
	*Channel
	Local, Remote *wire.Attach
	// Detaching is the target's detach.
	Detaching *wire.Detach
	// Flows are the target's for this link.
	Flows []*wire.Flow
	// Deliveries are those that have begun on the link, in either direction.
	Deliveries []*Delivery

	count, limit uint32
	taken        int
	detachSent   bool
}

// Delivery is a message on its way to or from the target.
type Delivery struct {
	link    *Link
	ID      uint32
	Tag     []byte
	Payload []byte
	Frames  int
	// State and Settled are what the target has said of it.
	State    wire.State
	Settled  bool
	Resumed  bool
	Complete bool
}

func (d *Delivery) update(state wire.State, settled bool) {
	if d.Settled = d.Settled || settled; state != nil {
		d.State = state
	}
}

// Granted reports whether the target has answered our attach with a terminus.
func (l *Link) Granted() bool {
	return l.Remote != nil && l.Remote.Local() != nil && l.Detaching == nil
}

func (l *Link) attached() bool { return l.Granted() && !l.detachSent && l.Ending == nil && !l.over() }

// Detach sends our detach.
func (l *Link) Detach(closed bool) {
	if !l.detachSent {
		l.detachSent = true
		l.Say(&wire.Detach{Handle: l.Local.Handle, Closed: closed})
	}
}

// Suspend detaches without closing, and makes the spec na unless the target does the same.
func (l *Link) Suspend() {
	l.Detach(false)
	if !l.Soon(func() bool { return l.Detaching != nil }) || l.Detaching.Closed {
		l.s.NA("the target does not detach a link without closing it")
	}
}

// Wait waits up to d for done, unless the link is over first, and returns done.
func (l *Link) Wait(d time.Duration, done func() bool) bool {
	l.Channel.Wait(d, func() bool { return done() || l.Detaching != nil })
	return done()
}

// Until is Wait for a duty with no deadline.
func (l *Link) Until(done func() bool) bool { return l.Wait(l.s.Patience(), done) }

// MustDetach fails the spec unless the target detaches the link with an error condition.
func (l *Link) MustDetach(condition wire.Symbol) {
	l.Soon(func() bool { return l.Detaching != nil })
	l.s.Require(l.Detaching != nil && l.Detaching.Error.Is(condition), "detach with "+string(condition), "%s", l.trouble())
}

// LinkFlow returns a flow with the link's state.
func (l *Link) LinkFlow(credit uint32) *wire.Flow {
	f := l.Flow()
	f.Handle, f.LinkCredit = wire.Some(l.Local.Handle), wire.Some(credit)
	f.DeliveryCount = wire.Opt[uint32]{Value: l.count, Set: l.Remote != nil || l.Local.Role == wire.Sender}
	return f
}

// Credit sets a receiving link's credit.
func (l *Link) Credit(n uint32) { l.Say(l.LinkFlow(n)) }

func (l *Link) onFlow(f *wire.Flow) {
	l.Flows = append(l.Flows, f)
	if l.Local.Role == wire.Receiver {
		l.count = f.DeliveryCount.Or(l.count)
	} else if f.LinkCredit.Set {
		l.limit = f.DeliveryCount.Or(l.Local.InitialDeliveryCount.Value) + f.LinkCredit.Value
	}
}

func (l *Link) onTransfer(t *wire.Transfer) {
	if n := len(l.Deliveries); n == 0 || l.Deliveries[n-1].Complete {
		l.Deliveries = append(l.Deliveries, &Delivery{link: l, ID: t.DeliveryID.Value, Tag: t.DeliveryTag, Resumed: t.Resume})
		l.count++
	}
	d := l.Deliveries[len(l.Deliveries)-1]
	d.update(t.State, t.Settled.Value)
	d.Payload, d.Frames, d.Complete = append(d.Payload, t.Payload...), d.Frames+1, !t.More
	if t.Aborted {
		l.Deliveries = l.Deliveries[:len(l.Deliveries)-1]
	}
}

// Within returns the next message that the target sends within d, or nil.
func (l *Link) Within(d time.Duration) *Delivery {
	if !l.Wait(d, func() bool { return l.taken < len(l.Deliveries) && l.Deliveries[l.taken].Complete }) {
		return nil
	}
	l.taken++
	return l.Deliveries[l.taken-1]
}

// Next returns the next message that the target sends.
func (l *Link) Next() *Delivery {
	d := l.Within(l.s.Patience())
	if d == nil {
		l.s.stuck(l.Peer, "sent a message")
	}
	return d
}

// Take gives credit for one message, and returns it.
func (l *Link) Take() *Delivery {
	l.Credit(1)
	return l.Next()
}

// Hold is Take for a spec that needs the message to be unsettled.
func (l *Link) Hold() *Delivery {
	d := l.Take()
	if d.Settled {
		l.s.NA("the target sends its messages settled")
	}
	return d
}

// Message decodes the payload. The monitor reports it if it is malformed.
func (d *Delivery) Message() *wire.Message {
	m, _ := wire.DecodeMessage(d.Payload)
	return &m
}

// Header returns the message's header, or the defaults.
func (d *Delivery) Header() wire.Header {
	if h := d.Message().Header; h != nil {
		return *h
	}
	return wire.Header{}
}

// Body returns the message's data.
func (d *Delivery) Body() string { return string(bytes.Join(d.Message().Data, nil)) }

// Tell sends our state of the delivery.
func (d *Delivery) Tell(state wire.State, settled bool) {
	d.link.Say(&wire.Disposition{Role: d.link.Local.Role, First: d.ID, Settled: settled, State: state})
}

// Settle settles a message that we received, with an outcome.
func (d *Delivery) Settle(outcome wire.State) {
	if !d.Settled {
		d.Tell(outcome, true)
	}
}

// Accept settles a message that we received as accepted.
func (d *Delivery) Accept() { d.Settle(&wire.Accepted{}) }

// Start waits for credit, and returns a new delivery of ours with its first transfer, which is not sent yet.
func (l *Link) Start() (*Delivery, *wire.Transfer) {
	// A receiver may grant 2^32-1, which serial number arithmetic cannot tell from a debt of one.
	if !l.Until(func() bool { return l.limit != l.count }) {
		l.s.stuck(l.Peer, "gave credit")
	}
	l.s.links++
	d := &Delivery{link: l, ID: l.nextDelivery, Tag: []byte("t" + strconv.Itoa(l.s.links))}
	l.nextDelivery++
	l.count++
	l.Deliveries, l.s.sent = append(l.Deliveries, d), true
	t := &wire.Transfer{Handle: l.Local.Handle, DeliveryID: wire.Some(d.ID), DeliveryTag: d.Tag, MessageFormat: wire.Some[uint32](0)}
	t.Settled = wire.Some(l.Local.SndSettleMode == wire.Some(wire.Settled))
	return d, t
}

// Transfer sends one frame, when the target's window has room for it.
func (l *Link) Transfer(t *wire.Transfer) {
	if !l.Until(func() bool { return l.sendLimit != l.nextOut }) {
		l.s.stuck(l.Peer, "opened its incoming window")
	}
	t.Handle = l.Local.Handle
	l.nextOut++
	l.Say(t)
}

// frameRoom is how much payload fits in a frame beside any transfer of ours.
func (l *Link) frameRoom() int { return int(min(l.Peer.Remote.FrameLimit(), 1<<20)) - 128 }

// Finish sends a payload behind a first transfer, in frames of at most size bytes of it. It stops if the link does.
func (l *Link) Finish(t *wire.Transfer, payload []byte, size int) {
	for size = min(size, l.frameRoom()); len(payload) > size; t = (&wire.Transfer{State: t.State}) {
		t.Payload, t.More, payload = payload[:size], true, payload[size:]
		if l.Transfer(t); !l.Until(func() bool { return l.sendLimit != l.nextOut }) || l.Detaching != nil {
			return
		}
	}
	t.Payload, t.More = payload, false
	l.Transfer(t)
}

// Deliver sends a message, with changes to its first transfer.
func (l *Link) Deliver(payload []byte, changes ...func(*wire.Transfer)) *Delivery {
	d, t := l.Start()
	for _, change := range changes {
		change(t)
	}
	l.Finish(t, payload, len(payload))
	return d
}

// Outcome waits for the target's outcome of a delivery of ours, and returns nil if there is none.
func (d *Delivery) Outcome() wire.State {
	d.link.Until(func() bool {
		return d.Settled || wire.KindOf(d.State) != 0 && wire.KindOf(d.State) != wire.DescReceived
	})
	return d.State
}

// Accepted waits until the target has accepted a delivery of ours.
func (d *Delivery) Accepted() {
	l := d.link
	if l.s.OfClient() && l.Local.SndSettleMode == wire.Some(wire.Settled) {
		l.s.NA("the client takes only settled messages, so it shows no outcome")
	}
	switch outcome := d.Outcome(); {
	case wire.KindOf(outcome) == wire.DescAccepted:
	case outcome != nil && l.s.trial != "" && (!l.s.OfClient() || wire.KindOf(outcome) == wire.DescRejected):
		l.s.Fail(l.s.trial, "%s", showState(outcome))
	case outcome != nil || !d.Settled: // settling without a state leaves the default outcome
		l.s.stuck(l.Peer, "accepted our message")
	}
}

// Put sends messages and waits until the target has accepted them.
func (l *Link) Put(payloads ...[]byte) {
	var all []*Delivery
	for _, payload := range payloads {
		all = append(all, l.Deliver(payload))
	}
	for _, d := range all {
		d.Accepted()
	}
}

func showState(s wire.State) string {
	switch s := s.(type) {
	case nil:
		return "no outcome"
	case *wire.Rejected:
		return "the outcome rejected, with " + showError(s.Error)
	case *wire.TransactionalState:
		return showState(s.Outcome) + " in the transaction " + codec.Brief(s.TxnID)
	}
	return "the state " + s.Descriptor().String()
}
