package mqttsn

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs/mqttsn/internal/checker"
)

// client is one client of a history, with what the checker knows of it.
type client struct {
	*peer
	known *checker.Client
	p     *player
	name  string

	period   time.Duration // its keep-alive or sleep duration, if that is short enough to wait for
	gaveWill bool
	hasMoved bool // for the present step
	givenUp  bool // the gateway has turned a request away that came too late

	withholdsOnly string
	withheld      []sn.Message
	rejected      []string // the topics whose REGISTER it turns down in this connection
	latestMsgID   uint16   // of a PUBLISH
}

// answerRules are the requirements under which each request is answered, and echoRules those that give the answer its MsgId.
var (
	answerRules = map[sn.Type]string{
		sn.CONNECT: "MQTTSN-6.2-3", sn.REGISTER: "MQTTSN-6.5-1", sn.PUBLISH: "MQTTSN-6.6-2", sn.PUBREL: "MQTTSN-6.6-3", sn.SUBSCRIBE: "MQTTSN-6.9-1",
		sn.UNSUBSCRIBE: "MQTTSN-6.9-5", sn.WILLTOPICUPD: "MQTTSN-6.4-1", sn.WILLMSGUPD: "MQTTSN-6.4-2", sn.PINGREQ: "MQTTSN-6.14-7", sn.DISCONNECT: "MQTTSN-6.12-1",
	}
	echoRules = map[sn.Type]string{
		sn.REGACK: "MQTTSN-5.4.11-1", sn.PUBACK: "MQTTSN-5.4.13-2", sn.PUBREC: "MQTTSN-5.4.14-1", sn.PUBCOMP: "MQTTSN-5.4.14-1",
		sn.SUBACK: "MQTTSN-5.4.16-1", sn.UNSUBACK: "MQTTSN-5.4.18-1",
	}
	topicRules = map[sn.TopicIDType]string{sn.Normal: "MQTTSN-6.5-1", sn.Predefined: "MQTTSN-6.7-1", sn.Short: "MQTTSN-6.7-4"}
)

// dutyTo returns the answer that accepts a request, and the requirement that any other breaks.
func (c *client) dutyTo(request, answer sn.Message) (wanted sn.Type, rule string) {
	wanted, rule = answerTo(request), answerRules[request.Type]
	switch {
	case request.Type == sn.CONNECT && request.Will:
		wanted, rule = sn.CONNACK, "MQTTSN-6.2-2"
	case answer.ReturnCode == sn.InvalidTopicID:
		rule = topicRules[request.TopicIDType]
	case request.QoS == 2 && request.Type == sn.PUBLISH:
		rule = answerRules[sn.PUBREL]
	case request.Type == sn.PINGREQ && request.ClientID == "":
		rule = "MQTTSN-6.11-2"
	case request.Type == sn.PINGREQ && c.hasMoved:
		rule = checker.Followed
	case request.Sleep:
		rule = "MQTTSN-6.14-4"
	}
	return wanted, rule
}

// judge ends the history unless a request got the answer that accepts it, or the gateway may have lost the client first.
func (c *client) judge(request, answer sn.Message, ok bool) sn.Message {
	p := c.p
	wanted, rule := c.dutyTo(request, answer)
	p.endIfUnsure()
	if ok && answer.Type == wanted && answer.ReturnCode == sn.Accepted {
		if answer.MsgID != request.MsgID {
			c.endWithBreach(echoRules[wanted], fmt.Sprintf("the MsgId %d of %s's %v", request.MsgID, c.name, request.Type), answer.String())
		}
		return answer
	}
	if c.known.Lapsed && request.Type != sn.CONNECT {
		c.givenUp = true
		return answer
	}
	if request.Type != sn.PUBLISH || answer.ReturnCode != sn.InvalidTopicID {
		c.excuseRejection(request, answer)
	}
	acceptable := fmt.Sprintf("%v in answer to %s's %v", wanted, c.name, request.Type)
	// The text does not say how the steps of a will recover from a prompt that is repeated or overtaken.
	outOfStep := request.Type == sn.CONNECT && request.Will && c.Hindrance().Disturbed
	p.Assume(len(c.log) > 0 && !c.known.Doubted && (ok || !c.known.Hindered() && !outOfStep), acceptable, "%s", c.Seen(answer, ok))
	c.endWithBreach(rule, acceptable, c.Seen(answer, ok))
	return answer
}

// endWithBreach ends the history with a wrong answer.
func (c *client) endWithBreach(rule, acceptable, seen string) {
	c.p.Breach(nil, reports.Failure{Requirement: rule, Impact: reports.Interop, Acceptable: acceptable, Seen: seen})
	c.p.EndIfBreached()
}

// exchange makes a request that has to be accepted. A waking lasts for as long as messages come.
func (c *client) exchange(request sn.Message) sn.Message {
	for !c.givenUp {
		before := c.p.checker.Progress()
		answer, ok := c.request(request)
		if ok || request.Type != sn.PINGREQ || c.p.checker.Progress() == before {
			return c.judge(request, answer, ok)
		}
	}
	return sn.Message{}
}

// ask makes a request that changes the client's session.
func (c *client) ask(request sn.Message) {
	c.p.checker.Begin(c.known, request, nil)
	c.finish(c.exchange(request))
}

