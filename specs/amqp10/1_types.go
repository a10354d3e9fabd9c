package amqp10

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	golden "github.com/mqdrill/mqdrill/vectors/amqp10"
)

// encodings returns the golden values of one type, each in its own encoding.
func encodings(t wire.Type) (values wire.List) {
	for _, g := range golden.Values() {
		if g.Rule == "" && wire.TypeOf(g.Packet) == t {
			values = append(values, wire.Raw(g.Bytes))
		}
	}
	return values
}

// rewriting is an option that writes each of our performatives in another way.
func rewriting(change func(wire.Descriptor, wire.List) wire.Value) option {
	return recoding(func(frame []byte) []byte { return wire.Rewrite(frame, change) })
}

func numeric(d wire.Descriptor, fields wire.List) wire.Value {
	return wire.Described{Descriptor: wire.Ulong(d), Value: fields}
}

// padded returns a performative's fields with all the nulls that may be left out.
func padded(d wire.Descriptor, fields wire.List) wire.List {
	count := map[wire.Descriptor]int{wire.DescOpen: 10, wire.DescBegin: 8, wire.DescAttach: 14, wire.DescFlow: 11,
		wire.DescTransfer: 11, wire.DescDisposition: 6, wire.DescDetach: 3, wire.DescEnd: 1, wire.DescClose: 1}[d]
	return append(fields, make(wire.List, count-len(fields))...)
}

// desiring writes a value as the desired-capabilities of open, begin and attach.
func desiring(v wire.Value) option {
	return rewriting(func(d wire.Descriptor, fields wire.List) wire.Value {
		if d <= wire.DescAttach {
			fields = padded(d, fields)
			fields[len(fields)-2] = v
		}
		return numeric(d, fields)
	})
}

// Serves holds that the target sends a message over a connection that is unusual in a legal way.
func (s *Session) Serves(acceptable string, options ...option) *Link {
	s.Stock(1)
	s.Trial(acceptable)
	l := s.Receiver(options...)
	l.Take().Accept()
	return l
}

// mustReadAttach holds that a broker answers an attach in an unusual form. One whose parser has
// stalled on it shows that by going on with empty frames, which say that it has nothing to send.
func (s *Session) mustReadAttach(form option) {
	const beats = 8
	ch := s.Layer(idling(asked)).pipeline()
	if !ch.Until(func() bool { return ch.Remote != nil }) {
		ch = s.Connect().Session() // it does not take so short an idle timeout
	}
	form(&ch.setup)
	l, heard := ch.Attach(ch.attachFor(wire.Receiver)), len(ch.Heard)
	ch.setup.recode = nil
	ch.Soon(func() bool { return l.Remote != nil || len(ch.Heard) > heard+beats })
	s.Require(l.Remote != nil, "an answer to our attach", "%s", ch.trouble())
}

