package mqtt

import (
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

var _ = describe("4.2 Network Connections", func() {
	readsAStream("stream", cites("mqtt311:MQTT-7.1.1-1 mqtt5:MQTT-4.2.0-1"))
	ofDevice := cites("mqtt311:MQTT-7.1.2-1 mqtt5:MQTT-4.2.0-1").Does(actSubscribe)
	deviceReadsAStream("client/stream", ofDevice)

	clientSpec("client/stream/pairs", "reads each pair of packets that comes in one segment",
		ofDevice.CleanLink(), func(s *Session) { s.ExpectPairsRead(s.stream()) })

	clientSpec("client/stream/cuts", "goes on from the first byte of a new connection, after a cut inside any packet",
		ofDevice.CleanLink().Takes(15*time.Second), func(s *Session) { s.ExpectRecovery(s.stream()) })
})

// twoByteLength is the size of a packet whose Remaining Length takes two bytes, and which even a small broker takes.
const twoByteLength = 160

// readsAStream adds the specs of a broker whose input is split and merged at awkward places.
func readsAStream(prefix string, traits specs.Traits) {
	spec(prefix+"/connect-bytewise", "reads a CONNECT that comes a byte at a time", traits, func(s *Session) {
		sub := s.servedClient("sub") // its answers show how long a pause the broker needs
		sub.subscribe(s.Topic(), mqtt.QoS0)
		pub := s.dial("pub", withFault(netem.Split(netem.From(codec.Client, "CONNECT"), 0)))
		pub.send(pub.connect)
		pub.expectAccepted("a CONNACK that accepts")
		pub.Publish(s.Topic(), mqtt.QoS0, "whole")
		sub.ExpectMessage("whole")
	})

	for _, c := range []struct {
		slug, where string
		offset      int
	}{
		{"/split-after-type", "after its first byte", 1},
		{"/split-in-length", "inside its Remaining Length", 2},
		{"/split-in-topic-length", "inside the length of its topic", 4},
		{"/split-in-payload", "inside its payload", -5},
	} {
		spec(prefix+c.slug, "reads a PUBLISH that is split "+c.where, traits, func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
			pub := s.Client("pub")
			m := s.sized(s.Topic(), max(twoByteLength, len(s.Topic())+20))
			pub.sendSplit(m, c.offset)
			pub.expectServing("the connection to be served still")
			sub.ExpectMessage(string(m.Payload))
		})
	}

	spec(prefix+"/disconnect-bytewise", "reads a DISCONNECT that comes a byte at a time", traits, func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		goodbye := &mqtt.Disconnect{Props: mqtt.Properties{mqtt.Text(mqtt.ReasonString, "bye")}}
		s.Client("whole", WithWill(s.will("whole"))).disconnectWith(goodbye)

		c := s.Client("bytewise", WithWill(s.will("bytewise")))
		c.sendSplit(goodbye, 0)
		s.Wait(c.ReadPause(), c.Ended) // or our close might be read with the last byte
		c.Close()

		sub.getControlWill()
		s.Sleep(s.Quiet())
		s.Assume(!sub.Has(carries("whole")), "a DISCONNECT in one piece to cancel the will", "the will was published")
		s.Require(!sub.Has(carries("bytewise")), "no will, as after a DISCONNECT in one piece", "the will was published")
	})

	spec(prefix+"/merged", "reads several packets that come in one piece", traits, func(s *Session) {
		c := s.Client("client")
		c.send(&mqtt.Pingreq{}, subscribeTo(s.Topic()), unsubscribeFrom(s.Topic("other")), &mqtt.Pingreq{})
		for _, t := range []mqtt.Type{mqtt.PINGRESP, mqtt.SUBACK, mqtt.UNSUBACK, mqtt.PINGRESP} {
			c.Expect("an answer to each of the four packets", is(t))
		}
	})
}

// deviceReadsAStream is [readsAStream] for a device.
func deviceReadsAStream(prefix string, traits specs.Traits) {
	for _, c := range []struct {
		slug   string
		offset int
	}{{"/bytewise", 0}, {"/split-after-type", 1}, {"/split-in-topic-length", 3}} {
		clientSpec(prefix+c.slug, "reads a PUBLISH that comes in pieces", traits, func(s *Session) {
			d := s.subscribedDevice()
			m := d.command(mqtt.QoS1)
			d.sendSplit(m, c.offset)
			d.expectAnswer(mqtt.PUBACK, m.ID)
		})
	}

	clientSpec(prefix+"/split-in-length", "reads a PUBLISH that is split inside its Remaining Length", traits, func(s *Session) {
		d := s.subscribedDevice()
		// The payload must stay harmless, so it is the topic that is long, and the device has no use for it.
		m := d.message(unsolicited+"/"+strings.Repeat("x", 110), mqtt.QoS1, "split")
		d.sendSplit(m, 2)
		d.expectAnswer(mqtt.PUBACK, m.ID)
	})

	clientSpec(prefix+"/cut-inside-publish", "reads a new connection from its first byte, after a cut inside a PUBLISH", traits, func(s *Session) {
		old := s.subscribedDevice()
		packet := s.V.Encode(old.command(mqtt.QoS0))
		old.send(mqtt.Raw(packet[:len(packet)/2]))
		s.settle()
		old.Cut()
		d := old.acceptAgain().admit()
		if !d.connack.SessionPresent {
			d.Within(s.Quiet(), is(mqtt.SUBSCRIBE)) // one that has misread the CONNACK may never send it
		}
		d.expectServing("an answer to a message on the new connection")
	})

	clientSpec(prefix+"/merged", "reads several packets that come in one piece", traits, func(s *Session) {
		d := s.subscribedDevice()
		last := d.command(mqtt.QoS1)
		d.send(d.command(mqtt.QoS0), d.command(mqtt.QoS0), last)
		d.expectAnswer(mqtt.PUBACK, last.ID)
	})
}

// sendSplit sends a packet in two pieces, and the second only once the target has read the first. A negative
// offset counts from the packet's end. With 0, the bytes of the packet's start and its last byte go one by one.
func (p *Peer) sendSplit(packet mqtt.Packet, offset int) {
	mostPieces := 8
	if p.s.Target.Side == codec.Client && p.connect.KeepAlive > 0 {
		// No PINGRESP can fall between the pieces, so they must not take so long that the device misses one.
		fitting := seconds(uint32(p.connect.KeepAlive)) / 2 / p.ReadPause()
		mostPieces = min(mostPieces, max(int(fitting), 2))
	}
	p.needsRoomFor(packet)
	data := p.v.Encode(packet)
	offsets := []int{(offset + len(data)) % len(data)}
	if offset == 0 {
		offsets = nil
		for i := 1; i < len(data); i++ {
			if i < mostPieces || i == len(data)-1 {
				offsets = append(offsets, i)
			}
		}
	}
	question, answer := p.question()
	p.silent = true // a packet of ours must not fall between the pieces
	p.SendSplit(p.v.Encode(question), answer, data, offsets...)
	p.silent = packet.Type() == mqtt.DISCONNECT
}
