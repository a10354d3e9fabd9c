package amqp10

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/netem"
)

// maxRetained bounds the termini that are kept without a link.
const maxRetained = 256

// linkID names a link among all that the broker knows (2.6.1).
type linkID struct {
	user, container, name string
	role                  wire.Role // ours
}

// terminus is the broker's source or target of a link. It outlives a link that is detached and not closed.
type terminus struct {
	b          *broker
	id         linkID
	serial     uint64
	node       wire.Node
	queue      *queue
	ledger     ledger
	owner      *visitor
	link, last *link // link is nil while the terminus is suspended
	expiry     *netem.Timer
	destroyed  bool

	coordinator    bool
	copies         bool
	cursor         uint64 // the serial of the last message that was copied
	offered        *message
	defaultOutcome wire.State
}

func (b *broker) sortedTermini() []*terminus {
	return slices.SortedFunc(maps.Values(b.termini), func(x, y *terminus) int { return cmp.Compare(x.serial, y.serial) })
}

func (v *visitor) linkID(l *link) linkID {
	return v.identify(linkID{v.login.Username, v.login.ClientID, l.remote.Name, !l.remote.Role})
}

func (v *visitor) attached(l *link) {
	id, wish := v.linkID(l), l.remote.Target
	if id.role == wire.Sender {
		wish = l.remote.Source
	}
	if v.errant[id] == l.s && l.remote.Unsettled == nil && l.s.enforces(wire.ErrantLink) {
		l.s.end(fault(wire.ErrantLink, "a link that was detached with an error can only be resumed"))
		return
	}
	delete(v.errant, id)
	t := v.broker.termini[id]
	if t != nil && t.link != nil {
		t.link.detach(fault(wire.Stolen, "the link was attached elsewhere"))
	}
	if t != nil && (wish != nil && wire.NodeOf(wish).Address != t.node.Address || v.member != nil && t.owner != v) {
		t.destroy()
	}
	if t != nil && !t.destroyed {
		v.retained--
		t.expiry.Stop()
	} else if t = v.create(l, id, wish); t == nil {
		return
	}
	v.bind(l, t)
}

// create makes the terminus that an attach asks for, or refuses the link.
func (v *visitor) create(l *link, id linkID, wish wire.Terminus) *terminus {
	v.serial++
	t := &terminus{b: v.broker, id: id, serial: v.serial, defaultOutcome: &wire.Modified{DeliveryFailed: true}}
	_, t.coordinator = wish.(*wire.Coordinator)
	asked := wire.NodeOf(wish)
	t.node = (wire.Node{Address: asked.Address, Dynamic: asked.Dynamic})
	if v.offers(resumption) {
		t.node.ExpiryPolicy, t.node.Timeout = asked.ExpiryPolicy, asked.Timeout
	}
	switch {
	case t.coordinator && !v.offers(transactions), asked.Dynamic && !v.offers(dynamicNodes):
		l.refuse(wire.NotImplemented, "there is no such kind of node")
		return nil
	case asked.Dynamic:
		t.node.Address = fmt.Sprintf("dynamic-%d-%08x", t.serial, v.env.Rand.Uint32())
		t.node.DynamicNodeProperties = wire.Map{
			{Key: wire.LifetimePolicy, Value: wire.Described{Descriptor: wire.Ulong(wire.DescDeleteOnNoLinks), Value: wire.List{}}},
			{Key: wire.SupportedDistModes, Value: wire.Symbols(wire.Move, wire.Copy)},
		}
	case !t.coordinator && (asked.Address == "" || v.refuses(asked.Address)):
		l.refuse(wire.NotFound, "there is no node at this address")
		return nil
	}
	if source, ok := wish.(*wire.Source); ok {
		t.copies = source.DistributionMode == wire.Copy && v.offers(copying)
		if wire.Terminal(source.DefaultOutcome) {
			t.defaultOutcome = source.DefaultOutcome
		}
	}
	switch {
	case t.coordinator:
	case v.member == nil:
		t.queue = v.queue(t.node.Address)
		t.queue.dynamic = t.queue.dynamic || asked.Dynamic
	case id.role == wire.Sender && v.member.Subscribe(t.node.Address, 1) != nil:
		l.refuse(wire.UnauthorizedAccess, "the filter is not allowed")
		return nil
	default: // a gateway's link has a queue to itself, and lasts no longer than its session
		t.queue, t.node.ExpiryPolicy, t.node.Timeout = &queue{b: v.broker, dynamic: true}, "", 0
		if id.role == wire.Sender {
			v.subscriptions = append(v.subscriptions, t)
		}
	}
	if q := t.queue; q != nil {
		q.users++
		if id.role == wire.Sender {
			q.sources = append(q.sources, t)
		}
	}
	v.broker.termini[id] = t
	return t
}

var outcomes = []wire.Symbol{wire.DescAccepted.Symbol(), wire.DescRejected.Symbol(), wire.DescReleased.Symbol(), wire.DescModified.Symbol()}

