package lwm2m

import (
	"fmt"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
)

// shortLifetime is one that a spec can wait out.
const shortLifetime = 2

func alsoListing(links ...lwm2m.Link) change {
	return func(r *lwm2m.Registration) { r.Objects.Links = append(r.Objects.Links, links...) }
}

func unknownParameter(r *lwm2m.Registration) { r.Unknown = []string{"mqdrill=1"} }

var unknownObjects = []lwm2m.Link{
	lwm2m.LinkTo("", lwm2m.At(noObject), "ver=9.9"), lwm2m.LinkTo("", lwm2m.At(noObject, 0)), lwm2m.LinkTo("", lwm2m.At(noObject-1)),
}

// brief makes the spec skip if the server has a floor for lifetimes.
func (s *Session) brief(r reply) {
	if r.refused() {
		s.Skip("the server refuses a lifetime of a few seconds (%v): lower its minimum", r)
	}
	s.given(r, "set a short lifetime")
}

// expires fails the spec unless the registration goes. Only an Update shows that, and it renews what is still there.
func (c *Client) expires() {
	s := c.s
	for _, grace := range []time.Duration{time.Second + s.Quiet(), s.Patience()} {
		s.Sleep(shortLifetime*time.Second + grace)
		if r := c.Update(); !r.is(coap.Changed) {
			s.Require(r.refused(), "an error", "%v", r)
			return
		}
	}
	s.Fail("an error for the Update", "2.04, %v after the lifetime was over", s.Patience())
}

