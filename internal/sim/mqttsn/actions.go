package mqttsn

import (
	"fmt"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/sim"
)

// startClient carries out one of the suite's actions.
func startClient(env *sim.Env, dial sim.Dialer, action string) {
	config := sim.DeviceConfig{KeepAlive: 10 * time.Second}
	switch action {
	case "connect_with_will":
		config.Will = &sim.Message{Topic: "sensors/status", Payload: []byte("lost"), QoS: 1}
	case "sleep":
		config.Sleep = 3 * time.Second
	}
	c := newDevice(env, dial, config)
	switch action {
	case "search_gateway":
		c.search()
		return
	case "publish_qos_minus1":
		c.say(sn.Message{Type: sn.PUBLISH, QoS: sn.QoSMinusOne, TopicIDType: sn.Short, TopicID: sn.ShortID("t1"), Data: []byte("21.5")})
		return
	case "subscribe", "sleep":
		c.Subscribe("commands/all", 2, nil)
		c.Subscribe("commands/+/set", 2, nil)
	case "publish_qos0":
		c.measure(0)
	case "publish_qos1":
		c.measure(1)
	case "publish_qos2":
		c.measure(2)
	case "disconnect":
		c.After(2*time.Second, c.Close)
	}
	c.connect()
}

// measure publishes two readings at once, twice a second for a while.
func (c *device) measure(qos uint8) {
	for i := range 12 {
		c.After(time.Duration(i/2)*500*time.Millisecond, func() {
			c.Publish(sim.Message{Topic: fmt.Sprint("sensors/", i%2), Payload: fmt.Append(nil, "reading ", i), QoS: qos}, nil)
		})
	}
}
