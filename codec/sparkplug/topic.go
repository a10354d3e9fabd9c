package sparkplug

import (
	"slices"
	"strings"
)

// Namespace is the first level of every topic.
const Namespace = "spBv1.0"

// Certificates comes before a birth's topic where an aware broker keeps the birth.
const Certificates = "$sparkplug/certificates/"

// Type is a message type. The zero Type is that of a message that is not Sparkplug's.
type Type uint8

// The message types.
const (
	NBIRTH Type = iota + 1
	NDATA
	NDEATH
	NCMD
	DBIRTH
	DDATA
	DDEATH
	DCMD
	STATE
)

var typeNames = []string{"another topic", "NBIRTH", "NDATA", "NDEATH", "NCMD", "DBIRTH", "DDATA", "DDEATH", "DCMD", "STATE"}

func (t Type) String() string { return typeNames[t] }

func typeNamed(name string) Type { return Type(slices.Index(typeNames[1:], name) + 1) }

// OfDevice reports whether the type's topics name a device.
func (t Type) OfDevice() bool { return t >= DBIRTH && t <= DCMD }

// IsBirth reports whether the type is NBIRTH or DBIRTH.
func (t Type) IsBirth() bool { return t == NBIRTH || t == DBIRTH }

// IsData reports whether the type is NDATA or DDATA.
func (t Type) IsData() bool { return t == NDATA || t == DDATA }

// IsCommand reports whether the type is NCMD or DCMD.
func (t Type) IsCommand() bool { return t == NCMD || t == DCMD }

// Birth returns the type that declares the metrics of this one: NBIRTH or DBIRTH.
func (t Type) Birth() Type {
	if t.OfDevice() {
		return DBIRTH
	}
	return NBIRTH
}

// Topic is a topic of the namespace.
type Topic struct {
	Type                Type
	Group, Node, Device string
	Host                string // for STATE, in place of the three others
}

// StateTopic returns the topic of a host application.
func StateTopic(host string) Topic { return Topic{Type: STATE, Host: host} }

// As returns another topic of the same edge node. A device turns one of the node's types into the device's own.
func (t Topic) As(kind Type, device string) Topic {
	if device != "" && kind < DBIRTH {
		kind += DBIRTH - NBIRTH
	}
	return Topic{Type: kind, Group: t.Group, Node: t.Node, Device: device}
}

// SameNode reports whether two topics have one Edge Node Descriptor.
func (t Topic) SameNode(other Topic) bool { return t.Group == other.Group && t.Node == other.Node }

func (t Topic) String() string {
	switch {
	case t.Type == STATE:
		return Namespace + "/STATE/" + t.Host
	case t.Device == "":
		return Namespace + "/" + t.Group + "/" + t.Type.String() + "/" + t.Node
	}
	return Namespace + "/" + t.Group + "/" + t.Type.String() + "/" + t.Node + "/" + t.Device
}

// ParseTopic reads what a topic is meant to be, however wrongly it is formed: [Inspector.Topic] says how.
// An id keeps any slashes that it should not have.
func ParseTopic(topic string) Topic {
	namespace, rest, _ := strings.Cut(topic, "/")
	if namespace == "STATE" { // as before 3.0
		return StateTopic(rest)
	}
	if len(namespace) < 3 || !strings.EqualFold(namespace[:3], "spB") {
		return Topic{}
	}
	// The type is the level after the group, or a later one if the group has slashes.
	first, tail, more := strings.Cut(rest, "/")
	host := tail
	for end := len(first); more; {
		var level string
		level, tail, more = strings.Cut(tail, "/")
		if kind := typeNamed(level); kind != 0 && kind != STATE && (more || first != "STATE") {
			t := Topic{Type: kind, Group: rest[:end]}
			t.Node, t.Device, _ = strings.Cut(tail, "/")
			return t
		}
		end += 1 + len(level)
	}
	if first == "STATE" {
		return StateTopic(host)
	}
	return Topic{}
}

// InNamespace reports whether a topic or filter starts with [Namespace].
func InNamespace(topic string) bool { return strings.HasPrefix(topic, Namespace+"/") }

// Slug is the type in lower case.
func (t Type) Slug() string { return strings.ToLower(t.String()) }

// Role is what a client is to Sparkplug.
type Role uint8

// The roles. The zero Role is that of a client that has not shown one.
const (
	EdgeNode Role = iota + 1
	HostApplication
)

// Sender returns the role that publishes a type.
func (t Type) Sender() Role {
	switch {
	case t == 0:
		return 0
	case t == STATE || t.IsCommand():
		return HostApplication
	}
	return EdgeNode
}
