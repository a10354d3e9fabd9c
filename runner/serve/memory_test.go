package serve_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner/serve"
	"github.com/mqdrill/mqdrill/sim"
)

func TestAShortageEndsTheClientThatHoldsTheMost(t *testing.T) {
	for _, to := range ends {
		if to.Bridge != nil {
			continue
		}
		t.Run(to.Name, func(t *testing.T) {
			w := pair(t, mqttURL, to.url)
			behind := map[string]int{"most": 100, "less": 50, "none": 0}
			for name, messages := range behind {
				d := w.device("to", named(name))
				d.subscribe(name)
				if messages > 0 {
					d.conn.Aim(netem.Drop(netem.From(codec.Server, "").Every()))
				}
				for range messages {
					_ = w.Publish(sim.Message{Topic: name, Payload: bytes.Repeat([]byte("x"), 10_000), QoS: 1})
				}
			}
			w.settle()
			if ended := w.Relieve(memory.Shortage{Excess: 1}); ended != 1 {
				t.Fatalf("it ended %d", ended)
			}
			for _, c := range w.Gateway("to").Clients() {
				if c.Subscriptions()[0].Filter == "most" {
					t.Error("the one that holds the most is still there")
				}
			}
			if ended := w.Relieve(memory.Shortage{Excess: 1 << 30}); ended != 1 {
				t.Errorf("it ended %d more, and only one more is behind", ended)
			}
			if ended := w.Relieve(memory.Shortage{Excess: 1 << 30, Dire: true}); ended != 1 {
				t.Errorf("in dire need, it ended %d", ended)
			}
		})
	}
}

func TestASpentBudgetStoresNoMoreAndStillDelivers(t *testing.T) {
	for _, e := range ends {
		if !strings.HasPrefix(e.Name, "mqtt") && e.Name != "amqp10" && e.Name != "stomp12" {
			continue
		}
		t.Run(e.Name, func(t *testing.T) {
			loop := netem.NewVirtual(t.Context())
			loop.Memory = memory.NewBudget(1)
			loop.Memory.Check(func(memory.Shortage) {})
			config, _ := serve.Parse("gateways: [{name: g, standalone: true, listeners: [{url: '" + e.url + "'}]}]")
			w := &world{T: t, network: netem.NewVirtualNetwork(loop)}
			service, _ := serve.Start(loop, w.network, config, serve.Options{})
			w.Server = service.Server()
			spelled := func(c *sim.DeviceConfig) { c.Spelled = true }
			listener, sender := w.device("g", named("l"), spelled), w.device("g", named("s"), spelled)
			listener.subscribe("heard")
			sender.publish("heard", "heard")
			listener.want("heard", "heard")
			var stored int
			for i := range 100 {
				sender.Publish(sim.Message{Topic: "unheard/" + strings.Repeat("x", i), Payload: make([]byte, 1000), QoS: 1, Retain: true}, func(err error) {
					if err == nil {
						stored++
					}
				})
			}
			if w.settle(); stored > 16 {
				t.Errorf("it took %d messages to store", stored)
			}
		})
	}
}
