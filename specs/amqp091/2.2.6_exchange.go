package amqp091

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

func passiveExchange(name string) *wire.ExchangeDeclare {
	return &wire.ExchangeDeclare{Exchange: name, Type: "direct", Passive: true}
}

var _ = describe("2.2.6 The exchange class", func() {
	for _, c := range []struct{ kind, id string }{
		{"direct", "exchange.required-types"}, {"fanout", "exchange.required-types"},
		{"topic", "exchange.recommended-types"}, {"headers", "exchange.recommended-types"},
	} {
		spec("exchange/type-"+c.kind, "has the exchange type "+c.kind, cites(c.id), func(s *session) {
			s.channel().expectOK(&wire.ExchangeDeclare{Exchange: s.newName(), Type: c.kind})
		})
	}
	// Nothing is published to these: other clients' queues may be bound to them.
	for _, c := range []struct {
		name, kind string
		ids        []string
	}{
		{"amq.direct", "direct", []string{"exchange.required-instances", "AMQP091-3.1.3.1-2"}},
		{"amq.fanout", "fanout", []string{"exchange.required-instances", "AMQP091-3.1.3.2-2"}},
		{"amq.topic", "topic", []string{"exchange.required-instances", "AMQP091-3.1.3.3-3"}},
		{"amq.headers", "headers", []string{"exchange.required-instances"}},
		{"amq.match", "headers", []string{"AMQP091-3.1.3.4-5"}},
	} {
		spec("exchange/"+c.name, "has declared "+c.name+" in advance", cites(c.ids...), func(s *session) {
			ch := s.channel()
			ch.exchange(c.kind)
			ch.expectOK(&wire.ExchangeDeclare{Exchange: c.name, Type: c.kind, Passive: true})
		})
	}

	spec("exchange/default-access", "does not let the default exchange be declared", cites("exchange.default-access"), func(s *session) {
		s.Expect(s.channel().request(&wire.ExchangeDeclare{Type: "direct", Durable: true})).To(beRefusal(anyChannelException, anyConnectionException))
	})

	spec("exchange/sixteen", "holds 16 exchanges", cites("exchange.declare.minimum"), func(s *session) {
		ch := s.channel()
		for range 16 {
			ch.expectOK(&wire.ExchangeDeclare{Exchange: s.newName(), Type: "direct"})
		}
	})

	spec("exchange/durability", "has durable and transient exchanges", cites("exchange.declare.durable.support"), func(s *session) {
		ch := s.channel()
		ch.expectOK(&wire.ExchangeDeclare{Exchange: s.newName(), Type: "direct"})
		ch.expectOK(&wire.ExchangeDeclare{Exchange: s.newName(), Type: "direct", Durable: true})
	})

	spec("exchange/reserved-name", "raises 403 for a new exchange under amq.", cites("exchange.declare.exchange.reserved"), func(s *session) {
		s.Expect(s.channel().request(&wire.ExchangeDeclare{Exchange: "amq." + s.newName(), Type: "direct"})).To(beRefusal(exception(wire.AccessRefused)))
	})

	spec("exchange/name-syntax", "accepts - _ . : in a name, and raises 406 for other signs", cites("exchange.declare.exchange.syntax"), func(s *session) {
		ch := s.channel()
		ch.expectOK(&wire.ExchangeDeclare{Exchange: s.newName() + "-_.:Z9", Type: "direct"})
		s.Expect(ch.request(&wire.ExchangeDeclare{Exchange: s.newName() + " !", Type: "direct"})).To(beRefusal(exception(wire.PreconditionFailed)))
	})

	spec("exchange/unknown-type", "raises 503 for a type that it lacks", cites("exchange.declare.type.support"), func(s *session) {
		s.Expect(s.channel().request(&wire.ExchangeDeclare{Exchange: s.newName(), Type: "x-mqdrill"})).To(beRefusal(exception(wire.CommandInvalid)))
	})

	spec("exchange/unprefixed-type", "has no type of its own outside x-", cites("AMQP091-3.1.3.6-1"), func(s *session) {
		a := s.channel().request(&wire.ExchangeDeclare{Exchange: s.newName(), Type: "mqdrill"})
		s.Expect(a).To(beRefusal(anyChannelException, anyConnectionException))
	})

	spec("exchange/passive-missing", "raises 404 for a passive declare of a missing exchange",
		cites("exchange.declare.passive.not-found"), func(s *session) {
			s.Expect(s.channel().request(passiveExchange(s.newName()))).To(beRefusal(exception(wire.NotFound)))
		})

	spec("exchange/passive-existing", "ignores the other fields of a passive declare", cites("AMQP091-exchange.declare-1"), func(s *session) {
		ch := s.channel()
		ch.expectOK(&wire.ExchangeDeclare{Exchange: ch.exchange("fanout"), Type: "direct", Passive: true, Durable: true})
	})

	spec("exchange/delete", "forgets a deleted exchange and its bindings", cites("AMQP091-exchange.delete-1"), func(s *session) {
		ch := s.channel()
		exchange := ch.exchange("direct")
		queue := ch.boundQueue(exchange, "k")
		ch.expectOK(&wire.ExchangeDelete{Exchange: exchange})
		s.Expect(ch.openChannel().request(passiveExchange(exchange))).To(beRefusal(anyChannelException))
		ch.expectOK(&wire.ExchangeDeclare{Exchange: exchange, Type: "direct"})
		ch.publish(exchange, "k", "unbound")
		ch.expectRouted(queue, exchange)
	})

	spec("exchange/delete-missing", "raises 404 for deleting a missing exchange", cites("exchange.delete.exchange.exists"), func(s *session) {
		s.Expect(s.channel().request(&wire.ExchangeDelete{Exchange: s.newName()})).To(beRefusal(exception(wire.NotFound)))
	})

	spec("exchange/delete-if-unused", "keeps a bound exchange when if-unused is set", cites("exchange.delete.if-unused.in-use"), func(s *session) {
		ch := s.channel()
		exchange := ch.exchange("direct")
		ch.boundQueue(exchange, "k")
		s.Expect(ch.openChannel().request(&wire.ExchangeDelete{Exchange: exchange, IfUnused: true})).To(beRefusal(exception(wire.PreconditionFailed)))
		ch.expectOK(passiveExchange(exchange))
		ch.expectOK(&wire.ExchangeDelete{Exchange: ch.exchange("direct"), IfUnused: true})
	})

	// The letter reserves these two flags, and errata 25 and 26 restore them.
	spec("exchange/internal", "raises 403 for a publish to an internal exchange",
		cites("basic.publish.exchange.02").When(dialect, amended), func(s *session) {
			ch, exchange := s.channel(), s.newName()
			if a := ch.request(&wire.ExchangeDeclare{Exchange: exchange, Type: "fanout", Internal: true}); !a.ok() {
				s.NA("the broker declares no internal exchange: %s", a)
			}
			ch.publish(exchange, "", "a")
			s.Expect(ch.reaction()).To(beRefusal(exception(wire.AccessRefused)))
		})

	spec("exchange/auto-delete", "deletes an auto-delete exchange with its last binding", cites("errata.25").When(dialect, amended), func(s *session) {
		ch, exchange := s.channel(), s.newName()
		ch.prepare(&wire.ExchangeDeclare{Exchange: exchange, Type: "direct", AutoDelete: true})
		ch.prepare(&wire.QueueUnbind{Queue: ch.boundQueue(exchange, "k"), Exchange: exchange, RoutingKey: "k"})
		var a answer
		s.poll(func() bool {
			a = ch.request(passiveExchange(exchange))
			return !a.ok()
		})
		s.Expect(a).To(beRefusal(exception(wire.NotFound)), "the exchange to be deleted")
	})
})
