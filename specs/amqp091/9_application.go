package amqp091

import (
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	peers "github.com/mqdrill/mqdrill/sim/amqp091"
	"github.com/mqdrill/mqdrill/specs"
)

var _ = describe("9 The application's side", func() {
	clientSpec("client/application/receives", "hands over, unchanged, a body whose frames end inside a character", cites("AMQP091-4.2.6.2-1").Does(peers.Consume).Adapted(), func(s *session) {
		const frame = wire.FrameMinSize - wire.Overhead
		body := strings.Repeat("温度", frame/3) + "\x00\xff"
		d := s.newBroker()
		channel, deliver := d.consumerOrSkip()
		d.send(channel, deliver, contentHeader(len(body)), bodyFrame(body[:frame]), bodyFrame(body[frame:frame+2]), bodyFrame(body[frame+2:]))
		s.Expect(s.HandedOver(1)).To(specs.HavePayloads(body), "the application to get the body")
	})

	confirming := cites("AMQP091-application-1").Does(peers.Consume).Adapted(adapter.Publish, adapter.Confirm).When(dialect, amended)

	clientSpec("client/application/unconfirmed", "reports no success before the confirm, nor when the connection ends without one", confirming, func(s *session) {
		d, call, _ := s.unconfirmedPublish()
		s.ExpectNoSuccess(call, "before the basic.ack")
		d.Cut()
		s.ExpectNoSuccess(call, "when the connection ends without a basic.ack")
	})

	clientSpec("client/application/nacked", "tells its application of a basic.nack", confirming, func(s *session) {
		d, call, channel := s.unconfirmedPublish()
		d.send(channel, &wire.BasicNack{DeliveryTag: 1})
		s.ExpectFailure(call)
	})
})

// unconfirmedPublish has the application publish one message, which the broker neither takes nor confirms.
func (s *session) unconfirmedPublish() (d *devicePeer, call *specs.Call, channel uint16) {
	d = s.newBroker()
	d.withholds = is[*wire.BasicPublish]
	d.accept()
	call = s.Call(publishCall)
	d.GetOrSkip("put its channel in confirm mode", is[*wire.ConfirmSelect])
	return d, call, d.GetOrSkip("published", is[*wire.BasicPublish]).Channel
}

// The commands for an adapter. The body takes two frames under the lowest frame-max.
var (
	connectCall   = adapter.Command{Do: adapter.Connect, Connection: &adapter.Connection{Clean: true, KeepAlive: 1}}
	subscribeCall = adapter.Command{Do: adapter.Subscribe, Message: &adapter.Message{Topic: "mqdrill.commands", QoS: 1}}
	publishCall   = adapter.Command{Do: adapter.Publish, Message: &adapter.Message{Topic: "mqdrill.readings", QoS: 1, Payload: []byte(strings.Repeat("21.5 ", 1000))}}
)
