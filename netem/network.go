package netem

import (
	"crypto/tls"
	"net/netip"
	"time"

	"github.com/pion/dtls/v3"

	"github.com/mqdrill/mqdrill/codec"
)

// Transport is what carries a protocol.
type Transport uint8

// The transports. With [Endpoint.Secure] they run over TLS, or DTLS for UDP.
const (
	TCP Transport = iota
	UDP
	WebSocket
)

// Endpoint is an address and the way to talk to it.
type Endpoint struct {
	Transport Transport
	Secure    bool
	Address   string // host:port
	// SourcePort, if set, is the port that a dialler of datagrams sends from.
	SourcePort uint16

	// Group, if it is named, is a multicast group that a plain UDP endpoint is in.
	Group Group

	Path         string   // of a WebSocket; a listener accepts any
	Subprotocols []string // those that a client offers or a listener accepts
	Origins      []string // other sites whose pages a listener lets in, or "*"
	// WholeMessages is set for a protocol whose packets are the messages of a WebSocket, which are then neither split nor merged.
	WholeMessages bool

	// TLS holds the certificates for TLS and for DTLS.
	TLS *tls.Config
	// PSK, if set, is the pre-shared key of DTLS.
	PSK         []byte
	PSKIdentity string
	// CipherSuite, if set, is the only one that a DTLS client offers, by its IANA number.
	CipherSuite uint16
	// Sessions keeps the DTLS sessions that can be resumed. Without it a client resumes none, and a listener keeps its own.
	Sessions dtls.SessionStore
	// ConnectionIDs makes a DTLS client offer those of RFC 9146, and a listener agree to them.
	ConnectionIDs bool
	// NoCookie makes a DTLS listener leave out the cookie exchange.
	NoCookie bool
	// HandshakeTime, if set, is how long a handshake may take on a clean link, up to [LongestHandshake].
	HandshakeTime time.Duration
	// Handshakes, if set, is given each connection's handshake on the loop, before its first byte.
	Handshakes func(*Handshake)
}

// Network makes connections on a loop.
type Network interface {
	// Dial returns at once. What is sent waits for the connection to open, and
	// if it never does, the handler is told [ErrUnreachable].
	Dial(e Endpoint, format codec.Format) *Conn
	// Listen calls accept with each new connection, or each new address that sends a datagram.
	Listen(e Endpoint, format codec.Format, accept func(*Conn)) (Listener, error)
}

// Listener is a bound address.
type Listener interface {
	Addr() netip.AddrPort
	// Close frees the address. Streams that were accepted live on.
	Close()
}
