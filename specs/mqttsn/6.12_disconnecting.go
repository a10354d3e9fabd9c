package mqttsn

import (
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
)

var _ = describe("6.12 Disconnecting", func() {
	spec("disconnect/acknowledged", "answers DISCONNECT with DISCONNECT", cites("MQTTSN-6.12-1"), func(s *session) {
		s.login("client").expectAnswer(disconnect)
	})

	spec("disconnect/not-served", "passes on nothing from a client that has disconnected", cites("MQTTSN-6.12-2"), func(s *session) {
		sub, pub := s.route()
		m := pub.draft("t", 1, "late")
		pub.disconnect()
		s.Sleep(s.Quiet() / 2)
		pub.requestWithin(s.Quiet(), m)
		sub.flush()
		sub.expectNoMessage(m, "the message dropped")
	})

	clientSpec("client/disconnect/final", "sends nothing after DISCONNECT without a new CONNECT", cites("MQTTSN-6.12-3").Does(disconnects).CleanLink(), func(s *session) {
		p, m := s.unansweredOrSkip("disconnected", isFinalDisconnect)
		p.resume(m)
		if next, came := p.Within(3*s.Quiet(), anyOf(is(sn.CONNECT), needsConnection)); came {
			s.Expect(next).To(beA(sn.CONNECT), "nothing, or a new connection")
		}
	})

	clientSpec("client/disconnect/answer-taken", "takes the gateway's DISCONNECT of two octets as the answer to its own",
		cites("MQTTSN-6.13-2").Does(disconnects).Takes(18*time.Second).CleanLink(), func(s *session) {
			p, _ := s.unansweredOrSkip("disconnected", isFinalDisconnect)
			p.drain()
			p.send(disconnect)
			s.Sleep(s.Quiet() / 2) // a retransmission may cross the answer
			p.TakeAll(isFinalDisconnect)
			var repeats int
			for ; repeats < 2; repeats++ {
				next, came := p.Within(s.Values.Duration(retryTime)+2*s.Quiet(), anyOf(is(sn.CONNECT), isFinalDisconnect))
				if !came || next.Type == sn.CONNECT {
					break
				}
				p.send(disconnect)
			}
			s.expectNoRepeats(repeats, sn.DISCONNECT)
		})

	clientSpec("client/disconnect/unsolicited", "connects again after the gateway's DISCONNECT", cites("MQTTSN-6.12-4").Also("MQTTSN-6.2-1").CleanLink(), func(s *session) {
		p := s.device()
		p.holds = is(sn.DISCONNECT) // it may acknowledge ours
		ignored, reconnected := p.tryDisconnecting()
		if len(ignored) == 1 && reconnected {
			s.Step("the network may have lost one DISCONNECT, so we try again")
			again, _ := p.connectedOrSkip().tryDisconnecting()
			ignored = append(ignored, again...)
		}
		s.Check("MQTTSN-6.2-1", len(ignored) < 2, "CONNECT before anything that needs a connection", "it went on as if no DISCONNECT had come: %s", ignored)
		s.Require(reconnected && len(ignored) < 2, "a new CONNECT in answer to DISCONNECT", "none came in answer")
	})
})

func isFinalDisconnect(m sn.Message) bool { return m.Type == sn.DISCONNECT && m.Duration == 0 }

// tryDisconnecting sends the device DISCONNECT, and waits for its CONNECT. It returns up to two messages by which the
// device went on with the old connection instead. The gateway answers each with another DISCONNECT.
func (p *peer) tryDisconnecting() (ignored []sn.Message, reconnected bool) {
	s := p.s
	patience := s.resendTime() + min(p.keepAlivePeriod(), longestWait)
	p.drain()
	p.gateway.Disconnect()
	for crossing := s.Quiet(); len(ignored) < 2; crossing = s.Quiet() / 4 {
		if _, reconnected = p.Within(crossing, is(sn.CONNECT)); reconnected {
			break
		}
		p.drain() // what came so soon may have crossed the DISCONNECT
		next, came := p.Within(patience, anyOf(is(sn.CONNECT), needsConnection))
		if !came || next.Type == sn.CONNECT {
			return ignored, came
		}
		ignored = append(ignored, next)
	}
	return ignored, reconnected
}
