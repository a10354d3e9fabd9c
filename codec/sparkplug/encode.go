package sparkplug

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Marshal encodes the payload as it is, legal or not.
func (p *Payload) Marshal() []byte { return p.Append(make([]byte, 0, 32+32*len(p.Metrics))) }

// Append adds the payload's encoding to dst.
func (p *Payload) Append(dst []byte) []byte {
	e := encoder{dst}
	e.uint(1, p.Timestamp)
	e.metrics(p.Metrics)
	e.uint(3, p.Seq)
	e.text(4, p.UUID)
	e.text(5, p.Body)
	return e.out
}

type encoder struct{ out []byte }

func (e *encoder) uint(n protowire.Number, v Opt[uint64]) {
	if v.Set {
		e.out = protowire.AppendVarint(protowire.AppendTag(e.out, n, protowire.VarintType), v.V)
	}
}

func (e *encoder) dataType(n protowire.Number, t Opt[DataType]) {
	e.uint(n, Opt[uint64]{uint64(t.V), t.Set})
}

func (e *encoder) flag(n protowire.Number, b Opt[bool]) {
	e.uint(n, Opt[uint64]{protowire.EncodeBool(b.V), b.Set})
}

func (e *encoder) text(n protowire.Number, s Opt[string]) {
	if s.Set {
		e.out = protowire.AppendString(protowire.AppendTag(e.out, n, protowire.BytesType), s.V)
	}
}

// open starts a nested message with one byte for its length, which close widens if need be.
func (e *encoder) open(n protowire.Number) (start int) {
	e.out = append(protowire.AppendTag(e.out, n, protowire.BytesType), 0)
	return len(e.out)
}

func (e *encoder) close(start int) {
	var room [10]byte
	length := protowire.AppendVarint(room[:0], uint64(len(e.out)-start))
	if e.out[start-1] = length[0]; len(length) > 1 {
		e.out = slices.Insert(e.out, start, length[1:]...)
	}
}

// metrics writes field 2, which holds them in a payload and in a template.
func (e *encoder) metrics(metrics []Metric) {
	for i := range metrics {
		m, start := &metrics[i], e.open(2)
		e.text(1, m.Name)
		e.uint(2, m.Alias)
		e.uint(3, m.Timestamp)
		e.dataType(4, m.Type)
		e.flag(5, m.IsHistorical)
		e.flag(6, m.IsTransient)
		e.flag(7, m.IsNull)
		if m.MetaData != nil {
			e.metaData(m.MetaData)
		}
		if m.Properties != nil {
			e.propertySet(9, m.Properties)
		}
		e.value(&metricOneof, &m.Value)
		e.close(start)
	}
}

func (e *encoder) metaData(m *MetaData) {
	start := e.open(8)
	e.flag(1, m.IsMultiPart)
	e.text(2, m.ContentType)
	e.uint(3, m.Size)
	e.uint(4, m.Seq)
	e.text(5, m.FileName)
	e.text(6, m.FileType)
	e.text(7, m.MD5)
	e.text(8, m.Description)
	e.close(start)
}

// value leaves out a kind that the oneof has no field for.
func (e *encoder) value(of *oneof, v *Value) {
	i := slices.Index(of.kinds, v.Kind)
	if i < 0 {
		return
	}
	switch n := of.first + protowire.Number(i); v.Kind {
	case IntValue, LongValue, BooleanValue:
		e.uint(n, Some(v.Bits))
	case FloatValue:
		e.out = protowire.AppendFixed32(protowire.AppendTag(e.out, n, protowire.Fixed32Type), uint32(v.Bits))
	case DoubleValue:
		e.out = protowire.AppendFixed64(protowire.AppendTag(e.out, n, protowire.Fixed64Type), v.Bits)
	case DataSetValue:
		e.dataSet(n, v.DataSet)
	case TemplateValue:
		e.template(n, v.Template)
	case PropertySetValue:
		e.propertySet(n, v.Set)
	case PropertySetsValue:
		start := e.open(n)
		for i := range v.List.Sets {
			e.propertySet(1, &v.List.Sets[i])
		}
		e.close(start)
	default:
		e.text(n, Some(v.Data))
	}
}

func (e *encoder) propertySet(n protowire.Number, s *PropertySet) {
	start := e.open(n)
	for _, key := range s.Keys {
		e.text(1, Some(key))
	}
	for i := range s.Values {
		p, start := &s.Values[i], e.open(2)
		e.dataType(1, p.Type)
		e.flag(2, p.IsNull)
		e.value(&propertyOneof, &p.Value)
		e.close(start)
	}
	e.close(start)
}

func (e *encoder) dataSet(n protowire.Number, s *DataSet) {
	start := e.open(n)
	e.uint(1, s.NumOfColumns)
	for _, column := range s.Columns {
		e.text(2, Some(column))
	}
	for _, t := range s.Types {
		e.dataType(3, Some(t))
	}
	for _, row := range s.Rows {
		start := e.open(4)
		for i := range row {
			cell := e.open(1)
			e.value(&cellOneof, &row[i])
			e.close(cell)
		}
		e.close(start)
	}
	e.close(start)
}

func (e *encoder) template(n protowire.Number, t *Template) {
	start := e.open(n)
	e.text(1, t.Version)
	e.metrics(t.Metrics)
	for i := range t.Parameters {
		p, start := &t.Parameters[i], e.open(3)
		e.text(1, p.Name)
		e.dataType(2, p.Type)
		e.value(&parameterOneof, &p.Value)
		e.close(start)
	}
	e.text(4, t.Ref)
	e.flag(5, t.IsDefinition)
	e.close(start)
}
