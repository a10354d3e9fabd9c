package jt808

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/jt808"
	reference "github.com/mqdrill/mqdrill/internal/sim/jt808"
	"github.com/mqdrill/mqdrill/internal/specs/streams"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// issuedCode is what we give to a terminal that registers.
const issuedCode = "MQDRILL12345"

// tryAccept gives the reference platform the terminal's next connection, or returns nil if none comes within d. holds may be nil.
func (s *session) tryAccept(label string, d time.Duration, holds match) *peer {
	p := s.newPeer()
	p.holds, p.end = holds, reference.NewPlatformEnd(s.Env(), p, issuedCode)
	if !p.Accept(label, d) {
		return nil
	}
	s.latest = p
	return p
}

// accept returns the terminal's next connection.
func (s *session) accept(holds match) *peer {
	p := s.tryAccept("terminal", s.Initiative(), holds)
	if p == nil {
		s.Idle("connected")
	}
	return p
}

// firstMessage waits for the terminal's first message on a connection, and leaves it in the mailbox.
func (p *peer) firstMessage() message {
	s := p.s
	if len(p.collect(1, s.Patience(), anything)) == 0 {
		p.excuseGarbled()
		s.Inconclusive("the terminal connected, and then %s", p.Silence())
	}
	if !s.allows(s.edition) {
		s.NA("the terminal speaks the %d edition, and the URL asks for the other", s.edition)
	}
	return p.Waiting[0].Packet
}

// device returns the connection of a terminal that is authenticated.
func (s *session) device() *peer {
	return specs.Shared(s.Session, "authenticated", s.authenticatedDevice, func(p *peer) bool {
		held := p.holds != nil // what it sent meanwhile is still being resent
		p.TakeAll(func(m message) bool { return !isLogin(m) })
		clear(p.accepted)
		return !held && p.garbled == nil
	})
}

func (s *session) authenticatedDevice() *peer {
	const connections = 3 // some terminals hang up after they have registered
	for range connections {
		s.accept(nil)
		for s.tryAccept("terminal", 0, nil) != nil {
			s.Step("the terminal has left the connection that it made while nobody answered")
		}
		p := s.latest
		p.firstMessage()
		s.Await(func() bool { return p.online || p.Ended() })
		if p.online {
			s.Wait(s.Quiet()/4, p.Ended) // let our answer arrive, or a command might overtake it
			return p
		}
		p.excuseGarbled()
		if !p.Ended() {
			break
		}
	}
	s.Inconclusive("the terminal did not authenticate")
	return nil
}

// deviceOf is [session.device] for a spec of something that only one edition has.
func (s *session) deviceOf(e jt808.Edition, what string) *peer {
	p := s.device()
	if s.edition != e {
		s.NA("%s is in the %d edition only", what, e)
	}
	return p
}

// stream returns the conversation with a terminal. The response that it prompts with repeats the one to its login.
func (s *session) stream() streams.Stream {
	return streams.Stream{Login: func() (*netem.Conn, []streams.Prompt) {
		p := s.device()
		login := p.firstMessage()
		ask := func(body jt808.Body) func() func() bool {
			return func() func() bool {
				m := p.send(body)
				return func() bool { return p.Has(p.answers(m)) }
			}
		}
		return p.Conn, []streams.Prompt{
			{Name: "a location query", Send: ask(p.plainRequest())},
			{Name: "a parameter query", Send: ask(&jt808.QueryParameters{IDs: []jt808.ParameterID{jt808.HeartbeatInterval}})},
			{Name: "a general response", Send: func() func() bool {
				p.send(&jt808.PlatformResponse{Serial: login.Serial, To: login.ID})
				return nil
			}},
		}
	}}
}

// returnWait is how long a terminal may take to connect again, or a target to start a message.
func (s *session) returnWait() time.Duration { return max(s.Initiative(), s.Patience()) }

// messageOrSkip returns the target's next message of a kind. did completes "the device never ...".
func (p *peer) messageOrSkip(did string, wanted match) message {
	m, came := p.tryWithin(p.s.returnWait(), wanted)
	if !came {
		p.s.Idle("%s", did)
	}
	return m
}

// requestOrSkip waits for the target to start a message that matches, and leaves it in the mailbox.
func (p *peer) requestOrSkip(wanted match) {
	if len(p.collect(1, p.s.returnWait(), wanted)) > 0 {
		return
	}
	p.excuseGarbled()
	p.s.Assume(!p.Ended() || p.s.Exited(), "a message of the target's", "%s", p.Silence())
	p.s.Skip("have the target send a message of the kind that the spec needs, within timing.device_wait")
}

// givesUp waits up to d for a terminal to close its connection, to log in again on it, or to make another.
func (p *peer) givesUp(d time.Duration) bool {
	const step = time.Second
	s := p.s
	for end := s.Now() + d; s.Now() < end; {
		if p.Ended() || s.Exited() || p.Has(isLogin) || s.tryAccept("new connection", step, nil) != nil {
			return true
		}
	}
	return false
}

// successor returns the connection of a terminal that has given this one up, from its new login on.
func (p *peer) successor() *peer {
	login := slices.IndexFunc(p.Waiting, func(l specs.Letter[message]) bool { return isLogin(l.Packet) })
	switch {
	case login >= 0 && !p.Ended():
		p.Waiting, p.holds, p.s.latest = p.Waiting[login:], nil, p
		p.answer(p.Waiting[0].Packet)
		return p
	case p.s.latest != p:
		return p.s.latest
	}
	return p.s.device()
}

// clockError is how far the target's clock may be from ours.
const clockError = 10 * time.Minute

// isNow reports whether a time, read in a zone, is about now.
func (s *session) isNow(t jt808.Time, zone *time.Location) bool {
	at, valid := t.In(zone)
	return valid && s.Time().Sub(at).Abs() < clockError
}

// locate asks the terminal where it is, to set a spec up. If it does not answer, its own next report serves.
func (p *peer) locate() jt808.Location {
	answer, answered := p.tryCommand(&jt808.QueryLocation{})
	if !answered {
		p.TakeAll(is(jt808.IDLocation))
		report, ok := p.messageOrSkip("reported its location", is(jt808.IDLocation)).Body.(*jt808.Location)
		p.s.Assume(ok, "a location report", "one that is encrypted or split")
		return *report
	}
	answer = p.beyondReceipt(answer, jt808.IDLocationResponse)
	r, ok := answer.Body.(*jt808.LocationResponse)
	p.s.Assume(ok, "a location response", "%s", answer)
	return r.Location
}
