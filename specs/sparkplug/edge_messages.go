package sparkplug

import (
	"cmp"
	"time"

	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs"
)

// reportsData waits for data of the node's own, or of a device.
func reportsData(kind sp.Type) func(*session) {
	return func(s *session) {
		n := s.node()
		if kind.OfDevice() {
			n.device()
		}
		n.did("published "+kind.String(), is(kind))
	}
}

var _ = clients.Describe("4.1 Topic namespace", func() {
	watch("topics/node", "forms its topics from the namespace, a group id and a node id", actConnect, isBorn,
		sp.Layout, sp.NamespaceName, sp.GroupID.Text, sp.GroupID.Characters, sp.NodeID.Text, sp.NodeID.Characters, sp.HasNoDevice)
	watch("topics/device", "adds a device id to the topics of a device", actConnect, hasDevice,
		sp.HasDevice, sp.DeviceID.Text, sp.DeviceID.Characters, sp.DistinctIDs)
})

var _ = clients.Describe("4.2 Message types", func() {
	for _, c := range []struct {
		kind    sp.Type
		action  string
		provoke func(*session)
	}{
		{sp.NBIRTH, actConnect, isBorn}, {sp.DBIRTH, actConnect, hasDevice},
		{sp.NDATA, actReport, reportsData(sp.NDATA)}, {sp.DDATA, actReport, reportsData(sp.DDATA)},
	} {
		r, slug, name := sp.Of[c.kind], c.kind.Slug(), c.kind.String()
		watch(slug+"/envelope", "publishes "+name+" on its topic, at QoS 0, with a timestamp and a seq", c.action, c.provoke,
			r.Topic, r.QoS, r.Retain, r.Encoding, r.Timestamp, r.Seq, r.NextSeq)
		watch(slug+"/metrics", "puts the right metrics in "+name, c.action, c.provoke, r.Metrics, r.Values, r.Declared, r.Chronology)
		if c.kind.IsData() {
			watch(slug+"/after-births", "publishes "+name+" only after its births", c.action, c.provoke, r.Order)
			watch(slug+"/by-exception", "publishes "+name+" for what has changed", c.action, func(s *session) { c.provoke(s); s.Sleep(s.Quiet()) }, r.Changed)
		}
	}
	watch("nbirth/seq-zero", "starts its seq at 0", actConnect, isBorn, sp.BirthSeqZero)
})

var _ = clients.Describe("6.4.5 Payload", func() {
	edgeSpec("time/utc", "stamps its births with the time in UTC", cites(sp.ClockUTC).Also(sp.MetricUTC.IDs...), func(s *session) {
		n := s.node().settled()
		if !n.birth.payload.Timestamp.Set {
			s.Idle("gave its NBIRTH a timestamp")
		}
		for _, h := range n.heard {
			if t := h.payload.Timestamp; t.Set && h.Type.IsBirth() {
				s.check(sp.ClockUTC, !skewed(s.Session, t.V, h.when), "%v says %s", h.Type, offset(t.V, h.when))
			}
			// A value may have been read long ago, so only one from the future shows a wrong zone.
			for _, m := range h.payload.Metrics {
				if t := m.Timestamp; t.Set {
					ahead := t.V > sp.Millis(h.when) && skewed(s.Session, t.V, h.when)
					s.check(sp.MetricUTC, !ahead, "the metric %s says %s", m.Label(), offset(t.V, h.when))
				}
			}
		}
	})

	for _, kind := range []sp.Type{sp.DBIRTH, sp.NDATA, sp.DDATA, sp.DDEATH} {
		rule := sp.Of[kind].Timestamp
		action := cmp.Or(map[sp.Type]string{sp.DBIRTH: actConnect, sp.DDEATH: actLoseDevice}[kind], actReport)
		edgeSpec("time/"+kind.Slug(), "stamps "+kind.String()+" with the time at which it is sent", cites(rule).Does(action), func(s *session) {
			n := s.node()
			if kind.OfDevice() {
				n.device()
			}
			n.next = 0
			h := n.did("published "+kind.String(), is(kind))
			if !n.birth.payload.Timestamp.Set {
				s.Idle("gave its NBIRTH a timestamp")
			}
			s.stampedWhenSent(h, n.birth.payload.Timestamp.V, n.birth.at)
		})
	}

	edgeSpec("seq/wrap", "goes from seq 255 to 0", specs.Cites("tck-id-payloads-sequence-num-incrementing").Does(actStream).Takes(5*time.Second), func(s *session) {
		n, counted := s.node(), func(h *heard) bool { return h.payload.Seq.Set }
		// The monitor judges each step. A node that never gets to 255 in twice the count has failed one, or keeps being reborn.
		for range 2 * (sp.MaxSeq + 1) {
			if n.did("reached seq 255", counted).payload.Seq.V == sp.MaxSeq && n.did("went on after seq 255", counted).Type != sp.NBIRTH {
				return
			}
		}
		s.Idle("went on after seq 255")
	})
})

