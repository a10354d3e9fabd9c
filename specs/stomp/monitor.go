package stomp

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// watched are the requirements that the monitor can pass, in any version.
var watched = []string{
	"STOMP-frames-1", "STOMP-frames-7", "STOMP-value-encoding-3", "STOMP-value-encoding-5", "STOMP-body-1",
	"STOMP-content-length-2", "STOMP-content-length-3",
	"STOMP-content-type-1", "STOMP-content-type-2", "STOMP-content-type-4", "STOMP-content-type-5", "STOMP-content-type-7",
	"STOMP-connecting-1", "STOMP-connecting-2", "STOMP-connect-2", "STOMP-connect-3",
	"STOMP-connected-1", "STOMP-connected-2", "STOMP-connected-3",
	"STOMP-protocol-negotiation-1", "STOMP-protocol-negotiation-2", "STOMP-heart-beating-1", "STOMP-heart-beating-4",
	"STOMP-client-frames-1", "STOMP-send-1", "STOMP-subscribe-1", "STOMP-subscribe-id-1", "STOMP-subscribe-id-2", "STOMP-subscribe-ack-1",
	"STOMP-unsubscribe-1", "STOMP-unsubscribe-2", "STOMP-ack-1", "STOMP-ack-2", "STOMP-nack-1", "STOMP-nack-2",
	"STOMP-begin-1", "STOMP-begin-3", "STOMP-commit-1", "STOMP-commit-2", "STOMP-abort-1", "STOMP-abort-2",
	"STOMP-disconnect-1", "STOMP-disconnect-2", "STOMP-server-frames-1",
	"STOMP-message-1", "STOMP-message-3", "STOMP-message-5", "STOMP-message-6",
	"STOMP-receipt-1", "STOMP-receipt-2", "STOMP-error-1", "STOMP-error-2",
}

// maxTracked bounds each of a flow's tables. Past it, the rules that need them are dropped.
const maxTracked = 1 << 16

const client, server = codec.Client, codec.Server

type monitor struct {
	w *specs.Watch
	v stomp.Version
	// sessions are those that are open. A closed one's id may come again after a restart.
	sessions map[sessionKey]bool
	promises *queues.Protocol
}

type sessionKey struct {
	server netip.AddrPort
	id     string
}

func newMonitor(w *specs.Watch) specs.Monitor {
	v := stomp.Version(w.Suite.Version)
	return &monitor{w: w, v: v, sessions: map[sessionKey]bool{}, promises: promises(v)}
}

// flow is what the monitor knows of one connection.
type flow struct {
	escapesInDoubt bool // a value of 1.0 may come back with other escapes

	*monitor
	e       *netem.Event // the one being judged
	session *sessionKey
	witness *queues.Witness
	// subscribes counts the SUBSCRIBE frames.
	subscribes int

	blind     bool    // something was missed, so only a frame's own form is judged
	foreign   bool    // it settled on another version, which is another suite's business
	derailed  [2]bool // that side broke the framing, and what it sends next means nothing
	spoke     [2]bool
	closed    [2]bool
	offered   []stomp.Version
	connected bool
	errored   bool // the server has sent an ERROR

	beats [2]stomp.HeartBeat
	due   [2]time.Duration // each side's heart-beat interval
	last  [2]time.Duration // when it last sent anything

	subscriptions map[string]*subscribed
	destinations  map[string]bool // in 1.0, UNSUBSCRIBE may name one
	anonymous     bool            // and a subscription may have no id
	handles       map[handle]bool // what an ACK may name
	transactions  map[string]bool
	receipts      map[string]*request
	farewell      *request
}

// Flow implements [specs.Monitor].
func (m *monitor) Flow(f *netem.Flow) func(*netem.Event) {
	return (&flow{
		monitor: m, blind: f.Midstream, witness: m.promises.Witness(m.w),
		subscriptions: map[string]*subscribed{}, destinations: map[string]bool{}, handles: map[handle]bool{},
		transactions: map[string]bool{}, receipts: map[string]*request{},
	}).observe
}

func (c *flow) observe(e *netem.Event) {
	c.e = e
	switch e.Kind {
	case netem.Packet:
		if !c.foreign && !c.derailed[e.From] {
			c.packet()
		}
	case netem.Gap:
		c.goBlind()
	case netem.Fragment:
		c.last[e.From] = e.At
	case netem.Closed:
		c.close()
	case netem.Ended:
		c.checkPulses()
		c.endSession()
	default:
	}
}

func (c *flow) goBlind() {
	c.witness.Abandon()
	c.blind, c.due = true, [2]time.Duration{}
	c.subscriptions, c.destinations, c.handles, c.transactions, c.receipts, c.farewell = nil, nil, nil, nil, nil, nil
}

func (c *flow) endSession() {
	if c.session != nil {
		delete(c.sessions, *c.session)
	}
	c.session, c.due = nil, [2]time.Duration{}
}

func (c *flow) close() {
	from := c.e.From
	c.checkPulses()
	c.endSession()
	c.closed[from] = true
	if from == server && c.errored {
		c.w.Pass(server, c.id("STOMP-error-1"))
	}
	if c.farewell != nil && from == client {
		c.pass("STOMP-disconnect-2")
	}
	if r := c.farewell; r != nil && from == client && !c.errored && (r.open == 0 || !c.closed[server]) {
		// One that has waited a second for a receipt that did not come has done its part.
		if c.broken("STOMP-disconnect-1", r.open == 0 || c.e.At-r.at >= time.Second) {
			c.fail("STOMP-disconnect-1", "waiting for the RECEIPT of DISCONNECT", "the client closed before it was sent")
		}
	}
}

