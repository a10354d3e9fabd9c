package amqp10

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp10"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// peer is our end of a connection. All that the target sends stays in its mailbox until a spec takes it.
// Once it is driven, the reference peers' transport layer reads that too, and speaks for us.
type peer struct {
	*specs.Mailbox[wire.Packet]
	scope
	departures
	conn *peers.Conn // nil until it is driven

	// control takes, on an ordinary connection, the step that a client may not take on this one.
	control func()

	withheld   []wire.Packet
	stopped    bool // the reference peer is done with the connection
	oversized  bool // one of its frames did not fit the target's limit
	unreadable error
	// muddled is set once a history has sent something unusual, unanswered, that could be the cause of any later refusal.
	muddled bool
}

// departures are how one of our connections differs from the plainest.
type departures struct {
	changeOpen   func(*wire.Open)
	changeBegin  func(*wire.Begin)
	changeAttach func(*wire.Attach)
	// recode rewrites each packet of the reference peer's. It returns nil to drop one.
	recode func(packet []byte) []byte
	// holdsBack keeps packets from the reference peer until release, as if they were still on their way.
	holdsBack  func(wire.Packet) bool
	numberFrom uint32
	label      string
	faults     []*netem.Fault
}

type option func(*departures)

func opening(change func(*wire.Open)) option { return func(d *departures) { d.changeOpen = change } }
func beginning(change func(*wire.Begin)) option {
	return func(d *departures) { d.changeBegin = change }
}
func attaching(change func(*wire.Attach)) option {
	return func(d *departures) { d.changeAttach = change }
}
func holdingBack(match func(wire.Packet) bool) option {
	return func(d *departures) { d.holdsBack = match }
}
func numberingFrom(first uint32) option   { return func(d *departures) { d.numberFrom = first } }
func labelled(label string) option        { return func(d *departures) { d.label = label } }
func under(faults ...*netem.Fault) option { return func(d *departures) { d.faults = faults } }

func idleTimeOut(d time.Duration) option {
	return opening(func(o *wire.Open) { o.IdleTimeOut = uint32(d.Milliseconds()) })
}

func maxFrameSize(size int) option {
	return opening(func(o *wire.Open) { o.MaxFrameSize = wire.Some(uint32(max(size, wire.MinMaxFrameSize))) })
}

// recoding is an option that changes the packets that match.
func recoding(match func(wire.Packet) bool, change func(wire.Packet) []byte) option {
	return func(d *departures) {
		d.recode = func(data []byte) []byte {
			if packet, _ := wire.Decode(data); match(packet) {
				return change(packet)
			}
			return data
		}
	}
}

// dial makes a bare connection with the target: to a broker, or from a client.
func (s *session) dial(options ...option) *peer {
	p := &peer{}
	p.scope = scope{s, p, func() bool { return p.Ended() || p.stopped || p.oversized || p.unreadable != nil }}
	p.apply(options...)
	p.Mailbox = specs.NewMailbox(s.Session, p.decode)
	p.Refuses, p.Show = is[*wire.Close], p.show
	p.Intercept = func(packet wire.Packet) bool {
		p.hand(packet)
		return false
	}
	label := cmp.Or(p.label, fmt.Sprint("connection ", len(s.peers)+1))
	if !s.ofClient() {
		p.Dial(label, p.faults...)
	} else if !p.Accept(label, s.Initiative(), p.faults...) {
		s.Idle("connected")
	}
	s.peers = append(s.peers, p)
	return p
}

func (p *peer) apply(options ...option) {
	for _, apply := range options {
		apply(&p.departures)
	}
}

// decode goes on with an illegal frame if it can be read at all. The monitor reports it.
func (p *peer) decode(data []byte) (wire.Packet, error) {
	packet, err := wire.Decode(data)
	if packet.Body == nil {
		p.unreadable = cmp.Or(p.unreadable, err)
	}
	return packet, nil
}

