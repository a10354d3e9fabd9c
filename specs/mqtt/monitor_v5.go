package mqtt

import (
	"math"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
)

// watched5 lists what the rules that are new in 5.0 can pass.
var watched5 = strings.Fields(`MQTT-1.5.5-1 MQTT-2.2.2-1 MQTT-3.1.2-24 MQTT-3.1.2-26 MQTT-3.1.2-27 MQTT-3.1.2-28 MQTT-3.1.2-29
			MQTT-3.1.2-30 MQTT-3.1.3-7 MQTT-3.2.2-8 MQTT-3.2.2-11 MQTT-3.2.2-14 MQTT-3.2.2-15 MQTT-3.2.2-16
			MQTT-3.2.2-17 MQTT-3.2.2-18 MQTT-3.3.2-8 MQTT-3.3.2-9 MQTT-3.3.2-11 MQTT-3.3.2-14 MQTT-3.3.4-7
			MQTT-3.3.4-9 MQTT-3.4.2-1 MQTT-3.5.2-1 MQTT-3.6.2-1 MQTT-3.7.2-1 MQTT-3.11.3-2 MQTT-3.14.0-1
			MQTT-3.14.2-1 MQTT-3.14.2-2 MQTT-3.15.1-1 MQTT-3.15.2-1 MQTT-4.9.0-1 MQTT-4.9.0-2 MQTT-4.12.0-2
			MQTT-4.12.0-3 MQTT-4.12.0-5 MQTT-4.12.0-6 MQTT-4.12.0-7`)

// flow5 is what those rules remember of one connection. They see each legal packet after the shared rules have.
type flow5 struct {
	w *flow
	e *netem.Event
	// lost is set once a packet has left the state unknown.
	lost bool

	connect              mqtt.Properties
	asked, accepted      bool
	answered             bool // a CONNACK of any kind has been sent
	anonymous            bool
	askedAt, acceptedAt  time.Duration
	hasty                bool // the client sent something without waiting for CONNACK
	informed             bool // the client has certainly read the CONNACK
	challenged           bool // the server's AUTH awaits its answer
	ends                 [2]end
	unsubscribes         map[uint16]int // the number of filters in each one that is unanswered
	noProblemInformation bool
}

// end is the limits that bind one side, and its use of them.
type end struct {
	maxSize, maxAlias, maxUnacked, maxQoS uint32
	noRetain                              bool

	aliases map[uint16]bool
	unacked map[uint16]bool
	acked   bool // its first quota has been replenished
}

func limitedBy(props mqtt.Properties) end {
	return end{
		maxSize: props.Num(mqtt.MaximumPacketSize, 0), maxAlias: props.Num(mqtt.TopicAliasMaximum, 0),
		maxUnacked: props.Num(mqtt.ReceiveMaximum, math.MaxUint16), maxQoS: props.Num(mqtt.MaximumQoS, 2),
		noRetain: props.Num(mqtt.RetainAvailable, 1) == 0,
	}
}

func (f *flow5) pass(id string) { f.w.Pass(f.e.From, id) }

func (f *flow5) broken(id string, ok bool) bool { return f.w.Broken(f.e.From, id, ok) }

func (f *flow5) fail(id, acceptable, seen string, args ...any) {
	f.w.Fail(f.e, f.e.From, id, acceptable, seen, args...)
}

// check is for the rules off the path of PUBLISH, where wording a failure in advance costs nothing that matters.
func (f *flow5) check(id string, ok bool, acceptable, seen string, args ...any) {
	if f.broken(id, ok) {
		f.fail(id, acceptable, seen, args...)
	}
}

func (f *flow5) observe(e *netem.Event, packet mqtt.Packet) {
	f.e = e
	if f.lost || !f.w.whole || f.asked == (packet.Type() == mqtt.CONNECT) {
		return
	}
	f.wellFormed(packet)
	f.progress(packet)
	f.size(packet)
	switch p := packet.(type) {
	case *mqtt.Connect:
		f.asked, f.askedAt, f.connect, f.anonymous = true, e.At, p.Props, p.ClientID == ""
		f.ends[codec.Server], f.noProblemInformation = limitedBy(p.Props), p.Props.Num(mqtt.RequestProblemInformation, 1) == 0
	case *mqtt.Connack:
		f.onConnack(p)
	case *mqtt.Publish:
		f.onPublish(p)
	case *mqtt.Ack:
		if sender := &f.ends[e.From.Other()]; p.Kind == mqtt.PUBACK || p.Kind == mqtt.PUBCOMP || p.Kind == mqtt.PUBREC && p.Code.Failed() {
			sender.acked = true
			delete(sender.unacked, p.ID)
		}
	case *mqtt.Unsubscribe:
		if _, reused := f.unsubscribes[p.ID]; reused {
			f.lost = true
		} else if f.unsubscribes == nil {
			f.unsubscribes = map[uint16]int{}
		}
		f.unsubscribes[p.ID] = len(p.Filters)
	case *mqtt.Unsuback:
		if n, ok := f.unsubscribes[p.ID]; ok {
			f.check("MQTT-3.11.3-2", len(p.Codes) == n, "a reason code for each filter", "%d codes for %d filters", len(p.Codes), n)
			delete(f.unsubscribes, p.ID)
		}
	case *mqtt.Disconnect:
		if e.From == codec.Server {
			f.pass("MQTT-3.14.2-2")
			f.check("MQTT-3.14.0-1", f.accepted, "a CONNACK, or a close with no packet", "DISCONNECT with no successful CONNACK before it")
		}
	case *mqtt.Auth:
		f.onAuth(p)
	}
}