var _ = Describe("1.2 Type encodings", func() {
	for t := wire.TypeNull; t <= wire.TypeDescribed; t++ {
		traits := cites("1.2-3").Also(ids(map[wire.Type]string{wire.TypeBoolean: "1.6.2-1", wire.TypeChar: "1.6.16-1"}[t])...)
		Spec("types/"+t.String(), "passes on a message with each encoding of "+t.String(), traits, func(s *Session) {
			relay := s.Relayer("the message, with the same value")
			for _, v := range encodings(t) {
				sent := wire.Message{Value: v}
				if t < wire.TypeList {
					sent.ApplicationProperties = wire.Map{{Key: wire.String("p"), Value: v}}
				}
				want, _ := wire.DecodeMessage(sent.Bytes())
				got, err := wire.DecodeMessage(relay(sent.Bytes()).Payload)
				for _, id := range traits.Secondary {
					s.Check(id, codec.RuleOf(err) != id, "a well-formed "+t.String(), "%v", err)
				}
				property := func(m wire.Message) wire.Value { return m.ApplicationProperties.Get(wire.String("p")) }
				s.Require(len(got.Data) == 0 && wire.Equal(want.Value, got.Value) && wire.Equal(property(want), property(got)), want.String(), "%s", &got)
			}
		})
	}

	Spec("types/nested", "passes on values that are nested 30 deep", cites("1.2-3"), func(s *Session) {
		var v wire.Value = wire.String("core")
		for range 10 {
			v = wire.List{wire.Map{{Key: wire.Symbol("k"), Value: wire.Described{Descriptor: wire.Symbol("mqdrill:wrap"), Value: v}}}}
		}
		got := s.Relay("the message", (&wire.Message{Value: v}).Bytes()).Message()
		s.Require(wire.Equal(got.Value, v), "the same value", "%s", got)
	})

	Both("types/in-a-performative", "reads every scalar type among a link's properties", cites("1.2-3"), func(s *Session) {
		var all wire.List
		for t := wire.TypeNull; t < wire.TypeList; t++ {
			// Long strings are left out, so that the attach fits the smallest frame.
			all = append(all, slices.DeleteFunc(encodings(t), func(v wire.Value) bool { return len(v.(wire.Raw)) > 32 })...)
		}
		s.Serves("a link that works", attaching(func(a *wire.Attach) { a.Properties = wire.Map{{Key: wire.Symbol("mqdrill:types"), Value: all}} }))
	})

	Both("types/widest-encodings", "reads performatives in which every value has its longest encoding", cites("1.2-3"), func(s *Session) {
		s.Serves("a link that works", rewriting(func(d wire.Descriptor, fields wire.List) wire.Value { return wire.Wide(numeric(d, fields)) }))
	})
})

var _ = Describe("1.4 Composite type representation", func() {
	Both("composite/trailing-nulls", "reads performatives with their trailing nulls written out", cites("1.4-1"), func(s *Session) {
		s.Serves("a link that works", rewriting(func(d wire.Descriptor, fields wire.List) wire.Value { return numeric(d, padded(d, fields)) }))
	})
	Both("composite/empty-array", "takes an empty array for no value", cites("1.4-3"), func(s *Session) {
		s.Serves("a link that works", desiring(wire.Symbols()))
	})
	Both("composite/lone-value", "takes one symbol where there may be several", cites("1.4-3"), func(s *Session) {
		s.Serves("a link that works", desiring(wire.Symbol("mqdrill:nothing")))
	})
})

var _ = Describe("1.5 Descriptor values", func() {
	Both("descriptors/symbolic", "knows performatives by their symbolic descriptors", cites("1.5-1").CleanLink().Takes(5*asked), func(s *Session) {
		symbolic := rewriting(func(d wire.Descriptor, fields wire.List) wire.Value {
			return wire.Described{Descriptor: d.Symbol(), Value: fields}
		})
		if !s.OfClient() {
			s.mustReadAttach(symbolic)
		}
		s.Serves("a link that works", symbolic)
	})
	Spec("descriptors/symbolic-section", "knows a section by its symbolic descriptor", cites("1.5-1"), func(s *Session) {
		d := s.Relay("the message", wire.AppendValue(nil, wire.Described{Descriptor: wire.DescData.Symbol(), Value: wire.Binary("named")}))
		s.Require(d.Body() == "named", "the same data", "%s", d.Message())
	})
})

var _ = Describe("1.6.23 Map", func() {
	Spec("types/map-order", "keeps the order of a map in the body", cites("1.6.23-3"), func(s *Session) {
		var m wire.Map
		for _, key := range []wire.String{"m", "z", "a", "q", "b"} {
			m = append(m, wire.Pair{Key: key})
		}
		got := s.Relay("the message", (&wire.Message{Value: m}).Bytes()).Message()
		s.Require(wire.Equal(got.Value, m), "the keys m, z, a, q, b", "%s", got)
	})
})
