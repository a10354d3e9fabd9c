package lwm2m

import (
	"cmp"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	peers "github.com/mqdrill/mqdrill/sim/lwm2m"
)

// trigger asks for an Update, as a step that only prepares.
func (d *Device) trigger() {
	p := d.Account().Child(lwm2m.UpdateTrigger)
	d.fromNow()
	d.s.given(d.Do(lwm2m.Execute, p), "execute the Registration Update Trigger")
}

// updateWith returns the next Update that has something, or nil.
func (d *Device) updateWith(has func(lwm2m.Registration) bool) (*request, lwm2m.Registration) {
	for deadline := d.s.Now() + d.s.Patience(); ; {
		q := d.Next(deadline-d.s.Now(), lwm2m.Update)
		if q == nil {
			return nil, lwm2m.Registration{}
		}
		if r, _ := lwm2m.ParseRegistration(q.Op, &q.m); has(r) {
			return q, r
		}
	}
}

// registering returns the Register that the device last sent.
func (d *Device) registering() *coap.Message {
	for _, q := range slices.Backward(d.heard) {
		if q.Op == lwm2m.Register {
			return &q.m
		}
	}
	return new(coap.Message)
}

var _ = Describe("5.3 Client Registration Interface", func() {
	// The monitor names only a message's first fault, so each of these looks for its own.
	for _, c := range []struct {
		slug, title, id string
		holds           func(*Device) bool
	}{
		{"lifetime", "gives a lifetime", lwm2m.RuleLifetime, func(d *Device) bool { return d.Lifetime != nil }},
		{"version", "gives its version", lwm2m.RuleVersion, func(d *Device) bool { return d.Version != "" }},
		{"no-security-object", "does not list the Security Object", lwm2m.RuleNoSecurity, func(d *Device) bool {
			return !slices.ContainsFunc(d.listed().Links, func(l lwm2m.Link) bool { return l.Path.Credentials() })
		}},
		{"mandatory-objects", "lists the Server and the Device Object", lwm2m.RuleMandatory, func(d *Device) bool {
			if d.Version >= lwm2m.V12 && (d.Objects == nil || d.Profiles != nil) {
				d.s.NA("from 1.2, the server may know the list in another way")
			}
			return d.listed().Has(serverObject) && d.listed().Has(lwm2m.At(lwm2m.DeviceObject))
		}},
		{"link-format", "lists its Objects as links", lwm2m.RuleLinks, func(d *Device) bool {
			if len(d.registering().Payload) == 0 {
				d.s.NA("the Register has no payload")
			}
			t, labelled := lwm2m.MediaTypeOf(d.registering())
			return d.Objects != nil && (t == lwm2m.Links || !labelled)
		}},
		{"labelled", "labels its list of Objects", lwm2m.RuleContentFormat, func(d *Device) bool {
			return d.registering().Options.Has(coap.ContentFormat) || len(d.registering().Payload) == 0
		}},
		{"confirmable", "sends a Confirmable Register", lwm2m.RuleConfirmable, func(d *Device) bool { return d.registering().Type == coap.CON }},
	} {
		DeviceSpec("register/"+c.slug, c.title, cites(c.id).Covers(oma(101)...), func(s *Session, d *Device) {
			s.Require(c.holds(d), "a Register that "+c.title, "%s", coap.UDP.Summary(d.registering().Without(coap.URIQuery)))
		})
	}

	DeviceSpec("register/name", "names itself, in 1.0", cites(lwm2m.RuleEndpoint).Against(peers.Version10).Covers(oma(101)...), func(s *Session, d *Device) {
		d.Only10()
		s.Require(d.Endpoint != "", "the parameter ep", "a Register without it")
	})

	DeviceSpec("register/alternate-path", "has no number in its alternate path", cites(lwm2m.RuleAlternatePath).Against(peers.AlternatePath), func(s *Session, d *Device) {
		if d.listed().Root == "" {
			s.NA("the client has no alternate path")
		}
		_, err := lwm2m.ParseDirectory(d.registering().Payload)
		s.Require(err == nil, "a path of words", "%v", err)
	})

	DeviceSpec("register/dtls", "registers over DTLS", cites(lwm2m.RuleVersion).Over("lwm2ms").Covers(oma(401)...), func(s *Session, d *Device) {
		s.Require(d.Version != "", "a Register that gives its version", "one without")
	})

	DeviceSpec("register/lifetime-resource", "registers with the lifetime that its account has", cites("LWM2M10-5.3-5"), func(s *Session, d *Device) {
		v := d.Value(d.Account().Child(lwm2m.Lifetime))
		if d.Lifetime == nil {
			s.NA("the Register has no lifetime")
		}
		s.Require(v.Int == int64(*d.Lifetime), "lt="+v.Plain()+", as in the Resource", "lt=%d", *d.Lifetime)
	})

	DeviceSpec("register/binding-resource", "registers with the binding that its account has, in 1.0", cites("LWM2M10-5.3.1-5").Against(peers.Version10), func(s *Session, d *Device) {
		d.Only10()
		v := d.Value(d.Account().Child(lwm2m.Binding))
		s.Require(v.Text == cmp.Or(d.Binding, "U"), "the Resource's binding, "+v.String(), "%s", codec.Brief(cmp.Or(d.Binding, "U")))
	})

	DeviceSpec("register/instances", "has the Object Instances that it lists", cites("LWM2M10-5.3.1-15"), func(s *Session, d *Device) {
		const most = 32
		instances := d.listed().Instances(root)
		if instances == nil {
			s.NA("the client lists no Instance")
		}
		for _, p := range instances[:min(len(instances), most)] {
			r := d.Do(lwm2m.Discover, p)
			if r.is(coap.NotFound) { // a client with no Discover has a spec of its own
				r = d.Do(lwm2m.Read, p)
			}
			s.Require(r.err == nil && !r.is(coap.NotFound), "an Instance at "+p.String(), "%v", r)
		}
	})

	ClientSpec("client/register/deaf-until-answered", "serves nothing before its Register is answered", cites("LWM2M10-5.4-1").CleanLink(), func(s *Session) {
		d := s.Device(func(q *request) bool { return q.Op == lwm2m.Register })
		q := d.Next(s.Initiative(), lwm2m.Register)
		if q == nil {
			s.Idle("registered")
		}
		d.Registration, _ = lwm2m.ParseRegistration(q.Op, &q.m)
		var early reply
		call := d.line.Request(d.message(lwm2m.Read, lwm2m.Bindings), func(m coap.Message, err error) { early = reply{m, err, s.Now()} })
		s.Sleep(s.Quiet())
		call.Cancel()
		d.Hold = nil
		d.Answer(q)
		s.Require(!early.is(coap.Content), "no value", "%v", early)
		s.Sleep(s.Quiet() / 2)
		if r := d.Do(lwm2m.Read, lwm2m.Bindings); r.err != nil {
			s.Inconclusive("it then answered no Read either: %v", r)
		}
	})

	DeviceSpec("update/trigger", "sends an Update to its location when it is told to",
		cites("LWM2M10-E.2-2", "LWM2M10-5.4.5-1", "LWM2M10-8.2.4-2").Covers(oma(104, 556)...), func(s *Session, d *Device) {
			p := d.Account().Child(lwm2m.UpdateTrigger)
			location := d.location
			s.Judging("LWM2M10-5.4.5-1")
			s.want(d.Do(lwm2m.Execute, p), coap.Changed)
			s.Judging("LWM2M10-E.2-2")
			q := d.Next(s.Patience(), lwm2m.Update, lwm2m.Unknown)
			s.Require(q != nil, "an Update", "none came")
			s.Judging("LWM2M10-8.2.4-2")
			s.Require(q.m.Code == coap.POST && q.m.Options.Path() == location, "a POST to "+location, "%v %s", q.m.Code, codec.Brief(q.m.Options.Path()))
		})

	DeviceSpec("update/only-changes", "repeats no parameter in an Update", cites("LWM2M10-5.3.2-2").Covers(oma(102)...), func(s *Session, d *Device) {
		was := d.Registration
		d.trigger()
		q, r := d.updateWith(func(lwm2m.Registration) bool { return true })
		if q == nil {
			s.Inconclusive("no Update followed the trigger")
		}
		same := r.Lifetime != nil && was.Lifetime != nil && *r.Lifetime == *was.Lifetime || r.Binding == cmp.Or(was.Binding, "U") || r.SMS != "" && r.SMS == was.SMS ||
			r.Objects != nil && was.Objects != nil && slices.Equal(r.Objects.Encode(), was.Objects.Encode())
		s.Require(!same, "only what has changed", "%s", coap.UDP.Summary(q.m))
	})

	DeviceSpec("update/lifetime", "tells of a new lifetime, and then keeps to it",
		cites("LWM2M10-5.3.2-1").Also("LWM2M10-5.3-3").Covers(oma(102)...).Takes(10*time.Second).CleanLink(), func(s *Session, d *Device) {
			const seconds = 12
			v := d.Setting(lwm2m.Lifetime)
			if r := v.Write(lwm2m.Int(seconds)); r.refused() {
				s.Skip("the client refuses a lifetime of %d s (%v): lower its minimum", seconds, r)
			}
			q, _ := d.updateWith(func(r lwm2m.Registration) bool { return r.Lifetime != nil && *r.Lifetime == seconds })
			s.Require(q != nil, "an Update with the new lifetime", "none came")
			next := d.Next(seconds*time.Second+s.Quiet(), lwm2m.Update, lwm2m.Register)
			s.Check("LWM2M10-5.3-3", next != nil && next.at-q.at <= seconds*time.Second+s.Slack(), "another Update within the lifetime", "none in %d s", seconds)
		})

	DeviceSpec("update/objects", "lists all its Objects in an Update when one is created", cites("LWM2M10-5.3.2-1").Also("LWM2M10-5.3.2-3"), func(s *Session, d *Device) {
		before := d.listed().Instances(root)
		p := d.Created().Up(lwm2m.InstanceLevel)
		q, r := d.updateWith(func(r lwm2m.Registration) bool { return r.Objects != nil && r.Objects.Has(p) || r.Profiles != nil })
		s.Require(q != nil, "an Update that lists "+p.String(), "none came")
		if r.Profiles == nil {
			missing := slices.DeleteFunc(before, r.Objects.Has)
			s.Check("LWM2M10-5.3.2-3", len(missing) == 0, "every Object Instance", "a list without %v", missing)
		}
	})

	DeviceSpec("update/refused", "registers again when its Update is refused", cites("LWM2M10-5.3-4"), func(s *Session, d *Device) {
		d.Account()
		d.location = ""
		d.trigger()
		if d.Next(s.Patience(), lwm2m.Update) == nil {
			s.Inconclusive("no Update followed the trigger")
		}
		s.Require(d.Next(max(s.Initiative(), s.Patience()), lwm2m.Register, lwm2m.BootstrapRequest) != nil, "a Register", "none came")
	})

	DeviceSpec("deregister", "de-registers when it shuts down", cites("LWM2M10-5.3-6").Also("LWM2M10-8.2.4-3").Does(peers.Deregister).Covers(oma(103)...), func(s *Session, d *Device) {
		location := d.location
		q := d.Next(s.Initiative(), lwm2m.Deregister)
		// Only a command's end, or silence, shows that the device has shut down.
		if q == nil && !s.Exited() && d.Do(lwm2m.Read, lwm2m.Bindings).err == nil {
			s.Idle("shut down")
		}
		s.Require(q != nil, "a De-register", "the client went without one")
		s.Check("LWM2M10-8.2.4-3", q.m.Options.Path() == location, "a DELETE of "+location, "one of %s", codec.Brief(q.m.Options.Path()))
	})
})
