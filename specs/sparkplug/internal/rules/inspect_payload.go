package rules

import (
	"errors"
	"unicode/utf8"

	sp "github.com/mqdrill/mqdrill/codec/sparkplug"

	"github.com/mqdrill/mqdrill/codec"
)

// widths holds the rule that gives each field of a datatype its type.
var widths = map[sp.Mistyped]*Rule{
	sp.MistypedDatatype: DatatypeWidth, sp.MistypedProperty: PropertyTypeWidth, sp.MistypedColumn: ColumnTypeWidth, sp.MistypedParameter: ParameterTypeWidth,
}

// payload judges the payload that was just read, with the error of reading it.
func (in *Inspector) payload(encoding *Rule, err error) {
	t, p := in.message.Type, &in.message.Payload
	if err != nil {
		if wrong, ok := errors.AsType[sp.Mistyped](err); ok {
			encoding = widths[wrong]
		}
		if in.message.Limit == nil {
			in.Fail(encoding, "payload", "%v", err)
		}
		return
	}
	r := &Of[t]
	in.names, in.refs = nil, nil
	in.Breaks(encoding, true)
	in.Check(r.Timestamp, p.Timestamp.Set, "timestamp", "there is none")
	in.Check(r.NoSeq, !p.Seq.Set, "seq", "there is one")
	if in.Check(r.Seq, p.Seq.Set, "seq", "there is none") && (p.Seq.V > sp.MaxSeq || t == sp.NBIRTH) && in.Breaks(r.NextSeq, p.Seq.V <= sp.MaxSeq) {
		in.Fail(r.NextSeq, "seq", "it is %d", p.Seq.V)
	}
	switch {
	case t == sp.NBIRTH:
		in.nodeBirth(p)
	case t == sp.NDEATH:
		in.Check(DeathBdSeq, p.BdSeq().Set, sp.BdSeq, "the NDEATH has no such metric")
		if in.Breaks(r.Metrics, len(p.Metrics) == 1 && p.BdSeq().Set) {
			in.Fail(r.Metrics, "metrics", "they are %s", sp.Listed(p.Metrics))
		}
	case t.IsData() || t.IsCommand():
		in.Check(r.Metrics, len(p.Metrics) > 0 || p.Body.Set, "metrics", "there are none")
	}
	for i := range p.Metrics {
		in.outermost(&p.Metrics[i], r)
		in.metric(&p.Metrics[i], true)
	}
	if r.Chronology != nil {
		in.chronology(r.Chronology, p.Metrics)
	}
}

func (in *Inspector) nodeBirth(p *sp.Payload) {
	if p.Seq.Set && in.Breaks(BirthSeqZero, p.Seq.V == 0) {
		in.Fail(BirthSeqZero, "seq", "it is %d", p.Seq.V)
	}
	if m := p.Metric(sp.BdSeq); in.Check(BirthHasBdSeq, p.BdSeq().Set, sp.BdSeq, "the NBIRTH has no such number") {
		in.whole(BirthBdSeqType, m.Type == sp.Some(sp.Int64), m)
	}
	if m := p.Metric(sp.Rebirth); in.Check(RebirthOffered, m != nil, sp.Rebirth, "the NBIRTH has no such metric") {
		in.whole(RebirthBoolean, m.Type == sp.Some(sp.Boolean), m)
		in.whole(RebirthFalse, m.Value == sp.Bool(false), m)
		in.CheckMetric(RebirthNoAlias, !m.Alias.Set, m, "it has an alias")
	}
}

// CheckMetric is [Inspector.Check] of a metric.
func (in *Inspector) CheckMetric(r *Rule, ok bool, m *sp.Metric, reason string) bool {
	if in.Breaks(r, ok) {
		in.Fail(r, "metric "+m.Label(), "%s", reason)
	}
	return ok
}

// whole shows the metric's datatype and value as the reason.
func (in *Inspector) whole(r *Rule, ok bool, m *sp.Metric) {
	if in.Breaks(r, ok) {
		in.Fail(r, "metric "+m.Label(), "it is %s", m.Describe())
	}
}

// CheckValue judges whether a metric's value is one of a datatype.
func (in *Inspector) CheckValue(r *Rule, m *sp.Metric, t sp.DataType) {
	null := m.IsNull.V && m.Value.Kind == sp.NoValue
	if in.Breaks(r, null || m.Value.Kind != sp.NoValue && m.Value.Fits(t)) {
		in.Fail(r, "metric "+m.Label(), "its datatype is %v, and it has %v %s", t, m.Value.Kind, codec.Brief(m.Value.Show(sp.Unknown)))
	}
}

