package histories

import (
	"math"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
	simmqtt "github.com/mqdrill/mqdrill/sim/mqtt"
	"github.com/mqdrill/mqdrill/specs"
)

// sessionLife is the Session Expiry Interval of a lasting session, in seconds. It also bounds what a killed run leaves behind.
const sessionLife = 600

// client is a reference client whose connections a history opens and ends.
type client struct {
	p        *player
	name, id string

	reference *simmqtt.Client
	conn      *specs.Mailbox[mqtt.Packet] // nil once we have given the connection up
	lasting   bool                        // the broker may be keeping a session for it

	withholding string        // "", "all" or "pubcomp"
	withheld    []mqtt.Packet // what the reference client has not been shown, and so has not acknowledged
	unseen      string        // a message at QoS 0 that may not have left yet
	pings       []func()      // what to call for each PINGRESP that is still to come

	// These are the connection's habits: how it picks packet identifiers, whether it uses the long forms of packets, and the topics of its two aliases.
	ids         string
	spellsOut   bool
	usesAliases bool
	aliases     [2]string

	// sentLong is set once it has published a message that may be too long for the broker. That is no reason to drop a subscriber.
	sentLong bool
	// refusal is a packet by which the broker has turned a request down.
	refusal mqtt.Packet
	// shortOf is the subscription that a refusal is about, if it is about one.
	shortOf mqtt.Subscription
}

func (c *client) online() bool { return c.conn != nil && !c.conn.Ended() }

// inTransit reports whether a packet of the client's has still to cross our own link.
func (c *client) inTransit() bool {
	return c.online() && (c.withholding == "" && c.p.checker.Acknowledging(c.id) || c.unseen != "" && !c.p.checker.Seen(c.unseen))
}

// start makes a reference client with no session, which follows the connection's habits.
func (c *client) start() {
	reference := simmqtt.NewClient(c.p.Env(), nil, simmqtt.ClientConfig{Version: c.p.version})
	nextID, write := reference.NextID, reference.Write
	reference.NextID = func(r *simmqtt.Client) uint16 {
		switch c.ids {
		case "reused":
			r.ContinueIDsAfter(0)
		case "high": // past one byte, and soon through the wrap
			r.ContinueIDsAfter(math.MaxUint16 - 3)
			c.ids = ""
		}
		return nextID(r)
	}
	reference.Write = func(r *simmqtt.Client, packet mqtt.Packet) {
		if m, ok := packet.(*mqtt.Publish); ok && c.usesAliases && r.Server.TopicAliasMaximum > 0 {
			packet = c.aliased(*m, r.Server.TopicAliasMaximum)
		}
		if c.spellsOut {
			packet = spelledOut(packet)
		}
		write(r, packet)
	}
	c.reference = reference
}

// spelledOut returns a request or an acknowledgement with what it may omit. Acknowledgements take each of their long forms in turn.
func spelledOut(packet mqtt.Packet) mqtt.Packet {
	remark := mqtt.User("k", "v")
	switch p := packet.(type) {
	case *mqtt.Subscribe:
		return &mqtt.Subscribe{ID: p.ID, Filters: p.Filters, Props: append(mqtt.Properties{remark}, p.Props...)}
	case *mqtt.Unsubscribe:
		return &mqtt.Unsubscribe{ID: p.ID, Filters: p.Filters, Props: mqtt.Properties{remark}}
	case *mqtt.Ack:
		forms := []mqtt.Ack{{Form: mqtt.WithCode}, {Props: mqtt.Properties{mqtt.Text(mqtt.ReasonString, "ok"), remark}}, {Form: mqtt.WithLength}}
		long := forms[int(p.ID)%len(forms)]
		long.Kind, long.ID, long.Code = p.Kind, p.ID, p.Code
		return &long
	}
	return packet
}

// aliased gives a message the lowest or the highest alias, and leaves its topic out if the alias stands for that already.
func (c *client) aliased(m mqtt.Publish, highest uint16) *mqtt.Publish {
	slot, alias := 0, uint32(1)
	if len(m.Topic)%2 == 1 && highest > 1 {
		slot, alias = 1, uint32(highest)
	}
	m.Props = amid(m.Props, mqtt.Num(mqtt.TopicAlias, alias))
	if c.aliases[slot] == m.Topic {
		m.Topic = ""
	} else {
		c.aliases[slot] = m.Topic
	}
	return &m
}

