package gateways

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/guests"
	"github.com/mqdrill/mqdrill/internal/sim/mqtt"
)

const stopping = wire.ServerShuttingDown

// Client is somebody who has logged in to a gateway. On a standalone server
// of another protocol than MQTT, it is a connection, and its ID is its address.
type Client struct {
	Gateway    *Gateway
	ID         string
	Username   string
	Address    netip.AddrPort
	Mountpoint string
	// Since is when it connected, and Counts are its traffic since then.
	Since  time.Time
	Counts Counts

	conn       *conn // may be nil, or have ended
	session    *mqtt.Session
	online     bool
	grants     []grant
	subscriber guests.Subscriber // its guest, if that is one
	holder     guests.Holder     // the same
}

// Clients returns those that are connected or have a session, by identifier.
func (g *Gateway) Clients() (clients []*Client) {
	if g.front != nil {
		for _, s := range g.front.Sessions() {
			clients = append(clients, s.Attendant.(attendant).Client)
		}
		return clients
	}
	for _, c := range g.connections() {
		c.client.ID, c.client.online = c.client.Address.String(), true
		clients = append(clients, c.client)
	}
	slices.SortStableFunc(clients, func(a, b *Client) int { return cmp.Compare(a.ID, b.ID) })
	return clients
}

// ClientCount is the length of [Gateway.Clients].
func (g *Gateway) ClientCount() int {
	if g.front != nil {
		return g.front.Len()
	}
	return len(g.conns)
}

// Client returns the client with that identifier, or nil.
func (g *Gateway) Client(id string) *Client {
	if g.front != nil {
		if s := g.front.Session(id); s != nil {
			return s.Attendant.(attendant).Client
		}
		return nil
	}
	for _, c := range g.Clients() {
		if c.ID == id {
			return c
		}
	}
	return nil
}

// Connected is false for an MQTT client that is away and has left a session.
func (c *Client) Connected() bool { return c.online }

// Kick disconnects the client and ends its session.
func (c *Client) Kick() { c.evict(wire.AdministrativeAction) }

func (c *Client) evict(reason wire.Code) {
	if c.session != nil {
		c.Gateway.broker.Evict(c.session, reason)
	} else {
		c.conn.Close()
	}
}

// Subscription is a filter as its client names it: without the mountpoint.
type Subscription struct {
	Filter string `json:"filter"`
	QoS    uint8  `json:"qos"`
}

// Subscriptions returns the client's subscriptions on the hub, by filter.
func (c *Client) Subscriptions() []Subscription {
	subscriptions := []Subscription{}
	if s := c.session; s != nil {
		for _, filter := range s.Filters() {
			subscriptions = append(subscriptions, Subscription{s.Unmounted(filter), uint8(s.Subscriptions[filter].QoS)})
		}
	}
	return subscriptions
}

// Subscribe subscribes for the client, as far as the rules let it.
func (c *Client) Subscribe(s Subscription) error {
	switch {
	case c.session == nil:
		return fmt.Errorf("its subscriptions cannot be changed: %w", ErrStandalone)
	case s.QoS > 2:
		return errors.New("the QoS is 0, 1 or 2")
	case c.subscriber != nil && !c.subscriber.Wants(s.Filter):
		return errors.New("its protocol can deliver only on a subscription that the client has made")
	}
	return c.session.Member().Subscribe(s.Filter, s.QoS)
}

// Unsubscribe ends a subscription, and reports whether there was one. The client is not told.
func (c *Client) Unsubscribe(filter string) bool {
	if c.session == nil {
		return false
	}
	before := len(c.session.Subscriptions)
	c.session.Member().Unsubscribe(filter)
	return len(c.session.Subscriptions) < before
}
