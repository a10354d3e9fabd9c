package mqttsn

import (
	"slices"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

const (
	// randomDelay is what 7.2 advises for TSEARCHGW and TGWINFO.
	randomDelay = 5 * time.Second
	// longestAdvertise bounds the TADV that a spec waits out.
	longestAdvertise = 20 * time.Minute
)

// joinGroup returns a client that hears what the gateway sends to the group.
func (s *session) joinGroup() *peer {
	p := s.newPeer()
	p.DialGroup("searcher", true)
	return p
}

func (p *peer) broadcast(m sn.Message) { netem.SendToGroup(p.Conn, m.Encode()) }

// sentToGroup reports whether the target has sent a message of a type to the group.
func (s *session) sentToGroup(t sn.Type) bool {
	return slices.ContainsFunc(s.Events(), func(e netem.Event) bool {
		m, err := sn.Parse(e.Data)
		return e.ToGroup && e.From == s.Target.Side && err == nil && m.Type == t
	})
}

// expectGWINFOInGroup searches in the group until the gateway answers, there or to our own address.
func (p *peer) expectGWINFOInGroup() sn.Message {
	s := p.s
	s.Uses(multicast)
	defer sim.Retransmit(s, sim.Doubling(p.retry, sim.Endless), func(int) { p.broadcast(searchgw) }, nil).Stop()
	gwinfo, came := p.Within(s.patienceFor(multicast), is(sn.GWINFO))
	s.expectFeature(multicast, came, "GWINFO in answer to a SEARCHGW to "+p.Info().Group.String())
	return gwinfo
}

// advertiseOrSkip waits for an ADVERTISE, which a gateway need never send.
func (p *peer) advertiseOrSkip() sn.Message {
	s := p.s
	period := s.Values.Duration(advertiseTime)
	if period > longestAdvertise {
		s.Skip("timing.%s is %v, and we wait at most %v", advertiseTime.Key, period, longestAdvertise)
	}
	wait := max(period+period/10, s.Patience())
	advertise, came := p.Within(wait, is(sn.ADVERTISE))
	if !came {
		s.NA("no ADVERTISE came in %v; if it sends them more rarely, set timing.%s in a profile", wait, advertiseTime.Key)
	}
	return advertise
}

// gwinfo is our gateway's own.
func (*peer) gwinfo() sn.Message { return sn.Message{Type: sn.GWINFO, GwID: 1} }

// groupSearchOrSkip returns the first SEARCHGW that the device sends to the group, unanswered.
func (s *session) groupSearchOrSkip() (*peer, sn.Message) {
	p, search := s.unansweredOrSkip("sent SEARCHGW", is(sn.SEARCHGW))
	if !s.sentToGroup(sn.SEARCHGW) {
		s.Idle("sent SEARCHGW to the group")
	}
	return p, search
}

// restartAmongSearchers starts the device afresh while a SEARCHGW goes to the group twenty times a second, and returns its own if that comes within d.
func (p *peer) restartAmongSearchers(search sn.Message, d time.Duration) (sn.Message, bool) {
	s := p.s
	defer sim.Retransmit(s, sim.Every(50*time.Millisecond, sim.Endless), func(int) { p.broadcast(search) }, nil).Stop()
	if !s.Relaunch() {
		s.Skip("a physical device cannot be started on cue")
	}
	p.drain()
	return p.Within(d, is(sn.SEARCHGW))
}

// informedDevice returns our gateway, once the device has found it in the group, has connected, and has been sent ADVERTISE.
func (s *session) informedDevice() *peer {
	p := s.device()
	if !s.sentToGroup(sn.SEARCHGW) {
		s.Idle("sent SEARCHGW to the group")
	}
	p.broadcast(sn.Message{Type: sn.ADVERTISE, GwID: p.gwinfo().GwID, Duration: 900})
	s.Sleep(s.Quiet())
	return p
}

// searchAsAnother sends SEARCHGW to the group as another client would, and returns the device's answer.
func (p *peer) searchAsAnother() (sn.Message, bool) {
	p.drain()
	defer sim.Retransmit(p.s, sim.Every(3*randomDelay, 1), func(int) { p.broadcast(searchgw) }, nil).Stop()
	return p.Await(is(sn.GWINFO))
}