func (c *client) ping() {
	c.pings = append(c.pings, c.p.ask(c, "MQTT-3.12.4-1", "a PINGRESP"))
	c.conn.Send(c.p.version.Encode(&mqtt.Pingreq{}))
}

func (c *client) answerPings(n int) {
	for ; n > 0 && len(c.pings) > 0; n-- {
		c.pings[0]()
		c.pings = c.pings[1:]
	}
}

func (c *client) connect(step history.Step) {
	p := c.p
	connect := c.connectPacket(step)
	conn := specs.NewMailbox(p.Session, func(packet []byte) (mqtt.Packet, error) { return p.version.Decode(codec.Server, packet) })
	c.conn, c.withholding, c.withheld, c.unseen = nil, "", nil, ""
	if c.reference == nil || connect.CleanStart {
		c.start()
		p.requests = slices.DeleteFunc(p.requests, func(r *request) bool { return r.from == c })
	}
	c.lasting = c.lasting || step.Has("lasting")
	c.ids, c.usesAliases, c.aliases = step.Text("ids"), step.Has("uses-aliases"), [2]string{}
	c.spellsOut = step.Has("spells-out")
	c.answerPings(len(c.pings))
	var ack *mqtt.Connack
	conn.Intercept = func(packet mqtt.Packet) bool {
		if first, ok := packet.(*mqtt.Connack); ok && ack == nil {
			if ack = first; ack.Code == mqtt.Success {
				c.conn = conn
				c.reference.Attach(conn.Conn, connect, ack)
			}
		} else if c.conn == conn {
			c.receive(packet)
		}
		return packet.Type() == mqtt.PUBLISH || ack != nil && packet != mqtt.Packet(ack) && packet.Type() != mqtt.DISCONNECT
	}
	conn.Dial(c.name).Send(p.version.Encode(connect))
	_, answered := conn.Await(func(packet mqtt.Packet) bool { return packet.Type() == mqtt.CONNACK })
	switch {
	case !answered && conn.Ended():
		p.Busy("a sound CONNECT got no CONNACK: %s", conn.Silence())
	case !answered:
		p.Inconclusive("a sound CONNECT got no CONNACK in %v", p.Patience())
	case ack.Code != mqtt.Success:
		p.Busy("a sound CONNECT got %s", p.version.Explain(mqtt.CONNACK, ack.Code))
	}
	c.lasting = !connect.CleanStart && p.version != mqtt.V5 || ack.Props.Num(mqtt.SessionExpiry, connect.Props.Num(mqtt.SessionExpiry, 0)) > 0
}

func (c *client) connectPacket(step history.Step) *mqtt.Connect {
	p := c.p
	connect := &mqtt.Connect{ClientID: c.id, KeepAlive: p.keepAlive(), CleanStart: !step.Has("lasting") || step.Has("fresh")}
	if user := p.Target.Username; user != "" {
		connect.Username = &user
	}
	if password := p.Target.Password; password != "" {
		connect.Password = &password
	}
	if step.Has("lasting") && p.version == mqtt.V5 {
		connect.Props = append(connect.Props, mqtt.Num(mqtt.SessionExpiry, uint32(step.Int("expiry", sessionLife))))
	}
	connect.Props = withNumber(connect.Props, mqtt.ReceiveMaximum, step, "receive-maximum")
	connect.Props = withNumber(connect.Props, mqtt.MaximumPacketSize, step, "packet-size")
	connect.Props = withNumber(connect.Props, mqtt.TopicAliasMaximum, step, "aliases")
	if step.Has("will") {
		will := &mqtt.Will{Topic: p.root + step.Text("will"), QoS: mqtt.QoS(step.Int("will-qos", 0)), Retain: step.Has("will-retain")}
		will.Payload = []byte(p.newName())
		if step.Has("will-properties") {
			will.Props = p.properties(will.Payload)
		}
		if step.Has("will-delay") {
			will.Props = amid(will.Props, mqtt.Num(mqtt.WillDelay, uint32(step.Int("will-delay", 0))))
		}
		p.noteRetained(will.Topic, will.Retain)
		connect.Will = will
	}
	return connect
}

// amid puts a property that the broker has to take out between those that it forwards.
func amid(props mqtt.Properties, p mqtt.Property) mqtt.Properties {
	return slices.Insert(slices.Clone(props), len(props)/2, p)
}

