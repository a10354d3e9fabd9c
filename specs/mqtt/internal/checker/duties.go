package checker

import (
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/reports"
)

// duty is a message that must come. What happens later may excuse it.
type duty struct {
	message *message
	// subscriptions are those of the session that were sure to match it.
	subscriptions []*subscription
	// idle is the session's connection, if it had one with nothing to wait for. Only then is a delivery at QoS 0 owed.
	idle    *connection
	offline bool

	// A retained message is owed to the connection that asked, for as long as nothing more is published to its shelf.
	shelf   *shelf
	shelved int
	asker   *connection
	// resend is set for a delivery that a connection's end interrupted.
	resend *delivery
	// group is set for a message of a shared subscription.
	group       *group
	idleMembers map[*session]*connection

	done bool
	// cameAt is the highest QoS, plus one, of the copies that have come, and ids holds their Subscription Identifiers.
	cameAt mqtt.QoS
	ids    mqtt.Properties
}

// duties are those of one session or group, the oldest first.
type duties struct {
	list      []*duty
	byMessage map[*message][]*duty
	// backlog holds every duty of a time in which very many were open at once.
	backlog []*duty
}

// crowded is how many open duties make a backlog, which a broker may limit.
const crowded = 100

func (ds *duties) add(d *duty) {
	if ds.byMessage == nil {
		ds.byMessage = map[*message][]*duty{}
	}
	ds.list, ds.byMessage[d.message] = append(ds.list, d), append(ds.byMessage[d.message], d)
	if len(ds.list) == 1 {
		ds.backlog = nil
	} else if len(ds.list) >= crowded {
		ds.backlog = ds.list
	}
}

// drop excuses the duties that match.
func (ds *duties) drop(match func(*duty) bool) {
	for _, d := range ds.list {
		d.done = d.done || match(d)
	}
}

// open returns the duties from the first that is not done.
func (ds *duties) open() []*duty {
	for len(ds.list) > 0 && ds.list[0].done {
		ds.list = ds.list[1:]
	}
	return ds.list
}

// idle returns the session's connection if nothing is in its way, or nil.
func (s *session) idle() *connection {
	const burst = 10
	conn, open := s.online(), s.duties.open()
	if conn == nil || conn.unanswered > 0 || len(open) > burst {
		return nil
	}
	if slices.ContainsFunc(open, func(d *duty) bool { return !d.done && (d.resend != nil || d.qos() > mqtt.QoS0) }) {
		return nil
	}
	return conn
}

// qos is the least QoS at which the message must come.
func (d *duty) qos() (highest mqtt.QoS) {
	for _, sub := range d.subscriptions {
		if !sub.ending.happened() {
			highest = max(highest, min(sub.QoS, d.message.QoS))
		}
	}
	return highest
}

// met reports whether the copies that have come are all that the subscriptions call for.
func (d *duty) met() bool {
	return d.cameAt > d.qos() && !slices.ContainsFunc(d.subscriptions, func(sub *subscription) bool {
		return sub.id != 0 && !sub.ending.happened() && !slices.Contains(d.ids, mqtt.Num(mqtt.SubscriptionID, sub.id)) && (d.idle != nil || min(sub.QoS, d.message.QoS) > mqtt.QoS0)
	})
}

// excused reports whether the broker has become free not to deliver.
func (c *Checker) excused(s *session, d *duty) bool {
	m := d.message
	lifetime, expires := m.lifetime()
	switch {
	case d.cameAt > 0 && (d.met() || d.cameAt > d.qos() && d.idle != s.online()):
		return true
	case d.resend != nil && d.resend.qos == mqtt.QoS2 && !m.ambiguous: // it no longer expires
		return c.mayHaveEnded(s)
	case m.ambiguous, expires && c.host.Now()-m.sent.at+tick+c.host.Slack() > lifetime:
		return true
	case d.resend != nil:
		return c.mayHaveEnded(s)
	case m.optional:
		return true
	case m.QoS == mqtt.QoS0 && !m.will && m.conn.ended.happened():
		return true // the broker may not have read it
	case d.group != nil:
		return slices.ContainsFunc(c.candidates(d.group, m), func(sub *subscription) bool { return c.mayLose(sub, d) })
	case d.shelf != nil && (len(d.shelf.messages) > d.shelved || d.asker.ended.happened()):
		return true
	}
	wanted := slices.ContainsFunc(d.subscriptions, func(sub *subscription) bool { return !sub.withdrawn })
	return !wanted || c.mayHaveEnded(s) || d.qos() == mqtt.QoS0 && (d.idle == nil || d.idle != s.online())
}

// mayLose reports whether a shared message that was given to a member need not come.
func (c *Checker) mayLose(member *subscription, d *duty) bool {
	s := member.session
	if member.withdrawn || c.mayHaveEnded(s) {
		return true
	}
	for conn := s.last; conn != nil; conn = conn.previous { // each that may have been given the message
		if !conn.fits(d.message) {
			return true
		}
		if conn.opened.before(d.message.sent) {
			break
		}
	}
	return min(member.QoS, d.message.QoS) == mqtt.QoS0 && (d.idleMembers[s] == nil || d.idleMembers[s] != s.online())
}

