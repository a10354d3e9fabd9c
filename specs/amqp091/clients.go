package amqp091

import (
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/netem"
	peers "github.com/mqdrill/mqdrill/sim/amqp091"
	golden "github.com/mqdrill/mqdrill/vectors/amqp091"
)

// greeting changes the broker's connection.start.
func (d *Device) greeting(change func(*wire.ConnectionStart)) *Device {
	d.Sending = func(c command) bool {
		if start, ok := c.Method.(*wire.ConnectionStart); ok {
			change(start)
		}
		return false
	}
	return d
}

func (d *Device) logsIn() {
	d.Does("sent the protocol header", is[*wire.ProtocolHeader])
	d.Answers("connection.start-ok", is[*wire.ConnectionStartOk])
}

var _ = Describe("2.2.4 The connection class", func() {
	for _, c := range []struct {
		slug, title string
		ids         []string
	}{
		{"handshake", "sends the header, start-ok, tune-ok and open in turn", []string{wire.RuleProtocolHeader, ruleHandshake}},
		{"choices", "picks a mechanism and a locale that were offered", []string{ruleMechanism, ruleClientLocale}},
		{"properties", "names its product, version and platform", []string{ruleClientProperties}},
	} {
		ClientSpec("client/"+c.slug, c.title, cites(c.ids...), func(s *Session) {
			s.Device().Connect().Does("logged in", is[*wire.ConnectionOpen])
			s.Witness(c.ids...)
		})
	}
	ClientSpec("client/limits", "keeps within the lowest limits that a broker may propose",
		cites(ruleLowersLimits).Also(ruleChannelMax, ruleFrameMax), func(s *Session) {
			d := s.Device()
			d.Broker.Tune.ChannelMax, d.Broker.Tune.FrameMax = 4, wire.FrameMinSize
			d.Connect().Does("logged in", is[*wire.ConnectionStartOk])
			// A client that cannot work within the limits may leave.
			d.Does("accepted a frame-max of 4096", is[*wire.ConnectionTuneOk])
			d.FinishAll()
			s.Witness(ruleLowersLimits)
		})
	ClientSpec("client/large-start", "accepts a frame of 4096 octets before tuning", cites(ruleAgreedMinimum), func(s *Session) {
		s.Device().greeting(func(m *wire.ConnectionStart) { padded(s.format, m, &m.ServerProperties) }).Connect().logsIn()
	})
	ClientSpec("client/field-types", "reads every type of field", cites(wire.RuleTable), func(s *Session) {
		s.Device().greeting(func(m *wire.ConnectionStart) {
			m.ServerProperties = slices.Concat(golden.Values(s.format), m.ServerProperties)
		}).Connect().logsIn()
	})
	ClientSpec("client/split-frames", "reads a frame that comes in pieces", cites("AMQP091-2.3.4-1"), func(s *Session) {
		d := s.Device().Connect(netem.Split(fromServer("connection.start"), 5), netem.Split(fromServer("connection.tune"), 0))
		d.logsIn()
		d.Answers("connection.tune-ok", is[*wire.ConnectionTuneOk])
	})
	ClientSpec("client/lower-version", "closes without a word when offered version 0-1", cites("connection.start.client-support"), func(s *Session) {
		d := s.Device().greeting(func(m *wire.ConnectionStart) { m.VersionMinor = 1 }).Connect()
		d.Does("sent the protocol header", is[*wire.ProtocolHeader])
		s.Refuses(d.Reaction(), withoutAWord)
	})
})

