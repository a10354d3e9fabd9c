package coap

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// forwardProxy is a caching forward proxy for the coap scheme (RFC 7252, 5.6 and 5.7; RFC 7641, 5).
type forwardProxy struct {
	Clock netem.Clock
	Local Handler                                 // serves what is not for another server
	Dial  func(address string) (*Endpoint, error) // must pass [Forwardable] as Understands
	Cache responseCache

	origins map[string]*Endpoint
	relays  map[cacheKey]*relay
}

// forwardable lets a proxy's endpoints accept critical options that are safe to forward.
func forwardable(m *coap.Message, n coap.Number) bool {
	return !n.Unsafe() && (m.Code.IsResponse() || m.Options.Has(coap.ProxyURI) || m.Options.Has(coap.ProxyScheme))
}

// cacheKey tells apart the requests that one stored response cannot serve alike.
type cacheKey struct {
	Resource string // the origin and the path
	Options  string
}

// storedResponse is a response in a cache.
type storedResponse struct {
	Response coap.Message
	Expires  time.Duration
}

// responseCache is where a proxy keeps responses.
type responseCache interface {
	Get(cacheKey) (storedResponse, bool)
	Put(cacheKey, storedResponse)
	// Expire makes stale what is stored for a resource, because of a response with this code.
	Expire(resource string, because coap.Code)
}

// memoryCache is a [responseCache] that never evicts.
type memoryCache map[cacheKey]storedResponse

// Get implements [responseCache].
func (c memoryCache) Get(k cacheKey) (storedResponse, bool) {
	s, ok := c[k]
	return s, ok
}

// Put implements [responseCache].
func (c memoryCache) Put(k cacheKey, s storedResponse) { c[k] = s }

// Expire implements [responseCache].
func (c memoryCache) Expire(resource string, _ coap.Code) {
	for k, s := range c {
		if k.Resource == resource {
			c[k] = storedResponse{Response: s.Response}
		}
	}
}

// Serve is a [Handler].
func (p *forwardProxy) Serve(x *Exchange) {
	m := x.Request
	if !m.Options.Has(coap.ProxyURI) && !m.Options.Has(coap.ProxyScheme) {
		p.Local(x)
		return
	}
	address, m, ok := translate(m)
	switch {
	case !ok:
		x.Respond(coap.Message{Code: coap.ProxyingNotSupported})
		return
	case isSelf(address, x.Endpoint.port.Info().Server):
		x.Request = m
		p.Local(x)
		return
	case hasUnknownUnsafe(m):
		x.Respond(Failure(coap.BadOption, "an unsafe option is not understood"))
		return
	case !p.connect(address):
		x.Respond(coap.Message{Code: coap.ProxyingNotSupported})
		return
	}
	m.Type, m.Token = coap.CON, nil
	key := cacheKey{address + m.Options.Path(), m.Options.Filter(func(o coap.Option) bool {
		return !o.Number.NoCacheKey() && o.Number != coap.ETag && o.Number != coap.Observe
	}).Key()}
	if m.Code == coap.GET && m.Options.Is(coap.Observe, coap.Register) {
		p.observe(x, address, key, m)
	} else {
		p.forward(x, address, key, m.Without(coap.Observe))
	}
}

// translate returns the origin's address and the request to send there (5.7.2).
func translate(m coap.Message) (string, coap.Message, bool) {
	scheme, _ := m.Options.Get(coap.ProxyScheme)
	host, _ := m.Options.Get(coap.URIHost)
	port, _ := m.Options.Uint(coap.URIPort)
	u := &url.URL{Scheme: string(scheme), Host: net.JoinHostPort(string(host), strconv.Itoa(int(cmp.Or(port, 5683))))}
	if uri, ok := m.Options.Get(coap.ProxyURI); ok {
		var err error
		u, err = url.Parse(string(uri))
		if err != nil {
			return "", m, false
		}
		m = m.Without(coap.URIPath, coap.URIQuery).With(coap.URI(u.RequestURI())...)
	}
	m = m.Without(coap.ProxyURI, coap.ProxyScheme, coap.URIHost, coap.URIPort)
	if _, err := netip.ParseAddr(u.Hostname()); err != nil {
		m = m.With(coap.URIHost.Text(u.Hostname()))
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "5683")), m, u.Scheme == "coap" && u.Hostname() != ""
}

func isSelf(address string, own netip.AddrPort) bool {
	return address == own.String() || own.Addr().IsLoopback() && address == "localhost:"+strconv.Itoa(int(own.Port()))
}