// drive hands the connection to the reference peer. As a client, that starts with a protocol header for layer.
func (p *peer) drive(layer wire.Protocol) {
	s := p.s
	open := &wire.Open{ContainerID: s.Name("c"), MaxFrameSize: wire.Some[uint32](64 << 10)}
	if !s.ofClient() {
		open.Hostname = cmp.Or(wire.VirtualHost(s.Target.Path), s.Target.Host)
	}
	if p.changeOpen != nil {
		p.changeOpen(open)
	}
	env := s.Env()
	env.Login.Username, env.Login.Password = s.Target.Username, s.Target.Password
	p.conn = peers.NewConn(env, port{p.Conn, p}, peers.Config{Side: s.Target.Side.Other(), Layer: layer, Open: open, NumberFrom: p.numberFrom, Amend: p.amend})
	for _, l := range p.Waiting {
		p.hand(l.Packet)
	}
}

func (p *peer) amend(body wire.Composite) {
	if b, ok := body.(*wire.Begin); ok && p.changeBegin != nil {
		p.changeBegin(b)
	}
	if a, ok := body.(*wire.Attach); ok && p.changeAttach != nil {
		p.changeAttach(a)
	}
}

func (p *peer) hand(packet wire.Packet) {
	switch {
	case p.conn == nil:
	case p.holdsBack != nil && p.holdsBack(packet):
		p.withheld = append(p.withheld, packet)
	default:
		p.conn.Handle(packet)
	}
}

// release lets the reference peer read, and answer, what was held back.
func (p *peer) release() {
	withheld := p.withheld
	p.holdsBack, p.withheld = nil, nil
	for _, packet := range withheld {
		p.hand(packet)
	}
}

// port is the reference peer's way out. It leaves the socket open, so that a spec sees what the target sends last.
type port struct {
	netem.Port
	p *peer
}

func (o port) Close() { o.p.stopped = true }

func (o port) Send(data []byte) {
	p := o.p
	if p.recode != nil {
		data = p.recode(data)
	}
	if p.conn != nil && p.conn.Remote() != nil && uint64(len(data)) > max(uint64(p.conn.Remote().FrameLimit()), wire.MinMaxFrameSize) {
		p.oversized = true
	} else if data != nil {
		o.Port.Send(data)
	}
}

// send sends a frame or a protocol header of which the reference peer knows nothing.
func (p *peer) send(channel uint16, body wire.Composite) {
	p.Send(wire.Packet{Channel: channel, Body: body}.Bytes())
}

// firstLayer is the protocol id that the broker is known to accept.
func (s *session) firstLayer() wire.Protocol {
	if s.Fact(sasl.Key) == "false" {
		return wire.ProtocolAMQP
	}
	return wire.ProtocolSASL
}

// negotiate returns a connection on which the protocol headers and SASL are done.
func (s *session) negotiate(options ...option) *peer {
	p := s.dial(options...)
	p.drive(s.firstLayer())
	p.needNegotiated(setUp)
	return p
}

func (p *peer) needNegotiated(acceptable string) {
	if !p.try(p.conn.Negotiated) {
		if acceptable == setUp {
			p.stopIfDenied()
		}
		p.turnedAway(acceptable, "finished the protocol headers and SASL")
	}
}

// stopIfDenied ends the spec if a broker's SASL layer has not let us in.
func (p *peer) stopIfDenied() {
	if !p.conn.Denied() {
		return
	}
	outcome, answered := first[*wire.SASLOutcome](p)
	offer, offered := first[*wire.SASLMechanisms](p)
	switch {
	case answered && outcome.Code == wire.SASLAuth:
		p.s.Refused("the SASL outcome is auth")
	case answered && outcome.Code != wire.SASLOK:
		p.s.Busy("the SASL outcome is %s", outcome.Code)
	case offered && !answered:
		p.s.Refused("it offers %s; mqdrill logs in with PLAIN if the URL has a user, or else with ANONYMOUS or EXTERNAL", codec.Brief(fmt.Sprint(offer.Mechanisms)))
	}
}

