package stomp

import (
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec/stomp"
)

// holding is a subscriber with messages that it has not acknowledged.
//
// The wire shows what an ACK covered only through what is delivered again when
// the subscriber is lost, and a broker need not deliver anything again. So these
// specs first see that it does, and are na if it does not.
type holding struct {
	route
	s     *session
	held  []stomp.Frame // in the order in which they came
	texts []string
}

// hold returns a subscriber that has been given n messages. The mode "" is the default one.
func (s *session) hold(mode string, n int) *holding {
	h := &holding{s: s}
	if mode == "" {
		h.route = s.route()
	} else {
		h.route = s.route(stomp.HeaderAck, mode)
	}
	for i := range n {
		h.sender.prepare(h.sendFrame("message " + strconv.Itoa(i)))
	}
	for range n {
		m, ok := h.subscriber.Await(is(stomp.Message))
		if !ok && len(h.held) > 0 && !h.subscriber.Ended() {
			s.NA("the broker lets a subscription have only %d unacknowledged; fixtures.%s may raise that", len(h.held), queueHeaders.Key)
		}
		s.Assume(ok, "a plain message", "%s", h.subscriber.Silence())
		h.held, h.texts = append(h.held, m), append(h.texts, string(m.Body))
	}
	return h
}

// holdRedeliverable is [session.hold], on a broker that has been seen to deliver again.
func (s *session) holdRedeliverable(mode string, n int) *holding {
	s.Uses(redelivery)
	s.Step("first, whether the broker delivers again at all")
	s.getRedelivered(s.hold(stomp.AckClient, 1).cutSubscriber())
	return s.hold(mode, n)
}

// secondSubscriber subscribes another client. It comes before the first one goes, as a queue may go with its last subscriber.
func (h *holding) secondSubscriber() *peer {
	second := h.s.login("second subscriber")
	second.prepare(h.subscribeFrame("0"))
	return second
}

// cutSubscriber cuts the subscriber's connection, and returns a second subscriber.
func (h *holding) cutSubscriber() *peer {
	second := h.secondSubscriber()
	h.subscriber.Cut()
	return second
}

// settleFrame returns the ACK or NACK of the ith message.
func (h *holding) settleFrame(command stomp.Command, i int) stomp.Frame {
	return h.s.version.Acknowledge(command, h.held[i])
}

// getRedelivered returns what came again of a message whose subscriber was lost. If nothing did, the spec is na.
// Many brokers never do it, so only one of which the profile claims it is given the whole patience.
func (s *session) getRedelivered(second *peer) stomp.Frame {
	wait := s.Patience()
	if !s.Values.On(redelivery) {
		second.ping() // so that a busy broker's backlog does not count
		wait = min(wait, 5*s.Quiet())
	}
	m, ok := second.Within(wait, is(stomp.Message))
	s.Assume(!second.Ended(), "a connection to listen on", "%s", second.Silence())
	if !ok {
		s.Lacks(redelivery, "an unacknowledged message did not reach another subscriber in %v; claiming the feature waits for timing.patience", wait.Round(time.Second))
	}
	return m
}

// expectConsumed requires that none of the texts reaches the second subscriber, by the time that a later message has and for a while after.
func (h *holding) expectConsumed(second *peer, acceptable string, texts ...string) {
	// Until the broker has noticed the loss, it may give a marker to the lost subscriber, and in auto mode lose it.
	h.s.Sleep(h.s.Quiet() / 2)
	h.sender.prepare(h.sendFrame("marker"), h.sendFrame("marker"))
	second.Get("a plain message", saying("marker"))
	second.ExpectNone(acceptable, saying(texts...))
}

// probe learns whether the broker delivers again what a lost subscriber had not acknowledged.
func (s *session) probe() {
	s.Uses(redelivery)
	s.getRedelivered(s.hold(stomp.AckClient, 1).cutSubscriber())
	s.Learn(redelivery.Key, "true")
}
