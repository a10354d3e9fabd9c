package amqp091

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/specs"
)

var _ = describe("7 Across a restart", func() {
	const (
		queueKept, queueDropped = "queue.declare.durable.persistence", "AMQP091-queue.declare-2"
		exchanges, bindingKept  = "AMQP091-exchange.declare-2", "queue.bind.durable-exchange"
	)
	spec("restart/durability", "keeps what is durable or persistent across a restart, and drops transient entities",
		cites(queueKept, exchanges).Also(queueDropped, bindingKept, "basic.01").Alone(), func(s *session) {
			s.CanRestart()
			ch, durable, fleeting := s.channel(), s.newName(), s.newName()
			queue, transient := ch.sharedQueue(), ch.exchange("direct")
			ch.prepare(&wire.ExchangeDeclare{Exchange: durable, Type: "direct", Durable: true})
			ch.bind(queue, durable, "k")
			hasTransient := s.channel().request(&wire.QueueDeclare{Queue: fleeting}).ok()
			// Only a commit makes a broker answer for a message.
			tx := s.channel()
			committed := tx.request(&wire.TxSelect{}).ok()
			if committed {
				tx.publishWith(&wire.BasicPublish{RoutingKey: queue}, wire.Properties{DeliveryMode: wire.Persistent}, "persistent")
				tx.prepare(&wire.TxCommit{})
			}

			s.Restart()

			ch = s.channel()
			if hasTransient {
				s.Check(queueDropped, !ch.exists(fleeting), "the transient queue to be gone", "it exists")
			}
			s.CheckThat(exchanges, ch.openChannel().request(passiveExchange(transient))).To(beRefusal(anyChannelException), "the transient exchange to be gone")
			s.Judging(queueKept)
			s.Require(s.poll(func() bool { return ch.exists(queue) }), "the durable queue to exist", "it is gone")
			if committed {
				s.CheckThat("basic.01", bodies(ch.drain(queue, "", "persistent"))).To(specs.HavePayloads("persistent"), "in the durable queue")
			}
			s.Judging(exchanges)
			ch.expectOK(passiveExchange(durable))
			ch.publish(durable, "k", "routed")
			s.CheckThat(bindingKept, bodies(ch.drain(queue, durable, "routed"))).To(specs.HavePayloads("routed"), "through the binding")
		})
})
