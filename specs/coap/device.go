package coap

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/sim/coap"
)

// Device starts the client and returns its first request of a kind, unanswered.
// Until then its other requests are served, on whichever ports they come from.
func (s *Session) Device(what string, kind match) (*Peer, coap.Message) {
	var found *Peer
	var request coap.Message
	const turn = 50 * time.Millisecond
	deadline := s.Now() + s.Initiative()
	for exited := false; found == nil && !exited && s.Now() < deadline; {
		exited = s.Exited()
		p := s.newPeer()
		var greeted bool
		greet := func() {
			if !greeted {
				greeted = true
				p.greet()
			}
		}
		p.serve = func(m coap.Message) bool {
			if greet(); found == p {
				return false
			}
			if found == nil && kind(m) {
				found, request = p, m
			} else {
				p.Respond(m, plausible(m))
			}
			return true
		}
		if p.Accept("device", turn) {
			greet()
		}
	}
	if found == nil {
		s.Idle("%s", what)
	}
	return found, request
}

// anyRequest returns the client's first request.
func (s *Session) anyRequest() (*Peer, coap.Message) { return s.Device("sent a request", isPlain) }

func (s *Session) confirmableRequest() (*Peer, coap.Message) {
	return s.Device("sent a Confirmable request", func(m coap.Message) bool { return m.Type == coap.CON })
}

// plausible returns a success that suits a request.
func plausible(request coap.Message) coap.Message {
	m := coap.Message{Code: coap.Changed, Token: request.Token}
	switch request.Code {
	case coap.GET, coap.FETCH:
		format, _ := request.Options.Uint(coap.Accept)
		m = peers.Content(format, []byte("1"))
		m.Token = request.Token
	case coap.DELETE:
		m.Code = coap.Deleted
	default:
	}
	if b, ok := request.Options.Block(coap.Block1); ok {
		if m = m.With(coap.Block1.Block(b)); b.More {
			m.Code = coap.Continue
		}
	}
	return m
}

// Respond answers a request: piggybacked if it is Confirmable and not yet acknowledged, and otherwise Non-confirmable.
func (p *Peer) Respond(request, m coap.Message) coap.Message {
	if p.confirmable(request) && p.replies[digest(&request)] == nil {
		p.Reply(request, as(coap.ACK, m))
		return m
	}
	return p.Emit(as(coap.NON, m))
}

// NextRequest waits for the client's next request that matches.
func (p *Peer) NextRequest(d time.Duration, kind match) (got coap.Message, ok bool) {
	s, wanted := p.s, func(m coap.Message) bool { return m.Code.IsRequest() && kind(m) }
	s.Wait(d, func() bool {
		if !ok {
			got, ok = p.Take(wanted)
		}
		return ok || s.Exited() || p.Ended()
	})
	if !ok {
		return p.Within(min(d, s.Quiet()/4), wanted) // a client's last words may follow its exit
	}
	return got, ok
}

// prompt is how long a client gets to take the next step of something that it has begun.
func (s *Session) prompt() time.Duration { return 2 * s.Quiet() }

// document is the body that clients fetch from us.
var document = peers.Lines("document", 1024)

// blockFor returns the block of the document's first n bytes that a request asks for, in blocks of at most 16<<szx.
func blockFor(request coap.Message, n int, szx uint8, tag string) coap.Message {
	wish, asked := request.Options.Block(coap.Block2)
	if asked {
		szx = min(szx, wish.SZX)
	}
	m := plausible(request)
	b := coap.BlockAt(wish.Offset(), szx)
	b, m.Payload = b.Cut(document[:n])
	return m.With(coap.Block2.Block(b), coap.ETag.Text(tag))
}

// nextBlock is a 16-byte block that promises more. A client that asks for more has
// accepted it: the one sign of that which the wire gives for any type of message.
func nextBlock(request coap.Message) coap.Message { return blockFor(request, len(document), 0, "v1") }

func asksForBlock(n uint32) match {
	return func(m coap.Message) bool {
		b, _ := m.Options.Block(coap.Block2)
		return b.Num == n
	}
}

func isGet(m coap.Message) bool { return m.Code == coap.GET && asksForBlock(0)(m) }

// downloading gives the client the first block of a body, and returns its request for the second.
func (s *Session) downloading() (*Peer, coap.Message) {
	s.Uses(blockWise)
	p, first := s.Device("sent a GET", isGet)
	p.Respond(first, nextBlock(first))
	return p, p.continues(1)
}

// continues returns the client's request for a block, which shows that it fetches blocks at all.
func (p *Peer) continues(n uint32) coap.Message {
	next, ok := p.NextRequest(p.s.Initiative(), asksForBlock(n))
	if !ok {
		p.s.Idle("asked for the next block of a response")
	}
	return next
}

// subject is a target, of either side, that is ready for a message of ours.
type subject struct {
	*Peer
	// carrier is a message that it would accept: a GET, or the response that it is waiting for.
	carrier coap.Message
}

func (s *Session) subject() subject {
	if s.judgesClient() {
		p, request := s.anyRequest()
		p.Acknowledge(request)
		return subject{p, plausible(request)}
	}
	p := s.Client()
	p.Prepare(get(s.anyPath()))
	return subject{p, get(s.anyPath())}
}

// alive shows that the subject would have answered, so that its silence means something.
func (t subject) alive() {
	s := t.s
	switch {
	case !s.judgesClient():
		t.Prepare(t.carrier)
	case s.format.Stream:
		if _, ok := t.Await(either(hasCode(coap.Pong), responseTo(t.Emit(coap.Message{Code: coap.Ping})))); !ok {
			s.Inconclusive("the client then answered no Ping: %s", t.Silence())
		}
	default:
		m := t.Stamp(t.carrier)
		if _, ok := t.insist(s.format.Encode(m), s.timeout(2), t.replyTo(m)); !ok {
			s.Inconclusive("the client then did not answer its real response, so its silence shows nothing")
		}
	}
}
