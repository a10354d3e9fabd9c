package coap

import (
	"cmp"
	"crypto/tls"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// Reference is CoAP's reference server and client.
var Reference = &sim.Reference{
	NewServer: newServer, StartClient: startClient, NewDevice: newDevice, Device: deviceTraits,
	StartAdapter: adapted.WithDefects(startAdapter), ServerQuirks: serverQuirks, ClientQuirks: clientQuirks,
}

// The actions that the reference client carries out.
const (
	Get            = "get"
	GetNon         = "get_non"
	GetTwo         = "get_two"
	GetBlocks      = "get_blocks"
	GetProxied     = "get_proxied"
	GetGroup       = "get_group"
	PutBlocks      = "put_blocks"
	Observe        = "observe"
	ObserveBriefly = "observe_briefly"
)

// The cipher suites that RFC 7252, 9.1.3 makes mandatory.
const (
	PSKWithAES128CCM8        = 0xc0a8
	ECDHEECDSAWithAES128CCM8 = 0xc0ae
)

// ParametersOf returns the transmission parameters in a profile's settings. Those that it lacks are the RFC's.
func ParametersOf(settings map[string]string) coap.Parameters {
	p := coap.DefaultParameters
	number := func(key string, otherwise float64) float64 {
		if n, err := strconv.ParseFloat(settings[key], 64); err == nil {
			return n
		}
		return otherwise
	}
	if d, err := time.ParseDuration(settings["ack_timeout"]); err == nil {
		p.ACKTimeout = d
	}
	p.ACKRandomFactor, p.ProbingRate = number("ack_random_factor", p.ACKRandomFactor), number("probing_rate", p.ProbingRate)
	p.MaxRetransmit, p.NStart = int(number("max_retransmit", float64(p.MaxRetransmit))), int(number("nstart", float64(p.NStart)))
	return p
}

// parts are what a reference peer is put together from, and what its quirks wrap.
type parts struct {
	sim.Wraps
	Config
	env *sim.Env

	// Of a server.
	resources *resourceTree
	handlers  []func(next Handler) Handler
	listening []func(*netem.Endpoint)
	forwards  bool
	upstream  sim.Wraps
	cache     responseCache

	// Of a client: act makes one request of an action.
	act func(e *Endpoint, m coap.Message)
	// use takes a whole response.
	use func(coap.Message, error)
}

func newParts(env *sim.Env) *parts {
	return &parts{env: env, Config: Config{Rand: env.Rand, Parameters: ParametersOf(env.Settings), leisure: env.Duration("leisure", defaultLeisure)}}
}

type server struct {
	*parts
	guests map[string]*guest // of a gateway, by client identifier
}

func newServer(env *sim.Env) sim.Server {
	p := newParts(env)
	p.resources, p.cache = plugtestResources(env), memoryCache{}
	p.Handler = p.resources.Serve
	serverQuirks.Apply(env, p)
	if p.forwards && env.Reach != nil {
		p.Understands = forwardable
		p.Handler = (&forwardProxy{Clock: env, Local: p.Handler, Dial: p.dialOrigin, Cache: p.cache}).Serve
	}
	for _, wrap := range p.handlers {
		p.Handler = wrap(p.Handler)
	}
	return server{p, map[string]*guest{}}
}

func (s server) Accept(port netem.Port) netem.Handler {
	return s.Wraps.Accept(s.env, port, func(port netem.Port) netem.Handler {
		if s.env.Hub != nil {
			return s.newVisit(port)
		}
		return NewEndpoint(s.env, port, s.Config)
	})
}

// Listening implements [hosted.Listener].
func (s server) Listening(e *netem.Endpoint) {
	if !e.Secure {
		return
	}
	e.TLS = cmp.Or(e.TLS, new(tls.Config)).Clone()
	if e.Transport == netem.TCP && e.TLS.NextProtos == nil {
		e.TLS.NextProtos = []string{"coap"}
	}
	for _, change := range s.listening {
		change(e)
	}
}

func (p *parts) dialOrigin(address string) (*Endpoint, error) {
	dial, err := p.env.Reach("coap://" + address)
	if err != nil {
		return nil, err
	}
	return Dial(p.env, p.upstream.Dialer(p.env, dial), Config{Rand: p.Rand, Parameters: p.Parameters, Understands: forwardable}), nil
}

// Dial opens a connection and returns our endpoint of it.
func Dial(clock netem.Clock, dial sim.Dialer, cfg Config) *Endpoint {
	h := new(struct{ netem.Handler })
	e := NewEndpoint(clock, dial(h), cfg)
	h.Handler = e
	return e
}

func startClient(env *sim.Env, dial sim.Dialer, action string) {
	clients.Reconnecting(env, dial, func(dial sim.Dialer) { act(env, dial, action) })
}

func act(env *sim.Env, dial sim.Dialer, action string) {
	p := newParts(env)
	p.Reregister, p.BlockSize = true, 64
	p.use = func(m coap.Message, _ error) { _, _ = env.Out.Write(m.Payload) } // nobody to tell
	p.act = func(e *Endpoint, m coap.Message) {
		if !m.Options.Has(coap.Observe) {
			e.Request(m, p.use)
		} else if o := e.Observe(m, p.use); action == ObserveBriefly {
			env.After(3*time.Second, func() { o.Cancel(p.use) })
		}
	}
	clientQuirks.Apply(env, p)
	e := Dial(env, p.Dialer(env, dial), p.Config)
	m := coap.Request(coap.GET, "/test")
	switch action {
	case GetNon:
		m.Type = coap.NON
		for range 30 {
			p.act(e, m)
		}
	case GetTwo:
		p.act(e, coap.Request(coap.GET, "/query"))
	case GetBlocks:
		m = m.With(coap.Block2.Block(coap.Block{SZX: 2}), coap.Size2.Uint(0))
	case GetGroup:
		m = coap.Request(coap.GET, coap.WellKnownCore)
		e.askGroup(m, p.use)
		env.After(2*defaultLeisure, func() { e.askGroup(m, p.use) })
		return
	case GetProxied:
		m = coap.Request(coap.GET, "", coap.ProxyURI.Text("coap://origin.example/test"))
	case PutBlocks:
		m = coap.Request(coap.PUT, "/large-update", coap.ContentFormat.Uint(coap.TextPlain), coap.IfNoneMatch.Bytes(nil))
		m.Payload = Lines("upload", 300)
	case Observe, ObserveBriefly:
		m = coap.Request(coap.GET, "/obs", coap.Observe.Uint(coap.Register), coap.Accept.Uint(coap.TextPlain))
	}
	p.act(e, m)
}
