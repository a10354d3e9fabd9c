package mqtt

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
)

// closeGrace is how long a side may go on answering before its close over an illegal packet takes effect.
const closeGrace = time.Second

// breach is a packet that its receiver must refuse by closing. Only an answer to
// that packet or to a later one proves that the receiver has read it and gone on.
type breach struct {
	id, duty string
	what     string
	at       time.Duration
	// excusable is set where declining the one request is a fair reading of the standard.
	excusable bool
	own       answer
	field     string
	nameless  bool // a CONNECT for a kept session with no identifier, whatever else is wrong with it

	earlierPings int      // answers to these prove nothing
	earlier      []answer // nor to these
	later        []answer
	served       string // the first proof
	servedAt     time.Duration
	frame        int
	reported     bool
}

// answer identifies the packet that answers a request.
type answer struct {
	t  mqtt.Type
	id uint16
}

// maxProofs bounds the requests that are remembered around a breach. With more before it, only a ping can prove anything.
const maxProofs = 32

// answerOwed returns what would answer a packet, read loosely since it may be illegal.
func answerOwed(packet []byte) (a answer) {
	r := codec.Reader{Data: mqtt.Body(packet)}
	switch t := mqtt.TypeOf(packet); t {
	case mqtt.CONNECT, mqtt.PINGREQ:
		return answer{t: t + 1}
	case mqtt.PUBLISH:
		qos := mqtt.QoS(packet[0] >> 1 & 3)
		if qos == mqtt.QoS0 {
			return answer{}
		}
		r.Bytes("", int(r.Uint16("")))
		a.t = answerTo(qos)
	case mqtt.PUBREL, mqtt.SUBSCRIBE, mqtt.UNSUBSCRIBE:
		a.t = t + 1
	default:
		return answer{}
	}
	a.id = r.Uint16("")
	return a
}

// asked notes a request that was sent with the breach or after it.
func (b *breach) asked(packet []byte) {
	a := answerOwed(packet)
	if crowded := len(b.earlier) > maxProofs; a.t == 0 || crowded && a.t != mqtt.PINGRESP {
		return
	}
	if len(b.later) < maxProofs && !slices.Contains(b.earlier, a) && !slices.Contains(b.later, a) {
		b.later = append(b.later, a)
	}
}

// mirroredBy reports whether an ill-formed packet is only the answer, with no code, to a request in which no filter could be read.
func (b *breach) mirroredBy(packet mqtt.Packet) bool {
	switch p := packet.(type) {
	case *mqtt.Suback:
		return len(p.Codes) == 0 && b.own == answer{mqtt.SUBACK, p.ID}
	case *mqtt.Unsuback:
		return len(p.Codes) == 0 && b.own == answer{mqtt.UNSUBACK, p.ID}
	}
	return false
}

// selfEnforcing are the rules that carry their own duty to close.
var selfEnforcing = catches(`MQTT-3.1.0-2 MQTT-3.6.1-1 MQTT-3.8.1-1 MQTT-3.10.1-1 MQTT-3.14.1-1 MQTT-6.0.0-1 mqtt311:MQTT-1.5.3-1
			mqtt311:MQTT-1.5.3-2 mqtt311:MQTT-3.1.2-3 mqtt311:MQTT-3.3.1-4 mqtt311:MQTT-3.8.3-4 mqtt5:MQTT-3.1.2-1 mqtt5:MQTT-3.15.1-1`)

// sendersOnly are the rules whose breach the standard calls neither a Malformed Packet nor a Protocol Error, and which do the receiver no harm.
var sendersOnly = catches("mqtt5:MQTT-1.5.5-1 mqtt5:MQTT-3.3.2-14")

// topicSyntax are the rules whose breach a receiver may also meet by declining the request.
var topicSyntax = catches("MQTT-4.7.1-2 MQTT-4.7.3-1 mqtt311:MQTT-4.7.1-3 mqtt5:MQTT-3.3.2-2 mqtt5:MQTT-4.7.1-1 mqtt5:MQTT-4.8.2-1 mqtt5:MQTT-4.8.2-2")

// duty returns the requirement that makes the receiver of a packet close over the breach of rule id, or "".
func (f *flow) duty(e *netem.Event, id string) string {
	v := f.m.v
	switch {
	case v == mqtt.V5 && e.From == codec.Server && !slices.Contains([]string{"MQTT-3.14.1-1", "MQTT-3.15.1-1", "MQTT-6.0.0-1"}, id):
		return "" // for a 5.0 client it is a SHOULD, with no number
	case slices.Contains(sendersOnly.in(v), id):
		return ""
	case slices.Contains(selfEnforcing.in(v), id):
		return id
	case id == "MQTT-2.2.2-1" && v != mqtt.V5:
		return "MQTT-2.2.2-2"
	case id == "MQTT-3.1.3-7" && v != mqtt.V5:
		return "MQTT-3.1.3-8"
	case mqtt.TypeOf(e.Data) == mqtt.CONNECT && f.connect == nil && e.From == codec.Client:
		return "MQTT-3.1.4-1"
	}
	return v.GeneralRule()
}

