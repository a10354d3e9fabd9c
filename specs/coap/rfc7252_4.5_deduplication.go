package coap

import (
	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
)

var _ = describe("RFC 7252, 4.5 Message Deduplication", func() {
	spec("duplicates/confirmable", "runs a duplicated Confirmable POST once, and acknowledges each copy alike",
		cites("RFC7252-4.5-2", "RFC7252-4.5-1").Over(datagrams...), func(s *session) {
			path, p := s.postable()[0], s.login("client")
			request := p.stamp(carrying(coap.POST, path, []byte("once")))
			first, later := p.postTwice(request)
			for _, m := range later {
				s.Expect(m).To(s.beCopyOf(first), "one execution, and the same reply to both copies")
			}
			acknowledgements := func() int { return len(p.logged(0, p.replyTo(request))) }
			s.Await(func() bool { return acknowledgements() > 1 })
			s.Judging("RFC7252-4.5-1")
			s.Expect(acknowledgements()).To(BeNumerically(">=", 2), "an Acknowledgement of each copy")

			s.Step("a new POST shows whether the response tells one run from the next")
			p.drain()
			next := p.post(p.stamp(request))
			if next.Type == coap.ACK {
				next.ID = request.ID
			}
			if digest(&next) == digest(&first) {
				s.Skip("%s answers every POST alike, so a second run would not show: start fixtures.%s with a resource that does not", path, postPaths.Key)
			}
		})

	spec("duplicates/non-confirmable", "runs a duplicated Non-confirmable POST once", cites("RFC7252-4.5-3").Also("RFC7252-4.4-2").Over(datagrams...), func(s *session) {
		path, p := s.postable()[0], s.login("client")
		first, later := p.postTwice(p.stamp(as(coap.NON, carrying(coap.POST, path, []byte("once")))))
		for _, m := range later {
			resent := m.Type == coap.CON && m.ID == first.ID // our Acknowledgement may have been lost
			s.Require(resent, "silence for the second copy", "%s", s.show(m))
		}
	})

	for _, c := range []struct {
		slug, what, id string
		kind           coap.Type
	}{
		{"confirmable", "Confirmable", "RFC7252-4.5-2", coap.CON},
		{"non-confirmable", "Non-confirmable", "RFC7252-4.5-3", coap.NON},
	} {
		clientSpec("client/duplicates/"+c.slug, "acts once on a duplicated "+c.what+" response", cites(c.id).Over(datagrams...), func(s *session) {
			p, request := s.downloading()
			p.acknowledge(request)
			response := p.send(as(c.kind, nextBlock(request)))
			p.write(response)
			// A client that resets a separate response has a spec of its own.
			if _, rejected := p.Within(s.Quiet()/4, both(p.replyTo(response), ofType(coap.RST))); rejected && !p.Has(asksForBlock(2)) {
				s.Idle("took a separate response")
			}
			p.acknowledge(p.blockRequestOrSkip(2))
			p.expectNoRequest(p.stepTime(), "only one request for the next block", asksForBlock(2))
		})
	}
})

func (s *session) beCopyOf(m coap.Message) matcher {
	return s.matcher(s.show(m), func(got coap.Message) bool { return digest(&got) == digest(&m) })
}

// post sends a stamped POST that is not on trial.
func (p *peer) post(request coap.Message) coap.Message {
	path := request.Options.Target()
	got, came := p.exchange(request)
	p.s.Assume(got.Code.IsResponse(), "a response to POST "+path, "%s", p.Seen(got, came))
	p.s.posted(path, got)
	return got
}

// postTwice sends a stamped POST again once it is answered. It returns that answer, and the responses that came after the second copy.
func (p *peer) postTwice(request coap.Message) (first coap.Message, later []coap.Message) {
	s, began := p.s, p.s.Now()
	first = p.post(request)
	took, before := s.Now()-began, len(p.log)
	p.write(request)
	s.Sleep(s.Quiet() + took)
	for _, l := range p.log[before:] {
		m := l.Packet
		if !responseTo(request)(m) {
			continue
		}
		later = append(later, m)
		if m.Code == coap.Created && digest(&m) != digest(&first) {
			s.posted(request.Options.Target(), m)
		}
	}
	return first, later
}
