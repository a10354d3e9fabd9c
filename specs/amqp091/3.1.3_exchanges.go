package amqp091

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

var _ = describe("3.1.3 Exchanges", func() {
	spec("route/default", "routes by queue name through the default exchange",
		cites("exchange.default-exchange queue.declare.default-binding basic.publish.exchange.default-exchange AMQP091-3.1.3.1-3"),
		func(s *session) {
			ch := s.channel()
			first, second := ch.exclusiveQueue(), ch.exclusiveQueue()
			ch.publish("", first, "first")
			ch.publish("", second, "second")
			ch.expectServing()
			ch.expectRouted(first, "", "first")
			ch.expectRouted(second, "", "second")
		})

	spec("route/direct", "routes by the whole key through a direct exchange",
		cites("queue.bind.routing-key.direct-exchange-key-matching AMQP091-3.1.3.1-1"), func(s *session) {
			ch := s.channel()
			exchange := ch.exchange("direct")
			first, second, star, blank := ch.boundQueue(exchange, "a.b"), ch.boundQueue(exchange, "a.b"), ch.boundQueue(exchange, "a.*"), ch.boundQueue(exchange, "")
			for _, key := range []string{"a", "a.b", "A.B", "a.b.c", "a.*", ""} {
				ch.publish(exchange, key, key)
			}
			ch.expectRouted(first, exchange, "a.b")
			ch.expectRouted(second, exchange, "a.b")
			ch.expectRouted(star, exchange, "a.*")
			ch.expectRouted(blank, exchange, "")
		})

	spec("route/fanout", "routes to every queue of a fanout exchange", cites("AMQP091-3.1.3.2-1"), func(s *session) {
		ch := s.channel()
		exchange := ch.exchange("fanout")
		queues := []string{ch.boundQueue(exchange, ""), ch.boundQueue(exchange, "other")}
		ch.publish(exchange, "key", "a")
		for _, queue := range queues {
			ch.expectRouted(queue, exchange, "a")
		}
	})

	spec("route/independent-copies", "keeps one queue's copy when another's is acknowledged", cites("AMQP091-3.1.3-1"), func(s *session) {
		ch := s.channel()
		exchange := ch.exchange("fanout")
		first, second := ch.boundQueue(exchange, ""), ch.boundQueue(exchange, "")
		ch.publish(exchange, "", "a")
		ch.call(&wire.BasicAck{DeliveryTag: ch.consume(first).expectMessages(1)[0].DeliveryTag})
		ch.expectServing()
		ch.expectRouted(second, exchange, "a")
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
		spec("route/topic-"+c.slug, "matches the topic pattern "+c.pattern, cites("AMQP091-3.1.3.3-2"), func(s *session) {
			ch := s.channel()
			exchange := ch.exchange("topic")
			queue := ch.boundQueue(exchange, c.pattern)
			for _, key := range keys {
				ch.publish(exchange, key, key)
			}
			ch.expectRouted(queue, exchange, c.want...)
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
		spec("route/headers-"+c.slug, c.title, cites(c.id), func(s *session) {
			ch := s.channel()
			exchange := ch.exchange("headers")
			queue := ch.boundQueue(exchange, "unused", c.binding...)
			for _, m := range published {
				ch.publishWith(&wire.BasicPublish{Exchange: exchange}, wire.Properties{Headers: m.headers}, m.body)
			}
			ch.expectRouted(queue, exchange, c.want...)
		})
	}
})
