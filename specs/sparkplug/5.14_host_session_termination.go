package sparkplug

import (
	. "github.com/onsi/gomega"

	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

// isDeath picks a STATE that is not a birth, even if it cannot be read.
func isDeath(m *message) bool { return m.Type == sp.STATE && !isOnline(m) }

var _ = describe("5.14 Host application session termination", func() {
	form := []*rules.Rule{rules.HostDeathTopic, rules.HostDeathQoS, rules.HostDeathRetain, rules.HostDeathBody}

	hostSpec("leave/death", "publishes its offline STATE, at QoS 1 and retained, before it leaves",
		cites(append(rules.IDs(form...), rules.HostDies.ID)...).Does(actLeave), func(s *session) {
			h := s.host()
			h.leaveOrSkip()
			s.Judging(rules.HostDies.ID)
			h.Expect(rules.HostDies.Acceptable(), isDeath)
			s.witnessedOrSkip("sent an offline STATE that could be read", form...)
		})

	for _, c := range []struct {
		slug, how   string
		disconnects bool
		traits      specs.Traits
	}{
		{"leave/with-disconnect", "sends DISCONNECT", true, cites(rules.HostDeathCleanly.ID)},
		{"leave/without-disconnect", "closes without a DISCONNECT", false, cites(rules.HostDeathClosing.ID).Against("leaves-without-disconnect")},
	} {
		hostSpec(c.slug, "stamps its death with the present time before it "+c.how, c.traits.Does(actLeave), func(s *session) {
			h := s.host()
			h.leaveOrSkip()
			if (h.disconnect != nil) != c.disconnects {
				s.NA("it never %s", c.how)
			}
			death := h.Expect("an offline STATE that can be read", isOffline)
			s.Expect(death.state.Timestamp).To(beTime(s.Session, death.when), "the present time in UTC")
			if death.at-h.birth.at > s.Quiet()+s.Slack() { // within the skew, the will's timestamp could pass for the present one
				s.Expect(death.state.Timestamp).NotTo(Equal(h.will().Timestamp), "the present time, and not the will's")
			}
		})
	}
})
