package coap

import (
	"bytes"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/vectors"
)

// Peer is our end of a connection, driven message by message. Left to itself it
// acknowledges responses, answers pings, and repeats its reply to a duplicate.
// Only the first copy of a message reaches the mailbox; all of them are in the log.
type Peer struct {
	*specs.Mailbox[coap.Message]
	// Withhold leaves Confirmable responses for the spec to answer.
	Withhold bool

	s       *Session
	log     []specs.Letter[coap.Message]
	lastID  uint16
	stamped map[uint16]bool
	replies map[uint32][]byte // by the digest of the message answered; nil until it is
	// serve, if set, sees each new request, and reports true if it has dealt with it.
	serve func(coap.Message) bool
}

func (s *Session) newPeer() *Peer {
	p := &Peer{Mailbox: specs.NewMailbox(s.Session, s.format.Parse), s: s, lastID: uint16(s.Fresh().Uint32()), replies: map[uint32][]byte{}}
	p.stamped = map[uint16]bool{}
	p.Intercept = p.intercept
	return p
}

// Client connects to a server.
func (s *Session) Client(faults ...*netem.Fault) *Peer { return s.connect("client", faults...) }

func (s *Session) connect(label string, faults ...*netem.Fault) *Peer {
	p := s.newPeer()
	p.Dial(label, faults...)
	return p.greet()
}

// greet sends a CSM on a stream. With no larger size declared, bodies come in blocks as they do over UDP.
func (p *Peer) greet() *Peer {
	if p.s.format.Stream {
		p.Write(coap.Message{Code: coap.CSM}.With(coap.BlockWiseTransfer.Bytes(nil)))
	}
	return p
}

func (p *Peer) intercept(m coap.Message) bool {
	if len(p.log) < netem.MaxEvents {
		p.log = append(p.log, specs.Letter[coap.Message]{Packet: m, At: p.s.Now()})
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
		p.Write(coap.Message{Code: coap.Pong, Token: m.Token})
	case m.Code.IsRequest():
		return p.serve != nil && p.serve(m)
	case !p.confirmable(m):
	case m.Code == coap.Empty:
		p.Reset(m)
	case !p.Withhold:
		p.Acknowledge(m)
	}
	return false
}

func (p *Peer) confirmable(m coap.Message) bool { return !p.s.format.Stream && m.Type == coap.CON }

// Write sends a message exactly as it is.
func (p *Peer) Write(m coap.Message) { p.Send(p.s.format.Encode(m)) }

// Stamp gives a message the next Message ID and, if it is a request with none, a token.
func (p *Peer) Stamp(m coap.Message) coap.Message {
	p.lastID++
	p.stamped[p.lastID] = true
	if m.ID = p.lastID; m.Token == nil && (m.Code.IsRequest() || m.Code == coap.Ping) {
		m.Token = vectors.Bytes(p.s.Rand, 4)
	}
	return m
}

// Emit stamps a message and sends it once.
func (p *Peer) Emit(m coap.Message) coap.Message {
	m = p.Stamp(m)
	p.Write(m)
	return m
}

// Reply sends an Acknowledgement or a Reset for a message, and again for each later copy of it.
func (p *Peer) Reply(to, reply coap.Message) {
	reply.ID = to.ID
	data := p.s.format.Encode(reply)
	p.replies[digest(&to)] = data
	p.Send(data)
}

// Acknowledge sends an Empty Acknowledgement if the message is Confirmable.
func (p *Peer) Acknowledge(m coap.Message) {
	if p.confirmable(m) {
		p.Reply(m, coap.Message{Type: coap.ACK})
	}
}

// Reset rejects a message.
func (p *Peer) Reset(m coap.Message) { p.Reply(m, coap.Message{Type: coap.RST}) }

type match = func(coap.Message) bool

func (p *Peer) replyTo(m coap.Message) match {
	return func(got coap.Message) bool { return !p.s.format.Stream && got.Type.IsReply() && got.ID == m.ID }
}

func responseTo(m coap.Message) match {
	return func(got coap.Message) bool { return got.Code.IsResponse() && bytes.Equal(got.Token, m.Token) }
}

func (p *Peer) copyOf(m coap.Message) match {
	return func(got coap.Message) bool { return !got.Type.IsReply() && got.ID == m.ID }
}

func either(a, b match) match { return func(m coap.Message) bool { return a(m) || b(m) } }

func hasCode(codes ...coap.Code) match {
	return func(m coap.Message) bool { return slices.Contains(codes, m.Code) }
}

// logged returns the messages, copies included, that match and came at or after a time.
func (p *Peer) logged(from time.Duration, match match) []specs.Letter[coap.Message] {
	var found []specs.Letter[coap.Message]
	first, _ := slices.BinarySearchFunc(p.log, from, func(l specs.Letter[coap.Message], at time.Duration) int { return int(min(max(l.At-at, -1), 1)) })
	for _, l := range p.log[first:] {
		if match(l.Packet) {
			found = append(found, l)
		}
	}
	return found
}

// insist sends a Confirmable datagram, and again with back-off, until done or until limit has passed.
func (p *Peer) insist(data []byte, limit time.Duration, done match) (got coap.Message, ok bool) {
	s := p.s
	wait, deadline := s.parameters.ACKTimeout*5/4, s.Now()+limit
	for try := 0; !ok && s.Now() < deadline && !p.Ended(); try++ {
		if try <= s.parameters.MaxRetransmit {
			p.Send(data)
		}
		got, ok = p.Within(min(wait, deadline-s.Now()), done)
		wait *= 2
	}
	return got, ok
}

