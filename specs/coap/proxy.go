package coap

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
	peers "github.com/mqdrill/mqdrill/sim/coap"
	"github.com/mqdrill/mqdrill/specs"
)

// origin is a server of ours behind the target, with a client in front of it.
type origin struct {
	*Peer
	url string
	// answer gives the response to the next requests.
	answer    func(x *peers.Exchange) coap.Message
	requests  []coap.Message
	observers []*peers.Observer
	deaf      bool
}

type deafened struct {
	netem.Handler
	deaf *bool
}

func (d deafened) Receive(packet []byte) {
	if !*d.deaf {
		d.Handler.Receive(packet)
	}
}

func text(body string, options ...coap.Option) coap.Message {
	return peers.Content(coap.TextPlain, []byte(body), options...)
}

// behindProxy starts an origin, and shows that the target forwards to it.
func (s *Session) behindProxy() *origin {
	s.Uses(proxying)
	if !s.Target.Loopback() && !s.Values.On(proxying) {
		s.NA("the profile does not claim %s", proxying.Key)
	}
	o := &origin{Peer: s.Client()}
	o.url = s.Serve("origin", func(c *netem.Conn) netem.Handler {
		return deafened{peers.NewEndpoint(s, c, peers.Config{
			Rand: s.Rand, Understands: func(*coap.Message, coap.Number) bool { return true },
			Handler: func(x *peers.Exchange) {
				o.requests = append(o.requests, x.Request)
				x.Respond(o.answer(x))
			},
		}), &o.deaf}
	})
	o.serves(text("hello", coap.MaxAge.Uint(0)))
	got, ok := o.Exchange(o.Stamp(o.request(coap.GET, "hello")))
	if !ok && len(o.requests) == 0 {
		s.Inconclusive("a proxy request got no answer")
	}
	if len(o.requests) == 0 {
		s.Lacks(proxying, "a proxy request draws %v", got.Code)
	}
	o.requests = nil
	return o
}

func (o *origin) serves(m coap.Message) { o.answer = func(*peers.Exchange) coap.Message { return m } }

func (o *origin) path(name string) string { return "/" + o.s.Name("") + "/" + name }

func (o *origin) request(method coap.Code, name string, options ...coap.Option) coap.Message {
	return coap.Message{Code: method}.With(coap.ProxyURI.Text(o.url + o.path(name))).With(options...)
}

// fetch makes a GET through the proxy, and reports whether it reached the origin.
func (o *origin) fetch(name string, options ...coap.Option) (got coap.Message, forwarded bool) {
	before := len(o.requests)
	got = o.Ask(o.request(coap.GET, name, options...))
	return got, len(o.requests) > before
}

// cached makes the proxy store a response, and shows that it serves it again.
func (o *origin) cached(name string, m coap.Message) {
	o.s.Uses(caching)
	o.serves(m)
	o.Prepare(o.request(coap.GET, name), coap.Content)
	before := len(o.requests)
	if o.Prepare(o.request(coap.GET, name), coap.Content); len(o.requests) > before {
		o.s.Lacks(caching, "it forwarded a GET for which it had a fresh response")
	}
}

// lastRequest returns what the origin was last asked.
func (o *origin) lastRequest() coap.Message {
	o.s.Require(len(o.requests) > 0, "the request forwarded", "it did not reach the origin")
	return o.requests[len(o.requests)-1]
}

func freshFor(m coap.Message) uint32 {
	if seconds, ok := m.Options.Uint(coap.MaxAge); ok {
		return seconds
	}
	return coap.DefaultMaxAge
}

func viaProxy(ids ...string) specs.Traits { return datagrams(ids...).Against(peers.Proxying) }

