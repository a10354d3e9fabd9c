package coap

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// device starts the client and returns its first request of a kind, unanswered.
// Until then its other requests are served, on whichever ports they come from.
func (s *session) device(did string, kind match) (*peer, coap.Message) {
	var found *peer
	var request coap.Message
	addPort := func(conn *netem.Conn) netem.Handler {
		p := s.newPeer()
		p.Conn = conn
		p.serve = func(m coap.Message) bool {
			switch {
			case found == p:
				return false
			case found == nil && kind(m) && conn.Info().GroupIn == s.judgesGroup:
				found, request = p, m
			default:
				p.respond(m, plausible(m))
			}
			return true
		}
		return p.greet()
	}
	if !s.accepting && s.Accept("device", s.Initiative(), addPort) == nil {
		s.Idle("%s", did)
	}
	s.accepting = true
	s.AcceptRest("device", addPort)
	s.Wait(s.Initiative(), func() bool { return found != nil || s.Exited() })
	if found == nil {
		s.Idle("%s", did)
	}
	return found, request
}

// anyRequest returns the client's first request.
func (s *session) anyRequest() (*peer, coap.Message) { return s.device("sent a request", anything) }

func (s *session) confirmableRequest() (*peer, coap.Message) {
	return s.device("sent a Confirmable request", ofType(coap.CON))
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
		m = m.With(coap.Block1.Block(b))
		if b.More {
			m.Code = coap.Continue
		}
	}
	return m
}

// respond answers a request: piggybacked if it is Confirmable and not yet acknowledged, and otherwise Non-confirmable.
func (p *peer) respond(request, m coap.Message) {
	if p.confirmable(request) && p.replies[digest(&request)] == nil {
		p.reply(request, as(coap.ACK, m))
	} else {
		p.send(as(coap.NON, m))
	}
}

// nextRequest waits up to d for the client's next request of a kind, or until the client has ended.
func (p *peer) nextRequest(d time.Duration, kind match) (coap.Message, bool) {
	wanted := func(m coap.Message) bool { return m.Code.IsRequest() && kind(m) }
	p.s.Wait(d, func() bool { return p.Has(wanted) || p.s.Exited() || p.Ended() })
	return p.Within(min(d, p.s.Quiet()/4), wanted) // a client's last words may follow its exit
}

// requestOrSkip waits for a request that the client makes by itself, or never.
func (p *peer) requestOrSkip(did string, kind match) coap.Message {
	request, came := p.nextRequest(p.s.Initiative(), kind)
	if !came {
		p.s.Idle("%s", did)
	}
	return request
}

// expectRequest waits for a request that the client owes.
func (p *peer) expectRequest(acceptable string, kind match) coap.Message {
	request, came := p.nextRequest(p.s.Patience(), kind)
	p.s.Require(came, acceptable, "%s", p.Silence())
	return request
}

// expectNoRequest listens for a request that the client must not make.
func (p *peer) expectNoRequest(d time.Duration, acceptable string, kind match) {
	request, came := p.nextRequest(d, kind)
	p.s.Require(!came, acceptable, "%s", p.s.show(request))
}

// stepTime is how long a client may need for the next step of something that it has begun. A slow one gets longer.
func (p *peer) stepTime() time.Duration { return 2 * (p.s.Quiet() + p.pace) }

// unprompted returns a message that the target sends of its own accord, with the connection that it came on.
func (s *session) unprompted() (*peer, coap.Message) {
	if s.judgesClient() {
		p, request := s.anyRequest()
		p.respond(request, plausible(request))
		return p, request
	}
	_, response := s.readable()
	return s.setup(), response
}
