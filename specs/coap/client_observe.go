package coap

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/sim/coap"
	"github.com/mqdrill/mqdrill/specs"
)

// observer is a client that has registered with us.
type observer struct {
	*Peer
	registration coap.Message
}

func isRegistration(m coap.Message) bool { return m.Options.Is(coap.Observe, coap.Register) }

// observer accepts the client's registration, with a first sequence number.
func (s *Session) observer(sequence uint32, options ...coap.Option) observer {
	s.Uses(observing)
	p, registration := s.Device("registered as an observer", isRegistration)
	o := observer{p, registration}
	p.Respond(registration, o.state(sequence, options...))
	s.Sleep(s.Quiet() / 4) // so that a notification does not overtake it
	return o
}

// state is a notification that stays fresh for an hour unless options say otherwise.
func (o observer) state(sequence uint32, options ...coap.Option) coap.Message {
	m := plausible(o.registration).With(coap.Observe.Uint(sequence), coap.MaxAge.Uint(3600)).With(options...)
	m.Payload = fmt.Append(nil, sequence)
	return m
}

// notify sends a notification, and waits until the client has it.
func (o observer) notify(m coap.Message) {
	if o.s.format.Stream {
		o.Emit(m)
	} else if got, ok := o.Confirm(o.Stamp(m)); !ok || got.Type != coap.ACK {
		o.s.Inconclusive("a notification was not acknowledged: %s", o.outcome(got, ok))
	}
}

// fetches notifies of a state in two blocks, and reports whether the client asks for the second.
func (o observer) fetches(sequence uint32, wait time.Duration) bool {
	tag := fmt.Sprint(sequence)
	o.notify(blockFor(o.registration, 20, 0, tag).With(o.state(sequence).Options...))
	request, ok := o.NextRequest(wait, asksForBlock(1))
	if ok {
		o.Respond(request, blockFor(request, 20, 0, tag))
		o.s.Sleep(o.s.Quiet() / 4) // so that the next notification does not overtake it
	}
	return ok
}

// renewal is how long after Max-Age a client that registers again may be expected to (RFC 7641, 3.3.1).
const renewal = 17 * time.Second

func observes(t specs.Traits) specs.Traits { return t.Does(peers.Observe) }

