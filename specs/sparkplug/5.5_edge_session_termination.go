package sparkplug

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

var _ = describe("5.5 Edge node session termination", func() {
	for _, c := range []struct {
		slug, how string
		timestamp func(*node) uint64
	}{
		{"primary-host/lost", "is lost", func(n *node) uint64 { return n.hostSince }},
		{"primary-host/leaves", "leaves", func(n *node) uint64 { return n.s.stamp() }},
	} {
		edgeSpec(c.slug, "dies, disconnects and starts over when its primary host "+c.how,
			cites(rules.DiesWithHost.ID, rules.LeavesServer.ID, rules.TriesNext.ID), func(s *session) {
				n := s.nodeWithHost()
				n.sendState(n.host, false, c.timestamp(n))
				s.Judging(rules.LeavesServer.ID)
				s.Require(s.Await(n.left), rules.LeavesServer.Acceptable(), "it was still connected %v after the offline STATE", s.Patience())

				byWill := n.disconnect != nil && n.disconnect.Code == mqtt.DisconnectWithWill
				s.Check(rules.DiesWithHost.ID, byWill || n.hasPublished(is(sp.NDEATH)), rules.DiesWithHost.Acceptable(), "it left without an NDEATH")

				next := s.tryAccept(max(s.Initiative(), s.Patience()))
				s.Judging(rules.TriesNext.ID)
				s.Require(next != nil, rules.TriesNext.Acceptable(), "it did not connect again; we must be its only server, or all of them")
				next.birthOrSkip()
			})
	}

	edgeSpec("primary-host/late-offline", "stays when the will of its host's earlier session comes late", cites(rules.IgnoresStale.ID), func(s *session) {
		n := s.nodeWithHost()
		n.sendState(n.host, false, n.hostSince-1)
		_, died := n.Within(2*s.Quiet(), is(sp.NDEATH))
		s.Require(!died && !n.left(), rules.IgnoresStale.Acceptable(), "it ended its session")

		s.Step("the STATE was read if a current one has its effect")
		n.sendState(n.host, false, s.stamp())
		if !s.Await(n.left) {
			s.Idle("acted on any offline STATE")
		}
	})

	edgeSpec("leave/ndeath", "publishes its NDEATH before it leaves", cites(rules.DeathOnLeaving.ID, rules.DeathNotLeftOver.ID).Does(actLeave), func(s *session) {
		n := s.node()
		n.leaveOrSkip()
		if !n.disconnectedNormally() { // or else the monitor has judged
			s.Require(n.hasPublished(is(sp.NDEATH)), rules.DeathOnLeaving.Acceptable(), "it closed the connection without one")
		}
	})

	for _, c := range []struct {
		slug   string
		v      mqtt.Version
		traits specs.Traits
	}{
		{"leave/disconnect-mqtt311", mqtt.V311, cites(rules.DeathBefore311.ID)},
		{"leave/disconnect-mqtt5", mqtt.V5, cites(rules.DisconnectsWill5.ID).Against("mqtt5")},
	} {
		edgeSpec(c.slug, "sends no DISCONNECT that would hide its death", c.traits.Does(actLeave), func(s *session) {
			n := s.deviceSpeaking(c.v).birthOrSkip()
			n.leaveOrSkip()
			if !n.disconnectedNormally() {
				s.NA("it leaves without a normal DISCONNECT")
			}
		})
	}
})

func (p *peer) disconnectedNormally() bool { return p.disconnect != nil && !p.disconnect.Code.Failed() }
