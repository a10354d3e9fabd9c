package amqp091

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	golden "github.com/mqdrill/mqdrill/internal/vectors/amqp091"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// manners are the ways in which a history's frames may differ.
var manners = []history.Manner{
	{Verb: "connects", Key: "small-frames"},
	{Verb: "connects", Key: "long-login"},
	{Verb: "connects", Key: "reopens"},
	{Verb: "connects", Key: "interleaves"},
	{Verb: "connects", Key: "no-wait"},
	{Verb: "connects", Key: "blank-names"},
	{Verb: "connects", Key: queues.HeartBeats, Timed: true},
	{Verb: "publishes", Key: "properties", Values: []string{"all", "typed"}},
	{Verb: "publishes", Key: "empty"},
	{Verb: "publishes", Key: "after-heartbeat"},
}

// loginAs logs in as a step says. A broker may refuse a quick heartbeat, and must take the smallest frame-max, and a frame of that size before it is agreed.
func (s *session) loginAs(name string, step history.Step) *peer {
	plain := s.nextLogin
	if step.Has("small-frames") {
		s.nextLogin.Tune.FrameMax = wire.FrameMinSize
	}
	if step.Has(queues.HeartBeats) {
		s.nextLogin.Tune.Heartbeat = 1
		s.KeepsAlive(time.Second / 2)
	}
	if step.Has("notified") {
		s.Uses(cancelNotify)
		s.nextLogin.Capabilities = []string{"consumer_cancel_notify"}
	}
	p := s.dial(name)
	s.nextLogin = plain
	if step.Has("long-login") {
		p.padLogin()
	}
	p.client.Start()
	if p.client.Tune == plain.Tune && !step.Has("long-login") {
		p.getOpen()
		return p
	}
	a := p.answer(s.Patience(), 0, is[*wire.ConnectionOpenOk])
	if a.ok() {
		p.Waiting = nil
		return p
	}
	s.login()
	if a.atLimit() {
		s.Busy("logging in: %s", a)
	}
	refusedStartOk := p.Has(is[*wire.ConnectionStart]) && p.tune == (wire.ConnectionTune{}) && a.scope != silent
	if step.Has("long-login") && refusedStartOk {
		s.Breach(nil, reports.Failure{Requirement: ruleProposedMinimum, Acceptable: "a login whose connection.start-ok has 4096 octets", Seen: a.String()})
		s.EndIfBreached()
	}
	s.Assume(p.client.Tune != plain.Tune, "a login", "%s", a)
	if step.Has(queues.HeartBeats) {
		s.NA("the broker takes no heartbeat of 1 s: %s", a)
	}
	s.Breach(nil, reports.Failure{Requirement: "connection.tune-ok.frame-max.minimum", Acceptable: "a login with a frame-max of 4096", Seen: a.String()})
	s.EndIfBreached()
	return nil
}

// padLogin has the client fill its connection.start-ok to the least frame-max.
func (p *peer) padLogin() {
	send := p.client.Steps.Send
	p.client.Steps.Send = func(c command) {
		if ok, starts := c.Method.(*wire.ConnectionStartOk); starts {
			padded(p.s.format, ok, &ok.ClientProperties)
		}
		send(c)
	}
}

// openChannelAs opens a channel, which may have a number that has been used before.
func (p *peer) openChannelAs(step history.Step) *channel {
	ch := p.openChannel()
	if step.Has("reopens") {
		ch.owe("AMQP091-2.3.7-2", channelGoodbye())
		ch.owe("AMQP091-2.2.5-1", &wire.ChannelOpen{})
	}
	return ch
}

// owe ends the history unless a request succeeds, as a rule requires.
func (ch *channel) owe(rule string, request wire.Payload) {
	if a := ch.request(request); !a.ok() {
		ch.s.Breach(nil, reports.Failure{Requirement: rule, Acceptable: wire.Name(request) + " to succeed", Seen: a.String()})
		ch.s.EndIfBreached()
	}
}

// propertiesOf returns the properties with which a message is published.
func (b *historyBroker) propertiesOf(m *queues.Message) (p wire.Properties) {
	switch m.Step.Text("properties") {
	case "all":
		p = wire.Properties{
			ContentType: "text/plain", ContentEncoding: "identity", CorrelationID: strings.Repeat("c", 255), ReplyTo: "reply",
			MessageID: "é", Timestamp: 1_700_000_000, Type: "order", AppID: "mqdrill",
		}
	case "typed":
		p.Headers = golden.Values(b.s.format)
	}
	if m.Header != "" {
		p.Headers = append(p.Headers, text(historyHeader, m.Header))
	}
	if m.Exchange == queues.Headers {
		p.Headers = append(p.Headers, headersOf(m.Key)...)
	}
	if isEmptied(m) {
		p.Headers = append(p.Headers, text(bodyHeader, string(m.Body)))
	}
	if m.Urgent {
		p.Priority = 9
	}
	if m.Durable {
		p.DeliveryMode = wire.Persistent
	}
	if m.TTL > 0 {
		p.Expiration = strconv.Itoa(m.TTL * 1000)
	}
	return p
}

// bodyHeader holds the text by which a message with an empty body is known.
const bodyHeader = "body"

func isEmptied(m *queues.Message) bool {
	return m.Step.Has("empty") && !m.Step.Has("length") && !m.Step.Has("binary")
}

// bodyIn returns a content's body or, for an empty one, what stands for it.
func bodyIn(c command) []byte {
	if stand, ok := c.Properties.Headers.Get(bodyHeader).(wire.LongString); ok && len(c.Body) == 0 {
		return []byte(stand)
	}
	return c.Body
}

// sendInterleaved sends a message that reaches no queue, on another channel, between a publication's header and its body.
func (c *historyClient) sendInterleaved(publish command) {
	header := &wire.ContentHeader{ClassID: wire.ClassBasic, BodySize: uint64(len(publish.Body)), Properties: publish.Properties}
	other := c.spare.frames(&wire.BasicPublish{RoutingKey: c.name("key", "")}, contentHeader(1), bodyFrame("x"))
	c.ch.Send(wire.AppendBody(append(c.ch.frames(publish.Method, header), other...), c.ch.id, publish.Body, c.ch.client.FrameMax()))
}

// compareProperties allows a broker to fill in what was left out.
func compareProperties(sent, got wire.Properties) *reports.Failure {
	const unaltered = "AMQP091-3.1.1-2"
	if same, seen := haveHeaders(sent.Headers).Test(got.Headers); !same {
		return &reports.Failure{Requirement: unaltered, Acceptable: "the headers unchanged", Seen: seen}
	}
	if sent.AppID == "" {
		return nil
	}
	listed := func(p wire.Properties) string {
		return fmt.Sprintf("%.20q and the timestamp %d", []string{p.ContentType, p.ContentEncoding, p.CorrelationID, p.ReplyTo, p.MessageID, p.Type, p.AppID}, p.Timestamp)
	}
	if listed(got) != listed(sent) || got.CorrelationID != sent.CorrelationID {
		return &reports.Failure{Requirement: unaltered, Acceptable: "the properties " + listed(sent), Seen: listed(got)}
	}
	return nil
}
