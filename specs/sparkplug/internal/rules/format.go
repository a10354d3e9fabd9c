package rules

import (
	"cmp"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
)

// Format is Sparkplug's wire format, and also refuses a message that breaks a rule by itself.
var Format codec.Format = strict{sp.Format}

type strict struct{ sp.Wire }

func (f strict) Dissect(from codec.Side, packet []byte) (codec.Dissection, error) {
	d, _ := f.Wire.Dissect(from, packet) // Check finds any such fault too, and names its rule
	return d, Check(from, packet)
}

func (f strict) Recode(from codec.Side, packet []byte) ([]byte, error) {
	if err := Check(from, packet); err != nil {
		return nil, err
	}
	return f.Wire.Recode(from, packet)
}

// Check returns a packet's first fault: in MQTT, against our own limits, or against a rule that is more than advice.
func Check(from codec.Side, packet []byte) error {
	carrier, carrierErr := sp.VersionOf(from, packet).Decode(from, packet)
	var err error
	in := Inspector{Broken: func(r *Rule, field, reason string) {
		if err == nil && !r.advice {
			err = &codec.Error{Rule: r.IDs[0], Field: field, Reason: reason}
		}
	}}
	switch p := carrier.(type) {
	case *mqtt.Publish:
		in.Publish(from, p)
	case *mqtt.Connect:
		if role := sp.RoleOf(p); role != 0 {
			in.Connect(p, role)
		}
	}
	return cmp.Or(carrierErr, in.message.Limit, err)
}