var _ = Describe("5.3 Client Registration Interface", func() {
	ServerSpec("register", "accepts a Register with 2.01 and a location under /rd", cites(ruleLocation).Covers(oma(101)...), func(s *Session) {
		s.want(s.given(s.Client("client").Register(), "register"), coap.Created)
	})

	// Each of these first shows that a plain Register is accepted.
	for _, c := range []struct {
		slug, title, id string
		since           lwm2m.Version
		change          change
		code            coap.Code
	}{
		{"sms", "accepts an SMS number", "LWM2M10-5.3.1-9", "", func(r *lwm2m.Registration) { r.SMS = "447700900123" }, coap.Created},
		{"queue-mode", "accepts a client in Queue Mode", "LWM2M10-8.3-1", "", queued, coap.Created},
		{"queue-parameter", "accepts the parameter Q", "LWM2M12-6.2.1-1", lwm2m.V11, queued, coap.Created},
		{"unknown-objects", "accepts Objects that it does not know", "LWM2M10-5.3.1-11", "", alsoListing(unknownObjects...), coap.Created},
		{"link-parameters", "ignores link parameters that it does not know", "LWM2M10-5.3.1-12", "", func(r *lwm2m.Registration) {
			r.Objects.Links[1] = lwm2m.LinkTo("", lwm2m.Device, `title="a device"`, "x=1")
		}, coap.Created},
		{"blocks", "accepts a list of Objects in blocks", "LWM2M10-8.1-4", "", func(r *lwm2m.Registration) {
			for i := range uint16(200) {
				alsoListing(lwm2m.LinkTo("", lwm2m.At(lwm2m.AccessControlObject, i)))(r)
			}
		}, coap.Created},
		{"no-name", "refuses a Register with no name", "LWM2M10-8.5-2", "", func(r *lwm2m.Registration) { r.Endpoint = "" }, coap.BadRequest},
		{"no-lifetime", "refuses a Register with no lifetime", "LWM2M10-8.5-2", "", func(r *lwm2m.Registration) { r.Lifetime = nil }, coap.BadRequest},
		{"unknown-parameter", "refuses a parameter that it does not know", "LWM2M10-8.5-3", "", unknownParameter, coap.BadRequest},
	} {
		ServerSpec("register/"+c.slug, c.title, cites(c.id), func(s *Session) {
			if c.since != "" {
				s.serverSince(c.since)
			}
			client := s.Joined()
			if c.slug == "no-name" && s.Target.Endpoint.Secure && s.version() > lwm2m.V10 {
				s.NA("DTLS can name the client")
			}
			s.want(client.Register(c.change), c.code)
		})
	}

	ServerSpec("register/no-version", "refuses a Register with no version", cites("LWM2M10-8.5-2"), func(s *Session) {
		s.want(s.Joined().Register(func(r *lwm2m.Registration) { r.Version = "" }), coap.BadRequest, coap.PreconditionFailed)
	})

	ServerSpec("register/future-version", "refuses a version that it does not support", cites("LWM2M10-5.3.1-10").Also("LWM2M10-8.5-4"), func(s *Session) {
		r := s.Joined().Register(func(r *lwm2m.Registration) { r.Version = "9.9" })
		s.Require(r.refused(), "an error", "%v", r)
		s.Check("LWM2M10-8.5-4", r.is(coap.PreconditionFailed), "4.12 Precondition Failed", "%v", r)
	})

	ServerSpec("register/unknown-profile", "refuses a Profile ID that it does not know", cites("LWM2M12-6.2.1-2"), func(s *Session) {
		s.serverSince(lwm2m.V12)
		r := s.Joined().Register(func(r *lwm2m.Registration) { r.Objects, r.Profiles = nil, []string{"v:" + s.Name("profile")} })
		s.Require(r.refused(), "an error", "%v", r)
	})

	ServerSpec("register/again", "replaces a client's registration with its next", cites("LWM2M10-5.3.1-13"), func(s *Session) {
		c := s.Joined()
		first := c.location
		s.want(c.Register(), coap.Created)
		if c.location == first {
			s.Note("the server gave the same location again")
			return
		}
		s.Sleep(s.Quiet() / 4)
		r := c.Ask(coap.Request(coap.POST, first))
		s.Require(r.refused(), "an error for an Update of the first location", "%v", r)
	})

	ServerSpec("update", "accepts an Update with no parameters", cites("LWM2M10-5.3.2-6", "LWM2M10-8.2.4-4").Covers(oma(102)...), func(s *Session) {
		r := s.Joined().Update()
		s.Judging("LWM2M10-5.3.2-6")
		s.Require(r.err == nil && r.Code.IsSuccess(), "a success", "%v", r)
		s.Judging("LWM2M10-8.2.4-4")
		s.want(r, coap.Changed)
	})

	for _, v := range []lwm2m.Version{lwm2m.V10, lwm2m.V11} {
		id := map[lwm2m.Version]string{lwm2m.V10: "LWM2M10-8.2.4-4", lwm2m.V11: ruleDraftCodes}[v]
		ServerSpec(fmt.Sprint("update/lifetime-", v), fmt.Sprintf("accepts a new lifetime from a client of %s", v), cites(id).Covers(oma(102)...), func(s *Session) {
			if v > lwm2m.V10 {
				s.serverSince(v)
			}
			c := s.Client("client")
			if s.tentative = false; c.Register(func(r *lwm2m.Registration) { r.Version = v }).is(coap.PreconditionFailed) {
				s.NA("the server does not speak %s", v)
			} else if c.location == "" {
				s.Inconclusive("could not register")
			}
			s.want(c.Update(lifetime(240)), coap.Changed)
		})
	}

	ServerSpec("update/unknown-objects", "accepts an Update with Objects that it does not know", cites("LWM2M10-5.3.2-5"), func(s *Session) {
		s.want(s.Joined().Update(func(r *lwm2m.Registration) { r.Objects = s.directory("") }, alsoListing(unknownObjects...)), coap.Changed)
	})

	ServerSpec("update/unknown-parameter", "refuses an Update with a parameter that it does not know", cites("LWM2M10-8.5-7"), func(s *Session) {
		s.want(s.Joined().Update(unknownParameter), coap.BadRequest)
	})

	for id, method := range []coap.Code{coap.POST, coap.DELETE} {
		name := []string{"update", "deregister"}[id]
		ServerSpec(name+"/unknown-location", "answers 4.04 where there is no registration", cites([]string{"LWM2M10-8.5-5", "LWM2M10-8.5-6"}[id]), func(s *Session) {
			s.want(s.Joined().Ask(coap.Request(method, "/rd/"+s.Name("none"))), coap.NotFound)
		})
	}

	ServerSpec("deregister", "removes a registration on request", cites("LWM2M10-5.3.3-1", "LWM2M10-8.2.4-5").Covers(oma(103)...), func(s *Session) {
		c := s.Joined()
		answer := c.Deregister()
		s.Judging("LWM2M10-5.3.3-1")
		s.Sleep(s.Quiet() / 4)
		r := c.Update()
		s.Require(r.refused(), "an error for an Update afterwards", "%v", r)
		s.Judging("LWM2M10-8.2.4-5")
		s.want(answer, coap.Deleted)
	})

	ServerSpec("lifetime/expires", "removes a registration whose lifetime is over", cites("LWM2M10-5.3-1").Takes(5*time.Second), func(s *Session) {
		c := s.Joined()
		s.brief(c.Register(lifetime(shortLifetime)))
		c.expires()
	})

	ServerSpec("lifetime/renewed", "keeps a registration that is updated in time", cites("LWM2M10-5.3-2").Takes(6*time.Second).CleanLink(), func(s *Session) {
		const seconds = 4
		c := s.Joined()
		start := s.Now()
		s.brief(c.Register(lifetime(seconds)))
		for range 6 {
			s.Sleep(time.Second)
			sent := s.Now()
			r := c.Update()
			if s.Now()-start > (seconds-1)*time.Second {
				s.Inconclusive("an Update took so long that the lifetime may have run out")
			}
			s.want(r, coap.Changed)
			start = sent
		}
	})

	ServerSpec("lifetime/lengthened", "keeps a registration for the lifetime that an Update gives", cites("LWM2M10-5.3-7").Takes(6*time.Second).CleanLink(), func(s *Session) {
		const seconds = 3
		c := s.Joined()
		s.brief(c.Register(lifetime(seconds)))
		s.given(c.Update(lifetime(120)), "update")
		s.Sleep((seconds + 3) * time.Second)
		s.want(c.Update(), coap.Changed)
	})
})
