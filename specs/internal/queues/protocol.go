// Package queues has the histories of the protocols whose brokers keep queues: their words, their player, the fixed
// set, the generator, and the checker that accounts for each message. A suite adds what its standard promises, and a
// [Broker] that turns steps into packets.
//
// The checker shares no logic with a broker. What we send makes an outcome possible, and only its answer makes it certain.
package queues

import (
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// Protocol is what one standard has and promises.
type Protocol struct {
	// Words are the verbs and options that it has beyond those of every protocol.
	Words []string
	// Manners are options of its own, which its [Connection] reads from the steps.
	Manners []history.Manner
	// Features are the features that some of those words need.
	Features map[string]*specs.Setting
	// Dialect, if set, is the only dialect that has those features.
	Dialect string
	Rules   Rules

	// Stores is set if a queue has to keep a message while it has no consumer.
	Stores bool
	// Channels is set if deliveries and transactions belong to a channel. A delivery then outlasts its consumer and a
	// rollback, a cumulative acknowledgement covers every consumer, and each transaction is followed by another.
	Channels bool
	// SilentSettlement is set if nothing answers an acknowledgement, so that an orderly close is its only proof.
	// Acknowledgements then stay outside transactions.
	SilentSettlement bool
	// RetriesDiscarded is set if a message that was rejected for good may come again with the mark of a failed delivery.
	RetriesDiscarded bool

	// Open starts a history. It sees to it that whatever the history makes is removed.
	Open func(*specs.Session) Broker
}

// Rules are requirement ids. Where one is "", the standard allows either outcome.
type Rules struct {
	// A message must come:
	Delivered string // when it was published to a queue
	Committed string // when its transaction was committed
	Atomic    string // when another of its transaction has come
	Requeued  string // when its consumer went without settling it
	Rejected  string // when its consumer gave it back
	Unsettled string // when its consumer went with its outcome in an open transaction
	Recovered string // when its consumer asked for it again
	Fetched   string // when a get asks for it

	// A message must not come:
	Held         string // while a consumer holds it
	RejectsOne   string // while a consumer holds it that has rejected another
	RolledBack   string // while a consumer holds it whose acknowledgement was rolled back
	Acknowledged string // after its acknowledgement
	Cumulative   string // after the cumulative acknowledgement of a later one
	Automatic    string // after a delivery that needed no acknowledgement
	Discarded    string // after a rejection for good
	Uncommitted  string // before its transaction is committed
	Aborted      string // after its transaction was rolled back
	Abandoned    string // after its transaction's connection ended
	Unsubscribed string // to a consumer that has ended
	Prefetch     string // to a consumer whose window is full
	Unfinished   string // if its connection was cut before all of it was sent
	Purged       string
	Expired      string
	Overflowed   string // after a length limit pushed it out
	Unbound      string // through a binding that was removed
	Stray        string // from a queue to which it was not sent
	Deleted      string // from a new queue, as it was sent to a deleted one of that name
	QueueUnbound string // through a binding of a deleted queue
	Unrouted     string // through a binding of a deleted exchange
	Paused       string // to a client that has paused its deliveries
	Local        string // to a no-local consumer of the connection that published it
	Resent       string // to another client than the one that asked to be sent it again
	Shunned      string // straight back to the client that rejected it, outside [Protocol.Dialect]
	Outranked    string // ahead of an urgent one
	Returned     string // back to its publisher, unless it is mandatory and has reached no queue

	// Messages and Consumers are the rules by which a queue counts them.
	Messages, Consumers string

	// Routed has the rule of each type of exchange and of the option "any", and DeadLetter that of a dead-letter queue. They hold both ways.
	Routed     map[string]string
	DeadLetter string

	// A message must come as it was sent:
	Body, Header, Route, Order string
	NotFirst                   string // one that has been delivered does not claim to be new
	NotAgain                   string // one that has not does not claim that a delivery has failed
	NotCounted                 string // nor does one that was only given back
	Counted                    string // one that was given back as failed says so

	// Answered is the duty to serve legal requests. Answers has a narrower one for some verbs, for "confirms" and "mandatory",
	// and for "notified". A goodbye needs an answer only if it has one for "disconnects".
	Answered string
	Answers  map[string]string
}

// Broker is the target, as one history sees it. Its methods wait for their answers.
type Broker interface {
	// Declare makes a queue, and its dead-letter queue if it has one.
	Declare(Declaration)
	Connect(client string, options Options) Connection
}

// Declaration describes a queue.
type Declaration struct {
	Name string
	// TTL is in seconds, and Limit in messages. 0 is none.
	TTL, Limit  int
	DeadLetters string
	// Priorities asks for a queue that tells urgent messages from others, and ServerNamed for a name of the broker's.
	Priorities, ServerNamed bool
}

// Options are those of a connection.
type Options struct {
	// Prefetch is a window in messages, and PrefetchSize one in bytes. 0 is none.
	Prefetch, PrefetchSize int
	Confirms               bool
	Step                   history.Step
	// Carrier, if set, is the connection on which the client is to be a further channel.
	Carrier Connection
}

// Connection is a client's connection. A method that takes done does not wait: it calls done when the answer comes.
// Within a transaction, Publish and [Arrival.Settle] are given a nil done.
type Connection interface {
	Subscribe(c *Consumer, done func())
	Unsubscribe(c *Consumer, done func())
	Publish(m *Message, done func(Proof))
	// PublishPart sends a message without its end.
	PublishPart(m *Message)
	Begin()
	Discharge(commit bool, done func())
	Disconnect(done func())
	Socket() *netem.Conn
	// Trouble words how the broker has refused or dropped the connection, or is "".
	Trouble() string
}

// Router is a [Connection] of a protocol whose clients also manage its queues, exchanges and channels.
type Router interface {
	Bind(b Binding, bound bool, done func())
	Purge(queue string, done func())
	// Get calls done after it has given the consumer any message.
	Get(c *Consumer, done func())
	Recover(requeue bool, done func())
	// Redeclare declares a queue again as it is, and Count asks what it has.
	Redeclare(queue string, done func())
	Count(queue string, done func(messages, consumers int))
	// The next request that names a deleted exchange declares it anew.
	DeleteQueue(queue string, done func())
	DeleteExchange(exchange string, done func())
	// Forget cancels a consumer whose queue is gone.
	Forget(c *Consumer, done func())
	Flow(active bool, done func())
	// Refusal returns the requirement that the refusal in Trouble breaks beyond doubt, or "".
	Refusal() string
}

// Wrapper is a [Connection] of a protocol with verbs and options of its own that change nothing for the checker.
type Wrapper interface {
	// Before is called ahead of each step of its client, and after behind it. Both may wait.
	Before(step history.Step) (after func())
}

// Binding joins a queue to the history's exchange of one type, or to the nameless one. In a headers
// exchange, each word of a key stands for a header of its own: * asks only for its presence, and # for nothing.
type Binding struct {
	Queue, Exchange, Key string
	// Any is set if one header that matches is enough.
	Any bool
}

// The values of the option "exchange" that a [Router] treats apart.
const (
	Headers  = "headers"
	Nameless = "default"
)

// Proof is what the answer to a publication shows.
type Proof int

// The proofs.
const (
	Unproven  Proof = iota // the broker need not keep it
	Refused                // the broker has turned it down
	Read                   // the broker has answered a later request
	Confirmed              // the broker has taken it on
)

// Outcome is what a consumer decides about a delivery.
type Outcome int

// The outcomes.
const (
	Accept Outcome = iota
	Requeue
	Fail // Requeue, to be counted as a failed delivery
	Discard
)

// Arrival is a message as it reaches a consumer.
type Arrival struct {
	Body          []byte
	Header        string
	Exchange, Key string
	// Size is what it takes of a window in bytes.
	Size int
	// First is its claim that nobody has had it, and Again that a delivery of it has failed. It may claim neither.
	First, Again bool
	// Compare, if set, judges what else has come with it by the message that it turns out to be. It returns nil if all is well.
	Compare func(*Message) *reports.Failure
	// Settle is nil if it needs no acknowledgement. It must not wait.
	Settle func(o Outcome, cumulative bool, done func())
}

// Histories returns what `explore` and `replay` need.
func (p *Protocol) Histories() *specs.Histories {
	play := func(s *specs.Session, h history.History) { newPlayer(s, p).play(h) }
	return &specs.Histories{Vocabulary: p.vocabulary(), Cites: p.Rules.Delivered, Draw: p.draw, Play: play}
}
