package coap

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/specs"
)

// unprompted returns messages that the target sends of its own accord, with the connection that they came on.
func (s *Session) unprompted() (*Peer, []coap.Message) {
	if s.judgesClient() {
		p, request := s.anyRequest()
		p.Respond(request, plausible(request))
		return p, []coap.Message{request}
	}
	_, response := s.readable()
	return s.setup(), []coap.Message{response}
}

var _ = Describe("RFC 7252, 5.4 Options", func() {
	for _, c := range []struct {
		slug, what string
		traits     specs.Traits
		options    coap.Options
	}{
		{"unknown-elective", "an unknown elective option", cites("RFC7252-5.4.1-1"), unknownElective.Each("x")},
		{"long-etag", "an ETag of 9 bytes", cites("RFC7252-5.4.3-1"), coap.ETag.Each("123456789")},
		{"surplus-elective", "a second Size2", cites("RFC7252-5.4.5-2"), coap.Size2.Each("", "")},
		{"misplaced", "response options in a request", cites("RFC7252-5.4-2"), coap.LocationPath.Each("x").Add(coap.MaxAge.Uint(5))},
	} {
		Spec("options/"+c.slug, "ignores "+c.what, c.traits, func(s *Session) {
			path, _ := s.readable()
			s.Client().Expect(get(path, c.options...), "2.05, as without the option", coap.Content)
		})
	}

	for _, c := range []struct {
		slug, what string
		traits     specs.Traits
		options    coap.Options
	}{
		{"unknown-critical", "an unknown critical option", cites("RFC7252-5.4.1-2"), unknownCritical.Each("x")},
		{"long-accept", "an Accept of 3 bytes", cites("RFC7252-5.4.3-1"), coap.Accept.Each("\x00\x00\x00")},
		{"surplus-critical", "a second Uri-Host", cites("RFC7252-5.4.5-2"), coap.URIHost.Each("localhost", "localhost")},
	} {
		Spec("options/"+c.slug, "answers 4.02 to "+c.what, c.traits, func(s *Session) {
			path, _ := s.readable()
			s.Client().Expect(get(path, c.options...), "4.02", coap.BadOption)
		})
	}

	Spec("options/bad-option-diagnostic", "says which option it does not know", cites("RFC7252-5.4.1-3"), func(s *Session) {
		got := s.Client().Prepare(get(s.anyPath(), unknownCritical.Text("x")))
		if got.Code != coap.BadOption {
			s.Skip("it takes a 4.02 for an unknown critical option, and the target answers %v", got.Code)
		}
		s.Require(len(got.Payload) > 0, "a diagnostic payload", "%s", s.show(got))
	})

	Spec("options/unknown-critical-non", "rejects a Non-confirmable request with an unknown critical option",
		datagrams("RFC7252-5.4.1-5"), func(s *Session) {
			t := s.subject()
			m := t.bare(coap.NON).With(unknownCritical.Text("x"))
			t.ignores("a Reset, or silence", isReset, m, s.format.Encode(m))
		})

	for _, c := range []struct {
		slug, covers string
		option       coap.Number
	}{{"path-segments", "CORE_13", coap.URIPath}, {"query-arguments", "CORE_14", coap.URIQuery}} {
		Spec("options/"+c.slug, "takes "+c.option.String()+" several times", cites("RFC7252-5.4.5-2").Covers(etsi(c.covers)...), func(s *Session) {
			path, _ := s.readable()
			p := s.Client()
			m := get(path, coap.URIQuery.Each("first=1", "second=2", "third=3")...)
			if c.option == coap.URIPath {
				m = get("/" + s.Name("a") + "/b/c")
				for _, l := range s.local() {
					if strings.Count(l.Target, "/") >= 3 {
						m = get(l.Target)
					}
				}
			} else if p.Prepare(get(path, coap.URIQuery.Text("first=1"))).Code == coap.BadOption {
				s.NA("it does not take Uri-Query at all")
			}
			got := p.Ask(m)
			s.Require(got.Code != coap.BadOption, "no 4.02, as the option is repeatable", "%s", s.show(got))
		})
	}

	Spec("options/assumes-defaults", "takes an absent Uri-Host and Uri-Port for its own address", cites("RFC7252-5.4.4-2"), func(s *Session) {
		p := s.Client()
		own := p.Info().Server
		host := own.Addr().String()
		if own.Addr().Is6() {
			host = "[" + host + "]"
		}
		if got := p.Prepare(get(s.anyPath(), coap.URIHost.Text(host), coap.URIPort.Uint(uint32(own.Port())))); got.Code != coap.Content {
			s.NA("it answers %v when they are present", got.Code)
		}
		p.Expect(get(s.anyPath()), "2.05, as with the options spelt out", coap.Content)
	})

	BothSpecs("options/omits-defaults", "leaves out an option that has its default value", cites("RFC7252-5.4.4-1"), func(s *Session) {
		p, messages := s.unprompted()
		for _, m := range messages {
			host, _ := m.Options.Get(coap.URIHost)
			addr, _ := netip.ParseAddr(strings.Trim(string(host), "[]"))
			own := p.Info().Server
			s.Require(!m.Options.Is(coap.MaxAge, coap.DefaultMaxAge) && !m.Options.Is(coap.URIPort, uint32(own.Port())) && addr != own.Addr(),
				"no Max-Age of 60, and no Uri-Host or Uri-Port that repeats the destination", "%s", s.show(m))
		}
	})
})

