package amqp091

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp091"
)

// provoke returns a channel on which the broker has raised an exception, which we have not answered.
func (s *session) provoke(request wire.Payload, want refusal) *channel {
	ch := s.channel()
	ch.client.Manual = true
	a := ch.request(request)
	s.Assume(a.among(want), want.String(), "%s", a)
	return ch
}

func (s *session) closingChannel() *channel {
	return s.provoke(&wire.QueueDeclare{Queue: s.newName(), Passive: true}, anyChannelException)
}

func (s *session) closingConnection() *channel {
	return s.provoke(&wire.ChannelOpen{}, anyConnectionException)
}

var _ = describe("2.3.7 Closing channels and connections", func() {
	spec("close/channel", "answers channel.close", cites("AMQP091-2.3.7-2"), func(s *session) {
		s.channel().expectOK(channelGoodbye())
	})

	spec("close/connection", "answers connection.close", cites("AMQP091-2.3.7-2"), func(s *session) {
		s.channel().on(0).expectOK(goodbye())
	})

	spec("close/channel-discards", "discards methods between its channel.close and our close-ok",
		cites("channel.close.stability"), func(s *session) {
			ch, queue := s.closingChannel(), s.newName()
			ch.call(&wire.QueueDeclare{Queue: queue, Exclusive: true})
			ch.call(&wire.ChannelCloseOk{})
			ch.client.Manual = false
			ch.expectOK(&wire.ChannelOpen{})
			s.Require(!ch.exists(queue), "the declare to be discarded", "the queue exists")
		})

	spec("close/channel-crossing", "answers a channel.close that crosses its own", cites("channel.close.stability"), func(s *session) {
		ch := s.closingChannel()
		ch.expectOK(channelGoodbye())
		ch.call(&wire.ChannelCloseOk{})
	})
	spec("close/connection-discards", "discards methods between its connection.close and our close-ok",
		cites("connection.close.stability"), func(s *session) {
			ch, queue := s.closingConnection(), s.newName()
			ch.broken = true
			ch.call(&wire.QueueDeclare{Queue: queue, Durable: true})
			ch.on(0).call(&wire.ConnectionCloseOk{})
			s.Wait(s.Quiet(), ch.Ended)
			replied := ch.Has(is[*wire.QueueDeclareOk])
			s.Require(!replied && !s.login().exists(queue), "the declare to be discarded", "it was carried out")
		})

	spec("close/connection-crossing", "answers a connection.close that crosses its own",
		cites("connection.close.stability"), func(s *session) {
			s.closingConnection().on(0).expectOK(goodbye())
		})

	clientSpec("client/orderly-close", "ends its connection with the close handshake", cites("AMQP091-2.3.7-1"), func(s *session) {
		d := s.device()
		d.GetOrSkip("opened a channel", is[*wire.ChannelOpen])
		_, closed := d.Within(s.Initiative(), is[*wire.ConnectionClose])
		if !closed && !d.HungUp() {
			s.Idle("ended its connection")
		}
		s.Require(closed, "connection.close", "it closed the socket")
	})

	clientSpec("client/connection-exception", "answers connection.close", cites("AMQP091-2.3.7-2"), func(s *session) {
		d := s.newBroker()
		d.haltAt("opened a channel", is[*wire.ChannelOpen])
		d.send(0, &wire.ConnectionClose{ReplyCode: wire.ConnectionForced, ReplyText: "CONNECTION_FORCED - shutting down"})
		d.expectCloseOk("connection")
	})

	clientSpec("client/redeclare-refused", "answers a 406 with close-ok, and stops using that channel",
		cites("AMQP091-2.3.7-2", ruleChannelOpen), func(s *session) {
			d := s.newBroker()
			declare := d.haltAt("declared a queue or an exchange", func(c command) bool {
				return isRequest(c) && (is[*wire.QueueDeclare](c) || is[*wire.ExchangeDeclare](c))
			})
			d.withholds = nil
			d.broker.Steps.Raise(d.conn, declare, &peers.Exception{Code: wire.PreconditionFailed, Reason: "declared before with another value of durable"})
			s.Judging("AMQP091-2.3.7-2")
			// A client that closes the whole connection instead has closed the channel with it (4.5), and still owes the answer.
			d.expectCloseOk("channel")
			d.finish() // the monitor sees any further use of the channel
		})

	for _, c := range []struct {
		class, id string
		own       func(command) bool
		ours      wire.Payload
	}{
		{"channel", "channel.close.stability", is[*wire.ChannelClose],
			&wire.ChannelClose{ReplyCode: wire.NotFound, ReplyText: "NOT_FOUND"}},
		{"connection", "connection.close.stability", is[*wire.ConnectionClose],
			&wire.ConnectionClose{ReplyCode: wire.ConnectionForced, ReplyText: "CONNECTION_FORCED"}},
	} {
		clientSpec("client/crossing-"+c.class+"-close", "answers a "+c.class+".close that crosses its own", cites(c.id), func(s *session) {
			d := s.newBroker()
			own := d.haltAt("sent "+c.class+".close", c.own)
			d.send(own.Channel, c.ours)
			d.expectCloseOk(c.class)
		})
	}
})
