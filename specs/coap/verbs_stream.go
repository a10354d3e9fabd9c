package coap

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/mqdrill/mqdrill/codec/coap"
	bytestream "github.com/mqdrill/mqdrill/internal/specs/streams"
	"github.com/mqdrill/mqdrill/netem"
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

// stream returns the conversation with a client over TCP. Empty messages go with each message, from our CSM on.
func (s *session) stream() bytestream.Stream {
	empty := s.format.Encode(coap.Message{})
	login := func() (*netem.Conn, []bytestream.Prompt) {
		p := s.accept().greet()
		p.GetOrSkip("sent a CSM", is(coap.CSM)) // its request is left unanswered, so that it stays
		ask := func(m coap.Message) func() func() bool {
			return func() func() bool {
				token := p.send(m).Token
				return func() bool {
					return p.Has(func(answer coap.Message) bool { return bytes.Equal(answer.Token, token) })
				}
			}
		}
		return p.Conn, []bytestream.Prompt{
			{Name: "a Ping", Send: ask(coap.Message{Code: coap.Ping})},
			{Name: "a request", Send: ask(get("/" + s.Name("absent")))},
			{Name: "a CSM", Send: func() func() bool { p.greet(); return nil }},
		}
	}
	return bytestream.Stream{Login: login, Beside: func(message []byte) []byte {
		m, _ := s.format.Parse(message)
		if m.Code == coap.CSM {
			return slices.Concat(message, empty)
		}
		return slices.Concat(empty, message, empty)
	}}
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
