package histories

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	simmqtt "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// briefKeepAlive is that of a connection which is to run out, in seconds.
const briefKeepAlive = 1

var words311 = sync.OnceValue(func() history.Vocabulary { return vocabulary(mqtt.V311) })

// adapt returns a step as the client can take it. Its first connection settles its version and its identifier.
func (c *client) adapt(step history.Step) history.Step {
	p, first := c.p, step.Verb == connects && !c.connected
	if first {
		c.chooseIdentity(step)
	}
	if c.version == p.version && !step.Has("client-id") {
		return step
	}
	step.Options = slices.DeleteFunc(slices.Clone(step.Options), func(o history.Option) bool {
		switch o.Key {
		case "client-id":
			return !first
		case "lasting":
			return first && c.nameless(step) && c.version != mqtt.V5
		}
		return c.version != p.version && step.Verb != history.Waits && words311()[step.Verb][o.Key] == nil
	})
	return step
}

func (c *client) chooseIdentity(step history.Step) {
	const longestID = 23
	p := c.p
	if step.Has("version") {
		c.version = mqtt.V311
	}
	switch i := slices.Index(p.clients, c); {
	case step.Text("client-id") == "longest":
		c.id += strings.Repeat("Z", max(longestID-len(c.id), 0))
	case step.Text("client-id") == "upper-case" && i > 0: // of another client's
		c.id = p.Name(strings.ToUpper(p.clients[i-1].name))
	}
}

func (c *client) nameless(step history.Step) bool { return step.Text("client-id") == "empty" }

// logIn sends the CONNECT, answers any challenge, and reports whether a CONNACK has come.
func (c *client) logIn(conn *specs.Mailbox[mqtt.Packet], connect *mqtt.Connect, step history.Step) (answered bool) {
	var prove func(challenge string) mqtt.Properties
	if step.Has("authenticates") {
		prove = c.p.newProof()
		connect.Username, connect.Password = nil, nil
		connect.Props = append(connect.Props, prove("")...)
	}
	data := c.version.Encode(connect)
	if step.Has("pipelines") && prove == nil && !step.Has("silent") { // a client need not wait for the CONNACK, unless it names a method
		c.pings = append(c.pings, c.p.ask(c, "MQTT-3.12.4-1", "a PINGRESP"))
		data = c.version.Append(data, &mqtt.Pingreq{})
	}
	conn.Send(data)
	packet, came := conn.Await(nil)
	if challenge, ok := packet.(*mqtt.Auth); ok && prove != nil {
		conn.Send(c.version.Encode(&mqtt.Auth{Code: mqtt.ContinueAuthentication, Props: prove(challenge.Props.Text(mqtt.AuthData))}))
		packet, came = conn.Await(nil)
	}
	if came && packet.Type() != mqtt.CONNACK { // the monitor reports it
		_, came = conn.Await(func(packet mqtt.Packet) bool { return packet.Type() == mqtt.CONNACK })
	}
	return came
}

// newProof returns what answers each step of one authentication by the profile's method.
func (p *player) newProof() func(challenge string) mqtt.Properties {
	method := p.Need(p.feature(fixtureAuthMethod))
	prover := simmqtt.NewProver(method, p.Target.Username, p.Target.Password, p.Rand)
	if prover == nil {
		p.Skip("%s", p.feature(fixtureAuthMethod).Remedy())
	}
	return func(challenge string) mqtt.Properties {
		reply, err := prover(challenge)
		if err != nil {
			p.Inconclusive("%s: %v", method, err)
		}
		return mqtt.Properties{mqtt.Text(mqtt.AuthMethod, method), mqtt.Text(mqtt.AuthData, reply)}
	}
}

// takeIdentity takes the identifier that the broker has assigned, and holds that one which is new has no session.
func (c *client) takeIdentity(step history.Step, ack *mqtt.Connack) {
	if assigned := ack.Props.Text(mqtt.AssignedClientID); assigned != "" && c.nameless(step) {
		c.id = assigned
	}
	if step.Has("client-id") && step.Has("lasting") && ack.SessionPresent {
		c.p.Breach(nil, reports.Failure{Requirement: "MQTT-3.2.2-3", Acceptable: "Session Present 0 for a new client identifier", Seen: "Session Present 1"})
	}
	c.connected = true
}

