package amqp091

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/specs"
)

// transactional selects transactions, or makes the spec na if the broker has none.
func (ch *channel) transactional() *channel {
	a := ch.request(&wire.TxSelect{})
	if a.code == wire.NotImplemented {
		ch.s.NA("the broker has no transactions")
	}
	ch.s.Assume(a.ok(), "tx.select-ok", "%s", a)
	return ch
}

var _ = describe("2.2.9 The transaction class", func() {
	const commit, rollback = "AMQP091-tx.commit-1", "AMQP091-tx.rollback-1"

	spec("tx/select", "has transactions", cites("AMQP091-tx-1"), func(s *session) { s.channel().expectOK(&wire.TxSelect{}) })

	for verb, request := range inOrder(map[string]wire.Payload{"commit": &wire.TxCommit{}, "rollback": &wire.TxRollback{}}) {
		spec("tx/"+verb+"-unselected", "raises 406 for a "+verb+" outside a transaction", cites("tx."+verb+".transacted"), func(s *session) {
			ch := s.channel().transactional()
			s.Expect(ch.openChannel().request(request)).To(beRefusal(exception(wire.PreconditionFailed)))
		})
	}

	spec("tx/commit-publishes", "holds publishes back until each commit", cites(commit), func(s *session) {
		ch := s.channel()
		queue, tx := ch.exclusiveQueue(), ch.openChannel().transactional()
		c := ch.consume(queue)
		for _, batch := range [][]string{{"1", "2"}, {"3"}} {
			tx.publish("", queue, batch...)
			s.Expect(bodies(c.stragglers())).To(specs.HavePayloads(), "before the commit")
			tx.expectOK(&wire.TxCommit{})
			s.Expect(bodies(c.expectMessages(len(batch)))).To(specs.HavePayloads(batch...), "after the commit")
		}
	})

	spec("tx/commit-acks", "applies the acknowledgements that were committed, and no later one", cites(commit), func(s *session) {
		ch := s.channel()
		queue, c, held := ch.delivered(2)
		c.transactional().call(&wire.BasicAck{DeliveryTag: held[0].DeliveryTag})
		c.expectOK(&wire.TxCommit{})
		c.call(&wire.BasicAck{DeliveryTag: held[1].DeliveryTag})
		c.expectClosed()
		ch.expectQueued(queue, "2")
	})

	spec("tx/rollback-publishes", "drops the publishes of a transaction that is rolled back", cites(rollback), func(s *session) {
		tx := s.channel().transactional()
		queue := tx.exclusiveQueue()
		tx.publish("", queue, "abandoned")
		tx.expectOK(&wire.TxRollback{})
		tx.publish("", queue, "committed")
		tx.expectOK(&wire.TxCommit{})
		tx.openChannel().expectQueued(queue, "committed")
	})

	spec("tx/rollback-acks", "drops the acknowledgements of a transaction that is rolled back", cites(rollback), func(s *session) {
		ch := s.channel()
		queue, c, held := ch.delivered(1)
		c.transactional().call(&wire.BasicAck{DeliveryTag: held[0].DeliveryTag})
		c.expectOK(&wire.TxRollback{})
		c.expectOK(&wire.TxCommit{})
		c.expectClosed()
		ch.expectQueued(queue, "1")
	})

	spec("tx/rollback-keeps-deliveries", "redelivers nothing on a rollback, and takes the ack later", cites("AMQP091-2.2.9-1"), func(s *session) {
		_, c, held := s.channel().delivered(1)
		ack := &wire.BasicAck{DeliveryTag: held[0].DeliveryTag}
		c.transactional().call(ack)
		c.expectOK(&wire.TxRollback{})
		s.Expect(bodies(c.stragglers())).To(specs.HavePayloads(), "after the rollback")
		c.call(ack)
		c.expectOK(&wire.TxCommit{})
	})
})
