package mqtt

import (
	"cmp"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// Option changes a peer before it connects.
type Option func(*Peer)

// sessionLife is the Session Expiry Interval of a kept session, in seconds. It also bounds what a killed run leaves behind.
const sessionLife = 600

// persistent asks for a session that outlives the connection, and resumes any that there is.
func persistent(p *Peer) {
	p.connect.CleanStart, p.persistent = false, true
	p.connect.Props = p.connect.Props.With(mqtt.Num(mqtt.SessionExpiry, sessionLife))
}

// clean discards any earlier session, and ends the new one with the connection.
func clean(p *Peer) {
	p.connect.CleanStart, p.persistent = true, false
	p.connect.Props = p.connect.Props.Without(mqtt.SessionExpiry)
}

// resuming sets Clean Start 0, and leaves the Session Expiry Interval as it is.
func resuming(p *Peer) { p.connect.CleanStart = false }

// withholding leaves it to the spec to acknowledge messages, and acknowledging undoes that.
func withholding(p *Peer)   { p.withholds = true }
func acknowledging(p *Peer) { p.withholds = false }

// silent sends no PINGREQ of its own accord.
func silent(p *Peer) { p.silent = true }

// WithWill sets the will.
func WithWill(w *mqtt.Will) Option { return func(p *Peer) { p.connect.Will = w } }

// withClientID sets the client identifier, which is otherwise made from the label.
func withClientID(id string) Option { return func(p *Peer) { p.connect.ClientID = id } }

func withKeepAlive(seconds uint16) Option { return func(p *Peer) { p.connect.KeepAlive = seconds } }

func withFault(f *netem.Fault) Option { return func(p *Peer) { p.faults = append(p.faults, f) } }

// speaking makes the client speak another version than the suite's.
func speaking(v mqtt.Version) Option { return func(p *Peer) { p.v = v } }

// withUser logs in with other credentials. An empty password is left out, and so is an empty name.
func withUser(name, password string) Option {
	return func(p *Peer) {
		p.connect.Username, p.connect.Password = nil, nil
		if name != "" {
			p.connect.Username = &name
		}
		if password != "" {
			p.connect.Password = &password
		}
	}
}

// unknownUser is a login that no broker knows. A wrong password for the real user might lock that user out.
func (s *Session) unknownUser() Option { return withUser(s.Name("nobody"), "dummy") }

// withProps adds properties to our CONNECT or, towards a device, to our CONNACK. They replace any of their kind.
func withProps(props ...mqtt.Property) Option {
	return func(p *Peer) {
		var ours *mqtt.Properties
		if p.s.Target.Side == codec.Client {
			ours = &p.connack.Props
		} else {
			ours = &p.connect.Props
		}
		for _, prop := range props {
			*ours = ours.Without(prop.ID)
		}
		*ours = slices.Concat(*ours, props)
	}
}

// stating is [withProps] for one number.
func stating(id mqtt.PropertyID, value uint32) Option { return withProps(mqtt.Num(id, value)) }

// dial connects to the broker and sends nothing yet. The label, of up to 10 letters and digits, names the client.
func (s *Session) dial(label string, opts ...Option) *Peer {
	p := s.newPeer(label)
	p.connect = &mqtt.Connect{CleanStart: true, KeepAlive: s.usualKeepAlive(), ClientID: s.ClientID(label)}
	withUser(s.Target.Username, s.Target.Password)(p)
	return p.open(opts)
}

func (p *Peer) open(opts []Option) *Peer {
	for _, apply := range opts {
		apply(p)
	}
	if len(p.s.peers) == 0 {
		p.s.Defer(p.s.cleanUp)
	}
	p.s.peers = append(p.s.peers, p)
	p.flow = p.Dial(p.label, p.faults...).Flow()
	return p
}

// Client connects to the broker and logs in. The label, of up to 10 letters and digits, names the client.
func (s *Session) Client(label string, opts ...Option) *Peer { return s.dial(label, opts...).login() }

// persistentClient is a client whose session outlives its connection.
func (s *Session) persistentClient(label string, opts ...Option) *Peer {
	return s.Client(label, append(opts, persistent)...).keepSession()
}

// keepSession gives the session a subscription. Some brokers keep no empty session, and one spec is enough to report that.
func (p *Peer) keepSession() *Peer {
	p.requestSubscriptions(mqtt.Subscription{Filter: p.s.Topic("anchor"), QoS: mqtt.QoS1})
	return p
}

// showLoginWorks logs in and out, so that a refusal which follows cannot be one of every login.
func (s *Session) showLoginWorks() { s.Client("sound").Disconnect() }

// tryLogin sends the CONNECT, and returns the CONNACK, or nil if none came.
func (p *Peer) tryLogin() *mqtt.Connack {
	p.request(p.connect, mqtt.CONNACK)
	return p.connack
}

// login sends the CONNECT and waits until it is accepted.
func (p *Peer) login() *Peer {
	p.assumeAccepted(p.tryLogin())
	return p
}

func (p *Peer) noteConnack(ack *mqtt.Connack) {
	if p.connack != nil {
		return
	}
	p.connack = ack
	if p.accepted() {
		p.attach(!p.connect.CleanStart && !p.sessionLost(), ack.Props, p.keepAlive()/2)
	}
}

func (p *Peer) accepted() bool { return p.connack != nil && p.connack.Code == mqtt.Success }

// assumeAccepted ends the spec unless a sound CONNECT was accepted, with a session that lasts as long as the spec needs.
func (p *Peer) assumeAccepted(ack *mqtt.Connack) {
	switch s := p.s; {
	case ack == nil && p.Ended():
		s.Busy("a sound CONNECT got no CONNACK: %s", p.Silence())
	case ack == nil:
		s.Inconclusive("a sound CONNECT got no CONNACK in %v", s.Patience())
	case overloaded(ack.Code):
		s.Busy("a sound CONNECT got %s", p.v.Explain(mqtt.CONNACK, ack.Code))
	case unauthorised(ack.Code):
		s.Refused("the broker refuses the login with %s", p.v.Explain(mqtt.CONNACK, ack.Code))
	case ack.Code != mqtt.Success:
		s.Inconclusive("a sound CONNECT got %s", p.v.Explain(mqtt.CONNACK, ack.Code))
	}
	needed := min(p.connect.Props.Num(mqtt.SessionExpiry, 0), sessionLife/10)
	if life := ack.Props.Num(mqtt.SessionExpiry, needed); p.persistent && life < needed {
		p.s.NA("the broker keeps a session for only %d s", life)
	}
}

// expectAccepted requires that a CONNECT which has been sent is accepted, unless the broker turns a plain one away too.
func (p *Peer) expectAccepted(acceptable string) {
	if p.connack == nil {
		p.Await(is(mqtt.CONNACK))
	}
	if !p.accepted() && (p.connack == nil || !overloaded(p.connack.Code)) {
		p.s.showLoginWorks()
		p.s.FailAs(reports.Interop, acceptable, "%s", p.Seen(p.connack, p.connack != nil))
	}
	p.assumeAccepted(p.connack)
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

// clientID is the connection's client identifier, as the broker may have assigned it.
func (p *Peer) clientID() string {
	if p.connack == nil {
		return p.connect.ClientID
	}
	return cmp.Or(p.connect.ClientID, p.connack.Props.Text(mqtt.AssignedClientID))
}

// keepAlive is the Keep Alive in force, once there is a CONNACK.
func (p *Peer) keepAlive() time.Duration {
	return seconds(p.connack.Props.Num(mqtt.ServerKeepAlive, uint32(p.connect.KeepAlive)))
}

// Disconnect leaves in good order, and waits until the broker has let go.
func (p *Peer) Disconnect() { p.disconnectWith(&mqtt.Disconnect{}) }

func (p *Peer) disconnectWith(goodbye *mqtt.Disconnect) {
	p.send(goodbye)
	p.Close()
	p.awaitEnd()
}

// Vanish breaks the connection as a network failure would, and waits until the target has let go.
func (p *Peer) Vanish() {
	p.Cut()
	p.awaitEnd()
}

// awaitEnd waits for a connection that is being cut or closed to end on both sides.
func (p *Peer) awaitEnd() {
	ended := p.s.Await(p.Ended)
	p.s.Assume(ended, "a cut of the "+p.label+"'s connection", "the packet that was to be cut never came")
	p.s.Wait(p.s.Quiet(), p.Finished)
}

// redial is [Session.dial] for another connection of the same client, with the same CONNECT but for opts.
func (p *Peer) redial(opts ...Option) *Peer {
	next, connect := p.s.newPeer(p.label), *p.connect
	connect.ClientID = p.clientID()
	next.v, next.connect, next.client, next.withholds, next.persistent = p.v, &connect, p.client, p.withholds, p.persistent
	return next.open(opts)
}

// reconnect logs in again as the same client, whatever has become of its session.
func (p *Peer) reconnect(opts ...Option) *Peer { return p.redial(opts...).login() }

// expectReconnect is [Peer.reconnect] on trial. A broker that twice refuses this client, and takes another each time, is not at a limit.
func (p *Peer) expectReconnect(opts ...Option) *Peer {
	for try := 0; ; try++ {
		next := p.redial(opts...)
		ack := next.tryLogin()
		if next.accepted() {
			next.assumeAccepted(ack)
			return next
		}
		p.s.showLoginWorks()
		if try > 0 {
			p.s.FailAs(reports.Interop, "the "+p.label+"'s next connection to be accepted", "%s", next.Seen(ack, ack != nil))
		}
	}
}

// resume logs in again to the session once the connection has ended. The reference client resends what is unacknowledged.
func (p *Peer) resume(opts ...Option) *Peer {
	p.awaitEnd()
	next := p.reconnect(append([]Option{resuming}, opts...)...)
	p.s.Assume(!next.sessionLost(), "the "+p.label+"'s session", "Session Present 0")
	return next.inherit(p)
}

// expectResume is [Peer.resume] on trial.
func (p *Peer) expectResume(opts ...Option) *Peer {
	p.awaitEnd()
	p.s.Step("the %s resumes its session", p.label)
	next := p.expectReconnect(append([]Option{resuming}, opts...)...)
	next.expectSession()
	return next.inherit(p)
}

func (p *Peer) expectSession() {
	if p.sessionLost() {
		p.s.FailAs(reports.Loss, "the "+p.label+"'s session to be there", "Session Present 0")
	}
}

// inherit takes over the messages that an earlier connection acknowledged, and that the spec has not looked at.
func (p *Peer) inherit(earlier *Peer) *Peer {
	if !earlier.withholds {
		messages := slices.DeleteFunc(slices.Clone(earlier.Waiting), func(l specs.Letter[mqtt.Packet]) bool { return l.Packet.Type() != mqtt.PUBLISH })
		p.Waiting = append(messages, p.Waiting...)
	}
	return p
}

// sessionLost reports whether the CONNACK tells our client to discard its session. That of 3.1.1
// never does: both sides resend whatever it says, and some brokers get only the flag wrong.
func (p *Peer) sessionLost() bool { return p.v == mqtt.V5 && !p.connack.SessionPresent }

// tryAnyVersion sends a CONNECT whose answer may be in the layout of any version, and returns the code in it.
func (p *Peer) tryAnyVersion(packets ...mqtt.Packet) (code mqtt.Code, answered bool) {
	p.send(packets...)
	p.s.Await(func() bool { return p.rawConnack != nil || p.unreadable != nil || p.Ended() })
	if body := mqtt.Body(p.rawConnack); len(body) >= 2 {
		return mqtt.Code(body[1]), true
	}
	return 0, false
}
