package mqtt

import (
	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

var webSocket = []string{"mqtt+ws", "mqtt+wss"}

var _ = describe("6 Using WebSocket as a network transport", func() {
	spec("websocket/subprotocol", `selects "mqtt" among the subprotocols offered`, cites("MQTT-6.0.0-4").Over(webSocket...), func(s *Session) {
		s.showLoginWorks()
		endpoint := s.Target.Endpoint
		endpoint.Subprotocols = []string{"chat.example.com", subprotocol}
		conn, err := s.DialEndpoint(endpoint, "client", s.newPeer("client"))
		var selected string
		if err == nil {
			selected = conn.Info().Subprotocol
		} else {
			s.Note("the handshake failed: %v", err)
		}
		s.Expect(selected).To(Equal(subprotocol), "the subprotocol")
	})

	spec("websocket/text-frame", "closes on a text frame", cites("MQTT-6.0.0-1").Over(webSocket...), func(s *Session) {
		c := s.servedClient("client")
		c.sendAsText(c.message(s.Topic(), mqtt.QoS0, "text"))
		c.expectRefusal("a close after a text frame")
	})

	readsAStream("websocket", cites("MQTT-6.0.0-2").Over(webSocket...))

	// The monitor reads the handshake and the frames.
	clientSpec("client/websocket/handshake", `offers the subprotocol "mqtt", and sends binary frames`,
		cites("MQTT-6.0.0-1 MQTT-6.0.0-3").Over(webSocket...).Does(actConnect), func(s *Session) {
			s.device()
		})

	clientSpec("client/websocket/text-frame", "closes on a text frame", cites("MQTT-6.0.0-1").Over(webSocket...).Does(actSubscribe), func(s *Session) {
		d := s.subscribedDevice()
		d.sendAsText(d.message(unsolicited, mqtt.QoS0, "text"))
		d.expectRefusal("a close after a text frame")
	})

	deviceReadsAStream("client/websocket", cites("MQTT-6.0.0-2").Over(webSocket...).Does(actSubscribe))
})

// sendAsText sends a packet in a text frame. A short QoS 0 PUBLISH is valid UTF-8, so WebSocket itself has no quarrel with it.
func (p *Peer) sendAsText(m *mqtt.Publish) {
	p.s.Await(func() bool { return p.Backlog() == 0 })
	p.Info().TextOut = true
	p.send(m)
	p.s.Await(func() bool { return p.Backlog() == 0 || p.Ended() })
	p.Info().TextOut = false
}
