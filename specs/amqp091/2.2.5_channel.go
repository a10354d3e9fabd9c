package amqp091

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/specs"
)

var _ = describe("2.2.5 The channel class", func() {
	spec("channel/open-twice", "raises 504 when an open channel is opened again", cites("channel.open.state"), func(s *session) {
		s.Expect(s.channel().request(&wire.ChannelOpen{})).To(beRefusal(exception(wire.ChannelError)))
	})

	spec("channel/not-open", "raises a connection exception for a method on a channel that is not open",
		cites("AMQP091-2.3.6-2 AMQP091-2.3.7-1").Enforces("AMQP091-2.2.5-1"), func(s *session) {
			a := s.login().on(1).ping()
			s.Judging("AMQP091-2.3.6-2 AMQP091-2.2.5-1")
			if a.scope == closedSocket {
				s.Judging("AMQP091-2.3.6-2 AMQP091-2.3.7-1")
			}
			s.Expect(a).To(beRefusal(anyConnectionException))
		})

	spec("channel/reuse", "lets a channel number be used again after its close", cites("AMQP091-2.2.5-1"), func(s *session) {
		ch := s.channel()
		ch.close()
		ch.expectOK(&wire.ChannelOpen{})
		ch.expectServing()
	})

	spec("channel/channel-max", "serves the highest agreed channel, and disconnects a client that goes past it",
		cites("AMQP091-2.3.3-1").Enforces("AMQP091-2.3.3-3"), func(s *session) {
			s.nextLogin.Tune.ChannelMax = 1
			ch := s.login().expectChannel()
			s.Expect(ch.on(2).request(&wire.ChannelOpen{})).To(beRefusal(anyConnectionException, withoutAWord))
		})

	spec("channel/starts-active", "delivers on a new channel without being told to", cites("channel.flow.initial-state"), func(s *session) {
		ch := s.channel()
		ch.consume(ch.stock(ch.exclusiveQueue(), "a")).expectMessages(1)
	})

	spec("channel/flow", "pauses and resumes deliveries on channel.flow",
		cites("AMQP091-channel.flow-1").Also("channel.flow.bidirectional"), func(s *session) {
			ch := s.channel()
			queue := ch.exclusiveQueue()
			c := ch.consume(queue)
			ch.publish("", queue, "before")
			c.getMessages(1)
			a := ch.request(&wire.ChannelFlow{})
			if a.ok() || a.scope == silent {
				s.Check("channel.flow.bidirectional", a.ok(), "channel.flow-ok", "%s", a)
			}
			ok, _ := a.Method.(*wire.ChannelFlowOk)
			s.Require(ok != nil && !ok.Active, "channel.flow-ok, not active", "%s", a)
			ch.publish("", queue, "paused")
			s.Expect(bodies(c.stragglers())).To(specs.HavePayloads(), "while paused")
			ch.expectOK(&wire.ChannelFlow{Active: true})
			s.Expect(bodies(c.expectMessages(1))).To(specs.HavePayloads("paused"), "on resuming")
		})

	clientSpec("client/requests", "works on open channels only, and asks for nothing that is forbidden", cites(ruleChannelOpen), func(s *session) {
		d := s.device()
		d.GetOrSkip("used a channel", func(c command) bool { return isRequest(c) || is[*wire.BasicPublish](c) })
		d.finishAll()
		s.witness(ruleChannelOpen)
	})

	for _, c := range []struct {
		slug, title, kind string
		ids               []string
	}{
		{"queue-names", "gives its queues legal names", "queue", []string{ruleQueueName}},
		{"exchange-names", "gives its exchanges legal names and types", "exchange", []string{ruleExchangeName, ruleTypePrefix}},
	} {
		clientSpec("client/"+c.slug, c.title, cites(c.ids...), func(s *session) {
			d := s.device()
			d.GetOrSkip("opened a channel", is[*wire.ChannelOpen])
			d.finishAll()
			if !s.Witnessed(c.ids[0]) {
				s.NA("the device declares no %s", c.kind)
			}
		})
	}

	clientSpec("client/field-names", "keeps to the rule for field names", cites(ruleFieldName).When(dialect, letter), func(s *session) {
		d := s.device()
		d.GetOrSkip("logged in", is[*wire.ConnectionStartOk])
		d.finish()
		s.witness(ruleFieldName)
	})

	clientSpec("client/flow", "answers channel.flow, and publishes nothing while it is paused",
		cites("channel.flow.bidirectional").Also("AMQP091-channel.flow-1"), func(s *session) {
			d := s.newBroker()
			request := d.haltAt("made a request before it published", isRequest)
			d.send(request.Channel, &wire.ChannelFlow{})
			publishes := func(c command) bool { return c.Channel == request.Channel && is[*wire.BasicPublish](c) }
			_, prompt := d.Within(s.Quiet(), is[*wire.ChannelFlowOk])
			d.resume(request)
			if !prompt { // the rule binds a peer that is sending content, so one that awaits a reply may answer after that
				d.Expect("channel.flow-ok", is[*wire.ChannelFlowOk])
				d.TakeAll(publishes)
			}
			_, early := d.Within(s.Quiet(), publishes)
			d.send(request.Channel, &wire.ChannelFlow{Active: true})
			if _, resumed := d.Within(s.Quiet(), publishes); early || resumed { // it had something to hold back
				s.Check("AMQP091-channel.flow-1", !early, "no content while paused", "basic.publish")
			}
		})
})
