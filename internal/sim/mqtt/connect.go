package mqtt

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// handleEarly takes the packets that come before the connection is accepted.
func (c *Conn) handleEarly(packet mqtt.Packet) {
	connect, isConnect := packet.(*mqtt.Connect)
	auth, isAuth := packet.(*mqtt.Auth)
	switch b := c.Broker; {
	case isConnect && c.Connect == nil:
		c.handleConnect(connect)
	case c.Connect == nil || packet.Type() == mqtt.DISCONNECT:
		b.Close(c)
	case isAuth:
		c.handleAuth(auth)
	default:
		b.Refuse(c, mqtt.ProtocolError)
	}
}

func (c *Conn) handleConnect(p *mqtt.Connect) {
	b := c.Broker
	c.Connect, c.Client = p, LimitsOf(p.Props)
	if c.Login.ClientID = p.ClientID; p.ClientID == "" {
		c.Login.ClientID = b.AssignID()
	}
	if p.Username != nil {
		c.Login.Username = *p.Username
	}
	if p.Password != nil {
		c.Login.Password = *p.Password
	}
	code := c.checkConnect(p)
	switch {
	case code != mqtt.Success:
	case p.Props.Has(mqtt.AuthMethod):
		c.beginChallenge(p.Props)
		return
	default:
		code = b.Authenticate(c, c.Login)
	}
	if code != mqtt.Success {
		b.Refuse(c, code)
		return
	}
	c.accept(nil)
}

func (c *Conn) checkConnect(p *mqtt.Connect) mqtt.Code {
	switch b := c.Broker; {
	case !slices.Contains(c.versions, c.Version):
		return mqtt.UnsupportedProtocolVersion
	case p.ClientID == "" && c.Version == mqtt.V31:
		return mqtt.ClientIDNotValid
	case p.Will == nil || c.Version != mqtt.V5:
	case p.Will.QoS > b.MaximumQoS:
		return mqtt.QoSNotSupported
	case p.Will.Retain && b.NoRetain:
		return mqtt.RetainNotSupported
	}
	return mqtt.Success
}

// accept gives an authenticated connection its session. props go into the CONNACK.
func (c *Conn) accept(props mqtt.Properties) {
	b, p := c.Broker, c.Connect
	attendant, mount, code := c.front.admit(c.Port, c.Login)
	if code != mqtt.Success {
		b.Refuse(c, code)
		return
	}
	s, present := c.front.claim(c.Login.ClientID, mount, p.CleanStart)
	s.hand(attendant, c.Login.Username)
	s.Conn, c.Session, c.Will = c, s, p.Will

	asked := p.Props.Num(mqtt.SessionExpiry, 0)
	if s.Expiry = min(asked, b.MaxSessionExpiry); c.Version != mqtt.V5 && !p.CleanStart {
		s.Expiry = mqtt.NeverExpires
	}
	keepAlive := p.KeepAlive
	if c.Version == mqtt.V5 {
		props = append(b.Properties(), props...)
		if s.Expiry != asked {
			props = append(props, mqtt.Num(mqtt.SessionExpiry, s.Expiry))
		}
		if b.ServerKeepAlive > 0 {
			keepAlive = b.ServerKeepAlive
			props = append(props, mqtt.Num(mqtt.ServerKeepAlive, uint32(keepAlive)))
		}
		if p.ClientID == "" {
			props = append(props, mqtt.Text(mqtt.AssignedClientID, s.ClientID))
		}
		if p.Props.Num(mqtt.RequestResponseInformation, 0) == 1 && !mqtt.HasWildcard(s.ClientID) && len(s.ClientID) < 1<<15 {
			props = append(props, mqtt.Text(mqtt.ResponseInformation, "responses/"+s.ClientID))
		}
	}
	c.timer.Stop()
	if keepAlive > 0 {
		c.heard, c.silence = b.Now(), b.Timeout(KeepAliveTimer, seconds(uint32(keepAlive))*3/2)
		c.timer = b.After(c.silence, c.watchSilence)
	}
	c.send(&mqtt.Connack{SessionPresent: present && c.Version != mqtt.V31, Props: props})
	if present && !c.Ended {
		b.Resume(c)
		c.Flush()
	}
}

// Challenger is the server's side of one enhanced authentication. It takes the
// client's data, and returns its own with ContinueAuthentication, Success or a refusal.
type Challenger func(data string) (reply string, code mqtt.Code)

func (c *Conn) beginChallenge(props mqtt.Properties) {
	if c.challenger = c.Broker.Challenger(c, props.Text(mqtt.AuthMethod)); c.challenger == nil {
		c.Broker.Refuse(c, mqtt.BadAuthenticationMethod)
		return
	}
	c.challenge(props)
}

func (c *Conn) handleAuth(p *mqtt.Auth) {
	method, named := c.Connect.Props.Get(mqtt.AuthMethod)
	switch {
	case !named || p.Props.Text(mqtt.AuthMethod) != method.Text:
		c.Broker.Refuse(c, mqtt.ProtocolError)
	case p.Code == mqtt.Reauthenticate && c.challenger == nil:
		c.beginChallenge(p.Props)
	case p.Code == mqtt.ContinueAuthentication && c.challenger != nil:
		c.challenge(p.Props)
	default:
		c.Broker.Refuse(c, mqtt.ProtocolError)
	}
}

func (c *Conn) challenge(from mqtt.Properties) {
	reply, code := c.challenger(from.Text(mqtt.AuthData))
	props := append(c.Connect.Props.Only(mqtt.AuthMethod), mqtt.Text(mqtt.AuthData, reply))
	if code != mqtt.ContinueAuthentication {
		c.challenger = nil
	}
	switch {
	case code.Failed():
		c.Broker.Refuse(c, code)
	case code == mqtt.Success && c.Session == nil:
		c.accept(props)
	default:
		c.send(&mqtt.Auth{Code: code, Props: props})
	}
}
