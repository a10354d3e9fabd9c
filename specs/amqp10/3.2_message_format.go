package amqp10

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

func note(key wire.Symbol, v wire.Value) wire.Map { return wire.Map{{Key: key, Value: v}} }

func section(d wire.Descriptor, v wire.Value) wire.Value {
	return wire.Described{Descriptor: wire.Ulong(d), Value: v}
}

// ofKind returns a message's sections of one kind, as they were encoded.
func ofKind(payload []byte, d wire.Descriptor) (encoded []byte) {
	sections, _ := wire.Sections(payload)
	for _, s := range sections {
		if s.Descriptor == d {
			encoded = append(encoded, s.Bytes...)
		}
	}
	return encoded
}

// meaning returns the bare message in our own encoding, so that only its content counts.
func meaning(payload []byte) []byte {
	m, _ := wire.DecodeMessage(payload)
	return wire.Bare(m.Bytes())
}

var allProperties = &wire.Properties{
	MessageID: wire.UUID{1, 2, 3}, To: "somewhere", Subject: "sübject", ReplyTo: "back", CorrelationID: wire.Ulong(1 << 40),
	ContentType: "application/octet-stream", ContentEncoding: "gzip",
	AbsoluteExpiryTime: wire.Some[wire.Timestamp](4102444800123), CreationTime: wire.Some[wire.Timestamp](1311704463521),
	GroupID: "group", GroupSequence: wire.Some[uint32](7), ReplyToGroupID: "other",
}

var _ = Describe("3.2 Message format", func() {
	for _, body := range []struct {
		slug    string
		message wire.Message
	}{
		{"data", wire.Message{Data: [][]byte{{0, 0xff, 0xce, '\n'}}}},
		{"empty-data", wire.Message{Data: [][]byte{{}}}},
		{"several-data", wire.Message{Data: [][]byte{[]byte("one"), []byte("two")}}},
		{"sequences", wire.Message{Sequences: []wire.List{{wire.Int(1), wire.String("a")}, {wire.Boolean(true)}}}},
		{"value", wire.Message{Value: wire.String("value")}},
		{"null-value", wire.Message{}},
		{"application-properties", wire.Message{Data: [][]byte{{1}}, ApplicationProperties: wire.Map{
			{Key: wire.String("z"), Value: wire.Ushort(1)}, {Key: wire.String("a"), Value: wire.Symbol("b")}}}},
	} {
		Spec("bare/"+body.slug, "passes on a bare message of "+body.slug+" unchanged, and adds no section", cites("3.2-1 3.2-2"), func(s *Session) {
			sent := body.message.Bytes()
			s.On("3.2-1")
			got := s.Relay("the message", sent)
			m := got.Message()
			added := m.Properties != nil || m.ApplicationProperties != nil && body.message.ApplicationProperties == nil
			s.Check(id("3.2-2"), !added, "no section that the sender left out", "%s", m)
			if m.Properties = nil; body.message.ApplicationProperties == nil {
				m.ApplicationProperties = nil
			}
			s.Require(bytes.Equal(wire.Bare(m.Bytes()), sent), body.message.String(), "%s", got.Message())
		})
	}

	Spec("bare/encoding", "keeps encodings that are longer than they need be", cites("3.2-3"), func(s *Session) {
		sent := slices.Concat(
			wire.AppendValue(nil, section(wire.DescProperties, wire.Wide(wire.List{wire.Ulong(1), nil, nil, wire.String("s"), nil}))),
			wire.AppendValue(nil, section(wire.DescApplicationProperties, wire.Wide(wire.Map{{Key: wire.String("k"), Value: wire.Uint(0)}}))),
			wire.AppendValue(nil, section(wire.DescData, wire.Wide(wire.Binary("wide")))))
		got := wire.Bare(s.Relay("the message", sent).Payload)
		s.Require(bytes.Equal(got, sent), fmt.Sprintf("the bytes %x", sent), "%s", codec.Brief(got))
	})

	Spec("message/every-section", "passes on a message that has every section", cites("3.2-4 3.2-5"), func(s *Session) {
		s.On("3.2-4")
		s.Relay("the message", textWith(wire.Message{
			Header: &wire.Header{Priority: wire.Some[uint8](4)}, DeliveryAnnotations: note("x-opt-hop", wire.Int(1)),
			MessageAnnotations: note("x-opt-way", wire.Int(2)), Properties: allProperties,
			ApplicationProperties: wire.Map{{Key: wire.String("k"), Value: wire.Int(3)}}, Footer: note("x-opt-sum", wire.Int(4)),
		}, "all"))
	})

	ClientSpec("client/message/well-formed", "sends a message with a body, and its sections in order", cites("3.2-4 3.2-5"), func(s *Session) {
		s.Receiver().Take().Accept()
		s.Saw("3.2-4")
	})

	ClientSpec("client/message/rejected-annotation", "puts only an error under the delivery annotation rejected", cites("3.2.2-1").Against("forwards-rejected"), func(s *Session) {
		s.Receiver().Take().Accept()
		s.Saw("3.2.2-1")
	})

	ClientSpec("client/message/every-section", "accepts a message that has every section", cites("3.2-4").Does(subscribe), func(s *Session) {
		s.Ready("the message accepted").Put(textWith(wire.Message{
			Header: &wire.Header{Durable: true}, DeliveryAnnotations: note("x-opt-hop", nil), MessageAnnotations: note("x-opt-way", nil),
			Properties: &wire.Properties{Subject: "s"}, ApplicationProperties: wire.Map{{Key: wire.String("k"), Value: wire.Int(3)}},
			Footer: note("x-opt-sum", wire.Int(4)),
		}, "all"))
	})
})

