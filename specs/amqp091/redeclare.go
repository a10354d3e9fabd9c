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
	slug   string
	change func(s *Session, declare *D)
	// byLetter are the refusals that the text allows. The default dialect also requires inPractice.
	byLetter   []refusal
	inPractice wire.Code
	// mayPass, if set, says whether declare-ok is allowed too.
	mayPass func(*Session) bool
	also    []string
}

var (
	aChannelException = []refusal{anyChannelException}
	always            = func(*Session) bool { return true }
	longTTL           = number("x-message-ttl", 600_000)
)

// Arguments are compared by their meaning, and one that a broker does not know has none.
var queueRedeclarations = []redeclaration[wire.QueueDeclare]{
	{slug: "durable", change: func(_ *Session, d *wire.QueueDeclare) { d.Durable = false },
		byLetter: aChannelException, inPractice: wire.PreconditionFailed},
	{slug: "exclusive", change: func(_ *Session, d *wire.QueueDeclare) { d.Exclusive = true },
		byLetter: aChannelException, inPractice: wire.ResourceLocked},
	// One rule has the broker compare this flag, and another has it ignore it.
	{slug: "auto-delete", change: func(_ *Session, d *wire.QueueDeclare) { d.AutoDelete = true },
		byLetter: aChannelException, inPractice: wire.PreconditionFailed, mayPass: always, also: []string{preExistence}},
	{slug: "argument-changed", change: func(_ *Session, d *wire.QueueDeclare) { d.Arguments = wire.Table{number("x-message-ttl", 700_000)} },
		byLetter: aChannelException, inPractice: wire.PreconditionFailed, mayPass: lacksTTL},
	{slug: "argument-removed", change: func(_ *Session, d *wire.QueueDeclare) { d.Arguments = nil },
		byLetter: aChannelException, inPractice: wire.PreconditionFailed, mayPass: lacksTTL},
	{slug: "argument-unknown", change: func(_ *Session, d *wire.QueueDeclare) { d.Arguments = wire.Table{longTTL, text("mqdrill", "v")} },
		byLetter: aChannelException, inPractice: wire.PreconditionFailed, mayPass: always},
}

var exchangeRedeclarations = []redeclaration[wire.ExchangeDeclare]{
	// The rule "typed" names 530, and the rule of equivalence a channel exception. Erratum 6 drops the former.
	{slug: "type", change: func(_ *Session, d *wire.ExchangeDeclare) { d.Type = "fanout" },
		byLetter: []refusal{anyChannelException, exception(wire.NotAllowed)}, inPractice: wire.PreconditionFailed, also: []string{"exchange.declare.type.typed"}},
	{slug: "durable", change: func(_ *Session, d *wire.ExchangeDeclare) { d.Durable = true },
		byLetter: aChannelException, inPractice: wire.PreconditionFailed},
	{slug: "argument-added", change: func(s *Session, d *wire.ExchangeDeclare) {
		d.Arguments = wire.Table{text("alternate-exchange", s.NewName())}
	},
		byLetter: aChannelException, inPractice: wire.PreconditionFailed, mayPass: lacksAlternates},
	// The rule of equivalence does not list this flag, which the letter reserves.
	{slug: "auto-delete", change: func(s *Session, d *wire.ExchangeDeclare) { d.AutoDelete = !s.format.Strict },
		byLetter: aChannelException, inPractice: wire.PreconditionFailed, mayPass: always},
}

func lacksTTL(s *Session) bool { return !s.Channel().expires() }

func lacksAlternates(s *Session) bool {
	ch, exchange := s.Channel(), s.NewName()
	alternate := ch.Exchange("fanout")
	c := ch.Consume(ch.Bound(alternate, ""))
	ch.Do(&wire.ExchangeDeclare{Exchange: exchange, Type: "direct", Arguments: wire.Table{text("alternate-exchange", alternate)}})
	ch.Publish(exchange, "unbound", "a")
	return len(c.Stragglers()) == 0
}

// judge declares again on a channel of its own, and returns a channel on which to inspect the entity.
func (r redeclaration[D]) judge(ch *Channel, again wire.Payload, practice string) *Channel {
	s := ch.s
	a := ch.Channel().Try(again)
	if a.ok() && r.mayPass != nil && r.mayPass(s) {
		s.Note("the declare succeeded")
		return ch
	}
	if want := exception(r.inPractice); !s.format.Strict {
		s.Check(practice, a.among(want), want.String(), "%s", a)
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
		Spec("redeclare/queue-"+r.slug, "leaves a queue as it is when it is declared with another "+r.slug+" setting",
			cites(queueEquivalent).Also(queuePractice).Also(aftermath...).Also(r.also...), func(s *Session) {
				ch := s.Channel()
				original := wire.QueueDeclare{Queue: s.NewName(), Durable: true, Arguments: wire.Table{longTTL}}
				ch.Do(&original)
				ch.Stock(original.Queue, "kept")
				again := original
				r.change(s, &again)
				ch = r.judge(ch, &again, queuePractice)
				ch.Routed(original.Queue, "", "kept")
				if again.AutoDelete {
					s.Sleep(s.Quiet())
					if !s.Check(preExistence, ch.Exists(original.Queue), "the queue to outlast its consumer", "it was deleted") {
						return
					}
				}
				ch.Grants(&original)
			})
	}
	for _, r := range exchangeRedeclarations {
		Spec("redeclare/exchange-"+r.slug, "leaves an exchange as it is when it is declared with another "+r.slug+" setting",
			cites(append([]string{exchangeEquivalent}, r.also...)...).Also(exchangePractice).Also(aftermath...), func(s *Session) {
				ch := s.Channel()
				original := wire.ExchangeDeclare{Exchange: ch.Exchange("direct"), Type: "direct"}
				queue := ch.SharedQueue()
				ch.Bind(queue, original.Exchange, "k")
				again := original
				r.change(s, &again)
				ch = r.judge(ch, &again, exchangePractice)
				ch.Publish(original.Exchange, "k", "routed")
				ch.Publish(original.Exchange, "other", "not routed")
				ch.Routed(queue, original.Exchange, "routed")
				ch.Grants(&original)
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
	Spec("redeclare/queue-shared", "does not let an exclusive queue be declared again as shared",
		cites(queueEquivalent).Also(queuePractice).Also(aftermath...), func(s *Session) {
			ch, queue := s.Channel(), s.NewName()
			ch.Do(&wire.QueueDeclare{Queue: queue, Durable: true, Exclusive: true})
			r := redeclaration[wire.QueueDeclare]{byLetter: aChannelException, inPractice: wire.ResourceLocked}
			r.judge(ch, &wire.QueueDeclare{Queue: queue, Durable: true}, queuePractice)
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
