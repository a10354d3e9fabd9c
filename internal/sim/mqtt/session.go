package mqtt

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// Session is what the broker keeps for one client identifier, or for a gateway's guest.
type Session struct {
	Flow
	ClientID      string
	Username      string
	Conn          *Conn  // nil while the client is away
	Expiry        uint32 // seconds
	Subscriptions map[string]*Subscription
	Will          *mqtt.Will // waiting for its delay to pass

	Attendant Attendant // set behind a gateway's front

	front      *Front
	mount      string // what the broker puts before each of the client's topics
	subscribed int    // the cost of its subscriptions
	guest      sim.Guest
	discarded  bool
	willTimer  *netem.Timer
	expiry     *netem.Timer
	// routing is the serial of the message that last matched the session, and slot its place among that message's deliveries.
	routing uint64
	slot    int
}

// Filters returns the filters of the session's subscriptions, sorted.
func (s *Session) Filters() []string { return slices.Sorted(maps.Keys(s.Subscriptions)) }

// Held is roughly the memory of the session's messages and subscriptions.
func (s *Session) Held() int { return s.bytes + s.subscribed }

// claim returns the session that a new connection is to use, and whether it is an old one.
func (f *Front) claim(clientID, mount string, clean bool) (*Session, bool) {
	b := f.broker
	s := b.Lookup(f, clientID)
	if s != nil && s.Conn != nil {
		b.TakeOver(s.Conn)
		s = b.Lookup(f, clientID) // it may have ended with its connection
	}
	if s != nil && (clean || s.mount != mount) {
		b.Discard(s)
		s = b.Lookup(f, clientID)
	}
	if s == nil {
		s = &Session{ClientID: clientID, front: f, mount: mount}
		f.sessions[clientID] = s
		return s, false
	}
	s.Will = nil // a return within the Will Delay Interval cancels the will
	s.willTimer.Stop()
	s.expiry.Stop()
	return s, true
}

// release starts what follows the end of an accepted connection: its will, and the session's expiry.
func (b *Broker) release(c *Conn) {
	s := c.Session
	if s.Conn != c {
		return
	}
	if s.Conn, s.Will = nil, c.Will; s.Attendant != nil {
		s.Attendant.Disconnected(cmp.Or(c.farewell, "connection lost"))
	}
	if s.Will != nil {
		if delay := s.Will.Props.Num(mqtt.WillDelay, 0); delay > 0 {
			s.willTimer = b.after(WillDelayTimer, seconds(delay), func() { b.executeWill(s) })
		} else {
			b.executeWill(s)
		}
	}
	switch s.Expiry {
	case 0:
		b.Discard(s)
	case mqtt.NeverExpires:
	default:
		s.expiry = b.after(SessionExpiryTimer, seconds(s.Expiry), func() { b.Discard(s) })
	}
}

func (b *Broker) executeWill(s *Session) {
	w := s.Will
	s.Will = nil
	s.willTimer.Stop()
	if w != nil && s.canMount(w.Props) && s.may(Publishing, s.mount+w.Topic) {
		b.PublishWill(&Message{
			Topic: s.mount + w.Topic, Payload: w.Payload, QoS: w.QoS, Retain: w.Retain,
			Props: w.Props.Without(mqtt.WillDelay), From: s, Arrived: b.Now(),
		})
	}
}

func (b *Broker) discard(s *Session) {
	if s.discarded {
		return
	}
	s.discarded = true
	s.expiry.Stop()
	for _, filter := range s.Filters() {
		b.unsubscribe(s, filter)
	}
	if s.front.sessions[s.ClientID] == s {
		delete(s.front.sessions, s.ClientID)
	}
	b.executeWill(s)
	// A shared message goes to another member, unless its QoS 2 delivery had begun (4.8.2).
	orphans := append(s.InOrder(), s.Queue...)
	for _, d := range orphans {
		unfinished := !d.finished
		s.Finish(d, nil)
		if unfinished && d.Group != nil && len(d.Group.Members) > 0 && (d.ID == 0 || d.QoS == mqtt.QoS1) {
			b.Route(d.Message, []*Subscription{d.Group.next()})
		}
	}
	s.Flow = Flow{}
}

// Evict ends a session and its connection, for a reason that a 5.0 client is told.
func (b *Broker) Evict(s *Session, reason mqtt.Code) {
	if s.Conn != nil {
		b.Refuse(s.Conn, reason)
	}
	guest := s.dismiss(reasonOf(reason))
	b.Discard(s)
	if guest != nil {
		guest.Kick()
	}
}

func (b *Broker) deliver(s *Session, d *Delivery) {
	switch full := s.bytes > 0 && s.bytes+d.cost() > b.Room(b.MaxQueued); {
	case s.discarded || !b.Authorize(s, Receiving, d.Topic):
	case s.guest != nil:
		s.guest.Deliver(s.forGuest(d))
	case s.Conn == nil && d.QoS == mqtt.QoS0 && !b.QueueQoS0:
	case full:
		if b.Dropped++; s.Attendant != nil {
			s.Attendant.Dropped()
		}
		if d.QoS > mqtt.QoS0 {
			b.Evict(s, mqtt.QuotaExceeded)
		}
	default:
		if s.Attendant != nil {
			s.Attendant.Delivered()
		}
		s.push(d)
		if s.Conn != nil {
			s.pump(s.Conn)
		}
	}
}

// forGuest puts a delivery in the guest's own terms.
func (s *Session) forGuest(d *Delivery) sim.Message {
	// A guest may keep the topic, which would hold on to the payload that shares its memory.
	m := sim.Message{Topic: strings.Clone(d.Topic[len(s.mount):]), Payload: d.Payload, QoS: uint8(d.QoS), Retain: d.Retain}
	if d.only != "" {
		m.Filter = s.Unmounted(d.only)
	}
	return m
}
