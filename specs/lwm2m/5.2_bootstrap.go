package lwm2m

import (
	"cmp"
	"fmt"
	"slices"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	peers "github.com/mqdrill/mqdrill/internal/sim/lwm2m"
)

var _ = describe("5.2 Bootstrap Interface", func() {
	clientSpec("client/bootstrap/request", "names itself in its Bootstrap-Request",
		cites(ruleNamed).Does(peers.Bootstrap).Covers("LightweightM2M-1.0-int-0"), func(s *session) {
			s.bootstrappingDevice()
			if !s.Witnessed(ruleNamed) {
				s.NA("DTLS can name the client")
			}
		})

	clientSpec("client/bootstrap/finish", "accepts a configuration, and registers with it",
		cites("LWM2M10-8.2.3-1", "LWM2M10-5.3.1-1").Does(peers.Bootstrap).Covers("LightweightM2M-1.0-int-0"), func(s *session) {
			d := s.bootstrappingDevice()
			d.replaceAccounts()
			s.Judging("LWM2M10-8.2.3-1")
			s.Expect(d.tryFinish()).To(haveCode(coap.Changed))
			s.Judging("LWM2M10-5.3.1-1")
			d.expectRequest(s.restartTime(), "a Register", lwm2m.Register)
		})

	clientSpec("client/bootstrap/inconsistent", "refuses a configuration that it cannot use",
		cites("LWM2M10-5.2.6-1").Does(peers.Bootstrap), func(s *session) {
			d := s.bootstrappingDevice()
			a := d.deleteAccounts()
			r := d.doWith(lwm2m.Write, ourAccount, a.format, a.settings...)
			if r.refused() {
				s.NA("the client takes no server without credentials: %v", r)
			}
			r = d.tryFinish()
			if r.is(coap.Changed) {
				// With no server to register with, it may ask to be bootstrapped again (5.2.3.3). The clean-up then gives it one.
				d.nextRequest(s.Patience(), lwm2m.BootstrapRequest)
				s.NA("the client does not take a server without credentials for an inconsistency")
			}
			s.Expect(r).To(beRefusal())
		})

	clientSpec("client/bootstrap/discover", "lists its accounts, their Short Server IDs and its version",
		cites("LWM2M10-5.2.7.3-1").Also("LWM2M10-5.2.7.3-2", "LWM2M10-5.2.7.3-3", "LWM2M10-5.2.7.3-4").Does(peers.Bootstrap), func(s *session) {
			d := s.bootstrappingDevice()
			a := d.replaceAccounts()
			listing := d.expectDiscover(root)
			s.Expect(listing).To(haveLinks(a.security, ourAccount, deviceObject), "the account just written, and the Device Object")
			s.CheckThat("LWM2M10-5.2.7.3-2", listing).To(linksMatcher("the attribute lwm2m", func(d lwm2m.Directory) bool { return d.Enabler != "" }))
			ssid := fmt.Sprint("ssid=", ourShortID)
			s.CheckThat("LWM2M10-5.2.7.3-3", listing).To(And(haveAttributes(a.security, ssid), haveAttributes(ourAccount, ssid)))
			others := slices.DeleteFunc(listing.Instances(securityObject), a.security.Contains)
			if len(others) == 1 {
				s.CheckThat("LWM2M10-5.2.7.3-4", attributeOf(listing, others[0], "ssid")).To(BeEmpty(), "no ssid on the Bootstrap-Server's account")
			}
		})

	for _, c := range []struct {
		slug, title, id string
		at              lwm2m.Path
		also            lwm2m.Records
	}{
		{"write", "creates the Instance that is written", "LWM2M10-5.2.7.4-1", ourAccount, nil},
		{"write-unknown", "ignores a Resource that it does not know", "LWM2M10-5.2.7.4-2", ourAccount, lwm2m.Records{unknownIn(ourAccount)}},
		{"write-object", "takes a write to a whole Object", "LWM2M10-5.2.7.4-3", serverObject, nil},
	} {
		clientSpec("client/bootstrap/"+c.slug, c.title, cites(c.id).Does(peers.Bootstrap), func(s *session) {
			d := s.bootstrappingDevice()
			a := d.deleteAccounts()
			d.discover(root)
			d.doWith(lwm2m.Write, a.security, a.format, a.credentials...) // some clients want these first
			r := d.doWith(lwm2m.Write, c.at, a.format, append(a.settings, c.also...)...)
			s.Expect(r).To(s.haveSuccess(coap.Changed))
			s.Expect(d.expectDiscover(root)).To(haveLinks(ourAccount))
		})
	}

	clientSpec("client/bootstrap/no-optional", "creates no optional Resource that a Bootstrap-Write leaves out",
		cites("LWM2M10-5.2.7.4-4").Does(peers.Bootstrap), func(s *session) {
			d := s.bootstrappingDevice()
			d.provision()
			s.Assume(d.nextRequest(s.restartTime(), lwm2m.Register) != nil, "a Register with the new account", "none came")
			s.Sleep(s.Quiet() / 10) // a request that overtook our response would rightly be ignored
			values, _ := d.read(ourAccount)
			// Only these have values that a Bootstrap-Server could have written, in every version.
			for _, id := range []uint16{lwm2m.DefaultPMin, lwm2m.DefaultPMax, lwm2m.DisableTimeout} {
				s.Require(!values.Has(ourAccount.Child(id)), "only the Resources that were written", "%v too", ourAccount.Child(id))
			}
		})

	clientSpec("client/bootstrap/delete-accounts", "deletes every account but the Bootstrap-Server's",
		cites("LWM2M10-5.2.7.5-1").Also("LWM2M10-5.2.7.5-2").Does(peers.Bootstrap), func(s *session) {
			d := s.bootstrappingDevice()
			a := d.replaceAccounts()
			before := d.discover(root)
			s.Assume(before.Has(a.security), "a Bootstrap-Discover that shows our account", "%s", codec.Brief(before.Encode()))
			s.Expect(d.do(lwm2m.Delete, securityObject)).To(s.haveSuccess(coap.Deleted))
			listing := d.expectDiscover(root)
			s.CheckThat("LWM2M10-5.2.7.5-2", listing.Instances(securityObject)).NotTo(BeEmpty(), "the Bootstrap-Server's account")
			s.Expect(listing).NotTo(haveLinks(a.security), "our account gone")
		})

	clientSpec("client/bootstrap/delete-all", "keeps its Device Object when everything is deleted",
		cites("LWM2M10-5.2.7.5-3").Does(peers.Bootstrap), func(s *session) {
			d := s.bootstrappingDevice()
			d.discover(root)
			s.assumeSuccess(s.expectAnswer(d.do(lwm2m.Delete, root)), "delete everything")
			s.Expect(d.expectDiscover(root)).To(haveLinks(lwm2m.Device))
		})

	clientSpec("client/bootstrap/read", "lets the Server Object be read, and no other",
		cites("LWM2M12-6.1.7.4-1").Also("LWM2M12-6.1.7.4-2").Does(peers.Bootstrap), func(s *session) {
			d := s.bootstrappingDevice()
			d.replaceAccounts()
			d.Version = d.discover(root).Enabler
			d.since(lwm2m.V11)
			s.CheckThat("LWM2M12-6.1.7.4-2", d.do(lwm2m.Read, lwm2m.Device)).To(beRefusal(), "no values of the Device Object")
			s.Expect(d.expectRead(serverObject)).To(haveValue(ourAccount.Child(lwm2m.ShortServerID), lwm2m.Int(ourShortID)), "the account just written")
		})

	clientSpec("client/bootstrap/trigger", "asks to be bootstrapped when it is told to", cites("LWM2M12-E.2-1"), func(s *session) {
		d := s.deviceSince(lwm2m.V11)
		s.Uses(hasBootstrap)
		s.Need(mayBootstrap)
		trigger := d.account().Child(lwm2m.BootstrapTrigger)
		d.uses(trigger)
		d.provisionAfterwards()
		r := s.expectAnswer(d.do(lwm2m.Execute, trigger))
		s.assumeSuccess(r, "execute the trigger, which takes an account for a Bootstrap-Server")
		d.expectRequest(s.Patience(), "a Bootstrap-Request", lwm2m.BootstrapRequest)
	})

	bootstrapServerSpec("bootstrap-server/request", "accepts a Bootstrap-Request with 2.04",
		cites("LWM2M10-8.2.3-2").Covers("LightweightM2M-1.0-int-0"), func(s *session) {
			c := s.dial("client")
			r := c.tryBootstrap()
			s.Assume(!r.refused(), "a name in fixtures."+endpoint.Key+" that the server knows", "%v", r)
			s.Expect(r).To(haveCode(coap.Changed))
			c.awaitRequest(lwm2m.BootstrapFinish)
		})

	bootstrapServerSpec("bootstrap-server/finish", "ends with a Bootstrap-Finish",
		cites("LWM2M10-5.2.3.3-2").Covers("LightweightM2M-1.0-int-0"), func(s *session) {
			finish := s.dial("client").bootstrap()
			s.Require(finish != nil, "a POST to /bs", "none came")
			s.Expect(finish.m.Payload).To(BeEmpty(), "no payload")
		})

	bootstrapServerSpec("bootstrap-server/unnamed", "refuses a client with no name", cites("LWM2M10-8.2.3-3").Over("lwm2m"), func(s *session) {
		c := s.dial("client")
		c.bootstrap()
		s.Expect(c.request(coap.Request(coap.POST, "/bs"))).To(haveCode(coap.BadRequest))
	})

	bootstrapServerSpec("bootstrap-server/paths", "writes to paths of identifiers alone", cites("LWM2M10-8.2.2-3"), func(s *session) {
		for _, q := range s.bootstrapWrites() {
			s.Require(q.Root == "", "a path such as /0/1", "%s", codec.Brief(q.m.Options.Path()))
		}
	})

	bootstrapServerSpec("bootstrap-server/accounts", "writes a Server Object Instance for each server's credentials",
		cites("LWM2M10-5.2.2-1"), func(s *session) {
			var written lwm2m.Records
			for _, q := range s.bootstrapWrites() {
				rs, _ := q.Check(&q.m) // the monitor reports its faults
				written = append(written, rs...)
			}
			credentials := slices.DeleteFunc(written.Under(securityObject).Paths(lwm2m.InstanceLevel), func(p lwm2m.Path) bool {
				own, _ := written.Get(p.Child(lwm2m.IsBootstrap))
				return own != lwm2m.Bool(false)
			})
			if len(credentials) == 0 {
				s.Skip("the Bootstrap-Server wrote no server's credentials: give it some for the name in fixtures.%s", endpoint.Key)
			}
			for _, p := range credentials {
				id, _ := written.Get(p.Child(lwm2m.SecurityShortID))
				paired := slices.ContainsFunc(written.Under(serverObject), func(r lwm2m.Record) bool { return r.Path.Resource() == lwm2m.ShortServerID && r.Value == id })
				s.Require(paired, "a Server Object Instance for "+p.String(), "none with the Short Server ID %v", cmp.Or(id.Plain(), "that it lacks"))
			}
		})
})
