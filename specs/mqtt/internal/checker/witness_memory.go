package checker

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/internal/specs/witness"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// The bounds on what is followed of other people's traffic.
const (
	// window is the weight at which messages are forgotten. A connection, a subscription, a message and a delivery weigh 1 each.
	window, bytesPerWeight = 2048, 256
	maxSubscriptions       = 256 // of one session
	maxGroups              = 256
	maxOffline             = 4096 // sessions
	maxShelved             = 8    // messages on one topic
)

// observed is what all the witnesses of a trace share. It is the [Host] of their checkers.
type observed struct {
	brokers  map[netip.AddrPort]*Checker
	messages map[witness.Print]*message
	// subscribed is set while some session has a subscription. Until then only retained messages are worth keeping.
	subscribed bool
	events     int
	// weight is that of what has come since the last time that messages were forgotten, and kept that of what stayed then.
	weight, kept int

	// speaker is the witness of the current event, and carried the message that it delivers, if any.
	speaker *Witness
	carried *message
	again   bool // the session has had it before
}

func (o *observed) Now() time.Duration                       { return o.speaker.broker.now.at }
func (o *observed) Slack() time.Duration                     { return o.speaker.Record.Tolerance }
func (o *observed) Breach(e *netem.Event, f reports.Failure) { o.speaker.breach(e, f) }
func (o *observed) Reached(...int)                           {}

func (o *observed) brokerOf(record *witness.Record, flow *netem.Flow) *Checker {
	if o.brokers == nil {
		o.brokers, o.messages = map[netip.AddrPort]*Checker{}, map[witness.Print]*message{}
	}
	server := record.Server(flow)
	if o.brokers[server] == nil {
		o.brokers[server] = New(o, 0, "", record.Quiet/4)
		o.brokers[server].witnessing = true
	}
	return o.brokers[server]
}

// meet reports whether a print is new. If it is not, an earlier message with it can no longer be told from this one.
func (w *Witness) meet(mark witness.Print) bool {
	if w.Record.Meet(mark) {
		return true
	}
	if twin := w.messages[mark]; twin != nil {
		twin.ambiguous = true
	}
	return false
}

// keep remembers a message without its payload, under the name of its frame.
func (o *observed) keep(e *netem.Event, mark witness.Print, m *message, payload []byte) {
	m.Payload, m.unkept = nil, len(payload)
	if len(payload) > 0 {
		m.name = string(strconv.AppendInt(append(make([]byte, 0, 32), "in frame "...), int64(e.Frame), 10))
	}
	if !m.ambiguous {
		o.messages[mark] = m
	}
}

// tidy forgets the messages once there are many, and the sessions that have ended. A later delivery of them is not judged.
func (o *observed) tidy() {
	if o.weight > window+o.kept {
		o.forget()
	}
}

func (o *observed) forget() {
	var wills []witness.Print
	for mark, m := range o.messages {
		if m.will && !m.ambiguous && !m.conn.ended.happened() {
			wills = append(wills, mark)
		} else {
			m.ambiguous = true
		}
	}
	kept := make(map[witness.Print]*message, len(o.messages))
	for _, mark := range wills {
		kept[mark] = o.messages[mark]
	}
	o.messages, o.weight, o.kept, o.subscribed = kept, 0, 0, false
	offline := 0
	for server, c := range o.brokers {
		c.forget(&offline)
		for _, s := range c.sessions {
			o.subscribed = o.subscribed || len(s.subscriptions) > 0
		}
		if o.kept += len(c.clients); len(c.clients) == 0 {
			delete(o.brokers, server)
		}
	}
}

// forget keeps only the clients that are connected or have a session, with their subscriptions. It counts the latter in offline.
func (c *Checker) forget(offline *int) {
	c.retained, c.shelves = nil, map[string]*shelf{}
	sessions := map[*session]bool{}
	maps.DeleteFunc(c.clients, func(_ string, who *client) bool {
		who.latest.previous, who.sessions = nil, slices.Clone(who.sessions[max(len(who.sessions)-1, 0):])
		connected := !who.latest.ended.happened()
		if len(who.sessions) == 0 {
			return !connected
		}
		s := who.sessions[0]
		if !connected && (s.expiry == 0 || *offline >= maxOffline) {
			return true
		}
		*offline += history.Bit(!connected)
		s.forget()
		sessions[s] = true
		return false
	})
	c.sessions = slices.DeleteFunc(c.sessions, func(s *session) bool { return !sessions[s] })
	c.groups = slices.DeleteFunc(c.groups, func(g *group) bool {
		g.duties = duties{}
		clear(g.copies)
		g.members = slices.DeleteFunc(g.members, func(sub *subscription) bool { return !sessions[sub.session] || sub.ended.happened() })
		return len(g.members) == 0
	})
}

func (s *session) forget() {
	clear(s.published)
	clear(s.flight)
	clear(s.receipts)
	clear(s.latest)
	s.duties, s.last.previous = duties{}, nil
	s.subscriptions = slices.DeleteFunc(s.subscriptions, func(sub *subscription) bool { return sub.ended.happened() })
}
