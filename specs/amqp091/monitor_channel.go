package amqp091

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

// phase is how a channel stands for one side. Only what that side has sent, or
// provably received, moves it, so frames that cross in flight blame nobody.
type phase uint8

const (
	shut phase = iota
	open
	closing // it has sent channel.close
)

// channelState is what the monitor knows of one channel.
type channelState struct {
	phase   [2]phase
	closes  [2]int // of the other side's, that this side has yet to answer
	content [2]content
	passing [2]passing
	pending [2][]wire.Payload // requests that await their replies

	// vague is set when the lists here no longer tell the whole story.
	vague         bool
	declared      bool
	transactional bool
	consumers     map[string]consumerState
	unsettled     []uint64 // sorted
	highest       uint64
}

type consumerState struct {
	noAck, cancelling bool
	queue             string
	serial            int
}

func (c *connection) newConsumer(asked *wire.BasicConsume) consumerState {
	c.consumes++
	return consumerState{noAck: asked.NoAck, queue: asked.Queue, serial: c.consumes}
}

// content is how much of a content a side still owes.
type content struct {
	header bool
	body   uint64
}

// settle removes and returns the oldest request of asker's that reply answers.
func (ch *channelState) settle(asker codec.Side, reply *wire.Info) wire.Payload {
	i := slices.IndexFunc(ch.pending[asker], func(p wire.Payload) bool { return reply.Answers(wire.InfoOf(p)) })
	if i < 0 {
		return nil
	}
	request := ch.pending[asker][i]
	ch.pending[asker] = slices.Delete(ch.pending[asker], i, i+1)
	return request
}

func (c *connection) onChannel(frame wire.Frame, info *wire.Info) {
	from := c.event.From
	ch := c.channels[frame.Channel]
	if ch == nil {
		c.blind = len(c.channels) >= maxTracked
		if c.blind {
			return
		}
		ch = &channelState{consumers: map[string]consumerState{}}
		c.channels[frame.Channel] = ch
	}
	if !c.followContent(&ch.content[from], frame, info) {
		c.offend(ruleContent, frame.Channel)
		return
	}
	if info == nil || c.followPhase(ch, frame) {
		if h, ok := frame.Payload.(*wire.ContentHeader); ok && from == codec.Client {
			c.fieldNames(h.Properties.Headers)
		}
		if c.witness != nil {
			c.witnessContent(ch, frame)
		}
		return
	}
	var request wire.Payload
	if info.Reply && !ch.vague {
		// Clients differ on whether a broker's basic.cancel wants an answer.
		request = ch.settle(from.Other(), info)
		if from == codec.Server || info.Name != "basic.cancel-ok" {
			c.judge(ruleReply, request != nil, "a reply only to a request that asks for one", frame)
		}
	} else if wire.Awaits(frame.Payload) && !ch.vague {
		ch.pending[from] = append(ch.pending[from], frame.Payload)
	}
	if len(ch.pending[from]) > maxTracked || len(ch.consumers) > maxTracked || len(ch.unsettled) > maxTracked {
		ch.vague, ch.pending, ch.unsettled = true, [2][]wire.Payload{}, nil
		clear(ch.consumers)
	}
	if from == codec.Client {
		c.requested(ch, frame, info)
	}
	if c.witness != nil {
		c.witnessMethod(ch, frame, request)
	}
	switch {
	case ch.vague:
	case from == codec.Client:
		c.consuming(ch, frame)
	default:
		c.delivering(ch, frame, request)
	}
}

// followContent reports whether a frame keeps to section 4.2.6. A method may abort a body.
func (c *connection) followContent(owed *content, frame wire.Frame, info *wire.Info) bool {
	switch p := frame.Payload.(type) {
	case *wire.ContentHeader:
		due := owed.header
		*owed = content{body: p.BodySize}
		return c.judge(ruleContent, due, "a content header only after a method with content", frame)
	case *wire.Body:
		fits := !owed.header && uint64(len(p.Data)) <= owed.body
		owed.body -= uint64(len(p.Data))
		return c.judge(ruleContent, fits, "body frames that add up to the size in a content header", frame)
	}
	missing := owed.header
	*owed = content{header: info != nil && info.Content}
	return !missing || c.judge(ruleContent, false, "a content header", frame)
}