// codeRules holds the rule that confines each type to its own reason codes. The decoder finds any breach.
var codeRules = [16]string{
	mqtt.CONNACK: "MQTT-3.2.2-8", mqtt.PUBACK: "MQTT-3.4.2-1", mqtt.PUBREC: "MQTT-3.5.2-1", mqtt.PUBREL: "MQTT-3.6.2-1",
	mqtt.PUBCOMP: "MQTT-3.7.2-1", mqtt.DISCONNECT: "MQTT-3.14.2-1", mqtt.AUTH: "MQTT-3.15.2-1",
}

// wellFormed passes the rules of form whose premise a legal packet meets.
func (f *flow5) wellFormed(p mqtt.Packet) {
	t, props := p.Type(), mqtt.PropsOf(p)
	f.pass("MQTT-1.5.5-1")
	f.pass(codeRules[t])
	if props == nil {
		return
	}
	if optional := codeRules[t] != "" && t != mqtt.CONNACK; len(*props) == 0 && !optional {
		f.pass("MQTT-2.2.2-1")
	}
	if f.noProblemInformation && f.e.From == codec.Server && t != mqtt.PUBLISH && t != mqtt.CONNACK && t != mqtt.DISCONNECT {
		extra := props.Only(mqtt.ReasonString, mqtt.UserProperty)
		f.check("MQTT-3.1.2-29", len(extra) == 0, "no Reason String or User Property, as Request Problem Information is 0", "%v has %v", t, extra)
	}
}

// progress follows whether the client can be held to the CONNACK yet. It need not
// wait for one, so a packet that closely follows the CONNACK may have crossed it.
func (f *flow5) progress(p mqtt.Packet) {
	t := p.Type()
	switch {
	case f.e.From != codec.Client || f.informed || t == mqtt.CONNECT:
	case !f.answered:
		waits := t == mqtt.AUTH || t == mqtt.DISCONNECT
		if f.hasty = f.hasty || !waits; f.connect.Has(mqtt.AuthMethod) {
			f.check("MQTT-3.1.2-30", waits, "only AUTH or DISCONNECT before CONNACK", "%v", t)
		}
	case f.accepted:
		answers := t == mqtt.PUBACK || t == mqtt.PUBREC || t == mqtt.PUBCOMP
		waited := !f.hasty && f.acceptedAt-f.askedAt > f.w.Slack()
		f.informed = answers || waited || f.e.At-f.acceptedAt > f.w.Slack()+crossing
	}
}

// crossing is how long a retransmitted segment may keep a packet on its way.
const crossing = time.Second

// bound reports whether the sender of the current packet knows its limits.
func (f *flow5) bound() bool { return f.e.From == codec.Server || f.informed }

func (f *flow5) onConnack(p *mqtt.Connack) {
	if f.answered {
		return
	}
	f.answered, f.accepted, f.acceptedAt, f.challenged = true, p.Code == mqtt.Success, f.e.At, false
	f.ends[codec.Client] = limitedBy(p.Props)
	method, named := f.connect.Get(mqtt.AuthMethod)
	if !named {
		f.check("MQTT-4.12.0-6", !p.Props.Has(mqtt.AuthMethod), "no Authentication Method, as CONNECT has none", "CONNACK names one")
	}
	if !f.accepted {
		return
	}
	if got, has := p.Props.Get(mqtt.AuthMethod); named {
		f.check("MQTT-4.12.0-5", has && got.Text == method.Text, "the Authentication Method of CONNECT", "CONNACK has %s", codec.Brief(got.Text))
	}
	if f.connect.Num(mqtt.RequestResponseInformation, 0) == 0 {
		f.check("MQTT-3.1.2-28", !p.Props.Has(mqtt.ResponseInformation), "no Response Information, as none was asked for", "CONNACK has it")
	}
	if f.anonymous {
		for _, id := range strings.Fields("MQTT-3.1.3-7 MQTT-3.2.2-16") {
			f.check(id, p.Props.Text(mqtt.AssignedClientID) != "", "an Assigned Client Identifier", "CONNACK has none")
		}
	}
}

func (f *flow5) onAuth(p *mqtt.Auth) {
	f.pass("MQTT-3.15.1-1")
	method, named := f.connect.Get(mqtt.AuthMethod)
	got, has := p.Props.Get(mqtt.AuthMethod)
	rule := [...]string{codec.Client: "MQTT-4.12.0-7", codec.Server: "MQTT-4.12.0-6"}[f.e.From]
	if !named {
		f.fail(rule, "no AUTH, as CONNECT has no Authentication Method", "AUTH")
		f.lost = true
		return
	}
	if f.e.From == codec.Client {
		f.pass(rule)
	}
	// The standard also allows a successful AUTH with nothing in it.
	if rule = "MQTT-4.12.0-5"; p.Code == mqtt.Reauthenticate {
		rule = "MQTT-4.12.1-1"
	}
	if has {
		f.check(rule, got.Text == method.Text, "the Authentication Method of CONNECT", "AUTH has %s", codec.Brief(got.Text))
	}
	continues := p.Code == mqtt.ContinueAuthentication
	switch {
	case f.e.From == codec.Server && !f.answered:
		f.check("MQTT-4.12.0-2", continues, "code 0x18 in an AUTH before CONNACK", "code %v", p.Code)
	case f.e.From == codec.Client && f.challenged:
		f.check("MQTT-4.12.0-3", continues, "code 0x18 in the answer to a challenge", "code %v", p.Code)
	}
	f.challenged = f.e.From == codec.Server && continues
}
