package sim

import (
	"errors"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// Message is a message in MQTT's model, through which the protocols meet.
type Message struct {
	Topic   string
	Payload []byte // valid only during the call that passes it
	QoS     uint8
	Retain  bool
	// Filter is set on a hub's delivery that is for one subscription alone: a shared one whose
	// turn it is, or a new one that is given a retained message.
	Filter string
}

// IsFor reports whether a hub's delivery is for the subscriptions that have this filter.
func (m Message) IsFor(filter string) bool {
	if m.Filter != "" {
		return filter == m.Filter
	}
	return !strings.HasPrefix(filter, mqtt.SharePrefix) && mqtt.Match(filter, m.Topic)
}

// ErrDenied is a hub's refusal of a login, a topic or a filter.
var ErrDenied = errors.New("not authorised")

// Hub routes messages between gateways. The MQTT broker is one.
type Hub interface {
	// Join admits a gateway's client. An earlier guest with the same client id is kicked.
	Join(Login, Guest) (Member, error)
}

// Guest is a gateway's client, as the hub sees it.
type Guest interface {
	// Deliver passes on a message that matches one of its filters, at the lower
	// of the two QoS. Each shared subscription has a delivery of its own. It may be called from within the member's own methods.
	Deliver(Message)
	// Kick disconnects it. It has already left the hub.
	Kick()
}

// Member is a guest's hold on the hub.
type Member interface {
	Publish(Message) error
	// Subscribe takes an MQTT filter. Retained messages follow on a later turn of the loop.
	Subscribe(filter string, qos uint8) error
	Unsubscribe(filter string)
	Leave()
}

// Device is a client of any protocol, driven in MQTT's terms. Each protocol maps
// topics to its addresses and QoS to its modes of acknowledgement. It connects at
// once, reconnects with back-off, and keeps a bounded queue while it is away.
type Device interface {
	// Publish calls done, which may be nil, when the message is acknowledged, or at QoS 0 when it is sent.
	Publish(m Message, done func(error))
	// Subscribe lasts across reconnects. Its done may be nil too.
	Subscribe(filter string, qos uint8, done func(error))
	// Close removes what the device created on the server, and disconnects in good order.
	Close()
}

// DeviceConfig says how a device behaves. A protocol ignores what it has no means for.
type DeviceConfig struct {
	KeepAlive  time.Duration
	Sleep      time.Duration // if set, it sleeps this long between its activities
	Persistent bool          // its session outlives a connection
	Will       *Message
	// Spelled says that its topics are already in the server's own spelling, so it must not guess one.
	Spelled bool

	// OnState is told nil when the device is connected, and why when it is not. It may be nil.
	OnState func(down error)
	// OnMessage takes what its subscriptions bring. It may be nil.
	OnMessage func(Message)
}

// DeviceTraits say what a protocol's [Device] has the means for.
type DeviceTraits struct {
	// Modes name its ways of acknowledging, by the QoS that picks each. One that it lacks is "".
	Modes                                 [3]string
	Wills, Retains, Sleeps, KeepsSessions bool
	// Outside is set if its devices have topics among themselves, and hear no other protocol's.
	// It returns the topic on which the others see a message.
	Outside func(env *Env, topic string) string
	// ClientIDs and Passwords say which parts of a [Login] it presents.
	ClientIDs, Passwords bool
	// ShowsQoS is set if a message arrives with a QoS that the server chose, and not with its subscription's.
	ShowsQoS bool
	// Bridge is set if the protocol has no topics of the user's choosing.
	Bridge *Bridge
}

// Bridge says how a device's payloads appear to the other protocols of a gateway with default settings.
type Bridge struct {
	// Topics returns where the device's messages appear, and where it takes its own from.
	Topics func(*Env) (up, down string)
	// Unwrap returns the payload in a message from the uplink topic, or nil if that is something else.
	Unwrap func(message []byte) []byte
	// Wrap returns the message for the downlink topic that gives the device a payload.
	Wrap func(payload []byte) []byte
}
