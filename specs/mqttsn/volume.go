package mqttsn

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

const (
	many = 1000
	// A client has one message outstanding at a time, so each takes a round trip. Each part of a spec sends for so many times its patience.
	sendingPatience = 7
)

func heavy(ids ...string) specs.Traits { return cites(ids...).Heavy().Takes(time.Minute) }

// volumeSpec adds a spec that judges what there was time to send, and passes only if that was all.
func volumeSpec(slug, title string, traits specs.Traits, body func(*session)) {
	spec("volume/"+slug, title, traits, func(s *session) {
		body(s)
		if s.shortfall != "" {
			s.Skip("raise timing.patience in a profile: at the gateway's pace there was time for only %s", s.shortfall)
		}
	})
}

var _ = describe("Volume", func() {
	// The monitor judges each MsgId.
	volumeSpec("identifiers-wrap", "delivers more QoS 1 messages to one client than there are MsgIds",
		heavy("MQTTSN-6.6-1").Also("MQTTSN-5.4.12-2"), func(s *session) {
			s.Abridge()
			sub, pub := s.route()
			pub.lastID = math.MaxUint16 - 10 // ours wrap at any pace
			s.repeatInTime(math.MaxUint16+10, "messages", func(i int) {
				sub.expectWithinLimits(pub.postWithinLimits("t", i))
			})
		})

	volumeSpec("topics", "delivers on each of a thousand topics, under an id of its own", heavy("MQTTSN-6.6-1 MQTTSN-6.10-1"), func(s *session) {
		// The publisher keeps ahead, as only it can be told of a full table, and a gateway may give ids to a filter or keep some for itself.
		const ahead = 10
		sub, pub := s.subscriber("many/+", 1), s.publisher()
		s.Judging("MQTTSN-6.6-1")
		for i := range ahead {
			pub.registerWithinLimits(numbered(i))
		}
		s.repeatInTime(many, "topics", func(i int) {
			pub.registerWithinLimits(numbered(i + ahead))
			sub.expectOnOwnTopic(pub, i)
		})
	})

	volumeSpec("subscriptions", "serves each of a thousand subscriptions of one client", heavy("MQTTSN-6.6-1 MQTTSN-6.10-1"), func(s *session) {
		sub, pub := s.route()
		s.Judging("MQTTSN-6.6-1")
		var accepted int
		var refusal string
		s.repeatInTime(many, "subscriptions", func(i int) {
			if refusal != "" {
				return
			}
			switch answer := sub.expectReaction(sub.subscribing(numbered(i), 1)); {
			case answer.Type == sn.DISCONNECT:
				s.NA("the gateway has a limit: it disconnected the subscriber")
			case answer.ReturnCode != sn.Accepted || answer.QoS == 0:
				refusal = answer.String()
			default:
				accepted++
			}
		})
		s.repeatInTime(accepted, "messages", func(i int) {
			pub.registerWithinLimits(numbered(i))
			sub.expectOnOwnTopic(pub, i)
		})
		if refusal != "" {
			s.NA("the gateway has a limit: after %d subscriptions it answered %s", accepted, refusal)
		}
	})

	volumeSpec("backlog", "buffers a thousand messages for a sleeping client, up to any limit of its own", heavy("MQTTSN-6.14-6"), func(s *session) {
		sub, pub := s.sleepingSubscriber()
		came := sub.fetchBacklog(pub, 0, many)
		first := slices.Index(came, false)
		if first < 0 {
			return
		}
		missing := slices.Index(append(slices.Clip(came[first:]), true), true)
		kept := len(came) - missing
		explained := kept > 0 && !slices.Contains(came[first+missing:], false)
		if explained && first > 0 && first+missing < len(came) {
			s.Step("a full queue seldom loses the middle, so a backlog below that limit has to come whole")
			explained = !slices.Contains(sub.fetchBacklog(pub, many, kept-kept/10), false)
		}
		if !explained {
			s.FailAs(reports.Loss, "each buffered message, or all but the one stretch that a full queue loses", "message %d is missing, and so are later ones", first)
		}
		s.Note("%d of %d messages came, and the rest is missing in one stretch: the gateway limits its buffer", kept, len(came))
	})
})

func numbered(i int) string { return fmt.Sprint("many/", i) }

// repeatInTime takes a step n times, or as often as the gateway's pace allows. To be slow is no fault.
func (s *session) repeatInTime(n int, what string, step func(i int)) {
	limit := s.Now() + sendingPatience*s.Patience()
	for i := range n {
		if s.Now() > limit {
			s.shortfall = fmt.Sprintf("%d of %d %s", i, n, what)
			return
		}
		step(i)
	}
}

// fetchBacklog has n messages published while the client sleeps, wakes it, and returns for each whether it came.
func (p *peer) fetchBacklog(pub *peer, firstNumber, n int) []bool {
	s, places := p.s, map[string]int{}
	s.repeatInTime(n, "messages", func(i int) {
		places[string(pub.postWithinLimits("t", firstNumber+i).Data)] = i
	})
	pub.flush()
	s.Step("the subscriber wakes")
	came := make([]bool, len(places))
	p.drain()
	p.send(p.waking())
	// As in 6.14, our timers start again with each message, so a slow gateway has all the time that it needs.
	for latest := s.Now(); s.Now()-latest < s.Patience(); {
		m, ok := p.Within(p.retry, is(sn.PUBLISH, sn.PINGRESP, sn.DISCONNECT))
		i, ours := places[string(m.Data)]
		switch {
		case !ok:
			p.send(p.waking())
		case m.Type == sn.DISCONNECT:
			s.NA("the gateway has a limit: it disconnected the subscriber")
		case m.Type == sn.PINGRESP:
			return came
		case ours && !came[i]:
			came[i], latest = true, s.Now()
		}
	}
	s.FailAs(reports.Loss, "each buffered message, and then PINGRESP", "nothing new came in %v", s.Patience())
	return came
}

// withinLimits requires an answer to one request of very many. A rejection shows a limit of the gateway's, and silence does not.
func (p *peer) withinLimits(request sn.Message) sn.Message {
	answer := p.expectReaction(request)
	if answer.Type == sn.DISCONNECT || answer.ReturnCode != sn.Accepted {
		p.s.NA("the gateway has a limit: it answered %s with %s", request.Type, answer)
	}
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

// expectWithinLimits requires the delivery of one message of very many, unless the gateway sends the subscriber away.
func (p *peer) expectWithinLimits(sent sn.Message) sn.Message {
	m := p.expectDelivery("the message "+codec.Brief(sent.Data), anyOf(carrying(sent.Data), is(sn.DISCONNECT)))
	if m.Type == sn.DISCONNECT {
		p.s.NA("the gateway has a limit: it disconnected the subscriber")
	}
	p.drain()
	return m
}

// expectOnOwnTopic has a message published on a numbered topic, and requires it under the id that the client has for that.
func (p *peer) expectOnOwnTopic(pub *peer, i int) {
	got := p.expectWithinLimits(pub.postWithinLimits(numbered(i), i))
	p.s.Judging("MQTTSN-6.10-1")
	p.s.Expect(got).To(beOn(p.s.topic(numbered(i))))
	p.s.Judging("MQTTSN-6.6-1")
}
