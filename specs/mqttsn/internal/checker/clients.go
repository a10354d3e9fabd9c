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
	// Lapsed is set if that is because it has been silent for its period.
	Lapsed bool

	name     string
	flows    []*netem.Flow // its addresses, the present one last
	envelope sn.Envelope
	arrived  int // the moment since which the gateway knows the present one

	request *sn.Message // the one that is under way
	copies  int         // of it, which have reached the gateway
	began   time.Duration

	period, heard time.Duration
	// The moments when it last connected, fell asleep, stopped being asleep, and stopped being disconnected.
	connected, slept, woke, returned int
	wakings                          int // the PINGREQs that no PINGRESP has followed
	hasWoken                         bool
	left                             int // the moment when its DISCONNECT was last acknowledged

	subscriptions []*subscription
	will          *message
	willIsSure    bool
	asked, names  map[uint16]string // topics: by the MsgId of our request, and by topic id
	exchanges     map[uint16]*exchange
	interrupted   map[uint16]*exchange // by its latest CONNECT, which an answer may still overtake
	deliveries    map[*message]*delivery
	publishing    *message
	awaited       *message            // the latest one that was published while it was listening
	removals      map[uint16]*message // its empty retained messages, by MsgId

	// Nothing is owed on a topic whose id it has refused, or on any once its queue may have been full.
	refused map[string]bool
	flooded bool

	barred             map[uint16]bar           // by topic id
	transmissions      map[uint16]*transmission // by MsgId
	firstCopiesWithDUP int                      // in a row
}

// subscription may hold from began to ended, and surely holds from proven until it is doubted.
type subscription struct {
	filter string
	// Its QoS is from qos to most: anything up to what was asked for, until SUBACK says.
	qos, most     sn.QoS
	began         time.Duration
	proven, ended int
	doubted       bool
	endedBy       string
}

// Add has the checker follow a client.
func (c *Checker) Add(name string) *Client {
	cl := &Client{
		name: name, asked: map[uint16]string{}, names: map[uint16]string{}, exchanges: map[uint16]*exchange{}, deliveries: map[*message]*delivery{},
		removals: map[uint16]*message{}, refused: map[string]bool{}, barred: map[uint16]bar{}, transmissions: map[uint16]*transmission{},
	}
	c.clients = append(c.clients, cl)
	return cl
}

// Place gives the client a new address, of which its next request tells the gateway.
func (cl *Client) Place(flow *netem.Flow, envelope sn.Envelope) {
	cl.flows, cl.envelope, cl.arrived = append(cl.flows, flow), envelope, never
}

func (cl *Client) flow() *netem.Flow { return cl.flows[len(cl.flows)-1] }

// listening reports whether the gateway can deliver to the client now.
func (cl *Client) listening() bool { return cl.State == Active && !cl.Withholding && !cl.Hindered() }

// IsNew reports whether the gateway has never accepted a request of the client's.
func (cl *Client) IsNew() bool { return len(cl.flows) == 1 && cl.arrived == never }

// HasWill reports whether the gateway surely holds a will of the client's that it has not published.
func (cl *Client) HasWill() bool { return cl.will != nil && cl.willIsSure }

// Hindered reports whether the gateway is waiting for an answer that the client has not got through.
func (cl *Client) Hindered() bool { return len(cl.exchanges) > 0 }

// supervise doubts a client that has been silent for its period, or has left the gateway unanswered for long.
func (c *Checker) supervise(cl *Client) {
	now := c.host.Now()
	lapsed := cl.State != Disconnected && now-cl.heard > cl.period-c.host.Slack()
	cl.Lapsed = cl.Lapsed || lapsed
	for _, x := range cl.exchanges {
		lapsed = lapsed || (cl.State == Active || cl.wakings > 0) && now-x.since > 5*c.host.Quiet()
	}
	if !lapsed {
		return
	}
	if !cl.Doubted {
		c.allowWill(cl)
	}
	if r := cl.request; r != nil && (r.Type == sn.WILLTOPICUPD || r.Type == sn.WILLMSGUPD) {
		c.Unsure = "a client that may have been given up while it updated its will"
	}
	cl.Doubted = true
	c.doubtSession(cl)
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

// Begin takes a request that is about to be sent. It has its topic's name, however the datagram names that.
// will is the PUBLISH that the will of a CONNECT stands for. With no topic, it is an empty WILLTOPIC.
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
			cl.subscriptions = append(cl.subscriptions, &subscription{filter: m.TopicName, most: m.QoS, began: cl.began, proven: never, ended: never})
		}
	case sn.PUBLISH:
		cl.publishing = c.newMessage(cl, m, c.now)
		c.messages = append(c.messages, cl.publishing)
		for _, other := range c.clients {
			if other.listening() {
				other.awaited = cl.publishing
			}
		}
		if len(m.Data) == 0 {
			cl.removals[m.MsgID] = cl.publishing
		}
	case sn.WILLTOPICUPD:
		if m.Empty {
			cl.replaceWill(nil, willRemoved)
		} else {
			cl.will.topic, cl.will.qos, cl.will.retain, cl.will.moved = m.TopicName, m.QoS, m.Retain, true
		}
	case sn.WILLMSGUPD:
		updated := c.newMessage(cl, sn.Message{TopicName: cl.will.topic, QoS: cl.will.qos, Retain: cl.will.retain, Data: m.Data}, never)
		updated.moved = cl.will.moved
		c.messages = append(c.messages, updated)
		cl.replaceWill(updated, willUpdated)
	case sn.PINGREQ:
		cl.wakings = 0
		for _, x := range cl.exchanges {
			x.since = cl.began
		}
	case sn.DISCONNECT:
		switch duration := time.Duration(m.Duration) * time.Second; {
		case m.Sleep && duration < cl.period: // either timer may run out before we have the answer
			remaining := cl.heard + cl.period - cl.began
			cl.period, cl.heard = min(duration, remaining), cl.began
		case !m.Sleep && !cl.Lasting: // 6.12 keeps a clean session, and MQTT does not
			c.doubtSession(cl)
		}
	default:
	}
}

