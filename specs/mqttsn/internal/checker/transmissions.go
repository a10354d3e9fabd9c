package checker

import (
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/reports"
)

// The rules here judge how the gateway sends, and not what. They need to know all that the clients have done, so a [Witness] has none of them.

// transmission is a message under a MsgId that the client has not yet freed.
type transmission struct {
	message  *message
	at       time.Duration // of its first PUBLISH or, once that has come, its first PUBREL
	released bool
}

// bar keeps the gateway from publishing under a topic id.
type bar struct {
	rule  string
	since int
	at    time.Duration
}

// checkGwID requires one id in all that the gateway says of itself.
func (c *Checker) checkGwID(m sn.Message) {
	if c.gwID == nil {
		c.gwID = &m.GwID
	}
	if m.GwID != *c.gwID {
		c.fail(oneGateway, reports.Interop, fmt.Sprintf("the GwId %d, as before", *c.gwID), "%s", m)
	}
}

// checkEnvelope judges a message that is for none of the clients.
func (c *Checker) checkEnvelope(m sn.Message) {
	atThatAddress := func(cl *Client) bool { return slices.Contains(cl.flows, c.event.Flow) }
	if c.event.From != codec.Server || !slices.ContainsFunc(c.clients, atThatAddress) {
		return
	}
	if m.Type == sn.PUBLISH && c.find(m.Data) == nil {
		c.foreign = c.event.Frame
	}
	c.fail(encapsulated, reports.Interop, "each message encapsulated as those of its client are", "a %v that is for no client at that address", m.Type)
}

// noteAnswer takes what a client's acknowledgement says of a topic id and a MsgId.
func (c *Checker) noteAnswer(cl *Client, m sn.Message) {
	if m.Type == sn.PUBACK || m.Type == sn.PUBCOMP {
		delete(cl.transmissions, m.MsgID)
	}
	rule := cl.barred[m.TopicID].rule
	switch {
	case m.Type == sn.REGACK && m.ReturnCode == sn.Accepted:
		delete(cl.barred, m.TopicID)
	case m.Type == sn.REGACK:
		cl.refused[cl.names[m.TopicID]] = true
		if rule == confirmed {
			cl.barred[m.TopicID] = bar{rule: declined}
		}
	case m.Type == sn.PUBACK && m.ReturnCode == sn.InvalidTopicID:
		cl.refused[cl.names[m.TopicID]] = true // the gateway may "delete" the assignment
		if rule == "" {
			cl.barred[m.TopicID] = bar{corrected, c.now, c.host.Now()}
		}
	}
}

// inspect takes a message of the gateway's after the checker has.
func (c *Checker) inspect(cl *Client, p sn.Message) {
	if t := cl.transmissions[p.MsgID]; p.Type == sn.PUBREL && t != nil && !t.released {
		t.released, t.at = true, c.host.Now()
	}
	m := c.find(p.Data)
	if p.Type != sn.PUBLISH || m == nil || m.sent == never {
		return
	}
	possible, first := c.possible(cl, m), cl.deliveries[m].transmitted == 1
	if possible == nil {
		return
	}
	c.checkQoS(cl, m, p, possible)
	c.checkRetain(cl, m, p, possible)
	c.checkAddress(cl, m)
	if first {
		c.checkBar(cl, m, p)
		c.checkFirstCopy(cl, m, p)
	}
	if p.QoS > 0 && !m.retain && !m.again && m.copies <= 1 { // otherwise it may be routed anew
		c.checkRepeat(cl, m, p, len(possible))
	}
}

func (c *Checker) checkQoS(cl *Client, m *message, p sn.Message, possible []*subscription) {
	if slices.ContainsFunc(possible, func(s *subscription) bool { return min(m.qos, s.qos) <= p.QoS && p.QoS <= min(m.qos, s.most) }) {
		return
	}
	rule := granted
	if m.isWill {
		rule = willFlags
	}
	c.fail(rule, reports.Interop, fmt.Sprintf("%s at the lower of its QoS %d and the one granted", c.describe(m), m.qos), "%s got it at QoS %d", cl.name, p.QoS)
}

// checkAddress forbids a new message for a client that has left, or at an address that it has left.
func (c *Checker) checkAddress(cl *Client, m *message) {
	switch {
	case cl.State == Disconnected && cl.left > cl.connected && m.sent > cl.left:
		c.fail(unserved, reports.Loss, "nothing for "+cl.name+" after its DISCONNECT", "%s", c.describe(m))
	case c.event.Flow != cl.flow() && m.sent > cl.arrived:
		rule := map[bool]string{true: Followed, false: TakenOver}[cl.State == Asleep]
		c.fail(rule, reports.Loss, c.describe(m)+" at the address that "+cl.name+" has now", "it went to an earlier one")
	}
}

// checkBar requires a topic id that the client has accepted, and has not called invalid since. A message may overtake its SUBACK.
func (c *Checker) checkBar(cl *Client, m *message, p sn.Message) {
	b := cl.barred[p.TopicID]
	if p.TopicIDType != sn.Normal || cl.request != nil && (cl.request.Type == sn.SUBSCRIBE || cl.request.Type == sn.CONNECT) {
		return
	}
	seen := fmt.Sprintf("%s got %s under the id %d", cl.name, c.describe(m), p.TopicID)
	switch {
	case b.rule == confirmed:
		c.fail(b.rule, reports.Loss, "no PUBLISH under a new topic id before its REGACK", "%s", seen)
	case b.rule == declined:
		c.fail(b.rule, reports.Leak, "nothing on a topic whose REGISTER was rejected", "%s", seen)
	case b.rule == corrected && m.sent > b.since && c.host.Now() >= b.at+c.lag():
		c.fail(b.rule, reports.Loss, "a new REGISTER for a topic id that the client has called invalid", "%s", seen)
	}
}

// checkFirstCopy requires DUP to be clear. On a real network a first copy can be lost, but hardly that of every message.
func (c *Checker) checkFirstCopy(cl *Client, m *message, p sn.Message) {
	const inARow = 3
	switch {
	case p.QoS == 0 || cl.State != Active || m.sent < cl.connected:
	case !p.DUP:
		cl.firstCopiesWithDUP = 0
	default:
		cl.firstCopiesWithDUP++
	}
	if cl.firstCopiesWithDUP == inARow {
		c.fail(firstCopy, reports.Interop, "DUP clear on a first delivery", "it was set on three of %s's in a row", cl.name)
	}
}

// checkRepeat judges a PUBLISH against the open ones of its message. What comes at once may be the network's copy.
func (c *Checker) checkRepeat(cl *Client, m *message, p sn.Message, subscriptions int) {
	switch t := cl.transmissions[p.MsgID]; {
	case t == nil || t.message != m:
		for _, other := range cl.transmissions {
			if other.message == m {
				subscriptions--
			}
		}
		if p.QoS == 2 && subscriptions <= 0 {
			c.fail(resent, reports.Corruption, c.describe(m)+" again with the same MsgId", "%s got it under a new one", cl.name)
		}
		cl.transmissions[p.MsgID] = &transmission{message: m, at: c.host.Now()}
	case c.host.Now() < t.at+c.lag():
	case t.released:
		c.fail(resent, reports.Corruption, "the PUBREL of "+c.describe(m)+" again", "%s got the PUBLISH", cl.name)
	case !p.DUP:
		c.fail(laterCopy, reports.Interop, "DUP set on a retransmission", "%s got %s again with it clear", cl.name, c.describe(m))
	}
}
