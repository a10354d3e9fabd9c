package gateway

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	peers "github.com/mqdrill/mqdrill/sim/gateway"
	"github.com/mqdrill/mqdrill/specs"
)

// client is a device at one endpoint, with verbs that block.
type client struct {
	*endpoint
	s      *specs.Session
	env    *sim.Env
	device sim.Device
	conns  []*netem.Conn

	up     bool
	down   error // why it first lost its connection
	closed bool
	inbox  []sim.Message
}

// start begins a login, and does not wait for it.
func start(s *specs.Session, e *endpoint, login sim.Login) *client {
	c := &client{endpoint: e, s: s, env: e.target.Env(s.Clock, s.Rand)}
	c.env.Login, c.env.Aside = login, s.EndAside(e.target)
	dial := s.EndDialer(e.target, e.name, func(conn *netem.Conn) { c.conns = append(c.conns, conn) })
	c.device = e.target.Suite.Reference.NewDevice(c.env, dial, sim.DeviceConfig{
		Spelled: e.Prefix.Text+e.Separator.Text != "",
		OnState: func(down error) {
			if c.up = c.up || down == nil; c.down == nil {
				c.down = down
			}
		},
		OnMessage: func(m sim.Message) {
			m.Topic, m.Payload = strings.Clone(m.Topic), bytes.Clone(m.Payload)
			c.inbox = append(c.inbox, m)
		},
	})
	s.Defer(c.leave)
	return c
}

// connect logs in as the endpoint's own user. The label makes the client identifier.
func connect(s *specs.Session, e *endpoint, label string) *client {
	c := start(s, e, e.login(s.Name(label)))
	if !c.answered() {
		s.Inconclusive("%s did not answer a login", e.name)
	}
	if c.down != nil {
		s.Busy("%s turned a login away: %v", e.name, c.down)
	}
	return c
}

// answered waits for the outcome of the login.
func (c *client) answered() bool { return c.s.Await(func() bool { return c.up || c.down != nil }) }

// leave disconnects in good order, so that the broker removes what it made for the client.
func (c *client) leave() {
	if c.closed {
		return
	}
	c.closed = true
	c.device.Close()
	c.s.Wait(c.s.Quiet(), func() bool {
		return !slices.ContainsFunc(c.conns, func(conn *netem.Conn) bool { return !conn.Finished() })
	})
}

var errUnanswered = errors.New("no answer came")

// trySubscribe subscribes in the endpoint's surest mode, and returns why that was not granted.
func (c *client) trySubscribe(topic string) error {
	outcome, answered := errUnanswered, false
	c.device.Subscribe(c.spell(topic), c.surest(), func(err error) { outcome, answered = err, true })
	if c.s.Await(func() bool { return answered || c.down != nil }); !answered && c.down != nil {
		return c.down
	}
	return outcome
}

func (c *client) subscribe(topic string) {
	if err := c.trySubscribe(topic); err != nil {
		c.s.Inconclusive("%s did not grant a subscription to %s: %v; check the endpoint's prefix, separator and qos, and fixtures.%s",
			c.name, c.spell(topic), err, specs.TopicPrefix.Key)
	}
}

// mountpoint returns what the profile says that the broker puts before the client's topics.
func (c *client) mountpoint() string { return c.mount(c.env.Login.ClientID) }

// bridged returns the uplink and the downlink of a client without topics, with the profile's mountpoint in place of the usual one.
func (c *client) bridged() (up, down string) {
	usual, _ := peers.Mount(c.target.Suite.Reference.Mountpoint, c.env.Login)
	up, down = c.Bridge.Topics(c.env)
	return c.mountpoint() + strings.TrimPrefix(up, usual), c.mountpoint() + strings.TrimPrefix(down, usual)
}

// ownTopic returns a topic that is this spec's alone. Its last level is in mixed case, which must survive too.
func ownTopic(s *specs.Session) string {
	return strings.TrimPrefix(strings.TrimSuffix(s.Values.Text(specs.TopicPrefix), "/")+"/", "/") + s.Name("t") + "/Room1"
}

// insist calls send until done, with pauses that double from the first, for as long as the session's patience.
// A message may be lost at QoS 0, or while a new subscription spreads, so no verdict rests on one alone.
func insist(s *specs.Session, pause time.Duration, send func(), done func() bool) bool {
	for left := s.Patience(); left > 0; left, pause = left-pause, 2*pause {
		if send(); s.Wait(min(pause, left), done) {
			return true
		}
	}
	return false
}
