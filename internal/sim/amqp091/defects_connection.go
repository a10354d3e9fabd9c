package amqp091

import (
	"bytes"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/sim"
)

// negotiationDefects adds the defects of negotiation.
func negotiationDefects(q *sim.Quirks[Broker]) {
	defect := q.Defect
	defect("skips-tune", "opens the connection without proposing limits", "AMQP091-2.2.4-2 AMQP091-2.3.3-2",
		sending(func(_ *Conn, cmd *Command, _ *wire.ConnectionTune) bool {
			cmd.Method = &wire.ConnectionOpenOk{}
			return true
		}))
	defect("answers-strangers-in-text", "answers an unknown protocol with a line of text", "AMQP091-4.2.2-2",
		wrapping(garbling(wire.TypeProtocolHeader, func([]byte) []byte { return []byte("HTTP/1.1 400 Bad Request\r\n\r\n") })))
	defect("keeps-strangers", "answers an unknown protocol with its own header, and leaves the socket open", "AMQP091-4.2.2-2",
		wrapping(func(s *sim.Shim) { s.OnClose = func(bool) {} }))
	defect("ignores-wrong-password", "says nothing to a login that it refuses", "AMQP091-2.2.4-1",
		raising(func(_ *call, e *Exception) bool { return e.Reason != loginRefused }))
	defect("no-english", "offers only the locale de_DE", "connection.start.locales.required-support",
		rewrites(func(m *wire.ConnectionStart) { m.Locales = "de_DE" }))
	defect("nameless-product", "leaves its product out of its properties", "connection.start.server-properties.required-fields",
		rewrites(func(m *wire.ConnectionStart) { m.ServerProperties = m.ServerProperties.Without("product") }))
	defect("spaced-property", "has a property with a space in its name", "AMQP091-4.2.5.5-1",
		rewrites(func(m *wire.ConnectionStart) {
			m.ServerProperties = m.ServerProperties.With("cluster name", wire.Void{})
		}))
	defect("mute-on-wrong-header", "closes without its own protocol header", "connection.start.protocol-name AMQP091-4.2.2-2",
		withholds[*wire.ProtocolHeader]())
	defect("claims-higher-version", "answers with version 3-0", "connection.start.server-support", all(
		sending(func(_ *Conn, cmd *Command, _ *wire.ProtocolHeader) bool {
			cmd.Method = &wire.ProtocolHeader{Major: 3}
			return true
		})))
	defect("starts-with-version-1", "proposes version 1-9 in connection.start", "connection.start.server-support",
		rewrites(func(m *wire.ConnectionStart) { m.VersionMajor = 1 }))
	defect("explains-failed-handshakes", "sends connection.close where it must close without a word",
		"connection.start-ok.mechanism.validity AMQP091-2.2.4-1 AMQP091-2.2.4-2 connection.tune-ok.frame-max.upper-limit connection.tune-ok.channel-max.upper-limit",
		raising(func(c *call, e *Exception) bool {
			if c.stage < running && e.Reason != wrongProtocol {
				c.Send((&Exception{Scope: connectionScope, Code: e.Code, Reason: e.Reason}).close(c.Command))
			}
			return true
		}))
	defect("any-password", "lets in any credentials", "AMQP091-2.2.4-3", func(b *Broker) {
		b.parts.admit = func(*Conn, sim.Login) bool { return true }
	})
	defect("small-login-buffer", "closes on a frame over 2048 octets before tuning", "connection.tune.frame-max.minimum",
		wrapping(chokes(func(frame []byte) bool { return len(frame) > 2048 && bytes.Contains(frame, []byte("PLAIN")) })))
	defect("proposes-tiny-frames", "proposes a frame-max of 2048", "connection.tune.frame-max.minimum", func(b *Broker) { b.Tune.FrameMax = 2048 })
	defect("frame-min-8192", "refuses a frame-max under 8192", "connection.tune-ok.frame-max.minimum",
		refuses(wire.NotAllowed, func(_ *call, m *wire.ConnectionTuneOk) bool { return m.FrameMax < 8192 }))
	defect("any-frame-max", "agrees to a frame-max under 4096", "connection.tune-ok.frame-max.minimum",
		before(func(_ *call, m *wire.ConnectionTuneOk) { m.FrameMax = max(m.FrameMax, wire.FrameMinSize) }))
	defect("reopens-connection", "answers a second connection.open", "AMQP091-3.1.2-1", overlooks(outOfSequence, "connection.open"))
	defect("one-vhost", "puts every client in the same virtual host", "connection.open.virtual-host.separation connection.open.virtual-host.security",
		func(b *Broker) { b.parts.host = func(string) *host { return b.host("/") } })
}

