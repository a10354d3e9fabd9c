package amqp091

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/covering"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// Most bugs need two features at once, or a third step. These specs cross each path of a message with everything else.
var _ = describe("8 Histories", func() {
	covering.Add(dsl, promises.Fixed())
})

// promises are what the standard and its extensions say of messages.
var promises = &queues.Protocol{
	Words: strings.Fields(`declares binds unbinds purges counts deletes gets rejects recovers pauses resumes
		prefetch prefetch-size confirms notified on cumulative no-local consumers newest discard resend
		binary durable urgent mandatory spread exchange key any ttl limit dead-letters priorities server-named`),
	Features: map[string]*specs.Setting{
		"confirms": confirms, "notified": cancelNotify, "ttl": messageTTL, "limit": lengthLimit, "dead-letters": deadLettering, "priorities": priorityQueues,
	},
	Manners: manners,
	Dialect: amended,
	Stores:  true, Channels: true,
	Rules: queues.Rules{
		Delivered: "AMQP091-2.1.1.1-1", Stray: "AMQP091-3.1.3.1-1", Fetched: "AMQP091-basic.get-1", Purged: "AMQP091-queue.purge-1", Unbound: "AMQP091-queue.unbind-1",
		Routed: map[string]string{
			"direct": "AMQP091-3.1.3.1-1", "fanout": "AMQP091-3.1.3.2-1", "topic": "AMQP091-3.1.3.3-2",
			queues.Headers: "AMQP091-3.1.3.4-1", "any": "AMQP091-3.1.3.4-2", queues.Nameless: bindsToNameless,
		},
		Deleted: "AMQP091-queue.delete-1", QueueUnbound: "AMQP091-3.1.5-1", Unrouted: "AMQP091-exchange.delete-1", Returned: "AMQP091-basic.publish-1",
		Paused: flows, Local: "AMQP091-no-local-1", Resent: resends, Shunned: "basic.reject.requeue.01", Outranked: "basic.06",
		Messages: "AMQP091-message-count-1", Consumers: "AMQP091-queue.declare-ok-1",
		Held: "AMQP091-3.1.4-1", Acknowledged: "basic.10", Cumulative: "AMQP091-basic.ack-1", Automatic: "basic.09",
		Requeued: "AMQP091-4.5-1", Recovered: "AMQP091-4.5-1", Rejected: "basic.reject.02", RejectsOne: "AMQP091-3.1.4-1", Discarded: "AMQP091-basic.reject-1",
		Unsubscribed: "AMQP091-basic.cancel-1", Prefetch: "basic.qos.prefetch-count.01",
		Committed: "AMQP091-tx.commit-1", Atomic: "AMQP091-tx.commit-1", Uncommitted: "AMQP091-tx.commit-1", Abandoned: "AMQP091-tx.commit-1",
		Aborted: "AMQP091-tx.rollback-1", RolledBack: "AMQP091-2.2.9-1",
		Expired: "extension.ttl", Overflowed: "extension.max-length", DeadLetter: "extension.dead-letter",
		Body: "AMQP091-3.1.1-1", Header: "AMQP091-3.1.1-2", Route: "AMQP091-basic.deliver-1", Order: "AMQP091-4.7-1",
		NotFirst: "domain.redelivered.implementation", NotAgain: "AMQP091-redelivered-1",
		Answered: answers, Answers: map[string]string{
			"confirms": "extension.confirm.all-messages", "mandatory": "basic.publish.mandatory.01", "notified": notifies,
			"pauses": "channel.flow.bidirectional", "disconnects": "AMQP091-2.3.7-2",
		},
		Unfinished: "AMQP091-4.2.6-2",
	},
	Open: func(s *specs.Session) queues.Broker {
		return &historyBroker{s: newSession(s), names: map[string]string{}, queues: map[string]*declared{}, routes: map[route]route{}}
	},
}

// The rules that both the checker and a refusal can show to be broken.
const (
	answers         = "AMQP091-2.2.1-1"
	flows           = "AMQP091-channel.flow-1"
	resends         = "AMQP091-basic.recover-1"
	notifies        = "extension.cancel-notify"
	bindsToNameless = "queue.bind.exchange.default-exchange"
)

// historyBroker is the broker as one history sees it.
type historyBroker struct {
	s         *session
	setUp     *channel
	names     map[string]string // on the broker, by the history's
	queues    map[string]*declared
	exchanges []string         // the types of those that exist
	routes    map[route]route  // the history's, by the broker's
	shown     []*specs.Setting // the features that this history has seen to work
	// transacts is set once the broker has shown that it has transactions, and hasDeleted once a queue has been deleted.
	transacts, hasDeleted bool
}

// declared is a queue as it was declared, under the name that it has.
type declared struct {
	wire.QueueDeclare
	serverNamed bool
}

// route is how a message is addressed.
type route struct{ exchange, key string }

// name returns the broker's name for one of the history's queues, exchanges or keys. It outlasts a deletion.
func (b *historyBroker) name(kind, ours string) string {
	if b.names[kind+ours] == "" {
		b.names[kind+ours] = b.s.newName()
	}
	return b.names[kind+ours]
}

// aside returns a channel for setting the scene.
func (b *historyBroker) aside() *channel {
	if b.setUp == nil {
		b.setUp = b.s.channel()
	}
	return b.setUp
}

