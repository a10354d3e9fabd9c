package coap

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// peer is our end of a connection, driven message by message. Left to itself it
// acknowledges responses, answers pings, and repeats its reply to a duplicate.
// Only the first copy of a message reaches the mailbox; all of them are in the log.
type peer struct {
	*specs.Mailbox[coap.Message]
	// withhold leaves Confirmable responses for the spec to answer.
	withhold bool
	// serve, if set, sees each new request, and reports true if it has dealt with it.
	serve func(coap.Message) bool
	// endpoint, if set, is the reference client, which then makes the peer's requests.
	endpoint *peers.Endpoint
	// pace is how long a device took to ask for the latest block that it went on to.
	pace time.Duration

	s       *session
	log     []letter
	lastID  uint16
	stamped map[uint16]bool
	replies map[uint32][]byte // by the digest of the message answered; nil until it is
	maxSize int               // the Max-Message-Size that the target has stated, or 0
}

type letter = specs.Letter[coap.Message]

func (s *session) newPeer() *peer {
	p := &peer{
		Mailbox: specs.NewMailbox(s.Session, s.format.Parse), s: s,
		lastID: uint16(s.Fresh().Uint32()), stamped: map[uint16]bool{}, replies: map[uint32][]byte{},
	}
	p.Intercept, p.Refuses, p.Show = p.intercept, is(coap.Abort), s.show
	return p
}

// dial connects to a server, and sends nothing.
func (s *session) dial(label string, faults ...*netem.Fault) *peer {
	p := s.newPeer()
	p.Dial(label, faults...)
	return p
}

// login connects to a server, and on a stream sends a CSM.
func (s *session) login(label string, faults ...*netem.Fault) *peer {
	return s.dial(label, faults...).greet()
}

// greet sends a CSM on a stream. With no larger size declared, bodies come in blocks as they do over UDP.
func (p *peer) greet() *peer {
	if p.s.format.Stream {
		p.write(coap.Message{Code: coap.CSM}.With(coap.BlockWiseTransfer.Bytes(nil)))
	}
	return p
}

func (p *peer) intercept(m coap.Message) bool {
	if len(p.log) < memory.MaxEvents {
		p.log = append(p.log, letter{Packet: m, At: p.s.Now()})
	}
	if size, stated := m.Options.Uint(coap.MaxMessageSize); stated && m.Code == coap.CSM {
		p.maxSize = int(min(size, 1<<30))
	}
	if p.endpoint != nil {
		p.endpoint.Receive(p.s.format.Encode(withoutUnusable(m)))
		return true
	}
	if !p.s.format.Stream && !m.Type.IsReply() {
		if reply, again := p.replies[digest(&m)]; again {
			if reply != nil {
				p.Send(reply)
			}
			return true
		}
		p.replies[digest(&m)] = nil
	}
	switch {
	case m.Code == coap.Ping:
		p.write(coap.Message{Code: coap.Pong, Token: m.Token})
	case m.Code.IsRequest():
		return p.serve != nil && p.serve(m)
	case !p.confirmable(m):
	case m.Code == coap.Empty:
		p.reset(m)
	case !p.withhold:
		p.acknowledge(m)
	}
	return false
}

// withoutUnusable drops the options for which a client would reject a message. The monitor reports them, and the spec can go on.
func withoutUnusable(m coap.Message) coap.Message {
	var kept coap.Options
	for i, o := range m.Options {
		if m.Recognised(i) || !o.Number.Critical() {
			kept = append(kept, o)
		}
	}
	m.Options = kept
	return m
}

func (p *peer) confirmable(m coap.Message) bool { return !p.s.format.Stream && m.Type == coap.CON }

// fits reports whether a message is within the size that the target has stated.
func (p *peer) fits(m coap.Message) bool {
	return p.maxSize == 0 || len(p.s.format.Encode(m)) <= p.maxSize
}

// write sends a message exactly as it is.
func (p *peer) write(m coap.Message) { p.Send(p.s.format.Encode(m)) }

// stamp gives a message the next Message ID and, if it is a request with none, a token.
func (p *peer) stamp(m coap.Message) coap.Message {
	p.lastID++
	p.stamped[p.lastID] = true
	m.ID = p.lastID
	if m.Token == nil && (m.Code.IsRequest() || m.Code == coap.Ping) {
		m.Token = p.s.newToken()
	}
	return m
}

func (s *session) newToken() []byte { return chance.Bytes(s.Rand, 4) }

// send stamps a message and sends it once.
func (p *peer) send(m coap.Message) coap.Message {
	m = p.stamp(m)
	p.write(m)
	return m
}

// reply sends an Acknowledgement or a Reset for a message, and again for each later copy of it.
func (p *peer) reply(to, reply coap.Message) {
	reply.ID = to.ID
	data := p.s.format.Encode(reply)
	p.replies[digest(&to)] = data
	p.Send(data)
}

// acknowledge sends an Empty Acknowledgement if the message is Confirmable.
func (p *peer) acknowledge(m coap.Message) {
	if p.confirmable(m) {
		p.reply(m, coap.Message{Type: coap.ACK})
	}
}

// reset rejects a message.
func (p *peer) reset(m coap.Message) { p.reply(m, coap.Message{Type: coap.RST}) }

// drain forgets the messages that have not been taken.
func (p *peer) drain() { p.TakeAll(nil) }

// logged returns the messages, copies included, that match and came at or after a time.
func (p *peer) logged(from time.Duration, match match) []letter {
	var found []letter
	first, _ := slices.BinarySearchFunc(p.log, from, func(l letter, at time.Duration) int { return cmp.Compare(l.At, at) })
	for _, l := range p.log[first:] {
		if match(l.Packet) {
			found = append(found, l)
		}
	}
	return found
}

// retransmit sends a Confirmable datagram, and again with back-off, until its answer comes or limit has passed.
func (p *peer) retransmit(data []byte, limit time.Duration, answer match) (coap.Message, bool) {
	schedule := sim.Doubling(p.s.parameters.ACKTimeout*5/4, p.s.parameters.MaxRetransmit)
	defer sim.Retransmit(p.s, schedule, func(int) { p.Send(data) }, nil).Stop()
	return p.Within(limit, answer)
}

// confirm sends a stamped Confirmable message until its Acknowledgement or Reset comes.
func (p *peer) confirm(m coap.Message) (coap.Message, bool) {
	return p.retransmit(p.s.format.Encode(m), p.s.Patience(), p.replyTo(m))
}

// expectReply is [peer.confirm] for a message that is on trial. It returns the Acknowledgement or Reset.
func (p *peer) expectReply(m coap.Message) coap.Message {
	got, came := p.confirm(m)
	seen := p.Silence()
	if other, ok := p.Take(either(ofType(coap.ACK, coap.RST), responseTo(m))); ok {
		seen = p.s.show(other)
	}
	p.s.Require(came, fmt.Sprintf("an Acknowledgement or a Reset with the Message ID %d", m.ID), "%s", seen)
	p.s.endIfBusy(got)
	return got
}

// expectAcknowledgement sends a stamped Confirmable message, which the target must acknowledge.
func (p *peer) expectAcknowledgement(m coap.Message) coap.Message {
	got := p.expectReply(m)
	p.s.Expect(got).To(p.s.haveType(coap.ACK))
	return got
}

func as(kind coap.Type, m coap.Message) coap.Message {
	m.Type = kind
	return m
}

// Options from the experimental range, which no target knows (RFC 7252, 12.2).
const (
	unknownElective coap.Number = 65000
	unknownCritical coap.Number = 65001
	unknownUnsafe   coap.Number = 65002
)