// followPhase judges the opening and closing of a channel, and reports whether that is all there is to the frame.
func (c *connection) followPhase(ch *channelState, frame wire.Frame) bool {
	from := c.event.From
	other := from.Other()
	switch frame.Payload.(type) {
	case *wire.ChannelOpen:
		c.witness.Discharge(transactionOn(frame.Channel), false) // that of an earlier channel with this number
		if c.channelMax != 0 {
			c.judge(ruleChannelMax, frame.Channel <= c.channelMax, "a channel within channel-max", frame)
		}
		// Until the broker has finished with the old channel, we could not tell the two apart.
		if c.blind = !c.judge(ruleOpenOnce, ch.phase[from] != open, "no channel.open on an open channel", frame) ||
			ch.phase[other] == open || ch.closes[other] > 0; !c.blind {
			*ch = channelState{consumers: map[string]consumerState{}, closes: ch.closes}
			ch.phase[from], ch.pending[from] = open, []wire.Payload{frame.Payload}
		}
		return true
	case *wire.ChannelOpenOk:
		ch.phase[from] = open
		return false
	case *wire.ChannelClose:
		// A broker may close a channel that it was only asked to open.
		c.judge(ruleChannelOpen, ch.phase[from] != shut || from == codec.Server, "channel.close only on an open channel", frame)
		ch.phase[from] = closing
		ch.closes[other]++
		return true
	case *wire.ChannelCloseOk:
		if c.judge(ruleReply, ch.closes[from] > 0, "channel.close-ok only in answer to channel.close", frame) {
			ch.closes[from]--
		}
		ch.phase[from] = shut
		return true
	}
	if !c.judge(ruleChannelOpen, ch.phase[from] != shut, "no traffic on a channel that is not open", frame) {
		c.blind = true
	}
	return c.blind
}

var (
	legalEntityName = regexp.MustCompile(`^[a-zA-Z0-9_.:-]*$`)
	legalTopicKey   = regexp.MustCompile(`^[a-zA-Z0-9.]*$`)
	standardTypes   = []string{"direct", "fanout", "topic", "headers", "system"}
)

// requested judges what a client may ask for.
func (c *connection) requested(ch *channelState, frame wire.Frame, info *wire.Info) {
	named := func(queue string) {
		c.judge(queueKnown(info.Name), queue != "" || ch.declared, "a queue's name, or an earlier declare on the channel", frame)
	}
	const legalName = "a name of letters, digits and - _ . :"
	switch m := frame.Payload.(type) {
	case *wire.ExchangeDeclare:
		if !m.Passive {
			c.judge(ruleExchangeName, m.Exchange != "" && legalEntityName.MatchString(m.Exchange), legalName, frame)
			c.judge(ruleTypePrefix, slices.Contains(standardTypes, m.Type) || strings.HasPrefix(m.Type, "x-"), "a standard type, or one that starts with x-", frame)
			c.fieldNames(m.Arguments)
		}
	case *wire.QueueDeclare:
		ch.declared = true
		if !m.Passive {
			c.judge(ruleQueueName, legalEntityName.MatchString(m.Queue), legalName, frame)
			c.fieldNames(m.Arguments)
		}
	case *wire.QueueBind:
		named(m.Queue)
	case *wire.QueueUnbind:
		named(m.Queue)
	case *wire.QueuePurge:
		named(m.Queue)
	case *wire.QueueDelete:
		named(m.Queue)
	case *wire.BasicPublish:
		if c.format.Strict && m.Exchange == "amq.topic" {
			c.judge(ruleTopicKey, legalTopicKey.MatchString(m.RoutingKey), "words of letters and digits, with dots between them", frame)
		}
	case *wire.TxSelect:
		ch.transactional = true
	case *wire.TxCommit:
		c.judge(ruleCommit, ch.transactional, "tx.select first", frame)
	case *wire.TxRollback:
		c.judge(ruleRollback, ch.transactional, "tx.select first", frame)
	}
}

