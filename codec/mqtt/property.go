package mqtt

import (
	"fmt"
	"slices"
	"strings"
)

// PropertyID names a 5.0 property.
type PropertyID uint8

// The property identifiers.
const (
	PayloadFormat              PropertyID = 0x01
	MessageExpiry              PropertyID = 0x02
	ContentType                PropertyID = 0x03
	ResponseTopic              PropertyID = 0x08
	CorrelationData            PropertyID = 0x09
	SubscriptionID             PropertyID = 0x0B
	SessionExpiry              PropertyID = 0x11
	AssignedClientID           PropertyID = 0x12
	ServerKeepAlive            PropertyID = 0x13
	AuthMethod                 PropertyID = 0x15
	AuthData                   PropertyID = 0x16
	RequestProblemInformation  PropertyID = 0x17
	WillDelay                  PropertyID = 0x18
	RequestResponseInformation PropertyID = 0x19
	ResponseInformation        PropertyID = 0x1A
	ServerReference            PropertyID = 0x1C
	ReasonString               PropertyID = 0x1F
	ReceiveMaximum             PropertyID = 0x21
	TopicAliasMaximum          PropertyID = 0x22
	TopicAlias                 PropertyID = 0x23
	MaximumQoS                 PropertyID = 0x24
	RetainAvailable            PropertyID = 0x25
	UserProperty               PropertyID = 0x26
	MaximumPacketSize          PropertyID = 0x27
	WildcardsAvailable         PropertyID = 0x28
	SubscriptionIDsAvailable   PropertyID = 0x29
	SharedAvailable            PropertyID = 0x2A
)

// NeverExpires is the Session Expiry Interval of a session that is kept for good.
const NeverExpires = 0xFFFFFFFF

// dataType is how a property's value is written. The numeric types come first.
type dataType uint8

const (
	unknownData dataType = iota
	byteData
	boolData // a byte that must be 0 or 1
	twoByteData
	fourByteData
	varintData
	stringData
	binaryData
	pairData
)

// properties is table 2-4 of the 5.0 standard.
var properties = [256]struct {
	name string
	data dataType
	in   typeSet
}{
	PayloadFormat:              {"Payload Format Indicator", byteData, inPublish | inWill},
	MessageExpiry:              {"Message Expiry Interval", fourByteData, inPublish | inWill},
	ContentType:                {"Content Type", stringData, inPublish | inWill},
	ResponseTopic:              {"Response Topic", stringData, inPublish | inWill},
	CorrelationData:            {"Correlation Data", binaryData, inPublish | inWill},
	SubscriptionID:             {"Subscription Identifier", varintData, inPublish | inSubscribe},
	SessionExpiry:              {"Session Expiry Interval", fourByteData, inConnect | inEndings},
	AssignedClientID:           {"Assigned Client Identifier", stringData, inConnack},
	ServerKeepAlive:            {"Server Keep Alive", twoByteData, inConnack},
	AuthMethod:                 {"Authentication Method", stringData, inConnect | inConnack | inAuth},
	AuthData:                   {"Authentication Data", binaryData, inConnect | inConnack | inAuth},
	RequestProblemInformation:  {"Request Problem Information", boolData, inConnect},
	WillDelay:                  {"Will Delay Interval", fourByteData, inWill},
	RequestResponseInformation: {"Request Response Information", boolData, inConnect},
	ResponseInformation:        {"Response Information", stringData, inConnack},
	ServerReference:            {"Server Reference", stringData, inEndings},
	ReasonString:               {"Reason String", stringData, inRefusals | inAcks | inAuth},
	ReceiveMaximum:             {"Receive Maximum", twoByteData, inConnect | inConnack},
	TopicAliasMaximum:          {"Topic Alias Maximum", twoByteData, inConnect | inConnack},
	TopicAlias:                 {"Topic Alias", twoByteData, inPublish},
	MaximumQoS:                 {"Maximum QoS", boolData, inConnack},
	RetainAvailable:            {"Retain Available", boolData, inConnack},
	UserProperty:               {"User Property", pairData, ^(inPingreq | inPingresp)},
	MaximumPacketSize:          {"Maximum Packet Size", fourByteData, inConnect | inConnack},
	WildcardsAvailable:         {"Wildcard Subscription Available", boolData, inConnack},
	SubscriptionIDsAvailable:   {"Subscription Identifier Available", boolData, inConnack},
	SharedAvailable:            {"Shared Subscription Available", boolData, inConnack},
}

func (id PropertyID) String() string {
	if name := properties[id].name; name != "" {
		return name
	}
	return fmt.Sprintf("Property 0x%02x", uint8(id))
}

// Known reports whether the standard defines the property.
func (id PropertyID) Known() bool { return properties[id].data != unknownData }

// Numeric reports whether the property's value is in [Property.Num].
func (id PropertyID) Numeric() bool { return id.Known() && properties[id].data <= varintData }

// Property is one property. Its identifier decides which fields hold the value.
// The value of an unknown property is Text, written as it is.
type Property struct {
	ID   PropertyID
	Num  uint32
	Name string // of a User Property
	Text string // a string, binary data, or the value of a User Property
}

// Num returns a property whose value is a number.
func Num(id PropertyID, value uint32) Property { return Property{ID: id, Num: value} }

// Text returns a property whose value is a string or binary data.
func Text(id PropertyID, value string) Property { return Property{ID: id, Text: value} }

// User returns a User Property.
func User(name, value string) Property { return Property{ID: UserProperty, Name: name, Text: value} }

// Properties is a packet's properties in wire order. No method changes its receiver.
type Properties []Property

// Get returns the first property with this identifier.
func (ps Properties) Get(id PropertyID) (Property, bool) {
	for i := range ps {
		if ps[i].ID == id {
			return ps[i], true
		}
	}
	return Property{}, false
}

// Has reports whether the property is present.
func (ps Properties) Has(id PropertyID) bool {
	_, ok := ps.Get(id)
	return ok
}

// Num returns the value of a numeric property, or absent.
func (ps Properties) Num(id PropertyID, absent uint32) uint32 {
	if p, ok := ps.Get(id); ok {
		return p.Num
	}
	return absent
}

// Text returns the value of a string or binary property, or "".
func (ps Properties) Text(id PropertyID) string {
	p, _ := ps.Get(id)
	return p.Text
}

// Only returns the properties that have one of these identifiers.
func (ps Properties) Only(ids ...PropertyID) Properties { return ps.filter(ids, true) }

// Without returns the properties that have none of these identifiers.
func (ps Properties) Without(ids ...PropertyID) Properties { return ps.filter(ids, false) }

func (ps Properties) filter(ids []PropertyID, keep bool) Properties {
	var kept Properties
	for _, p := range ps {
		if slices.Contains(ids, p.ID) == keep {
			kept = append(kept, p)
		}
	}
	return kept
}

// With returns the properties with p in place of any that has its identifier.
func (ps Properties) With(p Property) Properties { return append(ps.Without(p.ID), p) }

// Clone returns a copy that shares no memory with the packet that ps came from.
func (ps Properties) Clone() Properties {
	if len(ps) == 0 {
		return nil
	}
	own := make(Properties, len(ps))
	for i, p := range ps {
		own[i] = Property{p.ID, p.Num, strings.Clone(p.Name), strings.Clone(p.Text)}
	}
	return own
}
