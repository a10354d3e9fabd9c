package mqtt

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// Subscription is one of a session's subscriptions, with the QoS that was granted.
type Subscription struct {
	mqtt.Subscription
	Session *Session
	ID      uint32 // the Subscription Identifier, or 0
	Group   *Group // nil unless it is shared

	node  *node
	index int // in its node's list, or its group's
}

// takes reports whether the subscription is for a message whose topic its filter matches.
func (sub *Subscription) takes(m *Message) bool {
	s := sub.Session
	if sub.NoLocal && m.From != nil && m.From.front == s.front && m.From.ClientID == s.ClientID {
		return false
	}
	if s.mount == "" {
		return true
	}
	// The client's own names count: "mount/#" matches "mount" too, and "mount/$x", which "#" does not.
	own, inside := strings.CutPrefix(m.Topic, s.mount)
	_, filter := split(sub.Filter)
	return inside && own != "" && (own[0] != '$' || strings.HasPrefix(filter[len(s.mount):], "$"))
}

// Group is a shared subscription.
type Group struct {
	Name    string
	Members []*Subscription
	turn    int
}

// next takes the members in turn, and passes over those who are away if it can.
func (g *Group) next() *Subscription {
	g.turn++
	for range g.Members {
		if s := g.Members[g.turn%len(g.Members)].Session; s.Conn != nil || s.guest != nil {
			break
		}
		g.turn++
	}
	return g.Members[g.turn%len(g.Members)]
}

// split takes a shared filter apart. As in most brokers, clients of any version may
// share; before 5.0 a filter that is no legal shared one is an ordinary one.
func split(filter string) (group, rest string) {
	if group, rest, _ = mqtt.SplitShared(filter); group == "" || rest == "" || mqtt.HasWildcard(group) {
		return "", filter
	}
	return group, rest
}

func (c *Conn) handleSubscribe(p *mqtt.Subscribe) {
	b := c.Broker
	if code := c.checkSubscribe(p); code != mqtt.Success {
		b.Refuse(c, code)
		return
	}
	ack := &mqtt.Suback{ID: p.ID}
	var retaining []*Subscription
	for _, f := range p.Filters {
		// The copy keeps one filter from holding on to its whole packet.
		f.Filter, f.QoS = c.Session.mounted(strings.Clone(f.Filter)), min(f.QoS, b.MaximumQoS)
		sub, code := &Subscription{Subscription: f, Session: c.Session, ID: p.Props.Num(mqtt.SubscriptionID, 0)}, mqtt.Code(f.QoS)
		_, topics := split(f.Filter)
		switch allowed, full := c.Session.may(Subscribing, topics), b.oversubscribed(c.Session, f.Filter); {
		case c.Version != mqtt.V5 && (!allowed || full || b.NoWildcards && mqtt.HasWildcard(topics)):
			code = mqtt.UnspecifiedError
		case !allowed:
			code = mqtt.NotAuthorized
		case full:
			code = mqtt.QuotaExceeded
		default:
			if existed := b.Subscribe(sub); f.RetainHandling == mqtt.SendRetained || f.RetainHandling == mqtt.SendRetainedIfNew && !existed {
				retaining = append(retaining, sub)
			}
		}
		ack.Codes = append(ack.Codes, code)
	}
	c.send(ack)
	for _, sub := range retaining {
		b.sendRetained(sub, b.Retained(sub.Filter))
	}
}

func (b *Broker) oversubscribed(s *Session, filter string) bool {
	return s.subscribed+pathCost(filter) > b.Room(b.MaxSubscribed) && s.Subscriptions[filter] == nil
}

// checkSubscribe holds a 5.0 client to the limits that the CONNACK gave it.
func (c *Conn) checkSubscribe(p *mqtt.Subscribe) mqtt.Code {
	for _, f := range p.Filters {
		switch group, _ := split(f.Filter); {
		case c.Version != mqtt.V5:
		case c.Broker.NoSubscriptionIDs && p.Props.Has(mqtt.SubscriptionID):
			return mqtt.SubscriptionIDsNotSupported
		case c.Broker.NoShared && group != "":
			return mqtt.SharedNotSupported
		case c.Broker.NoWildcards && mqtt.HasWildcard(f.Filter):
			return mqtt.WildcardsNotSupported
		}
	}
	return mqtt.Success
}

// sendRetained delivers retained messages that a subscription matches, unless it is shared.
func (b *Broker) sendRetained(sub *Subscription, messages []*Message) {
	if sub.Group != nil {
		return
	}
	for _, m := range messages {
		if sub.takes(m) {
			d := &Delivery{Message: m, Retain: true, only: sub.Filter}
			d.add(sub)
			b.Deliver(sub.Session, d)
		}
	}
}

func (c *Conn) handleUnsubscribe(p *mqtt.Unsubscribe) {
	ack := &mqtt.Unsuback{ID: p.ID, Codes: make([]mqtt.Code, len(p.Filters))}
	for i, filter := range p.Filters {
		if !c.Broker.Unsubscribe(c.Session, c.Session.mounted(filter)) {
			ack.Codes[i] = mqtt.NoSubscriptionExisted
		}
	}
	c.send(ack)
}

func (sub *Subscription) list() *[]*Subscription {
	if sub.Group != nil {
		return &sub.Group.Members
	}
	return &sub.node.Value.subscriptions
}

func (b *Broker) subscribe(sub *Subscription) bool {
	s := sub.Session
	old := s.Subscriptions[sub.Filter]
	switch {
	case s.discarded:
		return false
	case old != nil:
		sub.Group, sub.node, sub.index = old.Group, old.node, old.index
		(*sub.list())[sub.index] = sub
	default:
		group, topics := split(sub.Filter)
		if sub.node = b.topics.Reach(topics); group != "" {
			sub.Group = sub.node.Value.group(group)
		}
		s.subscribed += pathCost(sub.Filter)
		list := sub.list()
		sub.index, *list = len(*list), append(*list, sub)
	}
	if s.Subscriptions == nil {
		s.Subscriptions = map[string]*Subscription{}
	}
	if s.Subscriptions[sub.Filter] = sub; s.Attendant != nil {
		s.Attendant.Subscribed(sub)
	}
	return old != nil
}

func (b *Broker) unsubscribe(s *Session, filter string) bool {
	sub := s.Subscriptions[filter]
	if sub == nil {
		return false
	}
	delete(s.Subscriptions, filter)
	if s.Attendant != nil && !s.discarded {
		s.Attendant.Unsubscribed(sub)
	}
	s.subscribed -= pathCost(filter)
	list := sub.list()
	last := len(*list) - 1
	(*list)[sub.index] = (*list)[last]
	(*list)[sub.index].index = sub.index
	if *list = slices.Delete(*list, last, last+1); last == 0 {
		sub.node.Value.groups = slices.DeleteFunc(sub.node.Value.groups, func(g *Group) bool { return g == sub.Group })
		sub.node.Prune((*place).empty)
	}
	return true
}
