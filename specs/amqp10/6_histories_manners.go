package amqp10

import (
	"bytes"
	"math"
	"strconv"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// manners are the ways in which a history's frames may differ.
var manners = []history.Manner{
	{Verb: "connects", Key: "encoding", Values: []string{"wide", "padded", "symbolic", "extended"}},
	{Verb: "connects", Key: "open", Values: []string{"small-frames", "no-hostname", "other-locale"}},
	{Verb: "connects", Key: "high-numbers"},
	{Verb: "connects", Key: "narrow-window"},
	{Verb: "connects", Key: "ends-session"},
	{Verb: "connects", Key: queues.HeartBeats, Timed: true},
	{Verb: "subscribes", Key: "echo"},
	{Verb: "subscribes", Key: "drains-first"},
	{Verb: "publishes", Key: "sections", Values: []string{"bare", "all", "wide"}},
	{Verb: "publishes", Key: "in-pieces"},
	{Verb: "publishes", Key: "after-abort", Values: []string{"plain", "with-payload", "with-more"}},
}

const (
	nearTheWrap  = math.MaxUint32 - 1
	narrowWindow = 2
	abortedText  = "an aborted message"
	annotation   = wire.Symbol("x-opt-mqdrill")
)

// encodingOf returns how a connection writes its performatives, and the rule that allows it, or nil.
func encodingOf(step history.Step) (option, string) {
	switch step.Text("encoding") {
	case "wide":
		return rewriting(func(d wire.Descriptor, fields wire.List) wire.Value { return wire.Wide(numeric(d, fields)) }), "AMQP10-1.2-3"
	case "padded":
		return rewriting(func(d wire.Descriptor, fields wire.List) wire.Value { return numeric(d, padded(d, fields)) }), "AMQP10-1.4-1"
	case "symbolic":
		return rewriting(func(d wire.Descriptor, fields wire.List) wire.Value {
			return wire.Described{Descriptor: d.Symbol(), Value: fields}
		}), "AMQP10-1.5-1"
	case "extended":
		return recoding(isPerformative, func(p wire.Packet) []byte {
			p.Extended = []byte("ignored!")
			return p.Bytes()
		}), "AMQP10-2.3.2-3"
	}
	return nil, ""
}

// beginAs logs in and begins a session as a step says. A broker that refuses that, and takes a plain login, has broken the rule that allows it.
func (s *session) beginAs(name string, step history.Step) *channel {
	rule := map[string]string{"small-frames": "AMQP10-2.8.19-1", "no-hostname": "AMQP10-2.7.1-2", "other-locale": "AMQP10-2.7.1-8"}[step.Text("open")]
	options := []option{labelled(name), opening(func(o *wire.Open) { s.changeOpenAs(step, o) }), beginning(func(b *wire.Begin) { changeBeginAs(step, b) })}
	if step.Has("high-numbers") {
		options = append(options, numberingFrom(3))
	}
	if encoding, allowedBy := encodingOf(step); encoding != nil {
		options, rule = append(options, encoding), allowedBy
	}
	if rule == "" && !step.Has(queues.HeartBeats) {
		return s.login(options...).begin()
	}
	p := s.negotiate(options...)
	if step.Has(queues.HeartBeats) && (!p.try(p.opened) || p.tryFor(s.Quiet()/4, p.closed)) {
		s.NA("the broker takes no idle timeout of 1 s: %s", p.reaction())
	}
	p.owe(rule, "an open", p.opened)
	ch := p.sendBegin()
	p.owe(rule, "a begin", ch.begun)
	return ch
}

func (s *session) changeOpenAs(step history.Step, o *wire.Open) {
	o.ContainerID = s.Name("c" + strconv.Itoa(len(s.peers)))
	switch step.Text("open") {
	case "small-frames":
		o.MaxFrameSize = wire.Some[uint32](wire.MinMaxFrameSize)
	case "no-hostname":
		o.Hostname = ""
	case "other-locale":
		o.IncomingLocales = []wire.Symbol{"tlh"}
	}
	if step.Has(queues.HeartBeats) {
		o.IdleTimeOut = uint32(time.Second.Milliseconds())
	}
}

func changeBeginAs(step history.Step, b *wire.Begin) {
	if step.Has("high-numbers") {
		b.NextOutgoingID = nearTheWrap
	}
	if step.Has("narrow-window") {
		b.IncomingWindow = narrowWindow
	}
}

// owe waits for what a rule requires, and ends the history if it does not come although the broker takes a plain login.
func (p *peer) owe(rule, acceptable string, done func() bool) {
	s := p.s
	if rule == "" {
		p.get("sent "+acceptable, done)
		return
	}
	s.AwaitOwed(func() (string, int) {
		if done() || p.over() || p.closed() {
			return "", 0
		}
		return rule, 0
	})
	if !done() {
		p.excuse()
		seen := p.reaction()
		s.login()
		s.Breach(nil, reports.Failure{Requirement: rule, Impact: reports.Interop, Acceptable: acceptable, Seen: seen})
		s.EndIfBreached()
	}
}

// reopenWindow opens a narrow session window again once it has been used up.
func (c *historyClient) reopenWindow(packet wire.Packet) {
	if !c.manners.Has("narrow-window") || !is[*wire.Transfer](packet) {
		return
	}
	c.frames++
	if c.frames%narrowWindow == 0 && !c.left {
		c.ch.Send(c.ch.SessionFlow())
	}
}

// askForEcho asks for the state of a link and of its session, which the monitor judges.
func (c *historyClient) askForEcho(r *historyReceiver) {
	if r.closed || !r.consumer.Step.Has("echo") {
		return
	}
	for _, f := range []*wire.Flow{r.Flow(r.Credit()), c.ch.SessionFlow()} {
		f.Echo = true
		c.ch.Send(f)
	}
}

// drain has a new link's first credit used up, before it gets more.
func (c *historyClient) drain(r *historyReceiver) {
	c.ch.peer.owe("AMQP10-2.6.3-1", "an attach", r.answered)
	if r.granted() {
		f := r.Flow(1)
		f.Drain = true
		c.ch.Send(f)
		c.ch.peer.owe("AMQP10-2.6.7-7", "a message, or a flow that uses the credit up", func() bool { return !r.hasCredit() || r.detached() })
	}
	r.draining = false
	c.topUp(r)
}

// payloadOf encodes a message.
func payloadOf(m *queues.Message) []byte {
	message := wire.Message{Data: [][]byte{m.Body}}
	if m.Header != "" {
		message.ApplicationProperties = wire.Map{{Key: historyHeader, Value: wire.String(m.Header)}}
	}
	if m.Durable || m.TTL > 0 {
		message.Header = &wire.Header{Durable: m.Durable}
	}
	if m.TTL > 0 {
		message.Header.TTL = wire.Some(uint32(m.TTL) * 1000)
	}
	switch m.Step.Text("sections") {
	case "all":
		message.Properties, message.MessageAnnotations = allProperties, entry(annotation, wire.String("kept"))
	case "wide":
		beforeData := bytes.TrimSuffix(message.Bytes(), text(string(m.Body)))
		return wire.AppendValue(beforeData, section(wire.DescData, wire.Wide(wire.Binary(m.Body))))
	}
	return message.Bytes()
}

// sendAs sends a message as its step says.
func (l *link) sendAs(m *queues.Message) *delivery {
	if manner := m.Step.Text("after-abort"); manner != "" {
		l.sendAltered(text(abortedText), func(t *wire.Transfer) { t.More = true })
		abort := &wire.Transfer{Aborted: true, More: manner == "with-more"}
		if manner == "with-payload" {
			abort.Payload = text(abortedText)
		}
		l.transfer(abort)
	}
	payload := payloadOf(m)
	if m.Step.Has("in-pieces") && len(payload) < wire.MinMaxFrameSize {
		return l.sendInPieces(payload, len(payload)/3+1)
	}
	return l.send(payload)
}

// compareSections judges all that has come with a message whose step names its sections.
func compareSections(m *queues.Message, d *delivery) *reports.Failure {
	if !m.Step.Has("sections") {
		return nil
	}
	annotated := d.message().MessageAnnotations.Get(annotation) != nil
	switch sent, got := wire.Bare(payloadOf(m)), wire.Bare(d.Payload); {
	case !bytes.Equal(sent, got):
		return &reports.Failure{Requirement: "AMQP10-3.2-3", Acceptable: "the " + strconv.Itoa(len(sent)) + " bytes of the bare message unchanged", Seen: strconv.Itoa(len(got)) + " others"}
	case m.Step.Text("sections") == "all" && !annotated:
		return &reports.Failure{Requirement: "AMQP10-3.2.3-1", Acceptable: "the message annotation " + string(annotation), Seen: "a message without it"}
	case d.header().Priority.Or(wire.DefaultPriority) != wire.DefaultPriority:
		return &reports.Failure{Requirement: "AMQP10-3.2.1-1", Acceptable: "the default priority", Seen: strconv.Itoa(int(d.header().Priority.Value))}
	}
	return nil
}
