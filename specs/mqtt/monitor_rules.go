package mqtt

import (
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
func watches(r Rules) *rule {
	added := catches(r)
	added.watched = true
	return added
}

func catches(r Rules) *rule {
	rules = append(rules, &rule{index: len(rules), ids: [2][]string{r.In(mqtt.V311), r.In(mqtt.V5)}})
	return rules[len(rules)-1]
}

func (r *rule) in(v mqtt.Version) []string {
	if v == mqtt.V5 {
		return r.ids[1]
	}
	return r.ids[0]
}

var (
	connectFirst           = watches("3.1.0-1")
	oneConnect             = catches("3.1.0-2")
	connackFirst           = watches("3.2.0-1")
	oneConnack             = catches("4.8.0-1 | 3.2.0-2")
	cleanIsAbsent          = watches("3.2.2-1 | 3.2.2-2")
	closesAfterRefusal     = watches("3.2.2-5 | 3.2.2-7")
	noConnackIfMalformed   = catches("3.1.4-1 |")
	nothingAfterDisconnect = watches("3.14.4-2 | 3.14.4-1")

	binaryFrames       = watches("6.0.0-1")
	offersSubprotocol  = watches("6.0.0-3")
	selectsSubprotocol = watches("6.0.0-4")

	unusedID             = [2]*rule{codec.Client: watches("2.3.1-2 | 2.2.1-3"), codec.Server: watches("2.3.1-4 | 2.2.1-4")}
	unusedIDAt           = [3]*rule{1: watches("4.3.2-1"), 2: watches("4.3.3-1")}
	firstWithNoDup       = [3]*rule{1: watches("4.3.2-1 | 4.3.2-2"), 2: watches("4.3.3-1 | 4.3.3-2")}
	resentWithDup        = watches("3.3.1-1")
	resentInOrder        = watches("4.6.0-1")
	resentOnlyOnResume   = catches("| 4.4.0-1")
	noPublishAfterPubrel = catches("4.3.3-1 | 4.3.3-6")
	pubrelAfterPubrec    = watches("4.3.3-1 | 4.3.3-4")
	ackHasID             = watches("2.3.1-6 | 2.2.1-5")
	ackFitsQoS           = watches("3.3.4-1")
	ackInOrder           = [...]*rule{mqtt.PUBACK: watches("4.6.0-2"), mqtt.PUBREC: watches("4.6.0-3"), mqtt.PUBREL: watches("4.6.0-4")}

	replyHasID    = [...]*rule{mqtt.SUBACK: watches("2.3.1-7 3.8.4-2 | 2.2.1-6 3.8.4-2"), mqtt.UNSUBACK: watches("2.3.1-7 3.10.4-4 | 2.2.1-6")}
	codePerFilter = [...]*rule{mqtt.SUBACK: watches("3.8.4-5 | 3.8.4-6"), mqtt.UNSUBACK: catches("| 3.11.3-2")}
	grantsNoMore  = watches("3.8.4-5 | 3.8.4-7")
)

// What a packet has shown its sender to keep to, by being legal.
var (
	formOfAny       = watches("2.2.2-1 | 2.1.3-1")
	formOfConnect   = watches("1.5.3-1 1.5.3-2 3.1.2-3 3.1.3-3 | 1.5.4-1 1.5.4-2 3.1.2-3 3.1.3-3")
	formOfWill      = watches("3.1.2-9 3.1.2-14 | 3.1.2-9 3.1.2-12")
	formOfNoWill    = watches("3.1.2-13 3.1.2-15 | 3.1.2-11 3.1.2-13")
	formOfLogin     = [2]*rule{watches("3.1.2-18 3.1.2-22 | 3.1.2-16"), watches("3.1.2-19 | 3.1.2-17")}
	formOfPassword  = [2]*rule{watches("3.1.2-20 | 3.1.2-18"), watches("3.1.2-21 | 3.1.2-19")}
	formOfEmptyID   = watches("3.1.3-7 |")
	formOfConnack   = watches("| 3.2.2-1")
	formOfRefusal   = watches("3.2.2-4 3.2.2-6 | 3.2.2-6")
	formOfPublish   = watches("3.3.1-4 3.3.2-1 3.3.2-2 4.7.3-1")
	formOfQoS0      = watches("3.3.1-2")
	formOfID        = [2]*rule{codec.Client: watches("2.3.1-1 | 2.2.1-3"), codec.Server: watches("2.3.1-1 | 2.2.1-4")}
	formOfOtherType = [16]*rule{
		mqtt.PUBREL:      watches("3.6.1-1"),
		mqtt.SUBSCRIBE:   watches("3.8.1-1 3.8.3-1 3.8.3-3 3.8.3-4 | 3.8.1-1 3.8.3-1 3.8.3-2 3.8.3-5"),
		mqtt.SUBACK:      watches("3.9.3-2"),
		mqtt.UNSUBSCRIBE: watches("3.10.1-1 3.10.3-1 3.10.3-2"),
		mqtt.DISCONNECT:  watches("3.14.1-1"),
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

func (f *Flow) wellFormed(from codec.Side, packet mqtt.Packet) {
	switch p := packet.(type) {
	case *mqtt.Publish:
		if f.pass(from, formOfPublish); p.QoS == mqtt.QoS0 {
			f.pass(from, formOfQoS0)
		} else {
			f.pass(from, formOfID[from])
		}
		return
	case *mqtt.Connect:
		f.wellFormedConnect(p)
	case *mqtt.Connack:
		if f.pass(from, formOfConnack); p.Code != mqtt.Success {
			f.pass(from, formOfRefusal)
		}
	default:
		if r := formOfOtherType[p.Type()]; r != nil {
			f.pass(from, r)
		}
	}
	f.pass(from, formOfAny)
}

func (f *Flow) wellFormedConnect(p *mqtt.Connect) {
	given := func(field *string) int {
		if field == nil {
			return 0
		}
		return 1
	}
	will := formOfNoWill
	if p.Will != nil {
		will = formOfWill
	}
	for _, r := range []*rule{formOfConnect, will, formOfLogin[given(p.Username)], formOfPassword[given(p.Password)]} {
		f.pass(codec.Client, r)
	}
	if p.ClientID == "" {
		f.pass(codec.Client, formOfEmptyID)
	}
}

func (f *Flow) pass(side codec.Side, r *rule) {
	if passed := &f.m.passed[side][r.index]; !*passed {
		*passed = true
		for _, id := range r.in(f.m.v) {
			f.Pass(side, id)
		}
	}
}

// broken is [specs.Watch.Broken] for a rule.
func (f *Flow) broken(side codec.Side, r *rule, ok bool) bool {
	if ok {
		f.pass(side, r)
	}
	return !ok
}

// fail blames the sender of e.
func (f *Flow) fail(e *netem.Event, r *rule, acceptable, seen string, args ...any) {
	for _, id := range r.in(f.m.v) {
		f.Fail(e, e.From, id, acceptable, seen, args...)
	}
}
