package sparkplug

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	reference "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

// session is one run of a spec of an edge node or a host.
type session struct {
	*specs.Session
	// hostAway keeps the primary host's STATE back, for the spec to publish.
	hostAway  bool
	lastStamp uint64
}

func newSession(base *specs.Session) *session { return &session{Session: base} }

// peer is one connection of the client under test. The reference MQTT broker serves it, and has no
// other: to the client, each connection is a server of its own. What the client publishes waits in the mailbox.
type peer struct {
	*specs.Mailbox[*message]
	s       *session
	broker  *reference.Broker
	handler netem.Handler

	connect       *mqtt.Connect
	connectedAt   time.Time
	subscriptions []mqtt.Subscription
	disconnect    *mqtt.Disconnect
	published     []*message // all of them, taken or not

	// host is the primary host that an edge node follows, and hostSince the timestamp of its online STATE.
	host      string
	hostSince uint64
}

// message is one that the client has published. Its payload is empty if it could not be read.
type message struct {
	sp.Topic
	payload *sp.Payload
	state   *sp.State
	index   int // among its connection's
	at      time.Duration
	when    time.Time
}

func (s *session) newPeer(conn *netem.Conn) *peer {
	p := &peer{Mailbox: specs.NewMailbox[*message](s.Session, nil), s: s}
	p.Conn = conn
	p.Show = func(m *message) string { return "its " + m.Type.String() }
	env := s.Env()
	env.Users = nil
	p.broker = reference.NewBroker(env, func(parts *reference.Parts) {
		parts.PublishWill = func(*reference.Message) {}
		reference.OnReceive(parts, func(_ *reference.Conn, packet mqtt.Packet) bool { p.note(packet); return true })
		publish := parts.Publish
		parts.Publish = func(m *reference.Message) bool {
			if m.From != nil {
				p.hear(m)
			}
			return publish(m)
		}
	})
	p.handler = p.broker.Accept(conn)
	return p
}

// Receive implements [netem.Handler].
func (p *peer) Receive(packet []byte) { p.handler.Receive(packet) }

// Closed implements [netem.Handler].
func (p *peer) Closed(why error) {
	p.Mailbox.Closed(why)
	p.handler.Closed(why)
}

// left reports whether the client itself ended the connection.
func (p *peer) left() bool { return p.disconnect != nil || p.HungUp() }

func (p *peer) note(packet mqtt.Packet) {
	switch in := packet.(type) {
	case *mqtt.Connect:
		p.connect, p.connectedAt = in, p.s.Time()
	case *mqtt.Disconnect:
		p.disconnect = in
	case *mqtt.Subscribe:
		p.subscriptions = append(p.subscriptions, in.Filters...)
		p.findPrimaryHost(in.Filters)
	}
}

func (p *peer) hear(in *reference.Message) {
	m := &message{Topic: sp.ParseTopic(in.Topic), payload: &sp.Payload{}, index: len(p.published), at: p.s.Now(), when: p.s.Time()}
	if m.Type == sp.STATE {
		if state, err := sp.UnmarshalState(in.Payload); err == nil {
			m.state = &state
		}
	} else if payload, err := sp.Unmarshal(in.Payload); err == nil {
		m.payload = payload
	}
	p.published = append(p.published, m)
	p.Waiting = append(p.Waiting, specs.Letter[*message]{Packet: m, At: m.at})
}

// drain empties the mailbox, so that what the spec waits for next is an answer to its next step.
func (p *peer) drain() { p.TakeAll(nil) }

// hasPublished reports whether the client has published a message that matches, taken or not.
func (p *peer) hasPublished(match func(*message) bool) bool {
	return slices.ContainsFunc(p.published, match)
}

// firstOrSkip returns the client's first message that matches, even if it has been taken. did completes "the device never ...".
func (p *peer) firstOrSkip(did string, match func(*message) bool) *message {
	if i := slices.IndexFunc(p.published, match); i >= 0 {
		return p.published[i]
	}
	return p.GetOrSkip(did, match)
}

// follows waits a moment for a subscription to a topic, which may come after the birth, and reports whether there is one.
func (p *peer) follows(topic sp.Topic) bool {
	return p.s.Wait(p.s.Quiet(), func() bool {
		atAll, _ := following(p.subscriptions, topic)
		return atAll
	})
}

// leaveOrSkip waits for the client to end its session by itself.
func (p *peer) leaveOrSkip() {
	if !p.s.Wait(p.s.Initiative(), p.left) {
		p.s.Idle("disconnected")
	}
}

// cutOrSkip waits for a fault to cut the connection. did completes "the device never ...".
func (p *peer) cutOrSkip(did string) {
	if !p.s.Wait(p.s.Initiative(), p.Ended) {
		p.s.Idle("%s", did)
	}
}

// stamp returns the present time, and a later one each time.
func (s *session) stamp() uint64 {
	s.lastStamp = max(s.lastStamp+1, sp.Millis(s.Time()))
	return s.lastStamp
}

// sendState publishes a host's STATE.
func (p *peer) sendState(host string, online bool, timestamp uint64) {
	body := sp.State{Online: online, Timestamp: timestamp}.Marshal()
	p.broker.Publish(&reference.Message{Topic: sp.StateTopic(host).String(), Payload: body, QoS: mqtt.QoS1, Retain: true})
}

// send gives the client a message, if it has subscribed to it.
func (p *peer) send(topic sp.Topic, payload *sp.Payload) {
	p.broker.Publish(&reference.Message{Topic: topic.String(), Payload: payload.Marshal()})
}

// tryAccept returns the client's next connection once its CONNECT is in, or nil if none comes within d.
func (s *session) tryAccept(d time.Duration, faults ...*netem.Fault) (p *peer) {
	if s.Accept(s.Target.Params["role"], d, func(conn *netem.Conn) netem.Handler { p = s.newPeer(conn); return p }, faults...) == nil {
		return nil
	}
	s.Await(func() bool { return p.connect != nil || p.Ended() })
	if p.connect == nil {
		s.Idle("sent a legal CONNECT")
	}
	return p
}

// device waits for the client to connect.
func (s *session) device(faults ...*netem.Fault) *peer {
	p := s.tryAccept(s.Initiative(), faults...)
	if p == nil {
		s.Idle("connected")
	}
	return p
}

// deviceAgain waits for the client to come back after we have cut it off, which no rule asks of it.
func (s *session) deviceAgain() *peer {
	p := s.tryAccept(s.Initiative())
	if p == nil {
		s.Idle("connected again")
	}
	return p
}

// deviceSpeaking is [session.device], and makes the spec na unless the client speaks that version of MQTT.
func (s *session) deviceSpeaking(v mqtt.Version) *peer {
	p := s.device()
	if (p.connect.Version == mqtt.V5) != (v == mqtt.V5) {
		s.NA("it does not speak MQTT %v", v)
	}
	return p
}

// witnessed reports whether the monitor has judged all of some rules.
func (s *session) witnessed(judged ...*rules.Rule) bool { return s.Witnessed(rules.IDs(judged...)...) }

// witnessedOrSkip ends a spec that only provokes, unless the monitor has judged its rules. did completes "the device never ...".
func (s *session) witnessedOrSkip(did string, judged ...*rules.Rule) {
	if !s.witnessed(judged...) {
		s.Idle("%s", did)
	}
}
