package sparkplug

import (
	"slices"
	"strings"
	"time"

	. "github.com/onsi/gomega"

	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

var _ = describe("5.17 Commands", func() {
	complete := rules.RebirthComplete.ID

	monitoredEdge("rebirth/offered", "offers Node Control/Rebirth, a Boolean that is false and has no alias", actConnect, isBorn,
		rules.RebirthOffered, rules.RebirthBoolean, rules.RebirthFalse, rules.RebirthNoAlias)

	edgeSpec("rebirth/complete", "answers a rebirth request with all its births", cites(complete), func(s *session) {
		s.commandableNode().expectRebirth()
	})

	edgeSpec("rebirth/same-bdseq", "keeps its bdSeq through two rebirths", cites(rules.RebirthMatches.ID).Also(complete), func(s *session) {
		n := s.commandableNode()
		if reborn, _ := n.expectRebirth(); reborn.peer != n.peer {
			s.NA("it answers with a new session")
		}
		s.Sleep(s.Quiet())
		n.command("", s.rebirthRequest())
		if _, answered := n.Within(2*s.Quiet(), is(sp.NBIRTH)); !answered {
			s.Note("it did not answer a second request at once")
		}
		s.witnessedOrSkip("had a bdSeq in its will and its NBIRTH", rules.RebirthMatches)
	})

	edgeSpec("rebirth/pauses-data", "sends no data from a rebirth request to the last of its births",
		cites(rules.RebirthPauses.ID).Also(complete).Does(actReport).CleanLink(), func(s *session) {
			n := s.commandableNode()
			n.firstOrSkip("published data", isData)
			asked := s.Now()
			reborn, lastBirth := n.expectRebirth()
			s.Judging(rules.RebirthPauses.ID)
			for _, m := range n.published {
				if isData(m) && m.at < reborn.birth.at { // what was already on its way is no fault
					s.Require(m.at-asked <= s.Quiet()+s.Slack(), rules.RebirthPauses.Acceptable(), "%v came %v after the request, and before the NBIRTH", m.Type, m.at-asked)
				}
			}
			amongBirths := reborn.published[reborn.birth.index:lastBirth.index]
			s.Require(!slices.ContainsFunc(amongBirths, isData), rules.RebirthPauses.Acceptable(), "data came between the NBIRTH and a DBIRTH")
		})

	edgeSpec("rebirth/after-unknown-metric", "still answers a rebirth request after a command that it does not know", cites(complete), func(s *session) {
		n := s.commandableNode()
		n.command("", sp.Metric{Name: sp.Some(s.Name("unknown")), Timestamp: sp.Some(s.stamp()), Type: sp.Some(sp.Boolean), Value: sp.Bool(false)})
		n.expectRebirth()
	})

	edgeSpec("rebirth/no-metric-timestamp", "takes a request whose metric has no timestamp", cites(rules.CommandTime.ID).Also(complete), func(s *session) {
		n := s.commandableNode()
		bare := s.rebirthRequest()
		bare.Timestamp = sp.Opt[uint64]{}
		n.command("", bare)
		if n.tryReborn() != nil {
			return
		}
		n.expectRebirth() // which fails if the timestamp was not the cause
		s.Judging(rules.CommandTime.ID)
		s.Fail(rules.CommandTime.Acceptable(), "it answered only the request whose metric had a timestamp")
	})

	const reportsWrite = "reports a metric that a command has changed"

	edgeSpec("write/ndata", reportsWrite, cites(rules.Of[sp.NDATA].Metrics.ID), func(s *session) {
		s.Uses(featureWrites)
		name := s.Need(nodeMetric)
		n := s.commandableNode()
		n.expectWriteReported(n.birth, name, nodeMetric)
	})

	edgeSpec("write/ddata", reportsWrite, cites(rules.Of[sp.DDATA].Metrics.ID), func(s *session) {
		s.Uses(featureWrites)
		s.Uses(featureDevices)
		device, name, _ := strings.Cut(s.Need(deviceMetric), "/")
		n := s.commandableNode()
		birth := n.firstOrSkip("published the DBIRTH of fixtures.device_metric", func(m *message) bool { return m.Type == sp.DBIRTH && m.Device == device })
		n.expectWriteReported(birth, name, deviceMetric)
	})

	const slow = 5 * time.Second

	hostSpec("rebirth/request", "asks for a rebirth with an NCMD that sets Node Control/Rebirth to true",
		cites(rules.RequestVerb.ID, rules.RequestName.ID, rules.RequestValue.ID).Takes(slow), func(s *session) {
			request := s.provokeRebirthRequest()
			s.CheckThat(rules.RequestVerb.ID, request.Type).To(Equal(sp.NCMD), "the type of a rebirth request")
			metric := request.payload.Metric(sp.Rebirth)
			s.Judging(rules.RequestName.ID)
			s.Require(metric != nil, rules.RequestName.Acceptable(), "its %v has no such metric", request.Type)
			s.Judging(rules.RequestValue.ID)
			s.Require(metric.Value == sp.Bool(true), rules.RequestValue.Acceptable(), "the value is %s", metric.Value.Show(sp.Unknown))
		})

	ncmd := rules.Of[sp.NCMD]
	for _, c := range []struct {
		slug, title string
		judged      []*rules.Rule
	}{
		{"rebirth/envelope", "publishes its rebirth request at QoS 0, with a timestamp and no seq", []*rules.Rule{ncmd.Topic, ncmd.QoS, ncmd.Retain, ncmd.Timestamp, ncmd.NoSeq}},
		{"rebirth/no-datatype", "leaves the datatype out of its rebirth request", []*rules.Rule{rules.DatatypeOnce}},
	} {
		hostSpec(c.slug, c.title, cites(rules.IDs(c.judged...)...).Takes(slow), func(s *session) {
			s.provokeRebirthRequest()
			s.witnessedOrSkip("sent an NCMD that could be read", c.judged...)
		})
	}

	for _, c := range []struct {
		kind sp.Type
		verb *rules.Rule
	}{{sp.NCMD, rules.NodeCommandVerb}, {sp.DCMD, rules.DeviceCommandVerb}} {
		r := rules.Of[c.kind]
		judged := []*rules.Rule{c.verb, r.Topic, r.QoS, r.Retain, r.Timestamp, r.NoSeq, r.Metrics, r.Values, r.Declared}

		hostSpec("write/"+c.kind.Slug(), "sends "+c.kind.String()+" with metrics that suit the birth", cites(rules.IDs(judged...)...).Does(actCommand), func(s *session) {
			s.Uses(featureWrites)
			s.ourNode().writeOrSkip(c.kind)
			s.witnessedOrSkip("sent a command that could be matched with its birth", judged...)
		})

		hostSpec("time/"+c.kind.Slug(), "stamps "+c.kind.String()+" with the time at which it is sent", cites(r.Timestamp.ID).Does(actCommand), func(s *session) {
			s.Uses(featureWrites)
			n := s.ourNode()
			command := n.writeOrSkip(c.kind)
			s.expectStampedWhenSent(command, n.birth.state.Timestamp, n.birth.at)
		})
	}

	hostSpec("write/by-alias", "writes by alias to a metric that has one", cites(rules.AliasAlone.ID).Does(actCommand), func(s *session) {
		s.Uses(featureWrites)
		n := s.ourNode()
		n.aliases = true
		n.writeOrSkip(sp.NCMD)
		s.witnessedOrSkip("wrote to a metric that has an alias", rules.AliasAlone)
	})
})
