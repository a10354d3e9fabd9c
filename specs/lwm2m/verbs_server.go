package lwm2m

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	carrier "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// client is the LwM2M client with which we drive a server. It answers the server's requests as a small device would.
type client struct {
	*peer
	location string
	asked    []*request
}

var ourValues = lwm2m.Records{
	{Path: lwm2m.Manufacturer, Value: lwm2m.Str("mqdrill")}, {Path: lwm2m.BatteryLevel, Value: lwm2m.Int(100)},
	{Path: lwm2m.ErrorCode.Child(0), Value: lwm2m.Int(0)}, {Path: lwm2m.Bindings, Value: lwm2m.Str("U")},
}

func (s *session) newClient() *client { return &client{peer: &peer{s: s}} }

// dial opens a connection from a new port, and sends nothing.
func (s *session) dial(label string, faults ...*netem.Fault) *client {
	c := s.newClient()
	c.start(s.Dial(label, c, faults...), c.serve)
	return c
}

// login returns a client that has registered.
func (s *session) login(label string, changes ...change) *client {
	return s.dial(label).register(changes...)
}

func (c *client) serve(q *request) {
	c.asked = append(c.asked, q)
	m, rs := coap.Message{Code: coap.Changed}, ourValues.Under(q.Path)
	switch accept, chosen := q.m.Options.Uint(coap.Accept); {
	case q.Op == lwm2m.Discover && c.location == "":
		d := lwm2m.Directory{Enabler: c.s.version()}
		for _, p := range []lwm2m.Path{securityObject.Child(0), serverObject, lwm2m.Device} {
			if q.Path.Contains(p) {
				d.Links = append(d.Links, lwm2m.LinkTo("", p))
			}
		}
		m = carrier.Content(coap.LinkFormat, d.Encode())
	case q.Op == lwm2m.Delete:
		m.Code = coap.Deleted
	case q.Op.Reads() && rs != nil && q.Path.Level > lwm2m.RootLevel:
		if !chosen {
			accept = uint32(lwm2m.TLV)
		}
		q.x.Observe(nil)
		var err error
		m, err = lwm2m.Carrying(coap.Message{Code: coap.Content}, lwm2m.MediaType(accept), q.Path, rs)
		if err != nil {
			m = coap.Message{Code: coap.NotAcceptable}
		}
	case q.Op.Reads() || q.Op == lwm2m.Discover || q.Op == lwm2m.Create || q.Op == lwm2m.Unknown:
		m.Code = coap.NotFound
	}
	q.x.Respond(m)
}

// request makes a request. A registration that it creates is removed after the spec.
func (c *client) request(m coap.Message) reply {
	s, r := c.s, c.exchange(m)
	switch {
	case errors.Is(r.err, netem.ErrUnreachable):
		s.Inconclusive("%v", r.err)
	case r.is(coap.ServiceUnavailable):
		s.Busy("%v", r)
	case r.is(coap.Created) && r.Options.Has(coap.LocationPath):
		location := r.Options.Location()
		c.location = location
		s.Defer(func() { c.exchange(coap.Request(coap.DELETE, location)) })
	}
	return r
}

// version is the one in which we talk to the server.
func (s *session) version() lwm2m.Version { return cmp.Or(s.spoken, s.newest()) }

// newest is the latest version that the server is known to have.
func (s *session) newest() lwm2m.Version {
	return lwm2m.Version(cmp.Or(s.Values.Text(version), s.Fact(oldestKey), string(lwm2m.V10)))
}

// serverSince makes the spec na for an older server.
func (s *session) serverSince(v lwm2m.Version) {
	s.Need(version)
	if s.newest() < v {
		s.NA("the server's version is before %s", v)
	}
}

func (s *session) endpointName() string { return cmp.Or(s.Values.Text(endpoint), s.Name("ep")) }

func (s *session) observedPaths() (paths []lwm2m.Path) {
	for text := range strings.FieldsSeq(s.Values.Text(observed)) {
		p, _ := lwm2m.ParsePath(text) // checked when the profile was read
		paths = append(paths, p)
	}
	return paths
}

// directory lists our objects, and those that the server means to observe.
func (s *session) directory(root string) *lwm2m.Directory {
	d := &lwm2m.Directory{Root: root}
	for _, p := range append([]lwm2m.Path{serverObject.Child(0), lwm2m.Device}, s.observedPaths()...) {
		if instance := p.Up(lwm2m.InstanceLevel); !d.Has(instance) {
			d.Links = append(d.Links, lwm2m.LinkTo(root, instance))
		}
	}
	return d
}

// change alters a registration.
type change func(*lwm2m.Registration)

func lifetime(seconds uint32) change { return func(r *lwm2m.Registration) { r.Lifetime = &seconds } }

func inVersion(v lwm2m.Version) change { return func(r *lwm2m.Registration) { r.Version = v } }

func queued(r *lwm2m.Registration) {
	r.Queue = r.Version > lwm2m.V10
	if !r.Queue {
		r.Binding = "UQ"
	}
}

