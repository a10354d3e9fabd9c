// Package sparkplug is the wire format of Sparkplug B 3.0: its topics, its
// Protocol Buffers payload, and the JSON of STATE, all inside MQTT.
//
// [Unmarshal] reads any payload that Protocol Buffers can, and an [Inspector]
// holds a message to the standard. [Format] does both, on MQTT 3.1.1 and 5.0.
package sparkplug

// The metrics that the standard gives a meaning, and the property.
const (
	BdSeq   = "bdSeq"
	Rebirth = "Node Control/Rebirth"
	Quality = "Quality"
)

// The codes of the Quality property.
const (
	Bad   = 0
	Good  = 192
	Stale = 500
)

// MaxSeq is the highest seq and bdSeq. The next is 0.
const MaxSeq = 255

// Next returns the seq or bdSeq that follows n.
func Next(n uint64) uint64 { return (n + 1) % (MaxSeq + 1) }

// Opt is an optional field. Many rules turn on whether one is there at all.
type Opt[T comparable] struct {
	V   T
	Set bool
}

// Some returns a field that is present.
func Some[T comparable](v T) Opt[T] { return Opt[T]{v, true} }

// Payload is the body of every message but STATE. Extensions are skipped.
type Payload struct {
	Timestamp Opt[uint64] // milliseconds since 1970, in UTC
	Metrics   []Metric
	Seq       Opt[uint64]
	UUID      Opt[string]
	Body      Opt[string]
}

// Metric is one value of an edge node or device, or a member of a template.
type Metric struct {
	Name                              Opt[string]
	Alias                             Opt[uint64]
	Timestamp                         Opt[uint64]
	Type                              Opt[DataType]
	IsHistorical, IsTransient, IsNull Opt[bool]
	MetaData                          *MetaData
	Properties                        *PropertySet
	Value                             Value
}

// MetaData describes a file or other bytes.
type MetaData struct {
	IsMultiPart                          Opt[bool]
	ContentType                          Opt[string]
	Size, Seq                            Opt[uint64]
	FileName, FileType, MD5, Description Opt[string]
}

// PropertySet is a map, as two arrays of one length.
type PropertySet struct {
	Keys   []string
	Values []PropertyValue
}

// PropertySetList is the value of a property that holds several sets.
type PropertySetList struct{ Sets []PropertySet }

// PropertyValue is one value of a [PropertySet].
type PropertyValue struct {
	Type   Opt[DataType]
	IsNull Opt[bool]
	Value  Value
}

// DataSet is a table.
type DataSet struct {
	NumOfColumns Opt[uint64]
	Columns      []string
	Types        []DataType
	Rows         [][]Value
}

// Template is the definition of a structured type, or an instance of one.
type Template struct {
	Version      Opt[string]
	Metrics      []Metric
	Parameters   []Parameter
	Ref          Opt[string] // the name of an instance's definition
	IsDefinition Opt[bool]
}

// Parameter is a setting of a [Template].
type Parameter struct {
	Name  Opt[string]
	Type  Opt[DataType]
	Value Value
}

// NewMetric returns a metric as a birth has it, but for the timestamp.
func NewMetric(name string, t DataType, v Value) Metric {
	return Metric{Name: Some(name), Type: Some(t), Value: v}
}

// Metric returns the first metric of that name, or nil.
func (p *Payload) Metric(name string) *Metric {
	for i := range p.Metrics {
		if m := &p.Metrics[i]; m.Name == Some(name) {
			return m
		}
	}
	return nil
}

// BdSeq returns the number in the bdSeq metric, if there is one.
func (p *Payload) BdSeq() Opt[uint64] {
	if m := p.Metric(BdSeq); m != nil && m.Value.IsInteger() {
		return Some(m.Value.Bits)
	}
	return Opt[uint64]{}
}

// Death returns the payload of an NDEATH.
func Death(bdSeq, timestamp uint64) *Payload {
	return &Payload{Timestamp: Some(timestamp), Metrics: []Metric{NewMetric(BdSeq, Int64, Long(bdSeq))}}
}

// RebirthRequest returns the payload of the NCMD that asks for the births again.
func RebirthRequest(timestamp uint64) *Payload {
	return &Payload{Timestamp: Some(timestamp), Metrics: []Metric{{Name: Some(Rebirth), Value: Bool(true)}}}
}
