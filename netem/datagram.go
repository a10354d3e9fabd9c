package netem

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/mqdrill/mqdrill/codec"
)

// idleAddress is how long a UDP listener remembers an address that sends nothing.
const idleAddress = 24 * time.Hour

// maxAddresses is how many addresses a UDP listener serves at once.
const maxAddresses = 1 << 18

// socketBuffer lets a burst from a fleet wait for its turn.
const socketBuffer = 4 << 20

func dialDatagrams(ctx context.Context, e Endpoint) (*wire, error) {
	raw, err := dialUDP(ctx, e)
	if err != nil {
		return nil, err
	}
	return plainWire(raw, raw), nil
}

// dialUDP waits a moment for a source port, as the last socket on it may still be closing.
func dialUDP(ctx context.Context, e Endpoint) (net.Conn, error) {
	const tries, pause = 100, 20 * time.Millisecond
	var dialer net.Dialer
	if e.SourcePort != 0 {
		dialer.LocalAddr = &net.UDPAddr{Port: int(e.SourcePort)}
	}
	for range tries {
		raw, err := dialer.DialContext(ctx, "udp", e.Address)
		if !errors.Is(err, syscall.EADDRINUSE) {
			return raw, err
		}
		time.Sleep(pause)
	}
	return nil, fmt.Errorf("the source port %d is in use", e.SourcePort)
}

func bindUDP(e Endpoint) (*net.UDPConn, error) {
	bound, err := net.ListenPacket("udp", e.Address)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", e.Address, cause(err))
	}
	socket := bound.(*net.UDPConn)
	_ = socket.SetReadBuffer(socketBuffer) // the system may grant less
	return socket, nil
}

// udpListener makes a connection of each address that sends to it.
type udpListener struct {
	socket *net.UDPConn
	peers  map[netip.AddrPort]*udpPeer
	group  netip.AddrPort // if it is in one

	loop     *Loop
	endpoint Endpoint
	format   codec.Format
	accept   func(*Conn)
}

func (s Sockets) newUDPListener(socket *net.UDPConn, e Endpoint, format codec.Format, accept func(*Conn)) *udpListener {
	return &udpListener{socket: socket, peers: map[netip.AddrPort]*udpPeer{}, loop: s.Loop, endpoint: e, format: format, accept: accept}
}

func (l *udpListener) Addr() netip.AddrPort { return addrOf(l.socket.LocalAddr()) }
func (l *udpListener) Close()               { _ = l.socket.Close() }

func (l *udpListener) arrive(from netip.AddrPort, data []byte, byGroup bool) {
	p := l.peers[from]
	if p == nil {
		if len(l.peers) >= maxAddresses {
			return
		}
		c := newConn(l.loop, codec.Server, l.endpoint, l.format)
		c.info.Client, c.info.Server, c.info.Group = netip.AddrPortFrom(from.Addr().Unmap(), from.Port()), l.Addr(), l.group
		p = &udpPeer{listener: l, addr: from, conn: c, idle: l.loop.After(idleAddress, c.Close)}
		l.peers[from], c.pipe, c.opened = p, p, true
		l.accept(c)
	} else {
		p.idle.Reset(idleAddress)
	}
	p.conn.info.GroupIn = byGroup
	p.conn.arrive(data, false)
}

func (s Sockets) listenUDP(e Endpoint, format codec.Format, accept func(*Conn)) (Listener, error) {
	if e.Group.Named() {
		return s.listenInGroup(e, format, accept)
	}
	socket, err := bindUDP(e)
	if err != nil {
		return nil, err
	}
	l := s.newUDPListener(socket, e, format, accept)
	go func() {
		buf := make([]byte, maxDatagram)
		for {
			n, from, err := l.socket.ReadFromUDPAddrPort(buf)
			if errors.Is(err, net.ErrClosed) || err == nil && !s.Loop.Do(func() { l.arrive(from, buf[:n], false) }) {
				return
			}
		}
	}()
	return l, nil
}

type udpPeer struct {
	listener *udpListener
	addr     netip.AddrPort
	conn     *Conn
	idle     *Timer
}

// write ignores errors: a datagram that cannot be sent is a lost one.
func (p *udpPeer) write(data []byte) {
	to := p.addr
	if p.conn.info.GroupOut {
		to = p.listener.group
	}
	_, _ = p.listener.socket.WriteToUDPAddrPort(data, to)
}

func (p *udpPeer) close(bool) {
	delete(p.listener.peers, p.addr)
	p.idle.Stop()
	p.conn.hangUp(ErrClosed)
}

func (p *udpPeer) backlog() int { return 0 }
