package sparkplug

import (
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

var _ = describe("4.1 Topic namespace", func() {
	monitoredEdge("topics/node", "forms its topics from the namespace, a group id and a node id", actConnect, isBorn,
		rules.Layout, rules.NamespaceName, rules.GroupID.Text, rules.GroupID.Characters, rules.NodeID.Text, rules.NodeID.Characters, rules.HasNoDevice)

	monitoredEdge("topics/device", "adds a device id to the topics of a device", actConnect, hasDevice,
		rules.HasDevice, rules.DeviceID.Text, rules.DeviceID.Characters, rules.DistinctIDs)
})
