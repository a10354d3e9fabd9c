package checker

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
)

// delivery is the handshake of a message that the broker has sent above QoS 0.
type delivery struct {
	message *message
	frame   int
	qos     mqtt.QoS
	// released is set by the broker's PUBREL, and finished by our PUBACK or PUBCOMP.
	released, finished bool
	// excused is set if the broker may have given it to another member of a shared subscription, or dropped it as too large.
	excused bool
}

// receipt is what a session has had of one message.
type receipt struct {
	once  int     // copies at QoS 0 or 2
	atQoS [3]bool // whether any came at each QoS
}

// stream is the messages among which section 4.6 promises an order.
type stream struct {
	from                 *session
	topic                string
	published, delivered mqtt.QoS
}

// reasons are the subscriptions that may have brought a message to a session.
type reasons struct {
	live     []*subscription // as it was published
	retained []*subscription // from the store
	// shaping are those whose options the broker may have applied, as it may look them up only when it sends.
	shaping []*subscription
}

// acknowledge takes an acknowledgement of ours.
func (conn *connection) acknowledge(a *mqtt.Ack) {
	if a.Kind == mqtt.PUBREL {
		return
	}
	conn.unanswered = max(conn.unanswered-1, 0)
	if d := conn.session.flight[a.ID]; d != nil && (a.Kind != mqtt.PUBREC || a.Code.Failed()) {
		d.finished = true
	}
}

func (c *Checker) released(conn *connection, id uint16) {
	if conn.ended.happened() {
		return
	}
	conn.unanswered++
	if d := conn.session.flight[id]; d != nil {
		d.released = true
		c.fulfil(&conn.session.duties, d.message, func(owed *duty) bool { return owed.resend == d })
	}
}

func (c *Checker) deliver(conn *connection, p *mqtt.Publish) {
	conn.aliases[codec.Server].resolve(p)
	s := conn.session
	if !strings.HasPrefix(p.Topic, c.root) && c.messages[string(nameOf(p.Payload))] == nil {
		c.foreign = c.event.Frame
		c.fail(matchesFilter, reports.Leak, "only messages that match a subscription of "+conn.client.name, "another client's message")
		return
	}
	if s == nil || conn.ended.happened() {
		return
	}
	if p.QoS > mqtt.QoS0 {
		conn.unanswered++
	}
	if m := c.identify(conn, p); m != nil {
		c.judge(conn, m, p)
	}
}

// judge takes a PUBLISH of the broker's that is known to carry a message.
func (c *Checker) judge(conn *connection, m *message, p *mqtt.Publish) {
	s := conn.session
	if d := s.flight[p.ID]; p.QoS > mqtt.QoS0 && d != nil && d.message == m && d.qos == p.QoS && !d.released && (!d.finished || p.Dup) {
		d.finished = false
		c.fulfil(&s.duties, m, func(owed *duty) bool { return owed.resend != nil })
		c.host.Reached(1, int(p.QoS), history.Bit(m.will), history.Bit(p.Retain))
		return
	}
	why, explained := c.explain(conn, m, p)
	if !explained {
		return
	}
	c.checkQoS(s, m, p, why)
	c.checkRetainFlag(s, m, p, why)
	c.checkProperties(conn, m, p, why)
	c.count(s, m, p, why)
	c.record(s, m, p, why)
}

// aliases are the topics that one side's Topic Aliases stand for.
type aliases map[uint32]string

func (a *aliases) resolve(p *mqtt.Publish) {
	switch alias := p.Props.Num(mqtt.TopicAlias, 0); {
	case alias == 0:
	case p.Topic == "":
		p.Topic = (*a)[alias]
	case *a == nil:
		*a = aliases{alias: p.Topic}
	default:
		(*a)[alias] = p.Topic
	}
}

// identify returns the message that a PUBLISH carries, or nil if it is none that can be judged further.
func (c *Checker) identify(conn *connection, p *mqtt.Publish) *message {
	m := c.messages[string(nameOf(p.Payload))]
	if empties := c.empties[p.Topic]; len(p.Payload) == 0 && len(empties) > 0 {
		m = empties[0]
	}
	switch {
	case m == nil:
		c.fail(routed, reports.Corruption, "a payload that was published on "+c.short(p.Topic), "%s got %s", conn.client.name, codec.Brief(p.Payload))
	case p.Topic == "":
		c.fail(matchesFilter, reports.Corruption, fmt.Sprintf("%v on its topic, %s", m, c.short(m.Topic)), "%s got it under a Topic Alias that the broker has never set", conn.client.name)
	case p.Topic != m.Topic:
		c.fail(matchesFilter, reports.Corruption, fmt.Sprintf("%v on its topic, %s", m, c.short(m.Topic)), "%s got it on %s", conn.client.name, c.short(p.Topic))
	case !bytes.Equal(p.Payload, m.Payload):
		c.fail(routed, reports.Corruption, fmt.Sprintf("the %d bytes of %v unchanged", len(m.Payload), m),
			"%s got %d bytes, which differ from byte %d on", conn.client.name, len(p.Payload), commonLength(p.Payload, m.Payload))
	case !m.ambiguous:
		return m
	case !p.Dup:
		c.progress++
	}
	return nil
}

