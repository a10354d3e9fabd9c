package coap

import (
	"bytes"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
)

// faultyCache is a cache with some of its methods replaced.
type faultyCache struct {
	responseCache
	key    func(cacheKey) cacheKey
	ignore func(resource string, because coap.Code) bool
}

func (c faultyCache) Get(k cacheKey) (storedResponse, bool) { return c.responseCache.Get(c.key(k)) }
func (c faultyCache) Put(k cacheKey, s storedResponse)      { c.responseCache.Put(c.key(k), s) }

func (c faultyCache) Expire(resource string, because coap.Code) {
	if !c.ignore(resource, because) {
		c.responseCache.Expire(resource, because)
	}
}

func neverExpires(code coap.Code) change {
	return func(p *parts) {
		p.cache = faultyCache{p.cache, func(k cacheKey) cacheKey { return k }, func(_ string, because coap.Code) bool { return because == code }}
	}
}

func withoutUnknown(unsafe bool) edit {
	return func(_ *wire, m *coap.Message) {
		m.Options = m.Options.Filter(func(o coap.Option) bool { return coap.Define(m.Code, o.Number) != nil || o.Number.Unsafe() != unsafe })
	}
}

// proxyDefects are those of proxying (RFC 7252, 5.7), caching (5.6, 5.9) and observing through a proxy (RFC 7641, 5).
func proxyDefects(of sides) {
	of.server.defect("proxy-404", "answers 4.04 to a proxy request that it will not forward", "RFC7252-5.7.2-1 RFC7252-5.10.2-2",
		out(when(is(coap.ProxyingNotSupported), recode(coap.NotFound))))
	of.server.defect("empty-host-is-local", "takes a URI with no host for one of its own", "RFC7252-6.1-1", in(func(_ *wire, m *coap.Message) {
		uri, _ := m.Options.Get(coap.ProxyURI)
		if path, ok := bytes.CutPrefix(uri, []byte("coap:///")); ok {
			m.Options = coap.URI(string(path))
		}
	}))
	of.server.defect("path-in-one-option", "forwards the whole path as one Uri-Path", "RFC7252-5.7.2-3", upstream(nil, when(isRequest, func(_ *wire, m *coap.Message) {
		*m = m.With(coap.URIPath.Text(strings.Join(m.Options.Strings(coap.URIPath), "/")))
	})))
	of.server.defect("path-beats-proxy-uri", "serves Uri-Path locally though Proxy-Uri is there", "RFC7252-5.10.2-3", in(when(has(coap.URIPath), strip(coap.ProxyURI))))
	of.server.defect("disowns-itself", "refuses a proxy request that names it", "RFC7252-5.7.2-2", in(func(w *wire, m *coap.Message) {
		if uri, _ := m.Options.Get(coap.ProxyURI); bytes.Contains(uri, []byte(w.Port.Info().Server.String())) {
			w.refuse(m, coap.ProxyingNotSupported)
		}
	}))
	of.server.defect("drops-safe-options", "forwards no option that it does not know", "RFC7252-5.7.1-5 RFC7252-5.7.1-7", upstream(withoutUnknown(false), withoutUnknown(false)))
	of.server.defect("drops-unsafe-options", "passes over an unknown unsafe option", "RFC7252-5.7.1-4 RFC7252-5.7.1-6 RFC7252-5.7.1-2",
		in(withoutUnknown(true)), upstream(withoutUnknown(true), nil))
	of.server.defect("timeout-500", "answers 5.00 when the origin is silent", "RFC7252-5.7.1-1", out(when(is(coap.GatewayTimeout), recode(coap.InternalServerError))))

	of.server.defect("cache-by-path", "looks responses up by their path alone", "RFC7252-5.6-2", func(p *parts) {
		p.cache = faultyCache{p.cache, func(k cacheKey) cacheKey { return cacheKey{Resource: k.Resource} }, func(string, coap.Code) bool { return false }}
	})
	of.server.defect("cache-for-a-minute", "keeps every response for 60 s, whatever its Max-Age", "RFC7252-5.6-3 RFC7252-5.7.1-3 RFC7641-5-3", upstream(strip(coap.MaxAge), nil))
	of.server.defect("prefers-stored", "takes any answer to a validation for 2.03", "RFC7252-5.6.2-2", upstream(when(is(coap.Content), func(w *wire, m *coap.Message) {
		if tags := w.request(m).Options.Only(coap.ETag); tags != nil {
			m.Code, m.Options, m.Payload = coap.Valid, tags, nil
		}
	}), nil))
	of.server.defect("ignores-203-options", "takes nothing from a 2.03 but its code", "RFC7252-5.9.1.3-2 RFC7252-5.9.1.3-3",
		upstream(when(is(coap.Valid), func(_ *wire, m *coap.Message) { m.Options = m.Options.Only(coap.ETag) }), nil))
	of.server.defect("unknown-success-as-205", "stores any success that it does not know as 2.05", "RFC7252-5.6-1",
		upstream(when(func(m *coap.Message) bool { return m.Code.IsSuccess() && !m.Code.Known() }, recode(coap.Content)), nil))
	of.server.defect("cache-misses-201", "keeps what it has stored after a 2.01", "RFC7252-5.9.1.1-1 RFC7252-5.10.7-1", neverExpires(coap.Created))
	of.server.defect("cache-misses-202", "keeps what it has stored after a 2.02", "RFC7252-5.9.1.2-1", neverExpires(coap.Deleted))
	of.server.defect("cache-misses-204", "keeps what it has stored after a 2.04", "RFC7252-5.9.1.4-1", neverExpires(coap.Changed))

	of.server.defect("polls-origin", "accepts observers and does not register with the origin", "RFC7641-5-1",
		upstream(func(w *wire, m *coap.Message) {
			if w.request(m).Options.Has(coap.Observe) && m.Code == coap.Content {
				*m = m.With(coap.Observe.Uint(1))
			}
		}, strip(coap.Observe)))
	of.server.defect("registers-per-observer", "registers with the origin for each observer", "RFC7641-5-4", in(when(registers, func(w *wire, m *coap.Message) {
		// An option that counts towards the Cache-Key keeps the registrations apart.
		*m = m.With(coap.Number(2048).Uint(uint32(w.Now() / time.Millisecond)))
	})))
	of.server.defect("cache-keeps-observe", "leaves Observe in a stored notification", "RFC7641-2-1", out(when(is(coap.Content), func(w *wire, m *coap.Message) {
		if w.request(m).Options.Has(coap.ProxyURI) && m.Options.Has(coap.MaxAge) && !m.Options.Has(coap.Observe) {
			*m = m.With(coap.Observe.Uint(1))
		}
	})))
}
