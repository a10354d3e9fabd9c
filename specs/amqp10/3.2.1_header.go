package amqp10

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	. "github.com/onsi/gomega"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/specs"
)

// priorityLevels sends messages of priorities 0 to 11 to a queue, and returns the levels that their order shows, lowest first.
func (s *session) priorityLevels() (levels [][]int) {
	const count = 12
	var payloads [][]byte
	for p := range count {
		payloads = append(payloads, textWith(wire.Message{Header: &wire.Header{Priority: wire.Some(uint8(p))}}, strconv.Itoa(p)))
	}
	s.put(payloads...)
	l := s.receiver()
	l.Grant(count)
	// Within a level messages keep their order, so each step down starts a lower one.
	for range count {
		d := l.expectMessage("a message of each priority")
		d.accept()
		p, _ := strconv.Atoi(d.body())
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

func withTTL(ttl time.Duration, body string) []byte {
	return textWith(wire.Message{Header: &wire.Header{TTL: wire.Some(uint32(ttl.Milliseconds()))}}, body)
}

var _ = describe("3.2.1 Header", func() {
	spec("header/defaults", "treats a message without a header as not durable, of priority 4 and without ttl", cites("AMQP10-3.2.1-1 AMQP10-3.2.1-10"), func(s *session) {
		s.Judging("AMQP10-3.2.1-1")
		h := s.route().expectRelayed(text("plain")).header()
		s.CheckThat("AMQP10-3.2.1-10", h.DeliveryCount).To(BeEquivalentTo(0), "the delivery-count of a first delivery")
		// A node may have defaults of its own for durability and ttl; none is known to have one for priority.
		s.Expect(h.Priority.Or(wire.DefaultPriority)).To(BeEquivalentTo(wire.DefaultPriority), "the default priority")
	})

	spec("header/durable", "keeps a durable message over a restart, or refuses it with precondition-failed", cites("AMQP10-3.2.1-3").Also("AMQP10-3.2.1-2").Alone(), func(s *session) {
		s.CanRestart()
		l := s.sender(attaching(durable))
		d := l.send(textWith(wire.Message{Header: &wire.Header{Durable: true}}, "kept"))
		if wire.KindOf(d.tryOutcome()) != wire.DescAccepted {
			s.Expect(d).To(SatisfyAny(beRejectedWith(wire.PreconditionFailed), haveLink(beDetachedWith(wire.PreconditionFailed))), "accepted, or refused")
			s.Note("it refuses durable messages")
			return
		}
		l.peer.disconnect()
		s.Restart()
		s.Judging("AMQP10-3.2.1-2 AMQP10-3.2.1-3")
		kept := s.receiver(attaching(durable)).expectTaken("the message that it had accepted as durable")
		kept.accept()
		s.CheckThat("AMQP10-3.2.1-2", kept).To(haveBody("kept"))
	})

	for _, kind := range []struct {
		slug, title string
		traits      specs.Traits
		few         bool
	}{
		{"few", "maps priorities onto fewer than ten levels around 4 and 5", cites("AMQP10-3.2.1-4 AMQP10-3.2.1-5").Against("three-priorities"), true},
		{"many", "maps priorities onto ten levels or more from 0 up", cites("AMQP10-3.2.1-4 AMQP10-3.2.1-6"), false},
	} {
		spec("header/priority-"+kind.slug+"-levels", kind.title, kind.traits, func(s *session) {
			levels := s.priorityLevels()
			if kind.few != (len(levels) < 10) {
				s.NA("the queue has %d priority levels", len(levels))
			}
			s.Expect(fmt.Sprint(levels)).To(Equal(fmt.Sprint(standardLevels(len(levels)))), "the standard's levels")
		})
	}

	spec("header/ttl-expires", "discards a message that has outlived its ttl", cites("AMQP10-3.2.1-7").Takes(2*time.Second), func(s *session) {
		const ttl = 200 * time.Millisecond
		s.put(withTTL(ttl, "brief"), withTTL(time.Hour, "lasting"))
		s.Sleep(ttl + s.Quiet() + s.Slack())
		s.expectQueued("only the message whose ttl has not run out", "lasting")
	})

	spec("header/ttl-reduced", "takes the time for which it held a message off its ttl", cites("AMQP10-3.2.1-8").Takes(2*time.Second), func(s *session) {
		const ttl, held = 10 * time.Minute, 1500 * time.Millisecond
		s.put(withTTL(ttl, "aging"))
		s.Sleep(held)
		d := s.receiver().expectTaken("the message, whose ttl has not run out")
		d.accept()
		s.Expect(d).To(haveMessage(fmt.Sprint("a ttl under ", ttl.Milliseconds()), func(m *wire.Message) bool {
			return m.Header != nil && m.Header.TTL.Set && int64(m.Header.TTL.Value) < ttl.Milliseconds()
		}))
	})

	spec("header/first-acquirer", "does not claim first-acquirer for a message that another link had", cites("AMQP10-3.2.1-9"), func(s *session) {
		s.put(textWith(wire.Message{Header: &wire.Header{FirstAcquirer: true}}, "1"))
		s.settleFirst(&wire.Released{}).peer.disconnect()
		d := s.receiver().take()
		d.accept()
		s.Expect(d.header().FirstAcquirer).To(BeFalse(), "first-acquirer false")
	})
})
