package sparkplug

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
)

const noPrimaryHost = "it has no primary host application; if it has, name that in fixtures.primary_host"

func (s *session) namesHost() bool { return s.Values.Text(primaryHost) != "" }

// follower waits for the node to subscribe to its primary host's STATE, or else to be born without.
func (s *session) follower() *caller {
	s.hostAway = true
	c := s.client()
	s.Wait(s.Initiative(), func() bool { return c.host != "" || len(c.heard) > 0 || c.ended() })
	if c.host == "" && len(c.heard) == 0 {
		s.Idle("subscribed to a host's STATE or published its NBIRTH")
	}
	return c
}

// waiter returns a node that is waiting for its primary host. That it does wait is another spec's to judge.
func (s *session) waiter() *caller {
	c := s.follower()
	if early := c.within(s.Quiet(), is(sp.NBIRTH, sp.DBIRTH)); c.host == "" || early != nil {
		s.doesNotWait()
	}
	return c.stayed()
}

func (s *session) doesNotWait() {
	if !s.namesHost() {
		s.NA(noPrimaryHost)
	}
	s.Idle("waited for its primary host")
}

// stayed returns the node's connection: a new one, if it has given up on this server meanwhile, as it may.
func (c *caller) stayed() *caller {
	if !c.ended() {
		return c
	}
	return c.s.follower()
}

// unborn requires that no birth comes for a while.
func (c *caller) unborn(rule *sp.Rule, after string) {
	early := c.within(c.s.Quiet(), is(sp.NBIRTH, sp.DBIRTH))
	c.s.require(rule, early == nil, "its births came %s", after)
}

// released puts the primary host online, and waits for the births. They show that nothing else was holding them back.
func (c *caller) released() *node {
	c = c.stayed()
	c.s.hostAway = false
	c.hostOnline()
	return c.born()
}

// led returns a node that has been born because its primary host came online.
func (s *session) led() *node {
	n := s.waiter().released().settled()
	n.next = len(n.heard)
	return n
}

var _ = clients.Describe("5.4 Edge node session establishment", func() {
	edgeSpec("primary-host/waits", "follows its primary host's STATE, and holds its births back for it", cites(sp.FollowsState, sp.WaitsForHost), func(s *session) {
		c := s.follower()
		early := c.within(s.Quiet(), is(sp.NBIRTH, sp.DBIRTH))
		if !s.namesHost() && (c.host == "" || early != nil) {
			s.NA(noPrimaryHost)
		}
		s.Wait(s.Quiet(), func() bool { return c.host != "" })
		s.check(sp.FollowsState, c.host != "", "no subscription takes in %v", sp.StateTopic(s.Values.Text(primaryHost)))
		s.require(sp.WaitsForHost, early == nil, "its births came before any STATE")
		c.released()
	})

	edgeSpec("primary-host/other-host", "is not released by another host's STATE", cites(sp.ChecksHostID), func(s *session) {
		c := s.waiter()
		// A subscription to the one topic is a check of the id too: then the broker sends it none of these.
		for _, other := range []string{c.host + "2", "x" + c.host, s.Name("host")} {
			c.state(other, true, s.stamp())
		}
		c.unborn(sp.ChecksHostID, "after the STATE of another host")
		c.released()
	})

	edgeSpec("primary-host/offline-first", "is not released by an offline STATE", cites(sp.ChecksOnline), func(s *session) {
		c := s.waiter()
		c.state(c.host, false, s.stamp())
		c.unborn(sp.ChecksOnline, "after a STATE with online false")
		c.released()
	})

	edgeSpec("primary-host/late-online", "is not released by an online STATE that is older than the last one", cites(sp.ChecksTime), func(s *session) {
		c := s.waiter()
		old, last := s.stamp(), s.stamp()
		c.state(c.host, false, last)
		c.state(c.host, true, old)
		if c.unborn(sp.ChecksTime, "after an online STATE that was older than the offline one before it"); c.ended() {
			s.NA("it leaves a server whose host is offline, and so never meets the older STATE")
		}
		// A host that contradicts its own will repeats that will's timestamp.
		c.state(c.host, true, last)
		s.require(sp.ChecksTime, c.within(s.Patience(), is(sp.NBIRTH)) != nil, "an online STATE with the last one's timestamp brought no NBIRTH")
	})
})

var _ = clients.Describe("5.5 Edge node session termination", func() {
	for _, c := range []struct {
		slug, how string
		timestamp func(*node) uint64
	}{
		{"lost", "is lost", func(n *node) uint64 { return n.hostSince }},
		{"leaves", "leaves", func(n *node) uint64 { return n.s.stamp() }},
	} {
		edgeSpec("primary-host/"+c.slug, "dies, disconnects and starts over when its primary host "+c.how,
			cites(sp.DiesWithHost, sp.LeavesServer, sp.TriesNext), func(s *session) {
				n := s.led()
				n.state(n.host, false, c.timestamp(n))
				s.require(sp.LeavesServer, s.Await(n.left), "it was still connected %v after the offline STATE", s.Patience())
				byWill := n.disconnect != nil && n.disconnect.Code == mqtt.DisconnectWithWill
				s.check(sp.DiesWithHost, byWill || slices.ContainsFunc(n.heard, is(sp.NDEATH)), "it left without an NDEATH")
				next := s.accept(max(s.Initiative(), s.Patience()))
				s.require(sp.TriesNext, next != nil, "it did not connect again; we must be its only server, or all of them")
				next.born()
			})
	}

	edgeSpec("primary-host/late-offline", "stays when the will of its host's earlier session comes late", cites(sp.IgnoresStale), func(s *session) {
		n := s.led()
		n.state(n.host, false, n.hostSince-1)
		died := n.within(2*s.Quiet(), is(sp.NDEATH)) != nil
		s.require(sp.IgnoresStale, !died && !n.left(), "it ended its session")
		// The STATE was read if a current one has its effect.
		if n.state(n.host, false, s.stamp()); !s.Await(n.left) {
			s.Idle("acted on any offline STATE")
		}
	})
})

var _ = clients.Describe("5.10 Multiple MQTT servers", func() {
	edgeSpec("servers/one-at-a-time", "closes one connection before it uses the next", cites(sp.OneConnection), func(s *session) {
		n := s.led()
		n.state(n.host, false, s.stamp())
		s.again().born()
		s.require(sp.OneConnection, s.Wait(s.Quiet(), n.ended), "it was born on a new connection, and the old one stayed open")
	})
})