// connect follows the table of 6.3.
func (c *Checker) connect(cl *Client, m sn.Message, will *sn.Message) {
	// As in MQTT, it may take the place of a connection. And the old timer may run out before the set-up is over.
	const longestSetUp = time.Minute
	runsOut := cl.State != Disconnected && cl.period < longestSetUp
	if runsOut || cl.State == Active || cl.State == Asleep && m.CleanSession {
		c.allowWill(cl)
	}
	if runsOut || m.CleanSession || !cl.Lasting {
		c.doubtSession(cl)
	}
	switch {
	case will != nil && will.TopicName == "":
		cl.replaceWill(nil, willEmptied)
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
	cl.interrupted, cl.exchanges = cl.exchanges, map[uint16]*exchange{}
	cl.State, cl.Lasting, cl.Doubted, cl.connected, cl.wakings = Active, !m.CleanSession, false, c.now, 0
	cl.period, cl.heard, cl.Lapsed = time.Duration(m.Duration)*time.Second, cl.began, false
}

// End takes the answer that accepted the request under way. All copies of that have arrived.
func (c *Checker) End(cl *Client, answer sn.Message) {
	c.tick()
	m := cl.request
	cl.request = nil
	if m.ClientID != "" {
		cl.arrived = min(cl.arrived, c.now)
	}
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
		clear(cl.barred) // the gateway may take it that the client has every id, or none
		if m.CleanSession {
			clear(cl.refused)
			cl.flooded = false
		}
	case sn.SUBSCRIBE:
		latest := cl.subscriptions[len(cl.subscriptions)-1]
		latest.proven, latest.qos, latest.most = c.now, min(m.QoS, answer.QoS), answer.QoS
		end(Unsubscribed, func(s *subscription) bool { return s.filter == m.TopicName && s != latest })
	case sn.UNSUBSCRIBE:
		end(Unsubscribed, func(s *subscription) bool { return s.filter == m.TopicName })
	case sn.PUBLISH:
		cl.publishing.accepted = m.QoS > 0
	case sn.DISCONNECT:
		cl.wakings = 0
		if m.Sleep {
			cl.State, cl.slept, cl.hasWoken, cl.period = Asleep, c.now, false, time.Duration(m.Duration)*time.Second
		} else {
			cl.State, cl.left, cl.Lapsed = Disconnected, c.now, false
		}
	default:
	}
}

// Abandon ends a request that may have come too late, when the gateway had given the client up.
func (c *Checker) Abandon(cl *Client) { cl.request = nil }

// FallSilent takes the start of a client's silence. It returns a test of whether its will has shown that it is lost.
func (c *Checker) FallSilent(cl *Client) (lost func() bool) {
	c.tick()
	will, sure := cl.will, cl.HasWill()
	if sure {
		will.accepted, will.lostBy = true, map[State]string{Active: silent, Asleep: Overslept}[cl.State]
	}
	return func() bool { return sure && will.routed != netem.Forever }
}

// Lose takes the end of a silence that was longer than the client's period.
func (c *Checker) Lose(cl *Client) {
	c.tick()
	cl.State, cl.Lapsed = Disconnected, false
}

// Flood notes that a long run of messages goes on, which may fill the queue of any client that is not taking them.
func (c *Checker) Flood() {
	for _, cl := range c.clients {
		cl.flooded = cl.flooded || !cl.listening()
	}
}

// Insist makes a client's latest message due to those that are listening, at any QoS, if it has reached the gateway so
// often that loss is no excuse. That lasts until done is called.
func (c *Checker) Insist(cl *Client, copies int) (done func()) {
	if cl.publishing.copies >= copies {
		c.insisted = cl.publishing
	}
	return func() { c.insisted = nil }
}
