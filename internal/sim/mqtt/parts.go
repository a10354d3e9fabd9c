package mqtt

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// Parts are the broker's settings and the steps of its work. A quirk, or a
// program that embeds the broker, changes the former and wraps the latter.
type Parts struct {
	sim.Wraps
	Broker *Broker

	Limits
	Versions         []mqtt.Version
	Subprotocols     []string // those accepted over WebSocket
	ServerKeepAlive  uint16   // if set, it replaces the Keep Alive of every 5.0 client
	MaxSessionExpiry uint32
	Window           int  // the most messages in flight to one client
	QueueQoS0        bool // QoS 0 messages are kept for a client that is away
	// MaxBacklog bounds the bytes written to a connection that have not left, and
	// MaxQueued those of the messages that a session holds. Past the latter, QoS 0
	// messages are dropped and any other ends the session, so that its loss shows.
	MaxBacklog, MaxQueued int
	// MaxSubscribed bounds the memory of one session's subscriptions, and MaxRetained
	// that of all retained messages. What would pass them is refused.
	MaxSubscribed, MaxRetained int

	// Decode reads a packet; with an error it also returns what it could read.
	// Under any quirk the packet is the caller's own. Otherwise a PUBLISH or
	// acknowledgement is valid only until Handle returns.
	Decode func(c *Conn, packet []byte) (mqtt.Packet, error)
	// Handle acts on a legal packet.
	Handle func(*Conn, mqtt.Packet)
	// Send trims a packet to what the client allows and hands it to Write, which encodes it.
	Send, Write func(*Conn, mqtt.Packet)
	// Refuse gives the reason in a CONNACK or DISCONNECT, where the version has one, and calls Close.
	Refuse func(*Conn, mqtt.Code)
	// Close closes the connection, and lets go of its session.
	Close func(*Conn)

	// Authenticate judges a login that has no Authentication Method. c is nil for a gateway's guest.
	Authenticate func(c *Conn, login sim.Login) mqtt.Code
	// Challenger starts enhanced authentication, or returns nil for an unknown method.
	Challenger func(c *Conn, method string) Challenger
	// Authorize reports whether a session may use a topic or, to subscribe, a filter.
	Authorize func(s *Session, access Access, topic string) bool
	AssignID  func() string
	// TakeOver ends a connection whose client identifier another has presented.
	TakeOver func(old *Conn)

	// Lookup returns a client's session, or nil.
	Lookup func(f *Front, clientID string) *Session
	// Discard ends a session.
	Discard func(*Session)
	// Resume resends what a resumed session has in flight.
	Resume func(*Conn)
	NextID func(*Session) uint16
	// PublishWill publishes a will that is due.
	PublishWill func(*Message)

	// Subscribe adds or replaces a subscription, and reports whether it replaced one.
	Subscribe func(*Subscription) (existed bool)
	// Unsubscribe reports whether there was such a subscription.
	Unsubscribe func(s *Session, filter string) (existed bool)

	// Publish takes a message over: Retain if it is to be retained, Match, then Route.
	Publish func(*Message) (matched bool)
	// Retain stores a message or, if it is empty, clears its topic.
	Retain func(*Message)
	// Retained returns the stored messages that a filter matches.
	Retained func(filter string) []*Message
	// Match appends the subscriptions that a topic matches, with one member of each shared group.
	Match func(into []*Subscription, topic string) []*Subscription
	// Route calls Deliver once for each session among the matches, which it must not keep.
	Route func(m *Message, matches []*Subscription)
	// Deliver adds a message, routed or retained, to a session.
	Deliver func(*Session, *Delivery)
	// Prepare makes the PUBLISH for one transmission, or returns nil if the message has expired.
	Prepare func(*Conn, *Delivery) *mqtt.Publish
	// Age is how long a message that expires has been in the broker.
	Age func(*Message) time.Duration

	// Timeout may change how long a timer runs.
	Timeout func(Timer, time.Duration) time.Duration
	// Reboot forgets what a restart would lose.
	Reboot func()
}

// Access is a use of a topic.
type Access uint8

// The uses that are authorised.
const (
	Publishing Access = iota
	Subscribing
	Receiving
)

// Timer names one of the broker's timers.
type Timer uint8

// The broker's timers.
const (
	ConnectTimer Timer = iota
	KeepAliveTimer
	WillDelayTimer
	SessionExpiryTimer
)

// neverDue is a timeout that does not run out.
const neverDue = netem.Forever / 2

// OnReceive shows each legal packet of type P to f before the broker acts on it.
// f may change the packet, and returns whether the broker gets it.
func OnReceive[P mqtt.Packet](parts *Parts, f func(*Conn, P) bool) { intercept(&parts.Handle, f) }

// OnSend is [OnReceive] for the packets that the broker writes. Their properties
// and payloads are shared, so replace those and do not change them in place.
func OnSend[P mqtt.Packet](parts *Parts, f func(*Conn, P) bool) { intercept(&parts.Write, f) }

func intercept[C any, P mqtt.Packet](step *func(C, mqtt.Packet), f func(C, P) bool) {
	next := *step
	*step = func(c C, p mqtt.Packet) {
		if typed, ok := p.(P); !ok || f(c, typed) {
			next(c, p)
		}
	}
}

// Tolerate makes the broker act on what it could read of a packet whose decoding error matches.
func (p *Parts) Tolerate(match func(mqtt.Packet, error) bool) {
	decode := p.Decode
	p.Decode = func(c *Conn, data []byte) (mqtt.Packet, error) {
		packet, err := decode(c, data)
		if err != nil && packet != nil && match(packet, err) {
			err = nil
		}
		return packet, err
	}
}

// Retime changes how long one of the timers runs.
func (p *Parts) Retime(timer Timer, change func(time.Duration) time.Duration) {
	timeout := p.Timeout
	p.Timeout = func(t Timer, d time.Duration) time.Duration {
		if d = timeout(t, d); t == timer {
			return change(d)
		}
		return d
	}
}
