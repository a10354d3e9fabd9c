package sparkplug

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/sim"
)

// envelopeDefects are the defects in what every type of message has: its topic, flags, timestamp and seq.
func envelopeDefects(q *sim.Quirks[clientParts]) {
	defect := defectsIn(q)
	for kind := sp.NBIRTH; kind < sp.STATE; kind++ {
		add := func(slug, summary string, edit func(*draft)) {
			if breaks()[kind.Slug()+"-"+slug] != "" { // not every type has every rule
				defect(kind.Slug()+"-"+slug, "its "+kind.String()+" "+summary, on(kind, edit))
			}
		}
		add("trailing-slash", "has a slash at the end of its topic", func(m *draft) { m.Name += "/" })
		add("at-qos1", "is published at QoS 1", func(m *draft) { m.QoS = mqtt.QoS1 })
		add("retained", "is retained", func(m *draft) { m.Retain = true })
		add("as-json", "is JSON", asJSON)
		add("without-timestamp", "has no timestamp", func(m *draft) { m.Payload.Timestamp = sp.Opt[uint64]{} })
		add("without-seq", "has no seq", func(m *draft) { m.Payload.Seq = sp.Opt[uint64]{} })
		add("with-seq", "has a seq", func(m *draft) { m.Payload.Seq = sp.Some[uint64](0) })
		if kind != sp.NBIRTH {
			add("repeats-seq", "has the seq of the message before it", func(m *draft) { m.Payload.Seq.V = (m.Payload.Seq.V + sp.MaxSeq) % (sp.MaxSeq + 1) })
		}
		add("values-as-text", "has a number as a string", func(m *draft) { m.Payload.Metrics[len(m.Payload.Metrics)-1].Value = sp.Str("1") })
		if kind.IsBirth() {
			add("without-values", "declares a metric and leaves its value out", func(m *draft) { m.Payload.Metrics[len(m.Payload.Metrics)-1].Value = sp.Value{} })
			continue
		}
		add("undeclared-metric", "has a metric that no birth declared", func(m *draft) {
			m.Payload.Metrics[0].Name, m.Payload.Metrics[0].Alias = sp.Some("Spare"), sp.Opt[uint64]{}
		})
		add("newest-first", "has a metric's values newest first", func(m *draft) {
			older := m.Payload.Metrics[0]
			older.Timestamp.V -= 100
			m.Payload.Metrics = append(m.Payload.Metrics, older)
		})
		add("on-a-timer", "repeats a value that has not changed", func(m *draft) { m.Payload.Metrics[0].Value = sp.Long(0) })
	}
}

func asJSON(m *draft) { m.Body = []byte(`{"timestamp":0,"metrics":[]}`) }

// topicDefects are the defects of topics.
func topicDefects(q *sim.Quirks[clientParts]) {
	defect := defectsIn(q)
	defect("namespace-lower-case", "writes the namespace as spbv1.0", renaming("spBv1.0", "spbv1.0"))
	defect("group-with-slash", "has a slash in its group id", renaming("plant", "north/plant"))
	defect("device-with-slash", "has a slash in a device id", renaming("press", "line/press"))
	for _, id := range []struct {
		name, sample string
	}{{"group", "plant"}, {"node", "gateway"}, {"device", "press"}} {
		defect(id.name+"-in-latin1", "writes its "+id.name+" id in Latin-1", renaming(id.sample, id.sample+"\xe9"))
		defect(id.name+"-with-hash", "has a # in its "+id.name+" id", renaming(id.sample, id.sample+"#1"))
	}
	defect("ddata-without-device", "leaves the device out of a DDATA's topic", on(sp.DDATA, func(m *draft) {
		m.Name = strings.TrimSuffix(m.Name, "/"+m.Device)
	}))
	defect("ndata-with-device", "names a device in an NDATA's topic", on(sp.NDATA, func(m *draft) { m.Name += "/self" }))
	defect("devices-differ-in-case", `has the devices "press" and "Press"`, renaming("oven", "Press"))
	defect("dbirth-of-other-node", "publishes its DBIRTHs under another node id", on(sp.DBIRTH, func(m *draft) {
		m.Name = strings.Replace(m.Name, m.Node, "spare", 1)
	}))
}

