package mqtt

import (
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

var _ = describe("3.1.2.11.4 Maximum Packet Size", func() {
	// The limits fall where the Remaining Length takes one, two and three bytes.
	for _, c := range []struct {
		slug string
		room int
	}{{"packet-size/boundary/small", 39}, {"packet-size/boundary/medium", 200}, {"packet-size/boundary/large", 17000}} {
		spec(c.slug, "sends no message that is even a byte too large", cites("MQTT-3.1.2-24").Also("MQTT-3.1.2-25").In("5"), func(s *Session) {
			limit := len(s.Topic()) + c.room
			sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0, stating(mqtt.MaximumPacketSize, uint32(limit)))
			pub := s.Client("pub")
			pub.Publish(s.Topic(), mqtt.QoS0, "small")
			sub.getMessage("small")
			for size := limit - 1; size <= limit+4; size++ {
				pub.send(s.sized(s.Topic(), size))
			}
			s.Judging("MQTT-3.1.2-25")
			var largest int
			for _, m := range sub.Drain(pub, s.Topic(), mqtt.QoS0) { // the monitor measures each
				largest = max(largest, s.V.Size(m))
			}
			s.Note("the largest message sent under a limit of %d bytes had %d", limit, largest)
		})
	}

	for _, qos := range assured {
		spec("packet-size/discarded/qos"+itoa(qos), "drops a message that is too large, and goes on as if it had been delivered", cites("MQTT-3.1.2-25").In("5"), func(s *Session) {
			limit := len(s.Topic()) + 100
			sub := s.Subscriber("sub", s.Topic(), qos, stating(mqtt.MaximumPacketSize, uint32(limit)), stating(mqtt.ReceiveMaximum, 1))
			pub := s.Client("pub")
			pub.Publish(s.Topic(), qos, "before")
			sub.getMessage("before")
			pub.ExpectPublish(s.Topic(), qos, strings.Repeat("x", limit))
			pub.ExpectPublish(s.Topic(), qos, "after")
			sub.ExpectMessage("after")
		})
	}

	spec("packet-size/too-large-for-broker", "closes the connection on a packet over its own maximum",
		cites(closesOnViolation).Enforces("MQTT-3.2.2-15").In("5").Against("small-limits"), func(s *Session) {
			c := s.servedClient("client")
			limit := c.Limits().MaximumPacketSize
			if limit == 0 || limit > 1<<20 {
				s.NA("the broker states no Maximum Packet Size of 1 MiB or less")
			}
			c.write(s.sized(s.Topic(), int(limit)+1))
			c.expectRefusalFor(mqtt.PacketTooLarge, "a packet one byte over its Maximum Packet Size")
		})

	for _, t := range []mqtt.Type{mqtt.CONNACK, mqtt.PUBACK, mqtt.PUBREC, mqtt.PUBREL, mqtt.PUBCOMP, mqtt.SUBACK, mqtt.UNSUBACK, mqtt.DISCONNECT, mqtt.AUTH} {
		for i, remark := range remarks {
			slug := strings.ToLower("packet-size/" + t.String() + "/" + strings.ReplaceAll(remark.String(), " ", "-"))
			title := fmt.Sprintf("leaves the %v out of a %v that it would make too large", remark, t)
			spec(slug, title, cites(remarkRules[t][i]).In("5").Against("explains-everything"), func(s *Session) {
				limit := s.sizeWithRemark(t, remark) - 1
				s.Step("the same again, with a limit that the %v does not fit in", remark)
				limited := s.dial("limited", stating(mqtt.MaximumPacketSize, uint32(limit)))
				if len(limited.draw(t)) == 0 { // the monitor measures any that comes
					s.Note("sent no %v at all under a limit of %d bytes", t, limit)
				}
			})
		}
	}
})

// sizeWithRemark returns the size of the broker's packet of one type, with one remark and not the other.
func (s *Session) sizeWithRemark(t mqtt.Type, remark mqtt.PropertyID) int {
	c := s.dial("unlimited")
	sent := c.draw(t)
	if len(sent) == 0 || !mqtt.PropsOf(sent[0]).Has(remark) {
		s.NA("the broker puts no %v in its %v", remark, t)
	}
	c.Close()
	c.awaitEnd()
	props := mqtt.PropsOf(sent[0])
	*props = append(props.Without(remarks[:]...), props.Only(remark)...)
	size := s.V.Size(sent[0])
	if c.connack != nil && t != mqtt.CONNACK && size <= s.V.Size(&mqtt.Connack{Props: c.connack.Props.Without(remarks[:]...)}) {
		s.NA("a limit of %d bytes would leave no room for the broker's CONNACK", size-1)
	}
	return size
}

// draw has a client that has not logged in yet draw packets of one type from the broker, where it can in a situation that invites a remark.
func (p *Peer) draw(t mqtt.Type) []mqtt.Packet {
	s := p.s
	switch t {
	case mqtt.CONNACK:
		p.tryLogin()
	case mqtt.PUBACK:
		p.login().Publish(s.Topic(), mqtt.QoS1, "unheard")
	case mqtt.PUBREC, mqtt.PUBCOMP:
		p.login().Publish(s.Topic(), mqtt.QoS2, "unheard")
	case mqtt.PUBREL:
		p.login().subscribe(s.Topic(), mqtt.QoS2)
		p.Publish(s.Topic(), mqtt.QoS2, "")
		s.Wait(s.Quiet(), func() bool { return len(p.sent(mqtt.PUBREL)) > 0 })
	case mqtt.SUBACK:
		p.login().subscribe(s.Topic(), mqtt.QoS0)
	case mqtt.UNSUBACK:
		p.login().unsubscribe(s.Topic())
	case mqtt.DISCONNECT:
		p.login().reconnect().Disconnect()
		s.Wait(s.Quiet(), p.Ended)
	default:
		p.connectByMethod(s.Target.Password)
		p.Await(is(mqtt.AUTH, mqtt.CONNACK))
	}
	return p.sent(t)
}
