package amqp10

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// link is one end of a link (2.6).
type link struct {
	s             *session
	local, remote *wire.Attach
	remoteDetach  *wire.Detach
	ledger        *ledger

	count, credit   uint32
	drain, draining bool // the receiver's wish, and whether we still owe it a flow
	// current is the delivery whose frames are being sent or received.
	current *delivery
	// resuming are the deliveries that a sender takes up again before any other.
	resuming []*delivery

	gone   bool // we have detached
	errant bool // with an error
	why    *wire.Error
}

// attach starts a link of ours. The handle is filled in.
func (s *session) attach(a *wire.Attach) *link {
	l := &link{s: s, ledger: &ledger{}}
	l.answer(a)
	return l
}

// answer sends our attach, with what the transport layer decides filled in.
func (l *link) answer(a *wire.Attach) {
	l.fill(a)
	l.sendAttach(a)
}

func (l *link) fill(a *wire.Attach) {
	s := l.s
	var partners uint32
	if l.remote != nil {
		partners, a.Name, a.Role = l.remote.Handle, l.remote.Name, !l.remote.Role
	}
	handle, free := s.freeHandle(partners)
	a.Handle, l.local = handle, a
	if a.Role == wire.Sender {
		a.InitialDeliveryCount = wire.Some(s.firstNumber)
	} else {
		a.MaxMessageSize = s.maxMessage
	}
	s.amend(a)
	if s.links >= maxLinks || !free {
		s.end(fault(wire.ResourceLimitExceeded, "no handle is free"))
	}
}

func (l *link) sendAttach(a *wire.Attach) {
	s := l.s
	if a.Role == wire.Sender {
		l.count = a.InitialDeliveryCount.Value
	}
	if s.dropped {
		l.leave(true)
		return
	}
	s.links++
	s.ours[a.Handle] = l
	// What does not fit in a frame is left for a later attach (2.7.3).
	for len(a.Unsettled) > 0 && len(wire.Packet{Body: a}.Bytes()) > s.frameLimit() {
		a.Unsettled, a.IncompleteUnsettled = a.Unsettled[:len(a.Unsettled)*3/4], true
	}
	s.send(a)
}

// refuse answers an attach without a terminus, and detaches (2.6.3).
func (l *link) refuse(condition wire.Symbol, description string) {
	l.answer(&wire.Attach{})
	l.detach(fault(condition, description))
}

func (s *session) onAttach(a *wire.Attach) {
	switch inUse := s.theirs[a.Handle]; {
	case a.Handle > s.handleMax:
		s.conn.object(wire.FramingError, "the handle is above handle-max")
		return
	case inUse != nil:
		s.conn.object(wire.HandleInUse, "a link has this handle")
		return
	}
	l := &link{s: s, ledger: &ledger{}}
	for _, ours := range s.ours {
		if ours.remote == nil && ours.local.Name == a.Name && ours.local.Role != a.Role {
			l = ours
		}
	}
	l.remote, s.theirs[a.Handle] = a, l
	if a.Role == wire.Sender {
		l.count = a.InitialDeliveryCount.Value
	}
	if !l.gone {
		s.app.attached(l)
	}
}

// detach closes the link, with an error unless cause is nil.
func (l *link) detach(cause *wire.Error) { l.sendDetach(l.s.closesOnError || cause == nil, cause) }

func (l *link) sendDetach(closed bool, cause *wire.Error) {
	if !l.gone {
		l.errant, l.why = cause != nil, cause
		l.s.send(&wire.Detach{Handle: l.local.Handle, Closed: closed, Error: cause})
		l.leave(true)
	}
}

// object closes the link over a fault of the partner's, and reports whether it did.
func (l *link) object(condition wire.Symbol, description string) bool {
	if l.s.enforces(condition) {
		l.detach(fault(condition, description))
	}
	return l.gone
}

func (l *link) onDetach(d *wire.Detach) {
	s := l.s
	l.remoteDetach = d
	delete(s.theirs, d.Handle)
	delete(s.ours, l.local.Handle)
	s.links--
	if !l.gone {
		l.why = d.Error
		s.send(&wire.Detach{Handle: l.local.Handle, Closed: d.Closed})
		l.leave(d.Closed || d.Error != nil)
	}
}

