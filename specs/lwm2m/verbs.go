package lwm2m

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	carrier "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// peer is our end of one connection, in either role. CoAP's reference endpoint speaks on it.
type peer struct {
	*carrier.Endpoint
	s    *session
	conn *netem.Conn
	// silent lets the target's requests go unacknowledged.
	silent bool
}

// start puts a new endpoint on the connection, which knows nothing of its past.
func (p *peer) start(conn *netem.Conn, serve func(*request)) {
	p.conn, p.Endpoint = conn, p.s.newEndpoint(conn, serve)
}

func (s *session) newEndpoint(port netem.Port, serve func(*request)) *carrier.Endpoint {
	return carrier.NewEndpoint(s, port, s.config(func(x *carrier.Exchange) {
		serve(&request{lwm2m.Classify(s.Target.Side, &x.Request), x.Request, x, s.Now()})
	}))
}

// Receive implements [netem.Handler].
func (p *peer) Receive(packet []byte) {
	m, err := coap.UDP.Parse(packet)
	ignored := p.silent && err == nil && m.Code.IsRequest()
	if p.Endpoint != nil && !ignored {
		p.Endpoint.Receive(packet)
	}
}

// Closed implements [netem.Handler].
func (p *peer) Closed(why error) {
	if p.Endpoint != nil {
		p.Endpoint.Closed(why)
	}
}

// request is one of the target's.
type request struct {
	lwm2m.Request
	m  coap.Message
	x  *carrier.Exchange
	at time.Duration
}

// reply is how a request of ours ended.
type reply struct {
	coap.Message
	err error
	at  time.Duration
}

func (r reply) is(codes ...coap.Code) bool { return r.err == nil && slices.Contains(codes, r.Code) }
func (r reply) succeeded() bool            { return r.err == nil && r.Code.IsSuccess() }
func (r reply) refused() bool              { return r.err == nil && r.Code.IsError() }

func (r reply) String() string {
	if r.err != nil {
		return r.err.Error()
	}
	return r.Code.String()
}

// call is a request of ours. Until it has ended, its reply is a timeout.
type call struct {
	*carrier.Call
	reply reply
	ended bool
}

// send starts a request.
func (p *peer) send(m coap.Message) *call {
	c := &call{reply: reply{err: carrier.ErrTimeout}}
	c.Call = p.Request(m, func(m coap.Message, err error) { c.reply, c.ended = reply{m, err, p.s.Now()}, true })
	return c
}

// exchange makes a request, and waits for its end.
func (p *peer) exchange(m coap.Message) reply {
	const bytesPerSecond = 256 // at least, for a body in blocks
	c := p.send(m)
	defer c.Cancel()
	p.s.listen(p.s.Patience()+time.Duration(len(m.Payload)/bytesPerSecond)*time.Second, func() bool { return c.ended })
	return c.reply
}

// listen waits until done reports true, or for limit, and returns which. It stops early if the client is a command that has ended.
func (s *session) listen(limit time.Duration, done func() bool) bool {
	s.Wait(limit, func() bool { return done() || s.Exited() })
	return done()
}

// assumeSuccess ends the spec without a verdict unless a step that only prepares has succeeded. what completes "needed to ...".
func (s *session) assumeSuccess(r reply, what string) reply {
	s.Assume(r.succeeded(), "to "+what, "%v", r)
	return r
}

// expectAnswer requires a request that is on trial to be answered, with any code.
func (s *session) expectAnswer(r reply) reply {
	s.Require(r.err == nil, "a response", "%v", r)
	return r
}

// sighting is a message at our socket.
type sighting struct {
	coap.Message
	at time.Duration
}

// match picks messages.
type match = func(*coap.Message) bool

func is(from codec.Side, op lwm2m.Operation) match {
	return func(m *coap.Message) bool { return lwm2m.Classify(from, m).Op == op }
}

func isRequest(m *coap.Message) bool { return m.Code.IsRequest() }

// seen returns the target's messages that match, those that a fault of ours then dropped included.
func (s *session) seen(match match) []sighting { return s.seenFrom(s.Target.Side, match) }

func (s *session) seenFrom(from codec.Side, match match) (all []sighting) {
	for _, e := range s.Events() {
		if e.Kind != netem.Packet || e.From != from {
			continue
		}
		if m, err := coap.UDP.Parse(e.Data); err == nil && match(&m) {
			all = append(all, sighting{m, e.At})
		}
	}
	return all
}

// aim picks a side's messages for a fault.
func aim(from codec.Side, match match) netem.Aim {
	return netem.From(from, "").Where(func(packet []byte) bool {
		m, err := coap.UDP.Parse(packet)
		return err == nil && match(&m)
	})
}
