package amqp091

import (
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/sim"
)

type clientQuirk = func(*clientParts)

func scripted(prepare func(*script)) clientQuirk {
	return func(p *clientParts) { p.prepare = append(p.prepare, prepare) }
}

func shimmed(wrap sim.Wrap) clientQuirk { return func(p *clientParts) { p.Wrap(wrap) } }

// clientSending changes one method on its way out, or drops it by returning false.
func clientSending[M wire.Payload](change func(s *script, cmd *Command, m M) bool) clientQuirk {
	return scripted(func(s *script) {
		send := s.Steps.Send
		s.Steps.Send = func(cmd Command) {
			if m, ok := cmd.Method.(M); !ok || change(s, &cmd, m) {
				send(cmd)
			}
		}
	})
}

func clientRewrites[M wire.Payload](change func(M)) clientQuirk {
	return clientSending(func(_ *script, _ *Command, m M) bool { change(m); return true })
}

func clientWithholds[M wire.Payload]() clientQuirk {
	return clientSending(func(*script, *Command, M) bool { return false })
}

// clientRepeats sends one method twice.
func clientRepeats[M wire.Payload]() clientQuirk {
	return clientSending(func(s *script, cmd *Command, _ M) bool { s.write(*cmd); return true })
}

// omits leaves one method out of the client's work.
func omits[M wire.Payload]() clientQuirk {
	return scripted(func(s *script) {
		s.todo = slices.DeleteFunc(s.todo, func(c Command) bool { _, ok := c.Method.(M); return ok })
	})
}

// clientRefuses raises an exception for the legal commands that when accepts.
func clientRefuses(when func(Command) bool) clientQuirk {
	return scripted(func(s *script) {
		s.Steps.Execute = func(cmd Command) *Exception {
			if when(cmd) {
				return refuse(wire.UnexpectedFrame, "not supported", "")
			}
			return s.execute(cmd)
		}
	})
}

