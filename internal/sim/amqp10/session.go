package amqp10

import (
	"math"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// session is one end of a session (2.5).
type session struct {
	*conn
	channel, remoteChannel uint16
	begun                  *wire.Begin // the partner's
	remoteEnd              *wire.End
	ending                 bool // we have sent end, and discard all but the partner's
	dropped                bool

	nextIn, nextOut    uint32
	firstOut           uint32
	window, windowLeft uint32 // ours
	sendLimit          uint32 // the first transfer id outside the partner's window
	sendWindow         uint32 // that window's width, which tells a wide one from one that we have passed
	nextDelivery       uint32

	ours, theirs   map[uint32]*link     // by our handle and by the partner's
	sent, received map[uint32]*delivery // the unsettled ones, by id
}

// pick returns the channel or handle to use next, given the partner's for the same thing, and whether it is within the limit.
func (c *conn) pick(partners, limit uint32, used func(uint32) bool) (n uint32, free bool) {
	n = c.lowest(partners, func(n uint32) bool { return n < min(c.numberFrom, limit) || used(n) })
	return n, n <= limit
}

func (c *conn) freeChannel(partners uint16) (channel uint32, free bool) {
	var limit uint16 // until the partner's open has come (2.4.1)
	if c.remote != nil {
		limit = c.remote.ChannelLimit()
	}
	return c.pick(uint32(partners), uint32(limit), func(n uint32) bool { return c.outgoing[n] != nil })
}

func (s *session) freeHandle(partners uint32) (handle uint32, free bool) {
	limit := uint32(math.MaxUint32)
	if s.begun != nil {
		limit = s.begun.HandleLimit()
	}
	return s.pick(partners, limit, func(n uint32) bool { return s.ours[n] != nil })
}

// begin starts a session, or answers the partner's begin on its channel. It returns nil if no channel is free.
func (c *conn) begin(partners wire.Opt[uint16]) *session {
	channel, free := c.freeChannel(partners.Value)
	if !free {
		c.close(fault(wire.ResourceLimitExceeded, "no channel is free"))
		return nil
	}
	b := &wire.Begin{RemoteChannel: partners, NextOutgoingID: c.firstNumber, IncomingWindow: c.window,
		OutgoingWindow: math.MaxInt32, HandleMax: wire.Some(c.handleMax)}
	c.amend(b)
	s := &session{
		conn: c, channel: uint16(channel), firstOut: b.NextOutgoingID, nextOut: b.NextOutgoingID, nextDelivery: b.NextOutgoingID,
		window: b.IncomingWindow, windowLeft: b.IncomingWindow,
		ours: map[uint32]*link{}, theirs: map[uint32]*link{}, sent: map[uint32]*delivery{}, received: map[uint32]*delivery{},
	}
	c.outgoing[channel] = s
	s.send(b)
	c.app.begun(s)
	return s
}

func (c *conn) onBegin(channel uint16, b *wire.Begin) {
	s := c.outgoing[uint32(b.RemoteChannel.Value)]
	switch {
	case c.incoming[channel] != nil:
		c.object(wire.IllegalState, "the channel is in use")
		return
	case !b.RemoteChannel.Set:
		s = c.begin(wire.Some(channel))
		if s == nil {
			return
		}
	case s == nil || s.begun != nil:
		c.object(wire.IllegalState, "remote-channel names no begin that awaits an answer")
		return
	}
	c.incoming[channel], s.remoteChannel, s.begun, s.nextIn = s, channel, b, b.NextOutgoingID
	s.sendLimit, s.sendWindow = s.firstOut+b.IncomingWindow, b.IncomingWindow
}

func (s *session) live() bool { return !s.ending && !s.dropped && s.phase == open }

func (s *session) send(body wire.Composite) {
	if !s.ending {
		s.conn.send(s.channel, body)
	}
}

func (s *session) transfer(t *wire.Transfer) {
	s.nextOut++
	s.send(t)
}

// mayTransfer reports whether the partner's window has room for a frame.
func (s *session) mayTransfer() bool {
	room := s.sendLimit - s.nextOut
	return s.live() && room > 0 && room <= s.sendWindow && !s.congested()
}

// flow returns a flow with the session's state, which opens our window in full.
func (s *session) flow() *wire.Flow {
	s.windowLeft = s.window
	return &wire.Flow{NextIncomingID: wire.Opt[uint32]{Value: s.nextIn, Set: s.begun != nil},
		IncomingWindow: s.window, NextOutgoingID: s.nextOut, OutgoingWindow: math.MaxInt32}
}

func (s *session) pump() {
	for _, l := range inOrder(s.ours) {
		l.pump()
	}
}

func (s *session) frame(body wire.Composite) {
	if _, end := body.(*wire.End); s.ending && !end {
		return
	}
	switch body := body.(type) {
	case *wire.End:
		s.onEnd(body)
	case *wire.Attach:
		s.onAttach(body)
	case *wire.Flow:
		s.onFlow(body)
	case *wire.Transfer:
		s.onTransfer(body)
	case *wire.Disposition:
		s.onDisposition(body)
	case *wire.Detach:
		if l := s.theirs[body.Handle]; l != nil {
			l.onDetach(body)
		} else {
			s.object(wire.UnattachedHandle, "no link has this handle")
		}
	}
}

func (s *session) onEnd(e *wire.End) {
	s.remoteEnd = e
	if e.Error != nil {
		s.why = refusal{e.Error}
	}
	s.end(nil)
	delete(s.outgoing, uint32(s.channel))
	for channel, other := range s.incoming {
		if other == s {
			delete(s.incoming, channel)
		}
	}
}

// object ends the session over a fault of the partner's, and reports whether it did.
func (s *session) object(condition wire.Symbol, description string) bool {
	enforced := s.enforces(condition)
	if enforced {
		s.end(fault(condition, description))
	}
	return enforced
}

func (s *session) end(cause *wire.Error) {
	s.send(&wire.End{Error: cause})
	s.ending = true
	s.drop()
}

// drop detaches the session's links, without a word to the partner.
func (s *session) drop() {
	if s.dropped {
		return
	}
	s.dropped = true
	for _, l := range inOrder(s.ours) {
		l.leave(false)
		s.links--
	}
	s.ours, s.theirs = nil, nil
	s.app.ended(s)
}

// linkOf returns the link that a flow or a transfer is for, or nil if the frame is not to be acted on.
func (s *session) linkOf(handle uint32) *link {
	switch l := s.theirs[handle]; {
	case l == nil:
		s.object(wire.UnattachedHandle, "no link has this handle")
	case l.errant:
		s.object(wire.ErrantLink, "the link was detached with an error")
	case !l.gone:
		return l
	}
	return nil
}

func (s *session) onFlow(f *wire.Flow) {
	blocked := !s.mayTransfer()
	s.nextIn = f.NextOutgoingID
	s.sendLimit, s.sendWindow = f.NextIncomingID.Or(s.firstOut)+f.IncomingWindow, f.IncomingWindow
	if f.Handle.Set {
		if l := s.linkOf(f.Handle.Value); l != nil {
			l.onFlow(f)
		}
	} else if f.Echo {
		s.send(s.flow())
	}
	if blocked {
		s.pump()
	}
}

func (s *session) onTransfer(t *wire.Transfer) {
	if s.windowLeft == 0 && s.object(wire.WindowViolation, "the incoming window is closed") {
		return
	}
	s.nextIn++
	s.windowLeft--
	if l := s.linkOf(t.Handle); l != nil {
		l.onTransfer(t)
	}
	if s.windowLeft <= s.window/2 && !s.driven {
		s.send(s.flow())
	}
}

func (s *session) onDisposition(d *wire.Disposition) {
	unsettled := s.sent
	if d.Role == wire.Sender {
		unsettled = s.received
	}
	update := func(covered *delivery) {
		if covered != nil && d.Covers(covered.id) {
			covered.update(d.State, d.Settled)
		}
	}
	if span := d.Last.Or(d.First) - d.First; uint64(span) < uint64(len(unsettled)) {
		for i := range span + 1 {
			update(unsettled[d.First+i])
		}
		return
	}
	for _, covered := range inOrder(unsettled) {
		update(covered)
	}
}
