package sparkplug

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// Dissect implements [codec.Format].
func (Wire) Dissect(from codec.Side, packet []byte) (codec.Dissection, error) {
	p, err := Decode(from, packet)
	d, _ := p.Version.Dissect(from, packet) // Decode has returned the same fault
	if p.Payload == nil {
		return d, err
	}
	var s sheet
	s.add("message_type", p.Topic.Type.String())
	s.add("group_id", codec.Show(p.Topic.Group))
	s.add("edge_node_id", codec.Show(p.Topic.Node))
	if p.Topic.Device != "" {
		s.add("device_id", codec.Show(p.Topic.Device))
	}
	s.payload(p.Payload)
	d.Fields = append(d.Fields, codec.Field{Name: "Sparkplug B", Fields: s})
	if _, isPublish := p.MQTT.(*mqtt.Publish); isPublish && (len(p.Payload.Metrics) > 0 || p.Payload.Seq.Set) {
		d.Summary = strings.TrimSuffix(p.Version.Summary(p.carrying(nil)), ` payload=""`)
	}
	d.Summary += p.Payload.summary()
	return d, err
}

func (p *Payload) summary() (s string) {
	if p.Seq.Set {
		s = " seq=" + p.Seq.String()
	}
	if len(p.Metrics) > 0 {
		s += " metrics=" + Listed(p.Metrics)
	}
	return s
}

// Listed shows the first few metrics.
func Listed(metrics []Metric) string {
	const most = 4
	var parts []string
	for i := range metrics[:min(len(metrics), most)] {
		parts = append(parts, metrics[i].Label()+"="+metrics[i].brief())
	}
	if len(metrics) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(metrics)-most))
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

func (o Opt[T]) String() string {
	if !o.Set {
		return "absent"
	}
	return fmt.Sprint(o.V)
}

// Label is the metric's name in quotes, or else its alias after a #.
func (m *Metric) Label() string {
	switch {
	case m.Name.Set:
		return codec.Brief(m.Name.V)
	case m.Alias.Set:
		return "#" + m.Alias.String()
	}
	return "without a name"
}

func (m *Metric) brief() string {
	switch v := m.Value; {
	case v.Kind == NoValue && m.IsNull.V:
		return "null"
	case v.Kind == StringValue, v.Kind == BytesValue, v.Kind == ExtensionValue:
		return codec.Brief(v.Data)
	}
	return m.Value.Show(m.Type.V)
}

func (m *Metric) Describe() string {
	if !m.Type.Set {
		return m.brief() + ", with no datatype"
	}
	return m.Type.String() + " " + m.brief()
}

// Show renders a value as one of a datatype, which may be Unknown. Of a nested value it gives the size.
func (v Value) Show(t DataType) string {
	if !v.Fits(t) || t > DateTimeArray {
		t = Unknown
	}
	switch v.Kind {
	case NoValue:
		return "none"
	case IntValue, LongValue:
		if spare := 64 - 8*dataTypes[t].size; t >= Int8 && t <= Int64 {
			return strconv.FormatInt(int64(v.Bits)<<spare>>spare, 10)
		} else if t == DateTime {
			return showTime(v.Bits)
		}
		return strconv.FormatUint(v.Bits, 10)
	case FloatValue:
		return fmt.Sprint(math.Float32frombits(uint32(v.Bits)))
	case DoubleValue:
		return fmt.Sprint(math.Float64frombits(v.Bits))
	case BooleanValue:
		return strconv.FormatBool(v.Bits != 0)
	case DataSetValue:
		return fmt.Sprintf("(%d rows)", len(v.DataSet.Rows))
	case TemplateValue:
		return fmt.Sprintf("(%d members)", len(v.Template.Metrics))
	case PropertySetValue:
		return fmt.Sprintf("(%d properties)", len(v.Set.Keys))
	case PropertySetsValue:
		return fmt.Sprintf("(%d sets)", len(v.List.Sets))
	default:
		if show := arrays[t]; show != nil && v.Kind == BytesValue {
			return show(v)
		}
		return codec.Show(v.Data)
	}
}

var arrays = map[DataType]func(Value) string{
	Int8Array: showArray[int8], Int16Array: showArray[int16], Int32Array: showArray[int32], Int64Array: showArray[int64],
	UInt8Array: showArray[uint8], UInt16Array: showArray[uint16], UInt32Array: showArray[uint32], UInt64Array: showArray[uint64],
	FloatArray: showArray[float32], DoubleArray: showArray[float64], DateTimeArray: showArray[uint64],
	BooleanArray: func(v Value) string { elements, _ := v.Bools(); return fmt.Sprint(elements) },
	StringArray:  func(v Value) string { elements, _ := v.Strings(); return fmt.Sprintf("%q", elements) },
}

