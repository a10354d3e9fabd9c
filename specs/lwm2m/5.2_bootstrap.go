package lwm2m

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	peers "github.com/mqdrill/mqdrill/sim/lwm2m"
	"github.com/mqdrill/mqdrill/specs"
)

var (
	root            = lwm2m.Path{}
	securityObject  = lwm2m.At(lwm2m.SecurityObject)
	serverObject    = lwm2m.At(lwm2m.ServerObject)
	providedAccount = serverObject.Child(1)
)

const providedShortID = 101

// Bootstrapping returns a client that has asked to be bootstrapped. However the spec ends, it is left with an account for us.
func (s *Session) Bootstrapping() *Device {
	s.Uses(hasBootstrap)
	s.Need(mayBootstrap)
	d := s.Device(nil)
	q := d.Next(s.Initiative(), lwm2m.BootstrapRequest, lwm2m.Register)
	if q != nil && q.Op == lwm2m.Register {
		s.Sleep(s.Quiet() / 10)
		if q = nil; d.Version > lwm2m.V10 && d.Do(lwm2m.Execute, d.Account().Child(lwm2m.BootstrapTrigger)).is(coap.Changed) {
			q = d.Next(s.Patience(), lwm2m.BootstrapRequest)
		}
	}
	if q == nil {
		s.Idle("asked to be bootstrapped")
	}
	d.leaveProvided()
	return d
}

func (d *Device) leaveProvided() {
	d.s.Defer(func() {
		if d.bootstrapping {
			d.Provide()
		}
	})
}

// accounts returns the client's answer to a Bootstrap-Discover, as a step that only prepares or checks.
func (d *Device) accounts() lwm2m.Directory {
	listing, err := lwm2m.ParseDirectory(d.s.given(d.Do(lwm2m.Discover, root), "discover the accounts").Payload)
	if err != nil {
		d.s.Inconclusive("could not discover the accounts: %v", err)
	}
	return listing
}

// account is ours, as we write it.
type account struct {
	security              lwm2m.Path
	credentials, settings lwm2m.Records
	format                lwm2m.MediaType
}

// clear deletes the client's accounts, and returns the one to write in their place.
func (d *Device) clear() (a account) {
	s := d.s
	s.given(d.Do(lwm2m.Delete, securityObject), "delete the credentials")
	s.given(d.Do(lwm2m.Delete, serverObject), "delete the servers")
	listing, _ := lwm2m.ParseDirectory(d.Do(lwm2m.Discover, securityObject).Payload)
	s.spoken = cmp.Or(listing.Enabler, s.spoken)
	for a.security = securityObject.Child(1); listing.Has(a.security); {
		a.security.IDs[1]++
	}
	a.format = lwm2m.TLV
	for _, q := range d.heard {
		if r, err := lwm2m.ParseRegistration(q.Op, &q.m); q.Op == lwm2m.BootstrapRequest && err == nil && r.Preferred != "" {
			n, _ := strconv.Atoi(r.Preferred)
			a.format = lwm2m.MediaType(n)
		}
	}
	// A later client need not have TLV, nor say what it prefers. Its own choice shows in a Bootstrap-Read.
	if a.format == lwm2m.TLV && listing.Enabler > lwm2m.V10 {
		r := d.Do(lwm2m.Read, serverObject)
		if t, _ := lwm2m.MediaTypeOf(&r.Message); t.Composite() {
			a.format = t
		}
	}
	var key []byte
	if e := s.Target.Endpoint; e.Secure {
		if key = e.PSK; key == nil {
			s.Skip("set tls.psk in a profile: over DTLS we hand out only pre-shared keys")
		}
	}
	const lifetime = 300
	a.credentials, a.settings = lwm2m.Account(a.security, providedAccount, providedShortID, lifetime,
		peers.URI(s.Values, d.line.conn.Info()), s.Target.Endpoint.PSKIdentity, key)
	return a
}

// write writes an account, as a step that only prepares.
func (d *Device) write(a account) account {
	d.s.given(d.Put(lwm2m.Write, a.security, a.format, a.credentials...), "write the credentials")
	d.s.given(d.Put(lwm2m.Write, providedAccount, a.format, a.settings...), "write the server's settings")
	return a
}

func (d *Device) finish() reply {
	d.fromNow()
	r := d.Do(lwm2m.BootstrapFinish, root)
	d.bootstrapping = d.bootstrapping && !r.is(coap.Changed)
	return r
}

// Provide gives the client an account for us, and finishes.
func (d *Device) Provide() {
	d.write(d.clear())
	d.s.given(d.finish(), "finish the bootstrap")
}

func bootstrapSpec(slug, title string, traits specs.Traits, body func(*Session, *Device)) {
	ClientSpec("client/bootstrap/"+slug, title, traits.Does(peers.Bootstrap), func(s *Session) { body(s, s.Bootstrapping()) })
}

func shown(d lwm2m.Directory) string { return codec.Brief(d.Encode()) }

