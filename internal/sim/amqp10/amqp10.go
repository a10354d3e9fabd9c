// Package amqp10 holds the reference peers of AMQP 1.0: a broker and a client.
//
// The protocol is symmetric, so both stand on one transport layer (conn, session,
// link and delivery) and differ in the application on top of it. Most quirks
// therefore apply to both.
package amqp10

import (
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	"github.com/mqdrill/mqdrill/sim"
)

// Reference is the protocol's reference peers.
var Reference = &sim.Reference{
	NewServer: newBroker, StartClient: startClient, NewDevice: newDevice, Device: deviceTraits, NewQueue: newLasting,
	StartAdapter: adapted.WithDefects(startAdapter), ServerQuirks: serverQuirks, ClientQuirks: clientQuirks,
}

// parts are what a peer is assembled from.
type parts struct {
	sim.Wraps
	limits
	// layers are the protocol ids that a connection may start with, the preferred one first.
	layers []wire.Protocol
	// enforces says whether to act on a partner's fault, given the error that it calls for.
	enforces func(condition wire.Symbol) bool
	// closesOnError is the closed flag of a detach with an error.
	closesOnError bool
	// lowest picks a channel or handle, given the partner's for the same thing and a test for those in use.
	lowest func(partners uint32, used func(uint32) bool) uint32
	// assemble adds a frame's payload to what has come of a message.
	assemble func(message []byte, t *wire.Transfer) []byte
	// sendMode and receiveMode are the settlement modes that a client asks for.
	sendMode    wire.SenderSettleMode
	receiveMode wire.ReceiverSettleMode
	// amend may change each begin and attach before it is sent.
	amend func(wire.Composite)
	// driven is set for a [Conn]. It gives no credit and opens no window by itself, and hands over every delivery.
	driven bool
	brokerParts
}

// limits are what a peer announces, and holds its partner to.
type limits struct {
	maxFrame    uint32
	channelMax  uint16
	handleMax   uint32
	window      uint32
	credit      uint32
	maxMessage  uint64
	idleTimeOut time.Duration
	// firstNumber starts transfer ids, delivery ids and delivery counts.
	firstNumber uint32
	// numberFrom is the first channel and the first handle.
	numberFrom uint32
	// patience is how long a partner has to open a connection, or to answer our close.
	patience time.Duration
}

func newParts(env *sim.Env, quirks *sim.Quirks[parts]) *parts {
	p := soundParts()
	quirks.Apply(env, p)
	return p
}

func soundParts() *parts {
	return &parts{
		limits: limits{
			maxFrame: 64 << 10, channelMax: 255, handleMax: 1023, window: 2048, credit: 1000,
			maxMessage: 4 << 20, idleTimeOut: 30 * time.Second, patience: 30 * time.Second,
		},
		layers:        []wire.Protocol{wire.ProtocolSASL, wire.ProtocolAMQP},
		closesOnError: true,
		enforces:      func(wire.Symbol) bool { return true },
		lowest: func(_ uint32, used func(uint32) bool) (n uint32) {
			for used(n) {
				n++
			}
			return n
		},
		assemble:    func(message []byte, t *wire.Transfer) []byte { return append(message, t.Payload...) },
		amend:       func(wire.Composite) {},
		brokerParts: soundBroker,
	}
}

// authenticator takes the partner's SASL header and frames.
type authenticator interface {
	authenticate(c *conn, frame wire.Composite)
}

// application is what a connection serves: the broker, a client, or the caller of a [Conn].
type application interface {
	authenticator
	opened(c *conn)
	begun(s *session)
	// attached takes the partner's attach. If the partner started the exchange, it answers or refuses.
	attached(l *link)
	// next returns the message that a sending link would carry next, or nil. It keeps it until take.
	next(l *link) *delivery
	take(l *link, d *delivery)
	// arrived takes a whole message from a receiving link.
	arrived(l *link, d *delivery)
	// flowed takes a link's flow before it has any effect.
	flowed(l *link, f *wire.Flow)
	// detached is told that a link has left its session, and whether it is closed for good.
	detached(l *link, closed bool)
	ended(s *session)
	closed(c *conn, why error)
}

func fault(condition wire.Symbol, description string) *wire.Error {
	return &wire.Error{Condition: condition, Description: description}
}

// refusal is a partner's error as a Go error.
type refusal struct{ cause *wire.Error }

func (r refusal) Error() string {
	if r.cause == nil {
		return "ended by the partner"
	}
	return wire.Show(r.cause.Condition) + " " + wire.Show(wire.String(r.cause.Description))
}
