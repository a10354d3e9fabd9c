package stomp

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/covering"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// Most bugs need two features at once, or a third step. These specs cross each path of a message with everything else.
var _ = describe("Histories", func() {
	covering.Add(dsl, promises(stomp.Version(dsl.Suite().Version)).Fixed())
})

// promises returns what a version says of messages. It promises no order and no storage, and redelivery is owed only if the profile claims it.
func promises(v stomp.Version) *queues.Protocol {
	p := &queues.Protocol{
		Rules: queues.Rules{
			Delivered: "STOMP-subscribe-2", Stray: "STOMP-subscribe-2", Unsubscribed: "STOMP-unsubscribe-3",
			Committed: "STOMP-commit-3", Atomic: "STOMP-begin-2", Uncommitted: "STOMP-begin-2", Aborted: "STOMP-abort-3",
			Acknowledged: "STOMP-ack-3", Requeued: "STOMP-ack-3", Automatic: "STOMP-subscribe-ack-2", Body: "STOMP-message-7", Answered: "STOMP-header-receipt-1",
			Unsettled: "STOMP-ack-4", Unfinished: "STOMP-frames-5",
		},
		Manners: mannersOf(v),
		Open: func(s *specs.Session) queues.Broker {
			return &historyBroker{newSession(s), map[string]queue{}, map[string]*queues.Message{}}
		},
	}
	// 1.0 does not say whether an ACK covers earlier messages, so its clients acknowledge each one, in order.
	if v != stomp.V10 {
		p.Words = strings.Fields("rejects cumulative newest consumers spread")
		r := &p.Rules
		r.Cumulative, r.RejectsOne, r.Abandoned, r.Header = "STOMP-subscribe-ack-4", "STOMP-nack-3", "STOMP-begin-4", "STOMP-send-2"
	}
	return p
}

// historyBroker is the broker as one history sees it.
type historyBroker struct {
	s      *session
	queues map[string]queue
	named  map[string]*queues.Message // by message-id
}

// Declare keeps a queue of RabbitMQ's from going with its last subscriber, by one more whose window is full.
func (b *historyBroker) Declare(d queues.Declaration) {
	q := b.s.queue()
	if slices.Contains(q.headers, "auto-delete") {
		keeper := b.s.login("keeper of " + d.Name)
		keeper.prepare(q.subscribeFrame("0", stomp.HeaderAck, stomp.AckClient, "prefetch-count", "1"))
		route{q, keeper, keeper}.deliver("kept")
	}
	b.queues[d.Name] = q
}

func (b *historyBroker) Connect(name string, options queues.Options) queues.Connection {
	c := &historyClient{historyBroker: b, peer: b.s.loginAs(name, options.Step), manners: options.Step, receipts: map[string]func(){}}
	if c.peer.version != b.s.version {
		c.manners = history.Step{}
	}
	c.peer.Intercept = c.receive
	c.keepBeating()
	return c
}

// historyClient takes a history's steps on one connection.
type historyClient struct {
	*historyBroker
	peer        *peer
	consumers   []*queues.Consumer
	receipts    map[string]func()
	transaction string
	begun       int
	unconfirmed []string // the receipts that the open transaction has asked for
	manners     history.Step
	left        bool
	lateAt      time.Duration // when a heart-beat last ended a silence of over an interval
}

const historyHeader = "drill"

// send sends a frame. If done is set, it asks for a receipt, whose id it returns.
func (c *historyClient) send(f stomp.Frame, done func()) (id string) {
	if done != nil {
		id = c.s.newID("r")
		f, c.receipts[id] = f.With(stomp.HeaderReceipt, id), done
	}
	c.peer.send(c.styled(f)...)
	return id
}

// sendUnconfirmed asks for a receipt that has to come by the transaction's commit.
func (c *historyClient) sendUnconfirmed(f stomp.Frame) {
	c.unconfirmed = append(c.unconfirmed, c.send(f, func() {}))
}

// sendAndProve is send for a frame that must have had its effect. In 1.0, its own RECEIPT says only that it came.
func (c *historyClient) sendAndProve(f stomp.Frame, done func()) {
	if done == nil || c.s.version != stomp.V10 {
		c.send(f, done)
		return
	}
	id := c.s.newID("t")
	c.peer.send(f, begin(id))
	c.send(abort(id), done)
}

func (c *historyClient) within(f stomp.Frame) stomp.Frame {
	if c.transaction != "" {
		return f.With(stomp.HeaderTransaction, c.transaction)
	}
	return f
}

func (c *historyClient) receive(f stomp.Frame) bool {
	if done := c.receipts[f.Get(stomp.HeaderReceiptID)]; f.Command == stomp.Receipt && done != nil {
		delete(c.receipts, f.Get(stomp.HeaderReceiptID))
		done()
	}
	if f.Command == stomp.Message {
		c.deliver(f)
	}
	return f.Command != stomp.Error
}

