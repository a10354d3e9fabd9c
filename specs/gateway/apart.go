package gateway

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

const (
	mountpointsApart = "GATEWAY-apart-1"
	clientIDsApart   = "GATEWAY-apart-2"
	credentialsApart = "GATEWAY-apart-3"
)

// apart plans the specs of what must not pass from endpoint a to endpoint b.
func (p *planner) apart(a, b *endpoint) {
	const section = "4 What stays apart"
	if a.Bridge != nil || b.Bridge != nil {
		return // such a client cannot send to itself, which is how these specs see that it is served
	}
	if a.mount("a") != b.mount("b") {
		p.add(section, a, b, "mountpoint", fmt.Sprintf("keeps a topic of %s from its namesake at %s", a.name, b.name),
			specs.Cites(mountpointsApart), func(s *specs.Session) { mountpoints(s, a, b) })
	}
	if a.ClientIDs && b.ClientIDs {
		p.add(section, a, b, "client-id", fmt.Sprintf("serves a client of %s when its identifier logs in at %s", a.name, b.name),
			specs.Cites(clientIDsApart), func(s *specs.Session) {
				needs(s, p.claims.SeparateClientIDs, "separate_client_ids")
				clientIDs(s, a, b)
			})
	}
	if theirs, own := a.login(""), b.login(""); theirs.Username != "" && own.Username != "" && theirs != own {
		p.add(section, a, b, "credentials", fmt.Sprintf("refuses the credentials of %s at %s", a.name, b.name),
			specs.Cites(credentialsApart), func(s *specs.Session) {
				needs(s, p.claims.SeparateCredentials, "separate_credentials")
				credentials(s, a, b)
			})
	}
}

// served returns the loopback of a new client, once a message has gone round it.
func served(s *specs.Session, e *endpoint, label string) *route {
	r := loopback(connect(s, e, label))
	r.to.subscribe(r.heardOn)
	r.prepare("first at " + e.name)
	return r
}

func mountpoints(s *specs.Session, a, b *endpoint) {
	listener := served(s, b, "to")
	sender := served(s, a, "from")
	const secret = "not to cross"
	sender.prepare(secret)
	listener.stale = append(listener.stale, sender.stale...)
	listener.prepare("last")
	leaked := func() bool { _, heard := listener.to.heard(secret); return heard }
	s.Require(!s.Wait(s.Quiet(), leaked), "nothing from another mountpoint",
		"what %s sent on %s reached %s on %s", a.name, a.spell(sender.sentOn), b.name, b.spell(listener.heardOn))
}

func clientIDs(s *specs.Session, a, b *endpoint) {
	const acceptable = "both clients served"
	first := served(s, a, "twin")
	connect(s, b, "other").leave() // so that a refusal is of the identifier alone
	if first.to.down != nil {
		s.Inconclusive("%s dropped a client before its namesake came: %v", a.name, first.to.down)
	}
	second := loopback(start(s, b, b.login(s.Name("twin"))))
	if !second.to.answered() {
		s.Inconclusive("%s did not answer a login", b.name)
	}
	s.Require(second.to.down == nil, acceptable, "%s turned the second away: %v", b.name, second.to.down)
	// Each has a topic of its own, so that neither takes the other's message for its own.
	second.sentOn += "b"
	second.heardOn += "b"
	err := second.to.trySubscribe(second.heardOn)
	if second.to.down == nil && err != nil {
		s.Inconclusive("%s did not grant a subscription: %v", b.name, err)
	}
	for _, r := range []*route{second, first} {
		ok := r.to.down == nil
		if ok {
			_, ok = r.pass("last at " + r.to.name)
		}
		s.Require(r.to.down == nil, acceptable, "the client of %s lost its connection: %v", r.to.name, r.to.down)
		s.Require(ok, acceptable, "%s", r.silence())
	}
	dropped := func() bool { return first.to.down != nil || second.to.down != nil }
	s.Require(!s.Wait(s.Quiet(), dropped), acceptable, "one lost its connection: %v", cmp.Or(first.to.down, second.to.down))
}

func credentials(s *specs.Session, a, b *endpoint) {
	if a.target.Scheme.Secure && !b.target.Scheme.Secure && !b.target.Loopback() {
		s.Skip("it would send the password of %s, which TLS guards, to %s in the clear", a.name, b.name)
	}
	for _, e := range []*endpoint{a, b} {
		served(s, e, "own").to.leave()
	}
	c := start(s, b, a.login(s.Name("stranger")))
	if !c.answered() {
		s.Inconclusive("%s did not answer the login", b.name)
	}
	// Some protocols open a connection only to close it with the refusal.
	if c.down == nil && c.trySubscribe(ownTopic(s)) != nil {
		s.Await(func() bool { return c.down != nil })
	}
	if errors.Is(c.down, netem.ErrUnreachable) {
		s.Busy("%s: %v", b.name, c.down)
	}
	s.Require(c.down != nil, "the login refused", "%s let in %q, the user of %s", b.name, c.env.Login.Username, a.name)
	s.Note("%s refused it: %v", b.name, c.down)
}
