package mqtt

import (
	"net/netip"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqtt/internal/checker"
)

// maxSessions bounds the ended connections whose sessions the monitor remembers. Of any other it assumes nothing.
const maxSessions = 4096

// monitor watches the MQTT flows of one trace.
type monitor struct {
	*specs.Watch
	v        mqtt.Version
	decoder  mqtt.Decoder
	sessions map[sessionKey]*ledger
	flows    uint32
	// passed spares the common path a look-up by id.
	passed [2][maxRules]bool
}

type sessionKey struct {
	server   netip.AddrPort
	clientID string
}

func newMonitor(w *specs.Watch, v mqtt.Version) *monitor {
	return &monitor{Watch: w, v: v, sessions: map[sessionKey]*ledger{}}
}

// flow is what the monitor knows of one connection.
type flow struct {
	*specs.Watch
	net *netem.Flow
	// connect and connack are nil until a legal one has been seen.
	connect *mqtt.Connect
	connack *mqtt.Connack
	// whole is set while every packet of the connection has been seen, and was in order.
	whole bool

	m        *monitor
	serial   uint32
	version  mqtt.Version
	v5       *flow5 // the rules that are new in 5.0, or nil
	muted    bool   // it is of another version or protocol
	sides    [2]flowSide
	ledger   *ledger
	requests map[uint16]request
	pings    int
	// witness judges the connection against the others. It is nil in a spec, where a history has a checker of its own.
	witness *checker.Witness
}

type flowSide struct {
	spoke, left, closed bool
	// breach is the first thing that this side sent which the other must refuse.
	breach *breach
	order  ordering
}

// Flow implements [specs.Monitor].
func (m *monitor) Flow(net *netem.Flow) func(*netem.Event) {
	m.flows++
	f := &flow{Watch: m.Watch, net: net, whole: !net.Midstream, m: m, serial: m.flows, version: m.v, ledger: &ledger{}}
	if m.v == mqtt.V5 {
		f.v5 = &flow5{w: f}
	}
	if m.Witness != nil && m.Judges[codec.Server] {
		f.witness = checker.NewWitness(m.Witness, m.Watch, m.v)
	}
	return f.observe
}

func (f *flow) observe(e *netem.Event) {
	if f.muted {
		return
	}
	switch e.Kind {
	case netem.Packet:
		f.packet(e)
		return
	case netem.Gap:
		// What follows bytes that cannot be framed is a gap too, and their sender is still to be refused.
		if b := f.sides[e.From].breach; b == nil || b.at != e.At {
			f.sides[codec.Client].breach, f.sides[codec.Server].breach = nil, nil
		}
		if f.sides[e.From].spoke = true; f.connect == nil && e.From == codec.Client {
			clear(f.m.sessions) // this connection may move any of them on
		}
		f.doubt()
	case netem.Closed:
		f.closed(e)
	case netem.Ended:
		f.ended(e)
	default:
	}
	if f.witness != nil {
		f.witness.Event(e)
	}
}

// doubt gives up what depends on having seen the whole of an orderly conversation.
func (f *flow) doubt() {
	f.whole, f.requests = false, nil
	f.abandon("a connection has a gap or an illegal packet")
	// The count of steps goes on, as another connection of the session may be comparing places.
	f.ledger.sent[codec.Client].flying, f.ledger.sent[codec.Server].flying = nil, nil
}

// abandon keeps the checker from a connection that is not all in sight and legal.
func (f *flow) abandon(why string) {
	if f.witness != nil {
		f.witness.Abandon(why)
	}
}

func (f *flow) packet(e *netem.Event) {
	me := &f.sides[e.From]
	if me.breach != nil && f.connect == nil && e.From == codec.Client {
		me.breach.asked(e.Data) // after a failed opening there is no telling how to read the rest
		return
	}
	first := !me.spoke && !f.net.Midstream
	if me.spoke = true; first && !f.opening(e) {
		return
	}
	p, err := f.decode(e)
	if me.breach != nil {
		me.breach.asked(e.Data)
	}
	if b := f.sides[e.From.Other()].breach; b != nil && err == nil {
		f.answered(e, b, p)
	} else if b != nil && b.mirroredBy(p) {
		return
	}
	if f.net.Transport == netem.WebSocket && f.broken(e.From, binaryFrames, !e.Text) {
		f.breach(e, binaryFrames, "packets in binary frames", "%v in a text frame", mqtt.TypeOf(e.Data))
	}
	if err != nil {
		f.illegal(e, p, err)
		return
	}
	f.wellFormed(e.From, p)
	if e.From == codec.Client {
		f.text(e, p)
	}
	if me.left {
		f.fail(e, nothingAfterDisconnect, "nothing after DISCONNECT", "%v", p.Type())
	}
	if e.From == codec.Server && f.connack != nil && f.connack.Code != mqtt.Success {
		f.fail(e, closesAfterRefusal, "a close after a CONNACK that refuses", "%v", p.Type())
	}
	switch p := p.(type) {
	case *mqtt.Publish:
		f.publish(e, p)
	case *mqtt.Ack:
		f.ack(e, p)
	default:
		f.control(e, p, first)
	}
	if f.v5 != nil {
		f.v5.observe(e, p)
	}
	if f.witness != nil && (first && f.whole && f.version == f.m.v || p.Type() != mqtt.CONNECT) {
		f.witness.Packet(e, p)
	}
}

