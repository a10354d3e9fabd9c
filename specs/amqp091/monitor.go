package amqp091

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// The requirements that the monitor judges, besides the decoder's.
const (
	ruleHandshake   = "AMQP091-2.2.4-2"
	ruleChannelOpen = "AMQP091-2.2.5-1"
	ruleChannelMax  = "AMQP091-2.3.3-3"
	ruleTopicKey    = "AMQP091-3.1.3.3-1"
	ruleTypePrefix  = "AMQP091-3.1.10-1"
	ruleReply       = "AMQP091-3.2.1-2"
	ruleFrameMax    = "AMQP091-4.2.3-5"
	ruleFieldName   = "AMQP091-4.2.5.5-1"
	ruleContent     = "AMQP091-4.2.6-1"
	ruleSynchronous = "AMQP091-4.6-1"

	ruleServerVersion    = "connection.start.server-support"
	ruleServerProperties = "connection.start.server-properties.required-fields"
	ruleServerLocale     = "connection.start.locales.required-support"
	ruleClientProperties = "connection.start-ok.client-properties.required-fields"
	ruleMechanism        = "connection.start-ok.mechanism.validity"
	ruleClientLocale     = "AMQP091-connection.start-ok-1"
	ruleProposedMinimum  = "connection.tune.frame-max.minimum"
	ruleAgreedMinimum    = "connection.tune-ok.frame-max.minimum"
	ruleLowersLimits     = "AMQP091-connection.tune-ok-1"

	ruleOpenOnce     = "channel.open.state"
	ruleTagNonZero   = "domain.delivery-tag.non-zero"
	ruleTagUnique    = "AMQP091-delivery-tag-1"
	ruleTagLocal     = "domain.delivery-tag.channel-local"
	ruleAckExists    = "basic.ack.multiple.exists"
	ruleConsumerTag  = "basic.consume.consumer-tag.01"
	ruleQueueName    = "queue.declare.queue.syntax"
	ruleExchangeName = "exchange.declare.exchange.syntax"
	ruleCommit       = "tx.commit.transacted"
	ruleRollback     = "tx.rollback.transacted"
)

// wellFormed are the decoder's rules that a legal frame of each type has met.
var wellFormed = [...][]string{
	wire.FrameMethod: {
		wire.RuleFrameEnd, wire.RuleFrameType, wire.RuleSender, wire.RuleConnectionChannel, wire.RuleMethodChannel,
		wire.RuleMethodID, wire.RuleArguments, wire.RuleShortString, wire.RuleTable, wire.RuleDuplicateField,
	},
	wire.FrameHeader:    {wire.RuleContentClass, wire.RuleWeight, wire.RuleProperties, wire.RuleContentChannel},
	wire.FrameHeartbeat: {wire.RuleHeartbeatChannel, wire.RuleHeartbeatPayload},
}

var watched = slices.Concat(slices.Concat(wellFormed[:]...), []string{
	wire.RuleProtocolHeader, ruleHandshake, ruleChannelOpen, ruleChannelMax, ruleTopicKey, ruleTypePrefix, ruleReply,
	ruleFrameMax, ruleFieldName, ruleContent, ruleSynchronous, ruleServerVersion, ruleServerProperties, ruleServerLocale,
	ruleClientProperties, ruleMechanism, ruleClientLocale, ruleProposedMinimum, ruleAgreedMinimum, ruleLowersLimits,
	ruleOpenOnce, ruleTagNonZero, ruleTagUnique, ruleTagLocal, ruleAckExists, ruleConsumerTag, ruleQueueName,
	ruleExchangeName, ruleCommit, ruleRollback,
	queueKnown("queue.bind"), queueKnown("queue.unbind"), queueKnown("queue.purge"), queueKnown("queue.delete"),
})

func queueKnown(method string) string { return method + ".queue.queue-known" }

// duty is what the receiver of an illegal frame must do about it.
type duty struct {
	id, acceptable string
	// A fault in a frame's envelope is met in the order of the stream. One in its
	// payload may be met by the channel's own thread, while other channels go on.
	envelope bool
}

// duties are by the sender's rule. For a rule that is not here, the standard names no reaction.
var duties = map[string]duty{
	wire.RuleFrameEnd:          {"AMQP091-4.2.3-3", "the socket closed with nothing more sent", true},
	ruleFrameMax:               {"AMQP091-4.2.3-6", "the connection exception 501", true},
	wire.RuleConnectionChannel: {"AMQP091-4.2.3-8", "the connection exception 503", false},
	wire.RuleHeartbeatChannel:  {"AMQP091-4.2.7-2", "the connection exception 501 or 503", false},
	wire.RuleContentChannel:    {"AMQP091-4.2.6.1-6", "the connection exception 504", true},
	wire.RuleContentClass:      {"AMQP091-4.2.6.1-2", "the connection exception 501 or 505", false},
	wire.RuleProperties:        {"AMQP091-4.2.6-2", "the connection exception 505", false},
	ruleContent:                {"AMQP091-4.2.6-2", "the connection exception 505", false},
	wire.RuleMethodID:          {"AMQP091-2.3.6-2", "a connection exception", false},
	wire.RuleArguments:         {"AMQP091-2.3.6-2", "a connection exception", false},
	wire.RuleSender:            {"AMQP091-2.3.6-2", "a connection exception", false},
	wire.RuleMethodChannel:     {"AMQP091-2.3.6-2", "a connection exception", true},
}

