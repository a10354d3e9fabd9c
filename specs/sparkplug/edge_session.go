package sparkplug

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// sameBdSeq are the ids that ask only for equal numbers, and not for their datatype too.
var sameBdSeq = []string{"tck-id-payloads-nbirth-bdseq-repeat", "tck-id-topics-nbirth-bdseq-matching", "tck-id-payloads-ndeath-bdseq"}

// versioned adds a spec for each version of MQTT. The reference speaks 5.0 as a variant.
func versioned(add func(suffix string, v mqtt.Version, traits specs.Traits), for311, for5 []*sp.Rule) {
	add("-mqtt311", mqtt.V311, cites(for311...))
	add("-mqtt5", mqtt.V5, cites(for5...).Against("mqtt5"))
}

var _ = clients.Describe("5.4 Edge node session establishment", func() {
	versioned(func(suffix string, v mqtt.Version, traits specs.Traits) {
		edgeSpec("connect/clean"+suffix, "asks for a session that ends with its connection", traits, func(s *session) { s.client().speaking(v) })
	}, []*sp.Rule{sp.EdgeClean311}, []*sp.Rule{sp.EdgeClean5})

	watch("will/ndeath", "registers its NDEATH as its will", actConnect, connects,
		sp.EdgeWill, sp.EdgeWillTopic, sp.Of[sp.NDEATH].Topic, sp.EdgeWillBody, sp.Of[sp.NDEATH].Metrics, sp.Of[sp.NDEATH].NoSeq)
	watch("will/flags", "registers its will at QoS 1, not retained", actConnect, connects, sp.EdgeWillQoS, sp.EdgeWillRetain)
	watch("bdseq/metric", "has bdSeq, an Int64, in its will and its NBIRTH", actConnect, isBorn, sp.WillBdSeq, sp.BirthHasBdSeq)
	edgeSpec("bdseq/matches", "gives its NBIRTH the bdSeq of its will", specs.Cites(sameBdSeq...), func(s *session) {
		if s.node(); !s.Witnessed(sameBdSeq[0]) {
			s.Idle("had a bdSeq in its will and its NBIRTH")
		}
	})
	watch("birth/first", "publishes its NBIRTH before anything else", actConnect, isBorn, sp.EdgeBirthFirst)
	watch("birth/subscribed", "subscribes to its commands at QoS 1 before its NBIRTH", actConnect, isBorn, sp.NodeSubscribes)

	edgeSpec("birth/late-connack", "holds its births back until a late CONNACK has come", cites(sp.SessionFirst), func(s *session) {
		s.node(netem.Hold(netem.From(codec.Server, "CONNACK"), s.Quiet()))
	})

	for _, c := range []struct {
		slug, when string
		ids        []string
		cut        func(*session) *caller
	}{
		// The second id also asks for the datatype, and a fault in that would hide the plainest case.
		{"after-cut", "a cut", sp.NextBdSeq.IDs[:1], func(s *session) *caller {
			n := s.node().settled()
			n.conn.Cut()
			return n.caller
		}},
		{"after-lost-connack", "a cut that took its CONNACK", sp.NextBdSeq.IDs, func(s *session) *caller {
			return s.client(netem.CutBefore(netem.From(codec.Server, "CONNACK")))
		}},
	} {
		edgeSpec("bdseq/"+c.slug, "comes back with the next bdSeq after "+c.when, specs.Cites(c.ids...), func(s *session) {
			first := c.cut(s)
			next := s.again()
			s.counts(first.willBdSeq(), next.willBdSeq())
			next.born()
		})
	}

	edgeSpec("bdseq/starts-at-zero", "has bdSeq 0 in its first CONNECT", specs.Cites(sp.NextBdSeq.IDs[0]), func(s *session) {
		first := s.client().willBdSeq()
		if first != 0 && !s.Values.On(startsFresh) {
			s.NA("its bdSeq is %d, and it may have connected before; if it starts as new, set fixtures.%s in a profile", first, startsFresh.Key)
		}
		s.Require(first == 0, "bdSeq 0", "bdSeq %d", first)
	})

	edgeSpec("bdseq/wrap", "goes from bdSeq 255 to 0", cites(sp.NextBdSeq).Takes(10*time.Second), func(s *session) {
		s.Need(bdSeqWrap)
		for c, last := s.client(), uint64(0); last != sp.MaxSeq; {
			// A node that was let in is in no hurry to back off.
			s.Await(func() bool { return len(c.subscriptions)+len(c.heard) > 0 || c.ended() })
			c.conn.Cut()
			last, c = c.willBdSeq(), s.again()
			s.counts(last, c.willBdSeq())
		}
	})

	edgeSpec("birth/after-lost-births", "starts over with its NBIRTH after a cut among its births", cites(sp.EdgeBirthFirst), func(s *session) {
		c := s.client(netem.CutAfter(netem.From(codec.Client, "PUBLISH")))
		if !s.Wait(s.Initiative(), c.ended) {
			s.Idle("published an NBIRTH")
		}
		s.again().born().settled()
	})
})

