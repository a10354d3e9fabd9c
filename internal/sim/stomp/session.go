package stomp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// session is the broker's side of one connection.
type session struct {
	broker    *broker
	port      netem.Port
	version   stomp.Version
	connected bool
	ended     bool
	pulse     pulse
	buffer    []byte
	member    sim.Member // of the hub, in a gateway

	subscriptions []*subscription
	turn          int // of its shared subscriptions, in a gateway
	transactions  []*transaction
	uncommitted   int // bytes
}

// transaction holds frames until they are committed.
type transaction struct {
	id     string
	frames []stomp.Frame
	size   int
}

var (
	errNoVersion = errors.New("no version is in common")
	errLogin     = errors.New("the login is refused")
	errFull      = errors.New("the broker has no room for it")
)

// Receive implements [netem.Handler].
func (c *session) Receive(packet []byte) {
	if c.ended {
		return
	}
	b := c.broker
	f, err := b.decode(c, packet)
	if b.alive(f) && c.connected {
		c.pulse.heard = b.env.Now()
	}
	if err == nil && f.Command != stomp.EOL {
		err = b.execute(c, f)
	}
	if err != nil {
		b.refuse(c, f, err)
		return
	}
	if receipt, ok := f.Lookup(stomp.HeaderReceipt); ok && !f.Command.Opens() {
		b.emit(c, stomp.New(stomp.Receipt, stomp.HeaderReceiptID, receipt))
	}
	if f.Command == stomp.Disconnect {
		c.close()
	}
}

// Closed implements [netem.Handler].
func (c *session) Closed(error) {
	if !c.ended {
		c.ended = true
		c.pulse.stop()
		c.broker.leave(c)
	}
}

func (c *session) close() {
	c.port.Close()
	c.Closed(nil)
}

func (c *session) timeOut() {
	c.broker.refuse(c, stomp.Frame{}, errors.New("the client has been silent for too long"))
}

// release gives up what the session holds.
func (c *session) release() {
	c.broker.stored -= c.uncommitted
	c.transactions, c.uncommitted = nil, 0
	for len(c.subscriptions) > 0 {
		c.cancel(c.subscriptions[0])
	}
	if c.member != nil {
		c.member.Leave()
	}
}

func (c *session) write(f stomp.Frame) {
	if c.ended {
		return
	}
	data := c.broker.encode(c, f)
	if info := c.port.Info(); info.Transport == netem.WebSocket {
		info.TextOut = info.TextIn && utf8.Valid(data) // a browser expects text back, where it is text
	}
	c.pulse.sent = c.broker.env.Now()
	c.port.Send(data)
	if cap(data) <= 4096 {
		c.buffer = data
	}
	if c.port.Backlog() > maxQueued { // it asks for receipts and reads none
		c.port.Reset()
	}
}

// fail sends an ERROR and closes, as 1.2 demands and the earlier versions allow.
func (c *session) fail(cause stomp.Frame, why error) {
	c.broker.emit(c, c.complaint(cause, why))
	c.close()
}

func (c *session) complaint(cause stomp.Frame, why error) stomp.Frame {
	summary, _, _ := strings.Cut(why.Error(), ":") // a colon is written differently in each version
	if codec.RuleOf(why) != "" {
		summary = "malformed frame"
	}
	f := stomp.New(stomp.Error, stomp.HeaderMessage, summary, stomp.HeaderContentType, "text/plain")
	if receipt, ok := cause.Lookup(stomp.HeaderReceipt); ok && c.connected && c.carries(stomp.Header{Value: receipt}) {
		f = f.With(stomp.HeaderReceiptID, receipt)
	}
	if errors.Is(why, errNoVersion) {
		var names []string
		for _, v := range c.broker.versions {
			names = append(names, string(v))
		}
		f = f.With(stomp.HeaderVersion, strings.Join(names, ","))
	}
	return f.WithBody([]byte(why.Error()))
}

// carries reports whether this session's version can write a header that another's has read.
func (c *session) carries(h stomp.Header) bool {
	if c.version == stomp.V10 {
		return !strings.ContainsAny(h.Name, ":\n") && !strings.Contains(h.Value, "\n")
	}
	return utf8.ValidString(h.Name) && utf8.ValidString(h.Value)
}

func (c *session) execute(f stomp.Frame) error {
	if f.Command.Opens() == c.connected {
		return errors.New("a session has one CONNECT, and starts with it")
	}
	switch f.Command {
	case stomp.Connect, stomp.Stomp:
		return c.connect(f)
	case stomp.Send, stomp.Ack, stomp.Nack:
		if f.Has(stomp.HeaderTransaction) {
			return c.hold(f)
		}
		return c.apply(f)
	case stomp.Subscribe:
		return c.subscribe(f)
	case stomp.Unsubscribe:
		return c.unsubscribe(f)
	case stomp.Begin:
		return c.begin(f)
	case stomp.Commit, stomp.Abort:
		return c.finish(f)
	case stomp.Disconnect:
		return nil
	}
	return fmt.Errorf("unknown command: %s", codec.Brief(f.Command))
}

