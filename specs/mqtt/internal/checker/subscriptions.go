package checker

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/reports"
)

// subscription is one request for a filter. Asking again for the filter makes another.
type subscription struct {
	mqtt.Subscription // its QoS is the granted one, once that is known
	session           *session
	pattern           string // the filter without any $share/name/
	group             *group
	id                uint32

	asked, confirmed moment
	// ending is when we asked to remove or replace it, and ended when that was confirmed.
	ending, ended moment
	// withdrawn is set once the session may have stopped wanting its messages, which a mere replacement does not do.
	withdrawn bool
	// renews is set if it surely took the place of a subscription to the same filter.
	renews bool
}

// certain reports whether the subscription is surely in force now, if its session is.
func (sub *subscription) certain() bool { return sub.confirmed.happened() && !sub.ending.happened() }

// unbroken is certain, or else only being replaced, which leaves no gap.
func (sub *subscription) unbroken() bool {
	return sub.certain() || sub.confirmed.happened() && !sub.withdrawn && !sub.ended.happened()
}

func (sub *subscription) matches(m *message) bool { return mqtt.Match(sub.pattern, m.Topic) }

func (sub *subscription) skipsOwn(m *message) bool {
	return sub.NoLocal && m.conn.client == sub.session.client
}

func (sub *subscription) takes(m *message) bool { return sub.matches(m) && !sub.skipsOwn(m) }

// outlasts reports whether the subscription may still have been in force when a message was sent.
func (sub *subscription) outlasts(m *message) bool { return m.sent.before(sub.ended) }

// mayHaveRouted reports whether the subscription may have been in force when the broker routed a message.
func (c *Checker) mayHaveRouted(sub *subscription, m *message) bool {
	return sub.outlasts(m) && (m.repeated || !c.settled(m.routed, sub.asked))
}

// asksForRetained reports whether the subscription's Retain Handling lets retained messages be sent.
func (sub *subscription) asksForRetained() bool {
	return sub.RetainHandling == mqtt.SendRetained || sub.RetainHandling == mqtt.SendRetainedIfNew && !sub.renews
}

func (c *Checker) subscribe(conn *connection, p *mqtt.Subscribe) {
	s := conn.session
	if conn.subscribes == nil {
		conn.subscribes = map[uint16][]*subscription{}
	}
	conn.subscribes[p.ID] = nil
	for _, request := range p.Filters {
		sub := &subscription{
			Subscription: request, session: s, pattern: request.Filter, id: p.Props.Num(mqtt.SubscriptionID, 0),
			asked: c.now, confirmed: never, ending: never, ended: never,
		}
		if _, rest, shared := mqtt.SplitShared(request.Filter); shared {
			sub.pattern, sub.group = rest, c.groupOf(request.Filter, rest)
			sub.group.members = append(sub.group.members, sub)
		}
		earlier := s.inForce(request.Filter)
		for _, old := range earlier {
			sub.renews = sub.renews || old.certain()
			old.ending = c.now
		}
		if request.NoLocal {
			s.withdraw(request.Filter)
		}
		s.subscriptions, conn.subscribes[p.ID] = append(s.subscriptions, sub), append(conn.subscribes[p.ID], sub)
		if sub.group == nil && (request.RetainHandling == mqtt.SendRetained || sub.asksForRetained() && earlier == nil) {
			c.oweRetained(sub)
		}
	}
}

// inForce returns the session's subscriptions to a filter that have not surely ended.
func (s *session) inForce(filter string) (found []*subscription) {
	for _, sub := range s.subscriptions {
		if sub.Filter == filter && !sub.ended.happened() {
			found = append(found, sub)
		}
	}
	return found
}

func (s *session) withdraw(filter string) {
	for _, sub := range s.subscriptions {
		sub.withdrawn = sub.withdrawn || sub.Filter == filter
	}
}

func (c *Checker) oweRetained(sub *subscription) {
	if c.owesNothing {
		return
	}
	s := sub.session
	idle := s.idle()
	for _, sh := range c.retained {
		if !mqtt.Match(sub.pattern, sh.topic) {
			continue
		}
		if m := c.onlyRetained(sh); m != nil && !sub.skipsOwn(m) && s.last.fits(m) {
			s.duties.add(&duty{message: m, subscriptions: []*subscription{sub}, idle: idle, shelf: sh, shelved: len(sh.messages), asker: s.last})
		}
	}
}

