package mqtt

import (
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// startClient acts as a device under test. Between them, its actions use each optional field of CONNECT and go without it.
func startClient(env *sim.Env, dial sim.Dialer, action string) {
	const soon = 10 * time.Millisecond
	config := ClientConfig{Connect: mqtt.Connect{KeepAlive: 5, Props: mqtt.Properties{
		mqtt.Num(mqtt.SessionExpiry, 300), mqtt.Num(mqtt.TopicAliasMaximum, 4),
	}}}
	var c *Client
	switch action {
	case "connect":
		config.Connect.Will = &mqtt.Will{Topic: "device/status", Payload: []byte("offline"), QoS: mqtt.QoS1}
	case "authenticate":
		config.Connect.Props = append(config.Connect.Props, mqtt.Text(mqtt.AuthMethod, "SCRAM-SHA-256"))
	case "disconnect":
		env.Login, config.Connect = sim.Login{}, mqtt.Connect{CleanStart: true}
		config.OnConnect = func(*mqtt.Connack) { env.After(soon, c.Close) }
	case "subscribe":
		config.OnConnect = func(ack *mqtt.Connack) {
			if !ack.SessionPresent {
				c.Subscribe(&mqtt.Subscribe{Filters: []mqtt.Subscription{{Filter: "device/commands/#", QoS: mqtt.QoS2}}}, nil)
			}
		}
	}
	c = NewClient(env, dial, config)
	if how, publishes := strings.CutPrefix(action, "publish_"); publishes {
		qos, _ := strconv.Atoi(strings.TrimPrefix(how, "qos")) // "retained" is at QoS 0
		env.After(soon, func() {
			for n := range 4 {
				c.Publish(&mqtt.Publish{Topic: "device/readings", QoS: mqtt.QoS(qos), Retain: how == "retained", Payload: []byte(strconv.Itoa(n))}, nil)
			}
		})
	}
}
