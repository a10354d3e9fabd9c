package checker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// Padding is what makes a payload longer.
const Padding = "."

// message is a publication or a will.
type message struct {
	from           *Client
	name, topic    string
	qos            sn.QoS
	msgID          uint16
	isWill, retain bool
	// moved is set for a will that WILLTOPICUPD has changed, and minusOne for a message that was sent at QoS -1.
	moved, minusOne bool
	// sent is the moment from which the gateway may route it, and routed is when it was first seen to have.
	sent   int
	sentAt time.Duration // no later than that
	routed time.Duration
	// accepted is set once the gateway has to route it.
	accepted bool
	copies   int
	// again is set if the gateway may take it for a second message, as it does a copy that comes once it is released.
	released, again     bool
	withdrawnBy, lostBy string
}

// delivery is what one client has been sent of one message.
type delivery struct {
	shown        int // the latest moment
	transmitted  int
	acknowledged bool
	exactlyOnce  []uint16 // the MsgIds under which it has been taken at QoS 2
}

// exchange is a message of the gateway's whose answer has not reached it.
type exchange struct {
	kind     sn.Type
	since    time.Duration
	delivery *delivery
}

func (c *Checker) newMessage(from *Client, m sn.Message, sent int) *message {
	return &message{
		from: from, name: strings.TrimPrefix(string(m.Data), c.mark), topic: m.TopicName, qos: max(m.QoS, 0), msgID: m.MsgID,
		retain: m.Retain, minusOne: m.QoS == sn.QoSMinusOne,
		isWill: sent == never, sent: sent, sentAt: c.host.Now(), routed: netem.Forever,
	}
}

func (c *Checker) find(data []byte) *message {
	name, ours := strings.CutPrefix(string(data), c.mark)
	if i := slices.IndexFunc(c.messages, func(m *message) bool { return m.name == name }); ours && name != "" && i >= 0 {
		return c.messages[i]
	}
	return nil
}

func (c *Checker) describe(m *message) string {
	kind := "message"
	if m.isWill {
		kind = "will"
	}
	if m.retain {
		kind = "retained " + kind
	}
	return fmt.Sprintf("%s's %s %s on %s", m.from.name, kind, strings.TrimRight(m.name, Padding), c.short(m.topic))
}

func (c *Checker) open(cl *Client, m sn.Message, d *delivery) {
	if x := cl.exchanges[m.MsgID]; x == nil || x.kind != m.Type {
		cl.exchanges[m.MsgID] = &exchange{m.Type, c.host.Now(), d}
	}
}

var answered = map[sn.Type]sn.Type{sn.PUBACK: sn.PUBLISH, sn.PUBREC: sn.PUBLISH, sn.PUBCOMP: sn.PUBREL, sn.REGACK: sn.REGISTER}

func (c *Checker) acknowledge(cl *Client, m sn.Message) {
	x := cmp.Or(cl.exchanges[m.MsgID], cl.interrupted[m.MsgID])
	if x == nil || x.kind != answered[m.Type] {
		return
	}
	delete(cl.exchanges, m.MsgID)
	delete(cl.interrupted, m.MsgID)
	if d := x.delivery; d != nil {
		c.progress += history.Bit(!d.acknowledged)
		d.acknowledged = true
		if m.Type == sn.PUBREC && !slices.Contains(d.exactlyOnce, m.MsgID) {
			d.exactlyOnce = append(d.exactlyOnce, m.MsgID)
		}
	}
}

// inTime reports whether a subscription may have begun before a message was routed.
func (c *Checker) inTime(s *subscription, m *message) bool {
	return m.again || m.copies > 1 || s.began-c.lag() < m.routed
}

// possible returns the subscriptions of a client that may have held when a message was routed, or while it was retained.
func (c *Checker) possible(cl *Client, m *message) (found []*subscription) {
	for _, s := range cl.subscriptions {
		if s.ended > m.sent && mqtt.Match(s.filter, m.topic) && (c.inTime(s, m) || c.mayBeRetained(m, s.began)) {
			found = append(found, s)
		}
	}
	return found
}

