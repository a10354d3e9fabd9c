package amqp10

import (
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// brokerParts are the broker's policies.
type brokerParts struct {
	// level maps a priority onto the ten that a queue has.
	level func(priority uint8) int
	// lifetime is how long a message with this ttl is kept.
	lifetime func(ttl time.Duration) time.Duration
	// retire is what becomes of a message with this outcome.
	retire func(outcome wire.State) wire.State
	// defaultOutcome is for a delivery that ends without one, given what its source announced.
	defaultOutcome func(announced wire.State) wire.State
	// survives says whether a message outlives a restart, and storable whether we may promise that.
	survives, storable func(h wire.Header) bool
	// identify is the identity of a link, by which it is resumed or stolen.
	identify func(linkID) linkID
	// keeps says whether an accepted message enters its queue.
	keeps func(*message) bool
	// remembers is how far a copying link takes itself to be, after the message with this serial.
	remembers func(serial uint64) uint64
	// understands says whether a message's annotations are such that it may be taken.
	understands func(*wire.Message) bool
	// lag is how long an accepted message takes to become available.
	lag func(*message) time.Duration
	// abandons says whether a transaction is rolled back when its control link goes.
	abandons bool
	// offers says whether the broker has an optional feature.
	offers func(feature) bool
}

type feature uint8

const (
	transactions feature = iota
	dynamicNodes
	copying
	resumption
	unsettledSending
	secondSettling
)

func same[T any](v T) T { return v }

var soundBroker = brokerParts{
	level:    func(priority uint8) int { return min(int(priority), levels-1) },
	lifetime: same[time.Duration], remembers: same[uint64],
	keeps:  func(*message) bool { return true },
	retire: same[wire.State], defaultOutcome: same[wire.State], identify: same[linkID],
	survives: func(h wire.Header) bool { return h.Durable },
	storable: func(wire.Header) bool { return true },
	abandons: true, understands: understood,
	lag:    func(*message) time.Duration { return 0 },
	offers: func(feature) bool { return true },
}

// broker keeps a queue at every address that is used.
type broker struct {
	env *sim.Env
	*parts
	queues   map[string]*queue
	termini  map[linkID]*terminus
	stored   int // bytes, in all queues
	retained int // termini without a link
	serial   uint64
}

func newBroker(env *sim.Env) sim.Server {
	return &broker{env: env, parts: newParts(env, serverQuirks), queues: map[string]*queue{}, termini: map[linkID]*terminus{}}
}

// Accept implements [sim.Server].
func (b *broker) Accept(port netem.Port) netem.Handler {
	return b.Wraps.Accept(b.env, port, func(port netem.Port) netem.Handler {
		v := &visitor{broker: b, termini: map[*link]*terminus{}, errant: map[linkID]*session{}, txns: map[string]*transaction{}}
		c := newConn(b.env, b.parts, v, codec.Server, "mqdrill")
		c.port, c.layer, c.negotiate = port, b.layers[0], len(b.layers) > 1 && b.env.Users == nil
		v.conn, v.saslServer = c, saslServer{mechanisms: b.mechanisms(), admits: v.admitsPlain}
		return c
	})
}

// Restart implements [hosted.Restarter].
func (b *broker) Restart() {
	for _, t := range b.sortedTermini() {
		t.destroy()
	}
	for _, q := range inOrder(b.queues) {
		q.keep(func(m *message) bool { return b.survives(m.header) })
	}
}

// refuses reports whether an address is of the kind that the profile says is turned down.
func (b *broker) refuses(address string) bool {
	pattern := b.env.Settings["amqp10_refused_address"]
	before, after, _ := strings.Cut(pattern, "{name}")
	rest, ok := strings.CutPrefix(address, before)
	// A name has no slash, which keeps longer addresses with the same start usable.
	return pattern != "" && ok && strings.HasSuffix(rest, after) && !strings.Contains(strings.TrimSuffix(rest, after), "/")
}

// visitor is the broker's side of one connection.
type visitor struct {
	*broker
	saslServer
	conn          *conn
	login         sim.Login
	member        sim.Member // set in a gateway, as are subscriptions
	subscriptions []*terminus
	turn          int // of its shared subscriptions

	termini   map[*link]*terminus
	suspended []*terminus
	errant    map[linkID]*session // links that we detached with an error, and where
	txns      map[string]*transaction
}

func (b *broker) mechanisms() []wire.Symbol {
	if b.env.Users != nil {
		return []wire.Symbol{wire.Plain}
	}
	return []wire.Symbol{wire.Plain, wire.Anonymous}
}

// admitsPlain judges a response of the mechanism PLAIN. A gateway leaves that to its hub, once open has named the client.
func (v *visitor) admitsPlain(response []byte) bool {
	username, password, ok := wire.PlainCredentials(response)
	v.login = sim.Login{Username: string(username), Password: string(password)}
	return ok && (v.env.Hub != nil || v.env.Admits(v.login))
}

func (*visitor) begun(*session) {}

func (v *visitor) opened(c *conn) {
	v.login.ClientID = c.remote.ContainerID
	if v.env.Hub != nil {
		v.join()
	}
}

func (v *visitor) ended(s *session) {
	v.expireSuspended(func(t *terminus) bool { return t.last.s == s && t.node.ExpiryPolicy != wire.ExpireOnConnectionClose })
	for id, in := range v.errant {
		if in == s {
			delete(v.errant, id)
		}
	}
}

func (v *visitor) closed(*conn, error) {
	v.expireSuspended(func(*terminus) bool { return true })
	if v.member != nil {
		v.member.Leave()
	}
}

func (v *visitor) arrived(l *link, d *delivery) {
	t := v.termini[l]
	decoded, err := wire.DecodeMessage(d.payload)
	switch {
	case d.format != 0:
		d.conclude(&wire.Rejected{Error: fault(wire.NotImplemented, "only message format 0 is known")})
		return
	case err != nil && codec.RuleOf(err) != "AMQP10-3.2-5": // libraries leave out an empty body
		d.conclude(&wire.Rejected{Error: fault(wire.DecodeError, "the message is malformed")})
		return
	case !v.understands(&decoded) && l.object(wire.NotImplemented, "an annotation is not understood"):
		return
	case t.coordinator:
		v.control(l, d, decoded.Value)
		return
	}
	m := v.newMessage(&decoded, d.payload)
	post := func() wire.State { return t.queue.put(m) }
	switch {
	case m.header.Durable && !v.storable(m.header):
		post = func() wire.State {
			return &wire.Rejected{Error: fault(wire.PreconditionFailed, "nothing is stored durably")}
		}
	case v.member != nil:
		post = func() wire.State { return v.publish(t.node.Address, &decoded, d.settled) }
	}
	if state, ok := d.partners.(*wire.TransactionalState); ok {
		v.postLater(d, state.TxnID, t.queue, m, post)
	} else {
		d.conclude(post())
	}
}

// understood reports whether a message has only annotations that we may ignore (3.2.10).
func understood(m *wire.Message) bool {
	return !slices.ContainsFunc(slices.Concat(m.DeliveryAnnotations, m.MessageAnnotations, m.Footer), func(p wire.Pair) bool {
		key, _ := p.Key.(wire.Symbol)
		return !strings.HasPrefix(string(key), "x-opt")
	})
}

func (v *visitor) next(l *link) *delivery {
	t := v.termini[l]
	if t == nil || len(l.ledger.byTag) >= maxUnsettled {
		return nil
	}
	t.offered = t.queue.peek(t)
	if t.offered == nil {
		return nil
	}
	mode := l.local.SndSettleMode.Or(wire.Mixed)
	return &delivery{payload: t.offered.encode(v.env.Now()), settled: mode == wire.Settled || mode == wire.Mixed && t.offered.atMostOnce}
}

func (v *visitor) take(l *link, d *delivery) {
	t := v.termini[l]
	m := t.offered
	retire := func(wire.State) {}
	if t.copies {
		t.cursor = v.remembers(m.serial)
	} else {
		t.queue.acquire(m)
		retire = func(outcome wire.State) { t.queue.retire(m, t, v.retire(outcome)) }
	}
	if d.settled {
		retire(&wire.Accepted{})
		return
	}
	d.onUpdate = func() {
		outcome := d.partners
		if _, ok := outcome.(*wire.TransactionalState); ok && t.owner.retireLater(d) {
			return
		}
		if !wire.Terminal(outcome) {
			if !d.settled {
				return
			}
			outcome = v.defaultOutcome(t.defaultOutcome)
		}
		d.onUpdate = nil
		d.conclude(outcome)
		retire(outcome)
	}
}

func (v *visitor) flowed(l *link, f *wire.Flow) {
	if f.Properties.Get(wire.Symbol("txn-id")) != nil {
		l.object(wire.NotImplemented, "messages cannot be acquired within a transaction")
	}
}
