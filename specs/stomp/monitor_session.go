package stomp

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// subscribed is what is known of the subscriptions that have had one id.
type subscribed struct {
	open     bool // as far as the client is concerned
	gone     bool // the server has confirmed its removal
	explicit bool // its messages need an ACK
	reused   bool // so a MESSAGE may be for either
	// name is unlike that of any other subscription of the connection.
	name string
}

// handle is what an ACK calls a message.
type handle struct{ subscription, id string }

// request is the frames that asked for one receipt.
type request struct {
	open   int
	at     time.Duration
	shared bool        // several did, so a RECEIPT may be for any of them
	ends   *subscribed // it is an UNSUBSCRIBE
	breaks string      // the frame broke this rule, and must not be confirmed
}

// duties says which of a client's faults a server must refuse, and under which requirement.
var duties = map[string]string{
	stomp.RuleUnknownEscape: stomp.RuleUnknownEscape,
	"STOMP-send-1":          "STOMP-send-3",
	"STOMP-subscribe-1":     "STOMP-subscribe-3",
}

// clientFrame follows a client's frame, which has broken the given rule, or none.
func (c *flow) clientFrame(f stomp.Frame, rule string) {
	if !c.spoke[client] && c.broken("STOMP-connecting-1", f.Command.Opens()) {
		c.fail("STOMP-connecting-1", "CONNECT first", "%s", codec.Brief(f.Command))
	}
	if c.farewell != nil {
		c.fail("STOMP-disconnect-2", "no frame after DISCONNECT", "%s", codec.Brief(f.Command))
	}
	r := c.noteReceipt(f, rule)
	if rule != "" && rule != stomp.RuleUnescaped && rule != stomp.RuleHost && rule != stomp.RuleBody {
		// A server that lets the fault pass has read the frame in a way of its own.
		if f.Command != stomp.Send && rule != "STOMP-subscribe-1" || rule == stomp.RuleUTF8 ||
			rule == stomp.RuleUnknownEscape && strings.Contains(f.Get(stomp.HeaderReceipt), `\`) {
			c.goBlind()
		}
		c.witness.Abandon()
		return
	}
	switch f.Command {
	case stomp.Connect, stomp.Stomp:
		c.connect(f)
	case stomp.Send:
		c.witness.Publish(c.e, queues.Publication{Body: f.Body, Transaction: f.Get(stomp.HeaderTransaction)})
		// RabbitMQ subscribes a client to the temporary queue that it names for replies.
		if to, ok := f.Lookup("reply-to"); ok && c.subscriptions[to] == nil {
			c.subscriptions[to] = &subscribed{}
		}
	case stomp.Subscribe:
		c.subscribe(f)
	case stomp.Unsubscribe:
		c.unsubscribe(f, r)
	case stomp.Ack:
		c.acknowledge(f, "STOMP-ack-2")
	case stomp.Nack:
		c.acknowledge(f, "STOMP-nack-2")
	case stomp.Begin:
		// Whether a finished transaction's identifier may be used again is not clear, so it is allowed.
		id := f.Get(stomp.HeaderTransaction)
		if len(c.transactions) > 0 && c.broken("STOMP-begin-3", !c.transactions[id]) {
			c.fail("STOMP-begin-3", "a new identifier", "%s, which is in use", codec.Brief(id))
		}
		c.transactions[id] = true
	case stomp.Commit:
		c.finish(f, "STOMP-commit-2")
	case stomp.Abort:
		c.finish(f, "STOMP-abort-2")
	case stomp.Disconnect:
		c.due = [2]time.Duration{}
		if c.farewell = r; r == nil {
			c.farewell = &request{}
			c.fail("STOMP-disconnect-1", "a receipt header", "DISCONNECT without one")
		}
	default:
	}
}

// noteReceipt takes every entry of the header, as using the first is only a SHOULD.
func (c *flow) noteReceipt(f stomp.Frame, rule string) (first *request) {
	for _, h := range f.Headers {
		if h.Name != stomp.HeaderReceipt {
			continue
		}
		c.noteEscapes(h.Value)
		r := c.receipts[h.Value]
		if r == nil {
			r = &request{breaks: rule}
			c.receipts[h.Value] = r
		}
		r.shared, r.at = r.shared || r.open > 0, c.e.At
		if r.open++; first == nil {
			first = r
		}
	}
	return first
}

// noteEscapes takes a value that the other side is to repeat. The text of 1.0 does not forbid it to read or write escapes there.
func (c *flow) noteEscapes(value string) {
	c.escapesInDoubt = c.escapesInDoubt || c.v == stomp.V10 && strings.ContainsAny(value, `:\`)
}

func (c *flow) connect(f stomp.Frame) {
	if c.offered != nil {
		return
	}
	c.offered = f.Offered()
	c.beats[client], _ = f.HeartBeat()
	if !f.Has(stomp.HeaderAcceptVersion) {
		return
	}
	if c.broken("STOMP-connect-2", f.Command == stomp.Connect) {
		c.fail("STOMP-connect-2", "CONNECT", "a STOMP frame")
	}
	list := f.Get(stomp.HeaderAcceptVersion)
	if c.broken("STOMP-protocol-negotiation-2", slices.IsSorted(c.offered) && list != "" && strings.Trim(strings.ReplaceAll(list, " ", ""), "0123456789.,") == "") {
		c.fail("STOMP-protocol-negotiation-2", "versions in rising order, with commas between them", "%s", codec.Brief(list))
	}
}

func (c *flow) subscribe(f stomp.Frame) {
	if c.v == stomp.V10 {
		c.destinations[f.Get(stomp.HeaderDestination)] = true
	}
	id, named := f.Lookup(stomp.HeaderID)
	if !named {
		c.anonymous = true
		return
	}
	earlier := c.subscriptions[id]
	if len(c.subscriptions) > 0 && c.broken("STOMP-subscribe-id-2", earlier == nil || !earlier.open) {
		c.fail("STOMP-subscribe-id-2", "a new id", "%s, which is in use", codec.Brief(id))
	}
	mode := f.Get(stomp.HeaderAck)
	c.subscriptions[id] = &subscribed{open: true, explicit: mode == stomp.AckClient || mode == stomp.AckIndividual, reused: earlier != nil && !earlier.gone}
	c.subscribes++
	c.subscriptions[id].name = fmt.Sprint(f.Get(stomp.HeaderDestination), " #", c.subscribes)
}

func (c *flow) unsubscribe(f stomp.Frame, r *request) {
	const rule = "STOMP-unsubscribe-2"
	id, named := f.Lookup(stomp.HeaderID)
	s := c.subscriptions[id]
	if c.broken(rule, c.destinations[f.Get(stomp.HeaderDestination)] || named && s != nil && s.open) {
		c.fail(rule, "a subscription that exists", "%s", f)
	}
	if named && s != nil {
		if s.open = false; r != nil {
			r.ends = s
		}
	}
}

func (c *flow) acknowledge(f stomp.Frame, rule string) {
	h := handle{id: f.Get(stomp.HeaderMessageID)}
	switch c.v {
	case stomp.V11:
		h.subscription = f.Get(stomp.HeaderSubscription)
	case stomp.V12:
		h.id = f.Get(stomp.HeaderID)
	default:
	}
	// A handle is kept, as nothing forbids acknowledging twice.
	if c.handles != nil && !c.escapesInDoubt && c.broken(rule, c.handles[h]) {
		c.fail(rule, "the headers of a MESSAGE that the server sent", "%s", f)
	}
}

func (c *flow) finish(f stomp.Frame, rule string) {
	id := f.Get(stomp.HeaderTransaction)
	if c.broken(rule, c.transactions[id]) {
		c.fail(rule, "a transaction in progress", "%s", f)
	}
	delete(c.transactions, id)
	c.witness.Discharge(id, f.Command == stomp.Commit)
}

// serverFrame follows a server's frame, which has broken the given rule, or none.
func (c *flow) serverFrame(f stomp.Frame, rule string) {
	if c.errored {
		c.fail("STOMP-error-1", "the connection closed straight after ERROR", "the server went on to send %s", codec.Brief(f.Command))
	}
	if c.offered != nil && f.Command != stomp.Error && (!c.spoke[server] || f.Command == stomp.Connected) &&
		c.broken("STOMP-connecting-2", f.Command == stomp.Connected && !c.connected) {
		c.fail("STOMP-connecting-2", "one CONNECTED, before any other frame", "%s", codec.Brief(f.Command))
	}
	switch f.Command {
	case stomp.Connected:
		c.settle(f)
	case stomp.Message:
		c.message(f, rule)
	case stomp.Receipt:
		if f.Has(stomp.HeaderReceiptID) {
			c.receipt(f.Get(stomp.HeaderReceiptID))
		}
	case stomp.Error:
		c.errored, c.due = c.connected || !slices.ContainsFunc(c.offered, func(v stomp.Version) bool { return v < c.v }), [2]time.Duration{}
	default:
	}
}

func (c *flow) settle(f stomp.Frame) {
	if c.connected {
		return
	}
	v := chosen(f, c.v)
	// A 1.0 server does not negotiate, and answers any offer without a version.
	if c.offered != nil && f.Has(stomp.HeaderVersion) && !slices.Contains(c.offered, v) {
		rule := "STOMP-protocol-negotiation-4"
		if slices.Equal(c.offered, []stomp.Version{stomp.V10}) {
			rule = "STOMP-protocol-negotiation-3"
		}
		c.fail(rule, "a version that the client offered", "%s", codec.Brief(v))
	}
	if c.connected, c.foreign = true, v != c.v; c.foreign {
		c.witness.Abandon()
		return
	}
	if name, ok := f.Lookup(stomp.HeaderServer); ok && c.broken("STOMP-connected-2", name != "" && name[0] != '/' && name[0] != ' ') {
		c.fail("STOMP-connected-2", "a name, and then any version and comments", "server %s", codec.Brief(name))
	}
	if id, ok := f.Lookup(stomp.HeaderSession); ok {
		key := sessionKey{c.w.Witness.Server(c.e.Flow), id}
		if len(c.sessions) > 0 && c.broken("STOMP-connected-3", !c.sessions[key]) {
			c.fail("STOMP-connected-3", "an id of this session's own", "%s, which another session has", codec.Brief(id))
		}
		c.session, c.sessions[key] = &key, true
	}
	if c.beats[server], _ = f.HeartBeat(); v > stomp.V10 && c.farewell == nil {
		c.due = [2]time.Duration{client: c.beats[client].To(c.beats[server]), server: c.beats[server].To(c.beats[client])}
		c.last[client] = c.e.At
	}
}

func (c *flow) message(f stomp.Frame, rule string) {
	id, named := f.Lookup(stomp.HeaderSubscription)
	s := c.subscriptions[id]
	if c.w.Judges[client] {
		c.noteHandles(f, id, rule)
	}
	if s != nil && s.name != "" && !c.anonymous {
		c.witness.Deliver(c.e, queues.Delivery{Consumer: s.name, Body: f.Body, Auto: !s.explicit && !s.reused})
	}
	if c.anonymous { // any MESSAGE may be for that one
		return
	}
	switch {
	case !named && c.v > stomp.V10: // the decoder has said so
	case c.broken("STOMP-message-5", named && s != nil):
		c.fail("STOMP-message-5", "the id of one of the client's subscriptions", "subscription %s", codec.Brief(id))
	case s.gone && c.v > stomp.V10: // in 1.0 a RECEIPT says only that the frame came
		c.fail("STOMP-unsubscribe-3", "no MESSAGE after the RECEIPT of UNSUBSCRIBE", "one for subscription %s", codec.Brief(id))
	case s.explicit && !s.reused && c.broken("STOMP-message-6", f.Has(stomp.HeaderAck)):
		c.fail("STOMP-message-6", "an ack header", "a MESSAGE without one, for a subscription that needs an ACK")
	}
}

// noteHandles remembers what an ACK may call a message. If that is in doubt, no ACK is judged any more.
func (c *flow) noteHandles(f stomp.Frame, subscription, rule string) {
	c.noteEscapes(f.Get(stomp.HeaderMessageID))
	name, h := stomp.HeaderMessageID, handle{}
	switch c.v {
	case stomp.V11:
		h.subscription = subscription
	case stomp.V12:
		name = stomp.HeaderAck
	default:
	}
	s := c.subscriptions[subscription]
	if rule != "" || s != nil && s.explicit && !f.Has(name) || len(c.handles) >= maxTracked/2 {
		c.handles = nil
	}
	for _, entry := range f.Headers {
		if entry.Name == name && c.handles != nil {
			h.id = entry.Value
			c.handles[h] = true
		}
	}
}

func (c *flow) receipt(id string) {
	r := c.receipts[id]
	if r == nil && c.escapesInDoubt {
		return
	}
	if c.broken("STOMP-receipt-2", r != nil) {
		c.fail("STOMP-receipt-2", "the value of a receipt header that awaits its answer", "receipt-id %s", codec.Brief(id))
		return
	}
	if r.open--; r.open == 0 {
		delete(c.receipts, id)
	}
	if r.shared {
		return
	}
	if r.ends != nil {
		r.ends.gone = true
	}
	if duty := c.id(duties[r.breaks]); duty != "" {
		c.w.Unenforced(c.e, server, duty, r.breaks, "an ERROR or a close", "a RECEIPT for the frame that broke the rule")
	}
}
