package mqtt5

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

var _ = book.Describe("4.13 Handling errors", func() {
	book.Spec("errors/closes-after-disconnect", "closes the connection by itself once it has given a reason", cites("4.13.2-1"), func(s *session) {
		c := s.Client("client")
		c.Send(&mqtt.Publish{Topic: s.Topic(), QoS: 3, ID: 1})
		if p, ok := c.Await(shared.Is(mqtt.DISCONNECT)); !ok || !p.(*mqtt.Disconnect).Code.Failed() {
			s.NA("the broker gives no reason in a DISCONNECT")
		}
		c.ExpectClose("a close after a DISCONNECT with a failure")
	})

	book.Spec("errors/no-disconnect-before-connack", "turns a CONNECT away with CONNACK or a bare close, never with DISCONNECT", cites("3.14.0-1"), func(s *session) {
		s.Client("sound").Disconnect()
		c := s.Open("client", shared.User("", ""))
		c.Connect.FlipFlags = mqtt.FlagWill // with no will after it
		c.Try()
		s.Wait(s.Quiet(), c.Ended)
		if p, ok := c.Take(shared.Is(mqtt.DISCONNECT)); ok && (c.Connack == nil || c.Connack.Code.Failed()) {
			s.Fail("a CONNACK that refuses, or a close with no packet", "%s", mqtt.V5.Summary(p))
		}
		if !c.Ended() {
			s.NA("the broker did not turn the CONNECT away")
		}
	})
})
