package amqp091

import (
	"fmt"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp091"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

type command = peers.Command

// peer is a connection of ours to a broker. The reference client keeps it, and
// the broker's commands wait in the mailbox.
type peer struct {
	*specs.Mailbox[command]
	s      *session
	client *peers.Client
	tune   wire.ConnectionTune // as the broker proposed it

	largest     int // of the bodies that we have published
	lastChannel uint16
	broken      bool // one side has broken its framing, so it cannot be closed in good order
}

// dial connects, and sends nothing yet.
func (s *session) dial(label string, faults ...*netem.Fault) *peer {
	p := &peer{s: s}
	var got command
	var unreadable error
	p.Mailbox = specs.NewMailbox(s.Session, func(packet []byte) (command, error) {
		got, unreadable = command{}, nil
		if p.client != nil {
			p.client.Receive(packet)
		}
		return got, unreadable
	})
	p.Intercept, p.Show = isPartial, showCommand
	conn := s.Dial(label, closingBoth{p.Mailbox, func(why error) {
		if p.client != nil {
			p.client.Closed(why)
		}
	}}, faults...)
	p.Conn, p.client = conn, peers.NewClient(s, conn, s.nextLogin)
	p.client.OnCommand = func(c command) {
		if tune, ok := c.Method.(*wire.ConnectionTune); ok {
			p.tune = *tune
		}
		got = c
	}
	p.client.Steps.Raise = func(_ command, e *peers.Exception) {
		p.broken = true
		if got.Method == nil {
			unreadable = fmt.Errorf("%s %s", e.Reason, e.Detail)
		}
	}
	s.peers = append(s.peers, p)
	if len(s.peers) == 1 {
		s.Defer(s.cleanUp)
	}
	return p
}

// closingBoth tells a reference peer, too, that the connection has ended.
type closingBoth struct {
	netem.Handler
	closed func(why error)
}

func (h closingBoth) Closed(why error) {
	h.Handler.Closed(why)
	h.closed(why)
}

// awaitFirst waits until the broker has sent anything, readable or not, or has closed the socket.
func (p *peer) awaitFirst() {
	p.s.Await(func() bool { return len(p.Waiting) > 0 || p.Ended() || p.broken })
}

// getOpen ends the spec without a verdict unless the client's handshake succeeds.
func (p *peer) getOpen() {
	a := p.answer(p.s.Patience(), 0, is[*wire.ConnectionOpenOk])
	greeted := p.Has(is[*wire.ConnectionStart])
	if greeted && p.broken && !a.ok() {
		p.s.Inconclusive("we cannot log in after %s: we speak 0-9-1, with PLAIN, AMQPLAIN, EXTERNAL or ANONYMOUS", showCommand(p.Waiting[0].Packet))
	}
	atLimit := a.atLimit()
	switch {
	case a.ok():
		p.Waiting = nil
	case a.scope == silent:
		p.s.Inconclusive("logging in: %s", a)
	case !atLimit && a.scope == closedConnection:
		p.s.Refused("logging in to the virtual host %q: %s", p.client.VirtualHost, a)
	case !atLimit && greeted && p.tune == wire.ConnectionTune{}: // this is how a broker refuses credentials (2.2.4)
		p.s.Refused("logging in: %s after connection.start-ok", a)
	default:
		p.s.Busy("logging in: %s", a)
	}
}

// untilStart returns a connection on which the broker has sent connection.start, and the spec is to go on by hand.
func (s *session) untilStart() (*peer, *wire.ConnectionStart) {
	p := s.dial("handshake")
	p.client.Manual = true
	p.client.Start()
	a := p.answer(s.Patience(), 0, is[*wire.ConnectionStart])
	if !a.ok() {
		s.Busy("after the protocol header: %s", a)
	}
	start := a.Method.(*wire.ConnectionStart)
	if s.nextLogin.StartOk(start) == nil {
		s.Inconclusive("we have none of the mechanisms %s", codec.Brief(start.Mechanisms))
	}
	return p, start
}

// untilTune is untilStart carried on until the broker has sent connection.tune.
func (s *session) untilTune() *peer {
	p, start := s.untilStart()
	p.client.Call(0, s.nextLogin.StartOk(start))
	if a := p.answer(s.Patience(), 0, is[*wire.ConnectionTune]); !a.ok() {
		s.Inconclusive("logging in: %s", a)
	}
	return p
}

// tuneAndOpen answers connection.tune, and returns the answer to connection.open.
func (p *peer) tuneAndOpen(tune *wire.ConnectionTuneOk) answer {
	p.client.Call(0, tune)
	return p.on(0).request(&wire.ConnectionOpen{VirtualHost: p.client.VirtualHost})
}

// on returns a channel by its number, open or not.
func (p *peer) on(id uint16) *channel { return &channel{peer: p, id: id} }

// openChannel opens the next channel.
func (p *peer) openChannel() *channel {
	ch := p.unusedChannel()
	ch.prepare(&wire.ChannelOpen{})
	return ch
}

// expectChannel is openChannel on trial.
func (p *peer) expectChannel() *channel {
	ch := p.unusedChannel()
	ch.expectOK(&wire.ChannelOpen{})
	return ch
}

func (p *peer) unusedChannel() *channel {
	p.lastChannel++
	if p.tune.ChannelMax != 0 && p.lastChannel > p.tune.ChannelMax {
		p.s.NA("the broker allows only %d channels", p.tune.ChannelMax)
	}
	return p.on(p.lastChannel)
}

// sendIllegal sends bytes that break the framing rules.
func (p *peer) sendIllegal(data []byte) {
	p.broken = true
	p.Send(data)
}

// nextAnswer returns the next thing that the broker does, which may be to close the socket.
func (p *peer) nextAnswer() answer {
	return p.answer(p.s.Patience(), 0, isAny)
}

// answer takes the first command that matches, or an exception that ends the channel.
func (p *peer) answer(d time.Duration, channel uint16, match func(command) bool) answer {
	c, ok := p.Within(d, func(c command) bool {
		return is[*wire.ConnectionClose](c) || c.Channel == channel && is[*wire.ChannelClose](c) || match(c)
	})
	switch a := answerIn(c); {
	case a.code == wire.ContentTooLarge && p.largest > wire.FrameMinSize:
		p.s.NA("the broker takes no message of %d bytes: %s", p.largest, a)
	case ok:
		return a
	case p.Ended():
		return answer{scope: closedSocket, text: p.Silence()}
	}
	return answer{scope: silent, text: "nothing came"}
}
