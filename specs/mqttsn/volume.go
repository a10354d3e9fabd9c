package mqttsn

import (
	"fmt"
	"math"
	"slices"
	"time"

	. "github.com/onsi/gomega"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/reports"
)

// A client has one message outstanding at a time, so each of these takes a round trip for each message.
const many, volumeTime = 1000, 2 * time.Minute

var _ = describe("Volume", func() {
	// The monitor judges each MsgId.
	spec("volume/identifiers-wrap", "delivers more QoS 1 messages to one client than there are MsgIds",
		cites("MQTTSN-6.6-1").Also("MQTTSN-5.4.12-2").Heavy().Takes(volumeTime), func(s *session) {
			s.Abridge()
			sub, pub := s.route()
			for i := range math.MaxUint16 + 10 {
				sub.expectMessage(pub.postWithinLimits("t", i))
			}
		})

	spec("volume/topics", "delivers on each of a thousand topics, under an id of its own", cites("MQTTSN-6.6-1 MQTTSN-6.10-1").Heavy().Takes(volumeTime), func(s *session) {
		const spare = 10 // for the ids that a gateway gives to a filter, or keeps for itself
		sub, pub := s.subscriber("many/+", 1), s.publisher()
		for i := range many + spare {
			pub.registerWithinLimits(fmt.Sprint("many/", i))
		}
		ids := map[uint16]bool{}
		s.Judging("MQTTSN-6.6-1")
		for i := range many {
			ids[sub.expectMessage(pub.postWithinLimits(fmt.Sprint("many/", i), i)).TopicID] = true
			sub.drain()
		}
		s.Judging("MQTTSN-6.10-1")
		s.Expect(len(ids)).To(Equal(many), "a topic id for each of the topics")
	})

	spec("volume/backlog", "buffers a thousand messages for a sleeping client, up to any limit of its own", cites("MQTTSN-6.14-6").Heavy().Takes(volumeTime), func(s *session) {
		sub, pub := s.sleepingSubscriber()
		places := map[string]int{}
		for i := range many {
			places[string(pub.postWithinLimits("t", i).Data)] = i
		}
		pub.flush()
		s.Step("the subscriber wakes")
		asleep := len(sub.log)
		sub.prepare(sub.waking())
		came := make([]bool, many)
		for _, l := range sub.heard(asleep, is(sn.PUBLISH)) {
			if i, ours := places[string(l.Packet.Data)]; ours {
				came[i] = true
			}
		}
		s.expectAllButOneStretch(came)
	})
})

// expectAllButOneStretch requires every message of a backlog, but for one stretch, which a full queue leaves.
func (s *session) expectAllButOneStretch(came []bool) {
	first := slices.Index(came, false)
	if first < 0 {
		return
	}
	rest := came[first:]
	missing := slices.Index(append(rest, true), true)
	if slices.Contains(rest[missing:], false) || missing == len(came) {
		s.FailAs(reports.Loss, "each buffered message, or all but one stretch", "message %d is missing, and so are others further on", first)
	}
	s.Note("%d of %d messages came, and the rest is missing in one stretch: the gateway limits its buffer", len(came)-missing, len(came))
}

// withinLimits is [peer.prepare] for one request of very many. A rejection shows a limit of the gateway's, and so does its pace.
func (p *peer) withinLimits(request sn.Message) sn.Message {
	if p.s.Now() > volumeTime {
		p.s.NA("at the gateway's pace, the spec would take over %v", volumeTime)
	}
	answer, ok := p.request(request)
	if ok && answer.ReturnCode != sn.Accepted {
		p.s.NA("the gateway has a limit: it answered %s with %s", request.Type, answer)
	}
	p.s.Assume(ok && answer.Type == answerTo(request), inAnswerTo(request), "%s", p.Seen(answer, ok))
	return answer
}

func (p *peer) registerWithinLimits(levels string) {
	name := p.s.topic(levels)
	p.topicIDs[name] = p.withinLimits(p.registering(name)).TopicID
}

func (p *peer) postWithinLimits(levels string, number int) sn.Message {
	m := p.draft(levels, 1, fmt.Sprint("number ", number))
	p.withinLimits(m)
	return m
}