// priorities sends messages of priorities 0 to 11 to a queue, and returns the levels that their order shows, lowest first.
func (s *Session) priorities() (levels [][]int) {
	const count = 12
	var payloads [][]byte
	for p := range count {
		payloads = append(payloads, textWith(wire.Message{Header: &wire.Header{Priority: wire.Some(uint8(p))}}, strconv.Itoa(p)))
	}
	s.Put(payloads...)
	l := s.Receiver()
	l.Credit(count)
	// Within a level messages keep their order, so each step down starts a lower one.
	for range count {
		d := l.Next()
		d.Accept()
		p, _ := strconv.Atoi(d.Body())
		if len(levels) == 0 || p < levels[0][len(levels[0])-1] {
			levels = slices.Insert(levels, 0, nil)
		}
		levels[0] = append(levels[0], p)
	}
	if len(levels) == 1 {
		s.NA("the queue has no priority levels")
	}
	// Higher priorities only may go first, so a broker can mix its levels, and then they cannot be told.
	if !slices.IsSorted(slices.Concat(levels...)) {
		s.NA("the queue does not deliver strictly by priority: %v", levels)
	}
	return levels
}

// standardLevels returns how priorities 0 to 11 fall into n levels.
func standardLevels(n int) [][]int {
	lowest := 0
	if n < 10 {
		lowest = 5 - (n+1)/2
	}
	levels := make([][]int, n)
	for p := range 12 {
		level := min(max(p-lowest, 0), n-1)
		levels[level] = append(levels[level], p)
	}
	return levels
}

func durable(a *wire.Attach) { theirNode(a).Durable = wire.DurableUnsettledState }

