package amqp091

import (
	"slices"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

// queueRequests make a request about a queue. Those that need an exchange use amq.direct.
var queueRequests = map[string]func(queue string) wire.Payload{
	"declare": func(q string) wire.Payload { return &wire.QueueDeclare{Queue: q, Exclusive: true} },
	"passive": func(q string) wire.Payload { return &wire.QueueDeclare{Queue: q, Passive: true} },
	"bind":    func(q string) wire.Payload { return &wire.QueueBind{Queue: q, Exchange: "amq.direct", RoutingKey: q} },
	"unbind":  func(q string) wire.Payload { return &wire.QueueUnbind{Queue: q, Exchange: "amq.direct", RoutingKey: q} },
	"purge":   func(q string) wire.Payload { return &wire.QueuePurge{Queue: q} },
	"delete":  func(q string) wire.Payload { return &wire.QueueDelete{Queue: q} },
	"consume": func(q string) wire.Payload { return &wire.BasicConsume{Queue: q} },
	"get":     func(q string) wire.Payload { return &wire.BasicGet{Queue: q} },
}

var _ = Describe("2.2.7 The queue class", func() {
	Spec("queue/server-named", "makes a new, unique name for a blank one", cites("queue.declare.queue.default-name"), func(s *Session) {
		var names []string
		ch := s.Channel()
		for _, on := range []*Channel{ch, ch, s.Channel()} {
			name := on.Grants(&wire.QueueDeclare{Exclusive: true}).Method.(*wire.QueueDeclareOk).Queue
			s.Require(name != "" && !slices.Contains(names, name), "a new name", "%q, after %q", name, names)
			on.Grants(&wire.QueueDeclare{Queue: name, Passive: true})
			names = append(names, name)
		}
	})
	Spec("queue/reserved-name", "raises 403 for a new queue under amq.", cites("queue.declare.queue.reserved"), func(s *Session) {
		s.Refuses(s.Channel().Try(&wire.QueueDeclare{Queue: "amq." + s.NewName(), Exclusive: true}), exception(wire.AccessRefused))
	})
	Spec("queue/name-syntax", "accepts - _ . : in a name, and raises 406 for other signs", cites("queue.declare.queue.syntax"), func(s *Session) {
		ch := s.Channel()
		ch.Grants(&wire.QueueDeclare{Queue: s.NewName() + "-_.:Z9", Exclusive: true})
		s.Refuses(ch.Try(&wire.QueueDeclare{Queue: s.NewName() + " !", Exclusive: true}), exception(wire.PreconditionFailed))
	})
	Spec("queue/many", "holds 256 queues", cites("queue.declare.minimum-queues").Takes(pause), func(s *Session) {
		ch := s.Channel()
		request := &wire.QueueDeclare{Exclusive: true}
		for range 256 {
			request.Queue = s.NewName()
			ch.Call(request)
		}
		for n := range 256 {
			a := ch.Next(s.Patience(), replyTo(request))
			s.Require(a.ok(), "256 queues", "after %d, %s", n, a)
		}
		ch.On(0).Do(goodbye()) // deleting them may take longer than the clean-up waits
	})
	Spec("queue/durability", "has durable and transient queues", cites("queue.declare.durable.types"), func(s *Session) {
		ch := s.Channel()
		ch.Grants(&wire.QueueDeclare{Queue: s.NewName(), Durable: true})
		ch.Grants(&wire.QueueDeclare{Queue: s.NewName()})
	})
	Spec("queue/sharing", "has exclusive and shared queues", cites("queue.declare.exclusive.types"), func(s *Session) {
		ch, shared := s.Channel(), s.NewName()
		ch.Grants(&wire.QueueDeclare{Queue: s.NewName(), Exclusive: true})
		ch.Grants(&wire.QueueDeclare{Queue: shared, Durable: true})
		s.Channel().Grants(&wire.BasicGet{Queue: shared})
	})
	Spec("queue/visibility", "shows a declared queue to another client at once", cites("AMQP091-4.4-1"), func(s *Session) {
		first, second := s.Channel(), s.Channel()
		for range 3 {
			second.Grants(&wire.QueueDeclare{Queue: first.SharedQueue(), Passive: true})
		}
	})
	Spec("queue/passive-missing", "raises 404 for a passive declare of a missing queue, and creates none",
		cites("queue.declare.passive.passive"), func(s *Session) {
			p, request := s.Connect(), &wire.QueueDeclare{Queue: s.NewName(), Passive: true}
			s.Refuses(p.Channel().Try(request), exception(wire.NotFound))
			s.Refuses(p.Channel().Try(request), exception(wire.NotFound))
		})
	Spec("queue/passive-existing", "ignores the other fields of a passive declare", cites("AMQP091-queue.declare-1"), func(s *Session) {
		ch := s.Channel()
		ch.Grants(&wire.QueueDeclare{Queue: ch.SharedQueue(), Passive: true, AutoDelete: true, Arguments: wire.Table{number("x-message-ttl", 5)}})
	})
	Spec("queue/passive-no-wait", "raises 404 for a missing queue even with no-wait", cites("errata.9").When(dialect, amended), func(s *Session) {
		s.Refuses(s.Channel().Try(&wire.QueueDeclare{Queue: s.NewName(), Passive: true, NoWait: true}), exception(wire.NotFound))
	})
	Spec("queue/no-wait", "carries out requests with no-wait, and does not answer them", cites("AMQP091-no-wait-1"), func(s *Session) {
		ch, exchange, queue := s.Channel(), s.NewName(), s.NewName()
		ch.Call(&wire.ExchangeDeclare{Exchange: exchange, Type: "direct", NoWait: true})
		ch.Call(&wire.QueueDeclare{Queue: queue, Exclusive: true, NoWait: true})
		ch.Call(&wire.QueueBind{Queue: queue, Exchange: exchange, RoutingKey: "k", NoWait: true})
		ch.Call(&wire.QueuePurge{Queue: queue, NoWait: true})
		ch.Call(&wire.BasicConsume{Queue: queue, ConsumerTag: "c", NoWait: true})
		ch.Call(&wire.BasicQos{})
		a := ch.Next(s.Patience(), func(command) bool { return true })
		s.Require(is[*wire.BasicQosOk](a.command), "no answer but basic.qos-ok", "%s", a)
		ch.Publish(exchange, "k", "a")
		(&Consumer{ch, "c"}).Receives(1)
	})
	Spec("queue/current", "takes a blank name for the queue declared last", cites("AMQP091-queue-name-1"), func(s *Session) {
		ch := s.Channel()
		ch.Stock(ch.Queue(), "earlier")
		ch.Stock(ch.Queue(), "latest")
		a := ch.Grants(&wire.BasicGet{NoAck: true})
		s.Are("from the latest queue", []string{"latest"}, []string{string(a.Body)})
	})
	Spec("queue/counts", "counts ready messages and active consumers",
		cites("AMQP091-message-count-1", "AMQP091-queue.declare-ok-1"), func(s *Session) {
			ch := s.Channel()
			queue := ch.Queue()
			ch.Do(&wire.BasicQos{PrefetchCount: 1})
			ch.Publish("", queue, series(3)...)
			ch.Consume(queue).Primed(1)
			var status *wire.QueueDeclareOk
			s.Eventually(func() bool { status = ch.Status(queue); return status.MessageCount == 2 })
			s.Check("AMQP091-message-count-1", status.MessageCount == 2, "2 messages, with a third unacknowledged", "%d", status.MessageCount)
			s.Check("AMQP091-queue.declare-ok-1", status.Queue == queue && status.ConsumerCount == 1, "the queue's name, and 1 consumer", "%s", describe(status))
		})

	for _, verb := range []string{"declare", "passive", "bind", "purge", "delete", "consume", "get", "unbind"} {
		traits := cites("queue.declare.exclusive.exclusive")
		if verb == "get" || verb == "unbind" {
			traits = cites("errata.7").When(dialect, amended)
		}
		Spec("queue/locked-"+verb, "raises 405 for another connection's "+verb+" on an exclusive queue", traits, func(s *Session) {
			owner := s.Channel()
			queue := owner.Queue()
			owner.Channel().Do(queueRequests["bind"](queue))
			s.Refuses(s.Channel().Try(queueRequests[verb](queue)), exception(wire.ResourceLocked))
		})
	}
	for _, verb := range []string{"bind", "unbind", "purge", "delete"} {
		acceptable := []refusal{exception(wire.NotFound)}
		if verb == "unbind" {
			acceptable = append(acceptable, anyConnectionException) // queue.unbind.01
		}
		Spec("queue/missing-"+verb, "raises 404 for a "+verb+" of a missing queue", cites("queue."+verb+".queue.must-exist"), func(s *Session) {
			s.Refuses(s.Channel().Try(queueRequests[verb](s.NewName())), acceptable...)
		})
		// The domain queue-name gives 502 for this, which erratum 18 makes a connection exception.
		Spec("queue/unnamed-"+verb, "raises 404 or 502 for a "+verb+" with no queue to go by", cites("queue."+verb+".queue.queue-known"), func(s *Session) {
			s.Refuses(s.Channel().Try(queueRequests[verb]("")), slices.Concat(acceptable, []refusal{exception(wire.SyntaxError), {closedChannel, wire.SyntaxError}})...)
		})
	}

	for slug, end := range inOrder(endings) {
		if slug == "channel-close" || slug == "channel-exception" {
			continue
		}
		Spec("queue/exclusive-"+slug, "deletes an exclusive queue when its connection ends", cites("AMQP091-4.5-2"), func(s *Session) {
			owner, other := s.Channel(), s.Connect()
			queue := owner.Queue()
			if !other.Exists(queue) {
				s.Inconclusive("the exclusive queue cannot be seen from another connection")
			}
			end(owner)
			s.Require(s.Eventually(func() bool { return !other.Exists(queue) }), "the queue to be deleted", "it stayed")
		})
	}
	for slug, end := range inOrder(map[string]func(*Consumer){"cancel": (*Consumer).Cancel, "channel-close": (*Consumer).Shut}) {
		Spec("queue/auto-delete-"+slug, "deletes an auto-delete queue when its last consumer goes",
			cites("AMQP091-queue.declare-3").Takes(2*time.Second), func(s *Session) {
				ch, queue := s.Channel(), s.NewName()
				ch.Do(&wire.QueueDeclare{Queue: queue, Durable: true, AutoDelete: true})
				ch.Shut()
				s.Require(ch.Exists(queue), "a queue that never had a consumer to stay", "it was deleted")
				first, second := ch.Channel().Consume(queue), ch.Channel().Consume(queue)
				end(first)
				s.Sleep(s.Quiet())
				s.Require(ch.Exists(queue), "the queue to stay while it has a consumer", "it was deleted")
				end(second)
				s.Require(s.Eventually(func() bool { return !ch.Exists(queue) }), "the queue to be deleted", "it stayed")
			})
	}

	Spec("queue/purge", "purges waiting messages, and spares those that await acknowledgement",
		cites("AMQP091-queue.purge-1", "queue.purge.02"), func(s *Session) {
			ch := s.Channel()
			queue, holder := ch.Stock(ch.Queue(), series(3)...), ch.Channel()
			holder.Get(queue)
			s.Judging("AMQP091-queue.purge-1")
			purged := ch.Grants(&wire.QueuePurge{Queue: queue}).Method.(*wire.QueuePurgeOk).MessageCount
			s.Require(purged == 2, "2 messages purged", "%d", purged)
			ch.Routed(queue, "")
			holder.Shut()
			s.Judging("queue.purge.02")
			ch.Holds(queue, "1")
		})
	Spec("queue/delete", "deletes a queue and reports its messages", cites("AMQP091-queue.delete-1"), func(s *Session) {
		ch := s.Channel()
		queue := ch.Stock(ch.SharedQueue(), "a", "b")
		count := ch.Grants(&wire.QueueDelete{Queue: queue}).Method.(*wire.QueueDeleteOk).MessageCount
		s.Require(count == 2, "2 messages deleted", "%d", count)
		s.Require(!ch.Exists(queue), "the queue to be gone", "it exists")
	})
	Spec("queue/delete-if-unused", "keeps a queue that has a consumer when if-unused is set", cites("queue.delete.if-unused.in-use"), func(s *Session) {
		ch := s.Channel()
		request := &wire.QueueDelete{Queue: ch.Queue(), IfUnused: true}
		c := ch.Consume(request.Queue)
		s.Refuses(ch.Channel().Try(request), exception(wire.PreconditionFailed))
		s.Require(ch.Exists(request.Queue), "the queue to stay", "it was deleted")
		c.Cancel()
		ch.Grants(request)
	})
	Spec("queue/delete-if-empty", "keeps a queue that has messages when if-empty is set", cites("queue.delete.if-empty.not-empty"), func(s *Session) {
		ch := s.Channel()
		queue := ch.Stock(ch.Queue(), "a")
		s.Refuses(ch.Channel().Try(&wire.QueueDelete{Queue: queue, IfEmpty: true}), exception(wire.PreconditionFailed))
		ch.Routed(queue, "", "a")
		ch.Grants(&wire.QueueDelete{Queue: ch.Queue(), IfEmpty: true})
	})
})

var _ = Describe("3.1.5 Bindings", func() {
	Spec("bind/duplicate", "ignores a repeated binding", cites("queue.bind.duplicates"), func(s *Session) {
		ch := s.Channel()
		exchange := ch.Exchange("direct")
		queue := ch.Bound(exchange, "k")
		ch.Grants(&wire.QueueBind{Queue: queue, Exchange: exchange, RoutingKey: "k"})
		ch.Publish(exchange, "k", "once")
		ch.Do(&wire.QueueUnbind{Queue: queue, Exchange: exchange, RoutingKey: "k"})
		ch.Publish(exchange, "k", "unbound")
		ch.Routed(queue, exchange, "once")
	})
	Spec("bind/overlapping", "queues a message once when several bindings match", cites("queue.bind.unique"), func(s *Session) {
		ch := s.Channel()
		exchange := ch.Exchange("topic")
		queue := ch.Bound(exchange, "a.*")
		ch.Bind(queue, exchange, "*.b")
		ch.Publish(exchange, "a.b", "once")
		ch.Routed(queue, exchange, "once")
	})
	Spec("bind/transient-exchange", "binds a durable queue to a transient exchange", cites("queue.bind.transient-exchange"), func(s *Session) {
		ch := s.Channel()
		ch.Grants(&wire.QueueBind{Queue: ch.SharedQueue(), Exchange: ch.Exchange("direct"), RoutingKey: "k"})
	})
	Spec("bind/four", "binds a queue to four exchanges", cites("queue.bind.binding-count"), func(s *Session) {
		ch := s.Channel()
		queue := ch.Queue()
		for range 4 {
			ch.Grants(&wire.QueueBind{Queue: queue, Exchange: ch.Exchange("direct"), RoutingKey: "k"})
		}
	})
	Spec("bind/missing-exchange", "raises 404 for a bind to a missing exchange", cites("queue.bind.exchange.exchange-existence"), func(s *Session) {
		ch := s.Channel()
		s.Refuses(ch.Try(&wire.QueueBind{Queue: ch.Queue(), Exchange: s.NewName()}), exception(wire.NotFound))
	})
	Spec("bind/default-exchange", "binds to and unbinds from the default exchange by a blank name",
		cites("queue.bind.exchange.default-exchange").Also("queue.unbind.exchange.default-exchange").When(dialect, letter), func(s *Session) {
			ch := s.Channel()
			queue, key := ch.Queue(), s.NewName()
			ch.Grants(&wire.QueueBind{Queue: queue, RoutingKey: key})
			ch.Publish("", key, "a")
			ch.Routed(queue, "", "a")
			a := ch.Try(&wire.QueueUnbind{Queue: queue, RoutingKey: key})
			s.Check("queue.unbind.exchange.default-exchange", a.ok(), "queue.unbind-ok", "%s", a)
		})
	Spec("bind/blank-key", "binds the current queue under its name when queue and key are blank", cites("AMQP091-queue.bind-1"), func(s *Session) {
		ch := s.Channel()
		exchange, queue := ch.Exchange("direct"), ch.Queue()
		ch.Grants(&wire.QueueBind{Exchange: exchange})
		ch.Publish(exchange, "", "blank")
		ch.Publish(exchange, queue, "named")
		ch.Routed(queue, exchange, "named")
	})
	Spec("bind/unbind", "removes one binding, from the reply on", cites("AMQP091-queue.unbind-1"), func(s *Session) {
		ch := s.Channel()
		exchange := ch.Exchange("direct")
		queue := ch.Bound(exchange, "dropped")
		ch.Bind(queue, exchange, "kept")
		ch.Grants(&wire.QueueUnbind{Queue: queue, Exchange: exchange, RoutingKey: "dropped"})
		ch.Publish(exchange, "dropped", "dropped")
		ch.Publish(exchange, "kept", "kept")
		ch.Routed(queue, exchange, "kept")
	})
	Spec("bind/unbind-missing-exchange", "raises an exception for an unbind from a missing exchange",
		cites("queue.unbind.exchange.must-exist", "queue.unbind.01"), func(s *Session) {
			ch := s.Channel()
			s.Refuses(ch.Try(&wire.QueueUnbind{Queue: ch.Queue(), Exchange: s.NewName()}), exception(wire.NotFound), anyConnectionException)
		})
	Spec("bind/ends-with-queue", "drops a queue's bindings with the queue", cites("AMQP091-3.1.5-1"), func(s *Session) {
		ch := s.Channel()
		exchange := ch.Exchange("direct")
		queue := ch.Bound(exchange, "k")
		ch.Do(&wire.QueueDelete{Queue: queue})
		ch.Do(&wire.QueueDeclare{Queue: queue, Exclusive: true})
		ch.Publish(exchange, "k", "unbound")
		ch.Routed(queue, exchange)
	})
})