// bind joins a link to its terminus, and answers the attach.
func (v *visitor) bind(l *link, t *terminus) {
	r := l.remote
	// A link that comes back to its own session without a map is reattached, and its delivery ids still hold.
	resumed := t.last != nil && (r.Unsettled != nil || t.last.s != l.s)
	t.owner, t.link, t.last, l.ledger, v.termini[l] = v, l, l, &t.ledger, t
	a := &wire.Attach{SndSettleMode: r.SndSettleMode, RcvSettleMode: r.RcvSettleMode}
	switch {
	case t.id.role == wire.Sender:
		source := &wire.Source{Node: t.node, DistributionMode: wire.Move, DefaultOutcome: t.defaultOutcome, Outcomes: outcomes}
		if t.copies {
			source.DistributionMode = wire.Copy
		}
		if !v.offers(unsettledSending) {
			a.SndSettleMode = wire.Some(wire.Settled)
		}
		a.Source, a.Target = source, &wire.Target{Node: wire.Node{Address: wire.NodeOf(r.Target).Address}}
	case t.coordinator:
		a.Source, a.Target = &wire.Source{}, &wire.Coordinator{Capabilities: []wire.Symbol{wire.LocalTransactions, wire.MultiTxnsPerSession, wire.MultiSessionsPerTxn}}
	default:
		a.Source, a.Target = &wire.Source{Node: wire.Node{Address: wire.NodeOf(r.Source).Address}}, &wire.Target{Node: t.node}
	}
	if t.id.role == wire.Receiver && !v.offers(secondSettling) {
		a.RcvSettleMode = wire.First
	}
	if resumed {
		a.Unsettled = t.ledger.unsettled(t.id.role)
	}
	l.answer(a)
	if resumed && !l.gone {
		t.reconcile(l)
	}
	if t.id.role == wire.Receiver {
		l.grant()
	}
}

// reconcile compares our unsettled deliveries with the partner's (2.6.13, 3.4.6).
func (t *terminus) reconcile(l *link) {
	theirs := map[string]wire.State{}
	for _, u := range l.remote.Unsettled {
		theirs[string(u.Tag)] = u.State
	}
	for i, d := range t.ledger.inOrder() {
		d.unbind()
		switch state, known := theirs[d.tag]; {
		case !known && l.remote.IncompleteUnsettled:
		case !known && t.id.role == wire.Receiver:
			d.forget()
		case !known:
			d.update(&wire.Released{}, true)
		case t.id.role == wire.Receiver || i >= len(l.local.Unsettled):
		case wire.Terminal(state):
			d.update(state, true)
			l.resuming = append(l.resuming, &delivery{tag: d.tag, state: state, resume: true, settled: true})
		default:
			d.resume = true
			l.resuming = append(l.resuming, d)
		}
	}
}

func (v *visitor) detached(l *link, closed bool) {
	if l.errant && !v.closesOnError && len(v.errant) < maxLinks && !l.why.Is(wire.Stolen) {
		v.errant[v.linkID(l)] = l.s
	}
	t := v.termini[l]
	if t == nil {
		return
	}
	delete(v.termini, l)
	t.link = nil
	v.retained++
	if t.coordinator && v.abandons {
		v.rollBackAll(l)
	}
	if closed && !l.why.Is(wire.Stolen) || t.coordinator || !v.offers(resumption) || v.retained > maxRetained {
		t.destroy()
		return
	}
	if t.node.ExpiryPolicy == wire.ExpireOnLinkDetach {
		t.expire()
	} else if !slices.Contains(v.suspended, t) {
		v.suspended = append(slices.DeleteFunc(v.suspended, func(t *terminus) bool { return t.destroyed }), t)
	}
}

// expireSuspended starts the expiry of the termini that this connection left and that match (3.5.6).
func (v *visitor) expireSuspended(match func(*terminus) bool) {
	var due []*terminus
	v.suspended = slices.DeleteFunc(v.suspended, func(t *terminus) bool {
		stale := t.owner != v || t.link != nil
		if !stale && match(t) {
			due = append(due, t)
			return true
		}
		return stale
	})
	for _, t := range due {
		if t.node.ExpiryPolicy != wire.ExpireNever {
			t.expire()
		}
	}
}

func (t *terminus) expire() {
	if keep := time.Duration(t.node.Timeout) * time.Second; keep > 0 {
		t.expiry.Stop()
		t.expiry = t.b.env.After(keep, t.destroy)
	} else {
		t.destroy()
	}
}

// destroy ends a terminus that has no link. Its unsettled deliveries take the default outcome.
func (t *terminus) destroy() {
	if t.destroyed {
		return
	}
	t.destroyed = true
	t.b.retained--
	t.expiry.Stop()
	delete(t.b.termini, t.id)
	for _, d := range t.ledger.inOrder() {
		d.update(nil, true)
	}
	if q := t.queue; q != nil {
		q.sources = slices.DeleteFunc(q.sources, func(other *terminus) bool { return other == t })
		q.users--
		if q.users == 0 && q.dynamic {
			q.keep(func(*message) bool { return false })
		}
		q.account(0)
		t.owner.unsubscribe(t)
	}
}
