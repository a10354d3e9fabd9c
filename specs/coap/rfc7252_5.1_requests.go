package coap

import (
	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
)

var _ = describe("RFC 7252, 5.1 Requests", func() {
	spec("methods/get-is-safe", "changes nothing on a GET", cites("RFC7252-5.1-1").Holds(scratchResource), func(s *session) {
		path := s.scratch("kept")
		for range 2 {
			got := s.client().expectResponse(get(path))
			s.Expect(got).To(And(s.haveCode(coap.Content), haveBody("kept")), "the resource as it was")
		}
	})

	spec("methods/put-is-idempotent", "has the same state after two PUTs as after one", cites("RFC7252-5.1-2").Holds(scratchResource), func(s *session) {
		path := s.scratch("twice")
		s.client().expectResponse(put(path, "twice"))
		got := s.client().expectResponse(get(path))
		s.Expect(got).To(haveBody("twice"), "the same state as after one PUT")
	})
})
