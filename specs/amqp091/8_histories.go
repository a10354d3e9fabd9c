package amqp091

import (
	"fmt"
	"slices"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/netem"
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
	Words:    strings.Fields("declares binds unbinds purges gets rejects recovers prefetch confirms cumulative newest discard binary durable exchange key ttl limit dead-letters consumers spread"),
	Features: map[string]*specs.Setting{"confirms": confirms, "ttl": messageTTL, "limit": lengthLimit, "dead-letters": deadLettering},
	Manners:  manners,
	Dialect:  amended,
	Stores:   true, Channels: true,
	Rules: queues.Rules{
		Delivered: "AMQP091-2.1.1.1-1", Stray: "AMQP091-3.1.3.1-1", Fetched: "AMQP091-basic.get-1", Purged: "AMQP091-queue.purge-1", Unbound: "AMQP091-queue.unbind-1",
		Routed: map[string]string{"direct": "AMQP091-3.1.3.1-1", "fanout": "AMQP091-3.1.3.2-1", "topic": "AMQP091-3.1.3.3-2"},
		Held:   "AMQP091-3.1.4-1", Acknowledged: "basic.10", Cumulative: "AMQP091-basic.ack-1", Automatic: "basic.09",
		Requeued: "AMQP091-4.5-1", Recovered: "AMQP091-4.5-1", Rejected: "basic.reject.02", RejectsOne: "AMQP091-3.1.4-1", Discarded: "AMQP091-basic.reject-1",
		Unsubscribed: "AMQP091-basic.cancel-1", Prefetch: "basic.qos.prefetch-count.01",
		Committed: "AMQP091-tx.commit-1", Atomic: "AMQP091-tx.commit-1", Uncommitted: "AMQP091-tx.commit-1", Abandoned: "AMQP091-tx.commit-1",
		Aborted: "AMQP091-tx.rollback-1", RolledBack: "AMQP091-2.2.9-1",
		Expired: "extension.ttl", Overflowed: "extension.max-length", DeadLetter: "extension.dead-letter",
		Body: "AMQP091-3.1.1-1", Header: "AMQP091-3.1.1-2", Route: "AMQP091-basic.deliver-1", Order: "AMQP091-4.7-1",
		NotFirst: "domain.redelivered.implementation", NotAgain: "AMQP091-redelivered-1",
		Answered: "AMQP091-2.2.1-1", Answers: map[string]string{"confirms": "extension.confirm.all-messages"},
		Unfinished: "AMQP091-4.2.6-2",
	},
	Open: func(s *specs.Session) queues.Broker {
		return &historyBroker{s: newSession(s), queues: map[string]string{}, exchanges: map[string]string{"": ""}}
	},
}

// historyBroker is the broker as one history sees it.
type historyBroker struct {
	s         *session
	setUp     *channel
	queues    map[string]string // their names on the broker
	exchanges map[string]string // by type
	shown     []*specs.Setting  // the features that this history has seen to work
	transacts bool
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
		b.queues[d.DeadLetters] = b.aside().sharedQueue()
		arguments = append(arguments, text("x-dead-letter-exchange", ""), text("x-dead-letter-routing-key", b.queues[d.DeadLetters]))
	}
	b.queues[d.Name] = b.s.newName()
	b.aside().prepare(&wire.QueueDeclare{Queue: b.queues[d.Name], Durable: true, Arguments: arguments})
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

func (b *historyBroker) exchange(kind string) string {
	if _, declared := b.exchanges[kind]; !declared {
		b.exchanges[kind] = b.aside().exchange(kind)
	}
	return b.exchanges[kind]
}

// short returns the history's name for a queue or an exchange, or else the broker's.
func short(names map[string]string, name string) string {
	for ours, theirs := range names {
		if theirs == name {
			return ours
		}
	}
	return name
}

func (b *historyBroker) Connect(name string, options queues.Options) queues.Connection {
	p := b.s.loginAs(name, options.Step)
	c := &historyClient{historyBroker: b, ch: p.openChannelAs(options.Step), sent: map[string]*publication{}, confirms: options.Confirms, consumers: map[string]*queues.Consumer{}}
	if options.Prefetch > 0 {
		c.ch.prepare(&wire.BasicQos{PrefetchCount: uint16(options.Prefetch)})
	}
	if options.Confirms {
		c.ch.prepare(&wire.ConfirmSelect{})
	}
	p.Intercept = c.receive
	return c
}