var _ = Describe("RFC 7252, 5.6 Caching", func() {
	Spec("caching/uncacheable", "marks what must not be cached with Max-Age 0", cites("RFC7252-5.6.1-1"), func(s *Session) {
		path := s.Values.Text(uncacheablePath)
		if path == "" {
			s.NA("the profile names no resource that must not be cached (fixtures.%s)", uncacheablePath.Key)
		}
		got := s.Client().Prepare(get(path), coap.Content)
		s.Require(got.Options.Is(coap.MaxAge, 0), "Max-Age 0", "%s", s.show(got))
	})

	tagged := func(m coap.Message) bool {
		tag, _ := m.Options.Get(coap.ETag)
		return len(tag) > 0
	}
	Spec("caching/validation", "validates only the current ETag", cites("RFC7252-5.9.1.3-1").Covers(etsi("CORE_21")...), func(s *Session) {
		path, first := s.readable()
		if !tagged(first) {
			var ok bool
			if path, ok = s.survey(tagged); !ok {
				s.NA("none of its resources has an ETag")
			}
			first = s.setup().Prepare(get(path), coap.Content)
		}
		p := s.Client()
		tag, _ := first.Options.Get(coap.ETag)
		other := coap.ETag.Bytes(append([]byte{^tag[0]}, tag[1:]...))
		p.Expect(get(path, other), "2.05 for an ETag that is not the current one", coap.Content)
		got := p.Expect(get(path, other, coap.ETag.Bytes(tag)), "2.03 or 2.05", coap.Valid, coap.Content)
		s.Require(got.Code == coap.Content || !changed(first, got), "2.03 with the current ETag", "%s", s.show(got))
		s.Note("the current ETag draws %v", got.Code)
	})

	Spec("caching/stale-etag", "does not validate an ETag from before a change",
		writes(cites("RFC7252-5.9.1.3-1")).Covers(etsi("CORE_21")...), func(s *Session) {
			path := s.scratch("before")
			before := s.setup().Read(path)
			if !tagged(before) {
				s.NA("%s has no ETag", path)
			}
			s.overwrite(path, "after")
			s.Client().Expect(get(path, before.Options.Only(coap.ETag)...), "2.05 with the new state", coap.Content)
		})
})

