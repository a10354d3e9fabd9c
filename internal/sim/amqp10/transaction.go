package amqp10

import (
	"maps"
	"slices"
	"strconv"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// maxTransactions bounds the live transactions of a connection.
const maxTransactions = 256

// transaction is the work that waits for a discharge (part 4).
type transaction struct {
	control *link
	work    []func(commit bool)
	doomed  bool // some work could not be taken on
}

// control carries out a message to the coordinator.
func (v *visitor) control(l *link, d *delivery, body wire.Value) {
	if d.settled && l.object(wire.IllegalState, "a message to the coordinator must be unsettled") {
		return
	}
	request, _ := wire.DecodeControl(body)
	switch request := request.(type) {
	case *wire.Declare:
		if request.GlobalID != nil || len(v.txns) >= maxTransactions {
			decline(l, d, wire.TransactionRollback, "this transaction cannot be declared")
			return
		}
		v.serial++
		id := strconv.FormatUint(v.serial, 10)
		v.txns[id] = &transaction{control: l}
		d.conclude(&wire.Declared{TxnID: []byte(id)})
	case *wire.Discharge:
		v.discharge(l, d, string(request.TxnID), !request.Fail)
	default:
		decline(l, d, wire.DecodeError, "the body is neither a declare nor a discharge")
	}
}

// decline reports a coordinator's error in the way that the controller's source allows (4.2).
func decline(l *link, d *delivery, condition wire.Symbol, description string) {
	if source, ok := l.remote.Source.(*wire.Source); ok && slices.Contains(source.Outcomes, wire.DescRejected.Symbol()) {
		d.conclude(&wire.Rejected{Error: fault(condition, description)})
	} else {
		l.detach(fault(condition, description))
	}
}

func (v *visitor) discharge(l *link, d *delivery, id string, commit bool) {
	txn := v.txns[id]
	switch {
	case txn == nil:
		decline(l, d, wire.UnknownTransaction, "there is no such transaction")
	case v.posting(id) && l.object(wire.TransactionRollback, "a delivery of the transaction is incomplete"):
	case commit && txn.doomed:
		v.finish(id, false)
		decline(l, d, wire.TransactionRollback, "some of the work could not be done")
	default:
		v.finish(id, commit)
		d.conclude(&wire.Accepted{})
	}
}

// posting reports whether a delivery of the transaction is half way in.
func (v *visitor) posting(id string) bool {
	for l := range v.termini {
		if l.current != nil && l.local.Role == wire.Receiver {
			if state, ok := l.current.partners.(*wire.TransactionalState); ok && string(state.TxnID) == id {
				return true
			}
		}
	}
	return false
}

func (v *visitor) finish(id string, commit bool) {
	txn := v.txns[id]
	delete(v.txns, id)
	for _, work := range txn.work {
		work(commit)
	}
}

func (v *visitor) rollBackAll(control *link) {
	for _, id := range slices.Sorted(maps.Keys(v.txns)) {
		if v.txns[id].control == control {
			v.finish(id, false)
		}
	}
}

// postLater holds a message back until its transaction commits (4.4.1). Its room in the queue is taken at once.
func (v *visitor) postLater(d *delivery, id []byte, q *queue, m *message, post func() wire.State) {
	txn := v.txns[string(id)]
	if txn == nil {
		d.conclude(&wire.Rejected{Error: fault(wire.UnknownTransaction, "there is no such transaction")})
		return
	}
	if !q.fits(m.size) {
		txn.doomed = true
		d.conclude(&wire.TransactionalState{TxnID: id, Outcome: &wire.Rejected{Error: fault(wire.ResourceLimitExceeded, "the queue is full")}})
		return
	}
	q.account(m.size)
	txn.work = append(txn.work, func(commit bool) {
		q.users++ // so that the queue outlasts the moment in which it is empty
		q.account(-m.size)
		if commit {
			post()
		}
		q.users--
		q.account(0)
	})
	d.conclude(&wire.TransactionalState{TxnID: id, Outcome: &wire.Accepted{}})
}

// retireLater holds an outcome back until its transaction commits (4.4.2), and reports whether it did.
func (v *visitor) retireLater(d *delivery) bool {
	state := d.partners.(*wire.TransactionalState)
	txn := v.txns[string(state.TxnID)]
	if txn == nil || len(txn.work) >= maxUnsettled {
		return false
	}
	txn.work = append(txn.work, func(commit bool) {
		if d.partners != wire.State(state) {
			return
		}
		d.partners = nil
		if commit {
			d.partners = state.Outcome
		}
		d.update(nil, false)
	})
	return true
}
