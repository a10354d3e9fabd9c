package mqtt

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// Option changes a peer before it connects.
type Option func(*Peer)

// sessionLife is the Session Expiry Interval of a kept session, in seconds. It also bounds what a killed run leaves behind.
const sessionLife = 600

// Persistent asks for a session that outlives the connection, and resumes any that there is.
func Persistent(p *Peer) {
	p.Connect.CleanStart, p.stays = false, true
	p.Connect.Props = p.Connect.Props.With(mqtt.Num(mqtt.SessionExpiry, sessionLife))
}

// Clean discards any earlier session, and ends the new one with the connection.
func Clean(p *Peer) {
	p.Connect.CleanStart, p.stays = true, false
	p.Connect.Props = p.Connect.Props.Without(mqtt.SessionExpiry)
}

// Manual leaves acknowledging to the spec.
func Manual(p *Peer) { p.Manual = true }

// Silent sends no PINGREQ of its own accord.
func Silent(p *Peer) { p.silent = true }

// ClientID sets the client identifier, which is otherwise made from the label.
func ClientID(id string) Option { return func(p *Peer) { p.Connect.ClientID = id } }

// KeepAlive sets the Keep Alive, in seconds.
func KeepAlive(seconds uint16) Option { return func(p *Peer) { p.Connect.KeepAlive = seconds } }

// Will sets the will.
func Will(w *mqtt.Will) Option { return func(p *Peer) { p.Connect.Will = w } }

// Speaking makes the client speak another version than the suite's.
func Speaking(v mqtt.Version) Option { return func(p *Peer) { p.V = v } }

// Faults aims faults at the connection.
func Faults(faults ...*netem.Fault) Option { return func(p *Peer) { p.faults = faults } }

// User logs in with other credentials. An empty password is left out, and so is an empty name.
func User(name, password string) Option {
	return func(p *Peer) {
		p.Connect.Username, p.Connect.Password = nil, nil
		if name != "" {
			p.Connect.Username = &name
		}
		if password != "" {
			p.Connect.Password = &password
		}
	}
}

// Props adds properties to our CONNECT or, towards a device, to our CONNACK. They replace any of their kind.
func Props(props ...mqtt.Property) Option {
	return func(p *Peer) {
		var ours *mqtt.Properties
		if p.s.Target.Side == codec.Client {
			ours = &p.Connack.Props
		} else {
			ours = &p.Connect.Props
		}
		for _, prop := range props {
			*ours = ours.Without(prop.ID)
		}
		*ours = slices.Concat(*ours, props)
	}
}

// Open connects to the broker and sends nothing yet. The label, of up to 10 letters and digits, names the client.
func (s *Session) Open(label string, opts ...Option) *Peer {
	p := s.newPeer(label)
	p.Connect = &mqtt.Connect{CleanStart: true, KeepAlive: 60, ClientID: s.Name(label)}
	User(s.Target.Username, s.Target.Password)(p)
	return p.open(opts)
}

func (p *Peer) open(opts []Option) *Peer {
	for _, apply := range opts {
		apply(p)
	}
	if len(p.s.peers) == 0 {
		p.s.Defer(p.s.tidy)
	}
	p.s.peers = append(p.s.peers, p)
	p.flow = p.Dial(p.label, p.faults...).Flow()
	return p
}

// Client connects to the broker and logs in.
func (s *Session) Client(label string, opts ...Option) *Peer { return s.Open(label, opts...).Login() }

// Subscriber is a client that has been granted a subscription at this QoS.
func (s *Session) Subscriber(label, filter string, qos mqtt.QoS, opts ...Option) *Peer {
	s.UsesQoS(qos)
	p := s.Client(label, opts...)
	p.Subscribe(filter, qos)
	return p
}

// Try sends the CONNECT, and returns the CONNACK, or nil if none came.
func (p *Peer) Try() *mqtt.Connack {
	p.Send(p.Connect)
	return p.AwaitConnack()
}

