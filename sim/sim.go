// Package sim holds what the reference peers have in common. The peers
// themselves lie under internal/sim, and each suite has its own as its Reference.
//
// A peer does no I/O and reads no clock but its [Env]'s. Packets reach it through
// a [netem.Handler] and leave through a [netem.Port], so the same code runs on
// sockets and in virtual time. It runs on one loop, and needs no locks. For one
// seed to give one trace, nothing that it sends may depend on the order of a map.
package sim

import (
	"io"
	"math/rand/v2"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/internal/sim/queueing"
	"github.com/mqdrill/mqdrill/netem"
)

// Env is a peer's surroundings.
type Env struct {
	netem.Clock
	Rand *rand.Rand

	// Quirks name the defects and variants to apply.
	Quirks []string
	// Params are the URL's parameters, with their defaults. A server speaks
	// every version that it knows unless "version" names one.
	Params map[string]string
	// Path is the URL's path, such as a virtual host.
	Path string
	// Settings are the profile's fixtures, features and timing by key, with their defaults.
	Settings map[string]string

	// Login is who a client says that it is.
	Login Login
	// Users are the passwords that a server accepts, by user name. If it is nil, anyone may log in.
	Users map[string]string
	// Hub is set when a server is a gateway. It then leaves logins and routing to the hub.
	Hub Hub
	// Reach lets a peer open a connection of its own, as a proxy or a
	// bootstrapped client does. It is nil where that is not allowed.
	Reach func(url string) (Dialer, error)
	// Aside opens a connection to a device's server that carries another format, and is
	// no part of the device's traffic. It may be nil.
	Aside func(codec.Format) Dialer
	// Memory is the command's budget. While it is spent, a server stores nothing more. It may be nil.
	Memory *memory.Budget
	// Out is where a reference client prints what it has fetched, as a command would.
	Out io.Writer

	outOfStep bool // it outlives the connections of a client that has the defect [KeepsHalfAPacket]
}

// Duration returns a timing setting, or otherwise if the Env has none by that key.
func (e *Env) Duration(key string, otherwise time.Duration) time.Duration {
	if d, err := time.ParseDuration(e.Settings[key]); err == nil {
		return d
	}
	return otherwise
}

// Admits reports whether Users lets a login in. A gateway has to ask its hub, and admits nobody here.
func (e *Env) Admits(l Login) bool {
	password, known := e.Users[l.Username]
	return e.Hub == nil && (e.Users == nil || known && password == l.Password)
}

// Room returns how many bytes may wait in a queue whose own limit is most. While the
// command's memory is spent, that is only what a client needs who keeps up.
func (e *Env) Room(most int) int {
	const keepingUp = 16 << 10
	if e.Memory.Spent() {
		return min(most, keepingUp)
	}
	return most
}

// Login is a client's identity.
type Login struct {
	ClientID           string
	Username, Password string
}

// Server is a reference broker, platform or gateway.
type Server interface {
	// Accept takes a new connection, or a new address that has sent a datagram.
	Accept(netem.Port) netem.Handler
}

// Dialer opens a connection to the server. It can be used at once; if it cannot be made, the handler is closed.
type Dialer func(netem.Handler) netem.Port

// Reference is a protocol's reference peers.
type Reference struct {
	NewServer func(*Env) Server
	// StartClient starts a client that carries out one of its suite's actions, as
	// a device under test would, and goes on for as long as the loop runs.
	StartClient func(env *Env, dial Dialer, action string)
	// StartAdapter, if set, starts the client behind an adapter, which reports to tell. It returns what takes the commands.
	StartAdapter func(env *Env, dial Dialer, tell func(adapter.Event)) func(adapter.Command)
	// NewDevice starts a client for fleets and benchmarks.
	NewDevice func(env *Env, dial Dialer, config DeviceConfig) Device
	Device    DeviceTraits
	// NewQueue is set if the protocol's servers keep messages for a receiver that is away.
	NewQueue func(queueing.Config) Queue
	// SoleReceiver is set if a queue's new receiver takes the place of the old one, and does not compete with it.
	SoleReceiver bool

	// Mountpoint is that of the protocol's gateways, unless they are given one.
	Mountpoint string

	ServerQuirks, ClientQuirks QuirkLister
}

// Queue opens one connection to its queue, which it creates if need be. Unlike a
// [Device], the client never connects again and never sends a message twice.
type Queue func(*Env, Dialer, queueing.Visit) queueing.Visitor
