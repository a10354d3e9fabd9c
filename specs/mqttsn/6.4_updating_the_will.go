package mqttsn

import (
	. "github.com/onsi/gomega"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
)

var _ = describe("6.4 Updating the will", func() {
	spec("will/update-topic", "publishes the will on its updated topic", cites("MQTTSN-6.4-1").Takes(untilLost).CleanLink(), func(s *session) {
		watcher := s.watcher().subscribe("other", 1)
		s.expectWillUpdate(sn.Message{Type: sn.WILLTOPICUPD, QoS: 1, TopicName: s.topic("other")}).fallSilent()
		s.Expect(watcher.expectAnyWill()).To(SatisfyAll(beOn(s.topic("other")), haveData(s.text("old"))))
	})

	spec("will/update-message", "publishes the updated will message", cites("MQTTSN-6.4-2").Takes(untilLost).CleanLink(), func(s *session) {
		watcher := s.watcher()
		s.expectWillUpdate(sn.Message{Type: sn.WILLMSGUPD, Data: s.text("new")}).fallSilent()
		s.Expect(watcher.expectAnyWill()).To(SatisfyAll(beOn(s.topic("will")), haveData(s.text("new"))))
		watcher.ExpectNone("no trace of the earlier message", carrying(s.text("old")))
	})

	spec("will/update-empty", "deletes the will on an empty WILLTOPICUPD", cites("MQTTSN-5.4.22-1").Takes(untilLost).CleanLink(), func(s *session) {
		watcher := s.watcher()
		s.expectWillUpdate(sn.Message{Type: sn.WILLTOPICUPD, Empty: true}).fallSilent()
		watcher.expectNoWill("old", "no will")
	})
})

// expectWillUpdate returns a client with a short keep-alive that has connected with the will "old", and updated it.
func (s *session) expectWillUpdate(update sn.Message) *peer {
	s.Uses(willUpdates)
	p := s.login("client", s.will("old"), keepAlive(shortPeriod))
	p.retry = s.Quiet()
	p.expectAnswer(update)
	p.assumePunctual(shortTime)
	return p
}
