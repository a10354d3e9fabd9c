package mqtt

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

var _ = describe("3.1.2.3 Connect Flags", func() {
	closesOnConnect("connect/reserved-flag", "a CONNECT whose reserved flag is set", cites("MQTT-3.1.2-3"),
		func(_ *Session, c *mqtt.Connect) mqtt.Packet { c.FlipFlags = mqtt.FlagReserved; return c })

	// Where fields shift, a careless broker would take the password for something else, so the credentials are dummies.
	type login struct{ name, password *string }
	nobody, userOnly, both := &login{}, &login{name: new("nobody")}, &login{new("nobody"), new("dummy")}
	const willQoS1 = 1 << 3

	for _, c := range []struct {
		slug, what, broken string
		hasWill            bool
		login              *login // nil keeps the user's own
		flipped            byte
	}{
		{"will-qos-without-will", "Will QoS without the Will Flag", "MQTT-3.1.2-11 mqtt311:MQTT-3.1.2-13", false, nil, willQoS1},
		{"will-retain-without-will", "Will Retain without the Will Flag", "mqtt311:MQTT-3.1.2-11 mqtt311:MQTT-3.1.2-15 mqtt5:MQTT-3.1.2-13", false, nil, mqtt.FlagWillRetain},
		{"will-qos-3", "Will QoS 3", "mqtt311:MQTT-3.1.2-14 mqtt5:MQTT-3.1.2-12", true, nil, mqtt.FlagWillQoS},
		{"will-missing", "the Will Flag and no will", "MQTT-3.1.2-9", false, nobody, mqtt.FlagWill},
		{"will-unflagged", "a will and no Will Flag", "mqtt311:MQTT-3.1.2-11", true, nobody, mqtt.FlagWill},
		{"username-unflagged", "a user name and no User Name Flag", "mqtt311:MQTT-3.1.2-18 mqtt5:MQTT-3.1.2-16", false, userOnly, mqtt.FlagUsername},
		{"username-missing", "the User Name Flag and no user name", "mqtt311:MQTT-3.1.2-19 mqtt5:MQTT-3.1.2-17", false, nobody, mqtt.FlagUsername},
		{"password-unflagged", "a password and no Password Flag", "mqtt311:MQTT-3.1.2-20 mqtt5:MQTT-3.1.2-18", false, both, mqtt.FlagPassword},
		{"password-missing", "the Password Flag and no password", "mqtt311:MQTT-3.1.2-21 mqtt5:MQTT-3.1.2-19", false, userOnly, mqtt.FlagPassword},
	} {
		closesOnConnect("connect/"+c.slug, "a CONNECT with "+c.what, cites(closesOnBadConnect).Enforces(c.broken), func(s *Session, connect *mqtt.Connect) mqtt.Packet {
			if c.hasWill {
				connect.Will = s.will("illegal")
			}
			if c.login != nil {
				connect.Username, connect.Password = c.login.name, c.login.password
			}
			connect.FlipFlags = c.flipped
			return connect
		})
	}

	closesOnConnect("connect/password-alone", "a CONNECT with a password and no user name", cites(closesOnBadConnect).Enforces("MQTT-3.1.2-22").In("3.1.1"),
		func(_ *Session, c *mqtt.Connect) mqtt.Packet { c.Username, c.Password = nil, new("dummy"); return c })
})
