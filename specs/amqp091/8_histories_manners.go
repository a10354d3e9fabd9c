package amqp091

import (
	"fmt"
	"strconv"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	golden "github.com/mqdrill/mqdrill/internal/vectors/amqp091"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// manners are the ways in which a history's frames may differ.
var manners = []history.Manner{
	{Verb: "connects", Key: "small-frames"},
	{Verb: "connects", Key: "reopens"},
	{Verb: "connects", Key: queues.HeartBeats, Timed: true},
	{Verb: "publishes", Key: "properties", Values: []string{"all", "typed"}},
	{Verb: "publishes", Key: "mandatory"},
	{Verb: "publishes", Key: "after-heartbeat"},
}

// loginAs logs in as a step says. A broker may refuse a quick heartbeat, and must take the smallest frames.
func (s *session) loginAs(name string, step history.Step) *peer {
	plain := s.nextLogin
	if step.Has("small-frames") {
		s.nextLogin.Tune.FrameMax = wire.FrameMinSize
	}
	if step.Has(queues.HeartBeats) {
		s.nextLogin.Tune.Heartbeat = 1
	}
	p := s.dial(name)
	s.nextLogin = plain
	p.client.Start()
	if p.client.Tune == plain.Tune {
		p.getOpen()
		return p
	}
	a := p.answer(s.Patience(), 0, is[*wire.ConnectionOpenOk])
	if a.ok() {
		p.Waiting = nil
		return p
	}
	s.login()
	if step.Has(queues.HeartBeats) {
		s.NA("the broker takes no heartbeat of 1 s: %s", a)
	}
	s.Breach(nil, reports.Failure{Requirement: "connection.tune-ok.frame-max.minimum", Acceptable: "a login with a frame-max of 4096", Seen: a.String()})
	s.EndIfBreached()
	return nil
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

// propertiesOf returns the properties with which a message is published. All have one priority, as that would change their order.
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
	if m.Durable {
		p.DeliveryMode = wire.Persistent
	}
	if m.TTL > 0 {
		p.Expiration = strconv.Itoa(m.TTL * 1000)
	}
	return p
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

// publication is a message that its exchange may find no queue for.
type publication struct{ mandatory, confirmed bool }

func (c *historyClient) checkReturn(returned command) {
	switch sent := c.sent[string(returned.Body)]; {
	case sent == nil || !sent.mandatory:
		c.s.Breach(nil, reports.Failure{Requirement: "AMQP091-basic.publish-1", Acceptable: "a return only of a mandatory message that reaches no queue", Seen: showCommand(returned)})
	case sent.confirmed:
		c.s.Breach(nil, reports.Failure{Requirement: "extension.confirm.unroutable", Acceptable: "basic.return before the message's confirm", Seen: "it came afterwards"})
	}
}
