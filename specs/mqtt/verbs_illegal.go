package mqtt

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/specs"
)

// The general duties to close: over any illegal packet, and over an illegal CONNECT.
const (
	closesOnViolation  = "mqtt311:MQTT-4.8.0-1 mqtt5:MQTT-4.13.1-1"
	closesOnBadConnect = "MQTT-3.1.4-1"
)

// closesOn adds a spec in which a client that is being served sends an illegal packet, which what describes.
func closesOn(slug, what string, traits specs.Traits, illegal func(*Session) mqtt.Packet) {
	spec(slug, "closes on "+what, traits, func(s *Session) {
		c := s.servedClient("client")
		c.sendIllegal(illegal(s))
		c.expectRefusal("a close after " + what)
	})
}

// flawed is an illegal packet, and what describes it.
type flawed struct {
	what   string
	packet mqtt.Packet
}

// closesOnEach is [closesOn] for several packets with one kind of fault, each on a connection of its own.
func closesOnEach(slug, what string, traits specs.Traits, illegal func(*Session) []flawed) {
	spec(slug, "closes on "+what, traits, func(s *Session) {
		for _, f := range illegal(s) {
			s.Step("%s", f.what)
			c := s.servedClient("client")
			c.sendIllegal(f.packet)
			c.expectRefusal("a close after " + f.what)
		}
	})
}

// refusesTopic is [closesOn] for a fault in a topic or filter, for which a failure code also counts as a refusal.
func refusesTopic(slug, what, broken string, illegal func(*Session) mqtt.Packet) {
	spec(slug, "refuses "+what, cites(closesOnViolation).Enforces(broken), func(s *Session) {
		c := s.servedClient("client")
		c.sendIllegal(illegal(s))
		answer, _ := c.Await(is(mqtt.PUBACK, mqtt.SUBACK))
		if declines(answer) {
			s.Note("it answers with %s in place of closing", c.Show(answer))
			return
		}
		c.expectRefusal("a close, or a failure code, after " + what)
	})
}

// closesOnConnect adds a spec whose first packet is a CONNECT that spoil has made illegal.
func closesOnConnect(slug, what string, traits specs.Traits, spoil func(*Session, *mqtt.Connect) mqtt.Packet) {
	spec(slug, "closes on "+what, traits.Against("admits-anyone"), func(s *Session) {
		s.showLoginWorks()
		c := s.dial("client")
		sound := *c.connect
		code, answered := c.expectRejected(what, spoil(s, c.connect))
		if c.connect.Username == sound.Username && c.connect.Password == sound.Password {
			return
		}
		// Under 3.1.1 a CONNACK is itself the answer, which the monitor judges.
		if answered && s.V == mqtt.V5 && unauthorised(code) || !answered && s.closesOnCredentialsOf(c.connect) {
			s.Skip("let in any user: the broker turns away the dummy credentials of a malformed CONNECT, which hides whether it saw the fault")
		}
	})
}

// deviceClosesOn adds a spec in which a device is sent an illegal packet, made from a message for its subscription.
func deviceClosesOn(slug, what string, traits specs.Traits, spoil func(*Session, *mqtt.Publish) mqtt.Packet) {
	clientSpec(slug, "closes on "+what, traits.Does(actSubscribe), func(s *Session) {
		d := s.subscribedDevice()
		d.send(spoil(s, d.command(mqtt.QoS1)))
		d.expectRefusal("a close after " + what)
	})
}

// servedClient is a client whose sound SUBSCRIBE and PUBLISH the broker has taken. A broker may also
// close over a topic that is not ours to use, and that must not pass for the refusal of a fault.
func (s *Session) servedClient(label string, opts ...Option) *Peer {
	c := s.Client(label, opts...)
	c.Publish(s.Topic("unheard"), mqtt.QoS0, "sound")
	c.subscribe(s.Topic("sound"), mqtt.QoS0)
	return c
}

// sendIllegal sends a packet whose only fault is the one that the spec gave it.
func (p *Peer) sendIllegal(packet mqtt.Packet) {
	if m, ok := packet.(*mqtt.Publish); ok {
		p.s.usesQoS(m.QoS)
	}
	p.send(packet)
}

