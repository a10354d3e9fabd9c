package amqp091

import (
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/specs"
)

var _ = Describe("2.2.5 The channel class", func() {
	Spec("channel/open-twice", "raises 504 when an open channel is opened again", cites("channel.open.state"), func(s *Session) {
		s.Refuses(s.Channel().Try(&wire.ChannelOpen{}), exception(wire.ChannelError))
	})
	Spec("channel/not-open", "raises a connection exception for a method on a channel that is not open",
		cites("AMQP091-2.3.6-2", "AMQP091-2.3.7-1").Enforces("AMQP091-2.2.5-1"), func(s *Session) {
			a := s.Connect().On(1).Try(ping())
			if s.Judging("AMQP091-2.3.6-2", "AMQP091-2.2.5-1"); a.scope == closedSocket {
				s.Judging("AMQP091-2.3.6-2", "AMQP091-2.3.7-1")
			}
			s.Refuses(a, anyConnectionException)
		})
	Spec("channel/reuse", "lets a channel number be used again after its close", cites("AMQP091-2.2.5-1"), func(s *Session) {
		ch := s.Channel()
		ch.Shut()
		ch.Grants(&wire.ChannelOpen{})
		ch.Grants(ping())
	})
	Spec("channel/channel-max", "serves the highest agreed channel, and disconnects a client that goes past it",
		cites("AMQP091-2.3.3-1").Enforces("AMQP091-2.3.3-3"), func(s *Session) {
			s.Login.Tune.ChannelMax = 1
			ch := s.Channel()
			s.Refuses(ch.On(2).Try(&wire.ChannelOpen{}), anyConnectionException, withoutAWord)
		})
	Spec("channel/starts-active", "delivers on a new channel without being told to", cites("channel.flow.initial-state"), func(s *Session) {
		ch := s.Channel()
		ch.Consume(ch.Stock(ch.Queue(), "a")).Receives(1)
	})
	Spec("channel/flow", "pauses and resumes deliveries on channel.flow",
		cites("AMQP091-channel.flow-1").Also("channel.flow.bidirectional"), func(s *Session) {
			ch := s.Channel()
			queue := ch.Queue()
			c := ch.Consume(queue)
			ch.Publish("", queue, "before")
			c.Primed(1)
			a := ch.Try(&wire.ChannelFlow{})
			if a.ok() || a.scope == silent {
				s.Check("channel.flow.bidirectional", a.ok(), "channel.flow-ok", "%s", a)
			}
			ok, _ := a.Method.(*wire.ChannelFlowOk)
			s.Require(ok != nil && !ok.Active, "channel.flow-ok, not active", "%s", a)
			ch.Publish("", queue, "paused")
			s.Are("while paused", nil, bodies(c.Stragglers()))
			ch.Grants(&wire.ChannelFlow{Active: true})
			s.Are("on resuming", []string{"paused"}, bodies(c.Receives(1)))
		})
})

