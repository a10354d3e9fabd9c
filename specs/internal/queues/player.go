package queues

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// player takes the steps of one history.
type player struct {
	*specs.Session
	ledger
	broker   Broker
	clients  []*client // every connection so far
	requests []*request
	refused  *Message
	leaving  int // how many goodbyes are unanswered
	// demanding is set once the history has asked for more than every broker allows. A refusal is then a limit, and no violation.
	demanding bool
}

// request is something that the broker has to answer.
type request struct {
	from       *client
	rule, what string
	answered   bool
}

func newPlayer(s *specs.Session, protocol *Protocol) *player {
	return &player{Session: s, ledger: ledger{host: s, Protocol: protocol, messages: map[string]*Message{}, literal: !protocol.extends(s.Target)}}
}

// Now is both the session's and its ledger's.
func (p *player) Now() time.Duration { return p.host.Now() }

func (p *player) play(h history.History) {
	for _, feature := range p.featuresOf(h) {
		if !p.extends(p.Target) {
			p.NA("the dialect has no %s", feature.Key)
		}
		if !p.Values.On(feature) || p.Fact(feature.Key) != "false" { // what the profile claims is put to the test, whatever a probe has found
			p.Uses(feature)
		}
	}
	p.broker = p.Open(p.Session)
	p.Follow(func(e *netem.Event) {
		if e.Kind == netem.Packet && e.From == codec.Server && p.found == nil {
			p.shown = &netem.Event{Frame: e.Frame}
		}
	})
	for _, step := range h {
		p.take(step)
	}
	p.accountForEverything()
}

// online returns a client's connection, or nil.
func (p *player) online(name string) *client {
	if i := slices.IndexFunc(p.clients, func(c *client) bool { return c.name == name && !c.ended }); i >= 0 {
		return p.clients[i]
	}
	return nil
}

// take takes one step and, unless the next is to overlap it, waits for all that the broker then owes.
func (p *player) take(step history.Step) {
	c := p.online(step.Client)
	if step.Verb != history.Waits && (c == nil) != (step.Verb == connects) {
		return
	}
	// The checker follows no step that overlaps a change of the queues themselves.
	alone := slices.Contains([]string{counts, deletes, pauses, resumes, recovers}, step.Verb) || step.Has("on")
	stepwise := alone || !step.Has(history.Meanwhile) || step.Verb == binds || step.Verb == unbinds || step.Verb == purges
	if alone {
		p.settle()
	}
	if !step.Has(history.Meanwhile) {
		p.prepareFor(step)
	}
	if step.Int("count", 0) > 100 || step.Int("consumers", 0) > 16 || step.Int("length", 0) > 4000 {
		p.demanding = true
		p.Abridge()
	}
	p.Step("%v", step)
	after := c.before(step)
	switch step.Verb {
	case history.Waits:
		p.Sleep(seconds(step.Int(history.Seconds, 0)))
	case connects:
		p.connect(step)
	case withholds:
		c.withholding = true
	case acknowledges:
		c.withholding = c.withholding && (step.Has("count") || step.Has("newest"))
		c.settleSome(Accept, step.Int("count", pick(step.Has("newest"), 1, math.MaxInt)), step.Has("newest"))
	case rejects:
		if !p.Channels || c.transaction == nil { // the standard does not say whether a transaction covers it
			c.settleSome(pick(step.Has("discard"), Discard, pick(step.Has("failed"), Fail, Requeue)), step.Int("count", 1), step.Has("newest"))
		}
	case recovers:
		c.recover(step.Has("resend"))
	case pauses, resumes:
		c.flow(step.Verb == resumes)
	case deletes:
		if step.Has("exchange") {
			c.deleteExchange(step.Text("exchange"))
		} else {
			c.deleteQueue(p.queue(queueOf(step)))
		}
	case begins:
		c.begin()
	case commits, aborts:
		c.discharge(step.Verb == commits)
	case disconnects:
		c.disconnect()
	case isCut, isReset:
		if step.Has("while-publishing") && p.queue(queueOf(step)) != nil {
			c.publishPart(step)
		}
		c.breakOff(step.Verb == isReset)
	default:
		p.takeOnQueue(c, step)
	}
	after()
	if stepwise && c != nil && c.ended {
		p.Wait(p.Quiet(), func() bool {
			return p.leaving == 0 && (c.forgottenAt() < never || step.Verb == disconnects && p.Stores)
		})
	}
	if stepwise && step.Verb == rejects && p.Rules.Rejected == "" {
		p.Wait(p.Quiet()/4, func() bool { return !slices.ContainsFunc(p.queues, (*queue).hasRejected) }) // it may come straight back
	}
	if stepwise {
		p.settle()
	}
}

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

