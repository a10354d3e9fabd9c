package amqp091

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

// Transactional selects transactions, or makes the spec na if the broker has none.
func (ch *Channel) Transactional() *Channel {
	if a := ch.Try(&wire.TxSelect{}); a.code == wire.NotImplemented {
		ch.s.NA("the broker has no transactions")
	} else if !a.ok() {
		ch.s.Inconclusive("tx.select: %s", a)
	}
	return ch
}

var _ = Describe("2.2.9 The transaction class", func() {
	const commit, rollback = "AMQP091-tx.commit-1", "AMQP091-tx.rollback-1"

	Spec("tx/select", "has transactions", cites("AMQP091-tx-1"), func(s *Session) { s.Channel().Grants(&wire.TxSelect{}) })

	for verb, request := range inOrder(map[string]wire.Payload{"commit": &wire.TxCommit{}, "rollback": &wire.TxRollback{}}) {
		Spec("tx/"+verb+"-unselected", "raises 406 for a "+verb+" outside a transaction", cites("tx."+verb+".transacted"), func(s *Session) {
			ch := s.Channel().Transactional()
			s.Refuses(ch.Channel().Try(request), exception(wire.PreconditionFailed))
		})
	}
	Spec("tx/commit-publishes", "holds publishes back until each commit", cites(commit), func(s *Session) {
		ch := s.Channel()
		queue, tx := ch.Queue(), ch.Channel().Transactional()
		c := ch.Consume(queue)
		for _, batch := range [][]string{{"1", "2"}, {"3"}} {
			tx.Publish("", queue, batch...)
			s.Are("before the commit", nil, bodies(c.Stragglers()))
			tx.Grants(&wire.TxCommit{})
			s.Are("after the commit", batch, bodies(c.Receives(len(batch))))
		}
	})
	Spec("tx/commit-acks", "applies the acknowledgements that were committed, and no later one", cites(commit), func(s *Session) {
		ch := s.Channel()
		queue, c, held := ch.delivered(2)
		c.Transactional().Call(&wire.BasicAck{DeliveryTag: held[0].DeliveryTag})
		c.Grants(&wire.TxCommit{})
		c.Call(&wire.BasicAck{DeliveryTag: held[1].DeliveryTag})
		c.Shut()
		ch.Holds(queue, "2")
	})
	Spec("tx/rollback-publishes", "drops the publishes of a transaction that is rolled back", cites(rollback), func(s *Session) {
		tx := s.Channel().Transactional()
		queue := tx.Queue()
		tx.Publish("", queue, "abandoned")
		tx.Grants(&wire.TxRollback{})
		tx.Publish("", queue, "committed")
		tx.Do(&wire.TxCommit{})
		tx.Channel().Holds(queue, "committed")
	})
	Spec("tx/rollback-acks", "drops the acknowledgements of a transaction that is rolled back", cites(rollback), func(s *Session) {
		ch := s.Channel()
		queue, c, held := ch.delivered(1)
		c.Transactional().Call(&wire.BasicAck{DeliveryTag: held[0].DeliveryTag})
		c.Grants(&wire.TxRollback{})
		c.Do(&wire.TxCommit{})
		c.Shut()
		ch.Holds(queue, "1")
	})
	Spec("tx/rollback-keeps-deliveries", "redelivers nothing on a rollback, and takes the ack later", cites("AMQP091-2.2.9-1"), func(s *Session) {
		_, c, held := s.Channel().delivered(1)
		ack := &wire.BasicAck{DeliveryTag: held[0].DeliveryTag}
		c.Transactional().Call(ack)
		c.Do(&wire.TxRollback{})
		s.Are("after the rollback", nil, bodies(c.Stragglers()))
		c.Call(ack)
		c.Grants(&wire.TxCommit{})
	})
})
