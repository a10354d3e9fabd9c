package mqttsn

import (
	"bytes"
	"slices"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// untilLost is about how long it takes a gateway to find one or two clients lost.
const untilLost = 7 * time.Second

// watcher returns a subscriber to the spec's wills.
func (s *session) watcher() *peer { return s.login("watcher").subscribe("will", 1) }

// latestLoss is when a silent client has to be lost: after its period, the tolerance of 7.2, and what the profile allows.
func (s *session) latestLoss(period time.Duration) time.Duration {
	return period + period/2 + s.Values.Duration(profiles.KeepAliveGrace)
}

// untilWillIsDue waits until a will has come or a silent client has to be lost. Patience starts from there.
func (p *peer) untilWillIsDue(will match) {
	p.s.Wait(p.s.latestLoss(3*shortTime), func() bool {
		return p.Ended() || slices.ContainsFunc(p.Waiting, func(l specs.Letter[sn.Message]) bool { return will(l.Packet) })
	})
}

func (p *peer) getWill(word string) sn.Message {
	wanted := carrying(p.s.text(word))
	p.untilWillIsDue(wanted)
	will, came := p.Await(wanted)
	p.s.Assume(came, "the will of a silent client", "%s", p.Silence())
	return will
}

func (p *peer) expectWill(word string) sn.Message {
	wanted := carrying(p.s.text(word))
	p.untilWillIsDue(wanted)
	return p.expectDelivery("the will "+codec.Brief(p.s.text(word)), wanted)
}

// expectAnyWill requires a will, whatever it says.
func (p *peer) expectAnyWill() sn.Message {
	wanted := func(m sn.Message) bool { return m.Type == sn.PUBLISH && bytes.HasPrefix(m.Data, p.s.text("")) }
	p.untilWillIsDue(wanted)
	return p.expectDelivery("the client's will", wanted)
}

// expectTimelyWill requires the will "gone" of a client that has just fallen silent, and not far too late for its period.
func (p *peer) expectTimelyWill(period time.Duration) sn.Message {
	s, silentSince := p.s, p.s.Now()
	will := p.expectWill("gone")
	silence := (p.TakenAt - silentSince).Round(time.Millisecond)
	s.Expect(silence).To(BeNumerically("<=", (s.latestLoss(period)+s.Slack()).Round(time.Millisecond)),
		"the will soon after the period of %v; timing.%s can allow more", period, profiles.KeepAliveGrace.Key)
	s.Note("with a period of %v, the will came after %v", period, silence.Round(100*time.Millisecond))
	return will
}

// expectFullPeriod requires that the will which was just taken did not come before a period was over.
func (p *peer) expectFullPeriod(start, period time.Duration) {
	silence := (p.TakenAt - start).Round(time.Millisecond)
	p.s.Expect(silence).To(BeNumerically(">=", (period-p.s.Slack()).Round(time.Millisecond)), "no will until the client has been silent for %v", period)
}

// expectNoWill requires that a client which has fallen silent leaves no will. A
// control client with a longer period falls silent too: once its will has come, the other is overdue.
func (p *peer) expectNoWill(word, acceptable string) {
	p.s.login("control", p.s.will("control"), keepAlive(shortPeriod+1)).fallSilent()
	p.getWill("control")
	p.ExpectNone(acceptable, carrying(p.s.text(word)))
}

// repeat sends a message three times in each short period, for three periods or until the watcher
// has the client's will. Then the client falls silent. It returns when the last one was sent.
func (p *peer) repeat(m sn.Message, watcher *peer) (last time.Duration) {
	s := p.s
	sending := sim.Retransmit(s, sim.Every(shortTime/3, sim.Endless), func(int) {
		last = s.Now()
		p.send(m)
	}, nil)
	defer sending.Stop()
	s.Wait(3*shortTime, func() bool { return watcher.Has(carrying(s.text("gone"))) })
	p.assumePunctual(shortTime)
	p.fallSilent()
	return last
}

// assumePunctual ends the spec if this machine, or a lost datagram, has let a client's silence grow to its period, so that a will proves nothing.
func (p *peer) assumePunctual(period time.Duration) {
	var sent []time.Duration
	for _, e := range p.s.Events() {
		if e.Flow == p.Flow() && e.Kind == netem.Packet && e.From == codec.Client {
			sent = append(sent, e.At)
		}
	}
	sent = append(sent, p.s.Now())
	for i := 1; i < len(sent); i++ {
		silence := sent[i] - sent[i-1]
		p.s.Assume(silence <= period-p.s.Slack(), "our client to keep its period", "it was silent for %v", silence)
	}
}
