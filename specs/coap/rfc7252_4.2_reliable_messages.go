package coap

import (
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
)

var _ = describe("RFC 7252, 4.2 Messages Transmitted Reliably", func() {
	spec("reliability/message-ids", "acknowledges any Message ID, in any order",
		cites("RFC7252-4.2-1", "RFC7252-4.2-3", "RFC7252-4.4-1").Over(datagrams...).Tolerant(), func(s *session) {
			p := s.login("client")
			for _, id := range []uint16{0xffff, 0, 0x1234, 0x1233, 0x00ff} {
				m := p.stamp(get(s.anyPath()))
				m.ID = id
				p.expectAcknowledgement(m)
			}
		})

	for _, c := range []struct {
		slug, title, id string
		lost            netem.Aim
	}{
		{"lost-request", "serves a request whose first transmission was lost", "RFC7252-4.2-1", netem.From(codec.Client, "CON")},
		{"lost-ack", "acknowledges again when its Acknowledgement was lost", "RFC7252-4.5-1", netem.From(codec.Server, "ACK")},
	} {
		spec("reliability/"+c.slug, c.title, cites(c.id).Over(datagrams...).Covers("TD_COAP_CORE_15").Takes(3*time.Second).Tolerant(), func(s *session) {
			s.setup().ping()
			p := s.login("client", netem.Drop(c.lost))
			p.expectAcknowledgement(p.stamp(get(s.anyPath())))
		})
	}

	for _, c := range []struct{ slug, title, id, scheme string }{
		{"rebinding", "answers at the new port when a client's address changes, and takes it for a new endpoint", "RFC7252-5.3.2-1", "coap"},
		{"new-session", "answers in the new DTLS session when a client starts one, and takes it for a new endpoint", "RFC7252-9.1.2-1", "coaps"},
	} {
		spec("reliability/"+c.slug, c.title, cites(c.id).Over(c.scheme), func(s *session) {
			old, moved := s.login("old port"), s.login("new port")
			moved.lastID = old.lastID
			old.ping()
			s.Step("a new request with the same Message ID, from the new port")
			m := moved.stamp(get(s.anyPath()))
			got, came := moved.exchange(m)
			stray, strayed := old.Take(responseTo(m))
			s.Require(!strayed, "the response at the port that asked", "%s at the old port", s.show(stray))
			s.Require(responseTo(m)(got), "a response of its own to the request from the new port", "%s", moved.Seen(got, came))
		})
	}
})
