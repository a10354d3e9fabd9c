package mqttsn

import (
	"github.com/mqdrill/mqdrill/sim"
)

var _ = describe("6.3 Clean session", func() {
	spec("session/subscriptions-kept", "keeps subscriptions for a client that comes back", cites("MQTTSN-6.3-1"), func(s *session) {
		sub, pub := s.route(persistent)
		sub.disconnect()
		sub.connect(persistent)
		got := sub.expectMessage(pub.post("t", "after"))
		s.Expect(got).To(beOn(s.topic("t")))
	})

	spec("session/subscriptions-deleted", "deletes subscriptions on CleanSession", cites("MQTTSN-6.3-2"), func(s *session) {
		sub, pub := s.route(persistent)
		sub.disconnect()
		sub.connect().subscribe("new", 1)
		old := pub.post("t", "old")
		sub.getMessage(pub.post("new", "marker"))
		sub.expectNoMessage(old, "nothing from the earlier subscription")
	})

	spec("will/deleted", "deletes a stored will on CleanSession", cites("MQTTSN-6.3-3").Takes(untilLost).CleanLink(), func(s *session) {
		watcher, p := s.storedWill()
		p.connect(keepAlive(shortPeriod)).fallSilent()
		watcher.expectNoWill("old", "no trace of the earlier will")
	})

	spec("will/overwritten", "replaces a stored will with a new one", cites("MQTTSN-6.3-4").Takes(untilLost).CleanLink(), func(s *session) {
		watcher, p := s.storedWill()
		p.connect(persistent, s.will("new"), keepAlive(shortPeriod)).fallSilent()
		s.Expect(watcher.expectAnyWill()).To(haveData(s.text("new")))
		watcher.ExpectNone("no trace of the earlier will", carrying(s.text("old")))
	})

	spec("will/kept", "keeps a stored will when CONNECT has neither flag", cites("MQTTSN-6.3-5").Takes(untilLost).CleanLink(), func(s *session) {
		watcher, p := s.storedWill()
		p.connect(persistent, keepAlive(shortPeriod)).fallSilent()
		watcher.expectWill("old")
	})

	spec("will/emptied", "deletes a stored will on an empty WILLTOPIC", cites("MQTTSN-5.4.7-2").Takes(untilLost).CleanLink(), func(s *session) {
		watcher, p := s.storedWill()
		p.connect(persistent, withWill(sim.Message{}), keepAlive(shortPeriod)).fallSilent()
		watcher.expectNoWill("old", "no trace of the earlier will")
	})
})

// storedWill returns a watcher, and a client that has disconnected and left the will "old" in its session.
func (s *session) storedWill() (watcher, client *peer) {
	watcher, client = s.watcher(), s.login("client", persistent, s.will("old"))
	client.disconnect()
	_, early := watcher.Within(s.Quiet(), carrying(s.text("old")))
	s.Assume(!early, "a will that is stored", "it was published on DISCONNECT")
	return watcher, client
}
