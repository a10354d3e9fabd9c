package coap

import (
	"bytes"
	"slices"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/vectors"
)

// malformation turns a sound datagram, which has no payload, into ones that must be rejected.
type malformation struct {
	slug, what string
	traits     specs.Traits
	apply      func(coap.Message) [][]byte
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

const reservedTokenLengths = "token-length"

var malformations = []malformation{
	{reservedTokenLengths, "a token length of 9 to 14", datagrams("RFC7252-3-4", "RFC7252-4.2-2"), tokenLengths(9, 12, 13, 14)},
	{"token-length-15", "a token length of 15", datagrams("RFC7252-3-4", "RFC7252-4.2-2"), tokenLengths(15)},
	{"bare-marker", "a payload marker and no payload", datagrams("RFC7252-3-5", "RFC7252-4.2-2"), endingIn("ff")},
	{"option-delta-15", "an option delta of 15", datagrams("RFC7252-3.1-2", "RFC7252-4.2-2"), endingIn("f1 00", "f0")},
	{"option-length-15", "an option length of 15", datagrams("RFC7252-3.1-3", "RFC7252-4.2-2"), endingIn("ef fc00 'fifteen bytes..'")},
	{"short-option", "an option that runs past its end", datagrams("RFC7252-4.2-2"), endingIn("e5 fc00 'ab'", "e0 fc")},
	{"empty-with-bytes", "code 0.00 and more than a header", datagrams("RFC7252-4.1-2", "RFC7252-4.2-2"), func(m coap.Message) [][]byte {
		empty := coap.Message{Type: m.Type}
		return [][]byte{append(coap.UDP.Encode(empty), 0xff, 'x'), coap.UDP.Encode(coap.Message{Type: m.Type, Token: []byte("t")})}
	}},
	{"reserved-class", "a code of class 1, 6 or 7", datagrams("RFC7252-4.2-2"), func(m coap.Message) (all [][]byte) {
		if m.Code.IsRequest() {
			m.Options = coap.URI(coap.WellKnownCore) // a device that runs it anyway must not take it for a write
		}
		for _, class := range []coap.Code{1, 6, 7} {
			m.Code = class<<5 | 30
			all = append(all, coap.UDP.Encode(m))
		}
		return all
	}},
}

// bare returns the carrier, stamped, in a type of message and with no payload.
func (t subject) bare(kind coap.Type) coap.Message {
	m := t.Stamp(as(kind, t.carrier))
	m.Payload = nil
	return m
}

// restamp gives a datagram a new Message ID, and returns a message that has it.
func (t subject) restamp(data []byte) coap.Message {
	m := t.Stamp(coap.Message{})
	data[2], data[3] = byte(m.ID>>8), byte(m.ID)
	return m
}

// ignores sends datagrams, and fails the spec if any of them, or a request in them, draws something that is not allowed.
func (t subject) ignores(acceptable string, allowed match, request coap.Message, datagrams ...[]byte) {
	// One that stops reading at the fault may not have got as far as the Message ID.
	s, drawn := t.s, either(responseTo(request), func(m coap.Message) bool { return m.Type.IsReply() && !t.stamped[m.ID] })
	for _, data := range datagrams {
		drawn = either(drawn, t.replyTo(t.restamp(data)))
		t.Send(data)
	}
	got, came := t.Within(s.Quiet(), func(m coap.Message) bool { return drawn(m) && !allowed(m) })
	s.Require(!came, acceptable, "%s", s.show(got))
	t.alive()
	got, came = t.Take(func(m coap.Message) bool { return drawn(m) && !allowed(m) })
	s.Require(!came, acceptable, "%s", s.show(got))
}

func nothing(coap.Message) bool   { return false }
func isReset(m coap.Message) bool { return m.Type == coap.RST }

// rejects sends a Confirmable datagram, and fails the spec unless that draws a Reset.
func (t subject) rejects(data []byte) {
	s, m := t.s, t.restamp(data)
	got, ok := t.insist(data, s.timeout(2), t.replyTo(m))
	if !ok {
		t.alive()
		got, ok = t.Take(t.replyTo(m))
	}
	s.Require(ok, "a Reset", "no answer to %x, though it was resent and the next message was answered", data)
	s.Require(got.Type == coap.RST, "a Reset", "%s, for %x", s.show(got), data)
}

var _ = Describe("RFC 7252, 3 Message Format", func() {
	BothSpecs("format/version", "ignores a message of an unknown version", datagrams("RFC7252-3-2"), func(s *Session) {
		t := s.subject()
		m := t.bare(coap.CON)
		var versions [][]byte
		for _, v := range []byte{2, 3, 0} {
			data := s.format.Encode(m)
			data[0] = data[0]&0x3f | v<<6
			versions = append(versions, data)
		}
		t.ignores("silence", nothing, m, versions...)
	})

	for _, c := range malformations {
		BothSpecs("format/"+c.slug, "resets a Confirmable message with "+c.what, c.traits, func(s *Session) {
			if c.slug == reservedTokenLengths && s.format.LongTokens {
				s.NA("the profile claims %s", longTokens.Key)
			}
			t := s.subject()
			for _, data := range c.apply(t.bare(coap.CON)) {
				t.rejects(data)
			}
		})
	}

	Spec("format/leading-zeros", "reads an integer that has a leading zero byte", cites("RFC7252-3.2-2"), func(s *Session) {
		path, plain := s.readable()
		format, _ := plain.Options.Uint(coap.ContentFormat)
		p := s.Client()
		if format > 255 || p.Prepare(get(path, coap.Accept.Uint(format))).Code != coap.Content {
			s.Skip("set fixtures.%s in a profile to a resource that takes Accept with a Content-Format under 256", readablePath.Key)
		}
		p.Expect(get(path, coap.Accept.Bytes([]byte{0, byte(format)})), "2.05, as for the same Accept in fewer bytes", coap.Content)
	})

	ClientSpec("client/format/leading-zeros", "reads an integer that has leading zero bytes", cites("RFC7252-3.2-2"), func(s *Session) {
		p, request := s.downloading()
		m := nextBlock(request)
		value, _ := m.Options.Get(coap.Block2)
		p.Respond(request, m.With(coap.Block2.Bytes(append([]byte{0, 0}, value...))))
		_, ok := p.NextRequest(s.Patience(), asksForBlock(2))
		s.Require(ok, "a request for block 2, as block 0 led to one for block 1", "none, after a Block2 option of 3 bytes")
	})
})

var _ = Describe("RFC 7252, 4.2 and 4.3 Rejecting Messages", func() {
	BothSpecs("reject/ping", "resets an Empty Confirmable message", datagrams("RFC7252-4.2-2", "RFC7252-4.2-4").Covers(etsi("CORE_31")...),
		func(s *Session) { s.subject().rejects(s.format.Encode(coap.Message{Type: coap.CON})) })

	BothSpecs("reject/bad-non", "answers a malformed Non-confirmable message with a Reset or not at all",
		datagrams("RFC7252-4.3-3"), func(s *Session) {
			t := s.subject()
			m := t.bare(coap.NON)
			bad := [][]byte{s.format.Encode(coap.Message{Type: coap.NON})}
			for _, c := range malformations {
				if c.slug != reservedTokenLengths || !s.format.LongTokens {
					bad = append(bad, c.apply(m)[0])
				}
			}
			t.ignores("a Reset, or silence", isReset, m, bad...)
		})

	for _, c := range []struct {
		slug, what string
		traits     specs.Traits
		datagram   func(request coap.Message) []byte
	}{
		{"malformed-ack", "a malformed Acknowledgement", datagrams("RFC7252-4.2-5", "RFC7252-4.2-6"), func(m coap.Message) []byte {
			return append(coap.UDP.Encode(coap.Message{Type: coap.ACK, Code: coap.Content, Token: m.Token}), 0xf1, 0)
		}},
		{"request-in-ack", "a request inside an Acknowledgement", datagrams("RFC7252-4.2-5"), func(m coap.Message) []byte {
			return coap.UDP.Encode(as(coap.ACK, m))
		}},
		{"request-in-reset", "a Reset that is not Empty", datagrams("RFC7252-4.2-5"), func(m coap.Message) []byte {
			return coap.UDP.Encode(as(coap.RST, m))
		}},
		{"stray-ack", "an Acknowledgement of nothing", datagrams("RFC7252-4.2-6"), func(coap.Message) []byte {
			return coap.UDP.Encode(coap.Message{Type: coap.ACK})
		}},
		{"stray-reset", "a Reset of nothing", datagrams("RFC7252-4.2-6"), func(coap.Message) []byte {
			return coap.UDP.Encode(coap.Message{Type: coap.RST})
		}},
	} {
		BothSpecs("reject/"+c.slug, "ignores "+c.what, c.traits, func(s *Session) {
			t := s.subject()
			request := t.Stamp(get(s.anyPath()))
			t.ignores("silence", nothing, request, c.datagram(request))
		})
	}
})
