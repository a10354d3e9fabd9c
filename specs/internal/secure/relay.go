package secure

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net/url"
	"time"

	"github.com/pion/dtls/v3/pkg/protocol"
	"github.com/pion/dtls/v3/pkg/protocol/handshake"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
)

// datagram is one that reached the relay.
type datagram struct {
	from    codec.Side
	flight  flight
	records []record
	bytes   []byte
	at      time.Duration
	resent  bool // its first message has come before
}

// relay stands between our DTLS client and the target, beneath DTLS. The target sees one address, whichever client of ours is behind it.
type relay struct {
	// intercept, if set, reports true to keep a datagram from being passed on.
	intercept func(datagram) bool

	s        *session
	ends     [2]netem.Port // toward each side
	seen     []datagram
	messages map[messageID]bool
	gone     error
	leaving  bool // the spec is over, and every client may say goodbye
}

// messageID is what stays the same when a record of the handshake is resent.
type messageID struct {
	from    codec.Side
	kind    protocol.ContentType
	message handshake.Header
}

// relay puts a relay in front of the target, through which the session's connections go from now on.
func (s *session) relay() *relay {
	r := &relay{s: s}
	secure, plain := *s.Target, *s.Target
	plain.Endpoint.Secure = false
	s.Target = &plain
	address, _ := url.Parse(s.Serve("relay", func(c *netem.Conn) netem.Handler { // it is our own
		r.ends[codec.Client], r.messages = c, map[messageID]bool{}
		return relayEnd{r, codec.Client, c}
	}))
	r.ends[codec.Server] = s.DialAside(nil, relayEnd{relay: r, side: codec.Server})

	e := &secure.Endpoint
	e.TLS = cmp.Or(e.TLS, new(tls.Config)).Clone()
	e.TLS.ServerName = cmp.Or(e.TLS.ServerName, secure.Host)
	e.Address, e.HandshakeTime, secure.Nodes = address.Host, netem.LongestHandshake, nil
	s.Target = &secure
	return r
}

type relayEnd struct {
	*relay
	side codec.Side
	port netem.Port
}

// mostDatagrams bounds what a relay keeps.
const mostDatagrams = 1000

func (e relayEnd) Receive(data []byte) {
	if e.side == codec.Client && e.port != e.ends[codec.Client] && !e.leaving { // a newer client has its place
		return
	}
	if len(e.seen) >= mostDatagrams {
		e.s.Abort(errors.New("the target floods us"))
		return
	}
	d := datagram{from: e.side, records: parseRecords(data), bytes: append([]byte(nil), data...), at: e.s.Now()}
	if len(d.records) > 0 {
		d.flight = d.records[0].flight(d.from)
	}
	for i, r := range d.records {
		if id := (messageID{d.from, r.ContentType, r.message}); e.messages != nil {
			d.resent = d.resent || i == 0 && e.messages[id]
			e.messages[id] = true
		}
	}
	e.seen = append(e.seen, d)
	switch {
	case e.intercept != nil && e.intercept(d):
		e.s.Step("DTLS: the %v sends %v, which we intercept", d.from, d.flight)
		return
	case d.flight != applicationData:
		e.s.Step("DTLS: the %v sends %v", d.from, d.flight)
	}
	if to := e.ends[d.from.Other()]; to != nil {
		to.Send(data)
	}
}

func (e relayEnd) Closed(why error) {
	if e.side == codec.Server {
		e.gone = why
	}
}

// send gives the target each record in a datagram of its own.
func (r *relay) send(records ...record) {
	for _, record := range records {
		r.ends[codec.Server].Send(record.bytes())
	}
}

// sent returns the datagrams of a flight that one side has sent.
func (r *relay) sent(from codec.Side, f flight) (found []datagram) {
	for _, d := range r.seen {
		if d.from == from && d.flight == f {
			found = append(found, d)
		}
	}
	return found
}

// answers is how many datagrams of application data the target has sent.
func (r *relay) answers() int { return len(r.sent(codec.Server, applicationData)) }

// alerted reports whether the target has sent an alert.
func (r *relay) alerted() bool { return len(r.sent(codec.Server, alert)) > 0 }