var _ = Describe("RFC 7252, 5.10 Option Definitions", func() {
	Spec("accept/formats", "answers in the format that Accept names, or with 4.06",
		cites("RFC7252-5.10.4-1").Covers(etsi("CORE_20")...), func(s *Session) {
			named := func(m coap.Message) bool { return m.Options.Has(coap.ContentFormat) }
			path, plain := s.readable()
			if !named(plain) {
				var ok bool
				if path, ok = s.survey(named); !ok {
					s.Skip("set fixtures.%s in a profile to a resource that gives its Content-Format", readablePath.Key)
				}
			}
			const unassigned = 9999
			formats := []string{"0", "41", strconv.Itoa(unassigned)}
			for _, l := range s.local() {
				if ct, _ := l.Get("ct"); len(strings.Fields(ct)) > 1 {
					path, formats = l.Target, append(strings.Fields(ct), strconv.Itoa(unassigned))
				}
			}
			p := s.Client()
			for _, format := range formats {
				n, _ := strconv.ParseUint(format, 10, 16)
				got := p.Ask(get(path, coap.Accept.Uint(uint32(n))))
				s.Require(got.Code.IsError() || got.Options.Is(coap.ContentFormat, uint32(n)) || !named(got) && n != unassigned,
					"Content-Format "+format+", or 4.06", "%s", s.show(got))
			}
		})

	// unfulfilled puts a new state under a condition that does not hold.
	unfulfilled := func(s *Session, p *Peer, path, state string, condition coap.Option) {
		got := p.Ask(put(path, "overwritten", condition))
		if got.Code == coap.BadOption {
			s.NA("it does not know %v", condition.Number)
		}
		s.Check("RFC7252-5.10.8-2", got.Code == coap.PreconditionFailed, "4.12", "%s", s.show(got))
		s.Check("RFC7252-5.10.8-1", s.holds(path, state), "the resource as it was", "it has changed")
	}
	conditional := writes(cites("RFC7252-5.10.8-1", "RFC7252-5.10.8-2"))

	Spec("conditional/if-match", "performs a PUT only if If-Match has the current ETag", conditional.Covers(etsi("CORE_22")...), func(s *Session) {
		path, p := s.scratch("first"), s.Client()
		unfulfilled(s, p, path, "first", coap.IfMatch.Text("\x00stale"))
		tag, _ := s.setup().Read(path).Options.Get(coap.ETag) // with none, an empty value matches any state
		s.Judging("RFC7252-5.10.8-2")
		p.Expect(put(path, "second", coap.IfMatch.Text("\x00stale"), coap.IfMatch.Bytes(tag)), "2.04, as one of the values matches", coap.Changed)
		if tag != nil {
			unfulfilled(s, p, path, "second", coap.IfMatch.Bytes(tag))
		}
	})

	Spec("conditional/if-none-match", "performs a PUT with If-None-Match only where nothing is", conditional.Covers(etsi("CORE_23")...), func(s *Session) {
		path, p := s.scratch("first"), s.Client()
		unfulfilled(s, p, path, "first", coap.IfNoneMatch.Bytes(nil))
		if s.Values.Text(creatablePath) != "" {
			s.Judging("RFC7252-5.10.8-2")
			p.Expect(put(s.vacant("new"), "new", coap.IfNoneMatch.Bytes(nil)), "2.01, as nothing is there", coap.Created)
		}
	})
})

var _ = Describe("RFC 7252, 12 Registries", func() {
	BothSpecs("registry/experimental", "uses no experimental option or Content-Format", cites("RFC7252-12.2-1", "RFC7252-12.3-1"), func(s *Session) {
		const experimental = 65000
		_, messages := s.unprompted()
		for _, m := range messages {
			s.Check("RFC7252-12.2-1", !slices.ContainsFunc(m.Options, func(o coap.Option) bool { return o.Number >= experimental }),
				"option numbers under 65000", "%s", s.show(m))
			s.Check("RFC7252-12.3-1", !slices.ContainsFunc(m.Options.Only(coap.ContentFormat, coap.Accept), func(o coap.Option) bool { return o.Uint() >= experimental }),
				"Content-Formats under 65000", "%s", s.show(m))
		}
	})
})