// Confirm sends a stamped Confirmable message until its Acknowledgement or Reset comes.
func (p *Peer) Confirm(m coap.Message) (coap.Message, bool) {
	return p.insist(p.s.format.Encode(m), p.s.Patience(), p.replyTo(m))
}

// Exchange sends a stamped request, and returns its response, however that comes, or the Reset or Abort in its place.
func (p *Peer) Exchange(m coap.Message) (got coap.Message, ok bool) {
	rejected := func(got coap.Message) bool {
		return got.Code == coap.Abort || got.Type == coap.RST && p.replyTo(m)(got)
	}
	if p.confirmable(m) {
		got, ok = p.insist(p.s.format.Encode(m), p.s.Patience(), either(p.replyTo(m), responseTo(m)))
		if !ok || got.Type != coap.ACK || got.Code != coap.Empty {
			return p.screened(got), ok
		}
	} else {
		p.Write(m)
	}
	got, ok = p.Await(either(responseTo(m), rejected))
	return p.screened(got), ok
}

// screened ends the spec on an answer that says nothing about the request.
func (p *Peer) screened(m coap.Message) coap.Message {
	const tooManyRequests = 4<<5 | 29 // RFC 8516
	if m.Code == coap.ServiceUnavailable || m.Code == tooManyRequests {
		p.s.Busy("the target answered %s", p.s.show(m))
	}
	return m
}

// Ask makes a request that is on trial: the spec fails if it gets no response.
func (p *Peer) Ask(m coap.Message) coap.Message { return p.ask(m, "a response to "+m.Code.String()) }

func (p *Peer) ask(m coap.Message, acceptable string) coap.Message {
	got, ok := p.Exchange(p.Stamp(m))
	p.s.Require(got.Code.IsResponse(), acceptable, "%s", p.outcome(got, ok))
	return p.authorised(m, got)
}

// Prepare makes a request that is not on trial. With codes, the response must have one of them.
func (p *Peer) Prepare(m coap.Message, codes ...coap.Code) coap.Message {
	got, ok := p.Exchange(p.Stamp(m))
	if !ok {
		p.s.Inconclusive("%v %s got no response: %s", m.Code, m.Options.Path(), p.Silence())
	}
	if len(codes) > 0 {
		p.authorised(m, got)
	}
	if !got.Code.IsResponse() || len(codes) > 0 && !slices.Contains(codes, got.Code) {
		p.s.Inconclusive("%v %s was answered by %s", m.Code, m.Options.Path(), p.s.show(got))
	}
	return got
}

func (p *Peer) authorised(m, got coap.Message) coap.Message {
	if got.Code == coap.Unauthorized || got.Code == coap.Forbidden {
		p.s.Skip("%v %s draws %v: name resources that we may use in a profile's fixtures", m.Code, m.Options.Path(), got.Code)
	}
	return got
}

// Expect is [Peer.Ask] for a response with one of some codes.
func (p *Peer) Expect(m coap.Message, acceptable string, codes ...coap.Code) coap.Message {
	got := p.ask(m, acceptable)
	p.s.Require(slices.Contains(codes, got.Code), acceptable, "%s", p.s.show(got))
	return got
}

// maxBlocks bounds what a spec fetches of one body.
const maxBlocks = 256

// Complete fetches the blocks that follow a response's first, and returns the
// whole. It is not ok if a block is refused or out of place, or the body changes or is too long.
func (p *Peer) Complete(request, first coap.Message) (whole coap.Message, ok bool) {
	request = request.Without(coap.Observe, coap.Block1, coap.Size1)
	request.Token, request.Payload = nil, nil
	whole, last := first.Clone(), first
	for range maxBlocks {
		b, _ := last.Options.Block(coap.Block2)
		if !b.More {
			return whole, true
		}
		last = p.Prepare(request.With(coap.Block2.Block(coap.BlockAt(len(whole.Payload), plain(b.SZX)))))
		got, split := last.Options.Block(coap.Block2)
		if !last.Code.IsSuccess() || !split || got.Offset() != len(whole.Payload) || changed(first, last) {
			return last, false
		}
		whole.Payload = append(whole.Payload, last.Payload...)
	}
	return whole, false
}

// changed reports whether two responses have ETags that differ.
func changed(a, b coap.Message) bool {
	x, _ := a.Options.Get(coap.ETag)
	y, _ := b.Options.Get(coap.ETag)
	return x != nil && y != nil && !bytes.Equal(x, y)
}

// Read returns a resource's whole representation.
func (p *Peer) Read(path string) coap.Message {
	var last coap.Message
	for range 3 { // it may change on the way
		var ok bool
		if last, ok = p.Complete(get(path), p.Prepare(get(path), coap.Content)); ok {
			return last
		}
	}
	p.s.Inconclusive("the blocks of %s do not make a whole: %s", path, p.s.show(last))
	return last
}

func get(path string, options ...coap.Option) coap.Message {
	return coap.Request(coap.GET, path, options...)
}

// carrying returns a request with a text body.
func carrying(method coap.Code, path string, body []byte, options ...coap.Option) coap.Message {
	m := coap.Request(method, path, coap.ContentFormat.Uint(coap.TextPlain)).With(options...)
	m.Payload = body
	return m
}

func put(path, body string, options ...coap.Option) coap.Message {
	return carrying(coap.PUT, path, []byte(body), options...)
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