func clientDefects(q *sim.Quirks[clientParts]) {
	defect := q.Defect
	defect("client-no-header", "starts with connection.start-ok", "AMQP091-4.2.2-1",
		clientSending(func(s *script, cmd *Command, _ *wire.ProtocolHeader) bool {
			cmd.Method = &wire.ConnectionStartOk{}
			return true
		}))
	defect("client-no-tune-ok", "opens the connection without tune-ok", "AMQP091-2.2.4-2", clientWithholds[*wire.ConnectionTuneOk]())
	defect("client-own-mechanism", "picks a mechanism that was not offered", "connection.start-ok.mechanism.validity",
		clientRewrites(func(m *wire.ConnectionStartOk) { m.Mechanism = "EXTERNAL" }))
	defect("client-own-locale", "picks a locale that was not offered", "AMQP091-connection.start-ok-1", clientRewrites(func(m *wire.ConnectionStartOk) { m.Locale = "de_DE" }))
	defect("client-anonymous", "sends no properties", "connection.start-ok.client-properties.required-fields",
		clientRewrites(func(m *wire.ConnectionStartOk) { m.ClientProperties = nil }))
	defect("client-spaced-header", "sends a header with a space in its name", "AMQP091-4.2.5.5-1", clientSending(func(_ *script, cmd *Command, _ *wire.BasicPublish) bool {
		cmd.Properties.Headers = wire.Table{{Name: "sensor id", Value: wire.Int32(1)}}
		return true
	}))
	defect("client-fixed-limits", "asks for its own limits, whatever the server proposes", "AMQP091-connection.tune-ok-1",
		clientRewrites(func(m *wire.ConnectionTuneOk) { m.FrameMax = 1 << 20 }))
	defect("client-tiny-frames", "asks for a frame-max of 512", "connection.tune-ok.frame-max.minimum", clientRewrites(func(m *wire.ConnectionTuneOk) { m.FrameMax = 512 }))
	defect("client-small-buffer", "closes on a frame over 2048 octets", "connection.tune-ok.frame-max.minimum", shimmed(chokes(func(frame []byte) bool { return len(frame) > 2048 })))
	defect("client-one-body-frame", "sends each body in one frame", "AMQP091-4.2.3-5",
		clientSending(func(s *script, _ *Command, _ *wire.BasicPublish) bool { s.frameMax = 0; return true }))
	defect("client-high-channel", "works on channel 100, whatever channel-max is", "AMQP091-2.3.3-3", scripted(func(s *script) {
		for i := range s.todo {
			s.todo[i].Channel *= 100
		}
	}))
	defect("client-no-decimals", "cannot read a decimal in a table", "AMQP091-4.2.5.5-3", clientRefuses(func(cmd Command) bool {
		m, ok := cmd.Method.(*wire.ConnectionStart)
		return ok && slices.ContainsFunc(m.ServerProperties, func(f wire.Field) bool { _, ok := f.Value.(wire.Decimal); return ok })
	}))
	defect("client-frame-per-read", "loses a frame that is split", "AMQP091-2.3.4-1", shimmed(framePerRead))
	defect("client-keeps-half-a-frame", "takes the start of a new connection for the rest of a frame that a cut has left unfinished", "AMQP091-2.3.4-1", shimmed(sim.KeepsHalfAPacket))
	defect("client-any-version", "goes on whatever version is offered", "connection.start.client-support", clientRefuses(func(cmd Command) bool {
		if m, ok := cmd.Method.(*wire.ConnectionStart); ok {
			m.VersionMajor, m.VersionMinor = 0, 9
		}
		return false
	}))

	defect("client-no-channel-open", "uses a channel without opening it", "AMQP091-2.2.5-1", clientSending(func(s *script, _ *Command, _ *wire.ChannelOpen) bool {
		s.Call(1, &wire.BasicPublish{})
		return false
	}))
	defect("client-opens-twice", "opens its channel twice", "channel.open.state", clientRepeats[*wire.ChannelOpen]())
	defect("client-uses-closed-channel", "goes on using a channel after its exception", "AMQP091-2.2.5-1", scripted(func(s *script) {
		s.OnCommand = func(cmd Command) {
			if _, closed := cmd.Method.(*wire.ChannelClose); closed {
				cmd.Method = &wire.QueueDeclareOk{}
			}
			s.react(cmd)
		}
	}))
	defect("client-no-flow-ok", "does not answer channel.flow", "channel.flow.bidirectional", clientWithholds[*wire.ChannelFlowOk]())
	defect("client-flows-regardless", "confirms a pause and goes on publishing", "AMQP091-channel.flow-1", clientRefuses(func(cmd Command) bool {
		if m, ok := cmd.Method.(*wire.ChannelFlow); ok {
			m.Active = true
		}
		return false
	}))
	defect("client-just-leaves", "closes the socket in place of connection.close", "AMQP091-2.3.7-1",
		clientSending(func(s *script, _ *Command, _ *wire.ConnectionClose) bool { s.Drop(); return false }))
	defect("client-no-channel-close-ok", "does not answer channel.close", "AMQP091-2.3.7-2 channel.close.stability", clientWithholds[*wire.ChannelCloseOk]())
	defect("client-no-connection-close-ok", "does not answer connection.close", "AMQP091-2.3.7-2 connection.close.stability", clientWithholds[*wire.ConnectionCloseOk]())
	defect("client-skips-bad-frames", "passes over any frame that it cannot use",
		"AMQP091-4.2.3-3 AMQP091-4.2.3-6 AMQP091-4.2.3-8 AMQP091-4.2.7-2 AMQP091-4.2.6.1-6 AMQP091-4.2.6-2",
		scripted(func(s *script) {
			s.Steps.Raise = func(cause Command, _ *Exception) { s.forget(cause.Channel) }
		}))
	defect("client-explains-framing-errors", "sends connection.close after a wrong frame-end or frame type", "AMQP091-4.2.3-2 AMQP091-4.2.3-3",
		scripted(func(s *script) {
			s.Steps.Raise = func(cause Command, e *Exception) { e.Scope = connectionScope; s.raise(cause, e) }
		}))
	defect("client-needs-one-body-frame", "takes a delivery only if its body is exactly one frame", "AMQP091-4.2.6.1-7 AMQP091-4.2.6.2-1",
		clientRefuses(func(cmd Command) bool {
			_, ok := cmd.Method.(*wire.BasicDeliver)
			return ok && (len(cmd.Body) == 0 || len(cmd.Body) > wire.FrameMinSize)
		}))
	defect("client-refuses-heartbeats", "wants no heartbeats, and raises 505 for one", "AMQP091-4.2.7-3 AMQP091-4.2.6-3", scripted(func(s *script) {
		s.Tune.Heartbeat = 0
		s.Steps.Receive = func(frame []byte) {
			s.receive(frame)
			if isHeartbeat(frame) {
				s.raise(Command{}, refuse(wire.UnexpectedFrame, "heartbeat", ""))
			}
		}
	}))
	defect("client-no-heartbeats", "agrees to heartbeats and sends none", "AMQP091-4.2.7-4", clientWithholds[*wire.Heartbeat]())
	defect("client-impatient", "drops the server before its heartbeat is due", "AMQP091-4.2.7-5", scripted(func(s *script) { s.patience = 0 }))
	defect("client-times-out-late", "drops a silent server only after 20 intervals", "AMQP091-4.2.7-5", scripted(func(s *script) { s.patience = 20 }))
	defect("client-stalls-on-heartbeat", "reads nothing more once a heartbeat has come", "AMQP091-4.2.7-3 AMQP091-4.2.6-3", scripted(func(s *script) {
		s.Tune.Heartbeat = 0
		var stalled bool
		s.Steps.Receive = func(frame []byte) {
			stalled = stalled || isHeartbeat(frame)
			if !stalled {
				s.receive(frame)
			}
		}
	}))

	defect("client-spaced-queue", "puts a space in a queue's name", "queue.declare.queue.syntax", clientRewrites(func(m *wire.QueueDeclare) { m.Queue += " 1" }))
	defect("client-spaced-exchange", "puts a space in an exchange's name", "exchange.declare.exchange.syntax", clientRewrites(func(m *wire.ExchangeDeclare) { m.Exchange += " 1" }))
	defect("client-own-exchange-type", "declares a type of its own outside x-", "AMQP091-3.1.10-1", clientRewrites(func(m *wire.ExchangeDeclare) { m.Type = "delayed" }))
	defect("client-slashed-topic", "publishes a topic key with slashes", "AMQP091-3.1.3.3-1", clientRewrites(func(m *wire.BasicPublish) { m.RoutingKey += "/1" }))
	defect("client-never-declares", "sends ahead, with blank queue names and no declare",
		"queue.bind.queue.queue-known queue.unbind.queue.queue-known queue.purge.queue.queue-known queue.delete.queue.queue-known",
		func(p *clientParts) { omits[*wire.QueueDeclare]()(p); sendsAhead(p) })
	defect("client-never-selects", "sends ahead, and commits and rolls back without tx.select", "tx.commit.transacted tx.rollback.transacted",
		func(p *clientParts) { omits[*wire.TxSelect]()(p); sendsAhead(p) })
	defect("client-consumes-twice", "starts two consumers under one tag", "basic.consume.consumer-tag.01", scripted(func(s *script) {
		s.todo = append(s.todo, s.todo[len(s.todo)-1])
	}))
	defect("client-acks-twice", "acknowledges each delivery twice", "basic.ack.multiple.exists", clientRepeats[*wire.BasicAck]())
	defect("client-acks-elsewhere", "acknowledges on a new channel", "domain.delivery-tag.channel-local", clientSending(func(s *script, cmd *Command, _ *wire.BasicAck) bool {
		cmd.Channel++
		s.Call(cmd.Channel, &wire.ChannelOpen{})
		return true
	}))
}

// sendsAhead sends all of the client's work as soon as its channel is open.
var sendsAhead = scripted(func(s *script) {
	s.OnCommand = func(cmd Command) {
		if _, open := cmd.Method.(*wire.ChannelOpenOk); !open {
			s.react(cmd)
			return
		}
		for _, next := range s.todo {
			s.Send(next)
		}
		s.todo = nil
	}
})
