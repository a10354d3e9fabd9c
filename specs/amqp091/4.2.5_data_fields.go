package amqp091

import (
	"slices"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	golden "github.com/mqdrill/mqdrill/internal/vectors/amqp091"
)

var _ = describe("4.2.5 Data fields", func() {
	// Both dialects' types; each spec runs in the dialects that have its type.
	inLetter, inAmended := golden.Values(wire.Format{Strict: true}), golden.Values(wire.Format{})
	for _, f := range slices.Concat(inAmended, slices.DeleteFunc(slices.Clone(inLetter), func(f wire.Field) bool { return inAmended.Get(f.Name) != nil })) {
		traits := cites(wire.RuleTable).Also("AMQP091-3.1.1-2")
		if inLetter.Get(f.Name) == nil {
			traits = traits.When(dialect, amended)
		} else if inAmended.Get(f.Name) == nil {
			traits = traits.When(dialect, letter)
		}
		spec("table/"+f.Name, "reads and passes on a header of the type "+f.Name, traits, func(s *session) {
			// The field after it shows that its length was read rightly.
			sent := wire.Table{f, text("next", "intact")}
			got := s.channel().expectRelayed(wire.Properties{Headers: sent}, "a").props.Headers
			s.CheckThat("AMQP091-3.1.1-2", got).To(haveHeaders(sent))
		})
	}

	spec("table/alignment", "reads integers at every alignment", cites("AMQP091-4.2.5.1-1"), func(s *session) {
		var sent wire.Table
		for n := range 8 {
			sent = append(sent, wire.Field{Name: strings.Repeat("n", n+1), Value: wire.Timestamp(0x01020304)})
		}
		m := s.channel().expectRelayed(wire.Properties{Headers: sent}, "a")
		s.Expect(m.props.Headers).To(haveHeaders(sent))
	})

	spec("table/invalid-name", "raises 503 for an invalid field name",
		cites("AMQP091-4.2.5.5-2").When(dialect, letter), func(s *session) {
			ch := s.channel()
			ch.publishWith(&wire.BasicPublish{RoutingKey: ch.exclusiveQueue()}, wire.Properties{Headers: wire.Table{text("1 !", "v")}}, "a")
			// The text gives the number 503 with the name of 502.
			s.Expect(ch.reaction()).To(beRefusal(exception(wire.CommandInvalid), exception(wire.SyntaxError)))
		})
})