var _ = Describe("2.2.5 The channel class", func() {
	ClientSpec("client/requests", "works on open channels only, and asks for nothing that is forbidden", cites(ruleChannelOpen), func(s *Session) {
		d := s.Device().Connect()
		d.Does("used a channel", func(c command) bool { return isRequest(c) || is[*wire.BasicPublish](c) })
		d.FinishAll()
		s.Witness(ruleChannelOpen)
	})
	for _, c := range []struct {
		slug, title, kind string
		ids               []string
	}{
		{"queue-names", "gives its queues legal names", "queue", []string{ruleQueueName}},
		{"exchange-names", "gives its exchanges legal names and types", "exchange", []string{ruleExchangeName, ruleTypePrefix}},
	} {
		ClientSpec("client/"+c.slug, c.title, cites(c.ids...), func(s *Session) {
			d := s.Device().Connect()
			d.Does("opened a channel", is[*wire.ChannelOpen])
			if d.FinishAll(); !s.Witnessed(c.ids[0]) {
				s.NA("the device declares no %s", c.kind)
			}
		})
	}
	ClientSpec("client/field-names", "keeps to the rule for field names", cites(ruleFieldName).When(dialect, letter), func(s *Session) {
		d := s.Device().Connect()
		d.Does("logged in", is[*wire.ConnectionStartOk])
		d.Finish()
		s.Witness(ruleFieldName)
	})
	ClientSpec("client/flow", "answers channel.flow, and publishes nothing while it is paused",
		cites("channel.flow.bidirectional").Also("AMQP091-channel.flow-1"), func(s *Session) {
			d := s.Device()
			request := d.Halt("made a request before it published", isRequest)
			d.Send(request.Channel, &wire.ChannelFlow{})
			d.Answers("channel.flow-ok", is[*wire.ChannelFlowOk])
			d.Before = nil
			d.Broker.Steps.Execute(d.conn, request)
			publishes := func(c command) bool { return c.Channel == request.Channel && is[*wire.BasicPublish](c) }
			if _, early := d.Within(s.Quiet(), publishes); early {
				s.Check("AMQP091-channel.flow-1", false, "no content while paused", "basic.publish")
				return
			}
			d.Send(request.Channel, &wire.ChannelFlow{Active: true})
			if _, resumed := d.Within(s.Quiet(), publishes); resumed {
				s.Check("AMQP091-channel.flow-1", true, "", "")
			}
		})
})

var _ = Describe("2.3.7 Closing channels and connections", func() {
	ClientSpec("client/orderly-close", "ends its connection with the close handshake", cites("AMQP091-2.3.7-1"), func(s *Session) {
		d := s.Device().Connect()
		d.Does("opened a channel", is[*wire.ChannelOpen])
		_, closed := d.Within(s.Initiative(), is[*wire.ConnectionClose])
		if !closed && !d.hungUp() {
			s.Idle("ended its connection")
		}
		s.Require(closed, "connection.close", "it closed the socket")
	})
	ClientSpec("client/connection-exception", "answers connection.close", cites("AMQP091-2.3.7-2"), func(s *Session) {
		d := s.Device()
		d.Halt("opened a channel", is[*wire.ChannelOpen])
		d.Send(0, &wire.ConnectionClose{ReplyCode: wire.ConnectionForced, ReplyText: "CONNECTION_FORCED - shutting down"})
		_, ok := d.Within(s.Patience(), is[*wire.ConnectionCloseOk])
		s.Require(ok, "connection.close-ok", "it did not come")
	})
	ClientSpec("client/redeclare-refused", "answers a 406 with close-ok, and stops using that channel",
		cites("AMQP091-2.3.7-2", ruleChannelOpen), func(s *Session) {
			d := s.Device()
			declare := d.Halt("declared a queue or an exchange", func(c command) bool {
				return isRequest(c) && (is[*wire.QueueDeclare](c) || is[*wire.ExchangeDeclare](c))
			})
			d.Before = nil
			d.Broker.Steps.Raise(d.conn, declare, &peers.Exception{Code: wire.PreconditionFailed, Reason: "declared before with another value of durable"})
			s.Judging("AMQP091-2.3.7-2")
			// A client that closes the whole connection instead has closed the channel with it (4.5), and still owes the answer.
			_, ok := d.Within(s.Patience(), is[*wire.ChannelCloseOk])
			s.Require(ok, "channel.close-ok", "it did not come")
			d.Finish() // the monitor sees any further use of the channel
		})
	for _, c := range []struct {
		class, id string
		own       func(command) bool
		ours      wire.Payload
		answer    func(command) bool
	}{
		{"channel", "channel.close.stability", is[*wire.ChannelClose],
			&wire.ChannelClose{ReplyCode: wire.NotFound, ReplyText: "NOT_FOUND"}, is[*wire.ChannelCloseOk]},
		{"connection", "connection.close.stability", is[*wire.ConnectionClose],
			&wire.ConnectionClose{ReplyCode: wire.ConnectionForced, ReplyText: "CONNECTION_FORCED"}, is[*wire.ConnectionCloseOk]},
	} {
		ClientSpec("client/crossing-"+c.class+"-close", "answers a "+c.class+".close that crosses its own", cites(c.id), func(s *Session) {
			d := s.Device()
			d.Send(d.Halt("sent "+c.class+".close", c.own).Channel, c.ours)
			_, ok := d.Within(s.Patience(), c.answer)
			s.Require(ok, c.class+".close-ok", "it did not come")
		})
	}
})

