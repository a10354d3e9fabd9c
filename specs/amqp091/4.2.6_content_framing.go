package amqp091

import (
	"cmp"
	"slices"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp091"
	"github.com/mqdrill/mqdrill/specs"
)

// consumerOrSkip accepts the device, waits until it has a consumer that acknowledges, and returns the start of a delivery to it.
func (d *devicePeer) consumerOrSkip() (channel uint16, deliver *wire.BasicDeliver) {
	var tag string
	d.drops = func(c command) bool {
		if reply, ok := c.Method.(*wire.BasicConsumeOk); ok && tag == "" {
			tag = reply.ConsumerTag
		}
		return false
	}
	cmd := d.accept().GetOrSkip("started a consumer that acknowledges", func(c command) bool {
		m, ok := c.Method.(*wire.BasicConsume)
		return ok && !m.NoAck
	})
	m := cmd.Method.(*wire.BasicConsume)
	d.withholds = isSettlement // the broker knows nothing of the delivery
	return cmd.Channel, &wire.BasicDeliver{ConsumerTag: cmp.Or(m.ConsumerTag, tag), DeliveryTag: 1, RoutingKey: m.Queue}
}

// expectSettled holds that the device settles a delivery, if it does so for an ordinary one. When to do it is the application's affair.
func (d *devicePeer) expectSettled() {
	cmd, came := d.Within(d.s.Initiative(), func(c command) bool { return isSettlement(c) || is[*wire.ConnectionClose](c) })
	if isSettlement(cmd) {
		return
	}
	seen := d.Seen(cmd, came)
	if !came || answerIn(cmd).code == wire.ReplySuccess {
		control := d.again()
		channel, deliver := control.consumerOrSkip()
		control.send(channel, deliver, contentHeader(1), bodyFrame("a"))
		control.GetOrSkip("acknowledged a delivery", isSettlement)
	}
	d.s.Fail("the delivery to be taken, as an ordinary one is", "%s", seen)
}

func isSettlement(c command) bool { return isConfirm(c) || is[*wire.BasicReject](c) }

