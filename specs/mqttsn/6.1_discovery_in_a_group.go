package mqttsn

import (
	"fmt"
	"time"

	. "github.com/onsi/gomega"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/specs"
)

func inGroup(ids ...string) specs.Traits { return cites(ids...).Over("mqttsn").InGroup() }

// A client's delay is random, and so may be over before what should cancel it arrives. Only this many times in a row count.
const cancelTries = 3

var _ = describe("6.1 Advertisement and discovery", func() {
	spec("multicast/searchgw", "answers a SEARCHGW in its group with a GWINFO to the group", inGroup("MQTTSN-6.1-1").Also("MQTTSN-5.4.3-2"), func(s *session) {
		p := s.joinGroup()
		p.expectGWINFOInGroup()
		s.Sleep(s.Quiet()) // it may send one each way
		s.Check("MQTTSN-5.4.3-2", s.sentToGroup(sn.GWINFO), "GWINFO sent to the group", "it went to the searcher's own address")
	})

	spec("multicast/advertise", "sends each ADVERTISE when the one before said", inGroup("MQTTSN-5.4.1-1").Takes(30*time.Minute), func(s *session) {
		p := s.joinGroup()
		advertise := p.advertiseOrSkip()
		s.Note("it advertises every %d s; 7.2 advises over 15 minutes", advertise.Duration)
		var seen []string
		for range 2 { // the network may lose one
			promised, since := time.Duration(advertise.Duration)*time.Second, p.TakenAt
			if promised > longestAdvertise {
				s.Skip("it advertises every %v, and we wait at most %v", promised, longestAdvertise)
			}
			margin := promised/10 + time.Second + s.Slack() // a Duration is in whole seconds
			next, came := p.Within(2*(promised+margin), is(sn.ADVERTISE))
			if !came {
				seen = append(seen, fmt.Sprintf("none in twice the %v", promised))
				break
			}
			gap := p.TakenAt - since
			if (gap - promised).Abs() <= margin {
				return
			}
			seen, advertise = append(seen, fmt.Sprintf("%v in place of %v", gap.Round(100*time.Millisecond), promised)), next
		}
		s.Fail("the next ADVERTISE after the Duration of the one before", "%v", seen)
	})

	spec("multicast/one-id", "has the same GwId in ADVERTISE and GWINFO", inGroup("MQTTSN-5.3.6-1").Takes(15*time.Minute), func(s *session) {
		p := s.joinGroup()
		advertise := p.advertiseOrSkip()
		s.Expect(p.expectGWINFOInGroup().GwID).To(Equal(advertise.GwID), "the GwId of its ADVERTISE")
	})

	clientSpec("client/multicast/search-cancelled", "leaves the search to another client that asks first",
		inGroup("MQTTSN-6.1-6").Does(searches).Takes(30*time.Second), func(s *session) {
			p, own := s.groupSearchOrSkip()
			window := p.TakenAt + 2*randomDelay
			for try := range cancelTries {
				s.Step("we send the same SEARCHGW as other clients would, while it starts")
				_, searched := p.restartAmongSearchers(own, window)
				if !searched {
					break
				}
				s.Require(try < cancelTries-1, "a random delay before SEARCHGW, and none once it has heard the same from another client",
					"it searched in each of %d starts", cancelTries)
			}
			s.Step("we answer the others, to see that it was listening")
			p.broadcast(p.gwinfo())
			p.GetOrSkip("showed that it was running, by connecting or searching", is(sn.CONNECT, sn.SEARCHGW))
		})

	clientSpec("client/multicast/gwinfo", "tells another client of the gateway that it knows",
		inGroup("MQTTSN-6.1-5").Also("MQTTSN-5.4.3-2", "MQTTSN-5.4.3-3").Does(searches), func(s *session) {
			p := s.informedDevice()
			gwinfo, came := p.searchAsAnother()
			p.excuseLeaving(gwinfo, came)
			s.Require(came, "GWINFO in answer to another client's SEARCHGW", "%s", p.Silence())
			s.Expect(gwinfo.GwID).To(Equal(p.gwinfo().GwID), "the GwId of our ADVERTISE")
			s.CheckThat("MQTTSN-5.4.3-3", gwinfo.Data).NotTo(BeEmpty(), "the gateway's address in GwAdd")
			s.Check("MQTTSN-5.4.3-2", s.sentToGroup(sn.GWINFO), "GWINFO sent to the group", "it went to the searcher's own address")
		})

	clientSpec("client/multicast/gwinfo-cancelled", "leaves the answer to the gateway", inGroup("MQTTSN-6.1-8").Does(searches).Takes(15*time.Second), func(s *session) {
		p := s.informedDevice()
		if _, answers := p.searchAsAnother(); !answers {
			s.NA("it answers no other client's SEARCHGW")
		}
		for range cancelTries {
			s.Step("another client searches, and the gateway answers at once")
			p.drain()
			p.broadcast(searchgw)
			s.Sleep(randomDelay / 100)
			p.broadcast(p.gwinfo())
			_, answered := p.Within(2*randomDelay, is(sn.GWINFO))
			p.excuseLeaving(sn.Message{}, answered)
			if !answered {
				return
			}
		}
		s.Fail("a random delay before its GWINFO, and none once the gateway has answered", "it answered each of %d searches", cancelTries)
	})
})
