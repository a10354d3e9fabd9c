package amqp10

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// Peer is our end of a connection. Protocol headers and SASL frames wait in its mailbox;
// other frames update its state, and that of its channels and links.
type Peer struct {
	*specs.Mailbox[wire.Packet]
	s     *Session
	setup setup

	Local, Remote *wire.Open
	// Closing is the target's close.
	Closing *wire.Close
	// Passive stops us from answering a close, an end or a detach.
	Passive bool
	// Heard is when each of the target's frames came.
	Heard []time.Duration

	openSent, closeSent bool
	channels            []*Channel
	early               []wire.Packet // what a client has pipelined, which we answer after our open
	beat                *netem.Timer
	unreadable          error
}

func (s *Session) newPeer(options []option) *Peer {
	p := &Peer{s: s}
	for _, apply := range options {
		apply(&p.setup)
	}
	p.Mailbox = specs.NewMailbox(s.Session, func(data []byte) (wire.Packet, error) {
		// The monitor reports an illegal frame. We go on with it if it can be read at all.
		packet, err := wire.Decode(data)
		if packet.Body == nil && err != nil {
			p.unreadable = cmp.Or(p.unreadable, err)
		}
		return packet, nil
	})
	p.Intercept = p.intercept
	p.Local = &wire.Open{ContainerID: s.Name("c"), MaxFrameSize: wire.Some[uint32](64 << 10)}
	if !s.OfClient() {
		p.Local.Hostname = cmp.Or(wire.VirtualHost(s.Target.Path), s.Target.Host)
	}
	if p.setup.open != nil {
		p.setup.open(p.Local)
	}
	return p
}

// Dial makes a bare connection with the target: to a broker, or from a client.
func (s *Session) Dial(label string, options ...option) *Peer {
	p := s.newPeer(options)
	if !s.OfClient() {
		p.Dial(label, p.setup.faults...)
	} else if !p.Accept(label, s.Initiative(), p.setup.faults...) {
		s.Idle("connected")
	}
	s.peers = append(s.peers, p)
	return p
}

// Layer returns a connection on which all that comes before open is done.
func (s *Session) Layer(options ...option) *Peer {
	p := s.Dial(fmt.Sprintf("connection %d", len(s.peers)+1), options...)
	if s.OfClient() {
		p.admit()
		return p
	}
	if s.Fact(sasl.Key) != "false" {
		p.startLayer(wire.ProtocolSASL)
		p.authenticate()
	}
	p.startLayer(wire.ProtocolAMQP)
	return p
}

// Connect returns an open connection.
func (s *Session) Connect(options ...option) *Peer {
	p := s.Layer(options...)
	p.open()
	return p
}

func (p *Peer) open() {
	if p.s.OfClient() {
		// Some clients wait for our open, so theirs is given only a moment to come first.
		p.Wait(p.s.Quiet(), func() bool { return p.Remote != nil })
	}
	p.SendOpen()
	if !p.Until(func() bool { return p.Remote != nil }) {
		p.turnedAway("sent open")
	}
}

// turnedAway ends a spec whose sound login went wrong, which a broker at a limit is the likely cause of.
func (p *Peer) turnedAway(never string) {
	if p.s.trial == "" && !p.s.OfClient() && p.unreadable == nil && p.over() {
		if p.Closing != nil && p.Closing.Error.Is(wire.UnauthorizedAccess) {
			p.s.Refused("%s", p.trouble())
		}
		p.s.Busy("the target never %s: %s", never, p.trouble())
	}
	p.s.stuck(p, never)
}

// Send sends a frame or a protocol header.
func (p *Peer) Send(channel uint16, body wire.Composite) { p.Write(p.encode(channel, body)) }

func (p *Peer) encode(channel uint16, body wire.Composite) []byte {
	packet := wire.Packet{Channel: channel, Body: body}
	if p.setup.recode != nil && body != nil && body.Descriptor() != 0 && !packet.SASL() {
		return p.setup.recode(packet.Bytes())
	}
	return packet.Bytes()
}

// Write sends bytes as they are, unless we have closed.
func (p *Peer) Write(data []byte) {
	if !p.closeSent {
		p.Conn.Send(data)
	}
}

