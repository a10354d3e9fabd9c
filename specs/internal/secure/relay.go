package secure

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
)

// datagram is one that reached the relay.
type datagram struct {
	from      codec.Side
	flight    flight
	records   []record
	bytes     []byte
	at        time.Duration
	resent    bool // its first message has come before
	handshake *progress
	port      netem.Port // of the relay, on which it came
}

// relay stands between our end of DTLS and the target, beneath DTLS. A server sees one address, whichever client of ours is behind it.
type relay struct {
	// intercept, if set, reports true to keep a datagram from being passed on.
	intercept func(datagram) bool

	s            *session
	target, ours codec.Side
	*path        // the one in use: a device may have several ports
	paths        []*path
	pinned       bool // the device's other ports are of no interest
	seen         []datagram
	gone         error
	leaving      bool // the spec is over, and every client may say goodbye

	attempt    *attempt // the latest
	answerSize int      // if set, the target's longer datagrams are no answers
}

// path is the relay's two ends for one port of the client.
type path struct {
	ends      [2]netem.Port // toward each side
	handshake *progress     // the latest
}

// relay puts a relay in front of the target, through which the session's connections go from now on.
func (s *session) relay() *relay {
	if s.Target.Reference {
		s.NA("the reference has no DTLS")
	}
	r := &relay{s: s, target: s.Target.Side, ours: s.Target.Side.Other(), path: &path{handshake: newProgress()}}
	s.Target = new(*s.Target)
	s.Target.Endpoint.HandshakeTime, s.Target.Nodes = netem.LongestHandshake, nil
	if r.target == codec.Client {
		s.Interpose(r.joinDevice)
	} else {
		r.joinServer()
	}
	return r
}

func (r *relay) joinDevice(device, listener *netem.Conn) {
	p := &path{ends: [2]netem.Port{codec.Client: device, codec.Server: listener}, handshake: newProgress()}
	r.paths = append(r.paths, p)
	device.Handle(&relayEnd{r, p, codec.Client, device})
	listener.Handle(&relayEnd{r, p, codec.Server, listener})
	r.s.CaptureDTLS(device)
}

func (r *relay) joinServer() {
	s, e := r.s, &r.s.Target.Endpoint
	s.server = netem.Endpoint{Transport: netem.UDP, Address: e.Address}
	address, _ := url.Parse(s.Serve("relay", func(c *netem.Conn) netem.Handler { // it is our own
		r.ends[codec.Client], r.handshake = c, newProgress()
		return &relayEnd{r, r.path, codec.Client, c}
	}))
	r.rebind()
	e.TLS = cmp.Or(e.TLS, new(tls.Config)).Clone()
	e.TLS.ServerName, e.Address = cmp.Or(e.TLS.ServerName, s.Target.Host), address.Host
}

// newPort opens another port toward the server. What comes to it is passed on like the rest.
func (r *relay) newPort() netem.Port {
	s, secure := r.s, r.s.Target.Endpoint
	end := &relayEnd{relay: r, on: r.path, side: codec.Server}
	s.Target.Endpoint = s.server
	conn := s.DialAside(s.Target, nil, end)
	s.Target.Endpoint, end.port = secure, conn
	s.CaptureDTLS(conn)
	s.Await(func() bool { return conn.Opened() || conn.Ending() })
	return conn
}

// rebind does what a NAT does after a silence: the server sees the client on another port from now on.
func (r *relay) rebind() { r.ends[codec.Server] = r.newPort() }

// changePort is [relay.rebind] for a new client, to which nothing that is meant for the last one may come.
func (r *relay) changePort() {
	r.ends[codec.Server].Close()
	r.rebind()
}

type relayEnd struct {
	relay *relay
	on    *path
	side  codec.Side
	port  netem.Port
}

// mostDatagrams bounds what a relay keeps.
const mostDatagrams = 1000

func (e *relayEnd) Receive(data []byte) {
	r, to := e.relay, e.on.ends[e.side.Other()]
	switch {
	case e.side == codec.Client && e.port != e.on.ends[codec.Client] && !r.leaving: // a newer client of ours has its place
		return
	case r.pinned && e.on != r.path:
	case len(r.seen) >= mostDatagrams:
		r.s.Abort(errors.New("the target floods us"))
		return
	case !r.passes(e.read(data)):
		return
	}
	if to != nil {
		to.Send(data)
	}
}

func (e *relayEnd) read(data []byte) datagram {
	r, p := e.relay, e.on
	d := datagram{from: e.side, bytes: slices.Clone(data), at: r.s.Now(), port: e.port}
	d.records = parseRecords(data, len(p.handshake.latestHello(e.side.Other()).id))
	if e.side == r.target && len(d.records) > 0 && p.handshake.superseded(d.records[0]) {
		p.handshake = newProgress()
	}
	d.handshake = p.handshake
	d.flight, d.resent = p.handshake.read(d.from, d.records)
	r.path, r.seen = p, append(r.seen, d)
	return d
}

func (r *relay) passes(d datagram) bool {
	if r.intercept != nil && r.intercept(d) {
		r.s.Step("DTLS: the %v sends %v, which we intercept", d.from, d.flight)
		return false
	}
	if d.flight != applicationData {
		r.s.Step("DTLS: the %v sends %v", d.from, d.flight)
	}
	return true
}

func (e *relayEnd) Closed(why error) {
	if e.side == codec.Server && e.relay.target == codec.Server && !errors.Is(why, netem.ErrClosed) {
		e.relay.gone = why
	}
}

// send gives the target each record in a datagram of its own.
func (r *relay) send(records ...record) {
	for _, record := range records {
		r.ends[r.target].Send(record.bytes())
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

// alerted reports whether the target has sent an alert since the latest handshake began.
func (r *relay) alerted() bool {
	return slices.ContainsFunc(r.sent(r.target, alert), func(d datagram) bool { return d.handshake == r.handshake })
}

// leave lets a connection's close_notify through, so that the target can free the association.
func (r *relay) leave(conn netem.Port) {
	intercept, leaving := r.intercept, r.leaving
	r.intercept, r.leaving = nil, true
	before := len(r.seen)
	conn.Close()
	r.s.Wait(r.s.Quiet()/4, func() bool {
		return slices.ContainsFunc(r.seen[before:], func(d datagram) bool { return d.from == r.ours && d.flight >= applicationData })
	})
	r.intercept, r.leaving = intercept, leaving
}
