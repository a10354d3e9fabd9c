package lwm2m

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	carrier "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// The most registrations that the server keeps, in all and for one address, and the largest body that it takes.
const (
	maxRegistrations = 1 << 20
	maxPerPeer       = 64
	maxBody          = 256 << 10
)

// server is the reference server and Bootstrap-Server.
type server struct {
	serverParts
	env        *sim.Env
	byLocation map[string]*registration
	byName     map[string]*registration
	byToken    map[string]*registration // of the observations
	identity   string
	key        []byte
}

// serverParts are the choices and the steps of a server that quirks replace.
type serverParts struct {
	sim.Wraps
	config    carrier.Config
	newest    lwm2m.Version
	listening func(*netem.Endpoint)

	serve   func(*peer, *call) coap.Message
	ask     func(*peer, lwm2m.Request, coap.Message, outcome)
	observe func(*peer, coap.Message, outcome) *carrier.Observation
	locate  func() string
	keep    func(*registration, time.Duration) // sets when a registration ends
	greet   func(*registration)                // asks a new client for what the server wants of it
	follow  func(*connection, *registration)   // takes a client's new address
}

func newServer(env *sim.Env) sim.Server {
	s := &server{env: env, byLocation: map[string]*registration{}, byName: map[string]*registration{}, byToken: map[string]*registration{}}
	s.serverParts = serverParts{
		config: carrier.Config{Rand: env.Rand, Parameters: carrier.ParametersOf(env.Settings), MaxBody: maxBody},
		newest: lwm2m.V12, listening: func(*netem.Endpoint) {},
		serve: s.operate, keep: s.expireIn, greet: s.observeAll, follow: (*connection).adopt,
		ask:     func(p *peer, _ lwm2m.Request, m coap.Message, done outcome) { p.e.Request(m, done) },
		observe: func(p *peer, m coap.Message, notify outcome) *carrier.Observation { return p.e.Observe(m, notify) },
		locate:  func() string { return "/rd/" + strconv.FormatUint(env.Rand.Uint64(), 36) },
	}
	serverQuirks.Apply(env, s)
	return s
}

// Listening implements [hosted.Listener].
func (s *server) Listening(e *netem.Endpoint) {
	if e.Secure {
		s.identity, s.key = e.PSKIdentity, e.PSK
		s.listening(e)
	}
}

func (s *server) Accept(port netem.Port) netem.Handler {
	return s.Wraps.Accept(s.env, port, func(port netem.Port) netem.Handler { return &connection{s: s, port: port} })
}

// connection is one address. Its peer moves on when a NAT gives the client another.
type connection struct {
	s    *server
	port netem.Port
	peer *peer
}

// peer is a client's CoAP state, with what it has registered.
type peer struct {
	e             *carrier.Endpoint
	conn          *connection
	registrations []*registration
	bootstrapping bool
}

func (c *connection) Receive(packet []byte) {
	var m coap.Message
	if (c.peer == nil || len(c.peer.registrations) == 0) && coap.UDP.Decode(&m, packet) == nil {
		// A location or the token of an observation says whose the new address is. Both are random.
		var r *registration
		if m.Code.IsRequest() {
			r = c.s.byLocation[m.Options.Path()]
		} else if m.Type != coap.ACK {
			r = c.s.byToken[string(m.Token)]
		}
		if r != nil && r.secure == c.port.Info().Secure {
			c.s.follow(c, r)
		}
	}
	if c.peer == nil {
		p, config := &peer{conn: c}, c.s.config
		config.Handler = func(x *carrier.Exchange) {
			x.Respond(c.s.serve(p, &call{lwm2m.Classify(codec.Client, &x.Request), x.Request, x}))
		}
		p.e, c.peer = carrier.NewEndpoint(c.s.env, c.port, config), p
	}
	p := c.peer
	p.e.Receive(packet)
	for _, r := range p.registrations {
		r.heardAt = c.s.env.Now()
		r.advance()
	}
}

func (c *connection) adopt(r *registration) {
	r.peer.conn.peer = nil
	r.peer.conn, c.peer = c, r.peer
	c.peer.e.Rebind(c.port)
}

// Closed leaves a registration standing: it lasts for its lifetime, and the client may come back from elsewhere.
func (c *connection) Closed(why error) {
	if c.peer != nil && len(c.peer.registrations) == 0 {
		c.peer.e.Closed(why)
	}
}

