package stomp

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

func subscriptionSpecs() {
	every.Spec("send/user-headers", "passes on the application's headers, an empty one too", specs.Cites("STOMP-send-2"), func(s *Session) {
		m := s.ProvenRoute().carryHeaders("colour", "red", "x-size", "10", "empty", "")
		s.sameHeader(m, "colour", "red")
		s.sameHeader(m, "x-size", "10")
		s.sameHeader(m, "empty", "")
	})

	every.Spec("subscribe/delivers", "delivers what is sent to a subscribed destination", specs.Cites("STOMP-subscribe-2"), func(s *Session) {
		r := s.Route()
		r.From.Prepare(r.Send("one"), r.Send("two"))
		r.To.Gets("both messages", "one", "two")
	})

	every.Spec("subscribe/lossy-link", "delivers every message across a link that loses and reorders segments", specs.Cites("STOMP-subscribe-2"), func(s *Session) {
		link, _ := netem.ParseLink("lossy")
		s.Impair(link)
		r := s.Route()
		var texts []string
		for i := range 8 {
			texts = append(texts, strconv.Itoa(i)+strings.Repeat(".", 500*i))
			r.From.Write(r.Send(texts[i]))
		}
		r.To.Gets("all 8 messages, whole", texts...)
	})

	only10 := writer{Suite10}
	only10.Spec("subscribe/without-id", "delivers to a subscription that has no id", specs.Cites("STOMP-subscribe-2"), func(s *Session) {
		r := Route{s.Queue(), s.Login("sender"), s.Login("subscriber")}
		r.To.Do(r.Subscribe("").Without(stomp.HeaderID))
		r.Carry(r.Send("text"))
	})

	only10.Spec("subscribe/body-ignored", "ignores the body of a SUBSCRIBE", specs.Cites("STOMP-subscribe-4"), func(s *Session) {
		r := s.ProvenRoute()
		r.Queue = s.Queue()
		r.To.Do(r.Subscribe("1").WithBody([]byte("ignored")))
		r.Carry(r.Send("text"))
	})

	every.Spec("subscribe/id-scope", "lets two connections use the same subscription id", specs.Cites("STOMP-subscribe-id-2"), func(s *Session) {
		r := s.ProvenRoute()
		other := s.Queue()
		r.From.Do(other.Subscribe("0"))
		r.To.Prepare(other.Send("back"), r.Send("forth"))
		r.From.Gets("each connection's own message", "back")
		r.To.Gets("each connection's own message", "forth")
	})

	every.Spec("unsubscribe/by-id", "ends that subscription and no other", specs.Cites("STOMP-unsubscribe-3"), func(s *Session) {
		s.ProvenRoute().endsWith(stomp.New(stomp.Unsubscribe, stomp.HeaderID, "0"))
	})

	only10.Spec("unsubscribe/by-destination", "ends a subscription that is named by its destination", specs.Cites("STOMP-unsubscribe-3"), func(s *Session) {
		r := Route{s.Queue(), s.Login("sender"), s.Login("subscriber")}
		r.To.Prepare(r.Subscribe("").Without(stomp.HeaderID))
		r.Pass("plain")
		r.endsWith(stomp.New(stomp.Unsubscribe, stomp.HeaderDestination, r.Name))
	})
}

