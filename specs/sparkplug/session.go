package sparkplug

import (
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/netem"
	simmqtt "github.com/mqdrill/mqdrill/sim/mqtt"
	"github.com/mqdrill/mqdrill/specs"
)

// session is one run of a spec of an edge node or a host.
type session struct {
	*specs.Session
	// hostAway keeps the primary host's STATE back, for the spec to publish.
	hostAway  bool
	lastStamp uint64
}

func newSession(base *specs.Session) *session { return &session{Session: base} }

// caller is one connection of the client under test. The reference MQTT broker serves
// it, and has no other: to the client, each connection is a server of its own.
type caller struct {
	s       *session
	conn    *netem.Conn
	broker  *simmqtt.Broker
	handler netem.Handler

	connect       *mqtt.Connect
	connectedAt   time.Time
	subscriptions []mqtt.Subscription
	disconnect    *mqtt.Disconnect
	// heard is all that the client has published, and next the first that the spec has not looked at.
	heard []*heard
	next  int
	why   error // set once the connection has ended

	// host is the primary host that an edge node follows, and hostSince the timestamp of its online STATE.
	host      string
	hostSince uint64
}

// heard is a message of the client's. Its payload is empty if it could not be read.
type heard struct {
	sp.Topic
	payload *sp.Payload
	state   *sp.State
	at      time.Duration
	when    time.Time
}

func (s *session) newCaller(conn *netem.Conn) *caller {
	c := &caller{s: s, conn: conn}
	env := s.Env()
	env.Users = nil
	c.broker = simmqtt.NewBroker(env, func(p *simmqtt.Parts) {
		p.PublishWill = func(*simmqtt.Message) {}
		simmqtt.OnReceive(p, func(_ *simmqtt.Conn, connect *mqtt.Connect) bool {
			c.connect, c.connectedAt = connect, s.Time()
			return true
		})
		simmqtt.OnReceive(p, func(_ *simmqtt.Conn, d *mqtt.Disconnect) bool { c.disconnect = d; return true })
		simmqtt.OnReceive(p, func(_ *simmqtt.Conn, request *mqtt.Subscribe) bool { c.subscribe(request.Filters); return true })
		publish := p.Publish
		p.Publish = func(m *simmqtt.Message) bool {
			if m.From != nil {
				c.hear(m)
			}
			return publish(m)
		}
	})
	c.handler = c.broker.Accept(conn)
	return c
}

// Receive implements [netem.Handler].
func (c *caller) Receive(packet []byte) { c.handler.Receive(packet) }

// Closed implements [netem.Handler].
func (c *caller) Closed(why error) {
	c.why = why
	c.handler.Closed(why)
}

func (c *caller) ended() bool { return c.why != nil }

// left reports whether the client itself ended the connection.
func (c *caller) left() bool {
	return c.disconnect != nil || errors.Is(c.why, io.EOF) || errors.Is(c.why, netem.ErrReset)
}

func (c *caller) hear(m *simmqtt.Message) {
	h := &heard{Topic: sp.ParseTopic(m.Topic), payload: &sp.Payload{}, at: c.s.Now(), when: c.s.Time()}
	if h.Type == sp.STATE {
		if state, err := sp.UnmarshalState(m.Payload); err == nil {
			h.state = &state
		}
	} else if p, err := sp.Unmarshal(m.Payload); err == nil {
		h.payload = p
	}
	c.heard = append(c.heard, h)
}

// subscribe finds out which primary host an edge node follows, and puts that online unless the spec keeps it away.
func (c *caller) subscribe(filters []mqtt.Subscription) {
	c.subscriptions = append(c.subscriptions, filters...)
	if c.host != "" || c.s.Target.Params["role"] != "edge" {
		return
	}
	named := c.s.Values.Text(primaryHost)
	for _, f := range filters {
		if id, ok := strings.CutPrefix(f.Filter, sp.StateTopic("").String()); ok && named == "" && !mqtt.HasWildcard(id) {
			named = strings.Clone(id)
		}
	}
	if follows, _ := following(filters, sp.StateTopic(named)); follows && named != "" {
		if c.host = named; !c.s.hostAway {
			c.hostOnline()
		}
	}
}

// stamp returns the present time, and a later one each time.
func (s *session) stamp() uint64 {
	s.lastStamp = max(s.lastStamp+1, sp.Millis(s.Time()))
	return s.lastStamp
}

func (c *caller) hostOnline() {
	c.hostSince = c.s.stamp()
	c.state(c.host, true, c.hostSince)
}

// state publishes a host's STATE.
func (c *caller) state(host string, online bool, timestamp uint64) {
	body := sp.State{Online: online, Timestamp: timestamp}.Marshal()
	c.broker.Publish(&simmqtt.Message{Topic: sp.StateTopic(host).String(), Payload: body, QoS: mqtt.QoS1, Retain: true})
}

