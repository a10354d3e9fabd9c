package gotest

import (
	"math/rand/v2"
	"testing"

	"github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/sim"
	reference "github.com/mqdrill/mqdrill/sim/mqtt"
	"github.com/mqdrill/mqdrill/specs"
	verbs "github.com/mqdrill/mqdrill/specs/mqtt"
	"github.com/mqdrill/mqdrill/specs/mqtt311"
)

var dsl = specs.NewDSL(mqtt311.Suite, func(s *specs.Session) *verbs.Session { return verbs.NewSession(s, mqtt.V311) })

var _ = dsl.Describe("Our product", func() {
	dsl.Spec("ours/level-order", "keeps the order of a sensor's readings", specs.Cites("MQTT-4.6.0-6"), func(s *verbs.Session) {
		topic := s.Topic("tank", "level")
		display, sensor := s.Subscriber("display", topic, mqtt.QoS1), s.Client("sensor")
		for _, reading := range []string{"low", "half", "full"} {
			sensor.Publish(topic, mqtt.QoS1, reading)
		}
		got := verbs.Distinct(display.Drain(sensor, topic, mqtt.QoS1))
		s.Expect(got).To(gomega.Equal([]string{"low", "half", "full"}), "the readings in order")
	})
})

func TestConformance(t *testing.T) {
	drilltest.Run(t, drilltest.Config{URL: "mqtt://" + startBroker(t)}, mqtt311.Suite)
}

// startBroker stands for starting yours, and returns its address.
func startBroker(t *testing.T) string {
	address := make(chan string)
	go func() {
		defer close(address)
		loop := netem.NewReal(t.Context())
		defer loop.Close()
		broker := reference.NewBroker(&sim.Env{Clock: loop, Rand: rand.New(rand.NewPCG(1, 1))})
		l, err := netem.Sockets{Loop: loop}.Listen(netem.Endpoint{Address: "127.0.0.1:0"}, mqtt.V311,
			func(c *netem.Conn) { c.Handle(broker.Accept(c)) })
		if err != nil {
			t.Error(err)
			return
		}
		defer l.Close()
		address <- l.Addr().String()
		loop.Run(netem.Forever, nil)
	}()
	return <-address
}