// metricDefects are the defects of metrics.
func metricDefects(q *sim.Quirks[clientParts]) {
	defect := defectsIn(q)
	defect("metric-anonymous", "sends data with neither a name nor an alias", onFirst(sp.NDATA, func(m *sp.Metric) { m.Alias = sp.Opt[uint64]{} }))
	defect("metric-without-timestamp", "gives bdSeq no timestamp", onMetric(sp.BdSeq, func(m *sp.Metric) { m.Timestamp = sp.Opt[uint64]{} }))
	defect("names-differ-in-case", `has the metrics "Count" and "count"`, onMetric("Unread", func(m *sp.Metric) { m.Name.V = "count" }))
	defect("aliases-per-device", "numbers each device's aliases from 1", onFirst(sp.DBIRTH, func(m *sp.Metric) { m.Alias.V = 1 }))
	defect("birth-by-alias", "declares a metric by its alias alone", onMetric("Unread", func(m *sp.Metric) { m.Name = sp.Opt[string]{} }))
	defect("data-with-names", "sends data with both alias and name", onFirst(sp.NDATA, func(m *sp.Metric) { m.Name = sp.Some("Count") }))
	defect("commands-by-name", "writes by name to a metric that has an alias", onFirst(sp.NCMD, func(m *sp.Metric) {
		m.Name, m.Alias = sp.Some("Setpoint"), sp.Opt[uint64]{}
	}))
	defect("commands-with-datatype", "repeats the datatype in its commands", onFirst(sp.NCMD, func(m *sp.Metric) { m.Type = sp.Some(sp.Boolean) }))
	defect("datatype-of-its-own", "uses datatype 99", onMetric("Unread", func(m *sp.Metric) { m.Type.V = 99 }))
	defect("birth-without-datatype", "declares a metric without its datatype", onMetric("Unread", func(m *sp.Metric) { m.Type = sp.Opt[sp.DataType]{} }))
	defect("data-with-datatype", "repeats the datatype in its data", onFirst(sp.NDATA, func(m *sp.Metric) { m.Type = sp.Some(sp.Int64) }))

	// Each is a metric whose type, at some depth, is -1 as a 64-bit varint.
	const minusOne = "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"
	for _, c := range []struct {
		name, metric string
	}{
		{"metric", "\x20" + minusOne},
		{"property", "\x4a\x0d\x12\x0b\x08" + minusOne},
		{"column", "\x8a\x01\x0b\x18" + minusOne},
		{"parameter", "\x92\x01\x0d\x1a\x0b\x10" + minusOne},
	} {
		defect(c.name+"-type-negative", "gives a "+c.name+" the type -1", on(sp.NBIRTH, func(m *draft) {
			m.Body = append(append(m.Payload.Marshal(), 0x12, byte(len(c.metric))), c.metric...)
		}))
	}
}

