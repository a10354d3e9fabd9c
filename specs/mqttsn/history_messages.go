package mqttsn

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"math"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs/mqttsn/internal/checker"
)

// lentTopic returns the address and the name of the short or predefined topic that a step is on.
func (p *player) lentTopic(step history.Step) sn.Message {
	if step.Text("on") == sn.Short.String() {
		return shortTopicName.address(p.session)
	}
	return predefinedTopic.address(p.session)
}

// spreadTopic is one of a long run of topics.
func spreadTopic(i int) string { return fmt.Sprint("a/", i) }

// run counts through a step's requests. A long run ends early on a slow link, so that no history holds a search up.
func (c *client) run(count int) iter.Seq[int] {
	end := c.s.Now() + 2*c.s.brief()
	return func(yield func(int) bool) {
		for i := range count {
			if c.givenUp || count > shortRun && c.s.Now() > end || !yield(i) {
				return
			}
		}
	}
}

// askAbout sends a SUBSCRIBE or an UNSUBSCRIBE, for a lent topic if the step is on one.
func (c *client) askAbout(step history.Step, request sn.Message) {
	named := request
	if step.Has("on") {
		lent := c.p.lentTopic(step)
		request.TopicIDType, request.TopicID, request.TopicName, named.TopicName = lent.TopicIDType, lent.TopicID, "", lent.TopicName
	}
	c.p.checker.Begin(c.known, named, nil)
	c.finish(c.exchange(request))
}

func (c *client) subscribeAs(step history.Step) {
	qos := sn.QoS(step.Int("qos", 0))
	if !step.Has("count") {
		c.askAbout(step, c.subscribing(cmp.Or(step.Text("filter"), "a"), qos))
		return
	}
	for i := range c.run(step.Int("count", 0)) {
		request := c.subscribing(spreadTopic(i), qos)
		c.p.checker.Begin(c.known, request, nil)
		c.finish(c.exchangeWithinLimits(request))
	}
}

// exchangeWithinLimits is [client.exchange] for one request of a long run, whose rejection shows a limit of the gateway's.
func (c *client) exchangeWithinLimits(request sn.Message) sn.Message {
	answer, ok := c.request(request)
	if answer.ReturnCode != sn.Accepted {
		c.p.endIfUnsure()
		c.s.NA("the gateway has a limit: it answered %s with %s", request.Type, answer)
	}
	return c.judge(request, answer, ok)
}

// addressOf registers a topic if need be.
func (c *client) addressOf(levels string, exchange func(sn.Message) sn.Message) sn.Message {
	name := c.s.topic(levels)
	if _, known := c.topicIDs[name]; !known && !c.givenUp {
		c.topicIDs[name] = exchange(c.registering(name)).TopicID
	}
	return sn.Message{TopicID: c.topicIDs[name], TopicName: name}
}

func (c *client) publishAs(step history.Step) {
	p, count := c.p, step.Int("count", 1)
	if step.Has("spread") { // only the publisher can be told of a full table, so it takes more topics than any subscriber will need
		var registered int
		for i := range c.run(count + shortRun) {
			c.addressOf(spreadTopic(i), c.exchangeWithinLimits)
			registered++
		}
		count = registered - shortRun
	}
	for i := range c.run(count) {
		var address sn.Message
		switch {
		case step.Has("on"):
			address = p.lentTopic(step)
		case step.Has("spread"):
			address = c.addressOf(spreadTopic(i), c.exchange)
		default:
			address = c.addressOf(cmp.Or(step.Text("topic"), "a"), c.exchange)
		}
		if step.Has("length") && !p.roomy && c.known.State == checker.Active {
			c.trySize(address)
		}
		if c.givenUp {
			return
		}
		if count > shortRun {
			p.settle()
			p.checker.Flood()
		}
		c.publishOne(c.compose(step, address), address.TopicName, step.Has("insists"))
	}
}

// pad makes a payload so long, if it is shorter.
func pad(data []byte, length int) []byte {
	return append(data, bytes.Repeat([]byte(checker.Padding), max(length-len(data), 0))...)
}

// trySize makes the history na if the gateway's network has no room for messages of about 255 octets, as 5.2.1 allows.
func (c *client) trySize(address sn.Message) {
	m := c.message(address, 1, c.p.nextWord())
	m.Data = pad(m.Data, 240)
	named := m
	named.TopicName = address.TopicName
	c.p.checker.Begin(c.known, named, nil)
	puback, _ := c.request(m)
	c.p.endIfUnsure()
	if puback.Type != sn.PUBACK || puback.ReturnCode != sn.Accepted {
		c.s.NA("it did not take a message with 240 octets of data")
	}
	c.p.roomy = true
	c.finish(puback)
}

// compose returns a new PUBLISH as a step describes it. Nothing is retained on a lent topic.
func (c *client) compose(step history.Step, address sn.Message) sn.Message {
	if step.Text("msgid") == "wraps" && c.lastID >= firstMsgID {
		c.lastID = math.MaxUint16 - 1
	}
	m := c.message(address, sn.QoS(step.Int("qos", 0)), c.p.nextWord())
	if step.Verb == verbClears {
		m.QoS, m.MsgID, m.Data = 1, c.nextID(), nil
	}
	// A stray copy of the earlier message would still hold its MsgId.
	if step.Text("msgid") == "reused" && m.QoS > 0 && c.latestMsgID != 0 && !c.p.disturbed {
		m.MsgID = c.latestMsgID
	}
	c.latestMsgID = cmp.Or(m.MsgID, c.latestMsgID)
	m.Retain = step.Verb == verbClears || step.Has("retain") && !step.Has("on")
	switch step.Text("form") {
	case "long-length":
		m.LongLength = true
	case "unused-flags":
		m.Will, m.CleanSession = true, true
	case "binary":
		m.Data = append(m.Data, "\x00\xff"...)
	case "dup": // as if the first copy had been lost
		m.DUP = m.QoS > 0
	}
	if c.p.roomy {
		m.Data = pad(m.Data, step.Int("length", 0))
	}
	return m
}

func (c *client) publishOne(m sn.Message, topic string, insists bool) {
	p, named := c.p, m
	named.TopicName = topic
	if m.Retain {
		p.mayRetain(topic)
	}
	p.checker.Begin(c.known, named, nil)
	if m.QoS <= 0 {
		c.send(m)
	} else {
		c.exchange(m)
	}
	if m.QoS == 2 {
		c.exchange(releasing(m))
	}
	if insists && m.QoS <= 0 {
		c.insist(m)
	}
	c.finish(sn.Message{})
}

// insist repeats a message that nothing acknowledges, as any one datagram may be lost, and then waits for it to be delivered.
func (c *client) insist(m sn.Message) {
	const copies = 3
	p := c.p
	for range copies - 1 {
		p.Sleep(p.Quiet() / 8)
		c.send(m)
	}
	p.Sleep(p.Quiet() / 8)
	if !c.known.Doubted && (m.QoS == 0 || p.Values.On(minusOne)) {
		defer p.checker.Insist(c.known, copies)()
		p.settle()
	}
}
