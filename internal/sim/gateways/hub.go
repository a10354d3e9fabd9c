package gateways

import (
	wire "github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/guests"
	"github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/sim/gateway"
)

// admit is the gateway's [mqtt.Usher].
func (g *Gateway) admit(port netem.Port, login sim.Login) (mqtt.Attendant, string, wire.Code) {
	c := &Client{Gateway: g, ID: login.ClientID, Username: login.Username, Since: g.server.loop.Time()}
	if port != nil {
		c.conn = g.conns[port.Info()]
	} else if current := g.server.current; current != nil && current.gateway == g {
		c.conn = current // a guest joins because of the packet in hand
	}
	if c.conn != nil {
		c.Address = c.conn.Info().Client
	}
	attempt := gateway.Attempt{Login: login, Gateway: g.name, Address: c.Address}
	mountpoint, plain := fill(g.mountpoint, login)
	code, reason := wire.Success, ""
	switch {
	case !g.running:
		code, reason = wire.ServerUnavailable, "the gateway is stopped"
	case !g.authenticate(attempt):
		if code, reason = wire.NotAuthorized, "denied by the authenticators"; login.Username != "" {
			code = wire.BadUsernameOrPassword
		}
	case !plain:
		code, reason = wire.NotAuthorized, "its name is empty, starts with $ or holds one of / + #, so it cannot be in the mountpoint"
	}
	c.tell(gateway.Event{Kind: gateway.Authenticated, Allowed: new(code == wire.Success), Reason: reason})
	if code != wire.Success {
		g.Counts.LoginsRefused++
		return nil, "", code
	}
	c.Mountpoint, c.grants = mountpoint, g.server.grantsOf(attempt)
	if c.conn != nil {
		c.adopt(c.conn)
	}
	return attendant{c}, mountpoint, code
}

// adopt makes a connection's traffic count for the client, with what came before anybody logged in on it.
func (c *Client) adopt(conn *conn) {
	if before := conn.client; before.session == nil {
		c.Counts.BytesIn += before.Counts.BytesIn
		c.Counts.BytesOut += before.Counts.BytesOut
		c.Counts.PacketsIn += before.Counts.PacketsIn
		c.Counts.PacketsOut += before.Counts.PacketsOut
	}
	conn.client, c.conn, c.Address = c, conn, conn.Info().Client
}

// follow takes note of a connection that the client is seen to use. A protocol that
// knows its client at a new address, as after a change at a NAT, does not log it in again.
func (c *Client) follow(conn *conn) {
	if conn != c.conn && conn != nil && c.online && conn.gateway == c.Gateway && conn.client.session == nil && conn.datagram() {
		c.adopt(conn)
	}
}

// attendant is a client as the broker sees it.
type attendant struct{ *Client }

func (a attendant) Allows(access mqtt.Access, topic string) bool {
	g := a.Gateway
	if g.standalone || a.allows(access, topic) {
		return true
	}
	if access != mqtt.Receiving {
		a.Counts.Denied++
		g.Counts.Denied++
	}
	return false
}

func (a attendant) Connected(s *mqtt.Session) {
	a.session, a.online = s, true
	a.tell(gateway.Event{Kind: gateway.Connected})
}

func (a attendant) Disconnected(reason string) {
	a.online, a.conn = false, nil
	a.tell(gateway.Event{Kind: gateway.Disconnected, Reason: reason})
}

func (a attendant) Subscribed(s *mqtt.Subscription) {
	a.tell(gateway.Event{Kind: gateway.Subscribed, Topic: s.Filter, QoS: new(uint8(s.QoS))})
}

func (a attendant) Unsubscribed(s *mqtt.Subscription) {
	a.tell(gateway.Event{Kind: gateway.Unsubscribed, Topic: s.Filter})
}

func (a attendant) Published(m *mqtt.Message) {
	g := a.Gateway
	a.Counts.MessagesIn++
	g.Counts.MessagesIn++
	a.follow(g.server.current)
	if g.heeded(gateway.Published) {
		a.tell(gateway.Event{Kind: gateway.Published, Topic: m.Topic, QoS: new(uint8(m.QoS)), Retain: m.Retain, Payload: m.Payload})
	}
}

func (a attendant) Delivered() {
	a.Counts.MessagesOut++
	a.Gateway.Counts.MessagesOut++
}

func (a attendant) Dropped() {
	a.Counts.Dropped++
	a.Gateway.Counts.Dropped++
}

// hub is what a gateway's server of another protocol is given.
type hub struct{ gateway *Gateway }

// Join implements [sim.Hub].
func (h hub) Join(login sim.Login, g sim.Guest) (sim.Member, error) {
	watched := &guest{Guest: g}
	session, err := h.gateway.front.Seat(login, watched)
	if err != nil {
		return nil, err
	}
	watched.client = session.Attendant.(attendant)
	watched.client.subscriber, _ = g.(guests.Subscriber)
	watched.client.holder, _ = g.(guests.Holder)
	return session.Member(), nil
}

const (
	// congested is the backlog at which a connection counts as not being read. Servers stop writing a little above it.
	congested = 512 << 10
	// maxBehind is how much a guest is given while it is congested.
	maxBehind = 32 << 20
)

// guest bounds what a subscriber that has stopped reading costs, whatever its protocol's server does.
type guest struct {
	sim.Guest
	client attendant
	behind int
	// dropped is how many of a [guests.Dropper]'s own drops have been counted.
	dropped int
}

// Deliver implements [sim.Guest]. As for an MQTT client, QoS 0 is dropped and any other ends the session, so that its loss shows.
func (g *guest) Deliver(m sim.Message) {
	const overhead = 256
	c := g.client
	switch {
	case c.conn == nil || c.conn.Backlog() <= congested:
		g.behind = 0
	case g.behind < maxBehind:
		g.behind += overhead + len(m.Topic) + len(m.Payload)
	default:
		if c.Dropped(); m.QoS > 0 {
			c.evict(wire.QuotaExceeded)
		}
		return
	}
	c.Delivered()
	s := c.Gateway.server
	outer := s.receiver
	s.receiver = c.Client
	g.Guest.Deliver(m)
	s.receiver = outer
	if d, drops := g.Guest.(guests.Dropper); drops {
		for ; g.dropped < d.Dropped(); g.dropped++ {
			c.Dropped()
		}
	}
}
