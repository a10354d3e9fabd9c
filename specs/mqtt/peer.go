package mqtt

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// Peer is our end of one connection: a client of the broker under test, or the
// server of the device under test. Unless it is Manual, it acknowledges messages
// as they come, and leaves each in the mailbox, once at QoS 2.
type Peer struct {
	*specs.Mailbox[mqtt.Packet]
	V mqtt.Version
	// Connect and Connack are the connection's own, whoever sends them. Ours can be changed until it is sent.
	Connect *mqtt.Connect
	Connack *mqtt.Connack
	// Manual leaves PUBLISH and PUBREL for the spec to answer.
	Manual bool

	s      *Session
	label  string
	faults []*netem.Fault
	flow   *netem.Flow
	silent bool // it does not keep the connection alive
	pings  int  // sent to keep it alive, and not yet answered
	stays  bool // the spec relies on the session's being kept
	admits bool // we have accepted the device
	alien  bool // the packet being received is another client's message
	*flight
}

// flight is our side's session state, which a resumed connection takes over.
type flight struct {
	lastID   uint16
	received map[uint16]bool // QoS 2 messages whose PUBREL has not come

	// topic and tags are the topic and the Subscription Identifier of a message for the device.
	topic string
	tags  mqtt.Properties
}

func (s *Session) newPeer(label string) *Peer {
	p := &Peer{V: s.V, s: s, label: label, flight: &flight{received: map[uint16]bool{}, topic: unsolicited}}
	p.Mailbox = specs.NewMailbox(s.Session, func(packet []byte) (mqtt.Packet, error) {
		p.alien = s.foreign(packet)
		return p.V.Decode(s.Target.Side, packet)
	})
	p.Intercept = p.intercept
	return p
}

func (p *Peer) intercept(packet mqtt.Packet) (kept bool) {
	switch in := packet.(type) {
	case *mqtt.Connack:
		if p.Connack == nil {
			p.Connack = in
			p.keepAlive()
		}
	case *mqtt.Pingresp:
		if p.pings > 0 {
			p.pings--
			return true
		}
	case *mqtt.Publish:
		if p.s.routing != nil && !p.alien {
			p.s.routing.delivered.Store(true)
		}
		if early := p.s.Target.Side == codec.Client && !p.admits; early || p.Manual && !p.alien {
			return false
		}
		repeated := in.QoS == mqtt.QoS2 && p.received[in.ID]
		p.Acknowledge(in)
		return repeated || p.alien
	case *mqtt.Ack:
		if in.Kind == mqtt.PUBREL && !p.Manual && (p.admits || p.s.Target.Side == codec.Server) {
			delete(p.received, in.ID)
			p.Ack(mqtt.PUBCOMP, in.ID)
			return true
		}
	default:
		p.serve(packet)
	}
	return false
}

// KeepAlive is the Keep Alive in force, once there is a CONNACK.
func (p *Peer) KeepAlive() time.Duration {
	return time.Duration(p.Connack.Props.Num(mqtt.ServerKeepAlive, uint32(p.Connect.KeepAlive))) * time.Second
}

func (p *Peer) keepAlive() {
	if period := p.KeepAlive(); period > 0 && p.Connack.Code == mqtt.Success {
		p.s.After(period/2, func() {
			if !p.silent && !p.Ended() {
				p.pings++
				p.Send(&mqtt.Pingreq{})
				p.keepAlive()
			}
		})
	}
}

// Send writes packets, legal or not, in one piece.
func (p *Peer) Send(packets ...mqtt.Packet) {
	var data []byte
	for _, packet := range packets {
		if p.s.Target.Side == codec.Server {
			p.s.track(p, packet)
		}
		p.silent = p.silent || packet.Type() == mqtt.DISCONNECT
		data = p.V.Append(data, packet)
	}
	p.Conn.Send(data)
}

// Ack sends a PUBACK, PUBREC, PUBREL or PUBCOMP.
func (p *Peer) Ack(kind mqtt.Type, id uint16) { p.Send(&mqtt.Ack{Kind: kind, ID: id}) }

// Acknowledge answers a PUBLISH as its QoS demands.
func (p *Peer) Acknowledge(m *mqtt.Publish) {
	if m.QoS == mqtt.QoS2 {
		p.received[m.ID] = true
	}
	if m.QoS > mqtt.QoS0 {
		p.Ack(AnswerTo(m.QoS), m.ID)
	}
}

// AnswerTo returns the type of the packet that answers a PUBLISH above QoS 0.
func AnswerTo(qos mqtt.QoS) mqtt.Type {
	if qos == mqtt.QoS2 {
		return mqtt.PUBREC
	}
	return mqtt.PUBACK
}

// NextID returns a packet identifier that our side of the session has not used.
func (p *Peer) NextID() uint16 {
	p.lastID++
	return p.lastID
}

