package mqtt

import (
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/specs"
)

// unknownLevel is a protocol level that no version of MQTT has.
const unknownLevel = 42

// Connect judges the opening of a connection.
func Connect(b *Book) {
	b.Spec("connect/accepted", "answers a CONNECT with CONNACK before anything else", b.Cites("3.1.4-4 3.2.0-1 | 3.1.4-5 3.2.0-1"), func(s *Session) {
		c := s.Open("client")
		c.Send(c.Connect)
		s.Charge("3.1.4-4 | 3.1.4-5")
		first := c.Expect("a CONNACK that accepts", nil)
		s.Charge("3.2.0-1")
		s.Require(first.Type() == mqtt.CONNACK, "CONNACK as the first packet", "%v", first.Type())
		c.admitted(first.(*mqtt.Connack))
	})

	b.Spec("connect/pipelined", "serves packets that follow the CONNECT before its CONNACK", b.Cites("3.8.4-1").Also(Rules("| 3.2.0-2").In(b.V)...), func(s *Session) {
		c := s.Open("client")
		c.Send(c.Connect, subscribeTo(s.Topic()))
		c.admitted(c.AwaitConnack())
		c.ExpectAnswer(mqtt.SUBACK, 1)
		if _, again := c.Take(Is(mqtt.CONNACK)); s.V == mqtt.V5 {
			s.Check("MQTT-3.2.0-2", !again, "one CONNACK on a connection", "a second CONNACK")
		}
	})

	for slug, first := range sorted(map[string]func(*Session) mqtt.Packet{
		"pingreq":   func(*Session) mqtt.Packet { return &mqtt.Pingreq{} },
		"subscribe": func(s *Session) mqtt.Packet { return subscribeTo(s.Topic()) },
	}) {
		what := "a " + strings.ToUpper(slug) + " before any CONNECT"
		b.Spec("connect/"+slug+"-first", "closes on "+what, b.enforces(closesOnViolation, "3.1.0-1"), func(s *Session) {
			s.Client("sound").Disconnect()
			c := s.Open("client")
			c.Send(first(s))
			c.Await(Is(mqtt.PINGRESP, mqtt.SUBACK, mqtt.CONNACK))
			c.ExpectRefusal("a close after " + what)
		})
	}

	b.Spec("connect/twice", "closes on a second CONNECT", b.Cites("3.1.0-2"), func(s *Session) {
		c := s.Client("client")
		c.Send(c.Connect)
		c.ExpectRefusal("a close after a second CONNECT")
	})

	b.Spec("connect/protocol-name", "does not serve a protocol of another name", b.Cites("3.1.2-1"), func(s *Session) {
		s.Client("sound").Disconnect()
		c := s.Open("client")
		c.Connect.Protocol = "MQTX"
		code, answered := c.tryLoosely(c.Connect)
		s.Require(!answered || code != mqtt.Success, `no acceptance of the protocol name "MQTX"`, "a CONNACK that accepts")
		if s.V == mqtt.V5 {
			c.ExpectClose("a close")
		}
	})

	b.Spec("connect/protocol-level", "refuses a protocol level that does not exist", b.Cites("3.1.2-2"), func(s *Session) {
		s.Client("sound").Disconnect()
		c := s.Open("client")
		c.Connect.Version = unknownLevel
		code, answered := c.tryLoosely(c.Connect)
		if s.V == mqtt.V5 {
			s.Require(!answered || code != mqtt.Success, "a close, with or without a CONNACK that refuses", "a CONNACK that accepts")
		} else {
			const acceptable = "a CONNACK with return code 1, and then a close"
			s.Require(answered, acceptable, "%s", c.Silence())
			// A server that also speaks 5.0 may take an unknown level for a later one, and use that standard's code.
			s.Require(code == mqtt.RefusedProtocolVersion || code == mqtt.UnsupportedProtocolVersion, acceptable, "return code %d", uint8(code))
		}
		c.ExpectClose("a close after the refusal")
	})
}

// tryLoosely sends a CONNECT whose answer may be in the format of any version, and returns the code in it.
func (p *Peer) tryLoosely(packets ...mqtt.Packet) (code mqtt.Code, answered bool) {
	var first []byte
	p.Handle(firstPacket{p, &first})
	p.Send(packets...)
	p.s.Await(func() bool { return first != nil || p.Ended() })
	body := mqtt.Body(first)
	if mqtt.TypeOf(first) != mqtt.CONNACK || len(body) < 2 {
		return 0, false
	}
	if code = mqtt.Code(body[1]); overloaded(code) {
		p.s.Busy("the CONNECT got %s", p.V.Explain(mqtt.CONNACK, code))
	}
	return code, true
}

