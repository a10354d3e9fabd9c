package mqttsn

import (
	"fmt"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
)

var _ = describe("6.11 Keep-alive", func() {
	spec("ping/answered", "answers PINGREQ", cites("MQTTSN-6.11-2"), func(s *session) {
		s.login("client").expectAnswer(pingreq)
	})

	clientSpec("client/keep-alive/period", "is heard from within each keep-alive period", cites("MQTTSN-6.11-1").Takes(20*time.Second).CleanLink(), func(s *session) {
		s.device().expectKeptAlive()
	})

	clientSpec("client/keep-alive/only-receiving", "is heard from within each keep-alive period while messages that need no answer keep coming",
		cites("MQTTSN-6.11-1").Does(subscribes).Takes(20*time.Second).CleanLink(), func(s *session) {
			p, topic := s.subscribedDevice(1)
			news := sn.Message{Type: sn.PUBLISH, TopicIDType: topic.TopicIDType, TopicID: topic.TopicID, Data: []byte("news")}
			defer s.Chatter(max(p.keepAlivePeriod(), time.Second), func() { p.send(news) })()
			p.expectKeptAlive()
		})

	clientSpec("client/ping/answered", "answers the gateway's PINGREQ", cites("MQTTSN-6.11-3"), func(s *session) {
		s.device().expectAnswer(pingreq)
	})

	clientSpec("client/ping/unconnected", "ignores PINGREQ until it is connected", cites("MQTTSN-6.11-5").CleanLink(), func(s *session) {
		p, connect := s.unansweredOrSkip("connected", is(sn.CONNECT))
		p.send(pingreq)
		p.ExpectNone("no PINGRESP before CONNACK", is(sn.PINGRESP))
		s.Step("we let it connect, to see that it does answer then")
		p.resume(connect)
		p.connectedOrSkip().prepare(pingreq)
	})
})

func (p *peer) keepAlivePeriod() time.Duration {
	return time.Duration(p.latestConnect.Duration) * time.Second
}

// expectKeptAlive watches a device for a keep-alive period.
func (p *peer) expectKeptAlive() {
	s := p.s
	period := p.keepAlivePeriod()
	if period == 0 {
		s.NA("its keep-alive is off")
	}
	if period > longestWait {
		s.Skip("its keep-alive is %v: make it %v or less", period, longestWait)
	}
	for start := s.Now(); s.Now()-start < period; {
		p.drain()
		last := p.log[len(p.log)-1].At
		// The tenth is the least tolerance that 7.2 has a gateway allow.
		_, heard := p.Within(last+period+period/10+s.Slack()-s.Now(), anything)
		if !heard {
			_, heard = p.Within(s.Slack(), anything)
		}
		if !p.gateway.Connected() || s.Exited() {
			s.Idle("stayed connected for a keep-alive period")
		}
		s.Require(heard, fmt.Sprint("PINGREQ, or any message, within ", period), "%v of silence", (s.Now() - last).Round(100*time.Millisecond))
	}
}
