package coap

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/specs"
)

// listed returns the server's links, for a spec about discovery.
func (s *Session) listed() []coap.Link {
	s.Uses(discovery)
	links := s.links()
	if len(links) == 0 {
		s.NA("it lists no resource")
	}
	return links
}

// filters checks one query against the whole list. Links that come or go meanwhile are left out of the comparison.
func (s *Session) filters(before []coap.Link, filter string) {
	p, request := s.Client(), get(coap.WellKnownCore, coap.URIQuery.Text(filter))
	got, whole := p.Complete(request, p.Ask(request))
	returned, err := coap.ParseLinks(got.Payload)
	if !whole || got.Code == coap.Content && err != nil {
		s.Inconclusive("the answer to ?%s cannot be read: %s", filter, s.show(got))
	}
	after := s.links()
	has := func(links []coap.Link, l coap.Link) bool {
		return slices.ContainsFunc(links, func(other coap.Link) bool { return other.Target == l.Target })
	}
	var all, want, seen []string
	for _, l := range before {
		if !has(after, l) || strings.Contains(l.Target, "/mqd") || slices.Contains(all, l.Target) {
			continue
		}
		all = append(all, l.Target)
		if slices.ContainsFunc(before, func(twin coap.Link) bool { return twin.Target == l.Target && twin.Matches(filter) }) {
			want = append(want, l.Target)
		}
		if got.Code == coap.Content && has(returned, l) {
			seen = append(seen, l.Target)
		}
	}
	s.Require(got.Code == coap.Content || got.Code == coap.NotFound && want == nil, "2.05", "%s, for ?%s", s.show(got), filter)
	if !slices.Equal(seen, want) && slices.Equal(seen, all) {
		s.Note("it does not filter by ?%s, which is allowed", filter)
		return
	}
	specs.Same(s.Session, "the links that match ?"+filter+", or all of them", want, seen)
}

// valueOf returns one word of an attribute: the last of the longest list that any link has.
func valueOf(links []coap.Link, name string) (word string, words int) {
	word = "none"
	for _, l := range links {
		if v, _ := l.Get(name); len(strings.Fields(v)) > words {
			fields := strings.Fields(v)
			word, words = fields[len(fields)-1], len(fields)
		}
	}
	return word, words
}

var _ = Describe("RFC 6690 CoRE Link Format", func() {
	Spec("links/well-known", "lists its resources in /.well-known/core",
		cites("RFC7252-7.2-1").Also("RFC6690-4-2").Covers(etsi("LINK_01")...), func(s *Session) {
			if s.Values.Text(discovery) == "false" {
				s.NA("the profile disclaims %s", discovery.Key)
			}
			p := s.Client()
			if _, whole := p.Complete(get(coap.WellKnownCore), p.Expect(get(coap.WellKnownCore), "2.05", coap.Content)); !whole {
				p.Read(coap.WellKnownCore)
			}
		})

	word := func(name string) func([]coap.Link) string {
		return func(links []coap.Link) string {
			v, _ := valueOf(links, name)
			return v
		}
	}
	last := func(links []coap.Link) string { return links[len(links)-1].Target }
	stem := func(of func([]coap.Link) string) func([]coap.Link) string {
		return func(links []coap.Link) string {
			return string([]rune(of(links))[:max(len([]rune(of(links)))-1, 0)]) + "*"
		}
	}
	every := func([]coap.Link) string { return "*" }
	for _, c := range []struct {
		slug, what, covers, name string
		value                    func([]coap.Link) string
	}{
		{"type", "a resource type", "LINK_02", "rt", word("rt")},
		{"any-type", "having a resource type", "LINK_03", "rt", every},
		{"interface-prefix", "the start of an interface", "LINK_05", "if", stem(word("if"))},
		{"any-size", "having a size", "LINK_06", "sz", every},
		{"href", "a target", "LINK_07", "href", last},
		{"href-prefix", "the start of a target", "LINK_08", "href", stem(last)},
	} {
		Spec("links/filter-"+c.slug, "filters by "+c.what+", or returns every link", cites("RFC6690-4.1-2").Covers(etsi(c.covers)...), func(s *Session) {
			links := s.listed()
			s.filters(links, c.name+"="+c.value(links))
		})
	}

	Spec("links/filter-list", "matches each of a link's resource types by itself", cites("RFC6690-4.1-1").Covers(etsi("LINK_04")...), func(s *Session) {
		links := s.listed()
		v, words := valueOf(links, "rt")
		if words < 2 {
			s.NA("no link has several resource types")
		}
		s.filters(links, "rt="+v)
	})

	Spec("links/filter-strings", "compares attribute values as strings", cites("RFC6690-3-2"), func(s *Session) {
		links := s.listed()
		v, words := valueOf(links, "ct")
		if words == 0 {
			s.NA("no link has a ct attribute")
		}
		s.filters(links, "ct=0"+v)
	})

	Spec("links/hierarchy", "serves the link format where a link announces it", cites("RFC6690-4-2").Covers(etsi("LINK_09")...), func(s *Session) {
		s.listed()
		links := s.local()
		i := slices.IndexFunc(links, func(l coap.Link) bool { return l.Matches("ct=40") && l.Target != coap.WellKnownCore })
		if i < 0 {
			s.NA("no link leads to more links")
		}
		p := s.Client()
		index := p.Read(links[i].Target)
		if !index.Options.Is(coap.ContentFormat, coap.LinkFormat) {
			s.NA("%s is not in the link format: ct is only a hint", links[i].Target)
		}
		below, err := coap.ParseLinks(index.Payload)
		s.Require(err == nil, "a document in the link format", "%v", err)
		if len(below) > 0 && strings.HasPrefix(below[0].Target, "/") {
			s.Note("%s draws %v", below[0].Target, p.Prepare(get(below[0].Target)).Code)
		}
	})

	Spec("links/size", "gives the size of a resource that does not fit one packet", cites("RFC6690-3.3-1"), func(s *Session) {
		links, path := s.listed(), s.large()
		i := slices.IndexFunc(links, func(l coap.Link) bool { return l.Target == path })
		const mtu = 1280
		size := len(s.setup().Read(path).Payload)
		if i < 0 || size <= mtu {
			s.NA("%s is not listed, or fits one packet", path)
		}
		s.Require(links[i].Has("sz"), "an sz attribute", "%s, for %d bytes", links[i], size)
	})
})