// historyClient takes a history's steps on one channel. It has one synchronous request open at a time.
type historyClient struct {
	*historyBroker
	ch        *channel
	consumers map[string]*queues.Consumer
	closed    func()

	open     *outgoing
	outbox   []outgoing // what has to follow a request that cannot be sent yet
	unproven []func()   // what the reply to any later request proves

	sent        map[string]*publication // those that went through an exchange, by body
	confirms    bool
	published   uint64
	unconfirmed []unconfirmed
}

// outgoing is a command and, if it has a reply, what to do with that.
type outgoing struct {
	command
	replied func(command)
	// read is called once a later request is answered.
	read func()
}

type unconfirmed struct {
	number uint64
	done   func(queues.Proof)
}

const historyHeader = "drill"

func (c *historyClient) send(o outgoing) {
	o.Channel = c.ch.id
	c.outbox = append(c.outbox, o)
	c.flush()
}

func (c *historyClient) request(method wire.Payload, done func()) {
	c.send(outgoing{command: command{Method: method}, replied: func(command) { done() }})
}

// maySend holds everything back during a commit, as the standard does not say to which transaction it would belong.
func (c *historyClient) maySend(o outgoing) bool {
	return c.open == nil || o.replied == nil && !is[*wire.TxCommit](c.open.command)
}

func (c *historyClient) flush() {
	for c.ch.client.Running() && len(c.outbox) > 0 && c.maySend(c.outbox[0]) {
		o := c.outbox[0]
		c.outbox = c.outbox[1:]
		if o.replied != nil {
			c.open = &o
		} else if o.read != nil {
			c.unproven = append(c.unproven, o.read)
		}
		c.ch.client.Send(o.command)
	}
	if proven := c.unproven; c.open == nil && proven != nil {
		c.unproven = nil
		c.request(harmless(), func() {
			for _, read := range proven {
				read()
			}
		})
	}
}

func (c *historyClient) receive(cmd command) bool {
	switch m := cmd.Method.(type) {
	case *wire.ChannelClose, *wire.ConnectionClose:
		return false
	case *wire.ConnectionCloseOk:
		if c.closed != nil {
			c.closed()
		}
	case *wire.BasicDeliver:
		if consumer := c.consumers[m.ConsumerTag]; consumer != nil { // the monitor reports any other
			c.deliver(consumer, cmd)
		}
	case *wire.BasicReturn:
		c.checkReturn(cmd)
	case *wire.BasicAck:
		c.confirm(m.DeliveryTag, m.Multiple, queues.Confirmed)
	case *wire.BasicNack:
		c.confirm(m.DeliveryTag, m.Multiple, queues.Refused)
	default:
		if o := c.open; o != nil && !isPartial(cmd) && replyTo(o.Method)(cmd) {
			c.open = nil
			o.replied(cmd)
			c.flush()
		}
	}
	return true
}

func (c *historyClient) confirm(number uint64, multiple bool, proof queues.Proof) {
	if !multiple && !slices.ContainsFunc(c.unconfirmed, func(u unconfirmed) bool { return u.number == number }) {
		c.s.Breach(nil, reports.Failure{Requirement: "extension.confirm.all-messages", Acceptable: "one confirm for each message", Seen: fmt.Sprint("one for number ", number, ", which awaits none")})
	}
	c.unconfirmed = slices.DeleteFunc(c.unconfirmed, func(u unconfirmed) bool {
		covered := u.number == number || multiple && (u.number < number || number == 0)
		if covered {
			u.done(proof)
		}
		return covered
	})
}

func (c *historyClient) deliver(consumer *queues.Consumer, cmd command) {
	m := messageIn(cmd)
	header, _ := m.props.Headers.Get(historyHeader).(wire.LongString)
	a := queues.Arrival{
		Body: cmd.Body, Header: string(header), Exchange: short(c.exchanges, m.Exchange), Key: short(c.queues, m.RoutingKey),
		First: !m.Redelivered, Again: m.Redelivered,
		Compare: func(sent *queues.Message) *reports.Failure { return compareProperties(c.propertiesOf(sent), m.props) },
	}
	if !consumer.Auto {
		a.Settle = func(o queues.Outcome, cumulative bool, done func()) {
			c.send(outgoing{command: command{Method: settlement(m.DeliveryTag, o, cumulative)}, read: done})
		}
	}
	consumer.Receive(a)
}

