package checker

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/internal/specs/witness"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// Witness shows the checker one connection of other people's traffic, in which payloads carry no names.
// A delivery is judged only if exactly one publication has had its topic and payload.
type Witness struct {
	witness.Hearing
	*observed
	version mqtt.Version
	aliases [2]aliases
	topic   string // a copy of the one that it published on last

	// broker and conn are nil unless every packet of the connection has been shown, and was legal.
	broker *Checker
	conn   *connection
	// began is set if the session began with this connection, so that nobody can have changed it out of sight.
	began bool
	// servedAt is when a message or an acknowledgement last crossed.
	servedAt time.Duration
}

// NewWitness returns the witness of a connection.
func NewWitness(record *witness.Record, court witness.Court, version mqtt.Version) *Witness {
	return &Witness{Hearing: witness.Hearing{Record: record, Court: court}, observed: witness.Shared[observed](record), version: version}
}

// Packet takes a legal packet, which it does not keep unless it is a CONNECT.
func (w *Witness) Packet(e *netem.Event, packet mqtt.Packet) {
	if connect, opens := packet.(*mqtt.Connect); opens {
		w.connect(e, connect)
		return
	}
	p, publishes := packet.(*mqtt.Publish)
	if publishes && len(p.Props) > 0 && p.Props.Has(mqtt.TopicAlias) {
		p = new(*p)
		p.Topic = strings.Clone(p.Topic)
		w.aliases[e.From].resolve(p)
	}
	// Until somebody subscribes, nothing that is not retained can be delivered and judged.
	if t := packet.Type(); !w.subscribed && !w.Record.Claimed && t >= mqtt.PUBLISH && t <= mqtt.PUBCOMP && (!publishes || !p.Retain) {
		return
	}
	if w.conn != nil {
		w.tidy()
		w.enter(e)
	}
	switch {
	case publishes && e.From == codec.Client:
		w.publish(e, p)
	case publishes:
		w.deliver(e, p)
	case w.conn != nil:
		w.control(e, packet)
	}
	w.Observe(e)
}

// enter makes an event the checker's current one.
func (w *Witness) enter(e *netem.Event) {
	w.events++
	w.speaker, w.carried = w, nil
	c := w.broker
	c.event, c.now, c.version, c.owesNothing = e, moment{w.events, e.At}, w.version, !w.Record.Complete()
	if !c.owesNothing && e.At-w.servedAt > w.Record.Patience {
		w.failOverdue()
	}
}

func (w *Witness) connect(e *netem.Event, p *mqtt.Connect) {
	w.tidy()
	connect := *p
	if connect.ClientID == "" {
		connect.ClientID = "\x00" + strconv.Itoa(w.events)
	}
	if p.Will != nil {
		connect.Will = new(*p.Will)
		connect.Will.Payload = []byte("will")
	}
	w.broker, w.servedAt = w.brokerOf(w.Record, e.Flow), e.At
	w.enter(e)
	w.weight += 1 + len(e.Data)/bytesPerWeight
	w.broker.connect(&connect, w.version)
	w.conn = w.broker.connections[e.Flow]
	delete(w.broker.connections, e.Flow)
	w.conn.client.name = "the client " + codec.Brief(p.ClientID)
	if will := w.conn.will; will != nil {
		mark := w.Record.PrintOf(p.Will.Topic, p.Will.Payload)
		will.ambiguous = !w.meet(mark) || len(p.Will.Payload) == 0
		w.keep(e, mark, will, p.Will.Payload)
	}
}

func (w *Witness) control(e *netem.Event, packet mqtt.Packet) {
	c, conn := w.broker, w.conn
	if connack, answers := packet.(*mqtt.Connack); answers {
		w.connack(connack)
		return
	}
	if conn.session == nil {
		if t := packet.Type(); t != mqtt.AUTH && t != mqtt.PINGREQ {
			w.Abandon("a client did not wait for its CONNACK")
		}
		return
	}
	switch p := packet.(type) {
	case *mqtt.Ack:
		w.servedAt = e.At
	case *mqtt.Subscribe:
		if len(conn.session.subscriptions)+len(p.Filters) > maxSubscriptions || len(c.groups) >= maxGroups && slices.ContainsFunc(p.Filters, isShared) {
			w.Abandon("there are more subscriptions than the checker follows")
			return
		}
		w.subscribed, w.servedAt = true, e.At
		w.weight += len(p.Filters) + len(e.Data)/bytesPerWeight
		packet, _ = w.version.Decode(e.From, e.Data) // a copy, as its filters are kept
	case *mqtt.Disconnect:
		expiry := seconds(p.Props.Num(mqtt.SessionExpiry, uint32(conn.session.expiry/time.Second)))
		if expiry > 0 && conn.connect.Props.Num(mqtt.SessionExpiry, 0) == 0 && p.Props.Has(mqtt.SessionExpiry) {
			w.Abandon("a client has broken a rule")
			return
		}
		conn.session.expiry = expiry
	}
	if e.From == codec.Client {
		c.fromClient(conn, packet)
	} else {
		c.fromBroker(conn, packet)
	}
}

