package lwm2m

import (
	"cmp"
	"slices"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	peers "github.com/mqdrill/mqdrill/internal/sim/lwm2m"
)

func alsoListing(links ...lwm2m.Link) change {
	return func(r *lwm2m.Registration) { r.Objects.Links = append(r.Objects.Links, links...) }
}

func unknownParameter(r *lwm2m.Registration) { r.Unknown = []string{"mqdrill=1"} }

var unknownObjects = alsoListing(
	lwm2m.LinkTo("", lwm2m.At(noObject), "ver=9.9"), lwm2m.LinkTo("", lwm2m.At(noObject, 0)), lwm2m.LinkTo("", lwm2m.At(noObject-1)),
)

// listingUpTo lengthens the list of Objects to just under a number of bytes.
func listingUpTo(size int) change {
	const longestLink = len(",</2/999>")
	return func(r *lwm2m.Registration) {
		for i := uint16(0); len(r.Objects.Encode())+longestLink <= size; i++ {
			alsoListing(lwm2m.LinkTo("", lwm2m.At(lwm2m.AccessControlObject, i)))(r)
		}
	}
}

var _ = describe("5.3.1 Register", func() {
	spec("server/register", "accepts a Register with 2.01 and a location under /rd",
		cites(ruleLocation).Covers("LightweightM2M-1.0-int-101"), func(s *session) {
			r := s.dial("client").tryRegister()
			s.assumeAdmitted(r)
			s.Expect(r).To(haveCode(coap.Created))
		})

	// Each of these first shows that a plain Register is accepted.
	for _, c := range []struct {
		slug, title, id string
		change          change
	}{
		{"sms", "accepts an SMS number", "LWM2M10-5.3.1-9", func(r *lwm2m.Registration) { r.SMS = "447700900123" }},
		{"queue-mode", "accepts a client in Queue Mode", "LWM2M10-8.3-1", queued},
		{"unknown-objects", "accepts Objects that it does not know", "LWM2M10-5.3.1-11", unknownObjects},
		{"link-parameters", "ignores link parameters that it does not know", "LWM2M10-5.3.1-12", func(r *lwm2m.Registration) {
			r.Objects.Links[1] = lwm2m.LinkTo("", lwm2m.Device, `title="a device"`, "x=1")
		}},
	} {
		spec("server/register/"+c.slug, c.title, cites(c.id), func(s *session) {
			r := s.login("client").tryRegister(c.change)
			s.Expect(r).To(s.haveSuccess(coap.Created))
		})
	}

	spec("server/register/queue-parameter", "accepts the parameter Q", cites("LWM2M12-6.2.1-1"), func(s *session) {
		s.serverSince(lwm2m.V11)
		r := s.login("client").tryRegister(queued)
		s.Expect(r).To(s.haveSuccess(coap.Created))
	})

	spec("server/register/blocks", "accepts a list of Objects in blocks", cites("LWM2M10-8.1-4"), func(s *session) {
		const twoBlocks, justOverOne = 1700, 1100
		c := s.login("client")
		r := c.tryRegister(listingUpTo(twoBlocks))
		if limit, _ := r.Options.Uint(coap.Size1); r.is(coap.RequestEntityTooLarge) && limit >= justOverOne {
			s.Step("a list within the %d bytes that it takes", limit)
			r = c.tryRegister(listingUpTo(int(min(limit, twoBlocks))))
		}
		s.Expect(r).To(s.haveSuccess(coap.Created))
	})

	spec("server/register/no-name", "refuses a Register with no name", cites("LWM2M10-8.5-2"), func(s *session) {
		c := s.login("client")
		if s.Target.Endpoint.Secure && s.version() > lwm2m.V10 {
			s.NA("DTLS can name the client")
		}
		r := c.tryRegister(func(r *lwm2m.Registration) { r.Endpoint = "" })
		s.Expect(r).To(haveCode(coap.BadRequest))
	})

	spec("server/register/no-lifetime", "refuses a Register with no lifetime", cites("LWM2M10-8.5-2"), func(s *session) {
		r := s.login("client").tryRegister(func(r *lwm2m.Registration) { r.Lifetime = nil })
		s.Expect(r).To(haveCode(coap.BadRequest))
	})

	spec("server/register/unknown-parameter", "refuses a parameter that it does not know", cites("LWM2M10-8.5-3"), func(s *session) {
		r := s.login("client").tryRegister(unknownParameter)
		s.Expect(r).To(haveCode(coap.BadRequest))
	})

	spec("server/register/no-version", "refuses a Register with no version", cites("LWM2M10-8.5-2"), func(s *session) {
		r := s.login("client").tryRegister(inVersion(""))
		s.Expect(r).To(haveCode(coap.BadRequest, coap.PreconditionFailed))
	})

	spec("server/register/future-version", "refuses a version that it does not support",
		cites("LWM2M10-5.3.1-10").Also("LWM2M10-8.5-4"), func(s *session) {
			r := s.login("client").tryRegister(inVersion("9.9"))
			s.Expect(r).To(beRefusal())
			s.CheckThat("LWM2M10-8.5-4", r).To(haveCode(coap.PreconditionFailed))
		})

	spec("server/register/unknown-profile", "refuses a Profile ID that it does not know", cites("LWM2M12-6.2.1-2"), func(s *session) {
		s.serverSince(lwm2m.V12)
		r := s.login("client").tryRegister(func(r *lwm2m.Registration) { r.Objects, r.Profiles = nil, []string{"v:" + s.Name("profile")} })
		s.Expect(r).To(beRefusal())
	})

	spec("server/register/again", "replaces a client's registration with its next", cites("LWM2M10-5.3.1-13"), func(s *session) {
		c := s.login("client")
		first := c.location
		s.Expect(c.tryRegister()).To(s.haveSuccess(coap.Created))
		if c.location == first {
			s.Note("the server gave the same location again")
			return
		}
		s.Sleep(s.Quiet() / 4)
		s.Expect(c.request(coap.Request(coap.POST, first))).To(beRefusal(), "no Update taken at the first location")
	})

	// The monitor names only a message's first fault, so each of these looks for its own.
	clientSpec("client/register/lifetime", "gives a lifetime", cites(lwm2m.RuleLifetime).Covers("LightweightM2M-1.0-int-101"), func(s *session) {
		d := s.device()
		s.Expect(d.Lifetime).NotTo(BeNil(), "a Register with the parameter lt")
	})

	clientSpec("client/register/version", "gives its version", cites(lwm2m.RuleVersion).Covers("LightweightM2M-1.0-int-101"), func(s *session) {
		d := s.device()
		s.Expect(d.Version).NotTo(BeEmpty(), "a Register with the parameter lwm2m")
	})

	clientSpec("client/register/dtls", "registers over DTLS",
		cites(lwm2m.RuleVersion).Over("lwm2ms").Covers("LightweightM2M-1.0-int-401"), func(s *session) {
			d := s.device()
			s.Expect(d.Version).NotTo(BeEmpty(), "a Register with the parameter lwm2m")
		})

	clientSpec("client/register/name", "names itself, in 1.0",
		cites(lwm2m.RuleEndpoint).Against(peers.Version10).Covers("LightweightM2M-1.0-int-101"), func(s *session) {
			d := s.deviceOf10()
			s.Expect(d.Endpoint).NotTo(BeEmpty(), "a Register with the parameter ep")
		})

	clientSpec("client/register/name-advised", "names itself, from 1.2", cites("LWM2M12-6.2.1-3"), func(s *session) {
		d := s.deviceSince(lwm2m.V12)
		s.Expect(d.Endpoint).NotTo(BeEmpty(), "a Register with the parameter ep")
	})

	clientSpec("client/register/supported-bindings", "registers with the bindings that its Device Object has", cites("LWM2M12-6.2.1-5"), func(s *session) {
		d := s.deviceSince(lwm2m.V12)
		supported := strings.ReplaceAll(d.value(lwm2m.Bindings).Text, "Q", "") // Queue Mode has a parameter of its own
		s.Expect(strings.Split(cmp.Or(d.Binding, "U"), "")).To(ConsistOf(strings.Split(supported, "")), "a b with the letters of %v", lwm2m.Bindings)
	})

	clientSpec("client/register/profile-id", "writes a Profile ID as the grammar has it", cites("LWM2M12-6.2.1-6").Against("names-profile"), func(s *session) {
		const one = `(\d+:[0-9a-fA-F]+|(?i:oma|v):[0-9a-zA-Z-]+)`
		d := s.deviceSince(lwm2m.V12)
		if d.Profiles == nil {
			s.NA("the Register has no Profile ID")
		}
		s.Expect(d.Profiles).To(HaveEach(MatchRegexp(`^(`+one+`|"`+one+`(,`+one+`)*")$`)), "Profile IDs such as 6:1234abcd or v:meter")
	})

	clientSpec("client/register/no-security-object", "does not list the Security Object",
		cites(lwm2m.RuleNoSecurity).Covers("LightweightM2M-1.0-int-101"), func(s *session) {
			d := s.device()
			if d.Objects == nil {
				s.NA("the Register has no list that can be read")
			}
			s.Expect(*d.Objects).To(linksMatcher("no link to credentials", func(d lwm2m.Directory) bool {
				return !slices.ContainsFunc(d.Links, func(l lwm2m.Link) bool { return l.Path.Credentials() })
			}))
		})

	clientSpec("client/register/mandatory-objects", "lists the Server and the Device Object",
		cites(lwm2m.RuleMandatory).Covers("LightweightM2M-1.0-int-101"), func(s *session) {
			d := s.device()
			if d.Version >= lwm2m.V12 && (d.Objects == nil || d.Profiles != nil) {
				s.NA("from 1.2, the server may know the list in another way")
			}
			s.Expect(*d.listed()).To(haveLinks(serverObject, deviceObject))
		})

	clientSpec("client/register/link-format", "lists its Objects as links",
		cites(lwm2m.RuleLinks).Covers("LightweightM2M-1.0-int-101"), func(s *session) {
			d := s.device()
			m := d.registerWithList()
			t, labelled := lwm2m.MediaTypeOf(m)
			s.Require(d.Objects != nil && (t == lwm2m.Links || !labelled), "a list in the link format", "%s", coap.UDP.Summary(m.Without(coap.URIQuery)))
		})

	clientSpec("client/register/labelled", "labels its list of Objects",
		cites(lwm2m.RuleContentFormat).Covers("LightweightM2M-1.0-int-101"), func(s *session) {
			d := s.device()
			m := d.registerWithList()
			s.Require(m.Options.Has(coap.ContentFormat), "a Content-Format", "%s", coap.UDP.Summary(m.Without(coap.URIQuery)))
		})

	clientSpec("client/register/confirmable", "sends a Confirmable Register",
		cites(lwm2m.RuleConfirmable).Covers("LightweightM2M-1.0-int-101"), func(s *session) {
			d := s.device()
			s.Expect(d.registerMessage().Type).To(Equal(coap.CON), "a Confirmable Register")
		})

	clientSpec("client/register/alternate-path", "has no number in its alternate path",
		cites(lwm2m.RuleAlternatePath).Against(peers.AlternatePath), func(s *session) {
			d := s.device()
			if d.listed().Root == "" {
				s.NA("the client has no alternate path")
			}
			_, err := lwm2m.ParseDirectory(d.registerMessage().Payload)
			s.Require(err == nil, "a path of words", "%v", err)
		})

	clientSpec("client/register/lifetime-resource", "registers with the lifetime that its account has", cites("LWM2M10-5.3-5"), func(s *session) {
		d := s.device()
		resource := d.value(d.account().Child(lwm2m.Lifetime))
		if d.Lifetime == nil {
			s.NA("the Register has no lifetime")
		}
		s.Expect(int64(*d.Lifetime)).To(Equal(resource.Int), "an lt as in the Lifetime Resource")
	})

	clientSpec("client/register/binding-resource", "registers with the binding that its account has, in 1.0",
		cites("LWM2M10-5.3.1-5").Against(peers.Version10), func(s *session) {
			d := s.deviceOf10()
			resource := d.value(d.account().Child(lwm2m.Binding))
			s.Expect(cmp.Or(d.Binding, "U")).To(Equal(resource.Text), "a b as in the Binding Resource")
		})

	clientSpec("client/register/instances", "has the Object Instances that it lists", cites("LWM2M10-5.3.1-15"), func(s *session) {
		d := s.device()
		const most = 32
		instances := d.listed().Instances(root)
		if instances == nil {
			s.NA("the client lists no Instance")
		}
		for _, p := range instances[:min(len(instances), most)] {
			r := d.do(lwm2m.Discover, p)
			if r.is(coap.NotFound) { // a client with no Discover has a spec of its own
				r = d.do(lwm2m.Read, p)
			}
			s.Expect(s.expectAnswer(r)).NotTo(haveCode(coap.NotFound), "an Instance at %v", p)
		}
	})

	clientSpec("client/register/deaf-until-answered", "serves nothing before its Register is answered",
		cites("LWM2M10-5.4-1").CleanLink(), func(s *session) {
			d := s.accept(lwm2m.Register)
			register := d.requestOrSkip("registered", lwm2m.Register)
			d.Registration = register.parameters()
			early := d.peer.send(d.message(lwm2m.Read, lwm2m.Bindings))
			s.Sleep(s.Quiet())
			early.Cancel()
			d.withhold = noOperation
			d.answer(register)
			s.Expect(early.reply).NotTo(haveCode(coap.Content), "no value")

			s.Step("now that it is registered, the same Read shows that its silence meant something")
			s.Sleep(s.Quiet() / 2)
			s.assumeSuccess(d.do(lwm2m.Read, lwm2m.Bindings), "read once it has registered")
		})
})

// registerWithList returns the client's Register, or makes the spec na if that has no payload.
func (d *device) registerWithList() *coap.Message {
	m := d.registerMessage()
	if len(m.Payload) == 0 {
		d.s.NA("the Register has no payload")
	}
	return m
}
