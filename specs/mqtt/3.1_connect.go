package mqtt

import (
	"strings"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
)

// unknownLevel is a protocol level that no version of MQTT has.
const unknownLevel = 42

const acceptsConnect = "mqtt311:MQTT-3.1.4-4 mqtt5:MQTT-3.1.4-5"

var _ = describe("3.1 CONNECT", func() {
	spec("connect/accepted", "answers a CONNECT with CONNACK before anything else", cites(acceptsConnect, "MQTT-3.2.0-1"), func(s *Session) {
		c := s.dial("client")
		c.send(c.connect)
		s.Judging(acceptsConnect)
		c.Expect("a CONNACK that accepts", is(mqtt.CONNACK)) // the monitor sees whether anything came first
		c.assumeAccepted(c.connack)
	})

	spec("connect/pipelined", "serves packets that follow the CONNECT before its CONNACK", cites("MQTT-3.8.4-1").Also("mqtt5:MQTT-3.2.0-2"), func(s *Session) {
		c := s.dial("client")
		c.send(c.connect, subscribeTo(s.Topic()))
		c.expectAccepted("a CONNACK that accepts, although a SUBSCRIBE has come with the CONNECT")
		c.expectAnswer(mqtt.SUBACK, 1)
		s.Check("mqtt5:MQTT-3.2.0-2", !c.Has(is(mqtt.CONNACK)), "one CONNACK on a connection", "a second CONNACK")
	})

	for _, first := range []mqtt.Type{mqtt.PINGREQ, mqtt.SUBSCRIBE} {
		what := "a " + first.String() + " before any CONNECT"
		spec("connect/"+strings.ToLower(first.String())+"-first", "closes on "+what, cites(closesOnViolation).Enforces("MQTT-3.1.0-1"), func(s *Session) {
			s.showLoginWorks()
			c := s.dial("client")
			if first == mqtt.PINGREQ {
				c.send(&mqtt.Pingreq{})
			} else {
				c.send(subscribeTo(s.Topic()))
			}
			c.Await(is(mqtt.PINGRESP, mqtt.SUBACK, mqtt.CONNACK))
			c.expectRefusal("a close after " + what)
		})
	}

	spec("connect/twice", "closes on a second CONNECT", cites("MQTT-3.1.0-2"), func(s *Session) {
		c := s.Client("client")
		c.send(c.connect)
		c.expectRefusal("a close after a second CONNECT")
	})

	spec("connect/protocol-name", "does not serve a protocol of another name", cites("MQTT-3.1.2-1"), func(s *Session) {
		s.showLoginWorks()
		c := s.dial("client")
		c.connect.Protocol = "MQTX"
		code, answered := c.tryOddConnect(c.connect)
		s.Require(!answered || code != mqtt.Success, `no acceptance of the protocol name "MQTX"`, "a CONNACK that accepts")
		if s.V == mqtt.V5 {
			c.ExpectClose("a close")
		}
	})

	spec("connect/protocol-level", "refuses a protocol level that does not exist", cites("MQTT-3.1.2-2"), func(s *Session) {
		s.showLoginWorks()
		c := s.dial("client")
		c.connect.Version = unknownLevel
		code, answered := c.expectRejected("an unknown protocol level", c.connect)
		if s.V == mqtt.V311 {
			s.Require(answered, "a CONNACK with return code 1 before the close", "%s", c.Silence())
			// A server that also speaks 5.0 may take an unknown level for a later one, and use that standard's code.
			s.Expect(int(code)).To(BeElementOf(int(mqtt.RefusedProtocolVersion), int(mqtt.UnsupportedProtocolVersion)), "the return code for a protocol level")
		}
	})

	// The monitor reads every field.
	clientSpec("client/connect/valid", "opens with a well-formed CONNECT", cites("MQTT-3.1.0-1 MQTT-3.1.2-3 MQTT-3.1.3-3").Does(actConnect), func(s *Session) {
		d := s.device()
		s.Note("it asks for a Keep Alive of %d s; its session outlives the connection: %t", d.connect.KeepAlive, outlives(s.V, d.connect))
	})

	clientSpec("client/connect/late-connack", "sends one CONNECT, though the CONNACK is late", cites("MQTT-3.1.0-2").Does(actConnect).Takes(stall), func(s *Session) {
		d := s.accept()
		_, again := d.Within(stall, is(mqtt.CONNECT))
		s.Require(!again, "one CONNECT on a connection", "a second CONNECT")
	})

	clientSpec("client/connect/unanswered", "closes when its CONNECT is never answered", cites("MQTT-connack-1").Does(actConnect).Takes(time.Minute).CleanLink(), func(s *Session) {
		d := s.accept()
		// The standard says only "a reasonable amount of time". Clients wait for a Keep Alive, or for up to a minute.
		keepAlive := min(seconds(uint32(d.connect.KeepAlive)), s.Values.Duration(profiles.DeviceWait))
		asked, reasonable := s.Now(), keepAlive+2*s.Patience()
		s.Wait(reasonable, d.Ended)
		s.Require(d.Ended(), "a close within a reasonable time", "the connection was still open after %v", reasonable)
		waited := (d.EndedAt - asked).Round(100 * time.Millisecond)
		s.Assume(waited >= s.Quiet()/2, "a device that waits for the CONNACK", "it closed at once")
		s.Note("it closed %v after its CONNECT", waited)
	})
})
