package coap

import (
	"strconv"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
)

var _ = describe("RFC 7252, 5.10 Option Definitions", func() {
	spec("accept/formats", "answers in the format that Accept names, or with 4.06", cites("RFC7252-5.10.4-1").Covers("TD_COAP_CORE_20"), func(s *session) {
		const unassigned = 9999
		path, formats := s.negotiable()
		p := s.login("client")
		for _, format := range append(formats, unassigned) {
			got := p.expectResponse(get(path, coap.Accept.Uint(format)))
			// A response that names no format may be in any that exists.
			if got.Options.Has(coap.ContentFormat) || format == unassigned {
				s.Expect(got).To(Or(s.haveValue(coap.ContentFormat, format), s.beError()))
			}
		}
	})

	conditional := cites("RFC7252-5.10.8-1", "RFC7252-5.10.8-2").Holds(scratchResource)

	spec("conditional/if-match", "performs a PUT only if If-Match has the current ETag", conditional.Covers("TD_COAP_CORE_22"), func(s *session) {
		path, stale := s.scratch("first"), coap.IfMatch.Text("\x00stale")
		s.checkUnperformed(put(path, "overwritten", stale), "first")

		tag, _ := s.read(path).Options.Get(coap.ETag) // with none, an empty value matches any state
		s.Judging("RFC7252-5.10.8-2")
		got := s.client().expectResponse(put(path, "second", stale, coap.IfMatch.Bytes(tag)))
		s.Expect(got).To(s.haveCode(coap.Changed), "the PUT performed, as one of the values matches")
		if tag != nil {
			s.checkUnperformed(put(path, "overwritten", coap.IfMatch.Bytes(tag)), "second")
		}
	})

	spec("conditional/if-none-match", "performs a PUT with If-None-Match only where nothing is", conditional.Covers("TD_COAP_CORE_23"), func(s *session) {
		path := s.scratch("first")
		s.checkUnperformed(put(path, "overwritten", coap.IfNoneMatch.Bytes(nil)), "first")
		if s.Values.Text(creatablePath) != "" {
			s.Judging("RFC7252-5.10.8-2")
			got := s.client().expectResponse(put(s.vacant("new"), "new", coap.IfNoneMatch.Bytes(nil)))
			s.Expect(got).To(s.haveCode(coap.Created), "the PUT performed, as nothing is there")
		}
	})
})

// negotiable returns a resource that names its Content-Format, and the formats to ask it for. One that lists several is best.
func (s *session) negotiable() (path string, formats []uint32) {
	path, plain := s.readable()
	if !plain.Options.Has(coap.ContentFormat) {
		path = s.survey(has(coap.ContentFormat))
	}
	if path == "" {
		s.Skip("set fixtures.%s in a profile to a resource that gives its Content-Format", readablePath.Key)
	}
	formats = []uint32{coap.TextPlain, coap.XML}
	for _, l := range s.local() {
		if ct, _ := l.Get("ct"); len(strings.Fields(ct)) > 1 {
			path, formats = l.Target, nil
			for word := range strings.FieldsSeq(ct) {
				n, _ := strconv.ParseUint(word, 10, 16) // the monitor reports a fault
				formats = append(formats, uint32(n))
			}
		}
	}
	return path, formats
}

// checkUnperformed makes a request whose condition does not hold, which must leave the resource in a state.
func (s *session) checkUnperformed(request coap.Message, state string) {
	got := s.client().expectResponse(request)
	if got.Code == coap.BadOption {
		s.NA("it does not know %v", request.Options.Only(coap.IfMatch, coap.IfNoneMatch)[0].Number)
	}
	s.CheckThat("RFC7252-5.10.8-2", got).To(s.haveCode(coap.PreconditionFailed))
	now := s.client().expectResponse(get(request.Options.Target()))
	s.CheckThat("RFC7252-5.10.8-1", now).To(haveBody(state), "the resource as it was")
}
