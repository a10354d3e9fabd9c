package checker

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/reports"
)

// message is what a client has published, or left as its will.
type message struct {
	mqtt.Publish
	name string
	// unkept is how many bytes of its payload are not in Payload.
	unkept int
	conn   *connection
	from   *session

	sent     moment // for a will, when its connection ended
	accepted moment // when the broker took it over
	routed   moment // when somebody first got it
	// repeated is set once we have sent it again at QoS 1, when the broker may take it for a new message.
	repeated bool
	// ambiguous is set if another message on its topic has no payload either, so that they cannot be told apart.
	ambiguous bool

	// unmatched is set if the broker has said that no subscription matches it, and matched is a client that shows otherwise.
	unmatched bool
	matched   *client

	will bool
	// dueAt is when a will's delay ends. forbidden is the rule that keeps it from being published, if any does.
	dueAt     time.Duration
	forbidden *rule
	// optional is set if the broker may publish the will or not.
	optional bool
}

func (m *message) String() string {
	switch {
	case m.will:
		return "the will " + m.name + " of " + m.conn.client.name
	case m.name == "":
		return "the empty message"
	}
	return "the message " + m.name
}

// nameOf returns the name with which a payload starts.
func nameOf(payload []byte) []byte {
	name, _, _ := bytes.Cut(payload, []byte(" "))
	return name
}

// Seen reports whether a message of this name has left our socket.
func (c *Checker) Seen(name string) bool { return c.messages[name] != nil }

func (c *Checker) newMessage(conn *connection, p mqtt.Publish) *message {
	m := &message{Publish: p, name: string(nameOf(p.Payload)), conn: conn, from: conn.session, sent: never, accepted: never, routed: never}
	if m.name != "" {
		c.messages[m.name] = m
		return m
	}
	c.empties[p.Topic] = append(c.empties[p.Topic], m)
	for _, twin := range c.empties[p.Topic] {
		twin.ambiguous = len(c.empties[p.Topic]) > 1
	}
	return m
}

func (c *Checker) publish(conn *connection, p *mqtt.Publish) {
	conn.aliases[codec.Client].resolve(p)
	if first := conn.session.published[p.ID]; p.Dup && first != nil && first.Topic == p.Topic && bytes.Equal(first.Payload, p.Payload) {
		first.repeated = first.repeated || p.QoS == mqtt.QoS1
		return
	}
	c.admit(c.newMessage(conn, *p))
}

// admit takes the first transmission of a message.
func (c *Checker) admit(m *message) {
	if m.QoS == mqtt.QoS0 {
		m.accepted = c.now
	} else {
		m.from.published[m.ID] = m
	}
	c.route(m)
}

// acknowledged takes any of the broker's four acknowledgements.
func (c *Checker) acknowledged(conn *connection, a *mqtt.Ack) {
	s := conn.session
	if s == nil {
		return
	}
	if a.Kind == mqtt.PUBREL {
		c.released(conn, a.ID)
		return
	}
	m := s.published[a.ID]
	if m != nil && a.Code == mqtt.NoMatchingSubscribers && conn == m.conn && !m.Dup && !m.repeated {
		m.unmatched = true
		c.checkMatched(m)
	}
	switch {
	case m == nil || m.accepted.happened():
	case a.Code.Failed() && a.Kind != mqtt.PUBCOMP:
		m.optional = true
	case a.Kind != mqtt.PUBREC: // a broker may keep a QoS 2 message to itself until its PUBREL
		m.accepted = c.now
		c.progress++
	}
}

// checkMatched holds the broker to a claim that a message has no subscribers. The claim and the delivery may come in either order.
func (c *Checker) checkMatched(m *message) {
	if !m.unmatched || m.matched == nil {
		return
	}
	broken := pubackCode
	if m.QoS == mqtt.QoS2 {
		broken = pubrecCode
	}
	c.fail(broken, reports.Interop, fmt.Sprintf("the code 0 for %v, which %s had subscribed to and got", m, m.matched.name), "0x10 (no matching subscribers)")
}

// route makes the broker owe a message to each session that is sure to match it.
func (c *Checker) route(m *message) {
	m.sent = c.now
	if m.Retain {
		c.shelve(m)
	}
	if c.owesNothing {
		return
	}
	for _, s := range c.sessions {
		if !c.mayHaveEnded(s) && s.last.fits(m) {
			c.routeTo(s, m)
		}
	}
	for _, g := range c.groups {
		c.routeToGroup(g, m)
	}
}