// consuming follows a client's consumers and acknowledgements.
func (c *connection) consuming(ch *channelState, frame wire.Frame) {
	switch m := frame.Payload.(type) {
	case *wire.BasicConsume:
		old, inUse := ch.consumers[m.ConsumerTag]
		c.judge(ruleConsumerTag, !inUse || old.cancelling, "a consumer tag that is not in use", frame)
		ch.vague = inUse || m.NoWait && m.ConsumerTag == ""
		if m.NoWait {
			ch.consumers[m.ConsumerTag] = c.newConsumer(m)
		}
	case *wire.BasicCancel:
		if state, ok := ch.consumers[m.ConsumerTag]; ok {
			state.cancelling = true
			ch.consumers[m.ConsumerTag] = state
		}
	case *wire.BasicAck:
		known := ch.release(m.DeliveryTag, m.Multiple)
		c.judge(ruleAckExists, known, "the tag of a delivery that awaits acknowledgement", frame)
		if known || m.DeliveryTag > ch.highest && c.unsettledAnywhere(m.DeliveryTag) {
			c.judge(ruleTagLocal, known, "an ack on the channel of the delivery", frame)
		}
	case *wire.BasicReject:
		ch.release(m.DeliveryTag, false)
	case *wire.BasicNack:
		ch.release(m.DeliveryTag, m.Multiple)
	case *wire.TxRollback, *wire.BasicRecover, *wire.BasicRecoverAsync: // these revive or void tags
		ch.vague = ch.highest > 0 || len(ch.consumers) > 0 || len(ch.pending[codec.Client]) > 1
	}
}

func (c *connection) unsettledAnywhere(tag uint64) bool {
	for _, ch := range c.channels {
		if _, found := slices.BinarySearch(ch.unsettled, tag); found {
			return true
		}
	}
	return false
}

// release settles deliveries, and reports whether the tag can be one that was delivered.
func (ch *channelState) release(tag uint64, multiple bool) bool {
	i, found := slices.BinarySearch(ch.unsettled, tag)
	switch {
	case multiple && tag == 0:
		// Deliveries that were still in flight are settled too, or are not: nobody can tell.
		ch.vague = true
		return true
	case multiple && found:
		ch.unsettled = ch.unsettled[i+1:]
	case multiple:
		ch.unsettled = ch.unsettled[i:]
		return tag <= ch.highest
	case found && i == 0:
		ch.unsettled = ch.unsettled[1:]
	case found:
		ch.unsettled = slices.Delete(ch.unsettled, i, i+1)
	}
	return found
}

// delivering follows a broker's consumers and delivery tags.
func (c *connection) delivering(ch *channelState, frame wire.Frame, request wire.Payload) {
	deliver := func(tag uint64, noAck bool) {
		i, inUse := slices.BinarySearch(ch.unsettled, tag)
		c.judge(ruleTagNonZero, tag != 0, "a delivery tag other than zero", frame)
		if c.judge(ruleTagUnique, !inUse, "a tag that no unsettled delivery has", frame) && !noAck {
			ch.unsettled = slices.Insert(ch.unsettled, i, tag)
		}
		ch.highest = max(ch.highest, tag)
	}
	switch m := frame.Payload.(type) {
	case *wire.BasicConsumeOk:
		if asked, ok := request.(*wire.BasicConsume); ok {
			ch.consumers[m.ConsumerTag] = c.newConsumer(asked)
		}
	case *wire.BasicCancelOk:
		delete(ch.consumers, m.ConsumerTag)
	case *wire.BasicCancel:
		delete(ch.consumers, m.ConsumerTag)
	case *wire.BasicGetOk:
		asked, _ := request.(*wire.BasicGet)
		deliver(m.DeliveryTag, asked != nil && asked.NoAck)
	case *wire.BasicDeliver:
		consumer, active := ch.consumers[m.ConsumerTag]
		if ch.phase[codec.Client] != closing && !c.closing { // a client that has sent a close discards replies and deliveries alike
			c.judge(ruleSynchronous, active, "deliveries only between consume-ok and cancel-ok", frame)
		}
		deliver(m.DeliveryTag, consumer.noAck)
	}
}
