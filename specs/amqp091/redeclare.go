package amqp091

import (
	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/netem"
)

const (
	queueEquivalent    = "queue.declare.passive.equivalent"
	exchangeEquivalent = "exchange.declare.passive.equivalent"
	queuePractice      = "practice.queue.redeclare"
	exchangePractice   = "practice.exchange.redeclare"
	preExistence       = "queue.declare.auto-delete.pre-existence"
)

// redeclaration is what may come of declaring an entity again with one attribute changed.
type redeclaration[D any] struct {
	slug, title string
	// first and again turn the plain declare into the two that are sent. A nil one leaves it plain.
	first, again func(*D)
	// byLetter are the refusals that the text allows, any channel exception if it is nil.
	byLetter []refusal
	// locked is set where the default dialect requires 405, and not 406.
	locked bool
	// mayPass, if set, says whether declare-ok is allowed too.
	mayPass func(*Session) bool
	// amendedOnly is set for a flag that the letter reserves.
	amendedOnly bool
	also        []string
}

// declares returns the two declares.
func (r redeclaration[D]) declares(plain D) (first, again *D) {
	vary := func(d D, change func(*D)) *D {
		if change != nil {
			change(&d)
		}
		return &d
	}
	return vary(plain, r.first), vary(plain, r.again)
}

var (
	always  = func(*Session) bool { return true }
	longTTL = number("x-message-ttl", 600_000)
	unknown = text("mqdrill", "v")
)

func transientQueue(d *wire.QueueDeclare)  { d.Durable = false }
func exclusiveQueue(d *wire.QueueDeclare)  { d.Exclusive = true }
func autoDeleteQueue(d *wire.QueueDeclare) { d.AutoDelete = true }

func queueArgument(f wire.Field) func(*wire.QueueDeclare) {
	return func(d *wire.QueueDeclare) { d.Arguments = wire.Table{f} }
}

// Arguments are compared by their meaning, and one that a broker does not know has none.
var queueRedeclarations = []redeclaration[wire.QueueDeclare]{
	{slug: "durable", title: "a durable queue as transient", again: transientQueue},
	{slug: "transient", title: "a transient queue as durable", first: transientQueue},
	{slug: "exclusive", title: "a shared queue as exclusive", again: exclusiveQueue, locked: true},
	{slug: "shared", title: "an exclusive queue as shared", first: exclusiveQueue, locked: true},
	// One rule has the broker compare this flag, and another has it ignore it.
	{slug: "auto-delete", title: "a lasting queue as auto-delete", again: autoDeleteQueue, mayPass: always, also: []string{preExistence}},
	{slug: "argument-added", title: "a queue with an argument added", again: queueArgument(longTTL), mayPass: lacksTTL},
	{slug: "argument-changed", title: "a queue with an argument changed",
		first: queueArgument(longTTL), again: queueArgument(number("x-message-ttl", 700_000)), mayPass: lacksTTL},
	{slug: "argument-removed", title: "a queue with an argument removed", first: queueArgument(longTTL), mayPass: lacksTTL},
	{slug: "argument-unknown", title: "a queue with an unknown argument", again: queueArgument(unknown), mayPass: always},
}

func durableExchange(d *wire.ExchangeDeclare) { d.Durable = true }

// alternate names an exchange that does not exist, so nothing is routed to it.
func alternate(suffix string) func(*wire.ExchangeDeclare) {
	return func(d *wire.ExchangeDeclare) { d.Arguments = wire.Table{text("alternate-exchange", d.Exchange+suffix)} }
}

var exchangeRedeclarations = []redeclaration[wire.ExchangeDeclare]{
	// The rule "typed" names 530, and the rule of equivalence a channel exception. Erratum 6 drops the former.
	{slug: "type", title: "an exchange with another type", again: func(d *wire.ExchangeDeclare) { d.Type = "fanout" },
		byLetter: []refusal{anyChannelException, exception(wire.NotAllowed)}, also: []string{"exchange.declare.type.typed"}},
	{slug: "durable", title: "a durable exchange as transient", first: durableExchange},
	{slug: "transient", title: "a transient exchange as durable", again: durableExchange},
	{slug: "argument-added", title: "an exchange with an argument added", again: alternate("a"), mayPass: lacksAlternates},
	{slug: "argument-changed", title: "an exchange with an argument changed", first: alternate("a"), again: alternate("b"), mayPass: lacksAlternates},
	{slug: "argument-removed", title: "an exchange with an argument removed", first: alternate("a"), mayPass: lacksAlternates},
	{slug: "argument-unknown", title: "an exchange with an unknown argument",
		again: func(d *wire.ExchangeDeclare) { d.Arguments = wire.Table{unknown} }, mayPass: always},
	// The rule of equivalence does not list these two flags.
	{slug: "auto-delete", title: "a lasting exchange as auto-delete",
		again: func(d *wire.ExchangeDeclare) { d.AutoDelete = true }, mayPass: always, amendedOnly: true},
	{slug: "internal", title: "a public exchange as internal",
		again: func(d *wire.ExchangeDeclare) { d.Internal = true }, mayPass: always, amendedOnly: true},
}

func lacksTTL(s *Session) bool { return !s.Channel().expires() }

func lacksAlternates(s *Session) bool {
	ch, exchange := s.Channel(), s.NewName()
	fallback := ch.Exchange("fanout")
	c := ch.Consume(ch.Bound(fallback, ""))
	ch.Do(&wire.ExchangeDeclare{Exchange: exchange, Type: "direct", Arguments: wire.Table{text("alternate-exchange", fallback)}})
	ch.Publish(exchange, "unbound", "a")
	return len(c.Stragglers()) == 0
}