// tryRegister sends a sound Register with some changes.
func (c *client) tryRegister(changes ...change) reply {
	s := c.s
	r := lwm2m.Registration{Endpoint: s.endpointName(), Lifetime: new(uint32(120)), Version: s.version(), Binding: "U", Objects: s.directory("")}
	for _, change := range changes {
		change(&r)
	}
	answer, tentative := c.request(r.Request("/rd")), s.tentative
	s.tentative = false
	// Only these can be a refusal of 1.0. A passing fault must not turn failures into the draft's warnings.
	if tentative && answer.is(coap.PreconditionFailed, coap.BadRequest) {
		s.speak(s.newest())
		return c.tryRegister(changes...)
	}
	return answer
}

// register registers, as a step that only prepares.
func (c *client) register(changes ...change) *client {
	r := c.tryRegister(changes...)
	c.s.assumeAdmitted(r)
	c.s.assumeSuccess(r, "register")
	c.s.Assume(r.Options.Location() != "/", "a location for the registration", "none")
	return c
}

// assumeAdmitted ends the spec if the server turns a sound Register down, as it may do with a name or a version.
func (s *session) assumeAdmitted(r reply) {
	s.endIfForbidden(r)
	s.Assume(!r.is(coap.PreconditionFailed), "the server's version in fixtures."+version.Key, "%v", r)
	s.Assume(!r.refused(), "to register", "%v", r)
}

func (s *session) endIfForbidden(r reply) {
	if r.is(coap.Forbidden, coap.Unauthorized) {
		s.Refused("Register: %v; set fixtures.%s to a name that the server knows", r, endpoint.Key)
	}
}

// tryUpdate sends an Update with these parameters.
func (c *client) tryUpdate(changes ...change) reply {
	var r lwm2m.Registration
	for _, change := range changes {
		change(&r)
	}
	return c.request(r.Request(c.location))
}

// trySend reports values.
func (c *client) trySend(t lwm2m.MediaType, rs lwm2m.Records) reply {
	m, _ := lwm2m.Carrying(lwm2m.Request{Op: lwm2m.Send}.Message(), t, lwm2m.Path{}, rs)
	return c.request(m)
}

// awaitRequest returns the server's first request of an operation, or nil.
func (c *client) awaitRequest(op lwm2m.Operation) *request {
	wanted := func(q *request) bool { return q.Op == op }
	if !c.s.Await(func() bool { return slices.ContainsFunc(c.asked, wanted) }) {
		return nil
	}
	return c.asked[slices.IndexFunc(c.asked, wanted)]
}

// getOwnRequest registers, and returns a request that the profile says the server makes by itself. The monitor judges it.
func (s *session) getOwnRequest(op lwm2m.Operation) *request {
	if !s.Values.On(manages) {
		s.NA("the profile does not claim %s", manages.Key)
	}
	q := s.login("client").awaitRequest(op)
	s.Assume(q != nil, "the "+op.String()+" that features."+manages.Key+" promises", "none")
	return q
}

// getObserve waits for the Observe that the profile promises.
func (c *client) getObserve() *request {
	q := c.awaitRequest(lwm2m.Observe)
	c.s.Assume(q != nil, "the Observe that fixtures."+observed.Key+" promises", "none")
	return q
}

// oldestKey is the fact that holds the first version that a server takes, if that is not 1.0.
const oldestKey = "lwm2m_oldest_version"

// hello also runs beside the specs, so it does not register under a name that they may hold.
func (s *session) hello() {
	c := s.dial("hello")
	var r reply
	if s.Target.Params["role"] != "server" || s.Values.Text(endpoint) != "" {
		r = c.request(coap.Request(coap.DELETE, "/rd/"+s.Name("none")))
	} else {
		r = c.tryRegister()
		for _, v := range []lwm2m.Version{lwm2m.V11, lwm2m.V12} {
			if r.is(coap.PreconditionFailed) && s.Values.Text(version) == "" {
				s.Learn(oldestKey, string(v))
				r = c.tryRegister()
			}
		}
		s.endIfForbidden(r)
		if r.is(coap.Created) {
			s.Hold(func() bool { return !c.tryUpdate().is(coap.NotFound) })
		}
	}
	s.Assume(r.err == nil || errors.Is(r.err, carrier.ErrRejected), "an answer", "%v", r)
}

func (s *session) probe() {
	s.hello()
	if s.Target.Params["role"] != "server" {
		return
	}
	c := s.dial("probe")
	if c.tryRegister(inVersion("9.9")).is(coap.Created) {
		return // it takes anything, which shows nothing
	}
	for _, v := range []lwm2m.Version{lwm2m.V12, lwm2m.V11, lwm2m.V10} {
		if c.tryRegister(inVersion(v)).is(coap.Created) {
			s.Learn(version.Key, string(v))
			s.Has(hasSend, v > lwm2m.V10 && c.trySend(lwm2m.SenMLJSON, ourValues[:1]).is(coap.Changed))
			return
		}
	}
}