func showArray[T Element](v Value) string {
	elements, _ := Elements[T](v)
	return fmt.Sprint(elements)
}

func showTime(millis uint64) string {
	return fmt.Sprintf("%d (%s)", millis, time.UnixMilli(int64(millis)).UTC().Format("2006-01-02T15:04:05.000Z"))
}

// sheet collects the fields of one message of the schema.
type sheet []codec.Field

func (s *sheet) add(name, value string, fields ...codec.Field) {
	*s = append(*s, codec.Field{Name: name, Value: value, Fields: fields})
}

func optional[T comparable](s *sheet, name string, o Opt[T]) {
	if o.Set {
		s.add(name, o.String())
	}
}

func (s *sheet) text(name string, o Opt[string]) {
	if o.Set {
		s.add(name, codec.Show(o.V))
	}
}

func (s *sheet) timestamp(o Opt[uint64]) {
	if o.Set {
		s.add("timestamp", showTime(o.V))
	}
}

func (s *sheet) payload(p *Payload) {
	s.timestamp(p.Timestamp)
	optional(s, "seq", p.Seq)
	s.text("uuid", p.UUID)
	s.text("body", p.Body)
	s.metrics(p.Metrics)
}

func (s *sheet) metrics(metrics []Metric) {
	for i := range metrics {
		m, own := &metrics[i], new(sheet)
		optional(own, "alias", m.Alias)
		own.timestamp(m.Timestamp)
		optional(own, "datatype", m.Type)
		optional(own, "is_historical", m.IsHistorical)
		optional(own, "is_transient", m.IsTransient)
		optional(own, "is_null", m.IsNull)
		if m.MetaData != nil {
			own.add("metadata", "", metaDataFields(m.MetaData)...)
		}
		if m.Properties != nil {
			own.add("properties", "", propertyFields(m.Properties)...)
		}
		own.value(m.Value, m.Type.V)
		s.add("metric", m.Label(), *own...)
	}
}

func metaDataFields(m *MetaData) (s sheet) {
	optional(&s, "is_multi_part", m.IsMultiPart)
	s.text("content_type", m.ContentType)
	optional(&s, "size", m.Size)
	optional(&s, "seq", m.Seq)
	s.text("file_name", m.FileName)
	s.text("file_type", m.FileType)
	s.text("md5", m.MD5)
	s.text("description", m.Description)
	return s
}

func propertyFields(set *PropertySet) (s sheet) {
	for i := range max(len(set.Keys), len(set.Values)) {
		var key string
		var own sheet
		if i < len(set.Keys) {
			key = codec.Show(set.Keys[i])
		}
		if i < len(set.Values) {
			optional(&own, "type", set.Values[i].Type)
			optional(&own, "is_null", set.Values[i].IsNull)
			own.value(set.Values[i].Value, set.Values[i].Type.V)
		}
		s.add("property", key, own...)
	}
	return s
}

func (s *sheet) value(v Value, t DataType) {
	var own sheet
	switch v.Kind {
	case NoValue:
		return
	case DataSetValue:
		own.dataSet(v.DataSet)
	case TemplateValue:
		own.template(v.Template)
	case PropertySetValue:
		own = propertyFields(v.Set)
	case PropertySetsValue:
		for i := range v.List.Sets {
			own.add("propertyset", "", propertyFields(&v.List.Sets[i])...)
		}
	default:
	}
	s.add(v.Kind.String(), v.Show(t), own...)
}

func (s *sheet) dataSet(d *DataSet) {
	optional(s, "num_of_columns", d.NumOfColumns)
	s.add("columns", fmt.Sprintf("%q", d.Columns))
	s.add("types", fmt.Sprint(d.Types))
	for _, row := range d.Rows {
		cells := make([]string, len(row))
		for i, v := range row {
			t := Unknown
			if i < len(d.Types) {
				t = d.Types[i]
			}
			cells[i] = v.Show(t)
		}
		s.add("row", strings.Join(cells, ", "))
	}
}

func (s *sheet) template(t *Template) {
	s.text("version", t.Version)
	s.text("template_ref", t.Ref)
	optional(s, "is_definition", t.IsDefinition)
	for _, p := range t.Parameters {
		var own sheet
		optional(&own, "type", p.Type)
		own.value(p.Value, p.Type.V)
		s.add("parameter", codec.Show(p.Name.V), own...)
	}
	s.metrics(t.Metrics)
}
