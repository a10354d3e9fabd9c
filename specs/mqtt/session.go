package mqtt

import (
	"bytes"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// Session is one run of an MQTT spec. When it ends, it disconnects its clients, and
// removes the sessions and retained messages that they may have left on the broker.
//
// The verbs whose names start with Expect put the target on trial, and fail the
// spec. The others only prepare: if they go wrong, it is inconclusive.
type Session struct {
	*specs.Session
	V mqtt.Version

	peers    []*Peer
	kept     []*Peer  // those that asked for a session that outlives the connection
	retained []string // topics
	markers  int
	mark     []byte // if set, a message without it is another client's

	routing    *routing // nil unless the spec's topics are its own
	subscribed bool

	theirAliases []uint32 // those that the broker has given to other clients' topics
}

// NewSession adds MQTT's verbs to a session.
func NewSession(base *specs.Session, v mqtt.Version) *Session { return &Session{Session: base, V: v} }

// ownSession is [NewSession] for specs that use only their own topics. It drops any other message unrecorded.
func ownSession(base *specs.Session, v mqtt.Version) *Session {
	s := NewSession(base, v)
	if s.Target.Side == codec.Server {
		s.mark, s.routing = []byte(s.Name("")), routingOf(s.Target)
		s.Foreign(func(e *netem.Event) bool { return e.From == codec.Server && s.foreign(e.Data) })
	}
	return s
}

// foreign reports whether a packet from the broker is a message that the spec did not publish.
func (s *Session) foreign(packet []byte) bool {
	if s.mark == nil || mqtt.TypeOf(packet) != mqtt.PUBLISH {
		return false
	}
	theirs := !bytes.Contains(packet, s.mark)
	if s.V != mqtt.V5 || !theirs && len(s.theirAliases) == 0 {
		return theirs
	}
	decoded, _ := s.V.Decode(codec.Server, packet)
	m, readable := decoded.(*mqtt.Publish)
	if !readable {
		return theirs
	}
	alias := m.Props.Num(mqtt.TopicAlias, 0)
	if m.Topic == "" {
		return slices.Contains(s.theirAliases, alias)
	}
	if s.theirAliases = slices.DeleteFunc(s.theirAliases, func(a uint32) bool { return a == alias }); theirs && alias != 0 {
		s.theirAliases = append(s.theirAliases, alias)
	}
	return theirs
}

// Topic returns a topic or filter that is this spec's alone, with any further levels.
func (s *Session) Topic(levels ...string) string {
	root := s.Name("")
	if prefix := strings.TrimSuffix(s.Values.Text(specs.TopicPrefix), "/"); prefix != "" {
		root = prefix + "/" + root
	}
	return strings.Join(append([]string{root}, levels...), "/")
}

// Charge narrows the requirements that the failures which follow are charged to.
func (s *Session) Charge(r Rules) { s.Judging(r.In(s.V)...) }

// UsesQoS makes the spec na if the broker is known not to deliver at this QoS.
func (s *Session) UsesQoS(qos mqtt.QoS) {
	if qos >= mqtt.QoS1 {
		s.Uses(FeatureQoS1)
	}
	if qos == mqtt.QoS2 {
		s.Uses(FeatureQoS2)
	}
}

// UsesRetain makes the spec na if a 5.0 broker does not retain. A 3.1.1 broker has no choice.
func (s *Session) UsesRetain() {
	if s.V == mqtt.V5 {
		s.Uses(FeatureRetain)
	}
}

// DeniedTopic returns a topic that our user may not use. The spec is na if the broker denies nothing.
func (s *Session) DeniedTopic() string {
	s.Uses(FeatureAccess)
	return s.Need(specs.DeniedTopic)
}

// Settle gives a broker whose stores lag behind its answers a moment to catch up.
func (s *Session) Settle() { s.Sleep(s.Quiet() / 4) }

// Sent returns the legal packets of one type that the target has sent on a connection, also those that a fault kept from us.
func (s *Session) Sent(on *Peer, t mqtt.Type) (packets []mqtt.Packet) {
	for _, e := range s.Events() {
		if e.Kind == netem.Packet && e.Flow == on.flow && e.From == s.Target.Side && mqtt.TypeOf(e.Data) == t {
			if p, err := on.V.Decode(e.From, e.Data); err == nil {
				packets = append(packets, p)
			}
		}
	}
	return packets
}

// track notes what a packet of ours may leave behind on the broker.
func (s *Session) track(from *Peer, packet mqtt.Packet) {
	retains := func(topic string) {
		if s.V.CheckTopic(topic) == nil && !slices.Contains(s.retained, topic) {
			s.retained = append(s.retained, topic)
		}
	}
	switch p := packet.(type) {
	case *mqtt.Publish:
		if p.Retain {
			retains(p.Topic)
		}
	case *mqtt.Connect:
		if p.Will != nil && p.Will.Retain {
			retains(p.Will.Topic)
		}
		if outlives(from.V, p) {
			s.kept = append(s.kept, from)
		}
	}
}

// outlives reports whether a CONNECT asks for a session that is kept after its connection.
func outlives(v mqtt.Version, c *mqtt.Connect) bool {
	if v == mqtt.V5 {
		return c.Props.Num(mqtt.SessionExpiry, 0) > 0
	}
	return !c.CleanStart
}

func (s *Session) tidy() {
	for _, p := range s.peers {
		if p.Conn != nil && !p.Ended() {
			p.Heal()
			p.Send(&mqtt.Disconnect{})
			p.Close()
		}
	}
	// Retained messages go last, as the end of a session may publish a retained will.
	s.Defer(s.clearRetained)
	var ended []string
	for _, p := range s.kept {
		id := p.ClientID()
		refused := p.Connack != nil && p.Connack.Code != mqtt.Success || p.Connack == nil && p.HungUp()
		if id == "" || refused || slices.Contains(ended, id) {
			continue
		}
		ended = append(ended, id)
		s.Defer(func() {
			last := s.Open("tidy", Speaking(p.V), ClientID(id))
			last.Connect.Username, last.Connect.Password = p.Connect.Username, p.Connect.Password
			last.Login().Disconnect()
		})
	}
}

func (s *Session) clearRetained() {
	if len(s.retained) == 0 || s.Fact(FeatureRetain.Key) == "false" {
		return
	}
	c := s.Client("tidy")
	for _, topic := range s.retained {
		c.Send(&mqtt.Publish{Topic: topic, Retain: true})
	}
	c.Ping()
	c.Disconnect()
}
