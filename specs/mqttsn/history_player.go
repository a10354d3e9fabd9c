package mqttsn

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqttsn/internal/checker"
)

// player takes the steps of one history.
type player struct {
	*session
	checker  *checker.Checker
	clients  []*client
	messages int
}

// client is one client of a history, with what the checker knows of it.
type client struct {
	*peer
	known    *checker.Client
	p        *player
	name     string
	withheld []sn.Message
}

func play(s *specs.Session, h history.History) {
	p := &player{session: newSession(s)}
	if len(h.Clients()) > idsPerSpec {
		s.NA("a history of MQTT-SN has at most %d clients", idsPerSpec)
	}
	p.checker = checker.New(s, p.topic(""), string(p.text("")))
	s.Follow(p.checker.Observe)
	s.Foreign(p.checker.Foreign)
	for _, step := range h {
		p.take(step)
	}
	p.accountForEverything()
}

func (p *player) clientNamed(name string) *client {
	if i := slices.IndexFunc(p.clients, func(c *client) bool { return c.name == name }); i >= 0 {
		return p.clients[i]
	}
	c := &client{peer: p.dial(name), p: p, name: name}
	c.known = p.checker.Add(c.Flow())
	p.clients = append(p.clients, c)
	return c
}

// can reports whether a step is legal in the client's state. Some gateways take no CONNECT from a client that is active.
func (c *client) can(verb string) bool {
	switch state := c.known.State; verb {
	case history.Waits:
		return true
	case verbConnects:
		return state != checker.Active
	case verbWakes:
		return state == checker.Asleep
	case verbSleeps, verbDisconnects:
		return state != checker.Disconnected
	case verbOversleeps:
		return state != checker.Disconnected && c.known.HasWill()
	case verbUpdatesWill:
		return state == checker.Active && c.known.HasWill()
	default:
		return state == checker.Active
	}
}

// take takes one step and, unless the next is to overlap it, waits for all that the gateway then owes.
func (p *player) take(step history.Step) {
	c := p.clientNamed(step.Client)
	if !c.can(step.Verb) {
		return
	}
	stepwise := !step.Has(history.Meanwhile)
	if stepwise && step.Verb == verbWakes {
		p.Sleep(p.checker.SettledAt() - p.Now()) // or the checker would have to allow either outcome
	}
	p.Step("%v", step)
	c.aimAs(step)
	filter, qos := cmp.Or(step.Text("filter"), "a"), sn.QoS(step.Int("qos", 0))
	switch step.Verb {
	case verbConnects:
		c.logIn(step)
	case verbSubscribes:
		p.usesQoS(qos)
		c.ask(c.subscribing(filter, qos))
	case verbUnsubscribes:
		c.ask(c.unsubscribing(filter))
	case verbPublishes:
		for range step.Int("count", 1) {
			c.publishOne(p.topic(cmp.Or(step.Text("topic"), "a")), qos, step.Text("form"))
		}
	case verbUpdatesWill:
		p.Uses(willUpdates)
		c.ask(sn.Message{Type: sn.WILLMSGUPD, Data: p.text(p.nextWord())})
	case verbPings:
		c.exchange(pingreq)
	case verbWithholds:
		c.withhold()
	case verbAcknowledges:
		c.catchUp()
	case verbSleeps:
		p.Uses(sleeping)
		c.leave(sleepingFor(longPeriod))
	case verbWakes:
		c.ask(c.waking())
	case verbOversleeps:
		c.oversleep()
	case verbDisconnects:
		c.leave(disconnect)
	case history.Waits:
		p.Sleep(time.Duration(step.Int(history.Seconds, 0)) * time.Second)
	}
	if stepwise {
		p.settle()
	}
}

// aimAs arms the faults that a step names. Each strikes the next datagram of its type, whenever that comes.
func (c *client) aimAs(step history.Step) {
	if step.Has("repeats") {
		c.Aim(netem.Duplicate(netem.From(codec.Client, step.Text("repeats"))).Optional())
	}
	if step.Has("loses") {
		c.Aim(netem.Drop(netem.From(codec.Client, step.Text("loses"))).Optional())
	}
	if step.Has("misses") {
		c.Aim(netem.Drop(netem.From(codec.Server, step.Text("misses"))).Optional())
	}
}

