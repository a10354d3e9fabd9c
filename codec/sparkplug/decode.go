package sparkplug

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mqdrill/mqdrill/codec"
)

// MaxItems is the most metrics, properties, rows, cells and columns that one payload may hold.
// Each takes two bytes on the wire, and far more in memory.
const MaxItems = 1 << 20

// oneof lists the kinds of a message's value, from its first field number on.
type oneof struct {
	first protowire.Number
	kinds []Kind
}

var (
	scalars        = []Kind{IntValue, LongValue, FloatValue, DoubleValue, BooleanValue, StringValue}
	metricOneof    = oneof{10, append(scalars[:6:6], BytesValue, DataSetValue, TemplateValue, ExtensionValue)}
	propertyOneof  = oneof{3, append(scalars[:6:6], PropertySetValue, PropertySetsValue, ExtensionValue)}
	parameterOneof = oneof{3, append(scalars[:6:6], ExtensionValue)}
	cellOneof      = oneof{1, parameterOneof.kinds}
)

func (k Kind) wireType() protowire.Type {
	switch k {
	case IntValue, LongValue, BooleanValue:
		return protowire.VarintType
	case FloatValue:
		return protowire.Fixed32Type
	case DoubleValue:
		return protowire.Fixed64Type
	default:
		return protowire.BytesType
	}
}

// Mistyped is the error of a field that holds a datatype, and is not an unsigned 32-bit integer.
type Mistyped string

// The fields that hold a datatype.
const (
	MistypedDatatype  Mistyped = "datatype"
	MistypedProperty  Mistyped = "a property's type"
	MistypedColumn    Mistyped = "a column's type"
	MistypedParameter Mistyped = "a parameter's type"
)

func (e Mistyped) Error() string { return string(e) + " is not an unsigned integer of its size" }

// Unmarshal decodes a payload into memory of its own. With an error it returns what it could read.
func Unmarshal(data []byte) (*Payload, error) {
	p := new(Payload)
	return p, p.Borrow(bytes.Clone(data))
}

// Borrow decodes data into p, and reuses p's metrics. The strings in p are views of data: clone what is kept.
func (p *Payload) Borrow(data []byte) error {
	*p = Payload{Metrics: p.Metrics[:0]}
	var d decoder
	for f := (field{rest: data}); d.next(&f); {
		switch f.number {
		case 1:
			f.uint(&p.Timestamp)
		case 2:
			d.metrics(&f, &p.Metrics)
		case 3:
			f.uint(&p.Seq)
		case 4:
			f.text(&p.UUID)
		case 5:
			f.text(&p.Body)
		}
	}
	return d.err
}

type decoder struct {
	depth, items int
	err          error
}

// field is a cursor over one message. As in Protocol Buffers, a field of an unexpected wire type counts as unknown.
type field struct {
	rest   []byte
	number protowire.Number
	wire   protowire.Type
	bits   uint64
	data   []byte
}

func (d *decoder) next(f *field) bool {
	if len(f.rest) == 0 || d.err != nil {
		return false
	}
	var n int
	if f.number, f.wire, n = protowire.ConsumeTag(f.rest); n > 0 {
		switch f.rest = f.rest[n:]; f.wire {
		case protowire.VarintType:
			f.bits, n = protowire.ConsumeVarint(f.rest)
		case protowire.BytesType:
			f.data, n = protowire.ConsumeBytes(f.rest)
		case protowire.Fixed64Type:
			f.bits, n = protowire.ConsumeFixed64(f.rest)
		case protowire.Fixed32Type:
			var bits uint32
			bits, n = protowire.ConsumeFixed32(f.rest)
			f.bits = uint64(bits)
		default:
			n = protowire.ConsumeFieldValue(f.number, f.wire, f.rest)
		}
	}
	if n < 0 {
		d.err = errEncoding
		return false
	}
	f.rest = f.rest[n:]
	return true
}

// errEncoding stands for the library's errors, whose wording varies on purpose.
var errEncoding = errors.New("it is cut short, or is not Protocol Buffers")

func (f *field) uint(into *Opt[uint64]) {
	if f.wire == protowire.VarintType {
		*into = Some(f.bits)
	}
}

func (f *field) flag(into *Opt[bool]) {
	if f.wire == protowire.VarintType {
		*into = Some(f.bits != 0)
	}
}

func (f *field) text(into *Opt[string]) {
	if f.wire == protowire.BytesType {
		*into = Some(f.view())
	}
}

func (f *field) view() string { return unsafe.String(unsafe.SliceData(f.data), len(f.data)) }

func (d *decoder) dataType(f *field, mistyped Mistyped) Opt[DataType] {
	if f.wire != protowire.VarintType || f.bits > math.MaxUint32 {
		d.err = mistyped
	}
	return Some(DataType(f.bits))
}

// item reports whether a field is one more string or message that there is room for.
func (d *decoder) item(f *field) bool { return f.wire == protowire.BytesType && d.room() }

func (d *decoder) room() bool {
	if d.items++; d.items > MaxItems {
		d.err = fmt.Errorf("a payload of over %d items is %w", MaxItems, codec.ErrLimit)
	}
	return d.err == nil
}

// add appends a zero element and returns it.
func add[T any](to *[]T) *T {
	var zero T
	*to = append(*to, zero)
	return &(*to)[len(*to)-1]
}

// merged returns the message in a field, made if need be: one that occurs twice is merged.
func merged[T any](p **T) *T {
	if *p == nil {
		*p = new(T)
	}
	return *p
}