// structureDefects are the defects of properties and data sets.
func structureDefects(q *sim.Quirks[clientParts]) {
	defect := defectsIn(q)
	properties := func(edit func(*sp.PropertySet)) quirk {
		return onMetric("Setpoint", func(m *sp.Metric) {
			if m.Properties != nil {
				edit(m.Properties)
			}
		})
	}
	defect("property-without-value", "has a property key with no value", properties(func(s *sp.PropertySet) { s.Keys = append(s.Keys, "note") }))
	defect("property-of-bytes", "has a property of the type Bytes", properties(func(s *sp.PropertySet) { s.Values[1].Type.V = sp.Bytes }))
	defect("property-without-type", "has a property with no type", properties(func(s *sp.PropertySet) { s.Values[1].Type = sp.Opt[sp.DataType]{} }))
	defect("quality-unsigned", "gives Quality the type UInt32", properties(func(s *sp.PropertySet) { s.Values[0].Type.V = sp.UInt32 }))
	defect("quality-of-opc", "uses OPC's quality 64", properties(func(s *sp.PropertySet) { s.Values[0].Value = sp.Int(64) }))

	dataSet := func(edit func(*sp.DataSet)) quirk {
		return onMetric("Shifts", func(m *sp.Metric) { edit(m.Value.DataSet) })
	}
	defect("dataset-miscounted", "miscounts a data set's columns", dataSet(func(s *sp.DataSet) { s.NumOfColumns.V++ }))
	defect("dataset-without-types", "leaves a data set's types out", dataSet(func(s *sp.DataSet) { s.Types = nil }))
	defect("dataset-of-arrays", "has a column of arrays", dataSet(func(s *sp.DataSet) { s.Types[1] = sp.Int32Array }))
	defect("dataset-extension", "has an extension in a cell", dataSet(func(s *sp.DataSet) { s.Rows[0][0] = sp.Value{Kind: sp.ExtensionValue} }))
}

// templateDefects are the defects of templates.
func templateDefects(q *sim.Quirks[clientParts]) {
	defect := defectsIn(q)
	type template = *sp.Template
	in := func(name string, edit func(template)) quirk {
		return onMetric(name, func(m *sp.Metric) { edit(m.Value.Template) })
	}
	definition := func(edit func(template)) quirk { return in("Motor", edit) }
	instance := func(edit func(template)) quirk { return in("Drive", edit) }
	parameter := func(edit func(*sp.Parameter)) quirk { return definition(func(t template) { edit(&t.Parameters[0]) }) }

	defect("definition-unflagged", "leaves is_definition out of a definition", definition(func(t template) { t.IsDefinition = sp.Opt[bool]{} }))
	defect("instance-unflagged", "leaves is_definition out where it is false", instance(func(t template) { t.IsDefinition = sp.Opt[bool]{} }))
	defect("definition-with-ref", "gives a definition an empty template_ref", definition(func(t template) { t.Ref = sp.Some("") }))
	defect("definition-in-dbirth", "defines a template in a DBIRTH", instance(func(t template) { *t = *motor(true).Template }))
	defect("instance-without-ref", "leaves an instance's template_ref out", instance(func(t template) { t.Ref = sp.Opt[string]{} }))
	defect("definition-missing", "never sends a template's definition", without("Motor"))
	defect("instance-extra-member", "has a member that the definition lacks", definition(func(t template) { t.Metrics = t.Metrics[:1] }))
	defect("instance-partial", "leaves a member out of a birth", instance(func(t template) { t.Metrics = t.Metrics[:1] }))
	defect("version-in-latin1", "writes a template's version in Latin-1", definition(func(t template) { t.Version.V = "r\xe9v 1" }))
	defect("parameter-undefined", "has a parameter that the definition lacks", definition(func(t template) { t.Parameters = nil }))
	defect("parameter-anonymous", "has a parameter with no name", parameter(func(p *sp.Parameter) { p.Name = sp.Opt[string]{} }))
	defect("parameter-in-latin1", "names a parameter in Latin-1", parameter(func(p *sp.Parameter) { p.Name.V = "P\xf4les" }))
	defect("parameter-of-bytes", "has a parameter of the type Bytes", parameter(func(p *sp.Parameter) { p.Type.V = sp.Bytes }))
	defect("parameter-without-type", "has a parameter with no type", parameter(func(p *sp.Parameter) { p.Type = sp.Opt[sp.DataType]{} }))
	defect("parameter-extension", "has an extension as a parameter's value", parameter(func(p *sp.Parameter) { p.Value = sp.Value{Kind: sp.ExtensionValue} }))
}

// without leaves a metric out of the NBIRTH.
func without(name string) quirk { return on(sp.NBIRTH, removing(name)) }

func removing(name string) func(*draft) {
	return func(m *draft) {
		m.Payload.Metrics = slices.DeleteFunc(m.Payload.Metrics, func(metric sp.Metric) bool { return metric.Name.V == name })
	}
}
