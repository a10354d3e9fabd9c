package sparkplug

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

// commandableNode waits for the node's births, and for it to listen to its commands.
func (s *session) commandableNode() *node {
	n := s.node().awaitBirths()
	if !n.takesCommands("") {
		s.Idle("subscribed to its NCMD topic")
	}
	n.drain()
	return n
}

// rebirthRequest is the request in the fullest form that the standard shows.
func (s *session) rebirthRequest() sp.Metric {
	return sp.Metric{Name: sp.Some(sp.Rebirth), Timestamp: sp.Some(s.stamp()), Type: sp.Some(sp.Boolean), Value: sp.Bool(true)}
}

// tryReborn waits for an NBIRTH, also on a new connection, and returns the node as of that birth, or nil.
func (n *node) tryReborn() *node {
	p := n.peer
	birth, born := p.Await(is(sp.NBIRTH))
	if !born && p.left() {
		if p = n.s.tryAccept(n.s.Patience()); p != nil {
			birth, born = p.Await(is(sp.NBIRTH))
		}
	}
	if !born {
		return nil
	}
	return p.bornWith(birth)
}

// expectRebirth asks for the births and requires all of them. It returns the node as of the new NBIRTH, and the last birth.
func (n *node) expectRebirth() (reborn *node, last *message) {
	s, missing := n.s, n.livingDevices()
	n.command("", s.rebirthRequest())
	s.Judging(rules.RebirthComplete.ID)
	reborn = n.tryReborn()
	s.Require(reborn != nil, rules.RebirthComplete.Acceptable(), "no NBIRTH came")
	diedMeanwhile := func(device string) bool { return reborn.peer == n.peer && !slices.Contains(n.livingDevices(), device) }
	missing, last = slices.DeleteFunc(missing, diedMeanwhile), reborn.birth
	for len(missing) > 0 {
		last = reborn.Expect("a DBIRTH of the device "+codec.Brief(missing[0])+" after the NBIRTH", is(sp.DBIRTH, sp.DDEATH))
		missing = slices.DeleteFunc(missing, func(device string) bool { return device == last.Device })
	}
	return reborn, last
}

// expectWriteReported changes a metric of a birth by the least step, requires the report of that, and puts the old value back.
func (n *node) expectWriteReported(birth *message, name string, fixture *specs.Setting) {
	s, device, declared := n.s, birth.Device, birth.payload.Metric(name)
	if declared == nil || !declared.Value.IsInteger() && declared.Value.Kind != sp.BooleanValue {
		s.Skip("its %v has no Boolean or integer %s: correct fixtures.%s", birth.Type, codec.Brief(name), fixture.Key)
	}
	if !n.takesCommands(device) {
		s.Idle("subscribed to the commands of %s", codec.Brief(device))
	}
	same := func(m sp.Metric) bool { return m.Alias.Set && m.Alias == declared.Alias || m.Name == declared.Name }
	restore := sp.Metric{Alias: declared.Alias, Timestamp: sp.Some(s.stamp()), Type: declared.Type, Value: declared.Value}
	if !declared.Alias.Set {
		restore.Name = declared.Name
	}
	for _, report := range n.published {
		for _, m := range report.payload.Metrics {
			if isData(report) && report.Device == device && same(m) && !m.IsHistorical.V && m.Value.Kind != sp.NoValue {
				restore.Value = m.Value
			}
		}
	}
	change := restore
	change.Value.Bits ^= 1
	n.drain()
	n.command(device, change)
	s.Defer(func() { n.command(device, restore); s.Sleep(s.Quiet() / 4) })
	n.Expect("a report of the value that was written to "+declared.Label(), func(report *message) bool {
		return report.Device == device && slices.ContainsFunc(report.payload.Metrics, func(m sp.Metric) bool { return same(m) && m.Value.Bits == change.Value.Bits })
	})
}

// provokeRebirthRequest gives a host either cause to ask for a rebirth, and returns what it sends. The spec is na if that is nothing.
func (s *session) provokeRebirthRequest() *message {
	n := s.ourNode()
	wait := s.Values.Duration(reorderTimeout) + 2*s.Quiet()
	s.Step("data comes from a node that was never born")
	n.publishData(7)
	request, asked := n.Within(wait, n.isForUs)
	if !asked {
		s.Step("the node is born, and a message is missing")
		n.startInOrder().publishData(4)
		request, asked = n.Within(wait, n.isForUs)
	}
	if !asked {
		s.NA("it asks for no rebirths")
	}
	return request
}

// writeOrSkip has our node born, and waits for the host to write to it or, for a DCMD, to its device.
func (n *ourNode) writeOrSkip(kind sp.Type) *message {
	const mostRebirths = 8
	for range mostRebirths {
		n.publishBirths()
		command := n.GetOrSkip(`wrote to the metric "Setpoint"`, func(m *message) bool {
			return n.isRebirthRequest(m) || n.isForUs(m) && (m.Device != "") == kind.OfDevice()
		})
		if !n.isRebirthRequest(command) {
			return command
		}
	}
	n.s.Idle(`wrote to the metric "Setpoint", between its requests for rebirths`)
	return nil
}