func (l *link) leave(closed bool) {
	if l.gone {
		return
	}
	l.gone = true
	if l.current != nil && l.local.Role == wire.Receiver {
		l.s.partial -= len(l.current.payload)
		// A terminus keeps one incomplete message for resuming, the latest.
		for _, d := range l.ledger.byTag {
			if d.state == nil && d != l.current {
				d.forget()
			}
		}
	}
	l.s.app.detached(l, closed)
}

func (l *link) sendFlow() { l.s.send(l.flow()) }

func (l *link) flow() *wire.Flow {
	f := l.s.flow()
	f.Handle, f.LinkCredit, f.Drain = wire.Some(l.local.Handle), wire.Some(l.credit), l.drain
	f.DeliveryCount = wire.Opt[uint32]{Value: l.count, Set: l.local.Role == wire.Sender || l.remote != nil}
	f.Available.Set = l.local.Role == wire.Receiver // we keep no count, so it stays at its floor
	return f
}

// grant tops up a receiver's credit once half of it is used.
func (l *link) grant() {
	if !l.gone && !l.s.driven && l.credit <= l.s.credit/2 {
		l.credit = l.s.credit
		l.sendFlow()
	}
}

func (l *link) onFlow(f *wire.Flow) {
	l.s.app.flowed(l, f)
	if l.gone {
		return
	}
	if l.local.Role == wire.Receiver {
		if advance := f.DeliveryCount.Or(l.count) - l.count; int32(advance) > 0 {
			l.count, l.credit = l.count+advance, l.credit-min(advance, l.credit)
		}
	} else if f.LinkCredit.Set {
		inFlight := l.count - f.DeliveryCount.Or(l.local.InitialDeliveryCount.Value)
		l.credit = f.LinkCredit.Value - min(inFlight, f.LinkCredit.Value)
		l.drain, l.draining = f.Drain, f.Drain
	}
	l.pump()
	if f.Echo && !l.gone {
		l.sendFlow()
	}
}

// pump sends all that credit and the window allow.
func (l *link) pump() {
	for l.step() {
	}
}

// step sends one message or the rest of one, and reports whether it did.
func (l *link) step() bool {
	if l.gone || l.remote == nil || l.local.Role != wire.Sender || !l.s.live() {
		return false
	}
	if l.current == nil && !l.start() {
		return false
	}
	for l.current != nil && l.s.mayTransfer() {
		l.sendFrame()
	}
	return l.current == nil
}

// start picks the next delivery. If there is none, it answers a drain (2.6.7).
func (l *link) start() bool {
	var d *delivery
	switch {
	case l.credit == 0:
	case len(l.resuming) > 0:
		d = l.resuming[0]
	case !l.remote.IncompleteUnsettled && !l.local.IncompleteUnsettled:
		d = l.s.app.next(l)
	}
	switch limit := l.remote.MaxMessageSize; {
	case d == nil:
		if l.draining {
			l.count, l.credit, l.draining = l.count+l.credit, 0, false
			l.sendFlow()
		}
		return false
	case !l.s.mayTransfer():
		return false
	case limit > 0 && uint64(len(d.payload)) > limit && l.object(wire.MessageSizeExceeded, "a message is larger than the receiver takes"):
		return false
	case d.resume:
		l.resuming = l.resuming[1:]
	default:
		d.tag = l.ledger.newTag()
		l.s.app.take(l, d)
	}
	l.current = d
	l.number(d)
	return true
}

func (l *link) newDelivery(payload []byte, state wire.State) *delivery {
	return &delivery{payload: payload, state: state, settled: l.local.SndSettleMode == wire.Some(wire.Settled)}
}

// number gives a delivery of ours its id, for one credit.
func (l *link) number(d *delivery) {
	l.useCredit()
	d.id, d.offset, d.first = l.s.nextDelivery, 0, true
	l.s.nextDelivery++
	d.bind(l)
	if d.settled {
		d.forget()
	}
}

