package sparkplug

import (
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/codec/sparkplug"
	simmqtt "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// brokerParts are the MQTT broker's parts, and the two steps that make it aware.
type brokerParts struct {
	*simmqtt.Parts
	// certify offers a birth under $sparkplug, and stamp gives the timestamp of a will's NDEATH.
	certify func(kind sparkplug.Type, certificate *simmqtt.Message)
	stamp   func(old uint64) uint64
}

// newAwareBroker returns an MQTT broker that is Sparkplug aware.
func newAwareBroker(env *sim.Env) *simmqtt.Broker {
	return simmqtt.NewBroker(carrierEnv(env), func(inner *simmqtt.Parts) {
		publish, publishWill := inner.Publish, inner.PublishWill
		p := &brokerParts{
			Parts:   inner,
			certify: func(_ sparkplug.Type, m *simmqtt.Message) { publish(m) },
			stamp:   func(uint64) uint64 { return sparkplug.Millis(env.Time()) },
		}
		p.Publish = func(m *simmqtt.Message) bool {
			// A client may clear a certificate, and may not forge one.
			if strings.HasPrefix(m.Topic, sparkplug.Certificates) && len(m.Payload) > 0 {
				return false
			}
			if kind := typeOf(m); kind.IsBirth() && len(m.Payload) > 0 {
				p.certify(kind, &simmqtt.Message{Topic: sparkplug.Certificates + m.Topic, Payload: m.Payload, QoS: mqtt.QoS0, Retain: true})
			}
			return publish(m)
		}
		p.PublishWill = func(m *simmqtt.Message) { publishWill(p.stamped(m)) }
		brokerQuirks.Apply(env, p)
	})
}

func typeOf(m *simmqtt.Message) sparkplug.Type {
	if !sparkplug.InNamespace(m.Topic) || len(sparkplug.Certificates+m.Topic) > 1<<16-1 {
		return 0
	}
	return sparkplug.ParseTopic(m.Topic).Type
}

// stamped gives an NDEATH the time of its delivery, in place of that of its CONNECT.
func (p *brokerParts) stamped(will *simmqtt.Message) *simmqtt.Message {
	var death sparkplug.Payload
	if typeOf(will) != sparkplug.NDEATH || death.Borrow(will.Payload) != nil || !death.Timestamp.Set {
		return will
	}
	own := *will
	death.Timestamp.V = p.stamp(death.Timestamp.V)
	own.Payload = death.Marshal()
	return &own
}
