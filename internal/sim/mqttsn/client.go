package mqttsn

import (
	"bytes"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/sim"
)

// Client is the reference client's part in the procedures of section 6. It retransmits a request, gives its will when
// it is asked, learns topic ids, and acknowledges what the gateway sends. Its caller, a device or a spec, decides what to request.
type Client struct {
	// Will, if set, is what it gives in the dialogue of 6.2.
	Will *sim.Message
	// OnPublish, if set, is told of each PUBLISH, but not of the repeat of one at QoS 2.
	// Its TopicName is the name that its topic id stands for, or "" if the client had to reject it.
	OnPublish func(sn.Message)

	out                exchange
	predefined, topics topics
	inbox              inbox
	early              []sn.Message      // what overtook the SUBACK that gives its topic id
	deliver            func(sim.Message) // takes a message once it is released; it may be nil
}

// NewClient returns a client that writes its messages to send.
func NewClient(env *sim.Env, send func(sn.Message)) *Client {
	return &Client{predefined: predefinedTopics(env), out: exchange{clock: env.Clock, send: send}}
}

// Request sends a message, and again as the schedule says, until the gateway answers it (6.13).
func (c *Client) Request(m sn.Message, retry sim.Schedule) {
	c.out.schedule = retry
	c.out.start(m)
}

// Abandon gives the open request up.
func (c *Client) Abandon() { c.out.stop() }

// Forget drops a topic id, as a client with a small table may.
func (c *Client) Forget(topicID uint16) { c.topics.forget(topicID) }

// TakeTopics carries the topic ids over from the same client at an earlier address.
func (c *Client) TakeTopics(earlier *Client) { c.topics = earlier.topics }

// requests are what each acknowledgement answers.
var requests = map[sn.Type]sn.Type{
	sn.REGACK: sn.REGISTER, sn.SUBACK: sn.SUBSCRIBE, sn.UNSUBACK: sn.UNSUBSCRIBE, sn.PINGRESP: sn.PINGREQ,
	sn.PUBACK: sn.PUBLISH, sn.PUBREC: sn.PUBLISH, sn.PUBCOMP: sn.PUBREL,
}

// Receive takes a message from the gateway, and reports whether it acknowledged the open request.
func (c *Client) Receive(m sn.Message) (acknowledged bool) {
	switch m.Type {
	case sn.WILLTOPICREQ, sn.WILLMSGREQ:
		c.giveWill(m)
	case sn.PINGREQ:
		c.reply(m, sn.PINGRESP, sn.Accepted)
	case sn.REGISTER:
		code := sn.Accepted
		if !c.topics.set(m.TopicID, m.TopicName) {
			code = sn.Congestion
		}
		c.reply(m, sn.REGACK, code)
	case sn.PUBLISH:
		c.published(m)
	case sn.PUBREL:
		c.reply(m, sn.PUBCOMP, sn.Accepted)
		if released, ok := c.inbox.release(m.MsgID); ok {
			c.hand(released)
		}
	default:
		return c.settle(m)
	}
	return false
}

func (c *Client) reply(to sn.Message, t sn.Type, code sn.ReturnCode) {
	reply := to.Reply(t, code)
	reply.Envelope = to.Envelope
	c.out.send(reply)
}

func (c *Client) connecting() bool {
	open := c.out.open.Type
	return open == sn.CONNECT || open == sn.WILLTOPIC || open == sn.WILLMSG
}

// giveWill answers a prompt. A will with no topic is the empty WILLTOPIC that deletes a stored one.
func (c *Client) giveWill(prompt sn.Message) {
	if c.Will == nil || !c.connecting() {
		return
	}
	m := sn.Message{Type: sn.WILLMSG, Data: c.Will.Payload}
	if prompt.Type == sn.WILLTOPICREQ {
		m = sn.Message{Type: sn.WILLTOPIC, QoS: sn.QoS(min(c.Will.QoS, 2)), Retain: c.Will.Retain, TopicName: c.Will.Topic, Empty: c.Will.Topic == ""}
	}
	m.Envelope = prompt.Envelope
	c.out.start(m)
}

// settle ends the request that an acknowledgement answers, and keeps the topic id that it gives.
func (c *Client) settle(ack sn.Message) bool {
	request := c.out.open
	answered, isAck := requests[ack.Type]
	if !isAck || !c.out.settle(answered, ack.MsgID) {
		return false
	}
	named := ack.Type == sn.REGACK || ack.Type == sn.SUBACK && request.TopicIDType == sn.Normal && !sn.HasWildcard(request.TopicName)
	if named && ack.ReturnCode == sn.Accepted {
		c.topics.set(ack.TopicID, request.TopicName)
	}
	early := c.early
	c.early = nil
	for _, m := range early {
		c.published(m)
	}
	return true
}

func (c *Client) published(m sn.Message) {
	m.TopicName = c.topics.nameOf(m, &c.predefined)
	// As in MQTT, a retained message may overtake SUBACK.
	if m.TopicName == "" && c.out.open.Type == sn.SUBSCRIBE && len(c.early) < maxHeld {
		m.Data = bytes.Clone(m.Data)
		c.early = append(c.early, m)
		return
	}
	if c.OnPublish != nil && (m.QoS != 2 || !c.inbox.has(m.MsgID)) {
		c.OnPublish(m)
	}
	message := sim.Message{Topic: m.TopicName, Payload: m.Data, QoS: uint8(m.QoS), Retain: m.Retain}
	switch {
	case message.Topic == "":
		c.reply(m, sn.PUBACK, sn.InvalidTopicID)
	case m.QoS < 2:
		if m.QoS == 1 {
			c.reply(m, sn.PUBACK, sn.Accepted)
		}
		c.hand(message)
	case c.inbox.hold(m.MsgID, message):
		c.reply(m, sn.PUBREC, sn.Accepted)
	default:
		c.reply(m, sn.PUBACK, sn.Congestion)
	}
}

func (c *Client) hand(m sim.Message) {
	if c.deliver != nil {
		c.deliver(m)
	}
}