func (c *flow) packet() {
	from := c.e.From
	c.checkPulse(from)
	c.last[from] = c.e.At
	f, v, err := c.decode()
	if errors.Is(err, codec.ErrLimit) {
		c.goBlind()
		return
	}
	rule := codec.RuleOf(err)
	if c.id(rule) != "" {
		c.w.Illegal(c.e, err)
	}
	if rule == stomp.RuleFrame || rule == stomp.RuleLength {
		// The two sides may now disagree on where frames end.
		c.derailed[from] = true
		c.goBlind()
		return
	}
	if f.Command == stomp.EOL {
		return
	}
	if err == nil && v == c.v {
		c.wellFormed(f)
	}
	switch {
	case c.blind:
	case from == client:
		c.clientFrame(f, rule)
	default:
		c.serverFrame(f, rule)
	}
	c.spoke[from] = true
	if len(c.subscriptions)+len(c.destinations)+len(c.handles)+len(c.transactions)+len(c.receipts) > maxTracked {
		c.goBlind()
	}
}

// decode reads the packet in the flow's version. Until that is settled, it is legal if it is in any version that may apply.
func (c *flow) decode() (stomp.Frame, stomp.Version, error) {
	from, data := c.e.From, c.e.Data
	f, err := c.v.Decode(from, data)
	if c.connected {
		return f, c.v, err
	}
	candidates := stomp.Versions
	if f.Command.Opens() || f.Command == stomp.Connected {
		opening, _ := stomp.V12.Parse(data)
		candidates = []stomp.Version{c.versionOf(opening)}
	}
	if slices.Contains(candidates, c.v) && (err == nil || len(candidates) == 1) {
		return f, c.v, err
	}
	for _, v := range candidates {
		if other, otherErr := v.Decode(from, data); otherErr == nil || len(candidates) == 1 {
			return other, v, otherErr
		}
	}
	return f, c.v, err
}

// versionOf returns the version whose rules a CONNECT or CONNECTED is held to.
func (c *flow) versionOf(f stomp.Frame) stomp.Version {
	if f.Command == stomp.Connected {
		return min(chosen(f, c.v), stomp.V12)
	}
	newest := stomp.V10
	if f.Command == stomp.Stomp {
		newest = max(c.v, stomp.V11) // 1.0 has no such frame
	}
	for _, v := range f.Offered() {
		if slices.Contains(stomp.Versions, v) {
			newest = max(newest, v)
		}
	}
	// What 1.1 asks of the frame, 1.2 does too, and it allows CR LF as well.
	if c.v > stomp.V10 && newest > stomp.V10 && !f.CRLF {
		return c.v
	}
	return newest
}

// chosen is the version that a CONNECTED settles on. One that names none is a 1.0
// server's, unless it has a heart-beat header: then it has left out the version asked for.
func chosen(connected stomp.Frame, asked stomp.Version) stomp.Version {
	if !connected.Has(stomp.HeaderVersion) && connected.Has(stomp.HeaderHeartBeat) {
		return asked
	}
	return connected.Chosen()
}

// id returns a requirement's id if this version has it, and otherwise "", which judges nothing.
func (m *monitor) id(id string) string {
	if _, ok := m.w.Suite.Catalogue.Lookup(id); ok {
		return id
	}
	return ""
}

// pass passes a requirement for the side that is speaking.
func (c *flow) pass(id string) {
	if c.w.Judges[c.e.From] && c.w.Verdicts()[id] == "" {
		c.w.Pass(c.e.From, c.id(id))
	}
}

func (c *flow) broken(id string, ok bool) bool {
	if ok {
		c.pass(id)
	}
	return !ok
}

func (c *flow) fail(id, acceptable, seen string, args ...any) {
	c.w.Fail(c.e, c.e.From, c.id(id), acceptable, seen, args...)
}

// checkPulses judges a silence that has lasted to the end. In a capture that may be the network's doing.
func (c *flow) checkPulses() {
	for side, due := range c.due {
		if !c.w.Captured && c.e.At-c.last[side] > due {
			c.checkPulse(codec.Side(side))
		}
	}
}

// checkPulse judges the time since a side last sent. The standard asks receivers for a
// margin and names none, so a sender is blamed only for being half an interval late, or,
// where a capture hides the network's delays, a whole one.
func (c *flow) checkPulse(side codec.Side) {
	due, gap := c.due[side], c.e.At-c.last[side]
	if due == 0 || len(c.e.Pieces) > 0 { // a packet in pieces started earlier than it ended
		return
	}
	margin := due / 2
	if c.w.Captured {
		margin = due
	}
	switch id := c.id("STOMP-heart-beating-4"); {
	case gap > due+margin+c.w.Slack():
		c.w.Fail(c.e, side, id, "some data every "+due.String(), "none for %v", gap.Round(time.Millisecond))
	case c.e.Kind == netem.Packet && gap >= due/4:
		c.w.Pass(side, id)
	}
}
