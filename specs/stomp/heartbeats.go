package stomp

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

const (
	// quickBeat is the interval that we ask for. Less would make verdicts depend on load.
	quickBeat = time.Second
	// slowestBeat is the longest interval that is worth waiting for, unless the profile's patience is longer.
	slowestBeat = time.Minute
)

// beating logs in with a heart-beat header, and returns the intervals from us and to us.
func (s *Session) beating(ours stomp.HeartBeat) (c *Conn, up, down time.Duration) {
	s.Uses(heartBeats)
	c = s.Login("client", stomp.HeaderHeartBeat, ours.String())
	theirs, ok := c.Connected.HeartBeat()
	if !ok {
		s.Inconclusive("the broker's heart-beat header cannot be read")
	}
	if up, down = ours.To(theirs), theirs.To(ours); up == 0 && down == 0 {
		if ours.Can == 0 && theirs.Wants > 0 || ours.Wants == 0 && theirs.Can > 0 {
			s.NA("the broker has heart-beats in the other direction only")
		}
		s.Lacks(heartBeats, "it answers %s to %s", theirs, ours)
	}
	s.bearable(max(up, down))
	return c, up, down
}

func (s *Session) bearable(interval time.Duration) {
	if interval > max(slowestBeat, s.Patience()) {
		s.Skip("set timing.patience to %v or more in a profile: the target's heart-beats are that far apart", interval)
	}
}

// listensToBeats lets some intervals pass. The monitor judges the gaps, and this, what fills them.
func (c *Conn) listensToBeats(interval time.Duration) {
	s, from := c.s, len(c.s.Events())
	s.Wait(3*interval+interval/2, c.Ended)
	var beats int
	for _, e := range s.Events()[from:] {
		if (e.Kind == netem.Packet || e.Kind == netem.Fragment) && e.From == s.Target.Side {
			command := stomp.CommandOf(e.Data)
			s.Check("STOMP-heart-beating-5", command != "?", "a line end or a frame", "the bytes %q", e.Data[:min(len(e.Data), 16)])
			beats++
		}
	}
	if c.Ended() && beats < 2 {
		if s.Target.Side == client {
			s.Idle("stayed connected for two heart-beats")
		}
		s.Inconclusive("no heart-beats could be watched: %s", c.Silence())
	}
}

// keepsAlive sends something n times, at a period. If the target hangs up
// after we were later than limit, which load can cause, that shows nothing.
func (c *Conn) keepsAlive(n int, period, limit time.Duration, send func()) {
	start := c.s.Now()
	for i := 1; i <= n && !c.Ended(); i++ {
		c.s.Wait(start+time.Duration(i)*period-c.s.Now(), c.Ended)
		send()
	}
	if c.Ended() || slices.ContainsFunc(c.Waiting, func(l specs.Letter[stomp.Frame]) bool { return l.Packet.Command == stomp.Error }) {
		if gap := c.longestGap(start); gap > limit {
			c.s.Inconclusive("this machine kept us from sending for %v", gap)
		}
	}
}

func (c *Conn) beat() { c.Write(stomp.Frame{}) }

// A timed spec runs on a clean link, as a stall of ours would look like silence.
func timed(ids ...string) specs.Traits { return specs.Cites(ids...).CleanLink().Takes(5 * time.Second) }

func heartBeatSpecs() {
	every.Spec("heart-beats/missing", "keeps a silent client whose CONNECT has no heart-beat header", timed("STOMP-heart-beating-2"), func(s *Session) {
		s.Login("client").outlastsSilence()
	})

	every.Spec("heart-beats/cannot-send", "keeps a silent client that said that it cannot send heart-beats", timed("STOMP-heart-beating-3"), func(s *Session) {
		s.Login("client", stomp.HeaderHeartBeat, stomp.HeartBeat{Wants: quickBeat}.String()).outlastsSilence()
	})

	every.Spec("heart-beats/slower-rate", "expects heart-beats no more often than the client can send them", timed("STOMP-heart-beating-3"), func(s *Session) {
		c, up, _ := s.beating(stomp.HeartBeat{Can: 3 * quickBeat})
		c.keepsAlive(2, up*3/4, up, c.beat)
		c.Serves("the session going on")
	})

	every.Spec("heart-beats/sent", "sends a line end in each idle interval", timed("STOMP-heart-beating-4").Also("STOMP-heart-beating-5"), func(s *Session) {
		c, _, down := s.beating(stomp.HeartBeat{Wants: quickBeat})
		c.listensToBeats(down)
	})

	every.Spec("heart-beats/eols-count", "keeps a client that sends only line ends", timed("STOMP-heart-beating-6"), func(s *Session) {
		c, up, _ := s.beating(stomp.HeartBeat{Can: quickBeat})
		c.keepsAlive(10, up/2, up, c.beat)
		c.Serves("the session going on")
	})

	every.Spec("heart-beats/frames-count", "keeps a client that sends frames in the place of line ends", timed("STOMP-heart-beating-6"), func(s *Session) {
		c, up, _ := s.beating(stomp.HeartBeat{Can: quickBeat})
		c.keepsAlive(10, up/2, up, func() {
			id := s.next("t")
			c.Write(in(stomp.Begin, id), in(stomp.Abort, id))
		})
		c.Serves("the session going on")
	})

	every.Spec("heart-beats/margin", "keeps a client whose heart-beats are a tenth late", timed("STOMP-heart-beating-7"), func(s *Session) {
		c, up, _ := s.beating(stomp.HeartBeat{Can: quickBeat})
		c.keepsAlive(4, up*11/10, up*5/4, c.beat)
		c.Serves("the session going on")
	})
}

// outlastsSilence sends nothing for three of the intervals that the broker would like, within reason.
func (c *Conn) outlastsSilence() {
	theirs, _ := c.Connected.HeartBeat()
	c.s.Wait(3*min(max(theirs.Wants, quickBeat), 5*quickBeat), c.Ended)
	c.Serves("the session going on, as no heart-beats are due")
}
