// Package checker judges an MQTT broker on the traffic of several clients. For each message and each session it
// derives what must come, what may come and what must not, from the standard alone. It shares no logic with a broker.
//
// A request takes effect at some moment between our sending it and the first proof of it: its answer or,
// for a message, its first delivery. What overlaps, and what lost its answer in a cut, may go either way.
// The traffic must be legal, and every payload must start with a name of its own, up to any space.
package checker

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// Host is the spec's session in which a checker runs.
type Host interface {
	Now() time.Duration
	// Slack bounds the error of a measured time.
	Slack() time.Duration
	Breach(*netem.Event, reports.Failure)
	Reached(state ...int)
}

// moment is an event's place in the trace, with its time.
type moment struct {
	frame int
	at    time.Duration
}

// never is the moment of what has not happened.
var never = moment{math.MaxInt, netem.Forever / 2}

func (m moment) happened() bool       { return m != never }
func (m moment) before(o moment) bool { return m.frame < o.frame }

// tick is the error allowed to a broker that counts its intervals in whole seconds.
const tick = time.Second

func seconds(n uint32) time.Duration { return time.Duration(n) * time.Second }

// Checker follows the connections of one history.
type Checker struct {
	// Doubted, once set, reports a will that came while its connection was open. That is no breach if the broker
	// had closed it and the will overtook the close. Nothing is judged after it.
	Doubted  func()
	doubting bool

	host    Host
	version mqtt.Version
	root    string
	// lag is how long a broker's stores may lag behind what it has shown on the wire.
	lag time.Duration
	// witnessing is set for other people's traffic, and owesNothing while access rules may keep any message from any client there.
	witnessing, owesNothing bool

	event   *netem.Event
	now     moment
	foreign int // the frame of the latest message that is not the history's

	connections map[*netem.Flow]*connection
	clients     map[string]*client
	sessions    []*session
	groups      []*group
	messages    map[string]*message   // by name
	empties     map[string][]*message // those with no payload, by topic
	retained    []*shelf
	shelves     map[string]*shelf // by topic
	progress    int
	// retainedAt and discardedAt are when the retained messages, and the sessions, last changed in a way that may lag.
	retainedAt, discardedAt time.Duration
}

// New returns the checker of a history whose topics all start with root.
func New(host Host, version mqtt.Version, root string, lag time.Duration) *Checker {
	return &Checker{
		host: host, version: version, root: root, lag: lag, retainedAt: -lag, discardedAt: -lag,
		connections: map[*netem.Flow]*connection{}, clients: map[string]*client{},
		messages: map[string]*message{}, empties: map[string][]*message{}, shelves: map[string]*shelf{},
	}
}

// Observe takes the trace's next event.
func (c *Checker) Observe(e *netem.Event) {
	c.event, c.now = e, moment{e.Frame, e.At}
	conn := c.connections[e.Flow]
	if e.Kind == netem.Closed && conn != nil {
		c.closed(conn, e.From)
	}
	if e.Kind != netem.Packet {
		return
	}
	version := c.version
	if conn != nil {
		version = conn.version
	} else if named, ok := mqtt.VersionOf(e.Data); ok {
		version = named
	}
	packet, err := version.Decode(e.From, bytes.Clone(e.Data))
	if err != nil {
		return // the monitor reports it
	}
	switch connect, opens := packet.(*mqtt.Connect); {
	case opens:
		c.connect(connect, version)
	case conn == nil:
	case e.From == codec.Client:
		c.fromClient(conn, packet)
	default:
		c.fromBroker(conn, packet)
	}
}

func (c *Checker) fromClient(conn *connection, packet mqtt.Packet) {
	if conn.session == nil {
		return
	}
	switch p := packet.(type) {
	case *mqtt.Publish:
		c.publish(conn, p)
	case *mqtt.Ack:
		conn.acknowledge(p)
	case *mqtt.Subscribe:
		c.subscribe(conn, p)
	case *mqtt.Unsubscribe:
		c.unsubscribe(conn, p)
	case *mqtt.Disconnect:
		conn.withdrew = p.Code == mqtt.Success
		if expiry, changed := p.Props.Get(mqtt.SessionExpiry); changed && conn.session.last == conn {
			conn.session.expiry = seconds(expiry.Num) // a history only lowers it
		}
		if will := conn.will; will != nil && conn.withdrew && conn.ended.happened() {
			will.optional, will.dueAt = true, 0 // the broker may read this before the CONNECT that takes over
		}
		c.end(conn)
	}
}

func (c *Checker) fromBroker(conn *connection, packet mqtt.Packet) {
	switch p := packet.(type) {
	case *mqtt.Connack:
		c.connack(conn, p)
	case *mqtt.Publish:
		c.deliver(conn, p)
	case *mqtt.Ack:
		c.acknowledged(conn, p)
	case *mqtt.Suback:
		c.suback(conn, p)
	case *mqtt.Unsuback:
		c.unsuback(conn, p)
	}
}

// Foreign reports whether an event that has just been observed is a message of somebody else's, which must not be recorded.
func (c *Checker) Foreign(e *netem.Event) bool { return e.Frame == c.foreign }

// SettledAt returns when the broker's retained messages, and its sessions, will have caught up with what it has shown.
// A step that depends on them is judged more leniently before then.
func (c *Checker) SettledAt() (retained, sessions time.Duration) {
	return c.retainedAt + c.lag, c.discardedAt + c.lag
}

// settled reports whether something was proven long enough before another moment for the broker's stores to have it.
func (c *Checker) settled(proven, then moment) bool {
	return proven.before(then) && proven.at+c.lag <= then.at
}

func (c *Checker) id(r rule) string {
	if c.version == mqtt.V5 {
		return r.v5
	}
	return r.v311
}

// fail reports what the current event shows.
func (c *Checker) fail(r rule, impact reports.Impact, acceptable, seen string, args ...any) {
	f := reports.Failure{Requirement: c.id(r), Impact: impact, Acceptable: acceptable, Seen: fmt.Sprintf(seen, args...)}
	switch {
	case !c.doubting:
		c.host.Breach(c.event, f)
	case c.Doubted == nil:
		event := new(*c.event)
		c.Doubted = func() { c.host.Breach(event, f) }
	}
}

// short returns a topic or filter as the history writes it.
func (c *Checker) short(topic string) string { return codec.Brief(strings.TrimPrefix(topic, c.root)) }
