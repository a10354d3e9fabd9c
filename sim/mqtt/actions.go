package mqtt

import (
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// startClient acts as a device under test. The actions are "connect", "subscribe",
// "authenticate", and "publish_qos0" to "publish_qos2", which publish a few messages at once.
func startClient(env *sim.Env, dial sim.Dialer, action string) {
	connect := mqtt.Connect{KeepAlive: 5, Props: mqtt.Properties{
		mqtt.Num(mqtt.SessionExpiry, 300), mqtt.Num(mqtt.TopicAliasMaximum, 4),
	}}
	if action == "authenticate" {
		connect.Props = append(connect.Props, mqtt.Text(mqtt.AuthMethod, "SCRAM-SHA-256"))
	}
	c := NewClient(env, dial, ClientConfig{Connect: connect})
	if action == "subscribe" {
		c.OnConnect = func(ack *mqtt.Connack) {
			if !ack.SessionPresent {
				c.Subscribe(&mqtt.Subscribe{Filters: []mqtt.Subscription{{Filter: "device/commands/#", QoS: mqtt.QoS2}}}, nil)
			}
		}
	}
	if level, ok := strings.CutPrefix(action, "publish_qos"); ok {
		qos, _ := strconv.Atoi(level)
		env.After(10*time.Millisecond, func() {
			for n := range 4 {
				c.Publish(&mqtt.Publish{Topic: "device/readings", QoS: mqtt.QoS(qos), Payload: []byte(strconv.Itoa(n))}, nil)
			}
		})
	}
}
