package amqp091

import (
	"strings"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// twoFrames is a body that needs two frames once frame-max is smallFrames.
var twoFrames = strings.Repeat("a", smallFrames-wire.Overhead) + "second frame"

// getCut waits until a fault has ended the connection.
func (p *peer) getCut() { p.s.Assume(p.s.Await(p.Ended), "the frame to cut at", "it never came") }

// toBeCut returns a shared queue, a channel that watches it, and one whose connection is to be cut.
func (s *session) toBeCut() (queue string, watcher, ch *channel) {
	watcher = s.channel()
	s.nextLogin.Tune.FrameMax = smallFrames
	return watcher.sharedQueue(), watcher, s.channel()
}

// leftIn returns what a queue still delivers, once it has shown that it delivers.
func (ch *channel) leftIn(queue string) []message {
	return append(ch.drain(queue, ""), ch.expectSubscribed(wire.BasicConsume{Queue: queue, NoAck: true}).stragglers()...)
}

var _ = describe("6 Under loss", func() {
	persistent := wire.Properties{DeliveryMode: wire.Persistent}

	for slug, kind := range inOrder(map[string]string{"method": "basic.publish", "header": wire.TypeContentHeader, "half-body": wire.TypeContentBody}) {
		spec("loss/publish-cut-after-"+slug, "delivers no part of a message whose publish is cut", cites("AMQP091-4.2.6-1"), func(s *session) {
			queue, watcher, ch := s.toBeCut()
			ch.Aim(netem.CutAfter(fromClient(kind)))
			ch.publishWith(&wire.BasicPublish{RoutingKey: queue}, persistent, twoFrames)
			ch.getCut()
			s.Expect(bodies(watcher.leftIn(queue))).To(specs.HavePayloads(), "after the cut")
		})
	}

	spec("loss/publish-cut-inside-frame", "delivers no part of a message whose last frame is cut", cites("AMQP091-4.2.6-1"), func(s *session) {
		queue, watcher, ch := s.toBeCut()
		data := ch.frames(wire.Content(&wire.BasicPublish{RoutingKey: queue}, persistent, []byte(twoFrames), ch.client.FrameMax())...)
		ch.sendIllegal(data[:len(data)-4])
		ch.Cut()
		s.Expect(bodies(watcher.leftIn(queue))).To(specs.HavePayloads(), "after the cut")
	})

	spec("loss/publish-cut-at-end", "delivers a message whole or not at all when the cut follows its last frame", cites("AMQP091-3.1.1-1"), func(s *session) {
		queue, watcher, ch := s.toBeCut()
		ch.publishWith(&wire.BasicPublish{RoutingKey: queue}, persistent, "\x00"+twoFrames)
		ch.Cut()
		if got := bodies(watcher.leftIn(queue)); len(got) > 0 {
			s.Expect(got).To(specs.HavePayloads("\x00"+twoFrames), "the whole message, or nothing")
		}
	})

	for slug, cut := range inOrder(map[string]func(netem.Aim) *netem.Fault{"before": netem.CutBefore, "after": netem.CutAfter}) {
		spec("loss/cut-"+slug+"-confirm", "keeps a message that it has confirmed", extension("extension.confirm.all-queues"), func(s *session) {
			queue, watcher, ch := s.toBeCut()
			ch.confirming().Aim(cut(fromServer("basic.ack")))
			ch.publishWith(&wire.BasicPublish{RoutingKey: queue}, persistent, twoFrames)
			a := ch.nextAnswer()
			s.Require(a.ok() || a.scope == closedSocket, "a confirm", "%s", a)
			watcher.expectQueued(queue, twoFrames)
		})
	}

	spec("loss/cut-before-commit", "drops the publishes of a transaction that is cut", cites("AMQP091-tx.commit-1"), func(s *session) {
		queue, watcher, ch := s.toBeCut()
		ch.transactional().publish("", queue, "uncommitted")
		ch.Aim(netem.CutBefore(fromClient("tx.commit")))
		ch.request(&wire.TxCommit{})
		s.Expect(bodies(watcher.leftIn(queue))).To(specs.HavePayloads(), "after the cut")
	})

	spec("loss/cut-before-commit-ok", "keeps the publishes of a transaction whose commit-ok is lost", cites("AMQP091-tx.commit-1"), func(s *session) {
		queue, watcher, ch := s.toBeCut()
		ch.transactional().publish("", queue, "1", "2")
		ch.Aim(netem.CutBefore(fromServer("tx.commit-ok")))
		ch.request(&wire.TxCommit{})
		watcher.expectQueued(queue, "1", "2")
	})

	for slug, aim := range inOrder(map[string]netem.Aim{
		"deliver": fromServer("basic.deliver"), "header": fromServer(wire.TypeContentHeader),
		"half-body": fromServer(wire.TypeContentBody).Nth(2), "ack": fromClient("basic.ack"),
	}) {
		spec("loss/delivery-cut-before-"+slug, "delivers the whole message again when a delivery is cut",
			cites("AMQP091-4.5-1").Also("domain.redelivered.implementation"), func(s *session) {
				queue, watcher, ch := s.toBeCut()
				watcher.stock(queue, twoFrames)
				ch.Aim(netem.CutBefore(aim))
				c := ch.consume(queue)
				if slug == "ack" {
					ch.call(&wire.BasicAck{DeliveryTag: c.getMessages(1)[0].DeliveryTag})
				}
				ch.getCut()
				s.CheckThat("domain.redelivered.implementation", watcher.expectQueued(queue, twoFrames)).To(beRedelivered())
			})
	}
	// An ack has no reply, so only a later answer shows that the broker has it.
	spec("loss/cut-after-ack", "requeues only what was not acknowledged before the cut", cites("basic.10"), func(s *session) {
		queue, watcher, ch := s.toBeCut()
		watcher.stock(queue, "1", "2")
		ch.call(&wire.BasicAck{DeliveryTag: ch.consume(queue).getMessages(2)[0].DeliveryTag})
		ch.Aim(netem.CutBefore(fromServer("exchange.declare-ok")))
		ch.ping()
		watcher.expectQueued(queue, "2")
	})

	spec("loss/bad-link", "delivers every message once and in order over a lossy link", cites("AMQP091-4.7-1").Takes(5*time.Second), func(s *session) {
		watcher := s.channel()
		queue := watcher.sharedQueue()
		link, _ := netem.ParseLink("lossy") // a preset
		s.Impair(link)
		ch := s.channel()
		want := series(20)
		for i := range want {
			want[i] += strings.Repeat(".", 500)
		}
		ch.publish("", queue, want...)
		s.Expect(bodies(ch.consume(queue).expectMessages(len(want)))).To(specs.HavePayloads(want...), "in order")
	})
})
