package jt808

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/sim"
)

// commandsAtLogin is the variant of the reference platform that sends commands.
const commandsAtLogin = "commands-at-login"

var _ = describe("6.1.1 Messages that the platform starts", func() {
	spec("command/well-formed", "sends commands that are well formed", cites("JT808-B-1").Against(commandsAtLogin), func(s *session) {
		s.Need(commands)
		s.login().requestOrSkip(isRequest)
		s.Sleep(s.Quiet()) // for the monitor to see any that follow
	})

	spec("loss/command-resent", "sends an unanswered command again", cites("JT808-6.1.1-2").Against(commandsAtLogin).CleanLink(), func(s *session) {
		p, copies := s.unansweredCommand()
		defer p.keepAlive().Stop()
		transmissions := p.collect(2, s.returnWait(), copies)
		s.Require(len(transmissions) >= 2, "the command again", "%s", p.Silence())
	})

	spec("loss/command-formula", "lengthens its timeout by formula (1)", cites("JT808-6.1.1-3").Against(commandsAtLogin).CleanLink(), func(s *session) {
		p, copies := s.unansweredCommand()
		defer p.keepAlive().Stop()
		times := p.collect(2, s.returnWait(), copies)
		if len(times) >= 2 {
			times = p.collect(4, min(10*(times[1]-times[0]), longestWait), copies)
		}
		if len(times) < 4 {
			s.Skip("configure the platform to retransmit at least 3 times, with a timeout of at most 30 s")
		}
		s.expectFormula(times[:4])
	})

	clientSpec("terminal/command/unknown", "answers a message that it does not know", cites("JT808-6.1.1-4"), func(s *session) {
		p := s.device()
		p.ping()
		p.expectAnswer(p.compose(&jt808.Raw{Of: 0x8fff})) // reserved by annex B, so no maker's own
	})

	clientSpec("terminal/command/link-check", "answers a link check", cites("JT808-6.1.1-1"), func(s *session) {
		p := s.deviceOf(jt808.Edition2019, "the link check")
		p.expectUnderstood(p.compose(&jt808.LinkCheck{}))
	})

	clientSpec("terminal/loss/repeated-command", "answers a command again when its answer was lost", cites("JT808-6.1.1-1"), func(s *session) {
		s.device().expectAnswerAgain()
	})

	clientSpec("terminal/loss/bad-link", "answers every command over a bad link", cites("JT808-6.1.1-1").CleanLink(), func(s *session) {
		s.device().expectAnswersOnBadLink()
	})
})

// keepAlive sends heartbeats during a long wait, or the platform may take our terminal for gone.
func (p *peer) keepAlive() *sim.Retransmission {
	return sim.Retransmit(p.s, sim.Every(30*time.Second, sim.Endless), func(int) { p.send(&jt808.Heartbeat{}) }, nil)
}
