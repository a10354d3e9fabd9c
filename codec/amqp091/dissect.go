package amqp091

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
)

// Dissect shows a frame's channel and its arguments or properties.
func (f Format) Dissect(from codec.Side, packet []byte) (codec.Dissection, error) {
	frame, err := f.Decode(from, packet)
	if frame.Payload == nil {
		return codec.Dissection{Summary: f.Type(from, packet) + " " + codec.Brief(packet)}, err
	}
	return dissect(frame), err
}

// String is the frame's line in a transcript.
func (f Frame) String() string {
	if f.Payload == nil {
		return typeUnknown
	}
	return dissect(f).Summary
}

// sheet collects a dissection. Every field is listed; the summary leaves out those that are zero.
type sheet struct {
	summary strings.Builder
	fields  []codec.Field
}

func (s *sheet) add(field codec.Field, brief string) {
	s.fields = append(s.fields, field)
	if brief != "" {
		s.summary.WriteString(" " + brief)
	}
}

func (s *sheet) number(name string, n uint64, brief bool) {
	field := codec.Field{Name: name, Value: strconv.FormatUint(n, 10)}
	s.add(field, "")
	if brief {
		s.summary.WriteString(" " + name + "=" + field.Value)
	}
}

func (s *sheet) slot(at slot, v reflect.Value) {
	field, brief := codec.Field{Name: at.name}, ""
	switch at.kind {
	case bit:
		field.Value = strconv.FormatBool(v.Bool())
		if v.Bool() {
			brief = at.name
		}
	case table:
		field.Fields = tableFields(*tableAt(v))
		if v.Len() > 0 {
			brief = at.name + "=" + briefTable(field.Fields)
		}
	case shortstr, longstr:
		field.Value = codec.Show(v.String())
		if v.Len() > 0 && at.name != "response" && at.name != "new-secret" {
			brief = at.name + "=" + codec.Brief(v.String())
		}
	default:
		s.number(at.name, v.Uint(), v.Uint() != 0)
		return
	}
	s.add(field, brief)
}

func dissect(frame Frame) codec.Dissection {
	var s sheet
	s.summary.WriteString(Name(frame.Payload))
	if _, ok := frame.Payload.(*ProtocolHeader); !ok {
		s.number("channel", uint64(frame.Channel), frame.Channel != 0)
	}
	switch p := frame.Payload.(type) {
	case *ProtocolHeader:
		version := codec.Fieldf("version", "%d-%d-%d", p.Major, p.Minor, p.Revision)
		s.number("protocol-id", uint64(p.ID), p.ID != 0)
		s.add(version, version.Value)
	case *ContentHeader:
		s.number("class-id", uint64(p.ClassID), p.ClassID != ClassBasic)
		s.number("weight", uint64(p.Weight), p.Weight != 0)
		s.number("body-size", p.BodySize, true)
		fields := reflect.ValueOf(&p.Properties).Elem()
		for i, at := range propertyLayout {
			if v := fields.Field(i); p.Properties.Blank&flag(i) != 0 || !blank(at, v) {
				s.slot(at, v)
			}
		}
	case *Body:
		s.add(codec.Field{Name: "payload", Value: codec.Show(p.Data)}, codec.Brief(p.Data))
	case *Opaque:
		s.add(codec.Field{Name: "payload", Value: codec.Show(p.Data)}, codec.Brief(p.Data))
	case *Heartbeat:
	default:
		fields := reflect.ValueOf(p).Elem()
		for i, at := range InfoOf(p).layout {
			s.slot(at, fields.Field(i))
		}
	}
	return codec.Dissection{Summary: s.summary.String(), Fields: s.fields}
}

func tableFields(t Table) []codec.Field {
	fields := make([]codec.Field, len(t))
	for i, f := range t {
		fields[i] = valueField(strings.Trim(codec.Show(f.Name), `"`), f.Value)
	}
	return fields
}

func valueField(name string, v Value) codec.Field {
	switch v := v.(type) {
	case Table:
		return codec.Field{Name: name, Fields: tableFields(v)}
	case Array:
		field := codec.Field{Name: name}
		for i, item := range v {
			field.Fields = append(field.Fields, valueField(strconv.Itoa(i), item))
		}
		return field
	case ShortString, LongString, ByteArray:
		return codec.Field{Name: name, Value: codec.Show(reflect.ValueOf(v).String())}
	case Decimal:
		return codec.Fieldf(name, "%de-%d", v.Value, v.Scale)
	case Void:
		return codec.Field{Name: name, Value: "void"}
	}
	return codec.Fieldf(name, "%v", v)
}

// briefTable spells out a small, flat table, and only counts the fields of any other.
func briefTable(fields []codec.Field) string {
	const most = 100
	var pairs []string
	var size int
	for _, f := range fields {
		size += len(f.Name) + len(f.Value) + 2
		if size > most || f.Value == "" {
			return fmt.Sprintf("{%d fields}", len(fields))
		}
		pairs = append(pairs, f.Name+":"+f.Value)
	}
	return "{" + strings.Join(pairs, " ") + "}"
}