// bootstrapped asks the Bootstrap-Server for a configuration, as a step that only prepares.
func (s *Session) bootstrapped() (c *Client, finish *request) {
	c = s.Client("client")
	s.given(c.Ask((&lwm2m.Registration{Endpoint: s.endpointName()}).Request("/bs")), "start a bootstrap; fixtures."+endpoint.Key+" names an endpoint that it knows")
	return c, c.Awaits(lwm2m.BootstrapFinish)
}

// written returns the Bootstrap-Server's writes.
func (s *Session) written() []*request {
	c, _ := s.bootstrapped()
	writes := slices.DeleteFunc(c.asked, func(q *request) bool { return q.Op != lwm2m.Write })
	if len(writes) == 0 {
		s.Skip("the Bootstrap-Server wrote nothing: give it a configuration for the name in fixtures.%s", endpoint.Key)
	}
	return writes
}

var _ = Describe("5.2 Bootstrap Interface", func() {
	bootstrapSpec("request", "names itself in its Bootstrap-Request", cites(ruleNamed).Covers(oma(0)...), func(s *Session, _ *Device) {
		if !s.Witnessed(ruleNamed) {
			s.NA("DTLS can name the client")
		}
	})

	bootstrapSpec("finish", "accepts a configuration, and registers with it", cites("LWM2M10-8.2.3-1", "LWM2M10-5.3.1-1").Covers(oma(0)...), func(s *Session, d *Device) {
		d.write(d.clear())
		s.Judging("LWM2M10-8.2.3-1")
		s.want(d.finish(), coap.Changed)
		s.Judging("LWM2M10-5.3.1-1")
		s.Require(d.Next(max(s.Initiative(), s.Patience()), lwm2m.Register) != nil, "a Register", "none came")
	})

	bootstrapSpec("inconsistent", "refuses a configuration that it cannot use", cites("LWM2M10-5.2.6-1"), func(s *Session, d *Device) {
		a := d.clear()
		if r := d.Put(lwm2m.Write, providedAccount, a.format, a.settings...); r.refused() {
			s.NA("the client takes no server without credentials: %v", r)
		}
		r := d.finish()
		if !r.is(coap.Changed) {
			s.Require(r.refused(), "an error", "%v", r)
			return
		}
		s.Require(d.Next(s.Patience(), lwm2m.BootstrapRequest) == nil, "an error, as it cannot use the configuration", "2.04, and then a new Bootstrap-Request")
		s.NA("the client does not detect a server without credentials")
	})

	bootstrapSpec("discover", "lists its accounts, their Short Server IDs and its version",
		cites("LWM2M10-5.2.7.3-1").Also("LWM2M10-5.2.7.3-2", "LWM2M10-5.2.7.3-3", "LWM2M10-5.2.7.3-4"), func(s *Session, d *Device) {
			a := d.write(d.clear())
			listing := d.Discover(root)
			s.Require(listing.Has(a.security) && listing.Has(providedAccount) && listing.Has(lwm2m.At(lwm2m.DeviceObject)),
				"the account just written, and the Device Object", "%s", shown(listing))
			s.Check("LWM2M10-5.2.7.3-2", listing.Enabler != "", "the attribute lwm2m", "%s", shown(listing))
			ssid := func(p lwm2m.Path) string {
				l, _ := listing.Find(p)
				id, _ := l.Get("ssid")
				return id
			}
			want := strconv.Itoa(providedShortID)
			s.Check("LWM2M10-5.2.7.3-3", ssid(a.security) == want && ssid(providedAccount) == want, "ssid="+want+" on both Instances",
				"%q and %q", ssid(a.security), ssid(providedAccount))
			if all := listing.Instances(securityObject); len(all) == 2 {
				s.Check("LWM2M10-5.2.7.3-4", ssid(all[0]) == "" || ssid(all[1]) == "", "no ssid on the Bootstrap-Server's account", "%s", shown(listing))
			}
		})

	for _, c := range []struct {
		slug, title, id string
		write           func(*Device, account) reply
	}{
		{"write", "creates the Instance that is written", "LWM2M10-5.2.7.4-1", func(d *Device, a account) reply {
			return d.Put(lwm2m.Write, providedAccount, a.format, a.settings...)
		}},
		{"write-unknown", "ignores a Resource that it does not know", "LWM2M10-5.2.7.4-2", func(d *Device, a account) reply {
			return d.Put(lwm2m.Write, providedAccount, a.format, append(a.settings, record(providedAccount.Child(noResource), lwm2m.Int(1)))...)
		}},
		{"write-object", "takes a write to a whole Object", "LWM2M10-5.2.7.4-3", func(d *Device, a account) reply {
			return d.Put(lwm2m.Write, serverObject, a.format, a.settings...)
		}},
	} {
		bootstrapSpec(c.slug, c.title, cites(c.id), func(s *Session, d *Device) {
			a := d.clear()
			d.Put(lwm2m.Write, a.security, a.format, a.credentials...) // some clients want these first
			s.want(c.write(d, a), coap.Changed)
			listing := d.accounts()
			s.Require(listing.Has(providedAccount), "the Instance "+providedAccount.String(), "%s", shown(listing))
		})
	}

	bootstrapSpec("delete-accounts", "deletes every account but the Bootstrap-Server's", cites("LWM2M10-5.2.7.5-1").Also("LWM2M10-5.2.7.5-2"), func(s *Session, d *Device) {
		a := d.write(d.clear())
		s.want(d.Do(lwm2m.Delete, securityObject), coap.Deleted)
		listing := d.accounts()
		s.Check("LWM2M10-5.2.7.5-2", listing.Instances(securityObject) != nil, "the Bootstrap-Server's account", "%s", shown(listing))
		s.Require(!listing.Has(a.security), "no "+a.security.String(), "%s", shown(listing))
	})

	bootstrapSpec("delete-all", "keeps its Device Object when everything is deleted", cites("LWM2M10-5.2.7.5-3"), func(s *Session, d *Device) {
		s.given(d.Do(lwm2m.Delete, root), "delete everything")
		listing := d.accounts()
		s.Require(listing.Has(lwm2m.Device), "the Instance /3/0", "%s", shown(listing))
	})

	bootstrapSpec("read", "lets the Server Object be read, and no other", cites("LWM2M12-6.1.7.4-1").Also("LWM2M12-6.1.7.4-2"), func(s *Session, d *Device) {
		d.write(d.clear())
		d.Version = d.accounts().Enabler
		d.Since(lwm2m.V11)
		r := d.Do(lwm2m.Read, lwm2m.Device)
		s.Check("LWM2M12-6.1.7.4-2", r.refused(), "an error for the Device Object", "%v", r)
		rs := d.Read(serverObject)
		id, _ := rs.Get(providedAccount.Child(lwm2m.ShortServerID))
		s.Require(id == lwm2m.Int(providedShortID), "the account just written", "%v", rs)
	})

	DeviceSpec("bootstrap/trigger", "asks to be bootstrapped when it is told to", cites("LWM2M12-E.2-1"), func(s *Session, d *Device) {
		d.Since(lwm2m.V11)
		s.Uses(hasBootstrap)
		s.Need(mayBootstrap)
		trigger := d.Account().Child(lwm2m.BootstrapTrigger)
		d.Optional(trigger)
		d.leaveProvided()
		s.given(d.Do(lwm2m.Execute, trigger), "execute the trigger")
		s.Require(d.Next(s.Patience(), lwm2m.BootstrapRequest) != nil, "a Bootstrap-Request", "none came")
	})

	BootstrapSpec("request", "accepts a Bootstrap-Request with 2.04", cites("LWM2M10-8.2.3-2").Covers(oma(0)...), func(s *Session) {
		c := s.Client("client")
		s.want(s.given(c.Ask((&lwm2m.Registration{Endpoint: s.endpointName()}).Request("/bs")), "start a bootstrap"), coap.Changed)
		c.Awaits(lwm2m.BootstrapFinish)
	})

	BootstrapSpec("finish", "ends with a Bootstrap-Finish", cites("LWM2M10-5.2.3.3-2").Covers(oma(0)...), func(s *Session) {
		_, finish := s.bootstrapped()
		s.Require(finish != nil, "a POST to /bs", "none came")
		s.Require(len(finish.m.Payload) == 0, "no payload", "%d bytes", len(finish.m.Payload))
	})

	BootstrapSpec("unnamed", "refuses a client with no name", cites("LWM2M10-8.2.3-3").Over("lwm2m"), func(s *Session) {
		c, _ := s.bootstrapped()
		s.want(c.Ask(coap.Request(coap.POST, "/bs")), coap.BadRequest)
	})

	BootstrapSpec("paths", "writes to paths of identifiers alone", cites("LWM2M10-8.2.2-3"), func(s *Session) {
		for _, q := range s.written() {
			s.Require(q.Root == "", "a path such as /0/1", "%s", codec.Brief(q.m.Options.Path()))
		}
	})

	BootstrapSpec("accounts", "writes a Server Object Instance for each server's credentials", cites("LWM2M10-5.2.2-1"), func(s *Session) {
		var all lwm2m.Records
		for _, q := range s.written() {
			rs, _ := q.Check(&q.m) // the monitor reports its faults
			all = append(all, rs...)
		}
		var servers int
		for _, p := range all.Under(securityObject).Paths(lwm2m.InstanceLevel) {
			if own, _ := all.Get(p.Child(lwm2m.IsBootstrap)); own == lwm2m.Bool(false) {
				servers++
				id, _ := all.Get(p.Child(lwm2m.SecurityShortID))
				s.Require(slices.ContainsFunc(all.Under(serverObject), func(r lwm2m.Record) bool { return r.Path.Resource() == lwm2m.ShortServerID && r.Value == id }),
					"a Server Object Instance for "+p.String(), "none with the Short Server ID %v", cmp.Or(id.Plain(), "that it lacks"))
			}
		}
		if servers == 0 {
			s.Skip("the Bootstrap-Server wrote no server's credentials: give it some for the name in fixtures.%s", endpoint.Key)
		}
	})
})