// outermost judges what is asked of a payload's own metrics, and not of a template's members.
func (in *Inspector) outermost(m *sp.Metric, r *TypeRules) {
	t := in.message.Type
	if t.IsBirth() || t.IsData() {
		in.CheckMetric(MetricTimestamp, m.Timestamp.Set, m, "it has no timestamp")
	}
	switch {
	case t.IsBirth():
		in.CheckMetric(r.Metrics, m.Name.Set, m, "it has no name")
		in.whole(r.Metrics, m.Type.Set && (m.Value.Kind != sp.NoValue || m.IsNull.V), m)
		in.CheckValue(r.Values, m, m.Type.V)
		in.CheckMetric(r.Values, !m.IsNull.V || m.Value.Kind == sp.NoValue, m, "it has both is_null and a value")
		if m.Alias.Set {
			in.CheckMetric(AliasInBirth, m.Name.Set, m, "it has no name")
		}
	case t.IsData() || t.IsCommand():
		in.CheckMetric(DatatypeOnce, !m.Type.Set, m, "it has a datatype")
		if m.Alias.Set {
			in.CheckMetric(AliasAlone, !m.Name.Set, m, "it has both a name and an alias")
		}
	}
}

func (in *Inspector) metric(m *sp.Metric, outermost bool) {
	in.CheckMetric(MetricName, m.Name.Set || m.Alias.Set, m, "it has neither a name nor an alias")
	if in.message.Type.IsBirth() {
		in.CheckMetric(DatatypeInBirth, m.Type.Set, m, "it has no datatype")
	}
	if m.Type.Set {
		in.dataType(DatatypeWidth, DatatypeKnown, m.Type.V, m.Type.V <= sp.DateTimeArray, m)
	}
	if m.Properties != nil {
		in.properties(m.Properties, m)
	}
	if m.Value.DataSet != nil {
		in.dataSet(m.Value.DataSet, m)
	} else if m.Value.Template != nil {
		in.template(m.Value.Template, m, outermost)
	}
}

// dataType notes that the type had its width, which the decoder has seen to.
func (in *Inspector) dataType(width, known *Rule, t sp.DataType, ok bool, m *sp.Metric) {
	in.Breaks(width, true)
	if in.Breaks(known, ok) {
		in.Fail(known, "metric "+m.Label(), "the type is %v", t)
	}
}

// chronology asks for order among the values of each metric. Different metrics may come in any.
func (in *Inspector) chronology(r *Rule, metrics []sp.Metric) {
	sorted := true
	for i := 1; i < len(metrics) && sorted; i++ {
		sorted = metrics[i-1].Timestamp.V <= metrics[i].Timestamp.V
	}
	if !sorted {
		type key struct {
			name  sp.Opt[string]
			alias sp.Opt[uint64]
		}
		latest := map[key]uint64{}
		for i := range metrics {
			if m := &metrics[i]; m.Timestamp.Set && !m.IsHistorical.V {
				k := key{m.Name, m.Alias}
				in.CheckMetric(r, m.Timestamp.V >= latest[k], m, "a value follows a newer one")
				latest[k] = m.Timestamp.V
			}
		}
	}
	in.Breaks(r, true)
}

func (in *Inspector) properties(s *sp.PropertySet, m *sp.Metric) {
	if in.Breaks(PropertyPairs, len(s.Keys) == len(s.Values)) {
		in.Fail(PropertyPairs, "metric "+m.Label(), "it has %d keys and %d values", len(s.Keys), len(s.Values))
	}
	for i := range s.Values {
		p := &s.Values[i]
		if in.message.Type.IsBirth() {
			in.CheckMetric(PropertyTyped, p.Type.Set, m, "a property has no type")
		}
		if t := p.Type.V; p.Type.Set {
			in.dataType(PropertyTypeWidth, PropertyTypeKnown, t, t <= sp.Text || t == sp.PropertySetType || t == sp.PropertySetListType, m)
		}
		if s == m.Properties && len(s.Keys) == len(s.Values) && s.Keys[i] == sp.Quality {
			in.quality(p, m)
		}
		if p.Value.Set != nil {
			in.properties(p.Value.Set, m)
		} else if p.Value.List != nil {
			for i := range p.Value.List.Sets {
				in.properties(&p.Value.List.Sets[i], m)
			}
		}
	}
}