// ready reports whether nothing on our side keeps the broker from sending to a session.
func (s *session) ready() bool { return s.online() != nil && s.last.unanswered == 0 }

// Acknowledging reports whether the broker still waits for an acknowledgement of a client's.
func (c *Checker) Acknowledging(clientID string) bool {
	who := c.clients[clientID]
	return who != nil && !who.latest.ended.happened() && who.latest.unanswered > 0
}

// due reports whether the broker has to deliver now. It marks a duty that is excused as done.
func (c *Checker) due(s *session, d *duty) bool {
	m := d.message
	if d.done = d.done || c.excused(s, d); d.done {
		return false
	}
	switch {
	case d.resend != nil:
		return true
	case !m.accepted.happened() || c.host.Now() < m.dueAt:
		return false
	case d.group != nil:
		return !slices.ContainsFunc(c.candidates(d.group, m), func(sub *subscription) bool { return !sub.session.ready() })
	}
	return d.subscriptions[0].confirmed.happened()
}

// eachDue yields what is due, with its session. A duty of a group has none.
func (c *Checker) eachDue(yield func(*session, *duty) bool) {
	for _, s := range c.sessions {
		if !s.ready() {
			continue
		}
		for _, d := range s.duties.open() {
			if c.due(s, d) && !yield(s, d) {
				return
			}
		}
	}
	for _, g := range c.groups {
		for _, d := range g.duties.open() {
			if c.due(nil, d) && !yield(nil, d) {
				return
			}
		}
	}
}

// Due returns the requirement of something that the broker has to deliver now, or "", and a count that grows as it delivers.
func (c *Checker) Due() (requirement string, progress int) {
	for _, d := range c.eachDue {
		return c.id(d.rule()), c.progress
	}
	return "", c.progress
}

func (d *duty) rule() rule {
	switch {
	case d.cameAt > d.qos():
		return subscriptionIDs
	case d.cameAt > 0:
		return highestQoS
	case d.resend != nil:
		return resent
	case d.shelf != nil && d.message.will:
		return willRetained
	case d.shelf != nil && d.subscriptions[0].RetainHandling == mqtt.SendRetainedIfNew:
		return retainedIfNew
	case d.shelf != nil:
		return retainedSent
	case d.message.will && !d.message.routed.happened():
		return willPublished
	case d.offline:
		return storedOffline
	}
	return routed
}

// ExcuseLimit excuses what is missing from a long backlog, if it is one stretch, as a limit on a queue leaves. It says what it found, or "".
func (c *Checker) ExcuseLimit() string {
	const fewestKept = 10
	for _, s := range c.sessions {
		backlog := s.duties.backlog
		missing := func(d *duty) bool { return c.due(s, d) }
		first := slices.IndexFunc(backlog, missing)
		if first < 0 || !s.ready() {
			continue
		}
		end := first
		for end < len(backlog) && missing(backlog[end]) {
			end++
		}
		if kept := len(backlog) - (end - first); kept >= fewestKept && !slices.ContainsFunc(backlog[end:], missing) {
			for _, d := range backlog[first:end] {
				d.done = true
			}
			return fmt.Sprintf("%s got %d of a backlog of %d messages, and the rest is missing in one stretch: the broker limits a queue", s.client.name, kept, len(backlog))
		}
	}
	return ""
}

// FailOverdue reports what is due as lost. Call it when patience has run out.
func (c *Checker) FailOverdue() {
	c.event = nil
	for s, d := range c.eachDue {
		c.failDuty(s, d)
	}
}

func (c *Checker) failDuty(s *session, d *duty) {
	m := d.message
	switch {
	case d.cameAt > d.qos():
		c.fail(d.rule(), reports.Interop, fmt.Sprintf("%v to reach %s with the identifier of each subscription that it matches", m, s.client.name), "one was missing")
	case d.cameAt > 0:
		c.fail(d.rule(), reports.Interop, fmt.Sprintf("%v to reach %s at QoS %d, the highest of its subscriptions", m, s.client.name, d.qos()), "it came only at QoS %d", d.cameAt-1)
	case d.resend != nil:
		c.fail(d.rule(), reports.Loss, fmt.Sprintf("the unfinished delivery of %v to go on when %s resumes", m, s.client.name), "it was lost: nothing was sent again")
	case d.group != nil:
		c.fail(d.rule(), reports.Loss, fmt.Sprintf("%v to reach a member of the shared subscription", m), "it was lost: no member got it")
	case d.shelf != nil:
		c.fail(d.rule(), reports.Loss, fmt.Sprintf("%v, retained on %s, to reach %s on subscribing to %s", m, c.short(m.Topic), s.client.name, c.short(d.subscriptions[0].pattern)), "it was lost: it never came")
	default:
		c.fail(d.rule(), reports.Loss, fmt.Sprintf("%v on %s to reach %s, subscribed to %s", m, c.short(m.Topic), s.client.name, c.short(d.subscriptions[0].pattern)), "it was lost: it never came")
	}
}