// expectRefusal requires the target to close the connection over what it was
// just sent. It asks for an answer twice, so as to fail on evidence, and yet to
// pass a target that works through its input before the close takes effect.
func (p *Peer) expectRefusal(acceptable string) {
	for asked := 0; !p.Ended(); asked++ {
		// An answer to an illegal packet may be illegal too, which must not end the spec.
		awaited := p.prompt()
		p.s.Await(func() bool { return p.Has(awaited) || p.Ended() })
		answer, answered := p.Take(awaited)
		if !answered {
			break
		}
		p.s.Require(asked == 0, acceptable, "the connection stayed open, and %v later the target still sent %v", p.s.Quiet().Round(time.Millisecond), answer.Type())
		p.s.Wait(p.s.Quiet(), p.Ended)
		p.TakeAll(awaited) // the illegal packet may have drawn an answer of its own, which is none to the next question
	}
	p.s.Require(p.HungUp(), acceptable, "the connection was still open after %v", p.s.Patience())
}

// expectRefusalFor is [Peer.expectRefusal] in 5.0. The reason code before the close is only recommended, so another one is noted and no more.
func (p *Peer) expectRefusalFor(code mqtt.Code, what string) {
	p.expectRefusal("a close after " + what)
	if goodbye, sent := p.Take(is(mqtt.DISCONNECT)); !sent {
		p.s.Note("closed with no DISCONNECT")
	} else if got := goodbye.(*mqtt.Disconnect).Code; got != code {
		p.s.Note("gave the reason %v, where the standard has %v", got, code)
	}
}

// expectNotGranted sends a SUBSCRIBE that must not be granted. A SUBACK that says so serves as well as a close.
func (p *Peer) expectNotGranted(what string, request *mqtt.Subscribe) {
	request.ID = p.nextID()
	ack, answered := p.request(request, mqtt.SUBACK)
	p.s.Require(declines(ack) || !answered && p.HungUp(), "a close, or a failure in SUBACK, after "+what, "%s", p.Seen(ack, answered))
}

// expectRejected sends a CONNECT that the broker must turn away, which what describes, and returns the code of any CONNACK.
func (p *Peer) expectRejected(what string, connect mqtt.Packet) (code mqtt.Code, answered bool) {
	acceptable := "a close after " + what
	code, answered = p.tryOddConnect(connect)
	p.s.Require(!answered || code != mqtt.Success, acceptable, "a CONNACK that accepts")
	p.ExpectClose(acceptable)
	return code, answered
}

// tryOddConnect is [Peer.tryAnyVersion] for a CONNECT that deserves a refusal. One that only says "busy" shows nothing.
func (p *Peer) tryOddConnect(packets ...mqtt.Packet) (code mqtt.Code, answered bool) {
	code, answered = p.tryAnyVersion(packets...)
	if overloaded(code) {
		p.s.Busy("the CONNECT got %s", p.v.Explain(mqtt.CONNACK, code))
	}
	return code, answered
}

// closesOnCredentialsOf reports whether the broker closes without a word on a sound CONNECT with dummy credentials like these.
func (s *Session) closesOnCredentialsOf(like *mqtt.Connect) bool {
	login := s.unknownUser()
	if like.Username == nil && like.Password == nil {
		login = withUser("", "")
	}
	return s.dial("dummy", login).tryLogin() == nil
}

// withFlags returns a packet with other flags in its fixed header.
func (s *Session) withFlags(p mqtt.Packet, flags byte) mqtt.Raw {
	data := s.V.Encode(p)
	data[0] = data[0]&0xF0 | flags
	return data
}

// shortened returns a packet that has lost the last bytes of its body.
func (s *Session) shortened(p mqtt.Packet, lose int) mqtt.Raw {
	data := s.V.Encode(p)
	body := mqtt.Body(data)
	return mqtt.Frame(data[0], body[:len(body)-lose])
}

// qos3 is the flags of a PUBLISH with both QoS bits set.
const qos3 = 0b0110

// publishTo and subscribeTo build packets that a broker answers if it takes them.
func publishTo(topic string) *mqtt.Publish {
	return &mqtt.Publish{QoS: mqtt.QoS1, ID: 1, Topic: topic, Payload: []byte("illegal")}
}

func subscribeTo(filter string) *mqtt.Subscribe {
	return &mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: filter}}}
}

// smallest returns a PUBLISH at QoS 1, a request or an acknowledgement that has nothing to spare but these properties.
func (s *Session) smallest(t mqtt.Type, props ...mqtt.Property) mqtt.Packet {
	switch t {
	case mqtt.PUBLISH:
		return &mqtt.Publish{QoS: mqtt.QoS1, ID: 1, Topic: s.Topic(), Props: props}
	case mqtt.SUBSCRIBE:
		return &mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: s.Topic()}}, Props: props}
	case mqtt.UNSUBSCRIBE:
		return &mqtt.Unsubscribe{ID: 1, Filters: []string{s.Topic()}, Props: props}
	}
	return &mqtt.Ack{Kind: t, ID: 1, Props: props}
}
