package netem

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/mqdrill/mqdrill/codec"
)

// Latency is the time that bytes take to cross a virtual network.
const Latency = 500 * time.Microsecond

// virtualNetwork is a network in memory, for a loop in virtual time. Addresses are IP
// literals. Of TLS and DTLS it models only whether the handshake succeeds.
type virtualNetwork struct {
	loop      *Loop
	listeners map[netip.AddrPort]*virtualListener
	issued    uint32
	spare     []byte
	joined    []*Conn // the dialled connections that hear their groups
}

// NewVirtualNetwork returns an empty network.
func NewVirtualNetwork(loop *Loop) Network {
	return &virtualNetwork{loop: loop, listeners: map[netip.AddrPort]*virtualListener{}}
}

// fresh returns an address that nobody has had, so that a fleet can outnumber the ports.
func (v *virtualNetwork) fresh() netip.AddrPort {
	const firstPort, ports = 40000, 20000
	v.issued++
	host := v.issued/ports + 1
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, byte(host >> 16), byte(host >> 8), byte(host)}),
		uint16(firstPort+v.issued%ports))
}

type virtualListener struct {
	network  *virtualNetwork
	addr     netip.AddrPort
	endpoint Endpoint
	format   codec.Format
	accept   func(*Conn)
}

func (l *virtualListener) Addr() netip.AddrPort { return l.addr }
func (l *virtualListener) Close()               { delete(l.network.listeners, l.addr) }

// group is the address of the listener's group, if it is in one.
func (l *virtualListener) group() netip.AddrPort {
	if !l.endpoint.Group.Named() {
		return netip.AddrPort{}
	}
	return l.endpoint.Group.At(l.addr.Port())
}

// Listen implements [Network].
func (v *virtualNetwork) Listen(e Endpoint, format codec.Format, accept func(*Conn)) (Listener, error) {
	addr, err := netip.ParseAddrPort(e.Address)
	if err != nil {
		return nil, err
	}
	if addr.Port() == 0 {
		addr = v.fresh()
	}
	if v.listeners[addr] != nil {
		return nil, fmt.Errorf("listen on %s: %w", addr, syscall.EADDRINUSE)
	}
	l := &virtualListener{v, addr, e, format, accept}
	v.listeners[addr] = l
	if e.Group.Named() {
		return groupListener{l, joinGroup(v.loop, e, format, addr, func(c *Conn) pipe { return &memoryPipe{network: v, near: c} })}, nil
	}
	return l, nil
}

// Dial implements [Network].
func (v *virtualNetwork) Dial(e Endpoint, format codec.Format) *Conn {
	c := newConn(v.loop, codec.Client, e, format)
	p := &memoryPipe{network: v, near: c}
	if e.Secure {
		p.keys = &e
	}
	c.pipe = p
	c.info.Client, c.info.Offered = v.fresh(), e.Subprotocols
	c.info.Server, _ = netip.ParseAddrPort(e.Address) // nobody listens on a bad address
	if e.Group.Named() {
		c.info.Group = e.Group.At(c.info.Server.Port())
		if !e.Group.SendOnly {
			v.joined = append(v.joined, c)
		}
	}
	if c.datagram() && !e.Secure {
		c.opened = true
	} else {
		v.loop.After(Latency, func() { p.connect() })
	}
	return c
}

type memoryPipe struct {
	network   *virtualNetwork
	near, far *Conn
	keys      *Endpoint // the dialler's, if it is secure
}

// connect finds the listener: when a stream opens, and when a datagram finds nobody at the far end.
func (p *memoryPipe) connect() bool {
	c := p.near
	l := p.network.listeners[c.info.Server]
	if l == nil || l.endpoint.Transport != c.info.Transport {
		if !c.opened {
			c.hangUp(fmt.Errorf("%w to %s: %w", ErrUnreachable, c.info.Server, syscall.ECONNREFUSED))
		}
		return false
	}
	if p.keys != nil {
		var err error
		if c.info.ALPN, err = agree(p.keys, &l.endpoint); err != nil {
			c.hangUp(fmt.Errorf("%w to %s: handshake: %w", ErrUnreachable, c.info.Server, err))
			return false
		}
	}
	if c.info.Transport == WebSocket {
		if i := slices.IndexFunc(l.endpoint.Subprotocols, func(s string) bool { return slices.Contains(c.info.Offered, s) }); i >= 0 {
			c.info.Subprotocol = l.endpoint.Subprotocols[i]
		}
	}
	far := newConn(c.loop, codec.Server, l.endpoint, l.format)
	far.info = c.info
	far.info.TextOut, far.info.GroupOut, far.info.Group = false, false, l.group()
	far.pipe = &memoryPipe{network: p.network, near: far, far: c}
	p.far, c.opened, far.opened = far, true, true
	l.accept(far)
	return true
}

