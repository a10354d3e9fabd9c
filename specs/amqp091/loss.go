package amqp091

import (
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/netem"
)

// twoFrames is a body that needs two frames once frame-max is smallFrames.
var twoFrames = strings.Repeat("a", smallFrames-wire.Overhead) + "second frame"

// cutOff waits until a fault has ended the connection.
func (p *Peer) cutOff() {
	if !p.s.Await(p.Ended) {
		p.s.Inconclusive("the frame to cut at never came")
	}
}

// victim returns a shared queue, a channel that watches it, and one whose connection is to be cut.
func (s *Session) victim() (queue string, watcher, victim *Channel) {
	watcher = s.Channel()
	s.Login.Tune.FrameMax = smallFrames
	return watcher.SharedQueue(), watcher, s.Channel()
}

// survivors returns what a queue still delivers, once it has shown that it delivers.
func (ch *Channel) survivors(queue string) []message {
	return append(ch.Drain(queue, ""), ch.Subscribe(wire.BasicConsume{Queue: queue, NoAck: true}).Stragglers()...)
}

var _ = Describe("6 Under loss", func() {
	client := func(kind string) netem.Aim { return netem.From(codec.Client, kind) }
	server := func(kind string) netem.Aim { return netem.From(codec.Server, kind) }
	persistent := wire.Properties{DeliveryMode: wire.Persistent}

	for slug, kind := range inOrder(map[string]string{"method": "basic.publish", "header": wire.TypeContentHeader, "half-body": wire.TypeContentBody}) {
		Spec("loss/publish-cut-after-"+slug, "delivers no part of a message whose publish is cut", cites("AMQP091-4.2.6-1"), func(s *Session) {
			queue, watcher, ch := s.victim()
			ch.Aim(netem.CutAfter(client(kind)))
			ch.Post(&wire.BasicPublish{RoutingKey: queue}, persistent, twoFrames)
			ch.cutOff()
			s.Are("after the cut", nil, bodies(watcher.survivors(queue)))
		})
	}
	Spec("loss/publish-cut-inside-frame", "delivers no part of a message whose last frame is cut", cites("AMQP091-4.2.6-1"), func(s *Session) {
		queue, watcher, ch := s.victim()
		data := ch.Frames(wire.Content(&wire.BasicPublish{RoutingKey: queue}, persistent, []byte(twoFrames), ch.client.FrameMax())...)
		ch.Raw(data[:len(data)-4])
		ch.Cut()
		s.Are("after the cut", nil, bodies(watcher.survivors(queue)))
	})
	Spec("loss/publish-cut-at-end", "delivers a message whole or not at all when the cut follows its last frame", cites("AMQP091-3.1.1-1"), func(s *Session) {
		queue, watcher, ch := s.victim()
		ch.Post(&wire.BasicPublish{RoutingKey: queue}, persistent, "\x00"+twoFrames)
		ch.Cut()
		if got := bodies(watcher.survivors(queue)); len(got) > 0 {
			s.Are("or nothing", []string{"\x00" + twoFrames}, got)
		}
	})
	for slug, cut := range inOrder(map[string]func(netem.Aim) *netem.Fault{"before": netem.CutBefore, "after": netem.CutAfter}) {
		Spec("loss/cut-"+slug+"-confirm", "keeps a message that it has confirmed", extension("extension.confirm.all-queues"), func(s *Session) {
			queue, watcher, ch := s.victim()
			ch.Confirming().Aim(cut(server("basic.ack")))
			ch.Post(&wire.BasicPublish{RoutingKey: queue}, persistent, twoFrames)
			ch.cutOff()
			watcher.Holds(queue, twoFrames)
		})
	}
	Spec("loss/cut-before-commit", "drops the publishes of a transaction that is cut", cites("AMQP091-tx.commit-1"), func(s *Session) {
		queue, watcher, ch := s.victim()
		ch.Transactional().Publish("", queue, "uncommitted")
		ch.Aim(netem.CutBefore(client("tx.commit")))
		ch.Try(&wire.TxCommit{})
		s.Are("after the cut", nil, bodies(watcher.survivors(queue)))
	})
	Spec("loss/cut-before-commit-ok", "keeps the publishes of a transaction whose commit-ok is lost", cites("AMQP091-tx.commit-1"), func(s *Session) {
		queue, watcher, ch := s.victim()
		ch.Transactional().Publish("", queue, "1", "2")
		ch.Aim(netem.CutBefore(server("tx.commit-ok")))
		ch.Try(&wire.TxCommit{})
		watcher.Holds(queue, "1", "2")
	})

	for slug, aim := range inOrder(map[string]netem.Aim{
		"deliver": server("basic.deliver"), "header": server(wire.TypeContentHeader),
		"half-body": server(wire.TypeContentBody).Nth(2), "ack": client("basic.ack"),
	}) {
		Spec("loss/delivery-cut-before-"+slug, "delivers the whole message again when a delivery is cut",
			cites("AMQP091-4.5-1").Also("domain.redelivered.implementation"), func(s *Session) {
				queue, watcher, ch := s.victim()
				watcher.Stock(queue, twoFrames)
				ch.Aim(netem.CutBefore(aim))
				if c := ch.Consume(queue); slug == "ack" {
					ch.Call(&wire.BasicAck{DeliveryTag: c.Primed(1)[0].DeliveryTag})
				}
				ch.cutOff()
				s.flagged("domain.redelivered.implementation", watcher.Holds(queue, twoFrames))
			})
	}
	// An ack has no reply, so only a later answer shows that the broker has it.
	Spec("loss/cut-after-ack", "requeues only what was not acknowledged before the cut", cites("basic.10"), func(s *Session) {
		queue, watcher, ch := s.victim()
		watcher.Stock(queue, "1", "2")
		ch.Call(&wire.BasicAck{DeliveryTag: ch.Consume(queue).Primed(2)[0].DeliveryTag})
		ch.Aim(netem.CutBefore(server("exchange.declare-ok")))
		ch.Try(ping())
		watcher.Holds(queue, "2")
	})
	Spec("loss/bad-link", "delivers every message once and in order over a lossy link", cites("AMQP091-4.7-1").Takes(5*time.Second), func(s *Session) {
		watcher := s.Channel()
		queue := watcher.SharedQueue()
		link, _ := netem.ParseLink("lossy") // a preset
		s.Impair(link)
		ch := s.Channel()
		want := series(20)
		for i := range want {
			want[i] += strings.Repeat(".", 500)
		}
		ch.Publish("", queue, want...)
		watcher.AwaitCount(queue, len(want))
		s.Are("in order", want, bodies(ch.Consume(queue).Receives(len(want))))
	})
})