func commonLength(a, b []byte) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// explain finds why a message came, or reports that it must not have.
func (c *Checker) explain(conn *connection, m *message, p *mqtt.Publish) (why reasons, ok bool) {
	s := conn.session
	if !c.checkWill(s, m) {
		return why, false
	}
	for _, sub := range s.subscriptions {
		if !sub.matches(m) || !sub.outlasts(m) {
			continue
		}
		why.shaping = append(why.shaping, sub)
		// No Local speaks of the publishing connection, and a will has none.
		if (c.mayHaveRouted(sub, m) || c.mayInherit(sub, m)) && (m.will || !sub.skipsOwn(m)) {
			why.live = append(why.live, sub)
		}
		if m.Retain && m.name != "" && sub.asksForRetained() && c.replacement(m, sub.asked) == nil {
			why.retained = append(why.retained, sub)
		}
	}
	if why.live == nil && why.retained == nil {
		broken, acceptable := c.ruleAgainst(s, m, p)
		c.fail(broken, reports.Leak, acceptable, "%s got %v on %s", s.client.name, m, c.short(m.Topic))
		return why, false
	}
	return why, true
}

func (c *Checker) checkWill(s *session, m *message) bool {
	switch {
	case m.forbidden == &willCancelled:
		c.fail(willCancelled, reports.Leak, "no will, as its session was resumed within the delay", "%s got %v", s.client.name, m)
	case m.forbidden != nil && m.conn.withdrew:
		c.fail(willWithdrawn, reports.Leak, "no will after a DISCONNECT", "%s got %v", s.client.name, m)
	case m.forbidden != nil:
		c.doubting = !c.witnessing
		c.fail(willPublished, reports.Leak, "no will while its connection is open", "%s got %v", s.client.name, m)
	case c.now.at < m.dueAt-tick-c.host.Slack() && m.conn.client.latest == m.conn:
		c.fail(willPublished, reports.Interop, "no will before its delay has passed", "%s got %v %v early", s.client.name, m, (m.dueAt - c.now.at).Round(tick/10))
	default:
		return true
	}
	return false
}

// ruleAgainst returns the rule that forbids a delivery which nothing explains, by the subscription that comes nearest to doing so.
func (c *Checker) ruleAgainst(s *session, m *message, p *mqtt.Publish) (broken rule, acceptable string) {
	for _, sub := range slices.Backward(s.subscriptions) {
		switch {
		case !sub.matches(m):
		case !sub.outlasts(m) && sub.withdrawn:
			return unsubscribed, "no message for " + c.short(sub.pattern) + " once it has been unsubscribed"
		case c.mayHaveRouted(sub, m), !sub.outlasts(m):
			return noLocal, "none of its own messages for a subscription with No Local"
		case !m.Retain && m.will:
			return willPlain, "no will that was published before the subscription, without Will Retain"
		case !m.Retain && p.Retain:
			return notRetained, "no message that was published before the subscription, without RETAIN"
		case !m.Retain:
			return routed, "no message that was routed before the subscription was made"
		case m.name == "":
			return emptyNotRetained, "no empty message from the store"
		case sub.RetainHandling == mqtt.SendNoRetained:
			return retainedNever, "no retained message under Retain Handling 2"
		case !sub.asksForRetained():
			return retainedIfNew, "no retained message for a renewed subscription under Retain Handling 1"
		case c.replacement(m, sub.asked).name == "":
			return retainedCleared, "no retained message once an empty one has cleared it"
		default:
			return retainedReplaced, fmt.Sprintf("only %v, which was retained later", c.replacement(m, sub.asked))
		}
	}
	for _, old := range slices.Backward(s.client.sessions) {
		switch {
		case !slices.ContainsFunc(old.subscriptions, func(sub *subscription) bool { return sub.matches(m) }):
		case old.restarted:
			return startsClean, "nothing of the session before a clean start"
		default:
			return sessionExpires, "nothing of a session that has ended"
		}
	}
	return matchesFilter, "only messages that match one of its subscriptions"
}

