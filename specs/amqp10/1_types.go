package amqp10

import (
	"slices"
	"sync"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	golden "github.com/mqdrill/mqdrill/internal/vectors/amqp10"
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

// everyScalar returns properties with each encoding of each scalar type. Long strings are left out, so that they fit the smallest frame.
var everyScalar = sync.OnceValue(func() wire.Map {
	var all wire.List
	for t := wire.TypeNull; t < wire.TypeList; t++ {
		all = append(all, slices.DeleteFunc(encodings(t), func(v wire.Value) bool { return len(v.(wire.Raw)) > 32 })...)
	}
	return entry("mqdrill:types", all)
})

// rewriting is an option that writes each of our performatives in another way.
func rewriting(change func(wire.Descriptor, wire.List) wire.Value) option {
	return recoding(isPerformative, func(p wire.Packet) []byte { return wire.Rewrite(p.Bytes(), change) })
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

// worksAsUsual is what is acceptable of a connection that is unusual in a legal way.
const worksAsUsual = "a link that works"

// expectAttachRead holds that a broker answers an attach in an unusual form. One whose parser has
// stalled on it shows that by going on with empty frames, which say that it has nothing to send.
func (s *session) expectAttachRead(form option) {
	const beats = 8
	ch := s.negotiate(idleTimeOut(shortIdle)).sendBegin()
	if !ch.try(ch.begun) {
		ch = s.login().begin() // it does not take so short an idle timeout
	}
	p := ch.peer
	p.apply(form)
	l := ch.sendAttach(wire.Receiver)
	p.recode = nil
	heard := len(p.Waiting)
	ch.tryAtOnce(func() bool { return l.answered() || len(p.Waiting) > heard+beats })
	p.excuse()
	s.Require(l.answered(), "an answer to our attach", "%s", p.reaction())
}

var _ = describe("1.2 Type encodings", func() {
	wellFormed := map[wire.Type]string{wire.TypeBoolean: "AMQP10-1.6.2-1", wire.TypeChar: "AMQP10-1.6.16-1"}
	for t := wire.TypeNull; t <= wire.TypeDescribed; t++ {
		spec("types/"+t.String(), "passes on a message with each encoding of "+t.String(), cites("AMQP10-1.2-3").Also(wellFormed[t]), func(s *session) {
			const key = wire.String("p")
			route := s.route()
			for _, v := range encodings(t) {
				sent := wire.Message{Value: v}
				if t < wire.TypeList {
					sent.ApplicationProperties = wire.Map{{Key: key, Value: v}}
				}
				d := route.expectRelayed(sent.Bytes())
				if id := wellFormed[t]; id != "" {
					_, err := wire.DecodeMessage(d.Payload)
					s.Check(id, codec.RuleOf(err) != id, "a well-formed "+t.String(), "%v", err)
				}
				want, _ := wire.DecodeMessage(sent.Bytes())
				haveSameProperty := haveMessage("the same application property", func(m *wire.Message) bool {
					return wire.Equal(m.ApplicationProperties.Get(key), want.ApplicationProperties.Get(key))
				})
				s.Expect(d).To(SatisfyAll(haveValue(want.Value), haveSameProperty))
			}
		})
	}

	spec("types/nested", "passes on values that are nested 30 deep", cites("AMQP10-1.2-3"), func(s *session) {
		var v wire.Value = wire.String("core")
		for range 10 {
			v = wire.List{entry("k", wire.Described{Descriptor: wire.Symbol("mqdrill:wrap"), Value: v})}
		}
		d := s.route().expectRelayed((&wire.Message{Value: v}).Bytes())
		s.Expect(d).To(haveValue(v))
	})

	both("types/in-a-performative", "reads every scalar type among a link's properties", cites("AMQP10-1.2-3"), func(s *session) {
		s.expectServing(worksAsUsual, attaching(func(a *wire.Attach) { a.Properties = everyScalar() }))
	})

	both("types/widest-encodings", "reads performatives in which every value has its longest encoding", cites("AMQP10-1.2-3"), func(s *session) {
		s.expectServing(worksAsUsual, rewriting(func(d wire.Descriptor, fields wire.List) wire.Value { return wire.Wide(numeric(d, fields)) }))
	})
})

var _ = describe("1.4 Composite type representation", func() {
	both("composite/trailing-nulls", "reads performatives with their trailing nulls written out", cites("AMQP10-1.4-1"), func(s *session) {
		s.expectServing(worksAsUsual, rewriting(func(d wire.Descriptor, fields wire.List) wire.Value { return numeric(d, padded(d, fields)) }))
	})

	both("composite/empty-array", "takes an empty array for no value", cites("AMQP10-1.4-3"), func(s *session) {
		s.expectServing(worksAsUsual, desiring(wire.Symbols()))
	})

	both("composite/lone-value", "takes one symbol where there may be several", cites("AMQP10-1.4-3"), func(s *session) {
		s.expectServing(worksAsUsual, desiring(wire.Symbol("mqdrill:nothing")))
	})
})

var _ = describe("1.5 Descriptor values", func() {
	both("descriptors/symbolic", "knows performatives by their symbolic descriptors", cites("AMQP10-1.5-1").CleanLink().Takes(5*shortIdle), func(s *session) {
		symbolic := rewriting(func(d wire.Descriptor, fields wire.List) wire.Value {
			return wire.Described{Descriptor: d.Symbol(), Value: fields}
		})
		if !s.ofClient() {
			s.expectAttachRead(symbolic)
		}
		s.expectServing(worksAsUsual, symbolic)
	})

	spec("descriptors/symbolic-section", "knows a section by its symbolic descriptor", cites("AMQP10-1.5-1"), func(s *session) {
		data := wire.Described{Descriptor: wire.DescData.Symbol(), Value: wire.Binary("named")}
		d := s.route().expectRelayed(wire.AppendValue(nil, data))
		s.Expect(d).To(haveBody("named"))
	})
})

var _ = describe("1.6.23 Map", func() {
	spec("types/map-order", "keeps the order of a map in the body", cites("AMQP10-1.6.23-3"), func(s *session) {
		var m wire.Map
		for _, key := range []wire.String{"m", "z", "a", "q", "b"} {
			m = append(m, wire.Pair{Key: key})
		}
		d := s.route().expectRelayed((&wire.Message{Value: m}).Bytes())
		s.Expect(d).To(haveValue(m))
	})
})