var _ = Describe("2.3.7 Closing channels and connections", func() {
	Spec("close/channel", "answers channel.close", cites("AMQP091-2.3.7-2"), func(s *Session) {
		s.Channel().Grants(&wire.ChannelClose{ReplyCode: wire.ReplySuccess, ReplyText: "done"})
	})
	Spec("close/connection", "answers connection.close", cites("AMQP091-2.3.7-2"), func(s *Session) {
		s.Channel().On(0).Grants(goodbye())
	})

	// provoked returns a channel whose exception we have not answered.
	provoked := func(s *Session, request func() wire.Payload, want scope) *Channel {
		ch := s.Channel()
		ch.client.Manual = true
		if a := ch.Try(request()); a.scope != want {
			s.Inconclusive("provoking an exception: %s", a)
		}
		return ch
	}
	channelException := func(s *Session) *Channel {
		return provoked(s, func() wire.Payload { return &wire.QueueDeclare{Queue: s.NewName(), Passive: true} }, closedChannel)
	}
	Spec("close/channel-discards", "discards methods between its channel.close and our close-ok",
		cites("channel.close.stability"), func(s *Session) {
			ch, queue := channelException(s), s.NewName()
			ch.Call(&wire.QueueDeclare{Queue: queue, Exclusive: true})
			ch.Call(&wire.ChannelCloseOk{})
			ch.client.Manual = false
			ch.Grants(&wire.ChannelOpen{})
			s.Require(!ch.Exists(queue), "the declare to be discarded", "the queue exists")
		})
	Spec("close/channel-crossing", "answers a channel.close that crosses its own", cites("channel.close.stability"), func(s *Session) {
		ch := channelException(s)
		ch.Grants(&wire.ChannelClose{ReplyCode: wire.ReplySuccess, ReplyText: "done"})
		ch.Call(&wire.ChannelCloseOk{})
	})
	connectionException := func(s *Session) *Channel {
		return provoked(s, func() wire.Payload { return &wire.ChannelOpen{} }, closedConnection)
	}
	Spec("close/connection-discards", "discards methods between its connection.close and our close-ok",
		cites("connection.close.stability"), func(s *Session) {
			ch, queue := connectionException(s), s.NewName()
			ch.wrecked = true
			ch.Call(&wire.QueueDeclare{Queue: queue, Durable: true})
			ch.On(0).Call(&wire.ConnectionCloseOk{})
			s.Wait(s.Quiet(), ch.Ended)
			replied := slices.ContainsFunc(ch.Waiting, func(l specs.Letter[command]) bool { return is[*wire.QueueDeclareOk](l.Packet) })
			s.Require(!replied && !s.Connect().Exists(queue), "the declare to be discarded", "it was carried out")
		})
	Spec("close/connection-crossing", "answers a connection.close that crosses its own",
		cites("connection.close.stability"), func(s *Session) {
			connectionException(s).On(0).Grants(goodbye())
		})
})

var _ = Describe("4.8 Error handling", func() {
	Spec("exception/channel-only", "closes only the channel on an operational error, and names the method",
		cites("AMQP091-2.3.6-1", "AMQP091-4.8.1-1").Also("AMQP091-channel.close-1"), func(s *Session) {
			other := s.Channel()
			queue := other.Queue()
			c := other.Consume(queue)
			request := &wire.BasicGet{Queue: s.NewName()}
			a := other.Channel().Try(request)
			if a.ok() {
				s.Judging("AMQP091-2.3.6-1")
			}
			s.Refuses(a, anyChannelException)
			s.blames(a, request)
			s.Judging("AMQP091-4.8.1-1")
			other.Publish("", queue, "still served")
			c.Receives(1)
		})
	Spec("exception/unknown-method", "raises a connection exception for a method that does not exist",
		cites("AMQP091-2.3.6-2").Enforces(wire.RuleMethodID), func(s *Session) {
			s.structural(0x00, 0x3C, 0x7F, 0x7F)
		})
	Spec("exception/short-arguments", "raises a connection exception for a method that lacks an argument",
		cites("AMQP091-2.3.6-2").Enforces(wire.RuleArguments), func(s *Session) {
			s.structural(0x00, 0x3C, 0x00, 0x0A, 0x00) // basic.qos, cut inside prefetch-size
		})
	Spec("exception/method-on-channel-0", "raises a connection exception for a channel's method on channel 0",
		cites("AMQP091-2.3.6-2").Enforces(wire.RuleMethodChannel), func(s *Session) {
			ch := s.Channel()
			ch.Raw(ch.On(0).Frames(&wire.BasicQos{}))
			s.Refuses(ch.Reaction(), anyConnectionException)
		})
})

func (s *Session) structural(payload ...byte) {
	ch := s.Channel()
	ch.Raw(ch.Frames(&wire.Opaque{Type: wire.FrameMethod, Data: payload}))
	s.Refuses(ch.Reaction(), anyConnectionException)
}

// blames judges that an exception names the method that caused it.
func (s *Session) blames(a answer, request wire.Payload) {
	info := wire.InfoOf(request)
	s.Check("AMQP091-channel.close-1", a.class == info.Class && a.id == info.ID,
		"the class and method ids of "+info.Name, "class %d and method %d", a.class, a.id)
}
