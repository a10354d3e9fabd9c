package mqtt311

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

// A 3.1.1 client must close on an illegal packet, where a 5.0 client only should. Each of these spoils a message for the device.

func clientStrings(b *shared.Book) {
	b.ClientRefuses("strings/overlong", "a topic with an overlong UTF-8 sequence", "1.5.3-1", "",
		func(_ *shared.Session, m *mqtt.Publish) mqtt.Packet { m.Topic += "\xc0\xaf"; return m })
	b.ClientRefuses("strings/null", "a topic with U+0000", "1.5.3-2", "4.7.3-2",
		func(_ *shared.Session, m *mqtt.Publish) mqtt.Packet { m.Topic += "\x00a"; return m })
}

func clientFixedHeader(b *shared.Book) {
	b.ClientRefuses("header/pingresp-flags", "a PINGRESP with a reserved flag set", "2.2.2-2", "2.2.2-1",
		func(s *shared.Session, _ *mqtt.Publish) mqtt.Packet { return s.Reflagged(&mqtt.Pingresp{}, 1) })
	b.ClientRefuses("header/type-15", "the reserved packet type 15", "4.8.0-1", "",
		func(*shared.Session, *mqtt.Publish) mqtt.Packet { return mqtt.Raw{0xF0, 0} })
}

func clientPublish(b *shared.Book) {
	b.ClientRefuses("publish/qos3", "a PUBLISH with both QoS bits set", "3.3.1-4", "",
		func(s *shared.Session, m *mqtt.Publish) mqtt.Packet { return s.Reflagged(m, 6) })
	b.ClientRefuses("publish/id-zero", "a QoS 1 PUBLISH with the identifier 0", "4.8.0-1", "2.3.1-1",
		func(_ *shared.Session, m *mqtt.Publish) mqtt.Packet { m.ID = 0; return m })
	b.ClientRefuses("publish/topic-wildcard", "a PUBLISH whose topic has a wildcard", "4.8.0-1", "3.3.2-2",
		func(_ *shared.Session, m *mqtt.Publish) mqtt.Packet { m.Topic += "/#"; return m })
}
