package coap

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/specs"
)

// mtu is the size of packet that RFC 7252, 4.6 has an endpoint assume.
const mtu = 1280

var _ = describe("RFC 6690 CoRE Link Format", func() {
	spec("links/well-known", "lists its resources in /.well-known/core", cites("RFC7252-7.2-1").Also("RFC6690-4-2").Covers("TD_COAP_LINK_01"), func(s *session) {
		if s.Values.Text(discovery) == "false" {
			s.NA("the profile disclaims %s", discovery.Key)
		}
		got := s.client().expectResponse(get(coap.WellKnownCore))
		s.Expect(got).To(s.haveCode(coap.Content))
	})

	for _, c := range []struct {
		slug, what, covers string
		filter             func([]coap.Link) string
	}{
		{"type", "a resource type", "TD_COAP_LINK_02", func(links []coap.Link) string { return "rt=" + lastValue(links, "rt") }},
		{"any-type", "having a resource type", "TD_COAP_LINK_03", func([]coap.Link) string { return "rt=*" }},
		{"interface-prefix", "the start of an interface", "TD_COAP_LINK_05", func(links []coap.Link) string { return "if=" + prefixOf(lastValue(links, "if")) }},
		{"any-size", "having a size", "TD_COAP_LINK_06", func([]coap.Link) string { return "sz=*" }},
		{"href", "a target", "TD_COAP_LINK_07", func(links []coap.Link) string { return "href=" + links[len(links)-1].Target }},
		{"href-prefix", "the start of a target", "TD_COAP_LINK_08", func(links []coap.Link) string { return "href=" + prefixOf(links[len(links)-1].Target) }},
	} {
		spec("links/filter-"+c.slug, "filters by "+c.what+", or returns every link", cites("RFC6690-4.1-2").Covers(c.covers), func(s *session) {
			links := s.listed()
			q := s.expectQuery(links, c.filter(links))
			if !slices.Equal(q.matching, q.all) && slices.Equal(q.returned, q.all) {
				s.Note("it does not filter by ?%s, which is allowed", q.filter)
				return
			}
			s.Expect(q.returned).To(specs.Resemble(q.matching), "the links that match ?%s, or all of them", q.filter)
		})
	}

	spec("links/filter-list", "matches each of a link's resource types by itself", cites("RFC6690-4.1-1").Covers("TD_COAP_LINK_04"), func(s *session) {
		links := s.listed()
		if len(longestList(links, "rt")) < 2 {
			s.NA("no link has several resource types")
		}
		s.usesFilter(links, "rt")
		q := s.expectQuery(links, "rt="+lastValue(links, "rt"))
		s.Expect(q.returned).To(specs.Resemble(q.matching), "the links that match ?%s", q.filter)
	})

	spec("links/filter-strings", "compares attribute values as strings", cites("RFC6690-3-2"), func(s *session) {
		links := s.listed()
		if len(longestList(links, "ct")) == 0 {
			s.NA("no link has a ct attribute")
		}
		s.usesFilter(links, "ct")
		number := lastValue(links, "ct")
		if control := s.query(links, "ct="+number, s.client().prepareAny); len(control.returned) == 0 {
			s.NA("it finds no link by ct=%s either", number)
		}
		q := s.expectQuery(links, "ct=0"+number)
		s.Expect(q.returned).To(specs.Resemble(q.matching), "the links that match ?%s", q.filter)
	})

	spec("links/hierarchy", "serves the link format where a link announces it", cites("RFC6690-4-2").Covers("TD_COAP_LINK_09"), func(s *session) {
		s.listed()
		links := s.local()
		i := slices.IndexFunc(links, func(l coap.Link) bool { return l.Matches("ct=40") && l.Target != coap.WellKnownCore })
		if i < 0 {
			s.NA("no link leads to more links")
		}
		index := s.read(links[i].Target)
		if !index.Options.Is(coap.ContentFormat, coap.LinkFormat) {
			s.NA("%s is not in the link format: ct is only a hint", links[i].Target)
		}
		below, err := coap.ParseLinks(index.Payload)
		s.Require(err == nil, "a document in the link format", "%v", err)
		if len(below) > 0 && strings.HasPrefix(below[0].Target, "/") {
			s.Note("%s draws %v", below[0].Target, s.setup().prepare(get(below[0].Target)).Code)
		}
	})

	spec("links/size", "gives the size of a resource that does not fit one packet", cites("RFC6690-3.3-1"), func(s *session) {
		links, path := s.listed(), s.large()
		i := slices.IndexFunc(links, func(l coap.Link) bool { return l.Target == path })
		size := len(s.read(path).Payload)
		if i < 0 || size <= mtu {
			s.NA("%s is not listed, or fits one packet", path)
		}
		s.Require(links[i].Has("sz"), "an sz attribute", "%s, for %d bytes", links[i], size)
	})
})

