package mqttsn

import (
	"fmt"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/sim"
)

// What the reference client can be asked to do.
const (
	ActConnect   = "connect"
	ActWill      = "connect_with_will"
	ActSubscribe = "subscribe"
	ActQoS0      = "publish_qos0"
	ActQoS1      = "publish_qos1"
	ActQoS2      = "publish_qos2"
	ActMinusOne  = "publish_qos_minus1"
	ActSleep     = "sleep"
	ActSearch    = "search_gateway"
	ActLeave     = "disconnect"
)

func startClient(env *sim.Env, dial sim.Dialer, action string) {
	config := sim.DeviceConfig{KeepAlive: 10 * time.Second}
	switch action {
	case ActWill:
		config.Will = &sim.Message{Topic: "sensors/status", Payload: []byte("lost"), QoS: 1}
	case ActSleep:
		config.Sleep = 3 * time.Second
	}
	c := newClient(env, dial, config)
	switch action {
	case ActSearch:
		c.search(searchDelay)
		return
	case ActMinusOne:
		c.say(sn.Message{Type: sn.PUBLISH, QoS: sn.QoSMinusOne, TopicIDType: sn.Short, TopicID: sn.ShortID("t1"), Data: []byte("21.5")})
		return
	case ActSubscribe, ActSleep:
		c.Subscribe("commands/all", 2, nil)
		c.Subscribe("commands/+/set", 2, nil)
	case ActQoS0, ActQoS1, ActQoS2:
		c.measure(map[string]uint8{ActQoS1: 1, ActQoS2: 2}[action])
	case ActLeave:
		c.After(2*time.Second, c.Close)
	}
	c.connect()
}

// measure publishes two readings at once, twice a second for a while.
func (c *client) measure(qos uint8) {
	for i := range 12 {
		c.After(time.Duration(i/2)*500*time.Millisecond, func() {
			c.Publish(sim.Message{Topic: fmt.Sprint("sensors/", i%2), Payload: fmt.Append(nil, "reading ", i), QoS: qos}, nil)
		})
	}
}

// search asks for a gateway at ever longer intervals (6.1). GWINFO makes the client connect.
func (c *client) search(interval time.Duration) {
	c.say(sn.Message{Type: sn.SEARCHGW, Radius: 1})
	c.later = c.After(interval, func() { c.search(min(2*interval, time.Hour)) })
}
