package jt808

import (
	"bytes"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
)

// gapWindow is how long we give a receiver to ask for a sub-package, which it need not do.
const gapWindow = 10 * time.Second

const edition2013 = "edition-2013"

// withoutSecond sends a long message whose second sub-package is lost.
func (p *peer) withoutSecond(m message) {
	p.s.Step("sub-package 2 of %d is lost", len(m))
	p.transmit(slices.Delete(slices.Clone(m), 1, 2))
}

func (s *Session) picture(p *peer) message {
	jpeg := slices.Concat([]byte{0xff, 0xd8}, make([]byte, 1200), []byte{0xff, 0xd9})
	return p.compose(&jt808.MediaUpload{Media: 1 + s.Rand.Uint32N(1<<30), Event: 1, Channel: 1, Position: s.location().Position, Data: jpeg}, 512)
}

// asksFor requires that a request for sub-packages covers the second, and no more than were sent.
func (s *Session) asksFor(l letter, m message) {
	s.Require(slices.Contains(wanted(l), 2) && slices.Min(wanted(l)) >= 1 && int(slices.Max(wanted(l))) <= len(m),
		"a request for sub-package 2", "one for %v", wanted(l))
}

var _ = Describe("7.9.2 Media upload", func() {
	Spec("media/confirmed", "confirms a media upload", cites("7.9.2-1 8.52-1"), func(s *Session) {
		p := s.login()
		s.judging("7.9.2-1")
		m := s.picture(p)
		l := p.expect(m)
		if g := l.General(); g != nil && (g.Result == jt808.Unsupported || g.Result == jt808.Failure) {
			s.NA("the platform does not take the upload: %s", l)
		} else if g != nil {
			l, _ = p.within(s.Patience(), is(jt808.IDMediaResponse))
		}
		r, ok := l.Body.(*jt808.MediaResponse)
		s.Require(ok, "a media response", "only general responses")
		s.Require(bytes.HasPrefix(m[0].Data, jt808.EncodeBody(s.edition, r)) && len(r.Packages) == 0, "a confirmation of our media ID",
			"media ID %d, asking for %v", r.Media, r.Packages)
	})

	Spec("loss/media-package", "asks for the missing sub-package of a media upload", cites("7.9.2-1").CleanLink().Takes(5*time.Second), func(s *Session) {
		p := s.login()
		m := s.picture(p)
		p.withoutSecond(m)
		l, ok := p.within(s.Patience(), func(l letter) bool {
			return l.ID == jt808.IDMediaResponse || l.Resend() != nil || p.answers(m)(l) && !succeeded(l)
		})
		s.Require(ok, "a request for sub-package 2", "%s", p.Silence())
		if l.General() != nil {
			s.NA("the platform does not take the upload: %s", l)
		}
		s.asksFor(l, m)
		p.transmit(m[1:2])
		_, ok = p.within(s.Patience(), func(l letter) bool { return l.ID == jt808.IDMediaResponse && len(wanted(l)) == 0 })
		s.Require(ok, "a confirmation, now that the upload is whole", "%s", p.Silence())
	})
})

// partialSuccess shows that the target does not confirm, once for all, a message that it has only part of.
func partialSuccess(s *Session, p *peer) {
	if s.edition != jt808.Edition2013 {
		s.NA("7.12 is in the 2013 edition only")
	}
	m := p.long()
	p.withoutSecond(m)
	answers := func(l letter) bool { return p.answers(m)(l) || l.Resend() != nil }
	if len(p.count(2, 3*s.Quiet(), answers)) == 1 && len(p.count(2, gapWindow, answers)) == 1 {
		l, _ := p.Take(answers)
		s.Require(l.Resend() != nil || !succeeded(l), "a response to each sub-package, a failure, a resend request or silence", "only %s", l)
	}
	p.Waiting = nil
	if _, ok := p.try(p.compose(p.sized(jt808.MaxBody+1), 400)); !ok {
		s.Inconclusive("a whole message in sub-packages gets no answer either: %s", p.Silence())
	}
}

// firstPackage waits for the terminal to start a long message.
func (s *Session) firstPackage(p *peer) letter {
	first, ok := p.within(s.returnWait(), func(l letter) bool { return l.part() && l.Index == 1 })
	if !ok {
		s.Idle("sent sub-packages")
	}
	return first
}