// SendOpen sends our open.
func (p *Peer) SendOpen() {
	p.openSent = true
	p.Send(0, p.Local)
	for _, packet := range p.early {
		p.react(packet)
	}
	p.early = nil
}

func (p *Peer) sendClose(cause *wire.Error) { p.CloseOn(0, cause) }

// CloseOn sends our close.
func (p *Peer) CloseOn(channel uint16, cause *wire.Error) {
	if p.openSent {
		p.Send(channel, &wire.Close{Error: cause})
	}
	p.closeSent = true
	p.Mute()
}

// Mute stops our empty frames.
func (p *Peer) Mute() { p.beat.Stop() }

// Goodbye closes the connection in good order, so that all that we sent has had its effect.
func (p *Peer) Goodbye() {
	p.sendClose(nil)
	p.Until(func() bool { return p.Closing != nil })
	p.Close()
}

// over reports whether nothing more can be expected on the connection.
func (p *Peer) over() bool { return p.Ended() || p.Closing != nil || p.unreadable != nil }

// Wait waits up to d for done, unless the connection is over first, and returns done.
func (p *Peer) Wait(d time.Duration, done func() bool) bool {
	p.s.Wait(d, func() bool { return done() || p.over() })
	return done()
}

// Until is Wait for a duty with no deadline.
func (p *Peer) Until(done func() bool) bool { return p.Wait(p.s.Patience(), done) }

// HangsUp waits for the target to close its stream.
func (p *Peer) HangsUp() bool { return p.s.Await(p.Ended) && p.HungUp() }

// take returns the next protocol header or SASL frame, or nil.
func (p *Peer) take() wire.Composite {
	p.Until(func() bool { return len(p.Waiting) > 0 })
	packet, _ := p.Take(nil)
	return packet.Body
}

// Header returns the target's next protocol header, or nil if something else or nothing comes.
func (p *Peer) Header() *wire.ProtocolHeader {
	h, _ := p.take().(*wire.ProtocolHeader)
	return h
}

func (p *Peer) startLayer(layer wire.Protocol) {
	p.Send(0, wire.HeaderFor(layer))
	if h := p.Header(); h == nil || *h != *wire.HeaderFor(layer) {
		p.turnedAway("returned our protocol header")
	}
}

// Mechanisms returns the broker's SASL mechanisms.
func (p *Peer) Mechanisms() []wire.Symbol {
	offer, ok := p.take().(*wire.SASLMechanisms)
	if !ok {
		p.turnedAway("announced its SASL mechanisms")
	}
	return offer.Mechanisms
}

// login returns the sasl-init that logs us in.
func (p *Peer) login(offered []wire.Symbol) *wire.SASLInit {
	t := p.s.Target
	for _, init := range []*wire.SASLInit{wire.Login(t.Username, t.Password), wire.Login("", ""), {Mechanism: wire.External, InitialResponse: []byte{}}} {
		if slices.Contains(offered, init.Mechanism) {
			return init
		}
	}
	p.s.Refused("it offers %s; mqdrill logs in with PLAIN if the URL has a user, or else with ANONYMOUS or EXTERNAL", codec.Brief(fmt.Sprint(offered)))
	return nil
}

func (p *Peer) authenticate() {
	p.Send(0, p.login(p.Mechanisms()))
	p.awaitOutcome()
}

func (p *Peer) awaitOutcome() {
	switch outcome, ok := p.take().(*wire.SASLOutcome); {
	case ok && outcome.Code == wire.SASLOK:
	case ok && p.s.trial != "":
		p.s.Fail(p.s.trial, "the SASL outcome %s", outcome.Code)
	case ok && outcome.Code == wire.SASLAuth:
		p.s.Refused("the SASL outcome is auth")
	case ok:
		p.s.Busy("the SASL outcome is %s", outcome.Code)
	default:
		p.turnedAway("sent a SASL outcome")
	}
}

// clientHeader returns a client's next protocol header, which must be one that we speak.
func (p *Peer) clientHeader() *wire.ProtocolHeader {
	h := p.Header()
	if h == nil || !h.Current() || h.Protocol == wire.ProtocolTLS {
		p.s.stuck(p, "sent a protocol header of AMQP 1.0 or its SASL layer")
	}
	return h
}