func (c *session) connect(f stomp.Frame) error {
	b := c.broker
	v, ok := b.negotiate(f.Offered())
	if !ok {
		return errNoVersion
	}
	if _, ok := f.HeartBeat(); !ok && v > stomp.V10 {
		return errors.New("the heart-beat header is not two numbers and a comma")
	}
	id := "session-" + b.nextID()
	login := sim.Login{ClientID: cmp.Or(f.Get(headerClientID), id), Username: f.Get(stomp.HeaderLogin), Password: f.Get(stomp.HeaderPasscode)}
	if v == stomp.V10 {
		login.Username, login.Password = strings.TrimLeft(login.Username, " "), strings.TrimLeft(login.Password, " ")
	}
	if b.router.join(c, login) != nil {
		return errLogin
	}
	c.version, c.connected = v, true
	answer := stomp.New(stomp.Connected, stomp.HeaderVersion, string(v), stomp.HeaderSession, id, stomp.HeaderServer, "mqdrill")
	var ours stomp.HeartBeat
	if v > stomp.V10 {
		ours = b.beats
		answer = answer.With(stomp.HeaderHeartBeat, ours.String())
	}
	send, patience := b.rhythm(f, ours)
	c.pulse.keep(b.env, send, func() { b.emit(c, stomp.Frame{}) })
	c.pulse.expect(b.env, patience, c.timeOut)
	b.emit(c, answer)
	return nil
}

// apply carries out a SEND, ACK or NACK.
func (c *session) apply(f stomp.Frame) error {
	if f.Command == stomp.Send {
		return c.broker.router.publish(c, c.broker.newMessage(f))
	}
	id, handle := f.Get(stomp.HeaderSubscription), f.Get(stomp.HeaderMessageID)
	if c.version == stomp.V12 {
		handle = f.Get(stomp.HeaderID)
	}
	for _, s := range c.subscriptions {
		if i := slices.IndexFunc(s.unacked, func(d delivery) bool { return d.handle == handle }); i >= 0 && (c.version != stomp.V11 || s.id == id) {
			s.settle(f.Command, i)
			return nil
		}
	}
	// It may name a message that a cumulative ACK has covered, or whose subscription has ended.
	return nil
}

func (c *session) subscribe(f stomp.Frame) error {
	s := &subscription{session: c, destination: f.Get(stomp.HeaderDestination), mode: cmp.Or(f.Get(stomp.HeaderAck), stomp.AckAuto)}
	s.id, s.named = f.Lookup(stomp.HeaderID)
	switch {
	case len(c.subscriptions) >= maxOpen:
		return errFull
	case s.named && slices.ContainsFunc(c.subscriptions, func(t *subscription) bool { return t.named && t.id == s.id }):
		return errors.New("the subscription id is in use")
	}
	if err := c.broker.router.subscribe(s); err != nil {
		return err
	}
	c.subscriptions = append(c.subscriptions, s)
	s.queue.consumers = append(s.queue.consumers, s)
	s.queue.dispatch()
	return nil
}

func (c *session) unsubscribe(f stomp.Frame) error {
	id, named := f.Lookup(stomp.HeaderID)
	before := len(c.subscriptions)
	for _, s := range slices.Clone(c.subscriptions) {
		if named && s.named && s.id == id || !named && s.destination == f.Get(stomp.HeaderDestination) {
			c.cancel(s)
		}
	}
	if len(c.subscriptions) == before {
		return errors.New("there is no such subscription")
	}
	return nil
}

func (c *session) cancel(s *subscription) {
	same := func(t *subscription) bool { return t == s }
	c.subscriptions, s.queue.consumers = slices.DeleteFunc(c.subscriptions, same), slices.DeleteFunc(s.queue.consumers, same)
	for _, d := range slices.Backward(s.unacked) {
		c.broker.unconsumed(s.queue, d.message)
	}
	s.unacked = nil
	c.broker.router.unsubscribe(s)
	s.queue.dispatch()
}

func (c *session) transaction(f stomp.Frame) int {
	id := f.Get(stomp.HeaderTransaction)
	return slices.IndexFunc(c.transactions, func(t *transaction) bool { return t.id == id })
}

var errNoTransaction = errors.New("there is no such transaction")

func (c *session) begin(f stomp.Frame) error {
	switch {
	case len(c.transactions) >= maxOpen:
		return errFull
	case c.transaction(f) >= 0:
		return errors.New("the transaction identifier is in use")
	}
	c.transactions = append(c.transactions, &transaction{id: f.Get(stomp.HeaderTransaction)})
	return nil
}

func (c *session) hold(f stomp.Frame) error {
	i, size := c.transaction(f), weight(f.Headers, f.Body)
	switch {
	case i < 0:
		return errNoTransaction
	case c.uncommitted+size > c.broker.env.Room(maxQueued) || c.broker.stored+size > maxStored:
		return errFull
	}
	t := c.transactions[i]
	f.Body = bytes.Clone(f.Body)
	t.frames, t.size = append(t.frames, f), t.size+size
	c.uncommitted += size
	c.broker.stored += size
	return nil
}

func (c *session) finish(f stomp.Frame) error {
	i := c.transaction(f)
	if i < 0 {
		return errNoTransaction
	}
	t := c.transactions[i]
	c.transactions = slices.Delete(c.transactions, i, i+1)
	c.uncommitted -= t.size
	c.broker.stored -= t.size
	if f.Command == stomp.Abort {
		return nil
	}
	// The frames were admitted as they came, so that no limit can leave a commit half done.
	for _, held := range t.frames {
		if err := c.apply(held); err != nil {
			return err
		}
	}
	return nil
}
