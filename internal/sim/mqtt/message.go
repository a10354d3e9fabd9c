// Package mqtt is the reference broker and client of MQTT 3.1, 3.1.1 and 5.0.
//
// Each peer does its work through a table of steps, [Parts] or [ClientParts].
// A defect or variant wraps some of those steps, so the peers have no branch for it.
package mqtt

import (
	"time"
	"unsafe"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// Message is an application message. All its deliveries share it, so it is never changed.
type Message struct {
	Topic   string
	Payload []byte
	QoS     mqtt.QoS
	Retain  bool
	Props   mqtt.Properties
	From    *Session      // the publisher, if there is one
	Arrived time.Duration // set only if the message expires
}

// newMessage copies topic and payload into one allocation.
func newMessage(topic string, payload []byte, qos mqtt.QoS, retain bool) *Message {
	own := append(append(make([]byte, 0, len(topic)+len(payload)), topic...), payload...)
	return &Message{Topic: unsafe.String(unsafe.SliceData(own), len(topic)), Payload: own[len(topic):], QoS: qos, Retain: retain}
}

// cost is roughly the memory that one delivery of the message holds.
func (m *Message) cost() int {
	const overhead, perProperty = 192, 48
	n := overhead + len(m.Topic) + len(m.Payload)
	for i := range m.Props {
		n += perProperty + len(m.Props[i].Name) + len(m.Props[i].Text)
	}
	return n
}

// Delivery is a message on its way to one receiver.
type Delivery struct {
	*Message
	QoS             mqtt.QoS
	Retain          bool
	SubscriptionIDs []uint32
	Group           *Group // the shared subscription that chose the receiver
	only            string // the filter of the one subscription that it is for, if it is shared or retained

	ID       uint16 // set once a PUBLISH has been sent above QoS 0
	Released bool   // its PUBREC has come

	flying   bool // it takes up send quota on this connection
	finished bool
	serial   uint64 // orders the resends
	done     func(error)
}

// publish returns the packet for the delivery's next transmission, still without a new identifier.
func (d *Delivery) publish() *mqtt.Publish {
	return &mqtt.Publish{Dup: d.ID != 0, ID: d.ID, QoS: d.QoS, Retain: d.Retain, Topic: d.Topic, Props: d.Props, Payload: d.Payload}
}

func seconds(n uint32) time.Duration { return time.Duration(n) * time.Second }
