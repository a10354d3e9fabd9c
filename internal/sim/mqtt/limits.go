package mqtt

import (
	"math"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// Limits are what one end of a 5.0 connection tells the other that it can take.
type Limits struct {
	ReceiveMaximum    uint16
	TopicAliasMaximum uint16
	MaximumPacketSize uint32 // 0 for no limit

	// Only a server states these.
	MaximumQoS        mqtt.QoS
	NoRetain          bool
	NoWildcards       bool
	NoSubscriptionIDs bool
	NoShared          bool
}

// LimitsOf reads the limits in a CONNECT or CONNACK, with the standard's defaults.
func LimitsOf(props mqtt.Properties) Limits {
	return Limits{
		ReceiveMaximum:    uint16(props.Num(mqtt.ReceiveMaximum, math.MaxUint16)),
		TopicAliasMaximum: uint16(props.Num(mqtt.TopicAliasMaximum, 0)),
		MaximumPacketSize: props.Num(mqtt.MaximumPacketSize, 0),
		MaximumQoS:        mqtt.QoS(props.Num(mqtt.MaximumQoS, 2)),
		NoRetain:          props.Num(mqtt.RetainAvailable, 1) == 0,
		NoWildcards:       props.Num(mqtt.WildcardsAvailable, 1) == 0,
		NoSubscriptionIDs: props.Num(mqtt.SubscriptionIDsAvailable, 1) == 0,
		NoShared:          props.Num(mqtt.SharedAvailable, 1) == 0,
	}
}

// Properties states the limits that differ from the defaults.
func (l Limits) Properties() (props mqtt.Properties) {
	state := func(differs bool, id mqtt.PropertyID, value uint32) {
		if differs {
			props = append(props, mqtt.Num(id, value))
		}
	}
	state(l.ReceiveMaximum != math.MaxUint16, mqtt.ReceiveMaximum, uint32(l.ReceiveMaximum))
	state(l.TopicAliasMaximum != 0, mqtt.TopicAliasMaximum, uint32(l.TopicAliasMaximum))
	state(l.MaximumPacketSize != 0, mqtt.MaximumPacketSize, l.MaximumPacketSize)
	state(l.MaximumQoS != mqtt.QoS2, mqtt.MaximumQoS, uint32(l.MaximumQoS))
	state(l.NoRetain, mqtt.RetainAvailable, 0)
	state(l.NoWildcards, mqtt.WildcardsAvailable, 0)
	state(l.NoSubscriptionIDs, mqtt.SubscriptionIDsAvailable, 0)
	state(l.NoShared, mqtt.SharedAvailable, 0)
	return props
}

// Fits reports whether a packet is within the Maximum Packet Size.
func (l *Limits) Fits(p mqtt.Packet) bool {
	return l.MaximumPacketSize == 0 || uint64(mqtt.V5.Size(p)) <= uint64(l.MaximumPacketSize)
}

// Aliases are the topic aliases that the other end of one connection has set.
type Aliases map[uint16]string

// resolve fills in the topic of a PUBLISH that has an alias, or returns why it cannot.
func (a *Aliases) resolve(p *mqtt.Publish, maximum uint16) mqtt.Code {
	alias, ok := p.Props.Get(mqtt.TopicAlias)
	switch n := uint16(alias.Num); {
	case !ok:
	case n > maximum:
		return mqtt.TopicAliasInvalid
	case p.Topic != "":
		if *a == nil {
			*a = Aliases{}
		}
		(*a)[n] = strings.Clone(p.Topic)
	case (*a)[n] == "":
		return mqtt.ProtocolError
	default:
		p.Topic = (*a)[n]
	}
	return mqtt.Success
}
