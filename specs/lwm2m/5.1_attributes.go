package lwm2m

import (
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
)

var _ = describe("5.1 Attributes", func() {
	const slow = 6 * time.Second

	for _, c := range []struct {
		slug, title, id string
		at              lwm2m.Path
	}{
		{"pmax", "notifies at pmax", "LWM2M10-5.1.2-4", lwm2m.Bindings},
		{"instance-pmax", "applies an Instance's pmax to its Resources", "LWM2M10-5.1.1-2", lwm2m.Device},
		{"object-pmax", "applies an Object's pmax to its Resources", "LWM2M10-5.1.1-3", deviceObject},
	} {
		clientSpec("client/notify/"+c.slug, c.title,
			cites(c.id).Covers("LightweightM2M-1.0-int-301", "LightweightM2M-1.0-int-660").Takes(slow).CleanLink(), func(s *session) {
				d := s.device()
				d.writeAttributes(c.at, "pmin=0&pmax=2")
				d.observe(lwm2m.Bindings).expectPeriod(2 * time.Second)
			})
	}

	clientSpec("client/notify/precedence", "lets a Resource's pmax prevail over its Instance's",
		cites("LWM2M10-5.1.1-1").Covers("LightweightM2M-1.0-int-661").Takes(slow).CleanLink(), func(s *session) {
			d := s.device()
			d.writeAttributes(lwm2m.Bindings, "pmin=0&pmax=2")
			d.writeAttributes(lwm2m.Device, "pmax=600")
			d.observe(lwm2m.Bindings).expectPeriod(2 * time.Second)
		})

	clientSpec("client/notify/default-pmax", "notifies at the account's Default Maximum Period",
		cites("LWM2M10-5.1.2-11").Takes(slow).CleanLink(), func(s *session) {
			d := s.device()
			d.configure(lwm2m.DefaultPMin, 0)
			d.configure(lwm2m.DefaultPMax, 2)
			d.observe(lwm2m.Bindings).expectPeriod(2 * time.Second)
		})

	const pmin = 4 * time.Second

	clientSpec("client/notify/pmin", "holds a change back until pmin is over",
		cites("LWM2M10-5.1.2-2", "LWM2M10-5.1.2-3").Covers("LightweightM2M-1.0-int-301").Takes(slow).CleanLink(), func(s *session) {
			d := s.device()
			v := d.stimulus()
			d.writeAttributes(v.Path, "pmin=4&pmax=86400")
			s.Judging("LWM2M10-5.1.2-3")
			after := v.expectHeldBack(pmin)
			s.Judging("LWM2M10-5.1.2-2")
			s.Expect(after).To(BeNumerically(">=", pmin-tick), "no notification before %v", pmin)
		})

	clientSpec("client/notify/default-pmin", "holds a change back for the account's Default Minimum Period",
		cites("LWM2M10-5.1.2-10").Takes(slow).CleanLink(), func(s *session) {
			d := s.device()
			v := d.stimulus()
			d.configure(lwm2m.DefaultPMax, 86400)
			d.configure(lwm2m.DefaultPMin, 4)
			after := v.expectHeldBack(pmin)
			s.Expect(after).To(BeNumerically(">=", pmin-tick), "no notification before %v", pmin)
		})

	for _, c := range []struct {
		name, id, threshold string
		from, to            int64
	}{
		{"gt", "LWM2M10-5.1.2-5", "gt=50", 10, 60},
		{"lt", "LWM2M10-5.1.2-6", "lt=50", 60, 10},
		{"st", "LWM2M10-5.1.2-7", "st=20", 10, 30},
	} {
		clientSpec("client/notify/"+c.name, "notifies a change that meets "+c.name, cites(c.id).Covers("LightweightM2M-1.0-int-661"), func(s *session) {
			d := s.device()
			v := d.stimulus()
			v.set(c.from)
			d.writeAttributes(v.Path, onChange+"&"+c.threshold)
			v.expectNotified(d.observe(v.Path), c.to)
		})
	}

	clientSpec("client/notify/below-threshold", "does not notify a change that crosses no threshold",
		cites("LWM2M10-5.1.2-12").Takes(3*time.Second), func(s *session) {
			d := s.device()
			v := d.integer()
			d.writeAttributes(v.Path, onChange+"&gt=50")
			o := d.observe(v.Path)
			v.set(20)
			r := o.next(tick + s.Quiet())
			if r.err != nil {
				s.Step("a change across the threshold shows that the silence means something")
				v.set(60)
				r = o.next(s.Patience())
			}
			if r.err != nil {
				s.Skip("it takes a client that notifies a Write of ours across the threshold")
			}
			s.Expect(s.expectValues(r, v.Path)).To(haveValue(v.Path, lwm2m.Int(60)), "no notification of a change from 10 to 20, with gt=50")
		})

	clientSpec("client/notify/confirmable", "confirms its notifications with con=1",
		cites("LWM2M12-7.3.2-2").Takes(slow).CleanLink(), func(s *session) {
			d := s.deviceSince(lwm2m.V12)
			d.writeAttributes(lwm2m.Bindings, "con=1")
			r := s.assumeSuccess(d.observeTicking().next(s.Patience()), "get a second notification")
			s.Expect(r.Type).To(Equal(coap.CON), "a Confirmable notification")
		})

	clientSpec("client/notify/edge", "notifies the change of a Boolean that edge names", cites("LWM2M12-7.3.2-3").Takes(3*time.Second), func(s *session) {
		d := s.deviceSince(lwm2m.V12)
		control, flag := d.stimulus(), d.setting(lwm2m.Storing)
		write := func(value bool) { s.assumeSuccess(flag.tryWrite(lwm2m.Bool(value)), "write "+flag.String()) }
		write(true)
		d.writeAttributes(flag.Path, onChange+"&edge=1")
		o := d.observe(flag.Path)
		write(false)
		if o.next(tick+s.Quiet()).err == nil {
			s.Note("it also notifies the falling edge")
		}
		s.Step("the rising edge")
		write(true)
		r, notified := o.nextWith(s.Patience(), flag.Path, lwm2m.Bool(true))
		if r.err != nil {
			control.skipUnlessNotified(o)
		}
		s.Require(notified, "a notification of the rising edge, with edge=1", "%v", r)
	})
})
