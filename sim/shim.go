package sim

import (
	"bytes"
	"time"

	"github.com/mqdrill/mqdrill/netem"
)

// Shim stands between a peer and one of its connections. A quirk sets the hooks
// that it needs; the others pass everything on.
type Shim struct {
	*Env
	Port netem.Port    // towards the network
	Peer netem.Handler // towards the peer; it is set by the time that a packet arrives

	OnReceive func(packet []byte)
	OnSend    func(data []byte)
	OnClose   func(reset bool) // the peer wants to close
	OnClosed  func(why error)  // the connection has ended
}

// Wrap sets up the shim of a new connection.
type Wrap func(*Shim)

// Wraps is the part of a peer through which quirks reach its input and output. The first is nearest the network.
type Wraps []Wrap

// Wrap adds a shim to each connection.
func (w *Wraps) Wrap(wrap Wrap) { *w = append(*w, wrap) }

// Accept joins a server's new connection to its handler, through the shims.
func (w Wraps) Accept(env *Env, port netem.Port, accept func(netem.Port) netem.Handler) netem.Handler {
	if len(w) == 0 {
		return accept(port)
	}
	s := newShim(env)
	s.Port = port
	w[0](s)
	s.Peer = w[1:].Accept(env, shimPort{s}, accept)
	return shimHandler{s}
}

// Dialer returns dial with the shims on each connection that it makes.
func (w Wraps) Dialer(env *Env, dial Dialer) Dialer {
	if len(w) == 0 {
		return dial
	}
	return w[1:].Dialer(env, func(peer netem.Handler) netem.Port {
		s := newShim(env)
		s.Peer, s.Port = peer, dial(shimHandler{s})
		w[0](s)
		return shimPort{s}
	})
}

func newShim(env *Env) *Shim {
	s := &Shim{Env: env}
	s.OnReceive = func(packet []byte) { s.Peer.Receive(packet) }
	s.OnSend = func(data []byte) { s.Port.Send(data) }
	s.OnClosed = func(why error) { s.Peer.Closed(why) }
	s.OnClose = func(reset bool) {
		if reset {
			s.Port.Reset()
		} else {
			s.Port.Close()
		}
	}
	return s
}

type shimPort struct{ s *Shim }

func (p shimPort) Send(data []byte)  { p.s.OnSend(data) }
func (p shimPort) Close()            { p.s.OnClose(false) }
func (p shimPort) Reset()            { p.s.OnClose(true) }
func (p shimPort) Backlog() int      { return p.s.Port.Backlog() }
func (p shimPort) Info() *netem.Info { return p.s.Port.Info() }

type shimHandler struct{ s *Shim }

func (h shimHandler) Receive(packet []byte) { h.s.OnReceive(packet) }
func (h shimHandler) Closed(why error)      { h.s.OnClosed(why) }

// ClosesWithReset is the variant that ends connections with a reset.
func ClosesWithReset(s *Shim) { s.OnClose = func(bool) { s.Port.Reset() } }

// Late is the variant whose every packet, and its close, leaves after a delay.
func Late(d time.Duration) Wrap {
	return func(s *Shim) {
		send, end := s.OnSend, s.OnClose
		s.OnSend = func(data []byte) {
			data = bytes.Clone(data)
			info := s.Port.Info()
			toGroup := info.GroupOut
			s.After(d, func() {
				info.GroupOut = toGroup
				send(data)
				info.GroupOut = false
			})
		}
		s.OnClose = func(reset bool) { s.After(d, func() { end(reset) }) }
	}
}

// KeepsHalfAPacket is the defect of a client that takes the start of a new connection for the rest of a packet that a cut has left unfinished.
func KeepsHalfAPacket(s *Shim) {
	s.OnReceive = func(packet []byte) {
		if !s.outOfStep {
			s.Peer.Receive(packet)
		}
	}
	s.OnClosed = func(why error) {
		s.outOfStep = s.Port.Info().Unfinished
		s.Peer.Closed(why)
	}
}
