package gateway

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/sim/gateways"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// session is one run of a spec.
type session struct {
	*specs.Session
	claims *profiles.GatewayClaims
}

// needs makes a spec na unless the profile makes its claim.
func (s *session) needs(claimed bool, key string) {
	if !claimed {
		s.NA("the profile does not claim gateway.%s", key)
	}
}

// peer is a device at one endpoint, with verbs that block.
type peer struct {
	*endpoint
	s      *session
	env    *sim.Env
	device sim.Device
	conns  []*netem.Conn

	up     bool
	down   error // why it first lost its connection
	closed bool
	inbox  []sim.Message
}

// tryLogin returns once a login has been answered, either way.
func (s *session) tryLogin(e *endpoint, login sim.Login) *peer {
	p := &peer{endpoint: e, s: s, env: e.target.Env(s.Clock, s.Rand)}
	p.env.Login = login
	p.env.Aside = func(format codec.Format) sim.Dialer {
		return func(h netem.Handler) netem.Port { return s.DialAside(e.target, format, h) }
	}
	dial := s.EndDialer(e.target, e.name, func(conn *netem.Conn) { p.conns = append(p.conns, conn) })
	p.device = e.target.Suite.Reference.NewDevice(p.env, dial, sim.DeviceConfig{
		Spelled: e.Prefix.Text+e.Separator.Text != "",
		OnState: func(down error) {
			p.up, p.down = p.up || down == nil, cmp.Or(p.down, down)
		},
		OnMessage: func(m sim.Message) {
			m.Topic, m.Payload = strings.Clone(m.Topic), bytes.Clone(m.Payload)
			p.inbox = append(p.inbox, m)
		},
	})
	s.Defer(p.disconnect)
	answered := s.Await(func() bool { return p.up || p.down != nil })
	s.Assume(answered, "an answer to a login at "+e.name, "none came")
	return p
}

// login logs in as the endpoint's own user. The label makes the client identifier.
func (s *session) login(e *endpoint, label string) *peer {
	p := s.tryLogin(e, e.login(s.Name(label)))
	if p.down != nil {
		s.Busy("%s turned a login away: %v", e.name, p.down)
	}
	return p
}

// disconnect leaves in good order, so that the broker removes what it made for the client.
func (p *peer) disconnect() {
	if p.closed {
		return
	}
	p.closed = true
	p.device.Close()
	p.s.Wait(p.s.Quiet(), func() bool {
		return !slices.ContainsFunc(p.conns, func(conn *netem.Conn) bool { return !conn.Finished() })
	})
}

var errUnanswered = errors.New("no answer came")

// trySubscribe subscribes in the endpoint's surest mode, and returns why that was not granted.
func (p *peer) trySubscribe(topic string) error {
	outcome, answered := errUnanswered, false
	p.device.Subscribe(p.spell(topic), p.surest(), func(err error) { outcome, answered = err, true })
	p.s.Await(func() bool { return answered || p.down != nil })
	if !answered && p.down != nil {
		return p.down
	}
	return outcome
}

func (p *peer) subscribe(topic string) {
	if err := p.trySubscribe(topic); err != nil {
		p.s.Inconclusive("%s did not grant a subscription to %s: %v; check the endpoint's prefix, separator and qos, and fixtures.%s",
			p.name, p.spell(topic), err, profiles.TopicPrefix.Key)
	}
}

// mountpoint returns what the profile says that the broker puts before the client's topics.
func (p *peer) mountpoint() string { return p.mount(p.env.Login.ClientID) }

// bridged returns the uplink and the downlink of a client without topics, with the profile's mountpoint in place of the usual one.
func (p *peer) bridged() (up, down string) {
	usual, _ := gateways.Mount(p.target.Suite.Reference.Mountpoint, p.env.Login)
	up, down = p.Bridge.Topics(p.env)
	return p.mountpoint() + strings.TrimPrefix(up, usual), p.mountpoint() + strings.TrimPrefix(down, usual)
}

// ownTopic returns a topic that is this spec's alone. Its last level is in mixed case, which must survive too.
func (s *session) ownTopic() string {
	return strings.TrimPrefix(strings.TrimSuffix(s.Values.Text(profiles.TopicPrefix), "/")+"/", "/") + s.Name("t") + "/Room1"
}

// heardWithin returns the first message that has this payload, or nil if none has come after that time.
func (p *peer) heardWithin(wait time.Duration, payload string) *sim.Message {
	has := func(m sim.Message) bool { return string(m.Payload) == payload }
	if !p.s.Wait(wait, func() bool { return slices.ContainsFunc(p.inbox, has) }) {
		return nil
	}
	return &p.inbox[slices.IndexFunc(p.inbox, has)]
}
