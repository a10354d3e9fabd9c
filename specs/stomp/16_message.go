package stomp

import (
	"strconv"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/stomp"
)

var _ = describe("MESSAGE", func() {
	spec("message/headers", "gives a MESSAGE a destination and a message-id", cites("STOMP-message-1", "STOMP-message-3"), func(s *session) {
		s.workingRoute() // the monitor judges them
	})

	spec("message/same-destination", "writes a MESSAGE's destination as its SEND did", cites("STOMP-message-2"), func(s *session) {
		r := s.route()
		s.Expect(r.deliver("text")).To(haveHeader(stomp.HeaderDestination, r.name))
	})

	spec("message/unique-ids", "gives each message an id of its own, whoever sent it", cites("STOMP-message-4"), func(s *session) {
		r := s.route()
		var seen []string
		for i := range 4 {
			if i == 2 {
				r.sender = s.login("second sender")
			}
			id, ok := r.deliver("m" + strconv.Itoa(i)).Lookup(stomp.HeaderMessageID)
			s.Assume(ok, "a message-id", "a MESSAGE without one")
			s.Expect(id).NotTo(BeElementOf(seen), "a new message-id")
			seen = append(seen, id)
		}
	})

	spec("message/subscription", "names the right one of two subscriptions", cites("STOMP-message-5"), func(s *session) {
		first := s.route()
		second := route{s.queue(), first.sender, first.subscriber}
		second.subscriber.prepare(second.subscribeFrame("other"))
		s.Expect(second.deliver("two")).To(haveHeader(stomp.HeaderSubscription, "other"))
		s.Expect(first.deliver("one")).To(haveHeader(stomp.HeaderSubscription, "0"))
	})

	for _, mode := range []string{stomp.AckClient, stomp.AckIndividual} {
		spec("message/ack-header/"+mode, "gives a MESSAGE an ack header in "+mode+" mode", cites("STOMP-message-6"), func(s *session) {
			s.route(stomp.HeaderAck, mode).deliver("text") // the monitor judges it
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
		spec("message/body/"+c.slug, "delivers "+c.what+" unchanged", cites("STOMP-message-7"), func(s *session) {
			r := s.route()
			r.sender.prepare(r.sendFrame("plain"))
			r.subscriber.Get("a plain message", is(stomp.Message))
			send := r.sendFrame(c.body).Set(stomp.HeaderContentType, "application/octet-stream").Without(c.without...)
			s.Expect(r.expectDelivery(send)).To(haveBody(send.Body))
		})
	}
})