// takeOnQueue takes a step that names a queue. A queue is declared when it is first named, and again after its deletion.
func (p *player) takeOnQueue(c *client, step history.Step) {
	q := p.queue(queueOf(step))
	if q == nil && strings.HasSuffix(queueOf(step), deadSuffix) || step.Verb == unsubscribes && c.forget(queueOf(step)) {
		return
	}
	if q != nil && step.Verb == declares {
		c.router().Redeclare(q.Name, c.ask(declares, "declaration of queue "+q.Name, func() {}))
	}
	if q == nil {
		d := Declaration{Name: queueOf(step)}
		if step.Verb == declares {
			d.TTL, d.Limit, d.DeadLetters = step.Int("ttl", 0), step.Int("limit", 0), pick(step.Has("dead-letters"), d.Name+deadSuffix, "")
			d.Priorities, d.ServerNamed = step.Has("priorities"), step.Has("server-named")
		}
		p.broker.Declare(d)
		q = p.declare(d)
	}
	switch step.Verb {
	case subscribes:
		c.subscribe(q, step)
	case unsubscribes:
		c.cancel(c.subscription(q))
	case gets:
		c.get(q, step)
	case publishes:
		if step.Has("spread") {
			c.spread(q, step)
		} else {
			c.publish(step, step.Int("count", 1))
		}
	case purges:
		c.router().Purge(q.Name, c.ask(purges, "purge", p.purge(q)))
	case counts:
		c.count(q)
	case binds, unbinds:
		c.rebind(q, step)
	}
}

func (p *player) connect(step history.Step) {
	c := &client{
		Options: Options{Prefetch: step.Int("prefetch", 0), PrefetchSize: step.Int("prefetch-size", 0), Confirms: step.Has("confirms"), Step: step},
		p:       p, name: step.Client, closedAt: never, arrivals: map[*queue]int{}, fetched: map[path]*Message{},
	}
	c.carrier = c
	if other := p.online(step.Text("on")); other != nil {
		c.carrier, c.Carrier = other.carrier, other.conn
	}
	c.conn = p.broker.Connect(c.name, c.Options)
	p.clients = append(p.clients, c)
	if step.Has("merges") {
		c.conn.Socket().Merge()
	}
}

// prepareFor gives the broker time where the checker would otherwise have to allow either outcome of a step.
func (p *player) prepareFor(step history.Step) {
	until := p.Now()
	switch q := p.queue(queueOf(step)); {
	case step.Verb == binds, step.Verb == unbinds, step.Verb == purges, step.Verb == gets, step.Verb == deletes,
		step.Verb == subscribes && q != nil && (q.Limit > 0 || q.hasUrgent()):
		until = p.firmBy
	case step.Verb == publishes, step.Verb == commits:
		for _, q := range p.queues {
			for _, c := range q.consumers {
				if c.lingers() && c.loses() && c.client.forgottenAt() < never {
					until = max(until, c.client.forgottenAt())
				}
			}
		}
	}
	if until > p.Now() {
		p.Sleep(until - p.Now())
	}
}

// ask notes a request, and returns what to call when it is answered.
func (p *player) ask(r *request, effect func()) func() {
	p.requests = append(p.requests, r)
	return func() {
		if !r.answered && !r.from.ended {
			p.progress++
			effect()
		}
		r.answered = true
	}
}

