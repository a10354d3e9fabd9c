package amqp091

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

// The reasons that concern a channel's own state.
const (
	notTransactional Reason = "channel is not transactional"
	mixedModes       Reason = "a channel has transactions or confirms, not both"
	unimplemented    Reason = "method not implemented"
)

// channel is the broker's side of an open channel.
type channel struct {
	conn      *Conn
	id        uint16
	closing   bool // we sent channel.close
	paused    bool
	current   string // the queue declared last
	consumers map[string]*consumer
	window    window

	lastTag uint64
	unacked map[uint64]*delivery

	confirming bool
	published  uint64

	transactional bool
	publishes     []func() *Exception
	uncommitted   int // their bytes
	settlements   []settlement
}

func (ch *channel) send(method wire.Payload) { ch.conn.Send(Command{Channel: ch.id, Method: method}) }

func (ch *channel) sendMessage(method wire.Payload, m *heldMessage) {
	ch.conn.Send(Command{Channel: ch.id, Method: method, Properties: m.Properties, Body: m.Body})
}

// reply ends a request that succeeded.
func (ch *channel) reply(noWait bool, ok wire.Payload) *Exception {
	if !noWait {
		ch.send(ok)
	}
	return nil
}

func (ch *channel) execute(cmd Command) *Exception {
	switch m := cmd.Method.(type) {
	case *wire.BasicPublish:
		return ch.publish(m, &heldMessage{
			Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: cmd.Properties, Body: cmd.Body, origin: ch.conn, headerSize: cmd.headerSize,
		})
	case *wire.BasicAck:
		return ch.settle(m.DeliveryTag, m.Multiple, accepted)
	case *wire.BasicReject:
		return ch.settle(m.DeliveryTag, false, refused(m.Requeue))
	case *wire.BasicNack:
		return ch.settle(m.DeliveryTag, m.Multiple, refused(m.Requeue))
	case *wire.BasicGet:
		return ch.get(m)
	case *wire.BasicQos:
		ch.qos(m)
	case *wire.BasicConsume:
		return ch.consume(m)
	case *wire.BasicCancel:
		if c := ch.consumers[m.ConsumerTag]; c != nil {
			c.cancel()
		}
		return ch.reply(m.NoWait, &wire.BasicCancelOk{ConsumerTag: m.ConsumerTag})
	case *wire.BasicRecover:
		ch.send(&wire.BasicRecoverOk{})
		ch.recover(m.Requeue)
	case *wire.BasicRecoverAsync:
		ch.recover(m.Requeue)
	case *wire.ChannelFlow:
		ch.paused = !m.Active
		ch.send(&wire.ChannelFlowOk{Active: m.Active})
		ch.resume()
	case *wire.ChannelFlowOk, *wire.BasicCancelOk:
	case *wire.ExchangeDeclare:
		return ch.declareExchange(m)
	case *wire.ExchangeDelete:
		return ch.deleteExchange(m)
	case *wire.ExchangeBind:
		return ch.bindExchange(m, true, &wire.ExchangeBindOk{})
	case *wire.ExchangeUnbind:
		return ch.bindExchange((*wire.ExchangeBind)(m), false, &wire.ExchangeUnbindOk{})
	case *wire.QueueDeclare:
		return ch.declareQueue(m)
	case *wire.QueueBind:
		return ch.bindQueue(m, true, &wire.QueueBindOk{})
	case *wire.QueueUnbind:
		bind := &wire.QueueBind{Queue: m.Queue, Exchange: m.Exchange, RoutingKey: m.RoutingKey, Arguments: m.Arguments}
		return ch.bindQueue(bind, false, &wire.QueueUnbindOk{})
	case *wire.QueuePurge:
		return ch.purgeQueue(m)
	case *wire.QueueDelete:
		return ch.deleteQueue(m)
	case *wire.ConfirmSelect:
		if ch.transactional {
			return refuse(wire.PreconditionFailed, mixedModes, "")
		}
		ch.confirming = true
		return ch.reply(m.NoWait, &wire.ConfirmSelectOk{})
	case *wire.TxSelect:
		if ch.confirming {
			return refuse(wire.PreconditionFailed, mixedModes, "")
		}
		ch.transactional = true
		ch.send(&wire.TxSelectOk{})
	case *wire.TxCommit:
		return ch.endTransaction(ch.commit, &wire.TxCommitOk{})
	case *wire.TxRollback:
		return ch.endTransaction(ch.rollback, &wire.TxRollbackOk{})
	default:
		return refuse(wire.NotImplemented, unimplemented, "")
	}
	return nil
}

func (ch *channel) endTransaction(end func() *Exception, ok wire.Payload) *Exception {
	if !ch.transactional {
		return refuse(wire.PreconditionFailed, notTransactional, "")
	}
	if e := end(); e != nil {
		return e
	}
	return ch.reply(false, ok)
}

func (ch *channel) commit() *Exception {
	for _, publish := range ch.publishes {
		if e := publish(); e != nil {
			return e
		}
	}
	settlements := ch.settlements
	ch.begin()
	ch.conclude(settlements)
	return nil
}

// begin starts the next transaction.
func (ch *channel) begin() {
	ch.conn.broker.held -= ch.uncommitted
	ch.publishes, ch.settlements, ch.uncommitted = nil, nil, 0
}

// rollback leaves the deliveries unacknowledged, and does not requeue them (2.2.9).
func (ch *channel) rollback() *Exception {
	for _, s := range ch.settlements {
		ch.unacked[s.tag] = s.delivery
	}
	ch.begin()
	return nil
}

// resume offers messages again to the channel's consumers.
func (ch *channel) resume() {
	for _, c := range inOrder(ch.consumers) {
		c.queue.dispatch()
	}
}

// release gives back all that a closed channel held (4.5).
func (ch *channel) release() {
	ch.paused = true
	ch.rollback()
	for _, c := range inOrder(ch.consumers) {
		c.cancel()
	}
	ch.recover(true)
	ch.conn.forget(ch.id)
}
