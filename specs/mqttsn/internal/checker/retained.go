package checker

import (
	"slices"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// rivals reports whether two different messages may each be the one that is retained on a topic.
func rivals(a, b *message) bool {
	return a != b && a.retain && b.retain && a.topic == b.topic && a.sent != never && b.sent != never
}

// storedBy reports whether a retained message has surely been stored by some time, and will not be again.
func (c *Checker) storedBy(m *message, at time.Duration) bool {
	return m.routed != netem.Forever && m.routed+c.lag() <= at && !m.again && m.copies <= 1
}

// replaces reports whether a retained message was surely stored after its rival.
func (c *Checker) replaces(later, m *message) bool { return c.storedBy(m, later.sentAt) }

// mayBeRetained reports whether a subscription that began at some time may have found a message in the store.
func (c *Checker) mayBeRetained(m *message, at time.Duration) bool {
	return m.retain && !slices.ContainsFunc(c.messages, func(later *message) bool {
		return rivals(m, later) && c.replaces(later, m) && c.storedBy(later, at)
	})
}

// owesRetained reports whether a subscription of the client's present connection has surely found a message in the store.
func (c *Checker) owesRetained(cl *Client, s *subscription, m *message) bool {
	if !m.retain || s.proven == never || s.proven < cl.connected || !c.storedBy(m, s.began) {
		return false
	}
	return !slices.ContainsFunc(c.messages, func(other *message) bool { return rivals(m, other) && !c.replaces(m, other) })
}

// takeRemoval reports whether an empty message has been published on a topic. They are all alike, so only a single one is known to be routed.
func (c *Checker) takeRemoval(topic string) bool {
	var removals []*message
	var elsewhere bool
	for _, m := range c.messages {
		if m.name == "" && m.topic == topic {
			removals = append(removals, m)
		}
		elsewhere = elsewhere || m.name == ""
	}
	if len(removals) == 1 {
		removals[0].routed = min(removals[0].routed, c.host.Now())
	}
	return removals != nil || topic == "" && elsewhere
}

// checkRetain requires the flag on a copy from the store, and on no other. A gateway may subscribe anew for a session that is resumed.
func (c *Checker) checkRetain(cl *Client, m *message, p sn.Message, possible []*subscription) {
	subscribedSince := cl.connected > m.sent || slices.ContainsFunc(possible, func(s *subscription) bool { return s.proven > m.sent })
	switch {
	case p.Retain && (!m.retain || !subscribedSince):
		c.fail(live, reports.Interop, "Retain clear on the copy for an existing subscription", "%s got %s with it set", cl.name, c.describe(m))
	case !p.Retain && !slices.ContainsFunc(possible, func(s *subscription) bool { return c.inTime(s, m) }):
		c.fail(retained, reports.Interop, "Retain set on the copy for a later subscription", "%s got %s with it clear", cl.name, c.describe(m))
	}
}