var _ = Describe("RFC 7252, 5.7 Proxying", func() {
	Spec("proxy/unwilling", "answers 5.05 to a proxy request that it will not forward", cites("RFC7252-5.7.2-1", "RFC7252-5.10.2-2"), func(s *Session) {
		got := s.Client().Ask(get("", coap.ProxyURI.Text("mqdrill://origin.invalid/")))
		if got.Code == coap.BadOption {
			s.NA("it does not know Proxy-Uri, and answers 4.02")
		}
		s.Require(got.Code == coap.ProxyingNotSupported, "5.05", "%s", s.show(got))
	})

	Spec("proxy/no-host", "does not serve a URI that has no host", viaProxy("RFC7252-6.1-1"), func(s *Session) {
		o := s.behindProxy() // any other server refuses every Proxy-Uri, which shows nothing
		path, _ := s.readable()
		got, ok := o.Exchange(o.Stamp(get("", coap.ProxyURI.Text("coap://"+path))))
		s.Require(ok && !got.Code.IsSuccess(), "an error", "%s", o.outcome(got, ok))
	})

	Spec("proxy/translation", "turns Proxy-Uri and Proxy-Scheme into Uri-* options", viaProxy("RFC7252-5.7.2-3"), func(s *Session) {
		o := s.behindProxy()
		own := netip.MustParseAddrPort(strings.TrimPrefix(o.url, "coap://"))
		target := o.path("a%20b?c=1&d")
		host, _, _ := strings.Cut(own.String(), fmt.Sprint(":", own.Port()))
		for _, m := range []coap.Message{
			o.request(coap.GET, "a%20b?c=1&d"),
			get(target, coap.ProxyScheme.Text("coap"), coap.URIHost.Text(host), coap.URIPort.Uint(uint32(own.Port()))),
		} {
			o.requests = nil
			o.Ask(m)
			got := o.lastRequest()
			s.Require(got.Options.Target() == target && len(got.Options.Only(coap.ProxyURI, coap.ProxyScheme)) == 0,
				"a request for "+target+" with no Proxy-* option", "%s", s.show(got))
		}
	})

	Spec("proxy/precedence", "goes by Proxy-Uri when Uri-Path is there too", viaProxy("RFC7252-5.10.2-3"), func(s *Session) {
		o := s.behindProxy()
		if got, forwarded := o.fetch("right", coap.URIPath.Text("wrong")); !forwarded && got.Code.Class() == 4 && got.Code != coap.NotFound {
			s.NA("it refuses such a request with %v", got.Code)
		}
		s.Require(o.lastRequest().Options.Path() == o.path("right"), "the path in Proxy-Uri", "%s", s.show(o.lastRequest()))
	})

	Spec("proxy/itself", "serves a proxy request that names the proxy", viaProxy("RFC7252-5.7.2-2"), func(s *Session) {
		o := s.behindProxy()
		path, _ := s.readable()
		o.Expect(get("", coap.ProxyURI.Text(s.Target.Scheme.Name+"://"+o.Info().Server.String()+path)), "2.05, as for a local request", coap.Content)
	})

	Spec("proxy/safe-options", "forwards unknown options that are safe, both ways", viaProxy("RFC7252-5.7.1-5", "RFC7252-5.7.1-7"), func(s *Session) {
		o := s.behindProxy()
		o.serves(text("safe", unknownElective.Text("back")))
		got, _ := o.fetch("safe", unknownElective.Text("there"))
		s.Check("RFC7252-5.7.1-7", got.Options.Has(unknownElective), "the origin's option in the response", "%s", s.show(got))
		s.Judging("RFC7252-5.7.1-5")
		s.Require(o.lastRequest().Options.Has(unknownElective), "the option in the forwarded request", "%s", s.show(o.lastRequest()))
	})

	Spec("proxy/unsafe-request", "answers 4.02 to an unknown unsafe option", viaProxy("RFC7252-5.7.1-4"), func(s *Session) {
		o := s.behindProxy()
		o.Expect(o.request(coap.GET, "unsafe", unknownUnsafe.Text("x")), "4.02", coap.BadOption)
	})

	Spec("proxy/unsafe-response", "answers 5.02 when the origin's response has an unknown unsafe option",
		viaProxy("RFC7252-5.7.1-6"), func(s *Session) {
			o := s.behindProxy()
			o.serves(text("unsafe", unknownUnsafe.Text("x")))
			o.Expect(o.request(coap.GET, "unsafe"), "5.02", coap.BadGateway)
		})

	Spec("proxy/unusable-response", "answers 5.02 when the origin's response has a critical option that it cannot process",
		viaProxy("RFC7252-5.7.1-2"), func(s *Session) {
			o := s.behindProxy()
			o.answer = func(x *peers.Exchange) coap.Message {
				x.Acknowledge() // a piggybacked response that is rejected is as if it never came
				return text("unusable", (unknownUnsafe | unknownCritical).Text("x"))
			}
			o.Expect(o.request(coap.GET, "unusable"), "5.02", coap.BadGateway)
		})

	Spec("proxy/timeout", "answers 5.04 when the origin does not", viaProxy("RFC7252-5.7.1-1").Takes(95*time.Second), func(s *Session) {
		o := s.behindProxy()
		o.deaf = true
		m := o.Stamp(o.request(coap.GET, "silent"))
		wait := s.timeout(s.parameters.MaxRetransmit+1) + 5*s.Quiet()
		got, ok := o.insist(s.format.Encode(m), wait, either(o.replyTo(m), responseTo(m)))
		if ok && got.Code == coap.Empty {
			got, ok = o.Within(wait, responseTo(m))
		}
		s.Require(got.Code == coap.GatewayTimeout, "5.04", "%s", o.outcome(got, ok))
	})
})

