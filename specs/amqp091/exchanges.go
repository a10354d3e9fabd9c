package amqp091

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

func passiveExchange(name string) *wire.ExchangeDeclare {
	return &wire.ExchangeDeclare{Exchange: name, Type: "direct", Passive: true}
}

var _ = Describe("2.2.6 The exchange class", func() {
	for _, c := range []struct{ kind, id string }{
		{"direct", "exchange.required-types"}, {"fanout", "exchange.required-types"},
		{"topic", "exchange.recommended-types"}, {"headers", "exchange.recommended-types"},
	} {
		Spec("exchange/type-"+c.kind, "has the exchange type "+c.kind, cites(c.id), func(s *Session) {
			s.Channel().Grants(&wire.ExchangeDeclare{Exchange: s.NewName(), Type: c.kind})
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
		Spec("exchange/"+c.name, "has declared "+c.name+" in advance", cites(c.ids...), func(s *Session) {
			ch := s.Channel()
			ch.Exchange(c.kind)
			ch.Grants(&wire.ExchangeDeclare{Exchange: c.name, Type: c.kind, Passive: true})
		})
	}
	Spec("exchange/default-access", "does not let the default exchange be declared", cites("exchange.default-access"), func(s *Session) {
		s.Refuses(s.Channel().Try(&wire.ExchangeDeclare{Type: "direct", Durable: true}), anyChannelException, anyConnectionException)
	})
	Spec("exchange/sixteen", "holds 16 exchanges", cites("exchange.declare.minimum"), func(s *Session) {
		ch := s.Channel()
		for range 16 {
			ch.Grants(&wire.ExchangeDeclare{Exchange: s.NewName(), Type: "direct"})
		}
	})
	Spec("exchange/durability", "has durable and transient exchanges", cites("exchange.declare.durable.support"), func(s *Session) {
		ch := s.Channel()
		ch.Grants(&wire.ExchangeDeclare{Exchange: s.NewName(), Type: "direct"})
		ch.Grants(&wire.ExchangeDeclare{Exchange: s.NewName(), Type: "direct", Durable: true})
	})
	Spec("exchange/reserved-name", "raises 403 for a new exchange under amq.", cites("exchange.declare.exchange.reserved"), func(s *Session) {
		s.Refuses(s.Channel().Try(&wire.ExchangeDeclare{Exchange: "amq." + s.NewName(), Type: "direct"}), exception(wire.AccessRefused))
	})
	Spec("exchange/name-syntax", "accepts - _ . : in a name, and raises 406 for other signs", cites("exchange.declare.exchange.syntax"), func(s *Session) {
		ch := s.Channel()
		ch.Grants(&wire.ExchangeDeclare{Exchange: s.NewName() + "-_.:Z9", Type: "direct"})
		s.Refuses(ch.Try(&wire.ExchangeDeclare{Exchange: s.NewName() + " !", Type: "direct"}), exception(wire.PreconditionFailed))
	})
	Spec("exchange/unknown-type", "raises 503 for a type that it lacks", cites("exchange.declare.type.support"), func(s *Session) {
		s.Refuses(s.Channel().Try(&wire.ExchangeDeclare{Exchange: s.NewName(), Type: "x-mqdrill"}), exception(wire.CommandInvalid))
	})
	Spec("exchange/unprefixed-type", "has no type of its own outside x-", cites("AMQP091-3.1.3.6-1"), func(s *Session) {
		a := s.Channel().Try(&wire.ExchangeDeclare{Exchange: s.NewName(), Type: "mqdrill"})
		s.Refuses(a, anyChannelException, anyConnectionException)
	})
	Spec("exchange/passive-missing", "raises 404 for a passive declare of a missing exchange",
		cites("exchange.declare.passive.not-found"), func(s *Session) {
			s.Refuses(s.Channel().Try(passiveExchange(s.NewName())), exception(wire.NotFound))
		})
	Spec("exchange/passive-existing", "ignores the other fields of a passive declare", cites("AMQP091-exchange.declare-1"), func(s *Session) {
		ch := s.Channel()
		ch.Grants(&wire.ExchangeDeclare{Exchange: ch.Exchange("fanout"), Type: "direct", Passive: true, Durable: true})
	})
	Spec("exchange/delete", "forgets a deleted exchange and its bindings", cites("AMQP091-exchange.delete-1"), func(s *Session) {
		ch := s.Channel()
		exchange := ch.Exchange("direct")
		queue := ch.Bound(exchange, "k")
		ch.Grants(&wire.ExchangeDelete{Exchange: exchange})
		s.Refuses(ch.Channel().Try(passiveExchange(exchange)), anyChannelException)
		ch.Do(&wire.ExchangeDeclare{Exchange: exchange, Type: "direct"})
		ch.Publish(exchange, "k", "unbound")
		ch.Routed(queue, exchange)
	})
	Spec("exchange/delete-missing", "raises 404 for deleting a missing exchange", cites("exchange.delete.exchange.exists"), func(s *Session) {
		s.Refuses(s.Channel().Try(&wire.ExchangeDelete{Exchange: s.NewName()}), exception(wire.NotFound))
	})
	Spec("exchange/delete-if-unused", "keeps a bound exchange when if-unused is set", cites("exchange.delete.if-unused.in-use"), func(s *Session) {
		ch := s.Channel()
		exchange := ch.Exchange("direct")
		ch.Bound(exchange, "k")
		s.Refuses(ch.Channel().Try(&wire.ExchangeDelete{Exchange: exchange, IfUnused: true}), exception(wire.PreconditionFailed))
		ch.Grants(passiveExchange(exchange))
		ch.Grants(&wire.ExchangeDelete{Exchange: ch.Exchange("direct"), IfUnused: true})
	})
	// The letter reserves these two flags, and errata 25 and 26 restore them.
	Spec("exchange/internal", "raises 403 for a publish to an internal exchange",
		cites("basic.publish.exchange.02").When(dialect, amended), func(s *Session) {
			ch, exchange := s.Channel(), s.NewName()
			if a := ch.Try(&wire.ExchangeDeclare{Exchange: exchange, Type: "fanout", Internal: true}); !a.ok() {
				s.NA("the broker declares no internal exchange: %s", a)
			}
			ch.Publish(exchange, "", "a")
			s.Refuses(ch.Reaction(), exception(wire.AccessRefused))
		})
	Spec("exchange/auto-delete", "deletes an auto-delete exchange with its last binding", cites("errata.25").When(dialect, amended), func(s *Session) {
		ch, exchange := s.Channel(), s.NewName()
		ch.Do(&wire.ExchangeDeclare{Exchange: exchange, Type: "direct", AutoDelete: true})
		ch.Do(&wire.QueueUnbind{Queue: ch.Bound(exchange, "k"), Exchange: exchange, RoutingKey: "k"})
		s.Require(s.Eventually(func() bool { return !ch.Try(passiveExchange(exchange)).ok() }), "the exchange to be deleted", "it stayed")
	})
})

var _ = Describe("3.1.3 Exchanges", func() {
	Spec("route/default", "routes by queue name through the default exchange",
		cites("exchange.default-exchange", "queue.declare.default-binding", "basic.publish.exchange.default-exchange", "AMQP091-3.1.3.1-3"),
		func(s *Session) {
			ch := s.Channel()
			first, second := ch.Queue(), ch.Queue()
			ch.Publish("", first, "first")
			ch.Publish("", second, "second")
			ch.Grants(ping())
			ch.Routed(first, "", "first")
			ch.Routed(second, "", "second")
		})
	Spec("route/direct", "routes by the whole key through a direct exchange",
		cites("queue.bind.routing-key.direct-exchange-key-matching", "AMQP091-3.1.3.1-1"), func(s *Session) {
			ch := s.Channel()
			exchange := ch.Exchange("direct")
			first, second, star, blank := ch.Bound(exchange, "a.b"), ch.Bound(exchange, "a.b"), ch.Bound(exchange, "a.*"), ch.Bound(exchange, "")
			for _, key := range []string{"a", "a.b", "A.B", "a.b.c", "a.*", ""} {
				ch.Publish(exchange, key, key)
			}
			ch.Routed(first, exchange, "a.b")
			ch.Routed(second, exchange, "a.b")
			ch.Routed(star, exchange, "a.*")
			ch.Routed(blank, exchange, "")
		})
	Spec("route/fanout", "routes to every queue of a fanout exchange", cites("AMQP091-3.1.3.2-1"), func(s *Session) {
		ch := s.Channel()
		exchange := ch.Exchange("fanout")
		queues := []string{ch.Bound(exchange, ""), ch.Bound(exchange, "other")}
		ch.Publish(exchange, "key", "a")
		for _, queue := range queues {
			ch.Routed(queue, exchange, "a")
		}
	})
	Spec("route/independent-copies", "keeps one queue's copy when another's is acknowledged", cites("AMQP091-3.1.3-1"), func(s *Session) {
		ch := s.Channel()
		exchange := ch.Exchange("fanout")
		first, second := ch.Bound(exchange, ""), ch.Bound(exchange, "")
		ch.Publish(exchange, "", "a")
		ch.AwaitCount(second, 1)
		ch.Call(&wire.BasicAck{DeliveryTag: ch.Consume(first).Primed(1)[0].DeliveryTag})
		ch.Do(ping())
		ch.Routed(second, exchange, "a")
	})

	keys := []string{"", "stock", "usd.stock", "eur.stock.db", "stock.nasdaq", "a.b.stock.c.d", "usd.stocks"}
	for _, c := range []struct {
		slug, pattern string
		want          []string
	}{
		{"literal", "usd.stock", []string{"usd.stock"}},
		{"star", "*", []string{"stock"}},
		{"star-word", "*.stock", []string{"usd.stock"}},
		{"hash", "#", keys},
		{"hash-last", "stock.#", []string{"stock", "stock.nasdaq"}},
		{"hash-first", "#.stock", []string{"stock", "usd.stock"}},
		{"hash-twice", "#.stock.#", []string{"stock", "usd.stock", "eur.stock.db", "stock.nasdaq", "a.b.stock.c.d"}},
		{"star-and-hash", "*.stock.#", []string{"usd.stock", "eur.stock.db"}},
	} {
		Spec("route/topic-"+c.slug, "matches the topic pattern "+c.pattern, cites("AMQP091-3.1.3.3-2"), func(s *Session) {
			ch := s.Channel()
			exchange := ch.Exchange("topic")
			queue := ch.Bound(exchange, c.pattern)
			for _, key := range keys {
				ch.Publish(exchange, key, key)
			}
			ch.Routed(queue, exchange, c.want...)
		})
	}

	red, large := text("colour", "red"), number("size", 9)
	all, anyOne := text("x-match", "all"), text("x-match", "any")
	published := []struct {
		body    string
		headers wire.Table
	}{
		{"none", nil}, {"red", wire.Table{red}}, {"blue large", wire.Table{text("colour", "blue"), large}},
		{"red large", wire.Table{large, text("extra", "x"), red}}, {"small", wire.Table{number("size", 1)}},
	}
	for _, c := range []struct {
		slug, title, id string
		binding         wire.Table
		want            []string
	}{
		{"all", "needs every pair with x-match all", "AMQP091-3.1.3.4-1", wire.Table{all, red, large}, []string{"red large"}},
		{"any", "needs one pair with x-match any", "AMQP091-3.1.3.4-2", wire.Table{anyOne, red, large}, []string{"red", "blue large", "red large"}},
		{"presence", "matches any value to a field without one", "AMQP091-3.1.3.4-3",
			wire.Table{all, {Name: "size", Value: wire.Void{}}}, []string{"blue large", "red large", "small"}},
		{"reserved", "ignores binding fields that start with x-", "AMQP091-3.1.3.4-4", wire.Table{all, red, text("x-other", "v")}, []string{"red", "red large"}},
	} {
		Spec("route/headers-"+c.slug, c.title, cites(c.id), func(s *Session) {
			ch := s.Channel()
			exchange := ch.Exchange("headers")
			queue := ch.Bound(exchange, "unused", c.binding...)
			for _, m := range published {
				ch.Post(&wire.BasicPublish{Exchange: exchange}, wire.Properties{Headers: m.headers}, m.body)
			}
			ch.Routed(queue, exchange, c.want...)
		})
	}
})
