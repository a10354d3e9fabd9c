package checker

import (
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
)

// State is a client's state in figure 4 of the standard. A lost client counts as disconnected, and an awake one as asleep.
type State int

// The states.
const (
	Disconnected State = iota
	Active
	Asleep
)

// Client is one client, with its session.
type Client struct {
	State State
	// Lasting is set if its latest CONNECT had no CleanSession.
	Lasting bool
	// Withholding is for the player to set while the client acknowledges nothing.
	Withholding bool
	// Doubted is set if the gateway may have given the client up since it connected.
	Doubted bool

	flow    *netem.Flow
	request *sn.Message // the one that is under way
	copies  int         // of it, which have reached the gateway
	began   time.Duration

	period, heard time.Duration
	// The moments when it last connected, fell asleep, stopped being asleep, and stopped being disconnected.
	connected, slept, woke, returned int
	wakings                          int // the PINGREQs that no PINGRESP has followed
	hasWoken                         bool

	subscriptions []*subscription
	will          *message
	willIsSure    bool
	asked, names  map[uint16]string // topics: by the MsgId of our request, and by topic id
	exchanges     map[uint16]*exchange
	deliveries    map[*message]*delivery
}

// subscription may hold from began to ended, and surely holds from proven until it is doubted.
type subscription struct {
	filter        string
	qos           sn.QoS
	began         time.Duration
	proven, ended int
	doubted       bool
	endedBy       string
}

// Add has the checker follow a client.
func (c *Checker) Add(flow *netem.Flow) *Client {
	cl := &Client{flow: flow, asked: map[uint16]string{}, names: map[uint16]string{}, exchanges: map[uint16]*exchange{}, deliveries: map[*message]*delivery{}}
	c.clients = append(c.clients, cl)
	return cl
}

// HasWill reports whether the gateway surely holds a will of the client's that it has not published.
func (cl *Client) HasWill() bool { return cl.will != nil && cl.willIsSure }

// Hindered reports whether the gateway is waiting for an answer that the client has not got through.
func (cl *Client) Hindered() bool { return len(cl.exchanges) > 0 }

// supervise doubts a client that has been silent for its period, or has left the gateway unanswered for long.
func (c *Checker) supervise(cl *Client) {
	now := c.host.Now()
	lapsed := cl.State != Disconnected && now-cl.heard > cl.period-c.host.Slack()
	for _, x := range cl.exchanges {
		lapsed = lapsed || (cl.State == Active || cl.wakings > 0) && now-x.since > 5*c.host.Quiet()
	}
	if lapsed {
		cl.Doubted = true
		c.doubtSession(cl)
		c.allowWill(cl)
	}
}

func (c *Checker) doubtSession(cl *Client) {
	cl.willIsSure = false
	for _, s := range cl.subscriptions {
		s.doubted = true
	}
}

// allowWill notes that the gateway may publish a client's will from now on, and perhaps not for the first time.
func (c *Checker) allowWill(cl *Client) {
	if will := cl.will; will != nil {
		will.again, will.sent, cl.willIsSure = will.sent != never, min(will.sent, c.now), false
	}
}

func (cl *Client) replaceWill(will *message, rule string) {
	if cl.will != nil {
		cl.will.withdrawnBy = rule
	}
	cl.will = will
}