func (p *player) nextWord() string {
	p.messages++
	return fmt.Sprint("m", p.messages)
}

// answerRules are the requirements under which each request is answered.
var answerRules = map[sn.Type]string{
	sn.CONNECT: "MQTTSN-6.2-3", sn.REGISTER: "MQTTSN-6.5-1", sn.PUBLISH: "MQTTSN-6.6-2", sn.PUBREL: "MQTTSN-6.6-3", sn.SUBSCRIBE: "MQTTSN-6.9-1",
	sn.UNSUBSCRIBE: "MQTTSN-6.9-5", sn.WILLMSGUPD: "MQTTSN-6.4-2", sn.PINGREQ: "MQTTSN-6.14-7", sn.DISCONNECT: "MQTTSN-6.12-1",
}

// judge ends the history unless a request got the answer that accepts it.
func (c *client) judge(request, answer sn.Message, ok bool) sn.Message {
	p, wanted, rule := c.p, answerTo(request), answerRules[request.Type]
	switch {
	case request.Type == sn.CONNECT && request.Will:
		wanted, rule = sn.CONNACK, "MQTTSN-6.2-2"
	case request.Type == sn.PUBLISH && answer.ReturnCode == sn.InvalidTopicID:
		rule = answerRules[sn.REGISTER]
	case request.QoS == 2 && request.Type == sn.PUBLISH:
		rule = answerRules[sn.PUBREL]
	case request.Type == sn.PINGREQ && request.ClientID == "":
		rule = "MQTTSN-6.11-2"
	case request.Sleep:
		rule = "MQTTSN-6.14-4"
	}
	p.endIfUnsure()
	if ok && answer.Type == wanted && answer.ReturnCode == sn.Accepted {
		return answer
	}
	if request.Type != sn.PUBLISH || answer.ReturnCode != sn.InvalidTopicID {
		c.excuseRejection(request, answer)
	}
	acceptable := fmt.Sprintf("%v in answer to %s's %v", wanted, c.name, request.Type)
	// The text does not say how the steps of a will recover from a prompt that is repeated or overtaken.
	outOfStep := request.Type == sn.CONNECT && request.Will && c.Hindrance().Disturbed
	p.Assume(len(c.log) > 0 && !c.known.Doubted && (ok || !c.known.Hindered() && !outOfStep), acceptable, "%s", c.Seen(answer, ok))
	p.Breach(nil, reports.Failure{Requirement: rule, Impact: reports.Interop, Acceptable: acceptable, Seen: c.Seen(answer, ok)})
	p.EndIfBreached()
	return answer
}

// exchange makes a request that has to be accepted.
func (c *client) exchange(request sn.Message) sn.Message {
	answer, ok := c.request(request)
	return c.judge(request, answer, ok)
}

// ask makes a request that changes the client's session.
func (c *client) ask(request sn.Message) {
	c.p.checker.Begin(c.known, request, nil)
	c.finish(c.exchange(request))
}

// finish lets any further copies of a request arrive, and tells the checker that it is over.
func (c *client) finish(answer sn.Message) {
	if c.p.checker.Disturbed() {
		c.s.Sleep(c.s.Quiet())
	}
	c.p.checker.End(c.known, answer)
	c.drain()
}

func (c *client) logIn(step history.Step) {
	var options []option
	var will *sn.Message
	if step.Has("lasting") {
		options = append(options, persistent)
	}
	if step.Has("will") {
		will = &sn.Message{TopicName: c.s.topic(step.Text("will")), QoS: sn.QoS(step.Int("will-qos", 0)), Data: c.s.text(c.p.nextWord())}
		c.s.usesQoS(will.QoS)
		options = append(options, withWill(sim.Message{Topic: will.TopicName, QoS: uint8(will.QoS), Payload: will.Data}))
	}
	c.holds = nil
	clear(c.topicIDs) // a gateway need not keep them
	request := c.connecting(options...)
	c.s.Defer(func() { c.s.Follow(nil) }) // the clean-up that has just been arranged is no part of the history
	c.p.checker.Begin(c.known, request, will)
	answer, ok := c.tryConnect(options...)
	c.finish(c.judge(request, answer, ok))
}

