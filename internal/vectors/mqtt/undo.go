package mqtt

import (
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/vectors"
)

// Undo tidies up after the fuzzer. A clean connection ends a session and brings its will forward, and then clears what was retained.
func (g Generator) Undo(env vectors.Env, packets [][]byte) ([]vectors.Step, bool) {
	if len(packets) == 0 {
		return nil, true
	}
	// The first packet may name another version than the generator's.
	first, _ := g.Version.Decode(client, packets[0])
	connect, isConnect := first.(*mqtt.Connect)
	v := g.Version
	if !isConnect {
		connect = &mqtt.Connect{CleanStart: true}
	} else if connect.Version == mqtt.V311 || connect.Version == mqtt.V5 {
		v = connect.Version
	}
	lasts, retained := leftBy(v, packets)
	if !lasts && len(retained) == 0 {
		return nil, true
	}
	clean := &mqtt.Connect{ClientID: connect.ClientID, CleanStart: true}
	if !isConnect {
		clean.ClientID = env.Prefix
	}
	if env.Username != "" || env.Password != "" {
		clean.Username, clean.Password = &env.Username, &env.Password
	}
	ours := strings.Contains(clean.ClientID, env.Prefix)
	steps := []vectors.Step{{Data: v.Encode(clean), Await: true}}
	for i, topic := range retained {
		ours = ours && strings.Contains(topic, env.Prefix)
		steps = append(steps, vectors.Step{Data: v.Encode(&mqtt.Publish{Topic: topic, Retain: true, QoS: mqtt.QoS1, ID: uint16(i + 1)}), Await: true})
	}
	return steps, ours
}

// leftBy reports whether packets ask for a session that outlasts them, and on which topics they retain a message.
func leftBy(v mqtt.Version, packets [][]byte) (lasts bool, retained []string) {
	for _, packet := range packets {
		// A lenient broker acts on as much of an illegal packet as it can read.
		decoded, illegal := v.Decode(client, packet)
		switch p := decoded.(type) {
		case *mqtt.Connect:
			lasts = lasts || !p.CleanStart || p.Props.Num(mqtt.SessionExpiry, 0) > 0
			if p.Will != nil && p.Will.Retain {
				retained = append(retained, p.Will.Topic)
			}
		case *mqtt.Disconnect:
			lasts = lasts || p.Props.Num(mqtt.SessionExpiry, 0) > 0
		case *mqtt.Publish:
			if p.Retain && (len(p.Payload) > 0 || illegal != nil) {
				retained = append(retained, p.Topic)
			}
		}
	}
	return lasts, retained
}