// excuseRefusal ends a history whose CONNECT was refused for what is unusual in it. ack is nil if none came.
func (c *client) excuseRefusal(step history.Step, connect *mqtt.Connect, ack *mqtt.Connack) {
	p := c.p
	const identifierRejected311, serverUnavailable311 = 2, 3
	switch {
	case c.version != p.version && !c.connected:
		p.NA("the broker takes no client of 3.1.1 here")
	case connect.Will != nil && p.isUnusual(connect.Will.Topic):
		p.NA("the broker may not take every character in a will's topic")
	case connect.Will != nil && ack != nil && (ack.Code == mqtt.QoSNotSupported || ack.Code == mqtt.RetainNotSupported):
		p.NA("the broker takes no such will: %s", c.version.Explain(mqtt.CONNACK, ack.Code))
	case step.Has("authenticates") && ack != nil && slices.Contains([]mqtt.Code{mqtt.BadAuthenticationMethod, mqtt.NotAuthorized, mqtt.BadUsernameOrPassword}, ack.Code):
		p.Inconclusive("the broker does not let our user in by that method; correct fixtures.%s", fixtureAuthMethod)
	case connect.ClientID == "":
		p.NA("the broker takes no empty client identifier")
	case step.Has("silent"):
		p.NA("the broker takes no Keep Alive of %d s", briefKeepAlive)
	case step.Has("client-id") && ack != nil && (ack.Code == mqtt.ClientIDNotValid || ack.Code == identifierRejected311):
		p.Breach(nil, reports.Failure{Requirement: "MQTT-3.1.3-5", Acceptable: "any client identifier of up to 23 letters and digits", Seen: c.version.Summary(ack)})
		p.EndIfBreached()
	case step.Has("insists") && !step.Has("authenticates") && (ack == nil || ack.Code == serverUnavailable311 || ack.Code == mqtt.ServerUnavailable) && c.refusedAlone(connect):
		rule := p.rule("MQTT-3.1.4-4", "MQTT-3.1.4-5")
		p.Breach(nil, reports.Failure{Requirement: rule, Acceptable: "a CONNACK that accepts " + c.name, Seen: "it was turned away again and again, while plain clients were let in"})
		p.EndIfBreached()
	}
}

func (c *client) refusedAlone(connect *mqtt.Connect) bool {
	p := c.p
	p.Follow(nil)
	plain := p.client("plain").connectPacket(history.Step{})
	return history.RefusedAlone(func() bool { return p.admits("plain", p.version, plain) }, func() bool { return p.admits(c.name, c.version, connect) })
}

// admits connects, and leaves again.
func (p *player) admits(label string, v mqtt.Version, connect *mqtt.Connect) bool {
	conn := specs.NewMailbox(p.Session, func(packet []byte) (mqtt.Packet, error) { return v.Decode(codec.Server, packet) })
	conn.Dial(label).Send(v.Encode(connect))
	answer, _ := conn.Await(nil)
	ack, _ := answer.(*mqtt.Connack)
	admitted := ack != nil && ack.Code == mqtt.Success
	if admitted {
		conn.Send(v.Encode(new(mqtt.Disconnect)))
	}
	conn.Close()
	p.Wait(p.Quiet(), conn.Finished)
	return admitted
}

// fallSilent sends nothing after the CONNECT, until the broker has closed the connection. Its timer may be late by some seconds.
func (c *client) fallSilent(conn *specs.Mailbox[mqtt.Packet], ack *mqtt.Connack) {
	const allowed = 15 * time.Second
	p := c.p
	p.checker.FallSilent(conn.Flow())
	if ack.Props.Num(mqtt.ServerKeepAlive, briefKeepAlive) != briefKeepAlive {
		conn.Cut()
		return
	}
	if !p.Wait(allowed, conn.Ended) && !p.Wait(p.Slack(), conn.Ended) {
		rule := p.rule("MQTT-3.1.2-24", "MQTT-3.1.2-22")
		p.Breach(nil, reports.Failure{Requirement: rule, Acceptable: c.name + " dropped after one and a half times its Keep Alive of 1 s", Seen: "it was still connected after " + allowed.String()})
	}
}