// ConnectFlags judges a broker's checks of a CONNECT's flags against its payload.
func ConnectFlags(b *Book) {
	b.RefusesConnect("connect/reserved-flag", "a CONNECT whose reserved flag is set", "3.1.2-3", "",
		func(_ *Session, c *mqtt.Connect) mqtt.Packet { c.FlipFlags = mqtt.FlagReserved; return c })

	// Where fields shift, a careless broker would take the password for something else, so the credentials are dummies.
	const none, user, both = 0, 1, 2
	for _, c := range []struct {
		slug, what  string
		broken      Rules
		will        bool
		credentials int // -1 keeps the real ones
		flip        byte
	}{
		{"will-qos-without-will", "Will QoS without the Will Flag", "3.1.2-11 3.1.2-13 | 3.1.2-11", false, -1, 1 << 3},
		{"will-retain-without-will", "Will Retain without the Will Flag", "3.1.2-11 3.1.2-15 | 3.1.2-13", false, -1, mqtt.FlagWillRetain},
		{"will-qos-3", "Will QoS 3", "3.1.2-14 | 3.1.2-12", true, -1, mqtt.FlagWillQoS},
		{"will-missing", "the Will Flag and no will", "3.1.2-9", false, none, mqtt.FlagWill},
		{"will-unflagged", "a will and no Will Flag", "3.1.2-11 |", true, none, mqtt.FlagWill},
		{"username-unflagged", "a user name and no User Name Flag", "3.1.2-18 | 3.1.2-16", false, user, mqtt.FlagUsername},
		{"username-missing", "the User Name Flag and no user name", "3.1.2-19 | 3.1.2-17", false, none, mqtt.FlagUsername},
		{"password-unflagged", "a password and no Password Flag", "3.1.2-20 | 3.1.2-18", false, both, mqtt.FlagPassword},
		{"password-missing", "the Password Flag and no password", "3.1.2-21 | 3.1.2-19", false, user, mqtt.FlagPassword},
	} {
		b.RefusesConnect("connect/"+c.slug, "a CONNECT with "+c.what, closesOnBadLogin, c.broken, func(s *Session, p *mqtt.Connect) mqtt.Packet {
			if p.FlipFlags = c.flip; c.will {
				p.Will = &mqtt.Will{Topic: s.Topic(), Payload: []byte("illegal")}
			}
			if c.credentials >= none {
				p.Username, p.Password = nil, nil
			}
			if c.credentials >= user {
				p.Username = new("nobody")
			}
			if c.credentials == both {
				p.Password = new("dummy")
			}
			return p
		})
	}
}

// ConnectPayload judges a broker's reading of the client identifier and the other fields.
func ConnectPayload(b *Book) {
	b.RefusesConnect("connect/client-id-missing", "a CONNECT with no payload", closesOnBadLogin, "3.1.3-3", func(s *Session, c *mqtt.Connect) mqtt.Packet {
		c.ClientID, c.Username, c.Password = "", nil, nil
		return s.shortened(c, 2)
	})
	b.RefusesConnect("connect/client-id-utf8", "a client identifier that is not UTF-8", closesOnBadLogin, "3.1.3-4",
		func(s *Session, c *mqtt.Connect) mqtt.Packet { c.ClientID = s.Name("") + overlong; return c })
	b.RefusesConnect("connect/will-topic-utf8", "a Will Topic that is not UTF-8", closesOnBadLogin, "3.1.3-10 | 3.1.3-11",
		func(s *Session, c *mqtt.Connect) mqtt.Packet { c.Will = &mqtt.Will{Topic: s.Topic(overlong)}; return c })
	b.RefusesConnect("connect/will-topic-wildcard", "a Will Topic with a wildcard", closesOnBadLogin, "4.7.1-1 | 4.7.0-1",
		func(s *Session, c *mqtt.Connect) mqtt.Packet { c.Will = &mqtt.Will{Topic: s.Topic("+")}; return c })
	b.RefusesConnect("connect/username-utf8", "a User Name that is not UTF-8", closesOnBadLogin, "3.1.3-11 | 3.1.3-12",
		func(_ *Session, c *mqtt.Connect) mqtt.Packet {
			c.Username, c.Password = new("nobody"+overlong), new("dummy")
			return c
		})

	// An identifier of one character is not tried: it might be another client's.
	b.Spec("connect/client-id-alphabet", "accepts identifiers of 23 characters, with any ASCII letter or digit", b.Cites("3.1.3-5"), func(s *Session) {
		s.Client("sound").Disconnect()
		const alphabet = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ01234567"
		for i := 0; i < len(alphabet); i += 10 {
			c := s.Open(alphabet[i : i+10])
			ack := c.Try()
			acceptable := "the identifier " + c.ClientID() + " to be accepted"
			s.Require(ack != nil, acceptable, "%s", c.Silence())
			s.Require(!rejectsID(ack.Code), acceptable, "%s", s.V.Summary(ack))
			c.admitted(ack)
			c.Disconnect()
		}
	})

	b.Spec("connect/client-id-rejected", "closes when it rejects a client identifier, and under 3.1.1 says why",
		b.Cites("3.1.3-9 | 3.1.3-8").Against("strict-client-ids"), func(s *Session) {
			s.Client("sound").Disconnect()
			c := s.Open("client", ClientID(s.Name("")+strings.Repeat("-é", 100)))
			switch ack := c.Try(); {
			case ack == nil:
				s.Require(s.V == mqtt.V5, "a CONNACK with return code 2", "%s", c.Silence())
			case ack.Code == mqtt.Success:
				s.NA("the broker accepts even a long identifier that is not ASCII")
			case overloaded(ack.Code):
				c.admitted(ack)
			case s.V != mqtt.V5 && ack.Code != mqtt.RefusedNotAuthorized:
				s.Require(rejectsID(ack.Code), "a CONNACK with return code 2", "%s", s.V.Summary(ack))
			}
			c.ExpectClose("a close after the refusal")
		})

	b.Spec("connect/client-id-empty", "keeps two clients without an identifier apart", b.Cites("3.1.3-6"), func(s *Session) {
		s.Client("sound").Disconnect()
		first := s.Open("first", ClientID(""))
		if ack := first.Try(); ack == nil && first.HungUp() || ack != nil && ack.Code != mqtt.Success && !overloaded(ack.Code) {
			s.NA("the broker allows no empty client identifier")
		}
		first.admitted(first.Connack)
		second := s.Client("second", ClientID(""))
		s.Settle()
		for _, c := range []*Peer{first, second} {
			c.Expect("both connections to stay open", c.prompt())
		}
	})
}