// use makes the history na unless a feature that no broker announces is claimed, or works in its plainest form.
func (b *historyBroker) use(feature *specs.Setting, works func(*channel) bool) {
	if b.s.Values.On(feature) || b.s.Fact(feature.Key) == "true" || slices.Contains(b.shown, feature) {
		return
	}
	if !works(b.aside()) {
		b.s.Lacks(feature, "it does not work in its plainest form")
	}
	b.shown = append(b.shown, feature)
}

func (b *historyBroker) Declare(d queues.Declaration) {
	var arguments wire.Table
	if d.TTL > 0 {
		b.use(messageTTL, (*channel).expires)
		arguments = append(arguments, number("x-message-ttl", int32(d.TTL)*1000))
	}
	if d.Limit > 0 {
		b.use(lengthLimit, (*channel).limitsLength)
		arguments = append(arguments, number(maxLength, int32(d.Limit)))
	}
	if d.DeadLetters != "" {
		b.use(deadLettering, func(ch *channel) bool { return len(ch.deadLetters()) > 0 })
		b.Declare(queues.Declaration{Name: d.DeadLetters})
		arguments = append(arguments, text("x-dead-letter-exchange", ""), text("x-dead-letter-routing-key", b.queues[d.DeadLetters].Queue))
	}
	if d.Priorities {
		b.use(priorityQueues, func(ch *channel) bool { return ch.prioritises(maxPriority) })
		arguments = append(arguments, maxPriority)
	}
	q := &declared{wire.QueueDeclare{Durable: true, Arguments: arguments}, d.ServerNamed}
	if !d.ServerNamed {
		q.Queue = b.name("queue", d.Name)
	}
	a := b.aside().request(new(q.QueueDeclare))
	b.s.insist(answers, "a durable queue", a)
	if d.ServerNamed {
		q.Queue = b.adopt(a.Method.(*wire.QueueDeclareOk).Queue)
	}
	b.queues[d.Name] = q
}

// adopt holds that a name which the broker has made is a new one, and sees to the removal of its queue.
func (b *historyBroker) adopt(name string) string {
	taken := name == ""
	for _, q := range b.queues {
		taken = taken || q.Queue == name
	}
	if taken {
		b.s.Breach(nil, reports.Failure{Requirement: "queue.declare.queue.default-name", Acceptable: "a name that no queue has", Seen: codec.Brief(name)})
		b.s.EndIfBreached()
	}
	b.s.made = append(b.s.made, creation{b.aside().client.VirtualHost, &wire.QueueDelete{Queue: name}})
	return name
}

// insist ends the history unless a legal request has succeeded.
func (s *session) insist(rule, wanted string, a answer) {
	if a.unexcused() {
		s.Breach(nil, reports.Failure{Requirement: rule, Impact: reports.Interop, Acceptable: wanted, Seen: a.String()})
		s.EndIfBreached()
	}
	if a.atLimit() {
		s.NA("the broker is at a limit: %s", a)
	}
	s.Assume(a.ok(), wanted, "%s", a)
}

const maxLength = "x-max-length"

// limitsLength reports whether a full queue drops its oldest message.
func (ch *channel) limitsLength() bool {
	queue := ch.exclusiveQueue(number(maxLength, 1))
	ch.publish("", queue, "old", "new")
	ch.stock(ch.exclusiveQueue(), "later")
	ch.s.Sleep(ch.s.Quiet() / 4)
	return string(ch.prepare(&wire.BasicGet{Queue: queue, NoAck: true}).Body) == "new"
}

// routeOf returns how the broker is to be given a route of the history's, and declares its exchange if need be.
// In a direct exchange, the key a, b or c is the name of that queue.
func (b *historyBroker) routeOf(ours route) (theirs route) {
	switch {
	case ours.exchange == "":
		theirs = route{"", b.queues[ours.key].Queue}
	case ours.exchange == queues.Nameless && !b.s.format.Strict:
		b.s.NA("the dialect binds nothing to the default exchange")
	case ours.exchange == queues.Nameless:
		theirs = route{"", b.name("key", ours.key)}
	case ours.exchange == "direct" && slices.Contains([]string{"a", "b", "c"}, ours.key):
		theirs = route{b.exchange(ours.exchange), b.name("queue", ours.key)}
	default:
		theirs = route{b.exchange(ours.exchange), ours.key}
	}
	b.routes[theirs] = ours
	return theirs
}

func (b *historyBroker) exchange(kind string) string {
	name := b.name("exchange", kind)
	if !slices.Contains(b.exchanges, kind) {
		rule := answers
		if kind == "direct" || kind == "fanout" {
			rule = "exchange.required-types"
		}
		b.s.insist(rule, "a "+kind+" exchange", b.aside().requestExchange(name, kind))
		b.exchanges = append(b.exchanges, kind)
	}
	return name
}

// headersOf returns the fields that a key's words stand for in a headers exchange. For # it has one that takes no part in matching.
func headersOf(key string) (fields wire.Table) {
	for i, word := range strings.Split(key, ".") {
		switch name := "word" + strconv.Itoa(i+1); word {
		case "#":
			fields = append(fields, text("x-"+name, "any"))
		case "*":
			fields = append(fields, wire.Field{Name: name, Value: wire.Void{}})
		default:
			fields = append(fields, text(name, word))
		}
	}
	return fields
}
