package mqttsn

import (
	"bytes"
	"cmp"
	"math"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	broker "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// Bounds on a gateway. Past them it answers "congestion".
const (
	maxSessions = 1 << 18
	maxNodes    = 4096 // behind one forwarder
)

// maxWillTopic bounds what a client can have stored before it has connected.
const maxWillTopic = 4096

const gatewayID = 1

// gatewayParts are what a gateway's quirks wrap.
type gatewayParts struct {
	wire[*node]
	retry     sim.Schedule
	nameOf    func(*session, sn.Message) string    // "" if its topic id stands for nothing
	assign    func(s *session, name string) uint16 // 0 if the table is full
	publish   func(sim.Member, sim.Message) error
	subscribe func(s *session, filter string, qos uint8) error
	deliver   func(*session, sim.Message)
	timeout   func(*session) time.Duration // how long it may be silent, or 0
	// advertised is the Duration in its ADVERTISE, and period the time between two.
	advertised, period time.Duration
}

type gateway struct {
	*sim.Env
	gatewayParts
	hub        sim.Hub
	predefined topics
	sessions   map[string]*session
	stranger   stranger
	buffer     []byte
}

// stranger is the hub's guest for QoS -1 messages that come with no connection (7.1).
type stranger struct{ member sim.Member }

func (*stranger) Deliver(sim.Message) {}
func (s *stranger) Kick()             { s.member = nil }

func newGateway(env *sim.Env) sim.Server {
	g := &gateway{Env: env, hub: env.Hub, predefined: predefinedTopics(env), sessions: map[string]*session{}}
	if g.hub == nil {
		sound := *env
		sound.Quirks = nil
		g.hub = broker.NewBroker(&sound)
	}
	g.gatewayParts = gatewayParts{
		wire: wire[*node]{
			decode:  func(b []byte) (sn.Message, error) { return sn.Decode(codec.Client, b) },
			receive: (*node).handle, send: (*node).write,
		},
		retry:  sim.Every(env.Duration(RetryKey, DefaultRetry), retries),
		nameOf: func(s *session, m sn.Message) string { return s.topics.nameOf(m, &g.predefined) },
		assign: (*session).newID, publish: sim.Member.Publish, deliver: (*session).enqueue, timeout: (*session).tolerance,
		subscribe: func(s *session, filter string, qos uint8) error { return s.member.Subscribe(filter, qos) },
	}
	g.period = min(env.Duration("mqttsn_advertise", 0), math.MaxUint16*time.Second).Round(time.Second)
	g.period = cmp.Or(g.period, defaultAdvertise)
	g.advertised = g.period
	gatewayQuirks.Apply(env, &g.gatewayParts)
	return g
}

// Accept implements [sim.Server].
func (g *gateway) Accept(port netem.Port) netem.Handler {
	return g.Wraps.Accept(g.Env, port, func(port netem.Port) netem.Handler {
		a := &address{g: g, port: port}
		a.direct.address = a
		return a
	})
}

// address is where datagrams come from: a client, or a forwarder with clients behind it.
type address struct {
	g         *gateway
	port      netem.Port
	direct    node
	forwarded map[string]*node
}

// node is where one client is.
type node struct {
	*address
	envelope sn.Envelope
	session  *session
	login    *login // a CONNECT whose will dialogue is under way
}

type login struct {
	connect sn.Message
	will    *sim.Message // set once WILLTOPIC has come
}

// Receive drops an illegal message, as the standard gives it no answer.
func (a *address) Receive(datagram []byte) {
	m, err := a.g.decode(datagram)
	if err != nil && (m.Type != sn.CONNECT || m.ClientID == "") {
		return
	}
	if a.port.Info().GroupIn && !isForEveryGateway(m) {
		return
	}
	n := &a.direct
	if m.Forwarded {
		if n = a.forwarded[m.NodeID]; n == nil {
			n = &node{address: a, envelope: sn.Envelope{Forwarded: true, NodeID: m.NodeID}}
		}
	}
	switch {
	case err != nil:
		n.say(sn.Message{Type: sn.CONNACK, ReturnCode: sn.NotSupported})
	case m.Forwarded && a.forwarded[m.NodeID] == nil && !a.hasRoom():
		if m.Type == sn.CONNECT {
			n.say(sn.Message{Type: sn.CONNACK, ReturnCode: sn.Congestion})
		}
	default:
		a.g.receive(n, m)
		n.tidy()
	}
}

func (a *address) hasRoom() bool {
	if a.forwarded == nil {
		a.forwarded = map[string]*node{}
	}
	return len(a.forwarded) < maxNodes
}

// tidy remembers a forwarded node for as long as it holds something.
func (n *node) tidy() {
	switch {
	case !n.envelope.Forwarded:
	case n.session == nil && n.login == nil:
		delete(n.forwarded, n.envelope.NodeID)
	default:
		n.forwarded[n.envelope.NodeID] = n
	}
}

// Closed does nothing. A session outlives its DTLS association, until its own timer ends it.
func (*address) Closed(error) {}

func (n *node) say(m sn.Message) {
	m.Envelope = n.envelope
	n.g.send(n, m)
}

func (n *node) write(m sn.Message) {
	n.g.buffer = m.Append(n.g.buffer[:0])
	if m.Type == sn.GWINFO && n.port.Info().GroupIn {
		netem.SendToGroup(n.port, n.g.buffer)
	} else {
		n.port.Send(n.g.buffer)
	}
}

// handle takes what needs no connection, and leaves the rest to the session.
func (n *node) handle(m sn.Message) {
	switch {
	case m.Type == sn.SEARCHGW:
		n.say(sn.Message{Type: sn.GWINFO, GwID: gatewayID})
	case m.Type == sn.GWINFO:
	case m.Type == sn.CONNECT && m.Will:
		n.login = &login{connect: m}
		n.say(sn.Message{Type: sn.WILLTOPICREQ})
	case m.Type == sn.CONNECT:
		n.connect(m, nil)
	case n.login != nil && (m.Type == sn.WILLTOPIC || m.Type == sn.WILLMSG):
		n.willDialogue(m)
	case m.Type == sn.PINGREQ && m.ClientID != "":
		// The client id finds the session, wherever NAT has moved the client meanwhile.
		if s := n.g.sessions[m.ClientID]; s != nil && s.state != disconnected {
			s.attach(n)
			s.handle(m)
		} else {
			n.say(sn.Message{Type: sn.DISCONNECT})
		}
	case n.session != nil:
		n.session.handle(m)
	case m.Type == sn.PUBLISH && m.QoS == sn.QoSMinusOne:
		n.g.publishUnconnected(m)
	case m.Type != sn.PINGRESP:
		n.login = nil
		n.say(sn.Message{Type: sn.DISCONNECT})
	}
}

func (n *node) willDialogue(m sn.Message) {
	switch l := n.login; {
	case m.Empty:
		n.connect(l.connect, nil)
	case m.Type == sn.WILLTOPIC && (!isTopic(m.TopicName) || len(m.TopicName) > maxWillTopic):
		n.login = nil
		n.say(sn.Message{Type: sn.CONNACK, ReturnCode: sn.NotSupported})
	case m.Type == sn.WILLTOPIC:
		l.will = &sim.Message{Topic: m.TopicName, QoS: uint8(m.QoS), Retain: m.Retain}
		n.say(sn.Message{Type: sn.WILLMSGREQ})
	case l.will != nil:
		l.will.Payload = bytes.Clone(m.Data)
		n.connect(l.connect, l.will)
	}
}

func isTopic(name string) bool { return mqtt.V311.CheckTopic(name) == nil }

// connect ends the set-up, as the table in 6.3 says.
func (n *node) connect(m sn.Message, will *sim.Message) {
	n.login = nil
	if old := n.session; old != nil && old.clientID != m.ClientID {
		old.lose()
	}
	s := n.g.sessions[m.ClientID]
	if s != nil && m.CleanSession {
		s.discard()
		s = nil
	}
	if s == nil {
		var code sn.ReturnCode
		if s, code = n.g.newSession(m.ClientID); s == nil {
			n.say(sn.Message{Type: sn.CONNACK, ReturnCode: code})
			return
		}
	}
	if m.Will {
		s.will = sim.Message{}
		if will != nil {
			s.will = *will
		}
	}
	s.clean, s.keepAlive = m.CleanSession, m.Duration
	clear(s.known) // the client may have lost its table (6.5)
	s.attach(n)
	n.say(sn.Message{Type: sn.CONNACK})
	s.enter(active)
}

func (g *gateway) publishUnconnected(m sn.Message) {
	if g.stranger.member == nil {
		member, err := g.hub.Join(sim.Login{}, &g.stranger)
		if err != nil {
			return
		}
		g.stranger.member = member
	}
	if name := g.predefined.nameOf(m, &g.predefined); name != "" {
		_ = g.publish(g.stranger.member, sim.Message{Topic: name, Payload: m.Data, Retain: m.Retain}) // its sender awaits no answer
	}
}
