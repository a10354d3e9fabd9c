package amqp091

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// printedBytes is how much of a body tells it from others. It fits in a first frame of the least frame-max.
const printedBytes = 2048

// passing is the message that is on its way in one direction of a channel, until the start of its body.
type passing struct {
	publication *queues.Publication
	delivery    *queues.Delivery
	size        uint64
}

func transactionOn(channel uint16) string { return fmt.Sprint(channel) }

// witnessMethod takes a method on an open channel. request is the one that it answers, if any.
func (c *connection) witnessMethod(ch *channelState, frame wire.Frame, request wire.Payload) {
	next := &ch.passing[c.event.From]
	*next = passing{}
	deliver := func(tag string, from consumerState, again bool) {
		if !ch.vague {
			consumer := fmt.Sprint(frame.Channel, " ", tag, " ", from.queue, " ", from.serial)
			next.delivery = &queues.Delivery{Consumer: consumer, Queue: from.queue, Auto: from.noAck, First: !again, Again: again}
		}
	}
	switch m := frame.Payload.(type) {
	case *wire.BasicPublish:
		next.publication = &queues.Publication{Channel: frame.Channel, Exchange: strings.Clone(m.Exchange)}
		if ch.transactional {
			next.publication.Transaction = transactionOn(frame.Channel)
		}
	case *wire.TxCommit:
		c.witness.Discharge(transactionOn(frame.Channel), true)
	case *wire.TxRollback:
		c.witness.Discharge(transactionOn(frame.Channel), false)
	case *wire.BasicDeliver:
		deliver(m.ConsumerTag, ch.consumers[m.ConsumerTag], m.Redelivered)
	case *wire.BasicGetOk:
		if asked, ok := request.(*wire.BasicGet); ok && asked.Queue != "" {
			deliver("", consumerState{noAck: asked.NoAck, queue: asked.Queue}, m.Redelivered)
		}
	}
}

// witnessContent takes a content frame.
func (c *connection) witnessContent(ch *channelState, frame wire.Frame) {
	next := &ch.passing[c.event.From]
	switch p := frame.Payload.(type) {
	case *wire.ContentHeader:
		next.size = p.BodySize
		if next.publication != nil {
			next.publication.Ranked = p.Properties.Priority != 0
		}
		// Brokers mark with such a header what comes by a way of their own, as a dead letter or a stream's message does.
		if slices.ContainsFunc(p.Properties.Headers, func(f wire.Field) bool { return strings.HasPrefix(f.Name, "x-") }) {
			next.delivery = nil
		}
	case *wire.Body:
		start := p.Data[:min(len(p.Data), printedBytes)]
		switch {
		case uint64(len(start)) < min(next.size, printedBytes) && next.publication != nil:
			c.witness.Abandon()
		case next.publication != nil && c.event.From == codec.Client:
			next.publication.Body = start
			c.witness.Publish(c.event, *next.publication)
		case next.delivery != nil:
			next.delivery.Body = start
			c.witness.Deliver(c.event, *next.delivery)
		}
		*next = passing{}
	}
}
