package sparkplug

import (
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs"
)

// These pick messages from a mailbox.

func is(types ...sp.Type) func(*message) bool {
	return func(m *message) bool { return slices.Contains(types, m.Type) }
}

var isBirth, isData = is(sp.NBIRTH, sp.DBIRTH), is(sp.NDATA, sp.DDATA)

func isOnline(m *message) bool { return m.state != nil && m.state.Online }

func isOffline(m *message) bool { return m.state != nil && !m.state.Online }

// isOn picks a broker's messages on a topic.
func isOn(topic string) func(mqtt.Packet) bool {
	return func(p mqtt.Packet) bool {
		m, ok := p.(*mqtt.Publish)
		return ok && m.Topic == topic
	}
}

// beTime matches a timestamp that is this time of ours, within the skew of the clocks.
func beTime(s *specs.Session, at time.Time) specs.Matcher[uint64] {
	return specs.Matcher[uint64]{
		Acceptable: at.UTC().Format(time.RFC3339),
		Test: func(stamp uint64) (bool, string) {
			return !skewed(s, stamp, at), timeOf(stamp).UTC().Format(time.RFC3339)
		},
	}
}

// beLiveAtQoS1 matches a message as a QoS 1 subscriber gets it when it has not been stored.
func beLiveAtQoS1() specs.Matcher[*mqtt.Publish] {
	return specs.Matcher[*mqtt.Publish]{
		Acceptable: "QoS 1, with RETAIN clear",
		Test: func(m *mqtt.Publish) (bool, string) {
			return m.QoS == mqtt.QoS1 && !m.Retain, fmt.Sprintf("QoS %d, with RETAIN %t", m.QoS, m.Retain)
		},
	}
}