func hasUnknownUnsafe(m coap.Message) bool {
	return slices.ContainsFunc(m.Options, func(o coap.Option) bool { return o.Number.Unsafe() && coap.Define(m.Code, o.Number) == nil })
}

// connect reports whether there is a connection to an origin, and makes one if need be.
func (p *forwardProxy) connect(address string) bool {
	if p.origins == nil {
		p.origins, p.relays = map[string]*Endpoint{}, map[cacheKey]*relay{}
	}
	if e := p.origins[address]; e != nil && e.ended == nil {
		return true
	}
	e, err := p.Dial(address)
	if err == nil {
		p.origins[address] = e
	}
	return err == nil
}

// vetted returns what the client gets for the outcome of a request to the origin.
func vetted(m coap.Message, err error) coap.Message {
	switch {
	case errors.Is(err, ErrTimeout):
		return coap.Message{Code: coap.GatewayTimeout}.With(coap.MaxAge.Uint(0))
	case err != nil || hasUnknownUnsafe(m):
		return coap.Message{Code: coap.BadGateway}.With(coap.MaxAge.Uint(0))
	}
	return m.Without(coap.Observe)
}

func (p *forwardProxy) forward(x *Exchange, address string, key cacheKey, m coap.Message) {
	stored, have := p.Cache.Get(key)
	have = have && m.Code == coap.GET
	if have && stored.Expires > p.Clock.Now() {
		x.Respond(p.aged(stored))
		return
	}
	if have {
		m = m.Without(coap.ETag).With(stored.Response.Options.Only(coap.ETag)...)
	}
	p.origins[address].Request(m, func(response coap.Message, err error) {
		response = vetted(response, err)
		switch response.Code {
		case coap.Valid:
			if have {
				response = stored.Response.Without(coap.MaxAge).With(response.Options...)
			}
		case coap.Created, coap.Changed, coap.Deleted:
			p.Cache.Expire(key.Resource, response.Code)
			if response.Options.Has(coap.LocationPath) {
				p.Cache.Expire(address+coap.URI(response.Options.Location()).Path(), response.Code)
			}
		}
		if m.Code == coap.GET && (response.Code == coap.Content || response.Code.IsError()) {
			p.Cache.Put(key, storedResponse{response, p.Clock.Now() + maxAge(response)})
		}
		x.Respond(response)
	})
}

// aged returns a stored response with the Max-Age that it has left.
func (p *forwardProxy) aged(s storedResponse) coap.Message {
	return s.Response.With(coap.MaxAge.Uint(uint32(max(s.Expires-p.Clock.Now(), 0) / time.Second)))
}

// relay is one observation of the origin, shared by all who observe the resource through us.
type relay struct {
	upstream  *Observation
	latest    *storedResponse
	waiting   []*Exchange
	observers []*Observer
}

func (p *forwardProxy) observe(x *Exchange, address string, key cacheKey, m coap.Message) {
	origin := p.origins[address]
	r := p.relays[key]
	if r == nil {
		r = &relay{}
		p.relays[key] = r
		r.upstream = origin.Observe(m.Without(coap.ETag), func(n coap.Message, err error) { p.fanOut(key, r, vetted(n, err)) })
	}
	if r.latest == nil {
		r.waiting = append(r.waiting, x)
	} else {
		p.join(key, r, x)
	}
}

func (p *forwardProxy) join(key cacheKey, r *relay, x *Exchange) {
	if r.upstream.Active() {
		var o *Observer
		o = x.Observe(func() {
			r.observers = slices.DeleteFunc(r.observers, func(other *Observer) bool { return other == o })
			if len(r.observers) == 0 && p.relays[key] == r {
				r.upstream.Forget()
				delete(p.relays, key)
			}
		})
		if o != nil {
			r.observers = append(r.observers, o)
		}
	}
	x.Respond(p.aged(*r.latest))
}

func (p *forwardProxy) fanOut(key cacheKey, r *relay, m coap.Message) {
	m.Type = coap.CON
	r.latest = &storedResponse{m, p.Clock.Now() + maxAge(m)}
	if m.Code == coap.Content {
		p.Cache.Put(key, *r.latest)
	}
	if !r.upstream.Active() {
		delete(p.relays, key)
	}
	for _, o := range slices.Clone(r.observers) {
		o.Notify(m)
	}
	for _, x := range r.waiting {
		p.join(key, r, x)
	}
	r.waiting = nil
}