// deliver judges a PUBLISH of the gateway's.
func (c *Checker) deliver(cl *Client, p sn.Message) {
	name, m := cl.name, c.find(p.Data)
	switch {
	case m == nil && c.takeUnmarked(cl, p):
		return
	case m == nil && strings.HasPrefix(string(p.Data), c.mark):
		c.fail(Routed, reports.Corruption, "the data that was published", "%s got %s", name, codec.Brief(p.Data))
		return
	case m == nil:
		c.foreign = c.event.Frame
		c.fail(matched, reports.Leak, "only messages that "+name+" has subscribed to", "one that none of our clients has published")
		return
	case m.sent == never:
		c.fail(m.forbiddenBy(), reports.Leak, "no will of a client that is not lost, and none that it has withdrawn", "%s got %s", name, c.describe(m))
		return
	}
	m.routed = min(m.routed, c.host.Now())
	d := cl.deliveries[m]
	c.host.Reached(1, int(cl.State), min(cl.wakings, 2), int(m.qos), int(p.QoS), history.Bit(p.DUP), history.Bit(m.isWill), history.Bit(d != nil), history.Bit(m.sent < cl.connected), len(c.possible(cl, m)))
	if d == nil {
		c.checkOrder(cl, m, p)
		d = new(delivery)
		cl.deliveries[m] = d
		c.progress++
	}
	d.transmitted++
	d.shown, d.acknowledged = c.now, d.acknowledged || p.QoS == 0
	if p.QoS > 0 {
		c.open(cl, p, d)
	}
	c.checkEntitled(cl, m, p, d)
	c.checkName(cl, m, p)
	if cl.State == Asleep && cl.request == nil && cl.wakings == 0 && m.sent > cl.slept {
		rule := map[bool]string{false: Buffered, true: asleepAgain}[cl.hasWoken]
		c.fail(rule, reports.Loss, "nothing for "+name+" while it is asleep", "%s", c.describe(m))
	}
}

// takeUnmarked reports whether a PUBLISH that has none of our payloads is in order: it removes a retained message of
// ours, or is somebody else's on a lent topic to which the client has subscribed.
func (c *Checker) takeUnmarked(cl *Client, p sn.Message) bool {
	topic := c.topicOf(cl, p)
	subscribed := slices.ContainsFunc(cl.subscriptions, func(s *subscription) bool { return s.filter == topic })
	switch {
	case len(p.Data) == 0 && c.takeRemoval(topic):
	case subscribed && !strings.HasPrefix(topic, c.root) && !strings.HasPrefix(string(p.Data), c.mark):
		// Ours may be queued behind it. The bound keeps a busy topic from hiding a loss for ever.
		const longestQueue = 1000
		c.foreign = c.event.Frame
		c.strangers++
		c.progress += history.Bit(c.strangers <= longestQueue)
	default:
		return false
	}
	if p.QoS > 0 {
		c.open(cl, p, nil)
	}
	return true
}

// topicOf returns the topic that a PUBLISH of the gateway's names, or "".
func (c *Checker) topicOf(cl *Client, p sn.Message) string {
	switch {
	case p.TopicIDType == sn.Normal:
		return cl.names[p.TopicID]
	case p.TopicIDType == sn.Short:
		return sn.ShortName(p.TopicID)
	case p.TopicID == c.Predefined.ID:
		return c.Predefined.Name
	}
	return ""
}

// forbiddenBy returns the requirement that keeps a will from being published.
func (m *message) forbiddenBy() string {
	if m.withdrawnBy != "" {
		return m.withdrawnBy
	}
	return map[State]string{Disconnected: unsupervised, Active: keptAlive, Asleep: Overslept}[m.from.State]
}

// checkEntitled requires a subscription for each copy of a message.
func (c *Checker) checkEntitled(cl *Client, m *message, p sn.Message, d *delivery) {
	name, possible := cl.name, c.possible(cl, m)
	if possible == nil {
		rule := matched
		if m.isWill && m.moved {
			rule = willMoved
		}
		for _, s := range cl.subscriptions {
			switch {
			case !mqtt.Match(s.filter, m.topic):
			case m.retain && s.ended > m.sent:
				rule = superseded
			case s.ended != never:
				rule = s.endedBy
			}
		}
		c.fail(rule, reports.Leak, "only messages that "+name+" has subscribed to", "%s", c.describe(m))
	} else if p.QoS == 2 && m.qos == 2 && !m.again && !p.Retain && !slices.Contains(d.exactlyOnce, p.MsgID) && len(d.exactlyOnce) >= len(possible) {
		c.fail(once, reports.Corruption, c.describe(m)+" once", "%s got it again, under a new MsgId", name)
	}
}

