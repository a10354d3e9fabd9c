package disrupt

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/simulation"
	"github.com/mqdrill/mqdrill/internal/sim/queueing"
	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// lane is one queue, with its sender, its receiver and the fate of each message.
type lane struct {
	*campaign
	target *specs.Target
	name   string
	queue  sim.Queue
	home   int
	// away is set if its receiver is absent during disruptions, so that there is a backlog.
	away             bool
	sender, receiver *client

	sending  bool
	messages []message
	// first and fresh are the numbers of the round's first message, and of the first after its disruption.
	first, fresh int
	// beyond is one more than the highest number that has come.
	beyond int
	// rival is set once its receiver has lost a connection in this round. The server may go on
	// handing that one messages and take them back later, so it no longer owes any order.
	rival bool
	// acknowledged counts within the round.
	acknowledged     int
	lastAcknowledged time.Duration
	// strays counts the deliveries that are no message's first, by the round in which they came.
	strays map[*round]*simulation.Account
}

type message struct {
	round         *round
	sent, arrived time.Duration
	answer        answer
	came          bool
	overtaken     bool
}

type answer uint8

const (
	unknown answer = iota
	acknowledged
	refused
)

// openLanes gives each suite two queues on each node: one whose receiver stays, and one whose receiver goes away.
func (c *campaign) openLanes() {
	const keepAlive = 10 * time.Second
	prefix, arguments := greet.NewPrefix(), map[string]string{}
	for name, value := range c.claim.QueueArguments {
		arguments[name] = value.Text
	}
	for _, t := range c.targets {
		for i := range 2 * len(c.nodes) {
			l := &lane{campaign: c, target: t, name: fmt.Sprint(prefix, "q", len(c.lanes)+1), home: i / 2, away: i%2 == 1, strays: map[*round]*simulation.Account{}}
			l.queue = t.Suite.Reference.NewQueue(queueing.Config{
				Name: l.name, Transient: c.claim.Transient, ExactlyOnce: c.claim.ExactlyOnce, Arguments: arguments, KeepAlive: keepAlive,
			})
			l.sender, l.receiver = &client{lane: l, purpose: queueing.Sending}, &client{lane: l, purpose: queueing.Receiving}
			c.lanes = append(c.lanes, l)
		}
	}
}

func (l *lane) suite() string { return l.target.Suite.Name }

// begin starts a round, with the sender and the receiver on neighbouring nodes.
func (l *lane) begin(r *round) {
	l.first, l.acknowledged, l.sending, l.rival = len(l.messages), 0, true, false
	l.receiver.leave()
	l.receiver.node, l.sender.node = (l.home+r.shift)%len(l.nodes), (l.home+r.shift+1)%len(l.nodes)
	l.receiver.call()
}

// works reports whether a message has passed that was sent after the disruption.
func (l *lane) works() bool { return l.beyond > l.fresh }

func (l *lane) payload(number int) []byte {
	text := fmt.Appendf(nil, "%d %s ", number, l.name)
	return fmt.Appendf(text, "%08x", crc32.ChecksumIEEE(text))
}

// send sends the next message, if it is time.
func (l *lane) send() {
	const window, trickle = 20, 500 * time.Millisecond
	number, now, v := len(l.messages), l.loop.Now(), l.sender.visit
	if !l.sending || !l.sender.ready() || v.unanswered >= window {
		return
	}
	// A full backlog may have been lost, and only a further message can show that the queue works again.
	full := number-max(l.first, l.beyond) >= l.claim.Backlog
	if full && (!l.receiver.ready() || now < l.messages[number-1].sent+trickle) {
		return
	}
	l.messages = append(l.messages, message{round: l.round, sent: now})
	if v.unanswered == 0 {
		v.served = now
	}
	v.unanswered++
	v.Send(l.payload(number), func(refusal error) {
		if v == l.sender.visit { // afterwards, an error is no answer of the server's
			v.unanswered--
			l.answered(&l.messages[number], refusal)
		}
	})
}

func (l *lane) answered(m *message, refusal error) {
	now, r := l.loop.Now(), m.round
	if refusal != nil {
		m.answer = refused
		l.sender.giveUp(refusal) // its queue may have to be made again
		return
	}
	if r.Disruption != "" && !l.away {
		r.Stall = max(r.Stall, (now - l.lastAcknowledged).Seconds())
	}
	m.answer, l.lastAcknowledged, l.sender.visit.served = acknowledged, now, now
	l.acknowledged++
	if !m.came {
		r.missing++
	}
}

func (l *lane) receive(payload []byte) {
	digits, _, _ := bytes.Cut(payload, []byte(" "))
	number, err := strconv.Atoi(string(digits))
	switch {
	case err != nil || number < 0 || number >= len(l.messages) || !bytes.Equal(payload, l.payload(number)):
		l.stray().Unexpected++
		l.note(l, "the receiver gets %.60q, which was never sent", payload)
	case l.messages[number].came:
		l.stray().Duplicated++
	default:
		m := &l.messages[number]
		m.came, m.arrived, m.overtaken = true, l.loop.Now(), number < l.beyond && !l.rival
		l.beyond, l.progress = max(l.beyond, number+1), m.arrived
		if m.answer == acknowledged {
			m.round.missing--
		}
	}
}

func (l *lane) stray() *simulation.Account {
	if l.strays[l.round] == nil {
		l.strays[l.round] = new(simulation.Account)
	}
	return l.strays[l.round]
}