// count judges the number of copies, and their order.
func (c *Checker) count(s *session, m *message, p *mqtt.Publish, why reasons) {
	r := s.receipts[m]
	if r == nil {
		r = new(receipt)
		s.receipts[m] = r
	}
	if p.QoS != mqtt.QoS1 && m.QoS != mqtt.QoS1 {
		r.once++
		if allowed := distinctFilters(why.live) + len(why.retained); r.once > allowed {
			c.fail(onceRule(m), reports.Corruption, fmt.Sprintf("%v once for each subscription", m), "%s got it %d times at QoS %d", s.client.name, r.once, p.QoS)
		}
		if g := why.shaping[0].group; g != nil && distinctFilters(why.shaping) == 1 && why.retained == nil {
			if g.copies[m]++; g.copies[m] > 1 {
				c.fail(onceRule(m), reports.Corruption, fmt.Sprintf("%v for one member of the shared subscription", m), "%s got it too", s.client.name)
			}
		}
	}
	first := !r.atQoS[p.QoS]
	r.atQoS[p.QoS] = true
	// A broker may keep a queue for each subscription, and one of its own for retained messages.
	if !first || m.will || m.repeated || len(why.shaping) > 1 || why.shaping[0].group != nil || p.Retain && why.retained != nil {
		return
	}
	key := stream{m.from, m.Topic, m.QoS, p.QoS}
	if later := s.latest[key]; later != nil && m.sent.before(later.sent) {
		c.fail(ordered, reports.Corruption, fmt.Sprintf("%v before %v, as they were published", m, later), "%s got them the other way round", s.client.name)
		return
	}
	s.latest[key] = m
}

func onceRule(m *message) rule {
	switch {
	case m.will:
		return willOnce
	case m.QoS == mqtt.QoS0:
		return atMostOnce
	}
	return exactlyOnce
}

func distinctFilters(subs []*subscription) (n int) {
	for i, sub := range subs {
		if !slices.ContainsFunc(subs[:i], func(earlier *subscription) bool { return earlier.Filter == sub.Filter }) {
			n++
		}
	}
	return n
}

// record takes a new copy as proof of routing, and as what was owed.
func (c *Checker) record(s *session, m *message, p *mqtt.Publish, why reasons) {
	c.progress++ // even a copy that is not owed shows that the broker is working through a queue
	if !m.routed.happened() {
		m.routed = c.now
		if m.Retain {
			c.retainedAt = c.now.at
		}
	}
	var shared bool
	for _, sub := range why.live {
		if why.retained == nil && !m.repeated && sub.confirmed.before(m.sent) && len(why.live) == 1 {
			m.matched = s.client
			c.checkMatched(m)
		}
		if sub.group != nil {
			shared = true
			c.fulfil(&sub.group.duties, m, func(*duty) bool { return true })
		}
	}
	c.fulfil(&s.duties, m, func(owed *duty) bool {
		if owed.shelf != nil || owed.resend != nil {
			return true
		}
		owed.cameAt, owed.ids = max(owed.cameAt, p.QoS+1), append(owed.ids, p.Props.Only(mqtt.SubscriptionID)...)
		return owed.met()
	})
	if p.QoS > mqtt.QoS0 {
		s.flight[p.ID] = &delivery{message: m, frame: c.now.frame, qos: p.QoS, excused: shared && p.QoS == mqtt.QoS1}
	}
	if c.witnessing {
		return
	}
	const several = 2
	c.host.Reached(2, int(m.QoS), int(p.QoS), history.Bit(m.will), history.Bit(m.Retain), history.Bit(p.Retain), history.Bit(shared), history.Bit(m.repeated), history.Bit(m.from == s),
		min(len(why.live), several), min(len(why.retained), several), history.Bit(m.sent.before(s.last.opened)), history.Bit(s.last.unanswered > 1),
		history.Bit(len(m.Props) > 0), history.Bit(p.Props.Has(mqtt.TopicAlias)), history.Bit(why.shaping[0].withdrawn), history.Bit(mqtt.HasWildcard(why.shaping[0].pattern)))
}

func (c *Checker) fulfil(ds *duties, m *message, by func(*duty) bool) {
	for _, d := range ds.byMessage[m] {
		if !d.done && by(d) {
			d.done = true
			c.progress++
		}
	}
}
