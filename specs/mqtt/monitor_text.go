package mqtt

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
)

// A server only passes a client's text on, so only clients are held to these.
var (
	plainStrings = watches("MQTT-strings-1")
	textPayload  = watches("mqtt5:MQTT-payload-1")
)

// text judges the names in a client's legal packet, and a payload that it labels as text.
func (f *flow) text(e *netem.Event, packet mqtt.Packet) {
	switch p := packet.(type) {
	case *mqtt.Publish:
		f.name(e, "Topic Name", p.Topic)
		f.payload(e, p.Props, p.Payload)
	case *mqtt.Connect:
		f.name(e, "Client Identifier", p.ClientID)
		if p.Will != nil {
			f.name(e, "Will Topic", p.Will.Topic)
			f.payload(e, p.Will.Props, p.Will.Payload)
		}
	case *mqtt.Subscribe:
		for _, s := range p.Filters {
			f.name(e, "Topic Filter", s.Filter)
		}
	}
}

func (f *flow) name(e *netem.Event, field, name string) {
	if f.broken(e.From, plainStrings, !strings.ContainsFunc(name, discouraged)) {
		f.Fail(e, e.From, "MQTT-strings-1", "no control character or noncharacter", "the %s %s", field, codec.Brief(name))
	}
}

func discouraged(r rune) bool {
	return (r < ' ' || r > '~') && (unicode.IsControl(r) || unicode.Is(unicode.Noncharacter_Code_Point, r))
}

func (f *flow) payload(e *netem.Event, props mqtt.Properties, payload []byte) {
	if props.Num(mqtt.PayloadFormat, 0) == 1 && f.broken(e.From, textPayload, utf8.Valid(payload)) {
		f.Fail(e, e.From, "MQTT-payload-1", "UTF-8 under Payload Format Indicator 1", "%d bytes that are not", len(payload))
	}
}