func (c *client) publishOne(topic string, qos sn.QoS, form string) {
	c.s.usesQoS(qos)
	if _, known := c.topicIDs[topic]; !known {
		c.topicIDs[topic] = c.exchange(c.registering(topic)).TopicID
	}
	m := c.message(sn.Message{TopicID: c.topicIDs[topic]}, qos, c.p.nextWord())
	switch form {
	case "long-length":
		m.LongLength = true
	case "unused-flags":
		m.Will, m.CleanSession = true, true
	case "binary":
		m.Data = append(m.Data, "\x00\xff"...)
	}
	named := m
	named.TopicName = topic
	c.p.checker.Begin(c.known, named, nil)
	if qos == 0 {
		c.send(m)
	} else {
		c.exchange(m)
	}
	if qos == 2 {
		c.exchange(releasing(m))
	}
	c.finish(sn.Message{})
}

func (c *client) withhold() {
	c.known.Withholding = true
	c.holds = func(m sn.Message) bool {
		held := is(sn.REGISTER, sn.PUBLISH, sn.PUBREL)(m)
		if held {
			c.withheld = append(c.withheld, m)
		}
		return held
	}
}

func (c *client) catchUp() {
	for _, m := range c.stopWithholding() {
		c.answer(m)
	}
}

func (c *client) stopWithholding() (withheld []sn.Message) {
	withheld, c.withheld, c.holds, c.known.Withholding = c.withheld, nil, nil, false
	return withheld
}

// leave sends a DISCONNECT. What the client has withheld stays unanswered.
func (c *client) leave(request sn.Message) {
	if c.known.Withholding {
		c.s.Linger() // for the gateway to send what it will
	}
	c.ask(request)
	c.stopWithholding()
}

// oversleep sleeps briefly and does not wake, until the will has been published or has to have been.
func (c *client) oversleep() {
	c.s.Uses(sleeping)
	c.leave(sleepingFor(shortPeriod))
	c.fallSilent()
	c.s.Wait(c.s.latestLoss(shortTime)+c.s.Slack(), c.p.checker.Oversleep(c.known))
}

// endIfUnsure ends a history that has failed, or in which the state of the gateway is no longer known.
func (p *player) endIfUnsure() {
	p.EndIfBreached()
	p.Assume(p.checker.Stray == "", "each request to arrive within its step", "a copy of a %s that came later", p.checker.Stray)
}

// settle waits until the gateway has done all that it owes, and ends the history if it does not.
func (p *player) settle() {
	owed := func() (requirement string, progress int) {
		due, progress := p.checker.Due()
		if due != nil && !p.Breached() && p.checker.Stray == "" {
			requirement = due.Requirement
		}
		return requirement, progress
	}
	answering := func(c *client) bool {
		return c.known.State == checker.Active && !c.known.Withholding && c.known.Hindered()
	}
	idle := func() bool { return !slices.ContainsFunc(p.clients, answering) }
	for settled := false; !settled; {
		if !p.AwaitOwed(owed) {
			if due, _ := p.checker.Due(); due != nil {
				p.Breach(nil, *due)
			}
		}
		p.endIfUnsure()
		// Once an answer of ours has got through, more may be due. If the link has lost it, the checker asks for nothing.
		settled = idle() || !p.Wait(p.Quiet(), idle)
	}
}

// accountForEverything has every client that has a session come back and catch up.
func (p *player) accountForEverything() {
	p.Step("everybody comes back and catches up")
	for _, c := range p.clients {
		if c.known.Withholding {
			c.catchUp()
		}
	}
	p.settle()
	var back history.History
	for _, c := range p.clients {
		if c.known.Lasting {
			back.Add(c.name, verbConnects, "lasting")
		} else {
			back.Add(c.name, verbWakes)
		}
	}
	for _, step := range back {
		p.take(step)
	}
	p.Linger()
	p.settle()
}
