package mqtt

import (
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

var _ = describe("3.1.3 CONNECT Payload", func() {
	malformed := cites(closesOnBadConnect)

	closesOnConnect("connect/client-id-missing", "a CONNECT with no payload", malformed.Enforces("MQTT-3.1.3-3"), func(s *Session, c *mqtt.Connect) mqtt.Packet {
		c.ClientID, c.Username, c.Password = "", nil, nil
		return s.shortened(c, 2)
	})
	closesOnConnect("connect/client-id-utf8", "a client identifier that is not UTF-8", malformed.Enforces("MQTT-3.1.3-4"),
		func(s *Session, c *mqtt.Connect) mqtt.Packet { c.ClientID = s.Name("") + overlong; return c })
	closesOnConnect("connect/will-topic-utf8", "a Will Topic that is not UTF-8", malformed.Enforces("mqtt311:MQTT-3.1.3-10 mqtt5:MQTT-3.1.3-11"),
		func(s *Session, c *mqtt.Connect) mqtt.Packet { c.Will = &mqtt.Will{Topic: s.Topic(overlong)}; return c })
	closesOnConnect("connect/will-topic-wildcard", "a Will Topic with a wildcard", malformed.Enforces(noWildcardInName),
		func(s *Session, c *mqtt.Connect) mqtt.Packet { c.Will = &mqtt.Will{Topic: s.Topic("+")}; return c })
	closesOnConnect("connect/username-utf8", "a User Name that is not UTF-8", malformed.Enforces("mqtt311:MQTT-3.1.3-11 mqtt5:MQTT-3.1.3-12"), func(_ *Session, c *mqtt.Connect) mqtt.Packet {
		c.Username, c.Password = new("nobody"+overlong), new("dummy")
		return c
	})

	// An identifier of one character is not tried: it might be another client's.
	spec("connect/client-id-alphabet", "accepts identifiers of 23 characters, with any ASCII letter or digit", cites("MQTT-3.1.3-5"), func(s *Session) {
		const alphabet = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ01234567"
		for start := 0; start < len(alphabet); start += 10 {
			c := s.dial("client", withClientID(s.Name(alphabet[start:start+10])))
			c.send(c.connect)
			c.expectAccepted("the identifier " + c.clientID() + " to be accepted")
			c.Disconnect()
		}
	})

	spec("connect/client-id-rejected", "closes when it rejects a client identifier, and under 3.1.1 says why",
		cites("mqtt311:MQTT-3.1.3-9 mqtt5:MQTT-3.1.3-8").Against("strict-client-ids"), func(s *Session) {
			s.showLoginWorks()
			c := s.dial("client", withClientID(s.Name("")+strings.Repeat("-é", 40)))
			code, answered := c.tryOddConnect(c.connect)
			if answered && code == mqtt.Success {
				s.NA("the broker accepts even a long identifier that is not ASCII")
			}
			if s.V == mqtt.V311 && code != mqtt.RefusedNotAuthorized {
				c.expectIdentifierRejected(code, answered)
			}
			c.ExpectClose("a close after the refusal")
		})

	spec("connect/client-id-empty", "keeps two clients without an identifier apart", cites("MQTT-3.1.3-6"), func(s *Session) {
		first := s.namelessClient("first")
		second := s.dial("second", withClientID(""))
		second.send(second.connect)
		second.expectAccepted("a second client without an identifier to be accepted like the first")
		s.settle()
		first.expectServing("both connections to stay open")
		second.expectServing("both connections to stay open")
	})

	spec("connect/client-id-empty-persistent", "rejects an empty client identifier with CleanSession 0",
		cites("MQTT-3.1.3-8").Enforces("MQTT-3.1.3-7").In("3.1.1"), func(s *Session) {
			s.showLoginWorks()
			c := s.dial("client", withClientID(""), persistent)
			code, answered := c.tryOddConnect(c.connect)
			c.expectIdentifierRejected(code, answered)
			c.ExpectClose("a close after the refusal")
		})
})

// namelessClient logs in with an empty client identifier. The spec is na if the broker takes none.
func (s *Session) namelessClient(label string, opts ...Option) *Peer {
	c := s.dial(label, append(opts, withClientID(""))...)
	if ack := c.tryLogin(); ack == nil && c.HungUp() || ack != nil && !c.accepted() && !overloaded(ack.Code) {
		s.showLoginWorks()
		s.NA("the broker allows no empty client identifier")
	}
	c.assumeAccepted(c.connack)
	return c
}

func (p *Peer) expectIdentifierRejected(code mqtt.Code, answered bool) {
	p.s.Require(code == mqtt.RefusedIdentifier, "a CONNACK with return code 2", "%s", p.Seen(&mqtt.Connack{Code: code}, answered))
}
