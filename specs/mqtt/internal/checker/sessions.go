package checker

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// client is whoever uses one client identifier.
type client struct {
	name     string
	latest   *connection
	sessions []*session // the oldest first
}

// connection is one connection of a client's.
type connection struct {
	client   *client
	version  mqtt.Version
	connect  *mqtt.Connect
	previous *connection
	session  *session // set by CONNACK
	will     *message

	opened moment
	ended  moment // when we gave it up, or the broker did
	closed moment // when the broker closed it, which proves that it knows
	// withdrew is set by a DISCONNECT that deletes the will.
	withdrew bool

	aliases      [2]aliases                 // by the side that sets them
	subscribes   map[uint16][]*subscription // those that await a SUBACK
	unsubscribes map[uint16][]*subscription
	held         map[uint16][]bool // for each filter of an UNSUBSCRIBE, whether the session surely had it
	unanswered   int               // the PUBLISH and PUBREL packets that we have not acknowledged yet
}

// session is the state that a broker keeps for a client, from one clean start to the next.
type session struct {
	client *client
	last   *connection
	expiry time.Duration // for how long it outlives a connection
	over   moment        // when it was proven to have ended
	// restarted is set if it ended because its client asked for a clean start.
	restarted bool

	subscriptions []*subscription // all that it has ever had
	published     map[uint16]*message
	flight        map[uint16]*delivery
	receipts      map[*message]*receipt
	latest        map[stream]*message
	duties        duties
}

// online returns the session's connection, or nil.
func (s *session) online() *connection {
	if s.last.ended.happened() {
		return nil
	}
	return s.last
}

// mayHaveEnded reports whether the broker is free to have discarded the session by now.
func (c *Checker) mayHaveEnded(s *session) bool {
	return s.over.happened() || s.online() == nil && c.host.Now()-s.last.ended.at+tick+c.host.Slack() > s.expiry
}

// mustHaveEnded reports whether the broker must have discarded the session by a moment. A timer may be late by some seconds.
func (c *Checker) mustHaveEnded(s *session, by moment) bool {
	const latest = 10 * time.Second
	closed := s.last.closed
	return s.expiry == 0 && c.settled(closed, by) || closed.happened() && by.at-closed.at > s.expiry+latest
}

func (c *Checker) connect(p *mqtt.Connect, version mqtt.Version) {
	id := cmp.Or(p.ClientID, "\x00"+strconv.Itoa(c.event.Flow.ID)) // one with no identifier is a client of its own
	who := c.clients[id]
	if who == nil {
		who = &client{name: c.event.Flow.Label}
		c.clients[id] = who
	}
	conn := &connection{client: who, version: version, connect: p, previous: who.latest, opened: c.now, ended: never, closed: never}
	c.connections[c.event.Flow], who.latest = conn, conn
	if p.Will != nil {
		conn.will = c.newWill(conn, p.Will)
	}
	if old := conn.previous; old != nil {
		c.end(old)
		if old.withdrew && !old.closed.happened() { // the broker may take this CONNECT before it has read that DISCONNECT
			c.allowWill(old)
		}
	}
}

func (c *Checker) connack(conn *connection, p *mqtt.Connack) {
	if p.Code != mqtt.Success || conn.session != nil {
		return
	}
	who := conn.client
	if assigned := p.Props.Text(mqtt.AssignedClientID); assigned != "" {
		c.clients[assigned] = who
	}
	var s *session
	if n := len(who.sessions); n > 0 {
		s = who.sessions[n-1]
	}
	resumes := s != nil && c.resumes(s, conn, p.SessionPresent)
	c.host.Reached(0, history.Bit(s != nil), history.Bit(resumes), history.Bit(conn.connect.CleanStart), history.Bit(conn.previous != nil && conn.previous.closed.happened()))
	if s != nil {
		c.reconsiderWill(s.last, resumes)
	}
	if !resumes {
		s = c.newSession(conn, s)
	}
	s.last, s.over, conn.session = conn, never, s
	s.expiry = seconds(p.Props.Num(mqtt.SessionExpiry, conn.connect.Props.Num(mqtt.SessionExpiry, 0)))
	if conn.version != mqtt.V5 && !conn.connect.CleanStart {
		s.expiry = seconds(math.MaxUint32)
	}
	if conn.will != nil {
		conn.will.from = s
	}
	if resumes {
		c.resume(s)
	}
}

