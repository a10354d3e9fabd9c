package amqp10

import "slices"

// Terminus is one end of a link: a [*Source], [*Target], [*Coordinator] or [*Extension].
type Terminus interface {
	Composite
	terminus()
}

// Durability says what of a terminus is kept durably (3.5.5).
type Durability uint32

// The degrees of durability.
const (
	NotDurable Durability = iota
	DurableConfiguration
	DurableUnsettledState
)

func (d Durability) String() string { return choice(d, "none", "configuration", "unsettled-state") }

// The expiry policies (3.5.6), of which session-end is the default, the distribution
// modes (3.5.7), and the standard properties of a node (3.5.9).
const (
	ExpireOnLinkDetach      Symbol = "link-detach"
	ExpireOnSessionEnd      Symbol = "session-end"
	ExpireOnConnectionClose Symbol = "connection-close"
	ExpireNever             Symbol = "never"

	Move Symbol = "move"
	Copy Symbol = "copy"

	LifetimePolicy     Symbol = "lifetime-policy"
	SupportedDistModes Symbol = "supported-dist-modes"
)

// Node is the fields that a source and a target have in common.
type Node struct {
	Address               string
	Durable               Durability
	ExpiryPolicy          Symbol
	Timeout               uint32 // in seconds
	Dynamic               bool
	DynamicNodeProperties Map
}

// NodeOf returns the common fields of a source or target, and nothing for another terminus.
func NodeOf(t Terminus) Node {
	switch t := t.(type) {
	case *Source:
		return t.Node
	case *Target:
		return t.Node
	}
	return Node{}
}

func (p *Node) walk(w *walker, staticRule string) {
	w.string("address", &p.Address)
	defaulted(w, "durable", TypeUint, &p.Durable)
	w.refuse(p.Durable > DurableUnsettledState, "AMQP10-3.5.5-1", "durable", "is not 0, 1 or 2")
	w.symbol("expiry-policy", &p.ExpiryPolicy)
	policies := []Symbol{"", ExpireOnLinkDetach, ExpireOnSessionEnd, ExpireOnConnectionClose, ExpireNever}
	w.refuse(!slices.Contains(policies, p.ExpiryPolicy), "AMQP10-3.5.6-1", "expiry-policy", "is none of the four policies")
	defaulted(w, "timeout", TypeUint, &p.Timeout)
	w.toggle("dynamic", &p.Dynamic)

	const name = "dynamic-node-properties"
	w.properties(name, &p.DynamicNodeProperties)
	w.refuse(!p.Dynamic && len(p.DynamicNodeProperties) > 0, staticRule, name, "is set, and dynamic is not")
	if policy := p.DynamicNodeProperties.Get(LifetimePolicy); policy != nil {
		w.refuse(!isLifetimePolicy(policy), "AMQP10-3.5.9-1", name, "lifetime-policy is not a lifetime policy")
	}
	_, ok := symbolsOf(p.DynamicNodeProperties.Get(SupportedDistModes))
	w.refuse(!ok, "AMQP10-3.5.9-2", name, "supported-dist-modes is not one or more symbols")
}

func isLifetimePolicy(v Value) bool {
	described, ok := v.(Described)
	d := DescriptorOf(described.Descriptor)
	return ok && (d >= DescDeleteOnClose && d <= DescDeleteOnNeither || !inStandardDomain(described.Descriptor))
}

// Source is where a link's messages come from (3.5.3).
type Source struct {
	Node
	DistributionMode Symbol
	Filter           Map
	DefaultOutcome   State
	Outcomes         []Symbol
	Capabilities     []Symbol
}

func (p *Source) fields(w *walker) {
	p.walk(w, "AMQP10-3.5.3-3")
	w.symbol("distribution-mode", &p.DistributionMode)
	w.symbolMap("filter", "AMQP10-3.5.8-1", &p.Filter)
	w.refuse(slices.ContainsFunc(p.Filter, func(e Pair) bool { return e.Value != nil && e.Value.Type() != TypeDescribed }),
		"AMQP10-3.5.8-1", "filter", "has a value that is neither null nor described")
	w.state("default-outcome", "AMQP10-3.5.3-6", &p.DefaultOutcome, isOutcome)
	w.symbols("outcomes", &p.Outcomes)
	w.refuse(slices.ContainsFunc(p.Outcomes, namesNoOutcome), "AMQP10-3.5.3-8", "outcomes", "has a symbol that is no outcome's descriptor")
	w.symbols("capabilities", &p.Capabilities)
}

func namesNoOutcome(s Symbol) bool {
	d := DescriptorOf(s)
	return inStandardDomain(s) && (d == 0 || !isOutcome(d))
}

// Target is where a link's messages go (3.5.4).
type Target struct {
	Node
	Capabilities []Symbol
}

func (p *Target) fields(w *walker) {
	p.walk(w, "AMQP10-3.5.4-3")
	w.symbols("capabilities", &p.Capabilities)
}

// Coordinator is the target that declares and discharges transactions (4.5.1).
type Coordinator struct{ Capabilities []Symbol }

func (p *Coordinator) fields(w *walker) { w.symbols("capabilities", &p.Capabilities) }

// The capabilities of a coordinator (4.5.7).
const (
	LocalTransactions       Symbol = "amqp:local-transactions"
	DistributedTransactions Symbol = "amqp:distributed-transactions"
	MultiTxnsPerSession     Symbol = "amqp:multi-txns-per-ssn"
	MultiSessionsPerTxn     Symbol = "amqp:multi-ssns-per-txn"
)

// Extension is a terminus or a delivery state that another document defines.
type Extension struct{ Described Described }

func (w *walker) terminus(name string, p *Terminus, allowed func(Descriptor) bool) {
	if t, ok := w.nested(name, "AMQP10-1.3.4-1", *p, allowed).(Terminus); ok {
		*p = t
	}
}

func (*Source) Descriptor() Descriptor      { return DescSource }
func (*Target) Descriptor() Descriptor      { return DescTarget }
func (*Coordinator) Descriptor() Descriptor { return DescCoordinator }
func (*Extension) Descriptor() Descriptor   { return 0 }

func (*Source) terminus()      {}
func (*Target) terminus()      {}
func (*Coordinator) terminus() {}
func (*Extension) terminus()   {}
func (*Extension) state()      {}

func (*Extension) fields(*walker) {}
