package amqp10

import (
	"bytes"
	"cmp"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// senderKey tells apart the links on which a client sends.
type senderKey struct {
	queue           string
	settled, second bool
}

// sender returns the link for a message, and attaches it when it is first needed.
func (c *historyClient) sender(m *queues.Message) *link {
	plain := c.transaction == nil
	key := senderKey{queue: m.Key, settled: plain && m.Presettled, second: plain && !m.Presettled && m.Step.Has("second")}
	if c.senders[key] != nil {
		return c.senders[key]
	}
	highNumbers := c.manners.Has("high-numbers")
	l := c.attach(c.ch, wire.Sender, at(c.addresses[m.Key]), func(a *wire.Attach) {
		a.SndSettleMode = wire.Some(wire.Unsettled)
		if key.settled {
			a.SndSettleMode = wire.Some(wire.Settled)
		}
		if key.second {
			secondMode(a)
		}
		if highNumbers {
			a.InitialDeliveryCount = wire.Some[uint32](nearTheWrap)
		}
	})
	switch {
	case key.second:
		l.venture("a link in mode second")
	case highNumbers:
		l.owe("AMQP10-2.6.7-8", "an attach in answer to one whose delivery-count is near the wrap", l.answered)
	}
	l.get("attached a link to fixtures."+queueAddress.Key, l.granted)
	c.senders[key], c.sending = l, append(c.sending, l)
	return l
}

func (c *historyClient) Publish(m *queues.Message, done func(queues.Proof)) {
	switch {
	case c.transaction != nil:
		transaction := c.transaction
		d := c.sender(m).sendIn(&wire.TransactionalState{TxnID: transaction}, payloadOf(m))
		c.posts = append(c.posts, d)
		c.when(d.decided, func() {
			c.noteRefusal(d, "")
			c.checkPosted(d, transaction)
		})
	case m.Presettled:
		c.sender(m).sendAs(m)
		done(queues.Unproven)
	case c.mayResume(m):
		done(c.proofOf(c.sendResumed(m), "AMQP10-3.4.6-2"))
	default:
		d, rule := c.sender(m).sendAs(m), ruleAllowing(m.Step)
		c.when(d.decided, func() {
			c.finish(d)
			done(c.proofOf(d, rule))
		})
		// A broker may have a limit on the size, but one that breaks down over a short message has broken that rule.
		const short = 2000
		if rule != "" && !c.probed && len(d.Payload) < short {
			d.link.owe(rule, "an outcome of our message", d.decided)
			c.probed = true
		}
	}
}

// ruleAllowing returns the rule by which a step's messages may be unusual, or "".
func ruleAllowing(step history.Step) string {
	switch {
	case step.Text("after-abort") == "with-more":
		return "AMQP10-2.7.5-17"
	case step.Has("after-abort"):
		return unfinished
	case step.Has("typed"):
		return understood
	case step.Has("in-pieces"):
		return "AMQP10-2.6.14-3"
	case step.Has("body"):
		return "AMQP10-3.2-5"
	}
	return ""
}

// finish settles a delivery of ours that has an outcome, or notes that the broker has to.
func (c *historyClient) finish(d *delivery) {
	switch {
	case d.Settled():
	case d.link.Remote().RcvSettleMode == wire.Second:
		d.Settle(d.State())
	default:
		c.unsettled = append(c.unsettled, d)
	}
}

func (c *historyClient) proofOf(d *delivery, rule string) queues.Proof {
	c.noteRefusal(d, rule)
	if wire.KindOf(d.State()) == wire.DescAccepted {
		return queues.Confirmed
	}
	return queues.Unproven
}

// sendAs sends a message as its step says.
func (l *link) sendAs(m *queues.Message) *delivery {
	if manner := m.Step.Text("after-abort"); manner != "" {
		l.sendAltered(text(abortedText), func(t *wire.Transfer) { t.More = true })
		abort := &wire.Transfer{Aborted: true, More: manner == "with-more"}
		if manner == "with-payload" {
			abort.Payload = text(abortedText)
		}
		l.transfer(abort)
	}
	payload := payloadOf(m)
	if m.Step.Has("in-pieces") && len(payload) < wire.MinMaxFrameSize {
		return l.sendInPieces(payload, len(payload)/3+1)
	}
	return l.send(payload)
}

func (c *historyClient) PublishPart(m *queues.Message) {
	c.sender(m).sendAltered(payloadOf(m), func(t *wire.Transfer) { t.More = true })
}

// checkPosted holds that a message was accepted as part of its transaction.
func (c *historyClient) checkPosted(d *delivery, transaction []byte) {
	state, transactional := d.State().(*wire.TransactionalState)
	switch {
	case wire.KindOf(d.State()) == wire.DescAccepted:
		c.s.breach("AMQP10-4.4.1-4", "a transactional state with an outcome", "%s", d.fate())
	case transactional && !bytes.Equal(state.TxnID, transaction):
		c.s.breach("AMQP10-4.4-1", "our transaction's id", "%s", d.fate())
	}
}

// noteRefusal notes an outcome by which the broker has turned down a message or a transaction.
// It may do that for any reason but that it cannot decode them, which breaks the given rule if there is one.
func (c *historyClient) noteRefusal(d *delivery, rule string) {
	outcome := d.State()
	if transactional, ok := outcome.(*wire.TransactionalState); ok {
		outcome = transactional.Outcome
	}
	switch rejected, _ := outcome.(*wire.Rejected); {
	case rejected != nil && rejected.Error.Is(wire.DecodeError):
		c.s.breach(cmp.Or(rule, understood), "a well-formed message understood", "%s", showState(outcome))
	case outcome != nil && wire.KindOf(outcome) != wire.DescAccepted:
		c.refusal = "refused a message or a commit with " + showState(outcome)
	}
}

func (c *historyClient) Begin() {
	if c.coordinator == nil {
		c.coordinator = c.ch.tryCoordinator(allowingRejected)
	}
	if c.coordinator == nil {
		c.s.Lacks(transactions, "it attaches no coordinator")
	}
	d := c.coordinator.send(controlMessage(&wire.Declare{}))
	declared, ok := d.tryOutcome().(*wire.Declared)
	if kind := wire.KindOf(d.State()); !ok && d.decided() && kind != wire.DescRejected {
		c.s.breach("AMQP10-4.2-4", "the outcome declared, or a transaction error", "%s", d.fate())
		c.s.EndIfBreached()
	}
	c.s.Assume(ok, "a transaction", "%s", d.fate())
	c.transaction = declared.TxnID
}

// Discharge waits until no post is held up by credit or by the window, as none may be partly sent.
func (c *historyClient) Discharge(commit bool, done func()) {
	for _, d := range c.posts {
		d.link.get("took our message", func() bool { return d.decided() || d.link.hasCredit() && c.ch.MayTransfer() })
	}
	d := c.coordinator.send(controlMessage(&wire.Discharge{TxnID: c.transaction, Fail: !commit}))
	c.transaction, c.posts = nil, nil
	c.when(d.decided, func() {
		c.noteRefusal(d, "")
		done()
	})
}
