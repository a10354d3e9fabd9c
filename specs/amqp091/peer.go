package amqp091

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/netem"
	peers "github.com/mqdrill/mqdrill/sim/amqp091"
	"github.com/mqdrill/mqdrill/specs"
)

type command = peers.Command

// Peer is a connection of ours to a broker. The reference client keeps it, and
// the broker's commands wait in the mailbox.
type Peer struct {
	*specs.Mailbox[command]
	s      *Session
	client *peers.Client
	tune   wire.ConnectionTune // as the broker proposed it

	heard       int
	lastChannel uint16
	wrecked     bool // we have broken its framing, so it cannot be closed in good order
}

// Dial connects, and sends nothing yet.
func (s *Session) Dial(label string, faults ...*netem.Fault) *Peer {
	p := &Peer{s: s}
	var got command
	var unreadable error
	p.Mailbox = specs.NewMailbox(s.Session, func(packet []byte) (command, error) {
		got, unreadable = command{}, nil
		p.heard++
		if p.client != nil {
			p.client.Receive(packet)
		}
		return got, unreadable
	})
	p.Intercept = func(c command) bool { return c.Method == nil }
	conn := s.Session.Dial(label, peerHandler{p}, faults...)
	p.Conn, p.client = conn, peers.NewClient(s, conn, s.Login)
	p.client.OnCommand = func(c command) {
		if tune, ok := c.Method.(*wire.ConnectionTune); ok {
			p.tune = *tune
		}
		got = c
	}
	p.client.Steps.Raise = func(_ command, e *peers.Exception) {
		if p.wrecked = true; got.Method == nil {
			unreadable = fmt.Errorf("%s %s", e.Reason, e.Detail)
		}
	}
	if s.peers = append(s.peers, p); len(s.peers) == 1 {
		s.Defer(s.tidy)
	}
	return p
}

// peerHandler tells the client, too, that the connection has ended.
type peerHandler struct{ *Peer }

func (h peerHandler) Closed(why error) {
	if h.Mailbox.Closed(why); h.client != nil {
		h.client.Closed(why)
	}
}

// Peek waits for the broker's next command, and leaves it in the mailbox.
func (p *Peer) Peek() (command, bool) {
	p.s.Await(func() bool { return len(p.Waiting) > 0 || p.Ended() || p.wrecked })
	if len(p.Waiting) == 0 {
		return command{}, false
	}
	return p.Waiting[0].Packet, true
}

func is[M wire.Payload](c command) bool {
	_, ok := c.Method.(M)
	return ok
}

