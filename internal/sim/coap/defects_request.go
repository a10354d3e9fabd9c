package coap

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// answering limits an edit to the responses to one method.
func answering(method coap.Code, e edit) edit {
	return when(isResponse, func(w *wire, m *coap.Message) {
		if w.request(m).Code == method {
			e(w, m)
		}
	})
}

// withoutCritical drops the critical options that a peer should refuse.
func withoutCritical(_ *wire, m *coap.Message) {
	var kept coap.Options
	for i, o := range m.Options {
		if m.Recognised(i) || m.Code.IsSignal() {
			kept = append(kept, o)
		}
	}
	m.Options = kept
}

// takesAnyResponse makes a client take a response for the one that it is waiting for.
func takesAnyResponse(f func(m *coap.Message, request coap.Message)) change {
	return inOut(when(isResponse, func(w *wire, m *coap.Message) { f(m, w.kept) }), when(isRequest, func(w *wire, m *coap.Message) { w.kept = *m }))
}

// optionDefects are those of tokens (RFC 7252, 5.3), options (5.4, 5.10) and payloads (5.5).
func optionDefects(of sides) {
	of.server.defect("pads-tokens", "keeps every token as 8 bytes", "RFC7252-5.3.1-1 RFC7252-5.3.1-5", out(when(isResponse, func(_ *wire, m *coap.Message) {
		if len(m.Token) != 4 {
			m.Token = append(m.Token, make([]byte, 8-len(m.Token))...)
		}
	})))
	of.server.defect("separate-without-token", "loses the token of a response that it sends later", "RFC7252-5.3.1-1", out(when(isResponse, func(w *wire, m *coap.Message) {
		if m.Type == coap.CON && !w.format.Stream {
			m.Token = nil
		}
	})))
	of.client.defect("counts-tokens", "numbers its tokens from 1", "RFC7252-5.3.1-3", func(p *parts) {
		var n byte
		p.Token = func() []byte { n++; return []byte{n} }
	})
	of.client.defect("unseeded-tokens", "draws the same tokens after each start", "RFC7252-5.3.1-3", func(p *parts) {
		r := rand.New(rand.NewPCG(1, 1))
		p.Token = func() []byte { return binary.BigEndian.AppendUint32(nil, r.Uint32()) }
	})
	of.client.defect("one-token", "gives every request the same token", "RFC7252-5.3.1-2", out(when(isRequest, func(_ *wire, m *coap.Message) { m.Token = []byte("same") })))
	of.client.defect("ignores-token", "takes a response whatever its token", "RFC7252-5.3.2-2 RFC7641-3.5-1 RFC7641-3.5-2",
		takesAnyResponse(func(m *coap.Message, request coap.Message) { m.Token = request.Token }))
	of.client.defect("ignores-message-id", "takes a piggybacked response whatever its Message ID", "RFC7252-5.3.2-2",
		takesAnyResponse(func(m *coap.Message, request coap.Message) {
			if m.Type == coap.ACK {
				m.ID = request.ID
			}
		}))
	of.client.defect("only-piggybacked", "resets a separate response", "RFC7252-5.2.1-1", in(when(isResponse, func(w *wire, m *coap.Message) {
		if m.Type == coap.CON && !w.format.Stream {
			w.answer(m, coap.RST)
		}
	})))
	of.client.defect("same-type-only", "resets a separate response whose type is not its request's", "RFC7252-5.2.3-2", in(when(isResponse, func(w *wire, m *coap.Message) {
		if m.Type != coap.ACK && m.Type != w.request(m).Type {
			w.answer(m, coap.RST)
		}
	})))
	of.client.defect("repeats-refused", "repeats a request that drew an error", "RFC7252-5.9.2.2-1 RFC7252-5.9.2.3-1", func(p *parts) {
		p.act = func(e *Endpoint, m coap.Message) {
			e.Request(m, func(got coap.Message, _ error) {
				if got.Code.IsError() {
					p.env.After(time.Second, func() { p.act(e, m) })
				}
			})
		}
	})

	of.both.defect("refuses-elective", "treats an unknown elective option as critical", "RFC7252-5.4.1-1",
		unknown(func(m *coap.Message, i int) bool { return coap.Define(m.Code, m.Options[i].Number) == nil }))
	of.server.defect("ignores-critical", "ignores options that it does not recognise, critical or not",
		"RFC7252-5.4.1-2 RFC7252-5.4.1-5 RFC7252-5.4.3-1 RFC7252-5.4.5-2", in(withoutCritical))
	of.client.defect("ignores-critical", "ignores options that it does not recognise, critical or not",
		"RFC7252-5.4.1-4 RFC7252-5.4.1-5 RFC7252-5.4-2", in(withoutCritical))
	known := func(m *coap.Message, i int) bool {
		return coap.Define(m.Code, m.Options[i].Number) != nil && !m.Recognised(i)
	}
	of.server.defect("strict-options", "refuses an elective option that is too long, repeated or misplaced", "RFC7252-5.4.3-1 RFC7252-5.4.5-2 RFC7252-5.4-2", unknown(known))
	of.client.defect("strict-options", "refuses an elective option that is too long, repeated or misplaced", "RFC7252-5.4.5-2", unknown(known))
	of.server.defect("nothing-repeatable", "refuses a third instance of any option", "RFC7252-5.4.5-2",
		unknown(func(m *coap.Message, i int) bool { return i > 1 && m.Options[i-2].Number == m.Options[i].Number }))
	of.server.defect("bare-bad-option", "does not say which option it refuses", "RFC7252-5.4.1-3",
		out(when(is(coap.BadOption), func(_ *wire, m *coap.Message) { m.Payload = nil })))
	of.server.defect("needs-host", "finds no resource without Uri-Host", "RFC7252-5.4.4-2",
		in(when(func(m *coap.Message) bool { return !m.Options.Has(coap.URIHost) }, refuse(coap.NotFound))))
	of.server.defect("default-max-age", "spells out Max-Age 60", "RFC7252-5.4.4-1", out(when(is(coap.Content), set(coap.MaxAge.Uint(coap.DefaultMaxAge)))))
	of.client.defect("default-port", "always sends Uri-Port", "RFC7252-5.4.4-1", out(when(isRequest, func(w *wire, m *coap.Message) {
		*m = m.With(coap.URIPort.Uint(uint32(w.Port.Info().Server.Port())))
	})))
	of.server.defect("echoes-path", "copies Uri-Path into the response", coap.RuleUndefinedOption,
		out(when(isResponse, func(w *wire, m *coap.Message) { *m = m.With(w.request(m).Options.Only(coap.URIPath)...) })))
	of.server.defect("two-formats", "sends Content-Format twice", coap.RuleRepeatedOption, out(twice(coap.ContentFormat)))
	of.server.defect("two-etags", "sends ETag twice", coap.RuleOneETag, out(when(isResponse, twice(coap.ETag))))
	of.server.defect("long-etags", "uses a 16-byte hash as ETag", coap.RuleOptionValue, out(when(has(coap.ETag), set(coap.ETag.Text("0123456789abcdef")))))
	of.server.defect("relative-location", "starts a location with a dot segment", coap.RuleDotLocation, out(when(has(coap.LocationPath), func(_ *wire, m *coap.Message) {
		m.Options = coap.LocationPath.Each(".").Add(m.Options...)
	})))
	of.client.defect("dot-segments", "does not resolve dot segments", coap.RuleDotPath, out(when(has(coap.URIPath), add(coap.URIPath.Text("..")))))
	of.client.defect("path-with-proxy-uri", "sends Uri-Path beside Proxy-Uri", coap.RuleProxyURIAlone, out(when(has(coap.ProxyURI), add(coap.URIPath.Text("test")))))
	of.client.defect("proxies-in-clear", "asks its proxy for a coaps URI without DTLS", "RFC7252-5.7-1",
		out(when(has(coap.ProxyURI), set(coap.ProxyURI.Text("coaps://origin.example/test")))))
	of.server.defect("experimental", "uses experimental numbers", "RFC7252-12.2-1 RFC7252-12.3-1",
		out(when(is(coap.Content), set(coap.Number(65100).Text("x"), coap.ContentFormat.Uint(65100)))))
	of.client.defect("experimental", "uses experimental numbers", "RFC7252-12.2-1 RFC7252-12.3-1",
		out(when(isRequest, set(coap.Number(65100).Text("x"), coap.Accept.Uint(65100)))))

	of.client.defect("get-with-payload", "sends a payload with GET", coap.RuleNoPayload, out(when(is(coap.GET), func(_ *wire, m *coap.Message) { m.Payload = []byte("{}") })))
	of.server.defect("refuses-get-payload", "answers 4.00 to a GET with a payload", "RFC7252-5.5-2",
		in(when(func(m *coap.Message) bool { return m.Code == coap.GET && len(m.Payload) > 0 }, refuse(coap.BadRequest))))
	of.server.defect("latin1-diagnostics", "words its errors in Latin-1", coap.RuleDiagnostic,
		out(when(is(coap.BadOption), func(_ *wire, m *coap.Message) { m.Payload = []byte("option erron\xe9e") })))
	of.server.defect("repeats-code", `sends "Not Found" with 4.04`, "RFC7252-5.5.2-2", out(when(is(coap.NotFound), func(_ *wire, m *coap.Message) { m.Payload = []byte("Not Found") })))
}

