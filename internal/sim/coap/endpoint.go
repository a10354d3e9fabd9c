// Package coap is the reference implementation of CoAP.
//
// An [Endpoint] is one end of one connection, and is client and server at once:
// it makes requests and observes, and hands the requests that arrive to a
// [Handler]. Retransmission, deduplication, block-wise transfer and the signals
// of a stream happen inside it. The reference peers are built on it.
package coap

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// Why a request got no response. When the connection ends, the error is netem's.
var (
	ErrTimeout     = errors.New("no answer in time")
	ErrRejected    = errors.New("rejected with a Reset")
	ErrBadResponse = errors.New("the response cannot be processed")
	errBusy        = errors.New("too many messages are waiting to be sent")
)

// Config sets up an [Endpoint]. Only Rand is needed.
type Config struct {
	Rand       *rand.Rand
	Handler    Handler         // with none, every request draws 5.01
	Parameters coap.Parameters // by default, the RFC's
	BlockSize  int             // a power of two from 16 to 1,024, which is the default
	MaxBody    int             // the largest body that is put together from blocks; by default 1 MiB

	// Understands names critical options, beyond the codec's, that the user of the endpoint acts on.
	Understands func(m *coap.Message, n coap.Number) bool
	// Reregister renews an observation when its latest notification has gone stale.
	Reregister bool
	// Closed is told when the connection has ended.
	Closed func(why error)

	// Token makes the tokens of requests; by default, 6 random bytes.
	Token func() []byte
	// Backoff returns the schedule of one Confirmable message; by default, that of RFC 7252, 4.2.
	Backoff func(p coap.Parameters, r *rand.Rand) sim.Schedule

	leisure time.Duration // within which a request to a group is answered
}

// Endpoint is one end of a connection. It implements [netem.Handler]. Messages
// that it hands out are the receiver's to keep; it keeps those that it is given.
type Endpoint struct {
	cfg    Config
	clock  netem.Clock
	port   netem.Port
	format coap.Format
	buffer []byte
	ended  error

	transmitter
	received duplicates
	peer     capabilities

	pending   map[string]*pending // our requests, by token
	observers []*Observer
	sequence  uint32 // of our notifications
	uploads   transfers
	downloads transfers
}

// formatOf returns the wire format of a connection.
func formatOf(info *netem.Info) coap.Format {
	return coap.Format{Stream: info.Transport != netem.UDP, WebSocket: info.Transport == netem.WebSocket}
}

// NewEndpoint returns the endpoint of a connection. On a stream it sends its CSM.
func NewEndpoint(clock netem.Clock, port netem.Port, cfg Config) *Endpoint {
	cfg.Parameters = cmp.Or(cfg.Parameters, coap.DefaultParameters)
	cfg.BlockSize, cfg.MaxBody = cmp.Or(cfg.BlockSize, 1024), cmp.Or(cfg.MaxBody, 1<<20)
	if cfg.Backoff == nil {
		cfg.Backoff = exponential
	}
	if cfg.Token == nil {
		cfg.Token = func() []byte { return binary.BigEndian.AppendUint64(nil, cfg.Rand.Uint64())[:6] }
	}
	e := &Endpoint{cfg: cfg, clock: clock, port: port, format: formatOf(port.Info()), pending: map[string]*pending{}}
	e.lastID, e.sequence = uint16(cfg.Rand.Uint32()), cfg.Rand.Uint32N(1<<16)
	if e.format.Stream {
		e.greet()
	}
	return e
}

// Port returns the connection.
func (e *Endpoint) Port() netem.Port { return e.port }

// Rebind moves the endpoint, with all that is under way, to another connection of
// the same transport. The caller routes that connection's packets to it, and no longer the old one's.
func (e *Endpoint) Rebind(port netem.Port) { e.port = port }

// Receive implements [netem.Handler].
func (e *Endpoint) Receive(packet []byte) {
	m, err := e.format.Parse(packet)
	e.heard, e.heardAt = true, e.clock.Now()
	switch {
	case e.ended != nil:
	case e.format.Stream:
		e.receiveFrame(m, err)
	case e.port.Info().GroupIn:
		e.receiveFromGroup(m, err)
	case len(packet) < 4 || codec.RuleOf(err) == coap.RuleVersion:
	case m.Type.IsReply():
		if err == nil {
			e.receiveReply(m)
		}
	case err != nil || m.Code == coap.Empty:
		e.write(coap.Message{Type: coap.RST, ID: m.ID})
	case e.repeat(m):
	case m.Code.IsRequest():
		e.serve(m, false)
	default:
		e.receiveResponse(m)
	}
}

// Closed implements [netem.Handler]. It fails what was under way.
func (e *Endpoint) Closed(why error) {
	if e.ended != nil {
		return
	}
	e.ended = why
	for _, t := range slices.Concat(e.queue, e.inFlight) {
		e.finish(t, why)
	}
	e.failPending(why)
	for _, o := range slices.Clone(e.observers) {
		o.Stop()
	}
	if e.cfg.Closed != nil {
		e.cfg.Closed(why)
	}
}

// Close ends the connection.
func (e *Endpoint) Close() { e.port.Close() }

// write puts a message on the wire. The bytes that it returns last until the next one.
func (e *Endpoint) write(m coap.Message) []byte {
	e.buffer = e.format.Append(e.buffer[:0], &m)
	e.port.Send(e.buffer)
	return e.buffer
}

// sift drops the options of m that are known but unusable, and returns the
// first critical one that is not understood (RFC 7252, 5.4).
func (e *Endpoint) sift(m *coap.Message) (critical coap.Number, found bool) {
	kept := make(coap.Options, 0, len(m.Options))
	for i, o := range m.Options {
		unknown := coap.Define(m.Code, o.Number) == nil
		switch {
		case m.Recognised(i), unknown && (!o.Number.Critical() || e.cfg.Understands != nil && e.cfg.Understands(m, o.Number)):
			kept = append(kept, o)
		case o.Number.Critical():
			return o.Number, true
		}
	}
	m.Options = kept
	return 0, false
}

// szx is the exponent of the largest block that we prefer and the peer can take.
func (e *Endpoint) szx() uint8 {
	const headers = 128 // what RFC 7252, 4.6 leaves for all but the payload
	szx := uint8(coap.MaxSZX)
	for szx > 0 && (16<<szx > e.cfg.BlockSize || e.format.Stream && 16<<szx+headers > e.peer.maxMessage) {
		szx--
	}
	return szx
}

// between returns a random duration from least up to most.
func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Float64()*float64(most-least))
}
