package queues

import (
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/witness"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// Witness shows the checker one connection of other people's traffic. That does not show how the broker routes, or what
// kind a destination is. So nothing is owed, and a message is taken to be in whatever queue delivers it. What is left to
// judge is its transaction, its copies and its order, if exactly one publication has had its body. A nil Witness does nothing.
type Witness struct {
	witness.Hearing
	*observed
	protocol *Protocol
	open     map[string]*seenTransaction
}

// Publication is a message that a client has published.
type Publication struct {
	// Channel is the path that keeps its order, and Exchange the next step on that.
	Channel  uint16
	Exchange string
	// Transaction names the one that it is part of, or is "".
	Transaction string
	Body        []byte
	// Ranked is set if it may overtake others.
	Ranked bool
}

// Delivery is a message that the broker has sent.
type Delivery struct {
	// Consumer is unique within the connection. Queue is set if it is known to name a queue that several may share.
	Consumer, Queue string
	Body            []byte
	// Auto is set if it needs no acknowledgement. First is its claim that nobody has had it, and Again that somebody may have.
	Auto, First, Again bool
}

// window is how many messages and deliveries are followed before all are forgotten. It also bounds a connection's transactions.
const window = 4096

// observed is what all the witnesses of a trace share.
type observed struct {
	player    player // for its ledger, and as its clients' protocol
	published map[witness.Print]*seenMessage
	queues    map[scoped]*queue
	consumers map[scoped]*Consumer
	senders   map[scoped]*client
	weight    int
	now       time.Duration
}

// scoped is a name within a connection, or else within a server.
type scoped struct {
	flow    *netem.Flow
	server  netip.AddrPort
	name    string
	channel uint16
}

type seenMessage struct {
	Message
	server      netip.AddrPort
	ranked      bool
	transaction *seenTransaction
}

type seenTransaction struct {
	transaction
	aborted bool
}

func (o *observed) Now() time.Duration                   { return o.now }
func (o *observed) Quiet() time.Duration                 { return 0 }
func (o *observed) Slack() time.Duration                 { return 0 }
func (o *observed) Reached(...int)                       {}
func (o *observed) Breach(*netem.Event, reports.Failure) {}

// Witness returns the witness of a new connection, or nil in a spec, where a history has a checker of its own.
func (p *Protocol) Witness(w *specs.Watch) *Witness {
	if w.Witness == nil || !w.Judges[codec.Server] {
		return nil
	}
	return &Witness{Hearing: witness.Hearing{Record: w.Witness, Court: w}, observed: witness.Shared[observed](w.Witness), protocol: p}
}

// enter makes an event the current one, and forgets everything once there is much.
func (w *Witness) enter(e *netem.Event) {
	w.weight++
	if w.published == nil || w.weight > window {
		*w.observed = observed{
			published: map[witness.Print]*seenMessage{}, queues: map[scoped]*queue{}, consumers: map[scoped]*Consumer{}, senders: map[scoped]*client{},
		}
		w.player.ledger = ledger{host: w.observed, messages: map[string]*Message{}}
	}
	w.now, w.player.Protocol = e.At, w.protocol
}

// Publish takes a client's message.
func (w *Witness) Publish(e *netem.Event, p Publication) {
	if w == nil {
		return
	}
	w.enter(e)
	mark := w.Record.PrintOf("", p.Body)
	if !w.Record.Meet(mark) {
		delete(w.published, mark)
		return
	}
	path := scoped{flow: e.Flow, channel: p.Channel}
	if w.senders[path] == nil {
		w.senders[path] = &client{name: "their sender"}
	}
	m := &seenMessage{server: w.Record.Server(e.Flow), ranked: p.Ranked}
	m.Message = Message{Exchange: strings.Clone(p.Exchange), from: w.senders[path], serial: w.weight, name: "the message in frame " + strconv.Itoa(e.Frame)}
	if p.Transaction != "" {
		m.transaction = w.transaction(p.Transaction)
		m.within = &m.transaction.transaction
	}
	w.published[mark] = m
}

func (w *Witness) transaction(id string) *seenTransaction {
	if len(w.open) >= window {
		w.Abandon()
	}
	if w.open == nil {
		w.open = map[string]*seenTransaction{}
	}
	if w.open[id] == nil {
		w.open[strings.Clone(id)] = new(seenTransaction)
	}
	return w.open[id]
}

// Discharge takes a client's request to commit a transaction, or to roll it back.
func (w *Witness) Discharge(id string, commit bool) {
	if w != nil && w.open[id] != nil {
		w.open[id].committing, w.open[id].aborted = commit, !commit
		delete(w.open, id)
	}
}

// Abandon takes a connection whose state is no longer known. Its transactions may have been committed.
func (w *Witness) Abandon() {
	if w == nil {
		return
	}
	w.Record.Lack("a connection has a gap or an illegal packet")
	for id := range w.open {
		w.Discharge(id, true)
	}
}

// Deliver judges a message of the broker's.
func (w *Witness) Deliver(e *netem.Event, d Delivery) {
	if w == nil {
		return
	}
	w.enter(e)
	l, mark := &w.player.ledger, w.Record.PrintOf("", d.Body)
	seen := w.published[mark]
	if seen == nil || seen.server != w.Record.Server(e.Flow) {
		if w.Record.Meet(mark) {
			w.Stray(d.Consumer)
		}
		return
	}
	m, c := &seen.Message, w.consumer(e.Flow, d)
	if m.entries == nil {
		m.entries = map[*queue]*entry{}
	}
	in := m.entries[c.queue]
	if in == nil {
		in = l.route(m, c.queue)
	}
	if seen.transaction != nil && seen.transaction.aborted {
		l.abort(&transaction{messages: []*Message{m}}, l.Rules.Aborted, "its transaction was rolled back")
	}
	in.failed = in.failed || seen.ranked || d.Again // which leaves it out of any order
	l.messages[""] = m                              // so that its empty body names it
	l.arrive(c, Arrival{Exchange: m.Exchange, First: d.First})
	if !d.Auto { // acknowledgements are not followed, so it may come again
		in.place = ready
	}
	if l.found != nil {
		w.Suspect(e, d.Consumer, *l.found)
		l.found = nil
		delete(w.published, mark)
	}
}

func (w *Witness) consumer(flow *netem.Flow, d Delivery) *Consumer {
	own := scoped{flow: flow, name: d.Consumer}
	if c := w.consumers[own]; c != nil {
		return c
	}
	own.name = strings.Clone(own.name)
	source, name := own, codec.Brief(d.Consumer)
	if d.Queue != "" {
		source, name = scoped{server: w.Record.Server(flow), name: strings.Clone(d.Queue)}, codec.Brief(d.Queue)
	}
	if w.queues[source] == nil {
		w.queues[source] = &queue{Declaration: Declaration{Name: name}, deletedAt: never}
	}
	q := w.queues[source]
	c := &Consumer{Queue: name, queue: q, latest: map[path]*Message{}, client: &client{p: &w.player, name: "a consumer", arrivals: map[*queue]int{}}}
	q.consumers = append(q.consumers[max(len(q.consumers)-1, 0):], c) // two are enough to show that it has rivals
	w.consumers[own] = c
	return c
}