func (c *Checker) routeTo(s *session, m *message) {
	var matching []*subscription
	for _, sub := range s.subscriptions {
		if sub.unbroken() && sub.group == nil && sub.takes(m) {
			matching = append(matching, sub)
		}
	}
	if matching != nil {
		s.duties.add(&duty{message: m, subscriptions: matching, idle: s.idle(), offline: s.online() == nil})
	}
}

func (c *Checker) newWill(conn *connection, w *mqtt.Will) *message {
	m := c.newMessage(conn, mqtt.Publish{Topic: w.Topic, QoS: w.QoS, Retain: w.Retain, Payload: w.Payload, Props: w.Props.Without(mqtt.WillDelay)})
	m.will, m.forbidden = true, &willPublished
	return m
}

// oweWill takes the end of a connection without a DISCONNECT that deletes its will.
func (c *Checker) oweWill(conn *connection) {
	if m := conn.will; m != nil && conn.session != nil {
		delay := seconds(conn.connect.Will.Props.Num(mqtt.WillDelay, 0))
		m.forbidden, m.accepted, m.dueAt = nil, c.now, c.now.at+min(delay, conn.session.expiry)
		c.route(m)
	}
}

// allowWill lets the broker publish a will, and does not require it to.
func (c *Checker) allowWill(conn *connection) {
	if m := conn.will; m != nil {
		c.oweWill(conn)
		m.optional, m.dueAt = true, 0
	}
}

// reconsiderWill takes the client's return, which may have come within the delay of its last will.
func (c *Checker) reconsiderWill(old *connection, resumed bool) {
	m := old.will
	switch {
	case m == nil || m.forbidden != nil || m.optional || old.connect.Will.Props.Num(mqtt.WillDelay, 0) == 0:
	case old.closed.happened() && old.client.latest.opened.at > old.closed.at+(m.dueAt-m.sent.at)+tick+c.host.Slack():
		// The delay had passed.
	case resumed && c.now.at < m.dueAt-tick-c.host.Slack() && !m.routed.happened():
		m.forbidden, m.optional = &willCancelled, true
	default: // the standard says both that a new connection cancels the will, and that the session's end publishes it
		m.optional, m.dueAt = true, 0
	}
}

// shelf holds the messages that were published to be retained on one topic, the oldest first.
type shelf struct {
	topic    string
	messages []*message
}

func (c *Checker) shelve(m *message) {
	sh := c.shelves[m.Topic]
	if sh == nil {
		sh = &shelf{topic: m.Topic}
		c.shelves[m.Topic], c.retained = sh, append(c.retained, sh)
	}
	sh.messages, c.retainedAt = append(sh.messages, m), c.now.at
}

// replacement returns a message that had surely taken the place of a retained one by a moment, or nil.
func (c *Checker) replacement(m *message, by moment) *message {
	others := c.shelves[m.Topic].messages
	i := slices.IndexFunc(others, func(later *message) bool {
		sameStream := later.conn == m.conn && later.QoS == m.QoS && !m.will && !later.will && m.sent.before(later.sent)
		return !m.repeated && (sameStream || c.settled(m.routed, later.sent)) && c.settled(later.routed, by)
	})
	if i < 0 {
		return nil
	}
	return others[i]
}

// onlyRetained returns the message that a topic is sure to hold now, or nil.
func (c *Checker) onlyRetained(sh *shelf) (only *message) {
	for _, m := range sh.messages {
		switch {
		case m.forbidden != nil || c.replacement(m, c.now) != nil:
		case only != nil:
			return nil
		default:
			only = m
		}
	}
	// A broker may discard a retained message of QoS 0 at any time.
	if only == nil || only.name == "" || only.QoS == mqtt.QoS0 || !c.settled(only.accepted, c.now) {
		return nil
	}
	if only.will && !c.settled(only.routed, c.now) || only.routed.happened() && !c.settled(only.routed, c.now) {
		return nil
	}
	return only
}

// lifetime returns a message's Message Expiry Interval, if it has one.
func (m *message) lifetime() (time.Duration, bool) {
	p, ok := m.Props.Get(mqtt.MessageExpiry)
	return seconds(p.Num), ok
}

// NextDue returns when the last will that is owed within some time becomes due, or 0.
func (c *Checker) NextDue(within time.Duration) (at time.Duration) {
	for _, who := range c.clients {
		for conn := who.latest; conn != nil; conn = conn.previous {
			if m := conn.will; m != nil && !m.optional && !m.routed.happened() && m.dueAt <= c.host.Now()+within {
				at = max(at, m.dueAt)
			}
		}
	}
	return at
}
