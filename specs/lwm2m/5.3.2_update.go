package lwm2m

import (
	"cmp"
	"slices"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
)

var _ = describe("5.3.2 Update", func() {
	spec("server/update", "accepts an Update with no parameters",
		cites("LWM2M10-5.3.2-6", "LWM2M10-8.2.4-4").Covers("LightweightM2M-1.0-int-102"), func(s *session) {
			r := s.login("client").tryUpdate()
			s.Judging("LWM2M10-5.3.2-6")
			s.Expect(r).To(beSuccess())
			s.Judging("LWM2M10-8.2.4-4")
			s.Expect(r).To(haveCode(coap.Changed))
		})

	for _, c := range []struct {
		version lwm2m.Version
		id      string
	}{{lwm2m.V10, "LWM2M10-8.2.4-4"}, {lwm2m.V11, ruleDraftCodes}} {
		spec("server/update/lifetime-"+string(c.version), "accepts a new lifetime from a client of "+string(c.version),
			cites(c.id).Covers("LightweightM2M-1.0-int-102"), func(s *session) {
				if c.version > lwm2m.V10 {
					s.serverSince(c.version)
				}
				s.speak(c.version)
				client := s.dial("client")
				r := client.tryRegister()
				if r.is(coap.PreconditionFailed) {
					s.NA("the server does not speak %s", c.version)
				}
				s.Assume(client.location != "", "to register", "%v", r)
				s.Expect(client.tryUpdate(lifetime(240))).To(haveCode(coap.Changed))
			})
	}

	spec("server/update/unknown-objects", "accepts an Update with Objects that it does not know", cites("LWM2M10-5.3.2-5"), func(s *session) {
		r := s.login("client").tryUpdate(func(r *lwm2m.Registration) { r.Objects = s.directory("") }, unknownObjects)
		s.Expect(r).To(s.haveSuccess(coap.Changed))
	})

	spec("server/update/unknown-parameter", "refuses an Update with a parameter that it does not know", cites("LWM2M10-8.5-7"), func(s *session) {
		r := s.login("client").tryUpdate(unknownParameter)
		s.Expect(r).To(haveCode(coap.BadRequest))
	})

	spec("server/update/unknown-location", "answers 4.04 where there is no registration", cites("LWM2M10-8.5-5"), func(s *session) {
		r := s.login("client").request(coap.Request(coap.POST, "/rd/"+s.Name("none")))
		s.Expect(r).To(haveCode(coap.NotFound))
	})

	clientSpec("client/update/trigger", "sends an Update to its location when it is told to",
		cites("LWM2M10-E.2-2", "LWM2M10-5.4.5-1", "LWM2M10-8.2.4-2").Covers("LightweightM2M-1.0-int-104", "LightweightM2M-1.0-int-556"), func(s *session) {
			d := s.device()
			trigger, location := d.updateTrigger(), d.location
			d.drain()
			s.Judging("LWM2M10-5.4.5-1")
			s.Expect(d.do(lwm2m.Execute, trigger)).To(s.haveSuccess(coap.Changed))
			s.Judging("LWM2M10-E.2-2")
			q := d.expectRequest(s.Patience(), "an Update", lwm2m.Update, lwm2m.Unknown)
			s.Judging("LWM2M10-8.2.4-2")
			s.Expect(q.m.Code.String()+" "+q.m.Options.Path()).To(Equal("POST "+location), "a POST to its location")
		})

	clientSpec("client/update/only-changes", "repeats no parameter in an Update",
		cites("LWM2M10-5.3.2-2").Covers("LightweightM2M-1.0-int-102"), func(s *session) {
			d := s.device()
			registered := d.Registration
			update := d.getUpdate()
			s.Expect(repeated(registered, update.parameters())).To(BeEmpty(), "no parameter that has not changed")
		})

	clientSpec("client/update/lifetime", "tells of a new lifetime, and then keeps to it",
		cites("LWM2M10-5.3.2-1").Also("LWM2M10-5.3-3").Covers("LightweightM2M-1.0-int-102").Takes(10*time.Second).CleanLink(), func(s *session) {
			d := s.device()
			const seconds = 12
			if r := d.setting(lwm2m.Lifetime).tryWrite(lwm2m.Int(seconds)); r.refused() {
				s.Skip("the client refuses a lifetime of %d s (%v): lower its minimum", seconds, r)
			}
			update := d.expectUpdate("an Update with the new lifetime", func(r lwm2m.Registration) bool { return r.Lifetime != nil && *r.Lifetime == seconds })
			next := d.nextRequest(seconds*time.Second+s.Quiet(), lwm2m.Update, lwm2m.Register)
			inTime := next != nil && next.at-update.at <= seconds*time.Second+s.Slack()
			s.Check("LWM2M10-5.3-3", inTime, "another Update within the lifetime", "none in %d s", seconds)
		})

	clientSpec("client/update/in-time", "sends an Update by itself within its own lifetime",
		cites("LWM2M10-5.3-3").Against("short-lifetime").Takes(time.Minute).CleanLink(), func(s *session) {
			d := s.accept(noOperation)
			register := d.requestOrSkip("registered", lwm2m.Register)
			lifetime, watchable := d.watchableLifetime()
			if !watchable {
				s.NA("its lifetime is beyond timing.device_wait, which leaves the rule to client/update/lifetime")
			}
			next := d.nextRequest(lifetime+s.Quiet(), lwm2m.Update, lwm2m.Register, lwm2m.Deregister)
			if next == nil && s.Exited() || next != nil && next.Op == lwm2m.Deregister {
				s.Idle("stayed for its lifetime")
			}
			s.Require(next != nil && next.at-register.at <= lifetime+s.Slack(), "an Update within the lifetime", "none in %v", lifetime)
		})

	clientSpec("client/update/objects", "lists all its Objects in an Update when one is created",
		cites("LWM2M10-5.3.2-1").Also("LWM2M10-5.3.2-3"), func(s *session) {
			d := s.device()
			before := d.listed().Instances(root)
			created := instanceOf(d.create())
			update := d.expectUpdate("an Update that lists "+created.String(), func(r lwm2m.Registration) bool {
				return r.Objects != nil && r.Objects.Has(created) || r.Profiles != nil
			})
			if r := update.parameters(); r.Profiles == nil {
				s.CheckThat("LWM2M10-5.3.2-3", slices.DeleteFunc(before, r.Objects.Has)).To(BeEmpty(), "no Object Instance left out")
			}
		})

	clientSpec("client/update/refused", "registers again when its Update is refused", cites("LWM2M10-5.3-4"), func(s *session) {
		d := s.device()
		d.account()
		s.Step("we forget its registration")
		d.location = ""
		d.getUpdate()
		d.expectRequest(s.restartTime(), "a Register", lwm2m.Register, lwm2m.BootstrapRequest)
	})
})

// expectUpdate waits for an Update that says something.
func (d *device) expectUpdate(acceptable string, says func(lwm2m.Registration) bool) *request {
	q := d.nextMatching(d.s.Patience(), func(q *request) bool { return q.Op == lwm2m.Update && says(q.parameters()) })
	d.s.Require(q != nil, acceptable, "none came")
	return q
}

// repeated names the parameters of an Update that are as they were.
func repeated(was, update lwm2m.Registration) (names []string) {
	if update.Lifetime != nil && was.Lifetime != nil && *update.Lifetime == *was.Lifetime {
		names = append(names, "lt")
	}
	if update.Binding == cmp.Or(was.Binding, "U") {
		names = append(names, "b")
	}
	if update.SMS != "" && update.SMS == was.SMS {
		names = append(names, "sms")
	}
	if update.Objects != nil && was.Objects != nil && slices.Equal(update.Objects.Encode(), was.Objects.Encode()) {
		names = append(names, "the list of Objects")
	}
	return names
}
