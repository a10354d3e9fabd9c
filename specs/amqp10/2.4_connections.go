package amqp10

import (
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
)

// shortIdle is the idle-time-out that the specs announce: short, and yet one that most peers take.
const shortIdle = 2 * time.Second

// expectCloseAnswered holds that our close is answered, and listens for what follows.
func (p *peer) expectCloseAnswered() {
	p.expect("close in answer to ours", p.closed)
	p.s.Wait(p.s.Quiet()/2, p.Ended)
}

// longestSilence announces an idle-time-out on a new connection, and listens for more than twice as long.
// It reports false if the target leaves before it has been silent for that long.
func (s *session) longestSilence(announced time.Duration) (p *peer, longest time.Duration, ok bool) {
	p = s.login(idleTimeOut(announced))
	longest, ok = p.longestSilence(announced)
	return p, longest, ok
}

func (p *peer) longestSilence(announced time.Duration) (longest time.Duration, ok bool) {
	s := p.s
	last := s.Now()
	p.listen(5 * announced / 2)
	p.listen(s.Slack())
	for _, l := range p.Waiting {
		longest, last = max(longest, l.At-last), max(last, l.At)
	}
	longest = max(longest, s.Now()-last).Round(time.Millisecond)
	return longest, !p.over() || longest > 2*announced+s.Slack()
}

var _ = describe("2.4.1 Opening a connection", func() {
	both("open/first", "sends open as its first frame, on channel 0", cites("AMQP10-2.4.1-1 AMQP10-2.4.1-2 AMQP10-2.7.1-1"), func(s *session) {
		p := s.negotiate()
		p.sendOpen()
		s.Judging("AMQP10-2.4.1-1")
		p.expect("open", p.opened)
	})

	spec("open/pipelined", "serves frames that are sent behind open without waiting", cites("AMQP10-2.4.2-1"), func(s *session) {
		s.stock(1)
		p := s.negotiate(under(netem.Stall(netem.From(codec.Client, "open"))))
		l := p.sendBegin().sendAttach(wire.Receiver)
		s.Step("open, begin and attach leave together")
		p.Heal()
		l.expect("an answer to our attach", l.granted)
		l.expectTaken(worksAsUsual).accept()
	})

	clientSpec("client/open/unanswered", "keeps to channel 0 until our open has come", cites("AMQP10-2.4.3-6").Against("beats-early").Takes(10*time.Second), func(s *session) {
		p := s.negotiate(holdingBack(isFrame))
		p.GetOrSkip("sent open before ours", is[*wire.Open])
		p.tryFor(s.Values.Duration(idleWait), p.closed) // a client gives up in the end
		s.witness("AMQP10-2.4.3-6")
	})
})

var _ = describe("2.4.3 Closing a connection", func() {
	both("close/answered", "answers close with close, on channel 0, and sends nothing after it", cites("AMQP10-2.4.3-1 AMQP10-2.7.9-1 AMQP10-2.4.3-2 AMQP10-2.4.3-5"), func(s *session) {
		p := s.receiver().peer
		p.conn.Close(nil)
		s.Judging("AMQP10-2.4.3-1 AMQP10-2.7.9-1")
		p.expectCloseAnswered()
	})

	both("close/with-error", "answers a close that names an error", cites("AMQP10-2.4.3-1"), func(s *session) {
		p := s.receiver().peer
		p.conn.Close(&wire.Error{Condition: wire.InternalError, Description: "a drill"})
		p.expectCloseAnswered()
	})

	both("close/on-another-channel", "understands close on a channel other than 0", cites("AMQP10-2.4.3-4"), func(s *session) {
		p := s.receiver().peer
		high := p.highChannel()
		p.apply(recoding(is[*wire.Close], func(packet wire.Packet) []byte {
			packet.Channel = high
			return packet.Bytes()
		}))
		p.conn.Close(nil)
		p.expectCloseAnswered()
		s.Require(p.closedWith() == nil, "close without an error", "%s", p.reaction())
	})
})

