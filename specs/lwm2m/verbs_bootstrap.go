package lwm2m

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	peers "github.com/mqdrill/mqdrill/internal/sim/lwm2m"
)

// ourAccount is the Server Object Instance that we write as a Bootstrap-Server.
var ourAccount = serverObject.Child(1)

const ourShortID = 101

// bootstrappingDevice returns a client that has asked to be bootstrapped. However the spec ends, it is left with an account for us.
func (s *session) bootstrappingDevice() *device {
	const did = "asked to be bootstrapped"
	s.Uses(hasBootstrap)
	s.Need(mayBootstrap)
	d := s.accept(noOperation)
	if d.requestOrSkip(did, lwm2m.BootstrapRequest, lwm2m.Register).Op == lwm2m.Register {
		s.Sleep(s.Quiet() / 10)
		triggered := d.Version > lwm2m.V10 && d.do(lwm2m.Execute, d.account().Child(lwm2m.BootstrapTrigger)).is(coap.Changed)
		if !triggered || d.nextRequest(s.Patience(), lwm2m.BootstrapRequest) == nil {
			s.Idle(did)
		}
	}
	d.provisionAfterwards()
	return d
}

func (d *device) provisionAfterwards() {
	d.s.Defer(func() {
		if d.bootstrapping {
			d.provision()
		}
	})
}

// provision gives the client an account for us, and finishes.
func (d *device) provision() {
	d.replaceAccounts()
	d.s.assumeSuccess(d.tryFinish(), "finish the bootstrap")
}

// account is ours, as we write it.
type account struct {
	security              lwm2m.Path
	credentials, settings lwm2m.Records
	format                lwm2m.MediaType
}

// deleteAccounts deletes the client's accounts, and returns the one to write in their place.
func (d *device) deleteAccounts() account {
	const lifetime = 300
	s := d.s
	s.assumeSuccess(d.do(lwm2m.Delete, securityObject), "delete the credentials")
	s.assumeSuccess(d.do(lwm2m.Delete, serverObject), "delete the servers")
	listing, _ := lwm2m.ParseDirectory(d.do(lwm2m.Discover, securityObject).Payload)
	s.speak(cmp.Or(listing.Enabler, s.spoken))
	a := account{security: securityObject.Child(1), format: d.bootstrapFormat(listing.Enabler)}
	for listing.Has(a.security) {
		a.security.IDs[1]++
	}
	e := s.Target.Endpoint
	var key []byte
	if e.Secure {
		key = e.PSK
	}
	if e.Secure && key == nil {
		s.Skip("set tls.psk in a profile: over DTLS we hand out only pre-shared keys")
	}
	a.credentials, a.settings = lwm2m.Account(a.security, ourAccount, ourShortID, lifetime, peers.URI(s.Values, d.peer.conn.Info()), e.PSKIdentity, key)
	return a
}

// bootstrapFormat returns the format in which to write an account.
func (d *device) bootstrapFormat(v lwm2m.Version) lwm2m.MediaType {
	format := lwm2m.TLV
	for _, q := range d.heard {
		if r, err := lwm2m.ParseRegistration(q.Op, &q.m); q.Op == lwm2m.BootstrapRequest && err == nil && r.Preferred != "" {
			n, _ := strconv.Atoi(r.Preferred)
			format = lwm2m.MediaType(n)
		}
	}
	// A later client need not have TLV, nor say what it prefers. Its own choice shows in a Bootstrap-Read.
	if format == lwm2m.TLV && v > lwm2m.V10 {
		r := d.do(lwm2m.Read, serverObject)
		if t, _ := lwm2m.MediaTypeOf(&r.Message); t.Composite() {
			return t
		}
	}
	return format
}

// replaceAccounts writes our account in the place of the client's, as a step that only prepares.
func (d *device) replaceAccounts() account {
	a := d.deleteAccounts()
	d.s.assumeSuccess(d.doWith(lwm2m.Write, a.security, a.format, a.credentials...), "write the credentials")
	d.s.assumeSuccess(d.doWith(lwm2m.Write, ourAccount, a.format, a.settings...), "write the server's settings")
	return a
}

func (d *device) tryFinish() reply {
	d.drain()
	r := d.do(lwm2m.BootstrapFinish, root)
	d.bootstrapping = d.bootstrapping && !r.is(coap.Changed)
	return r
}

func (c *client) tryBootstrap() reply {
	return c.request((&lwm2m.Registration{Endpoint: c.s.endpointName()}).Request("/bs"))
}

// bootstrap asks the Bootstrap-Server for a configuration, as a step that only prepares. It returns the Bootstrap-Finish, or nil.
func (c *client) bootstrap() *request {
	c.s.assumeSuccess(c.tryBootstrap(), "start a bootstrap, under a name in fixtures."+endpoint.Key+" that the server knows")
	return c.awaitRequest(lwm2m.BootstrapFinish)
}

// bootstrapWrites returns the Bootstrap-Server's writes.
func (s *session) bootstrapWrites() []*request {
	c := s.dial("client")
	c.bootstrap()
	writes := slices.DeleteFunc(c.asked, func(q *request) bool { return q.Op != lwm2m.Write })
	if len(writes) == 0 {
		s.Skip("the Bootstrap-Server wrote nothing: give it a configuration for the name in fixtures.%s", endpoint.Key)
	}
	return writes
}
