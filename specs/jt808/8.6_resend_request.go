package jt808

import (
	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/specs"
)

var _ = describe("8.6 Resend request", func() {
	eitherSideSpec("loss/resend-request", "names the missing sub-package, if it asks for it", cites("JT808-8.6-2", "JT808-8.6-1").CleanLink().Takes(gapWindow), func(s *session, p *peer) {
		s.Judging("JT808-8.6-2")
		m := p.longMessage()
		p.transmitWithoutSecond(m)
		request, came := p.tryWithin(gapWindow, func(m message) bool { return m.Resend() != nil })
		if !came {
			s.NA("it did not ask for the sub-package in %v, and need not", gapWindow)
		}
		s.Expect(request.Resend().First).To(Equal(m[0].Serial), "the serial number of the first sub-package")
		s.Expect(request).To(askForSecondOf(m))
	})

	clientSpec("terminal/loss/package-resent", "sends a sub-package again, exactly as it was", cites("JT808-8.6-3").Does("upload").CleanLink(), func(s *session) {
		p := s.device()
		p.holds = func(m message) bool { return isPackage(m) && m.Index == 2 } // the others are confirmed, for a terminal that waits for each
		timeout := p.read(s.timeoutID()).seconds(s.timeoutID())
		first := p.firstPackageOrSkip()
		second := p.Get("sub-package 2", isPackageOf(first, 2))
		s.Sleep(s.Quiet()) // let the rest come
		// A copy that comes when the terminal's own timer runs out shows nothing, so then we ask once more.
		for range 2 {
			p.TakeAll(isPackageOf(first, 2))
			sentAt, askedAt := p.TakenAt, s.Now()
			p.send(requestForSecond(first))
			again := p.Expect("sub-package 2 again", isPackageOf(first, 2))
			s.Expect(again.frame()).To(specs.Resemble(second.frame()), "the same sub-package as before")
			gap := p.TakenAt - sentAt
			byTimer := min((gap-timeout).Abs(), (gap-2*timeout).Abs()) <= s.timerError(gap)
			if !byTimer || p.TakenAt-askedAt <= s.Quiet()+s.Slack() {
				return
			}
		}
		s.Fail("sub-package 2 in answer to the request", "it came only when the terminal's timeout of %v ran out", timeout)
	})
})

// requestForSecond returns the platform's request for sub-package 2 of the message that starts with first.
func requestForSecond(first message) jt808.Body {
	if first.ID == jt808.IDMediaUpload {
		return &jt808.MediaResponse{Media: (&codec.Reader{Data: first.data}).Uint32("media ID"), Packages: []uint16{2}}
	}
	return &jt808.ResendRequest{First: first.Serial, Packages: []uint16{2}}
}