// channelDefects adds the defects of channels, closing and exceptions.
func channelDefects(q *sim.Quirks[Broker]) {
	defect := q.Defect
	defect("reopens-channel", "answers channel.open on an open channel", "channel.open.state", overlooks(alreadyOpen))
	defect("serves-unopened-channel", "answers on a channel that was never opened", "AMQP091-2.3.6-2 AMQP091-2.2.5-1", overlooks(notOpen))
	defect("drops-on-error", "closes the socket in place of a connection exception", "AMQP091-2.3.7-1", raisesAs(socketScope, 0, notOpen))
	defect("leaks-channels", "never frees the number of a closed channel", "AMQP091-2.2.5-1",
		after(func(c *call, _ *wire.ChannelClose) { c.channels[c.Channel] = c.ch }))
	defect("no-channel-max", "opens channels past channel-max", "AMQP091-2.3.3-1 AMQP091-2.3.3-3",
		after(func(c *call, _ *wire.ConnectionTuneOk) { c.channelMax = 0 }))
	defect("starts-paused", "keeps a new channel paused", "channel.flow.initial-state",
		after(func(c *call, _ *wire.ChannelOpen) { c.channels[c.Channel].paused = true }))
	defect("flows-regardless", "confirms a pause and goes on delivering", "AMQP091-channel.flow-1",
		after(func(c *call, _ *wire.ChannelFlow) { c.ch.paused = false }))
	defect("no-flow-ok", "never answers channel.flow", "channel.flow.bidirectional", withholds[*wire.ChannelFlowOk]())
	defect("no-channel-close-ok", "never answers channel.close", "AMQP091-2.3.7-2 channel.close.stability", withholds[*wire.ChannelCloseOk]())
	defect("no-connection-close-ok", "never answers connection.close", "AMQP091-2.3.7-2 connection.close.stability", withholds[*wire.ConnectionCloseOk]())
	defect("works-while-closing", "carries out declares after it has sent a close", "channel.close.stability connection.close.stability", func(b *Broker) {
		execute := b.Steps.Execute
		b.Steps.Execute = func(c *Conn, cmd Command) *Exception {
			if m, ok := cmd.Method.(*wire.QueueDeclare); ok && (c.stage == closing || c.channels[cmd.Channel] != nil && c.channels[cmd.Channel].closing) {
				c.addQueue(*m)
			}
			return execute(c, cmd)
		}
	})
	defect("empty-for-missing", "answers get-empty for a queue that does not exist", "AMQP091-2.3.6-1", overlooks(noQueue, "basic.get"))
	defect("hard-errors-only", "closes the connection for a channel's exception", "AMQP091-4.8.1-1 AMQP091-2.3.6-1",
		raising(func(_ *call, e *Exception) bool { e.Scope = max(e.Scope, connectionScope); return true }))
	defect("blames-no-method", "leaves the class and method ids out of an exception", "AMQP091-channel.close-1",
		rewrites(func(m *wire.ChannelClose) { m.ClassID, m.MethodID = 0, 0 }))
	defect("answers-no-wait", "answers a queue.declare that has no-wait set", "AMQP091-no-wait-1 AMQP091-3.2.1-2",
		before(func(_ *call, m *wire.QueueDeclare) { m.NoWait = false }))
}

