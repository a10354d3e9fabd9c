package mqttsn

import (
	"time"

	. "github.com/onsi/gomega"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
)

var _ = describe("6.1 Advertisement and discovery", func() {
	spec("discovery/searchgw", "answers SEARCHGW with GWINFO", cites("MQTTSN-6.1-1").Also("MQTTSN-5.4.3-1"), func(s *session) {
		gwinfo := s.dial("searcher").expectGWINFO()
		s.Note("its GwId is %d", gwinfo.GwID)
	})

	spec("discovery/one-id", "gives every searcher the same GwId", cites("MQTTSN-5.3.6-1"), func(s *session) {
		first := s.dial("first").expectGWINFO()
		second := s.dial("second").expectGWINFO()
		s.Expect(second.GwID).To(Equal(first.GwID), "the GwId that the first searcher got")
	})

	clientSpec("client/discovery/back-off", "searches ever more rarely", cites("MQTTSN-6.1-2").Does(searches).Takes(40*time.Second).CleanLink(), func(s *session) {
		p, _ := s.unansweredOrSkip("sent SEARCHGW", is(sn.SEARCHGW))
		var gaps []time.Duration
		for wait := s.resendTime(); len(gaps) < 3; {
			previous := p.TakenAt
			if _, again := p.Within(wait, is(sn.SEARCHGW)); !again {
				s.NA("it searched %d times, and need not search again", len(gaps)+1)
			}
			gap := (p.TakenAt - previous).Round(time.Millisecond)
			gaps, wait = append(gaps, gap), min(max(wait, 4*gap), longestWait)
		}
		// Each search may be delayed at random, so only the trend counts.
		s.Expect(gaps[2]).To(BeNumerically(">", (gaps[0]+s.Slack()).Round(time.Millisecond)), "a third interval that is longer than the first")
	})
})

var searchgw = sn.Message{Type: sn.SEARCHGW, Radius: 1}

func (p *peer) expectGWINFO() sn.Message {
	p.s.Uses(discovery)
	answer, ok := p.requestWithin(p.s.patienceFor(discovery), searchgw)
	p.s.expectFeature(discovery, ok && answer.Type == sn.GWINFO, "GWINFO at the searcher's address")
	return answer
}