// publish sends the client a message, if it has subscribed to it.
func (c *caller) publish(topic sp.Topic, p *sp.Payload) {
	c.broker.Publish(&simmqtt.Message{Topic: topic.String(), Payload: p.Marshal()})
}

// accept returns the client's next connection once its CONNECT is in, or nil if none comes within d.
func (s *session) accept(d time.Duration, faults ...*netem.Fault) *caller {
	var c *caller
	if s.Accept(s.Target.Params["role"], d, func(conn *netem.Conn) netem.Handler { c = s.newCaller(conn); return c }, faults...) == nil {
		return nil
	}
	if s.Await(func() bool { return c.connect != nil || c.ended() }); c.connect == nil {
		s.Idle("sent a legal CONNECT")
	}
	return c
}

// client waits for the client to connect.
func (s *session) client(faults ...*netem.Fault) *caller {
	c := s.accept(s.Initiative(), faults...)
	if c == nil {
		s.Idle("connected")
	}
	return c
}

// again waits for the client to come back after we have cut it off, which no rule asks of it.
func (s *session) again(faults ...*netem.Fault) *caller {
	c := s.accept(s.Initiative(), faults...)
	if c == nil {
		s.Idle("connected again")
	}
	return c
}

// speaking makes the spec na unless the client speaks that version of MQTT.
func (c *caller) speaking(v mqtt.Version) *caller {
	if (c.connect.Version == mqtt.V5) != (v == mqtt.V5) {
		c.s.NA("it does not speak MQTT %v", v)
	}
	return c
}

// is matches the messages of any of these types.
func is(types ...sp.Type) func(*heard) bool {
	return func(h *heard) bool { return slices.Contains(types, h.Type) }
}

// within returns the client's next message that matches, or nil if none comes within d or before the connection ends.
func (c *caller) within(d time.Duration, match func(*heard) bool) (found *heard) {
	next := c.next
	c.s.Wait(d, func() bool {
		for ; found == nil && next < len(c.heard); next++ {
			if match(c.heard[next]) {
				found, c.next = c.heard[next], next+1
			}
		}
		return found != nil || c.ended()
	})
	return found
}

// did waits for a message that the client sends by itself, and skips the spec if it never does.
func (c *caller) did(what string, match func(*heard) bool) *heard {
	h := c.within(c.s.Initiative(), match)
	if h == nil {
		c.s.Idle("%s", what)
	}
	return h
}

// silence words why no message came.
func (c *caller) silence() string {
	if c.ended() {
		return "the connection ended without one"
	}
	return "none came"
}

// require fails the spec, under one rule, unless ok.
func (s *session) require(r *sp.Rule, ok bool, seen string, args ...any) {
	s.Judging(r.IDs...)
	s.Require(ok, "that "+r.Says, seen, args...)
}

// check judges one rule and goes on.
func (s *session) check(r *sp.Rule, ok bool, seen string, args ...any) {
	for _, id := range r.IDs {
		s.Check(id, ok, "that "+r.Says, seen, args...)
	}
}

// witnessed reports whether the monitor has judged all of some rules.
func (s *session) witnessed(rules ...*sp.Rule) bool {
	return !slices.ContainsFunc(sp.IDs(rules...), func(id string) bool { return !s.Witnessed(id) })
}

// judged ends a spec that only provokes, unless the monitor has judged its rules. what completes "the device never ...".
func (s *session) judged(what string, rules ...*sp.Rule) {
	if !s.witnessed(rules...) {
		s.Idle("%s", what)
	}
}

// stampedWhenSent judges a payload's timestamp by our clock or by the sender's own, which read clock at the time at.
// Other specs judge whether that clock is right.
func (s *session) stampedWhenSent(h *heard, clock uint64, at time.Duration) {
	t := h.payload.Timestamp
	if !t.Set {
		s.Idle("gave its %v a timestamp", h.Type)
	}
	sent := time.UnixMilli(int64(clock)).Add(h.at - at)
	s.Require(!skewed(s.Session, t.V, sent) || !skewed(s.Session, t.V, h.when), "the time of sending", "it says %s", offset(t.V, h.when))
}

// greet carries a client's login on through its births, so that what is wrong in each of them is charged to one spec.
func greet(base *specs.Session, m *specs.Mailbox[[]byte], first []byte) {
	c := newSession(base).newCaller(m.Conn)
	m.Handle(c)
	c.Receive(first)
	for _, l := range m.Waiting {
		c.Receive(l.Packet)
	}
	if m.Ended() {
		return
	}
	switch birth := c.within(base.Patience(), is(sp.NBIRTH, sp.STATE)); {
	case birth == nil:
	case birth.Type == sp.STATE: // most specs of a host end in a rebirth request
		(&host{c, birth}).puppet().stranger()
	default:
		base.Wait(base.Quiet(), c.ended)
	}
}
