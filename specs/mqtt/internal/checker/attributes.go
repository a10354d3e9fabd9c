package checker

import (
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/reports"
)

func (c *Checker) checkQoS(s *session, m *message, p *mqtt.Publish, why reasons) {
	allowed := slices.ContainsFunc(why.shaping, func(sub *subscription) bool {
		return p.QoS == min(m.QoS, sub.QoS) || !sub.confirmed.happened() && p.QoS < min(m.QoS, sub.QoS)
	})
	if !allowed {
		granted := why.shaping[len(why.shaping)-1].QoS
		c.fail(lowerQoS, reports.Interop, fmt.Sprintf("%v at the lower of its QoS %d and the granted %d", m, m.QoS, granted), "%s got it at QoS %d", s.client.name, p.QoS)
	}
}

func (c *Checker) checkRetainFlag(s *session, m *message, p *mqtt.Publish, why reasons) {
	anyWith := func(asPublished bool) bool {
		return why.live != nil && slices.ContainsFunc(why.shaping, func(sub *subscription) bool { return sub.RetainAsPublished == asPublished })
	}
	switch {
	case p.Retain && (why.retained != nil || m.Retain && anyWith(true)):
	case p.Retain && !m.Retain && m.will:
		c.fail(willPlain, reports.Interop, fmt.Sprintf("%v with RETAIN 0", m), "%s got it with RETAIN 1", s.client.name)
	case p.Retain && !m.Retain && m.sent.before(why.live[len(why.live)-1].asked):
		c.fail(notRetained, reports.Leak, fmt.Sprintf("%v not retained, as it had RETAIN 0", m), "%s got it from the store", s.client.name)
	case p.Retain:
		c.fail(flagCleared, reports.Interop, fmt.Sprintf("%v with RETAIN 0, as the subscription was there before it", m), "%s got it with RETAIN 1", s.client.name)
	case why.live == nil:
		c.fail(flagOnSubscribe, reports.Interop, fmt.Sprintf("%v with RETAIN 1, as it comes from the store", m), "%s got it with RETAIN 0", s.client.name)
	case m.Retain && !anyWith(false):
		c.fail(flagAsPublished, reports.Interop, fmt.Sprintf("%v with RETAIN 1, as it was published", m), "%s got it with RETAIN 0", s.client.name)
	}
}

func (c *Checker) checkProperties(conn *connection, m *message, p *mqtt.Publish, why reasons) {
	if conn.version != mqtt.V5 {
		return
	}
	name := conn.client.name
	for _, property := range forwarded {
		want, sent := m.Props.Get(property.id)
		if got, _ := p.Props.Get(property.id); sent && got != want {
			c.fail(property.rule, reports.Corruption, fmt.Sprintf("the %v of %v unchanged", property.id, m), "%s got %s", name, show(got))
		}
	}
	// A broker may add User Properties of its own.
	rest := p.Props.Only(mqtt.UserProperty)
	for _, want := range m.Props.Only(mqtt.UserProperty) {
		i := slices.Index(rest, want)
		if i < 0 {
			c.fail(userProperties, reports.Corruption, fmt.Sprintf("every User Property of %v, in their order", m), "%s did not get %s in its place", name, codec.Brief(want.Name))
			break
		}
		rest = rest[i+1:]
	}
	c.checkSubscriptionIDs(name, m, p, why)
	c.checkExpiry(conn, m, p, why)
}

func show(p mqtt.Property) string {
	switch {
	case p.ID == 0:
		return "none"
	case p.ID.Numeric():
		return fmt.Sprint(p.Num)
	}
	return codec.Brief(p.Text)
}

func (c *Checker) checkSubscriptionIDs(name string, m *message, p *mqtt.Publish, why reasons) {
	ids := p.Props.Only(mqtt.SubscriptionID)
	if len(ids) == 0 {
		ids = mqtt.Properties{{}} // as a subscription without one would have it
	}
	for _, id := range ids {
		if !slices.ContainsFunc(why.shaping, func(sub *subscription) bool { return sub.id == id.Num || id.Num == 0 && sub.withdrawn }) {
			c.fail(subscriptionIDs, reports.Interop, fmt.Sprintf("%v with the identifier of each subscription that it matches", m), "%s got %s", name, show(id))
		}
	}
}

func (c *Checker) checkExpiry(conn *connection, m *message, p *mqtt.Publish, why reasons) {
	lifetime, expires := m.lifetime()
	if !expires {
		return
	}
	// The broker cannot have begun this delivery before the subscriber came back, or asked for what is retained.
	earliest := m.sent
	if why.live == nil {
		earliest = why.retained[0].asked
	} else if away := conn.previous; away != nil && away.closed.before(m.sent) {
		earliest = conn.opened
	}
	waited := earliest.at - m.accepted.at - c.host.Slack() - 2*tick // one for counting in seconds, and one for a broker that routes late
	if m.repeated || m.will {
		waited = 0
	}
	left, stated := p.Props.Get(mqtt.MessageExpiry)
	switch {
	case waited > lifetime:
		c.fail(expired, reports.Leak, fmt.Sprintf("no delivery of %v, which has expired", m), "%s got it", conn.client.name)
	case !stated || seconds(left.Num) > lifetime-max(waited, 0):
		c.fail(expiryLowered, reports.Interop, fmt.Sprintf("the Message Expiry Interval of %v, %v, less the time that it has waited", m, lifetime), "%s got %s", conn.client.name, show(left))
	}
}