func (f *flow) illegal(e *netem.Event, partial mqtt.Packet, err error) {
	cause, ok := errors.AsType[*codec.Error](err)
	if !ok {
		f.doubt()
		return
	}
	// A server that could not read the CONNECT may not know which version to refuse it in.
	if e.From == codec.Server && f.connect == nil && mqtt.TypeOf(e.Data) == mqtt.CONNACK && len(e.Data) == 4 && e.Data[3] != 0 && f.version == mqtt.V5 {
		return
	}
	f.Illegal(e, err)
	if b := f.arm(e, cause.Rule, cause.Field+": "+cause.Reason); b != nil {
		c, isConnect := partial.(*mqtt.Connect)
		b.field, b.nameless = cause.Field, isConnect && c.ClientID == "" && !c.CleanStart
	}
}

// breachOf blames the sender of e for breaking requirement id, and then its receiver if that provably goes on serving.
func (f *flow) breachOf(e *netem.Event, id, acceptable, seen string, args ...any) {
	f.Fail(e, e.From, id, acceptable, seen, args...)
	f.arm(e, id, fmt.Sprintf(seen, args...))
}

func (f *flow) breach(e *netem.Event, r *rule, acceptable, seen string, args ...any) {
	f.breachOf(e, r.in(f.m.v)[0], acceptable, seen, args...)
}

func (f *flow) arm(e *netem.Event, id, what string) *breach {
	defer f.doubt()
	me, duty := &f.sides[e.From], f.duty(e, id)
	if me.breach != nil || duty == "" || me.left || !f.whole || f.version == mqtt.V31 {
		return nil
	}
	b := &breach{
		id: id, duty: duty, what: fmt.Sprintf("%v (%s)", mqtt.TypeOf(e.Data), what), at: e.At,
		excusable: slices.Contains(topicSyntax.in(f.m.v), id), own: answerOwed(e.Data),
	}
	if e.From == codec.Client {
		b.earlierPings = f.pings
		if f.connect != nil && f.connack == nil {
			b.earlier = append(b.earlier, answer{t: mqtt.CONNACK})
		}
		for id, r := range f.requests {
			b.earlier = append(b.earlier, answer{r.answer, id})
		}
	}
	for id := range f.ledger.sent[e.From].flying {
		b.earlier = append(b.earlier, answer{mqtt.PUBACK, id}, answer{mqtt.PUBREC, id}, answer{mqtt.PUBCOMP, id})
	}
	if len(b.earlier) > maxProofs {
		b.earlier = slices.Clone(b.earlier[:maxProofs+1])
	}
	b.asked(e.Data)
	me.breach = b
	return b
}

// answered weighs a packet from the side that was sent a breach.
func (f *flow) answered(e *netem.Event, b *breach, p mqtt.Packet) {
	a := answer{p.Type(), mqtt.IDOf(p)}
	if a.t == mqtt.PINGRESP && b.earlierPings > 0 {
		b.earlierPings--
		return
	}
	if !slices.Contains(b.later, a) {
		return
	}
	ack, isConnack := p.(*mqtt.Connack)
	switch {
	case isConnack && ack.Code != mqtt.Success:
		f.sides[codec.Client].breach = nil
		if a == b.own && f.connect == nil && !mayRefuse(b, ack.Code) {
			f.fail(e, noConnackIfMalformed, "a close with no CONNACK after an illegal "+b.what, "%s", f.version.Summary(p))
		}
	case a == b.own && b.excusable && declines(p):
		f.sides[e.From.Other()].breach = nil
	default:
		if b.served == "" {
			b.served, b.servedAt, b.frame = f.version.Summary(p), e.At, e.Frame
		}
		if isConnack || e.At-b.servedAt > closeGrace+f.Slack() {
			f.unenforced(e, e.From, b)
		}
	}
}

// mayRefuse reports whether 3.1.1 has this return code for what was wrong with a CONNECT.
func mayRefuse(b *breach, code mqtt.Code) bool {
	switch {
	case b.id == "MQTT-3.1.3-7", code == mqtt.RefusedUnavailable:
		return true
	case strings.HasPrefix(b.id, "MQTT-4.7."): // what a Will Topic may be is no part of section 3.1
		return true
	case code == mqtt.RefusedIdentifier:
		return b.nameless || b.field == "Client Identifier" && strings.HasPrefix(b.id, "MQTT-1.5.3-")
	}
	return code == mqtt.RefusedCredentials && (strings.HasPrefix(b.field, "User Name") || strings.HasPrefix(b.field, "Password"))
}

// declines reports whether an acknowledgement turns down some of its request.
func declines(packet mqtt.Packet) bool {
	switch p := packet.(type) {
	case *mqtt.Ack:
		return p.Code.Failed()
	case *mqtt.Suback:
		return slices.ContainsFunc(p.Codes, mqtt.Code.Failed)
	case *mqtt.Unsuback:
		return slices.ContainsFunc(p.Codes, mqtt.Code.Failed)
	}
	return false
}

func (f *flow) unenforced(e *netem.Event, side codec.Side, b *breach) {
	if !b.reported {
		b.reported = true
		proof := &netem.Event{Flow: e.Flow, At: b.servedAt, Frame: b.frame}
		f.Unenforced(proof, side, b.duty, b.id, "a close after an illegal "+b.what, "it went on serving, and sent %s", b.served)
	}
}

// answersNothing reports whether a packet acknowledges the identifier 0, which no legal request has.
func answersNothing(packet []byte) bool {
	t, r := mqtt.TypeOf(packet), codec.Reader{Data: mqtt.Body(packet)}
	return (t >= mqtt.PUBACK && t <= mqtt.PUBCOMP || t == mqtt.SUBACK || t == mqtt.UNSUBACK) && r.Uint16("Packet Identifier") == 0
}
