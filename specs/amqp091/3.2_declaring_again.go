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
	mayPass func(*session) bool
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
	always  = func(*session) bool { return true }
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

func lacksTTL(s *session) bool { return !s.channel().expires() }

func lacksAlternates(s *session) bool {
	ch, exchange := s.channel(), s.newName()
	fallback := ch.exchange("fanout")
	c := ch.consume(ch.boundQueue(fallback, ""))
	ch.prepare(&wire.ExchangeDeclare{Exchange: exchange, Type: "direct", Arguments: wire.Table{text("alternate-exchange", fallback)}})
	ch.publish(exchange, "unbound", "a")
	return len(c.stragglers()) == 0
}

// declareFirst sends the first declare. If it is not the plain one a broker may refuse it, which is for other specs to judge.
func (ch *channel) declareFirst(declare wire.Payload, unusual bool) {
	a := ch.request(declare)
	if unusual && a.among(anyChannelException, anyConnectionException) {
		ch.s.NA("the broker refuses the first declare: %s", a)
	}
	ch.s.Assume(a.ok(), wire.Name(declare)+" to succeed", "%s", a)
}

// expectHandled declares again on a channel of its own, and returns a channel on which to inspect the entity.
func (r redeclaration[D]) expectHandled(ch *channel, again wire.Payload, practice string) *channel {
	s := ch.s
	a := ch.openChannel().request(again)
	if a.ok() && r.mayPass != nil && r.mayPass(s) {
		s.Note("the declare succeeded")
		return ch
	}
	want := exception(wire.PreconditionFailed)
	if r.locked {
		want = exception(wire.ResourceLocked)
	}
	if !s.format.Strict {
		s.CheckThat(practice, a).To(beRefusal(want))
	}
	if r.byLetter == nil {
		r.byLetter = []refusal{anyChannelException}
	}
	s.Expect(a).To(beRefusal(r.byLetter...))
	s.CheckThat("AMQP091-channel.close-1", a).To(blame(again))
	if a.scope == closedConnection {
		return s.channel()
	}
	alive := ch.ping()
	if !s.Check("AMQP091-4.8.1-1", alive.ok(), "the connection's other channel to live on", "%s", alive) {
		return s.channel()
	}
	return ch
}

var _ = describe("3.2 Declaring again", func() {
	aftermath := []string{"AMQP091-channel.close-1", "AMQP091-4.8.1-1"}

	for _, r := range queueRedeclarations {
		spec("redeclare/queue-"+r.slug, "changes nothing when a client declares "+r.title,
			cites(queueEquivalent).Also(queuePractice).Also(aftermath...).Also(r.also...), func(s *session) {
				ch, queue := s.channel(), s.newName()
				first, again := r.declares(wire.QueueDeclare{Queue: queue, Durable: true})
				ch.declareFirst(first, r.first != nil)
				ch.stock(queue, "kept")
				after := r.expectHandled(ch, again, queuePractice)
				if first.Exclusive {
					if after != ch {
						return // the queue has gone with its connection
					}
					s.Expect(s.channel().request(&wire.BasicConsume{Queue: queue})).To(beRefusal(anyChannelException))
				}
				after.expectRouted(queue, "", "kept")
				if again.AutoDelete {
					s.Sleep(s.Quiet())
					if !s.Check(preExistence, after.exists(queue), "the queue to outlast its consumer", "it was deleted") {
						return
					}
				}
				after.expectOK(first)
			})
	}

	for _, r := range exchangeRedeclarations {
		traits := cites(append([]string{exchangeEquivalent}, r.also...)...).Also(exchangePractice).Also(aftermath...)
		if r.amendedOnly {
			traits = traits.When(dialect, amended)
		}
		spec("redeclare/exchange-"+r.slug, "changes nothing when a client declares "+r.title, traits, func(s *session) {
			ch, exchange := s.channel(), s.newName()
			first, again := r.declares(wire.ExchangeDeclare{Exchange: exchange, Type: "direct"})
			ch.declareFirst(first, r.first != nil)
			queue := ch.sharedQueue()
			ch.bind(queue, exchange, "k")
			ch = r.expectHandled(ch, again, exchangePractice)
			ch.publish(exchange, "k", "routed")
			ch.publish(exchange, "other", "not routed")
			ch.expectRouted(queue, exchange, "routed")
			ch.expectOK(first)
		})
	}

	spec("redeclare/queue-same", "accepts the same queue again, with its arguments in any order", cites(queueEquivalent), func(s *session) {
		ch, queue := s.channel(), s.newName()
		limit := number("x-max-length", 100)
		ch.prepare(&wire.QueueDeclare{Queue: queue, Durable: true, Arguments: wire.Table{longTTL, limit}})
		ch.stock(queue, "kept")
		s.channel().expectOK(&wire.QueueDeclare{Queue: queue, Durable: true, Arguments: wire.Table{limit, longTTL}})
		ch.expectRouted(queue, "", "kept")
	})

	spec("redeclare/exchange-same", "accepts the same exchange again, and keeps its bindings", cites(exchangeEquivalent), func(s *session) {
		ch := s.channel()
		exchange := ch.exchange("direct")
		queue := ch.boundQueue(exchange, "k")
		s.channel().expectOK(&wire.ExchangeDeclare{Exchange: exchange, Type: "direct"})
		ch.publish(exchange, "k", "routed")
		ch.expectRouted(queue, exchange, "routed")
	})

	for _, c := range []struct {
		kind, id string
		declare  func(name string) wire.Payload
	}{
		{"queue", queueEquivalent, func(name string) wire.Payload { return &wire.QueueDeclare{Queue: name, Durable: true} }},
		{"exchange", exchangeEquivalent, func(name string) wire.Payload { return &wire.ExchangeDeclare{Exchange: name, Type: "direct"} }},
	} {
		spec("redeclare/"+c.kind+"-lost-reply", "accepts a declare that is repeated because its reply was lost", cites(c.id), func(s *session) {
			request := c.declare(s.newName())
			s.channel(netem.CutBefore(netem.From(codec.Server, c.kind+".declare-ok"))).request(request)
			s.channel().expectOK(request)
		})
	}
})