func isShared(s mqtt.Subscription) bool { return strings.HasPrefix(s.Filter, mqtt.SharePrefix) }

func (w *Witness) connack(p *mqtt.Connack) {
	conn := w.conn
	switch {
	case conn.session != nil:
	case p.Code != mqtt.Success:
		w.end()
	case p.SessionPresent && len(conn.client.sessions) == 0:
		w.Abandon("a session is older than the traffic")
	default:
		w.broker.connack(conn, p)
		// Before 5.0, some brokers send Session Present 0 for a session that they have.
		w.began = conn.connect.CleanStart || w.version == mqtt.V5 && !p.SessionPresent
	}
}

func (w *Witness) publish(e *netem.Event, p *mqtt.Publish) {
	if w.conn != nil && w.conn.session == nil {
		w.Abandon("a client did not wait for its CONNACK")
	}
	mark, conn := w.Record.PrintOf(p.Topic, p.Payload), w.conn
	if conn == nil || conn.ended.happened() {
		w.meet(mark)
		w.Record.Lack("a client published on a connection that the checker no longer follows")
		return
	}
	if first := conn.session.published[p.ID]; p.Dup && first != nil && first == w.messages[mark] {
		w.broker.publish(conn, &mqtt.Publish{Dup: true, QoS: p.QoS, ID: p.ID})
		return
	}
	delete(conn.session.published, p.ID)
	// The first transmission of one with DUP may have reached the broker out of sight.
	unique := w.meet(mark) && !p.Dup
	if !p.Retain && (!unique || !w.subscribed) {
		return
	}
	m := &message{Publish: *p, conn: conn, from: conn.session, sent: never, accepted: never, routed: never, ambiguous: !unique}
	if w.topic != p.Topic {
		w.topic = strings.Clone(p.Topic)
	}
	m.Topic, m.Props = w.topic, p.Props.Clone()
	w.keep(e, mark, m, p.Payload)
	w.weight += 1 + (len(e.Data)-len(p.Payload))/bytesPerWeight
	w.broker.admit(m)
	if !w.broker.owesNothing {
		w.weight += len(w.broker.sessions) / 8
	}
	if m.Retain {
		sh := w.broker.shelves[m.Topic]
		sh.messages = sh.messages[max(len(sh.messages)-maxShelved, 0):]
	}
}

func (w *Witness) deliver(e *netem.Event, p *mqtt.Publish) {
	c, conn, mark := w.broker, w.conn, w.Record.PrintOf(p.Topic, p.Payload)
	m := w.messages[mark]
	if m != nil && conn == nil {
		return
	}
	if conn == nil || conn.session == nil || conn.ended.happened() {
		w.meet(mark) // the client may yet acknowledge it
		return
	}
	s := conn.session
	w.servedAt = e.At
	conn.unanswered += history.Bit(p.QoS > mqtt.QoS0)
	if m == nil || m.ambiguous || c.clients[m.conn.connect.ClientID] != m.conn.client {
		delete(s.flight, p.ID)
		w.stray(p, mark)
		return
	}
	if m.forbidden == &willPublished && !m.conn.withdrew { // a broker may publish a will before we see its close
		c.end(m.conn)
	}
	w.weight++
	w.carried, w.again = m, s.receipts[m] != nil
	c.judge(conn, m, p)
	if w.again {
		w.Stray(p.Topic)
	}
}

