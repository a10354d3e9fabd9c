package amqp091

import (
	"slices"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

// host is a virtual host.
type host struct {
	broker    *Broker
	exchanges map[string]*exchange
	queues    map[string]*queue
}

func newHost(b *Broker) *host {
	h := &host{broker: b, exchanges: map[string]*exchange{}, queues: map[string]*queue{}}
	for name, kind := range map[string]string{
		"": "direct", "amq.direct": "direct", "amq.fanout": "fanout", "amq.topic": "topic",
		"amq.headers": "headers", "amq.match": "headers",
	} {
		h.addExchange(wire.ExchangeDeclare{Exchange: name, Type: kind, Durable: true})
	}
	return h
}

type exchange struct {
	wire.ExchangeDeclare // as it was declared
	host                 *host
	bindings             []*binding // of which it is the source
	// The same bindings, for routing: those that only their own key can match, and the rest.
	exact   map[string][]*binding
	inexact []*binding
	inbound []*binding
}

// binding leads from an exchange to either a queue or an exchange.
type binding struct {
	source    *exchange
	queue     *queue
	exchange  *exchange
	key       string
	arguments wire.Table
	words     []string // of the key
	feeder    *Conn    // in a gateway, whose subscription feeds it
}

// matchers are the exchange types (3.1.3).
var matchers = map[string]func(*binding, *heldMessage) bool{
	"direct":  func(b *binding, m *heldMessage) bool { return b.key == m.RoutingKey },
	"fanout":  func(*binding, *heldMessage) bool { return true },
	"topic":   func(b *binding, m *heldMessage) bool { return b.key == m.RoutingKey || matchTopic(b.words, m.words()) },
	"headers": func(b *binding, m *heldMessage) bool { return matchHeaders(b.arguments, m.Properties.Headers) },
}

func match(b *binding, m *heldMessage) bool { return matchers[b.source.Type](b, m) }

// words splits the routing key once, however many bindings look at it.
func (m *heldMessage) words() []string {
	if m.split == nil {
		m.split = words(m.RoutingKey)
	}
	return m.split
}

func words(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

// matchTopic backtracks to the latest # only, so it takes at most len(pattern) times len(key) steps.
func matchTopic(pattern, key []string) bool {
	p, k, hash, resume := 0, 0, -1, 0
	for k < len(key) {
		switch {
		case p < len(pattern) && pattern[p] == "#":
			hash, resume = p, k
			p++
		case p < len(pattern) && (pattern[p] == "*" || pattern[p] == key[k]):
			p, k = p+1, k+1
		case hash >= 0:
			resume++
			p, k = hash+1, resume
		default:
			return false
		}
	}
	return !slices.ContainsFunc(pattern[p:], func(word string) bool { return word != "#" })
}

func matchHeaders(arguments, headers wire.Table) bool {
	anyOne := wire.Equivalent(wire.LongString("any"), arguments.Get("x-match"))
	for _, f := range arguments {
		if strings.HasPrefix(f.Name, "x-") {
			continue
		}
		got := headers.Get(f.Name)
		if hit := got != nil && (f.Value == wire.Void{} || wire.Equivalent(f.Value, got)); hit == anyOne {
			return hit
		}
	}
	return !anyOne
}

// candidates returns the bindings that may match a message.
func candidates(x *exchange, m *heldMessage) [2][]*binding {
	return [2][]*binding{x.exact[m.RoutingKey], x.inexact}
}

func (b *binding) exact() bool {
	return b.source.Type == "direct" || b.source.Type == "topic" && !strings.ContainsAny(b.key, "*#")
}

func without[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}

// relist changes each list that the binding belongs in.
func (b *binding) relist(change func([]*binding) []*binding) {
	x := b.source
	x.bindings, *b.peers() = change(x.bindings), change(*b.peers())
	if !b.exact() {
		x.inexact = change(x.inexact)
	} else if x.exact[b.key] = change(x.exact[b.key]); len(x.exact[b.key]) == 0 {
		delete(x.exact, b.key)
	}
}

// route returns the queues that a message reaches from an exchange, each once.
func route(from *exchange, m *heldMessage) []*queue {
	var queues []*queue
	b := from.host.broker
	b.serial++
	add := func(q *queue) {
		if q != nil && q.routed != b.serial {
			q.routed, queues = b.serial, append(queues, q)
		}
	}
	if from.Exchange == "" {
		add(from.host.queues[m.RoutingKey])
	}
	for visit, i := []*exchange{from}, 0; i < len(visit); i++ {
		follow := func(x *exchange) {
			if x != nil && !slices.Contains(visit, x) {
				visit = append(visit, x)
			}
		}
		matched := false
		for _, some := range b.parts.candidates(visit[i], m) {
			for _, bound := range some {
				if b.parts.match(bound, m) {
					matched = true
					add(bound.queue)
					follow(bound.exchange)
				}
			}
		}
		if name, ok := visit[i].Arguments.Get("alternate-exchange").(wire.LongString); ok && !matched && !b.Format.Strict {
			follow(from.host.exchanges[string(name)])
		}
	}
	return queues
}

// store puts a message in its queues, and delivers what can be delivered.
func (h *host) store(m *heldMessage, queues []*queue) {
	for _, q := range queues {
		h.broker.parts.enqueue(q.entryFor(m))
	}
}

func enqueue(e *entry) {
	e.queue.push(e)
	e.queue.dispatch()
}

func (h *host) addExchange(declared wire.ExchangeDeclare) {
	h.exchanges[declared.Exchange] = &exchange{ExchangeDeclare: declared, host: h, exact: map[string][]*binding{}}
}

func (x *exchange) delete() {
	if x.host.exchanges[x.Exchange] != x {
		return
	}
	delete(x.host.exchanges, x.Exchange)
	for _, b := range slices.Concat(x.bindings, x.inbound) {
		b.remove()
	}
}

// peers returns the list that holds the binding at its destination.
func (b *binding) peers() *[]*binding {
	if b.queue != nil {
		return &b.queue.bindings
	}
	return &b.exchange.inbound
}

// existing returns the binding that equals b, or nil.
func (b *binding) existing() *binding {
	among := *b.peers()
	if sameKey := b.source.exact[b.key]; b.exact() && len(sameKey) < len(among) {
		among = sameKey
	}
	for _, other := range among {
		if other.source == b.source && other.peers() == b.peers() && other.key == b.key && wire.Equivalent(other.arguments, b.arguments) {
			return other
		}
	}
	return nil
}

// set adds the binding or removes its equal. Neither is an error if it was so already.
func (b *binding) set(bound bool) {
	switch old := b.existing(); {
	case bound && old == nil:
		b.words = words(b.key)
		b.relist(func(list []*binding) []*binding { return append(list, b) })
	case !bound && old != nil:
		old.remove()
	}
}

func (b *binding) remove() {
	b.unsubscribe()
	b.relist(func(list []*binding) []*binding { return without(list, b) })
	if b.source.AutoDelete && len(b.source.bindings) == 0 {
		b.source.delete()
	}
}
