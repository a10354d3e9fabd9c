package mqtt5

import (
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/specs"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

// sized returns a QoS 0 PUBLISH of exactly size bytes, or of one more where no packet has that size.
func sized(topic string, size int) *mqtt.Publish {
	m := &mqtt.Publish{Topic: topic}
	const longestHeader = 3 // by which the Remaining Length can grow
	for m.Payload = make([]byte, max(size-mqtt.V5.Size(m)-longestHeader, 0)); mqtt.V5.Size(m) < size; {
		m.Payload = append(m.Payload, 0)
	}
	return m
}

var _ = book.Describe("3.1.2.11.4 Maximum Packet Size", func() {
	// The limits fall where the Remaining Length takes one, two and three bytes.
	for i, name := range []string{"small", "medium", "large"} {
		book.Spec("packet-size/boundary/"+name, "sends no message that is even a byte too large", cites("3.1.2-24"), func(s *session) {
			limit := len(s.Topic()) + []int{39, 300, 17000}[i]
			sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS0, stating(mqtt.MaximumPacketSize, uint32(limit))), s.Client("pub")
			if most := limits(pub).MaximumPacketSize; most > 0 && int(most) < limit+4 {
				s.NA("the broker itself takes only %d bytes", most)
			}
			for size := limit - 1; size <= limit+4; size++ {
				pub.Send(sized(s.Topic(), size))
			}
			var largest int
			for _, m := range sub.Drain(pub, s.Topic(), mqtt.QoS0) { // the monitor judges
				largest = max(largest, mqtt.V5.Size(m))
			}
			s.Note("the largest message sent under a limit of %d bytes had %d", limit, largest)
		})
	}

	for _, qos := range []mqtt.QoS{mqtt.QoS1, mqtt.QoS2} {
		book.Spec(fmt.Sprint("packet-size/discarded/qos", qos), "drops a message that is too large, and goes on as if it had been delivered",
			cites("3.1.2-25"), func(s *session) {
				limit := len(s.Topic()) + 100
				sub := s.Subscriber("sub", s.Topic(), qos, stating(mqtt.MaximumPacketSize, uint32(limit)), stating(mqtt.ReceiveMaximum, 1))
				twin, pub := s.Subscriber("twin", s.Topic(), qos, stating(mqtt.ReceiveMaximum, 1)), s.Client("pub")
				pub.Publish(s.Topic(), qos, "before")
				sub.GetMessage("before")
				pub.Publish(s.Topic(), qos, strings.Repeat("x", 2*limit))
				pub.Publish(s.Topic(), qos, "after")
				expectBeside(s, sub, "after", twin, "after")
			})
	}

	book.Spec("packet-size/too-large-for-broker", "closes the connection on a packet over its own maximum",
		refuses("3.2.2-15").Against("small-limits"), func(s *session) {
			const most = 1 << 20
			c := s.Served("client")
			limit := limits(c).MaximumPacketSize
			if limit == 0 || limit > most {
				s.NA("the broker states no Maximum Packet Size of 1 MiB or less")
			}
			c.Send(sized(s.Topic(), int(limit)+1))
			expectRefusal(s, c, "a packet one byte over its Maximum Packet Size", mqtt.PacketTooLarge)
		})

	for _, r := range replies {
		for i, remark := range remarks {
			book.Spec("packet-size/"+slug(r.t.String()+"/"+remark.String()), fmt.Sprintf("leaves the %v out of a %v that it would make too large", remark, r.t),
				specs.Cites(remarkRules[r.t][i]).Against("explains-everything"), func(s *session) {
					trimsRemark(s, r.t, remark, r.provoke)
				})
		}
	}
})

// provoke has a client that has not logged in yet draw a packet from the broker.
type provoke func(s *session, c *peer)

// replies draws each type of packet that may carry remarks, where it can in a situation that invites one.
var replies = []struct {
	t       mqtt.Type
	provoke provoke
}{
	{mqtt.CONNACK, func(_ *session, c *peer) { c.Try() }},
	{mqtt.PUBACK, func(s *session, c *peer) { c.Login().Publish(s.Topic(), mqtt.QoS1, "unheard") }},
	{mqtt.PUBREC, func(s *session, c *peer) { c.Login().Publish(s.Topic(), mqtt.QoS2, "unheard") }},
	{mqtt.PUBREL, func(s *session, c *peer) {
		c.Login().Subscribe(s.Topic(), mqtt.QoS2)
		c.Publish(s.Topic(), mqtt.QoS2, "")
		s.Wait(s.Quiet(), func() bool { return len(s.Sent(c, mqtt.PUBREL)) > 0 })
	}},
	{mqtt.PUBCOMP, func(s *session, c *peer) { c.Login().Publish(s.Topic(), mqtt.QoS2, "unheard") }},
	{mqtt.SUBACK, func(s *session, c *peer) { c.Login().Subscribe(s.Topic(), mqtt.QoS0) }},
	{mqtt.UNSUBACK, func(s *session, c *peer) { c.Login().Unsubscribe(s.Topic()) }},
	{mqtt.DISCONNECT, func(s *session, c *peer) {
		c.Login().Reconnect().Disconnect()
		s.Wait(s.Quiet(), c.Ended)
	}},
	{mqtt.AUTH, func(s *session, c *peer) {
		newLogin(s, c, s.Target.Password).connect()
		c.Await(shared.Is(mqtt.AUTH, mqtt.CONNACK))
	}},
}

// trimsRemark sees what the broker says with no limit, and then sets one that the remark does not fit in.
func trimsRemark(s *session, t mqtt.Type, remark mqtt.PropertyID, provoke provoke) {
	free := s.Open("free")
	provoke(s, free)
	sent := s.Sent(free, t)
	if len(sent) == 0 || !mqtt.PropsOf(sent[0]).Has(remark) {
		s.NA("the broker puts no %v in its %v", remark, t)
	}
	free.Close()
	free.AwaitEnd()
	props := mqtt.PropsOf(sent[0])
	*props = append(props.Without(remarks[:]...), props.Only(remark)...)
	limit := mqtt.V5.Size(sent[0]) - 1
	if ack := free.Connack; ack != nil && t != mqtt.CONNACK && limit < mqtt.V5.Size(&mqtt.Connack{Props: ack.Props.Without(remarks[:]...)}) {
		s.NA("a limit of %d bytes would leave no room for the broker's CONNACK", limit)
	}
	tight := s.Open("tight", stating(mqtt.MaximumPacketSize, uint32(limit)))
	provoke(s, tight) // the monitor judges
	if len(s.Sent(tight, t)) == 0 {
		s.Note("sent no %v at all under a limit of %d bytes", t, limit)
	}
}
