package mqtt

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// Session is one run of an MQTT spec. When it ends, it disconnects its clients, and
// removes the sessions and retained messages that they may have left on the broker.
//
// The verbs whose names start with "expect" put the target on trial, and fail the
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
func ownSession(base *specs.Session) *Session {
	s := NewSession(base, base.Target.Suite.Format.(mqtt.Version))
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
	s.theirAliases = slices.DeleteFunc(s.theirAliases, func(a uint32) bool { return a == alias })
	if theirs && alias != 0 {
		s.theirAliases = append(s.theirAliases, alias)
	}
	return theirs
}

// Topic returns a topic or filter that is this spec's alone, with any further levels.
func (s *Session) Topic(levels ...string) string {
	root := s.Name("")
	if prefix := strings.TrimSuffix(s.Values.Text(profiles.TopicPrefix), "/"); prefix != "" {
		root = prefix + "/" + root
	}
	return strings.Join(append([]string{root}, levels...), "/")
}

// deniedTopic returns a topic that our user may not use. The spec is na if the broker denies nothing.
func (s *Session) deniedTopic() string {
	s.Uses(featureAccess)
	return s.Need(profiles.DeniedTopic)
}

// settle gives a broker whose stores lag behind its answers a moment to catch up.
func (s *Session) settle() { s.Sleep(s.Quiet() / 4) }

// track notes what a packet of ours may leave behind on the broker.
func (s *Session) track(from *Peer, packet mqtt.Packet) {
	switch p := packet.(type) {
	case *mqtt.Publish:
		if p.Retain {
			s.mayRetain(p.Topic)
		}
	case *mqtt.Connect:
		if p.Will != nil && p.Will.Retain {
			s.mayRetain(p.Will.Topic)
		}
		if outlives(from.v, p) {
			s.kept = append(s.kept, from)
		}
	}
}

// mayRetain has the clean-up remove a topic's retained message.
func (s *Session) mayRetain(topic string) {
	if s.V.CheckTopic(topic) == nil && !slices.Contains(s.retained, topic) {
		s.retained = append(s.retained, topic)
	}
}

// outlives reports whether a CONNECT asks for a session that is kept after its connection.
func outlives(v mqtt.Version, c *mqtt.Connect) bool {
	if v == mqtt.V5 {
		return c.Props.Num(mqtt.SessionExpiry, 0) > 0
	}
	return !c.CleanStart
}

func (s *Session) cleanUp() {
	for _, p := range s.peers {
		if p.Conn != nil && !p.Ended() {
			p.Heal()
			p.send(&mqtt.Disconnect{})
			p.Close()
		}
	}
	var ended []string
	for _, p := range s.kept {
		id := p.clientID()
		refused := p.connack != nil && p.connack.Code != mqtt.Success || p.connack == nil && p.HungUp()
		if id == "" || refused || slices.Contains(ended, id) {
			continue
		}
		ended = append(ended, id)
		s.DeferRemoval(func() {
			last := s.dial("cleanup", speaking(p.v), withClientID(id))
			last.connect.Username, last.connect.Password = p.connect.Username, p.connect.Password
			last.login().Disconnect()
		})
	}
	// Retained messages go last, as the end of a session may publish a retained will.
	if len(s.retained) > 0 {
		s.DeferRemoval(s.clearRetained)
	}
}

func (s *Session) clearRetained() {
	if s.Fact(profiles.FeatureRetain.Key) == "false" {
		return
	}
	c := s.Client("cleanup")
	for _, topic := range s.retained {
		c.send(&mqtt.Publish{Topic: topic, Retain: true})
	}
	c.ping()
	c.Disconnect()
}

func itoa[N ~uint8 | ~uint16 | ~uint32 | ~int](n N) string { return strconv.Itoa(int(n)) }

func seconds(n uint32) time.Duration { return time.Duration(n) * time.Second }

// tick is the error allowed to a broker that counts its intervals in whole seconds.
const tick = time.Second
