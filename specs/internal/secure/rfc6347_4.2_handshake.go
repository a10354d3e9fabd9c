package secure

import (
	"slices"
	"time"

	"github.com/pion/dtls/v3/pkg/protocol/handshake"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

func describeHandshake(dsl *specs.DSL[*session]) {
	spec, cites := dsl.Spec, overDTLS(dsl.Suite())
	slugs := map[flight]string{
		firstHello: "client-hello", cookieRequest: "hello-verify-request", secondHello: "cookie", serverHello: "server-hello", keyExchange: "key-exchange",
	}
	loseOnce := func(d datagram) bool { return !d.resent }

	spec("dtls/cookie", "asks a new client for a cookie", cites("RFC6347-4.2.1-1"), func(s *session) {
		r := s.relay()
		ok, seen := r.tryHandshake("client")
		s.Assume(ok, "a handshake", "%s", seen)
		s.Require(r.sent(codec.Server, cookieRequest) != nil, "a HelloVerifyRequest", "a ServerHello at once")
	})

	spec("dtls/wrong-cookie", "sends no ServerHello for a wrong cookie", cites("RFC6347-4.2.1-2"), func(s *session) {
		r := s.relay()
		r.intercept = func(d datagram) bool {
			if d.flight == secondHello {
				hello := d.records[0]
				r.send(hello.damaged(hello.cookieAt()))
			}
			return d.flight == secondHello
		}
		c := r.start("client")
		returned := func() bool { return r.sent(codec.Client, secondHello) != nil }
		wentOn := func() bool { return r.sent(codec.Server, serverHello) != nil }
		s.Assume(r.await(c, s.Patience(), func() bool { return returned() || wentOn() }), "an answer to ClientHello", "none")
		if !returned() {
			s.NA("it asks for no cookie")
		}
		s.Require(!s.Wait(2*s.Quiet(), wentOn), "another HelloVerifyRequest, an alert or silence", "a ServerHello")
	})

	for _, c := range []struct {
		slug, how string
		overlap   uint32
	}{{"fragments", "in fragments", 0}, {"overlapping-fragments", "in fragments that overlap", 1}} {
		spec("dtls/"+c.slug, "takes a ClientKeyExchange "+c.how, cites("RFC6347-4.2.3-1"), func(s *session) {
			r := s.relay()
			r.expectHandshake(keyExchange, func(d datagram) bool {
				r.send(inFragments(d.records, c.overlap)...)
				return true
			})
		})
	}

	for f := firstHello; f < lastFlight; f++ {
		spec("dtls/lost-"+slugs[f], "completes a handshake in which "+f.String()+" is lost", cites("RFC6347-4.2.4-1"), func(s *session) {
			s.relay().expectHandshake(f, loseOnce)
		})
	}

	spec("dtls/lost-last-flight", "sends its Finished again when that is lost", cites("RFC6347-4.2.4-2"), func(s *session) {
		s.relay().expectHandshake(lastFlight, loseOnce)
	})

	for _, f := range []flight{firstHello, secondHello, keyExchange} {
		spec("dtls/duplicated-"+slugs[f], "completes a handshake in which "+f.String()+" comes twice", cites("RFC6347-4.2.4-1"), func(s *session) {
			r := s.relay()
			r.expectHandshake(f, func(d datagram) bool {
				r.ends[codec.Server].Send(d.bytes)
				return false
			})
		})
	}

	// A server may discard what comes too early, so the resends are left in order.
	spec("dtls/reordered-key-exchange", "completes a handshake in which "+keyExchange.String()+" comes backwards", cites("RFC6347-4.2.4-1"), func(s *session) {
		r := s.relay()
		r.expectHandshake(keyExchange, func(d datagram) bool {
			if !d.resent {
				for _, record := range slices.Backward(d.records) {
					r.send(record)
				}
			}
			return !d.resent
		})
	})

	spec("dtls/backoff", "resends an unanswered flight after 1 s or more, and then after twice as long",
		cites("RFC6347-4.2.4-3").Also("RFC6347-4.2.4.1-1").Takes(4*time.Second), func(s *session) {
			r := s.relay()
			// From its ServerHello on the target hears nothing, so only its timer can make it resend.
			r.intercept = func(d datagram) bool { return d.from == codec.Client && r.serverHellos() != nil }
			c := r.start("client")
			sent := func(n int) func() bool { return func() bool { return len(r.serverHellos()) >= n } }
			s.Assume(r.await(c, s.Patience(), sent(1)), "a ServerHello", "none")
			hellos := len(r.sent(codec.Client, firstHello)) + len(r.sent(codec.Client, secondHello))
			s.Assume(hellos <= 1+min(len(r.sent(codec.Server, cookieRequest)), 1), "a target that answers within 1 s", "one to which our ClientHello was resent")

			resent := r.await(c, s.Patience(), sent(2))
			silence := (s.Now() - r.serverHellos()[0]).Round(100 * time.Millisecond)
			s.Require(resent || !r.alerted(), "the flight again", "no resend, and an alert after %v", silence)
			s.Require(resent, "the flight again", "no resend within %v", silence)
			first := r.serverHellos()[1] - r.serverHellos()[0]
			s.Assume(r.await(c, 2*first+s.Patience(), sent(3)), "a second resend", "a target that gave up after one")
			second := r.serverHellos()[2] - r.serverHellos()[1]

			// A timer that ticks coarsely or is randomised passes: the second wait need only be nearer to twice the first than to once.
			leastFirst, leastSecond := time.Second-s.Slack(), first*3/2-s.Slack()
			s.Plot(reports.Plot{Title: "Resends of the ServerHello", Marks: []reports.Mark{
				{Label: "resend 1", Measured: first.Seconds(), Earliest: 1, Latest: max(first, slowTimer).Seconds()},
				{Label: "resend 2", Measured: (first + second).Seconds(), Earliest: (first * 5 / 2).Seconds(), Latest: max(first+second, first*7/2).Seconds()},
			}})
			s.Check("RFC6347-4.2.4.1-1", first >= leastFirst && second >= leastSecond,
				"a wait of 1 s or more, and then one of twice that", "waits of %.2f and %.2f s", first.Seconds(), second.Seconds())
		})

	spec("dtls/old-address", "shakes hands with a client that lost power and comes back on the same port", cites("RFC6347-4.2.8-1"), func(s *session) {
		r := s.relay()
		ok, seen := r.tryHandshake("client")
		s.Assume(ok, "a first handshake", "%s", seen)
		s.Step("the client loses power, and starts again")
		ok, seen = r.tryHandshake("restarted")
		s.Require(ok, "a new handshake", "%s", seen)
	})

	spec("dtls/stray-client-hello", "keeps an association when a mere ClientHello comes from its address", cites("RFC6347-4.2.8-2"), func(s *session) {
		r := s.relay()
		ask := r.login()
		s.Step("a ClientHello with another random is sent, and goes no further")
		r.intercept = func(d datagram) bool { return d.flight != applicationData }
		r.send(r.sent(codec.Client, firstHello)[0].records[0].damaged(sessionIDAt - 1))
		s.Sleep(s.Quiet())
		s.Require(r.answered(ask), "an answer in the old association", "none")
	})
}

// slowTimer is the first wait that RFC 7925, 11 recommends.
const slowTimer = 9 * time.Second

// serverHellos returns when the target sent each ServerHello.
func (r *relay) serverHellos() (times []time.Duration) {
	for _, d := range r.sent(codec.Server, serverHello) {
		if m := d.records[0].message; m.Type == handshake.TypeServerHello && m.FragmentOffset == 0 {
			times = append(times, d.at)
		}
	}
	return times
}

// inFragments halves a flight's ClientKeyExchange. Records in the clear are numbered anew, to make room for the second half.
func inFragments(records []record, overlap uint32) (result []record) {
	for _, r := range records {
		if r.Epoch == 0 {
			r.SequenceNumber *= 2
		}
		if r.message.Type != handshake.TypeClientKeyExchange {
			result = append(result, r)
			continue
		}
		length := r.message.FragmentLength
		first, second := r.fragment(0, length/2+overlap), r.fragment(length/2, length)
		second.SequenceNumber++
		result = append(result, first, second)
	}
	return result
}
