package mqtt

import (
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/specs"
)

// unsolicited is a topic that no device has subscribed to, unless it takes everything.
const unsolicited = "mqdrill/unsolicited"

// publishAction holds the action that makes a device publish at each QoS.
var publishAction = [...]string{actQoS0, actQoS1, actQoS2}

// accept waits for the device to connect and to send its CONNECT, and answers nothing yet.
func (s *Session) accept(opts ...Option) *Peer { return s.newPeer("device").accept("connected", opts) }

// device waits for the device to connect, and admits it with a new session.
// The peer answers its PINGREQ, SUBSCRIBE and UNSUBSCRIBE as a broker would.
func (s *Session) device(opts ...Option) *Peer { return s.accept(opts...).admit() }

// persistentDevice is [Session.device], and skips the spec unless the device asks for a session that outlives the connection.
func (s *Session) persistentDevice(opts ...Option) *Peer {
	d := s.device(opts...)
	if !outlives(d.v, d.connect) {
		s.Idle("asked for a session that outlives its connection")
	}
	return d
}

// subscribedDevice is a device that has subscribed, and has shown that it acknowledges our messages and does not leave after the first.
func (s *Session) subscribedDevice() *Peer {
	login := func() *Peer {
		d := s.device()
		d.subscriptionOrSkip(mqtt.QoS1)
		d.ping()
		s.settle()
		d.ping()
		return d
	}
	return specs.Shared(s.Session, "subscribed", login, func(d *Peer) bool {
		d.TakeAll(nil)
		return !d.withholds && !d.silent && !d.left && len(d.client.Unacked) == 0
	})
}

func (p *Peer) accept(did string, opts []Option) *Peer {
	s := p.s
	p.connack = &mqtt.Connack{}
	for _, apply := range opts {
		apply(p)
	}
	if !p.Accept(p.label, s.Initiative(), p.faults...) {
		s.Idle("%s", did)
	}
	p.flow = p.Flow()
	first, _ := p.Within(s.Initiative(), nil)
	p.connect, _ = first.(*mqtt.Connect)
	if p.connect == nil {
		s.Idle("sent CONNECT")
	}
	if p.connect.Version == mqtt.V31 {
		s.Skip("the device speaks MQTT 3.1: make it speak 3.1.1")
	}
	return p
}

// admit sends the CONNACK, and answers what the device has sent without waiting for it.
func (p *Peer) admit() *Peer {
	if method, ok := p.connect.Props.Get(mqtt.AuthMethod); ok {
		p.connack.Props = p.connack.Props.With(method)
	}
	if p.connect.ClientID == "" {
		p.connack.Props = p.connack.Props.With(mqtt.Text(mqtt.AssignedClientID, p.s.Name("device")))
	}
	early := p.Waiting
	p.write(p.connack)
	p.attach(p.connack.SessionPresent, p.connect.Props.Only(mqtt.ReceiveMaximum), 0)
	for _, l := range early {
		p.intercept(l.Packet)
	}
	return p
}

// admitLate holds the CONNACK back. A device that stays silent meanwhile has waited for it, and so knows its limits.
func (p *Peer) admitLate() *Peer {
	if _, hasty := p.Within(3*p.s.Slack(), nil); hasty {
		p.s.Idle("waited for the CONNACK, without which its limits do not bind it")
	}
	return p.admit()
}

// serve answers what a device asks of its broker.
func (p *Peer) serve(packet mqtt.Packet) {
	if !p.attached() || p.silent {
		return
	}
	switch in := packet.(type) {
	case *mqtt.Pingreq:
		p.write(&mqtt.Pingresp{})
	case *mqtt.Subscribe:
		ack := &mqtt.Suback{ID: in.ID}
		for _, f := range in.Filters {
			ack.Codes = append(ack.Codes, mqtt.Code(min(uint32(f.QoS), p.connack.Props.Num(mqtt.MaximumQoS, 2))))
		}
		p.write(ack)
	case *mqtt.Unsubscribe:
		p.write(&mqtt.Unsuback{ID: in.ID, Codes: make([]mqtt.Code, len(in.Filters))})
	}
}

// skipIfLeft skips the spec if the device has disconnected in good order. It may never have read what we sent.
func (p *Peer) skipIfLeft() {
	if p.left && p.s.Target.Side == codec.Client {
		p.s.Idle("stayed connected to the end of the exchange")
	}
}

