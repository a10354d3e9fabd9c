package mqtt

import (
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
)

// rule is the requirements that the monitor judges as one, by their ids in 3.1.1 and in 5.0.
type rule struct {
	index   int
	ids     [2][]string
	watched bool // it can pass
}

const maxRules = 64

var rules []*rule

// watches declares a rule that the monitor can pass or fail, and catches one that it can only fail.
func watches(written string) *rule {
	added := catches(written)
	added.watched = true
	return added
}

func catches(written string) *rule {
	rules = append(rules, &rule{index: len(rules), ids: [2][]string{idsIn(mqtt.V311, written), idsIn(mqtt.V5, written)}})
	return rules[len(rules)-1]
}

// idsIn returns a version's own among some ids that are written as specs cite them.
func idsIn(v mqtt.Version, written string) (ids []string) {
	for id := range strings.FieldsSeq(written) {
		if id = strings.TrimPrefix(id, suiteName(v)+":"); !strings.Contains(id, ":") {
			ids = append(ids, id)
		}
	}
	return ids
}

func (r *rule) in(v mqtt.Version) []string {
	if v == mqtt.V5 {
		return r.ids[1]
	}
	return r.ids[0]
}

var (
	connectFirst           = watches("MQTT-3.1.0-1")
	oneConnect             = catches("MQTT-3.1.0-2")
	connackFirst           = watches("MQTT-3.2.0-1")
	oneConnack             = catches("mqtt311:MQTT-4.8.0-1 mqtt5:MQTT-3.2.0-2")
	cleanIsAbsent          = watches("mqtt311:MQTT-3.2.2-1 mqtt5:MQTT-3.2.2-2")
	closesAfterRefusal     = watches("mqtt311:MQTT-3.2.2-5 mqtt5:MQTT-3.2.2-7")
	noConnackIfMalformed   = catches("mqtt311:MQTT-3.1.4-1")
	nothingAfterDisconnect = watches("mqtt311:MQTT-3.14.4-2 mqtt5:MQTT-3.14.4-1")

	binaryFrames       = watches("MQTT-6.0.0-1")
	offersSubprotocol  = watches("MQTT-6.0.0-3")
	selectsSubprotocol = watches("MQTT-6.0.0-4")

	unusedID             = [2]*rule{codec.Client: watches("mqtt311:MQTT-2.3.1-2 mqtt5:MQTT-2.2.1-3"), codec.Server: watches("mqtt311:MQTT-2.3.1-4 mqtt5:MQTT-2.2.1-4")}
	unusedIDAt           = [3]*rule{1: watches("MQTT-4.3.2-1"), 2: watches("MQTT-4.3.3-1")}
	firstWithNoDup       = [3]*rule{1: watches("mqtt311:MQTT-4.3.2-1 mqtt5:MQTT-4.3.2-2"), 2: watches("mqtt311:MQTT-4.3.3-1 mqtt5:MQTT-4.3.3-2")}
	resentWithDup        = watches("MQTT-3.3.1-1")
	resentInOrder        = watches("MQTT-4.6.0-1")
	resentOnlyOnResume   = catches("mqtt5:MQTT-4.4.0-1")
	noPublishAfterPubrel = catches("mqtt311:MQTT-4.3.3-1 mqtt5:MQTT-4.3.3-6")
	pubrelAfterPubrec    = watches("mqtt311:MQTT-4.3.3-1 mqtt5:MQTT-4.3.3-4")
	ackHasID             = watches("mqtt311:MQTT-2.3.1-6 mqtt5:MQTT-2.2.1-5")
	ackFitsQoS           = watches("MQTT-3.3.4-1")
	ackInOrder           = [...]*rule{mqtt.PUBACK: watches("MQTT-4.6.0-2"), mqtt.PUBREC: watches("MQTT-4.6.0-3"), mqtt.PUBREL: watches("MQTT-4.6.0-4")}

	replyHasID    = [...]*rule{mqtt.SUBACK: watches("MQTT-3.8.4-2 mqtt311:MQTT-2.3.1-7 mqtt5:MQTT-2.2.1-6"), mqtt.UNSUBACK: watches("mqtt311:MQTT-2.3.1-7 mqtt311:MQTT-3.10.4-4 mqtt5:MQTT-2.2.1-6")}
	codePerFilter = [...]*rule{mqtt.SUBACK: watches("mqtt311:MQTT-3.8.4-5 mqtt5:MQTT-3.8.4-6"), mqtt.UNSUBACK: catches("mqtt5:MQTT-3.11.3-2")}
	grantsNoMore  = watches("mqtt311:MQTT-3.8.4-5 mqtt5:MQTT-3.8.4-7")
)

