package lwm2m

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/netem"
	carrier "github.com/mqdrill/mqdrill/sim/coap"
)

// Client is our end of a connection to the server under test. It answers the server's requests as a small device would.
type Client struct {
	s        *Session
	conn     *netem.Conn
	e        *carrier.Endpoint
	location string
	asked    []*request
	deaf     bool // it lets requests go unacknowledged
}

// request is one of the target's.
type request struct {
	lwm2m.Request
	m  coap.Message
	x  *carrier.Exchange
	at time.Duration
}

var ourValues = lwm2m.Records{
	{Path: lwm2m.Manufacturer, Value: lwm2m.Str("mqdrill")}, {Path: lwm2m.BatteryLevel, Value: lwm2m.Int(100)},
	{Path: lwm2m.ErrorCode.Child(0), Value: lwm2m.Int(0)}, {Path: lwm2m.Bindings, Value: lwm2m.Str("U")},
}

// Client opens a connection from a new port.
func (s *Session) Client(label string, faults ...*netem.Fault) *Client {
	c := &Client{s: s}
	return c.over(s.Dial(label, c, faults...))
}

func (c *Client) over(conn *netem.Conn) *Client {
	c.conn, c.e = conn, carrier.NewEndpoint(c.s, conn, c.s.config(c.serve))
	return c
}

// Receive implements [netem.Handler].
func (c *Client) Receive(packet []byte) {
	if m, err := coap.UDP.Parse(packet); c.e != nil && (err != nil || !c.deaf || !m.Code.IsRequest()) {
		c.e.Receive(packet)
	}
}

// Closed implements [netem.Handler].
func (c *Client) Closed(why error) {
	if c.e != nil {
		c.e.Closed(why)
	}
}

