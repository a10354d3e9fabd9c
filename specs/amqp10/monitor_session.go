package amqp10

import (
	"math"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// Counts here are offsets from a sequence's first number, so they do not wrap. Since frames cross
// in flight, a window or credit is taken at the furthest limit that was ever granted.

// watchedSession is a session as the monitor sees it.
type watchedSession struct {
	halves  [2]sessionHalf
	offered map[linkKey][]*watchedLink // attaches that have no answer yet
}

type sessionHalf struct {
	begin     *wire.Begin
	informed  bool  // it has provably seen the partner's begin
	transfers int64 // the frames that it has sent
	granted   int64 // how many it has allowed the partner
	handles   map[uint32]*watchedLink
	unsettled map[uint32]*sending // the deliveries that it sent
	delivered bool
}

// linkKey is a link's name, and the side that sends on it.
type linkKey struct {
	name   string
	sender uint8
}

// watchedLink is a link as the monitor sees it.
type watchedLink struct {
	key      linkKey
	session  *watchedSession
	attaches [2]*wire.Attach // the sender's and the receiver's
	answerer wire.Role

	count     int64 // the sender's
	doubt     int64 // deliveries that were aborted or resumed, which peers count differently
	granted   int64
	credit    [2]uint32 // the receiver's last two values
	available uint32    // the most that the sender has reported
	current   *sending
	tags      map[string]bool // of its unsettled deliveries
	listed    [2]map[string]bool
}

func index(r wire.Role) int {
	if r == wire.Sender {
		return 0
	}
	return 1
}

func (l *watchedLink) of(r wire.Role) *wire.Attach { return l.attaches[index(r)] }

// offset places a sequence number near a known offset from the sequence's first number.
func offset(n, first uint32, near int64) int64 { return near + int64(int32(n-first-uint32(near))) }

func (f *flow) onBegin(b *wire.Begin) {
	me, other, channel := &f.ends[f.side], &f.ends[f.side.Other()], f.packet.Channel
	if !f.holds(freeChannel, me.channels[channel] == nil) {
		return
	}
	s := other.awaiting[b.RemoteChannel.Value]
	switch {
	case !b.RemoteChannel.Set:
		f.pass(startsBare)
		s = &watchedSession{offered: map[linkKey][]*watchedLink{}}
		me.awaiting[channel] = s
	case len(other.awaiting) == 0:
		f.fail(startsBare)
		return
	case !f.holds(answersBegin, s != nil):
		return
	default:
		delete(other.awaiting, b.RemoteChannel.Value)
	}
	f.tracked++
	me.channels[channel] = s
	s.halves[f.side] = sessionHalf{begin: b, informed: b.RemoteChannel.Set, granted: int64(b.IncomingWindow),
		handles: map[uint32]*watchedLink{}, unsettled: map[uint32]*sending{}}
}

func (f *flow) onSessionFrame(s *watchedSession, body wire.Composite) {
	mine := &s.halves[f.side]
	switch body := body.(type) {
	case *wire.End:
		for _, l := range mine.handles {
			f.unmap(l)
		}
		f.tracked -= 1 + len(mine.unsettled)
		mine.unsettled = nil
		delete(f.ends[f.side].channels, f.packet.Channel)
	case *wire.Attach:
		f.onAttach(s, body)
	case *wire.Detach:
		if l := mine.handles[body.Handle]; f.holds(knownHandle, l != nil) {
			delete(mine.handles, body.Handle)
			f.unmap(l)
		}
	case *wire.Flow:
		f.onFlow(s, body)
	case *wire.Transfer:
		if l := mine.handles[body.Handle]; f.holds(knownHandle, l != nil) {
			f.onTransfer(s, l, body)
		}
	case *wire.Disposition:
		f.onDisposition(s, body)
	}
}

// role is the role on a link of the side in hand.
func (f *flow) role(l *watchedLink) wire.Role { return l.key.sender != uint8(f.side) }

func (f *flow) unmap(l *watchedLink) {
	f.tracked--
	if f.named[l.key] == l {
		delete(f.named, l.key)
	}
	if f.role(l) == wire.Sender && l.current != nil {
		f.buffered -= len(l.current.payload)
		l.current.payload = nil
	}
}

func (f *flow) onAttach(s *watchedSession, a *wire.Attach) {
	mine, theirs := &s.halves[f.side], &s.halves[f.side.Other()]
	answered := func(body wire.Composite) bool {
		answer, ok := body.(*wire.Attach)
		return ok && answer.Name == a.Name && answer.Role != a.Role && answer.Local() != nil
	}
	key := linkKey{a.Name, uint8(f.side)}
	if a.Role == wire.Receiver {
		key.sender = uint8(f.side.Other())
	}
	waiting := s.offered[key]
	if len(waiting) > 0 {
		answered = func(wire.Composite) bool { return false } // it could be the answer to an earlier one
	}
	if theirs.begin != nil && !f.holds(withinHandles, a.Handle <= theirs.begin.HandleLimit()) {
		f.owe("AMQP10-2.7.2-4", "AMQP10-2.7.2-3", "a close with framing-error", answered)
		return
	}
	if !f.holds(freeHandle, mine.handles[a.Handle] == nil) {
		f.owe("AMQP10-2.7.3-2", "AMQP10-2.7.3-1", "a close with handle-in-use", answered)
		return
	}
	l := &watchedLink{key: key, session: s, answerer: !a.Role}
	switch earlier := f.named[key]; {
	case len(waiting) > 0 && waiting[0].of(a.Role) == nil:
		l, s.offered[key] = waiting[0], waiting[1:]
		if len(waiting) == 1 {
			delete(s.offered, key)
		}
		f.tracked--
		mine.informed = true
	case earlier != nil && earlier.session == s:
		f.fail(uniqueName)
		return
	case earlier != nil:
		f.fail(oneSession)
		return
	default:
		f.pass(uniqueName)
		f.pass(oneSession)
		if f.named == nil {
			f.named = map[linkKey]*watchedLink{}
		}
		f.named[key], s.offered[key] = l, append(waiting, l)
		f.tracked++
	}
	f.tracked++
	mine.handles[a.Handle], l.attaches[index(a.Role)] = l, a
	if len(a.Unsettled) > 0 {
		tags := map[string]bool{}
		for _, u := range a.Unsettled {
			tags[string(u.Tag)] = true
		}
		l.listed[index(a.Role)] = tags
	}
}

func (f *flow) onFlow(s *watchedSession, flow *wire.Flow) {
	mine, theirs := &s.halves[f.side], &s.halves[f.side.Other()]
	if next := offset(flow.NextOutgoingID, mine.begin.NextOutgoingID, mine.transfers); !f.holds(outgoingID, next == mine.transfers) {
		mine.transfers = next // as the partner will take it
		s.halves[f.side.Other()].granted += math.MaxUint32
	}
	var base int64
	switch {
	case theirs.begin == nil:
		if !f.holds(incomingIDSet, !flow.NextIncomingID.Set) {
			base = math.MaxUint32
		}
	case flow.NextIncomingID.Set:
		f.pass(incomingIDSet)
		mine.informed = true
		base = offset(flow.NextIncomingID.Value, theirs.begin.NextOutgoingID, theirs.transfers)
		if !f.holds(incomingID, base >= 0 && base <= theirs.transfers) {
			base = math.MaxUint32
		}
	case mine.informed:
		f.fail(incomingIDSet)
	}
	mine.granted = max(mine.granted, base+int64(flow.IncomingWindow))
	if !flow.Handle.Set {
		return
	}
	switch l := mine.handles[flow.Handle.Value]; {
	case !f.holds(knownHandle, l != nil):
	case f.role(l) == wire.Sender:
		f.onSendersFlow(l, flow)
	default:
		f.onReceiversFlow(l, flow)
	}
}

func (f *flow) onSendersFlow(l *watchedLink, flow *wire.Flow) {
	l.available = max(l.available, flow.Available.Value)
	count, least := offset(flow.DeliveryCount.Value, l.of(wire.Sender).InitialDeliveryCount.Value, l.count), l.count-l.doubt
	if l.current != nil {
		least-- // the count may rise with a message's first frame or with its last
	}
	// A count that is ahead is the sender's own affair: it may have drained.
	if !f.holds(sendersCount, flow.DeliveryCount.Set && count >= least) {
		return
	}
	l.count = max(l.count, count)
	// 2.7.4 can be read as asking for the receiver's value as it came, so that passes too.
	credit := flow.LinkCredit.Value
	f.holds(withinLimit, credit == 0 || count+int64(credit) <= l.granted+l.doubt || credit == l.credit[0] || credit == l.credit[1])
}

func (f *flow) onReceiversFlow(l *watchedLink, flow *wire.Flow) {
	var base int64
	switch sender := l.of(wire.Sender); {
	case sender == nil:
		if !f.holds(unknownCount, !flow.DeliveryCount.Set) {
			base = math.MaxUint32
		}
	case flow.DeliveryCount.Set:
		base = offset(flow.DeliveryCount.Value, sender.InitialDeliveryCount.Value, l.count)
		if !f.holds(knownCount, base >= 0 && base <= l.count) {
			base = math.MaxUint32
		}
	case l.answerer == wire.Receiver:
		f.fail(knownCount)
	}
	if flow.LinkCredit.Set {
		l.granted, l.credit = max(l.granted, base+int64(flow.LinkCredit.Value)), [2]uint32{flow.LinkCredit.Value, l.credit[0]}
	}
	if flow.Available.Set && l.count > 0 {
		f.holds(availableZero, flow.Available.Value <= max(l.available, math.MaxInt32))
	}
}
