package jt808

import (
	"fmt"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/jt808"
)

// gapWindow is how long we give a receiver to ask for a sub-package, which it need not do.
const gapWindow = 10 * time.Second

// edition2013 is the variant of the reference terminal that speaks that edition.
const edition2013 = "edition-2013"

var _ = describe("7.12 Sub-packaged messages", func() {
	editionSpec(jt808.Edition2013, "loss/partial-success", "does not confirm a message that lacks a sub-package", cites("JT808-7.12-2").CleanLink(), func(s *session) {
		s.login().expectNoPartialSuccess()
	})

	clientSpec("terminal/loss/partial-success", "does not confirm a message that lacks a sub-package", cites("JT808-7.12-2").CleanLink().Against(edition2013), func(s *session) {
		s.deviceOf(jt808.Edition2013, "7.12").expectNoPartialSuccess()
	})

	clientSpec("terminal/packages/numbered", "numbers its sub-packages from 1",
		cites("JT808-4.4.3-9").Also("JT808-8.48-1", "JT808-8.48-2", "JT808-8.51-1").Does("upload"), func(s *session) {
			p := s.device()
			first := p.firstPackageOrSkip()
			p.Expect(fmt.Sprintf("sub-package %d of %[1]d", first.Total), isPackageOf(first, first.Total))
		})

	clientSpec("terminal/packages/consecutive", "gives its sub-packages consecutive serial numbers", cites("JT808-7.12-1").Does("upload").Against(edition2013), func(s *session) {
		p := s.deviceOf(jt808.Edition2013, "7.12")
		first := p.firstPackageOrSkip()
		last := p.Get("the last sub-package", isPackageOf(first, first.Total))
		s.Expect(last.Serial).To(Equal(first.Serial+first.Total-1), "consecutive serial numbers for %d sub-packages from %d", first.Total, first.Serial)
	})
})

// firstPackageOrSkip waits for the terminal to start a long message.
func (p *peer) firstPackageOrSkip() message {
	return p.messageOrSkip("sent sub-packages", func(m message) bool { return isPackage(m) && m.Index == 1 })
}

// expectNoPartialSuccess requires that the target does not confirm a message of which it has only part.
// It may answer all sub-packages with one response or each with its own, and a whole message shows which it does.
func (p *peer) expectNoPartialSuccess() {
	s, whole := p.s, p.longMessage()
	start := s.Now()
	p.transmit(whole)
	s.Assume(len(p.collect(1, s.Patience(), p.answers(whole))) > 0, "an answer to a whole message in sub-packages", "%s", p.Silence())
	listen := 3*s.Quiet() + 2*(s.Now()-start)
	answersEach := len(p.collect(2, gapWindow+listen, p.answers(whole))) > 1

	partial := p.longMessage()
	p.holds = asksForPackages // so that the message stays incomplete
	p.transmitWithoutSecond(partial)
	covered := partial[1:2]
	if !answersEach { // its one response may wait until it has given up on the rest
		covered, listen = partial, listen+gapWindow
	}
	success, came := p.tryWithin(listen, func(m message) bool { return p.answers(covered)(m) && succeeded(m) })
	s.Require(!came, "a failure, a resend request, silence, or a response to each sub-package that came", "%s", success)
}
