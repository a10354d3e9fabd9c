package amqp091

import (
	"fmt"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

var _ = Describe("4.2.7 Heartbeat frames", func() {
	const interval = time.Second

	Spec("heartbeat/discarded", "discards heartbeats that were not agreed", cites("AMQP091-4.2.7-3"), func(s *Session) {
		ch := s.Channel()
		ch.Send(ch.On(0).Frames(&wire.Heartbeat{}, &wire.Heartbeat{}))
		ch.Grants(ping())
	})
	Spec("heartbeat/sent", "sends heartbeats while it is idle", cites("AMQP091-4.2.7-4").CleanLink().Takes(5*interval), func(s *Session) {
		ch := s.mute()
		s.beats(codec.Server, ch.Conn, interval, ch.Ended)
	})
	Spec("heartbeat/any-traffic", "takes any traffic for a heartbeat", cites("AMQP091-4.2.7-5").CleanLink().Takes(5*interval), func(s *Session) {
		ch := s.mute()
		for range 10 {
			s.Sleep(interval / 2)
			if a := ch.Try(ping()); !a.ok() && s.Slack() > interval {
				s.Inconclusive("this machine was too busy to keep the connection alive")
			} else {
				s.Require(a.ok(), "the connection to stay open", "%s", a)
			}
		}
	})
	Spec("heartbeat/timeout", "drops a silent client after two intervals or more",
		cites("AMQP091-4.2.7-5").CleanLink().Takes(4*interval), func(s *Session) {
			ch := s.mute()
			since := s.Now()
			ch.Do(ping())
			s.Refuses(ch.Hangs(), withoutAWord)
			s.timedOut(ch.EndedAt-since, interval)
		})
})

// mute agrees on a heartbeat of one second, and sends none.
func (s *Session) mute() *Channel {
	p := s.Tuning()
	s.Login.Tune.Heartbeat = 1
	if a := p.Settle(s.Login.TuneOk(&p.tune)); !a.ok() {
		s.Inconclusive("asking for a heartbeat of 1 s: %s", a)
	}
	return p.Channel()
}

// beats watches an idle side for four intervals, and keeps our own side alive.
// Its peer may give up after two, so no gap may be as long as that.
func (s *Session) beats(side codec.Side, conn *netem.Conn, interval time.Duration, ended func() bool) {
	var pulse *netem.Timer
	pulse = s.After(0, func() {
		conn.Send(s.format.Encode(0, &wire.Heartbeat{}))
		pulse.Reset(interval / 2)
	})
	defer pulse.Stop()
	last := s.Now()
	if s.Wait(4*interval, ended) {
		s.Inconclusive("the connection ended while we listened")
	}
	var longest time.Duration
	for _, e := range s.Events() {
		if e.Kind == netem.Packet && e.From == side && e.At > last {
			longest, last = max(longest, e.At-last), e.At
		}
	}
	longest = max(longest, s.Now()-last)
	s.Require(longest < 2*interval+s.Slack(), fmt.Sprintf("a frame about every %v", interval), "a silence of %v", longest.Round(time.Millisecond))
}

func (s *Session) timedOut(after, interval time.Duration) {
	after = after.Round(time.Millisecond)
	// A busy machine only makes a close look later, unless it kept our last frame back for a whole interval.
	early := after < 2*interval-s.Values.Duration(specs.Tolerance)
	if early && s.Slack() > interval {
		s.Inconclusive("this machine was too busy to time the close")
	}
	s.Require(!early, fmt.Sprintf("a close after %v or more", 2*interval), "a close after %v", after)
	s.Note("closed after %v of silence", after)
}