// finish lets any further copies of a request arrive, and tells the checker that it is over.
func (c *client) finish(answer sn.Message) {
	if c.p.checker.Disturbed() {
		c.p.disturbed = true
		c.s.Sleep(c.s.Quiet())
	}
	if c.givenUp {
		c.p.checker.Abandon(c.known)
	} else {
		c.p.checker.End(c.known, answer)
	}
	c.drain()
}

// willOf returns the will that a step describes, as a PUBLISH with no data.
func (p *player) willOf(step history.Step) sn.Message {
	will := sn.Message{TopicName: p.topic(step.Text("will")), QoS: sn.QoS(step.Int("will-qos", 0)), Retain: step.Has("will-retain")}
	if will.Retain {
		p.mayRetain(will.TopicName)
	}
	return will
}

func (c *client) logIn(step history.Step) {
	p, options := c.p, []option{}
	var will *sn.Message
	switch {
	case step.Has("will"):
		will, c.gaveWill = new(p.willOf(step)), true
		will.Data = p.text(p.nextWord())
	case step.Has("empty-will"):
		will = new(sn.Message)
	}
	if will != nil {
		options = append(options, withWill(sim.Message{Topic: will.TopicName, QoS: uint8(will.QoS), Retain: will.Retain, Payload: will.Data}))
	}
	if step.Has("lasting") {
		options = append(options, persistent)
	}
	if step.Has("keep-alive") {
		options = append(options, keepAlive(uint16(step.Int("keep-alive", 0))))
	}
	if step.Has("long-id") && c.clientID == "" && p.clientIDs != nil && p.longIDs < longIDs {
		c.clientID = p.clientIDs.longID(fmt.Sprint(p.longIDs))
		p.longIDs++
	}
	c.stopWithholding()
	c.holds, c.rejected, c.givenUp = c.keepsBack, nil, false
	c.period = time.Duration(step.Int("keep-alive", 0)) * time.Second
	clear(c.topicIDs) // a gateway need not keep them
	request, takesOver := c.connecting(options...), c.known.State == checker.Active
	p.checker.Begin(c.known, request, will)
	answer, ok := c.tryConnect(options...)
	p.endIfUnsure()
	switch refused := !ok || answer.ReturnCode == sn.NotSupported; {
	case !refused:
	case ok && c.period > 0:
		p.NA("it may refuse a keep-alive of %v: %s", c.period, answer)
	case will != nil || ok && !request.CleanSession: // the refusal may be of those
	case takesOver:
		c.endWithBreach(checker.TakenOver, "a new connection for "+c.name+" in the place of its old one", c.Seen(answer, ok))
	case len(c.clientID) == sn.MaxClientID && c.known.IsNew():
		p.excuseFullTable()
		c.endWithBreach("MQTTSN-5.3.1-2", "CONNACK for an id of 23 characters", c.Seen(answer, ok))
	}
	c.finish(c.judge(request, answer, ok))
}

func (c *client) updateWill(step history.Step) {
	request := sn.Message{Type: sn.WILLMSGUPD, Data: c.s.text(c.p.nextWord())}
	if step.Has("will") {
		request = c.p.willOf(step)
		request.Type = sn.WILLTOPICUPD
	}
	c.ask(request)
}

// keepsBack picks what the reference client is not to answer: what the client withholds, and a REGISTER that it rejects.
func (c *client) keepsBack(m sn.Message) bool {
	switch {
	case c.known.Withholding && is(sn.REGISTER, sn.PUBLISH, sn.PUBREL)(m) && cmp.Or(c.withholdsOnly, m.Type.String()) == m.Type.String():
		c.withheld = append(c.withheld, m)
	case m.Type == sn.REGISTER && slices.Contains(c.rejected, m.TopicName):
		c.send(m.Reply(sn.REGACK, sn.NotSupported))
	default:
		return false
	}
	return true
}

func (c *client) catchUp() {
	for _, m := range c.stopWithholding() {
		if !c.keepsBack(m) {
			c.answer(m)
		}
	}
}

func (c *client) stopWithholding() (withheld []sn.Message) {
	withheld, c.withheld, c.known.Withholding = c.withheld, nil, false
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

// fallAsleep sleeps for some seconds or, with 0, for longer than any history.
func (c *client) fallAsleep(seconds int) {
	c.leave(sleepingFor(uint16(cmp.Or(seconds, longPeriod))))
	if !c.givenUp {
		c.period = time.Duration(seconds) * time.Second
	}
}

// stay takes one kind of step three times in each of two periods, and no other. A sleeping client can only wake.
func (c *client) stay(verb string) {
	if c.known.State == checker.Asleep {
		verb = verbWakes
	}
	for range 6 {
		c.s.Sleep(c.period / 3)
		if c.known.Lapsed {
			return
		}
		c.act(history.Step{Verb: verb, Options: []history.Option{{Key: "qos", Value: "1"}}})
	}
}

// getLost sends nothing more, until the will has been published or the gateway has to have given the client up.
func (c *client) getLost() {
	c.stopWithholding()
	c.fallSilent()
	lost := c.p.checker.FallSilent(c.known)
	c.s.Wait(c.s.latestLoss(c.period)+c.s.Slack(), lost)
	c.p.checker.Lose(c.known)
	c.givenUp = false
}