// checkName requires a topic id that the gateway has given the client for the message's topic. A message may overtake its SUBACK.
func (c *Checker) checkName(cl *Client, m *message, p sn.Message) {
	name := c.topicOf(cl, p)
	if name == m.topic || cl.request != nil && cl.request.Type == sn.SUBSCRIBE {
		return
	}
	acceptable := fmt.Sprintf("%s under a topic id that %s has for that name", c.describe(m), cl.name)
	switch {
	case name != "":
		c.fail(named, reports.Corruption, acceptable, "the id of %s", c.short(name))
	case slices.ContainsFunc(c.possible(cl, m), func(s *subscription) bool { return s.filter == m.topic }):
		c.fail(named, reports.Loss, acceptable, "the id %d, which it was never given", p.TopicID)
	default:
		c.fail(announced, reports.Loss, acceptable, "the id %d, which no REGISTER announced", p.TopicID)
	}
}

// checkOrder judges a message's first transmission against the later messages of its client, topic and QoS.
func (c *Checker) checkOrder(cl *Client, m *message, p sn.Message) {
	if m.isWill || p.QoS == 0 || p.DUP || p.Retain || m.copies > 1 {
		return
	}
	for _, later := range c.messages {
		if later.from == m.from && later.topic == m.topic && later.qos == m.qos && !later.isWill && !later.retain && later.sent > m.sent && cl.deliveries[later] != nil && c.must(cl, m) != nil {
			c.fail(ordered, reports.Corruption, c.describe(m)+" before "+later.name, "%s got it afterwards", cl.name)
			return
		}
	}
}

// must returns a subscription by which a message has to reach a client, or nil. At QoS 0 none has to, unless its publisher insists.
func (c *Checker) must(cl *Client, m *message) *subscription {
	insisted := m == c.insisted && cl.awaited == m
	if m.name == "" || cl.flooded || cl.refused[m.topic] || !insisted && (!m.accepted || m.qos == 0) {
		return nil
	}
	possible := c.possible(cl, m)
	i := slices.IndexFunc(possible, func(s *subscription) bool { return !s.doubted && (s.proven < m.sent || c.owesRetained(cl, s, m)) })
	if i < 0 || !insisted && slices.ContainsFunc(possible, func(s *subscription) bool { return s.qos == 0 }) {
		return nil
	}
	return possible[i]
}

// owed returns the messages that a client has to be sent: those that it has not been, and those that it left unacknowledged in an earlier connection.
func (c *Checker) owed(cl *Client) (found []*message) {
	for _, m := range c.messages {
		if d := cl.deliveries[m]; (d == nil || !d.acknowledged && d.shown < cl.connected) && c.must(cl, m) != nil {
			found = append(found, m)
		}
	}
	return found
}

// endWaking judges a PINGRESP, which says that nothing more is buffered.
func (c *Checker) endWaking(cl *Client) {
	if cl.State != Asleep || cl.wakings == 0 {
		return
	}
	cl.wakings--
	cl.slept, cl.hasWoken = c.now, true
	for _, m := range c.owed(cl) {
		if cl.request != nil && m.routed <= cl.began-c.lag() && m.sent > cl.returned && cl.deliveries[m] == nil && c.must(cl, m).proven < m.sent {
			c.fail(Fetched, reports.Loss, fmt.Sprintf("%s for %s before PINGRESP", c.describe(m), cl.name), "PINGRESP came without it")
			return
		}
	}
}

// SettledAt returns when every message that has been seen to be routed will have reached all sessions.
func (c *Checker) SettledAt() (at time.Duration) {
	for _, m := range c.messages {
		if m.routed != netem.Forever {
			at = max(at, m.routed+c.lag())
		}
	}
	return at
}

// Due returns what the gateway owes a client that is listening, or nil, and a count that grows as things come.
func (c *Checker) Due() (*reports.Failure, int) {
	c.tick()
	for _, cl := range c.clients {
		if !cl.listening() {
			continue
		}
		if owed := c.owed(cl); owed != nil {
			m := owed[0]
			return &reports.Failure{Requirement: c.pathOf(cl, m), Impact: reports.Loss, Acceptable: c.describe(m) + " for " + cl.name, Seen: "it did not come"}, c.progress
		}
	}
	return nil, c.progress
}

// pathOf returns the requirement under which a message is owed.
func (c *Checker) pathOf(cl *Client, m *message) string {
	switch {
	case cl.deliveries[m] != nil:
		return resent
	case m.sent < c.must(cl, m).proven:
		return retained
	case m.minusOne:
		return unconnected
	case m.sent < cl.returned:
		return Stored
	case m.isWill && m.routed == netem.Forever:
		return m.lostBy
	case m.sent < cl.woke:
		return FetchedOnLogin
	case c.must(cl, m).proven < cl.connected:
		return Resumed
	}
	return Routed
}
