package coap

import (
	"errors"
	"fmt"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
)

// maxBody bounds what the reference client fetches of one body.
const maxBody = 256 << 10

// client returns a connection whose requests the reference client makes. It sends and fetches whole bodies, in blocks if need be.
func (s *session) client() *peer {
	if s.reference == nil {
		p := s.dial("client")
		config := peers.Config{Rand: s.Fresh(), Parameters: s.parameters, MaxBody: maxBody, Token: s.newToken}
		p.endpoint, s.reference = peers.NewEndpoint(s, p.Conn, config), p
		for _, early := range p.TakeAll(nil) { // a CSM may have come while we connected
			p.endpoint.Receive(s.format.Encode(early))
		}
	}
	return s.reference
}

// setup returns a connection for single messages that are not on trial.
func (s *session) setup() *peer {
	if s.aside == nil {
		s.aside = s.login("set-up")
	}
	return s.aside
}

// request returns a request's response, however that comes, or the Reset or Abort in its place.
func (p *peer) request(m coap.Message) (coap.Message, bool) {
	if p.endpoint != nil {
		return p.transfer(m)
	}
	return p.exchange(p.stamp(m))
}

// exchange is [peer.request] for a message that has been stamped.
func (p *peer) exchange(m coap.Message) (got coap.Message, came bool) {
	if !p.fits(m) {
		p.s.NA("the target's Max-Message-Size, %d, is too small for this spec", p.maxSize)
	}
	answer := either(responseTo(m), is(coap.Abort), both(p.replyTo(m), ofType(coap.RST)))
	if p.confirmable(m) {
		got, came = p.retransmit(p.s.format.Encode(m), p.s.Patience(), either(p.replyTo(m), answer))
		if came && isEmptyACK(got) {
			got, came = p.Await(answer)
		}
	} else {
		p.write(m)
		got, came = p.Await(answer)
	}
	p.s.endIfBusy(got)
	return got, came
}

// transfer has the reference client make a request. Each block that comes renews its patience.
func (p *peer) transfer(m coap.Message) (got coap.Message, came bool) {
	var failure error
	defer p.endpoint.Request(m, func(response coap.Message, err error) {
		failure = err
		p.Waiting = append(p.Waiting, letter{Packet: response, At: p.s.Now()})
	}).Cancel()
	for progress := true; progress && !came; {
		since := p.s.Now()
		got, came = p.Await(nil)
		progress = !p.Ended() && p.logged(since+1, either(has(coap.Block1), has(coap.Block2))) != nil
	}
	if errors.Is(failure, peers.ErrRejected) {
		return p.log[len(p.log)-1].Packet, true
	}
	p.s.Assume(!errors.Is(failure, peers.ErrBadResponse), "blocks of "+m.Options.Path()+" that make a whole", "blocks that do not")
	p.s.endIfBusy(got)
	return got, came && failure == nil
}

// endIfBusy ends the spec on an answer that says nothing about the request.
func (s *session) endIfBusy(got coap.Message) {
	const tooManyRequests = 4<<5 | 29 // RFC 8516
	if got.Code == coap.ServiceUnavailable || got.Code == tooManyRequests {
		s.Busy("the target answered %s", s.show(got))
	}
}

// skipIfForbidden ends the spec if we may not use a resource.
func (s *session) skipIfForbidden(m, got coap.Message) {
	if got.Code == coap.Unauthorized || got.Code == coap.Forbidden {
		s.Skip("%v %s draws %v: name resources that we may use in a profile's fixtures", m.Code, m.Options.Path(), got.Code)
	}
}

// expectResponse makes a request that is on trial: the spec fails if it gets no response.
func (p *peer) expectResponse(m coap.Message) coap.Message {
	got, came := p.request(m)
	p.s.Require(got.Code.IsResponse(), "a response to "+m.Code.String(), "%s", p.Seen(got, came))
	p.s.skipIfForbidden(m, got)
	return got
}

// prepare makes a request that is not on trial. With codes, the response must have one of them.
func (p *peer) prepare(m coap.Message, codes ...coap.Code) coap.Message {
	got, came := p.request(m)
	needed := fmt.Sprintf("response to %v %s", m.Code, m.Options.Path())
	p.s.Assume(got.Code.IsResponse(), "a "+needed, "%s", p.Seen(got, came))
	if len(codes) > 0 {
		p.s.skipIfForbidden(m, got)
		p.s.Assume(is(codes...)(got), "another "+needed, "%s", p.s.show(got))
	}
	return got
}

// ping shows that a server answers, before anything is on trial.
func (p *peer) ping() *peer {
	p.prepare(get(p.s.anyPath()))
	return p
}

// read returns a resource's whole representation.
func (s *session) read(path string) coap.Message { return s.client().prepare(get(path), coap.Content) }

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
