package amqp10

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/covering"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// Most bugs need two features at once, or a third step. These specs cross each path of a message with everything else.
var _ = describe("6 Histories", func() {
	covering.Add(dsl, promises.Fixed())
})

// promises are what the standard says of messages at a node. It promises no order. The monitor judges credit.
var promises = &queues.Protocol{
	Words: strings.Fields("consumers spread rejects prefetch newest discard failed binary durable presettled ttl"), Features: map[string]*specs.Setting{"begins": transactions},
	Manners: manners,
	Stores:  true, SilentSettlement: true, RetriesDiscarded: true,
	Rules: queues.Rules{
		Delivered: "AMQP10-3.3-3", Stray: "AMQP10-3.3-3", Held: "AMQP10-3.3-1", RejectsOne: "AMQP10-3.3-1", Requeued: "AMQP10-3.3-2",
		Acknowledged: "AMQP10-3.5.2-1", Rejected: "AMQP10-3.4.4-1", Discarded: "AMQP10-3.4.3-1",
		Committed: posted, Atomic: posted, Uncommitted: posted, Aborted: posted, Abandoned: posted, Unfinished: unfinished,
		Expired: "AMQP10-3.2.1-7", Body: "AMQP10-3.2-1", Header: "AMQP10-3.2-1", NotFirst: "AMQP10-3.2.1-9", NotAgain: "AMQP10-3.2.1-10", NotCounted: "AMQP10-3.4.4-2", Counted: "AMQP10-3.4.5-1",
		Answered: "AMQP10-3.3-3", Answers: map[string]string{"subscribes": "AMQP10-2.6.3-1", "unsubscribes": "AMQP10-2.6.6-1", "commits": posted, "aborts": "AMQP10-4.3-3"},
	},
	Open: func(s *specs.Session) queues.Broker { return &historyBroker{newSession(s), map[string]string{}} },
}

const (
	posted     = "AMQP10-4.4.1-3"
	unfinished = "AMQP10-2.6.14-2"
)

// historyBroker is the broker as one history sees it.
type historyBroker struct {
	s         *session
	addresses map[string]string
}

// Declare only names a queue, which comes into being when a link is attached to it.
func (b *historyBroker) Declare(d queues.Declaration) {
	address := b.s.queue()
	if len(b.addresses) > 0 {
		address = b.s.address(queueAddress, "q"+d.Name)
		b.s.addresses = append(b.s.addresses, address)
	}
	b.addresses[d.Name] = address
}

func (b *historyBroker) Connect(name string, options queues.Options) queues.Connection {
	const wide = 1000
	c := &historyClient{historyBroker: b, window: cmp.Or(options.Prefetch, wide), senders: map[string]*link{}, manners: options.Step}
	c.ch = b.s.beginAs(name, options.Step)
	c.ch.peer.Intercept = c.receive
	return c
}

// historyClient takes a history's steps on one session.
type historyClient struct {
	*historyBroker
	ch        *channel
	window    int // how many unsettled deliveries each receiver's credit allows
	senders   map[string]*link
	receivers []*historyReceiver
	awaited   []func() (over bool)
	refusal   string
	left      bool
	manners   history.Step
	frames    int // the transfers that have come

	coordinator *coordinator
	transaction []byte
	posts       []*delivery
}

type historyReceiver struct {
	*link
	consumer  *queues.Consumer
	unsettled int
	closed    bool
	draining  bool
}

const historyHeader = wire.String("drill")

// when calls done once a state has come about.
func (c *historyClient) when(state func() bool, done func()) {
	c.awaited = append(c.awaited, func() bool {
		over := state()
		if over {
			done()
		}
		return over
	})
}

func (c *historyClient) receive(packet wire.Packet) bool {
	c.ch.peer.hand(packet)
	c.reopenWindow(packet)
	c.awaited = slices.DeleteFunc(c.awaited, func(over func() bool) bool { return over() })
	for _, r := range c.receivers {
		for r.taken < len(r.Received) {
			r.taken++
			c.deliver(r, &delivery{r.Received[r.taken-1], r.link})
		}
	}
	return !namesError(packet)
}