func settlement(tag uint64, o queues.Outcome, cumulative bool) wire.Payload {
	switch {
	case o == queues.Accept:
		return &wire.BasicAck{DeliveryTag: tag, Multiple: cumulative}
	case cumulative:
		return &wire.BasicNack{DeliveryTag: tag, Multiple: true, Requeue: o == queues.Requeue}
	}
	return &wire.BasicReject{DeliveryTag: tag, Requeue: o == queues.Requeue}
}

func consumerTag(consumer *queues.Consumer) string { return "consumer-" + consumer.ID }

func (c *historyClient) Subscribe(consumer *queues.Consumer, done func()) {
	consumer.RejectsSingly = c.s.Fact(nack.Key) != "true" || c.s.Values.Text(nack) == "false"
	c.consumers[consumerTag(consumer)] = consumer
	c.request(&wire.BasicConsume{Queue: c.queues[consumer.Queue], ConsumerTag: consumerTag(consumer), NoAck: consumer.Auto}, done)
}

func (c *historyClient) Unsubscribe(consumer *queues.Consumer, done func()) {
	c.request(&wire.BasicCancel{ConsumerTag: consumerTag(consumer)}, done)
}

func (c *historyClient) Get(consumer *queues.Consumer, done func()) {
	c.send(outgoing{command: command{Method: &wire.BasicGet{Queue: c.queues[consumer.Queue], NoAck: consumer.Auto}}, replied: func(reply command) {
		if is[*wire.BasicGetOk](reply) {
			c.deliver(consumer, reply)
		}
		done()
	}})
}

func (c *historyClient) Publish(m *queues.Message, done func(queues.Proof)) {
	if m.TTL > 0 {
		c.use(messageTTL, (*channel).expires)
	}
	method := &wire.BasicPublish{Exchange: c.exchange(m.Exchange), RoutingKey: m.Key, Mandatory: m.Step.Has("mandatory")}
	sent := &publication{mandatory: method.Mandatory}
	if m.Exchange == "" {
		method.RoutingKey = c.queues[m.Key]
	} else {
		c.sent[string(m.Body)] = sent
	}
	o := outgoing{command: command{Method: method, Properties: c.propertiesOf(m), Body: m.Body}}
	if m.Step.Has("after-heartbeat") {
		c.ch.Send(c.ch.on(0).frames(&wire.Heartbeat{}))
	}
	if c.confirms {
		c.published++
		c.unconfirmed = append(c.unconfirmed, unconfirmed{c.published, func(proof queues.Proof) {
			sent.confirmed = true
			done(proof)
		}})
	} else if done != nil {
		o.read = func() { done(queues.Read) }
	}
	c.send(o)
}

func (c *historyClient) PublishPart(m *queues.Message) {
	c.ch.Send(c.ch.frames(&wire.BasicPublish{RoutingKey: c.queues[m.Key]}, contentHeader(len(m.Body)+1), bodyFrame(string(m.Body))))
}

func (c *historyClient) Bind(b queues.Binding, bound bool, done func()) {
	queue, exchange := c.queues[b.Queue], c.exchange(b.Exchange)
	if bound {
		c.request(&wire.QueueBind{Queue: queue, Exchange: exchange, RoutingKey: b.Key}, done)
	} else {
		c.request(&wire.QueueUnbind{Queue: queue, Exchange: exchange, RoutingKey: b.Key}, done)
	}
}

func (c *historyClient) Purge(queue string, done func()) {
	c.request(&wire.QueuePurge{Queue: c.queues[queue]}, done)
}

func (c *historyClient) Recover(done func()) { c.request(&wire.BasicRecover{Requeue: true}, done) }

func (c *historyClient) Begin() {
	if !c.transacts {
		a := c.aside().openChannel().request(&wire.TxSelect{})
		if a.code == wire.NotImplemented {
			c.s.NA("the broker has no transactions")
		}
		c.transacts = true
	}
	c.request(&wire.TxSelect{}, func() {})
}

func (c *historyClient) Discharge(commit bool, done func()) {
	if commit {
		c.request(&wire.TxCommit{}, done)
	} else {
		c.request(&wire.TxRollback{}, done)
	}
}

func (c *historyClient) Disconnect(done func()) {
	c.closed = done
	c.ch.client.Call(0, goodbye())
}

func (c *historyClient) Socket() *netem.Conn { return c.ch.Conn }

func (c *historyClient) Trouble() string {
	if len(c.ch.Waiting) > 0 {
		return answerIn(c.ch.Waiting[0].Packet).String()
	}
	if c.ch.Ended() {
		return c.ch.Silence()
	}
	return ""
}