// methodDefects are those of methods (RFC 7252, 5.1, 5.8), caching (5.6) and conditions (5.10).
func methodDefects(of sides) {
	of.server.defect("get-consumes", "empties a created resource once it has been read twice", "RFC7252-5.1-1", func(p *parts) {
		var reads int
		handling(func(p *parts, x *Exchange, next Handler) {
			next(x)
			if r := p.resources.byPath[x.Request.Options.Path()]; x.Request.Code == coap.GET && r != nil && !r.builtIn {
				reads++
				if reads%2 == 0 {
					p.resources.store(x.Request.Options.Path(), coap.Message{})
				}
			}
		})(p)
	})
	of.server.defect("put-appends", "adds a PUT's body to what is there", "RFC7252-5.1-2", handling(func(p *parts, x *Exchange, next Handler) {
		if r := p.resources.byPath[x.Request.Options.Path()]; x.Request.Code == coap.PUT && r != nil && len(r.Representations) > 0 {
			x.Request.Payload = append(bytes.Clone(r.Representations[0].Body), x.Request.Payload...)
		}
		next(x)
	}))
	of.server.defect("put-does-nothing", "answers 2.04 to a PUT and keeps the old state", "RFC7252-5.8.3-2", handling(func(p *parts, x *Exchange, next Handler) {
		if x.Request.Code == coap.PUT && p.resources.byPath[x.Request.Options.Path()] != nil {
			x.Respond(coap.Message{Code: coap.Changed})
		} else {
			next(x)
		}
	}))
	of.server.defect("put-always-creates", "answers 2.01 to every PUT", "RFC7252-5.8.3-1", out(when(is(coap.Changed), answering(coap.PUT, recode(coap.Created)))))
	of.server.defect("unknown-method-501", "answers 5.01 to an unknown method", "RFC7252-5.8-1", out(when(is(coap.MethodNotAllowed), recode(coap.NotImplemented))))
	of.server.defect("get-200", "answers a GET with 2.00, as HTTP would", "RFC7252-5.8.1-1", out(when(is(coap.Content), recode(2<<5))))
	of.server.defect("post-205", "answers a POST with 2.05", "RFC7252-5.8.2-2", out(when(is(coap.Created), answering(coap.POST, recode(coap.Content)))))
	of.server.defect("no-location", "does not say where a POST created something", "RFC7252-5.8.2-1", out(strip(coap.LocationPath, coap.LocationQuery)))
	of.server.defect("delete-204", "answers a DELETE with 2.04", "RFC7252-5.8.4-1", out(when(is(coap.Deleted), recode(coap.Changed))))
	of.server.defect("delete-404", "answers 4.04 to a DELETE of what is not there", "RFC7252-5.8.4-1", handling(func(p *parts, x *Exchange, next Handler) {
		if x.Request.Code == coap.DELETE && p.resources.byPath[x.Request.Options.Path()] == nil {
			x.Respond(coap.Message{Code: coap.NotFound})
		} else {
			next(x)
		}
	}))
	of.server.defect("delete-does-nothing", "answers 2.02 to a DELETE and keeps the resource", "RFC7252-5.8.4-1",
		in(when(is(coap.DELETE), refuse(coap.Deleted))))
	of.server.defect("echoes-first-etag", "puts the request's first ETag in a 2.03, whichever one matched", coap.RuleValid,
		out(when(is(coap.Valid), func(w *wire, m *coap.Message) { *m = m.With(w.request(m).Options.Only(coap.ETag)[0]) })))
	of.server.defect("always-cacheable", "leaves out a Max-Age of 0", "RFC7252-5.6.1-1",
		out(when(func(m *coap.Message) bool { return m.Options.Is(coap.MaxAge, 0) }, strip(coap.MaxAge))))
	of.server.defect("always-valid", "answers 2.03 to any ETag", coap.RuleValid, out(when(is(coap.Content), func(w *wire, m *coap.Message) {
		if w.request(m).Options.Has(coap.ETag) {
			m.Code, m.Options, m.Payload = coap.Valid, m.Options.Only(coap.ETag), nil
		}
	})))
	of.server.defect("ignores-accept", "sends its default format whatever Accept says", "RFC7252-5.10.4-1", in(when(isRequest, strip(coap.Accept))))
	of.server.defect("ignores-conditions", "performs a request whatever its conditions", "RFC7252-5.10.8-1 RFC7252-5.10.8-2",
		in(when(isRequest, strip(coap.IfMatch, coap.IfNoneMatch))))
	of.client.defect("etag-as-number", "keeps an ETag as an integer", "RFC7252-5.10.6-1", out(when(has(coap.ETag), func(_ *wire, m *coap.Message) {
		n, _ := m.Options.Uint(coap.ETag)
		*m = m.With(coap.ETag.Uint(n))
	})))
}

