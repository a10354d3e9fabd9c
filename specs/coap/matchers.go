package coap

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// match picks messages from a mailbox.
type match = func(coap.Message) bool

func anything(coap.Message) bool     { return true }
func nothing(coap.Message) bool      { return false }
func isResponse(m coap.Message) bool { return m.Code.IsResponse() }
func isSuccess(m coap.Message) bool  { return m.Code.IsSuccess() }
func isError(m coap.Message) bool    { return m.Code.IsError() }
func isEmptyACK(m coap.Message) bool { return m.Type == coap.ACK && m.Code == coap.Empty }

func is(codes ...coap.Code) match {
	return func(m coap.Message) bool { return slices.Contains(codes, m.Code) }
}

func ofType(types ...coap.Type) match {
	return func(m coap.Message) bool { return slices.Contains(types, m.Type) }
}

func has(option coap.Number) match {
	return func(m coap.Message) bool { return m.Options.Has(option) }
}

func responseTo(m coap.Message) match {
	return func(got coap.Message) bool { return got.Code.IsResponse() && bytes.Equal(got.Token, m.Token) }
}

func (p *peer) replyTo(m coap.Message) match {
	return func(got coap.Message) bool { return !p.s.format.Stream && got.Type.IsReply() && got.ID == m.ID }
}

func copyOf(m coap.Message) match {
	return func(got coap.Message) bool { return !got.Type.IsReply() && got.ID == m.ID }
}

func either(choices ...match) match {
	return func(m coap.Message) bool {
		return slices.ContainsFunc(choices, func(choice match) bool { return choice(m) })
	}
}

func both(a, b match) match { return func(m coap.Message) bool { return a(m) && b(m) } }

func not(a match) match { return func(m coap.Message) bool { return !a(m) } }

// matcher is a Gomega matcher of messages. It is the session's, as the transport decides how a message is shown.
type matcher = specs.Matcher[coap.Message]

func (s *session) matcher(acceptable string, test match) matcher {
	return matcher{Acceptable: acceptable, Test: func(m coap.Message) (bool, string) { return test(m), s.show(m) }}
}

func (s *session) haveCode(code coap.Code) matcher { return s.matcher(code.String(), is(code)) }
func (s *session) beSuccess() matcher              { return s.matcher("a success", isSuccess) }
func (s *session) beError() matcher                { return s.matcher("an error", isError) }

func (s *session) haveType(kind coap.Type) matcher {
	names := [...]string{coap.CON: "a Confirmable message", coap.NON: "a Non-confirmable message", coap.ACK: "an Acknowledgement", coap.RST: "a Reset"}
	return s.matcher(names[kind], ofType(kind))
}

func (s *session) haveToken(token []byte) matcher {
	return s.matcher(fmt.Sprintf("the token 0x%x", token), func(m coap.Message) bool { return bytes.Equal(m.Token, token) })
}

func (s *session) haveOption(option coap.Number) matcher {
	return s.matcher("the option "+option.String(), has(option))
}

func (s *session) haveNoOption(option coap.Number) matcher {
	return s.matcher("no option "+option.String(), not(has(option)))
}

func (s *session) haveValue(option coap.Number, value uint32) matcher {
	return s.matcher(fmt.Sprint(option, " ", value), func(m coap.Message) bool { return m.Options.Is(option, value) })
}

// haveBody matches a message with this payload. Any other is a corruption of it.
func haveBody[T string | []byte](want T) matcher {
	worded := func(body []byte) string {
		return fmt.Sprintf("%s: %s", words.Count(len(body), "byte"), codec.Brief(body))
	}
	return matcher{
		Acceptable: worded([]byte(want)),
		Test:       func(m coap.Message) (bool, string) { return string(m.Payload) == string(want), worded(m.Payload) },
		Impact:     func(coap.Message) reports.Impact { return reports.Corruption },
	}
}
