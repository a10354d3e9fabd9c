package coap

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
)

var _ = describe("RFC 8323, 3 CoAP over TCP", func() {
	connectionSpecs("tcp", overTCP, "RFC8323-3.3-1", "RFC8323-3.3-4")

	const missingCSM = "aborts a connection that does not start with a CSM"

	spec("tcp/missing-csm", missingCSM, cites("RFC8323-3.3-3").Over(streams...), func(s *session) {
		s.setup().ping()
		p := s.dial("client")
		p.send(get(s.anyPath()))
		p.expectAbort()
	})

	clientSpec("client/tcp/missing-csm", missingCSM, cites("RFC8323-3.3-3").Over(streams...), func(s *session) {
		p := s.accept()
		p.Get("a CSM", nil)
		p.send(get(s.anyPath()))
		p.expectAbort()
	})

	bothSpecs("tcp/empty", "ignores Empty messages", cites("RFC8323-3.4-1").Over(streams...), func(s *session) {
		r := s.signalling()
		r.write(coap.Message{})
		r.expectPong("the connection still served")
		got, came := r.Take(isResponse)
		s.Require(!came, "no answer to an Empty message", "%s", s.show(got))
	})

	bothSpecs("tcp/framing", "reads frames of each length, however they are split and merged", cites("RFC8323-3.2-1").Over(overTCP...), func(s *session) {
		r := s.signalling()
		ping := func(size int) []byte {
			m := r.stamp(coap.Message{Code: coap.Ping, Payload: bytes.Repeat([]byte("p"), size)})
			for !r.fits(m) && len(m.Payload) > 0 {
				m.Payload = m.Payload[1:]
			}
			return s.format.Encode(m)
		}
		for _, size := range []int{12, 268} {
			s.Step("a Ping with %d bytes of payload, in pieces", size)
			r.SendSplit(ping(0), is(coap.Pong), ping(size), 1, 2, 4)
			r.Expect("a Pong for a Ping that came in pieces", is(coap.Pong))
		}
		s.Step("three Pings in one segment")
		r.Send(slices.Concat(ping(0), ping(11), ping(267)))
		for n := range 3 {
			r.Expect(fmt.Sprintf("a Pong for Ping %d of 3", n+1), is(coap.Pong))
		}
	})

	clientSpec("client/tcp/pairs", "reads each pair of messages that comes in one segment",
		cites("RFC8323-3.2-1").Over(overTCP...).CleanLink(), func(s *session) { s.ExpectPairsRead(s.stream()) })

	clientSpec("client/tcp/cuts", "goes on from the first byte of a new connection, after a cut inside any message",
		cites("RFC8323-3.2-1").Over(overTCP...).CleanLink().Takes(15*time.Second), func(s *session) { s.ExpectRecovery(s.stream()) })

	clientSpec("client/tcp/request", "answers a request, if only with an error", cites("RFC8323-3.3-5").Over(streams...), func(s *session) {
		r := s.recipient()
		r.Expect("a response, if only an error", responseTo(r.send(get("/"+s.Name("absent")))))
	})
})

// connectionSpecs adds the specs of the rules that RFC 8323 states for TCP, and again for WebSockets.
func connectionSpecs(group string, schemes []string, csmFirst, ownConnection string) {
	spec(group+"/csm", "sends a CSM first", cites(csmFirst, "RFC8323-5.3-1").Over(schemes...), func(s *session) {
		p := s.login("client").ping()
		s.Expect(p.log[0].Packet).To(s.haveCode(coap.CSM), "the first message")
	})

	clientSpec("client/"+group+"/csm", "sends a CSM first, without waiting for ours", cites(csmFirst, "RFC8323-3.3-2").Over(schemes...), func(s *session) {
		p := s.accept()
		first, unprompted := p.Await(nil)
		if !unprompted {
			first = p.greet().Get("a message from the client", nil)
		}
		s.Check("RFC8323-3.3-2", unprompted, "a CSM before ours", "it spoke only after ours")
		s.CheckThat(csmFirst, first).To(s.haveCode(coap.CSM), "the first message")
	})

	spec(group+"/own-connection", "answers each request on its own connection", cites(ownConnection).Over(schemes...), func(s *session) {
		first, second := s.login("first"), s.login("second")
		first.ping()
		m := second.send(get(s.anyPath()))
		_, answered := second.Await(responseTo(m))
		stray, strayed := first.Take(responseTo(m))
		s.Require(!strayed, "the response on the connection that asked", "%s on the other", s.show(stray))
		if !answered {
			s.Busy("a second connection is not served: %s", second.Silence())
		}
	})
}