// linking changes a link document before it is served.
func linking(old, replacement string) change {
	return handling(func(p *parts, x *Exchange, next Handler) {
		if x.Request.Code != coap.GET || x.Request.Options.Target() != coap.WellKnownCore {
			next(x)
			return
		}
		x.Respond(Content(coap.LinkFormat, bytes.Replace(p.resources.links(nil), []byte(old), []byte(replacement), 1)))
	})
}

// filtering changes the query of a request for /.well-known/core.
func filtering(f func(name, value string) string) change {
	return in(when(has(coap.URIQuery), func(_ *wire, m *coap.Message) {
		if name, value, _ := strings.Cut(m.Options.Strings(coap.URIQuery)[0], "="); m.Options.Path() == coap.WellKnownCore {
			*m = m.With(coap.URIQuery.Text(name + "=" + f(name, value)))
		}
	}))
}

// discoveryDefects are those of discovery (RFC 6690) and DTLS (RFC 7252, 9).
func discoveryDefects(of sides) {
	of.server.defect("no-discovery", "has no /.well-known/core", "RFC7252-7.2-1",
		in(when(func(m *coap.Message) bool { return m.Options.Path() == coap.WellKnownCore }, refuse(coap.NotFound))))
	for _, c := range [][5]string{
		{"unbracketed-links", "leaves the brackets off a link", coap.RuleLinkSyntax, "</test>", "/test"},
		{"href-attribute", "gives a link an attribute named href", coap.RuleLinkHref, "</test>", `</test>;href="/test"`},
		{"two-rt", "writes one rt for each type", coap.RuleOneRT, `rt="type1 type2"`, `rt="type1";rt="type2"`},
		{"two-if", "writes one if for each interface", coap.RuleOneIF, `if="foo"`, `if="foo";if="bar"`},
		{"two-sz", "writes sz twice", coap.RuleOneSZ, "sz=1700", "sz=1700;sz=1700"},
		{"ct-by-name", "writes ct as a media type", coap.RuleLinkCT, "ct=0", `ct="text/plain"`},
		{"obs-with-value", "writes obs=1", coap.RuleObsValue, ";obs", ";obs=1"},
		{"two-obs", "writes obs twice", coap.RuleObsRepeated, ";obs", ";obs;obs"},
		{"no-sz", "gives no size for a large resource", "RFC6690-3.3-1", ";sz=1700", ""},
	} {
		of.server.defect(c[0], c[1], c[2], linking(c[3], c[4]))
	}
	of.server.defect("links-on-lines", "separates the links of an index with line ends", coap.RuleLinkSyntax, func(p *parts) {
		p.resources.byPath["/path"].Representations[0].Body = []byte("</path/sub1>\n</path/sub2>")
	})
	of.server.defect("filter-with-quotes", "compares a filter with the quoted value, and so finds nothing", "RFC6690-4.1-2 RFC6690-4.1-1",
		filtering(func(_, value string) string { return `"` + value }))
	of.server.defect("refuses-filters", "answers 4.00 to a query for links, in place of ignoring it", "RFC6690-4.1-2",
		in(when(func(m *coap.Message) bool { return m.Options.Path() == coap.WellKnownCore }, when(has(coap.URIQuery), refuse(coap.BadRequest)))))
	of.server.defect("filter-as-number", "compares ct as a number", "RFC6690-3-2", filtering(func(name, value string) string {
		if name == "ct" {
			return strings.TrimPrefix(value, "0")
		}
		return value
	}))

	of.server.defect("lacks-ccm8", "offers only GCM cipher suites", "RFC7252-9.1.3.1-1 RFC7252-9.1.3.3-1",
		listening(func(e *netem.Endpoint) { e.CipherSuite = tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 }))
	of.server.defect("admits-strangers", "asks a DTLS client for no proof of who it is", "RFC7252-9.1.3.1-1 RFC7252-9.1.3.3-5",
		listening(func(e *netem.Endpoint) { e.PSK, e.TLS.ClientAuth = nil, tls.NoClientCert }))
	of.server.defect("follows-newest-session", "knows a client by its identity, and sends Confirmable messages in its newest DTLS session",
		"RFC7252-9.1.1-3 RFC7641-7-2", func(p *parts) {
			var newest *wire
			inOut(func(w *wire, _ *coap.Message) {
				w.count++
				if w.count == 1 {
					newest = w
				}
			}, func(w *wire, m *coap.Message) {
				if m.Type == coap.CON && w.Port.Info().Secure && newest != w {
					w.drop()
					newest.send(*m)
				}
			})(p)
		})
	of.server.defect("no-alpn", "does not negotiate ALPN", "RFC8323-8.2-1", listening(func(e *netem.Endpoint) { e.TLS.NextProtos = nil }))
}
