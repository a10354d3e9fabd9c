package amqp10

import (
	"bytes"
	"slices"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// Control is a link to a broker's transaction coordinator.
type Control struct{ *Link }

// tryCoordinator returns a control link whose source does or does not allow rejected, or nil.
func (ch *Channel) tryCoordinator(allowsRejected bool) *Control {
	l := ch.Try(wire.Sender, func(a *wire.Attach) {
		source := &wire.Source{Outcomes: []wire.Symbol{wire.DescAccepted.Symbol()}}
		if allowsRejected {
			source.Outcomes = append(source.Outcomes, wire.DescRejected.Symbol())
		}
		a.Source, a.Target = source, &wire.Coordinator{Capabilities: []wire.Symbol{wire.LocalTransactions}}
	})
	if !l.Granted() || l.Remote.Target.Descriptor() != wire.DescCoordinator {
		return nil
	}
	return &Control{l}
}

// Coordinator returns a control link on a new connection, or makes the spec na.
func (s *Session) Coordinator(allowsRejected bool) *Control {
	s.Uses(transactions)
	c := s.Receiver().tryCoordinator(allowsRejected)
	if c == nil {
		s.Lacks(transactions, "it attaches no coordinator")
	}
	return c
}

func request(body wire.Composite) []byte { return (&wire.Message{Value: wire.Encode(body)}).Bytes() }

// Declare starts a transaction, and returns its id.
func (c *Control) Declare() []byte {
	declared, ok := c.Deliver(request(&wire.Declare{})).Outcome().(*wire.Declared)
	if !ok {
		c.s.stuck(c.Peer, "declared a transaction")
	}
	return declared.TxnID
}

// Discharge asks to commit a transaction or to roll it back.
func (c *Control) Discharge(txn []byte, fail bool) *Delivery {
	return c.Deliver(request(&wire.Discharge{TxnID: txn, Fail: fail}))
}

func within(txn []byte) func(*wire.Transfer) {
	return func(t *wire.Transfer) { t.State = &wire.TransactionalState{TxnID: txn} }
}

// Post sends a message within a new transaction, and waits for its presumptive outcome.
func (c *Control) Post(body string) (txn []byte) {
	txn = c.Declare()
	d := c.Channel.Sender().Deliver(text(body), within(txn))
	c.Soon(func() bool { return d.State != nil })
	return txn
}

func transactionError(e *wire.Error) bool {
	return e != nil && strings.HasPrefix(string(e.Condition), "amqp:transaction:")
}

var _ = Describe("4.2 Declaring a transaction", func() {
	Spec("txn/declare", "answers a declare with a transaction id", cites("4.2-4"), func(s *Session) {
		outcome := s.Coordinator(true).Deliver(request(&wire.Declare{})).Outcome()
		rejected, _ := outcome.(*wire.Rejected)
		s.Require(wire.KindOf(outcome) == wire.DescDeclared || rejected != nil && transactionError(rejected.Error),
			"declared, or rejected with a transaction error", "%s", showState(outcome))
	})

	Spec("txn/declare-settled", "detaches with illegal-state on a declare that is sent settled", cites("4.2-3"), func(s *Session) {
		c := s.Coordinator(true)
		c.Deliver(request(&wire.Declare{}), func(t *wire.Transfer) { t.Settled = wire.Some(true) })
		c.MustDetach(wire.IllegalState)
	})

	ClientSpec("client/txn/post", "declares, posts and discharges as a controller must", cites("4.2-1 4.2-2 4.5.2-1").Also(id("4.4.1-1")).Does(transaction), func(s *Session) {
		p := s.Connect(opening(func(o *wire.Open) { o.MaxFrameSize = wire.Some[uint32](wire.MinMaxFrameSize) }))
		controls := func(l *Link) bool { _, ok := l.Local.Target.(*wire.Coordinator); return ok }
		control, txn := p.clientLink(controls, "attached a link to the coordinator"), []byte(s.Name("txn"))
		control.Take().Settle(&wire.Declared{TxnID: txn})
		out := p.clientLink(func(l *Link) bool { return l.Local.Role == wire.Receiver && !controls(l) }, "attached a link as sender")
		out.Take().Settle(&wire.TransactionalState{TxnID: txn, Outcome: &wire.Accepted{}})
		control.Take().Accept()
	})
})

var _ = Describe("4.3 Discharging a transaction", func() {
	Spec("txn/unknown-rejected", "rejects the discharge of an unknown transaction", cites("4.3-1"), func(s *Session) {
		c := s.Coordinator(true)
		c.Declare()
		outcome := c.Discharge([]byte("unknown"), false).Outcome()
		rejected, _ := outcome.(*wire.Rejected)
		s.Require(rejected != nil && transactionError(rejected.Error), "rejected with a transaction error", "%s; %s", showState(outcome), c.trouble())
	})

	Spec("txn/unknown-detached", "detaches over it when our source does not allow rejected", cites("4.3-2"), func(s *Session) {
		c := s.Coordinator(false)
		c.Declare()
		outcome := c.Discharge([]byte("unknown"), false).Outcome()
		c.Wait(s.Quiet(), func() bool { return false })
		s.Require(c.Detaching != nil && transactionError(c.Detaching.Error), "detach with a transaction error", "%s; %s", showState(outcome), c.trouble())
	})
})

var _ = Describe("4.4 Transactional work", func() {
	Spec("txn/commit", "makes a posted message available at the commit, and not before", cites("4.4.1-3 4.4.1-4 4.4-1"), func(s *Session) {
		c := s.Coordinator(true)
		txn, out := c.Declare(), c.Sender()
		d := out.Deliver(text("posted"), within(txn))
		out.Soon(func() bool { return d.State != nil })
		s.On("4.4.1-3")
		s.Holds("no message before the commit")
		c.Discharge(txn, false).Accepted()
		state, _ := d.State.(*wire.TransactionalState)
		s.Check(id("4.4.1-4"), state != nil && state.Outcome != nil, "a transactional state with an outcome, before the discharge", "%s", showState(d.State))
		s.Check(id("4.4-1"), state == nil || bytes.Equal(state.TxnID, txn), "our transaction's id", "%s", showState(d.State))
		s.Holds("the message, after the commit", "posted")
	})

	Spec("txn/rollback", "drops a posted message at a rollback", cites("4.3-3 4.4.1-3"), func(s *Session) {
		c := s.Coordinator(true)
		txn := c.Post("posted")
		s.On("4.3-3")
		s.Trial("the rollback accepted")
		c.Discharge(txn, true).Accepted()
		s.On("4.4.1-3")
		s.Holds("no message")
	})

	Spec("txn/control-link-closed", "rolls back when the control link is closed", cites("4.1-1"), func(s *Session) {
		c := s.Coordinator(true)
		c.Post("posted")
		c.Detach(true)
		c.Channel.Until(func() bool { return c.Detaching != nil })
		s.Holds("no message")
	})

	Spec("txn/partial-delivery", "ends the control link with rollback on a discharge while a message is half posted", cites("4.4.1-2"), func(s *Session) {
		c := s.Coordinator(true)
		txn := c.Declare()
		c.Channel.Sender().half(text("half posted"), within(txn))
		c.Discharge(txn, false)
		c.MustDetach(wire.TransactionRollback)
	})

	// retire accepts the queue's message within a transaction, and discharges that.
	retire := func(s *Session, settled, fail bool) (*Link, *Delivery) {
		s.Stock(1)
		c := s.Coordinator(true)
		txn, in := c.Declare(), c.Receiver(offering)
		d := in.Hold()
		d.Tell(&wire.TransactionalState{TxnID: txn, Outcome: &wire.Accepted{}}, settled)
		c.Discharge(txn, fail).Accepted()
		return in, d
	}
	Spec("txn/retire-commit", "applies an outcome when its transaction commits", cites("4.4.2-1"), func(s *Session) {
		in, _ := retire(s, false, false)
		in.Goodbye()
		s.Holds("no message, as it was accepted")
	})

	Spec("txn/retire-rollback", "does not apply an outcome whose transaction is rolled back", cites("4.4.2-1"), func(s *Session) {
		in, d := retire(s, false, true)
		d.Settle(&wire.Released{})
		in.again()
	})

	Spec("txn/retire-settled-rollback", "applies the default outcome to a settled delivery after a rollback", cites("4.4.4.2-1"), func(s *Session) {
		in, _ := retire(s, true, true)
		in.mustComeBack("1")
	})

	Spec("txn/acquire", "acquires a message within a transaction, or ends the link with not-implemented", cites("4.4.3-1"), func(s *Session) {
		s.Stock(1)
		c := s.Coordinator(true)
		txn, in := c.Declare(), c.Receiver()
		f := in.LinkFlow(1)
		f.Properties = note("txn-id", wire.Binary(txn))
		in.Say(f)
		in.Until(func() bool { return len(in.Deliveries) > 0 })
		acquired := slices.ContainsFunc(in.Deliveries, func(d *Delivery) bool { return wire.KindOf(d.State) == wire.DescTransactionalState })
		s.Require(acquired || in.Detaching != nil && in.Detaching.Error.Is(wire.NotImplemented),
			"a transfer with a transactional state, or detach with not-implemented", "%d transfers outside the transaction; %s", len(in.Deliveries), in.trouble())
	})
})
