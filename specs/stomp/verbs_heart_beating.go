package stomp

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/netem"
)

const (
	// quickBeat is the interval that we ask for. Less would make verdicts depend on load.
	quickBeat    = time.Second
	severalBeats = 5 * quickBeat
	// slowestBeat is the longest interval that is worth waiting for, unless the profile's patience is longer.
	slowestBeat = time.Minute
)

// loginWithBeats logs in with a heart-beat header, and returns the intervals from us and to us.
func (s *session) loginWithBeats(ours stomp.HeartBeat) (p *peer, up, down time.Duration) {
	s.Uses(heartBeats)
	p = s.login("client", stomp.HeaderHeartBeat, ours.String())
	theirs, ok := p.connected.HeartBeat()
	s.Assume(ok, "the broker's heart-beat header", "one that cannot be read")
	up, down = ours.To(theirs), theirs.To(ours)
	if up == 0 && down == 0 {
		if ours.Can == 0 && theirs.Wants > 0 || ours.Wants == 0 && theirs.Can > 0 {
			s.NA("the broker has heart-beats in the other direction only")
		}
		s.Lacks(heartBeats, "it answers %s to %s", theirs, ours)
	}
	s.bearableOrSkip(max(up, down))
	return p, up, down
}

func (s *session) bearableOrSkip(interval time.Duration) {
	if interval > max(slowestBeat, s.Patience()) {
		s.Skip("set timing.patience to %v or more in a profile: the target's heart-beats are that far apart", interval)
	}
}

// checkBeats lets some intervals pass. The monitor judges the gaps, and this, what fills them.
func (p *peer) checkBeats(interval time.Duration) {
	s, from := p.s, len(p.s.Events())
	s.Wait(3*interval+interval/2, p.Ended)
	var beats int
	for _, e := range s.Events()[from:] {
		if (e.Kind == netem.Packet || e.Kind == netem.Fragment) && e.From == s.Target.Side {
			command := stomp.CommandOf(e.Data)
			s.Check("STOMP-heart-beating-5", command != "?", "a line end or a frame", "the bytes %q", e.Data[:min(len(e.Data), 16)])
			beats++
		}
	}
	watched := !p.Ended() || beats >= 2
	if !watched && s.Target.Side == client {
		s.Idle("stayed connected for two heart-beats")
	}
	s.Assume(watched, "two heart-beats", "%s", p.Silence())
}

// keepAlive sends something n times, at a period. After a silence longer than limit, the target may hang up.
func (p *peer) keepAlive(n int, period, limit time.Duration, send func()) {
	p.s.KeepsAlive(limit - period)
	start := p.s.Now()
	for i := 1; i <= n && !p.Ended(); i++ {
		p.s.Wait(start+time.Duration(i)*period-p.s.Now(), p.Ended)
		send()
	}
}

func (p *peer) beat() { p.send(stomp.Frame{}) }

// expectServingAfterSilence sends nothing for three of the intervals that the broker would like, within reason.
func (p *peer) expectServingAfterSilence() {
	theirs, _ := p.connected.HeartBeat()
	p.s.Wait(3*min(max(theirs.Wants, quickBeat), severalBeats), p.Ended)
	p.expectServing("the session going on, as no heart-beats are due")
}

// clientBeats returns what the device's CONNECT says of heart-beats.
func (p *peer) clientBeats() stomp.HeartBeat {
	beats, ok := p.connect.HeartBeat()
	p.s.Assume(ok, "the device's heart-beat header", "one that cannot be read")
	return beats
}

// deviceSendingBeats returns a device that has agreed to send heart-beats, and how often.
func (s *session) deviceSendingBeats() (*peer, time.Duration) {
	d := s.accept()
	ours := stomp.HeartBeat{Wants: quickBeat}
	interval := d.clientBeats().To(ours)
	if interval == 0 {
		s.NA("the device cannot send heart-beats")
	}
	s.bearableOrSkip(interval)
	return d.admit(stomp.HeaderHeartBeat, ours.String()), interval
}

// deviceWantingBeats returns a consuming device that wants heart-beats, and how often.
// We tell it that we can send one in so many of its intervals. With 0, CONNECTED has no heart-beat header.
func (s *session) deviceWantingBeats(intervals int) (*peer, time.Duration) {
	d := s.accept()
	wants := d.clientBeats().Wants
	if wants == 0 {
		s.NA("the device wants no heart-beats")
	}
	wants = max(wants, quickBeat)
	s.bearableOrSkip(wants)
	if intervals == 0 {
		d.admit()
	} else {
		d.admit(stomp.HeaderHeartBeat, stomp.HeartBeat{Can: time.Duration(intervals) * wants}.String())
	}
	return d.consumingOrSkip(), wants
}

// expectConsuming requires that the device has not given the connection up.
func (p *peer) expectConsuming() {
	if p.Ended() {
		p.s.Wait(p.s.Quiet()/2, p.s.Exited)
	}
	if p.left || p.s.Exited() {
		p.s.Idle("stayed for several heart-beat intervals")
	}
	p.s.Require(!p.Ended(), "the session going on", "%s", p.Silence())
	p.expectRead(p.messageFrame("last"))
}
