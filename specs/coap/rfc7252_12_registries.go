package coap

import (
	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
)

var _ = describe("RFC 7252, 12 Registries", func() {
	bothSpecs("registry/experimental", "uses no experimental option or Content-Format", cites("RFC7252-12.2-1", "RFC7252-12.3-1"), func(s *session) {
		const experimental = 65000
		_, m := s.unprompted()
		for _, o := range m.Options {
			s.CheckThat("RFC7252-12.2-1", int(o.Number)).To(BeNumerically("<", experimental), "an option number that is not experimental")
		}
		for _, o := range m.Options.Only(coap.ContentFormat, coap.Accept) {
			s.CheckThat("RFC7252-12.3-1", o.Uint()).To(BeNumerically("<", experimental), "a Content-Format that is not experimental")
		}
	})
})
