package amqp091

import (
	"slices"
	"time"

	. "github.com/onsi/gomega"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/specs"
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

var _ = describe("2.2.7 The queue class", func() {
	spec("queue/server-named", "makes a new, unique name for a blank one", cites("queue.declare.queue.default-name"), func(s *session) {
		names := []string{""}
		ch := s.channel()
		for _, on := range []*channel{ch, ch, s.channel()} {
			name := on.expectOK(&wire.QueueDeclare{Exclusive: true}).Method.(*wire.QueueDeclareOk).Queue
			s.Expect(name).NotTo(BeElementOf(names), "a new name")
			on.expectOK(&wire.QueueDeclare{Queue: name, Passive: true})
			names = append(names, name)
		}
	})

	spec("queue/reserved-name", "raises 403 for a new queue under amq.", cites("queue.declare.queue.reserved"), func(s *session) {
		s.Expect(s.channel().request(&wire.QueueDeclare{Queue: "amq." + s.newName(), Exclusive: true})).To(beRefusal(exception(wire.AccessRefused)))
	})

	spec("queue/name-syntax", "accepts - _ . : in a name, and raises 406 for other signs", cites("queue.declare.queue.syntax"), func(s *session) {
		ch := s.channel()
		ch.expectOK(&wire.QueueDeclare{Queue: s.newName() + "-_.:Z9", Exclusive: true})
		s.Expect(ch.request(&wire.QueueDeclare{Queue: s.newName() + " !", Exclusive: true})).To(beRefusal(exception(wire.PreconditionFailed)))
	})

	spec("queue/many", "holds 256 queues", cites("queue.declare.minimum-queues").Takes(pause), func(s *session) {
		ch := s.channel()
		request := &wire.QueueDeclare{Exclusive: true}
		for range 256 {
			request.Queue = s.newName()
			ch.call(request)
		}
		for n := range 256 {
			a := ch.next(s.Patience(), replyTo(request))
			s.Require(a.ok(), "256 queues", "after %d, %s", n, a)
		}
		ch.on(0).prepare(goodbye()) // deleting them may take longer than the clean-up waits
	})

	spec("queue/durability", "has durable and transient queues", cites("queue.declare.durable.types"), func(s *session) {
		ch := s.channel()
		ch.expectOK(&wire.QueueDeclare{Queue: s.newName(), Durable: true})
		ch.expectOK(&wire.QueueDeclare{Queue: s.newName()})
	})

	spec("queue/sharing", "has exclusive and shared queues", cites("queue.declare.exclusive.types"), func(s *session) {
		ch, shared := s.channel(), s.newName()
		ch.expectOK(&wire.QueueDeclare{Queue: s.newName(), Exclusive: true})
		ch.expectOK(&wire.QueueDeclare{Queue: shared, Durable: true})
		s.channel().expectOK(&wire.BasicGet{Queue: shared})
	})

	spec("queue/visibility", "shows a declared queue to another client at once", cites("AMQP091-4.4-1"), func(s *session) {
		first, second := s.channel(), s.channel()
		for range 3 {
			second.expectOK(&wire.QueueDeclare{Queue: first.sharedQueue(), Passive: true})
		}
	})

	spec("queue/passive-missing", "raises 404 for a passive declare of a missing queue, and creates none",
		cites("queue.declare.passive.passive"), func(s *session) {
			p, request := s.login(), &wire.QueueDeclare{Queue: s.newName(), Passive: true}
			s.Expect(p.openChannel().request(request)).To(beRefusal(exception(wire.NotFound)))
			s.Expect(p.openChannel().request(request)).To(beRefusal(exception(wire.NotFound)))
		})

	spec("queue/passive-existing", "ignores the other fields of a passive declare", cites("AMQP091-queue.declare-1"), func(s *session) {
		ch := s.channel()
		ch.expectOK(&wire.QueueDeclare{Queue: ch.sharedQueue(), Passive: true, AutoDelete: true, Arguments: wire.Table{number("x-message-ttl", 5)}})
	})

	spec("queue/passive-no-wait", "raises 404 for a missing queue even with no-wait", cites("errata.9").When(dialect, amended), func(s *session) {
		s.Expect(s.channel().request(&wire.QueueDeclare{Queue: s.newName(), Passive: true, NoWait: true})).To(beRefusal(exception(wire.NotFound)))
	})

	spec("queue/no-wait", "carries out requests with no-wait, and does not answer them", cites("AMQP091-no-wait-1"), func(s *session) {
		ch, exchange, queue := s.channel(), s.newName(), s.newName()
		ch.call(&wire.ExchangeDeclare{Exchange: exchange, Type: "direct", NoWait: true})
		ch.call(&wire.QueueDeclare{Queue: queue, Exclusive: true, NoWait: true})
		ch.call(&wire.QueueBind{Queue: queue, Exchange: exchange, RoutingKey: "k", NoWait: true})
		ch.call(&wire.QueuePurge{Queue: queue, NoWait: true})
		ch.call(&wire.BasicConsume{Queue: queue, ConsumerTag: "c", NoWait: true})
		ch.call(&wire.BasicQos{})
		a := ch.next(s.Patience(), isAny)
		s.Expect(a).To(beMethod[*wire.BasicQosOk](), "no answer but basic.qos-ok")
		ch.publish(exchange, "k", "a")
		(&consumer{ch, "c"}).expectMessages(1)
	})

	spec("queue/current", "takes a blank name for the queue declared last", cites("AMQP091-queue-name-1"), func(s *session) {
		ch := s.channel()
		ch.stock(ch.exclusiveQueue(), "earlier")
		ch.stock(ch.exclusiveQueue(), "latest")
		a := ch.expectOK(&wire.BasicGet{NoAck: true})
		s.Expect([]string{string(a.Body)}).To(specs.HavePayloads("latest"), "from the latest queue")
	})

	spec("queue/counts", "counts ready messages and active consumers",
		cites("AMQP091-message-count-1 AMQP091-queue.declare-ok-1"), func(s *session) {
			ch := s.channel()
			queue := ch.exclusiveQueue()
			ch.prepare(&wire.BasicQos{PrefetchCount: 1})
			ch.publish("", queue, series(3)...)
			ch.consume(queue).getMessages(1)
			var status *wire.QueueDeclareOk
			s.poll(func() bool {
				status = ch.status(queue)
				return status.MessageCount == 2
			})
			s.CheckThat("AMQP091-message-count-1", status.MessageCount).To(BeEquivalentTo(2), "the messages that are ready, with a third unacknowledged")
			s.Check("AMQP091-queue.declare-ok-1", status.Queue == queue && status.ConsumerCount == 1, "the queue's name, and 1 consumer", "%s", show(status))
		})

	for _, verb := range []string{"declare", "passive", "bind", "purge", "delete", "consume", "get", "unbind"} {
		traits := cites("queue.declare.exclusive.exclusive")
		if verb == "get" || verb == "unbind" {
			traits = cites("errata.7").When(dialect, amended)
		}
		spec("queue/locked-"+verb, "raises 405 for another connection's "+verb+" on an exclusive queue", traits, func(s *session) {
			owner := s.channel()
			queue := owner.exclusiveQueue()
			owner.openChannel().prepare(queueRequests["bind"](queue))
			s.Expect(s.channel().request(queueRequests[verb](queue))).To(beRefusal(exception(wire.ResourceLocked)))
		})
	}

	for _, verb := range []string{"bind", "unbind", "purge", "delete"} {
		acceptable := []refusal{exception(wire.NotFound)}
		if verb == "unbind" {
			acceptable = append(acceptable, anyConnectionException) // queue.unbind.01
		}
		spec("queue/missing-"+verb, "raises 404 for a "+verb+" of a missing queue", cites("queue."+verb+".queue.must-exist"), func(s *session) {
			s.Expect(s.channel().request(queueRequests[verb](s.newName()))).To(beRefusal(acceptable...))
		})
		// The domain queue-name gives 502 for this, which erratum 18 makes a connection exception.
		spec("queue/unnamed-"+verb, "raises 404 or 502 for a "+verb+" with no queue to go by", cites("queue."+verb+".queue.queue-known"), func(s *session) {
			s.Expect(s.channel().request(queueRequests[verb](""))).To(beRefusal(slices.Concat(acceptable, []refusal{exception(wire.SyntaxError), {closedChannel, wire.SyntaxError}})...))
		})
	}

	for slug, end := range inOrder(endings) {
		if slug == "channel-close" || slug == "channel-exception" {
			continue
		}
		spec("queue/exclusive-"+slug, "deletes an exclusive queue when its connection ends", cites("AMQP091-4.5-2"), func(s *session) {
			owner, other := s.channel(), s.login()
			queue := owner.exclusiveQueue()
			s.Assume(other.exists(queue), "an exclusive queue that another connection can see", "404")
			end(owner)
			s.Require(s.poll(func() bool { return !other.exists(queue) }), "the queue to be deleted", "it stayed")
		})
	}

	for slug, end := range inOrder(map[string]func(*consumer){"cancel": (*consumer).cancel, "channel-close": (*consumer).close}) {
		spec("queue/auto-delete-"+slug, "deletes an auto-delete queue when its last consumer goes",
			cites("AMQP091-queue.declare-3").Takes(2*time.Second), func(s *session) {
				ch, queue := s.channel(), s.newName()
				ch.prepare(&wire.QueueDeclare{Queue: queue, Durable: true, AutoDelete: true})
				ch.close()
				s.Require(ch.exists(queue), "a queue that never had a consumer to stay", "it was deleted")
				first, second := ch.openChannel().consume(queue), ch.openChannel().consume(queue)
				end(first)
				s.Sleep(s.Quiet())
				s.Require(ch.exists(queue), "the queue to stay while it has a consumer", "it was deleted")
				end(second)
				s.Require(s.poll(func() bool { return !ch.exists(queue) }), "the queue to be deleted", "it stayed")
			})
	}

	spec("queue/purge", "purges waiting messages, and spares those that await acknowledgement",
		cites("AMQP091-queue.purge-1 queue.purge.02"), func(s *session) {
			ch := s.channel()
			queue, holder := ch.stock(ch.exclusiveQueue(), series(3)...), ch.openChannel()
			holder.fetch(queue)
			s.Judging("AMQP091-queue.purge-1")
			purged := ch.expectOK(&wire.QueuePurge{Queue: queue}).Method.(*wire.QueuePurgeOk).MessageCount
			s.Expect(purged).To(BeEquivalentTo(2), "the number of messages purged")
			ch.expectRouted(queue, "")
			holder.close()
			s.Judging("queue.purge.02")
			ch.expectQueued(queue, "1")
		})

	spec("queue/delete", "deletes a queue and reports its messages", cites("AMQP091-queue.delete-1"), func(s *session) {
		ch := s.channel()
		queue := ch.stock(ch.sharedQueue(), "a", "b")
		count := ch.expectOK(&wire.QueueDelete{Queue: queue}).Method.(*wire.QueueDeleteOk).MessageCount
		s.Expect(count).To(BeEquivalentTo(2), "the number of messages deleted")
		s.Require(!ch.exists(queue), "the queue to be gone", "it exists")
	})

	spec("queue/delete-if-unused", "keeps a queue that has a consumer when if-unused is set", cites("queue.delete.if-unused.in-use"), func(s *session) {
		ch := s.channel()
		request := &wire.QueueDelete{Queue: ch.exclusiveQueue(), IfUnused: true}
		c := ch.consume(request.Queue)
		s.Expect(ch.openChannel().request(request)).To(beRefusal(exception(wire.PreconditionFailed)))
		s.Require(ch.exists(request.Queue), "the queue to stay", "it was deleted")
		c.cancel()
		ch.expectOK(request)
	})

	spec("queue/delete-if-empty", "keeps a queue that has messages when if-empty is set", cites("queue.delete.if-empty.not-empty"), func(s *session) {
		ch := s.channel()
		queue := ch.stock(ch.exclusiveQueue(), "a")
		s.Expect(ch.openChannel().request(&wire.QueueDelete{Queue: queue, IfEmpty: true})).To(beRefusal(exception(wire.PreconditionFailed)))
		ch.expectRouted(queue, "", "a")
		ch.expectOK(&wire.QueueDelete{Queue: ch.exclusiveQueue(), IfEmpty: true})
	})
})