func (l *link) useCredit() {
	l.count++
	l.credit -= min(l.credit, 1)
}

// transferOverhead is room for a frame's header and our longest transfer performative.
const transferOverhead = 128

// nextTransfer returns a transfer with all of a delivery that is not sent yet.
func (l *link) nextTransfer(d *delivery) *wire.Transfer {
	t := &wire.Transfer{Handle: l.local.Handle, State: d.state, Payload: d.payload[d.offset:]}
	if d.first {
		t.DeliveryID, t.DeliveryTag, t.MessageFormat = wire.Some(d.id), []byte(d.tag), wire.Some[uint32](0)
		t.Settled, t.Resume = wire.Some(d.settled), d.resume
	}
	return t
}

func (l *link) sendFrame() {
	d := l.current
	t := l.nextTransfer(d)
	if room := l.s.frameLimit() - transferOverhead; len(t.Payload) > room {
		t.Payload, t.More = t.Payload[:room], true
	} else {
		l.current = nil
	}
	d.offset, d.first = d.offset+len(t.Payload), false
	l.s.transfer(t)
}

func (l *link) onTransfer(t *wire.Transfer) {
	if l.local.Role == wire.Sender {
		l.object(wire.NotAllowed, "a transfer came from the receiver")
		return
	}
	if l.current == nil && !l.beginDelivery(t) {
		return
	}
	d := l.current
	another := t.DeliveryID.Or(d.id) != d.id || t.DeliveryTag != nil && string(t.DeliveryTag) != d.tag
	if another && l.object(wire.NotAllowed, "a delivery began before the last was complete") {
		return
	}
	if t.State != nil {
		d.partners = t.State
	}
	d.settled = d.settled || t.Settled.Value || t.Aborted
	before := len(d.payload)
	if !d.ignored {
		d.payload = l.s.assemble(d.payload, t)
	}
	l.s.partial += len(d.payload) - before
	switch {
	case !t.Aborted && uint64(len(d.payload)) > l.s.maxMessage && l.object(wire.MessageSizeExceeded, "the message is larger than max-message-size"):
	case l.s.partial > maxPartial:
		l.detach(fault(wire.ResourceLimitExceeded, "too many messages are incomplete"))
	case t.Aborted || !t.More:
		l.finishDelivery(t.Aborted)
	}
}

func (l *link) beginDelivery(t *wire.Transfer) bool {
	d := l.ledger.byTag[string(t.DeliveryTag)]
	switch {
	case (!t.DeliveryID.Set || t.DeliveryTag == nil) && l.object(wire.InvalidField, "a first transfer lacks its delivery-id or delivery-tag"):
		return false
	case l.credit == 0 && l.object(wire.TransferLimitExceeded, "the link has no credit"):
		return false
	case len(l.ledger.byTag) >= maxUnsettled:
		l.detach(fault(wire.ResourceLimitExceeded, "too many deliveries are unsettled"))
		return false
	case !t.Resume && l.local.IncompleteUnsettled && l.object(wire.IllegalState, "only resumed deliveries may follow an incomplete unsettled map"):
		return false
	case t.Resume && d != nil && !l.s.driven:
		d.forget()
		d.resumeAt(t.State)
	default:
		if d != nil {
			d.forget()
		}
		d = &delivery{tag: string(t.DeliveryTag), format: t.MessageFormat.Value, resume: t.Resume, ignored: t.Resume && !l.s.driven}
	}
	d.id, l.current = t.DeliveryID.Value, d
	d.second = l.local.RcvSettleMode == wire.Second && t.RcvSettleMode.Or(wire.Second) == wire.Second
	l.useCredit()
	l.s.partial += len(d.payload)
	d.bind(l)
	return true
}

func (l *link) finishDelivery(aborted bool) {
	d := l.current
	l.s.partial -= len(d.payload)
	l.current = nil
	switch {
	case d.state != nil && !aborted: // resumed, and we had processed it
		d.conclude(d.state)
	case aborted || d.ignored:
		d.forget()
	default:
		l.s.app.arrived(l, d)
	}
	d.payload = nil
	l.grant()
}
