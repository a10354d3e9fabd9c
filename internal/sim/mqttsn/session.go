package mqttsn

import (
	"bytes"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// state is a client's state in figure 4. A lost client is a disconnected one whose will was published.
type state uint8

const (
	disconnected state = iota
	active
	asleep
	awake
)

// session is what a gateway keeps of one client, and its guest on the hub.
type session struct {
	g        *gateway
	clientID string
	member   sim.Member
	node     *node // nil while it is disconnected

	state            state
	clean            bool
	keepAlive, sleep uint16
	silence          *netem.Timer
	will             sim.Message // none while its Topic is ""

	topics  topics
	known   map[uint16]bool       // the ids that the client has been told
	refused map[uint16]bool       // those whose REGISTER it rejected
	fixed   map[string]sn.Message // the subscriptions by predefined id or short name

	inbox  inbox
	out    exchange
	queue  []outgoing
	queued int // bytes
}

func (g *gateway) newSession(clientID string) (*session, sn.ReturnCode) {
	if len(g.sessions) >= maxSessions {
		return nil, sn.Congestion
	}
	s := &session{g: g, clientID: clientID}
	s.out = exchange{clock: g.Clock, schedule: g.retry, send: s.say, giveUp: s.unanswered}
	var err error
	if s.member, err = g.hub.Join(sim.Login{ClientID: clientID}, s); err != nil {
		return nil, sn.NotSupported
	}
	g.sessions[clientID] = s
	return s, sn.Accepted
}

func (s *session) say(m sn.Message) {
	if s.node != nil {
		s.node.say(m)
	}
}

func (s *session) attach(n *node) {
	if s.node == n {
		return
	}
	if other := n.session; other != nil {
		other.node = nil
	}
	s.detach()
	s.node, n.session = n, s
}

func (s *session) detach() {
	if n := s.node; n != nil {
		s.node, n.session = nil, nil
		n.tidy()
	}
}

// enter changes the state. A delivery that was under way starts again where it was.
func (s *session) enter(state state) {
	s.state = state
	s.out.stop()
	s.supervise()
	s.pump()
}

func (s *session) supervise() {
	switch d := s.g.timeout(s); {
	case d == 0:
		s.silence.Stop()
	case s.silence == nil:
		s.silence = s.g.After(d, s.lose)
	default:
		s.silence.Reset(d)
	}
}

// tolerance is the client's period with the margin that 7.2 advises.
func (s *session) tolerance() time.Duration {
	d := time.Duration([...]uint16{active: s.keepAlive, asleep: s.sleep, awake: 0}[s.state]) * time.Second
	if d > time.Minute {
		return d + d/10
	}
	return d + d/2
}

func (s *session) unanswered() {
	if s.state == awake {
		s.enter(asleep)
	} else {
		s.lose()
	}
}

func (s *session) lose() {
	s.detach()
	s.enter(disconnected)
	if s.will.Topic != "" {
		_ = s.g.publish(s.member, s.will) // there is nobody to tell of a refusal
	}
	s.disconnect()
}

func (s *session) disconnect() {
	s.detach()
	s.enter(disconnected)
	if s.clean {
		s.discard()
	}
}

func (s *session) discard() {
	if s.g.sessions[s.clientID] == s {
		s.forget()
		s.member.Leave()
	}
}

func (s *session) forget() {
	s.detach()
	s.enter(disconnected)
	delete(s.g.sessions, s.clientID)
}

// Kick implements [sim.Guest].
func (s *session) Kick() {
	if s.state == active {
		s.say(sn.Message{Type: sn.DISCONNECT})
	}
	s.forget()
}

func (s *session) handle(m sn.Message) {
	s.supervise()
	switch m.Type {
	case sn.DISCONNECT:
		s.say(sn.Message{Type: sn.DISCONNECT})
		s.sleep = m.Duration
		if m.Duration > 0 {
			s.enter(asleep)
		} else {
			s.disconnect()
		}
	case sn.PINGREQ:
		if s.state == active {
			s.say(sn.Message{Type: sn.PINGRESP})
		} else {
			s.enter(awake)
		}
	case sn.WILLTOPIC, sn.WILLMSG:
		if s.state == active && (m.Empty || m.Type == sn.WILLMSG) { // our CONNACK was lost
			s.say(sn.Message{Type: sn.CONNACK})
		}
	case sn.WILLTOPICUPD:
		s.say(m.Reply(sn.WILLTOPICRESP, s.updateWill(m)))
	case sn.WILLMSGUPD:
		s.will.Payload = bytes.Clone(m.Data)
		s.say(m.Reply(sn.WILLMSGRESP, sn.Accepted))
	case sn.REGISTER:
		ack := m.Reply(sn.REGACK, sn.Accepted)
		ack.TopicID, ack.ReturnCode = s.register(m.TopicName)
		s.say(ack)
	case sn.PUBLISH:
		s.published(m)
	case sn.PUBREL:
		if held, ok := s.inbox.release(m.MsgID); ok {
			_ = s.g.publish(s.member, held) // PUBCOMP has no way to refuse
		}
		s.say(m.Reply(sn.PUBCOMP, sn.Accepted))
	case sn.SUBSCRIBE:
		s.say(s.subscribe(m))
	case sn.UNSUBSCRIBE:
		s.unsubscribe(s.filterOf(m))
		s.say(m.Reply(sn.UNSUBACK, sn.Accepted))
	default:
		s.acknowledged(m)
	}
}

func (s *session) updateWill(m sn.Message) sn.ReturnCode {
	switch {
	case m.Empty:
		s.will = sim.Message{}
	case !isTopic(m.TopicName):
		return sn.NotSupported
	default:
		s.will.Topic, s.will.QoS, s.will.Retain = m.TopicName, uint8(m.QoS), m.Retain
	}
	return sn.Accepted
}

// register gives a name an id that the client is about to be told.
func (s *session) register(name string) (uint16, sn.ReturnCode) {
	if !isTopic(name) {
		return 0, sn.NotSupported
	}
	id := s.idOf(name)
	if id == 0 {
		return 0, sn.Congestion
	}
	put(&s.known, id, true)
	return id, sn.Accepted
}

// put makes the map on first use, as most clients of a fleet never need it.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

func (s *session) idOf(name string) uint16 {
	if id := s.topics.ids[name]; id != 0 {
		return id
	}
	return s.g.assign(s, name)
}

func (s *session) newID(name string) uint16 {
	if id := uint16(len(s.topics.names) + 1); !sn.ReservedID(id) && s.topics.set(id, name) {
		return id
	}
	return 0
}

func (s *session) published(m sn.Message) {
	message := sim.Message{Topic: s.g.nameOf(s, m), Payload: m.Data, QoS: uint8(max(m.QoS, 0)), Retain: m.Retain}
	code := sn.Accepted
	switch {
	case message.Topic == "" || m.TopicIDType == sn.Short && !isTopic(message.Topic):
		code = sn.InvalidTopicID
	case m.QoS == 2:
		if s.inbox.hold(m.MsgID, message) {
			s.say(m.Reply(sn.PUBREC, sn.Accepted))
			return
		}
		code = sn.Congestion
	case s.g.publish(s.member, message) != nil:
		code = sn.NotSupported
	}
	if m.QoS == 1 || code != sn.Accepted {
		s.say(m.Reply(sn.PUBACK, code))
	}
}

func (s *session) filterOf(m sn.Message) string {
	if m.TopicIDType == sn.Normal {
		return m.TopicName
	}
	return s.g.nameOf(s, m)
}

func (s *session) subscribe(m sn.Message) sn.Message {
	filter, ack := s.filterOf(m), sn.Message{Type: sn.SUBACK, MsgID: m.MsgID}
	switch {
	case m.TopicIDType == sn.Predefined && filter == "", m.TopicIDType == sn.Short && !isTopic(filter):
		ack.ReturnCode = sn.InvalidTopicID
	case m.TopicIDType == sn.Predefined:
		ack.TopicID = m.TopicID
	case m.TopicIDType == sn.Normal && !sn.HasWildcard(filter):
		ack.TopicID, ack.ReturnCode = s.register(filter)
	}
	if ack.ReturnCode != sn.Accepted {
		return ack
	}
	if s.g.subscribe(s, filter, uint8(m.QoS)) != nil {
		delete(s.known, ack.TopicID)
		return sn.Message{Type: sn.SUBACK, MsgID: m.MsgID, ReturnCode: sn.NotSupported}
	}
	delete(s.fixed, filter)
	if m.TopicIDType != sn.Normal {
		put(&s.fixed, filter, sn.Message{TopicIDType: m.TopicIDType, TopicID: m.TopicID})
	}
	clear(s.refused)
	ack.QoS = m.QoS
	return ack
}

func (s *session) unsubscribe(filter string) {
	s.member.Unsubscribe(filter)
	delete(s.fixed, filter)
}