var _ = Describe("RFC 7641, 3 Client-Side Requirements", func() {
	ClientSpec("client/observe/acknowledges", "acknowledges Confirmable notifications",
		observes(datagrams("RFC7641-3.5-3")).Covers(etsi("OBS_01", "OBS_02")...), func(s *Session) {
			o := s.observer(1)
			o.answers(o.state(2), coap.ACK, "an Acknowledgement")
			o.Emit(as(coap.NON, o.state(3)))
			o.answers(o.state(9), coap.ACK, "an Acknowledgement")
		})

	ClientSpec("client/observe/duplicate", "acknowledges each copy of a notification",
		observes(datagrams("RFC7252-4.5-1")).Covers(etsi("OBS_11")...), func(s *Session) {
			o := s.observer(1)
			m := o.Stamp(o.state(2))
			if got, ok := o.Confirm(m); !ok || got.Type != coap.ACK {
				s.Inconclusive("a notification was not acknowledged: %s", o.outcome(got, ok))
			}
			s.Step("as if that Acknowledgement were lost")
			s.Sleep(s.parameters.ACKTimeout)
			o.Waiting = nil
			o.Write(m)
			got, ok := o.Within(s.prompt(), o.replyTo(m))
			o.notify(o.state(3))
			s.Require(ok && got.Type == coap.ACK, "an Acknowledgement of the second copy too", "%s", o.outcome(got, ok))
		})

	ClientSpec("client/observe/stale-acknowledged", "acknowledges a notification that a newer one has overtaken",
		observes(datagrams("RFC7641-3.5-3")), func(s *Session) {
			o := s.observer(1)
			o.notify(o.state(5))
			o.lastID -= 3 // it was sent first
			o.answers(o.state(4), coap.ACK, "an Acknowledgement, as its token is known")
		})

	ClientSpec("client/observe/unknown-token", "resets a notification with a token that it does not know",
		observes(datagrams("RFC7641-3.5-1", "RFC7641-3.5-2")).Covers(etsi("OBS_06")...), func(s *Session) {
			o := s.observer(1)
			m := o.Stamp(otherToken(o.state(2)))
			got, ok := o.insist(s.format.Encode(m), s.timeout(1), o.replyTo(m))
			if !ok {
				o.notify(o.state(3))
			}
			s.Check("RFC7641-3.5-1", !ok || got.Type != coap.ACK, "no Acknowledgement", "%s", s.show(got))
			s.Check("RFC7641-3.5-2", ok && got.Type == coap.RST, "a Reset", "%s", o.outcome(got, ok))
		})

	ClientSpec("client/observe/registers-once", "registers only once for a resource", observes(datagrams("RFC7641-3.1-1")), func(s *Session) {
		o := s.observer(1)
		again, ok := o.NextRequest(s.prompt(), func(m coap.Message) bool {
			return isRegistration(m) && sameTarget(m.Options, o.registration.Options) && !bytes.Equal(m.Token, o.registration.Token)
		})
		if !ok {
			o.notify(o.state(2))
			return
		}
		// It may have forgotten the first registration, and then rejects its notifications.
		twin := observer{o.Peer, again}
		o.Respond(again, twin.state(2))
		twin.notify(twin.state(3))
		got, _ := o.Confirm(o.Stamp(o.state(4)))
		s.Require(got.Type != coap.ACK, "one observation of the resource", "it acknowledges notifications for two tokens")
	})

	ClientSpec("client/observe/wraps", "takes a sequence number that has wrapped for a newer one",
		observes(datagrams("RFC7641-3.4-1")).Covers(etsi("OBS_13")...), func(s *Session) {
			const last = 1<<24 - 1
			o := s.observer(last - 2)
			if !o.fetches(last, s.Initiative()) {
				s.Idle("asked for the second block of a notification")
			}
			s.Require(o.fetches(1, s.Patience()), "a request for the rest of notification 1, as for 16777215 before it", "none came")
		})

	ClientSpec("client/observe/stale", "goes by the newer notification when an older one comes after it",
		observes(datagrams("RFC7641-3.4-1")).Takes(2*renewal).CleanLink(), func(s *Session) {
			// Which one it believes shows only in when it registers again.
			o := s.observer(1, coap.MaxAge.Uint(1))
			again, ok := o.NextRequest(renewal, isRegistration)
			if !ok {
				s.NA("it does not register again when Max-Age runs out, so the wire does not show which notification it believes")
			}
			o.registration = again
			o.Respond(again, o.state(5))
			s.Sleep(s.Quiet())
			o.notify(o.state(7, coap.MaxAge.Uint(1)))
			o.lastID -= 3 // it was sent first
			o.Emit(as(coap.NON, o.state(6)))
			renewed := second(o.NextRequest(2*renewal, isRegistration))
			if !renewed && s.Exited() {
				s.Idle("observed for long enough")
			}
			s.Require(renewed, "a new registration once notification 7 has run out", "none: it went by the Max-Age of notification 6, which came later")
		})

	ClientSpec("client/observe/renewal", "registers again, if at all, well after Max-Age and with the same options",
		observes(cites("RFC7641-3.3.1-3", "RFC7641-3.3.1-4")).Also("RFC7641-3.3.1-2", "RFC7252-5.10.6-1").
			Covers(etsi("OBS_04")...).Takes(20*time.Second).CleanLink(), func(s *Session) {
			const maxAge, tag = 3 * time.Second, "\x00\xff\x00"
			o := s.observer(1, coap.MaxAge.Uint(3), coap.ETag.Text(tag))
			from := s.Now() - s.Quiet()/4
			again, ok := o.NextRequest(maxAge+renewal, isRegistration)
			if !ok {
				s.NA("it does not register again when Max-Age runs out, which is optional")
			}
			age := o.TakenAt - from
			s.Check("RFC7641-3.3.1-3", age > maxAge-s.Slack(), "no new registration while the notification is fresh", "one after %.1f of 3 s", age.Seconds())
			s.Check("RFC7641-3.3.1-4", age > maxAge+5*time.Second-margin(age, s.Slack()), "a wait of 5 s or more after Max-Age", "one after %.1f s, with Max-Age 3", age.Seconds())
			if again.Options.Has(coap.ETag) {
				s.Check("RFC7252-5.10.6-1", slices.Contains(again.Options.Strings(coap.ETag), tag),
					"the ETag 0x00ff00, byte for byte", "%s", s.show(again))
			}
		})

	ClientSpec("client/observe/deregister", "deregisters with the token and options of its registration",
		cites("RFC7641-3.6-1").Does(peers.ObserveBriefly).Covers(etsi("OBS_12")...).Takes(5*time.Second), func(s *Session) {
			o := s.observer(1)
			request, ok := o.NextRequest(s.Initiative(), func(m coap.Message) bool { return m.Options.Is(coap.Observe, coap.Deregister) })
			if !ok {
				s.Idle("deregistered")
			}
			o.Respond(request, plausible(request))
			s.Require(bytes.Equal(request.Token, o.registration.Token), "the registration's token", "%s", s.show(request))
		})
})

var _ = Describe("RFC 8323, 7 Observing over Reliable Transports", func() {
	ClientSpec("client/tcp/observe-value", "pays no heed to the value of Observe", observes(streams("RFC8323-7.1-1")), func(s *Session) {
		o := s.observer(5)
		if !o.fetches(6, s.Initiative()) {
			s.Idle("asked for the second block of a notification")
		}
		s.Require(o.fetches(0, s.Patience()), "a request for the rest of a notification with an empty Observe, as for the one before", "none came")
	})
})
