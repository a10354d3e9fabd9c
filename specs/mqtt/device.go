package mqtt

import (
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// Caller waits for the device to connect and to send its CONNECT, and answers nothing yet.
func (s *Session) Caller(opts ...Option) *Peer { return s.newPeer("device").accept("connected", opts) }

// Device waits for the device to connect, and accepts it with a new session.
// The peer answers its PINGREQ, SUBSCRIBE and UNSUBSCRIBE as a broker would.
func (s *Session) Device(opts ...Option) *Peer { return s.Caller(opts...).Admit() }

func (p *Peer) accept(what string, opts []Option) *Peer {
	s := p.s
	p.Connack = &mqtt.Connack{}
	for _, apply := range opts {
		apply(p)
	}
	if !p.Accept(p.label, s.Initiative(), p.faults...) {
		s.Idle("%s", what)
	}
	p.flow = p.Flow()
	first, _ := p.Within(s.Initiative(), nil)
	if p.Connect, _ = first.(*mqtt.Connect); p.Connect == nil {
		s.Idle("sent CONNECT")
	}
	if p.Connect.Version == mqtt.V31 {
		s.Skip("the device speaks MQTT 3.1: make it speak 3.1.1")
	}
	return p
}

// Admit sends the CONNACK.
func (p *Peer) Admit() *Peer {
	if method, ok := p.Connect.Props.Get(mqtt.AuthMethod); ok {
		p.Connack.Props = p.Connack.Props.With(method)
	}
	if p.Connect.ClientID == "" {
		p.Connack.Props = p.Connack.Props.With(mqtt.Text(mqtt.AssignedClientID, p.s.Name("device")))
	}
	early := p.Waiting
	p.Send(p.Connack)
	p.admits = true
	for _, l := range early {
		p.intercept(l.Packet)
	}
	return p
}

// serve answers what a device asks of its broker.
func (p *Peer) serve(packet mqtt.Packet) {
	if !p.admits || p.silent {
		return
	}
	switch in := packet.(type) {
	case *mqtt.Pingreq:
		p.Send(&mqtt.Pingresp{})
	case *mqtt.Subscribe:
		ack := &mqtt.Suback{ID: in.ID}
		for _, f := range in.Filters {
			ack.Codes = append(ack.Codes, mqtt.Code(min(uint32(f.QoS), p.Connack.Props.Num(mqtt.MaximumQoS, 2))))
		}
		p.Send(ack)
	case *mqtt.Unsubscribe:
		p.Send(&mqtt.Unsuback{ID: in.ID, Codes: make([]mqtt.Code, len(in.Filters))})
	}
}

// Did waits for the device to do something by itself, and skips the spec if it never does.
func (p *Peer) Did(what string, match func(mqtt.Packet) bool) mqtt.Packet {
	packet, ok := p.Within(p.s.Initiative(), match)
	if !ok {
		p.s.Idle("%s", what)
	}
	return packet
}

// ExcuseLeaving skips the spec if the device has disconnected in good order. It may never have read what we sent.
func (p *Peer) ExcuseLeaving() {
	normal := func(in mqtt.Packet) bool {
		d, ok := in.(*mqtt.Disconnect)
		return ok && !d.Code.Failed()
	}
	if p.s.Target.Side == codec.Client && p.has(normal) {
		p.s.Idle("stayed connected to the end of the exchange")
	}
}

// AtQoS matches a PUBLISH at this QoS.
func AtQoS(qos mqtt.QoS) func(mqtt.Packet) bool {
	return func(p mqtt.Packet) bool {
		m, ok := p.(*mqtt.Publish)
		return ok && m.QoS == qos
	}
}

// Published waits for the device to publish at this QoS.
func (p *Peer) Published(qos mqtt.QoS) *mqtt.Publish {
	return p.Did("published at QoS "+itoa(qos), AtQoS(qos)).(*mqtt.Publish)
}

// Subscribed waits for the device to subscribe at this QoS or a higher one. [Peer.Command] then uses that subscription.
func (p *Peer) Subscribed(qos mqtt.QoS) *Peer {
	p.Did("subscribed at QoS "+itoa(qos)+" or above", func(in mqtt.Packet) bool {
		if request, ok := in.(*mqtt.Subscribe); ok {
			for _, f := range request.Filters {
				if f.QoS >= qos {
					_, filter, _ := mqtt.SplitShared(f.Filter)
					p.topic = strings.NewReplacer("+", "mqdrill", "#", "mqdrill").Replace(filter)
					p.tags = request.Props.Only(mqtt.SubscriptionID)
					return true
				}
			}
		}
		return false
	})
	return p
}

// Command returns a harmless message for the device's subscription, and does not send it.
func (p *Peer) Command(qos mqtt.QoS) *mqtt.Publish {
	return p.Message(p.topic, qos, p.s.Values.Text(devicePayload), p.tags...)
}

// Returns waits for the device to connect again, and answers nothing yet. The
// CONNACK that it is to get has Session Present if its session was to be kept.
func (p *Peer) Returns(opts ...Option) *Peer {
	next := p.s.newPeer(p.label)
	next.flight, next.Manual = p.flight, p.Manual
	next.accept("connected again", opts)
	next.Connack.SessionPresent = outlives(p.V, p.Connect) && !next.Connect.CleanStart && next.Connect.ClientID == p.ClientID()
	return next
}

// KeepsSession skips the spec unless the device has asked for a session that outlives the connection.
func (p *Peer) KeepsSession() *Peer {
	if !outlives(p.V, p.Connect) {
		p.s.Idle("asked for a session that outlives its connection")
	}
	return p
}

// Resumes waits for the device to connect again to its session, and accepts it.
func (p *Peer) Resumes(opts ...Option) *Peer {
	next := p.Returns(opts...)
	if !next.Connack.SessionPresent {
		p.s.Idle("came back to its session")
	}
	return next.Admit()
}

// Gather returns first and the messages of its QoS that the device sends straight after it, up to most.
func (p *Peer) Gather(first *mqtt.Publish, most int) []*mqtt.Publish {
	burst := []*mqtt.Publish{first}
	for len(burst) < most {
		m, ok := p.Within(min(p.s.Quiet(), time.Second)/2, AtQoS(first.QoS))
		if !ok {
			break
		}
		burst = append(burst, m.(*mqtt.Publish))
	}
	return burst
}
