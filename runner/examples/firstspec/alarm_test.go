package firstspec

import (
	"fmt"
	"testing"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/specs"
	verbs "github.com/mqdrill/mqdrill/specs/mqtt"
	"github.com/mqdrill/mqdrill/specs/mqtt311"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

var dsl = specs.NewDSL(mqtt311.Suite, func(s *specs.Session) *verbs.Session { return verbs.NewSession(s, mqtt.V311) })

var _ = dsl.Describe("Our product", func() {
	dsl.Spec("ours/alarm", "gives the siren an alarm and its end", specs.Cites("MQTT-4.5.0-1"), func(s *verbs.Session) {
		topic := s.Topic("alarm")
		siren := s.Subscriber("siren", topic, mqtt.QoS2)
		sensor := s.Client("sensor")
		sensor.Publish(topic, mqtt.QoS2, "fire")
		sensor.Publish(topic, mqtt.QoS2, "")
		got := verbs.Distinct(siren.Drain(sensor, topic, mqtt.QoS2))
		s.Expect(got).To(specs.HavePayloads("fire", ""), "the alarm, and then the all-clear")
	})
})

func TestBroker(t *testing.T) { drilltest.Run(t, drilltest.Config{}, mqtt311.Suite) }

func Example_aBrokerWithADefect() {
	outcome := spectest.Run(spectest.Find(mqtt311.Suite, "ours/alarm"), "drops-empty-messages")
	fmt.Println(outcome.Verdict, outcome.Failures[0].Impact)
	fmt.Println(outcome.Message)
	// Output:
	// fail loss
	// expected the alarm, and then the all-clear ("fire", "", once and in that order); seen: lost: ""
}