// framingDefects adds the defects of framing.
func framingDefects(q *sim.Quirks[Broker]) {
	defect := q.Defect
	for _, d := range []struct{ name, what, duty, rule string }{
		{"frame-end", "a wrong frame-end", "AMQP091-4.2.3-3", wire.RuleFrameEnd},
		{"misplaced-close", "a connection method on a channel", "AMQP091-4.2.3-8", wire.RuleConnectionChannel},
		{"misplaced-heartbeat", "a heartbeat on a channel", "AMQP091-4.2.7-2", wire.RuleHeartbeatChannel},
		{"misplaced-content", "content on channel 0", "AMQP091-4.2.6.1-6", wire.RuleContentChannel},
		{"misplaced-method", "a channel's method on channel 0", "AMQP091-2.3.6-2", wire.RuleMethodChannel},
		{"content-class", "a content header of another class", "AMQP091-4.2.6.1-2", wire.RuleContentClass},
		{"unknown-method", "an unknown method", "AMQP091-2.3.6-2", wire.RuleMethodID},
		{"short-method", "a method that lacks arguments", "AMQP091-2.3.6-2", wire.RuleArguments},
	} {
		defect("skips-"+d.name, "passes over "+d.what, d.duty+" "+d.rule, overlooks(unreadable, d.rule))
	}
	defect("explains-framing-errors", "sends connection.close after a wrong frame-end or frame type", "AMQP091-4.2.3-2 AMQP091-4.2.3-3 "+wire.RuleFrameType,
		raisesAs(connectionScope, wire.FrameError, unreadable, wire.RuleFrameEnd, wire.RuleFrameType))
	defect("skips-oversized", "passes over a frame that is larger than frame-max", "AMQP091-4.2.3-6 AMQP091-4.2.3-5", overlooks(oversized))
	defect("skips-stray-content", "passes over content that is out of place or missing", "AMQP091-4.2.6-2 AMQP091-4.2.6-1",
		all(overlooks(strayContent), overlooks(missingContent)))
	defect("one-body-frame", "sends each body in one frame, whatever frame-max is", "AMQP091-4.2.3-5",
		after(func(c *call, _ *wire.ConnectionTuneOk) { c.frameMax = 0 }))
	defect("publishes-half", "routes the part of a body that has come when its content is cut off", "AMQP091-4.2.6-1 AMQP091-4.2.6-2", func(b *Broker) {
		b.parts.release = func(c *Conn) {
			for _, a := range inOrder(c.partial) {
				if ch := c.channels[a.Channel]; ch != nil {
					ch.execute(a.Command)
				}
			}
			c.release()
		}
	})
	defect("frame-per-read", "takes each read for one whole frame", "AMQP091-2.3.4-1", wrapping(framePerRead))
	defect("one-publish-per-read", "loses its place when a read holds a second publish", "AMQP091-2.3.4-1", wrapping(func(s *sim.Shim) {
		chokes(func(frame []byte) bool {
			return s.Port.Info().MergedIn && wire.Format{}.Type(codec.Client, frame) == "basic.publish"
		})(s)
	}))
	defect("one-content-at-a-time", "keeps one unfinished content for the whole connection", "AMQP091-4.2.6-3", func(b *Broker) {
		b.Steps.Receive = func(c *Conn, packet []byte) {
			if c.format.Type(codec.Client, packet) == "basic.publish" {
				clear(c.partial)
			}
			c.receive(packet)
		}
	})
	defect("needs-a-body", "refuses a content with no body frame", "AMQP091-4.2.6.1-7",
		refuses(wire.UnexpectedFrame, func(c *call, _ *wire.BasicPublish) bool { return len(c.Body) == 0 }))
	defect("first-frame-only", "keeps only the first frame's worth of a body", "AMQP091-4.2.6.2-1",
		before(func(c *call, _ *wire.BasicPublish) { c.Body = c.Body[:min(len(c.Body), c.frameMax-wire.Overhead)] }))
	defect("chokes-on-heartbeat", "closes the connection on a heartbeat", "AMQP091-4.2.7-3", wrapping(chokes(isHeartbeat)))
	defect("no-heartbeats", "sends no heartbeats", "AMQP091-4.2.7-4", withholds[*wire.Heartbeat]())
	defect("waits-for-ever", "never drops a silent client", "AMQP091-4.2.7-5", func(b *Broker) { b.parts.accept = func(c *Conn) { c.patience = 1000 } })
	defect("times-out-late", "drops a silent client only after 20 intervals", "AMQP091-4.2.7-5", func(b *Broker) { b.parts.accept = func(c *Conn) { c.patience = 20 } })
	defect("heartbeats-only", "counts nothing but heartbeats as a sign of life", "AMQP091-4.2.7-5", func(b *Broker) {
		b.Steps.Receive = func(c *Conn, packet []byte) {
			c.receive(packet)
			if c.stage == running && !isHeartbeat(packet) {
				c.heard = 0
			}
		}
	})
	defect("strings-only", "reads no table value but a long string", "AMQP091-4.2.5.5-3 AMQP091-4.2.5.1-1",
		refuses(wire.SyntaxError, func(c *call, _ *wire.BasicPublish) bool {
			return slices.ContainsFunc(c.Properties.Headers, func(f wire.Field) bool { _, ok := f.Value.(wire.LongString); return !ok })
		}))
	defect("alters-binary-strings", "ends a header's string at its first zero octet", "AMQP091-3.1.1-2", before(func(c *call, _ *wire.BasicPublish) {
		for i, f := range c.Properties.Headers {
			if s, ok := f.Value.(wire.LongString); ok {
				text, _, _ := strings.Cut(string(s), "\x00")
				c.Properties.Headers[i].Value = wire.LongString(text)
			}
		}
	}))
	defect("any-field-name", "accepts an invalid field name", "AMQP091-4.2.5.5-2", overlooks(illegalField))

	// These send frames that the decoder refuses.
	const payloadAt = wire.Overhead - 1
	for _, d := range []struct {
		name, what, rule, kind string
		change                 func([]byte) []byte
	}{
		{"frame-end", "ends a frame with 0x00", wire.RuleFrameEnd, "channel.open-ok", octet(-1, 0)},
		{"frame-type", "gives heartbeats the type 4", wire.RuleFrameType, wire.TypeHeartbeat, octet(0, 4)},
		{"sender", "echoes channel.open", wire.RuleSender, "channel.open-ok", payloadOf(func([]byte) []byte { return []byte{0, 20, 0, 10, 0} })},
		{"connection-channel", "sends connection.open-ok on channel 1", wire.RuleConnectionChannel, "connection.open-ok", octet(2, 1)},
		{"method-channel", "sends channel.open-ok on channel 0", wire.RuleMethodChannel, "channel.open-ok", octet(2, 0)},
		{"method-id", "gives channel.open-ok a wrong method id", wire.RuleMethodID, "channel.open-ok", octet(payloadAt+3, 12)},
		{"arguments", "leaves the reserved field out of channel.open-ok", wire.RuleArguments, "channel.open-ok", payloadOf(func(p []byte) []byte { return p[:4] })},
		{"short-string", "ends a consumer tag with a zero octet", wire.RuleShortString, "basic.consume-ok", octet(-2, 0)},
		{"field-type", "writes a table value of an unknown type", wire.RuleTable, "connection.start", replacing("productS", "productZ")},
		{"duplicate-field", "has a property twice", wire.RuleDuplicateField, "connection.start", replacing("version", "product")},
		{"content-class", "gives content headers the class 0", wire.RuleContentClass, wire.TypeContentHeader, octet(payloadAt+1, 0)},
		{"weight", "gives content headers a weight", wire.RuleWeight, wire.TypeContentHeader, octet(payloadAt+3, 1)},
		{"properties", "announces a property that it does not send", wire.RuleProperties, wire.TypeContentHeader, octet(payloadAt+13, 4)},
		{"content-channel", "sends bodies on channel 0", wire.RuleContentChannel, wire.TypeContentBody, octet(2, 0)},
		{"heartbeat-channel", "sends heartbeats on channel 1", wire.RuleHeartbeatChannel, wire.TypeHeartbeat, octet(2, 1)},
		{"heartbeat-payload", "gives heartbeats a payload", wire.RuleHeartbeatPayload, wire.TypeHeartbeat, payloadOf(func([]byte) []byte { return []byte{0} })},
		{"body-size", "announces an empty body and sends one", "AMQP091-4.2.6-1", wire.TypeContentHeader, octet(payloadAt+11, 0)},
	} {
		defect("writes-wrong-"+d.name, d.what, d.rule, wrapping(garbling(d.kind, d.change)))
	}
}

func isHeartbeat(frame []byte) bool { return frame[0] == wire.FrameHeartbeat }

func replacing(old, with string) func([]byte) []byte {
	return func(frame []byte) []byte { return bytes.Replace(frame, []byte(old), []byte(with), 1) }
}

// framePerRead acts out a parser that takes each read for one frame.
func framePerRead(s *sim.Shim) {
	chokes(func([]byte) bool { return s.Port.Info().SplitIn || s.Port.Info().MergedIn })(s)
}
