package coap

import (
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
)

var _ = describe("RFC 7252, 5.5 Payloads", func() {
	spec("payload/on-get", "ignores a payload on a GET", cites("RFC7252-5.5-2"), func(s *session) {
		path, _ := s.readable()
		m := get(path)
		m.Payload = []byte("ignore this")
		got := s.login("client").expectResponse(m)
		s.Expect(got).To(s.haveCode(coap.Content), "the same answer as without the payload")
	})

	spec("payload/diagnostic", "leaves out a diagnostic payload that would only repeat the code", cites("RFC7252-5.5.2-2"), func(s *session) {
		got := s.client().prepare(get("/" + s.Name("absent")))
		if !got.Code.IsError() {
			s.NA("it answers %v for a path that does not exist", got.Code)
		}
		s.Require(!repeatsCode(got), "no payload, or one that says more than the code", "%s", s.show(got))
	})
})

// repeatsCode reports whether an error's diagnostic payload says no more than its code.
func repeatsCode(m coap.Message) bool {
	diagnostic := strings.ToLower(strings.TrimSpace(string(m.Payload)))
	return diagnostic != "" && strings.HasSuffix(strings.ToLower(m.Code.String()), diagnostic)
}
