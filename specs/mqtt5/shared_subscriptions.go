package mqtt5

import (
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

// share returns the filter of a shared subscription to the spec's topic.
func share(s *session, group string) string {
	return mqtt.SharePrefix + s.Name(group) + "/" + s.Topic()
}

func member(s *session, label, group string, qos mqtt.QoS, opts ...shared.Option) *peer {
	s.Uses(featureShared)
	return s.Subscriber(label, share(s, group), qos, opts...)
}

// chosen returns a member that holds a message which it has not acknowledged, and a second member that joined after that.
func chosen(s *session, qos mqtt.QoS, opts ...shared.Option) (first *peer, m *mqtt.Publish, second *peer) {
	first = member(s, "first", "g", qos, append(opts, shared.Manual)...)
	s.Client("pub").Publish(s.Topic(), qos, "job")
	m = first.GetMessage("job")
	return first, m, member(s, "second", "g", qos)
}

// expectNotPassedOn requires that the last member, who does get new messages, is not given the old one.
func expectNotPassedOn(s *session, last *peer, acceptable string) {
	s.Settle()
	s.Client("again").Publish(s.Topic(), mqtt.QoS1, "next job")
	last.GetMessage("next job")
	last.ExpectNone(acceptable, "job")
}

// dealOut publishes to a group of two, who answer each message with code. It returns what each got, and whether that is everything.
func dealOut(s *session, code mqtt.Code) (got [2][]string, all bool) {
	members := []*peer{member(s, "first", "g", mqtt.QoS1, shared.Manual), member(s, "second", "g", mqtt.QoS1, shared.Manual)}
	pub, sent := s.Client("pub"), numbered(4)
	for _, payload := range sent {
		pub.Publish(s.Topic(), mqtt.QoS1, payload)
	}
	collect := func() bool {
		for i, c := range members {
			for _, m := range c.Messages() {
				if got[i] = append(got[i], string(m.Payload)); m.QoS == mqtt.QoS1 {
					c.Send(&mqtt.Ack{Kind: mqtt.PUBACK, ID: m.ID, Code: code})
				}
			}
		}
		return !slices.ContainsFunc(sent, func(p string) bool { return !slices.Contains(got[0], p) && !slices.Contains(got[1], p) })
	}
	s.Await(collect)
	s.Settle()
	all = collect()
	return got, all
}

var _ = book.Describe("4.8.2 Shared subscriptions", func() {
	book.Spec("shared/delivered", "gives each message to one of the members", cites("4.5.0-1"), func(s *session) {
		got, all := dealOut(s, mqtt.Success)
		s.Require(all, "each message at one of the members", "%v and %v", got[0], got[1])
		s.Note("the members got %d and %d messages", len(got[0]), len(got[1]))
	})

	// That a message goes to one member only is said without a MUST. That a refused one goes to no other has one.
	book.Spec("shared/one-member-each", "gives no message to two members that both refuse it", cites("4.8.2-6"), func(s *session) {
		got, all := dealOut(s, mqtt.UnspecifiedError)
		twice := slices.ContainsFunc(got[0], func(p string) bool { return slices.Contains(got[1], p) })
		if s.Require(!twice, "no message at both members", "%v and %v", got[0], got[1]); !all {
			s.Inconclusive("not every message reached a member: %v and %v", got[0], got[1])
		}
	})

	book.Spec("shared/groups-are-independent", "gives a copy to each group, and to each plain subscriber", cites("4.5.0-1"), func(s *session) {
		all := []*peer{member(s, "first", "g", mqtt.QoS0), member(s, "second", "h", mqtt.QoS0), s.Subscriber("plain", s.Topic(), mqtt.QoS0)}
		s.Client("pub").Publish(s.Topic(), mqtt.QoS0, "to all")
		for _, c := range all {
			c.ExpectMessage("to all")
		}
	})

	book.Spec("shared/granted-qos", "delivers at the QoS granted to the chosen member", cites("4.8.2-3"), func(s *session) {
		low, pub := member(s, "low", "g", mqtt.QoS0), s.Client("pub")
		pub.Publish(s.Topic(), mqtt.QoS1, "lowered")
		s.Require(low.GetMessage("lowered").QoS == mqtt.QoS0, "QoS 0, as was granted", "a higher QoS")
		high := member(s, "high", "g", mqtt.QoS1)
		low.Unsubscribe(share(s, "g"))
		pub.Publish(s.Topic(), mqtt.QoS1, "kept")
		s.Require(high.GetMessage("kept").QoS == mqtt.QoS1, "QoS 1, as was granted", "another QoS")
	})

	book.Spec("shared/qos2-resumed", "finishes a QoS 2 delivery with the member that was cut off", cites("4.8.2-4"), func(s *session) {
		first, m, second := chosen(s, mqtt.QoS2, shared.Persistent)
		first.Vanish()
		second.ExpectNone("the message to wait for the member that it was sent to", "job")
		again := first.Resume().ExpectMessage("job")
		s.Require(again.ID == m.ID, fmt.Sprint("the message under its identifier, ", m.ID), "%s", mqtt.V5.Summary(again))
	})

	book.Spec("shared/qos2-abandoned", "gives no other member a QoS 2 message whose session has ended", cites("4.8.2-5"), func(s *session) {
		first, _, second := chosen(s, mqtt.QoS2)
		grantedExpiry(s, first, 0, 0)
		first.Vanish()
		expectNotPassedOn(s, second, "no second delivery of a QoS 2 message")
	})

	for _, qos := range []mqtt.QoS{mqtt.QoS1, mqtt.QoS2} {
		book.Spec(fmt.Sprint("shared/refused/qos", qos), "gives no other member a message that one has refused", cites("4.8.2-6"), func(s *session) {
			first, m, second := chosen(s, qos)
			first.Send(&mqtt.Ack{Kind: shared.AnswerTo(qos), ID: m.ID, Code: mqtt.UnspecifiedError})
			first.Unsubscribe(share(s, "g"))
			expectNotPassedOn(s, second, "a refused message to be dropped")
		})
	}

	book.Spec("shared/no-local", "closes the connection on No Local in a shared subscription", refuses("3.8.3-4"), func(s *session) {
		c := member(s, "client", "sound", mqtt.QoS0)
		c.Send(&mqtt.Subscribe{ID: c.NextID(), Filters: []mqtt.Subscription{{Filter: share(s, "g"), NoLocal: true}}})
		expectRefusal(s, c, "No Local on a shared subscription", mqtt.ProtocolError)
	})

	for _, c := range []struct {
		name, what, enforced string
		filter               func(*session) string
	}{
		{"empty-name", "an empty ShareName", "4.8.2-1", func(s *session) string { return "/" + s.Topic() }},
		{"wildcard-name", "a wildcard in the ShareName", "4.8.2-2", func(s *session) string { return "+/" + s.Topic() }},
		{"no-filter", "a ShareName with no filter after it", "4.8.2-2", func(s *session) string { return s.Name("g") }},
	} {
		book.Spec("shared/"+c.name, "does not grant "+c.what, refuses(c.enforced), func(s *session) {
			request := &mqtt.Subscribe{Filters: []mqtt.Subscription{{Filter: mqtt.SharePrefix + c.filter(s)}}}
			expectDeclined(s, member(s, "client", "sound", mqtt.QoS0), request, c.what)
		})
	}
})