func (d *decoder) metrics(outer *field, into *[]Metric) {
	if !d.item(outer) {
		return
	}
	m := add(into)
	for f := (field{rest: outer.data}); d.next(&f); {
		switch f.number {
		case 1:
			f.text(&m.Name)
		case 2:
			f.uint(&m.Alias)
		case 3:
			f.uint(&m.Timestamp)
		case 4:
			m.Type = d.dataType(&f, MistypedDatatype)
		case 5:
			f.flag(&m.IsHistorical)
		case 6:
			f.flag(&m.IsTransient)
		case 7:
			f.flag(&m.IsNull)
		case 8:
			if d.item(&f) {
				d.metaData(f.data, merged(&m.MetaData))
			}
		case 9:
			if d.item(&f) {
				d.propertySet(f.data, merged(&m.Properties))
			}
		default:
			d.value(&f, &metricOneof, &m.Value)
		}
	}
}

func (d *decoder) value(f *field, of *oneof, v *Value) {
	i := int(f.number - of.first)
	if i < 0 || i >= len(of.kinds) || f.wire != of.kinds[i].wireType() {
		return
	}
	if v.Kind != of.kinds[i] {
		*v = Value{Kind: of.kinds[i]}
	}
	switch v.Kind {
	case IntValue:
		v.Bits = uint64(uint32(f.bits))
	case BooleanValue:
		v.Bits = min(f.bits, 1)
	case LongValue, FloatValue, DoubleValue:
		v.Bits = f.bits
	case StringValue, BytesValue, ExtensionValue:
		v.Data = f.view()
	default:
		d.nested(f.data, v)
	}
}

func (d *decoder) nested(data []byte, v *Value) {
	if d.depth++; d.depth > codec.MaxDepth {
		d.err = fmt.Errorf("values nested over %d deep are %w", codec.MaxDepth, codec.ErrLimit)
	}
	switch v.Kind {
	case DataSetValue:
		d.dataSet(data, merged(&v.DataSet))
	case TemplateValue:
		d.template(data, merged(&v.Template))
	case PropertySetValue:
		d.propertySet(data, merged(&v.Set))
	default:
		list := merged(&v.List)
		for f := (field{rest: data}); d.next(&f); {
			if f.number == 1 && d.item(&f) {
				d.propertySet(f.data, add(&list.Sets))
			}
		}
	}
	d.depth--
}

func (d *decoder) metaData(data []byte, m *MetaData) {
	for f := (field{rest: data}); d.next(&f); {
		switch f.number {
		case 1:
			f.flag(&m.IsMultiPart)
		case 2:
			f.text(&m.ContentType)
		case 3:
			f.uint(&m.Size)
		case 4:
			f.uint(&m.Seq)
		case 5:
			f.text(&m.FileName)
		case 6:
			f.text(&m.FileType)
		case 7:
			f.text(&m.MD5)
		case 8:
			f.text(&m.Description)
		}
	}
}

func (d *decoder) propertySet(data []byte, s *PropertySet) {
	for f := (field{rest: data}); d.next(&f); {
		if f.number == 1 && d.item(&f) {
			s.Keys = append(s.Keys, f.view())
		} else if f.number == 2 && d.item(&f) {
			d.propertyValue(f.data, add(&s.Values))
		}
	}
}

func (d *decoder) propertyValue(data []byte, p *PropertyValue) {
	for f := (field{rest: data}); d.next(&f); {
		switch f.number {
		case 1:
			p.Type = d.dataType(&f, MistypedProperty)
		case 2:
			f.flag(&p.IsNull)
		default:
			d.value(&f, &propertyOneof, &p.Value)
		}
	}
}

func (d *decoder) dataSet(data []byte, s *DataSet) {
	for f := (field{rest: data}); d.next(&f); {
		switch {
		case f.number == 1:
			f.uint(&s.NumOfColumns)
		case f.number == 2 && d.item(&f):
			s.Columns = append(s.Columns, f.view())
		case f.number == 3:
			d.columnTypes(f, s)
		case f.number == 4 && d.item(&f):
			d.row(f.data, add(&s.Rows))
		}
	}
}

// columnTypes takes one type, or several that are packed.
func (d *decoder) columnTypes(f field, s *DataSet) {
	one := func() {
		if d.room() {
			s.Types = append(s.Types, d.dataType(&f, MistypedColumn).V)
		}
	}
	if f.wire != protowire.BytesType {
		one()
		return
	}
	for f.wire = protowire.VarintType; len(f.data) > 0 && d.err == nil; one() {
		var n int
		if f.bits, n = protowire.ConsumeVarint(f.data); n < 0 {
			d.err = errEncoding
			return
		}
		f.data = f.data[n:]
	}
}

func (d *decoder) row(data []byte, row *[]Value) {
	for f := (field{rest: data}); d.next(&f); {
		if f.number == 1 && d.item(&f) {
			v := add(row)
			for cell := (field{rest: f.data}); d.next(&cell); {
				d.value(&cell, &cellOneof, v)
			}
		}
	}
}

func (d *decoder) template(data []byte, t *Template) {
	for f := (field{rest: data}); d.next(&f); {
		switch f.number {
		case 1:
			f.text(&t.Version)
		case 2:
			d.metrics(&f, &t.Metrics)
		case 3:
			if d.item(&f) {
				d.parameter(f.data, add(&t.Parameters))
			}
		case 4:
			f.text(&t.Ref)
		case 5:
			f.flag(&t.IsDefinition)
		}
	}
}

func (d *decoder) parameter(data []byte, p *Parameter) {
	for f := (field{rest: data}); d.next(&f); {
		switch f.number {
		case 1:
			f.text(&p.Name)
		case 2:
			p.Type = d.dataType(&f, MistypedParameter)
		default:
			d.value(&f, &parameterOneof, &p.Value)
		}
	}
}
