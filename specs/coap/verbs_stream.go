package coap

import (
	"cmp"

	"github.com/mqdrill/mqdrill/codec/coap"
)

// accept returns a device's connection, on which we have sent nothing.
func (s *session) accept() *peer {
	p := s.newPeer()
	if !p.Accept("device", s.Initiative()) {
		s.Idle("connected")
	}
	return p
}

// signalling returns a recipient on a stream that has just been seen to answer.
func (s *session) signalling() recipient {
	r := s.recipient()
	if s.judgesClient() {
		r.Get("an answer to a Ping", either(is(coap.Pong), responseTo(r.send(coap.Message{Code: coap.Ping}))))
	}
	r.drain()
	return r
}

// expectPong sends a Ping, and returns it with the Pong that must come.
func (p *peer) expectPong(acceptable string, options ...coap.Option) (ping, pong coap.Message) {
	ping = p.send(coap.Message{Code: coap.Ping, Options: options})
	return ping, p.Expect(acceptable, is(coap.Pong))
}

// expectAbort requires the target to end the connection. A Pong to a later Ping shows at once that it will not.
func (p *peer) expectAbort() {
	p.send(coap.Message{Code: coap.Ping})
	got, came := p.Await(either(is(coap.Abort, coap.Pong), isSuccess))
	p.s.Require(got.Code == coap.Abort || !came && p.HungUp(), "Abort, and the connection closed", "%s", p.Seen(got, came))
	if !came {
		p.s.Note("it closed the connection, and no Abort arrived")
	}
}

// slowRequest sends a request that the server has yet to answer when the next message reaches it.
func (s *session) slowRequest() (*peer, coap.Message) {
	p := s.login("client").ping()
	return p, p.send(get(cmp.Or(s.Values.Text(separatePath), s.anyPath())))
}
