package coap

import (
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// visit is one connection or address of a gateway. A guest moves to another when
// it publishes or subscribes from there with the login that it already has.
type visit struct {
	port  netem.Port
	guest *guest // nil once it has moved on
}

func (s server) newVisit(port netem.Port) *visit {
	g, cfg := &guest{server: s}, s.Config
	cfg.Handler, cfg.Closed = g.serve, func(error) { g.leave() }
	g.endpoint, g.visit = NewEndpoint(s.env, port, cfg), &visit{port, g}
	return g.visit
}

func (v *visit) Receive(packet []byte) {
	if v.guest == nil {
		return
	}
	if g := v.guest; g.member == nil && !g.endpoint.format.Stream && !v.port.Info().GroupIn {
		v.recognise(packet)
	}
	v.guest.endpoint.Receive(packet)
}

func (v *visit) Closed(why error) {
	if v.guest != nil {
		v.guest.endpoint.Closed(why)
	}
}

func (v *visit) recognise(packet []byte) {
	m, err := coap.UDP.Parse(packet)
	if path := m.Options.Strings(coap.URIPath); err != nil || !m.Code.IsRequest() || len(path) < 2 || path[0] != topicRoot {
		return
	}
	login := loginOf(m)
	g := v.guest.server.guests[login.ClientID]
	if g == nil || g.login != login || g.endpoint.format.Stream || g.visit.port.Info().Secure != v.port.Info().Secure {
		return
	}
	// The hub judges the login again, as the address may count.
	g.joining = true
	member, err := g.server.env.Hub.Join(login, g)
	g.joining = false
	if err != nil {
		return
	}
	g.member, g.moving = member, true
	for _, s := range g.subscriptions {
		_ = member.Subscribe(s.filter, s.qos) // one that is now denied brings nothing more
	}
	g.server.env.After(0, func() { g.moving = false })

	v.guest.endpoint.Closed(netem.ErrClosed)
	g.visit.guest = nil
	g.visit.port.Close()
	g.endpoint.Rebind(v.port)
	v.guest, g.visit = g, v
}
