package mqtt

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
	reference "github.com/mqdrill/mqdrill/internal/sim/mqtt"
)

const wrongPassword = "not the password"

var unknownMethod = mqtt.Text(mqtt.AuthMethod, "X-MQDRILL-UNKNOWN")

var _ = describe("4.12 Enhanced authentication", func() {
	spec("auth/unknown-method", "closes the connection on an Authentication Method that it lacks", cites("MQTT-4.12.0-1").In("5"), func(s *Session) {
		s.showLoginWorks()
		c := s.dial("client", withProps(unknownMethod))
		c.expectRejected("an unknown Authentication Method", c.connect)
	})

	spec("auth/without-method", "closes the connection on an AUTH that CONNECT did not announce", cites(closesOnViolation).Enforces("MQTT-4.12.0-7").In("5"), func(s *Session) {
		c := s.Client("client")
		c.send(&mqtt.Auth{Code: mqtt.Reauthenticate, Props: mqtt.Properties{mqtt.Text(mqtt.AuthMethod, "SCRAM-SHA-256")}})
		c.expectRefusalFor(mqtt.ProtocolError, "AUTH on a connection with no Authentication Method")
	})

	// The monitor reads each step.
	spec("auth/challenge", "challenges with code 0x18, and names the method in each step", cites("MQTT-4.12.0-2 MQTT-4.12.0-5").In("5"), func(s *Session) {
		s.authenticatedClient().ping()
	})

	spec("auth/rejected", "closes the connection when the proof is wrong", cites("MQTT-4.12.0-4").In("5"), func(s *Session) {
		s.authenticatedClient().Disconnect()
		c := s.dial("impostor")
		accepted := c.connectByMethod(wrongPassword).finish()
		s.Assume(!accepted, "a wrong password to be rejected", "the broker takes it")
		c.ExpectClose("a close after the authentication was rejected")
	})

	spec("auth/again", "names the method in each step of a re-authentication", cites("MQTT-4.12.0-5").In("5"), func(s *Session) {
		c := s.authenticatedClient()
		if !c.reauthenticate(s.Target.Password).finish() {
			s.NA("the broker does not re-authenticate")
		}
	})

	spec("auth/again-rejected", "closes the connection when a re-authentication fails", cites("MQTT-4.12.1-2").In("5"), func(s *Session) {
		c := s.authenticatedClient()
		accepted := c.reauthenticate(wrongPassword).finish()
		s.Assume(!accepted, "a wrong password to be rejected", "the broker takes it")
		c.ExpectClose("a close after the re-authentication failed")
	})

	spec("auth/again-by-another-method", "closes the connection on a re-authentication by another method",
		cites(closesOnViolation).Enforces("MQTT-4.12.1-1").In("5"), func(s *Session) {
			c := s.authenticatedClient()
			c.send(&mqtt.Auth{Code: mqtt.Reauthenticate, Props: mqtt.Properties{unknownMethod}})
			c.expectRefusalFor(mqtt.ProtocolError, "AUTH with another method than CONNECT had")
		})

	spec("auth/reserved-flags", "closes the connection on an AUTH with reserved flags", cites("MQTT-3.15.1-1").In("5"), func(s *Session) {
		c := s.authenticatedClient()
		c.send(s.withFlags(&mqtt.Auth{Code: mqtt.Reauthenticate, Props: c.newProof(wrongPassword).step("")}, 0b0001))
		c.expectRefusalFor(mqtt.MalformedPacket, "an AUTH with reserved flags")
	})

	clientSpec("client/auth/not-unasked", "sends no AUTH unless its CONNECT names a method", cites("MQTT-4.12.0-7").In("5").Does(actConnect), func(s *Session) {
		d := s.device()
		if d.connect.Props.Has(mqtt.AuthMethod) {
			s.NA("the device names an Authentication Method")
		}
		_, sent := d.Within(s.Quiet(), is(mqtt.AUTH))
		s.Require(!sent, "no AUTH", "AUTH")
	})

	// The monitor reads the answer, and whatever else comes before a CONNACK.
	clientSpec("client/auth/challenged", "answers a challenge, and sends nothing else before the CONNACK",
		cites("MQTT-3.1.2-30 MQTT-4.12.0-3").In("5").Does(actAuthenticate), func(s *Session) {
			d := s.accept()
			if !d.connect.Props.Has(mqtt.AuthMethod) {
				s.NA("the device names no Authentication Method")
			}
			s.settle()
			d.send(d.challenge())
			d.GetOrSkip("answered a challenge of SCRAM, or an empty one of another method", is(mqtt.AUTH))
		})
})