// withNumber adds a property if the step has the option for it.
func withNumber(props mqtt.Properties, id mqtt.PropertyID, step history.Step, key string) mqtt.Properties {
	if step.Has(key) {
		return append(props, mqtt.Num(id, uint32(step.Int(key, 0))))
	}
	return props
}

func (c *client) receive(packet mqtt.Packet) {
	switch in := packet.(type) {
	case *mqtt.Pingresp:
		c.answerPings(1)
	case *mqtt.Disconnect:
		c.refusal = in
		return
	case *mqtt.Ack:
		if in.Code.Failed() && (in.Kind == mqtt.PUBACK || in.Kind == mqtt.PUBREC) {
			c.refusal = in
		}
	}
	withheld := packet.Type() == mqtt.PUBREL && c.withholding != "" || packet.Type() == mqtt.PUBLISH && c.withholding == "all"
	if withheld {
		c.withheld = append(c.withheld, packet)
	} else {
		c.reference.Handle(c.reference, packet)
	}
}

// acknowledge catches up with so many packets, and goes on withholding. With 0 it catches up with all, for good.
func (c *client) acknowledge(count int) {
	if count == 0 {
		c.withholding = ""
	}
	if count == 0 || count > len(c.withheld) {
		count = len(c.withheld)
	}
	packets := c.withheld[:count]
	c.withheld = c.withheld[count:]
	for _, packet := range packets {
		if c.online() {
			c.reference.Handle(c.reference, packet)
		}
	}
}

func (c *client) disconnect(withWill, wait bool) {
	goodbye := new(mqtt.Disconnect)
	if c.spellsOut {
		goodbye.Props = mqtt.Properties{mqtt.Text(mqtt.ReasonString, "done"), mqtt.User("k", "v")}
	}
	if withWill {
		goodbye.Code = mqtt.DisconnectWithWill
	}
	c.conn.Send(c.p.version.Encode(goodbye))
	c.conn.Close()
	c.giveUp(wait)
}

func (c *client) breakOff(reset, wait bool) {
	if reset {
		c.conn.Reset()
	} else {
		c.conn.Cut()
	}
	c.giveUp(wait)
}

// giveUp forgets the connection, and may wait a moment for the broker to do so too.
func (c *client) giveUp(wait bool) {
	conn := c.conn
	c.conn = nil
	if wait {
		c.p.Wait(c.p.Quiet(), conn.Finished)
	}
}

// troubled reports whether the broker has refused the client something, or dropped it.
func (c *client) troubled() bool { return c.refusal != nil || c.conn != nil && c.conn.HungUp() }

// endIfTroubled ends the history of a troubled client. A stated or visible limit is no violation.
func (c *client) endIfTroubled() {
	if !c.troubled() {
		return
	}
	p := c.p
	seen, code := "the broker closed the connection", mqtt.Success
	switch refusal := c.refusal.(type) {
	case *mqtt.Disconnect:
		seen, code = p.version.Summary(refusal), refusal.Code
	case *mqtt.Ack:
		seen, code = p.version.Summary(refusal), refusal.Code
	case *mqtt.Suback:
		c.endAsNotGranted(refusal.Codes[0])
	}
	switch {
	case p.demanding && (c.sentLong || p.published > modestBacklog || p.numerous):
		p.NA("%s has met a limit of the broker's: %s", c.name, seen)
	case slices.Contains([]mqtt.Code{mqtt.QuotaExceeded, mqtt.ServerBusy, mqtt.MessageRateTooHigh}, code):
		p.Busy("%s was turned away: %s", c.name, seen)
	case code != mqtt.NotAuthorized && c.refusal != nil && c.refusal.Type() != mqtt.DISCONNECT:
		p.NA("the broker refused a message of %s's, as it may: %s", c.name, seen)
	case code == mqtt.NotAuthorized:
		p.Inconclusive("%s was refused with %s; set fixtures.topic_prefix in a profile to a topic that we may use", c.name, seen)
	}
	f := reports.Failure{Requirement: routed, Impact: reports.Interop, Acceptable: c.name + " served on, as all that it did was legal", Seen: seen}
	if i := slices.IndexFunc(p.requests, func(r *request) bool { return r.from == c && !r.answered }); i >= 0 {
		f.Requirement, f.Acceptable = p.requests[i].requirement, p.requests[i].answer+" for "+c.name
	}
	p.Breach(nil, f)
	p.EndIfBreached()
}
