package mqtt

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

func (c *Conn) handlePublish(p *mqtt.Publish) {
	b, s := c.Broker, c.Session
	if code := c.checkPublish(p); code != mqtt.Success {
		b.Refuse(c, code)
		return
	}
	code, topic := mqtt.Success, s.mount+p.Topic
	switch {
	case s.repeated(p):
	case !s.may(Publishing, topic):
		if c.Version == mqtt.V5 { // earlier versions can only acknowledge
			code = mqtt.NotAuthorized
		}
	default:
		m := newMessage(topic, p.Payload, p.QoS, p.Retain)
		if m.From = s; len(p.Props) > 0 {
			m.Props, m.Arrived = p.Props.Without(mqtt.TopicAlias).Clone(), b.Now()
		}
		if !b.Publish(m) {
			code = mqtt.NoMatchingSubscribers
		}
	}
	s.answer(p, code, c)
}

// checkPublish holds a client to the broker's limits, most of which only a 5.0 client has been told.
func (c *Conn) checkPublish(p *mqtt.Publish) mqtt.Code {
	switch b, s := c.Broker, c.Session; {
	case b.storeFull(p.Retain, p.Payload):
		return mqtt.QuotaExceeded
	case c.Version != mqtt.V5:
		return mqtt.Success
	case !s.canMount(p.Props):
		return mqtt.TopicNameInvalid
	case p.QoS > b.MaximumQoS:
		return mqtt.QoSNotSupported
	case p.Retain && b.NoRetain:
		return mqtt.RetainNotSupported
	case p.QoS > mqtt.QoS0 && len(s.Received) >= int(b.ReceiveMaximum) && !s.repeated(p):
		return mqtt.ReceiveMaximumExceeded
	}
	return c.Aliases.resolve(p, c.Broker.TopicAliasMaximum)
}

func (b *Broker) publish(m *Message) bool {
	if m.From != nil && m.From.Attendant != nil {
		m.From.Attendant.Published(m)
	}
	if m.Retain && !b.NoRetain {
		b.Retain(m)
	}
	// A guest may publish from within a delivery, so scratch space is taken out while in use.
	matches := b.Match(b.matches[:0], m.Topic)
	b.matches = nil
	b.Route(m, matches)
	clear(matches)
	b.matches = matches
	return len(matches) > 0
}

type routed struct {
	to *Session
	*Delivery
}

// route merges a session's overlapping subscriptions into one delivery. Each shared one stands alone.
func (b *Broker) route(m *Message, matches []*Subscription) {
	deliveries := b.deliveries[:0]
	b.deliveries = nil
	b.serial++
	for _, sub := range matches {
		s := sub.Session
		if !sub.takes(m) {
			continue
		}
		slot := s.slot
		if s.routing != b.serial || sub.Group != nil {
			if slot = len(deliveries); sub.Group == nil {
				s.routing, s.slot = b.serial, slot
			}
			deliveries = append(deliveries, routed{s, &Delivery{Message: m, Group: sub.Group}})
		}
		deliveries[slot].add(sub)
	}
	for _, d := range deliveries {
		b.Deliver(d.to, d.Delivery)
	}
	clear(deliveries)
	b.deliveries = deliveries
}

// add makes the delivery serve one more subscription.
func (d *Delivery) add(sub *Subscription) {
	d.QoS = max(d.QoS, min(d.Message.QoS, sub.QoS))
	d.Retain = d.Retain || d.Message.Retain && sub.RetainAsPublished
	if sub.Group != nil {
		d.only = sub.Filter
	}
	if sub.ID != 0 {
		d.SubscriptionIDs = append(d.SubscriptionIDs, sub.ID)
	}
}

// lifeLeft returns the seconds that remain of a message's expiry interval, and whether it has passed.
func (b *Broker) lifeLeft(m *Message) (left uint32, expired bool) {
	interval, ok := m.Props.Get(mqtt.MessageExpiry)
	if !ok {
		return 0, false
	}
	// The rounding lets a message with an interval of 0 reach those who are there for it.
	age := b.Age(m).Truncate(time.Second / 10)
	return interval.Num - min(uint32(age/time.Second), interval.Num), age > seconds(interval.Num)
}

func (c *Conn) preparePublish(d *Delivery) *mqtt.Publish {
	p := d.publish()
	p.Topic = p.Topic[len(c.Session.mount):]
	if len(p.Props) == 0 && len(d.SubscriptionIDs) == 0 {
		return p
	}
	left, expired := c.Broker.lifeLeft(d.Message)
	if expired && !p.Dup { // once it has been sent, a message no longer expires
		return nil
	}
	p.Props = slices.Clone(p.Props)
	for i := range p.Props {
		switch prop := &p.Props[i]; prop.ID { //nolint:exhaustive // the others cross unchanged
		case mqtt.MessageExpiry:
			prop.Num = left
		case mqtt.ResponseTopic:
			prop.Text = c.Session.responseTopic(prop.Text, d.From)
		}
	}
	for _, id := range d.SubscriptionIDs {
		p.Props = append(p.Props, mqtt.Num(mqtt.SubscriptionID, id))
	}
	return p
}