// What a packet has shown its sender to keep to, by being legal.
var (
	formOfAny       = watches("mqtt311:MQTT-2.2.2-1 mqtt5:MQTT-2.1.3-1")
	formOfConnect   = watches("MQTT-3.1.2-3 MQTT-3.1.3-3 mqtt311:MQTT-1.5.3-1 mqtt311:MQTT-1.5.3-2 mqtt5:MQTT-1.5.4-1 mqtt5:MQTT-1.5.4-2")
	formOfWill      = watches("MQTT-3.1.2-9 mqtt311:MQTT-3.1.2-14 mqtt5:MQTT-3.1.2-12")
	formOfNoWill    = watches("MQTT-3.1.2-13 mqtt311:MQTT-3.1.2-15 mqtt5:MQTT-3.1.2-11")
	formOfLogin     = [2]*rule{watches("mqtt311:MQTT-3.1.2-18 mqtt311:MQTT-3.1.2-22 mqtt5:MQTT-3.1.2-16"), watches("mqtt311:MQTT-3.1.2-19 mqtt5:MQTT-3.1.2-17")}
	formOfPassword  = [2]*rule{watches("mqtt311:MQTT-3.1.2-20 mqtt5:MQTT-3.1.2-18"), watches("mqtt311:MQTT-3.1.2-21 mqtt5:MQTT-3.1.2-19")}
	formOfEmptyID   = watches("mqtt311:MQTT-3.1.3-7")
	formOfConnack   = watches("mqtt311:MQTT-acknowledge-flags-1 mqtt5:MQTT-3.2.2-1")
	formOfRefusal   = watches("MQTT-3.2.2-6 mqtt311:MQTT-3.2.2-4")
	formOfPublish   = watches("MQTT-3.3.1-4 MQTT-3.3.2-1 MQTT-3.3.2-2 MQTT-4.7.3-1")
	formOfQoS0      = watches("MQTT-3.3.1-2")
	formOfID        = [2]*rule{codec.Client: watches("mqtt311:MQTT-2.3.1-1 mqtt5:MQTT-2.2.1-3"), codec.Server: watches("mqtt311:MQTT-2.3.1-1 mqtt5:MQTT-2.2.1-4")}
	formOfOtherType = [16]*rule{
		mqtt.PUBREL:      watches("MQTT-3.6.1-1"),
		mqtt.SUBSCRIBE:   watches("MQTT-3.8.1-1 MQTT-3.8.3-1 mqtt311:MQTT-3.8.3-3 mqtt311:MQTT-3.8.3-4 mqtt5:MQTT-3.8.3-2 mqtt5:MQTT-3.8.3-5"),
		mqtt.SUBACK:      watches("MQTT-3.9.3-2"),
		mqtt.UNSUBSCRIBE: watches("MQTT-3.10.1-1 MQTT-3.10.3-1 MQTT-3.10.3-2"),
		mqtt.DISCONNECT:  watches("MQTT-3.14.1-1"),
	}
)

// watched returns the requirements that the shared rules can pass.
func watched(v mqtt.Version) (ids []string) {
	for _, r := range rules {
		if r.watched {
			ids = append(ids, r.in(v)...)
		}
	}
	return ids
}

func (f *flow) wellFormed(from codec.Side, packet mqtt.Packet) {
	switch p := packet.(type) {
	case *mqtt.Publish:
		f.pass(from, formOfPublish)
		if p.QoS == mqtt.QoS0 {
			f.pass(from, formOfQoS0)
		} else {
			f.pass(from, formOfID[from])
		}
		return
	case *mqtt.Connect:
		f.wellFormedConnect(p)
	case *mqtt.Connack:
		f.pass(from, formOfConnack)
		if p.Code != mqtt.Success {
			f.pass(from, formOfRefusal)
		}
	default:
		if r := formOfOtherType[p.Type()]; r != nil {
			f.pass(from, r)
		}
	}
	f.pass(from, formOfAny)
}

func (f *flow) wellFormedConnect(p *mqtt.Connect) {
	will := formOfNoWill
	if p.Will != nil {
		will = formOfWill
	}
	for _, r := range []*rule{formOfConnect, will, formOfLogin[bit(p.Username != nil)], formOfPassword[bit(p.Password != nil)]} {
		f.pass(codec.Client, r)
	}
	if p.ClientID == "" {
		f.pass(codec.Client, formOfEmptyID)
	}
}

func (f *flow) pass(side codec.Side, r *rule) {
	if passed := &f.m.passed[side][r.index]; !*passed {
		*passed = true
		for _, id := range r.in(f.m.v) {
			f.Pass(side, id)
		}
	}
}

// broken is [specs.Watch.Broken] for a rule.
func (f *flow) broken(side codec.Side, r *rule, ok bool) bool {
	if ok {
		f.pass(side, r)
	}
	return !ok
}

// fail blames the sender of e.
func (f *flow) fail(e *netem.Event, r *rule, acceptable, seen string, args ...any) {
	for _, id := range r.in(f.m.v) {
		f.Fail(e, e.From, id, acceptable, seen, args...)
	}
	if e.From == codec.Client && r != offersSubprotocol {
		f.abandon("a client has broken a rule")
	}
}