var _ = Describe("4.2.3 General frame format", func() {
	// provoke answers the device's first request on a channel with some frames.
	provoke := func(s *Session, frames func(channel uint16) []byte, acceptable ...refusal) {
		d := s.Device()
		d.Broker.Tune.FrameMax = smallFrames
		request := d.Halt("made a request on a channel", isRequest)
		d.socket.Send(frames(request.Channel))
		// A device that has passed over them shows it by going on after its answer.
		if !s.Wait(2*s.Quiet(), func() bool { return len(d.got) > 0 || d.ended() }) {
			d.Before = nil
			d.Broker.Steps.Execute(d.conn, request)
			d.got = nil
		}
		s.Refuses(d.Reaction(), acceptable...)
	}
	for _, b := range breaches {
		ClientSpec("client/"+b.slug, b.title, b.traits, func(s *Session) {
			provoke(s, func(channel uint16) []byte { return b.frames(s.format, channel) }, b.acceptable...)
		})
	}
	ClientSpec("client/over-frame-max", "raises 501 for a frame over frame-max", cites("AMQP091-4.2.3-6").Enforces(ruleFrameMax), func(s *Session) {
		provoke(s, func(channel uint16) []byte {
			returned := &wire.BasicReturn{ReplyCode: wire.NoConsumers, ReplyText: "NO_CONSUMERS"}
			return s.format.Encode(channel, wire.Content(returned, wire.Properties{}, make([]byte, 2*smallFrames), 0)...)
		}, exception(wire.FrameError))
	})
})

// consuming waits until the device has a consumer that acknowledges, and returns the start of a delivery to it.
func (d *Device) consuming() (channel uint16, deliver *wire.BasicDeliver) {
	var tag string
	d.Sending = func(c command) bool {
		if ok, is := c.Method.(*wire.BasicConsumeOk); is && tag == "" {
			tag = ok.ConsumerTag
		}
		return false
	}
	cmd := d.Connect().Does("started a consumer that acknowledges", func(c command) bool {
		m, ok := c.Method.(*wire.BasicConsume)
		return ok && !m.NoAck
	})
	m := cmd.Method.(*wire.BasicConsume)
	if m.ConsumerTag != "" {
		tag = m.ConsumerTag
	}
	d.Before = func(c command) bool { return isSettlement(c) } // the broker knows nothing of the delivery
	return cmd.Channel, &wire.BasicDeliver{ConsumerTag: tag, DeliveryTag: 1, RoutingKey: m.Queue}
}

func isSettlement(c command) bool { return isConfirm(c) || is[*wire.BasicReject](c) }