var _ = describe("2.4.5 Idle timeout of a connection", func() {
	both("idle/keeps-alive", "sends frames often enough for our idle timeout, and no empty one after close",
		cites("AMQP10-2.4.5-2 AMQP10-2.4.5-8").Also("AMQP10-2.4.5-9").Takes(5*shortIdle).CleanLink(), func(s *session) {
			announced := shortIdle
			p, longest, stayed := s.longestSilence(announced)
			if !stayed && !s.ofClient() {
				s.Step("the broker does not take so short an idle timeout")
				announced = s.Values.Duration(idleWait)
				p, longest, stayed = s.longestSilence(announced)
			}
			if !stayed {
				s.NA("the target did not stay connected with an idle timeout of %v: %s", announced, p.reaction())
			}
			// What a peer announces should be half of the silence at which it gives up.
			s.Judging("AMQP10-2.4.5-2")
			s.Require(longest <= 2*announced+s.Slack(), "a frame at least every "+(2*announced).String()+", twice our idle-time-out", "a silence of %v", longest)
			s.Check("AMQP10-2.4.5-9", longest <= announced+s.Slack(), "a frame at least every "+announced.String(), "a silence of %v", longest)
			p.conn.Close(nil)
			s.Wait(2*announced, p.Ended) // a timer that is left running may take a whole timeout to fall due
		})

	clientSpec("client/idle/only-receiving", "sends frames often enough for our idle timeout while ours keep coming",
		cites("AMQP10-2.4.5-2").Takes(3*shortIdle).CleanLink(), func(s *session) {
			p := s.login(idleTimeOut(shortIdle))
			defer s.Chatter(shortIdle, func() { p.send(0, nil) })()
			longest, stayed := p.longestSilence(shortIdle)
			if !stayed {
				s.NA("the client did not stay connected with an idle timeout of %v: %s", shortIdle, p.reaction())
			}
			s.Require(longest <= 2*shortIdle+s.Slack(), "a frame at least every "+(2*shortIdle).String()+", twice our idle-time-out", "a silence of %v", longest)
		})

	spec("idle/too-short", "serves an idle timeout of 1 ms, or closes with an error", cites("AMQP10-2.4.5-4").CleanLink(), func(s *session) {
		s.login().disconnect()
		p := s.negotiate(idleTimeOut(time.Millisecond))
		p.try(p.opened)
		before := len(p.Waiting)
		frequent := p.tryFor(s.Quiet(), func() bool { return len(p.Waiting) >= before+3 })
		s.Require(frequent || p.closedWith() != nil, "frequent frames, or close with an error", "%s", p.reaction())
	})

	both("idle/empty-frames", "accepts empty frames on channel 0 and on another", cites("AMQP10-2.4.5-5"), func(s *session) {
		s.stock(1)
		l := s.receiver()
		l.peer.control = func() { s.receiver().take() }
		l.peer.send(0, nil)
		l.peer.send(l.peer.highChannel(), nil)
		l.expectTaken("a link that goes on working").accept()
	})

	both("idle/runs-out", "closes with an error once we have been silent for twice its idle-time-out", cites("AMQP10-2.4.5-1 AMQP10-2.4.5-3").Takes(10*time.Second).CleanLink(), func(s *session) {
		p := s.receiver().peer
		announced := time.Duration(p.conn.Remote().IdleTimeOut) * time.Millisecond
		threshold := 2 * announced
		if announced == 0 {
			s.NA("the target announces no idle timeout")
		}
		if threshold > s.Values.Duration(idleWait) {
			s.Skip("set timing.%s in a profile to at least %v, twice the target's idle-time-out", idleWait.Key, threshold)
		}
		s.Step("this is our last frame")
		p.apply(recoding(func(packet wire.Packet) bool { return !is[*wire.Close](packet) }, func(wire.Packet) []byte { return nil }))
		p.send(0, nil)
		start := s.Now()
		p.listen(threshold + s.Values.Duration(profiles.KeepAliveGrace) + s.Slack())
		took := (s.Now() - start).Round(time.Millisecond)
		if s.ofClient() && took < announced-s.Slack() && !p.complained() {
			s.Idle("stayed connected for its idle timeout")
		}
		s.Judging("AMQP10-2.4.5-3")
		s.Require(took >= threshold-s.Slack(), "patience for "+threshold.String(), "it gave up after %v", took)
		s.Judging("AMQP10-2.4.5-1")
		s.Require(p.closedWith() != nil, "close with an error, after "+threshold.String(), "after %v: %s", took, p.reaction())
	})
})

var _ = describe("2.4.6 Connection states", func() {
	spec("close/discarding", "discards frames silently after it has closed with an error", cites("AMQP10-2.4.6-1"), func(s *session) {
		l := s.sender(holdingBack(is[*wire.Close]))
		p := l.peer
		l.put(text("before"))
		l.getRoom()
		s.Step("no state allows a second open")
		p.send(0, &wire.Open{ContainerID: s.Name("c")})
		if !l.channel.tryAtOnce(p.closed) || p.closedWith() == nil {
			s.NA("the target does not close with an error on a second open: %s", p.reaction())
		}
		s.Step("this message crosses its close")
		l.Deliver(text("after"), nil)
		s.Sleep(s.Quiet() / 2)
		p.release()
		s.expectQueued("only the message that came before the close", "before")
	})
})
