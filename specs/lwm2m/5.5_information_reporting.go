package lwm2m

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
)

var _ = describe("5.5 Information Reporting Interface", func() {
	const slow = 6 * time.Second

	for _, c := range []struct {
		level, id string
		at        lwm2m.Path
	}{
		{"resource", "LWM2M10-5.5.1-1", lwm2m.Bindings},
		{"instance", "LWM2M10-5.5.1-2", lwm2m.Device},
		{"object", "LWM2M10-5.5.1-3", deviceObject},
	} {
		clientSpec("client/observe/"+c.level, "lets a whole "+c.level+" be observed",
			cites(c.id).Covers("LightweightM2M-1.0-int-301", "LightweightM2M-1.0-int-660"), func(s *session) {
				d := s.device()
				o := d.tryObserve(c.at)
				rs := s.expectValues(o.first, c.at)
				s.Require(o.Active(), "the Observe option in the response", "none")
				s.Expect(rs).To(haveValues(lwm2m.Bindings))
			})
	}

	clientSpec("client/observe/executable", "refuses to let an executable Resource be observed", cites("LWM2M12-6.4.1-2"), func(s *session) {
		d := s.device()
		d.uses(lwm2m.Reboot)
		s.Expect(d.tryObserve(lwm2m.Reboot).first).To(haveCode(coap.MethodNotAllowed))
	})

	clientSpec("client/observe/attributes", "applies the attributes in an Observe, or refuses it",
		cites("LWM2M12-6.4.1-1").Takes(slow).CleanLink(), func(s *session) {
			d := s.deviceSince(lwm2m.V12)
			o := d.tryObserve(lwm2m.Bindings, coap.URIQuery.Each("pmin=0", "pmax=2")...)
			if s.expectAnswer(o.first).refused() {
				s.Note("the client refuses attributes in an Observe")
				return
			}
			o.expectPeriod(2 * time.Second)
		})

	clientSpec("client/notify/change", "notifies the new value of a Resource",
		cites("LWM2M10-5.5.2-1").Covers("LightweightM2M-1.0-int-301"), func(s *session) {
			d := s.device()
			v := d.stimulus()
			d.tryWriteAttributes(v.Path, onChange)
			v.expectNotified(d.observe(v.Path), 42)
		})

	clientSpec("client/cancel/reset", "stops notifying after a Reset",
		cites("LWM2M10-8.2.6-1").Covers("LightweightM2M-1.0-int-302").Takes(9*time.Second).CleanLink(), func(s *session) {
			d := s.device()
			o := d.observeTicking()
			o.Forget()
			// We also reset what is left of earlier observations, which says nothing about this one.
			resets := func() []sighting {
				notifications := s.seen(o.isNotification)
				return s.seenFrom(codec.Server, func(m *coap.Message) bool {
					return m.Type == coap.RST && slices.ContainsFunc(notifications, func(n sighting) bool { return n.ID == m.ID })
				})
			}
			rejected := s.listen(s.Patience(), func() bool { return resets() != nil })
			s.Assume(rejected, "a further notification to reset", "none")
			o.expectNoNotificationAfter(resets()[0].at+s.Quiet()/2, tickingPeriod+tick+s.Quiet())
		})

	clientSpec("client/cancel/get", "stops notifying after a GET with Observe=1",
		cites("LWM2M10-8.2.6-2").Covers("LightweightM2M-1.0-int-303").Takes(slow).CleanLink(), func(s *session) {
			d := s.device()
			o := d.observeTicking()
			r := o.tryCancel()
			s.Expect(r).To(s.haveSuccess(coap.Content))
			o.expectNoNotificationAfter(r.at, tickingPeriod+tick+s.Quiet())
			// Only a piggybacked response can be told from a notification that crossed our request, so only that has the option here.
			s.Require(!r.Options.Has(coap.Observe), "a response without the Observe option", "one with it")
		})

	clientSpec("client/composite/observe", "notifies all the paths of an Observe-Composite", cites("LWM2M12-6.4.4-1"), func(s *session) {
		d := s.deviceSince(lwm2m.V11)
		v, o := d.observeComposite()
		s.Expect(v.expectNotified(o, 42)).To(haveValues(lwm2m.Bindings), "what has not changed too")
	})

	clientSpec("client/composite/cancel", "stops notifying when an Observe-Composite is cancelled",
		cites("LWM2M12-6.4.5-1").Takes(slow).CleanLink(), func(s *session) {
			d := s.deviceSince(lwm2m.V11)
			v, o := d.observeComposite()
			v.set(42)
			notification := o.next(s.Patience())
			if notification.err != nil {
				v.skipUnlessNotified(o)
			}
			s.assumeSuccess(notification, "get a notification")

			r := o.tryCancel()
			s.Expect(r).To(s.haveSuccess(coap.Content))
			s.Sleep(2 * s.Slack())
			v.set(43)
			o.expectNoNotificationAfter(r.at, tick+s.Quiet())
		})

	spec("server/observe/again", "observes again, at the new address, when a client registers again",
		cites("LWM2M10-5.5.1-4", "LWM2M10-5.3.1-14"), func(s *session) {
			s.Need(observed)
			before := s.login("client")
			before.getObserve()
			s.Sleep(s.Quiet())
			asked := len(before.asked)

			s.Step("the client restarts, and registers from a new port")
			observe := s.login("rebooted").awaitRequest(lwm2m.Observe)
			s.Judging("LWM2M10-5.3.1-14")
			s.Require(observe != nil || len(before.asked) == asked, "an Observe at the new address", "a request at the old one")
			s.Judging("LWM2M10-5.5.1-4")
			s.Require(observe != nil, "an Observe", "none came")
		})
})

// observeComposite observes a Resource that we can change, together with one that stays as it is.
func (d *device) observeComposite() (stimulus, *observation) {
	d.senML()
	v := d.stimulus()
	d.tryWriteAttributes(v.Path, onChange)
	o := d.tryObserveBy(root, d.composite(lwm2m.ObserveComposite, lwm2m.Bindings, v.Path))
	d.s.usesOperation(lwm2m.ObserveComposite, o.first)
	if !o.Active() {
		d.s.NA("the client answers an Observe-Composite as a Read-Composite")
	}
	return v, o
}