var _ = Describe("RFC 7252, 5.6 Caching in a Proxy", func() {
	Spec("cache/key", "serves a stored response only for the same method and options", viaProxy("RFC7252-5.6-2"), func(s *Session) {
		o := s.behindProxy()
		o.cached("key", text("stored"))
		for _, m := range []coap.Message{
			o.request(coap.GET, "key?other"), o.request(coap.GET, "key", coap.Accept.Uint(coap.TextPlain)),
			o.request(coap.GET, "key", unknownElective.Text("x")), o.request(coap.POST, "key"),
		} {
			o.requests = nil
			o.Ask(m)
			s.Require(len(o.requests) > 0, "the request forwarded", "%s was served from the cache", s.show(m))
		}
	})

	Spec("cache/ageing", "counts a stored response's age, and does not serve it stale",
		viaProxy("RFC7252-5.6-3", "RFC7252-5.7.1-3", "RFC7252-5.6.2-2").Takes(8*time.Second).CleanLink(), func(s *Session) {
			o := s.behindProxy()
			o.cached("ageing", text("old", coap.MaxAge.Uint(6), coap.ETag.Text("old")))
			s.Sleep(3 * time.Second)
			got, forwarded := o.fetch("ageing")
			// One second is allowed for rounding.
			s.Check("RFC7252-5.7.1-3", forwarded || freshFor(got) <= 4, "a Max-Age of about 3, after 3 of 6 s", "%s", s.show(got))
			o.serves(text("new"))
			if s.Sleep(4 * time.Second); forwarded {
				s.Sleep(3 * time.Second)
			}
			got, forwarded = o.fetch("ageing")
			if s.Check("RFC7252-5.6-3", forwarded, "the origin asked again", "%s, from the cache", s.show(got)) {
				s.Check("RFC7252-5.6.2-2", string(got.Payload) == "new", "the origin's new response", "%s", s.show(got))
			}
		})

	Spec("cache/validation", "updates a stored response from a 2.03",
		viaProxy("RFC7252-5.9.1.3-2", "RFC7252-5.9.1.3-3").Takes(5*time.Second).CleanLink(), func(s *Session) {
			o := s.behindProxy()
			tag := coap.ETag.Text("same")
			o.cached("valid", text("kept", coap.MaxAge.Uint(3), tag, unknownElective.Text("old")))
			s.Sleep(4 * time.Second)
			o.answer = func(x *peers.Exchange) coap.Message {
				if !x.Request.Options.Has(coap.ETag) {
					return text("kept")
				}
				return coap.Message{Code: coap.Valid}.With(tag, coap.MaxAge.Uint(500), unknownElective.Text("new"))
			}
			got, _ := o.fetch("valid")
			if !o.lastRequest().Options.Has(coap.ETag) {
				s.NA("it fetches a stale response anew, without validating it")
			}
			s.Check("RFC7252-5.9.1.3-2", freshFor(got) > 400 && freshFor(got) <= 500, "the Max-Age of the 2.03, 500", "%s", s.show(got))
			s.Check("RFC7252-5.9.1.3-3", fmt.Sprint(got.Options.Strings(unknownElective)) == "[new]", "the option as the 2.03 had it", "%s", s.show(got))
		})

	Spec("cache/unknown-success", "does not store a success code that it does not know", viaProxy("RFC7252-5.6-1"), func(s *Session) {
		o := s.behindProxy()
		o.cached("known", text("stored"))
		const unassigned = 2<<5 | 29
		o.serves(coap.Message{Code: unassigned})
		o.fetch("unknown")
		got, forwarded := o.fetch("unknown")
		s.Require(forwarded, "the second request forwarded too", "%s, from the cache", s.show(got))
	})

	for _, c := range []struct {
		slug, id string
		method   coap.Code
		code     coap.Code
	}{
		{"created", "RFC7252-5.9.1.1-1", coap.PUT, coap.Created},
		{"deleted", "RFC7252-5.9.1.2-1", coap.DELETE, coap.Deleted},
		{"changed", "RFC7252-5.9.1.4-1", coap.PUT, coap.Changed},
		{"location", "RFC7252-5.10.7-1", coap.POST, coap.Created},
	} {
		Spec("cache/"+c.slug, fmt.Sprintf("drops what it has stored when a %v draws %v", c.method, c.code), viaProxy(c.id), func(s *Session) {
			o := s.behindProxy()
			o.cached("state", text("before"))
			name, response := "state", coap.Message{Code: c.code}
			if c.method == coap.POST {
				name, response = "parent", response.With(coap.LocationPath.Each(s.Name(""), "state")...)
			}
			o.serves(response)
			o.Prepare(o.request(c.method, name), c.code)
			o.serves(text("after"))
			got, forwarded := o.fetch("state")
			s.Require(forwarded, "the origin asked again", "%s, from the cache", s.show(got))
		})
	}
})