// stray takes a delivery that cannot be tied to one publication on this broker.
func (w *Witness) stray(p *mqtt.Publish, mark witness.Print) {
	switch owed := w.conn.session.duties.open(); {
	case !w.Record.Invented(mark) || strings.HasPrefix(p.Topic, "$"):
	case len(owed) == 0:
		w.Record.Lack("a message came that nobody in sight had published")
	default:
		w.broker.fail(routed, reports.Corruption, fmt.Sprintf("%v on %s unchanged", owed[0].message, codec.Brief(owed[0].message.Topic)),
			"%s got %d bytes on %s, which nobody has published", w.conn.client.name, len(p.Payload), codec.Brief(p.Topic))
		owed[0].done = true
	}
	if w.meet(mark) {
		w.Stray(p.Topic)
	} else {
		w.Dismiss(p.Topic)
	}
}

// breach takes what the checker has found in the current event.
func (w *Witness) breach(e *netem.Event, f reports.Failure) {
	switch m := w.carried; {
	case m == nil:
		w.Suspect(e, "", f)
	case w.began && !w.again && !m.will && e.At-m.sent.at <= w.Record.Quiet && w.proves(m, f):
		w.Charge(e, m.Topic, f)
	default:
		w.Suspect(e, m.Topic, f)
	}
}

// proves reports whether a breach in the prompt and first delivery of a message needs more than a publisher out of sight to explain it.
func (w *Witness) proves(m *message, f reports.Failure) bool {
	c, subscriptions := w.broker, w.conn.session.subscriptions
	if f.Requirement == c.id(unsubscribed) { // nothing can still have been buffered
		return w.conn.unanswered <= 1 && !slices.ContainsFunc(subscriptions, func(sub *subscription) bool { return sub.matches(m) && !c.settled(sub.ended, m.sent) })
	}
	hadToCome := slices.ContainsFunc(subscriptions, func(sub *subscription) bool {
		return sub.certain() && sub.confirmed.before(m.sent) && sub.group == nil && sub.takes(m)
	})
	return hadToCome && f.Impact != reports.Leak
}

// failOverdue reports what a client has waited for in all our patience. A broker may drop what is at QoS 0, or in a long backlog.
func (w *Witness) failOverdue() {
	c := w.broker
	if w.conn == nil || w.conn.session == nil || w.conn.session.last != w.conn {
		return
	}
	s := w.conn.session
	if !s.ready() || s.duties.backlog != nil {
		return
	}
	for _, d := range s.duties.open() {
		if c.due(s, d) && (d.resend != nil || d.qos() > mqtt.QoS0) && c.now.at-max(d.message.accepted.at, d.message.dueAt) > w.Record.Patience {
			c.failDuty(s, d)
			d.done = true
		}
	}
}

// Event takes an event that is no packet.
func (w *Witness) Event(e *netem.Event) {
	switch e.Kind {
	case netem.Closed:
		w.closed(e)
	case netem.Ended:
		w.end()
	default:
	}
	w.Observe(e)
}

func (w *Witness) closed(e *netem.Event) {
	if conn := w.conn; conn != nil && conn.session != nil {
		w.enter(e)
		if conn.withdrew && e.Reset { // the broker may never have read the DISCONNECT
			w.broker.allowWill(conn)
		}
		w.broker.closed(conn, e.From)
		for _, m := range conn.session.published { // a later connection's messages may overtake them
			m.repeated = m.repeated || !m.accepted.happened() && m.QoS == mqtt.QoS1
		}
	}
}

// end stops following a connection of which nothing more will be shown.
func (w *Witness) end() {
	conn := w.conn
	switch {
	case conn == nil:
	case conn.session == nil && conn.previous != nil:
		w.Abandon("a client that was already known was not let in")
	case conn.session == nil || !conn.ended.happened():
		w.drop()
	default:
		w.broker, w.conn = nil, nil
	}
}

// Abandon stops following a connection, and forgets its session, because something is unknown or illegal.
func (w *Witness) Abandon(why string) {
	w.Record.Lack(why)
	w.aliases = [2]aliases{}
	if w.conn != nil {
		w.drop()
	}
}

func (w *Witness) drop() {
	conn := w.conn
	if conn.will != nil {
		conn.will.ambiguous = true
	}
	if id := conn.connect.ClientID; w.broker.clients[id] == conn.client && conn.client.latest == conn {
		delete(w.broker.clients, id) // which leaves its messages untied
	}
	w.broker, w.conn = nil, nil
}
