package amqp10

import (
	"math"
	"slices"
	"strconv"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// Channel is our end of a session. The name keeps it apart from a spec's [Session].
type Channel struct {
	*Peer
	Ours, Theirs  uint16
	Local, Remote *wire.Begin
	// Ending is the target's end.
	Ending *wire.End
	// Window is the incoming window that our flows announce.
	Window uint32
	// Flows are the target's, for the session and for its links.
	Flows []*wire.Flow
	// Transfers is how many transfer frames the target has sent.
	Transfers int

	nextIn, nextOut, sendLimit, nextDelivery uint32
	endSent                                  bool
	links                                    []*Link
}

func (p *Peer) newChannel(answers wire.Opt[uint16]) *Channel {
	ch := &Channel{Peer: p, Ours: p.setup.channel,
		Local: &wire.Begin{RemoteChannel: answers, IncomingWindow: 1 << 16, OutgoingWindow: math.MaxInt32}}
	if p.Remote != nil && ch.Ours > p.Remote.ChannelLimit() {
		ch.Ours = 0
	}
	for slices.ContainsFunc(p.channels, func(other *Channel) bool { return other.Ours == ch.Ours && (!other.endSent || other.Ending == nil) }) {
		ch.Ours++
	}
	if p.setup.begin != nil {
		p.setup.begin(ch.Local)
	}
	ch.Window, ch.nextOut, ch.nextDelivery = ch.Local.IncomingWindow, ch.Local.NextOutgoingID, ch.Local.NextOutgoingID
	p.channels = append(p.channels, ch)
	return ch
}

// Begin sends a begin, and does not wait for the answer.
func (p *Peer) Begin() *Channel {
	ch := p.newChannel(wire.Opt[uint16]{})
	ch.Say(ch.Local)
	return ch
}

// pipeline sends open and begin, and waits for neither answer.
func (p *Peer) pipeline() *Channel {
	p.SendOpen()
	return p.Begin()
}

// Session begins a session with a broker, or returns the first that a client begins.
func (p *Peer) Session() *Channel {
	if p.s.OfClient() {
		if !p.Until(func() bool { return len(p.channels) > 0 }) {
			p.s.stuck(p, "began a session")
		}
		return p.channels[0]
	}
	if len(p.channels) > int(p.Remote.ChannelLimit()) {
		p.s.NA("the target allows only %d sessions", len(p.channels))
	}
	ch := p.Begin()
	if !p.Until(func() bool { return ch.Remote != nil }) {
		p.turnedAway("answered our begin")
	}
	return ch
}

func (p *Peer) onBegin(channel uint16, b *wire.Begin) {
	i := slices.IndexFunc(p.channels, func(ch *Channel) bool { return ch.Remote == nil && wire.Some(ch.Ours) == b.RemoteChannel })
	switch {
	case i >= 0:
	case b.RemoteChannel.Set || !p.s.OfClient():
		return
	default:
		i = len(p.channels)
		ch := p.newChannel(wire.Some(channel))
		ch.Say(ch.Local)
	}
	ch := p.channels[i]
	ch.Remote, ch.Theirs, ch.nextIn, ch.sendLimit = b, channel, b.NextOutgoingID, ch.Local.NextOutgoingID+b.IncomingWindow
}

// Say sends a frame on the session.
func (ch *Channel) Say(body wire.Composite) {
	if !ch.endSent {
		ch.Send(ch.Ours, body)
	}
}

// End sends our end.
func (ch *Channel) End(cause *wire.Error) {
	ch.Say(&wire.End{Error: cause})
	ch.endSent = true
}

// Flow returns a flow with the session's state.
func (ch *Channel) Flow() *wire.Flow {
	return &wire.Flow{NextIncomingID: wire.Opt[uint32]{Value: ch.nextIn, Set: ch.Remote != nil},
		IncomingWindow: ch.Window, NextOutgoingID: ch.nextOut, OutgoingWindow: math.MaxInt32}
}

// Wait waits up to d for done, unless the session is over first, and returns done.
func (ch *Channel) Wait(d time.Duration, done func() bool) bool {
	ch.Peer.Wait(d, func() bool { return done() || ch.Ending != nil })
	return done()
}

// Until is Wait for a duty with no deadline.
func (ch *Channel) Until(done func() bool) bool { return ch.Wait(ch.s.Patience(), done) }

// Soon waits for a reaction that the frames so far call for at once. A broker that answers a later
// attach on the same session has read them, and is then given only a little longer.
func (ch *Channel) Soon(done func() bool) bool {
	s := ch.s
	if s.OfClient() {
		return ch.Until(done)
	}
	if ch.Wait(s.Quiet()/2, done) || ch.over() || ch.Ending != nil {
		return done()
	}
	later := ch.Attach(ch.attachFor(wire.Receiver))
	ch.Until(func() bool { return done() || later.Remote != nil })
	return ch.Wait(s.Quiet(), done)
}

// MustClose fails the spec unless the target closes the connection with an error condition.
func (ch *Channel) MustClose(condition wire.Symbol) {
	closed := func() bool { return ch.Closing != nil }
	if !ch.Soon(closed) {
		ch.Peer.Wait(ch.s.Quiet(), closed) // it may have ended the session first
	}
	ch.s.Require(closed() && ch.Closing.Error.Is(condition), "close with "+string(condition), "%s", ch.trouble())
}

// MustEnd fails the spec unless the target ends the session with one of these error conditions.
func (ch *Channel) MustEnd(conditions ...wire.Symbol) {
	ch.Soon(func() bool { return ch.Ending != nil })
	seen := "the session went on"
	if ch.Ending != nil {
		seen = "it sent end with " + showError(ch.Ending.Error)
	} else if ch.over() {
		seen = ch.trouble()
	}
	ch.s.Require(ch.Ending != nil && slices.ContainsFunc(conditions, ch.Ending.Error.Is), "end with "+string(conditions[0]), "%s", seen)
}

// attachFor returns the attach with which we start a link to the spec's queue.
func (ch *Channel) attachFor(role wire.Role) *wire.Attach {
	s := ch.s
	s.links++
	a := &wire.Attach{Name: s.Name("l" + strconv.Itoa(s.links)), Role: role, Source: &wire.Source{}, Target: &wire.Target{}}
	if role == wire.Receiver {
		a.SndSettleMode = wire.Some(wire.Unsettled)
	}
	if !s.OfClient() {
		at(a, s.Queue())
	}
	return a
}

// at sets the address of the terminus that an attach asks of the target.
func at(a *wire.Attach, address string) { theirNode(a).Address = address }

// theirNode returns the terminus that our attach asks of the target.
func theirNode(a *wire.Attach) *wire.Node {
	if a.Role == wire.Sender {
		return &a.Target.(*wire.Target).Node
	}
	return &a.Source.(*wire.Source).Node
}

// Attach sends an attach, with a free handle and the connection's and these changes, and does not wait.
func (ch *Channel) Attach(a *wire.Attach, changes ...func(*wire.Attach)) *Link {
	if a.Handle = ch.setup.handle; ch.Remote != nil && a.Handle > ch.Remote.HandleLimit() {
		a.Handle = 0
	}
	for slices.ContainsFunc(ch.links, func(l *Link) bool { return l.Local.Handle == a.Handle && (!l.detachSent || l.Detaching == nil) }) {
		a.Handle++
	}
	if a.Role == wire.Sender {
		a.InitialDeliveryCount.Set = true
	}
	for _, change := range append([]func(*wire.Attach){ch.setup.attach}, changes...) {
		if change != nil {
			change(a)
		}
	}
	l := &Link{Channel: ch, Local: a, count: a.InitialDeliveryCount.Value, limit: a.InitialDeliveryCount.Value}
	ch.links = append(ch.links, l)
	ch.Say(a)
	return l
}

// Try attaches a link to a broker, and returns it once it is answered or the session is over.
func (ch *Channel) Try(role wire.Role, changes ...func(*wire.Attach)) *Link {
	l := ch.Attach(ch.attachFor(role), changes...)
	ch.Until(func() bool { return l.Remote != nil })
	return l
}

// Sender returns a link on which we send: a new one to a broker, or a client's first.
func (ch *Channel) Sender(changes ...func(*wire.Attach)) *Link { return ch.link(wire.Sender, changes) }

// Receiver returns a link on which the target sends: a new one from a broker, or a client's first.
func (ch *Channel) Receiver(changes ...func(*wire.Attach)) *Link {
	return ch.link(wire.Receiver, changes)
}

func (ch *Channel) link(role wire.Role, changes []func(*wire.Attach)) *Link {
	if !ch.s.OfClient() {
		l := ch.Try(role, changes...)
		if !l.Granted() {
			ch.Wait(ch.s.Quiet(), func() bool { return l.Detaching != nil })
			ch.s.stuck(ch.Peer, "attached a link to fixtures."+queueAddress.Key)
		}
		return l
	}
	return ch.clientLink(func(l *Link) bool { return l.Local.Role == role }, "attached a link as "+(!role).String())
}

// clientLink returns the first of a client's links that matches, on any of its sessions.
func (p *Peer) clientLink(match func(*Link) bool, never string) (found *Link) {
	if !p.Until(func() bool {
		for _, ch := range p.channels {
			if i := slices.IndexFunc(ch.links, match); i >= 0 && found == nil {
				found = ch.links[i]
			}
		}
		return found != nil
	}) {
		p.s.stuck(p, never)
	}
	return found
}

func (ch *Channel) receive(body wire.Composite) {
	switch body := body.(type) {
	case *wire.End:
		if ch.Ending = body; !ch.Passive {
			ch.End(nil)
		}
	case *wire.Attach:
		ch.onAttach(body)
	case *wire.Flow:
		ch.Flows = append(ch.Flows, body)
		ch.nextIn, ch.sendLimit = body.NextOutgoingID, body.NextIncomingID.Or(ch.Local.NextOutgoingID)+body.IncomingWindow
		if l := ch.byHandle(body.Handle.Value); l != nil && body.Handle.Set {
			l.onFlow(body)
		}
	case *wire.Transfer:
		ch.nextIn++
		ch.Transfers++
		if l := ch.byHandle(body.Handle); l != nil {
			l.onTransfer(body)
		}
	case *wire.Disposition:
		for _, l := range ch.links {
			for _, d := range l.Deliveries {
				if l.Local.Role != body.Role && body.Covers(d.ID) {
					d.update(body.State, body.Settled)
				}
			}
		}
	case *wire.Detach:
		if l := ch.byHandle(body.Handle); l != nil {
			if l.Detaching = body; !ch.Passive {
				l.Detach(body.Closed)
			}
		}
	}
}

func (ch *Channel) byHandle(theirs uint32) *Link {
	for _, l := range ch.links {
		if l.Remote != nil && l.Remote.Handle == theirs && l.Detaching == nil {
			return l
		}
	}
	return nil
}

func (ch *Channel) onAttach(a *wire.Attach) {
	i := slices.IndexFunc(ch.links, func(l *Link) bool { return l.Remote == nil && l.Local.Name == a.Name && l.Local.Role != a.Role })
	if i < 0 {
		if !ch.s.OfClient() {
			return
		}
		i = len(ch.links)
		ch.Attach(ch.answerTo(a))
	}
	l := ch.links[i]
	if l.Remote = a; a.Role == wire.Sender {
		l.count = a.InitialDeliveryCount.Value
	}
}

// answerTo returns the attach that gives a client what it asks for.
func (ch *Channel) answerTo(a *wire.Attach) *wire.Attach {
	node := func(t wire.Terminus, ours bool) wire.Node {
		n := wire.Node{Address: wire.NodeOf(t).Address}
		if wire.NodeOf(t).Dynamic && ours {
			n.Address, n.Dynamic = ch.s.Name("dynamic"), true
		}
		return n
	}
	answer := &wire.Attach{Name: a.Name, Role: !a.Role, SndSettleMode: a.SndSettleMode, RcvSettleMode: a.RcvSettleMode,
		Source: &wire.Source{Node: node(a.Source, a.Role == wire.Receiver)}, Target: &wire.Target{Node: node(a.Target, a.Role == wire.Sender)}}
	if _, ok := a.Target.(*wire.Coordinator); ok {
		answer.Target = &wire.Coordinator{Capabilities: []wire.Symbol{wire.LocalTransactions}}
	}
	return answer
}