// AwaitConnack returns the CONNACK, or nil if none comes.
func (p *Peer) AwaitConnack() *mqtt.Connack {
	if ack, ok := p.Await(Is(mqtt.CONNACK)); ok {
		return ack.(*mqtt.Connack)
	}
	return nil
}

// Login sends the CONNECT and waits until it is accepted.
func (p *Peer) Login() *Peer {
	p.admitted(p.Try())
	needed := min(p.Connect.Props.Num(mqtt.SessionExpiry, 0), sessionLife/10)
	if life := p.Connack.Props.Num(mqtt.SessionExpiry, needed); p.stays && life < needed {
		p.s.NA("the broker keeps a session for only %d s", life)
	}
	return p
}

// admitted ends the spec unless a sound CONNECT was accepted.
func (p *Peer) admitted(ack *mqtt.Connack) {
	switch s := p.s; {
	case ack == nil && p.Ended():
		s.Busy("a sound CONNECT got no CONNACK: %s", p.Silence())
	case ack == nil:
		s.Inconclusive("a sound CONNECT got no CONNACK in %v", s.Patience())
	case ack.Code == mqtt.Success:
	case overloaded(ack.Code):
		s.Busy("a sound CONNECT got %s", p.V.Explain(mqtt.CONNACK, ack.Code))
	case unauthorised(ack.Code):
		s.Refused("the broker refuses the login with %s", p.V.Explain(mqtt.CONNACK, ack.Code))
	default:
		s.Inconclusive("a sound CONNECT got %s", p.V.Explain(mqtt.CONNACK, ack.Code))
	}
}

func overloaded(c mqtt.Code) bool {
	return slices.Contains([]mqtt.Code{
		mqtt.RefusedUnavailable, mqtt.ServerUnavailable, mqtt.ServerBusy, mqtt.QuotaExceeded, mqtt.ConnectionRateExceeded,
	}, c)
}

func unauthorised(c mqtt.Code) bool {
	return slices.Contains([]mqtt.Code{
		mqtt.RefusedCredentials, mqtt.RefusedNotAuthorized, mqtt.BadUsernameOrPassword, mqtt.NotAuthorized, mqtt.Banned,
	}, c)
}

// ClientID is the connection's client identifier, as the broker may have assigned it.
func (p *Peer) ClientID() string {
	if p.Connack == nil {
		return p.Connect.ClientID
	}
	return cmp.Or(p.Connect.ClientID, p.Connack.Props.Text(mqtt.AssignedClientID))
}

// Disconnect leaves in good order, and waits until the broker has let go.
func (p *Peer) Disconnect() { p.Leave(&mqtt.Disconnect{}) }

// Leave is [Peer.Disconnect] with a DISCONNECT of the spec's own.
func (p *Peer) Leave(goodbye *mqtt.Disconnect) {
	p.Send(goodbye)
	p.Close()
	p.AwaitEnd()
}

// Vanish breaks the connection as a network failure would, and waits until the target has let go.
func (p *Peer) Vanish() {
	p.Cut()
	p.AwaitEnd()
}

// AwaitEnd waits for a connection that is being cut or closed to end on both sides.
func (p *Peer) AwaitEnd() {
	if !p.s.Await(p.Ended) {
		p.s.Inconclusive("the %s's connection was to be cut at a packet that never came", p.label)
	}
	p.s.Wait(p.s.Quiet(), p.Finished)
}

// Reopen is [Session.Open] for another connection of the same client, with the same CONNECT but for opts.
func (p *Peer) Reopen(opts ...Option) *Peer {
	next, connect := p.s.newPeer(p.label), *p.Connect
	connect.ClientID = p.ClientID()
	next.V, next.Connect, next.Manual, next.stays = p.V, &connect, p.Manual, p.stays
	if next.open(opts); !connect.CleanStart {
		next.flight = p.flight
	}
	return next
}

// Reconnect logs in again as the same client, whatever has become of its session.
func (p *Peer) Reconnect(opts ...Option) *Peer { return p.Reopen(opts...).Login() }

