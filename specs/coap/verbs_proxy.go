package coap

import (
	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// origin is a server of ours behind the target, with a client in front of it.
type origin struct {
	*peer
	url string
	// answer gives the response to the next requests.
	answer   func(x *peers.Exchange) coap.Message
	requests []coap.Message
	silent   bool // it lets requests go unacknowledged
}

// originPort is one connection from the proxy.
type originPort struct {
	*peers.Endpoint
	origin *origin
}

func (p originPort) Receive(packet []byte) {
	if !p.origin.silent {
		p.Endpoint.Receive(packet)
	}
}

func text(body string, options ...coap.Option) coap.Message {
	return peers.Content(coap.TextPlain, []byte(body), options...)
}

// behindProxy starts an origin, and shows that the target forwards to it.
func (s *session) behindProxy() *origin {
	s.mayProxy()
	o := s.newOrigin()
	got, came := o.request(o.proxied(coap.GET, "hello"))
	if len(o.requests) == 0 {
		s.Assume(came, "an answer to a proxy request", "%s", o.Silence())
		s.Lacks(proxying, "a proxy request draws %v", got.Code)
	}
	o.requests = nil
	return o
}

// mayProxy ends the spec unless the target may be asked to reach this machine.
func (s *session) mayProxy() {
	s.Uses(proxying)
	if !s.Target.Loopback() && !s.Values.On(proxying) {
		s.NA("the profile does not claim %s", proxying.Key)
	}
}

// surveyProxy learns whether the target is a proxy, if it may reach this machine.
func (s *session) surveyProxy() {
	if s.format.Stream || s.Values.Text(proxying) == "false" || !s.Target.Loopback() && !s.Values.On(proxying) {
		return
	}
	o := s.newOrigin()
	o.request(o.proxied(coap.GET, "hello"))
	if len(o.requests) > 0 {
		s.Has(proxying, true)
	}
}

func (s *session) newOrigin() *origin {
	o := &origin{peer: s.login("client")}
	config := peers.Config{
		Rand: s.Rand, Understands: func(*coap.Message, coap.Number) bool { return true },
		Handler: func(x *peers.Exchange) {
			o.requests = append(o.requests, x.Request)
			x.Respond(o.answer(x))
		},
	}
	o.url = s.Serve("origin", func(c *netem.Conn) netem.Handler { return originPort{peers.NewEndpoint(s, c, config), o} })
	o.serves(text("hello", coap.MaxAge.Uint(0)))
	return o
}

func (o *origin) serves(m coap.Message) { o.answer = func(*peers.Exchange) coap.Message { return m } }

func (o *origin) path(name string) string { return "/" + o.s.Name("") + "/" + name }

// proxied returns a request that asks the proxy for one of the origin's resources.
func (o *origin) proxied(method coap.Code, name string, options ...coap.Option) coap.Message {
	return coap.Message{Code: method}.With(coap.ProxyURI.Text(o.url + o.path(name))).With(options...)
}

// expectVia is [peer.expectResponse], and reports whether the request reached the origin.
func (o *origin) expectVia(m coap.Message) (got coap.Message, forwarded bool) {
	before := len(o.requests)
	got = o.expectResponse(m)
	return got, len(o.requests) > before
}

// expectForwarded makes a request that must reach the origin. It returns the response, and what the origin was asked.
func (o *origin) expectForwarded(acceptable string, m coap.Message) (got, asked coap.Message) {
	got, forwarded := o.expectVia(m)
	o.s.Require(forwarded, acceptable, "%s did not reach the origin, and drew %s", o.s.show(m), o.s.show(got))
	return got, o.requests[len(o.requests)-1]
}

// store makes the proxy store a response, and shows that it serves it again.
func (o *origin) store(name string, m coap.Message) {
	o.s.Uses(caching)
	o.serves(m)
	o.prepare(o.proxied(coap.GET, name), coap.Content)
	before := len(o.requests)
	o.prepare(o.proxied(coap.GET, name), coap.Content)
	if len(o.requests) > before {
		o.s.Lacks(caching, "it forwarded a GET for which it had a fresh response")
	}
}

// maxAge is for how many seconds a response is fresh.
func maxAge(m coap.Message) uint32 {
	if seconds, ok := m.Options.Uint(coap.MaxAge); ok {
		return seconds
	}
	return coap.DefaultMaxAge
}
