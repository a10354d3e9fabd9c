package amqp091

import (
	"fmt"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp091"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// withHeartbeat agrees on the shortest heartbeat that the broker takes, and sends none.
func (s *session) withHeartbeat() (ch *channel, interval time.Duration) {
	var refusal answer
	for _, seconds := range []uint16{1, 10} {
		p := s.untilTune()
		s.nextLogin.Tune.Heartbeat = seconds
		refusal = p.tuneAndOpen(s.nextLogin.TuneOk(&p.tune))
		if refusal.ok() {
			return p.openChannel(), time.Duration(seconds) * time.Second
		}
	}
	s.nextLogin.Tune.Heartbeat = 0
	s.login()
	s.NA("the broker takes no heartbeat of 10 s or less: %s", refusal)
	return nil, 0
}

// heartbeatOrSkip proposes a heartbeat, in seconds, and returns the interval that the device, by now a consumer, has agreed.
// The broker is told of none, so that it is the spec that sends heartbeats and judges silence.
func (d *devicePeer) heartbeatOrSkip(proposed uint16) time.Duration {
	const longest = 30
	d.broker.Tune.Heartbeat = proposed
	d.withholds = func(c command) bool {
		m, ok := c.Method.(*wire.ConnectionTuneOk)
		if ok {
			d.execute(d.conn, command{Method: &wire.ConnectionTuneOk{ChannelMax: m.ChannelMax, FrameMax: m.FrameMax}})
		}
		return ok
	}
	seconds := d.accept().GetOrSkip("logged in", is[*wire.ConnectionTuneOk]).Method.(*wire.ConnectionTuneOk).Heartbeat
	if seconds == 0 {
		d.s.NA("the device wants no heartbeat")
	} else if seconds > longest {
		d.s.Skip("the device asks for a heartbeat of %d s: set it to %d s or less", seconds, longest)
	}
	interval := time.Duration(seconds) * time.Second
	defer d.s.beat(d.Conn, interval).Stop()
	d.GetOrSkip("started a consumer", is[*wire.BasicConsume])
	return interval
}

// beat keeps our side of a connection alive, until the timer is stopped.
func (s *session) beat(conn *netem.Conn, interval time.Duration) (pulse *netem.Timer) {
	pulse = s.After(0, func() {
		conn.Send(s.format.Encode(0, &wire.Heartbeat{}))
		pulse.Reset(interval / 2)
	})
	return pulse
}

// expectHeartbeats watches an idle target for four intervals, and reports whether it stayed for that long.
// Its peer may give up after two, so no gap may be as long as that.
func (s *session) expectHeartbeats(m *specs.Mailbox[command], interval time.Duration) (stayed bool) {
	s.KeepsAlive(interval / 2)
	defer s.beat(m.Conn, interval).Stop()
	last := s.Now()
	s.Wait(4*interval, m.Ended)
	s.Wait(s.Slack(), m.Ended)
	var longest time.Duration
	for _, e := range s.Events() {
		if e.Kind == netem.Packet && e.From == s.Target.Side && e.At > last {
			longest, last = max(longest, e.At-last), e.At
		}
	}
	longest = max(longest, s.Now()-last).Round(time.Millisecond)
	s.Require(longest < 2*interval+s.Slack(), fmt.Sprintf("a frame about every %v", interval), "a silence of %v", longest)
	return !m.Ended()
}

// expectTimeout sends a last heartbeat, and holds that the target then closes the socket. The text has it do so after two
// intervals of silence, and forbids no earlier close. But a sound peer may be silent for one, so that much must be borne.
func (s *session) expectTimeout(m *specs.Mailbox[command], interval time.Duration) {
	since := s.Now()
	m.Send(s.format.Encode(0, &wire.Heartbeat{}))
	limit := 2*interval + s.Values.Duration(profiles.KeepAliveGrace)
	closing, came := m.Within(limit+s.Slack(), is[*wire.ConnectionClose])
	s.Require(!came && m.HungUp(), fmt.Sprintf("the socket closed without a handshake, within %v", limit), "%s", m.Seen(closing, came))
	after := (m.EndedAt - since).Round(time.Millisecond)
	// A busy machine only makes a close look later, unless it kept our last frame back for a whole interval.
	early := after < interval-s.Values.Duration(profiles.Tolerance)
	s.Assume(!early || s.Slack() <= interval, "a machine that is idle enough to time the close", "a lag of %v", s.Slack())
	s.Require(!early, fmt.Sprintf("patience for the agreed interval of %v", interval), "a close after %v", after)
	s.Note("closed after %v of silence", after)
}

func isChannelWork(c command) bool { return c.Channel != 0 && !is[*wire.ChannelOpen](c) }

var _ = describe("4.2.7 Heartbeat frames", func() {
	spec("heartbeat/discarded", "discards heartbeats that were not agreed", cites("AMQP091-4.2.7-3"), func(s *session) {
		ch := s.channel()
		ch.Send(ch.on(0).frames(&wire.Heartbeat{}, &wire.Heartbeat{}))
		ch.expectServing()
	})

	spec("heartbeat/sent", "sends heartbeats while it is idle", cites("AMQP091-4.2.7-4").CleanLink().Takes(5*time.Second), func(s *session) {
		ch, interval := s.withHeartbeat()
		stayed := s.expectHeartbeats(ch.Mailbox, interval)
		s.Require(stayed, "an idle connection kept alive", "%s", ch.Silence())
	})

	spec("heartbeat/any-traffic", "takes any traffic for a heartbeat", cites("AMQP091-4.2.7-5").CleanLink().Takes(5*time.Second), func(s *session) {
		ch, interval := s.withHeartbeat()
		s.KeepsAlive(interval / 2)
		for range 10 {
			s.Sleep(interval / 2)
			a := ch.ping()
			s.Require(a.ok(), "the connection to stay open", "%s", a)
		}
	})

	spec("heartbeat/timeout", "drops a client that has fallen silent", cites("AMQP091-4.2.7-5").CleanLink().Takes(4*time.Second), func(s *session) {
		ch, interval := s.withHeartbeat()
		s.expectTimeout(ch.Mailbox, interval)
	})

	clientSpec("client/heartbeat-discarded", "discards a heartbeat that was not agreed", cites("AMQP091-4.2.7-3"), func(s *session) {
		d := s.newBroker()
		d.broker.Tune.Heartbeat = 0
		request := d.haltAt("opened a channel", is[*wire.ChannelOpen])
		d.send(0, &wire.Heartbeat{})
		closing, reacted := d.Within(s.Quiet(), is[*wire.ConnectionClose])
		s.Require(!reacted && !d.Ended(), "the connection to go on", "%s", d.Seen(closing, reacted))
		d.resume(request)
		if _, wentOn := d.Within(s.Initiative(), isChannelWork); !wentOn {
			d.again().accept().GetOrSkip("used its channel", isChannelWork)
			s.Fail("the connection to go on", "it never used its channel, as it does without the heartbeat")
		}
	})

	clientSpec("client/heartbeat-sent", "sends heartbeats while it is idle", cites("AMQP091-4.2.7-4").Does(peers.Consume).CleanLink().Takes(5*time.Second), func(s *session) {
		d := s.newBroker()
		interval := d.heartbeatOrSkip(1)
		if !s.expectHeartbeats(d.Mailbox, interval) {
			s.Idle("stayed connected for four heartbeat intervals")
		}
	})

	clientSpec("client/heartbeat-timeout", "drops a broker that has fallen silent", cites("AMQP091-4.2.7-5").Does(peers.Consume).CleanLink().Takes(6*time.Second), func(s *session) {
		d := s.newBroker()
		interval := d.heartbeatOrSkip(2)
		d.drops = isAny
		s.expectTimeout(d.Mailbox, interval)
	})
})