func (f *flow) decode(e *netem.Event) (mqtt.Packet, error) {
	if t := mqtt.TypeOf(e.Data); t == mqtt.CONNECT || t == mqtt.CONNACK {
		return f.version.Decode(e.From, e.Data) // these are kept
	}
	f.m.decoder.Version = f.version
	return f.m.decoder.Decode(e.From, e.Data)
}

// opening judges a side's first packet, and reports whether the flow is ours to read.
func (f *flow) opening(e *netem.Event) bool {
	t := mqtt.TypeOf(e.Data)
	if f.net.Transport == netem.WebSocket {
		f.handshake(e)
	}
	if e.From == codec.Server {
		if f.whole && f.broken(e.From, connackFirst, t == mqtt.CONNACK || t == mqtt.AUTH && f.version == mqtt.V5) {
			f.fail(e, connackFirst, "CONNACK as the first packet", "%v", t)
		}
		return true
	}
	if f.broken(e.From, connectFirst, t == mqtt.CONNECT) {
		f.breach(e, connectFirst, "CONNECT as the first packet", "%v", t)
		return false
	}
	// A server may speak other versions too, and under 3.1.1 protocols of other names (3.1.2-1).
	level, named := mqtt.VersionOf(e.Data)
	switch {
	case named && level == mqtt.V31 && f.version == mqtt.V311:
		f.version = level
	case named && level != f.version, !named && f.version == mqtt.V311 && len(mqtt.Body(e.Data)) > 6:
		f.muted = true
	}
	if f.muted || f.version != f.m.v {
		f.abandon("a connection is of another version")
	}
	return !f.muted
}

func (f *flow) handshake(e *netem.Event) {
	offered := slices.Contains(f.net.Offered, subprotocol)
	if level, _ := mqtt.VersionOf(e.Data); e.From == codec.Client && level != mqtt.V31 && f.broken(e.From, offersSubprotocol, offered) {
		f.fail(e, offersSubprotocol, `"mqtt" among the subprotocols offered`, "%q", f.net.Offered)
	}
	if e.From == codec.Server && offered && f.version != mqtt.V31 && f.broken(e.From, selectsSubprotocol, f.net.Subprotocol == subprotocol) {
		f.fail(e, selectsSubprotocol, `the subprotocol "mqtt"`, "%q", f.net.Subprotocol)
	}
}

func (f *flow) control(e *netem.Event, packet mqtt.Packet, first bool) {
	switch p := packet.(type) {
	case *mqtt.Connect:
		if first {
			f.onConnect(p)
		} else if f.connect != nil {
			f.breach(e, oneConnect, "one CONNECT on a connection", "a second CONNECT")
		}
	case *mqtt.Connack:
		f.onConnack(e, p)
	case *mqtt.Subscribe, *mqtt.Unsubscribe:
		f.request(e, p)
	case *mqtt.Suback:
		f.reply(e, p, p.Codes)
	case *mqtt.Unsuback:
		f.reply(e, p, p.Codes)
	case *mqtt.Pingreq:
		f.pings++
	case *mqtt.Pingresp:
		f.pings = max(f.pings-1, 0)
	case *mqtt.Disconnect:
		f.sides[e.From].left = true
	}
}

func (f *flow) key() sessionKey { return sessionKey{f.Witness.Server(f.net), f.connect.ClientID} }

// onConnect finds the session's ledger at once, since a client need not wait for the CONNACK.
func (f *flow) onConnect(p *mqtt.Connect) {
	if f.connect = p; p.Password != nil {
		p.Password = new("")
	}
	if l := f.m.sessions[f.key()]; l != nil && !p.CleanStart {
		f.ledger = l
	}
}

func (f *flow) onConnack(e *netem.Event, p *mqtt.Connack) {
	if f.connack != nil {
		if f.whole {
			f.fail(e, oneConnack, "one CONNACK on a connection", "a second CONNACK")
		}
		return
	}
	if f.connack = p; f.connect == nil || p.Code != mqtt.Success {
		return
	}
	if f.connect.CleanStart && f.version != mqtt.V31 && f.broken(e.From, cleanIsAbsent, !p.SessionPresent) {
		f.fail(e, cleanIsAbsent, "Session Present 0 after a clean start", "Session Present 1")
	}
	if !f.connect.CleanStart && !p.SessionPresent {
		f.ledger = &ledger{}
	}
	f.ledger.latest = max(f.ledger.latest, f.serial)
	delete(f.m.sessions, f.key())
	if outlives(f.version, f.connect) && f.connect.ClientID != "" && len(f.m.sessions) < maxSessions {
		f.m.sessions[f.key()] = f.ledger
	}
}

func (f *flow) closed(e *netem.Event) {
	me, other := &f.sides[e.From], &f.sides[e.From.Other()]
	me.closed = true
	if me.left {
		f.pass(e.From, nothingAfterDisconnect)
	}
	if e.From == codec.Server && !other.closed && f.connack != nil && f.connack.Code != mqtt.Success {
		f.pass(e.From, closesAfterRefusal)
	}
	if b := other.breach; b != nil && e.At-b.servedAt <= closeGrace+f.Slack() {
		other.breach = nil
	}
	f.ended(e)
}

// ended reports the breaches that were served and can no longer be refused.
func (f *flow) ended(e *netem.Event) {
	for side := range f.sides {
		if b := f.sides[side].breach; b != nil && b.served != "" {
			f.unenforced(e, codec.Side(side).Other(), b)
		}
	}
}
