package sparkplug

import (
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

// These ids ask only for the number, and others of the same rules for its datatype too. A fault in that must not hide the plainest case.
const (
	sameBdSeq = "tck-id-payloads-nbirth-bdseq-repeat tck-id-topics-nbirth-bdseq-matching tck-id-payloads-ndeath-bdseq"
	nextBdSeq = "tck-id-topics-nbirth-bdseq-increment"
)

var _ = describe("5.4 Edge node session establishment", func() {
	const clean = "asks for a session that ends with its connection"
	edgeSpec("connect/clean-mqtt311", clean, cites(rules.EdgeClean311.ID), func(s *session) { s.deviceSpeaking(mqtt.V311) })
	edgeSpec("connect/clean-mqtt5", clean, cites(rules.EdgeClean5.ID).Against("mqtt5"), func(s *session) { s.deviceSpeaking(mqtt.V5) })

	death := rules.Of[sp.NDEATH]
	monitoredEdge("will/ndeath", "registers its NDEATH as its will", actConnect, connects,
		rules.EdgeWill, rules.EdgeWillTopic, death.Topic, rules.EdgeWillBody, death.Metrics, death.NoSeq)
	monitoredEdge("will/flags", "registers its will at QoS 1, not retained", actConnect, connects, rules.EdgeWillQoS, rules.EdgeWillRetain)
	monitoredEdge("bdseq/metric", "has bdSeq, an Int64, in its will and its NBIRTH", actConnect, isBorn, rules.WillBdSeq, rules.BirthHasBdSeq)

	edgeSpec("bdseq/matches", "gives its NBIRTH the bdSeq of its will", cites(sameBdSeq), func(s *session) {
		s.node()
		if !s.Witnessed("tck-id-payloads-nbirth-bdseq-repeat") {
			s.Idle("had a bdSeq in its will and its NBIRTH")
		}
	})

	monitoredEdge("birth/first", "publishes its NBIRTH before anything else", actConnect, isBorn, rules.EdgeBirthFirst)
	monitoredEdge("birth/subscribed", "subscribes to its commands at QoS 1 before its NBIRTH", actConnect, isBorn, rules.NodeSubscribes)

	edgeSpec("birth/late-connack", "holds its births back until a late CONNACK has come", cites(rules.SessionFirst.ID), func(s *session) {
		s.node(netem.Hold(netem.From(codec.Server, "CONNACK"), s.Quiet()))
	})

	edgeSpec("bdseq/after-cut", "comes back with the next bdSeq after a cut", cites(nextBdSeq), func(s *session) {
		first := s.node().awaitBirths()
		first.Cut()
		second := s.deviceAgain()
		s.expectNextBdSeq(first.peer, second)
		second.birthOrSkip()
	})

	edgeSpec("bdseq/after-lost-connack", "comes back with the next bdSeq after a cut that took its CONNACK", cites(rules.NextBdSeq.ID), func(s *session) {
		first := s.device(netem.CutBefore(netem.From(codec.Server, "CONNACK")))
		second := s.deviceAgain()
		s.expectNextBdSeq(first, second)
		second.birthOrSkip()
	})

	edgeSpec("bdseq/starts-at-zero", "has bdSeq 0 in its first CONNECT", cites(nextBdSeq), func(s *session) {
		first := s.device().willBdSeq()
		if first != 0 && !s.Values.On(startsFresh) {
			s.NA("its bdSeq is %d, and it may have connected before; if it starts as new, set fixtures.%s in a profile", first, startsFresh.Key)
		}
		s.Expect(first).To(BeEquivalentTo(0), "the first bdSeq")
	})

	edgeSpec("bdseq/wrap", "goes from bdSeq 255 to 0", cites(rules.NextBdSeq.ID).Takes(10*time.Second), func(s *session) {
		s.Need(bdSeqWrap)
		for p, wrapped := s.device(), false; !wrapped; {
			// A node that was let in is in no hurry to back off.
			s.Await(func() bool { return len(p.subscriptions)+len(p.published) > 0 || p.Ended() })
			p.Cut()
			next := s.deviceAgain()
			s.expectNextBdSeq(p, next)
			p, wrapped = next, p.willBdSeq() == sp.MaxSeq
		}
	})

	edgeSpec("birth/after-lost-births", "starts over with its NBIRTH after a cut among its births", cites(rules.EdgeBirthFirst.ID), func(s *session) {
		first := s.device(netem.CutAfter(netem.From(codec.Client, "PUBLISH")))
		first.cutOrSkip("published an NBIRTH")
		second := s.deviceAgain()
		birth := second.Expect("an NBIRTH on the new connection too", is(sp.NBIRTH))
		second.bornWith(birth).awaitBirths()
	})

	edgeSpec("primary-host/waits", "follows its primary host's STATE, and holds its births back for it", cites(rules.FollowsState.ID, rules.WaitsForHost.ID), func(s *session) {
		p := s.nodeWithoutHost()
		_, early := p.Within(s.Quiet(), isBirth)
		if !s.namesHost() && (p.host == "" || early) {
			s.NA(noPrimaryHost)
		}
		follows := s.Wait(s.Quiet(), func() bool { return p.host != "" })
		s.Check(rules.FollowsState.ID, follows, rules.FollowsState.Acceptable(), "no subscription takes in %v", sp.StateTopic(s.Values.Text(primaryHost)))
		s.Judging(rules.WaitsForHost.ID)
		s.Require(!early, rules.WaitsForHost.Acceptable(), "its births came before any STATE")
		p.release()
	})

	edgeSpec("primary-host/other-host", "is not released by another host's STATE", cites(rules.ChecksHostID.ID), func(s *session) {
		p := s.waitingNode()
		// A subscription to the one topic is a check of the id too: then the broker sends it none of these.
		for _, other := range []string{p.host + "2", "x" + p.host, s.Name("host")} {
			p.sendState(other, true, s.stamp())
		}
		p.expectNoBirth(rules.ChecksHostID, "after the STATE of another host")
		p.release()
	})

	edgeSpec("primary-host/offline-first", "is not released by an offline STATE", cites(rules.ChecksOnline.ID), func(s *session) {
		p := s.waitingNode()
		p.sendState(p.host, false, s.stamp())
		p.expectNoBirth(rules.ChecksOnline, "after a STATE with online false")
		p.release()
	})

	edgeSpec("primary-host/late-online", "is not released by an online STATE that is older than the last one", cites(rules.ChecksTime.ID), func(s *session) {
		p := s.waitingNode()
		older, last := s.stamp(), s.stamp()
		p.sendState(p.host, false, last)
		p.sendState(p.host, true, older)
		p.expectNoBirth(rules.ChecksTime, "after an online STATE that was older than the offline one before it")
		if p.Ended() {
			s.NA("it leaves a server whose host is offline, and so never meets the older STATE")
		}
		s.Step("a host that contradicts its own will repeats that will's timestamp")
		p.sendState(p.host, true, last)
		p.Expect("an NBIRTH after an online STATE with the last one's timestamp", is(sp.NBIRTH))
	})
})

func (s *session) expectNextBdSeq(earlier, later *peer) {
	last := earlier.willBdSeq()
	s.Expect(later.willBdSeq()).To(Equal(sp.Next(last)), "the bdSeq that follows %d", last)
}
