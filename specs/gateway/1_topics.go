package gateway

import (
	. "github.com/onsi/gomega"
)

func (p *planner) topics(from, to *endpoint) {
	p.add("1 Topics", from, to, "topic", "carries a message "+way(from, to)+" on its topic, and no other's",
		cites("GATEWAY-topic-1").Also("GATEWAY-topic-2", "GATEWAY-topic-3"), func(s *session) {
			r := s.newRoute(from, to)
			got := r.expectArrived(r.tryText("first"), "the message")
			if to.Bridge == nil {
				s.CheckThat("GATEWAY-topic-2", got.Topic).To(Equal(to.spell(r.heardOn)), "the message under the subscriber's name for its topic")
			}
			if from.Bridge != nil || to.Bridge != nil {
				return // the neighbours of a device's topics are not ours to write to
			}

			s.Step("the sender publishes on neighbouring topics")
			stray := []byte("stray")
			r.publish(r.sentOn+"0", stray, from.surest())
			r.publish(r.sentOn+"/below", stray, from.surest())
			r.stale = append(r.stale, stray)
			r.prepare("last")
			s.CheckThat("GATEWAY-topic-3", r.to.heardWithin(s.Quiet(), "stray")).To(beNoMessage(), "nothing from a neighbouring topic")
		})
}