var _ = describe("4.2.6 Content framing", func() {
	unexpected := []refusal{exception(wire.UnexpectedFrame)}
	for _, c := range []struct {
		slug, title string
		traits      specs.Traits
		frames      []wire.Payload
		acceptable  []refusal
	}{
		{"missing-header", "raises 505 when a body takes the place of the content header",
			cites("AMQP091-4.2.6-2").Enforces("AMQP091-4.2.6-1"), []wire.Payload{bodyFrame("x")}, unexpected},
		{"missing-content", "raises 505 when a method takes the place of the content header",
			cites("AMQP091-4.2.6-2").Enforces("AMQP091-4.2.6-1"), nil, unexpected},
		{"two-headers", "raises 505 for a second content header",
			cites("AMQP091-4.2.6-2").Enforces("AMQP091-4.2.6-1"), []wire.Payload{contentHeader(1), contentHeader(1), bodyFrame("x")}, unexpected},
		{"body-too-long", "raises 505 for a body that is longer than its header says",
			cites("AMQP091-4.2.6-2").Enforces("AMQP091-4.2.6-1"), []wire.Payload{contentHeader(1), bodyFrame("xy")}, unexpected},
		{"wrong-class", "raises 501 or 505 for a content header of another class",
			cites("AMQP091-4.2.6.1-2").Enforces(wire.RuleContentClass), []wire.Payload{&wire.ContentHeader{ClassID: 50}},
			[]refusal{exception(wire.FrameError), exception(wire.UnexpectedFrame)}},
	} {
		spec("content/"+c.slug, c.title, c.traits, func(s *session) {
			ch := s.channel()
			ch.sendIllegal(ch.frames(slices.Insert(slices.Clone(c.frames), 0, wire.Payload(&wire.BasicPublish{RoutingKey: ch.exclusiveQueue()}))...))
			s.Expect(ch.reaction()).To(beRefusal(c.acceptable...))
		})
	}
	// The section both lets a sender abort a content with a method, and has the receiver raise 505 for it.
	spec("content/aborted", "raises 505 or drops the message when a method cuts its body short", cites("AMQP091-4.2.6-2"), func(s *session) {
		watcher := s.channel()
		queue, ch := watcher.sharedQueue(), s.channel()
		ch.sendIllegal(ch.frames(&wire.BasicPublish{RoutingKey: queue}, contentHeader(8), bodyFrame("half")))
		if a := ch.ping(); !a.ok() {
			s.Expect(a).To(beRefusal(unexpected...))
		}
		watcher.publish("", queue, "whole")
		watcher.expectQueued(queue, "whole")
	})

	spec("content/interleaved", "reads the contents of two channels when their frames alternate", cites("AMQP091-4.2.6-3"), func(s *session) {
		a := s.channel()
		b := a.openChannel()
		first, second := a.exclusiveQueue(), a.exclusiveQueue()
		a.Send(slices.Concat(
			a.frames(&wire.BasicPublish{RoutingKey: first}), b.frames(&wire.BasicPublish{RoutingKey: second}),
			a.frames(contentHeader(4)), b.frames(contentHeader(4), bodyFrame("bb")),
			a.frames(bodyFrame("aa")), a.on(0).frames(&wire.Heartbeat{}), b.frames(bodyFrame("BB")), a.frames(bodyFrame("AA"))))
		a.expectServing()
		a.expectRouted(first, "", "aaAA")
		b.expectRouted(second, "", "bbBB")
	})

	spec("content/empty-body", "passes on a message that has no body frame", cites("AMQP091-4.2.6.1-7"), func(s *session) {
		ch := s.channel()
		queue := ch.exclusiveQueue()
		ch.publish("", queue, "")
		ch.expectServing()
		ch.expectRouted(queue, "", "")
	})

	spec("content/many-frames", "joins a body from frames of any size up to frame-max", cites("AMQP091-4.2.6.2-1"), func(s *session) {
		s.nextLogin.Tune.FrameMax = smallFrames
		ch := s.channel()
		queue := ch.exclusiveQueue()
		full := strings.Repeat("f", ch.client.FrameMax()-wire.Overhead)
		body := "a" + full + "bc" + full
		ch.largest = len(body)
		ch.Send(ch.frames(&wire.BasicPublish{RoutingKey: queue}, contentHeader(len(body)), bodyFrame("a"), bodyFrame(full), bodyFrame("bc"), bodyFrame(full)))
		ch.expectServing()
		ch.expectRouted(queue, "", body)
	})

	part := strings.Repeat("x", wire.FrameMinSize-wire.Overhead)
	for _, c := range []struct {
		slug, title, id string
		content         []wire.Payload
	}{
		{"empty-body", "takes a delivery that has no body frame", "AMQP091-4.2.6.1-7", []wire.Payload{contentHeader(0)}},
		{"many-frames", "joins a body from several frames", "AMQP091-4.2.6.2-1",
			[]wire.Payload{contentHeader(2*len(part) + 1), bodyFrame(part), bodyFrame("y"), bodyFrame(part)}},
		{"interleaved", "takes a heartbeat between the frames of a delivery", "AMQP091-4.2.6-3",
			[]wire.Payload{&wire.Heartbeat{}, contentHeader(2), &wire.Heartbeat{}, bodyFrame("ab")}},
	} {
		clientSpec("client/"+c.slug, c.title, cites(c.id).Does(peers.Consume), func(s *session) {
			d := s.newBroker()
			channel, deliver := d.consumerOrSkip()
			d.send(channel, deliver)
			for _, p := range c.content {
				if _, beat := p.(*wire.Heartbeat); beat {
					d.send(0, p)
				} else {
					d.send(channel, p)
				}
			}
			d.expectSettled()
			d.finish()
		})
	}
})