func rejectsID(c mqtt.Code) bool { return c == mqtt.RefusedIdentifier || c == mqtt.ClientIDNotValid }

// stranger is a login that no broker knows. A wrong password for the real user might lock that user out.
func (s *Session) stranger() Option { return User(s.Name("nobody"), "dummy") }

// refusedLogin sends a stranger's CONNECT, and waits for the refusal.
func (p *Peer) refusedLogin() {
	switch ack := p.Try(); {
	case ack == nil && !p.Ended():
		p.s.Inconclusive("a CONNECT got no answer in %v", p.s.Patience())
	case ack == nil:
	case ack.Code == mqtt.Success:
		p.s.NA("the broker lets any user in")
	case overloaded(ack.Code):
		p.admitted(ack)
	}
}

// ConnectResponse judges refusals and takeovers.
func ConnectResponse(b *Book) {
	b.Spec("connect/unknown-user", "closes after refusing an unknown user", b.Cites("3.2.2-5 | 3.1.4-2 3.2.2-7").Also(Rules("| 3.14.0-1").In(b.V)...), func(s *Session) {
		known := s.Client("client", Persistent) // so that there is a session, which the refusal must not show
		known.Disconnect()
		c := known.Reopen(s.stranger())
		if c.refusedLogin(); c.Connack == nil && s.V != mqtt.V5 {
			s.NA("the broker refuses without a CONNACK")
		}
		if s.V == mqtt.V5 {
			s.Check("MQTT-3.14.0-1", !c.has(Is(mqtt.DISCONNECT)), "a CONNACK, or a close with no packet", "DISCONNECT")
		}
		c.ExpectRefusal("a close after the refusal")
	})

	b.Spec("connect/data-after-refusal", "ignores a PUBLISH that follows a refused CONNECT", b.Cites("3.1.4-5 | 3.1.4-6"), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		c := s.Open("refused")
		c.Connect.Version = unknownLevel
		if code, answered := c.tryLoosely(c.Connect, c.Message(s.Topic(), mqtt.QoS0, "smuggled")); answered && code == mqtt.Success {
			s.NA("the broker does not refuse the protocol level %d", unknownLevel)
		}
		sub.Publish(s.Topic(), mqtt.QoS0, "control")
		sub.GetMessage("control")
		sub.ExpectNone("nothing from a client that was refused", "smuggled")
	})

	const takesOver Rules = "3.1.4-2 | 3.1.4-3"
	for slug, session := range sorted(map[string]Option{"takeover": Clean, "takeover-persistent": Persistent}) {
		b.Spec("connect/"+slug, "closes the earlier connection of a client that connects again", b.Cites(takesOver), func(s *Session) {
			old := s.Client("client", session)
			next := old.Reconnect()
			old.ExpectRefusal("the earlier connection to be closed")
			next.Expect("the new connection to stay open", next.prompt())
		})
	}

	b.Spec("connect/refused-takeover", "lets no refused login disturb a client's session", b.Cites(keptWhileConnected), func(s *Session) {
		owner := s.Subscriber("owner", s.Topic(), mqtt.QoS0)
		owner.Reopen(s.stranger()).refusedLogin()
		s.Client("pub").Publish(s.Topic(), mqtt.QoS0, "still here")
		owner.ExpectMessage("still here")
	})

	b.Spec("connect/second-user", "delivers one user's message to another", b.Cites(routes), func(s *Session) {
		s.Uses(FeatureAccess)
		other := s.Open("other", User(s.Need(specs.SecondUsername), s.Values.Text(specs.SecondPassword)))
		if ack := other.Try(); ack != nil && unauthorised(ack.Code) {
			s.Inconclusive("the broker refuses fixtures.second_username with %s", s.V.Explain(mqtt.CONNACK, ack.Code))
		}
		if other.admitted(other.Connack); other.Request(mqtt.Subscription{Filter: s.Topic()}).Codes[0].Failed() {
			s.Skip("let the second user subscribe under fixtures.topic_prefix")
		}
		s.Client("pub").Publish(s.Topic(), mqtt.QoS0, "across")
		other.ExpectMessage("across")
	})
}