// deliver gives a MESSAGE to its subscription. The monitor reports one that has none.
func (c *historyClient) deliver(f stomp.Frame) {
	if string(f.Body) == neverCommitted {
		c.s.Breach(nil, reports.Failure{Requirement: "STOMP-begin-2", Impact: reports.Leak, Acceptable: "nothing of a transaction that is still open", Seen: "its message was delivered"})
		return
	}
	id, named := f.Lookup(stomp.HeaderSubscription)
	for _, consumer := range slices.Backward(c.consumers) {
		if named && consumer.ID != id || !named && c.queues[consumer.Queue].name != f.Get(stomp.HeaderDestination) {
			continue
		}
		a := queues.Arrival{Body: f.Body, Header: f.Get(historyHeader)}
		a.Compare = func(m *queues.Message) *reports.Failure { return c.compare(m, f) }
		if !consumer.Auto {
			a.Settle = func(o queues.Outcome, _ bool, done func()) {
				command := stomp.Ack
				if o != queues.Accept {
					command = stomp.Nack
				}
				c.sendAndProve(c.within(c.peer.version.Acknowledge(command, f)), done)
			}
		}
		consumer.Receive(a)
		return
	}
}

func (c *historyClient) Subscribe(consumer *queues.Consumer, done func()) {
	mode := stomp.AckIndividual
	if consumer.Auto {
		mode = stomp.AckAuto
	} else if consumer.Cumulative || c.s.version == stomp.V10 {
		mode = stomp.AckClient
	}
	consumer.Forfeits = !c.s.Values.On(redelivery) && c.s.Fact(redelivery.Key) != "true"
	c.consumers = append(c.consumers, consumer)
	c.sendAndProve(c.queues[consumer.Queue].subscribeFrame(consumer.ID, stomp.HeaderAck, mode), done)
}

func (c *historyClient) Unsubscribe(consumer *queues.Consumer, done func()) {
	c.sendAndProve(stomp.New(stomp.Unsubscribe, stomp.HeaderID, consumer.ID), done)
}

func (c *historyClient) Publish(m *queues.Message, done func(queues.Proof)) {
	f := c.within(c.sendFrameOf(m))
	if done == nil && m.Step.Has("beside-another") {
		c.sendNeverCommitted(c.queues[m.Key])
	}
	switch {
	case done == nil && m.Step.Has("receipt"):
		c.sendUnconfirmed(f)
	case done == nil:
		c.send(f, nil)
	case c.s.version == stomp.V10:
		c.send(f, func() { done(queues.Read) })
	default:
		c.send(f, func() { done(queues.Confirmed) })
	}
}

func (c *historyClient) PublishPart(m *queues.Message) {
	data := c.peer.version.Encode(c.sendFrameOf(m))
	c.peer.Send(data[:len(data)-1])
}

func (c *historyClient) Begin() {
	c.transaction = c.s.newID("t")
	c.begun++
	if c.manners.Has("counts-from-one") { // as other connections may
		c.transaction = "own" + strconv.Itoa(c.begun)
	}
	if c.manners.Has("repeats-headers") {
		c.sendUnconfirmed(begin(c.transaction))
	} else {
		c.send(begin(c.transaction), nil)
	}
}

func (c *historyClient) Discharge(commits bool, done func()) {
	f := abort(c.transaction)
	if commits {
		f = commit(c.transaction)
		done = c.afterReceipts(c.unconfirmed, done)
	}
	c.transaction, c.unconfirmed = "", nil
	c.sendAndProve(f, done)
}

// afterReceipts returns what calls done once these receipts have come too.
func (c *historyClient) afterReceipts(ids []string, done func()) func() {
	return func() {
		i := slices.IndexFunc(ids, func(id string) bool { return c.receipts[id] != nil })
		if i < 0 {
			done()
			return
		}
		c.receipts[ids[i]] = c.afterReceipts(ids, done)
	}
}

func (c *historyClient) Disconnect(done func()) {
	c.left = true
	c.send(stomp.New(stomp.Disconnect), func() {
		c.peer.Close()
		done()
	})
}

func (c *historyClient) Socket() *netem.Conn { return c.peer.Conn }

func (c *historyClient) Trouble() string {
	var seen string
	switch {
	case len(c.peer.Waiting) > 0:
		seen = c.peer.seen(c.peer.Waiting[0].Packet)
	case c.peer.Ended():
		seen = c.peer.Silence()
	default:
		return ""
	}
	if c.droppedWhileLate() && c.peer.Hindrance().Horizon == 0 { // a bad link makes it later than a tenth
		c.s.Breach(nil, reports.Failure{Requirement: "STOMP-heart-beating-7", Acceptable: "a margin for a heart-beat that is a tenth late", Seen: seen})
	}
	return seen
}
