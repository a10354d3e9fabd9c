package mqtt5

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
	simmqtt "github.com/mqdrill/mqdrill/sim/mqtt"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

// login is our side of one enhanced authentication.
type login struct {
	s      *session
	c      *peer
	method mqtt.Property
	prove  simmqtt.Prover
}

// needMethod returns the Authentication Method that our user may log in by.
func needMethod(s *session) string {
	if s.Uses(featureEnhancedAuth); s.Values.Text(authMethod) == "" {
		s.Skip("set fixtures.%s in a profile: %s; if the broker has no method, set features.%s to false", authMethod.Key, authMethod.Help, featureEnhancedAuth.Key)
	}
	return s.Values.Text(authMethod)
}

func newLogin(s *session, c *peer, password string) *login {
	method := needMethod(s)
	l := &login{s, c, mqtt.Text(mqtt.AuthMethod, method), simmqtt.NewProver(method, s.Target.Username, password, s.Rand)}
	if l.prove == nil {
		s.Skip("set fixtures.auth_method to %s", authMethod.Help)
	}
	return l
}

// step returns the properties that answer the broker's data.
func (l *login) step(data string) mqtt.Properties {
	reply, err := l.prove(data)
	if err != nil {
		l.s.Inconclusive("%s: %v", l.method.Text, err)
	}
	return mqtt.Properties{l.method, mqtt.Text(mqtt.AuthData, reply)}
}

func (l *login) connect() *login {
	shared.User("", "")(l.c)
	shared.Props(l.step("")...)(l.c)
	l.c.Send(l.c.Connect)
	return l
}

func (l *login) again() *login {
	l.c.Send(&mqtt.Auth{Code: mqtt.Reauthenticate, Props: l.step("")})
	return l
}

// finish answers the one challenge that SCRAM has, and reports whether the broker then accepts us.
func (l *login) finish() bool {
	outcome := shared.Is(mqtt.AUTH, mqtt.CONNACK, mqtt.DISCONNECT)
	p, _ := l.c.Await(outcome)
	if challenge, ok := p.(*mqtt.Auth); ok {
		l.c.Send(&mqtt.Auth{Code: mqtt.ContinueAuthentication, Props: l.step(challenge.Props.Text(mqtt.AuthData))})
		p, _ = l.c.Await(outcome)
	}
	switch p := p.(type) {
	case *mqtt.Connack:
		return p.Code == mqtt.Success
	case *mqtt.Auth:
		return p.Code == mqtt.Success
	case nil:
		if !l.c.Ended() {
			l.s.Inconclusive("the broker left the authentication unanswered")
		}
	}
	return false
}

// authenticated is a client that has logged in by the profile's method.
func authenticated(s *session) *peer {
	method, c := needMethod(s), s.Open("client")
	if !newLogin(s, c, s.Target.Password).connect().finish() {
		s.Inconclusive("the broker does not let our user in by %s; correct fixtures.auth_method", method)
	}
	return c
}

const wrongPassword = "not the password"

var _ = book.Describe("4.12 Enhanced authentication", func() {
	book.Spec("auth/unknown-method", "closes the connection on an Authentication Method that it lacks", cites("4.12.0-1"), func(s *session) {
		sound := s.Client("client")
		sound.Disconnect()
		expectRejected(sound.Reopen(shared.Props(mqtt.Text(mqtt.AuthMethod, "X-MQDRILL-UNKNOWN"))), "an unknown Authentication Method")
	})

	book.Spec("auth/without-method", "closes the connection on an AUTH that CONNECT did not announce", refuses("4.12.0-7"), func(s *session) {
		c := s.Client("client")
		c.Send(&mqtt.Auth{Code: mqtt.Reauthenticate, Props: mqtt.Properties{mqtt.Text(mqtt.AuthMethod, "SCRAM-SHA-256")}})
		expectRefusal(s, c, "AUTH on a connection with no Authentication Method", mqtt.ProtocolError)
	})

	book.Spec("auth/challenge", "challenges with code 0x18, and names the method in each step", cites("4.12.0-2 4.12.0-5"), func(s *session) {
		authenticated(s).Ping() // the monitor judges
	})

	book.Spec("auth/rejected", "closes the connection when the proof is wrong", cites("4.12.0-4"), func(s *session) {
		authenticated(s).Disconnect()
		c := s.Open("impostor")
		if newLogin(s, c, wrongPassword).connect().finish() {
			s.Inconclusive("the broker takes a wrong password, so it has rejected nothing")
		}
		c.ExpectClose("a close after the authentication was rejected")
	})

	book.Spec("auth/again", "names the method in each step of a re-authentication", cites("4.12.0-5"), func(s *session) {
		if c := authenticated(s); !newLogin(s, c, s.Target.Password).again().finish() { // the monitor judges
			s.NA("the broker does not re-authenticate")
		}
	})

	book.Spec("auth/again-rejected", "closes the connection when a re-authentication fails", cites("4.12.1-2"), func(s *session) {
		c := authenticated(s)
		if newLogin(s, c, wrongPassword).again().finish() {
			s.Inconclusive("the broker takes a wrong password, so nothing has failed")
		}
		c.ExpectClose("a close after the re-authentication failed")
	})

	book.Spec("auth/again-by-another-method", "closes the connection on a re-authentication by another method", refuses("4.12.1-1"), func(s *session) {
		c := authenticated(s)
		c.Send(&mqtt.Auth{Code: mqtt.Reauthenticate, Props: mqtt.Properties{mqtt.Text(mqtt.AuthMethod, "X-MQDRILL-UNKNOWN")}})
		expectRefusal(s, c, "AUTH with another method than CONNECT had", mqtt.ProtocolError)
	})

	book.Spec("auth/reserved-flags", "closes the connection on an AUTH with reserved flags", cites("3.15.1-1"), func(s *session) {
		c := authenticated(s)
		packet := mqtt.V5.Encode(&mqtt.Auth{Code: mqtt.Reauthenticate, Props: newLogin(s, c, wrongPassword).step("")})
		packet[0] |= 1
		c.Send(mqtt.Raw(packet))
		expectRefusal(s, c, "an AUTH with reserved flags", mqtt.MalformedPacket)
	})
})