// resumes reports whether a connection goes on with the client's last session.
func (c *Checker) resumes(s *session, conn *connection, present bool) bool {
	switch {
	case conn.connect.CleanStart:
		return false
	case conn.version != mqtt.V5: // other specs judge the flag, which some brokers get wrong although they keep the session
		return s.expiry > 0
	case !present && s.subscriptions == nil: // nothing that a history can see is lost with it
	case !c.mayHaveEnded(s) && !present:
		c.fail(sessionKept, reports.Loss, "the session of "+s.client.name+" still there", "Session Present 0")
	case c.mustHaveEnded(s, conn.opened) && present:
		c.fail(sessionExpires, reports.Leak, "the session of "+s.client.name+" gone, as it has expired", "Session Present 1")
	case c.mayHaveEnded(s):
		s.duties.drop(func(*duty) bool { return true })
	}
	return present
}

func (c *Checker) newSession(conn *connection, old *session) *session {
	if old != nil {
		old.restarted = conn.connect.CleanStart && old.expiry > 0
		c.discard(old)
	}
	s := &session{
		client: conn.client, over: never,
		published: map[uint16]*message{}, flight: map[uint16]*delivery{}, receipts: map[*message]*receipt{}, latest: map[stream]*message{},
	}
	c.sessions, conn.client.sessions = append(c.sessions, s), append(conn.client.sessions, s)
	return s
}

func (c *Checker) discard(s *session) {
	if s.over.happened() {
		return
	}
	s.over = c.now
	if slices.ContainsFunc(s.subscriptions, func(sub *subscription) bool { return sub.group != nil }) {
		c.discardedAt = c.now.at
	}
}

// resume makes the broker owe what was in flight, and excuses what the new connection cannot take.
func (c *Checker) resume(s *session) {
	unfinished := slices.SortedFunc(maps.Values(s.flight), func(a, b *delivery) int { return cmp.Compare(a.frame, b.frame) })
	for _, d := range unfinished {
		d.excused = d.excused || !d.released && !s.last.fits(d.message)
		if !d.finished && !d.excused {
			s.duties.add(&duty{message: d.message, resend: d})
		}
	}
	s.duties.drop(func(d *duty) bool { return !s.last.fits(d.message) })
	for _, g := range c.groups {
		if g.has(s) {
			g.duties.drop(func(d *duty) bool { return !s.last.fits(d.message) })
		}
	}
}

// fits reports whether a message is surely within the connection's Maximum Packet Size, whatever the broker adds to it.
func (conn *connection) fits(m *message) bool {
	const added = 48
	limit := conn.connect.Props.Num(mqtt.MaximumPacketSize, 0)
	return limit == 0 || mqtt.V5.Size(&m.Publish)+m.unkept+added <= int(limit)
}

func (c *Checker) closed(conn *connection, by codec.Side) {
	c.end(conn)
	if by != codec.Server {
		return
	}
	conn.closed = c.now
	// Until CONNACK, a connection that takes over may still save a 5.0 session that was to end with its connection.
	if s := conn.session; s != nil && s.expiry == 0 && conn.client.latest == conn {
		c.discard(s)
		if conn.version == mqtt.V5 && !conn.connect.CleanStart {
			c.discardedAt = c.now.at
		}
	}
}

// FallSilent notes that we shall send nothing more on a flow, so that its Keep Alive will end it.
func (c *Checker) FallSilent(flow *netem.Flow) {
	if conn := c.connections[flow]; conn != nil {
		c.end(conn)
	}
}

// end gives a connection up. What still comes on it counts for nothing, as we shall not acknowledge it.
func (c *Checker) end(conn *connection) {
	if conn.ended.happened() {
		return
	}
	conn.ended = c.now
	if !conn.withdrew {
		c.oweWill(conn)
	}
}
