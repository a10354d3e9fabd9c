package lwm2m

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	peers "github.com/mqdrill/mqdrill/internal/sim/lwm2m"
)

var _ = describe("8.3 Queue Mode", func() {
	spec("server/queue/one-at-a-time", "waits for one response before the next request", cites("LWM2M10-8.3-4").CleanLink(), func(s *session) {
		c, first := s.loginAsleep()
		s.Sleep(s.Quiet())
		for _, m := range s.seen(isRequest) {
			s.Require(m.ID == first.ID, "no request while one is unanswered", "%s", coap.UDP.Summary(m.Message))
		}

		s.Step("a request that follows the answer was being held back")
		c.silent = false
		c.getObserve()
		if !s.Await(func() bool { return len(c.asked) > 1 }) {
			s.Skip("the server held no request back: name more paths in fixtures.%s", observed.Key)
		}
	})

	spec("server/queue/new-address", "follows a sleeping client whose NAT address has changed",
		cites("LWM2M10-8.3-5").Takes(4*time.Second), func(s *session) {
			before, _ := s.loginAsleep()
			after := s.dial("woken")
			after.location = before.location
			r := s.expectAnswer(after.tryUpdate())
			before.silent = false
			if r.refused() {
				s.Note("the server answers an Update from a new port with %v, so the client registers again", r)
				s.Expect(after.tryRegister(queued)).To(beSuccess())
				return
			}
			// Requests that were under way belong to the old address, and CoAP may go on sending them there.
			isNew := func(q *request) bool {
				copies := s.seen(func(m *coap.Message) bool { return isRequest(m) && m.ID == q.m.ID })
				return copies[0].at > r.at+s.Slack()
			}
			if !s.Await(func() bool { return after.asked != nil || slices.ContainsFunc(before.asked, isNew) }) {
				s.Skip("the server held no request back: name more paths in fixtures.%s", observed.Key)
			}
			s.Require(after.asked != nil, "the next request at the new address", "one at the old")
		})

	clientSpec("client/queue/stays-awake", "listens for MAX_TRANSMIT_WAIT after its last message",
		cites("LWM2M10-8.3-2").Does(peers.Queue).Takes(80*time.Second).CleanLink(), func(s *session) {
			d := s.queuedDevice()
			d.read(lwm2m.Bindings)
			d.drain()
			silence := s.parameters.MaxTransmitWait() * 5 / 6
			if d.nextRequest(silence, lwm2m.Update, lwm2m.Register, lwm2m.Send) != nil {
				s.Step("it spoke sooner, so we try it just before it would speak again")
				silence = (s.Now() - d.heard[max(len(d.heard)-2, 0)].at) * 2 / 3
				s.Sleep(silence)
			}
			read, heard := d.peer.send(d.message(lwm2m.Read, lwm2m.Bindings)), len(d.heard)
			if !s.Wait(s.parameters.ACKTimeout+s.Quiet(), func() bool { return read.ended }) {
				// A late answer counts, but not one that follows its waking up.
				s.listen(s.Patience(), func() bool { return read.ended || len(d.heard) > heard })
			}
			s.Expect(read.reply).To(haveCode(coap.Content), "an answer, %v after its last message", silence.Round(time.Second))
		})

	clientSpec("client/queue/wakes", "can be reached after the Update with which it wakes",
		cites("LWM2M10-8.3-3").Does(peers.Queue).Takes(2*time.Minute), func(s *session) {
			d := s.queuedDevice()
			if d.nextRequest(s.parameters.MaxTransmitWait()+s.Initiative(), lwm2m.Update, lwm2m.Register) == nil {
				s.Idle("woke")
			}
			s.Sleep(s.Quiet() / 10)
			s.Expect(d.do(lwm2m.Read, lwm2m.Bindings)).To(s.haveSuccess(coap.Content))
		})
})

// loginAsleep returns a client in Queue Mode that has been sent a request, and has not acknowledged it.
func (s *session) loginAsleep() (*client, sighting) {
	s.Need(observed)
	if len(s.observedPaths()) < 2 {
		s.Skip("name two paths in fixtures.%s", observed.Key)
	}
	c := s.dial("client")
	c.silent = true
	c.register(queued)
	asked := s.Await(func() bool { return s.seen(isRequest) != nil })
	s.Assume(asked, "the Observe that fixtures."+observed.Key+" promises", "none")
	return c, s.seen(isRequest)[0]
}

// queuedDevice returns a client that has registered in Queue Mode.
func (s *session) queuedDevice() *device {
	d := s.device()
	if !d.Queued() {
		s.Idle("registered in Queue Mode")
	}
	return d
}