// unanswered returns the oldest request that the broker could answer now, or nil.
func (p *player) unanswered() *request {
	for len(p.requests) > 0 && (p.requests[0].answered || p.requests[0].from.ended) {
		p.requests = p.requests[1:]
	}
	if len(p.requests) == 0 {
		return nil
	}
	return p.requests[0]
}

// troubled returns a client that the broker has refused or dropped, or nil.
func (p *player) troubled() *client {
	if i := slices.IndexFunc(p.clients, func(c *client) bool { return !c.ended && c.conn.Trouble() != "" }); i >= 0 {
		return p.clients[i]
	}
	return nil
}

// owed returns the requirement of something that we are waiting for, or "", and a count that grows as things come.
func (p *player) owed() (requirement string, progress int) {
	if p.found != nil || p.Breached() || p.troubled() != nil {
		return "", 0
	}
	if r := p.unanswered(); r != nil {
		return r.rule, p.progress
	}
	_, rule := p.due()
	return rule, p.progress
}

// settle waits until the broker has done all that it owes, and ends the history if it does not.
func (p *player) settle() {
	settled := p.AwaitOwed(p.owed)
	if settled && p.likely() {
		p.Wait(p.Quiet()/4, func() bool { return !p.likely() })
		settled = p.AwaitOwed(p.owed)
	}
	// A broker that drops a client may pass its messages on before we see the close. Then the close is what went wrong.
	if p.found != nil && !p.Wait(p.Quiet()/4, func() bool { return p.troubled() != nil }) {
		p.Breach(p.shown, *p.found)
		p.EndIfBreached()
	}
	if p.refused != nil {
		p.NA("the broker refused %s, as it may", p.refused.name)
	}
	if c := p.troubled(); c != nil {
		p.judgeTrouble(c)
	} else if r := p.unanswered(); r != nil && !settled {
		p.Breach(nil, reports.Failure{Requirement: r.rule, Impact: reports.Interop, Acceptable: "an answer to " + r.from.name + "'s " + r.what, Seen: "none came"})
	} else if !settled {
		p.failOverdue()
	}
	p.EndIfBreached()
}

// aboutLimit knows the words by which a broker says that it has met a limit.
var aboutLimit = regexp.MustCompile(`(?i)limit|resource.error|too.(many|large)|overload`)

// judgeTrouble blames the broker for refusing or dropping a client, unless it shows a limit or has refused us from the start.
func (p *player) judgeTrouble(c *client) {
	seen := c.conn.Trouble()
	p.EndIfBreached() // the protocol has named the rule itself
	unserved := reports.Failure{Requirement: p.Rules.Answered, Impact: reports.Interop, Acceptable: c.name + " served on, as all that it did was legal", Seen: seen}
	if p.demanding || aboutLimit.MatchString(seen) {
		p.NA("%s has met a limit of the broker's: %s", c.name, seen)
	}
	if router, ok := c.conn.(Router); ok && router.Refusal() != "" {
		unserved.Requirement = router.Refusal()
		p.Breach(nil, unserved)
		return
	}
	p.Assume(!c.carrier.Step.Has(HeartBeats) || c.conn.Socket().Hindrance().Horizon == 0, "a link that does not hold up heart-beats", "%s", seen)
	p.Assume(p.delivered, "a queue that we may use", "%s", seen)
	p.Breach(nil, unserved)
}

// accountForEverything has a new client consume every queue, and the others leave. Whatever they held or left open then shows.
func (p *player) accountForEverything() {
	const last = "the last" // no client of a history can have this name
	var end history.History
	for _, c := range p.clients {
		if !c.ended {
			end.Add(c.name, acknowledges, history.Meanwhile)
		}
	}
	end.Add(last, connects)
	for _, q := range slices.Concat(p.queues, p.deleted) {
		end.Add(last, subscribes, "queue="+q.Name)
	}
	for _, q := range p.queues {
		if q.source == nil {
			end.Add(last, publishes, "queue="+q.Name)
		}
	}
	for _, c := range p.clients {
		end.Add(c.name, disconnects)
	}
	for _, step := range end {
		p.take(step)
	}
	p.Linger()
	p.settle()
}
