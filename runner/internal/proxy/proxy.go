// Package proxy relays real clients to a real server over a bad link, and judges both.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/listeners"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// Proxy says what to relay, and what to do to it.
type Proxy struct {
	// Near are the suites of the URL that we listen on, and Far those of the server's.
	Near, Far []*specs.Target
	Link      netem.Link
	Faults    []*netem.Fault
	Seed      uint64
	// Raw relays bytes as they come. Nothing is decoded, judged or captured.
	Raw bool
	// Complete is the user's word that no client reaches the server by another way, and that it has no rules of its own.
	Complete bool
	// Memory is its budget, in bytes.
	Memory int
	// Dir is the report's folder, for the captures.
	Dir string
	// Out is told the address, findings and trouble, and with Log every packet.
	Out io.Writer
	Log bool

	loop  *netem.Loop
	rand  *rand.Rand
	court *court
	open  map[*netem.Conn]bool
	flows int
	short bool // of memory, at some time
}

// Run relays until ctx ends, and then fills in the report, which is nil for a raw proxy.
func (p *Proxy) Run(ctx context.Context, report *results.Report) error {
	near, far := p.Near[0], p.Far[0]
	if near.Datagram() != far.Datagram() {
		return errors.New("one URL is of a stream and the other of datagrams")
	}
	if near.Scheme.WholeMessages != far.Scheme.WholeMessages {
		return fmt.Errorf("%s and %s have different wire formats", near.Scheme.Name, far.Scheme.Name)
	}
	p.loop, p.rand, p.open = netem.NewReal(ctx), rand.New(rand.NewPCG(p.Seed, 0)), map[*netem.Conn]bool{}
	defer p.loop.Close()
	p.loop.Guard(p.Memory, p.relieve)
	l, err := p.listen()
	if err != nil {
		return err
	}
	defer l.Close()
	if !p.Raw {
		if p.court, err = newCourt(p, report); err != nil {
			return err
		}
	}
	fmt.Fprintln(p.Out, "listening on", listeners.BoundURL(near, l))
	p.loop.Run(netem.Forever, nil)
	for c := range p.open {
		c.Discard()
	}
	if p.Raw {
		return nil
	}
	for _, f := range p.Faults {
		if f.Missed() {
			report.Notes = append(report.Notes, fmt.Sprintf("the fault %q never met its packet", f))
		}
	}
	return p.court.close()
}

func (p *Proxy) impairs() bool { return !p.Link.Clean() || len(p.Faults) > 0 }

func (p *Proxy) listen() (netem.Listener, error) {
	near, far, network := p.Near[0].Endpoint, p.Far[0].Endpoint, netem.Sockets{Loop: p.loop}
	plain := func(e netem.Endpoint) bool { return e.Transport == netem.TCP && !e.Secure }
	switch {
	case !p.Raw:
		return listeners.Listen(network, p.Near, p.handshakesOf(codec.Client), p.relay)
	case plain(near) && plain(far) && !p.impairs():
		return netem.Splice(near.Address, far.Address, func(err error) { p.loop.Do(func() { p.trouble(err) }) })
	}
	near.Handshakes = p.handshakesOf(codec.Client)
	return network.Listen(near, nil, func(c *netem.Conn) { c.Handle(p.relay(c, p.Near)) })
}

// handshakesOf gives a party the whole link, as each has a handshake of its own with us.
func (p *Proxy) handshakesOf(party codec.Side) func(*netem.Handshake) {
	return func(h *netem.Handshake) {
		h.Impair(p.Link, p.rand.Uint64())
		h.Aim(p.Faults...)
		if p.court != nil && p.impairs() {
			p.court.hearHandshake(party, h)
		}
	}
}

func (p *Proxy) trouble(err error) {
	fmt.Fprintln(p.Out, words.Printable(err.Error()))
	if p.court != nil {
		p.court.problem(err)
	}
}

// relay joins a client to the server. Each leg impairs what it sends, so its trace is what that party was given.
func (p *Proxy) relay(client *netem.Conn, fits []*specs.Target) netem.Handler {
	if p.loop.Memory.Spent() {
		client.Reset()
		return turnedAway{}
	}
	far := p.Far[max(slices.IndexFunc(p.Far, func(t *specs.Target) bool { return t.Suite == fits[0].Suite }), 0)]
	e, format := far.Endpoint, far.Scheme.Format
	if chosen := client.Info().Subprotocol; chosen != "" {
		e.Subprotocols = []string{chosen}
	}
	if p.Raw {
		format = nil
	}
	e.Handshakes = p.handshakesOf(codec.Server)
	server := netem.Sockets{Loop: p.loop}.Dial(e, format)
	server.Handle(&leg{p, server, client})
	server.Impair(netem.Link{Up: p.Link.Up}, p.rand.Uint64())
	client.Impair(netem.Link{Down: p.Link.Down}, p.rand.Uint64())
	for c, other := range map[*netem.Conn]*netem.Conn{client: server, server: client} {
		c.AimOutgoing(p.Faults...)
		c.Throttle(other)
		p.open[c] = true
	}
	if p.flows++; p.court != nil {
		p.court.hear(p.flows, [2]*netem.Conn{codec.Client: client, codec.Server: server}, fits)
	}
	return &leg{p, client, server}
}

// leg passes what one connection brings on to the other.
type leg struct {
	proxy    *Proxy
	from, to *netem.Conn
}

func (l *leg) Receive(packet []byte) {
	// Packets keep the kind of WebSocket frame that they came in.
	l.to.Info().TextOut = l.from.Info().TextIn
	l.to.Send(packet)
}

// parting is how long a flow stays on record once its link is empty, so that the other party's close is seen.
const parting = 3 * time.Second

func (l *leg) Closed(why error) {
	if errors.Is(why, netem.ErrUnreachable) {
		l.proxy.trouble(why)
	}
	if errors.Is(why, netem.ErrReset) {
		l.to.Reset()
	} else {
		l.to.Close()
	}
	l.forget()
}

func (l *leg) forget() {
	l.proxy.loop.After(parting, func() {
		if l.from.Backlog() > 0 && !l.from.Finished() {
			l.forget()
			return
		}
		l.from.Discard()
		delete(l.proxy.open, l.from)
	})
}