// Room is how many unacknowledged messages the target takes from us, up to want.
func (p *Peer) Room(want int) int {
	props := p.Connack.Props
	if p.s.Target.Side == codec.Client {
		props = p.Connect.Props
	}
	return min(want, int(props.Num(mqtt.ReceiveMaximum, uint32(want))))
}

// Is matches the packets of any of these types.
func Is(types ...mqtt.Type) func(mqtt.Packet) bool {
	return func(p mqtt.Packet) bool { return slices.Contains(types, p.Type()) }
}

// Carries matches a PUBLISH with any of these payloads.
func Carries(payloads ...string) func(mqtt.Packet) bool {
	return func(p mqtt.Packet) bool {
		m, ok := p.(*mqtt.Publish)
		return ok && slices.Contains(payloads, string(m.Payload))
	}
}

// Silence words why no packet came, with the reason if the target gave one.
func (p *Peer) Silence() string {
	for _, l := range p.Waiting {
		if l.Packet.Type() == mqtt.DISCONNECT {
			return p.Mailbox.Silence() + " after " + p.V.Summary(l.Packet)
		}
	}
	return p.Mailbox.Silence()
}

// Get waits for a packet that the spec needs in order to go on. what names it.
func (p *Peer) Get(what string, match func(mqtt.Packet) bool) mqtt.Packet {
	packet, ok := p.Await(match)
	if !ok {
		p.ExcuseLeaving()
		p.s.Inconclusive("the %s needed %s to go on, and %s", p.label, what, p.Silence())
	}
	return packet
}

// Expect waits for a packet that the target owes.
func (p *Peer) Expect(acceptable string, match func(mqtt.Packet) bool) mqtt.Packet {
	packet, ok := p.Await(match)
	if !ok {
		p.ExcuseLeaving()
		p.s.Fail(acceptable, "%s", p.Silence())
	}
	return packet
}

// ExpectAnswer waits for the next acknowledgement of any kind, which must be of this type and identifier.
func (p *Peer) ExpectAnswer(t mqtt.Type, id uint16) mqtt.Packet {
	acceptable := t.String() + " with the identifier " + itoa(id)
	got := p.Expect(acceptable, func(in mqtt.Packet) bool {
		return in.Type() == t || Is(mqtt.PUBACK, mqtt.PUBREC, mqtt.PUBCOMP)(in)
	})
	p.s.Require(got.Type() == t && mqtt.IDOf(got) == id, acceptable, "%s", p.V.Summary(got))
	return got
}

// ExpectClose requires the target to close the connection, with no more prompting.
func (p *Peer) ExpectClose(acceptable string) {
	p.s.Await(p.Ended)
	p.s.Require(p.HungUp(), acceptable, "the connection was still open after %v", p.s.Patience())
}

// ExpectRefusal requires the target to close the connection over what it was
// just sent. It asks for an answer twice, so as to fail on evidence, and yet to
// pass a target that works through its input before the close takes effect.
func (p *Peer) ExpectRefusal(acceptable string) {
	for asked := 0; !p.Ended(); asked++ {
		// An answer to an illegal packet may be illegal too, which must not end the spec.
		awaited := p.prompt()
		p.s.Await(func() bool { return p.has(awaited) || p.Ended() })
		answer, answered := p.Take(awaited)
		if answered && asked == 0 {
			p.s.Wait(p.s.Quiet(), p.Ended)
			// The illegal packet may have drawn an answer of its own, which is none to the next question.
			p.Waiting = slices.DeleteFunc(p.Waiting, func(l specs.Letter[mqtt.Packet]) bool { return awaited(l.Packet) })
		} else if answered {
			p.s.Fail(acceptable, "the connection stayed open, and %v later the target still sent %v", p.s.Quiet().Round(time.Millisecond), answer.Type())
		} else {
			break
		}
	}
	p.s.Require(p.HungUp(), acceptable, "the connection was still open after %v", p.s.Patience())
}

// prompt sends something that a target which is still serving answers, and returns what matches the answer.
func (p *Peer) prompt() func(mqtt.Packet) bool {
	if p.s.Target.Side == codec.Server {
		p.Send(&mqtt.Pingreq{})
		return Is(mqtt.PINGRESP)
	}
	m := p.Command(mqtt.QoS1)
	p.Send(m)
	return func(in mqtt.Packet) bool { return in.Type() == mqtt.PUBACK && mqtt.IDOf(in) == m.ID }
}

// Ping shows that the target still serves the connection. It is no barrier for messages.
func (p *Peer) Ping() { p.Get("an answer", p.prompt()) }

// has reports whether a packet that matches is waiting.
func (p *Peer) has(match func(mqtt.Packet) bool) bool {
	return slices.ContainsFunc(p.Waiting, func(l specs.Letter[mqtt.Packet]) bool { return match(l.Packet) })
}