// Begin takes a request that is about to be sent. will is the PUBLISH that the will of a CONNECT stands for, with its topic's name.
func (c *Checker) Begin(cl *Client, m sn.Message, will *sn.Message) {
	c.tick()
	cl.request, cl.copies, cl.began = &m, 0, c.host.Now()
	c.host.Reached(0, int(m.Type), int(cl.State), history.Bit(cl.Lasting), history.Bit(m.CleanSession), history.Bit(m.Sleep), history.Bit(cl.HasWill()), len(cl.exchanges), min(len(c.owed(cl)), 3))
	switch m.Type {
	case sn.CONNECT:
		c.connect(cl, m, will)
	case sn.SUBSCRIBE, sn.UNSUBSCRIBE:
		for _, s := range cl.subscriptions {
			s.doubted = s.doubted || s.filter == m.TopicName
		}
		if m.Type == sn.SUBSCRIBE {
			cl.subscriptions = append(cl.subscriptions, &subscription{filter: m.TopicName, began: cl.began, proven: never, ended: never})
		}
	case sn.PUBLISH:
		c.messages = append(c.messages, c.newMessage(cl, m, c.now))
	case sn.WILLMSGUPD:
		updated := c.newMessage(cl, sn.Message{TopicName: cl.will.topic, QoS: cl.will.qos, Data: m.Data}, never)
		c.messages = append(c.messages, updated)
		cl.replaceWill(updated, willUpdated)
	case sn.PINGREQ:
		cl.wakings = 0
		for _, x := range cl.exchanges {
			x.since = cl.began
		}
	case sn.DISCONNECT:
		if m.Sleep { // its timer may run out before we have the answer
			cl.period, cl.heard = min(cl.period, time.Duration(m.Duration)*time.Second), cl.began
		} else if !cl.Lasting { // 6.12 keeps a clean session, and MQTT does not
			c.doubtSession(cl)
		}
	default:
	}
}

// connect follows the table of 6.3.
func (c *Checker) connect(cl *Client, m sn.Message, will *sn.Message) {
	if m.CleanSession && cl.State != Disconnected { // as in MQTT, it may take the place of a connection
		c.allowWill(cl)
	}
	if m.CleanSession || !cl.Lasting {
		c.doubtSession(cl)
	}
	switch {
	case will != nil:
		c.messages = append(c.messages, c.newMessage(cl, *will, never))
		cl.replaceWill(c.messages[len(c.messages)-1], willReplaced)
		cl.willIsSure = true
	case m.CleanSession:
		cl.replaceWill(nil, willDeleted)
	}
	switch cl.State {
	case Asleep:
		cl.woke = c.now
	case Disconnected:
		cl.returned = c.now
	default:
	}
	clear(cl.exchanges)
	cl.State, cl.Lasting, cl.Doubted, cl.connected, cl.wakings = Active, !m.CleanSession, false, c.now, 0
	cl.period, cl.heard = time.Duration(m.Duration)*time.Second, cl.began
}

// End takes the answer that accepted the request under way. All copies of that have arrived.
func (c *Checker) End(cl *Client, answer sn.Message) {
	c.tick()
	m := cl.request
	cl.request = nil
	end := func(rule string, which func(*subscription) bool) {
		for _, s := range cl.subscriptions {
			if s.ended == never && which(s) {
				s.ended, s.endedBy = c.now, rule
			}
		}
	}
	switch m.Type {
	case sn.CONNECT:
		end(Cleaned, func(*subscription) bool { return m.CleanSession })
	case sn.SUBSCRIBE:
		latest := cl.subscriptions[len(cl.subscriptions)-1]
		latest.proven, latest.qos = c.now, min(m.QoS, answer.QoS)
	case sn.UNSUBSCRIBE:
		end(Unsubscribed, func(s *subscription) bool { return s.filter == m.TopicName })
	case sn.PUBLISH:
		c.find(m.Data).accepted = m.QoS > 0
	case sn.DISCONNECT:
		cl.State, cl.wakings = Disconnected, 0
		if m.Sleep {
			cl.State, cl.slept, cl.hasWoken, cl.period = Asleep, c.now, false, time.Duration(m.Duration)*time.Second
		}
	default:
	}
}

// Oversleep takes the start of the silence of a client that has a will. It returns a test of whether that has been seen.
func (c *Checker) Oversleep(cl *Client) (published func() bool) {
	c.tick()
	will, sure := cl.will, cl.HasWill()
	c.allowWill(cl)
	c.doubtSession(cl)
	will.accepted = will.accepted || sure
	cl.State = Disconnected
	return func() bool { return will.routed != netem.Forever }
}
