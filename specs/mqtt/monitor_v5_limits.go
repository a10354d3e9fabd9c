package mqtt

import (
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// limitRules holds the numbers of the rules that keep each side to the other's limits.
var limitRules = [2]struct {
	size, noAlias, unacked string
	alias                  []string
}{
	codec.Client: {"MQTT-3.2.2-15", "MQTT-3.2.2-18", "MQTT-3.3.4-7", strings.Fields("MQTT-3.2.2-17 MQTT-3.3.2-9")},
	codec.Server: {"MQTT-3.1.2-24", "MQTT-3.1.2-27", "MQTT-3.3.4-9", strings.Fields("MQTT-3.1.2-26 MQTT-3.3.2-11")},
}

// remarks are the properties that a sender leaves out to keep a packet within the Maximum Packet Size.
var remarks = [2]mqtt.PropertyID{mqtt.ReasonString, mqtt.UserProperty}

// remarkRules holds the rule that says so for each type and each of the remarks.
var remarkRules = [16][]string{
	mqtt.CONNACK: strings.Fields("MQTT-3.2.2-19 MQTT-3.2.2-20"), mqtt.PUBACK: strings.Fields("MQTT-3.4.2-2 MQTT-3.4.2-3"), mqtt.PUBREC: strings.Fields("MQTT-3.5.2-2 MQTT-3.5.2-3"),
	mqtt.PUBREL: strings.Fields("MQTT-3.6.2-2 MQTT-3.6.2-3"), mqtt.PUBCOMP: strings.Fields("MQTT-3.7.2-2 MQTT-3.7.2-3"), mqtt.SUBACK: strings.Fields("MQTT-3.9.2-1 MQTT-3.9.2-2"),
	mqtt.UNSUBACK: strings.Fields("MQTT-3.11.2-1 MQTT-3.11.2-2"), mqtt.DISCONNECT: strings.Fields("MQTT-3.14.2-3 MQTT-3.14.2-4"), mqtt.AUTH: strings.Fields("MQTT-3.15.2-2 MQTT-3.15.2-3"),
}

func (f *flow5) size(p mqtt.Packet) {
	limit, rule := f.ends[f.e.From].maxSize, limitRules[f.e.From].size
	if limit == 0 || !f.bound() || !f.broken(rule, uint64(len(f.e.Data)) <= uint64(limit)) {
		return
	}
	acceptable := fmt.Sprintf("no packet over the Maximum Packet Size of %d bytes", limit)
	f.fail(rule, acceptable, "a %v of %d bytes", p.Type(), len(f.e.Data))
	for i, rule := range remarkRules[p.Type()] {
		if mqtt.PropsOf(p).Has(remarks[i]) {
			f.fail(rule, acceptable, "a %v of %d bytes, with a %v", p.Type(), len(f.e.Data), remarks[i])
		}
	}
}

func (f *flow5) onPublish(p *mqtt.Publish) {
	own := &f.ends[f.e.From]
	if p.Props.Has(mqtt.ResponseTopic) {
		f.pass("MQTT-3.3.2-14")
	}
	f.alias(own, p)
	if !f.bound() {
		return
	}
	if own.maxQoS < 2 && f.broken("MQTT-3.2.2-11", uint32(p.QoS) <= own.maxQoS) {
		f.fail("MQTT-3.2.2-11", fmt.Sprintf("no PUBLISH above the Maximum QoS of %d", own.maxQoS), "one at QoS %d", p.QoS)
	}
	if own.noRetain && f.broken("MQTT-3.2.2-14", !p.Retain) {
		f.fail("MQTT-3.2.2-14", "RETAIN 0, as Retain Available is 0", "RETAIN 1")
	}
	if p.QoS > mqtt.QoS0 {
		f.quota(own, p.ID)
	}
}

func (f *flow5) alias(own *end, p *mqtt.Publish) {
	alias, rules := p.Props.Num(mqtt.TopicAlias, 0), &limitRules[f.e.From]
	switch {
	case !f.bound():
	case own.maxAlias == 0:
		if f.broken(rules.noAlias, alias == 0) {
			f.fail(rules.noAlias, "no Topic Alias, as the Topic Alias Maximum is absent or 0", "alias %d", alias)
		}
	case alias > 0:
		for _, rule := range rules.alias {
			if f.broken(rule, alias <= own.maxAlias) {
				f.fail(rule, fmt.Sprintf("no alias above the Topic Alias Maximum of %d", own.maxAlias), "alias %d", alias)
			}
		}
	}
	if alias == 0 || !f.accepted {
		f.lost = f.lost || alias > 0 // CONNACK starts the client's table afresh
		return
	}
	f.pass("MQTT-3.3.2-8")
	if own.aliases == nil {
		own.aliases = map[uint16]bool{}
	}
	if p.Topic == "" && !own.aliases[uint16(alias)] {
		rule, seen := mqtt.V5.GeneralRule(), fmt.Sprintf("%d stands alone, and was not set on this connection", alias)
		f.w.Illegal(f.e, &codec.Error{Rule: rule, Field: "Topic Alias", Reason: seen})
		f.w.arm(f.e, rule, "the alias "+seen)
	}
	own.aliases[uint16(alias)] = true
}

// quota counts an acknowledgement from when it was sent, so a sender is never blamed for one that is on its way.
func (f *flow5) quota(own *end, id uint16) {
	if own.unacked == nil {
		own.unacked = map[uint16]bool{}
	}
	own.unacked[id] = true
	n := uint32(len(own.unacked))
	if n < own.maxUnacked {
		return
	}
	rules := []string{limitRules[f.e.From].unacked, "MQTT-4.9.0-2", "MQTT-4.9.0-1"}
	if own.acked {
		rules = rules[:2]
	}
	for _, rule := range rules {
		if f.broken(rule, n == own.maxUnacked) {
			f.fail(rule, fmt.Sprintf("at most the Receive Maximum of %d messages unacknowledged", own.maxUnacked), "%d at once", n)
		}
	}
}
