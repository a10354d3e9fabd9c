// Package gateway is how a Go program describes a gateway to serve.Service, judges its logins, and follows its clients.
//
// One MQTT broker is the hub. Each gateway is a front on it, with listeners, limits, authenticators,
// client identifiers and a mountpoint of its own. Other protocols reach the hub through [sim.Hub].
package gateway

import (
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// Config describes a gateway.
type Config struct {
	Name      string
	Listeners []Listener
	// Standalone runs the protocol's whole reference server, which routes its
	// own messages and checks its own logins. Nothing crosses to or from it.
	Standalone bool
	// Stopped leaves the listeners unbound until [Gateway.Start].
	Stopped bool
	// Mountpoint goes before each topic of each client. It ends with "/", and may hold placeholders such as ${clientid}.
	// By default it is the protocol's, which for most is none.
	Mountpoint string
	// Authenticators are asked in turn. With none, anyone may log in.
	Authenticators []Authenticator
	Limits         Limits
	Faults         Faults
}

// Listener describes an address to serve.
type Listener struct {
	// Name is by default the listener's number in its gateway, from 1.
	Name      string
	URL       string
	Endpoint  netem.Endpoint
	Protocols []Protocol
	// Sniff is needed with several protocols. Its handler reads a connection's
	// first bytes, and passes the index of theirs to choose inside [netem.Conn.Adopt].
	Sniff func(c *netem.Conn, choose func(i int) netem.Handler) netem.Handler
}

// Protocol is a wire format and the server that speaks it.
type Protocol struct {
	// Format frames a stream. If it is nil, the server gets bytes as they come.
	Format codec.Format
	// Of the Reference, only NewServer and Mountpoint are used. Its server is to leave logins and routing to [sim.Env.Hub].
	Reference *sim.Reference
	// Env holds the server's parameters and settings. The gateway fills in the rest.
	Env sim.Env
}

// Limits bound what a gateway takes. Zero is no limit. Rates are per second, and allow a second's worth at once.
type Limits struct {
	MaxConnections int
	ConnectionRate float64
	// PacketRate and ByteRate hold for each connection. A stream is slowed down, and datagrams are lost.
	PacketRate, ByteRate float64
	// IdleTimeout closes a connection, or forgets an address, that has sent nothing for so long.
	IdleTimeout time.Duration
}

// Faults are what a gateway's network does wrong.
type Faults struct {
	// The outages of the Link count from when it is set.
	Link netem.Link
	// Aimed faults count their packets over all the gateway's connections.
	Aimed []*netem.Fault
}

// Gateway is one protocol's way into the hub. It is used on its loop only.
type Gateway interface {
	Name() string
	// Listeners returns its listeners. Once one has a port it keeps it, and its URL and Endpoint name it.
	Listeners() []Listener
	// Running reports whether it is listening.
	Running() bool
	// Start binds all the listeners, or none.
	Start() error
	// Stop ends every session and connection, and frees the ports.
	Stop()
}
