package gateways

import (
	"bytes"
	"slices"
	"strings"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/sim/gateway"
)

// Parts are a server and the gateways that it is about to be given, for quirks to change.
type Parts struct {
	Server  *Server
	Configs []gateway.Config
}

// Quirks are the defects and variants of what lies between the protocols.
var Quirks = sim.NewQuirks(crossingQuirks)

// Assemble starts a server with env's quirks: its own, the hub's and those of each protocol.
func Assemble(loop *netem.Loop, network netem.Network, env *sim.Env, configs []gateway.Config) error {
	s, err := New(loop, network, Options{Seed: env.Rand.Uint64(), Quirks: env.Quirks})
	if err != nil {
		return err
	}
	parts := Parts{s, slices.Clone(configs)}
	Quirks.Apply(env, &parts)
	for _, config := range parts.Configs {
		if _, err := s.Add(config); err != nil {
			return err
		}
	}
	return nil
}

// relay is a quirk that stands before the hub's routing. f passes on what it likes of each message.
func relay(f func(m mqtt.Message, pass func(mqtt.Message))) func(*Parts) {
	return func(p *Parts) {
		publish := p.Server.Hub.Publish
		p.Server.Hub.Publish = func(m *mqtt.Message) bool {
			f(*m, func(m mqtt.Message) { publish(&m) })
			return true
		}
	}
}

func rewrite(change func(*mqtt.Message)) func(*Parts) {
	return relay(func(m mqtt.Message, pass func(mqtt.Message)) {
		change(&m)
		pass(m)
	})
}

func crossingQuirks(q *sim.Quirks[Parts]) {
	q.Defect("keeps-protocols-apart", "routes each protocol's messages among its own clients only", "GATEWAY-topic-1", func(p *Parts) {
		for i, c := range p.Configs {
			p.Configs[i].Mountpoint = c.Name + "/" + c.Mountpoint
		}
	})
	q.Defect("delivers-routing-keys", "gives MQTT clients topics with dots between their levels", "GATEWAY-topic-2", func(p *Parts) {
		mqtt.OnSend(&p.Server.Hub.Parts, func(_ *mqtt.Conn, m *wire.Publish) bool {
			m.Topic = strings.ReplaceAll(m.Topic, "/", ".")
			return true
		})
	})
	q.Defect("copies-to-parent-topic", "also routes a message by its topic without the last level", "GATEWAY-topic-3",
		relay(func(m mqtt.Message, pass func(mqtt.Message)) {
			pass(m)
			if i := strings.LastIndex(m.Topic, "/"); i > 0 {
				m.Topic = m.Topic[:i]
				pass(m)
			}
		}))
	q.Defect("crosses-as-latin-1", "reads payloads as Latin-1, and writes them as UTF-8", "GATEWAY-payload-1 GATEWAY-payload-2", rewrite(func(m *mqtt.Message) {
		var text []byte
		for _, b := range m.Payload {
			text = append(text, string(rune(b))...)
		}
		m.Payload = text
	}))
	q.Defect("crosses-as-c-string", "cuts a payload at its first NUL", "GATEWAY-payload-2",
		rewrite(func(m *mqtt.Message) { m.Payload, _, _ = bytes.Cut(m.Payload, []byte{0}) }))
	q.Defect("crosses-no-empty-payload", "takes an empty payload for no message", "GATEWAY-payload-3",
		relay(func(m mqtt.Message, pass func(mqtt.Message)) {
			if len(m.Payload) > 0 {
				pass(m)
			}
		}))
	q.Defect("crosses-one-buffer", "cuts a payload at 4 KiB", "GATEWAY-payload-4",
		rewrite(func(m *mqtt.Message) { m.Payload = m.Payload[:min(len(m.Payload), 4<<10)] }))
	q.Defect("crosses-at-qos0", "routes every message at QoS 0", "GATEWAY-qos-1", rewrite(func(m *mqtt.Message) { m.QoS = 0 }))
	q.Defect("crosses-at-qos1", "routes every message at QoS 1", "GATEWAY-qos-1", rewrite(func(m *mqtt.Message) { m.QoS = 1 }))
	q.Defect("ignores-mountpoints", "puts every client's topics at the root", "GATEWAY-apart-1", func(p *Parts) {
		for i := range p.Configs {
			p.Configs[i].Mountpoint = ""
		}
	})
	q.Defect("pools-client-ids", "lets a client take over from its namesake at another gateway", "GATEWAY-apart-2", func(p *Parts) {
		p.Server.OnEvent(func(e gateway.Event) {
			for _, g := range p.Server.Gateways() {
				if c := g.Client(e.ClientID); c != nil && e.Kind == gateway.Connected && g.Name() != e.Gateway {
					c.Kick()
				}
			}
		})
	})
	q.Defect("pools-credentials", "asks every gateway's authenticators about each login", "GATEWAY-apart-3", func(p *Parts) {
		var all []gateway.Authenticator
		for _, c := range p.Configs {
			all = append(all, c.Authenticators...)
		}
		for i := range p.Configs {
			p.Configs[i].Authenticators = all
		}
	})

	q.Variant("crosses-twice", "routes each message below QoS 2 twice", relay(func(m mqtt.Message, pass func(mqtt.Message)) {
		pass(m)
		if m.QoS < 2 {
			pass(m)
		}
	}))
	q.Variant("crosses-late", "takes 2 s to route a message", func(p *Parts) {
		const delay = 2 * time.Second
		relay(func(m mqtt.Message, pass func(mqtt.Message)) { p.Server.loop.After(delay, func() { pass(m) }) })(p)
	})
	q.Variant("crosses-after-warm-up", "loses each topic's first message, as a route that is still being set up does", func(p *Parts) {
		warm := map[string]bool{}
		relay(func(m mqtt.Message, pass func(mqtt.Message)) {
			if warm[m.Topic] {
				pass(m)
			}
			warm[m.Topic] = true
		})(p)
	})
}