// maxTracked bounds each list that the monitor keeps. Past it, the rules that need the list are not judged.
const maxTracked = 4096

type monitor struct {
	*specs.Watch
	format wire.Format
}

func newMonitor(w *specs.Watch) specs.Monitor {
	return monitor{w, wire.Format{Strict: w.Params[dialect] == letter}}
}

// Flow implements [specs.Monitor].
func (m monitor) Flow(f *netem.Flow) func(*netem.Event) {
	c := &connection{monitor: m, blind: f.Midstream, channels: map[uint16]*channelState{}, witness: promises.Witness(m.Watch)}
	return func(e *netem.Event) {
		c.observe(e)
		if c.blind {
			c.witness.Abandon()
		}
	}
}

// connection is what the monitor knows of one flow.
type connection struct {
	monitor
	event *netem.Event // the one being judged

	// blind is set when state cannot be followed: some traffic is unknown, or was illegal.
	blind bool
	// foreign is set once the client has asked for another protocol, which the server may speak too (4.2.2).
	foreign bool
	passed  [2][len(wellFormed)]bool
	handshake
	channels map[uint16]*channelState
	offence  *offence
	witness  *queues.Witness
	// consumes counts the consumers that have been started.
	consumes int
}

// offence is the first illegal frame of a flow, and the requests that its sender made after it.
type offence struct {
	duty
	rule     string
	side     codec.Side
	channel  uint16
	requests []request
}

type request struct {
	channel uint16
	info    *wire.Info
}

// judge passes or fails a rule for the sender of the present event, and returns ok.
func (c *connection) judge(id string, ok bool, acceptable string, frame wire.Frame) bool {
	if c.Broken(c.event.From, id, ok) {
		c.Fail(c.event, c.event.From, id, acceptable, "%s", frame)
	}
	return ok
}

func (c *connection) observe(e *netem.Event) {
	if e.Kind == netem.Gap {
		c.blind, c.offence = true, nil
	}
	if e.Kind != netem.Packet || len(e.Data) == 0 || c.foreign {
		return
	}
	c.event = e
	frame, err := c.format.Decode(e.From, e.Data)
	asked, header := frame.Payload.(*wire.ProtocolHeader)
	if !c.blind && e.From == codec.Client && c.step[codec.Client] == 0 {
		c.foreign = !c.judge(wire.RuleProtocolHeader, header, "the protocol header first", frame) || err == nil && *asked != wire.Version
		if c.foreign {
			return
		}
	}
	if err != nil {
		c.Illegal(e, err)
		c.offend(codec.RuleOf(err), frame.Channel)
		return
	}
	if kind := e.Data[0]; !header && !c.passed[e.From][kind] {
		c.passed[e.From][kind] = true
		for _, id := range wellFormed[kind] {
			c.Pass(e.From, id)
		}
	}
	info := wire.InfoOf(frame.Payload)
	switch {
	case !c.blind:
		c.follow(frame, info)
	case c.offence != nil && info != nil:
		c.afterOffence(frame, info)
	}
}

// offend ends the judging of state, since nothing is owed after an illegal frame but to refuse it.
func (c *connection) offend(rule string, channel uint16) {
	// A side that has begun to close discards what it gets.
	ch := c.channels[channel]
	discards := c.closing || ch != nil && ch.phase[c.event.From.Other()] != open
	if duty, ok := duties[rule]; ok && !c.blind && !discards && c.step[codec.Server] == opened {
		c.offence = &offence{duty: duty, rule: rule, side: c.event.From, channel: channel}
	} else {
		c.offence = nil
	}
	c.blind = true
}

// afterOffence looks for proof that the other side went on serving: its reply to a later request.
func (c *connection) afterOffence(frame wire.Frame, info *wire.Info) {
	o := c.offence
	answers := func(r request) bool { return r.channel == frame.Channel && info.Answers(r.info) }
	switch ch := c.channels[frame.Channel]; {
	case info.Name == "connection.close" || info.Name == "channel.close":
		c.offence = nil
	case c.event.From == o.side:
		if wire.Awaits(frame.Payload) && (o.envelope || frame.Channel == o.channel) && len(o.requests) < maxTracked {
			o.requests = append(o.requests, request{frame.Channel, info})
		}
	case ch != nil && (ch.vague || ch.settle(o.side, info) != nil): // it answers an earlier request
	case slices.ContainsFunc(o.requests, answers):
		c.Unenforced(c.event, c.event.From, o.id, o.rule, o.acceptable, "it went on, with %s", frame)
		c.offence = nil
	}
}

func (c *connection) follow(frame wire.Frame, info *wire.Info) {
	_, body := frame.Payload.(*wire.Body)
	// Erratum 11 exempts the frames that cannot be cut to fit.
	if size := len(c.event.Data); c.frameMax > 0 && (body || c.format.Strict) && c.Broken(c.event.From, ruleFrameMax, size <= c.frameMax) {
		c.Fail(c.event, c.event.From, ruleFrameMax, "a frame within frame-max", "%d octets, where frame-max is %d", size, c.frameMax)
		c.offend(ruleFrameMax, frame.Channel)
		return
	}
	switch frame.Payload.(type) {
	case *wire.Heartbeat:
	case *wire.Opaque: // a private method, whose content and reply we do not know
		c.blind = true
	default:
		c.sequence(frame, info)
		if !c.blind && frame.Channel != 0 {
			c.onChannel(frame, info)
		}
	}
}