// Resume logs in again to the session, once the connection has ended. Messages that were not taken stay in the mailbox.
func (p *Peer) Resume(opts ...Option) *Peer {
	p.AwaitEnd()
	next := p.Reopen(append([]Option{func(n *Peer) { n.Connect.CleanStart = false }}, opts...)...)
	if !p.Manual {
		next.Waiting = slices.DeleteFunc(slices.Clone(p.Waiting), func(l specs.Letter[mqtt.Packet]) bool { return l.Packet.Type() != mqtt.PUBLISH })
	}
	if next.Login().sessionLost() {
		p.s.Inconclusive("the broker has not kept the %s's session", p.label)
	}
	return next
}

// sessionLost reports whether the CONNACK tells our client to discard its session. That of 3.1.1
// never does: both sides resend whatever it says, and some brokers get only the flag wrong.
func (p *Peer) sessionLost() bool { return p.V == mqtt.V5 && !p.Connack.SessionPresent }

// hello logs in, learns what the CONNACK shows, and leaves.
func (s *Session) hello(ext Extension) {
	p := s.greet(ext)
	s.Hold(nil)
	p.Disconnect()
}

func (s *Session) greet(ext Extension) *Peer {
	p := s.Open("hello")
	p.Send(p.Connect)
	// The answer is read loosely: an older broker refuses in its own format, and a malformed one is for specs to report.
	var first []byte
	p.Handle(firstPacket{p, &first})
	s.Await(func() bool { return first != nil || p.Ended() })
	body := mqtt.Body(first)
	switch {
	case first == nil && p.Ended():
		s.Busy("the target closed the connection in answer to an %s CONNECT: it may speak another version or protocol, or be at a limit",
			s.Target.Suite.Standard)
	case first == nil:
		s.Inconclusive("the target did not answer an MQTT CONNECT in %v", s.Patience())
	case mqtt.TypeOf(first) != mqtt.CONNACK || len(body) < 2:
		s.Unspoken("it answered an MQTT CONNECT with %s", codec.Brief(first))
	}
	ack := &mqtt.Connack{Code: mqtt.Code(body[1])}
	if ack.Code == mqtt.RefusedProtocolVersion || ack.Code == mqtt.UnsupportedProtocolVersion || s.V == mqtt.V5 && len(body) == 2 && ack.Code == 0 {
		s.Unspoken("it answered a %v CONNECT with %s", s.V, mqtt.V311.Summary(ack))
	}
	p.admitted(ack)
	if p.Connack = cmp.Or(p.Connack, ack); s.V == mqtt.V5 {
		props := p.Connack.Props
		s.Has(FeatureQoS1, props.Num(mqtt.MaximumQoS, 2) >= 1)
		s.Has(FeatureQoS2, props.Num(mqtt.MaximumQoS, 2) == 2)
		s.Has(FeatureRetain, props.Num(mqtt.RetainAvailable, 1) == 1)
		s.Has(FeatureWildcards, props.Num(mqtt.WildcardsAvailable, 1) == 1)
	}
	if ext.Learn != nil {
		ext.Learn(s, p.Connack)
	}
	return p
}

// firstPacket keeps the bytes of the first packet that a peer receives.
type firstPacket struct {
	netem.Handler
	data *[]byte
}

func (f firstPacket) Receive(packet []byte) {
	if *f.data == nil {
		*f.data = slices.Clone(packet)
	}
	f.Handler.Receive(packet)
}

// probe learns what only a SUBACK shows.
func (s *Session) probe(ext Extension) {
	p := s.greet(ext)
	if granted := p.Request(mqtt.Subscription{Filter: s.Topic(), QoS: mqtt.QoS2}).Codes[0]; !granted.Failed() {
		s.Has(FeatureQoS1, granted >= mqtt.GrantedQoS1)
		s.Has(FeatureQoS2, granted == mqtt.GrantedQoS2)
		if s.Fact(FeatureWildcards.Key) != "false" {
			s.Has(FeatureWildcards, !p.Request(mqtt.Subscription{Filter: s.Topic("#")}).Codes[0].Failed())
		}
	}
}

func itoa[N ~uint8 | ~uint16 | ~int](n N) string { return strconv.Itoa(int(n)) }
