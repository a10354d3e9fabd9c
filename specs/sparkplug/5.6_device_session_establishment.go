package sparkplug

import (
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

var _ = describe("5.6 Device session establishment", func() {
	monitoredEdge("device/birth-order", "publishes a DBIRTH after its NBIRTH, under the same ids", actConnect, hasDevice, rules.NodeBeforeDevice, rules.DeviceOfNode)

	beforeData := rules.Of[sp.DBIRTH].Order
	edgeSpec("device/before-data", "publishes its DBIRTHs before any data", cites(beforeData.ID), func(s *session) {
		hasDevice(s)
		if !s.witnessed(beforeData) {
			s.NA("its devices come online only after it has")
		}
	})

	edgeSpec("device/subscribed", "subscribes at QoS 1 to the commands of a device", cites(rules.DeviceSubscribes.ID), func(s *session) {
		n := s.node()
		device := n.firstDevice().Device
		writable, _, named := strings.Cut(s.Values.Text(deviceMetric), "/")
		if named {
			device = writable
		}
		if !n.takesCommands(device) && !named {
			s.NA("it follows no DCMD, and the profile names no fixtures.device_metric that could be written to")
		}
		_, atQoS1 := following(n.subscriptions, n.birth.As(sp.DCMD, device))
		s.Require(atQoS1, rules.DeviceSubscribes.Acceptable(), "no such subscription for the device %s", codec.Brief(device))
	})
})