func (c *Client) serve(x *carrier.Exchange) {
	q := &request{lwm2m.Classify(codec.Server, &x.Request), x.Request, x, c.s.Now()}
	c.asked = append(c.asked, q)
	m, rs := coap.Message{Code: coap.Changed}, ourValues.Under(q.Path)
	switch accept, chosen := q.m.Options.Uint(coap.Accept); {
	case q.Op == lwm2m.Discover && c.location == "":
		d := lwm2m.Directory{Enabler: c.s.version()}
		for _, p := range []lwm2m.Path{lwm2m.At(lwm2m.SecurityObject, 0), lwm2m.At(lwm2m.ServerObject), lwm2m.Device} {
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
		x.Observe(nil)
		var err error
		if m, err = lwm2m.Carrying(coap.Message{Code: coap.Content}, lwm2m.MediaType(accept), q.Path, rs); err != nil {
			m = coap.Message{Code: coap.NotAcceptable}
		}
	case q.Op.Reads() || q.Op == lwm2m.Discover || q.Op == lwm2m.Create || q.Op == lwm2m.Unknown:
		m.Code = coap.NotFound
	}
	x.Respond(m)
}

// Ask makes a request. A registration that it creates is removed after the spec.
func (c *Client) Ask(m coap.Message) reply {
	s := c.s
	r := s.exchange(c.e, m, s.Wait)
	switch {
	case errors.Is(r.err, netem.ErrUnreachable):
		s.Inconclusive("%v", r.err)
	case r.is(coap.ServiceUnavailable):
		s.Busy("%v", r)
	case r.is(coap.Created) && r.Options.Has(coap.LocationPath):
		location := r.Options.Location()
		c.location = location
		s.Defer(func() { s.exchange(c.e, coap.Request(coap.DELETE, location), s.Wait) })
	}
	return r
}

// version is the one in which we talk to the server.
func (s *Session) version() lwm2m.Version { return cmp.Or(s.spoken, s.newest()) }

// newest is the latest version that the server is known to have.
func (s *Session) newest() lwm2m.Version {
	return lwm2m.Version(cmp.Or(s.Values.Text(version), s.Fact(oldestKey), string(lwm2m.V10)))
}

// serverSince makes the spec na for an older server.
func (s *Session) serverSince(v lwm2m.Version) {
	if s.Need(version); s.newest() < v {
		s.NA("the server's version is before %s", v)
	}
}

func (s *Session) endpointName() string { return cmp.Or(s.Values.Text(endpoint), s.Name("ep")) }

func (s *Session) observedPaths() (paths []lwm2m.Path) {
	for _, text := range strings.Fields(s.Values.Text(observed)) {
		p, _ := lwm2m.ParsePath(text) // checked when the profile was read
		paths = append(paths, p)
	}
	return paths
}

// directory lists our objects, and those that the server means to observe.
func (s *Session) directory(root string) *lwm2m.Directory {
	d := &lwm2m.Directory{Root: root}
	for _, p := range append([]lwm2m.Path{lwm2m.At(lwm2m.ServerObject, 0), lwm2m.Device}, s.observedPaths()...) {
		if p = p.Up(lwm2m.InstanceLevel); !d.Has(p) {
			d.Links = append(d.Links, lwm2m.LinkTo(root, p))
		}
	}
	return d
}

// change alters a registration.
type change func(*lwm2m.Registration)

func lifetime(seconds uint32) change { return func(r *lwm2m.Registration) { r.Lifetime = &seconds } }

func queued(r *lwm2m.Registration) {
	if r.Queue = r.Version > lwm2m.V10; !r.Queue {
		r.Binding = "UQ"
	}
}

// Register sends a sound Register with some changes.
func (c *Client) Register(changes ...change) reply {
	s := c.s
	r := lwm2m.Registration{Endpoint: s.endpointName(), Lifetime: new(uint32(120)), Version: s.version(), Binding: "U", Objects: s.directory("")}
	for _, change := range changes {
		change(&r)
	}
	answer, tentative := c.Ask(r.Request("/rd")), s.tentative
	if s.tentative = false; tentative && answer.refused() {
		s.spoken = s.newest()
		return c.Register(changes...)
	}
	return answer
}

// Join registers, as a step that only prepares.
func (c *Client) Join(changes ...change) *Client {
	r := c.Register(changes...)
	switch c.s.admitted(r); {
	case r.is(coap.PreconditionFailed):
		c.s.Inconclusive("Register: %v; set fixtures.%s to the server's version", r, version.Key)
	case c.s.given(r, "register").Options.Location() == "/":
		c.s.Inconclusive("the server gave the registration no location")
	}
	return c
}

// Joined returns a client that has registered.
func (s *Session) Joined(changes ...change) *Client { return s.Client("client").Join(changes...) }

// Update sends an Update with these parameters.
func (c *Client) Update(changes ...change) reply {
	var r lwm2m.Registration
	for _, change := range changes {
		change(&r)
	}
	return c.Ask(r.Request(c.location))
}

// Deregister sends a De-register.
func (c *Client) Deregister() reply { return c.Ask(coap.Request(coap.DELETE, c.location)) }

// Awaits returns the server's first request of an operation, or nil.
func (c *Client) Awaits(op lwm2m.Operation) *request {
	i := -1
	if !c.s.Await(func() bool { i = slices.IndexFunc(c.asked, func(q *request) bool { return q.Op == op }); return i >= 0 }) {
		return nil
	}
	return c.asked[i]
}

// Observed waits for the Observe that the profile promises.
func (c *Client) Observed() *request {
	q := c.Awaits(lwm2m.Observe)
	if q == nil {
		c.s.Inconclusive("the server observed nothing, although fixtures.%s says that it does", observed.Key)
	}
	return q
}

// hello also runs beside the specs, so it does not register under a name that they may hold.
func (s *Session) hello() {
	c := s.Client("hello")
	var r reply
	if s.Target.Params["role"] != "server" || s.Values.Text(endpoint) != "" {
		r = c.Ask(coap.Request(coap.DELETE, "/rd/"+s.Name("none")))
	} else {
		r = c.Register()
		for _, v := range []lwm2m.Version{lwm2m.V11, lwm2m.V12} {
			if r.is(coap.PreconditionFailed) && s.Values.Text(version) == "" {
				s.Learn(oldestKey, string(v))
				r = c.Register()
			}
		}
		s.admitted(r)
		if r.is(coap.Created) {
			s.Hold(func() bool { return !c.Update().is(coap.NotFound) })
		}
	}
	if r.err != nil && !errors.Is(r.err, carrier.ErrRejected) {
		s.Inconclusive("%v", r)
	}
}

// oldestKey is the fact that holds the first version that a server takes, if that is not 1.0.
const oldestKey = "lwm2m_oldest_version"

func (s *Session) admitted(r reply) {
	if r.is(coap.Forbidden, coap.Unauthorized) {
		s.Refused("Register: %v; set fixtures.%s to a name that the server knows", r, endpoint.Key)
	}
}

func (s *Session) probe() {
	if s.hello(); s.Target.Params["role"] != "server" {
		return
	}
	c := s.Client("probe")
	in := func(v lwm2m.Version) bool {
		return c.Register(func(r *lwm2m.Registration) { r.Version = v }).is(coap.Created)
	}
	if in("9.9") {
		return // it takes anything, which shows nothing
	}
	if i := slices.IndexFunc([]lwm2m.Version{lwm2m.V12, lwm2m.V11, lwm2m.V10}, in); i >= 0 {
		s.Learn(version.Key, []string{"1.2", "1.1", "1.0"}[i])
		s.Has(hasSend, i < 2 && c.Send(lwm2m.SenMLJSON, ourValues[:1]).is(coap.Changed))
	}
}

// Send reports values.
func (c *Client) Send(t lwm2m.MediaType, rs lwm2m.Records) reply {
	m, _ := lwm2m.Carrying(lwm2m.Request{Op: lwm2m.Send}.Message(), t, lwm2m.Path{}, rs)
	return c.Ask(m)
}
