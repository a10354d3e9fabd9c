package amqp091

import (
	"bytes"
	"slices"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/sim"
)

func brokerVariants(q *sim.Quirks[Broker]) {
	variant := q.Variant
	variant("answers-late", "sends everything, and closes, after a delay", wrapping(sim.Late(150*time.Millisecond)))
	variant("resets-late", "ends connections with a reset, three seconds after it has decided to", wrapping(func(s *sim.Shim) {
		s.OnClose = func(bool) { s.After(3*time.Second, s.Port.Reset) }
	}))
	variant("other-reading", "takes the other side wherever the text contradicts itself", all(
		raisesAs(connectionScope, wire.CommandInvalid, unreadable, wire.RuleHeartbeatChannel),
		raisesAs(connectionScope, wire.UnexpectedFrame, unreadable, wire.RuleContentClass),
		raisesAs(connectionScope, wire.SyntaxError, noCurrentQueue),
		raisesAs(connectionScope, wire.NotFound, noExchange, "queue.unbind"),
		raisesAs(channelScope, wire.PreconditionFailed, inequivalent, "type"),
		raising(func(c *call, e *Exception) bool { // a method aborts a body
			if a := c.partial[c.Channel]; e.Reason != missingContent || !a.headed {
				return true
			}
			c.forget(c.Channel)
			return c.proceed() != nil
		}),
		before(func(c *call, m *wire.QueueDeclare) {
			if q := c.host.queues[m.Queue]; q != nil {
				m.AutoDelete = q.AutoDelete
			}
		})))
	variant("own-ways", "adds a header, uses small body frames, favours its first consumer and confirms in batches", all(
		sending(func(c *Conn, cmd *Command, _ *wire.BasicDeliver) bool {
			cmd.Properties.Headers = cmd.Properties.Headers.With("via", wire.LongString("broker"))
			return true
		}),
		wrapping(garbling(wire.TypeContentBody, func(frame []byte) []byte {
			if len(frame) <= wire.Overhead+1 {
				return frame
			}
			rest := bytes.Clone(frame)
			return append(payloadOf(func(p []byte) []byte { return p[:1] })(frame), payloadOf(func(p []byte) []byte { return p[1:] })(rest)...)
		})),
		rewrites(func(m *wire.BasicAck) { m.Multiple = true }),
		func(b *Broker) { b.parts.pick = func(e *entry) *consumer { e.queue.turn = 0; return pick(e) } }))
	variant("routes-late", "queues a message a moment after it has answered later requests", func(b *Broker) {
		var waiting []*entry
		enqueueUpTo := func(last *entry) { // so that none overtakes another
			for slices.Contains(waiting, last) {
				first := waiting[0]
				waiting = waiting[1:]
				enqueue(first)
			}
		}
		b.parts.enqueue = func(e *entry) {
			waiting = append(waiting, e)
			if e.origin != nil && slices.ContainsFunc(inOrder(e.origin.channels), func(ch *channel) bool { return ch.confirming }) {
				enqueueUpTo(e)
				return
			}
			b.clock.After(50*time.Millisecond, func() { enqueueUpTo(e) })
		}
	})
	variant("bare", "has no limits, no extensions and no optional methods, and waits four heartbeats", all(
		func(b *Broker) { b.Tune = wire.ConnectionTune{} },
		rewrites(func(m *wire.ConnectionStart) { m.ServerProperties = m.ServerProperties.Without("capabilities") }),
		refuses(wire.NotImplemented, every[*wire.BasicRecoverAsync]),
		func(b *Broker) { b.parts.accept = func(c *Conn) { c.patience = 4 } }))
	variant("small-limits", "proposes two channels and frames of 4096 octets, and takes no body over 12 KiB", all(
		func(b *Broker) { b.Tune.ChannelMax, b.Tune.FrameMax = 2, wire.FrameMinSize },
		refuses(wire.ContentTooLarge, func(c *call, _ *wire.BasicPublish) bool { return len(c.Body) > 3*wire.FrameMinSize })))
	variant("refuses-short-heartbeat", "takes no heartbeat under ten seconds",
		refuses(wire.NotAllowed, func(_ *call, m *wire.ConnectionTuneOk) bool { return m.Heartbeat > 0 && m.Heartbeat < 10 }))
	variant("closes-sooner", "drops a client that has been silent for more than one interval", func(b *Broker) { b.parts.accept = func(c *Conn) { c.patience = 1 } })
}

func clientVariants(q *sim.Quirks[clientParts]) {
	q.Variant("client-closes-sooner", "drops a server that has been silent for more than one interval", scripted(func(s *script) { s.patience = 1 }))
	q.Variant("client-late", "sends everything after a delay", func(p *clientParts) { p.Wrap(sim.Late(150 * time.Millisecond)) })
	q.Variant("client-resets", "ends its connection with a reset", func(p *clientParts) { p.Wrap(sim.ClosesWithReset) })
	q.Variant("client-one-thing-at-a-time", "deals with channel.flow only when the reply that it awaits has come", scripted(func(s *script) {
		var flows []Command
		s.Steps.Execute = func(cmd Command) *Exception {
			if _, flow := cmd.Method.(*wire.ChannelFlow); flow && s.waiting {
				flows = append(flows, cmd)
				return nil
			}
			for ; len(flows) > 0; flows = flows[1:] {
				s.execute(flows[0])
			}
			return s.execute(cmd)
		}
	}))
	q.Variant("client-defers", "leaves the limits to the server, wants no heartbeat and acknowledges with multiple", func(p *clientParts) {
		clientRewrites(func(m *wire.ConnectionTuneOk) { *m = wire.ConnectionTuneOk{} })(p)
		clientRewrites(func(m *wire.BasicAck) { m.Multiple = true })(p)
		scripted(func(s *script) { s.Tune.Heartbeat = 0 })(p)
	})
}