// authenticatedClient has logged in by the profile's method.
func (s *Session) authenticatedClient() *Peer {
	method := s.needsMethod()
	c := s.dial("client")
	if !c.connectByMethod(s.Target.Password).finish() {
		s.Inconclusive("the broker does not let our user in by %s; correct fixtures.auth_method", method)
	}
	return c
}

// needsMethod returns the Authentication Method that our user may log in by.
func (s *Session) needsMethod() string {
	s.Uses(featureEnhancedAuth)
	method := s.Values.Text(authMethod)
	if method == "" {
		s.Skip("set fixtures.%s in a profile: %s; if the broker has no method, set features.%s to false", authMethod.Key, authMethod.Help, featureEnhancedAuth.Key)
	}
	return method
}

// proof is our side of one enhanced authentication.
type proof struct {
	*Peer
	method mqtt.Property
	prove  reference.Prover
}

func (p *Peer) newProof(password string) proof {
	s, method := p.s, p.s.needsMethod()
	prove := reference.NewProver(method, s.Target.Username, password, s.Rand)
	if prove == nil {
		s.Skip("set fixtures.auth_method to %s", authMethod.Help)
	}
	return proof{p, mqtt.Text(mqtt.AuthMethod, method), prove}
}

// connectByMethod sends a CONNECT that starts a proof of the password, in place of the password itself.
func (p *Peer) connectByMethod(password string) proof {
	proof := p.newProof(password)
	withUser("", "")(p)
	withProps(proof.step("")...)(p)
	p.send(p.connect)
	return proof
}

func (p *Peer) reauthenticate(password string) proof {
	proof := p.newProof(password)
	p.send(&mqtt.Auth{Code: mqtt.Reauthenticate, Props: proof.step("")})
	return proof
}

// step returns the properties that answer the broker's data.
func (p proof) step(data string) mqtt.Properties {
	reply, err := p.prove(data)
	if err != nil {
		p.s.Inconclusive("%s: %v", p.method.Text, err)
	}
	return mqtt.Properties{p.method, mqtt.Text(mqtt.AuthData, reply)}
}

// finish answers the one challenge that SCRAM has, and reports whether the broker then accepts us.
func (p proof) finish() bool {
	outcome := is(mqtt.AUTH, mqtt.CONNACK, mqtt.DISCONNECT)
	packet, came := p.Await(outcome)
	if challenge, ok := packet.(*mqtt.Auth); ok {
		p.send(&mqtt.Auth{Code: mqtt.ContinueAuthentication, Props: p.step(challenge.Props.Text(mqtt.AuthData))})
		packet, came = p.Await(outcome)
	}
	p.s.Assume(came || p.Ended(), "an answer to the authentication", "%s", p.Silence())
	switch packet := packet.(type) {
	case *mqtt.Connack:
		return packet.Code == mqtt.Success
	case *mqtt.Auth:
		return packet.Code == mqtt.Success
	}
	return false
}

// challenge returns the reference broker's answer to the device's CONNECT, or an empty one if it lacks the method.
func (p *Peer) challenge() *mqtt.Auth {
	props := p.connect.Props.Only(mqtt.AuthMethod)
	broker := reference.NewBroker(p.s.Env())
	if challenger := broker.Challenger(&reference.Conn{Broker: broker}, props[0].Text); challenger != nil {
		data, _ := challenger(p.connect.Props.Text(mqtt.AuthData))
		props = append(props, mqtt.Text(mqtt.AuthData, data))
	}
	return &mqtt.Auth{Code: mqtt.ContinueAuthentication, Props: props}
}
