package sparkplug

import (
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

var _ = describe("5.7 Device session termination", func() {
	r := rules.Of[sp.DDEATH]
	edgeSpec("device/death", "publishes a DDEATH for a device that it loses",
		cites(rules.IDs(rules.DeviceDeath, r.Topic, r.QoS, r.Retain, r.Timestamp, r.Seq, r.NextSeq)...).Does(actLoseDevice), func(s *session) {
			n := s.node()
			n.firstDevice()
			_, died := n.Within(s.Initiative(), is(sp.DDEATH))
			// Only a command that was given for the purpose tells us that a device was lost.
			if !died && !s.Target.Reference && s.Target.Profile.Actions[actLoseDevice].Text == "" {
				s.Idle("published a DDEATH")
			}
			s.Judging(rules.DeviceDeath.ID)
			s.Require(died, rules.DeviceDeath.Acceptable(), "%s", n.Silence())
			s.witnessedOrSkip("sent a DDEATH that could be read", r.Timestamp, r.NextSeq)
			n.drain()
			n.Within(s.Quiet(), is(sp.DBIRTH)) // the seq goes on if the device returns
		})
})
