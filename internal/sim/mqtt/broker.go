package mqtt

import (
	"fmt"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// Reference is MQTT's reference peers.
var Reference = &sim.Reference{
	NewServer:    func(env *sim.Env) sim.Server { return NewBroker(env) },
	StartClient:  startClient,
	StartAdapter: adapted.WithDefects(startAdapter),
	NewDevice:    NewDevice,
	NewQueue:     newLasting,
	SoleReceiver: true,
	Device:       deviceTraits,
	ServerQuirks: quirks,
	ClientQuirks: clientQuirks,
}

// Broker is the reference broker, and the hub of the other protocols' gateways. Its state is in memory.
type Broker struct {
	*sim.Env
	Parts
	// Dropped counts the messages that a full session could not take.
	Dropped uint64

	clients *Front // the MQTT clients that the broker accepts itself
	guests  *Front
	topics  node
	stored  int // the cost of the retained messages
	serial  uint64

	// Scratch space, which every connection shares.
	decoder    mqtt.Decoder
	out        []byte
	matches    []*Subscription
	deliveries []routed
}

// NewBroker returns a broker whose parts have been through each of adjust, and then env's quirks.
func NewBroker(env *sim.Env, adjust ...func(*Parts)) *Broker {
	b := &Broker{Env: env}
	b.clients, b.guests = b.NewFront(nil), b.NewFront(nil)
	b.Parts = Parts{
		Broker:   b,
		Limits:   Limits{ReceiveMaximum: 1024, TopicAliasMaximum: 16, MaximumPacketSize: codec.MaxPacket, MaximumQoS: mqtt.QoS2},
		Versions: versions(env), Subprotocols: []string{"mqtt", "mqttv3.1"},
		MaxSessionExpiry: mqtt.NeverExpires, Window: 4096, MaxBacklog: 1 << 20, MaxQueued: 64 << 20,
		MaxSubscribed: 64 << 20, MaxRetained: 256 << 20,

		Decode: (*Conn).decode, Handle: (*Conn).handle, Send: (*Conn).trim, Write: (*Conn).write,
		Refuse: (*Conn).refuse, Close: (*Conn).close,

		Authenticate: b.authenticate, Challenger: b.challenger, Authorize: authorizer(env), AssignID: b.assignID,
		TakeOver: func(old *Conn) { b.Refuse(old, mqtt.SessionTakenOver) },

		Lookup:      func(f *Front, id string) *Session { return f.sessions[id] },
		Discard:     b.discard,
		Resume:      func(c *Conn) { c.Session.resume(c) },
		NextID:      (*Session).FreeID,
		PublishWill: func(m *Message) { b.Publish(m) },

		Subscribe: b.subscribe, Unsubscribe: b.unsubscribe,
		Publish: b.publish, Retain: b.retain, Retained: b.retained, Match: b.match, Route: b.route, Deliver: b.deliver,
		Prepare: (*Conn).preparePublish,
		Age:     func(m *Message) time.Duration { return b.Now() - m.Arrived },

		Timeout: func(_ Timer, d time.Duration) time.Duration { return d },
		Reboot:  b.reboot,
	}
	for _, f := range adjust {
		f(&b.Parts)
	}
	quirks.Apply(env, &b.Parts)
	return b
}

// versions returns those that the URL allows, the preferred one last.
func versions(env *sim.Env) []mqtt.Version {
	switch env.Params["version"] {
	case "3.1.1":
		return []mqtt.Version{mqtt.V31, mqtt.V311}
	case "5":
		return []mqtt.Version{mqtt.V5}
	}
	return []mqtt.Version{mqtt.V31, mqtt.V5, mqtt.V311}
}

// Accept implements [sim.Server].
func (b *Broker) Accept(port netem.Port) netem.Handler { return b.clients.Accept(port) }

// Listening implements [hosted.Listener].
func (b *Broker) Listening(e *netem.Endpoint) { e.Subprotocols = b.Subprotocols }

// Restart implements [hosted.Restarter]. Sessions and retained messages survive it.
func (b *Broker) Restart() { b.Reboot() }

func (b *Broker) reboot() {
	for _, s := range b.Sessions() {
		for _, d := range s.Queue {
			if d.QoS == mqtt.QoS0 {
				s.Finish(d, nil)
			}
		}
	}
}

// Sessions returns the sessions of the MQTT clients, by client identifier.
func (b *Broker) Sessions() []*Session { return b.clients.Sessions() }

func (b *Broker) after(timer Timer, d time.Duration, f func()) *netem.Timer {
	return b.After(b.Timeout(timer, d), f)
}

func (b *Broker) assignID() string {
	for {
		if id := fmt.Sprintf("auto%016x", b.Rand.Uint64()); b.clients.sessions[id] == nil {
			return id
		}
	}
}

func (b *Broker) authenticate(_ *Conn, login sim.Login) mqtt.Code {
	switch {
	case b.Admits(login):
		return mqtt.Success
	case login.Username == "":
		return mqtt.NotAuthorized
	}
	return mqtt.BadUsernameOrPassword
}

// authorizer keeps $SYS for the broker, and the denied topic for the second user. An attendant has its say too.
func authorizer(env *sim.Env) func(*Session, Access, string) bool {
	denied, second := env.Settings["denied_topic"], env.Settings["second_username"]
	return func(s *Session, access Access, topic string) bool {
		if access == Publishing && strings.HasPrefix(topic, "$SYS/") || s.Attendant != nil && !s.Attendant.Allows(access, topic) {
			return false
		}
		return denied == "" || topic != denied || second != "" && s.Username == second
	}
}
