package coap

import (
	"bytes"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/specs/coap/internal/checker"
)

var _ = describe("RFC 7641, 3 Client-Side Requirements", func() {
	// renewal is how long after Max-Age a client that registers again may be expected to (3.3.1).
	const renewal = 17 * time.Second

	clientSpec("client/observe/acknowledges", "acknowledges Confirmable notifications",
		cites("RFC7641-3.5-3").Over(datagrams...).Does(peers.Observe).Covers("TD_COAP_OBS_01", "TD_COAP_OBS_02"), func(s *session) {
			n := s.acceptObserver(1)
			n.expectAcknowledgement(n.stamp(n.state(2)))
			n.send(as(coap.NON, n.state(3)))
			n.expectAcknowledgement(n.stamp(n.state(9)))
		})

	clientSpec("client/observe/duplicate", "acknowledges each copy of a notification", cites("RFC7252-4.5-1").Over(datagrams...).Does(peers.Observe).Covers("TD_COAP_OBS_11"), func(s *session) {
		n := s.acceptObserver(1)
		m := n.notify(n.state(2))

		s.Step("as if that Acknowledgement were lost")
		s.Sleep(s.parameters.ACKTimeout)
		n.drain()
		n.write(m)
		got, came := n.Within(n.stepTime(), n.replyTo(m))
		if !came { // an Acknowledgement that is only late comes before that of the next notification
			n.expectAcknowledgement(n.stamp(n.state(3)))
			got, came = n.Take(n.replyTo(m))
		}
		s.Require(got.Type == coap.ACK, "an Acknowledgement of the second copy too", "%s", n.Seen(got, came))
	})

	clientSpec("client/observe/stale-acknowledged", "acknowledges a notification that a newer one has overtaken",
		cites("RFC7641-3.5-3").Over(datagrams...).Does(peers.Observe), func(s *session) {
			n := s.acceptObserver(1)
			older := n.stamp(n.state(4))
			n.notify(n.state(5))
			n.expectAcknowledgement(older)
		})

	clientSpec("client/observe/unknown-token", "resets a notification with a token that it does not know",
		cites("RFC7641-3.5-1", "RFC7641-3.5-2").Over(datagrams...).Does(peers.Observe).Covers("TD_COAP_OBS_06"), func(s *session) {
			n := s.acceptObserver(1)
			m := n.stamp(withOtherToken(n.state(2)))
			got, came := n.retransmit(s.format.Encode(m), s.timeout(1), n.replyTo(m))
			if !came { // a Reset that is only late comes before the answer to the next notification
				n.notify(n.state(3))
				got, came = n.Take(n.replyTo(m))
			}
			s.CheckThat("RFC7641-3.5-1", got).NotTo(s.haveType(coap.ACK))
			s.Check("RFC7641-3.5-2", got.Type == coap.RST, "a Reset", "%s", n.Seen(got, came))
		})

	clientSpec("client/observe/registers-once", "registers only once for a resource", cites("RFC7641-3.1-1").Over(datagrams...).Does(peers.Observe), func(s *session) {
		n := s.acceptObserver(1)
		again, came := n.nextRequest(n.stepTime(), func(m coap.Message) bool {
			return isRegistration(m) && sameTarget(m.Options, n.registration.Options) && !bytes.Equal(m.Token, n.registration.Token)
		})
		if !came {
			n.notify(n.state(2))
			return
		}
		s.Step("it may have forgotten the first registration, and then rejects its notifications")
		second := notifier{n.peer, again}
		n.respond(again, second.state(2))
		second.notify(second.state(3))
		got, _ := n.confirm(n.stamp(n.state(4)))
		s.Require(got.Type != coap.ACK, "one observation of the resource", "it acknowledges notifications for two tokens")
	})

	clientSpec("client/observe/wraps", "takes a sequence number that has wrapped for a newer one",
		cites("RFC7641-3.4-1").Over(datagrams...).Does(peers.Observe).Covers("TD_COAP_OBS_13"), func(s *session) {
			const last = 1<<24 - 1
			n := s.acceptObserver(last - 2)
			n.notifyInBlocks(last)
			n.serveRestOrSkip(last)
			n.notifyInBlocks(1)
			n.expectRequest("a request for the rest of notification 1, as for 16777215 before it", asksForBlock(1))
		})

	clientSpec("client/observe/stale", "goes by the newer notification when an older one comes after it",
		cites("RFC7641-3.4-1").Over(datagrams...).Does(peers.Observe).Takes(2*renewal).CleanLink(), func(s *session) {
			// Which one it believes shows only in when it registers again.
			n := s.acceptObserver(1, coap.MaxAge.Uint(1))
			again, came := n.nextRequest(renewal, isRegistration)
			if !came {
				s.NA("it does not register again when Max-Age runs out, so the wire does not show which notification it believes")
			}
			n.registration = again
			n.respond(again, n.state(5))
			s.Sleep(s.Quiet())

			s.Step("notification 7, which soon runs out, overtakes notification 6")
			older := n.stamp(as(coap.NON, n.state(6)))
			n.notify(n.state(7, coap.MaxAge.Uint(1)))
			n.write(older)
			_, renewed := n.nextRequest(2*renewal, isRegistration)
			if !renewed && s.Exited() {
				s.Idle("observed for long enough")
			}
			s.Require(renewed, "a new registration once notification 7 has run out", "none: it went by the Max-Age of notification 6, which came later")
		})

	clientSpec("client/observe/renewal", "registers again, if at all, well after Max-Age and with the same options",
		cites("RFC7641-3.3.1-3", "RFC7641-3.3.1-4").Also("RFC7641-3.3.1-2", "RFC7252-5.10.6-1").
			Does(peers.Observe).Covers("TD_COAP_OBS_04").Takes(20*time.Second).CleanLink(), func(s *session) {
			const fresh, tag = 3 * time.Second, "\x00\xff\x00"
			n := s.acceptObserver(1, coap.MaxAge.Uint(3), coap.ETag.Text(tag))
			answered := s.Now() - s.Quiet()/4
			again, came := n.nextRequest(fresh+renewal, isRegistration)
			if !came {
				s.NA("it does not register again when Max-Age runs out, which is optional")
			}
			age := (n.TakenAt - answered).Round(time.Millisecond)
			s.CheckThat("RFC7641-3.3.1-3", age).To(BeNumerically(">", fresh-s.Slack()), "no new registration within the Max-Age of 3 s")
			s.CheckThat("RFC7641-3.3.1-4", age).To(BeNumerically(">", fresh+5*time.Second-checker.Margin(age, s.Slack())), "a wait of 5 s or more after the Max-Age of 3 s")
			if again.Options.Has(coap.ETag) {
				s.CheckThat("RFC7252-5.10.6-1", again.Options.Strings(coap.ETag)).To(ContainElement(tag), "the ETag 0x00ff00, byte for byte")
			}
		})

	clientSpec("client/observe/deregister", "deregisters with the token and options of its registration",
		cites("RFC7641-3.6-1").Does(peers.ObserveBriefly).Covers("TD_COAP_OBS_12").Takes(5*time.Second), func(s *session) {
			n := s.acceptObserver(1)
			request := n.requestOrSkip("deregistered", isDeregistration)
			n.respond(request, plausible(request))
			s.Expect(request).To(s.haveToken(n.registration.Token), "the registration's token")
		})
})
