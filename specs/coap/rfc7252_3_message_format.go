package coap

import (
	"bytes"
	"slices"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/vectors"
)

// malformation turns a sound datagram, which has no payload, into ones that must be rejected.
type malformation struct {
	slug, what, ids string
	apply           func(coap.Message) [][]byte
}

const reservedTokenLengths = "token-length"

var malformations = []malformation{
	{reservedTokenLengths, "a token length of 9 to 14", "RFC7252-3-4 RFC7252-4.2-2", tokenLengths(9, 12, 13, 14)},
	{"token-length-15", "a token length of 15", "RFC7252-3-4 RFC7252-4.2-2", tokenLengths(15)},
	{"bare-marker", "a payload marker and no payload", "RFC7252-3-5 RFC7252-4.2-2", endingIn("ff")},
	{"option-delta-15", "an option delta of 15", "RFC7252-3.1-2 RFC7252-4.2-2", endingIn("f1 00", "f0")},
	{"option-length-15", "an option length of 15", "RFC7252-3.1-3 RFC7252-4.2-2", endingIn("ef fc00 'fifteen bytes..'")},
	{"short-option", "an option that runs past its end", "RFC7252-4.2-2", endingIn("e5 fc00 'ab'", "e0 fc")},
	{"empty-with-bytes", "code 0.00 and more than a header", "RFC7252-4.1-2 RFC7252-4.2-2", emptyWithBytes},
	{"reserved-class", "a code of class 1, 6 or 7", "RFC7252-4.2-2", reservedClasses},
}

var _ = describe("RFC 7252, 3 Message Format", func() {
	bothSpecs("format/version", "ignores a message of an unknown version", cites("RFC7252-3-2").Over(datagrams...), func(s *session) {
		r := s.recipient()
		m := r.bare(coap.CON)
		r.expectNoAnswer("silence", nothing, m, inVersion(2, m), inVersion(3, m), inVersion(0, m))
	})

	for _, c := range malformations {
		bothSpecs("format/"+c.slug, "resets a Confirmable message with "+c.what, cites(c.ids).Over(datagrams...), func(s *session) {
			if c.slug == reservedTokenLengths && s.format.LongTokens {
				s.NA("the profile claims %s", longTokens.Key)
			}
			r := s.recipient()
			for _, data := range c.apply(r.bare(coap.CON)) {
				r.expectReset(data)
			}
		})
	}

	spec("format/leading-zeros", "reads an integer that has a leading zero byte", cites("RFC7252-3.2-2"), func(s *session) {
		path, plain := s.readable()
		format, _ := plain.Options.Uint(coap.ContentFormat)
		p := s.login("client")
		control := p.prepare(get(path, coap.Accept.Uint(format)))
		if format > 255 || control.Code != coap.Content {
			s.Skip("set fixtures.%s in a profile to a resource that takes Accept with a Content-Format under 256", readablePath.Key)
		}
		got := p.expectResponse(get(path, coap.Accept.Bytes([]byte{0, byte(format)})))
		s.Expect(got).To(s.haveCode(coap.Content), "the same answer as for that Accept in fewer bytes")
	})

	clientSpec("client/format/leading-zeros", "reads an integer that has leading zero bytes", cites("RFC7252-3.2-2"), func(s *session) {
		p, request := s.downloading()
		m := nextBlock(request)
		value, _ := m.Options.Get(coap.Block2)
		p.respond(request, m.With(coap.Block2.Bytes(append([]byte{0, 0}, value...))))
		p.expectRequest("a request for block 2 after a Block2 option of 3 bytes, as block 0 led to one for block 1", asksForBlock(2))
	})
})

func inVersion(version byte, m coap.Message) []byte {
	data := coap.UDP.Encode(m)
	data[0] = data[0]&0x3f | version<<6
	return data
}

func endingIn(tails ...string) func(coap.Message) [][]byte {
	return func(m coap.Message) (all [][]byte) {
		for _, tail := range tails {
			all = append(all, append(coap.UDP.Encode(m), vectors.Hex(tail)...))
		}
		return all
	}
}

// tokenLengths writes the token as long as the field says, as a lenient reader would take it.
func tokenLengths(lengths ...byte) func(coap.Message) [][]byte {
	return func(m coap.Message) (all [][]byte) {
		m.Token = nil
		for _, n := range lengths {
			data := slices.Insert(coap.UDP.Encode(m), 4, bytes.Repeat([]byte{'t'}, int(n))...)
			data[0] |= n
			all = append(all, data)
		}
		return all
	}
}

func emptyWithBytes(m coap.Message) [][]byte {
	withPayload := append(coap.UDP.Encode(coap.Message{Type: m.Type}), 0xff, 'x')
	withToken := coap.UDP.Encode(coap.Message{Type: m.Type, Token: []byte("t")})
	return [][]byte{withPayload, withToken}
}

func reservedClasses(m coap.Message) (all [][]byte) {
	if m.Code.IsRequest() {
		m.Options = coap.URI(coap.WellKnownCore) // a device that runs it anyway must not take it for a write
	}
	for _, class := range []coap.Code{1, 6, 7} {
		m.Code = class<<5 | 30
		all = append(all, coap.UDP.Encode(m))
	}
	return all
}