func (s *Session) nextPackage(p *peer, first letter, index uint16) letter {
	l, ok := p.within(s.Patience(), func(l letter) bool { return l.ID == first.ID && l.Total == first.Total && l.Index == index })
	if !ok {
		s.Inconclusive("sub-package %d of %d did not come: %s", index, first.Total, p.Silence())
	}
	return l
}

var _ = Describe("7.12 Sub-packaged messages", func() {
	const title = "does not confirm a message that lacks a sub-package"
	Spec("loss/partial-success", title, cites("7.12-2").CleanLink(), func(s *Session) { partialSuccess(s, s.login()) }, jt808.Edition2013)
	ClientSpec("terminal/loss/partial-success", title, cites("7.12-2").CleanLink().Against(edition2013), func(s *Session) { partialSuccess(s, s.terminal()) })

	ClientSpec("terminal/packages/numbered", "numbers its sub-packages from 1", cites("4.4.3-9").Also(ids("8.48-1 8.48-2 8.51-1")...).Does("upload"),
		func(s *Session) {
			p := s.terminal()
			first := s.firstPackage(p)
			s.nextPackage(p, first, first.Total)
		})

	ClientSpec("terminal/packages/consecutive", "gives its sub-packages consecutive serial numbers", cites("7.12-1").Does("upload").Against(edition2013),
		func(s *Session) {
			p := s.terminal()
			if s.edition != jt808.Edition2013 {
				s.NA("7.12 is in the 2013 edition only")
			}
			first := s.firstPackage(p)
			last := s.nextPackage(p, first, first.Total)
			s.Require(last.First() == first.Serial, "consecutive serial numbers", "%d sub-packages from %d to %d", first.Total, first.Serial, last.Serial)
		})
})

var _ = Describe("8.6 Resend request", func() {
	Both("loss/resend-request", "names the missing sub-package, if it asks for it", cites("8.6-2 8.6-1").CleanLink().Takes(gapWindow), func(s *Session, p *peer) {
		s.judging("8.6-2")
		m := p.long()
		p.withoutSecond(m)
		l, ok := p.within(gapWindow, func(l letter) bool { return l.Resend() != nil })
		if !ok {
			s.NA("it did not ask for the sub-package in %v, and need not", gapWindow)
		}
		s.Require(l.Resend().First == m[0].Serial, "the serial number of the first sub-package", "%d in place of %d", l.Resend().First, m[0].Serial)
		s.asksFor(l, m)
		p.transmit(m[1:2])
	})

	ClientSpec("terminal/loss/package-resent", "sends a sub-package again, exactly as it was", cites("8.6-3").Does("upload").CleanLink(), func(s *Session) {
		p := s.terminal()
		// All but the second are confirmed, for a terminal that waits for each. The whole is not, or it could be forgotten.
		var long jt808.ID
		p.hold = func(l letter) bool {
			if l.part() {
				long = l.ID
			}
			return l.ID == long && (l.Index == 2 || !l.part())
		}
		timeout := p.read(values{s.timeoutID(): 0}).seconds(s.timeoutID())
		first := s.firstPackage(p)
		second := s.nextPackage(p, first, 2)
		sentAt := p.TakenAt
		p.peek(s.Quiet(), is(first.ID)) // let the rest come
		p.Waiting = nil
		var request jt808.Body = &jt808.ResendRequest{First: first.Serial, Packages: []uint16{2}}
		if first.ID == jt808.IDMediaUpload {
			request = &jt808.MediaResponse{Media: (&codec.Reader{Data: first.data}).Uint32("media ID"), Packages: []uint16{2}}
		}
		// A copy that comes when its own timer runs out shows nothing, so we ask once more.
		for range 2 {
			p.tell(request)
			askedAt := s.Now()
			l, ok := p.within(s.Patience(), func(l letter) bool { return l.ID == second.ID && l.Total == second.Total && l.Index == 2 })
			s.Require(ok, "sub-package 2 again", "%s", p.Silence())
			s.Require(l.Header == second.Header && bytes.Equal(l.data, second.data), "the same sub-package as before",
				"serial number %d and %d bytes, where it had %d and %d", l.Serial, len(l.data), second.Serial, len(second.data))
			gap := p.TakenAt - sentAt
			if sentAt = p.TakenAt; p.TakenAt-askedAt <= s.Quiet()+s.Slack() || min((gap-timeout).Abs(), (gap-2*timeout).Abs()) > s.timerError(gap) {
				return
			}
		}
		s.Fail("sub-package 2 in answer to the request", "it came only when the terminal's timeout of %v ran out", timeout)
	})
})
