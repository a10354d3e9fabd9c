package gateway

import (
	"errors"
	"fmt"

	"github.com/mqdrill/mqdrill/netem"
)

func (p *planner) apart(a, b *endpoint) {
	const section = "4 What stays apart"
	if a.mount("a") != b.mount("b") {
		p.add(section, a, b, "mountpoint", fmt.Sprintf("keeps a topic of %s from its namesake at %s", a.name, b.name), cites("GATEWAY-apart-1"), func(s *session) {
			listener := s.openLoopback(b, "to")
			sender := s.openLoopback(a, "from")
			sender.prepare("not to cross")
			listener.stale = append(listener.stale, sender.stale...)
			listener.prepare("last")
			s.Expect(listener.to.heardWithin(s.Quiet(), "not to cross")).To(beNoMessage(), "nothing that %s sent on %s, under another mountpoint", a.name, a.spell(sender.sentOn))
		})
	}

	if a.ClientIDs && b.ClientIDs {
		p.add(section, a, b, "client-id", fmt.Sprintf("serves a client of %s when its identifier logs in at %s", a.name, b.name), cites("GATEWAY-apart-2"), func(s *session) {
			s.needs(s.claims.SeparateClientIDs, "separate_client_ids")
			first := s.openLoopback(a, "twin")
			s.login(b, "other").disconnect() // so that a refusal is of the identifier alone
			if !first.connected() {
				s.Inconclusive("%s dropped a client before its namesake came: %v", a.name, first.to.down)
			}

			s.Step("its namesake logs in")
			// Each has a topic of its own, so that neither takes the other's message for its own.
			second := s.tryLogin(b, b.login(s.Name("twin"))).loopback(s.ownTopic() + "b")
			second.to.expectConnected()
			if err := second.to.trySubscribe(second.heardOn); err != nil && second.connected() {
				s.Inconclusive("%s did not grant a subscription: %v", b.name, err)
			}
			second.expectServing()
			first.expectServing()
			s.Wait(s.Quiet(), func() bool { return !first.connected() || !second.connected() })
			first.to.expectConnected()
			second.to.expectConnected()
		})
	}

	if theirs, own := a.login(""), b.login(""); theirs.Username != "" && own.Username != "" && theirs != own {
		p.add(section, a, b, "credentials", fmt.Sprintf("refuses the credentials of %s at %s", a.name, b.name), cites("GATEWAY-apart-3"), func(s *session) {
			s.needs(s.claims.SeparateCredentials, "separate_credentials")
			if a.target.Scheme.Secure && !b.target.Scheme.Secure && !b.target.Loopback() {
				s.Skip("it would send the password of %s, which TLS guards, to %s in the clear", a.name, b.name)
			}
			s.openLoopback(a, "own").to.disconnect()
			s.openLoopback(b, "own").to.disconnect()

			s.Step("the user of %s logs in at %s", a.name, b.name)
			stranger := s.tryLogin(b, a.login(s.Name("stranger")))
			// Some protocols open a connection only to close it with the refusal.
			if stranger.down == nil && stranger.trySubscribe(s.ownTopic()) != nil {
				s.Await(func() bool { return stranger.down != nil })
			}
			if errors.Is(stranger.down, netem.ErrUnreachable) {
				s.Busy("%s: %v", b.name, stranger.down)
			}
			s.Require(stranger.down != nil, "the login refused", "%s let in %q, the user of %s", b.name, theirs.Username, a.name)
			s.Note("%s refused it: %v", b.name, stranger.down)
		})
	}
}

func (p *peer) expectConnected() {
	p.s.Require(p.down == nil, "both clients served", "the client of %s was turned away or lost its connection: %v", p.name, p.down)
}

// expectServing requires that a message goes round a loopback.
func (r *route) expectServing() {
	r.to.expectConnected()
	got := r.tryText("last at " + r.to.name)
	r.to.expectConnected()
	r.expectArrived(got, "both clients served")
}