var _ = Describe("3.2.1 Header", func() {
	Spec("header/defaults", "treats a message without a header as not durable, of priority 4 and without ttl", cites("3.2.1-1 3.2.1-10"), func(s *Session) {
		s.On("3.2.1-1")
		h := s.Relay("the message", text("plain")).Header()
		s.Check(id("3.2.1-10"), h.DeliveryCount == 0, "delivery-count 0", "%d", h.DeliveryCount)
		// A node may have defaults of its own for durability and ttl; none is known to have one for priority.
		s.Require(h.Priority.Or(wire.DefaultPriority) == wire.DefaultPriority, "priority 4", "priority %d", h.Priority.Value)
	})

	Spec("header/durable", "keeps a durable message over a restart, or refuses it with precondition-failed", cites("3.2.1-3").Also(id("3.2.1-2")).Alone(), func(s *Session) {
		s.CanRestart()
		l := s.Sender(attaching(durable))
		d := l.Deliver(textWith(wire.Message{Header: &wire.Header{Durable: true}}, "kept"))
		if outcome := d.Outcome(); wire.KindOf(outcome) != wire.DescAccepted {
			rejected, _ := outcome.(*wire.Rejected)
			s.Require(rejected != nil && rejected.Error.Is(wire.PreconditionFailed) || l.Detaching != nil && l.Detaching.Error.Is(wire.PreconditionFailed),
				"accepted, or precondition-failed", "%s; %s", showState(outcome), l.trouble())
			s.Note("it refuses durable messages")
			return
		}
		l.Goodbye()
		s.Restart()
		in := s.Receiver(attaching(durable))
		in.Credit(1)
		const acceptable = "the message that it had accepted as durable"
		kept := in.Within(s.Patience())
		s.Check(id("3.2.1-2"), kept != nil, acceptable, "%s", in.trouble())
		s.Require(kept != nil, acceptable, "%s", in.trouble())
		kept.Accept()
	})

	levelled := func(s *Session, few bool) {
		got := s.priorities()
		if few != (len(got) < 10) {
			s.NA("the queue has %d priority levels", len(got))
		}
		want := standardLevels(len(got))
		s.Require(slices.EqualFunc(got, want, slices.Equal), fmt.Sprint("the levels ", want), "%v", got)
	}
	Spec("header/priority-few-levels", "maps priorities onto fewer than ten levels around 4 and 5", cites("3.2.1-4 3.2.1-5").Against("three-priorities"),
		func(s *Session) { levelled(s, true) })
	Spec("header/priority-many-levels", "maps priorities onto ten levels or more from 0 up", cites("3.2.1-4 3.2.1-6"),
		func(s *Session) { levelled(s, false) })

	withTTL := func(ttl time.Duration, body string) []byte {
		return textWith(wire.Message{Header: &wire.Header{TTL: wire.Some(uint32(ttl.Milliseconds()))}}, body)
	}
	Spec("header/ttl-expires", "discards a message that has outlived its ttl", cites("3.2.1-7").Takes(2*time.Second), func(s *Session) {
		s.Put(withTTL(200*time.Millisecond, "brief"), withTTL(time.Hour, "lasting"))
		s.Sleep(200*time.Millisecond + s.Quiet() + s.Slack())
		s.Holds("only the message whose ttl has not run out", "lasting")
	})

	Spec("header/ttl-reduced", "takes the time for which it held a message off its ttl", cites("3.2.1-8").Takes(2*time.Second), func(s *Session) {
		const ttl, held = 10 * time.Minute, 1500 * time.Millisecond
		s.Put(withTTL(ttl, "aging"))
		s.Sleep(held)
		d := s.Receiver().Take()
		d.Accept()
		got := d.Header().TTL
		s.Require(got.Set && time.Duration(got.Value)*time.Millisecond < ttl, fmt.Sprint("a ttl under ", ttl.Milliseconds()), "%s", d.Message())
	})

	Spec("header/first-acquirer", "does not claim first-acquirer for a message that another link had", cites("3.2.1-9"), func(s *Session) {
		s.Put(textWith(wire.Message{Header: &wire.Header{FirstAcquirer: true}}, "1"))
		s.giveBack(&wire.Released{}).Goodbye()
		d := s.Receiver().Take()
		d.Accept()
		s.Require(!d.Header().FirstAcquirer, "first-acquirer false", "%s", d.Message())
	})
})

var _ = Describe("3.2.3 Message annotations", func() {
	Spec("annotations/propagated", "passes on a message annotation that it does not know", cites("3.2.3-1 3.2.10-2"), func(s *Session) {
		const key = wire.Symbol("x-opt-mqdrill")
		s.On("3.2.10-2")
		m := s.Relay("the message, with the annotation ignored", textWith(wire.Message{MessageAnnotations: note(key, wire.String("kept"))}, "noted")).Message()
		s.On("3.2.3-1")
		s.Require(wire.Equal(m.MessageAnnotations.Get(key), wire.String("kept")), "the annotation "+string(key), "%s", m)
	})
})

var _ = Describe("3.2.4 Properties", func() {
	Spec("properties/all", "passes on every property unaltered", cites("3.2.4-1"), func(s *Session) {
		sent := textWith(wire.Message{Properties: allProperties}, "described")
		d := s.Relay("the message", sent)
		s.Require(bytes.Equal(ofKind(meaning(d.Payload), wire.DescProperties), ofKind(sent, wire.DescProperties)), "the same properties", "%s", d.Message())
	})

	for _, messageID := range []wire.Value{wire.Ulong(1<<64 - 1), wire.Binary{0, 0xff}, wire.String("id")} {
		Spec("properties/message-id-"+messageID.Type().String(), "keeps a message-id that is a "+messageID.Type().String(), cites("3.2.4-1"), func(s *Session) {
			m := s.Relay("the message", textWith(wire.Message{Properties: &wire.Properties{MessageID: messageID}}, "known")).Message()
			s.Require(m.Properties != nil && wire.Equal(m.Properties.MessageID, messageID), "the message-id "+wire.Show(messageID), "%s", m)
		})
	}
})

var _ = Describe("3.2.10 Annotations", func() {
	Spec("annotations/not-understood", "detaches with not-implemented on an unknown annotation that is not optional", cites("3.2.10-3"), func(s *Session) {
		l := s.Ready("")
		d := l.Deliver(textWith(wire.Message{MessageAnnotations: note("x-mqdrill-must-understand", wire.Boolean(true))}, "strange"))
		l.Until(func() bool { return d.State != nil })
		l.Wait(s.Quiet(), func() bool { return false })
		s.Require(l.Detaching != nil && l.Detaching.Error.Is(wire.NotImplemented), "detach with "+string(wire.NotImplemented), "%s; %s", showState(d.State), l.trouble())
	})
})
