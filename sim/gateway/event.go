package gateway

import (
	"net/netip"
	"time"
)

// Kind is what an event tells of.
type Kind string

// The kinds of event.
const (
	Authenticated Kind = "authenticated" // a login was judged; Reason is set if it was refused
	Connected     Kind = "connected"
	Subscribed    Kind = "subscribed"
	Unsubscribed  Kind = "unsubscribed"
	Published     Kind = "published"
	Disconnected  Kind = "disconnected"
)

// Event is something that a client did. Its JSON is the payload of its event topic.
type Event struct {
	Kind     Kind           `json:"event"`
	Time     time.Time      `json:"time"`
	Gateway  string         `json:"gateway"`
	ClientID string         `json:"clientid"`
	Username string         `json:"username,omitempty"`
	Address  netip.AddrPort `json:"address,omitzero"`
	Allowed  *bool          `json:"allowed,omitempty"`
	Reason   string         `json:"reason,omitempty"`
	// Topic is a topic or filter as the hub names it: with the mountpoint.
	Topic  string `json:"topic,omitempty"`
	QoS    *uint8 `json:"qos,omitempty"`
	Retain bool   `json:"retain,omitempty"`
	// Payload must not be changed. The event topic leaves it out, as the rules on its own topic could not hold there.
	Payload []byte `json:"-"`
}