func (in *Inspector) quality(p *sp.PropertyValue, m *sp.Metric) {
	if p.Type.Set && in.Breaks(QualityType, p.Type.V == sp.Int32) {
		in.Fail(QualityType, "metric "+m.Label(), "its Quality has the type %v", p.Type.V)
	}
	if v := p.Value; in.Breaks(QualityCode, v == sp.Int(sp.Bad) || v == sp.Int(sp.Good) || v == sp.Int(sp.Stale)) {
		in.Fail(QualityCode, "metric "+m.Label(), "its Quality has %v %s", v.Kind, codec.Brief(v.Show(sp.Int32)))
	}
}

func (in *Inspector) dataSet(s *sp.DataSet, m *sp.Metric) {
	if in.Breaks(ColumnCount, s.NumOfColumns == sp.Some(uint64(len(s.Columns)))) {
		in.Fail(ColumnCount, "metric "+m.Label(), "num_of_columns is %s, and it has %d columns", s.NumOfColumns, len(s.Columns))
	}
	in.CheckMetric(ColumnsTyped, len(s.Types) > 0 || len(s.Columns) == 0, m, "it has no types")
	if in.Breaks(ColumnPairs, len(s.Columns) == len(s.Types)) {
		in.Fail(ColumnPairs, "metric "+m.Label(), "it has %d columns and %d types", len(s.Columns), len(s.Types))
	}
	for _, t := range s.Types {
		in.dataType(ColumnTypeWidth, ColumnTypeKnown, t, t <= sp.Text, m)
	}
	for _, row := range s.Rows {
		for i := range row {
			in.CheckMetric(CellScalar, row[i].Kind != sp.ExtensionValue, m, "a cell has an extension_value")
		}
	}
}

// defines reports whether a template is meant as a definition. Where its flag and
// its template_ref disagree, the rest of the NBIRTH says which of them is wrong.
func (in *Inspector) defines(t *sp.Template, m *sp.Metric, outermost bool) bool {
	if t.IsDefinition.Set && t.IsDefinition.V != t.Ref.Set {
		return t.IsDefinition.V
	}
	if !outermost || in.message.Type != sp.NBIRTH {
		return false
	}
	if !t.IsDefinition.Set {
		return !t.Ref.Set
	}
	if in.names == nil {
		in.names, in.refs = map[string]bool{}, map[string]bool{}
		for _, other := range in.message.Payload.Metrics {
			if other.Value.Kind == sp.TemplateValue {
				in.names[other.Name.V], in.refs[other.Value.Template.Ref.V] = true, true
			}
		}
	}
	if t.Ref.Set {
		return t.Ref == m.Name || !in.names[t.Ref.V]
	}
	return in.refs[m.Name.V]
}

func (in *Inspector) template(t *sp.Template, m *sp.Metric, outermost bool) {
	in.CheckMetric(TemplateFlagged, t.IsDefinition.Set, m, "it has no is_definition")
	if in.defines(t, m, outermost) {
		in.CheckMetric(DefinitionFlag, t.IsDefinition.V, m, "is_definition is not true")
		in.CheckMetric(DefinitionNoRef, !t.Ref.Set, m, "it has a template_ref")
		in.CheckMetric(DefinitionInBirth, in.message.Type == sp.NBIRTH, m, "it is a definition")
	} else {
		in.CheckMetric(InstanceFlag, t.IsDefinition == sp.Some(false), m, "is_definition is not false")
		in.CheckMetric(InstanceRef, t.Ref.Set && utf8.ValidString(t.Ref.V), m, "it has no template_ref in UTF-8")
	}
	if t.Version.Set {
		in.CheckMetric(TemplateVersion, utf8.ValidString(t.Version.V), m, "its version is not UTF-8")
	}
	for i := range t.Parameters {
		p := &t.Parameters[i]
		if in.CheckMetric(ParameterNamed, p.Name.Set, m, "a parameter has no name") {
			in.CheckMetric(ParameterNameText, utf8.ValidString(p.Name.V), m, "a parameter's name is not UTF-8")
		}
		if in.message.Type.IsBirth() {
			in.CheckMetric(ParameterTyped, p.Type.Set, m, "a parameter has no type")
		}
		if p.Type.Set {
			in.dataType(ParameterTypeWidth, ParameterTypeKnown, p.Type.V, p.Type.V <= sp.Text, m)
		}
		in.CheckMetric(ParameterScalar, p.Value.Kind != sp.ExtensionValue, m, "a parameter has an extension_value")
	}
	for i := range t.Metrics {
		in.metric(&t.Metrics[i], false)
	}
}
