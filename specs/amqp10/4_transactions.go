package amqp10

import (
	"bytes"

	. "github.com/onsi/gomega"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// coordinator is a control link to a broker's transaction coordinator.
type coordinator struct{ *link }

// The outcomes that the source of a control link may list.
var (
	onlyAccepted     = []wire.Symbol{wire.DescAccepted.Symbol()}
	allowingRejected = []wire.Symbol{wire.DescAccepted.Symbol(), wire.DescRejected.Symbol()}
)

// tryCoordinator returns a control link, or nil.
func (ch *channel) tryCoordinator(outcomes []wire.Symbol) *coordinator {
	l := ch.tryAttach(wire.Sender, func(a *wire.Attach) {
		a.Source, a.Target = &wire.Source{Outcomes: outcomes}, &wire.Coordinator{Capabilities: []wire.Symbol{wire.LocalTransactions}}
	})
	if !l.granted() || l.Remote().Target.Descriptor() != wire.DescCoordinator {
		return nil
	}
	return &coordinator{l}
}

// coordinator returns a control link on a new connection, or makes the spec na.
func (s *session) coordinator(outcomes []wire.Symbol) *coordinator {
	s.Uses(transactions)
	c := s.receiver().channel.tryCoordinator(outcomes)
	if c == nil {
		s.Lacks(transactions, "it attaches no coordinator")
	}
	return c
}

func controlMessage(body wire.Composite) []byte {
	return (&wire.Message{Value: wire.Encode(body)}).Bytes()
}

// declare starts a transaction, and returns its id.
func (c *coordinator) declare() (txn []byte) {
	d := c.send(controlMessage(&wire.Declare{}))
	declared, ok := d.tryOutcome().(*wire.Declared)
	c.s.Assume(ok, "a transaction", "%s", d.fate())
	return declared.TxnID
}

func (c *coordinator) commit(txn []byte) *delivery {
	return c.send(controlMessage(&wire.Discharge{TxnID: txn}))
}

func (c *coordinator) rollBack(txn []byte) *delivery {
	return c.send(controlMessage(&wire.Discharge{TxnID: txn, Fail: true}))
}

// post sends a message within a transaction, and gives the broker time for its presumptive outcome.
func (c *coordinator) post(txn []byte, body string) *delivery {
	d := c.channel.sender().sendIn(&wire.TransactionalState{TxnID: txn}, text(body))
	c.channel.tryAtOnce(d.decided)
	return d
}

func acceptedIn(txn []byte) wire.State {
	return &wire.TransactionalState{TxnID: txn, Outcome: &wire.Accepted{}}
}

// takeForRetiring returns a new transaction, and the queue's message as an unsettled delivery on the coordinator's session.
func (s *session) takeForRetiring() (c *coordinator, txn []byte, d *delivery) {
	s.stock(1)
	c = s.coordinator(allowingRejected)
	return c, c.declare(), c.channel.receiver(offeringOutcomes).takeUnsettled()
}

const discharged = "the discharge accepted"

var _ = describe("4.2 Declaring a transaction", func() {
	spec("txn/declare", "answers a declare with a transaction id", cites("AMQP10-4.2-4"), func(s *session) {
		d := s.coordinator(allowingRejected).send(controlMessage(&wire.Declare{}))
		d.tryOutcome()
		s.Expect(d).To(SatisfyAny(haveState(wire.DescDeclared), beRejectedWith(transactionError)))
	})

	spec("txn/declare-settled", "detaches with illegal-state on a declare that is sent settled", cites("AMQP10-4.2-3"), func(s *session) {
		c := s.coordinator(allowingRejected)
		c.sendAltered(controlMessage(&wire.Declare{}), func(t *wire.Transfer) { t.Settled = wire.Some(true) })
		c.expectDetachWith(wire.IllegalState)
	})

	clientSpec("client/txn/post", "declares, posts and discharges as a controller must", cites("AMQP10-4.2-1 AMQP10-4.2-2 AMQP10-4.5.2-1").Also("AMQP10-4.4.1-1").Does(transaction), func(s *session) {
		txn := []byte(s.Name("txn"))
		controls := func(ours *wire.Attach) bool { return ours.Target.Descriptor() == wire.DescCoordinator }
		p := s.login(maxFrameSize(wire.MinMaxFrameSize))
		controlLink := p.clientLink("attached a link to the coordinator", controls)
		controlLink.take().Settle(&wire.Declared{TxnID: txn})
		in := p.clientLink("attached a link as sender", func(ours *wire.Attach) bool { return ours.Role == wire.Receiver && !controls(ours) })
		in.take().Settle(acceptedIn(txn))
		controlLink.take().accept()
	})
})

var _ = describe("4.3 Discharging a transaction", func() {
	spec("txn/unknown-rejected", "rejects the discharge of an unknown transaction", cites("AMQP10-4.3-1"), func(s *session) {
		c := s.coordinator(allowingRejected)
		c.declare()
		d := c.commit([]byte("unknown"))
		d.tryOutcome()
		s.Expect(d).To(beRejectedWith(transactionError))
	})

	spec("txn/unknown-detached", "detaches over the discharge of an unknown transaction when our source does not allow rejected", cites("AMQP10-4.3-2"), func(s *session) {
		c := s.coordinator(onlyAccepted)
		c.declare()
		d := c.commit([]byte("unknown"))
		d.tryOutcome()
		c.channel.tryAtOnce(c.detached)
		s.Expect(d).To(haveLink(beDetachedWith(transactionError)))
	})
})

var _ = describe("4.4 Transactional work", func() {
	spec("txn/commit", "makes a posted message available at the commit, and not before", cites("AMQP10-4.4.1-3 AMQP10-4.4.1-4 AMQP10-4.4-1"), func(s *session) {
		c := s.coordinator(allowingRejected)
		txn := c.declare()
		d := c.post(txn, "posted")
		s.Judging("AMQP10-4.4.1-3")
		s.expectQueued("an empty queue before the commit")
		c.commit(txn).expectAccepted(discharged)
		state, _ := d.State().(*wire.TransactionalState)
		s.Check("AMQP10-4.4.1-4", state != nil && state.Outcome != nil, "a transactional state with an outcome, before the discharge", "%s", d.fate())
		s.Check("AMQP10-4.4-1", state == nil || bytes.Equal(state.TxnID, txn), "our transaction's id", "%s", d.fate())
		s.expectQueued("the message, after the commit", "posted")
	})

	spec("txn/rollback", "drops a posted message at a rollback", cites("AMQP10-4.3-3 AMQP10-4.4.1-3"), func(s *session) {
		c := s.coordinator(allowingRejected)
		txn := c.declare()
		c.post(txn, "posted")
		s.Judging("AMQP10-4.3-3")
		c.rollBack(txn).expectAccepted(discharged)
		s.Judging("AMQP10-4.4.1-3")
		s.expectQueued("an empty queue")
	})

	spec("txn/control-link-closed", "rolls back when the control link is closed", cites("AMQP10-4.1-1"), func(s *session) {
		c := s.coordinator(allowingRejected)
		txn := c.declare()
		c.post(txn, "posted")
		c.Detach(true, nil)
		c.get("answered our detach", c.detached)
		s.Step("a transaction that was only left open could still be committed")
		if another := c.channel.tryCoordinator(allowingRejected); another != nil {
			another.commit(txn).tryOutcome()
		}
		s.expectQueued("an empty queue")
	})

	spec("txn/partial-delivery", "ends the control link with rollback on a discharge while a message is half posted", cites("AMQP10-4.4.1-2"), func(s *session) {
		c := s.coordinator(allowingRejected)
		txn := c.declare()
		c.channel.sender().sendHalf(text("half posted"), func(t *wire.Transfer) { t.State = &wire.TransactionalState{TxnID: txn} })
		c.commit(txn).tryOutcome()
		c.expectDetachWith(wire.TransactionRollback)
	})

	spec("txn/retire-commit", "applies an outcome when its transaction commits", cites("AMQP10-4.4.2-1"), func(s *session) {
		c, txn, d := s.takeForRetiring()
		d.Report(acceptedIn(txn))
		c.commit(txn).expectAccepted(discharged)
		c.peer.disconnect()
		s.expectQueued("an empty queue, as the message was accepted")
	})

	spec("txn/retire-rollback", "does not apply an outcome whose transaction is rolled back", cites("AMQP10-4.4.2-1"), func(s *session) {
		c, txn, d := s.takeForRetiring()
		d.Report(acceptedIn(txn))
		c.rollBack(txn).expectAccepted(discharged)
		d.Settle(&wire.Released{})
		d.link.expectAgain()
	})

	spec("txn/retire-settled-rollback", "applies the default outcome to a settled delivery after a rollback", cites("AMQP10-4.4.4.2-1"), func(s *session) {
		c, txn, d := s.takeForRetiring()
		d.Settle(acceptedIn(txn))
		c.rollBack(txn).expectAccepted(discharged)
		d.link.expectDefaultOutcome("1")
	})

	spec("txn/acquire", "acquires a message within a transaction, or ends the link with not-implemented", cites("AMQP10-4.4.3-1"), func(s *session) {
		s.stock(1)
		c := s.coordinator(allowingRejected)
		txn, in := c.declare(), c.channel.receiver()
		f := in.Flow(1)
		f.Properties = entry("txn-id", wire.Binary(txn))
		c.channel.Send(f)
		if d := in.tryMessage(s.Patience()); d != nil {
			s.Expect(d).To(haveState(wire.DescTransactionalState), "a transfer within the transaction, or detach with not-implemented")
		} else {
			in.expectDetachWith(wire.NotImplemented)
		}
	})
})