var _ = clients.Describe("6.4.6 Metric", func() {
	watch("metrics/declared", "gives each metric of a birth a name and a known datatype", actConnect, isBorn,
		sp.MetricName, sp.DatatypeInBirth, sp.DatatypeWidth, sp.DatatypeKnown)
	watch("metrics/timestamps", "gives each metric a timestamp", actConnect, isBorn, sp.MetricTimestamp)
	watch("metrics/case", "has no two names that differ only in case", actConnect, isBorn, sp.DistinctNames)
	watch("metrics/datatype-once", "leaves the datatype out of its data", actReport, func(s *session) {
		s.node().did("published data", is(sp.NDATA, sp.DDATA))
	}, sp.DatatypeOnce)

	optional("aliases/birth", "declares each alias once, with its name", "aliases", sp.AliasUnique, sp.AliasInBirth)
	edgeSpec("aliases/data", "reports a metric that has an alias by that alone", cites(sp.AliasAlone).Does(actReport), func(s *session) {
		n := s.node().settled()
		if !s.witnessed(sp.AliasUnique) {
			s.NA("its births have no aliases")
		}
		n.did("reported a metric that has an alias", func(*heard) bool { return s.witnessed(sp.AliasAlone) })
	})
})

var _ = clients.Describe("6.4.8 PropertySet", func() {
	optional("properties/typed", "pairs each property's key with a value of a known type", "properties",
		sp.PropertyPairs, sp.PropertyTyped, sp.PropertyTypeWidth, sp.PropertyTypeKnown)
	optional("properties/quality", "gives Quality one of its three codes", "Quality property", sp.QualityType, sp.QualityCode)
})

var _ = clients.Describe("6.4.11 DataSet", func() {
	optional("datasets/columns", "counts, names and types a data set's columns", "data set",
		sp.ColumnCount, sp.ColumnPairs, sp.ColumnsTyped, sp.ColumnTypeWidth, sp.ColumnTypeKnown)
	optional("datasets/cells", "fills a data set with plain values", "data set with rows", sp.CellScalar)
})

var _ = clients.Describe("6.4.14 Template", func() {
	optional("templates/definition", "defines its templates in the NBIRTH", "template definition",
		sp.TemplateFlagged, sp.DefinitionFlag, sp.DefinitionNoRef, sp.DefinitionInBirth)
	optional("templates/instance", "makes each instance refer to a definition, and match it", "template instance",
		sp.InstanceFlag, sp.InstanceRef, sp.InstanceDefined, sp.MembersDefined, sp.MembersComplete)
	optional("templates/version", "writes a template's version as text", "template with a version", sp.TemplateVersion)
	optional("templates/parameters", "names and types a template's parameters", "template parameters",
		sp.ParameterNamed, sp.ParameterNameText, sp.ParameterTyped, sp.ParameterTypeWidth, sp.ParameterTypeKnown, sp.ParameterScalar)
	optional("templates/instance-parameters", "gives an instance only the parameters of its definition", "instance with parameters", sp.ParametersDefined)
})
