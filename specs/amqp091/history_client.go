package amqp091

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// historyConnection is what the clients on one connection share.
type historyConnection struct {
	clients map[uint16]*historyClient
	login   history.Step
	// duties are the rules that a refusal of each method would break, by its class and id, where there is one for just that.
	duties map[[2]uint16]string
}

func (b *historyBroker) Connect(name string, options queues.Options) queues.Connection {
	c := &historyClient{
		historyBroker: b, manners: options.Step, sent: map[string]*publication{}, confirms: options.Confirms, consumers: map[string]*queues.Consumer{},
	}
	if carrier, ok := options.Carrier.(*historyClient); ok {
		c.historyConnection, c.ch, c.carried = carrier.historyConnection, carrier.ch.openChannelAs(options.Step), true
	} else {
		c.historyConnection = &historyConnection{clients: map[uint16]*historyClient{}, login: options.Step, duties: map[[2]uint16]string{}}
		c.ch = b.s.loginAs(name, options.Step).openChannelAs(options.Step)
		c.ch.Intercept = c.dispatch
	}
	if options.Step.Has("interleaves") {
		c.spare = c.ch.openChannel()
	}
	if options.Prefetch > 0 || options.PrefetchSize > 0 {
		rule := answers
		if options.PrefetchSize > 0 {
			rule = "basic.qos.prefetch-size.01"
		}
		b.s.insist(rule, "basic.qos-ok", c.ch.request(&wire.BasicQos{PrefetchCount: uint16(options.Prefetch), PrefetchSize: uint32(options.PrefetchSize)}))
	}
	if options.Confirms {
		b.s.Uses(confirms)
		c.ch.prepare(&wire.ConfirmSelect{})
	}
	c.clients[c.ch.id] = c
	return c
}

// dispatch gives each command on the connection that c has made to its client. The rest wait in the mailbox.
func (c *historyClient) dispatch(cmd command) bool {
	switch owner := c.clients[cmd.Channel]; {
	case isPartial(cmd):
		return true
	case cmd.Channel == 0:
		return c.receive(cmd)
	case owner != nil:
		return owner.receive(cmd)
	}
	return false
}

// historyClient takes a history's steps on one channel. It has one synchronous request open at a time.
type historyClient struct {
	*historyBroker
	*historyConnection
	ch, spare *channel
	carried   bool // another client has made its connection
	manners   history.Step
	left      bool // either side has closed its channel
	consumers map[string]*queues.Consumer
	closed    func()

	open     *outgoing
	outbox   []outgoing // what has to follow a request that cannot be sent yet
	unproven []func()   // what the reply to any later request proves

	sent        map[string]*publication // by the first word of the body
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
	// duty is the rule that its refusal would break, or "".
	duty string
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

func (c *historyClient) request(method wire.Payload, done func()) { c.demand("", method, done) }

// demand is request for what a rule of its own makes the broker's duty.
func (c *historyClient) demand(duty string, method wire.Payload, done func()) {
	o := outgoing{command: command{Method: method}, duty: duty, read: done}
	if wire.Awaits(method) {
		o.replied = func(command) { done() }
	}
	c.send(o)
}

// maySend holds everything back during a commit, as the standard does not say to which transaction it would belong.
func (c *historyClient) maySend(o outgoing) bool {
	return c.open == nil || o.replied == nil && !is[*wire.TxCommit](c.open.command)
}

func (c *historyClient) flush() {
	for c.ch.client.Running() && !c.left && len(c.outbox) > 0 && c.maySend(c.outbox[0]) {
		o := c.outbox[0]
		c.outbox = c.outbox[1:]
		if o.replied != nil {
			c.open = &o
		} else if o.read != nil {
			c.unproven = append(c.unproven, o.read)
		}
		info := wire.InfoOf(o.Method)
		c.duties[[2]uint16{info.Class, info.ID}] = o.duty
		if c.spare != nil && info.Content {
			c.sendInterleaved(o.command)
		} else {
			c.ch.client.Send(o.command)
		}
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
	case *wire.ChannelClose:
		c.left = true
		return false
	case *wire.ConnectionClose:
		c.noteClosed()
		return false
	case *wire.ConnectionCloseOk, *wire.ChannelCloseOk:
		c.noteClosed()
	case *wire.BasicCancel:
		c.cancelled(m.ConsumerTag)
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
		if o := c.open; o != nil && replyTo(o.Method)(cmd) {
			c.open = nil
			o.replied(cmd)
			c.flush()
		}
	}
	return true
}

func (c *historyClient) noteClosed() {
	if closed := c.closed; closed != nil {
		c.closed = nil
		closed()
	}
}

func (c *historyClient) cancelled(tag string) {
	if !c.login.Has("notified") {
		c.s.Breach(nil, reports.Failure{Requirement: notifies, Acceptable: "no basic.cancel to a client that did not ask for it", Seen: "one came"})
	} else if consumer := c.consumers[tag]; consumer != nil {
		consumer.Cancelled()
	}
}

// publication is a message that may come back.
type publication struct {
	*queues.Message
	confirmed bool
}

func firstWord(body []byte) string {
	word, _, _ := bytes.Cut(body, []byte(" "))
	return string(word)
}

func (c *historyClient) checkReturn(returned command) {
	switch sent := c.sent[firstWord(bodyIn(returned))]; {
	case sent == nil || !bytes.Equal(sent.Body, bodyIn(returned)):
		c.s.Breach(nil, reports.Failure{Requirement: "AMQP091-basic.publish-1", Acceptable: "a return only of what the channel has published", Seen: showCommand(returned)})
	case sent.confirmed && sent.Mandatory:
		c.s.Breach(nil, reports.Failure{Requirement: "extension.confirm.unroutable", Acceptable: "basic.return before the message's confirm", Seen: "it came afterwards"})
	default:
		sent.Return()
	}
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
	theirs := route{m.Exchange, m.RoutingKey}
	ours := cmp.Or(c.routes[theirs], theirs)
	a := queues.Arrival{
		Body: bodyIn(cmd), Size: len(cmd.Body), Header: string(header), Exchange: ours.exchange, Key: ours.key,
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

func (c *historyClient) Disconnect(done func()) {
	c.closed = done
	switch {
	case !c.ch.client.Running() || c.carried && c.left:
		c.noteClosed()
	case c.carried:
		c.ch.call(channelGoodbye())
	default:
		c.ch.client.Call(0, goodbye())
	}
	c.left = true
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

func (c *historyClient) Refusal() string {
	if len(c.ch.Waiting) == 0 {
		return ""
	}
	a := answerIn(c.ch.Waiting[0].Packet)
	if a.class == wire.InfoOf(&wire.TxCommit{}).Class && c.hasDeleted {
		c.s.NA("the broker has given up a transaction, as it may when one of its queues is gone: %s", a)
	}
	duty := c.duties[[2]uint16{a.class, a.id}]
	if duty == "" && a.unexcused() {
		return answers
	}
	return duty
}