var _ = Describe("RFC 7641, 5 Intermediaries", func() {
	Spec("proxy/observe", "registers once with the origin for all its observers",
		viaProxy("RFC7641-5-4", "RFC7641-5-3", "RFC7641-2-1").Also("RFC7641-5-1").Takes(5*time.Second).CleanLink(), func(s *Session) {
			o := s.behindProxy()
			o.answer = func(x *peers.Exchange) coap.Message {
				if observer := x.Observe(nil); observer != nil {
					o.observers = append(o.observers, observer)
				}
				return text("first", coap.MaxAge.Uint(30))
			}
			via := o.request(coap.GET, "observed").Options
			early := s.observe(coap.CON, "", via...)
			if early == nil {
				s.NA("it does not let resources be observed through it")
			}
			if !s.Check("RFC7641-5-1", len(o.observers) > 0, "a registration at the origin", "only plain requests") {
				s.NA("it polls the origin")
			}
			s.Sleep(3 * time.Second)
			asked := len(o.requests)
			late := s.observe(coap.CON, "", via...)
			if late == nil {
				s.NA("it declines a second observer")
			}
			tokens := map[string]bool{}
			for _, observer := range o.observers {
				tokens[string(observer.Request().Token)] = true
			}
			s.Check("RFC7641-5-4", len(tokens) == 1, "one registration at the origin", "%d", len(tokens))
			s.Check("RFC7641-5-3", len(o.requests) > asked || freshFor(late.response) <= 28, "a Max-Age of about 27, after 3 of 30 s", "%s", s.show(late.response))
			plain, _ := o.fetch("observed")
			s.Check("RFC7641-2-1", !plain.Options.Has(coap.Observe), "no Observe option for a plain GET", "%s", s.show(plain))
			for _, observer := range o.observers {
				observer.Notify(text("second"))
			}
			s.Judging("RFC7641-5-4")
			early.reaches([]byte("second"))
			late.reaches([]byte("second"))
		})
})
