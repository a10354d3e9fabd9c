// Package sparkplug is the reference edge node, host application and aware
// broker of Sparkplug B 3.0. They are built on the MQTT client and broker.
//
// The two clients work through one table of steps, [clientParts]. A defect or
// variant wraps some of those steps, so the peers have no branch for it.
package sparkplug

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	simmqtt "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// Reference is Sparkplug's reference peers. The URL's role says which client is started.
var Reference = &sim.Reference{
	NewServer:    func(env *sim.Env) sim.Server { return newAwareBroker(env) },
	StartClient:  startClient,
	StartAdapter: adapted.WithDefects(startAdapter),
	NewDevice:    newDevice,
	Device:       deviceTraits,
	ServerQuirks: brokerQuirks,
	ClientQuirks: quirks,
}

// clientParts are the steps of an edge node's and a host's work.
type clientParts struct {
	sim.Wraps
	Env     *sim.Env
	Version mqtt.Version
	// Now is the clock, in milliseconds since 1970.
	Now func() uint64
	// Edits see each message before it is encoded, and Carrier the MQTT client before it connects.
	Edits   []func(*draft)
	Carrier []func(*simmqtt.ClientParts)

	Node nodeParts
	Host hostParts
}

// draft is a message or a will on its way out.
type draft struct {
	sparkplug.Topic
	QoS     mqtt.QoS
	Retain  bool
	Payload *sparkplug.Payload
	State   sparkplug.State
	Will    bool

	// Name is the topic as text, and Body, if set, is sent in place of Payload or State.
	Name string
	Body []byte
	// Withheld keeps the message from being sent.
	Withheld bool
}

// peer is what the two clients have in common.
type peer struct {
	clientParts
	// Client is the MQTT client beneath.
	Client *simmqtt.Client
	// session counts the connections, so that the answer to an old request is not acted on.
	session int
}

func (p *peer) assemble(env *sim.Env) {
	p.clientParts = clientParts{
		Env: env, Version: mqtt.V311, Node: nodeSteps(), Host: hostSteps(),
		Now: func() uint64 { return sparkplug.Millis(env.Time()) },
	}
	if env.Params["mqtt"] == "5" {
		p.Version = mqtt.V5
	}
	quirks.Apply(env, &p.clientParts)
}

// carrierEnv is env without its quirks, whose names mean something else to the MQTT peers.
func carrierEnv(env *sim.Env) *sim.Env {
	own := *env
	own.Quirks = nil
	return &own
}

// connect starts the MQTT client. will is asked anew for each connection.
func (p *peer) connect(dial sim.Dialer, config simmqtt.ClientConfig, will func() draft) {
	config.Version, config.Connect.CleanStart = p.Version, true
	config.BeforeConnect = func(c *mqtt.Connect) {
		p.session++
		m := will()
		if m.Will = true; p.encode(&m) {
			c.Will = &mqtt.Will{Topic: m.Name, QoS: m.QoS, Retain: m.Retain, Payload: m.Body}
		}
	}
	p.Client = simmqtt.NewClient(carrierEnv(p.Env), p.Dialer(p.Env, dial), config)
	for _, adjust := range p.Carrier {
		adjust(&p.Client.ClientParts)
	}
}

// encode fills in the message's Name and Body, and reports whether it is to be sent.
func (p *peer) encode(m *draft) bool {
	m.Name = m.String()
	if m.Payload != nil && len(p.Edits) > 0 {
		m.Payload, _ = sparkplug.Unmarshal(m.Payload.Marshal()) // a copy, which they may change in depth
	}
	for _, edit := range p.Edits {
		edit(m)
	}
	switch {
	case m.Body != nil:
	case m.Payload != nil:
		m.Body = m.Payload.Marshal()
	default:
		m.Body = m.State.Marshal()
	}
	return !m.Withheld
}

// send publishes on the present connection. Nothing is kept for the next, which must start with a birth.
func (p *peer) send(m draft, done func(error)) {
	if p.Client.Up && p.encode(&m) {
		p.Client.Publish(&mqtt.Publish{Topic: m.Name, QoS: m.QoS, Retain: m.Retain, Payload: m.Body}, done)
	}
}

// subscribe subscribes at QoS 1, and calls then when the broker has answered.
func (p *peer) subscribe(filters []string, then func()) {
	request, session := &mqtt.Subscribe{}, p.session
	for _, f := range filters {
		request.Filters = append(request.Filters, mqtt.Subscription{Filter: f, QoS: mqtt.QoS1})
	}
	p.Client.Subscribe(request, func([]mqtt.Code, error) {
		if p.session == session && p.Client.Up {
			then()
		}
	})
}
