package mqtt

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/specs"
)

// The general duties to close: over any illegal packet, and over an illegal CONNECT.
const (
	closesOnViolation Rules = "4.8.0-1 | 4.13.1-1"
	closesOnBadLogin  Rules = "3.1.4-1"
)

// enforces cites a duty to refuse, and the sender's rules that a spec breaks to call on it.
func (b *Book) enforces(duty, broken Rules) specs.Traits {
	cited := duty.In(b.V)
	return specs.Cites(cited...).Enforces(slices.DeleteFunc(broken.In(b.V), func(id string) bool { return slices.Contains(cited, id) })...)
}

// Served is a client whose sound SUBSCRIBE and PUBLISH the broker has taken. A broker may also
// close over a topic that is not ours to use, and that must not pass for the refusal of a fault.
func (s *Session) Served(label string, opts ...Option) *Peer {
	c, sound := s.Client(label, opts...), mqtt.Subscription{Filter: s.Topic("sound")}
	c.Publish(s.Topic("unheard"), mqtt.QoS0, "sound")
	s.granted(sound, c.Request(sound).Codes[0])
	return c
}

// offend has a client that is being served send an illegal packet.
func (s *Session) offend(packet mqtt.Packet) *Peer {
	if m, ok := packet.(*mqtt.Publish); ok {
		s.UsesQoS(m.QoS)
	}
	c := s.Served("client")
	c.Send(packet)
	return c
}

// Refuses adds a spec in which a client logs in and then sends an illegal packet, which what describes.
func (b *Book) Refuses(slug, what string, duty, broken Rules, packet func(*Session) mqtt.Packet) {
	b.Spec(slug, "closes on "+what, b.enforces(duty, broken), func(s *Session) {
		s.offend(packet(s)).ExpectRefusal("a close after " + what)
	})
}

// declinesTopic is [Book.Refuses] for a fault in a topic or filter, for which a failure code also counts as a refusal.
func (b *Book) declinesTopic(slug, what string, broken Rules, packet func(*Session) mqtt.Packet) {
	b.Spec(slug, "refuses "+what, b.enforces(closesOnViolation, broken), func(s *Session) {
		c := s.offend(packet(s))
		if answer, ok := c.Await(Is(mqtt.PUBACK, mqtt.SUBACK)); ok && declines(answer) {
			s.Note("it answers with %s in place of closing", s.V.Summary(answer))
			return
		}
		c.ExpectRefusal("a close, or a failure code, after " + what)
	})
}

// RefusesConnect adds a spec whose first packet is a CONNECT that spoil has made illegal.
func (b *Book) RefusesConnect(slug, what string, duty, broken Rules, spoil func(*Session, *mqtt.Connect) mqtt.Packet) {
	b.Spec(slug, "closes on "+what, b.enforces(duty, broken).Against("admits-anyone"), func(s *Session) {
		s.Client("sound").Disconnect()
		c := s.Open("client")
		sound := *c.Connect
		code, answered := c.ExpectRejected(what, spoil(s, c.Connect))
		if c.Connect.Username == sound.Username && c.Connect.Password == sound.Password {
			return
		}
		// Under 3.1.1 a CONNACK is itself the answer, which the monitor judges.
		if answered && s.V == mqtt.V5 && unauthorised(code) || !answered && s.snubs(c.Connect) {
			s.Skip("let in any user: the broker turns away the dummy credentials of a malformed CONNECT, which hides whether it saw the fault")
		}
	})
}

// ExpectRejected sends a CONNECT that the broker must turn away, which what describes, and returns the code of any CONNACK.
func (p *Peer) ExpectRejected(what string, connect mqtt.Packet) (code mqtt.Code, answered bool) {
	acceptable := "a close after " + what
	code, answered = p.tryLoosely(connect)
	p.s.Require(!answered || code != mqtt.Success, acceptable, "a CONNACK that accepts")
	p.ExpectClose(acceptable)
	return code, answered
}

// snubs reports whether the broker closes without a word on a sound CONNECT with dummy credentials like these.
func (s *Session) snubs(like *mqtt.Connect) bool {
	login := s.stranger()
	if like.Username == nil && like.Password == nil {
		login = User("", "")
	}
	return s.Open("dummy", login).Try() == nil
}

// Reflagged returns a packet with other flags in its fixed header.
func (s *Session) Reflagged(p mqtt.Packet, flags byte) mqtt.Raw {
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

// publishTo and subscribeTo build packets that a broker answers if it takes them.
func publishTo(topic string) *mqtt.Publish {
	return &mqtt.Publish{QoS: mqtt.QoS1, ID: 1, Topic: topic, Payload: []byte("illegal")}
}

func subscribeTo(filter string) *mqtt.Subscribe {
	return &mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: filter}}}
}
