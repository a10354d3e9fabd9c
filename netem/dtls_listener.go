package netem

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"syscall"

	"github.com/pion/dtls/v3"
	"github.com/pion/dtls/v3/pkg/protocol"
	"github.com/pion/dtls/v3/pkg/protocol/handshake"
	"github.com/pion/dtls/v3/pkg/protocol/recordlayer"

	"github.com/mqdrill/mqdrill/codec"
)

// maxCandidates is how many addresses a DTLS listener lets owe it a cookie at once.
const maxCandidates = 1 << 14

// dtlsListener gives each address an association, and lets a new handshake take its place as RFC 6347, 4.2.8 says.
type dtlsListener struct {
	loop     *Loop
	endpoint Endpoint
	socket   *net.UDPConn
	serve    func(*wire)

	mu sync.Mutex // never held while waiting for the loop
	// A client is a candidate until it has returned its cookie, which shows that it can be reached.
	candidates, reachable map[netip.AddrPort]*dtlsClient
	identified            map[connectionID]*dtlsClient
	closed                bool
}

type dtlsClient struct {
	*association
	addr   netip.AddrPort // it changes with a connection id, under the listener's lock
	id     connectionID
	random helloRandom
	open   bool
}

type helloRandom [handshake.RandomLength]byte

func (s Sockets) listenDTLS(e Endpoint, serve func(*wire)) (Listener, error) {
	if e.Sessions == nil {
		e.Sessions = new(sessionCache)
	}
	// A connection that is never started shows whether DTLS takes the keys.
	if _, err := dtls.ServerWithOptions(newAssociation(s.Loop), new(net.UDPAddr), serverOptions(e)...); err != nil {
		return nil, fmt.Errorf("listen on %s: %w", e.Address, err)
	}
	socket, err := bindUDP(e)
	if err != nil {
		return nil, err
	}
	l := &dtlsListener{
		loop: s.Loop, endpoint: e, socket: socket, serve: serve,
		candidates: map[netip.AddrPort]*dtlsClient{}, reachable: map[netip.AddrPort]*dtlsClient{}, identified: map[connectionID]*dtlsClient{},
	}
	go l.read()
	return l, nil
}

func (l *dtlsListener) Addr() netip.AddrPort { return addrOf(l.socket.LocalAddr()) }

// Close ends the handshakes. The address is free once the open connections have ended too, so that each can say goodbye.
func (l *dtlsListener) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	for _, clients := range []map[netip.AddrPort]*dtlsClient{l.candidates, l.reachable} {
		for addr, c := range clients {
			if !c.open {
				c.fail(net.ErrClosed)
				delete(clients, addr)
			}
		}
	}
	l.closeIfUnused()
}

func (l *dtlsListener) closeIfUnused() {
	if l.closed && len(l.reachable)+len(l.identified) == 0 {
		_ = l.socket.Close()
	}
}

func (l *dtlsListener) read() {
	buf := make([]byte, maxDatagram)
	for {
		n, from, err := l.socket.ReadFromUDPAddrPort(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			continue
		}
		if startsWith(buf[:n], protocol.ContentTypeConnectionID) {
			l.deliverByID(from, buf[:n])
			continue
		}
		c, isNew := l.route(from, buf[:n])
		if isNew {
			if !l.loop.Do(func() { c.prepare(codec.Server, l.endpoint) }) {
				l.Close()
				continue
			}
			go l.run(c)
		}
		if c != nil {
			c.arrive(buf[:n])
		}
	}
}

// route returns whom a datagram is for, if anyone.
func (l *dtlsListener) route(from netip.AddrPort, datagram []byte) (c *dtlsClient, isNew bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	candidate, current := l.candidates[from], l.reachable[from]
	message, body, ok := firstMessage(datagram)
	if !ok || message.Type != handshake.TypeClientHello {
		return current, false
	}
	const versionLength = 2
	if message.FragmentOffset > 0 || len(body) < versionLength+handshake.RandomLength {
		if candidate == nil && message.FragmentOffset == 0 && message.MessageSequence == 0 {
			return l.admit(from, helloRandom{})
		}
		return candidate, false
	}
	random, opening := helloRandom(body[versionLength:]), message.MessageSequence == 0
	switch {
	case candidate != nil && candidate.random == random:
		return candidate, false
	case current != nil && current.random == random && (!opening || !current.open): // a device without entropy starts with the same random each time
		return current, false
	case opening:
		return l.admit(from, random)
	}
	return candidate, false
}

// firstMessage reads the start of a datagram that begins with a handshake message in the clear.
func firstMessage(datagram []byte) (message handshake.Header, body []byte, ok bool) {
	var record recordlayer.Header
	if !startsWith(datagram, protocol.ContentTypeHandshake) || record.Unmarshal(datagram) != nil || record.Epoch != 0 ||
		message.Unmarshal(datagram[recordlayer.FixedHeaderSize:]) != nil {
		return message, nil, false
	}
	body = datagram[recordlayer.FixedHeaderSize+handshake.HeaderLength:]
	return message, body[:min(len(body), int(message.FragmentLength))], true
}

// admit makes a new candidate of an address, in place of any earlier one.
func (l *dtlsListener) admit(from netip.AddrPort, random helloRandom) (c *dtlsClient, isNew bool) {
	if earlier := l.candidates[from]; earlier != nil {
		earlier.fail(net.ErrClosed)
		delete(l.candidates, from)
	}
	if l.closed || len(l.candidates) >= maxCandidates || len(l.reachable) >= maxAddresses && l.reachable[from] == nil {
		return nil, false
	}
	c = &dtlsClient{association: newAssociation(l.loop), addr: from, random: random}
	c.local, c.remote = l.socket.LocalAddr(), net.UDPAddrFromAddrPort(from)
	c.transmit = func(datagram []byte) { _, _ = l.socket.WriteToUDPAddrPort(datagram, l.addressOf(c)) }
	c.answering = func(datagram []byte, to net.Addr) bool { return l.answering(c, datagram, to) }
	c.release = func() { l.forget(c) }
	l.candidates[from] = c
	return c, true
}

// answering watches what a candidate is sent. A ServerHello means that its cookie was right, so it replaces the
// address's old association. Until then it is sent no alert, which the old association's client might obey.
func (l *dtlsListener) answering(c *dtlsClient, datagram []byte, to net.Addr) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.candidates[c.addr] != c {
		l.follow(c, to.(*net.UDPAddr).AddrPort())
		return true
	}
	old := l.reachable[c.addr]
	message, _, ok := firstMessage(datagram)
	if !ok || message.Type != handshake.TypeServerHello {
		return ok || old == nil
	}
	if old != nil {
		old.fail(syscall.ECONNRESET)
	}
	l.reachable[c.addr] = c
	delete(l.candidates, c.addr)
	return true
}

func (l *dtlsListener) forget(c *dtlsClient) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, clients := range []map[netip.AddrPort]*dtlsClient{l.candidates, l.reachable} {
		if clients[c.addr] == c {
			delete(clients, c.addr)
		}
	}
	delete(l.identified, c.id)
	l.closeIfUnused()
}

func (l *dtlsListener) run(c *dtlsClient) {
	defer c.Close()
	options := serverOptions(l.endpoint)
	if l.endpoint.ConnectionIDs {
		options = append(options, dtls.WithConnectionIDGenerator(func() []byte { return l.identify(c) }))
	}
	conn, err := dtls.ServerWithOptions(c.association, c.remote, options...)
	if err != nil || c.shakeHands(conn) != nil {
		return
	}
	l.mu.Lock()
	c.open = true
	l.mu.Unlock()
	l.serve(plainWire(conn, conn))
}
