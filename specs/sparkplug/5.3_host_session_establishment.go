package sparkplug

import (
	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

var _ = describe("5.3 Host application session establishment", func() {
	const clean = "asks for a session that ends with its connection"
	hostSpec("connect/clean-mqtt311", clean, cites(rules.HostClean311.ID), func(s *session) { s.deviceSpeaking(mqtt.V311) })
	hostSpec("connect/clean-mqtt5", clean, cites(rules.HostClean5.ID).Against("mqtt5"), func(s *session) { s.deviceSpeaking(mqtt.V5) })

	monitoredHost("will/state", "registers its offline STATE as its will", rules.HostWill, rules.HostWillTopic, rules.HostWillBody, rules.NamespaceName)
	monitoredHost("will/flags", "registers its will at QoS 1, retained", rules.HostWillQoS, rules.HostWillRetain)

	hostSpec("will/time", "stamps each will with the time of its CONNECT", cites(rules.HostWillTime.ID), func(s *session) {
		first := s.host()
		s.Expect(first.will().Timestamp).To(beTime(s.Session, first.connectedAt), "the UTC time of its CONNECT")
		s.Sleep(s.Quiet()) // so that a clock of whole seconds has moved on
		first.Cut()
		second := s.deviceAgain()
		s.Expect(second.will().Timestamp).To(SatisfyAll(BeNumerically(">", first.will().Timestamp), beTime(s.Session, second.connectedAt)), "the time of the new CONNECT")
	})

	hostSpec("birth/published", "publishes its online STATE once it has connected", cites(rules.HostBorn.ID), func(s *session) {
		s.device().Expect(rules.HostBorn.Acceptable(), func(m *message) bool { return m.Type == sp.STATE && !isOffline(m) })
	})

	monitoredHost("birth/first", "publishes its birth before anything else", rules.HostBirthFirst)
	monitoredHost("birth/subscribed", "subscribes to its own STATE and to the edge nodes before its birth", rules.HostFollowsSelf, rules.HostFollowsNodes)
	monitoredHost("birth/state", "publishes its birth on its STATE topic, at QoS 1, retained", rules.HostBirthTopic, rules.HostBirthQoS, rules.HostBirthRetain, rules.HostBirthBody)
	monitoredHost("birth/time", "gives its birth the timestamp of its will", rules.HostBirthTime)

	hostSpec("birth/lost-puback", "is born anew, with its new will's timestamp, after a cut that took its PUBACK",
		cites(rules.HostBirthFirst.ID, rules.HostBirthTime.ID).Also(rules.HostBorn.ID), func(s *session) {
			first := s.device(netem.CutBefore(netem.From(codec.Server, "PUBACK")))
			first.cutOrSkip("published at QoS 1")
			first.firstOrSkip("published an online STATE", isOnline)
			second := s.deviceAgain()
			s.Judging(rules.HostBorn.ID)
			second.Expect("an online STATE on the new connection too", isOnline)
			second.will() // which the monitor compares it with
		})

	for _, c := range []struct {
		slug, whose string
		age         uint64
	}{{"state/own-will", "this session", 0}, {"state/late-will", "an earlier session", 60_000}} {
		hostSpec(c.slug, "publishes its birth again when it is sent the will of "+c.whose, cites(rules.HostContradicts.ID), func(s *session) {
			h := s.host()
			h.expectContradiction(h.will().Timestamp-c.age, rules.HostContradicts)
		})
	}
})
