package histories

import (
	"math"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	simmqtt "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// sessionLife is the Session Expiry Interval of a lasting session, in seconds. It also bounds what a killed run leaves behind.
const sessionLife = 600

// client is a reference client whose connections a history opens and ends.
type client struct {
	p        *player
	name, id string
	version  mqtt.Version

	reference   *simmqtt.Client
	conn        *specs.Mailbox[mqtt.Packet] // nil once we have given the connection up
	wasNameless bool                        // its latest connection was one of 3.1.1 with no identifier
	connected   bool                        // it has had a connection
	expiry      uint32                      // its latest Session Expiry Interval
	lasting     bool                        // the broker may be keeping a session for it

	withholding string            // "", "all" or "pubcomp"
	withheld    []mqtt.Packet     // what the reference client has not been shown, and so has not acknowledged
	unseen      string            // a message at QoS 0 that may not have left yet
	pings       []func()          // what to call for each PINGRESP that is still to come
	releases    map[uint16]func() // and for each PUBREL
	granted     []string          // the filters that the broker has let it subscribe to

	// These are the connection's habits: how it picks packet identifiers, whether it uses the long forms of packets, and the topics of its two aliases.
	ids         string
	spellsOut   bool
	usesAliases bool
	refuses     bool // it answers each message with a failure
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
	reference := simmqtt.NewClient(c.p.Env(), nil, simmqtt.ClientConfig{Version: c.version})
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
		if a, ok := packet.(*mqtt.Ack); ok {
			packet = c.acknowledging(*a)
		}
		if c.spellsOut {
			packet = spelledOut(packet)
		}
		write(r, packet)
	}
	c.reference = reference
}

// acknowledging returns an acknowledgement as the connection gives it, and notes that a PUBREC calls for a PUBREL.
func (c *client) acknowledging(a mqtt.Ack) *mqtt.Ack {
	switch {
	case a.Kind != mqtt.PUBACK && a.Kind != mqtt.PUBREC:
	case c.refuses:
		a.Code = mqtt.UnspecifiedError
		if a.Kind == mqtt.PUBREC {
			delete(c.reference.Received, a.ID)
		}
	case a.Kind == mqtt.PUBREC && c.releases[a.ID] == nil:
		c.releases[a.ID] = c.p.ask(c, c.p.rule("MQTT-4.3.3-1", "MQTT-4.3.3-4"), "a PUBREL")
	}
	return &a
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
	c.conn.Send(c.version.Encode(&mqtt.Pingreq{}))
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
	conn := specs.NewMailbox(p.Session, func(packet []byte) (mqtt.Packet, error) { return c.version.Decode(codec.Server, packet) })
	if c.online() && c.wasNameless { // its identifier will take nothing over
		c.breakOff(false, true)
	}
	c.wasNameless = c.nameless(step) && c.version != mqtt.V5
	c.conn, c.withholding, c.withheld, c.unseen = nil, "", nil, ""
	if c.reference == nil || connect.CleanStart {
		c.start()
		p.requests = slices.DeleteFunc(p.requests, func(r *request) bool { return r.from == c })
	}
	c.lasting = c.lasting || step.Has("lasting")
	c.ids, c.usesAliases, c.aliases = step.Text("ids"), step.Has("uses-aliases"), [2]string{}
	c.spellsOut = step.Has("spells-out")
	c.refuses = step.Has("refuses")
	c.answerPings(len(c.pings))
	for _, released := range c.releases { // the checker knows which deliveries have to go on
		released()
	}
	c.releases = map[uint16]func(){}
	var ack *mqtt.Connack
	conn.Intercept = func(packet mqtt.Packet) bool {
		if first, ok := packet.(*mqtt.Connack); ok && ack == nil {
			ack = first
			if ack.Code == mqtt.Success && !step.Has("silent") {
				c.conn = conn
				c.reference.Attach(conn.Conn, connect, ack)
				if seconds := ack.Props.Num(mqtt.ServerKeepAlive, uint32(connect.KeepAlive)); seconds > 0 {
					p.KeepsAlive(time.Duration(seconds) * time.Second / 2)
				}
			}
		} else if c.conn == conn {
			c.receive(packet)
		}
		return packet.Type() == mqtt.PUBLISH || ack != nil && packet != mqtt.Packet(ack) && packet.Type() != mqtt.DISCONNECT
	}
	answered := c.logIn(conn.Dial(c.name), connect, step)
	if !answered || ack.Code != mqtt.Success {
		c.excuseRefusal(step, connect, ack)
	}
	switch {
	case !answered && conn.Ended():
		p.Busy("a sound CONNECT got no CONNACK: %s", conn.Silence())
	case !answered:
		p.Inconclusive("a sound CONNECT got no CONNACK in %v", p.Patience())
	case ack.Code != mqtt.Success:
		p.Busy("a sound CONNECT got %s", c.version.Explain(mqtt.CONNACK, ack.Code))
	}
	c.lasting = !connect.CleanStart && c.version != mqtt.V5 || ack.Props.Num(mqtt.SessionExpiry, connect.Props.Num(mqtt.SessionExpiry, 0)) > 0
	c.expiry = ack.Props.Num(mqtt.SessionExpiry, connect.Props.Num(mqtt.SessionExpiry, 0))
	c.takeIdentity(step, ack)
	if step.Has("merges") {
		conn.Merge()
	}
	if step.Has("silent") {
		c.fallSilent(conn, ack)
	}
}

