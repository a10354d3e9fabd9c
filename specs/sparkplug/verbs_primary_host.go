package sparkplug

import (
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

const noPrimaryHost = "it has no primary host application; if it has, name that in fixtures.primary_host"

func (s *session) namesHost() bool { return s.Values.Text(primaryHost) != "" }

// findPrimaryHost sees which host an edge node follows, and puts that online unless the spec keeps it away.
func (p *peer) findPrimaryHost(filters []mqtt.Subscription) {
	if p.host != "" || p.s.Target.Params["role"] != "edge" {
		return
	}
	named := p.s.Values.Text(primaryHost)
	for _, f := range filters {
		if id, ok := strings.CutPrefix(f.Filter, sp.StateTopic("").String()); ok && named == "" && !mqtt.HasWildcard(id) {
			named = strings.Clone(id)
		}
	}
	if follows, _ := following(filters, sp.StateTopic(named)); !follows || named == "" {
		return
	}
	p.host = named
	if !p.s.hostAway {
		p.putHostOnline()
	}
}

func (p *peer) putHostOnline() {
	p.hostSince = p.s.stamp()
	p.sendState(p.host, true, p.hostSince)
}

// nodeWithoutHost waits for the node to subscribe to its primary host's STATE, which is kept back, or else to be born without.
func (s *session) nodeWithoutHost() *peer {
	s.hostAway = true
	p := s.device()
	s.Wait(s.Initiative(), func() bool { return p.host != "" || len(p.published) > 0 || p.Ended() })
	if p.host == "" && len(p.published) == 0 {
		s.Idle("subscribed to a host's STATE or published its NBIRTH")
	}
	return p
}

// waitingNode returns a node that is waiting for its primary host. That it does wait is another spec's to judge.
func (s *session) waitingNode() *peer {
	p := s.nodeWithoutHost()
	_, early := p.Within(s.Quiet(), isBirth)
	if waits := p.host != "" && !early; !waits && !s.namesHost() {
		s.NA(noPrimaryHost)
	} else if !waits {
		s.Idle("waited for its primary host")
	}
	return p.current()
}

// current returns the node's connection: a new one, if it has given up on this server meanwhile, as it may.
func (p *peer) current() *peer {
	if !p.Ended() {
		return p
	}
	return p.s.nodeWithoutHost()
}

// expectNoBirth requires that no birth comes for a while. The node may leave.
func (p *peer) expectNoBirth(rule *rules.Rule, after string) {
	_, early := p.Within(p.s.Quiet(), isBirth)
	p.s.Require(!early, rule.Acceptable(), "its births came %s", after)
}

// release puts the primary host online, and waits for the births. They show that nothing else was holding them back.
func (p *peer) release() *node {
	p = p.current()
	p.s.hostAway = false
	p.putHostOnline()
	return p.birthOrSkip()
}

// nodeWithHost returns a node that has been born because its primary host came online.
func (s *session) nodeWithHost() *node {
	n := s.waitingNode().release().awaitBirths()
	n.drain()
	return n
}