func (c *historyClient) deliver(r *historyReceiver, d *delivery) {
	m := d.message()
	header, _ := m.ApplicationProperties.Get(historyHeader).(wire.String)
	a := queues.Arrival{Body: bytes.Join(m.Data, nil), Header: string(header)}
	a.Compare = func(sent *queues.Message) *reports.Failure { return compareSections(sent, d) }
	if bytes.Contains(d.Payload, []byte(abortedText)) {
		c.s.Breach(nil, reports.Failure{Requirement: unfinished, Acceptable: "nothing of a message that was aborted", Seen: "it was delivered"})
		return
	}
	if m.Header != nil {
		a.First, a.Again = m.Header.FirstAcquirer, m.Header.DeliveryCount > 0
	}
	if !d.Settled() {
		r.unsettled++
		a.Settle = func(o queues.Outcome, _ bool, _ func()) {
			outcome := map[queues.Outcome]wire.State{
				queues.Accept: &wire.Accepted{}, queues.Requeue: &wire.Released{}, queues.Fail: &wire.Modified{DeliveryFailed: true}, queues.Discard: &wire.Rejected{},
			}[o]
			if o != queues.Accept && !slices.Contains(r.source().Outcomes, outcome.Descriptor().Symbol()) {
				c.s.NA("the source does not offer the outcome %s", showState(outcome))
			}
			d.Settle(outcome)
			r.unsettled--
			c.topUp(r)
		}
	}
	r.consumer.Receive(a)
	c.topUp(r)
}

// topUp gives a receiver the credit that its window has room for: a narrow one at once, and a wide one in bulk.
func (c *historyClient) topUp(r *historyReceiver) {
	const narrow = 10
	room, credit := c.window-r.unsettled-(len(r.Received)-r.taken), int(r.Credit())
	if !r.closed && !r.draining && !r.over() && credit < room && (room <= narrow || credit <= room/2) {
		r.Grant(uint32(room))
	}
}

func (c *historyClient) Subscribe(consumer *queues.Consumer, done func()) {
	r := &historyReceiver{consumer: consumer, draining: consumer.Step.Has("drains-first")}
	r.link = c.ch.sendAttach(wire.Receiver, at(c.addresses[consumer.Queue]), offeringOutcomes, func(a *wire.Attach) {
		if consumer.Auto {
			a.SndSettleMode = wire.Some(wire.Settled)
		}
	})
	c.receivers = append(c.receivers, r)
	c.when(r.answered, func() {
		outcome := wire.KindOf(r.source().DefaultOutcome)
		consumer.Forfeits = r.Remote().SndSettleMode != wire.Some(wire.Unsettled) || outcome != wire.DescReleased && outcome != wire.DescModified
		if r.granted() {
			c.topUp(r)
			c.askForEcho(r)
		}
		done()
	})
	if r.draining {
		c.drain(r)
	}
}

func (c *historyClient) Unsubscribe(consumer *queues.Consumer, done func()) {
	r := c.receivers[slices.IndexFunc(c.receivers, func(r *historyReceiver) bool { return r.consumer == consumer })]
	r.closed = true
	r.Detach(true, nil)
	c.when(r.detached, done)
}

func (c *historyClient) sender(m *queues.Message) *link {
	mode := wire.Unsettled
	if m.Presettled && c.transaction == nil {
		mode = wire.Settled
	}
	key := fmt.Sprint(m.Key, mode)
	if c.senders[key] == nil {
		c.senders[key] = c.ch.sender(at(c.addresses[m.Key]), func(a *wire.Attach) {
			a.SndSettleMode = wire.Some(mode)
			if c.manners.Has("high-numbers") {
				a.InitialDeliveryCount = wire.Some[uint32](nearTheWrap)
			}
		})
	}
	return c.senders[key]
}