// listed returns the server's links, for a spec about discovery.
func (s *session) listed() []coap.Link {
	s.Uses(discovery)
	links, _ := coap.ParseLinks(s.read(coap.WellKnownCore).Payload) // the monitor reports a fault
	if len(links) == 0 {
		s.NA("it lists no resource")
	}
	return links
}

// query is what a filter brought, as the targets of links. Links that came or went meanwhile are left out.
type query struct {
	filter                  string
	response                coap.Message
	all, matching, returned []string
}

// query asks for the links that match a filter. send makes the request, and so decides what it means if nothing comes.
func (s *session) query(before []coap.Link, filter string, send func(coap.Message) coap.Message) query {
	response := send(get(coap.WellKnownCore, coap.URIQuery.Text(filter)))
	return compareLinks(filter, before, response, s.listed())
}

// compareLinks holds the response to a filter against the links that were there both before and after it.
func compareLinks(filter string, before []coap.Link, response coap.Message, after []coap.Link) query {
	q := query{filter: filter, response: response}
	var returned []coap.Link
	if q.response.Code == coap.Content {
		returned, _ = coap.ParseLinks(q.response.Payload) // the monitor reports a fault
	}
	for _, l := range before {
		same := func(other coap.Link) bool { return other.Target == l.Target }
		if !slices.ContainsFunc(after, same) || createdByUs(l) || slices.Contains(q.all, l.Target) {
			continue
		}
		q.all = append(q.all, l.Target)
		if slices.ContainsFunc(before, func(twin coap.Link) bool { return same(twin) && twin.Matches(filter) }) {
			q.matching = append(q.matching, l.Target)
		}
		if slices.ContainsFunc(returned, same) {
			q.returned = append(q.returned, l.Target)
		}
	}
	return q
}

// expectQuery is [session.query] for a filter that is on trial. Only one that matches nothing may draw 4.04.
func (s *session) expectQuery(before []coap.Link, filter string) query {
	q := s.query(before, filter, s.client().expectResponse)
	if q.response.Code != coap.NotFound || len(q.matching) > 0 {
		s.Expect(q.response).To(s.haveCode(coap.Content), "links, for ?%s", filter)
	}
	return q
}

// usesFilter makes the spec na unless the server filters by an attribute, which is optional.
func (s *session) usesFilter(links []coap.Link, name string) {
	const unused = "64999" // a value that suits any attribute
	q := s.query(links, name+"="+unused, s.client().prepareAny)
	if !is(coap.Content, coap.NotFound)(q.response) || slices.Equal(q.returned, q.all) {
		s.NA("it does not filter links by %s", name)
	}
}

// longestList returns the values of an attribute in the link that has the most.
func longestList(links []coap.Link, name string) (values []string) {
	for _, l := range links {
		if list, _ := l.Get(name); len(strings.Fields(list)) > len(values) {
			values = strings.Fields(list)
		}
	}
	return values
}

// lastValue returns the last value of that list, or "none".
func lastValue(links []coap.Link, name string) string {
	values := append([]string{"none"}, longestList(links, name)...)
	return values[len(values)-1]
}

// prefixOf returns a Prefix Value String for all but the last character of a value.
func prefixOf(value string) string {
	characters := []rune(value)
	return string(characters[:max(len(characters)-1, 0)]) + "*"
}