// offer starts the SASL layer with a client, and returns its choice, or nil.
func (p *Peer) offer(mechanisms ...wire.Symbol) *wire.SASLInit {
	p.Send(0, wire.HeaderFor(wire.ProtocolSASL))
	p.Send(0, &wire.SASLMechanisms{Mechanisms: mechanisms})
	init, _ := p.take().(*wire.SASLInit)
	return init
}

// admit lets a client in, whoever it says that it is.
func (p *Peer) admit() {
	if p.clientHeader().Protocol == wire.ProtocolSASL {
		p.mustLogIn()
		p.clientHeader()
	}
	p.Send(0, wire.HeaderFor(wire.ProtocolAMQP))
}

var usualMechanisms = []wire.Symbol{wire.Plain, wire.Anonymous, wire.External}

func (p *Peer) mustLogIn() {
	if !p.acceptLogin() {
		p.s.stuck(p, "chose PLAIN, ANONYMOUS or EXTERNAL")
	}
}

// acceptLogin reports whether a client chose a mechanism, and so was let in.
func (p *Peer) acceptLogin() bool {
	init := p.offer(usualMechanisms...)
	if init == nil {
		return false
	}
	if init.Mechanism == wire.Plain && init.InitialResponse == nil {
		p.Send(0, &wire.SASLChallenge{Challenge: []byte{}})
		p.take()
	}
	p.Send(0, &wire.SASLOutcome{Code: wire.SASLOK})
	return true
}

func (p *Peer) intercept(packet wire.Packet) bool {
	if _, header := packet.Body.(*wire.ProtocolHeader); header || packet.SASL() {
		return false
	}
	p.Heard = append(p.Heard, p.s.Now())
	open, _ := packet.Body.(*wire.Open)
	switch _, closes := packet.Body.(*wire.Close); {
	case open != nil:
		p.onOpen(open)
	case p.openSent || closes:
		p.react(packet)
	default:
		p.early = append(p.early, packet)
	}
	return true
}

func (p *Peer) react(packet wire.Packet) {
	switch body := packet.Body.(type) {
	case nil:
	case *wire.Close:
		if p.Closing = body; !p.Passive {
			p.sendClose(nil)
		}
	case *wire.Begin:
		p.onBegin(packet.Channel, body)
	default:
		for _, ch := range p.channels {
			if ch.Remote != nil && ch.Theirs == packet.Channel && ch.Ending == nil {
				ch.receive(body)
			}
		}
	}
}

func (p *Peer) onOpen(o *wire.Open) {
	if p.Remote != nil {
		return
	}
	if p.Remote = o; o.IdleTimeOut > 0 {
		every := max(time.Duration(o.IdleTimeOut)*time.Millisecond/2, 10*time.Millisecond)
		p.beat = p.s.After(every, func() {
			if p.openSent {
				p.Send(0, nil)
			}
			p.beat.Reset(every)
		})
	}
}

// complained reports whether the target has named an error, or gone without a close.
func (p *Peer) complained() bool { return len(p.errors()) > 0 || p.HungUp() && p.Closing == nil }

// errors words each error that the target has sent on the connection.
func (p *Peer) errors() (all []string) {
	add := func(frame string, e *wire.Error) {
		if e != nil {
			all = append(all, frame+" with "+showError(e))
		}
	}
	for _, ch := range p.channels {
		for _, l := range ch.links {
			if l.Detaching != nil {
				add("detach", l.Detaching.Error)
			}
		}
		if ch.Ending != nil {
			add("end", ch.Ending.Error)
		}
	}
	if p.Closing != nil {
		add("close", p.Closing.Error)
	}
	return all
}

func showError(e *wire.Error) string {
	if e == nil {
		return "no error"
	}
	return codec.Brief(e.Condition) + " " + codec.Brief(e.Description)
}

// trouble words what the target did in place of what was expected.
func (p *Peer) trouble() string {
	switch errors := p.errors(); {
	case len(errors) > 0:
		return "it sent " + errors[0]
	case p.Closing != nil:
		return "it sent close without an error"
	case p.Ended():
		return p.Silence()
	}
	return "it showed no reaction"
}
