package amqp10

import "github.com/mqdrill/mqdrill/codec"

// State is the state of a delivery (3.4). Nil is no state.
type State interface {
	Composite
	state()
}

// KindOf returns a state's descriptor, or 0 for nil or an extension.
func KindOf(s State) Descriptor {
	if s == nil {
		return 0
	}
	return s.Descriptor()
}

// Terminal reports whether a state is one of the standard's outcomes.
func Terminal(s State) bool { return KindOf(s) != 0 && isOutcome(KindOf(s)) }

func isOutcome(d Descriptor) bool {
	return d == 0 || d >= DescAccepted && d <= DescModified || d == DescDeclared
}

func isState(d Descriptor) bool {
	return isOutcome(d) || d == DescReceived || d == DescTransactionalState
}

// Received says how much of a message has arrived (3.4.1).
type Received struct {
	SectionNumber uint32
	SectionOffset uint64
}

func (p *Received) fields(w *walker) {
	number(w, "section-number", TypeUint, &p.SectionNumber)
	number(w, "section-offset", TypeUlong, &p.SectionOffset)
}

// Accepted is the outcome of a message that was processed (3.4.2).
type Accepted struct{}

func (*Accepted) fields(*walker) {}

// Rejected is the outcome of a message that is invalid (3.4.3).
type Rejected struct{ Error *Error }

func (p *Rejected) fields(w *walker) { w.error(&p.Error) }

// Released is the outcome of a message that was not acted upon (3.4.4).
type Released struct{}

func (*Released) fields(*walker) {}

// Modified releases a message with changes (3.4.5).
type Modified struct {
	DeliveryFailed     bool
	UndeliverableHere  bool
	MessageAnnotations Map
}

func (p *Modified) fields(w *walker) {
	w.toggle("delivery-failed", &p.DeliveryFailed)
	w.toggle("undeliverable-here", &p.UndeliverableHere)
	w.properties("message-annotations", &p.MessageAnnotations)
}

// Declared is the outcome of a [Declare] that succeeded (4.5.5).
type Declared struct{ TxnID []byte }

func (p *Declared) fields(w *walker) { w.txnID(&p.TxnID) }

// TransactionalState ties a delivery, or its outcome, to a transaction (4.5.6).
type TransactionalState struct {
	TxnID   []byte
	Outcome State
}

func (p *TransactionalState) fields(w *walker) {
	w.txnID(&p.TxnID)
	w.state("outcome", "AMQP10-1.3.4-1", &p.Outcome, isOutcome)
}

// Declare is the message body that starts a transaction (4.5.2).
type Declare struct{ GlobalID Value }

func (p *Declare) fields(w *walker) { w.polymorphic("global-id", &p.GlobalID, TypeBinary) }

// Discharge is the message body that ends a transaction (4.5.3).
type Discharge struct {
	TxnID []byte
	Fail  bool
}

func (p *Discharge) fields(w *walker) {
	w.txnID(&p.TxnID)
	w.toggle("fail", &p.Fail)
}

func (w *walker) txnID(p *[]byte) {
	w.binary("txn-id", p)
	w.mandatory()
	w.refuse(len(*p) > MaxTag, "AMQP10-4.5.4-1", "txn-id", "is longer than 32 bytes")
}

// DecodeControl reads the body of a message to a coordinator: a [*Declare] or a [*Discharge].
func DecodeControl(body Value) (Composite, error) {
	const rule, field = "AMQP10-4.2-1", "amqp-value"
	if body == nil {
		return nil, codec.Errorf(rule, field, "is neither a declare nor a discharge")
	}
	w := walker{decoder: decoder{data: AppendValue(nil, body), field: field}}
	c := w.composite(w.code(), rule, func(d Descriptor) bool { return d == DescDeclare || d == DescDischarge })
	return c, w.err
}

func (*Received) Descriptor() Descriptor           { return DescReceived }
func (*Accepted) Descriptor() Descriptor           { return DescAccepted }
func (*Rejected) Descriptor() Descriptor           { return DescRejected }
func (*Released) Descriptor() Descriptor           { return DescReleased }
func (*Modified) Descriptor() Descriptor           { return DescModified }
func (*Declared) Descriptor() Descriptor           { return DescDeclared }
func (*TransactionalState) Descriptor() Descriptor { return DescTransactionalState }
func (*Declare) Descriptor() Descriptor            { return DescDeclare }
func (*Discharge) Descriptor() Descriptor          { return DescDischarge }

func (*Received) state()           {}
func (*Accepted) state()           {}
func (*Rejected) state()           {}
func (*Released) state()           {}
func (*Modified) state()           {}
func (*Declared) state()           {}
func (*TransactionalState) state() {}
