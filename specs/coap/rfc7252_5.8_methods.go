package coap

import (
	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
)

var _ = describe("RFC 7252, 5.8 Method Definitions", func() {
	spec("methods/unknown", "answers an unknown method with 4.05", cites("RFC7252-5.8-1").Holds(scratchResource), func(s *session) {
		const unassigned = 30
		// A device may take any method but GET for a write, so this one goes only where that can do no harm.
		path := coap.WellKnownCore
		if s.setup().prepare(get(path)).Code != coap.Content {
			path = s.scratch("kept")
		}
		got := s.client().expectResponse(coap.Request(unassigned, path))
		s.Expect(got).To(s.haveCode(coap.MethodNotAllowed))
	})

	for _, c := range []struct {
		kind                   coap.Type
		schemes                []string
		suffix, a              string
		get, post, put, delete string // ETSI's cases
	}{
		{coap.CON, nil, "", "a ", "TD_COAP_CORE_01", "TD_COAP_CORE_04", "TD_COAP_CORE_03", "TD_COAP_CORE_02"},
		{coap.NON, datagrams, "-non", "a Non-confirmable ", "TD_COAP_CORE_05", "TD_COAP_CORE_08", "TD_COAP_CORE_07", "TD_COAP_CORE_06"},
	} {
		spec("methods/get"+c.suffix, "answers "+c.a+"GET with 2.05", cites("RFC7252-5.8.1-1").Over(c.schemes...).Covers(c.get), func(s *session) {
			path := s.find(readablePath, func() string { return s.search((*peer).exchange, isSuccess) })
			got := s.client().expectResponse(as(c.kind, get(path)))
			if got.Code.IsError() {
				control := s.client().prepare(get(path))
				s.Assume(control.Code.IsSuccess(), "a resource at "+path, "%s", s.show(control))
			}
			s.Expect(got).To(s.haveCode(coap.Content))
			if c.kind == coap.NON && got.Type == coap.CON {
				s.Note("the response is Confirmable, which is allowed; RFC7252-5.2.3-1 prefers Non-confirmable")
			}
		})

		spec("methods/post"+c.suffix, "answers "+c.a+"POST with 2.04, or with 2.01 and a location",
			cites("RFC7252-5.8.2-2").Also("RFC7252-5.8.2-1").Over(c.schemes...).Covers(c.post, "TD_COAP_CORE_18", "TD_COAP_CORE_19"), func(s *session) {
				for _, path := range s.postable() {
					got := s.client().expectResponse(as(c.kind, carrying(coap.POST, path, []byte("posted"))))
					s.posted(path, got)
					s.Expect(got).To(Or(s.haveCode(coap.Changed), s.haveCode(coap.Created), s.haveCode(coap.Deleted)))
					if got.Code == coap.Created {
						s.CheckThat("RFC7252-5.8.2-1", got).To(Or(s.haveOption(coap.LocationPath), s.haveOption(coap.LocationQuery)), "a location in a 2.01")
					}
				}
			})

		spec("methods/put"+c.suffix, "replaces a resource on "+c.a+"PUT, and answers 2.04",
			cites("RFC7252-5.8.3-1", "RFC7252-5.8.3-2").Over(c.schemes...).Holds(scratchResource).Covers(c.put), func(s *session) {
				path := s.scratch("before")
				got := s.client().expectResponse(as(c.kind, put(path, "after")))
				s.CheckThat("RFC7252-5.8.3-1", got).To(s.haveCode(coap.Changed), "the code for a resource that exists")
				if !got.Code.IsError() {
					s.Expect(s.client().expectResponse(get(path))).To(haveBody("after"), "the new state, after %v", got.Code)
				}
			})

		spec("methods/put-empty"+c.suffix, "empties a resource on "+c.a+"PUT with no payload, if it takes one",
			cites("RFC7252-5.8.3-2").Over(c.schemes...).Holds(scratchResource), func(s *session) {
				path := s.scratch("before")
				got := s.client().expectResponse(as(c.kind, put(path, "")))
				if got.Code.IsError() {
					s.NA("it refuses an empty body with %v", got.Code)
				}
				state := s.client().expectResponse(get(path))
				s.Expect(state).To(Or(And(s.beSuccess(), Not(haveBody("before"))), s.haveCode(coap.NotFound)), "the old state gone, after %v", got.Code)
			})

		spec("methods/delete"+c.suffix, "removes a resource on "+c.a+"DELETE, and answers 2.02, also the second time",
			cites("RFC7252-5.8.4-1").Over(c.schemes...).Covers(c.delete), func(s *session) {
				path, p := s.vacant("delete"), s.client()
				s.overwrite(path, "doomed")
				removal := as(c.kind, coap.Request(coap.DELETE, path))
				s.Expect(p.expectResponse(removal)).To(s.haveCode(coap.Deleted))
				s.Expect(p.expectResponse(get(path))).To(s.haveCode(coap.NotFound), "the resource gone")
				s.Expect(p.expectResponse(removal)).To(s.haveCode(coap.Deleted), "the same code for a resource that does not exist")
			})
	}
})
