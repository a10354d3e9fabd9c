package secure

import (
	"slices"
	"time"

	"github.com/pion/dtls/v3/pkg/protocol/handshake"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// describeFlights declares what is done to each flight, for a target on one side.
func describeFlights(dsl *specs.DSL[*session], target codec.Side) {
	spec, cites := forSide(dsl, target), overDTLS(dsl.Suite())
	ours, outlasts := flightsOf[target.Other()], cites("RFC6347-4.2.4-1")

	for f := firstHello; f <= lastFlight; f++ {
		if f == lastFlight && target == codec.Server {
			spec("dtls/lost-last-flight", "sends its Finished again when that is lost", cites("RFC6347-4.2.4-2"), func(s *session) {
				r := s.relay()
				resent := r.lose(lastFlight)
				r.expectHandshake(lastFlight, resent)
				r.expectPromptResend(lastFlight)
			})
			continue
		}
		spec("dtls/lost-"+f.slug(), "completes a handshake in which "+f.String()+" is lost", outlasts, func(s *session) {
			r := s.relay()
			resent := r.lose(f)
			r.expectHandshake(f, resent)
		})
	}

	for _, f := range ours {
		spec("dtls/duplicated-"+f.slug(), "completes a handshake in which "+f.String()+" comes twice", outlasts, func(s *session) {
			r := s.relay()
			if f == lastFlight {
				r.expectServingAfterCopy(f)
				return
			}
			r.duplicate(f)
			r.expectHandshake(f)
		})

		// A flight of one message is out of order only if a later flight overtakes it.
		reorder, how := (*relay).reverse, " comes backwards"
		if f < serverHello {
			reorder, how = (*relay).delay, " comes late, after its resend"
		}
		spec("dtls/reordered-"+f.slug(), "completes a handshake in which "+f.String()+how, outlasts, func(s *session) {
			r := s.relay()
			reorder(r, f)
			r.expectHandshake(f)
		})
	}

	inFragments := func(slug, how, id string, f flight, c cutting) {
		spec("dtls/"+slug, "takes "+f.String()+" in fragments"+how, cites(id), func(s *session) {
			r := s.relay()
			r.fragment(f, c)
			r.expectHandshake(f)
		})
	}
	longest := serverHello
	if target == codec.Server {
		longest = keyExchange
		inFragments("fragmented-client-hello", "", "RFC6347-4.2.3-2", firstHello, cutting{})
		inFragments("fragmented-cookie", "", "RFC6347-4.2.3-2", secondHello, cutting{})
	} else {
		inFragments("fragmented-hello-verify-request", "", "RFC6347-4.2.3-1", cookieRequest, cutting{})
	}
	inFragments("fragments", "", "RFC6347-4.2.3-1", longest, cutting{})
	inFragments("overlapping-fragments", " that overlap", "RFC6347-4.2.3-1", longest, cutting{overlap: 1})
	inFragments("reordered-fragments", " that come backwards", "RFC6347-4.2.3-1", longest, cutting{backwards: true})
}

func describeTimer(dsl *specs.DSL[*session]) {
	const title = "resends an unanswered flight after 1 s or more, and then after twice as long"
	traits := overDTLS(dsl.Suite())("RFC6347-4.2.4-3").Also("RFC6347-4.2.4.1-1").Takes(4 * time.Second)

	dsl.Spec("dtls/backoff", title, traits, func(s *session) {
		r := s.relay()
		sent := func() bool { return r.transmissions(handshake.TypeServerHello) != nil }
		// From its ServerHello on the target hears nothing, so only its timer can make it resend.
		r.intercept = func(d datagram) bool { return d.from == codec.Client && sent() }
		begin := func() bool {
			r.start("client")
			s.Assume(r.await(s.Patience(), sent), "a ServerHello", "none")
			hellos := r.countSince(codec.Client, firstHello) + r.countSince(codec.Client, secondHello)
			s.Assume(hellos <= 1+min(r.countSince(codec.Server, cookieRequest), 1), "a target that answers within 1 s", "one to which our ClientHello was resent")
			return true
		}
		begin()
		r.expectBackoff(handshake.TypeServerHello, func() bool {
			r.changePort()
			return begin()
		})
	})

	dsl.ClientSpec("client/dtls/backoff", title, traits, func(s *session) {
		r := s.relay()
		r.intercept = func(datagram) bool { return true }
		r.start("device")
		r.expectBackoff(handshake.TypeClientHello, func() bool {
			relaunched := s.Relaunch()
			r.attempt.since = len(r.seen)
			return relaunched && s.Wait(s.Initiative(), func() bool { return r.transmissions(handshake.TypeClientHello) != nil })
		})
	})
}

func describeOldAddresses(dsl *specs.DSL[*session]) {
	spec, cites := dsl.Spec, overDTLS(dsl.Suite())

	spec("dtls/old-address", "shakes hands with a client that lost power and comes back on the same port", cites("RFC6347-4.2.8-1"), func(s *session) {
		r := s.relay()
		r.handshakeFirst()
		s.Step("the client loses power, and starts again")
		r.start("restarted")
		// A server that lets the client in only once the old association has run out does not pass for that.
		const mostHellos = 4
		answered := func() bool {
			return r.countSince(codec.Server, cookieRequest)+r.countSince(codec.Server, serverHello) > 0
		}
		r.await(s.Patience(), func() bool { return answered() || r.alerted() || r.countSince(codec.Client, firstHello) > mostHellos })
		s.Require(answered(), "a new handshake", "no answer to ClientHello: %s", r.lastWord())
		ok, seen := r.outcome()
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

// expectBackoff times the first two resends of a hello that the target has just sent. One datagram that is held up on its way
// makes a wait look short, so the times are taken once more before they count against the target, if again can make it start anew.
func (r *relay) expectBackoff(kind handshake.Type, again func() bool) {
	s := r.s
	first, second := r.expectResends(kind)
	// A timer that ticks coarsely or is randomised passes: the second wait need only be nearer to twice the first than to once.
	backsOff := func() bool { return first >= time.Second-s.Slack() && second >= first*3/2-s.Slack() }
	if !backsOff() && again() {
		s.Step("the waits were %.2f and %.2f s, and are timed once more", first.Seconds(), second.Seconds())
		first, second = r.expectResends(kind)
	}
	s.Plot(reports.Plot{Title: "Resends of the " + kind.String(), Marks: []reports.Mark{
		{Label: "resend 1", Measured: first.Seconds(), Earliest: 1, Latest: max(first, slowTimer).Seconds()},
		{Label: "resend 2", Measured: (first + second).Seconds(), Earliest: (first * 5 / 2).Seconds(), Latest: max(first+second, first*7/2).Seconds()},
	}})
	s.Check("RFC6347-4.2.4.1-1", backsOff(), "a wait of 1 s or more, and then one of twice that", "waits of %.2f and %.2f s", first.Seconds(), second.Seconds())
}

// expectResends returns the waits before the first two.
func (r *relay) expectResends(kind handshake.Type) (first, second time.Duration) {
	s, began := r.s, r.s.Now()
	sent := func(n int) func() bool { return func() bool { return len(r.transmissions(kind)) >= n } }
	resent := r.await(s.Patience(), sent(2))
	silence := (s.Now() - began).Round(100 * time.Millisecond)
	s.Require(resent || !r.alerted(), "the flight again", "no resend, and an alert after %v", silence)
	s.Require(resent, "the flight again", "no resend within %v", silence)
	times := r.transmissions(kind)
	s.Assume(r.await(2*(times[1]-times[0])+s.Patience(), sent(3)), "a second resend", "a target that gave up after one")
	times = r.transmissions(kind)
	return times[1] - times[0], times[2] - times[1]
}

// transmissions returns when the target sent a hello since the latest attempt began, in the handshake in which it did so most often.
func (r *relay) transmissions(kind handshake.Type) (most []time.Duration) {
	times := map[*progress][]time.Duration{}
	begins := func(each record) bool { return each.message.Type == kind && each.message.FragmentOffset == 0 }
	for _, d := range r.seen[r.attempt.since:] {
		if d.from == r.target && slices.ContainsFunc(d.records, begins) {
			times[d.handshake] = append(times[d.handshake], d.at)
		}
		if len(times[d.handshake]) > len(most) {
			most = times[d.handshake]
		}
	}
	return most
}