// awaitOpen ends the spec without a verdict unless the client's handshake succeeds.
func (p *Peer) awaitOpen() {
	if start, ok := p.Peek(); ok && is[*wire.ConnectionStart](start) && p.wrecked {
		p.s.Inconclusive("we cannot log in after %s: we speak 0-9-1, with PLAIN, AMQPLAIN, EXTERNAL or ANONYMOUS", describe(start.Method))
	}
	a := p.await(p.s.Patience(), 0, is[*wire.ConnectionOpenOk])
	greeted := slices.ContainsFunc(p.Waiting, func(l specs.Letter[command]) bool { return is[*wire.ConnectionStart](l.Packet) })
	atLimit := a.code == wire.ResourceError || a.code == wire.ConnectionForced || strings.Contains(a.text, "limit")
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

// Greeted returns a connection on which the broker has sent connection.start, and the spec is to go on by hand.
func (s *Session) Greeted() (*Peer, *wire.ConnectionStart) {
	p := s.Dial("handshake")
	p.client.Manual = true
	p.client.Start()
	a := p.await(s.Patience(), 0, is[*wire.ConnectionStart])
	if !a.ok() {
		s.Busy("after the protocol header: %s", a)
	}
	start := a.Method.(*wire.ConnectionStart)
	if s.Login.StartOk(start) == nil {
		s.Inconclusive("we have none of the mechanisms %s", codec.Brief(start.Mechanisms))
	}
	return p, start
}

// Tuning is [Session.Greeted] carried on until the broker has sent connection.tune.
func (s *Session) Tuning() *Peer {
	p, start := s.Greeted()
	p.client.Call(0, s.Login.StartOk(start))
	if a := p.await(s.Patience(), 0, is[*wire.ConnectionTune]); !a.ok() {
		s.Inconclusive("logging in: %s", a)
	}
	return p
}

// Settle answers connection.tune, and returns the answer to connection.open.
func (p *Peer) Settle(tune *wire.ConnectionTuneOk) answer {
	p.client.Call(0, tune)
	return p.On(0).Try(&wire.ConnectionOpen{VirtualHost: p.client.VirtualHost})
}

// On returns a channel by its number, open or not.
func (p *Peer) On(id uint16) *Channel { return &Channel{Peer: p, id: id} }

// Channel opens the next channel.
func (p *Peer) Channel() *Channel {
	if p.lastChannel++; p.tune.ChannelMax != 0 && p.lastChannel > p.tune.ChannelMax {
		p.s.NA("the broker allows only %d channels", p.tune.ChannelMax)
	}
	ch := p.On(p.lastChannel)
	ch.Do(&wire.ChannelOpen{})
	return ch
}

// Raw sends bytes that break the framing rules.
func (p *Peer) Raw(data []byte) {
	p.wrecked = true
	p.Send(data)
}

// Hangs waits for the broker to close the socket, and returns the first thing that it does.
func (p *Peer) Hangs() answer {
	return p.await(p.s.Patience(), 0, func(command) bool { return true })
}

// scope says how an exchange ended.
type scope uint8

const (
	answered scope = iota
	closedChannel
	closedConnection
	closedSocket
	silent
)

// answer is the broker's reaction to a request.
type answer struct {
	command
	scope     scope
	code      wire.Code
	text      string
	class, id uint16 // of the method that an exception blames
}

func (a answer) ok() bool { return a.scope == answered }

func (a answer) String() string {
	switch a.scope {
	case answered:
		return describe(a.Method)
	case closedChannel:
		return fmt.Sprintf("the channel exception %v %s", a.code, codec.Brief(a.text))
	case closedConnection:
		return fmt.Sprintf("the connection exception %v %s", a.code, codec.Brief(a.text))
	}
	return a.text
}

// await takes the first command that matches, or an exception that ends the channel.
func (p *Peer) await(d time.Duration, channel uint16, match func(command) bool) answer {
	c, ok := p.Within(d, func(c command) bool {
		return is[*wire.ConnectionClose](c) || c.Channel == channel && is[*wire.ChannelClose](c) || match(c)
	})
	switch m := c.Method.(type) {
	case *wire.ChannelClose:
		return answer{c, closedChannel, m.ReplyCode, m.ReplyText, m.ClassID, m.MethodID}
	case *wire.ConnectionClose:
		return answer{c, closedConnection, m.ReplyCode, m.ReplyText, m.ClassID, m.MethodID}
	}
	switch {
	case ok:
		return answer{command: c}
	case p.Ended():
		return answer{scope: closedSocket, text: p.Silence()}
	}
	return answer{scope: silent, text: "nothing came"}
}

// refusal is one acceptable way to refuse. The code 0 stands for any.
type refusal struct {
	scope scope
	code  wire.Code
}

var (
	anyChannelException    = refusal{scope: closedChannel}
	anyConnectionException = refusal{scope: closedConnection}
	withoutAWord           = refusal{scope: closedSocket}
)

// exception is a reply code, in the scope that the standard gives it.
func exception(code wire.Code) refusal {
	if code.Hard() {
		return refusal{closedConnection, code}
	}
	return refusal{closedChannel, code}
}

func (r refusal) String() string {
	level := map[scope]string{closedChannel: "channel", closedConnection: "connection"}[r.scope]
	switch {
	case level == "":
		return "the socket closed with nothing more sent"
	case r.code == 0:
		return "a " + level + " exception"
	}
	return fmt.Sprintf("the %s exception %v", level, r.code)
}

func (a answer) among(acceptable ...refusal) bool {
	return slices.ContainsFunc(acceptable, func(r refusal) bool { return r.scope == a.scope && (r.code == 0 || r.code == a.code) })
}

func either(acceptable []refusal) string {
	words := make([]string, len(acceptable))
	for i, r := range acceptable {
		words[i] = r.String()
	}
	return strings.Join(words, ", or ")
}

// Refuses fails the spec unless the answer is one of these refusals.
func (s *Session) Refuses(a answer, acceptable ...refusal) {
	if a.ok() {
		s.Fail(either(acceptable), "it went on, with %s", a)
	}
	s.Require(a.among(acceptable...), either(acceptable), "%s", a)
}
