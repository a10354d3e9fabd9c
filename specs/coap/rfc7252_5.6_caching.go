package coap

import (
	"fmt"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
)

func isTagged(m coap.Message) bool {
	tag, _ := m.Options.Get(coap.ETag)
	return len(tag) > 0
}

var _ = describe("RFC 7252, 5.6 Caching", func() {
	spec("caching/uncacheable", "marks what must not be cached with Max-Age 0", cites("RFC7252-5.6.1-1"), func(s *session) {
		path := s.Values.Text(uncacheablePath)
		if path == "" {
			s.NA("the profile names no resource that must not be cached (fixtures.%s)", uncacheablePath.Key)
		}
		s.Expect(s.read(path)).To(s.haveValue(coap.MaxAge, 0))
	})

	spec("caching/validation", "validates only the current ETag", cites("RFC7252-5.9.1.3-1").Covers("TD_COAP_CORE_21"), func(s *session) {
		path, first := s.readable()
		if !isTagged(first) {
			path = s.survey(isTagged)
			if path == "" {
				s.NA("none of its resources has an ETag")
			}
			first = s.setup().prepare(get(path), coap.Content)
			s.Assume(isTagged(first), "an ETag, as a moment ago", "%s", s.show(first))
		}
		tag, _ := first.Options.Get(coap.ETag)
		other := coap.ETag.Bytes(append([]byte{^tag[0]}, tag[1:]...))
		p := s.login("client")
		got := p.expectResponse(get(path, other))
		s.Expect(got).To(s.haveCode(coap.Content), "the representation, for an ETag that is not the current one")

		got = p.expectResponse(get(path, other, coap.ETag.Bytes(tag)))
		valid := s.matcher("2.03 with the current ETag", func(m coap.Message) bool { return m.Code == coap.Valid && !changed(first, m) })
		s.Expect(got).To(Or(valid, s.haveCode(coap.Content)))
		s.Note("the current ETag draws %v", got.Code)
	})

	spec("caching/stale-etag", "does not validate an ETag from before a change", cites("RFC7252-5.9.1.3-1").Holds(scratchResource).Covers("TD_COAP_CORE_21"), func(s *session) {
		path := s.scratch("before")
		before := s.read(path)
		if !isTagged(before) {
			s.NA("%s has no ETag", path)
		}
		s.overwrite(path, "after")
		got := s.client().expectResponse(get(path, before.Options.Only(coap.ETag)...))
		s.Expect(got).To(s.haveCode(coap.Content), "the new state")
	})
})

var _ = describe("RFC 7252, 5.6 Caching in a Proxy", func() {
	spec("cache/key", "serves a stored response only for the same method and options", cites("RFC7252-5.6-2").Over(datagrams...).Against(peers.Proxying), func(s *session) {
		o := s.behindProxy()
		o.store("key", text("stored"))
		for _, m := range []coap.Message{
			o.proxied(coap.GET, "key?other"),
			o.proxied(coap.GET, "key", coap.Accept.Uint(coap.TextPlain)),
			o.proxied(coap.GET, "key", unknownElective.Text("x")),
			o.proxied(coap.POST, "key"),
		} {
			o.expectForwarded("the request forwarded, as nothing is stored for it", m)
		}
	})

	spec("cache/ageing", "counts a stored response's age, and does not serve it stale",
		cites("RFC7252-5.6-3", "RFC7252-5.7.1-3", "RFC7252-5.6.2-2").Over(datagrams...).Against(peers.Proxying).Takes(8*time.Second).CleanLink(), func(s *session) {
			o := s.behindProxy()
			o.store("ageing", text("old", coap.MaxAge.Uint(6), coap.ETag.Text("old")))
			s.Sleep(3 * time.Second)
			got, forwarded := o.expectVia(o.proxied(coap.GET, "ageing"))
			if !forwarded { // one second is allowed for rounding
				s.CheckThat("RFC7252-5.7.1-3", maxAge(got)).To(BeNumerically("<=", 4), "a Max-Age of about 3, after 3 of 6 s")
			}

			s.Step("the resource changes, and the stored response goes stale")
			o.serves(text("new"))
			s.Sleep(4 * time.Second)
			if forwarded {
				s.Sleep(3 * time.Second)
			}
			s.Judging("RFC7252-5.6-3")
			got, _ = o.expectForwarded("the origin asked again", o.proxied(coap.GET, "ageing"))
			s.CheckThat("RFC7252-5.6.2-2", got).To(haveBody("new"), "the origin's new response")
		})

	spec("cache/validation", "updates a stored response from a 2.03",
		cites("RFC7252-5.9.1.3-2", "RFC7252-5.9.1.3-3").Over(datagrams...).Against(peers.Proxying).Takes(5*time.Second).CleanLink(), func(s *session) {
			o := s.behindProxy()
			tag := coap.ETag.Text("same")
			o.store("valid", text("kept", coap.MaxAge.Uint(3), tag, unknownElective.Text("old")))
			s.Sleep(4 * time.Second)
			o.answer = func(x *peers.Exchange) coap.Message {
				if !x.Request.Options.Has(coap.ETag) {
					return text("kept")
				}
				return coap.Message{Code: coap.Valid}.With(tag, coap.MaxAge.Uint(500), unknownElective.Text("new"))
			}
			got, asked := o.expectForwarded("the origin asked, as the stored response is stale", o.proxied(coap.GET, "valid"))
			if !asked.Options.Has(coap.ETag) {
				s.NA("it fetches a stale response anew, without validating it")
			}
			s.CheckThat("RFC7252-5.9.1.3-2", maxAge(got)).To(And(BeNumerically(">", 400), BeNumerically("<=", 500)), "the Max-Age of the 2.03, 500")
			s.CheckThat("RFC7252-5.9.1.3-3", got.Options.Strings(unknownElective)).To(Equal([]string{"new"}), "the option as the 2.03 had it")
		})

	spec("cache/unknown-success", "does not store a success code that it does not know", cites("RFC7252-5.6-1").Over(datagrams...).Against(peers.Proxying), func(s *session) {
		const unassigned = 2<<5 | 29
		o := s.behindProxy()
		o.store("known", text("stored"))
		o.serves(coap.Message{Code: unassigned})
		o.expectResponse(o.proxied(coap.GET, "unknown"))
		o.expectForwarded("the second request forwarded too", o.proxied(coap.GET, "unknown"))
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
		spec("cache/"+c.slug, fmt.Sprintf("drops what it has stored when a %v draws %v", c.method, c.code), cites(c.id).Over(datagrams...).Against(peers.Proxying), func(s *session) {
			o := s.behindProxy()
			o.store("state", text("before"))
			name, response := "state", coap.Message{Code: c.code}
			if c.method == coap.POST {
				name, response = "parent", response.With(coap.LocationPath.Each(s.Name(""), "state")...)
			}
			o.serves(response)
			o.prepare(o.proxied(c.method, name), c.code)
			o.serves(text("after"))
			o.expectForwarded("the origin asked again", o.proxied(coap.GET, "state"))
		})
	}
})
