package coap

import (
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
)

var _ = describe("RFC 8323, 5 Signaling", func() {
	bothSpecs("signal/ping", "answers a Ping at once with a Pong that has its token", cites("RFC8323-5.4-1", "RFC8323-5.4-2").Over(streams...).CleanLink(), func(s *session) {
		const practical = 5 * time.Second
		r := s.recipient()
		asked := s.Now()
		s.Judging("RFC8323-5.4-1")
		ping, pong := r.expectPong("a Pong")
		s.Expect(pong).To(s.haveToken(ping.Token), "the Ping's token")
		s.CheckThat("RFC8323-5.4-2", r.TakenAt-asked).To(BeNumerically("<", practical+s.Slack()), "a Pong within a few seconds")
	})

	bothSpecs("signal/unknown-elective", "ignores an unknown elective option in a signal", cites("RFC8323-5.4-3").Over(streams...), func(s *session) {
		s.signalling().expectPong("a Pong, as without the option", unknownElective.Text("x"))
	})

	bothSpecs("signal/later-csm", "takes another CSM at any time", cites("RFC8323-5.3-1").Over(streams...), func(s *session) {
		r := s.signalling()
		r.write(coap.Message{Code: coap.CSM})
		r.expectPong("the connection still served")
	})

	bothSpecs("signal/unknown-critical", "aborts on an unknown critical option in a CSM",
		cites("RFC8323-5.2-1").Over(streams...).Also("RFC8323-5.6-1", "RFC8323-5.6-2"), func(s *session) {
			r := s.signalling()
			r.write(coap.Message{Code: coap.CSM}.With(unknownCritical.Text("x")))
			r.expectAbort()
		})

	bothSpecs("signal/malformed", "aborts on a malformed message", cites("RFC8323-5.6-3").Over(streams...), func(s *session) {
		r := s.signalling()
		frame := []byte{0x21, byte(r.sound.Code), 't', 0xf1, 0} // an option delta of 15
		if s.format.WebSocket {
			frame[0] = 0x01
		}
		r.Send(frame)
		r.expectAbort()
	})

	spec("signal/max-message-size", "keeps to the client's Max-Message-Size", cites("RFC8323-5.3.1-1").Over(streams...), func(s *session) {
		const limit = 256
		path := s.large()
		if len(s.read(path).Payload) < 2*limit {
			s.Skip("set fixtures.%s in a profile to a resource of %d bytes or more", largePath.Key, 2*limit)
		}
		p := s.dial("limited")
		p.write(coap.Message{Code: coap.CSM}.With(coap.MaxMessageSize.Uint(limit), coap.BlockWiseTransfer.Bytes(nil)))
		got := p.expectResponse(get(path))
		s.Expect(len(s.format.Encode(got))).To(BeNumerically("<=", limit), "a message of no more bytes than we can take")
	})

	spec("signal/custody", "answers earlier requests before a Ping with Custody", cites("RFC8323-5.4.1-1").Over(streams...), func(s *session) {
		p, m := s.slowRequest()
		p.send(coap.Message{Code: coap.Ping}.With(coap.Custody.Bytes(nil)))
		pong := p.Expect("a Pong", is(coap.Pong))
		if !pong.Options.Has(coap.Custody) {
			s.NA("it ignores the Custody option, which is elective")
		}
		first := p.logged(0, either(responseTo(m), is(coap.Pong)))[0].Packet
		s.Expect(first).NotTo(s.haveCode(coap.Pong), "the response first")
	})

	spec("signal/release", "answers earlier requests before it closes on a Release", cites("RFC8323-5.5-1").Over(streams...), func(s *session) {
		p, m := s.slowRequest()
		p.write(coap.Message{Code: coap.Release})
		p.Expect("the response", responseTo(m))
	})
})