func (c *historyClient) Publish(m *queues.Message, done func(queues.Proof)) {
	l := c.sender(m)
	switch {
	case c.transaction != nil:
		d := l.sendIn(&wire.TransactionalState{TxnID: c.transaction}, payloadOf(m))
		c.posts = append(c.posts, d)
		transaction := c.transaction
		c.when(d.decided, func() {
			c.noteRefusal(d)
			c.checkPosted(d, transaction)
		})
	case m.Presettled:
		l.sendAs(m)
		done(queues.Unproven)
	default:
		d := l.sendAs(m)
		c.when(d.decided, func() {
			c.noteRefusal(d)
			if wire.KindOf(d.State()) == wire.DescAccepted {
				done(queues.Confirmed)
			} else {
				done(queues.Unproven)
			}
		})
	}
}

func (c *historyClient) PublishPart(m *queues.Message) {
	c.sender(m).sendAltered(payloadOf(m), func(t *wire.Transfer) { t.More = true })
}

// checkPosted holds that a message was accepted as part of its transaction.
func (c *historyClient) checkPosted(d *delivery, transaction []byte) {
	state, transactional := d.State().(*wire.TransactionalState)
	switch {
	case wire.KindOf(d.State()) == wire.DescAccepted:
		c.s.Breach(nil, reports.Failure{Requirement: "AMQP10-4.4.1-4", Acceptable: "a transactional state with an outcome", Seen: d.fate()})
	case transactional && !bytes.Equal(state.TxnID, transaction):
		c.s.Breach(nil, reports.Failure{Requirement: "AMQP10-4.4-1", Acceptable: "our transaction's id", Seen: d.fate()})
	}
}

// noteRefusal notes an outcome by which the broker has turned down a message or a transaction.
func (c *historyClient) noteRefusal(d *delivery) {
	outcome := d.State()
	if transactional, ok := outcome.(*wire.TransactionalState); ok {
		outcome = transactional.Outcome
	}
	if outcome != nil && wire.KindOf(outcome) != wire.DescAccepted {
		c.refusal = showState(outcome)
	}
}

func (c *historyClient) Begin() {
	if c.coordinator == nil {
		c.coordinator = c.ch.tryCoordinator(allowingRejected)
	}
	if c.coordinator == nil {
		c.s.Lacks(transactions, "it attaches no coordinator")
	}
	c.transaction = c.coordinator.declare()
}

// Discharge waits until no post is held up by credit or by the window, as none may be partly sent.
func (c *historyClient) Discharge(commit bool, done func()) {
	for _, d := range c.posts {
		d.link.get("took our message", func() bool { return d.decided() || d.link.hasCredit() && c.ch.MayTransfer() })
	}
	d := c.coordinator.send(controlMessage(&wire.Discharge{TxnID: c.transaction, Fail: !commit}))
	c.transaction, c.posts = nil, nil
	c.when(d.decided, func() {
		c.noteRefusal(d)
		done()
	})
}

func (c *historyClient) Disconnect(done func()) {
	p := c.ch.peer
	c.left = true
	if c.manners.Has("ends-session") {
		c.ch.End()
		p.owe("AMQP10-2.5.2-1", "an end in answer to ours", c.ch.ended)
	}
	p.conn.Close(nil)
	c.when(p.closed, func() {
		p.Close()
		done()
	})
}

func (c *historyClient) Socket() *netem.Conn { return c.ch.peer.Conn }

// Trouble makes the history na if the broker has made use of a freedom that leaves nothing to account for.
func (c *historyClient) Trouble() string {
	if c.refusal != "" {
		c.s.NA("the broker refused a message or a commit, as it may: %s", c.refusal)
	}
	troubled := c.ch.over()
	for _, r := range c.receivers {
		if r.answered() && r.source().DistributionMode == wire.Copy {
			c.s.NA("the source copies messages")
		}
		if r.closed && r.detached() && !r.RemoteDetach().Closed {
			c.s.NA("the target does not confirm that the link is closed")
		}
		troubled = troubled || r.detached() && !r.closed
	}
	for _, l := range c.senders {
		troubled = troubled || l.detached()
	}
	if !troubled {
		return ""
	}
	c.ch.peer.excuse()
	return c.ch.peer.reaction()
}
