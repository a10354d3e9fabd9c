package amqp091

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/specs/streams"
	"github.com/mqdrill/mqdrill/netem"
)

// stream returns the conversation with a device that consumes. Once the connection is open, heartbeats go with each frame.
func (s *session) stream() streams.Stream {
	var open bool
	heartbeat := s.format.Encode(0, &wire.Heartbeat{})
	login := func() (*netem.Conn, []streams.Prompt) {
		open = false
		d := s.newBroker()
		channel, deliver := d.consumerOrSkip()
		return d.Conn, []streams.Prompt{
			d.delivery("a delivery", channel, deliver, contentHeader(1), bodyFrame("a")),
			d.delivery("a delivery without a body", channel, deliver, contentHeader(0)),
			{Name: "a heartbeat", Send: func() func() bool { d.Send(heartbeat); return nil }},
		}
	}
	return streams.Stream{Login: login, Beside: func(frame []byte) []byte {
		open = open || s.format.Type(codec.Server, frame) == "connection.open-ok"
		if !open {
			return frame
		}
		return slices.Concat(heartbeat, frame, heartbeat)
	}}
}

// delivery is a message for a consumer, which the device answers by settling it. One that the prefetch count forbids is not sent.
func (d *devicePeer) delivery(name string, channel uint16, next *wire.BasicDeliver, content ...wire.Payload) streams.Prompt {
	oneAtATime := d.Has(func(c command) bool {
		qos, ok := c.Method.(*wire.BasicQos)
		return ok && qos.PrefetchCount == 1
	})
	return streams.Prompt{Name: name, Send: func() func() bool {
		tag := next.DeliveryTag
		if oneAtATime && tag > 1 && !d.Has(settles(tag-1)) {
			return func() bool { return true }
		}
		d.send(channel, append([]wire.Payload{next}, content...)...)
		next.DeliveryTag++
		return func() bool { return d.Has(settles(tag)) }
	}}
}

func settles(tag uint64) func(command) bool {
	covers := func(named uint64, multiple bool) bool { return named == tag || multiple && (named > tag || named == 0) }
	return func(c command) bool {
		switch m := c.Method.(type) {
		case *wire.BasicAck:
			return covers(m.DeliveryTag, m.Multiple)
		case *wire.BasicNack:
			return covers(m.DeliveryTag, m.Multiple)
		case *wire.BasicReject:
			return m.DeliveryTag == tag
		}
		return false
	}
}