var _ = Describe("7 Across a restart", func() {
	const (
		queueKept, queueDropped = "queue.declare.durable.persistence", "AMQP091-queue.declare-2"
		exchanges, bindingKept  = "AMQP091-exchange.declare-2", "queue.bind.durable-exchange"
	)
	Spec("restart/durability", "keeps what is durable or persistent across a restart, and drops transient entities",
		cites(queueKept, exchanges).Also(queueDropped, bindingKept, "basic.01").Alone(), func(s *Session) {
			s.CanRestart()
			ch, durable, fleeting := s.Channel(), s.NewName(), s.NewName()
			queue, transient := ch.SharedQueue(), ch.Exchange("direct")
			ch.Do(&wire.ExchangeDeclare{Exchange: durable, Type: "direct", Durable: true})
			ch.Bind(queue, durable, "k")
			hasTransient := s.Channel().Try(&wire.QueueDeclare{Queue: fleeting}).ok()
			// Only a commit makes a broker answer for a message.
			tx := s.Channel()
			committed := tx.Try(&wire.TxSelect{}).ok()
			if committed {
				tx.Post(&wire.BasicPublish{RoutingKey: queue}, wire.Properties{DeliveryMode: wire.Persistent}, "persistent")
				tx.Do(&wire.TxCommit{})
			}

			s.Restart()

			ch = s.Channel()
			if hasTransient {
				s.Check(queueDropped, !ch.Exists(fleeting), "the transient queue to be gone", "it exists")
			}
			s.Check(exchanges, !ch.Channel().Try(passiveExchange(transient)).ok(), "the transient exchange to be gone", "it exists")
			s.Judging(queueKept)
			s.Require(s.Eventually(func() bool { return ch.Exists(queue) }), "the durable queue to exist", "it is gone")
			if got := bodies(ch.Drain(queue, "")); committed {
				s.Check("basic.01", slices.Contains(got, "persistent"), "the persistent message", "%s", list(got))
			}
			s.Judging(exchanges)
			ch.Grants(passiveExchange(durable))
			ch.Publish(durable, "k", "routed")
			got := bodies(ch.Drain(queue, durable))
			s.Check(bindingKept, slices.Contains(got, "routed"), "the binding to route a message", "%s", list(got))
		})
})