// publishOrSkip waits for the device to publish at this QoS.
func (p *Peer) publishOrSkip(qos mqtt.QoS) *mqtt.Publish {
	return p.GetOrSkip("published at QoS "+itoa(qos), isAtQoS(qos)).(*mqtt.Publish)
}

// burstOrSkip is [Peer.publishOrSkip], and also takes the messages of that QoS that follow at once, up to most in all.
func (p *Peer) burstOrSkip(qos mqtt.QoS, most int) []*mqtt.Publish {
	burst := []*mqtt.Publish{p.publishOrSkip(qos)}
	for len(burst) < most {
		m, came := p.Within(min(p.s.Quiet(), time.Second)/2, isAtQoS(qos))
		if !came {
			break
		}
		burst = append(burst, m.(*mqtt.Publish))
	}
	return burst
}

// subscriptionOrSkip waits for the device to subscribe at this QoS or a higher one, which it returns. [Peer.command] then uses that subscription.
func (p *Peer) subscriptionOrSkip(qos mqtt.QoS) mqtt.QoS {
	highEnough := func(f mqtt.Subscription) bool { return f.QoS >= qos }
	request := p.GetOrSkip("subscribed at QoS "+itoa(qos)+" or above", func(in mqtt.Packet) bool {
		request, ok := in.(*mqtt.Subscribe)
		return ok && slices.ContainsFunc(request.Filters, highEnough)
	}).(*mqtt.Subscribe)
	chosen := request.Filters[slices.IndexFunc(request.Filters, highEnough)]
	_, filter, _ := mqtt.SplitShared(chosen.Filter)
	p.topic = strings.NewReplacer("+", "mqdrill", "#", "mqdrill").Replace(filter)
	p.subscriptionID = request.Props.Only(mqtt.SubscriptionID)
	return chosen.QoS
}

// witnessOrSkip waits until the device has given the monitor cause to judge a requirement.
func (p *Peer) witnessOrSkip(id, did string) {
	p.s.Wait(p.s.Initiative(), func() bool { return p.s.Witnessed(id) || p.Ended() })
	if !p.s.Witnessed(id) {
		p.s.Idle("%s", did)
	}
}

// command returns a harmless message for the device's subscription, and does not send it.
func (p *Peer) command(qos mqtt.QoS) *mqtt.Publish {
	return p.message(p.topic, qos, p.s.Values.Text(devicePayload), p.subscriptionID...)
}

// beginCommand has the reference client send such a message, and waits for nothing.
func (p *Peer) beginCommand(qos mqtt.QoS) {
	p.beginPublish(p.topic, qos, p.s.Values.Text(devicePayload), p.subscriptionID...)
}

// acceptAgain waits for the device's next connection, and answers nothing yet. The
// CONNACK that it is to get has Session Present if its session was to be kept.
func (p *Peer) acceptAgain(opts ...Option) *Peer {
	next := p.s.newPeer(p.label)
	next.client, next.withholds, next.topic, next.subscriptionID = p.client, p.withholds, p.topic, p.subscriptionID
	next.accept("connected again", opts)
	next.connack.SessionPresent = outlives(p.v, p.connect) && !next.connect.CleanStart && next.connect.ClientID == p.clientID()
	return next
}

// resumptionOrSkip is [Peer.acceptAgain] for a device that comes back to its session.
func (p *Peer) resumptionOrSkip(opts ...Option) *Peer {
	next := p.acceptAgain(opts...)
	if !next.connack.SessionPresent {
		p.s.Idle("came back to its session")
	}
	return next
}

// expectNoResend listens for a while, and requires that the device resends nothing. It may close.
func (p *Peer) expectNoResend(acceptable string) {
	old, came := p.Within(p.s.Quiet(), isDuplicate)
	p.s.Require(!came, acceptable, "%s", p.Seen(old, came))
}

// noteCopies says how often a command has printed our payload. What a device does with a message never shows on the wire.
func (s *Session) noteCopies() {
	if s.Target.Reference || s.Target.Physical() {
		return
	}
	s.settle()
	if n := strings.Count(s.Output(), s.Values.Text(devicePayload)); n > 0 {
		s.Note("the payload stands %d times in what the client has printed", n)
	}
}