func (c *client) connectPacket(step history.Step) *mqtt.Connect {
	p := c.p
	connect := &mqtt.Connect{ClientID: c.id, KeepAlive: p.keepAlive(), CleanStart: !step.Has("lasting") || step.Has("fresh")}
	if step.Has("silent") {
		connect.KeepAlive = briefKeepAlive
	}
	if c.nameless(step) {
		connect.ClientID = ""
	}
	if user := p.Target.Username; user != "" {
		connect.Username = &user
	}
	if password := p.Target.Password; password != "" {
		connect.Password = &password
	}
	if step.Has("lasting") && c.version == mqtt.V5 {
		connect.Props = append(connect.Props, mqtt.Num(mqtt.SessionExpiry, uint32(step.Int("expiry", sessionLife))))
	}
	connect.Props = withNumber(connect.Props, mqtt.ReceiveMaximum, step, "receive-maximum")
	connect.Props = withNumber(connect.Props, mqtt.MaximumPacketSize, step, "packet-size")
	connect.Props = withNumber(connect.Props, mqtt.TopicAliasMaximum, step, "aliases")
	if step.Has("will") {
		will := &mqtt.Will{Topic: p.topicOf(step.Text("will")), QoS: mqtt.QoS(step.Int("will-qos", 0)), Retain: step.Has("will-retain")}
		will.Payload = []byte(p.newName())
		if step.Has("will-properties") {
			will.Props = p.properties(will.Payload)
		}
		if step.Has("will-delay") {
			will.Props = amid(will.Props, mqtt.Num(mqtt.WillDelay, uint32(step.Int("will-delay", 0))))
		}
		if step.Has("will-empty") {
			will.Payload = nil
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
		if released := c.releases[in.ID]; in.Kind == mqtt.PUBREL && released != nil {
			released()
			delete(c.releases, in.ID)
		}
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

func (c *client) disconnect(step history.Step, wait bool) {
	goodbye := new(mqtt.Disconnect)
	if c.spellsOut {
		goodbye.Props = mqtt.Properties{mqtt.Text(mqtt.ReasonString, "done"), mqtt.User("k", "v")}
	}
	if step.Has("expiry") && uint32(step.Int("expiry", 0)) < c.expiry {
		goodbye.Props = withNumber(goodbye.Props, mqtt.SessionExpiry, step, "expiry")
	}
	if step.Has("with-will") {
		goodbye.Code = mqtt.DisconnectWithWill
	}
	conn := c.conn
	conn.Send(c.version.Encode(goodbye))
	if step.Has("lingers") && wait {
		c.conn = nil
		c.expectClose(conn)
	}
	conn.Close()
	c.giveUp(conn, wait)
}

// expectClose leaves it to the broker to close the connection after a DISCONNECT.
func (c *client) expectClose(conn *specs.Mailbox[mqtt.Packet]) {
	const rule = "MQTT-disconnect-1"
	closed := c.p.AwaitOwed(func() (string, int) {
		if conn.Ended() {
			return "", 0
		}
		return rule, 0
	})
	if !closed {
		c.p.Breach(nil, reports.Failure{Requirement: rule, Acceptable: "a close after " + c.name + "'s DISCONNECT", Seen: "the connection stayed open"})
	}
}

func (c *client) breakOff(reset, wait bool) {
	if reset {
		c.conn.Reset()
	} else {
		c.conn.Cut()
	}
	c.giveUp(c.conn, wait)
}

// giveUp forgets the connection, and may wait a moment for the broker to do so too.
func (c *client) giveUp(conn *specs.Mailbox[mqtt.Packet], wait bool) {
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
		seen, code = c.version.Summary(refusal), refusal.Code
	case *mqtt.Ack:
		seen, code = c.version.Summary(refusal), refusal.Code
	case *mqtt.Suback:
		c.endAsNotGranted(refusal.Codes[0])
	}
	switch {
	case p.tryingTopics:
		p.NA("the broker may not take every character in a topic: %s", seen)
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