// operate carries out an operation of a client's (5.3).
func (s *server) operate(p *peer, q *call) coap.Message {
	switch q.Op {
	case lwm2m.Register:
		return s.register(p, q)
	case lwm2m.BootstrapRequest:
		return s.bootstrap(p, q)
	case lwm2m.Send:
		return status(s.take(p, q))
	default:
	}
	r := s.byLocation[q.m.Options.Path()]
	switch {
	case r == nil || q.Op == lwm2m.Unknown || r.secure != p.e.Port().Info().Secure:
		return status(coap.NotFound)
	case q.Op == lwm2m.Deregister:
		r.end("deregistered")
		return status(coap.Deleted)
	}
	change, err := lwm2m.ParseRegistration(q.Op, &q.m)
	if !tolerable(err) || change.Unknown != nil {
		return carrier.Failure(coap.BadRequest, "%s", complaint(change, err))
	}
	r.Lifetime, r.Binding, r.SMS = cmp.Or(change.Lifetime, r.Lifetime), cmp.Or(change.Binding, r.Binding), cmp.Or(change.SMS, r.SMS)
	r.Objects = cmp.Or(change.Objects, r.Objects)
	s.keep(r, seconds(*r.Lifetime))
	r.publishRegistration("update")
	return status(coap.Changed)
}

// tolerable reports whether a registration can be used in spite of its sender's fault.
func tolerable(err error) bool {
	return err == nil || codec.RuleOf(err) == lwm2m.RuleContentFormat
}

func complaint(r lwm2m.Registration, err error) string {
	if err != nil {
		return err.Error()
	}
	return "unknown parameter " + codec.Brief(r.Unknown[0])
}

// named settles a client's name. Over DTLS, it is the one that goes with the key, if the settings give one (7.1.5).
func (s *server) named(p *peer, r *lwm2m.Registration) bool {
	if bound := s.env.Settings[EndpointKey]; p.e.Port().Info().Secure {
		r.Endpoint = cmp.Or(r.Endpoint, bound, s.identity)
		if bound != "" && r.Endpoint != bound {
			return false
		}
	}
	return r.Endpoint != ""
}

func (s *server) register(p *peer, q *call) coap.Message {
	params, err := lwm2m.ParseRegistration(q.Op, &q.m)
	switch {
	case params.Version > s.newest && codec.RuleOf(err) != lwm2m.RuleVersion:
		return status(coap.PreconditionFailed)
	case !tolerable(err) || params.Unknown != nil:
		return carrier.Failure(coap.BadRequest, "%s", complaint(params, err))
	case params.Lifetime == nil || params.Version < lwm2m.V10 || !s.named(p, &params):
		return carrier.Failure(coap.BadRequest, "the lifetime, the version or the endpoint name is missing or wrong")
	case params.Objects == nil:
		return carrier.Failure(coap.BadRequest, "no profile is known here: list the objects")
	}
	old := s.byName[params.Endpoint]
	if len(s.byName) >= maxRegistrations || len(p.registrations) >= maxPerPeer {
		return status(coap.ServiceUnavailable)
	}
	r := &registration{Registration: params, s: s, peer: p, location: s.locate(), secure: p.e.Port().Info().Secure}
	if !r.join() {
		return status(coap.Forbidden)
	}
	if old != nil {
		r.queue, old.queue = old.queue, nil
		old.end("")
	}
	s.byLocation[r.location], s.byName[r.Endpoint], p.registrations = r, r, append(p.registrations, r)
	s.keep(r, seconds(*r.Lifetime))
	r.publishRegistration("register")
	s.greet(r)
	m := status(coap.Created)
	for _, o := range coap.URI(r.location) {
		m.Options = append(m.Options, coap.LocationPath.Bytes(o.Value))
	}
	return m
}

func (s *server) expireIn(r *registration, d time.Duration) {
	r.expiry.Stop()
	r.expiry = s.env.After(d, func() { r.end("expired") })
}

// take accepts the values of a Send (6.4.6 of Core).
func (s *server) take(p *peer, q *call) coap.Code {
	rs, err := q.Check(&q.m)
	if len(p.registrations) == 0 || err != nil || len(rs) == 0 {
		return coap.BadRequest
	}
	r := p.registrations[len(p.registrations)-1]
	if slices.ContainsFunc(rs, func(v lwm2m.Record) bool { return !r.Objects.Has(v.Path.Up(lwm2m.InstanceLevel)) }) {
		return coap.NotFound
	}
	if !r.publish(report{Type: "send"}.with(rs, nil)) {
		return coap.InternalServerError
	}
	return coap.Changed
}