func (c *Checker) suback(conn *connection, p *mqtt.Suback) {
	asked := conn.subscribes[p.ID]
	delete(conn.subscribes, p.ID)
	if len(asked) != len(p.Codes) {
		return // the monitor reports it
	}
	c.progress++
	for i, sub := range asked {
		if p.Codes[i].Failed() {
			sub.ending, sub.ended = c.now, sub.asked
			sub.session.withdraw(sub.Filter)
			continue
		}
		sub.QoS, sub.confirmed = min(sub.QoS, mqtt.QoS(p.Codes[i])), c.now
		for _, old := range sub.session.inForce(sub.Filter) {
			if old.asked.before(sub.asked) {
				old.ended = c.now
			}
		}
	}
}

func (c *Checker) unsubscribe(conn *connection, p *mqtt.Unsubscribe) {
	var removed []*subscription
	var held []bool
	for _, filter := range p.Filters {
		held = append(held, slices.ContainsFunc(conn.session.inForce(filter), func(sub *subscription) bool { return sub.certain() && !sub.withdrawn && conn.opened.before(sub.asked) }))
		conn.session.withdraw(filter)
		removed = append(removed, conn.session.inForce(filter)...)
	}
	for _, sub := range removed {
		sub.ending = c.now
	}
	if conn.unsubscribes == nil {
		conn.unsubscribes, conn.held = map[uint16][]*subscription{}, map[uint16][]bool{}
	}
	conn.unsubscribes[p.ID], conn.held[p.ID] = removed, held
}

func (c *Checker) unsuback(conn *connection, p *mqtt.Unsuback) {
	for i, held := range conn.held[p.ID] {
		if held && i < len(p.Codes) && p.Codes[i] == mqtt.NoSubscriptionExisted {
			c.fail(unsubackCodes, reports.Interop, "the code 0 for a filter that "+conn.client.name+" had subscribed to", "0x11 (no subscription existed) for filter %d", i+1)
		}
	}
	delete(conn.held, p.ID)
	if !slices.ContainsFunc(p.Codes, mqtt.Code.Failed) {
		for _, sub := range conn.unsubscribes[p.ID] {
			if !sub.ended.happened() {
				sub.ended = c.now
			}
		}
	}
	delete(conn.unsubscribes, p.ID)
}

// group is a shared subscription. Each of its messages is owed to any one member.
type group struct {
	filter, pattern string
	members         []*subscription // all that it has ever had
	duties          duties
	copies          map[*message]int
}

func (c *Checker) groupOf(filter, pattern string) *group {
	i := slices.IndexFunc(c.groups, func(g *group) bool { return g.filter == filter })
	if i < 0 {
		i, c.groups = len(c.groups), append(c.groups, &group{filter: filter, pattern: pattern, copies: map[*message]int{}})
	}
	return c.groups[i]
}

func (g *group) has(s *session) bool {
	return slices.ContainsFunc(g.members, func(sub *subscription) bool { return sub.session == s })
}

// candidates returns the members to which the broker may give, or have given, a message.
func (c *Checker) candidates(g *group, m *message) (members []*subscription) {
	for _, sub := range g.members {
		if c.mayHaveRouted(sub, m) && !c.settled(sub.session.over, m.sent) {
			members = append(members, sub)
		}
	}
	return members
}

// mayInherit reports whether a member that joined a shared subscription late may be given what an earlier one has left unfinished (4.8.2).
func (c *Checker) mayInherit(sub *subscription, m *message) bool {
	return sub.group != nil && c.candidates(sub.group, m) != nil
}

func (c *Checker) routeToGroup(g *group, m *message) {
	members := c.candidates(g, m)
	if members == nil || !mqtt.Match(g.pattern, m.Topic) {
		return
	}
	idle := map[*session]*connection{}
	for _, sub := range members {
		if !sub.certain() {
			return
		}
		idle[sub.session] = sub.session.idle()
	}
	g.duties.add(&duty{message: m, group: g, idleMembers: idle})
}