// offered sends the first declare. If it is not the plain one a broker may refuse it, which is for other specs to judge.
func (ch *Channel) offered(declare wire.Payload, unusual bool) {
	a := ch.Try(declare)
	if unusual && a.among(anyChannelException, anyConnectionException) {
		ch.s.NA("the broker refuses the first declare: %s", a)
	}
	if !a.ok() {
		ch.s.Inconclusive("setting up, with %s: %s", wire.Name(declare), a)
	}
}

// judge declares again on a channel of its own, and returns a channel on which to inspect the entity.
func (r redeclaration[D]) judge(ch *Channel, again wire.Payload, practice string) *Channel {
	s := ch.s
	a := ch.Channel().Try(again)
	if a.ok() && r.mayPass != nil && r.mayPass(s) {
		s.Note("the declare succeeded")
		return ch
	}
	want := exception(wire.PreconditionFailed)
	if r.locked {
		want = exception(wire.ResourceLocked)
	}
	if !s.format.Strict {
		s.Check(practice, a.among(want), want.String(), "%s", a)
	}
	if r.byLetter == nil {
		r.byLetter = []refusal{anyChannelException}
	}
	s.Refuses(a, r.byLetter...)
	s.blames(a, again)
	if a.scope == closedConnection {
		return s.Channel()
	}
	alive := ch.Try(ping())
	if !s.Check("AMQP091-4.8.1-1", alive.ok(), "the connection's other channel to live on", "%s", alive) {
		return s.Channel()
	}
	return ch
}

var _ = Describe("3.2 Declaring again", func() {
	aftermath := []string{"AMQP091-channel.close-1", "AMQP091-4.8.1-1"}

	for _, r := range queueRedeclarations {
		Spec("redeclare/queue-"+r.slug, "changes nothing when a client declares "+r.title,
			cites(queueEquivalent).Also(queuePractice).Also(aftermath...).Also(r.also...), func(s *Session) {
				ch, queue := s.Channel(), s.NewName()
				first, again := r.declares(wire.QueueDeclare{Queue: queue, Durable: true})
				ch.offered(first, r.first != nil)
				ch.Stock(queue, "kept")
				after := r.judge(ch, again, queuePractice)
				if first.Exclusive {
					if after != ch {
						return // the queue has gone with its connection
					}
					s.Refuses(s.Channel().Try(&wire.BasicConsume{Queue: queue}), anyChannelException)
				}
				after.Routed(queue, "", "kept")
				if again.AutoDelete {
					s.Sleep(s.Quiet())
					if !s.Check(preExistence, after.Exists(queue), "the queue to outlast its consumer", "it was deleted") {
						return
					}
				}
				after.Grants(first)
			})
	}
	for _, r := range exchangeRedeclarations {
		traits := cites(append([]string{exchangeEquivalent}, r.also...)...).Also(exchangePractice).Also(aftermath...)
		if r.amendedOnly {
			traits = traits.When(dialect, amended)
		}
		Spec("redeclare/exchange-"+r.slug, "changes nothing when a client declares "+r.title, traits, func(s *Session) {
			ch, exchange := s.Channel(), s.NewName()
			first, again := r.declares(wire.ExchangeDeclare{Exchange: exchange, Type: "direct"})
			ch.offered(first, r.first != nil)
			queue := ch.SharedQueue()
			ch.Bind(queue, exchange, "k")
			ch = r.judge(ch, again, exchangePractice)
			ch.Publish(exchange, "k", "routed")
			ch.Publish(exchange, "other", "not routed")
			ch.Routed(queue, exchange, "routed")
			ch.Grants(first)
		})
	}

	Spec("redeclare/queue-same", "accepts the same queue again, with its arguments in any order", cites(queueEquivalent), func(s *Session) {
		ch, queue := s.Channel(), s.NewName()
		limit := number("x-max-length", 100)
		ch.Do(&wire.QueueDeclare{Queue: queue, Durable: true, Arguments: wire.Table{longTTL, limit}})
		ch.Stock(queue, "kept")
		s.Channel().Grants(&wire.QueueDeclare{Queue: queue, Durable: true, Arguments: wire.Table{limit, longTTL}})
		ch.Routed(queue, "", "kept")
	})
	Spec("redeclare/exchange-same", "accepts the same exchange again, and keeps its bindings", cites(exchangeEquivalent), func(s *Session) {
		ch := s.Channel()
		exchange := ch.Exchange("direct")
		queue := ch.Bound(exchange, "k")
		s.Channel().Grants(&wire.ExchangeDeclare{Exchange: exchange, Type: "direct"})
		ch.Publish(exchange, "k", "routed")
		ch.Routed(queue, exchange, "routed")
	})
	for _, c := range []struct {
		kind, id string
		declare  func(name string) wire.Payload
	}{
		{"queue", queueEquivalent, func(name string) wire.Payload { return &wire.QueueDeclare{Queue: name, Durable: true} }},
		{"exchange", exchangeEquivalent, func(name string) wire.Payload { return &wire.ExchangeDeclare{Exchange: name, Type: "direct"} }},
	} {
		Spec("redeclare/"+c.kind+"-lost-reply", "accepts a declare that is repeated because its reply was lost", cites(c.id), func(s *Session) {
			request := c.declare(s.NewName())
			s.Channel(netem.CutBefore(netem.From(codec.Server, c.kind+".declare-ok"))).Try(request)
			s.Channel().Grants(request)
		})
	}
})