var _ = Describe("4.2.6 Content framing", func() {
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
		ClientSpec("client/"+c.slug, c.title, cites(c.id).Does(peers.Consume), func(s *Session) {
			d := s.Device()
			channel, deliver := d.consuming()
			d.Send(channel, deliver)
			for _, p := range c.content {
				if _, beat := p.(*wire.Heartbeat); beat {
					d.Send(0, p)
				} else {
					d.Send(channel, p)
				}
			}
			// When to acknowledge is the application's affair; to fail over a legal delivery is not.
			cmd, ok := d.Within(s.Initiative(), func(c command) bool { return isSettlement(c) || is[*wire.ConnectionClose](c) })
			if m, closed := cmd.Method.(*wire.ConnectionClose); ok && closed {
				s.Require(m.ReplyCode == wire.ReplySuccess, "the delivery to be taken", "%s", describe(m))
			}
			if !ok || !isSettlement(cmd) {
				s.Idle("acknowledged a delivery")
			}
			d.Finish()
		})
	}
})

// idling proposes a heartbeat, in seconds, and returns the interval that the device, by now a consumer, has agreed.
func (d *Device) idling(proposed uint16) time.Duration {
	const longest = 30
	d.Broker.Tune.Heartbeat = proposed
	seconds := d.Connect().Does("logged in", is[*wire.ConnectionTuneOk]).Method.(*wire.ConnectionTuneOk).Heartbeat
	if seconds == 0 {
		d.s.NA("the device wants no heartbeat")
	} else if seconds > longest {
		d.s.Skip("the device asks for a heartbeat of %d s: set it to %d s or less", seconds, longest)
	}
	d.Does("started a consumer", is[*wire.BasicConsume])
	return time.Duration(seconds) * time.Second
}

var _ = Describe("4.2.7 Heartbeat frames", func() {
	ClientSpec("client/heartbeat-discarded", "discards a heartbeat that was not agreed", cites("AMQP091-4.2.7-3"), func(s *Session) {
		d := s.Device()
		d.Broker.Tune.Heartbeat = 0
		request := d.Halt("opened a channel", is[*wire.ChannelOpen])
		d.Send(0, &wire.Heartbeat{})
		_, reacted := d.Within(s.Quiet(), is[*wire.ConnectionClose])
		s.Require(!reacted && !d.ended(), "the connection to go on", "it was closed")
		d.Before = nil
		d.Broker.Steps.Execute(d.conn, request)
		d.Does("used its channel", func(c command) bool { return c.Channel == request.Channel && !is[*wire.ChannelOpen](c) })
	})
	ClientSpec("client/heartbeat-sent", "sends heartbeats while it is idle",
		cites("AMQP091-4.2.7-4").Does(peers.Consume).CleanLink().Takes(5*time.Second), func(s *Session) {
			d := s.Device()
			// The broker is told of no heartbeat, so that it is the spec that judges the silence.
			d.Before = func(c command) bool {
				m, ok := c.Method.(*wire.ConnectionTuneOk)
				if ok {
					d.Before = nil
					d.Broker.Steps.Execute(d.conn, command{Method: &wire.ConnectionTuneOk{ChannelMax: m.ChannelMax, FrameMax: m.FrameMax}})
				}
				return ok
			}
			interval := d.idling(1)
			s.beats(codec.Client, d.socket, interval, d.ended)
		})
	ClientSpec("client/heartbeat-timeout", "drops a silent broker after two intervals or more",
		cites("AMQP091-4.2.7-5").Does(peers.Consume).CleanLink().Takes(6*time.Second), func(s *Session) {
			d := s.Device()
			interval := d.idling(2) // long enough for load not to hide a close that comes half an interval early
			d.Sending = func(command) bool { return true }
			since := s.Now()
			d.Send(0, &wire.Heartbeat{})
			s.Wait(2*interval+s.Patience(), func() bool { return d.ended() || slices.ContainsFunc(d.got, is[*wire.ConnectionClose]) })
			if d.ended() && !d.hungUp() {
				s.Inconclusive("the device sent no heartbeats, so the broker dropped it first")
			}
			s.Require(d.hungUp(), "the socket closed without a handshake", "it was not")
			s.timedOut(d.endedAt-since, interval)
		})
})