func messageSpecs() {
	every.Spec("message/headers", "gives a MESSAGE a destination and a message-id", specs.Cites("STOMP-message-1", "STOMP-message-3"), func(s *Session) {
		s.ProvenRoute() // the monitor judges them
	})

	every.Spec("message/same-destination", "writes a MESSAGE's destination as its SEND did", specs.Cites("STOMP-message-2"), func(s *Session) {
		r := s.Route()
		s.sameHeader(r.Pass("text"), stomp.HeaderDestination, r.Name)
	})

	every.Spec("message/unique-ids", "gives each message an id of its own, whoever sent it", specs.Cites("STOMP-message-4"), func(s *Session) {
		r := s.Route()
		seen := map[string]bool{}
		for i := range 4 {
			if i == 2 {
				r.From = s.Login("second sender")
			}
			id, ok := r.Pass("m" + strconv.Itoa(i)).Lookup(stomp.HeaderMessageID)
			if !ok {
				s.Inconclusive("a MESSAGE has no message-id")
			}
			s.Require(!seen[id], "a new message-id", "%s again", codec.Brief(id))
			seen[id] = true
		}
	})

	every.Spec("message/subscription", "names the right one of two subscriptions", specs.Cites("STOMP-message-5"), func(s *Session) {
		first := s.Route()
		second := Route{s.Queue(), first.From, first.To}
		second.To.Prepare(second.Subscribe("other"))
		s.sameHeader(second.Pass("two"), stomp.HeaderSubscription, "other")
		s.sameHeader(first.Pass("one"), stomp.HeaderSubscription, "0")
	})

	for _, mode := range []string{stomp.AckClient, stomp.AckIndividual} {
		every.Spec("message/ack-header/"+mode, "gives a MESSAGE an ack header in "+mode+" mode", specs.Cites("STOMP-message-6"), func(s *Session) {
			s.Route(stomp.HeaderAck, mode).Pass("text") // the monitor judges it
		})
	}

	for _, c := range []struct {
		slug, what, body string
		without          []string
	}{
		{"empty", "an empty body", "", nil},
		{"uncounted", "a body with blank lines and no content-length", "\n\nk:v\n\n text \n", []string{stomp.HeaderContentLength}},
		{"binary", "a body of every byte but NUL", everyByte(1), nil},
		{"long", "a body of 60 KiB", strings.Repeat("0123456789", 6<<10), nil},
	} {
		every.Spec("message/body/"+c.slug, "delivers "+c.what+" unchanged", specs.Cites("STOMP-message-7"), func(s *Session) {
			r := s.Route()
			r.From.Prepare(r.Send("plain"))
			if _, ok := r.To.Await(is(stomp.Message)); !ok {
				s.Inconclusive("a plain message was not delivered: %s", r.To.Silence())
			}
			send := r.Send(c.body).Set(stomp.HeaderContentType, "application/octet-stream").Without(c.without...)
			s.sameBody(r.Carry(send), send.Body)
		})
	}

	every.Spec("receipt/id", "repeats the receipt header's value as receipt-id", specs.Cites("STOMP-receipt-2", "STOMP-receipt-1"), func(s *Session) {
		s.Judging("STOMP-receipt-2")
		c := s.Login("client")
		c.echoes("007")
		c.echoes("a b/" + strings.Repeat("c", 100))
	})

	every.Spec("receipt/after-leaving", "goes on to process a SEND whose client has gone", specs.Cites("STOMP-receipt-4"), func(s *Session) {
		r := s.ProvenRoute()
		// The RECEIPT of the last frame shows that those before it were received.
		r.From.Write(r.Send("one"), r.Send("two"))
		r.From.Prepare(in(stomp.Begin, "t"))
		r.From.Cut()
		r.To.Gets("both messages", "one", "two")
	})
}

// endsWith fails the spec unless an UNSUBSCRIBE ends the route's subscription and no other.
func (r Route) endsWith(unsubscribe stomp.Frame) {
	other := r.To.s.Queue()
	r.To.Prepare(other.Subscribe("1"))
	late := []stomp.Frame{r.Send("late")}
	if slices.Contains(r.headers, "auto-delete") {
		// The queue would go with its last subscriber. Another one keeps it, and takes its turn at the messages.
		r.To.s.Login("bystander").Prepare(r.Subscribe("0"))
		late = slices.Repeat(late, 4)
	}
	r.To.Do(unsubscribe)
	r.To.Ping() // in 1.0, its own RECEIPT says only that it came
	r.From.Prepare(append(late, other.Send("marker"))...)
	r.To.Gets("the other subscription going on", "marker")
	r.To.GetsNone("nothing more from the subscription", "late")
}
