package amqp10

import (
	"slices"
	"strconv"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp10"
)

// channel is our end of what the standard calls a session.
type channel struct {
	*peers.Session
	scope
}

func (p *peer) channel(s *peers.Session) *channel {
	return &channel{s, scope{p.s, p, func() bool { return p.over() || s.RemoteEnd() != nil }}}
}

// sendBegin begins a session, and does not wait for the answer.
func (p *peer) sendBegin() *channel {
	s := p.conn.Begin()
	if s == nil {
		p.s.NA("the target allows no further session")
	}
	return p.channel(s)
}

// begin begins a session with a broker, or returns the first that a client begins.
func (p *peer) begin() *channel { return p.needChannel(setUp) }

// expectBegun is begin on trial.
func (p *peer) expectBegun(acceptable string) *channel { return p.needChannel(acceptable) }

func (p *peer) needChannel(acceptable string) *channel {
	if p.s.ofClient() {
		p.need(acceptable, "began a session", func() bool { return len(p.conn.Sessions) > 0 })
		return p.channel(p.conn.Sessions[0])
	}
	ch := p.sendBegin()
	if !p.try(ch.begun) {
		p.turnedAway(acceptable, "answered our begin")
	}
	return ch
}

func (ch *channel) begun() bool { return ch.RemoteBegin() != nil }
func (ch *channel) ended() bool { return ch.RemoteEnd() != nil }

// withFreeHandle returns the session, or one on a new connection if the broker allows it no further link.
func (ch *channel) withFreeHandle() *channel {
	if ch.MayAttach() {
		return ch
	}
	return ch.s.login(attaching(ch.peer.changeAttach)).begin()
}

// tryAtOnce reports whether a reaction comes that the frames so far call for at once. A broker that
// answers a later attach on the same session has read them, and is then given only a little longer.
func (ch *channel) tryAtOnce(done func() bool) bool {
	s := ch.s
	if ch.tryFor(s.Quiet()/2, done) || ch.over() {
		return done()
	}
	if s.ofClient() || !ch.MayAttach() {
		return ch.try(done)
	}
	later := ch.sendAttach(wire.Receiver)
	ch.try(func() bool { return done() || later.answered() })
	return ch.tryFor(s.Quiet(), done)
}

// expectCloseWith holds that the target closes the connection with an error condition.
func (ch *channel) expectCloseWith(condition wire.Symbol) {
	p := ch.peer
	if !ch.tryAtOnce(p.closed) {
		p.tryFor(ch.s.Quiet(), p.closed) // it may have ended the session first
	}
	ch.s.Expect(p).To(beClosedWith(condition))
}

// expectEndWith holds that the target ends the session with one of these error conditions.
func (ch *channel) expectEndWith(conditions ...wire.Symbol) {
	ch.tryAtOnce(ch.ended)
	ch.s.Expect(ch).To(beEndedWith(conditions...))
}

// isFlow matches the target's flows on the session.
func (ch *channel) isFlow(p wire.Packet) bool {
	return is[*wire.Flow](p) && p.Channel == ch.RemoteChannel()
}

// requestEcho sends a flow that asks for the target's state, and returns the next flow that matches.
func (ch *channel) requestEcho(f *wire.Flow, match func(wire.Packet) bool) (answer *wire.Flow, ok bool) {
	ch.peer.TakeAll(match)
	f.Echo = true
	ch.Send(f)
	ch.tryAtOnce(func() bool { return ch.peer.Has(match) })
	packet, _ := ch.peer.Take(match)
	answer, ok = packet.Body.(*wire.Flow)
	return answer, ok
}

// strayFlow returns a flow for a handle that is not attached.
func (ch *channel) strayFlow() *wire.Flow {
	const unused = 77
	if !ch.MayAttach() {
		ch.s.NA("the target's handle-max leaves no handle unattached")
	}
	f := ch.SessionFlow()
	f.Handle, f.DeliveryCount, f.LinkCredit = wire.Some(min(unused, ch.RemoteBegin().HandleLimit())), wire.Some[uint32](0), wire.Some[uint32](1)
	return f
}

// theirNode returns the terminus that our attach asks of the target.
func theirNode(a *wire.Attach) *wire.Node {
	if a.Role == wire.Sender {
		return &a.Target.(*wire.Target).Node
	}
	return &a.Source.(*wire.Source).Node
}

func at(address string) func(*wire.Attach) {
	return func(a *wire.Attach) { theirNode(a).Address = address }
}
func named(name string) func(*wire.Attach) { return func(a *wire.Attach) { a.Name = name } }
func onHandle(n uint32) func(*wire.Attach) { return func(a *wire.Attach) { a.Handle = n } }

// sendAttach attaches a link to the spec's queue, with these changes, and does not wait for the answer.
func (ch *channel) sendAttach(role wire.Role, changes ...func(*wire.Attach)) *link {
	s := ch.s
	if !ch.MayAttach() {
		s.NA("the target allows no further link on a session")
	}
	s.links++
	a := &wire.Attach{Name: s.Name("l" + strconv.Itoa(s.links)), Role: role, Source: &wire.Source{}, Target: &wire.Target{}}
	if role == wire.Receiver {
		a.SndSettleMode = wire.Some(wire.Unsettled)
	}
	if !s.ofClient() {
		theirNode(a).Address = s.queue()
	}
	return ch.link(ch.Attach(a, func(a *wire.Attach) {
		for _, change := range changes {
			change(a)
		}
	}))
}

// tryAttach attaches a link to a broker, and returns it once it is answered or the session is over.
func (ch *channel) tryAttach(role wire.Role, changes ...func(*wire.Attach)) *link {
	l := ch.sendAttach(role, changes...)
	ch.try(l.answered)
	return l
}

// sender returns a link on which we send: a new one to a broker, or a client's first.
func (ch *channel) sender(changes ...func(*wire.Attach)) *link {
	return ch.needLink(setUp, wire.Sender, changes)
}

// receiver returns a link on which the target sends: a new one from a broker, or a client's first.
func (ch *channel) receiver(changes ...func(*wire.Attach)) *link {
	return ch.needLink(setUp, wire.Receiver, changes)
}

// expectLink is sender or receiver on trial.
func (ch *channel) expectLink(acceptable string, role wire.Role, changes ...func(*wire.Attach)) *link {
	return ch.needLink(acceptable, role, changes)
}

func (ch *channel) needLink(acceptable string, role wire.Role, changes []func(*wire.Attach)) *link {
	if ch.s.ofClient() {
		return ch.peer.needClientLink(acceptable, "attached a link as "+(!role).String(), func(ours *wire.Attach) bool { return ours.Role == role })
	}
	l := ch.tryAttach(role, changes...)
	if !l.granted() {
		ch.tryFor(ch.s.Quiet(), l.detached)
		ch.peer.missed(acceptable, "attached a link to fixtures."+queueAddress.Key, "")
	}
	return l
}

// clientLink returns the first of a client's links, on any of its sessions, whose answering attach matches.
func (p *peer) clientLink(did string, match func(ours *wire.Attach) bool) *link {
	return p.needClientLink(setUp, did, match)
}

func (p *peer) needClientLink(acceptable, did string, match func(ours *wire.Attach) bool) (found *link) {
	p.need(acceptable, did, func() bool {
		for _, s := range p.conn.Sessions {
			if i := slices.IndexFunc(s.Links, func(l *peers.Link) bool { return match(l.Local()) }); i >= 0 {
				found = p.channel(s).link(s.Links[i])
				return true
			}
		}
		return false
	})
	return found
}