func (s *session) counts(last, next uint64) {
	s.Require(next == sp.Next(last), "that "+sp.NextBdSeq.Says, "bdSeq %d after %d", next, last)
}

var _ = clients.Describe("5.5 Edge node session termination", func() {
	// leaves waits for the node to end its session by itself.
	leaves := func(s *session, c *caller) {
		c.born()
		if !s.Wait(s.Initiative(), c.left) {
			s.Idle("disconnected")
		}
	}
	edgeSpec("leave/ndeath", "publishes its NDEATH before it leaves", cites(sp.DeathOnLeaving, sp.DeathNotLeftOver).Does(actLeave), func(s *session) {
		c := s.client()
		if leaves(s, c); c.disconnect == nil || c.disconnect.Code.Failed() { // the monitor has judged any other
			died := slices.ContainsFunc(c.heard, is(sp.NDEATH))
			s.check(sp.DeathOnLeaving, died, "it closed the connection without one")
			s.check(sp.DeathNotLeftOver, died, "it closed the connection without one")
		}
	})
	versioned(func(suffix string, v mqtt.Version, traits specs.Traits) {
		edgeSpec("leave/disconnect"+suffix, "sends no DISCONNECT that would hide its death", traits.Does(actLeave), func(s *session) {
			c := s.client().speaking(v)
			if leaves(s, c); c.disconnect == nil || c.disconnect.Code.Failed() {
				s.NA("it leaves without a normal DISCONNECT")
			}
		})
	}, []*sp.Rule{sp.DeathBefore311}, []*sp.Rule{sp.DisconnectsWill5})
})

var _ = clients.Describe("5.6 Device session establishment", func() {
	watch("device/birth-order", "publishes a DBIRTH after its NBIRTH, under the same ids", actConnect, hasDevice, sp.NodeBeforeDevice, sp.DeviceOfNode)

	edgeSpec("device/before-data", "publishes its DBIRTHs before any data", cites(sp.Of[sp.DBIRTH].Order), func(s *session) {
		if hasDevice(s); !s.witnessed(sp.Of[sp.DBIRTH].Order) {
			s.NA("its devices come online only after it has")
		}
	})

	edgeSpec("device/subscribed", "subscribes at QoS 1 to the commands of a device", cites(sp.DeviceSubscribes), func(s *session) {
		n := s.node()
		device := n.device().Device
		if named, _, given := writable(s, true); given {
			device = named
		} else if !n.takesCommands(device) {
			s.NA("it follows no DCMD, and the profile names no fixtures.device_metric that could be written to")
		}
		n.takesCommands(device)
		_, atQoS1 := following(n.subscriptions, n.birth.As(sp.DCMD, device))
		s.require(sp.DeviceSubscribes, atQoS1, "no such subscription for the device %s", codec.Brief(device))
	})
})

var _ = clients.Describe("5.7 Device session termination", func() {
	r := sp.Of[sp.DDEATH]
	edgeSpec("device/death", "publishes a DDEATH for a device that it loses",
		cites(sp.DeviceDeath, r.Topic, r.QoS, r.Retain, r.Timestamp, r.Seq, r.NextSeq).Does(actLoseDevice), func(s *session) {
			n := s.node()
			n.device()
			// Only a command that was given for the purpose tells us that a device was lost.
			if !s.Target.Reference && s.Target.Profile.Actions[actLoseDevice].Text == "" {
				n.did("published a DDEATH", is(sp.DDEATH))
			} else {
				s.require(sp.DeviceDeath, n.within(s.Initiative(), is(sp.DDEATH)) != nil, "%s", n.silence())
			}
			s.judged("sent a DDEATH that could be read", r.Timestamp, r.NextSeq)
			n.within(s.Quiet(), is(sp.DBIRTH)) // the seq goes on if the device returns
		})
})
