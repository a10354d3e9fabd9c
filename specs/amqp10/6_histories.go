package amqp10

import (
	"cmp"
	"strings"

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
	Words: strings.Fields("consumers spread rejects prefetch newest discard failed binary durable presettled ttl"), Features: features, Manners: manners,
	Stores: true, SilentSettlement: true, RetriesDiscarded: true,
	Rules: queues.Rules{
		Delivered: delivered, Stray: delivered, Held: "AMQP10-3.3-1", RejectsOne: "AMQP10-3.3-1", Requeued: "AMQP10-3.3-2",
		Acknowledged: "AMQP10-3.5.2-1", Cumulative: "AMQP10-2.7.6-3", Rejected: "AMQP10-3.4.4-1", Discarded: "AMQP10-3.4.3-1",
		Committed: posted, Atomic: posted, Uncommitted: posted, Aborted: posted, Abandoned: posted, Unfinished: unfinished,
		Expired: "AMQP10-3.2.1-7", Body: "AMQP10-3.2-1", Header: "AMQP10-3.2-1", NotFirst: "AMQP10-3.2.1-9", NotAgain: "AMQP10-3.2.1-10", NotCounted: "AMQP10-3.4.4-2", Counted: "AMQP10-3.4.5-1",
		Answered: delivered, Answers: map[string]string{"subscribes": "AMQP10-2.6.3-1", "unsubscribes": "AMQP10-2.6.6-1", "commits": posted, "aborts": "AMQP10-4.3-3"},
	},
	Open: func(s *specs.Session) queues.Broker {
		return &historyBroker{s: newSession(s), addresses: map[string]string{}, consumed: map[string]bool{}}
	},
}

const (
	delivered  = "AMQP10-3.3-3"
	posted     = "AMQP10-4.4.1-3"
	understood = "AMQP10-1.2-3"
	unfinished = "AMQP10-2.6.14-2"
)

// histories returns those of every protocol with queues, and the steps that only AMQP 1.0 has.
func histories() *specs.Histories {
	all := promises.Histories()
	addOwnWords(all.Vocabulary)
	all.Draw = withOwnSteps(all.Draw)
	return all
}

// historyBroker is the broker as one history sees it.
type historyBroker struct {
	s         *session
	addresses map[string]string
	consumed  map[string]bool // the queues that have had a consumer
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
	ch := b.s.beginAs(name, options.Step)
	c := &historyClient{
		historyBroker: b, peer: ch.peer, ch: ch, sessions: []*channel{ch}, manners: options.Step, window: cmp.Or(options.Prefetch, wide),
		senders: map[senderKey]*link{}, modified: map[string]modification{}, frames: map[uint16]int{}, heard: b.s.Now(),
	}
	c.peer.Intercept = c.receive
	return c
}
