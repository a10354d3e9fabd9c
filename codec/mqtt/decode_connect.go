package mqtt

import "github.com/mqdrill/mqdrill/codec"

// VersionOf returns the protocol level of a CONNECT, which may be cut short or
// name a level that does not exist. It reports false for any other packet, and
// for a protocol name that is not MQTT's.
func VersionOf(packet []byte) (Version, bool) {
	r := codec.Reader{Data: Body(packet)}
	name := view(r.Bytes("name", int(r.Uint16("name"))))
	level := Version(r.Uint8("level"))
	return level, TypeOf(packet) == CONNECT && r.Short == "" && (name == "MQTT" || name == "MQIsdp")
}

// readConnect takes 3.1 and 3.1.1 for each other, as one suite judges both.
func (d *Decoder) readConnect() *Connect {
	name := view(d.binary(ruleProtocolName, "Protocol Name"))
	c := &Connect{Version: Version(d.byte("Protocol Level"))}
	if name != c.Version.ProtocolName() {
		c.Protocol = name
	}
	switch {
	case name != "MQTT" && (c.Protocol != "" || d.Version == V5):
		d.fail(ruleProtocolName, "Protocol Name", `it is not "MQTT"`)
	case c.Protocol != "" || c.Version < V31 || c.Version > V5 || (c.Version == V5) != (d.Version == V5):
		d.fail(ruleProtocolLevel, "Protocol Level", "it is %d, not %d", uint8(c.Version), uint8(max(d.Version, V311)))
	}
	flags := d.byte("Connect Flags")
	if c.Version == V31 && flags&FlagWill == 0 {
		flags &^= FlagWillQoS | FlagWillRetain // 3.1 disregards them
	}
	d.checkConnectFlags(flags)
	c.CleanStart, c.KeepAlive = flags&FlagCleanStart != 0, d.uint16("Keep Alive")
	c.Props = d.properties(CONNECT, nil)
	if c.Props.Has(AuthData) && !c.Props.Has(AuthMethod) {
		d.fail(protocolError, "Authentication Data", "there is no Authentication Method")
	}
	d.readConnectPayload(c, flags)
	if c.Version != V31 {
		c.FlipFlags = c.Flags() ^ flags
	}
	if c.ClientID == "" && !c.CleanStart && d.Version != V5 {
		d.fail(ruleEmptyClientID, "Client Identifier", "it is empty, and Clean Session is 0")
	}
	return c
}

func (d *Decoder) checkConnectFlags(flags byte) {
	switch will := flags&FlagWill != 0; {
	case flags&FlagReserved != 0:
		d.fail(ruleConnectReserved, "Connect Flags", "the reserved bit is set")
	case !will && flags&FlagWillQoS != 0:
		d.fail(ruleNoWillQoS, "Will QoS", "it is set without the Will Flag")
	case !will && flags&FlagWillRetain != 0:
		d.fail(ruleNoWillRetain, "Will Retain", "it is set without the Will Flag")
	case flags&FlagWillQoS == FlagWillQoS:
		d.fail(ruleWillQoS, "Will QoS", "it is 3")
	case flags&(FlagUsername|FlagPassword) == FlagPassword && d.Version != V5:
		d.fail(rulePasswordAlone, "Password Flag", "it is set without the User Name Flag")
	}
}

func (d *Decoder) readConnectPayload(c *Connect, flags byte) {
	c.ClientID = d.string(ruleClientID, "Client Identifier")
	if flags&FlagWill != 0 {
		if len(d.rest) == 0 {
			d.short(ruleWillFields, "Will")
		}
		w := &Will{QoS: QoS(flags >> 3 & 3), Retain: flags&FlagWillRetain != 0}
		w.Props = d.properties(willProperties, nil)
		w.Topic = view(d.binary(ruleWillFields, "Will Topic"))
		d.checkTopic("Will Topic", w.Topic, ruleNameWildcard)
		w.Payload = d.binary(ruleWillFields, "Will Payload")
		c.Will = w
	}
	// In 3.1 the Remaining Length overrules the flags of the credentials.
	present := func(flag byte) bool { return flags&flag != 0 && (c.Version != V31 || len(d.rest) > 0) }
	if present(FlagUsername) {
		c.Username = new(d.string(ruleUsername, "User Name"))
	}
	if present(FlagPassword) {
		c.Password = new(view(d.binary(rulePassword, "Password")))
	}
	switch {
	case len(d.rest) == 0:
	case c.Username == nil:
		d.fail(ruleNoUsername, "Payload", "%d bytes follow its last field, and the User Name Flag is 0", len(d.rest))
	case c.Password == nil:
		d.fail(ruleNoPassword, "Payload", "%d bytes follow its last field, and the Password Flag is 0", len(d.rest))
	}
}