// client is a DTLS client of ours that has nothing to say.
type client struct {
	conn *netem.Conn
	why  error
}

func (*client) Receive([]byte)     {}
func (c *client) Closed(why error) { c.why = why }

// start begins a handshake, and does not wait for it.
func (r *relay) start(label string) *client {
	c := new(client)
	r.s.Dialer(label, func(conn *netem.Conn) { c.conn = conn })(c)
	r.s.Defer(func() { r.leave(c.conn) })
	return c
}

// leave lets a connection's close_notify through, so that the target can free the association.
func (r *relay) leave(conn netem.Port) {
	r.intercept, r.leaving = nil, true
	alerts := len(r.sent(codec.Client, alert))
	conn.Close()
	r.s.Wait(r.s.Quiet()/4, func() bool { return len(r.sent(codec.Client, alert)) > alerts })
}

// await waits for something that a handshake leads to, unless that ends first.
func (r *relay) await(c *client, d time.Duration, done func() bool) bool {
	r.s.Wait(d, func() bool { return done() || c.why != nil || r.gone != nil })
	r.s.Assume(r.gone == nil, "a target that listens", "%v", r.gone)
	return done()
}

// tryHandshake reports whether a new client's handshake succeeds, or else how far it got.
func (r *relay) tryHandshake(label string) (ok bool, seen string) {
	before := len(r.seen)
	c := r.start(label)
	if r.await(c, r.s.Patience(), c.conn.Opened) {
		return true, ""
	}
	seen = "it sent nothing"
	for _, d := range r.seen[before:] {
		if d.from == codec.Server {
			seen = "the last that it sent was " + d.flight.String()
		}
	}
	if c.why != nil {
		return false, seen + "; " + c.why.Error()
	}
	return false, seen + ", and no handshake was complete after " + r.s.Patience().String()
}

// expectHandshake requires a handshake to succeed although meddle is given each datagram of one flight.
// Like intercept, that reports true to keep the datagram from being passed on.
func (r *relay) expectHandshake(f flight, meddle func(datagram) bool) {
	var met bool
	r.intercept = func(d datagram) bool {
		met = met || d.flight == f
		return d.flight == f && meddle(d)
	}
	ok, seen := r.tryHandshake("client")
	if !met && ok {
		r.s.NA("its handshake has no %v", f)
	}
	r.s.Assume(met, f.String(), "%s", seen)
	r.s.Require(ok, "a complete handshake", "%s", seen)
}

// login logs in through the relay, and shows that the target answers what the returned function asks.
func (r *relay) login() (ask func()) {
	patient := r.s.Target
	prompt := *patient
	prompt.Endpoint.HandshakeTime = r.s.Patience()
	r.s.Target = &prompt
	var conn netem.Port
	r.s.Defer(func() {
		if conn != nil {
			r.leave(conn)
		}
	})
	conn, ask = r.s.logIn(r.s.Session)
	r.s.Target = patient
	r.s.Assume(r.answered(ask), "an answer over DTLS", "none")
	return ask
}

// answered asks a few times, as a datagram may be lost, and reports whether the target answers.
func (r *relay) answered(ask func()) bool {
	const tries = 4
	before := r.answers()
	for range tries {
		ask()
		if r.s.Wait(r.s.Patience()/tries, func() bool { return r.answers() > before }) {
			break
		}
	}
	return r.answers() > before
}

// withhold returns the record of a question, which the target has not been given. No answer is outstanding by then.
func (r *relay) withhold(ask func()) record {
	r.s.Sleep(r.s.Quiet() / 2)
	var held []record
	r.intercept = func(d datagram) bool {
		if d.from == codec.Client && d.flight == applicationData {
			held = d.records
			return true
		}
		return false
	}
	ask()
	r.s.Assume(r.s.Await(func() bool { return held != nil }), "a record of ours", "none, as the association has ended")
	r.intercept = nil
	return held[0]
}

// provokes gives the target a record, and reports whether application data comes back within d.
func (r *relay) provokes(question record, d time.Duration) bool {
	before := r.answers()
	r.send(question)
	return r.s.Wait(d, func() bool { return r.answers() > before })
}