// login returns an open connection: to a broker, or from a client.
func (s *session) login(options ...option) *peer {
	p := s.negotiate(options...)
	p.open(setUp)
	return p
}

func (p *peer) opened() bool { return p.conn.Remote() != nil }

// sendOpen sends our open to a client that waits for it. Otherwise the reference peer has sent it already.
func (p *peer) sendOpen() {
	if p.s.ofClient() {
		p.tryFor(p.s.Quiet(), p.opened)
		p.conn.Open()
	}
}

func (p *peer) open(acceptable string) {
	p.sendOpen()
	if !p.try(p.opened) {
		p.turnedAway(acceptable, "sent open")
	}
	if idle := p.conn.Remote().IdleTimeOut; idle > 0 {
		p.s.KeepsAlive(time.Duration(idle) * time.Millisecond / 2)
	}
}

// turnedAway is missed for a step of the login, where a broker at a limit is the likely cause.
func (p *peer) turnedAway(acceptable, did string) {
	if acceptable == setUp && !p.s.ofClient() && (p.Ended() || p.stopped) && p.unreadable == nil {
		p.excuse()
		if p.closedWith().Is(wire.UnauthorizedAccess) {
			p.s.Refused("%s", p.reaction())
		}
		p.s.Busy("the target never %s: %s", did, p.reaction())
	}
	p.missed(acceptable, did, "")
}

// disconnect closes the connection in good order, so that all that we sent has had its effect.
func (p *peer) disconnect() {
	p.conn.Close(nil)
	p.try(p.closed)
	p.Close()
}

// closed reports whether the target has sent close.
func (p *peer) closed() bool { return p.Has(is[*wire.Close]) }

// closedWith returns the error in the target's close, or nil.
func (p *peer) closedWith() *wire.Error {
	if c, ok := first[*wire.Close](p); ok {
		return c.Error
	}
	return nil
}

// highChannel returns a valid channel other than 0, or makes the spec na.
func (p *peer) highChannel() uint16 {
	limit := p.conn.Remote().ChannelLimit()
	if limit == 0 {
		p.s.NA("the target allows only channel 0")
	}
	return min(limit, 5)
}

// excuse ends the spec if what went wrong is a limit, and no fault of the target's.
func (p *peer) excuse() {
	if p.oversized {
		p.s.NA("a frame that the spec needs is over the target's max-frame-size")
	}
	p.Within(0, func(wire.Packet) bool { return false }) // it knows the limits of our own
}

// complained reports whether the target has named an error, sent nonsense, or gone without a close.
func (p *peer) complained() bool {
	return p.Has(namesError) || p.unreadable != nil || p.HungUp() && !p.closed()
}

// reaction words what the target did in place of what was expected.
func (p *peer) reaction() string {
	if i := slices.IndexFunc(p.Waiting, func(l specs.Letter[wire.Packet]) bool { return namesError(l.Packet) }); i >= 0 {
		return "it sent " + p.show(p.Waiting[i].Packet)
	}
	switch {
	case p.unreadable != nil:
		return "it sent " + p.show(wire.Packet{})
	case p.closed():
		return "it sent close without an error"
	case p.Ended():
		return p.Silence()
	}
	return "it showed no reaction"
}

func (p *peer) show(packet wire.Packet) string {
	switch {
	case packet.Body == nil && p.unreadable != nil:
		return "what AMQP 1.0 cannot read: " + p.unreadable.Error()
	case namesError(packet):
		return packet.Name() + " with " + showError(errorOf(packet))
	case packet.SASL(): // those hold secrets
		return packet.Name()
	}
	return packet.String()
}

// first returns the oldest waiting packet of a type, and leaves it in the mailbox.
func first[T wire.Composite](p *peer) (body T, ok bool) {
	for _, l := range p.Waiting {
		if body, ok = l.Packet.Body.(T); ok {
			break
		}
	}
	return body, ok
}
