package mqtt

import (
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	reference "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// Peer is our end of one connection: a client of the broker under test, or the server of the device under test.
//
// The reference client does the legal part of its talking. It publishes within the target's limits, acknowledges,
// keeps the connection alive, and resends after a cut. Those flows are the same in both directions, so it does them
// towards a device too. What the target sends also waits in the mailbox, a QoS 2 message only once.
type Peer struct {
	*specs.Mailbox[mqtt.Packet]

	s      *Session
	v      mqtt.Version
	label  string
	faults []*netem.Fault
	flow   *netem.Flow
	client *reference.Client // it holds our session, which a later connection takes over

	// connect and connack are the connection's own, whoever sends them. Ours can be changed until it is sent.
	connect *mqtt.Connect
	connack *mqtt.Connack
	// rawConnack is the CONNACK as it came, perhaps in another version's layout. unreadable is the latest illegal packet.
	rawConnack, unreadable []byte

	withholds  bool // PUBLISH and PUBREL are left for the spec to acknowledge
	silent     bool // it does nothing to keep the connection alive
	persistent bool // the spec relies on the session's being kept
	foreign    bool // the packet being received is another client's message
	left       bool // the target has sent a normal DISCONNECT
	pings      int  // the client's own, which have not been answered

	// topic and subscriptionID are those of a message for the device.
	topic          string
	subscriptionID mqtt.Properties
}

func (s *Session) newPeer(label string) *Peer {
	p := &Peer{s: s, v: s.V, label: label, topic: unsolicited}
	p.Mailbox = specs.NewMailbox(s.Session, p.decode)
	p.Intercept, p.Refuses, p.Excuse = p.intercept, is(mqtt.DISCONNECT), p.skipIfLeft
	p.Show = func(packet mqtt.Packet) string { return p.v.Summary(packet) }
	return p
}

func (p *Peer) decode(data []byte) (mqtt.Packet, error) {
	p.foreign = p.s.foreign(data)
	packet, err := p.v.Decode(p.s.Target.Side, data)
	if p.rawConnack == nil && mqtt.TypeOf(data) == mqtt.CONNACK {
		p.rawConnack = data
	} else if err != nil {
		p.unreadable = data
	}
	return packet, err
}

// attach puts the reference client on the connection. It keeps to the other end's limits, and pings within the period, unless that is 0.
func (p *Peer) attach(resumes bool, limits mqtt.Properties, period time.Duration) {
	if p.client == nil {
		p.client = reference.NewClient(p.s.Env(), nil, reference.ClientConfig{Version: p.v})
	}
	p.client.Write = func(_ *reference.Client, packet mqtt.Packet) {
		if packet.Type() == mqtt.PINGREQ {
			if p.silent {
				return
			}
			p.pings++
		}
		p.write(packet)
	}
	if period > 0 && !p.silent {
		p.s.KeepsAlive(period)
	}
	connect := &mqtt.Connect{KeepAlive: uint16((period + time.Second - 1) / time.Second)}
	p.client.Attach(p.Conn, connect, &mqtt.Connack{SessionPresent: resumes, Props: limits.Without(mqtt.ServerKeepAlive)})
}

func (p *Peer) attached() bool { return p.client != nil && p.client.Port == netem.Port(p.Conn) }

// intercept shows the reference client what it is to act on, and keeps out of the mailbox what no spec waits for.
func (p *Peer) intercept(packet mqtt.Packet) (kept bool) {
	switch in := packet.(type) {
	case *mqtt.Connack:
		p.noteConnack(in)
	case *mqtt.Pingresp:
		kept = p.pings > 0
		p.pings = max(p.pings-1, 0)
	case *mqtt.Publish:
		if p.s.routing != nil && !p.foreign {
			p.s.routing.delivered.Store(true)
		}
		if p.attached() && (p.foreign || !p.withholds) {
			kept = p.foreign || in.QoS == mqtt.QoS2 && p.client.Received[in.ID]
			p.acknowledge(in)
		}
	case *mqtt.Ack:
		if !p.attached() {
			return false
		}
		kept = in.Kind == mqtt.PUBREL && !p.withholds
		if kept || in.Kind != mqtt.PUBREL && p.client.Unacked[in.ID] != nil {
			p.client.Handle(p.client, in)
		}
	case *mqtt.Suback, *mqtt.Unsuback:
		if p.attached() {
			p.client.Handle(p.client, in)
		}
	case *mqtt.Disconnect:
		p.left = !in.Code.Failed()
	default:
		p.serve(packet)
	}
	return kept
}

// acknowledge lets the reference client answer a PUBLISH or a PUBREL.
func (p *Peer) acknowledge(packet mqtt.Packet) {
	if m, ok := packet.(*mqtt.Publish); ok {
		packet = &mqtt.Publish{QoS: m.QoS, ID: m.ID} // a wrong alias is for the monitor to judge
	}
	p.client.Handle(p.client, packet)
}

// send writes packets of the spec's own, legal or not, in one piece. The spec is na if one is larger than the target takes.
func (p *Peer) send(packets ...mqtt.Packet) {
	for _, packet := range packets {
		p.needsRoomFor(packet)
	}
	p.write(packets...)
}

func (p *Peer) write(packets ...mqtt.Packet) {
	var data []byte
	for _, packet := range packets {
		if p.s.Target.Side == codec.Server {
			p.s.track(p, packet)
		}
		p.silent = p.silent || packet.Type() == mqtt.DISCONNECT
		data = p.v.Append(data, packet)
	}
	p.Send(data)
}

// request sends a packet, and returns its answer if one comes.
func (p *Peer) request(packet mqtt.Packet, answer mqtt.Type) (mqtt.Packet, bool) {
	p.send(packet)
	return p.Await(is(answer))
}

// nextID returns a packet identifier that our side of the session is not using.
func (p *Peer) nextID() uint16 { return p.client.NextID(p.client) }

// sent returns the legal packets of one type that the target has sent on the connection, also those that a fault kept from us.
func (p *Peer) sent(t mqtt.Type) (packets []mqtt.Packet) {
	for _, e := range p.s.Events() {
		if e.Kind == netem.Packet && e.Flow == p.flow && e.From == p.s.Target.Side && mqtt.TypeOf(e.Data) == t {
			if packet, err := p.v.Decode(e.From, e.Data); err == nil {
				packets = append(packets, packet)
			}
		}
	}
	return packets
}

// expectAnswer waits for the next acknowledgement of any kind, which must be of this type and identifier.
func (p *Peer) expectAnswer(t mqtt.Type, id uint16) mqtt.Packet {
	got := p.Expect(t.String()+" with the identifier "+itoa(id), func(in mqtt.Packet) bool {
		repeated := t == mqtt.PUBCOMP && isAck(mqtt.PUBREC, id)(in) // which a receiver may do until it has read the PUBREL
		return in.Type() == t || isAnswerToSender(in) && !repeated
	})
	p.s.Expect(got).To(beAnswer(t, id))
	return got
}

// question returns a packet that a target which is still serving answers, and what matches the answer.
func (p *Peer) question() (mqtt.Packet, func(mqtt.Packet) bool) {
	if p.s.Target.Side == codec.Server {
		return &mqtt.Pingreq{}, is(mqtt.PINGRESP)
	}
	m := p.command(mqtt.QoS1)
	return m, isAck(mqtt.PUBACK, m.ID)
}

// prompt sends a [Peer.question], and returns what matches the answer.
func (p *Peer) prompt() func(mqtt.Packet) bool {
	question, answer := p.question()
	p.send(question)
	return answer
}

// ping shows that the target still serves the connection. It is no barrier for messages.
func (p *Peer) ping() { p.Get("an answer to the "+p.label, p.prompt()) }

// expectServing requires that the target still serves the connection.
func (p *Peer) expectServing(acceptable string) { p.Expect(acceptable, p.prompt()) }
