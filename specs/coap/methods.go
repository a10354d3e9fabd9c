package coap

import (
	"bytes"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/specs"
)

var _ = Describe("RFC 7252, 5.1 Requests", func() {
	Spec("methods/get-is-safe", "changes nothing on a GET", writes(cites("RFC7252-5.1-1")), func(s *Session) {
		path, p := s.scratch("kept"), s.Client()
		for range 2 {
			got := p.Expect(get(path), "the resource, still there", coap.Content)
			s.Require(string(got.Payload) == "kept", `the same state, "kept"`, "%s", s.show(got))
		}
	})

	Spec("methods/put-is-idempotent", "has the same state after two PUTs as after one", writes(cites("RFC7252-5.1-2")), func(s *Session) {
		path := s.scratch("twice")
		s.overwrite(path, "twice")
		got := s.setup().Read(path)
		s.Require(string(got.Payload) == "twice", `the state "twice"`, "%s", s.show(got))
	})
})

var _ = Describe("RFC 7252, 5.3 Request/Response Matching", func() {
	for _, c := range []struct {
		slug, what string
		covers     []string
		tokens     []string
	}{
		{"empty", "an empty token", etsi("CORE_12"), []string{""}},
		{"lengths", "tokens of 1 to 8 bytes", etsi("CORE_10"), []string{"a", "bb", "ccc", "dddd", "eeeee", "ffffff", "ggggggg", "hhhhhhhh"}},
		{"opaque", "tokens of any bytes", nil, []string{"\x00", "\x00\x00\x01", "a\x00b", "\xff\xff\xff\xff\xff\xff\xff\xff", "\x01\x00"}},
	} {
		Spec("token/"+c.slug, "echoes "+c.what, cites("RFC7252-5.3.1-1", "RFC7252-5.3.1-5").Covers(c.covers...), func(s *Session) {
			p := s.Client()
			p.Prepare(get(s.anyPath()))
			for _, token := range c.tokens {
				m := get(s.anyPath())
				m.Token = []byte(token)
				got := p.Ask(m)
				s.Require(bytes.Equal(got.Token, m.Token), "the request's token", "%s, for the token 0x%x", s.show(got), token)
			}
		})
	}
})

var _ = Describe("RFC 7252, 5.8 Method Definitions", func() {
	Spec("methods/unknown", "answers an unknown method with 4.05", writes(cites("RFC7252-5.8-1")), func(s *Session) {
		// A device may take any method but GET for a write, so this one goes only where that can do no harm.
		path := coap.WellKnownCore
		if s.setup().Prepare(get(path)).Code != coap.Content {
			path = s.scratch("kept")
		}
		const unassigned = 30
		s.Client().Expect(coap.Request(unassigned, path), "4.05", coap.MethodNotAllowed)
	})

	for _, c := range []struct {
		kind                   coap.Type
		traits                 func(...string) specs.Traits
		suffix, get, post, put string
		del                    string
	}{
		{coap.CON, cites, "", "CORE_01", "CORE_04", "CORE_03", "CORE_02"},
		{coap.NON, datagrams, "-non", "CORE_05", "CORE_08", "CORE_07", "CORE_06"},
	} {
		a := map[coap.Type]string{coap.CON: "a ", coap.NON: "a Non-confirmable "}[c.kind]

		Spec("methods/get"+c.suffix, "answers "+a+"GET with 2.05", c.traits("RFC7252-5.8.1-1").Covers(etsi(c.get)...), func(s *Session) {
			path := s.Values.Text(readablePath)
			if path == "" {
				path, _ = s.readable()
			}
			got := s.Client().Ask(as(c.kind, get(path)))
			if got.Code.IsError() {
				s.Inconclusive("GET %s was answered by %s", path, s.show(got))
			}
			if c.kind == coap.NON && got.Type == coap.CON {
				s.Note("the response is Confirmable, which is allowed; RFC7252-5.2.3-1 prefers Non-confirmable")
			}
		})

		Spec("methods/post"+c.suffix, "answers "+a+"POST with 2.04, or with 2.01 and a location",
			c.traits("RFC7252-5.8.2-2").Also("RFC7252-5.8.2-1").Covers(etsi(c.post, "CORE_18", "CORE_19")...), func(s *Session) {
				p := s.Client()
				for _, path := range s.postable() {
					got := p.Prepare(as(c.kind, carrying(coap.POST, path, []byte("posted"))))
					if s.posted(path, got); got.Code == coap.Created {
						s.Check("RFC7252-5.8.2-1", got.Options.Has(coap.LocationPath) || got.Options.Has(coap.LocationQuery),
							"Location-Path or Location-Query in a 2.01", "%s", s.show(got))
					}
				}
			})

		Spec("methods/put"+c.suffix, "replaces a resource on "+a+"PUT, and answers 2.04",
			writes(c.traits("RFC7252-5.8.3-1", "RFC7252-5.8.3-2")).Covers(etsi(c.put)...), func(s *Session) {
				path := s.scratch("before")
				got := s.Client().Ask(as(c.kind, put(path, "after")))
				s.Check("RFC7252-5.8.3-1", got.Code == coap.Changed, "2.04 for a resource that exists", "%s", s.show(got))
				s.Require(got.Code.IsError() || s.holds(path, "after"), "the new state, or an error code", "%v, and another state", got.Code)
			})

		Spec("methods/delete"+c.suffix, "removes a resource on "+a+"DELETE, and answers 2.02, also the second time",
			c.traits("RFC7252-5.8.4-1").Covers(etsi(c.del)...), func(s *Session) {
				path, p := s.vacant("delete"), s.Client()
				s.overwrite(path, "doomed")
				p.Expect(as(c.kind, coap.Request(coap.DELETE, path)), "2.02", coap.Deleted)
				p.Expect(get(path), "4.04 for the deleted resource", coap.NotFound)
				p.Expect(as(c.kind, coap.Request(coap.DELETE, path)), "2.02 for a resource that does not exist", coap.Deleted)
			})
	}
})

var _ = Describe("RFC 7252, 5.5 Payloads", func() {
	Spec("payload/on-get", "ignores a payload on a GET", cites("RFC7252-5.5-2"), func(s *Session) {
		path, _ := s.readable()
		m := get(path)
		m.Payload = []byte("ignore this")
		s.Client().Expect(m, "2.05, as without the payload", coap.Content)
	})

	Spec("payload/diagnostic", "leaves out a diagnostic payload that would only repeat the code", cites("RFC7252-5.5.2-2"), func(s *Session) {
		got := s.Client().Prepare(get("/" + s.Name("absent")))
		if !got.Code.IsError() {
			s.NA("it answers %v for a path that does not exist", got.Code)
		}
		text := strings.TrimSpace(string(got.Payload))
		s.Require(text == "" || !strings.HasSuffix(strings.ToLower(got.Code.String()), strings.ToLower(text)),
			"no payload, or one that says more than the code", "%s", s.show(got))
	})
})
