package coap

import (
	"bytes"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// acknowledges sends a stamped Confirmable request, and fails the spec unless it is acknowledged.
func (p *Peer) acknowledges(m coap.Message) coap.Message {
	got, ok := p.Confirm(m)
	if other, came := p.Take(func(got coap.Message) bool { return got.Type.IsReply() || responseTo(m)(got) }); !ok && came {
		p.s.Fail("an Acknowledgement with the request's Message ID", "%s, for Message ID %d", p.s.show(other), m.ID)
	}
	p.s.Require(ok && got.Type == coap.ACK, "an Acknowledgement", "%s", p.outcome(got, ok))
	return p.screened(got)
}

// answersLater checks that a fixture answers as the profile says.
func (s *Session) answersLater(path string, answer coap.Message) {
	if answer.Type == coap.ACK && answer.Code != coap.Empty {
		s.Skip("%s answers at once: set fixtures.%s in a profile: %s", path, separatePath.Key, separatePath.Help)
	}
}

// repost is a POST that was sent twice under one Message ID.
type repost struct {
	*Peer
	path           string
	request, first coap.Message
	// later are the responses that came after the second copy.
	later []coap.Message
}

// post sends a stamped POST that is not on trial.
func (p *Peer) post(path string, request coap.Message) coap.Message {
	got, ok := p.Exchange(request)
	if !ok || !got.Code.IsResponse() {
		p.s.Inconclusive("POST %s: %s", path, p.outcome(got, ok))
	}
	p.s.posted(path, got)
	return got
}

func (s *Session) postTwice(kind coap.Type) repost {
	r := repost{path: s.postable()[0], Peer: s.Client()}
	r.request = r.Stamp(as(kind, carrying(coap.POST, r.path, []byte("once"))))
	began := s.Now()
	r.first = r.post(r.path, r.request)
	took, before := s.Now()-began, len(r.log)
	r.Write(r.request)
	s.Sleep(s.Quiet() + took)
	for _, l := range r.log[before:] {
		if m := l.Packet; responseTo(r.request)(m) {
			if r.later = append(r.later, m); m.Code == coap.Created && digest(&m) != digest(&r.first) {
				s.posted(r.path, m)
			}
		}
	}
	return r
}

// showsEachRun posts once more, as a new request, and reports whether the response tells that run from the first.
func (r repost) showsEachRun() bool {
	r.Waiting = nil
	got := r.post(r.path, r.Stamp(r.request))
	if got.Type == coap.ACK {
		got.ID = r.request.ID
	}
	return digest(&got) != digest(&r.first)
}

var _ = Describe("RFC 7252, 4.2 Messages Transmitted Reliably", func() {
	Spec("reliability/message-ids", "acknowledges any Message ID, in any order", datagrams("RFC7252-4.2-1", "RFC7252-4.2-3", "RFC7252-4.4-1").Tolerant(),
		func(s *Session) {
			p := s.Client()
			for _, id := range []uint16{0xffff, 0, 0x1234, 0x1233, 0x00ff} {
				m := p.Stamp(get(s.anyPath()))
				m.ID = id
				p.acknowledges(m)
			}
		})

	for _, c := range []struct {
		slug, title string
		ids         []string
		lost        netem.Aim
	}{
		{"lost-request", "serves a request whose first transmission was lost", []string{"RFC7252-4.2-1"}, netem.From(codec.Client, "CON")},
		{"lost-ack", "acknowledges again when its Acknowledgement was lost", []string{"RFC7252-4.5-1"}, netem.From(codec.Server, "ACK")},
	} {
		Spec("reliability/"+c.slug, c.title, datagrams(c.ids...).Covers(etsi("CORE_15")...).Takes(3*time.Second).Tolerant(), func(s *Session) {
			s.setup().Prepare(get(s.anyPath()))
			p := s.Client(netem.Drop(c.lost))
			p.acknowledges(p.Stamp(get(s.anyPath())))
		})
	}

	for _, c := range []struct{ slug, title, id, scheme string }{
		{"rebinding", "answers at the new port when a client's address changes, and takes it for a new endpoint", "RFC7252-5.3.2-1", "coap"},
		{"new-session", "answers in the new DTLS session when a client starts one, and takes it for a new endpoint", "RFC7252-9.1.2-1", "coaps"},
	} {
		Spec("reliability/"+c.slug, c.title, cites(c.id).Over(c.scheme), func(s *Session) {
			old, moved := s.connect("old port"), s.connect("new port")
			moved.lastID = old.lastID
			old.Prepare(get(s.anyPath()))
			m := moved.Stamp(get(s.anyPath()))
			got, ok := moved.Exchange(m)
			if stray, came := old.Take(responseTo(m)); came {
				s.Fail("the response at the port that asked", "%s at the old port", s.show(stray))
			}
			s.Require(ok && bytes.Equal(got.Token, m.Token), "a response of its own to the request from the new port", "%s", moved.outcome(got, ok))
		})
	}
})

var _ = Describe("RFC 7252, 4.5 Message Deduplication", func() {
	Spec("duplicates/confirmable", "runs a duplicated Confirmable POST once, and acknowledges each copy alike",
		datagrams("RFC7252-4.5-2", "RFC7252-4.5-1"), func(s *Session) {
			r := s.postTwice(coap.CON)
			for _, m := range r.later {
				s.Require(digest(&m) == digest(&r.first), "one execution, and the same reply to both copies", "%s, and then %s", s.show(r.first), s.show(m))
			}
			acknowledged := len(r.logged(0, r.replyTo(r.request))) > 1
			if s.Check("RFC7252-4.5-1", acknowledged, "an Acknowledgement of each copy", "only one") && !r.showsEachRun() {
				s.Skip("%s answers every POST alike, so a second run would not show: start fixtures.%s with a resource that does not", r.path, postPaths.Key)
			}
		})

	Spec("duplicates/non-confirmable", "runs a duplicated Non-confirmable POST once", datagrams("RFC7252-4.5-3"), func(s *Session) {
		r := s.postTwice(coap.NON)
		for _, m := range r.later {
			resent := m.Type == coap.CON && m.ID == r.first.ID // our Acknowledgement may have been lost
			s.Require(resent, "silence for the second copy", "%s", s.show(m))
		}
	})
})

var _ = Describe("RFC 7252, 5.2.2 Separate Responses", func() {
	slow := 6 * time.Second
	Spec("separate/confirmable", "sends the response apart, with the token, after an Empty Acknowledgement",
		datagrams("RFC7252-5.2.2-1", "RFC7252-5.3.1-1").Covers(etsi("CORE_09", "CORE_11")...).Takes(slow), func(s *Session) {
			path := s.separate()
			p := s.Client()
			m := p.Stamp(get(path))
			s.answersLater(path, p.acknowledges(m))
			got, ok := p.Await(func(got coap.Message) bool { return got.Code.IsResponse() })
			s.Check("RFC7252-5.2.2-1", got.Type != coap.ACK, "a Confirmable or Non-confirmable response", "%s", s.show(got))
			s.Judging("RFC7252-5.3.1-1")
			s.Require(ok && responseTo(m)(got), "a response with the request's token", "%s", p.outcome(got, ok))
		})

	Spec("separate/repeated-request", "answers a repeated request with another Empty Acknowledgement, before and after the response",
		datagrams("RFC7252-5.2.2-1", "RFC7252-4.2-13").Covers(etsi("CORE_16")...).Takes(slow), func(s *Session) {
			path := s.separate()
			p := s.Client()
			m := p.Stamp(get(path))
			first, ok := p.Confirm(m)
			if !ok {
				s.Inconclusive("GET %s was not acknowledged", path)
			}
			s.answersLater(path, first)
			s.Step("as if that Acknowledgement were lost")
			p.Write(m)
			if _, ok := p.Await(responseTo(m)); !ok {
				s.Inconclusive("no response came to GET %s", path)
			}
			s.Sleep(s.Quiet())
			p.Waiting = nil
			s.Judging("RFC7252-4.2-13")
			p.acknowledges(m)
		})

	Spec("separate/non-confirmable", "answers a slow Non-confirmable request without acknowledging it",
		datagrams("RFC7252-4.3-2").Covers(etsi("CORE_17")...).Takes(slow), func(s *Session) {
			path := s.separate()
			s.Client().Prepare(as(coap.NON, get(path)))
			s.witnessed("RFC7252-4.3-2")
		})
})
