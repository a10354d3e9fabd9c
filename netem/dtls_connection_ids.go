package netem

import (
	"crypto/rand"
	"net"
	"net/netip"
)

// connectionID is what we ask the other end to put in its records (RFC 9146).
type connectionID [8]byte

// connectionIDAt is where it stands in a record.
const connectionIDAt = 11

// identify gives a client its id.
func (l *dtlsListener) identify(c *dtlsClient) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.identified[c.id] != c {
		_, _ = rand.Read(c.id[:]) // it cannot fail
		if l.identified[c.id] == nil {
			l.identified[c.id] = c
		}
	}
	return c.id[:]
}

// deliverByID gives a datagram to the association that its first record names, wherever it came from.
func (l *dtlsListener) deliverByID(from netip.AddrPort, datagram []byte) {
	if len(datagram) < connectionIDAt+len(connectionID{}) {
		return
	}
	l.mu.Lock()
	c := l.identified[connectionID(datagram[connectionIDAt:])]
	l.mu.Unlock()
	if c != nil {
		c.deliver(datagram, net.UDPAddrFromAddrPort(from))
	}
}

// follow moves a client to the address that DTLS sends to, which is that of its newest sound record.
// An association that already has the address keeps it, as this client is known by its id.
func (l *dtlsListener) follow(c *dtlsClient, to netip.AddrPort) {
	if to == c.addr || l.identified[c.id] != c {
		return
	}
	if l.reachable[c.addr] == c {
		delete(l.reachable, c.addr)
	}
	if l.reachable[to] == nil {
		l.reachable[to] = c
	}
	c.addr = to
}

func (l *dtlsListener) addressOf(c *dtlsClient) netip.AddrPort {
	l.mu.Lock()
	defer l.mu.Unlock()
	return c.addr
}
