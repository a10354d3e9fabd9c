package stomp

import (
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// mannersOf returns the ways in which a version lets a history's frames differ.
func mannersOf(v stomp.Version) []history.Manner {
	manners := []history.Manner{
		{Verb: "connects", Key: "pads"},
		{Verb: "publishes", Key: "body", Values: []string{"binary", "wide", "uncounted"}},
		{Verb: "publishes", Key: "receipt"},
	}
	if v == stomp.V10 {
		return manners
	}
	manners = append(manners,
		history.Manner{Verb: "publishes", Key: "beside-another"},
		history.Manner{Verb: "connects", Key: "offers", Values: []string{"rising", "falling"}},
		history.Manner{Verb: "connects", Key: queues.HeartBeats, Values: []string{"eols", "frames", "late"}, Timed: true},
		history.Manner{Verb: "connects", Key: "backslash"},
		history.Manner{Verb: "publishes", Key: "headers", Values: []string{"escaped", "spaced", "wide", "cased", "standard"}})
	if v == stomp.V11 {
		return manners
	}
	return append(manners,
		history.Manner{Verb: "connects", Key: "version", Values: []string{string(stomp.V11)}},
		history.Manner{Verb: "connects", Key: "crlf"},
		history.Manner{Verb: "connects", Key: "stomp-frame"},
		history.Manner{Verb: "connects", Key: "counts-from-one"},
		history.Manner{Verb: "connects", Key: "repeats-headers"})
}

// loginAs logs in as a step says. A broker that refuses that, and takes a plain login, has broken the rule that allows it.
func (s *session) loginAs(name string, step history.Step) *peer {
	if step.Has("version") {
		if p := s.tryOlderVersion(name); p != nil {
			return p
		}
	}
	connect, rule := s.connectFrame(), ""
	if step.Has("offers") {
		versions := slices.DeleteFunc([]stomp.Version{stomp.V10, stomp.V11, stomp.V12}, func(v stomp.Version) bool { return v > s.version })
		if step.Text("offers") == "falling" {
			slices.Reverse(versions)
		}
		connect, rule = s.offering(versions...), "STOMP-protocol-negotiation-4"
	}
	if step.Has(queues.HeartBeats) {
		connect, rule = connect.With(stomp.HeaderHeartBeat, stomp.HeartBeat{Can: quickBeat, Wants: quickBeat}.String()), "STOMP-heart-beating-1"
	}
	if step.Has("backslash") {
		connect, rule = connect.With("x-path", `C\temp`), "STOMP-value-encoding-6"
	}
	if step.Has("stomp-frame") {
		connect.Command, rule = stomp.Stomp, "STOMP-connect-1"
		connect = connect.Without("x-path") // the standard does not say whether this frame has escapes
	}
	p := s.tryConnect(name, connect)
	plainIsAdmitted := func() bool { return s.admits("plain", s.connectFrame()) }
	if rule == "" || !p.turnedAway() || !history.RefusedAlone(plainIsAdmitted, func() bool { return s.admits(name, connect) }) {
		p.endIfAtLimit()
	}
	if p.connected.Command == stomp.EOL && !p.Ended() {
		p.ping() // if it is served all the same, the monitor reports the missing CONNECTED
	}
	accepted := p.connected.Command == stomp.Connected && chosen(p.connected, s.version) == s.version
	if !accepted {
		s.Assume(rule != "", "a login", "%s", p.seen(p.connected))
		s.login("plain")
		s.Breach(nil, reports.Failure{Requirement: rule, Acceptable: "CONNECTED with the version " + string(s.version), Seen: p.seen(p.connected)})
		s.EndIfBreached()
	}
	return p
}

// admits connects, and leaves again.
func (s *session) admits(name string, connect stomp.Frame) bool {
	p := s.tryConnect(name, connect)
	p.Close()
	s.Wait(s.Quiet(), p.Finished)
	return p.connected.Command == stomp.Connected
}

// tryOlderVersion logs in as a plain client of 1.1. It returns nil if the broker does not speak that.
func (s *session) tryOlderVersion(name string) *peer {
	p := s.tryConnect(name, s.offering(stomp.V11))
	if p.connected.Command != stomp.Connected {
		p.Close()
		return nil
	}
	p.version = stomp.V11
	if chosen(p.connected, p.version) != p.version {
		s.Breach(nil, reports.Failure{Requirement: "STOMP-protocol-negotiation-4", Acceptable: "the one version that was offered, or an ERROR", Seen: p.seen(p.connected)})
		s.EndIfBreached()
	}
	return p
}

// beatInterval is how often the client owes a sign of life, or 0.
func (c *historyClient) beatInterval() time.Duration {
	if !c.manners.Has(queues.HeartBeats) {
		return 0
	}
	theirs, _ := c.peer.connected.HeartBeat()
	return stomp.HeartBeat{Can: quickBeat}.To(theirs)
}

// keepBeating gives a sign of life twice in each interval that has been agreed, or once and a tenth late.
func (c *historyClient) keepBeating() {
	interval, manner := c.beatInterval(), c.manners.Text(queues.HeartBeats)
	if interval == 0 || c.peer.Ending() || c.left {
		return
	}
	period, limit := interval/2, interval
	if manner == "late" {
		period, limit = interval*11/10, interval*5/4
	}
	c.s.KeepsAlive(limit - period)
	c.s.After(period, func() {
		if c.left || c.peer.Ending() {
			return
		}
		if c.s.Now()-c.peer.sentAt > interval {
			c.lateAt = c.s.Now()
		}
		if id := c.s.newID("t"); manner == "frames" {
			c.peer.send(begin(id), abort(id))
		} else {
			c.peer.beat()
		}
		c.keepBeating()
	})
}

// droppedWhileLate reports whether the broker has given the client up while its heart-beat was late on purpose.
func (c *historyClient) droppedWhileLate() bool {
	at, interval := c.peer.EndedAt, c.beatInterval()
	if len(c.peer.Waiting) > 0 {
		at = c.peer.Waiting[0].At
	}
	if c.manners.Text(queues.HeartBeats) != "late" || interval == 0 {
		return false
	}
	return at-c.peer.sentAt >= interval || c.lateAt > 0 && at-c.lateAt < c.s.Slack()
}

// styled returns a frame as the connection writes it, with anything that follows it.
func (c *historyClient) styled(f stomp.Frame) []stomp.Frame {
	f.CRLF = c.manners.Has("crlf")
	if c.manners.Has("repeats-headers") && f.Has(stomp.HeaderReceipt) {
		f = f.With(stomp.HeaderReceipt, "repeated")
	}
	if c.manners.Has("repeats-headers") && f.Has(historyHeader) {
		f = f.With(historyHeader, "repeated")
	}
	if c.manners.Has("pads") && f.Command != stomp.Disconnect {
		return []stomp.Frame{f, {CRLF: f.CRLF}, {}}
	}
	return []stomp.Frame{f}
}

const neverCommitted = "a message that is never committed"

// sendNeverCommitted sends a message in a transaction of its own, which stays open.
func (c *historyClient) sendNeverCommitted(q queue) {
	id := c.s.newID("t")
	c.peer.send(begin(id), q.sendFrame(neverCommitted, stomp.HeaderTransaction, id))
}

// unusualHeaders are the names and values that each manner adds to a SEND, with the rule that keeps them as they are.
var unusualHeaders = map[string]struct {
	rule  string
	pairs []string
}{
	"escaped": {"STOMP-value-encoding-1", []string{"colon", "a:b", "line-feed", "a\nb", "backslash", `a\n\`}},
	"spaced":  {"STOMP-value-encoding-4", []string{"spaced", " a b "}},
	"wide":    {"STOMP-value-encoding-5", []string{"wide", "é€𝄞"}},
	"cased":   {"STOMP-frames-4", []string{"Colour", "red", "colour", "green"}},
}

// sendFrameOf returns a message's SEND, and adds to the message's body what its step asks for.
func (c *historyClient) sendFrameOf(m *queues.Message) stomp.Frame {
	manner := m.Step.Text("body")
	m.Body = append(m.Body, map[string]string{"binary": " \x00\xff\xce\r\n", "wide": " é€𝄞\r\n"}[manner]...)
	f := c.queues[m.Key].sendFrame(string(m.Body), unusualHeaders[m.Step.Text("headers")].pairs...)
	switch manner {
	case "binary":
		f = f.Set(stomp.HeaderContentType, "application/octet-stream")
	case "uncounted":
		f = f.Without(stomp.HeaderContentLength)
	}
	if m.Header != "" {
		f = f.With(historyHeader, m.Header)
	}
	return f
}

// compare judges the headers of a MESSAGE.
func (c *historyClient) compare(m *queues.Message, f stomp.Frame) *reports.Failure {
	failure := func(rule, acceptable, name string) *reports.Failure {
		return &reports.Failure{Requirement: rule, Acceptable: acceptable, Seen: "a MESSAGE whose " + name + " is " + codec.Brief(f.Get(name))}
	}
	id, named := f.Lookup(stomp.HeaderMessageID)
	if other := c.named[id]; named && other != nil && other != m && other.Key == m.Key {
		return failure("STOMP-message-4", "a message-id that no other message has had", stomp.HeaderMessageID)
	}
	c.named[id] = m
	unusual := unusualHeaders[m.Step.Text("headers")]
	for pair := range slices.Chunk(unusual.pairs, 2) {
		if f.Get(pair[0]) != pair[1] {
			return failure(unusual.rule, "the header "+pair[0]+" as it was sent, "+codec.Brief(pair[1]), pair[0])
		}
	}
	switch {
	case m.Step.Text("headers") != "standard":
	case !strings.Contains(f.Get(stomp.HeaderContentType), "/"):
		return failure("STOMP-content-type-1", "a content-type, as the SEND had one", stomp.HeaderContentType)
	case c.peer.version == stomp.V12 && f.Get(stomp.HeaderDestination) != c.queues[m.Key].name:
		return failure("STOMP-message-2", "the destination as the SEND wrote it", stomp.HeaderDestination)
	}
	return nil
}
