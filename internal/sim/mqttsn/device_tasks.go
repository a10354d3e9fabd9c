package mqttsn

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/sim"
)

// linger is how long a sleepy client stays active after its last task.
const linger = 500 * time.Millisecond

// task is a message to publish, or a subscription to Topic at QoS.
type task struct {
	outgoing
	subscribe bool
	done      func(error)
}

var deviceTraits = sim.DeviceTraits{
	Modes: [3]string{"at most once", "at least once", "exactly once"}, Wills: true, Retains: true, Sleeps: true, KeepsSessions: true,
	ClientIDs: true, ShowsQoS: true,
}

// startDevice starts a client for fleets and benchmarks. A sleepy one becomes
// active to publish, and otherwise wakes only to fetch what was kept for it.
func startDevice(env *sim.Env, dial sim.Dialer, config sim.DeviceConfig) sim.Device {
	if id := env.Login.ClientID; id == "" || len(id) > sn.MaxClientID {
		own := *env
		own.Login.ClientID, env = fitClientID(env), &own
	}
	c := newDevice(env, dial, config)
	c.connect()
	return c
}

// fitClientID returns an id within the limit of 5.3.1, the same one for the same name.
func fitClientID(env *sim.Env) string {
	if env.Login.ClientID == "" {
		return fmt.Sprintf("mqd%016x", env.Rand.Uint64())
	}
	h := fnv.New64a()
	h.Write([]byte(env.Login.ClientID))
	return fmt.Sprintf("mqd%016x", h.Sum64())
}

// Publish implements [sim.Device].
func (c *device) Publish(m sim.Message, done func(error)) {
	m.Payload, m.QoS = bytes.Clone(m.Payload), min(m.QoS, 2)
	c.add(task{outgoing: outgoing{Message: m}, done: done})
}

// Subscribe implements [sim.Device].
func (c *device) Subscribe(filter string, qos uint8, done func(error)) {
	c.add(task{outgoing: outgoing{Message: sim.Message{Topic: filter, QoS: min(qos, 2)}}, subscribe: true, done: done})
}

func (c *device) add(t task) {
	switch {
	case c.closed:
		t.finish(errClosed)
	case max(len(t.Topic), len(t.Payload)) > maxData:
		t.finish(errTooLong)
	case len(c.tasks) >= maxQueue:
		t.finish(errFull)
	default:
		c.tasks = append(c.tasks, t)
		c.pump()
	}
}

func (t task) finish(err error) { clients.Tell(t.done, err) }

func (c *device) finish(err error) {
	t := c.tasks[0]
	c.tasks = shift(c.tasks)
	t.finish(err)
}

// Close implements [sim.Device]. Only a clean CONNECT removes a stored session.
func (c *device) Close() {
	if c.closed {
		return
	}
	c.closed = true
	c.stopTimers()
	c.pause.Stop()
	for len(c.tasks) > 0 {
		c.finish(errClosed)
	}
	c.state = disconnected
	switch {
	case c.stored:
		c.out.start(sn.Message{Type: sn.CONNECT, CleanSession: true, ProtocolID: sn.ProtocolID, Duration: 60, ClientID: c.Login.ClientID})
	case c.port != nil:
		c.out.start(sn.Message{Type: sn.DISCONNECT})
	}
}

// setUp starts afresh, as CONNACK does not say whether the gateway has kept the session.
func (c *device) setUp() {
	c.topics, c.early = topics{}, nil
	c.tasks, c.subscriptions = append(c.subscriptions, c.tasks...), nil
	if c.stored {
		return
	}
	c.inbox = nil
	for i := range c.tasks {
		c.tasks[i].id = 0
	}
	if i := slices.IndexFunc(c.tasks, func(t task) bool { return t.released }); i >= 0 {
		t := c.tasks[i]
		c.tasks = slices.Delete(c.tasks, i, i+1)
		t.finish(errUnknownFate)
	}
}

// address returns how to name a topic, with TopicID 0 if it needs registering.
func (c *device) address(name string) sn.Message {
	switch id := c.predefined.ids[name]; {
	case id != 0:
		return sn.Message{TopicIDType: sn.Predefined, TopicID: id}
	case len(name) == 2 && !sn.HasWildcard(name):
		return sn.Message{TopicIDType: sn.Short, TopicID: sn.ShortID(name)}
	}
	return sn.Message{TopicID: c.topics.ids[name]}
}

func (c *device) pump() {
	if c.state == asleep && len(c.tasks) > 0 {
		c.connect()
	}
	for c.state == active && !c.out.waiting && !c.pause.Pending() {
		if len(c.tasks) == 0 {
			if c.config.Sleep > 0 && !c.later.Pending() {
				c.later = c.After(linger, func() {
					if !c.out.waiting && len(c.tasks) == 0 {
						c.nap()
					}
				})
			}
			return
		}
		head := &c.tasks[0]
		switch m := c.address(head.Topic); {
		case head.subscribe:
			m.Type, m.QoS, m.MsgID, m.TopicName = sn.SUBSCRIBE, sn.QoS(head.QoS), c.out.nextID(), head.Topic
			c.out.start(m)
		case m.TopicID == 0:
			c.out.start(sn.Message{Type: sn.REGISTER, MsgID: c.out.nextID(), TopicName: head.Topic})
		case head.QoS == 0:
			c.say(head.next(&c.out, m))
			c.finish(nil)
		default:
			c.out.start(head.next(&c.out, m))
		}
	}
}

// heed acts on an acknowledgement's return code, as 6.6 says.
func (c *device) heed(m sn.Message) {
	if m.Type == sn.PUBACK && m.ReturnCode == sn.InvalidTopicID {
		c.topics.forget(m.TopicID)
	}
	if m.ReturnCode == sn.Congestion {
		c.pause.Stop()
		c.pause = c.After(c.wait, c.pump)
	}
}

// advance takes the gateway's answer to a step of the first task.
func (c *device) advance(open, m sn.Message) {
	switch head := &c.tasks[0]; {
	case m.ReturnCode == sn.Congestion:
		head.id = 0
	case m.Type == sn.PUBACK && m.ReturnCode == sn.InvalidTopicID && open.TopicIDType == sn.Normal && !head.bounced:
		c.topics.forget(open.TopicID)
		head.id, head.bounced = 0, true
	case m.ReturnCode != sn.Accepted:
		c.finish(rejection(m))
	case m.Type == sn.REGACK:
		if sn.ReservedID(m.TopicID) || c.topics.names[m.TopicID] != head.Topic {
			c.topics.forget(m.TopicID)
			c.finish(fmt.Errorf("the topic id %d cannot be used", m.TopicID))
		}
	case m.Type == sn.PUBREC:
		head.released = true
	case m.Type == sn.SUBACK:
		c.subscriptions = append(slices.DeleteFunc(c.subscriptions, func(t task) bool { return t.Topic == head.Topic }),
			task{outgoing: head.outgoing, subscribe: true})
		c.finish(nil)
	default:
		c.finish(nil)
	}
}