// agree gives the outcome of a handshake.
func agree(client, server *Endpoint) (alpn string, err error) {
	ours, theirs := cmp.Or(client.TLS, new(tls.Config)), cmp.Or(server.TLS, new(tls.Config))
	switch {
	case server.PSK != nil && !bytes.Equal(client.PSK, server.PSK):
		return "", errors.New("the keys differ")
	case client.CipherSuite != 0 && server.CipherSuite != 0 && client.CipherSuite != server.CipherSuite:
		return "", errors.New("no cipher suite in common")
	case theirs.ClientAuth == tls.RequireAndVerifyClientCert && len(ours.Certificates) == 0:
		return "", errors.New("a client certificate is required")
	}
	if i := slices.IndexFunc(theirs.NextProtos, func(p string) bool { return slices.Contains(ours.NextProtos, p) }); i >= 0 {
		alpn = theirs.NextProtos[i]
	}
	return alpn, nil
}

// parcel is bytes on their way through a virtual network. They all take equally long, so
// the loop keeps them in a plain queue: a fleet's heap of timers is large, and slow to go through.
type parcel struct {
	timerEntry // with no timer
	pipe       *memoryPipe
	data       []byte
	text       bool
	toGroup    bool
}

func (p *memoryPipe) write(data []byte) {
	l := p.network.loop
	l.timers.serial++
	l.parcels = append(l.parcels, parcel{timerEntry{when: l.now + Latency, serial: l.timers.serial}, p, p.network.keep(data), p.near.info.TextOut, p.near.info.GroupOut})
}

// keep copies bytes. Small packets share an allocation.
func (v *virtualNetwork) keep(data []byte) []byte {
	const chunk = 1024
	if len(data) > cap(v.spare) {
		v.spare = make([]byte, 0, max(len(data), chunk))
	}
	kept := append(v.spare, data...)
	v.spare = kept[len(data):]
	return slices.Clip(kept)
}

// multicast delivers a datagram that was sent to the group. A connection hears only its own server,
// so a client's is for that server alone, and a server's is for those of its clients that have joined.
func (p *memoryPipe) multicast(data []byte) {
	from := p.near.info
	if p.near.side == codec.Client {
		if l := p.network.listeners[from.Server]; l != nil && l.group() == from.Group {
			p.deliver(data, false, true)
		}
		return
	}
	for _, c := range p.network.joined {
		if c.info.Server == from.Server && c.info.Group == from.Group && !c.shut {
			c.info.GroupIn = true
			c.arrive(data, false)
		}
	}
}

func (p parcel) arrive() {
	if p.toGroup {
		p.pipe.multicast(p.data)
	} else {
		p.pipe.deliver(p.data, p.text, false)
	}
}

func (p *memoryPipe) deliver(data []byte, text, byGroup bool) {
	if p.near.datagram() && p.near.side == codec.Client && (p.far == nil || p.far.shut) && !p.connect() {
		return
	}
	if p.far != nil && !p.far.gone {
		p.far.info.GroupIn = byGroup
		p.far.arrive(data, text)
	}
}

func (p *memoryPipe) close(reset bool) {
	p.network.loop.After(Latency, func() {
		switch {
		case p.near.datagram() || p.far == nil:
			p.near.hangUp(ErrClosed)
		case reset:
			p.near.hangUp(ErrClosed)
			p.far.hangUp(ErrReset)
		default:
			p.far.hangUp(io.EOF)
		}
	})
}

func (p *memoryPipe) backlog() int { return 0 }
