package queues

import (
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// host is the spec's session in which the checker runs, or what stands in for one.
type host interface {
	Now() time.Duration
	Quiet() time.Duration
	Slack() time.Duration
	Breach(*netem.Event, reports.Failure)
	Reached(state ...int)
}

// ledger is the checker. It knows of each message in each queue whether it must come, may come or must not.
type ledger struct {
	host
	*Protocol
	queues    []*queue
	bindings  []Binding
	unbound   []formerBinding
	deleted   []*queue
	messages  map[string]*Message
	routing   []*Message // those whose way through an exchange may still be open
	progress  int
	delivered bool // some message has come
	literal   bool // the target is held to another dialect than the one with the features
	// firmBy is when the queues will have all that the broker has answered for.
	firmBy time.Duration
	// found is the first violation. shown is the packet that showed it, and until then the broker's latest.
	found *reports.Failure
	shown *netem.Event
}

// never is the time of what has not happened.
const never = netem.Forever / 2

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

// queue is what the ledger knows of one.
type queue struct {
	Declaration
	dead, source *queue // its dead-letter queue, or the queue whose dead letters it takes
	consumers    []*Consumer
	ready        []*entry // with some that no longer are
	purging      bool
	choosy       bool          // a message has been given back, or a consumer takes no local ones
	deletedAt    time.Duration // or never
	leaky        bool          // a consumer may have taken messages with it, or spurned them
}

// place is where an entry is.
type place int

const (
	ready  place = iota // in its queue, if it is anywhere
	staged              // in an open transaction
	held                // with a consumer
	gone
)

// entry is a message in one queue.
type entry struct {
	*Message
	queue *queue
	place place
	// rule is the one by which it must come if it is ready, and must not if it is staged or gone. because words the cause.
	rule, because string
	holder        *delivery
	listed        bool

	exists     bool // the queue has been shown to have taken it
	doubtful   bool // something may have removed it since
	deliveries int
	acquirer   *Consumer // the first that got it
	// failed is set if a delivery of it may have failed, even one that we never saw.
	failed     bool
	counted    bool // the broker has had to count a failed delivery
	overflowed bool // a length limit may have pushed it out
	rejecters  []*client
	// shuns is the client that has just given it back, at shunnedAt. resentTo is the consumer that has asked for it again.
	shuns     *client
	shunnedAt time.Duration
	resentTo  *Consumer
	// died is the rule by which it has surely died. It stays ready all the same, as a broker may notice only when it is next.
	died, diedOf string
}

// manyDeliveries is how often a broker must try a message before it may set it aside.
const manyDeliveries = 3

func (l *ledger) queue(name string) *queue {
	if i := slices.IndexFunc(l.queues, func(q *queue) bool { return q.Name == name }); i >= 0 {
		return l.queues[i]
	}
	return nil
}

func (l *ledger) declare(d Declaration) *queue {
	q := &queue{Declaration: d, deletedAt: never}
	l.queues = append(l.queues, q)
	l.inherit(q)
	if d.DeadLetters != "" {
		q.dead = l.declare(Declaration{Name: d.DeadLetters})
		q.dead.source = q
	}
	return q
}

// keeps reports whether a queue has to keep what is ready.
func (l *ledger) keeps(q *queue) bool {
	return l.Stores || slices.ContainsFunc(q.consumers, (*Consumer).active)
}

// enqueue makes an entry ready.
func (l *ledger) enqueue(e *entry, rule, because string) {
	q := e.queue
	e.place, e.rule, e.because, e.holder = ready, rule, because, nil
	e.doubtful = e.doubtful || rule == "" || q.purging || q.isDeleted() || !l.keeps(q)
	for _, c := range q.consumers {
		e.doubtful = e.doubtful || !c.over && c.spurns(e)
		if c.lingers() {
			e.failed = true
			e.doubtful = e.doubtful || c.loses() && l.Now() < c.client.forgottenAt()
		}
	}
	if !e.listed {
		e.listed, q.ready = true, append(q.ready, e)
	}
	if q.Limit > 0 {
		q.markOverflow()
	}
}

func (e *entry) remove(rule, because string) { e.place, e.rule, e.because = gone, rule, because }

// eachReady visits the ready entries, oldest first.
func (q *queue) eachReady(yield func(*entry) bool) {
	for len(q.ready) > 0 && q.ready[0].place != ready {
		q.ready[0].listed, q.ready = false, q.ready[1:]
	}
	for _, e := range q.ready {
		if e.place == ready && !yield(e) {
			return
		}
	}
}

func (e *entry) certain() bool { return e.exists && !e.doubtful }

// untouched reports whether no consumer can have had it.
func (e *entry) untouched() bool { return e.deliveries == 0 && !e.failed }

// lifetime returns how long it may wait in its queue.
func (e *entry) lifetime() time.Duration {
	lifetime := never
	for _, ttl := range []int{e.TTL, e.queue.TTL} {
		if ttl > 0 && e.queue.source == nil {
			lifetime = min(lifetime, seconds(ttl))
		}
	}
	return lifetime
}

// mayHaveDied reports whether the broker may have dropped or dead-lettered a ready entry of its own accord.
func (l *ledger) mayHaveDied(e *entry) bool {
	return e.overflowed || e.deliveries >= manyDeliveries || e.lifetime() != never && l.Now()+l.Slack() >= e.sentAt+e.lifetime()
}

// serves reports whether the broker has to deliver an entry now. It may send less than a window allows, and may have
// set the entry aside for any consumer that has room. It need not give a message back to a client that rejected it.
func (q *queue) serves(e *entry) bool {
	var taker bool
	for _, c := range q.consumers {
		switch {
		case !c.active() || c.full():
		case !c.idle() || c.client.paused:
			return false
		case e == nil || !slices.Contains(e.rejecters, c.client) && !c.spurns(e):
			taker = true
		}
	}
	return taker
}

// hasRejected reports whether a message that was given back is ready.
func (q *queue) hasRejected() bool {
	for e := range q.eachReady {
		if e.rejecters != nil {
			return true
		}
	}
	return false
}

// hasUrgent reports whether a message of a high priority is ready.
func (q *queue) hasUrgent() bool {
	return slices.ContainsFunc(q.ready, func(e *entry) bool { return e.place == ready && e.Urgent })
}

// blocked reports whether a rejected or local message that no idle consumer need take may be holding up the others.
func (q *queue) blocked() bool {
	if q.choosy {
		for e := range q.eachReady {
			if !q.serves(e) {
				return true
			}
		}
	}
	return false
}

// due returns an entry that has to come now, and the rule by which it has to, or nil.
func (l *ledger) due() (*entry, string) {
	for _, q := range l.queues {
		if !q.serves(nil) || q.blocked() {
			continue
		}
		for e := range q.eachReady {
			switch {
			case !e.certain():
			case !l.mayHaveDied(e):
				return e, e.rule
			case q.dead != nil && !q.dead.leaky && q.dead.serves(nil) && e.deliveries < manyDeliveries:
				return e, l.Rules.DeadLetter
			}
		}
	}
	return nil, ""
}

// likely reports whether most brokers would deliver something now, though they need not.
func (l *ledger) likely() bool {
	for _, q := range l.queues {
		if !slices.ContainsFunc(q.consumers, func(c *Consumer) bool { return c.active() && c.hasRoom() }) {
			continue
		}
		for e := range q.eachReady {
			fresh := e.deliveries == 0 && l.Now() < e.sentAt+l.Quiet()/4
			if (e.certain() || fresh) && !l.mayHaveDied(e) {
				return true
			}
		}
	}
	return false
}

// failOverdue reports what has not come in all our patience.
func (l *ledger) failOverdue() {
	e, rule := l.due()
	if e == nil {
		return
	}
	from := e.queue.Name
	if rule != e.rule {
		from += " or " + e.queue.dead.Name
	}
	acceptable := fmt.Sprintf("%s delivered from queue %s, as %s", e.name, from, e.because)
	l.Breach(nil, reports.Failure{Requirement: rule, Impact: reports.Loss, Acceptable: acceptable, Seen: "it never came, though a consumer was waiting"})
}

// fail notes what the broker's latest packet shows, unless the standard has no such rule or something has been found already.
func (l *ledger) fail(rule string, impact reports.Impact, acceptable, seen string, args ...any) {
	if rule != "" && l.found == nil {
		l.found = &reports.Failure{Requirement: rule, Impact: impact, Acceptable: acceptable, Seen: fmt.Sprintf(seen, args...)}
	}
}

// firm reports whether an entry has surely been waiting in its queue since a time, unless it has died.
func (e *entry) firm(since time.Duration) bool {
	return e.certain() && e.untouched() && e.queue.source == nil && e.firmAt <= since
}

// follows reports whether e surely stands behind another entry.
func (e *entry) follows(other *entry) bool {
	samePath := e.from == other.from && e.Exchange == other.Exchange
	return e.untouched() && other.untouched() && e.Urgent == other.Urgent && e.serial > other.serial && (samePath || other.firmAt <= e.sentAt)
}

// markOverflow notes which entries a length limit may push out: those that may have as many behind them.
func (q *queue) markOverflow() {
	all := slices.Collect(q.eachReady)
	if len(all) <= q.Limit {
		return
	}
	for _, e := range all {
		behind := 0
		for i := len(all) - 1; i >= 0 && behind < q.Limit && !e.overflowed; i-- {
			behind += history.Bit(all[i] != e && !e.follows(all[i]))
		}
		e.overflowed = e.overflowed || behind == q.Limit
	}
}

// markDead notes what has surely expired or been pushed out. It is for a queue that nobody has been consuming.
func (l *ledger) markDead(q *queue) {
	all := slices.Collect(q.eachReady)
	for _, e := range all {
		behind := 0
		for i := len(all) - 1; i >= 0 && behind < q.Limit; i-- {
			behind += history.Bit(all[i].firm(l.Now()) && all[i].lifetime() == never && all[i].follows(e))
		}
		switch {
		case !e.firm(l.Now()):
		case q.Limit > 0 && behind == q.Limit:
			e.died, e.diedOf = l.Rules.Overflowed, "the length limit had pushed it out"
		case e.lifetime() != never && l.Now() > e.firmAt+e.lifetime()+l.Quiet()+l.Slack():
			e.died, e.diedOf = l.Rules.Expired, "it had expired before a consumer asked for it"
		}
	}
}

// deadLetter returns the entry that e becomes in its queue's dead-letter queue.
func (l *ledger) deadLetter(e *entry, because string) *entry {
	letter := &entry{Message: e.Message, queue: e.queue.dead}
	e.entries[letter.queue] = letter
	l.enqueue(letter, l.Rules.DeadLetter, because)
	return letter
}

// purge notes a purge that is on its way, and returns what to call when it is answered.
func (l *ledger) purge(q *queue) (answered func()) {
	var purged []*entry
	for e := range q.eachReady {
		if e.firm(l.Now()) && !q.consumed() && !l.mayHaveDied(e) && e.lifetime() == never {
			purged = append(purged, e)
		}
		e.doubtful = true
	}
	q.purging = true
	return func() {
		q.purging = false
		for _, e := range purged {
			e.remove(l.Rules.Purged, "its queue was purged")
		}
	}
}

// consumed reports whether the broker may be delivering from the queue.
func (q *queue) consumed() bool {
	return slices.ContainsFunc(q.consumers, func(c *Consumer) bool { return !c.over })
}
